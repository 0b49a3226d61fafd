//! The terms of a linear predictor, as users describe them.

use std::sync::Arc;

use super::Hyper;
use crate::error::require;
use crate::model::{Anisotropy, Domain};
use crate::{Csr, Result};

/// How large an effect is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    /// By its standard deviation, named `sd`.
    Sd(Hyper),
    /// By its precision 1/sd², named `tau`.
    Tau(Hyper),
}

impl Default for Scale {
    fn default() -> Self {
        Self::Sd(Hyper::Default)
    }
}

/// The prior of a term's values. Hyperparameters mean what they do in [`crate::model`].
#[derive(Clone)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Effect {
    /// Coefficients of the design's columns, which are N(0, `sd`²): one `sd` or one for each. By default they are
    /// wide enough for the data.
    Fixed { sd: Option<Vec<f64>> },
    /// Such coefficients with one scale for all, which may be unknown.
    Ridge { scale: Scale },
    /// `n` independent effects.
    Iid { n: usize, scale: Scale },
    /// A walk of `n` values. If `centred` it sums to zero, and by default it does if another term sets the level.
    RandomWalk { n: usize, order: usize, cyclic: bool, centred: Option<bool>, scale: Scale },
    /// A stationary series of `n` values with correlation `rho`.
    Ar1 { n: usize, rho: Hyper, scale: Scale },
    /// The proper CAR on a `graph`, with dependence `alpha`.
    Car { graph: Csr, alpha: Hyper, scale: Scale },
    /// The intrinsic CAR, which sums to zero on each component of two or more nodes.
    Icar { graph: Csr, scaled: bool, scale: Scale },
    /// A scaled intrinsic CAR with the share `mixing` of the variance, and independent effects with the rest
    /// (Riebler and others 2016).
    Bym2 { graph: Csr, mixing: Hyper, scale: Scale },
    /// A Matérn field at the nodes of a `domain`.
    Matern { domain: Arc<dyn Domain>, alpha: usize, anisotropy: Anisotropy, range: Hyper, scale: Scale },
    /// The separable field in which node s at time t is value t · S + s. Only one of the two has an unknown scale,
    /// which by default is that of `space`. A walk has no part along its flat directions, which belong to main effects.
    SpaceTime { time: Box<Effect>, space: Box<Effect> },
}

/// One named part of a linear predictor.
#[derive(Clone)]
pub struct Term {
    /// The name of its values, and the prefix of those of its hyperparameters.
    pub name: String,
    /// The prior of its values.
    pub effect: Effect,
    /// The map from its values to the observations; by default the identity.
    pub design: Option<Csr>,
    /// What the table calls each value; by default its number.
    pub labels: Vec<String>,
}

impl Term {
    /// A term with one value for each observation.
    pub fn new(name: &str, effect: Effect) -> Self {
        Self { name: name.into(), effect, design: None, labels: Vec::new() }
    }

    /// The same term, seen through a design: covariates, [`design_by_index`], a projector, or a [`design_product`].
    #[must_use]
    pub fn through(self, design: Csr) -> Self {
        Self { design: Some(design), ..self }
    }
}

/// The design in which observation i sees node `index[i]` of `nodes`.
pub fn design_by_index(index: &[i64], nodes: usize) -> Result<Csr> {
    require!(i32::try_from(nodes).is_ok(), "{nodes} nodes are past the limit of 2.1e9");
    if let Some(at) = index.iter().position(|&node| !(0..nodes as i64).contains(&node)) {
        require!(false, "entry {at} of the index is {}, and the term has {nodes} nodes, counted from 0", index[at]);
    }
    Ok(Csr::selection(&index.iter().map(|&node| node as u32).collect::<Vec<_>>(), nodes))
}

/// The design of a space-time term, from those of its times and its places. Call it inside a runtime's job.
pub fn design_product(time: &Csr, space: &Csr) -> Result<Csr> {
    let (rows, places) = (time.rows(), space.cols());
    require!(
        rows == space.rows(),
        "there are {rows} times and {} places; give one of each for every row",
        space.rows()
    );
    require!(time.cols() as f64 * places as f64 <= f64::from(i32::MAX), "the space-time field is past 2.1e9 nodes");
    Ok(Csr::from_rows(
        rows,
        time.cols() * places,
        |row| time.row_len(row) * space.row_len(row),
        || (),
        |(), row, out| {
            for (t, weight) in time.entries(row) {
                space.entries(row).for_each(|(s, value)| out.push((t * places + s) as u32, weight * value));
            }
        },
    ))
}
