//! A Gaussian prior with a likelihood.

use std::sync::Arc;

use super::likelihood::Likelihood;
use crate::error::require;
use crate::sparse::vector::{check_finite, find_non_finite};
use crate::{Csr, Gaussian, Result};

/// The density ∝ prior(x) · exp ℓ(Bx + offset). Cloning is cheap.
#[derive(Clone)]
pub struct Posterior {
    prior: Gaussian,
    likelihood: Arc<dyn Likelihood>,
    design: Arc<Csr>,
    is_direct: bool,
    offset: Arc<Vec<f64>>,
}

impl Posterior {
    /// With no `design`, B is the identity. `offset` is one number for all rows of B, or one for each.
    pub fn new(prior: Gaussian, likelihood: Arc<dyn Likelihood>, design: Option<Csr>, offset: &[f64]) -> Result<Self> {
        let (n, is_direct) = (prior.size(), design.is_none());
        let design = design.unwrap_or_else(|| Csr::from_diagonal(&vec![1.0; n]));
        let (rows, cols) = (design.rows(), design.cols());
        require!(cols == n, "the design has {cols} columns, and the prior has {n} unknowns");
        require!(rows > 0, "the design has no rows");
        check_design("the design", &design)?;
        let observed = likelihood.size().unwrap_or(rows);
        require!(observed == rows, "the likelihood has {observed} observations, and the predictor has {rows} rows");
        let offset = Arc::new(offset_for(rows, offset)?);
        Ok(Self { prior, likelihood, design: Arc::new(design), is_direct, offset })
    }

    /// The prior.
    pub fn prior(&self) -> &Gaussian {
        &self.prior
    }

    /// The likelihood.
    pub fn likelihood(&self) -> &Arc<dyn Likelihood> {
        &self.likelihood
    }

    /// B.
    pub fn design(&self) -> &Csr {
        &self.design
    }

    /// Whether no design was given, so that each unknown has one row of its own.
    pub fn is_direct(&self) -> bool {
        self.is_direct
    }

    /// η = B`x` + offset.
    pub fn predictor(&self, x: &[f64]) -> Vec<f64> {
        self.design.apply(x).iter().zip(&*self.offset).map(|(image, offset)| image + offset).collect()
    }

    /// The offset of each row of B.
    pub fn offset(&self) -> &[f64] {
        &self.offset
    }
}

/// Refuses a `design` with an entry that is not finite.
pub(crate) fn check_design(name: &str, design: &Csr) -> Result<()> {
    if let Some((i, j, value)) = find_non_finite(design.values()).and_then(|at| design.triplets().nth(at)) {
        require!(false, "entry ({i}, {j}) of {name} is {value}, counting from 0");
    }
    Ok(())
}

/// The offset of each of so many `rows`, from one number for all or one for each.
pub(crate) fn offset_for(rows: usize, offset: &[f64]) -> Result<Vec<f64>> {
    let length = offset.len();
    require!([1, rows].contains(&length), "the offset has length {length}, and the predictor has {rows} rows");
    check_finite("the offset", offset, length)?;
    Ok(offset.iter().copied().cycle().take(rows).collect())
}
