//! `Method::Splitting`: draws by a splitting that the caller describes.
//!
//! A cycle is accelerated as it is, and a symmetric splitting as a pair of steps, which is a cycle. Any other
//! takes plain steps, as many as probes show to be needed, and leaves solves to SSOR in the same order.

use std::mem::swap;
use std::sync::Arc;

use super::action::Action;
use super::engine::Engine;
use super::route::Route;
use super::system::System;
use super::{Method, Options};
use crate::backend::{Block, Scratch};
use crate::error::require;
use crate::iterate::Loaded;
use crate::noise::{Noise, Stream};
use crate::splitting::{Cycle, Input, Operator, PassNoise, Scheme, Splitting};
use crate::{Error, Result};

const PROBE_KEY: u64 = 0x706c_6169_6e73_7465;
const PROBES: usize = 4;
/// All the probes have less than this along the slowest mode with probability (0.8 × this)⁴ < 1e-6.
const MISS: f64 = 0.03;
/// A singular matrix has no best ω, so that of a neighbour whose diagonal is higher by this share is taken.
const TUNING_SHARE: f64 = 1e-2;

pub(super) fn route(scheme: &Scheme, system: &System, scratch: &Scratch) -> Result<Route> {
    let loaded = Loaded::new(&adapted(scheme, system.interior(), scratch)?, system.matrix(), scratch)?;
    loaded.check_converges(scratch)?;
    let (mut levels, mut sweeps) = (loaded.levels, None);
    let cycle = match (loaded.cycle, loaded.preconditioner) {
        (Some(cycle), _) => cycle,
        (None, Some(_)) => {
            levels.iter_mut().for_each(|level| level.visits *= 2);
            Arc::new(Twice { splitting: loaded.splitting, operator: loaded.operator })
        }
        (None, None) => {
            sweeps = Some(loaded.splitting);
            let helper = Scheme::Ssor(loaded.scheme.relaxation().cloned().unwrap_or_else(|| 1.0.into()));
            let helper = helper.with_omega(helper.omega().map_or(1.0, |omega| omega.min(1.6)));
            Loaded::new(&helper, system.matrix(), scratch)?.cycle.expect("SSOR is a cycle")
        }
    };
    let action = Action::of_cycle(system, &loaded.order, cycle, scratch)?;
    Ok(Route { scheme: Some(loaded.scheme), sweeps, ..Route::of(Method::Splitting, loaded.order, action, levels) })
}

/// The nearest scheme that can serve `system`.
fn adapted(scheme: &Scheme, system: &System, scratch: &Scratch) -> Result<Scheme> {
    let singular = system.precision.sparse().filter(|_| system.null.is_some());
    match scheme {
        // The draws are accelerated anyway, and on the right spectrum.
        Scheme::Chebyshev { inner, degree } if degree.is_none() || singular.is_some() => {
            adapted(inner, system, scratch)
        }
        // Only a cycle can be conditioned.
        Scheme::Sor(relaxation) if !system.is_plain() => adapted(&Scheme::Ssor(relaxation.clone()), system, scratch),
        Scheme::Cholesky | Scheme::Multigrid | Scheme::Custom(_) => Ok(scheme.clone()),
        _ if singular.is_some() && scheme.omega().is_none() => {
            let extra = system.map_rows(|row| TUNING_SHARE * system.diagonal()[row]);
            Ok(Loaded::new(scheme, &system.plus_diagonal(&extra), scratch)?.scheme)
        }
        _ => Ok(scheme.clone()),
    }
}

/// Refuses to carry a custom splitting to anything but the one matrix that its noise was made for.
pub(super) fn check_custom(options: &Options, is_its_matrix: bool) -> Result<()> {
    require!(
        is_its_matrix || !matches!(options.scheme(), Some(Scheme::Custom(_))),
        "a custom splitting fits one matrix only, so it cannot be used with a null space, constraints, observations, \
         an operator or an updated precision"
    );
    Ok(())
}

/// Two steps of a symmetric splitting: the forward pass and its adjoint.
struct Twice {
    splitting: Arc<dyn Splitting>,
    operator: Arc<dyn Operator>,
}

impl Cycle for Twice {
    fn operator(&self) -> &dyn Operator {
        &*self.operator
    }

    fn cycle(&self, input: Input, noise: PassNoise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        let mut halfway = scratch.like(out)?;
        self.splitting.step(input, noise.forward, &mut halfway, scratch)?;
        self.splitting.step(Input { x: Some(&halfway), rhs: input.rhs }, noise.backward, out, scratch)
    }
}

/// Takes `count` plain steps from `start`, or from zero.
pub(super) fn sweep(
    (splitting, count): (&dyn Splitting, usize),
    start: Option<&Block>,
    noise: Noise,
    out: &mut Block,
    scratch: &Scratch,
) -> Result<()> {
    let mut previous = scratch.like(out)?;
    for step in 0..count as u64 {
        swap(out, &mut *previous);
        let x = if step == 0 { start } else { Some(&*previous) };
        splitting.step(Input { x, rhs: None }, noise.child(step), out, scratch)?;
    }
    Ok(())
}

/// The steps after which ‖Gᵏ‖² in the A-norm, which is the covariance error, is within `tol`.
///
/// A draw has a standard normal ξ along the vector that Gᵏ shrinks least, so ‖Gᵏx‖ ≥ |ξ| ‖Gᵏ‖.
pub(super) fn count_sweeps(
    engine: &Engine,
    splitting: &dyn Splitting,
    options: &Options,
    scratch: &Scratch,
) -> Result<usize> {
    scratch.watch().begin("counting steps", 0);
    let mut x = scratch.block(engine.size(), scratch.backend().width_for(PROBES))?;
    engine.draw(None, Noise::new(Stream::from_key(PROBE_KEY), 0), &mut x, scratch)?;
    let (mut next, mut error) = (scratch.like(&x)?, 1.0);
    for steps in 1..=options.max_cycles {
        splitting.step(Input { x: Some(&x), rhs: None }, Noise::OFF, &mut next, scratch)?;
        swap(&mut *x, &mut *next);
        engine.route.action.operator.apply(&x, &mut next, scratch)?;
        error = x.dot(&next).0[..PROBES].iter().fold(0.0, |most, energy| energy.max(most)) / (MISS * MISS);
        if error <= options.tol - engine.plan.rounding {
            return Ok(steps);
        }
    }
    Err(Error::Convergence(format!(
        "plain steps of this splitting do not reach tol={:e}: after max_cycles={} the covariance error may still be \
         {:.1e}. A symmetric splitting, such as SSOR, is accelerated",
        options.tol,
        options.max_cycles,
        error.min(1.0)
    )))
}
