use std::sync::Arc;

use super::kriging::ShiftParts;
use super::null_space::left_flat_by;
use super::reuse::Reuse;
use super::system::{Description, System};
use super::{Gaussian, Method, NullSpace, Options, Plan, Precision, Root, Terms};
use crate::error::require;
use crate::runtime::Watch;
use crate::sparse::vector::check_finite;
use crate::sparse::{Csr, Symmetric, Triangle};
use crate::splitting::Scheme;
use crate::{Error, Result};

/// Where a Gaussian is centred, as the user said it.
#[derive(Clone)]
pub(super) enum Centre {
    Zero,
    Mean(Arc<Vec<f64>>),
    /// b, and its parts where a product with a smooth prior's precision went into it.
    Shift(Arc<Vec<f64>>, Option<Arc<ShiftParts>>),
}

/// Describes a [`Gaussian`]. Nothing is checked until it is built.
#[derive(Default)]
#[must_use]
pub struct Builder {
    precision: Option<Terms>,
    null_space: Option<NullSpace>,
    constraints: Option<(Csr, Vec<f64>)>,
    spectrum: Option<(f64, f64)>,
    preconditioner: Option<Csr>,
    root: Option<Arc<dyn Root>>,
    observed: Option<Csr>,
    shift_parts: Option<ShiftParts>,
    triangle: Option<Triangle>,
    mean: Option<Vec<f64>>,
    shift: Option<Vec<f64>>,
    options: Options,
    plan: Option<(Plan, Vec<f64>)>,
    parent: Option<Gaussian>,
}

impl Builder {
    pub(super) fn new(precision: Terms) -> Self {
        Self::default().precision(precision)
    }

    pub(super) fn like(parent: &Gaussian) -> Self {
        Self { options: parent.options.clone(), parent: Some(parent.clone()), ..Self::default() }
    }

    /// Sets the precision A.
    pub fn precision(self, precision: impl Into<Terms>) -> Self {
        Self { precision: Some(precision.into()), ..self }
    }

    /// Says that the precision, but for any low-rank part, is singular along this. The Gaussian is flat there.
    pub fn null_space(self, null_space: impl Into<Option<NullSpace>>) -> Self {
        Self { null_space: null_space.into(), ..self }
    }

    /// Adds the constraints `rows` x = `values`, as [`Gaussian::constrain`] would afterwards.
    pub fn constraints(self, rows: Csr, values: Vec<f64>) -> Self {
        Self { constraints: Some((rows, values)), ..self }
    }

    /// Gives [`Method::Langevin`] known bounds on the eigenvalues of A, or with a preconditioner on those of VA.
    pub fn spectrum(self, bounds: impl Into<Option<(f64, f64)>>) -> Self {
        Self { spectrum: bounds.into(), ..self }
    }

    /// Gives [`Method::Langevin`] a sparse matrix that is like A. V is its inverse if it is diagonal, and otherwise a cycle.
    pub fn preconditioner(self, matrix: impl Into<Option<Csr>>) -> Self {
        Self { preconditioner: matrix.into(), ..self }
    }

    /// Gives a square root of the covariance.
    pub fn root(self, root: Arc<dyn Root>) -> Self {
        Self { root: Some(root), ..self }
    }

    /// Says that the precision is that of the prior being updated, given the rows of [`Gaussian::observed_since_root`].
    pub fn observed_since_root(self, rows: impl Into<Option<Csr>>) -> Self {
        Self { observed: rows.into(), ..self }
    }

