//! A route together with its plan: all that is frozen before the first draw.

use std::sync::Arc;

use super::route::{Analysis, Route};
use super::survey::{Finding, Survey};
use super::system::System;
use super::{Gaussian, Method, Options, choice, cost, matrix_free, rounding, scheme};
use crate::backend::{Block, Lease, Scratch};
use crate::error::require;
use crate::iterate::{Chebyshev, Langevin};
use crate::noise::Noise;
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
    /// Bounds on the spectrum of VA. For a cycle the upper is 1.
    pub spectrum: (f64, f64),
    /// The cycles, or Langevin steps, of a draw.
    pub cycles: usize,
    /// The plain steps that a draw takes in place of those, for a splitting that cannot be accelerated.
    pub sweeps: Option<usize>,
    /// The relative error in a variance that rounding may cause.
    pub rounding: f64,
    /// Identifies the cycle for which the bounds were found.
    pub fingerprint: u64,
    /// The earlier precision whose analysis was reused, if one was.
    pub analysed: Option<Arc<Symmetric>>,
}

impl Plan {
    /// The largest share by which stopping after these cycles changes any variance.
    pub fn truncation(&self) -> f64 {
        if self.method == Method::Langevin { self.langevin().truncation() } else { self.chebyshev().truncation() }
    }

    /// The run that makes a draw, for any method but Langevin.
    pub fn chebyshev(&self) -> Chebyshev {
        Chebyshev { lower: self.spectrum.0, cycles: self.cycles }
    }

    fn langevin(&self) -> Langevin {
        Langevin { lower: self.spectrum.0, upper: self.spectrum.1, steps: self.cycles }
    }

