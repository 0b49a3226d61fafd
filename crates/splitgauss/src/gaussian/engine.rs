//! A route together with its plan: how it is set up, and how it draws.

use std::sync::Arc;

use super::reuse::Reuse;
use super::route::Route;
use super::solve::Solved;
use super::survey::{Finding, Survey};
use super::system::System;
use super::{Method, Options, Plan, Precision, choice, cost, matrix_free, rounding, scheme};
use crate::backend::{Block, Lease, Scratch};
use crate::error::require;

use crate::noise::Noise;
use crate::runtime::Watch;

use crate::{Error, Result};

/// A reused hierarchy is given up once it takes this many times the cycles that it took when new.
const STALE: usize = 2;

pub(super) struct Engine {
    pub route: Route,
    pub plan: Plan,
    /// The system's, for refining solutions.
    pub precision: Precision,
    /// The cycles that a draw took when the route's analysis was made.
    pub fresh_cycles: usize,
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
        Ok((Self { route, plan: plan.clone(), precision: matrix.precision.clone(), fresh_cycles: plan.cycles }, None))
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
            Self::new(route, system, (1.0, 1.0), 1, rounding, options)
        } else if options.method == Method::Langevin || system.is_matrix_free() {
            let (route, diagonal) = matrix_free::route(system, options, &scratch)?;
            let (run, rounding) = match earlier.filter(|plan| plan.fingerprint == route.fingerprint(&*options.backend))
            {
                Some(plan) => (plan.langevin(), plan.rounding),
                None => matrix_free::survey((&route, &diagonal), system, options, &scratch)?,
            };
            Self::new(route, system, (run.lower, run.upper), run.steps, rounding, options)
        } else {
            return Ok(None);
        };
        watch.begin("solving", 0);
        let mean = shift.map(|shift| engine.solve(shift, options, &scratch)).transpose()?;
        Ok(Some((engine, mean)))
    }

    fn new(
        route: Route,
        system: &System,
        spectrum: (f64, f64),
        cycles: usize,
        rounding: f64,
        options: &Options,
    ) -> Self {
        let fingerprint = route.fingerprint(&*options.backend);
        let plan = Plan { method: route.method, spectrum, cycles, sweeps: None, rounding, fingerprint, analysed: None };
        Self { route, plan, precision: system.precision.clone(), fresh_cycles: cycles }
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
        let survey = Survey { route: &route, matrix, options, scratch: &scratch };
        let (run, rounding, mean) = match survey.conduct(shift, budget)? {
            Finding::Bound { run, rounding, mean } => (run, rounding, mean),
            Finding::Dearer(cost) => return Ok(Attempt::Dearer(cost)),
        };
        let mut engine = Self::new(route, matrix, (run.lower, 1.0), run.cycles, rounding, options);
        if let Some(splitting) = &engine.route.sweeps {
            engine.plan.sweeps = Some(scheme::count_sweeps(&engine, &**splitting, options, &scratch)?);
        }
        let refined =
            |(shift, Solved { mut x, norm })| engine.refine(shift, &mut x, norm, options.tol, &scratch).map(|()| x);
        let mean = shift.zip(mean).map(refined).transpose()?;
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
        let columns = match (&self.route.factor, self.precision.sparse()) {
            (Some(_), _) => usize::MAX,
            // An operator takes one vector at a time, so under a diagonal V a wider block would only be taken apart.
            (None, None) if options.backend.is_host() && self.route.levels[0].entries == self.size() => 1,
            _ => cost::sweep_columns(&self.route.levels[0]),
        };
        options.backend.width_for(columns)
    }
}