    /// Says what the shift was made from, as [`Gaussian::shift_parts`] does.
    pub fn shift_parts(self, shift_parts: impl Into<Option<ShiftParts>>) -> Self {
        Self { shift_parts: shift_parts.into(), ..self }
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

    /// Makes draws by this splitting.
    pub fn splitting(self, scheme: Scheme) -> Self {
        Self { options: self.options.with_splitting(scheme), ..self }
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
    pub fn build_lazily(mut self) -> Result<Gaussian> {
        self.options.check()?;
        let is_inherited = |parent: &Gaussian| parent.options.splitting == self.options.splitting;
        let is_stale = self.precision.is_some() && self.parent.as_ref().is_some_and(is_inherited);
        let system = self.options.runtime.clone().run(|watch| self.system(watch))?;
        super::scheme::check_custom(&self.options, system.is_plain() && !is_stale)?;
        let (Self { mean, shift, shift_parts, options, plan, parent, .. }, n) = (self, system.size());
        let (plan, solved) = plan.unzip();
        let checked = |name: &str, vector: Vec<f64>| {
            require!(vector.len() == n, "{name} has length {}, and the precision has {n} unknowns", vector.len());
            check_vectors(name, &vector, n).map(|()| Arc::new(vector))
        };
        for part in shift_parts.iter().flat_map(|shift_parts| [&shift_parts.prior_mean, &shift_parts.data_shift]) {
            checked("a part of the shift", part.clone())?;
        }
        let centre = match (mean, shift) {
            (Some(_), Some(_)) => return Err(Error::Input("give the mean or the shift, not both".into())),
            (Some(mean), None) => Centre::Mean(checked("the mean", mean)?),
            (None, Some(shift)) => Centre::Shift(checked("the shift", shift)?, shift_parts.map(Arc::new)),
            (None, None) => parent.as_ref().map_or(Centre::Zero, |parent| parent.centre.clone()),
        };
        let reuse = match (plan, parent) {
            (Some(plan), _) => Reuse::Plan(plan.checked(n)?),
            (None, Some(parent)) => Reuse::from_parent(&parent, &system, &options)?,
            (None, None) => Reuse::Nothing,
        };
        let solved = solved.map(|mean| checked("the plan's mean", mean)).transpose()?;
        Ok(Gaussian { solved, ..Gaussian::assemble(system, centre, options, reuse) })
    }

    /// Takes and checks all that describes the covariance.
    fn system(&mut self, watch: &Watch) -> Result<Arc<System>> {
        let parent = self.parent.as_ref().filter(|_| self.observed.is_none()).map(|parent| parent.system.clone());
        let rooted = self.observed.take().zip(self.parent.as_ref()).map(|(rows, prior)| prior.rooted_with(rows));
        let rooted = rooted.transpose()?.flatten();
        let has_hints = self.spectrum.is_some() || self.preconditioner.is_some() || self.root.is_some();
        let mut description = match (self.precision.take(), parent) {
            (Some(terms), parent) => self.describe(terms, parent.as_ref().map(|parent| &parent.description), watch)?,
            (None, Some(parent)) if has_hints || self.null_space.is_some() || self.constraints.is_some() => {
                parent.description.clone()
            }
            (None, Some(parent)) => return Ok(parent),
            (None, None) => return Err(Error::Input("a Gaussian needs a precision".into())),
        };
        if let Some(null_space) = self.null_space.take() {
            description.null = null_space.resolve(&description.precision, watch)?;
            description.rooted = None;
        }
        description.rooted = rooted.or(description.rooted);
        if let Some((lower, upper)) = self.spectrum {
            require!(
                lower > 0.0 && lower <= upper && upper.is_finite(),
                "spectrum must be two positive bounds, the lower first, not ({lower}, {upper})"
            );
            description.spectrum = self.spectrum;
        }
        if let Some(matrix) = self.preconditioner.take() {
            description.preconditioner = Some(Arc::new(checked_preconditioner(matrix, description.precision.size())?));
        }
        description.root = self.root.take().or(description.root);
        if let Some((rows, values)) = self.constraints.take() {
            description.add_constraints(rows, values)?;
        }
        if description.constraints.is_some() || description.precision.low_rank.is_some() {
            description.root = None;
        }
        System::new(description, watch).map(Arc::new)
    }

    /// A new precision, with what carries over to it from `parent`.
    fn describe(&self, terms: Terms, parent: Option<&Description>, watch: &Watch) -> Result<Description> {
        let inherited = parent.filter(|_| self.null_space.is_none()).map(|parent| parent.whole_null(watch));
        let inherited = inherited.transpose()?.flatten();
        let precision = Precision::new(terms, self.triangle, self.null_space.is_some() || inherited.is_some())?;
        if let Some((n, size)) = parent.map(|parent| (precision.size(), parent.precision.size())) {
            require!(n == size, "the new precision has {n} unknowns, and the one that it updates has {size}");
        }
        Ok(Description {
            null: left_flat_by(&precision, &inherited, watch)?,
            precision,
            constraints: parent.and_then(|parent| parent.constraints.clone()),
            preconditioner: parent.and_then(|parent| parent.preconditioner.clone()),
            root: None,
            rooted: None,
            spectrum: None,
        })
    }
}

fn checked_preconditioner(matrix: Csr, n: usize) -> Result<Symmetric> {
    let (rows, cols) = (matrix.rows(), matrix.cols());
    require!(rows == n && cols == n, "the preconditioner is {rows} x {cols}, and the precision has {n} unknowns");
    Symmetric::new(matrix, None).map_err(|error| Error::Input(error.to_string().replace("precision", "preconditioner")))
}

/// Checks vectors of length `n` that are laid end to end.
pub(super) fn check_vectors(name: &str, vectors: &[f64], n: usize) -> Result<()> {
    require!(
        vectors.len().is_multiple_of(n),
        "{name} has length {}, and the precision has {n} unknowns",
        vectors.len()
    );
    check_finite(name, vectors, n)
}
