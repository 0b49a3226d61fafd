use std::sync::Arc;

use super::engine::Reuse;
use super::{Gaussian, Method, Options, Plan};
use crate::error::require;
use crate::sparse::{Csr, Symmetric, Triangle};
use crate::{Error, Result};

/// Where a Gaussian is centred, as the user said it.
#[derive(Clone)]
pub(super) enum Centre {
    Zero,
    Mean(Arc<Vec<f64>>),
    /// b, and A⁻¹b if that came with a plan.
    Shift {
        shift: Arc<Vec<f64>>,
        solved: Option<Arc<Vec<f64>>>,
    },
}

/// Describes a [`Gaussian`]. Nothing is checked until it is built.
#[must_use]
pub struct Builder {
    precision: Option<Csr>,
    triangle: Option<Triangle>,
    mean: Option<Vec<f64>>,
    shift: Option<Vec<f64>>,
    options: Options,
    plan: Option<(Plan, Vec<f64>)>,
    parent: Option<Gaussian>,
}

impl Builder {
    pub(super) fn new(precision: Csr) -> Self {
        Self::empty(Options::default(), None).precision(precision)
    }

    pub(super) fn like(parent: &Gaussian) -> Self {
        Self::empty(parent.options.clone(), Some(parent.clone()))
    }

    fn empty(options: Options, parent: Option<Gaussian>) -> Self {
        Self { precision: None, triangle: None, mean: None, shift: None, options, plan: None, parent }
    }

    /// Sets the precision A.
    pub fn precision(self, precision: Csr) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// Says that the precision holds one half only.
    pub fn triangle(self, triangle: impl Into<Option<Triangle>>) -> Self {
        Self { triangle: triangle.into(), ..self }
    }

    /// Sets the mean. Give this or the shift; with neither, the mean is zero.
    pub fn mean(self, mean: impl Into<Option<Vec<f64>>>) -> Self {
        Self { mean: mean.into(), ..self }
    }

    /// Sets the shift b, so that the mean is A⁻¹b.
    pub fn shift(self, shift: impl Into<Option<Vec<f64>>>) -> Self {
        Self { shift: shift.into(), ..self }
    }

    /// Replaces all the settings.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Sets [`Options::method`].
    pub fn method(mut self, method: Method) -> Self {
        self.options.method = method;
        self
    }

    /// Sets [`Options::tol`].
    pub fn tol(mut self, tol: f64) -> Self {
        self.options.tol = tol;
        self
    }

    /// Sets [`Options::expected_draws`].
    pub fn expected_draws(mut self, draws: u64) -> Self {
        self.options.expected_draws = draws;
        self
    }

    /// Sets [`Options::max_cycles`].
    pub fn max_cycles(mut self, cycles: usize) -> Self {
        self.options.max_cycles = cycles;
        self
    }

    /// Sets the number of threads. No result depends on it.
    pub fn threads(mut self, threads: usize) -> Self {
        self.options.runtime.threads = Some(threads);
        self
    }

    /// Follows the plan of an equal Gaussian, whose mean was `mean`, and so makes the same draws.
    pub fn plan(self, plan: Plan, mean: Vec<f64>) -> Self {
        Self { plan: Some((plan, mean)), ..self }
    }

    /// Checks the input and does the set-up.
    pub fn build(self) -> Result<Gaussian> {
        let gaussian = self.build_lazily()?;
        gaussian.prepare()?;
        Ok(gaussian)
    }

    /// Checks shape, finiteness, symmetry and the diagonal. Set-up, and with it any other error
    /// about definiteness, comes at first use.
    pub fn build_lazily(self) -> Result<Gaussian> {
        let Self { precision, triangle, mean, shift, options, plan, parent } = self;
        options.check()?;
        let precision = match (precision, &parent) {
            (Some(matrix), _) => Arc::new(options.runtime.run(|_| Symmetric::new(matrix, triangle))?),
            (None, Some(parent)) => parent.precision.clone(),
            (None, None) => unreachable!("a builder starts from a precision or a parent"),
        };
        let n = precision.size();
        if let Some(size) = parent.as_ref().map(Gaussian::size) {
            require!(n == size, "the new precision has {n} unknowns, and the one that it updates has {size}");
        }
        let (plan, solved) = plan.unzip();
        let checked = |name: &str, vector: Vec<f64>| {
            require!(vector.len() == n, "{name} has length {}, and the precision has {n} unknowns", vector.len());
            check_vectors(name, &vector, n).map(|()| Arc::new(vector))
        };
        let centre = match (mean, shift, parent.as_ref().map(|parent| &parent.centre)) {
            (Some(_), Some(_), _) => return Err(Error::Input("give the mean or the shift, not both".into())),
            (Some(mean), None, _) => Centre::Mean(checked("the mean", mean)?),
            (None, Some(shift), _) => Centre::Shift {
                shift: checked("the shift", shift)?,
                solved: solved.map(|mean| checked("the plan's mean", mean)).transpose()?,
            },
            (None, None, Some(Centre::Shift { shift, .. })) => Centre::Shift { shift: shift.clone(), solved: None },
            (None, None, inherited) => inherited.cloned().unwrap_or(Centre::Zero),
        };
        let reuse = match (plan, parent) {
            (Some(plan), _) => Reuse::Plan(plan.checked(n)?),
            (None, Some(parent)) => Reuse::from_parent(&parent, &precision, &options)?,
            (None, None) => Reuse::Nothing,
        };
        Ok(Gaussian { precision, centre, options, reuse, prepared: Arc::default() })
    }
}

/// Checks vectors of length `n` that are laid end to end.
pub(super) fn check_vectors(name: &str, vectors: &[f64], n: usize) -> Result<()> {
    require!(
        vectors.len().is_multiple_of(n),
        "{name} has length {}, and the precision has {n} unknowns",
        vectors.len()
    );
    if let Some(at) = vectors.iter().position(|value| !value.is_finite()) {
        require!(false, "entry {} of {name} is {}, counting from 0", at % n, vectors[at]);
    }
    Ok(())
}
