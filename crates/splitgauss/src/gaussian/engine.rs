//! A route together with its plan: all that is frozen before the first draw.

use std::sync::Arc;

use super::route::{Analysis, Route};
use super::survey::{Finding, Survey};
use super::{Gaussian, Method, Options, choice, cost, rounding};
use crate::backend::Scratch;
use crate::error::require;
use crate::iterate::Chebyshev;
use crate::runtime::Watch;
use crate::sparse::Symmetric;
use crate::{Error, Result};

/// A reused hierarchy is given up once it takes this many times the cycles that it took when new.
const STALE: usize = 2;

/// What fixes draw number i, beside the seed and the Gaussian itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// The method, which is never `Auto`.
    pub method: Method,
    /// The run that makes a draw.
    pub run: Chebyshev,
    /// The relative error in a variance that rounding may cause.
    pub rounding: f64,
    /// Identifies the cycle for which the bound in `run` was found.
    pub fingerprint: u64,
    /// The earlier precision whose analysis was reused, if one was.
    pub analysed: Option<Arc<Symmetric>>,
}

impl Plan {
    pub(super) fn checked(self, size: usize) -> Result<Self> {
        let sound = self.method != Method::Auto
            && (self.run.lower > 0.0 && self.run.lower <= 1.0 && self.run.cycles > 0)
            && self.analysed.as_ref().is_none_or(|matrix| matrix.size() == size);
        require!(sound, "the plan is damaged");
        Ok(self)
    }
}

/// Earlier work that a Gaussian's set-up starts from.
#[derive(Clone)]
pub(super) enum Reuse {
    Nothing,
    /// Only the centre differs.
    Engine(Arc<Engine>),
    /// The precision differs, on the pattern of `analysed`, whose draws took `cycles`.
    Analysis {
        analysis: Analysis,
        analysed: Arc<Symmetric>,
        cycles: usize,
    },
    /// The Gaussian was set up in another process.
    Plan(Plan),
}

impl Reuse {
    pub fn from_parent(parent: &Gaussian, precision: &Arc<Symmetric>, options: &Options) -> Result<Self> {
        let old = &parent.options;
        if options.method != old.method || options.backend.name() != old.backend.name() {
            return Ok(Self::Nothing);
        }
        // Preparing the parent first keeps the child's plan from depending on whether the parent was used.
        let engine = match parent.prepared() {
            Ok(prepared) => &prepared.engine,
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            Err(_) => return Ok(Self::Nothing),
        };
        if Arc::ptr_eq(precision, &parent.precision) && (options.tol, options.max_cycles) == (old.tol, old.max_cycles) {
            return Ok(Self::Engine(engine.clone()));
        }
        let analysed = engine.plan.analysed.as_ref().unwrap_or(&parent.precision).clone();
        if !options.runtime.run(|_| Ok(precision.fits_pattern_of(&analysed)))? {
            return Ok(Self::Nothing);
        }
        Ok(Self::Analysis { analysis: engine.route.analysis.clone(), analysed, cycles: engine.fresh_cycles })
    }
}

pub(super) struct Engine {
    pub route: Route,
    pub plan: Plan,
    /// The cycles that a draw took when the route's analysis was made.
    fresh_cycles: usize,
}

/// An engine, and the mean if a shift was given.
pub(super) type Certified = (Engine, Option<Vec<f64>>);

pub(super) enum Attempt {
    Ready(Certified),
    /// The route was left, since it would cost about this much.
    Dearer(f64),
}

