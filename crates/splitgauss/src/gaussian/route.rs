//! A method made concrete: an order, and a cycle in that order.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::action::Action;
use super::deflation::Deflated;
use super::loaded::Sum;
use super::root::{ExactCycle, LoadedRoot};
use super::system::System;
use super::{Method, Options};
use crate::Result;
use crate::backend::{Backend, LevelSpec, Scratch};
use crate::coarsen::{Hierarchy, Profile, Transfers};
use crate::factor::{Factor, Symbolic};
use crate::runtime::{Watch, memory};
use crate::sparse::{Order, Symmetric};
use crate::splitting::{Cholesky, LevelSize, Multigrid, Scheme, Splitting, Ssor};

/// The symbolic work of a route, which any matrix on the same pattern can reuse.
#[derive(Clone)]
pub(super) enum Analysis {
    Cholesky(Arc<Symbolic>),
    Multigrid(Order, Transfers),
    Ssor(Order),
}

pub(super) struct Route {
    pub method: Method,
    /// Absent where nothing can be reused: for Langevin, a caller's splitting or a builder's root.
    pub analysis: Option<Analysis>,
    /// The numbering of the cycle's blocks.
    pub order: Order,
    pub action: Action,
    pub levels: Vec<LevelSize>,
    /// The factor of the sparse part, with any pins, on the Cholesky route.
    pub factor: Option<Arc<Factor>>,
    /// The caller's splitting, with what was tuned filled in.
    pub scheme: Option<Scheme>,
    /// That splitting's step, if draws take plain steps and the cycle serves only solves.
    pub sweeps: Option<Arc<dyn Splitting>>,
    /// Whether the cycle is a builder's root.
    pub is_root: bool,
}

impl Route {
    pub fn of(method: Method, order: Order, action: Action, levels: Vec<LevelSize>) -> Self {
        Self { method, analysis: None, order, action, levels, factor: None, scheme: None, sweeps: None, is_root: false }
    }

    /// Analyses `system` for a method that is a cycle, and loads it.
    pub fn new(method: Method, system: &System, options: &Options, watch: &Watch) -> Result<Self> {
        if let Some(scheme) = options.scheme() {
            return super::scheme::route(scheme, system, &Scratch::new(&options.backend, watch));
        }
        let matrix = system.matrix_for(method, watch)?;
        Self::bare(method, &matrix, &*options.backend, watch)?.conditioned(system, options, watch)
    }

    /// Loads `system` with no symbolic work.
    pub fn reusing(analysis: &Analysis, system: &System, options: &Options, watch: &Watch) -> Result<Self> {
        let method = if let Analysis::Cholesky(_) = analysis { Method::Cholesky } else { Method::Multigrid };
        let matrix = system.matrix_for(method, watch)?;
        Self::bare_reusing(analysis, &matrix, &*options.backend, watch)?.conditioned(system, options, watch)
    }

    /// Loads a builder's root.
    pub fn of_root(root: &LoadedRoot, system: &System, scratch: &Scratch) -> Result<Self> {
        let operator = Arc::new(Sum::new(&**scratch.backend(), &system.precision, &root.order)?);
        let cycle = Arc::new(ExactCycle { covariance: root.covariance.clone(), operator });
        let action = Action::of_singular_cycle(system, &root.order, cycle, scratch)?;
        let (order, levels) = (root.order.clone(), vec![LevelSize::alone(system.size(), system.nnz())]);
        Ok(Self { is_root: true, ..Self::of(root.method, order, action, levels) })
    }

    fn conditioned(mut self, system: &System, options: &Options, watch: &Watch) -> Result<Self> {
        if let Some(cycle) = self.action.cycle.clone().filter(|_| self.method == Method::Multigrid) {
            let scratch = Scratch::new(&options.backend, watch);
            if let Some(deflated) = Deflated::around(cycle, system.matrix(), &self.order, options.tol, &scratch)? {
                self.action = Action::plain(Arc::new(deflated));
            }
        }
        let Some(cycle) = self.action.cycle.clone().filter(|_| !system.is_plain()) else {
            return Ok(self);
        };
        let wrap = if self.factor.is_some() { Action::of_singular_cycle } else { Action::of_cycle };
        Ok(Self { action: wrap(system, &self.order, cycle, &Scratch::new(&options.backend, watch))?, ..self })
    }

