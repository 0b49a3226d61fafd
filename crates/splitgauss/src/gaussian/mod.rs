//! The Gaussian that users hold: its checks, its choice of method, its draws, and what is derived from it.

mod action;
mod border;
mod builder;
mod choice;
mod condition;
mod cost;
mod deflation;
mod density;
mod design;
mod draws;
mod engine;
mod gain;
mod kriging;
mod linear_map;
mod loaded;
mod matrix_free;
mod null_space;
mod options;
mod parts;
mod plan;
mod precision;
mod priors;
mod quadrature;
mod report;
mod reuse;
mod root;
mod rounding;
mod route;
mod scheme;
mod slack;
mod solve;
mod subspace;
mod summary;
mod survey;
mod system;
mod tilt;

use std::sync::Arc;

pub use builder::Builder;
pub use density::Estimate;
pub use design::Design;
pub use kriging::ShiftParts;
pub use linear_map::{LinearMap, MatrixFree};
pub use loaded::Projector;
pub use null_space::NullSpace;
pub use options::{Method, Options};
pub use parts::Parts;
pub use plan::Plan;
pub use precision::{Precision, Terms};
pub use report::Report;
pub use root::{LoadedRoot, Root};
pub(crate) use rounding::check_root;
pub use summary::{Estimator, Summary, SummarySpec};
pub(crate) use tilt::Tilt;

use crate::backend::Scratch;
use crate::runtime::{Lazy, Watch, memory};
use crate::sparse::Csr;
use crate::sparse::vector::add;
use crate::{Error, Result};
use builder::Centre;
use engine::Engine;
use reuse::Reuse;
use system::System;

/// The Gaussian with density ∝ exp(−½ xᵀAx + bᵀx), for a positive definite precision A.
///
/// With a null space it is flat along that, and its draws are the part orthogonal to it.
/// Cloning is cheap, and clones share one set-up.
///
/// ```
/// use splitgauss::{Csr, Gaussian, Seed};
///
/// let precision = Csr::from_dense(2, 2, &[2.0, -1.0, -1.0, 2.0])?;
/// let gaussian = Gaussian::builder(precision).shift(vec![0.0, 3.0]).build()?;
/// assert!((gaussian.mean()?[1] - 2.0).abs() < 1e-12);
/// let draws = gaussian.sample(100, Seed(1))?;
/// assert_eq!(draws.len(), 100 * 2);
/// # Ok::<(), splitgauss::Error>(())
/// ```
#[derive(Clone)]
pub struct Gaussian {
    system: Arc<System>,
    centre: Centre,
    /// The mean, if it came with a plan.
    solved: Option<Arc<Vec<f64>>>,
    options: Options,
    reuse: Reuse,
    prepared: Arc<Lazy<Prepared>>,
    log_determinant: Arc<Lazy<Estimate>>,
}

struct Prepared {
    engine: Arc<Engine>,
    mean: Arc<Vec<f64>>,
}

impl Gaussian {
    /// Starts to describe a Gaussian with this precision: a [`Csr`], a [`LinearMap`] or a sum of [`Terms`].
    pub fn builder(precision: impl Into<Terms>) -> Builder {
        Builder::new(precision.into())
    }

    /// Starts to describe a Gaussian of `size` unknowns whose precision is known only by `product`, which sets y to Ax.
    ///
    /// ```
    /// let gaussian = splitgauss::Gaussian::operator_builder(3, |x, y| {
    ///     y.iter_mut().zip(x).for_each(|(y, x)| *y = 4.0 * x);
    ///     Ok(())
    /// });
    /// assert!((gaussian.shift(vec![2.0; 3]).build()?.mean()?[0] - 0.5).abs() < 1e-12);
    /// # Ok::<(), splitgauss::Error>(())
    /// ```
    pub fn operator_builder(
        size: usize,
        product: impl Fn(&[f64], &mut [f64]) -> Result<()> + Send + Sync + 'static,
    ) -> Builder {
        Self::builder(Arc::new(linear_map::Closure(size, product)) as Arc<dyn LinearMap>)
    }

