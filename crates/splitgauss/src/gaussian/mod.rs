//! The Gaussian that users hold: its checks, its choice of method, and its draws.

mod builder;
mod choice;
mod cost;
mod draws;
mod engine;
mod options;
mod report;
mod rounding;
mod route;
mod solve;
mod survey;

use std::sync::Arc;

pub use builder::Builder;
pub use engine::Plan;
pub use options::{Method, Options};
pub use report::Report;

use crate::Result;
use crate::backend::Scratch;
use crate::runtime::{Lazy, Watch};
use crate::sparse::{Csr, Symmetric};
use builder::Centre;
use engine::{Engine, Reuse};

/// The Gaussian with density ∝ exp(−½ xᵀAx + bᵀx), for a sparse positive definite precision A.
///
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
    precision: Arc<Symmetric>,
    centre: Centre,
    options: Options,
    reuse: Reuse,
    prepared: Arc<Lazy<Prepared>>,
}

struct Prepared {
    engine: Arc<Engine>,
    mean: Arc<Vec<f64>>,
}

impl Gaussian {
    /// Starts to describe a Gaussian with this precision.
    pub fn builder(precision: Csr) -> Builder {
        Builder::new(precision)
    }

    /// Starts to describe a Gaussian like this one. What is not changed is shared, and a new
    /// precision on the same pattern reuses all symbolic work.
    pub fn update(&self) -> Builder {
        Builder::like(self)
    }

    /// The number of unknowns.
    pub fn size(&self) -> usize {
        self.precision.size()
    }

    /// The precision A, with both halves.
    pub fn precision(&self) -> &Arc<Symmetric> {
        &self.precision
    }

    /// The shift b, if the Gaussian was given by one.
    pub fn shift(&self) -> Option<&[f64]> {
        match &self.centre {
            Centre::Shift { shift, .. } => Some(shift),
            _ => None,
        }
    }

    /// The mean, if that needs no set-up.
    pub fn known_mean(&self) -> Option<&[f64]> {
        match &self.centre {
            Centre::Mean(mean) => Some(mean),
            _ => self.prepared.get().map(|prepared| &prepared.mean[..]),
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

    /// The mean A⁻¹b.
    pub fn mean(&self) -> Result<&[f64]> {
        Ok(&self.prepared()?.mean)
    }

    /// How draws are made, and how accurate they are.
    pub fn report(&self) -> Result<Report> {
        Ok(Report::of(&self.prepared()?.engine, &self.precision, &self.options))
    }

    /// The frozen plan, once there is one. [`Builder::plan`] takes it to another process.
    pub fn plan(&self) -> Option<&Plan> {
        self.prepared.get().map(|prepared| &prepared.engine.plan)
    }

    fn prepared(&self) -> Result<&Prepared> {
        self.prepared.get_or_run(&self.options.runtime, |watch| {
            let unsolved = match &self.centre {
                Centre::Shift { shift, solved: None } => Some(&shift[..]),
                _ => None,
            };
            let (engine, solved) = Engine::prepare(&self.precision, unsolved, &self.options, &self.reuse, watch)?;
            let mean = match &self.centre {
                Centre::Mean(mean) | Centre::Shift { solved: Some(mean), .. } => mean.clone(),
                _ => Arc::new(solved.unwrap_or_else(|| vec![0.0; self.size()])),
            };
            Ok(Prepared { engine, mean })
        })
    }

    /// Runs a job that needs the set-up, on this Gaussian's threads.
    fn run<T: Send>(&self, job: impl FnOnce(&Prepared, &Watch) -> Result<T> + Send) -> Result<T> {
        let prepared = self.prepared()?;
        self.options.runtime.run(|watch| job(prepared, watch))
    }

    /// A⁻¹r for each of the vectors laid end to end in `rhs`, as accurately as the mean.
    pub fn solve(&self, rhs: &[f64]) -> Result<Vec<f64>> {
        builder::check_vectors("the right-hand side", rhs, self.size())?;
        self.run(|prepared, watch| {
            watch.begin("solving", 0);
            prepared.engine.solve(rhs, &self.options, &Scratch::new(&self.options.backend, watch))
        })
    }
}