    /// Analyses and loads a definite `matrix`.
    pub fn bare(method: Method, matrix: &Arc<Symmetric>, backend: &dyn Backend, watch: &Watch) -> Result<Self> {
        watch.begin("ordering", 0);
        if method == Method::Cholesky {
            return Self::cholesky(Arc::new(Symbolic::new(matrix, watch)?), matrix, backend, watch);
        }
        memory::ensure_fits(super::cost::sweeping_bytes(method, matrix), &format!("the {method} method"))?;
        if method == Method::Ssor {
            return Self::ssor(backend.order(matrix), matrix, backend);
        }
        watch.begin("coarsening", 0);
        let (order, hierarchy) = Hierarchy::arranged(matrix, backend, watch)?;
        Self::multigrid(order, hierarchy, backend)
    }

    fn bare_reusing(
        analysis: &Analysis,
        matrix: &Arc<Symmetric>,
        backend: &dyn Backend,
        watch: &Watch,
    ) -> Result<Self> {
        match analysis.clone() {
            Analysis::Cholesky(symbolic) => Self::cholesky(symbolic, matrix, backend, watch),
            Analysis::Ssor(order) => Self::ssor(order, matrix, backend),
            Analysis::Multigrid(order, transfers) => {
                watch.begin("coarsening", 0);
                let hierarchy = Hierarchy::refreshed(order.permute(matrix), transfers, watch)?;
                Self::multigrid(order, hierarchy, backend)
            }
        }
    }

    fn cholesky(
        symbolic: Arc<Symbolic>,
        matrix: &Arc<Symmetric>,
        backend: &dyn Backend,
        watch: &Watch,
    ) -> Result<Self> {
        let factor = Arc::new(Factor::new(symbolic.clone(), matrix, watch)?);
        let cycle = Cholesky::new(backend, matrix, factor.clone())?;
        let levels = vec![LevelSize::alone(matrix.size(), 2 * symbolic.cost().entries as usize)];
        let route = Self::of(Method::Cholesky, cycle.order().clone(), Action::plain(Arc::new(cycle)), levels);
        Ok(Self { analysis: Some(Analysis::Cholesky(symbolic)), factor: Some(factor), ..route })
    }

    fn multigrid(order: Order, hierarchy: Hierarchy, backend: &dyn Backend) -> Result<Self> {
        let cycle = Multigrid::new(backend, &hierarchy)?;
        let (analysis, levels) =
            (Some(Analysis::Multigrid(order.clone(), hierarchy.transfers)), cycle.sizes().to_vec());
        Ok(Self { analysis, ..Self::of(Method::Multigrid, order, Action::plain(Arc::new(cycle)), levels) })
    }

    fn ssor(order: Order, matrix: &Arc<Symmetric>, backend: &dyn Backend) -> Result<Self> {
        let (omega, levels) = (relaxation(&Profile::of(matrix)), vec![LevelSize::alone(matrix.size(), matrix.nnz())]);
        let spec = LevelSpec {
            matrix: &order.permute(matrix),
            omega,
            block_starts: None,
            keep_order: false,
            interpolation: None,
        };
        let action = Action::plain(Arc::new(Ssor::new(backend, spec)?));
        Ok(Self { analysis: Some(Analysis::Ssor(order.clone())), ..Self::of(Method::Ssor, order, action, levels) })
    }

    /// Whether V is the covariance itself.
    pub fn is_exact(&self) -> bool {
        self.factor.is_some() || self.is_root
    }

    /// Tells whether a stored bound on the spectrum was found for this very cycle: another release,
    /// or another device, may build a different one.
    pub fn fingerprint(&self, backend: &dyn Backend) -> u64 {
        let mut hasher = std::hash::DefaultHasher::new();
        (env!("CARGO_PKG_VERSION"), backend.name(), &self.levels).hash(&mut hasher);
        (0..self.levels[0].rows).step_by(97).for_each(|row| hasher.write_usize(self.order.old(row)));
        hasher.finish()
    }
}

/// Young's ω for the smoothest vector known, held back where tiles or positive entries make a large one risky.
pub(super) fn relaxation(profile: &Profile) -> f64 {
    let most = if profile.is_fourth_order() { 1.3 } else { 1.6 };
    (2.0 / (1.0 + 2.0 * (2.0 * profile.smoothness.max(0.0)).sqrt())).clamp(1.0, most)
}
