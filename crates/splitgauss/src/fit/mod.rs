//! Additive models whose variances, ranges and mixing weights are unknown, fitted by exact MCMC.
//!
//! The predictor is a sum of named [`Term`]s, each a Gaussian given its hyperparameters θ. With a normal likelihood θ
//! is sampled from its marginal, and then the terms given θ (Fox and Norton 2016). Otherwise the terms are written as
//! a function of θ and of nearly white noise, which HMC moves. Both take one Cholesky factor for each move of θ.
//! Where no factor fits, scales and terms take turns.
//!
//! ```
//! use splitgauss::fit::{Effect, Fitter, Hyperprior, Scale, Term, design_by_index};
//! use splitgauss::model::likelihood::Observations;
//! use splitgauss::{Csr, Seed};
//!
//! let counts = Observations::poisson(&[3.0, 5.0, 11.0, 14.0, 6.0, 7.0], &[1.0])?;
//! let scale = Scale::Sd(Hyperprior::HalfNormal { sd: 1.0 }.into());
//! let terms = [
//!     Term::new("level", Effect::Fixed { sd: None }).through(Csr::from_dense(6, 1, &[1.0; 6])?),
//!     Term::new("site", Effect::Iid { n: 3, scale }).through(design_by_index(&[0, 0, 1, 1, 2, 2], 3)?),
//! ];
//! let fit = Fitter::default().run(counts, &terms, Seed(1))?;
//! assert_eq!(fit.get("site.sd").map(|series| series.draws.len()), Some(4 * 1000));
//! println!("{fit}");
//! # Ok::<(), splitgauss::Error>(())
//! ```

// Each module imports only from those above it.
mod priors;

mod parameters;

mod terms;

mod response;

mod field;

mod covariates;

mod model;

mod assembly;

mod result;

mod proper;

mod record;

mod predict;

mod vectors;

mod ellipse;

mod tuning;

mod mixture;

mod proposal;

mod factored;

mod alternating;

mod fitter;

pub use fitter::Fitter;
pub use parameters::Assumption;
pub use predict::{Prediction, Predictor};
pub use priors::{Hyper, Hyperprior};
pub use response::Response;
pub use result::{Fit, Kind, Row, Series};
pub use terms::{Effect, Scale, Term, design_by_index, design_product};