    /// Starts to describe a Gaussian like this one. What is not changed is shared, and a new
    /// precision on the same pattern reuses all symbolic work.
    ///
    /// A new precision or shift replaces the whole of the old, with whatever observations added to it.
    /// Constraints stay, and so does as much of the null space as the new precision has.
    pub fn update(&self) -> Builder {
        Builder::like(self)
    }

    fn assemble(system: Arc<System>, centre: Centre, options: Options, reuse: Reuse) -> Self {
        Self { system, centre, solved: None, options, reuse, prepared: Arc::default(), log_determinant: Arc::default() }
    }

    /// The number of unknowns.
    pub fn size(&self) -> usize {
        self.system.size()
    }

    /// The number of unknowns, less independent constraints and flat directions.
    pub fn dimension(&self) -> usize {
        self.system.dimension()
    }

    /// The precision A.
    pub fn precision(&self) -> &Precision {
        &self.system.description.precision
    }

    /// Whether the precision is one sparse matrix, with no null space and no constraints.
    pub fn is_plain(&self) -> bool {
        self.system.is_plain()
    }

    /// Columns that span the null space of the precision.
    pub fn null_space(&self) -> Result<Option<Csr>> {
        self.options.runtime.run(|watch| Ok(self.system.description.whole_null(watch)?.map(|rows| rows.transpose())))
    }

    /// Columns that span the null space of the precision without its low-rank part, as [`Builder::null_space`] takes it.
    pub fn given_null_space(&self) -> Option<Csr> {
        self.system.description.null.as_ref().map(|rows| rows.transpose())
    }

    /// K and e of the constraints Kx = e.
    pub fn constraints(&self) -> Option<(&Csr, &[f64])> {
        self.system.description.constraints.as_deref().map(|given| (&given.rows, &given.values[..]))
    }

    /// The bounds from [`Builder::spectrum`], while they hold.
    pub fn given_spectrum(&self) -> Option<(f64, f64)> {
        self.system.description.spectrum
    }

    /// The matrix from [`Builder::preconditioner`], with any sparse observations added.
    pub fn given_preconditioner(&self) -> Option<&Csr> {
        self.system.description.preconditioner.as_deref().map(AsRef::as_ref)
    }

    /// The shift b, if the Gaussian was given by one.
    pub fn shift(&self) -> Option<&[f64]> {
        match &self.centre {
            Centre::Shift(shift, _) => Some(shift),
            _ => None,
        }
    }

    /// The mean before any constraints, if the Gaussian was given by one.
    pub fn given_mean(&self) -> Option<&[f64]> {
        match &self.centre {
            Centre::Mean(mean) => Some(mean),
            _ => None,
        }
    }

    /// The settings.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Does the set-up now, if [`Builder::build_lazily`] put it off.
    pub fn prepare(&self) -> Result<()> {
        self.prepared().map(|_| ())
    }

    /// As [`Gaussian::prepare`], as part of the job that `watch` follows.
    pub fn prepare_within(&self, watch: &Watch) -> Result<()> {
        self.prepared.get_or_run(&self.options.runtime, |_| self.set_up(watch)).map(|_| ())
    }

    /// The mean.
    pub fn mean(&self) -> Result<&[f64]> {
        Ok(&self.prepared()?.mean)
    }

    /// How draws are made, and how accurate they are.
    pub fn report(&self) -> Result<Report> {
        Ok(Report::of(&self.prepared()?.engine, &self.system, &self.options))
    }

    /// The frozen plan, once there is one.
    pub fn plan(&self) -> Option<&Plan> {
        self.prepared.get().map(|prepared| &prepared.engine.plan)
    }

