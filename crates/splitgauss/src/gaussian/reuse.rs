//! What an update or a copy takes over from the Gaussian that it came from.

use std::sync::Arc;

use super::engine::Engine;
use super::route::Analysis;
use super::system::System;
use super::{Gaussian, Method, Options, Plan};
use crate::sparse::Symmetric;
use crate::{Error, Result};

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
        let analysed = engine.plan.analysed.as_ref().unwrap_or(parent.system.matrix()).clone();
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