impl Engine {
    /// Sets up for `matrix`, and solves for `shift` if there is one.
    pub fn prepare(
        matrix: &Arc<Symmetric>,
        shift: Option<&[f64]>,
        options: &Options,
        reuse: &Reuse,
        watch: &Watch,
    ) -> Result<(Arc<Self>, Option<Vec<f64>>)> {
        let certified = match reuse {
            Reuse::Engine(engine) => {
                let scratch = Scratch::new(&options.backend, watch);
                return Ok((engine.clone(), shift.map(|shift| engine.solve(shift, options, &scratch)).transpose()?));
            }
            Reuse::Nothing => Self::fresh(options.method, matrix, shift, options, watch),
            Reuse::Plan(plan) => Self::following(plan, matrix, shift, options, watch),
            Reuse::Analysis { analysis, analysed, cycles } => {
                let impatient = Options { max_cycles: options.max_cycles.min(STALE * cycles + 1), ..options.clone() };
                let route = Route::reusing(analysis, matrix, &*options.backend, watch);
                match route.and_then(|route| Self::certify_at_any_cost(route, matrix, shift, &impatient, watch)) {
                    Ok((engine, mean)) => {
                        let plan = Plan { analysed: Some(analysed.clone()), ..engine.plan };
                        Ok((Self { plan, fresh_cycles: *cycles, ..engine }, mean))
                    }
                    Err(Error::Convergence(_)) => Self::fresh(options.method, matrix, shift, options, watch),
                    Err(error) => Err(error),
                }
            }
        };
        let (engine, mean) = certified.map_err(|error| rounding::explain(error, matrix))?;
        Ok((Arc::new(engine), mean))
    }

    fn fresh(
        method: Method,
        matrix: &Arc<Symmetric>,
        shift: Option<&[f64]>,
        options: &Options,
        watch: &Watch,
    ) -> Result<Certified> {
        if method == Method::Auto {
            return choice::choose(matrix, shift, options, watch);
        }
        Self::certify_at_any_cost(Route::new(method, matrix, &*options.backend, watch)?, matrix, shift, options, watch)
    }

    fn following(
        plan: &Plan,
        matrix: &Arc<Symmetric>,
        shift: Option<&[f64]>,
        options: &Options,
        watch: &Watch,
    ) -> Result<Certified> {
        let backend = &*options.backend;
        let mut route = Route::new(plan.method, plan.analysed.as_ref().unwrap_or(matrix), backend, watch)?;
        if plan.analysed.is_some() {
            route = Route::reusing(&route.analysis, matrix, backend, watch)?;
        }
        if route.fingerprint(backend) != plan.fingerprint || shift.is_some() {
            return Self::certify_at_any_cost(route, matrix, shift, options, watch);
        }
        Ok((Self { route, plan: plan.clone(), fresh_cycles: plan.run.cycles }, None))
    }

    fn certify_at_any_cost(
        route: Route,
        matrix: &Symmetric,
        shift: Option<&[f64]>,
        options: &Options,
        watch: &Watch,
    ) -> Result<Certified> {
        match Self::certify(route, matrix, shift, options, f64::INFINITY, watch)? {
            Attempt::Ready(certified) => Ok(certified),
            Attempt::Dearer(_) => unreachable!("no cost is over an infinite budget"),
        }
    }

    /// Finds how many cycles `route` needs, unless finishing the job on it would cost more than `budget`.
    pub fn certify(
        route: Route,
        matrix: &Symmetric,
        shift: Option<&[f64]>,
        options: &Options,
        budget: f64,
        watch: &Watch,
    ) -> Result<Attempt> {
        let scratch = Scratch::new(&options.backend, watch);
        let (run, rounding, mean) = match Survey::new(&route, matrix, shift, options, &scratch)?.conclude(budget)? {
            Finding::Bound { run, rounding, mean } => (run, rounding, mean),
            Finding::Dearer(cost) => return Ok(Attempt::Dearer(cost)),
        };
        crate::coarsen::tick("survey");
        let fingerprint = route.fingerprint(&*options.backend);
        let plan = Plan { method: route.method(), run, rounding, fingerprint, analysed: None };
        Ok(Attempt::Ready((Self { route, plan, fresh_cycles: run.cycles }, mean)))
    }

    /// The number of unknowns.
    pub fn size(&self) -> usize {
        self.route.levels[0].rows
    }

    /// The most columns worth taking at once.
    pub fn columns(&self, options: &Options) -> usize {
        options.backend.width_for(if self.route.factor.is_some() { usize::MAX } else { cost::SWEEP_COLUMNS })
    }
}