    /// What [`Builder::plan`] needs for a copy to make the same draws, unless the description is enough.
    ///
    /// An update is set up now, since its draws depend on the Gaussian that it came from.
    pub fn plan_for_copy(&self) -> Result<Option<(&Plan, &[f64])>> {
        let prepared = match (self.prepared.get(), &self.reuse) {
            (Some(prepared), _) => prepared,
            (None, Reuse::Nothing) => return Ok(None),
            (None, Reuse::Plan(plan)) => return Ok(self.solved.as_deref().map(|mean| (plan, &mean[..]))),
            (None, _) => match self.prepared() {
                Ok(prepared) => prepared,
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                // The copy meets that error at its own first use.
                Err(_) => return Ok(None),
            },
        };
        Ok(Some((&prepared.engine.plan, &prepared.mean)))
    }

    fn prepared(&self) -> Result<&Prepared> {
        self.prepared.get_or_run(&self.options.runtime, |watch| self.set_up(watch))
    }

    fn set_up(&self, watch: &Watch) -> Result<Prepared> {
        let known = self.mean_without_set_up();
        let gradient = if known.is_none() { Some(self.gradient_at_origin(watch)?) } else { None };
        let rhs = gradient.as_ref().map(|gradient| &gradient[..]);
        let (engine, mut solved) = Engine::prepare(&self.system, rhs, &self.options, &self.reuse, watch)
            .or_else(|error| self.krige(error, watch).map(|engine| (engine, None)))?;
        if known.is_none() {
            self.check_shift(&engine, watch)?;
        }
        if known.is_none() && engine.route.is_root && self.root().is_none() {
            solved = Some(self.kriged_mean(&engine, watch)?);
        }
        let mean = known.unwrap_or_else(|| {
            let mut mean = solved.unwrap_or_default();
            self.system.removed().inspect(|removed| removed.project(&mut mean));
            self.system.origin.as_ref().inspect(|origin| add(&mut mean, 1.0, origin));
            Arc::new(mean)
        });
        Ok(Prepared { engine, mean })
    }

    /// The mean, unless it takes a solve.
    fn mean_without_set_up(&self) -> Option<Arc<Vec<f64>>> {
        self.solved.clone().or_else(|| match (&self.centre, self.system.flat()) {
            (Centre::Zero, _) if self.system.origin.is_none() => Some(Arc::new(memory::zeroed(self.size()))),
            (Centre::Mean(_), _) if self.system.constraints.is_some() => None,
            (Centre::Mean(mean), None) => Some(mean.clone()),
            (Centre::Mean(mean), Some(flat)) => {
                let mut mean = mean.to_vec();
                flat.project(&mut mean);
                Some(Arc::new(mean))
            }
            _ => None,
        })
    }

    /// b − Ax₀, for the shortest x₀ that meets the constraints.
    fn gradient_at_origin(&self, watch: &Watch) -> Result<Arc<Vec<f64>>> {
        if let (Centre::Shift(shift, _), None) = (&self.centre, self.constraints()) {
            return Ok(shift.clone());
        }
        let mut gradient = self.effective_shift(watch)?.unwrap_or_else(|| memory::zeroed(self.size()));
        if let Some(origin) = &self.system.origin {
            add(&mut gradient, -1.0, &self.precision().apply(origin)?);
        }
        Ok(Arc::new(gradient))
    }

    /// Runs a job that needs the set-up, on this Gaussian's threads.
    fn run<T: Send>(&self, job: impl FnOnce(&Prepared, &Watch) -> Result<T> + Send) -> Result<T> {
        let prepared = self.prepared()?;
        self.options.runtime.run(|watch| job(prepared, watch))
    }

    /// The covariance times each of the vectors laid end to end in `rhs`, as accurately as the mean.
    ///
    /// With no null space and no constraints that is A⁻¹r.
    pub fn solve(&self, rhs: &[f64]) -> Result<Vec<f64>> {
        builder::check_vectors("the right-hand side", rhs, self.size())?;
        self.run(|prepared, watch| {
            watch.begin("solving", 0);
            prepared.engine.solve(rhs, &self.options, &Scratch::new(&self.options.backend, watch))
        })
    }
}
