//! Priors from what users have: a length, a neighbour graph, or a place in space; and posteriors built on them.
//!
//! A family ([`Walk`], [`Ar1`], [`Graph`], [`Matern`]) holds what no hyperparameter changes. It assembles a [`Prior`]
//! for each value of them, always on the same pattern, and [`Prior::gaussian`] makes that a Gaussian. The functions
//! here do all three steps.
//!
//! ```
//! use splitgauss::model::{self, Anisotropy, Grid};
//! use splitgauss::{Options, Seed};
//!
//! let grid = Grid::new(&[40, 30], &[0.1], &[0.0])?;
//! let (range, sd, alpha) = (1.0, 2.0, 2);
//! let field = model::matern(&grid, range, sd, alpha, &Anisotropy::NONE, &Options::default())?;
//! assert_eq!(field.sample(1, Seed(1))?.len(), 40 * 30);
//! # Ok::<(), splitgauss::Error>(())
//! ```

mod approximation;
mod ascent;
mod domain;
mod graph;
mod kron;
mod laplace;
pub mod likelihood;
mod matern;
mod posterior;
mod prior;
mod rivals;
mod root;
mod rough;
mod search;
mod series;
mod stack;
mod unbounded;

pub use approximation::Approximation;
pub use domain::{Anisotropy, Domain, Elements, Grid, Mesh, Points};
pub use graph::{Graph, adjacency, car, icar};
pub use kron::kron;
pub(crate) use kron::product as kronecker_product;
pub(crate) use laplace::{Mode, concave};
pub use matern::{Matern, matern};
pub use posterior::Posterior;
pub(crate) use posterior::{check_design, offset_for};
pub use prior::Prior;
pub use series::{Ar1, Walk, ar1, random_walk};
pub use stack::stack;

use crate::Result;
use crate::error::require;
use crate::runtime::memory;

fn check_positive(name: &str, value: f64) -> Result<()> {
    require!(value > 0.0 && value.is_finite(), "{name} must be positive and finite, not {value}");
    Ok(())
}

/// 1/sd².
fn precision_of(sd: f64) -> Result<f64> {
    check_positive("sd", sd)?;
    require!(sd.powi(-2).is_normal(), "sd is {sd:e}, whose square is out of a double's range");
    Ok(sd.powi(-2))
}

/// Checks that `count` items can be numbered, and that they fit in memory at `bytes` each.
fn check_size(what: &str, count: f64, bytes: f64) -> Result<()> {
    require!(count <= f64::from(i32::MAX), "{what} is too large: its size of {count:.1e} is past the limit of 2.1e9");
    memory::ensure_fits(count * bytes, what)
}