    pub(super) fn checked(self, size: usize) -> Result<Self> {
        let (lower, upper) = self.spectrum;
        let sound = self.method != Method::Auto
            && (lower > 0.0 && lower <= upper && upper.is_finite() && self.cycles > 0 && self.sweeps != Some(0))
            && (upper == 1.0 || self.method == Method::Langevin)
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
    pub fn from_parent(parent: &Gaussian, system: &Arc<System>, options: &Options) -> Result<Self> {
        let old = &parent.options;
        if options.method != old.method
            || options.scheme() != old.scheme()
            || options.backend.name() != old.backend.name()
        {
            return Ok(Self::Nothing);
        }
        let is_same =
            Arc::ptr_eq(system, &parent.system) && (options.tol, options.max_cycles) == (old.tol, old.max_cycles);
        let has_no_analysis = matches!(options.method, Method::Langevin | Method::Splitting) || parent.root().is_some();
        if !is_same && (has_no_analysis || parent.system.is_matrix_free() || system.is_matrix_free()) {
            return Ok(Self::Nothing);
        }
        // Preparing the parent first keeps the child's plan from depending on whether the parent was used.
        let engine = match parent.prepared() {
            Ok(prepared) => &prepared.engine,
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            Err(_) => return Ok(Self::Nothing),
        };
        if is_same {
            return Ok(Self::Engine(engine.clone()));
        }
        let analysed = engine.plan.analysed.as_ref().unwrap_or(&parent.system.matrix).clone();
        // Conditioning needs a cycle that mixes no components, and an old P would join those that have come apart.
        let keeps_apart = || {
            let is_conditioned_multigrid = engine.route.method == Method::Multigrid && system.rows.is_some();
            !is_conditioned_multigrid || system.components().1 == analysed.components().1
        };
        let fits = || options.runtime.run(|_| Ok(system.fits_pattern_of(&analysed) && keeps_apart()));
        Ok(match engine.route.analysis.clone() {
            Some(analysis) if fits()? => Self::Analysis { analysis, analysed, cycles: engine.fresh_cycles },
            _ => Self::Nothing,
        })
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

#[expect(clippy::large_enum_variant, reason = "there is one for each route that is tried")]
pub(super) enum Attempt {
    Ready(Certified),
    /// The route was left, since it would cost about this much.
    Dearer(f64),
}

impl Engine {
    /// Sets up for `matrix`, and solves for `shift` if there is one.
    pub fn prepare(
        matrix: &System,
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
                let route = Route::reusing(analysis, matrix, options, watch);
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
        matrix: &System,
        shift: Option<&[f64]>,
        options: &Options,
        watch: &Watch,
    ) -> Result<Certified> {
        if let Some(certified) = Self::without_cycles(None, matrix, shift, options, watch)? {
            return Ok(certified);
        }
        if method == Method::Auto {
            return choice::choose(matrix, shift, options, watch);
        }
        Self::certify_at_any_cost(Route::new(method, matrix, options, watch)?, matrix, shift, options, watch)
    }

    fn following(
        plan: &Plan,
        matrix: &System,
        shift: Option<&[f64]>,
        options: &Options,
        watch: &Watch,
    ) -> Result<Certified> {
        if let Some(certified) = Self::without_cycles(Some(plan), matrix, shift, options, watch)? {
            return Ok(certified);
        }
        require!(plan.method != Method::Langevin, "the plan is damaged");
        let backend = &*options.backend;
        let earlier = plan.analysed.as_ref().map(|analysed| Route::bare(plan.method, analysed, backend, watch));
        let route = match earlier.transpose()?.and_then(|route| route.analysis) {
            Some(analysis) => Route::reusing(&analysis, matrix, options, watch)?,
            None => Route::new(plan.method, matrix, options, watch)?,
        };
        if route.fingerprint(backend) != plan.fingerprint || shift.is_some() {
            return Self::certify_at_any_cost(route, matrix, shift, options, watch);
        }
        Ok((Self { route, plan: plan.clone(), fresh_cycles: plan.cycles }, None))
    }

    /// The engine of a builder's root or of Langevin steps, where one of those serves.
    fn without_cycles(
        earlier: Option<&Plan>,
        system: &System,
        shift: Option<&[f64]>,
        options: &Options,
        watch: &Watch,
    ) -> Result<Option<Certified>> {
        let scratch = Scratch::new(&options.backend, watch);
        let root = system.description.root.as_ref().filter(|_| options.method == Method::Auto);
        let engine = if let Some(root) = root.map(|root| root.load(options, watch)).transpose()?.flatten() {
            let route = Route::of_root(&root, system, &scratch)?;
            let rounding = root.error + route.action.rounding();
            Self::new(route, (1.0, 1.0), 1, rounding, options)
        } else if options.method == Method::Langevin || system.is_matrix_free() {
            let (route, diagonal) = matrix_free::route(system, options, &scratch)?;
            let (run, rounding) = match earlier.filter(|plan| plan.fingerprint == route.fingerprint(&*options.backend))
            {
                Some(plan) => (plan.langevin(), plan.rounding),
                None => matrix_free::survey((&route, &diagonal), system, options, &scratch)?,
            };
            Self::new(route, (run.lower, run.upper), run.steps, rounding, options)
        } else {
            return Ok(None);
        };
        watch.begin("solving", 0);
        let mean = shift.map(|shift| engine.solve(shift, options, &scratch)).transpose()?;
        Ok(Some((engine, mean)))
    }

    fn new(route: Route, spectrum: (f64, f64), cycles: usize, rounding: f64, options: &Options) -> Self {
        let fingerprint = route.fingerprint(&*options.backend);
        let plan = Plan { method: route.method, spectrum, cycles, sweeps: None, rounding, fingerprint, analysed: None };
        Self { route, plan, fresh_cycles: cycles }
    }

    fn certify_at_any_cost(
        route: Route,
        matrix: &System,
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
        matrix: &System,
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
        let mut engine = Self::new(route, (run.lower, 1.0), run.cycles, rounding, options);
        if let Some(splitting) = &engine.route.sweeps {
            engine.plan.sweeps = Some(scheme::count_sweeps(&engine, &**splitting, options, &scratch)?);
        }
        Ok(Attempt::Ready((engine, mean)))
    }

    /// `out` ← the centred run that makes a draw, from `start` or from zero. A factor forgets the start.
    pub fn draw(&self, mut start: Option<Lease>, noise: Noise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        if let Some(sweeps) = self.route.sweeps.as_deref().zip(self.plan.sweeps) {
            return scheme::sweep(sweeps, start.as_deref(), noise, out, scratch);
        }
        let action = &self.route.action;
        let project = |x: &mut Block| action.projector.iter().try_for_each(|projector| projector.project(x, scratch));
        start.iter_mut().try_for_each(|start| project(start))?;
        // What a cycle does along flat directions changes nothing else, so they need removing only at the end.
        match if action.gain.is_none() { &action.bare } else { &action.cycle } {
            Some(cycle) => self.plan.chebyshev().draw(&**cycle, start.as_deref(), noise, out, scratch)?,
            None => {
                let (operator, preconditioner) = (&*action.operator, &*action.preconditioner);
                self.plan.langevin().run(operator, preconditioner, start.as_deref(), noise, out, scratch)?
            }
        }
        // That part may be large, so a second projection removes the rounding of the first.
        (0..2).try_for_each(|_| project(out))
    }

    /// The number of unknowns.
    pub fn size(&self) -> usize {
        self.route.levels[0].rows
    }

    /// The most columns worth taking at once.
    pub fn columns(&self, options: &Options) -> usize {
        options.backend.width_for(if self.route.factor.is_some() {
            usize::MAX
        } else {
            cost::sweep_columns(&self.route.levels[0])
        })
    }
}
