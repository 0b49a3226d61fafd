//! A method made concrete: an order, and a cycle in that order.

use std::hash::Hasher;
use std::sync::Arc;

use super::Method;
use crate::Result;
use crate::backend::{Backend, LevelSpec};
use crate::coarsen::{Coarsening, Hierarchy, Profile, Transfers, tick};
use crate::factor::{Factor, Symbolic};
use crate::runtime::{Watch, memory};
use crate::sparse::{Order, Symmetric};
use crate::splitting::{Cholesky, Cycle, LevelSize, Multigrid, Ssor};

/// The symbolic work of a route, which any matrix on the same pattern can reuse.
#[derive(Clone)]
pub(super) enum Analysis {
    Cholesky(Arc<Symbolic>),
    Multigrid(Order, Transfers),
    Ssor(Order),
}

pub(super) struct Route {
    pub analysis: Analysis,
    /// The numbering of the cycle's blocks.
    pub order: Order,
    pub cycle: Arc<dyn Cycle>,
    pub levels: Vec<LevelSize>,
    /// The factor of the whole precision, on the Cholesky route.
    pub factor: Option<Arc<Factor>>,
}

impl Route {
    /// Analyses `matrix` for a method other than `Auto`, and loads it.
    pub fn new(method: Method, matrix: &Arc<Symmetric>, backend: &dyn Backend, watch: &Watch) -> Result<Self> {
        watch.begin("ordering", 0);
        if method == Method::Cholesky {
            return Self::cholesky(Arc::new(Symbolic::new(matrix, watch)?), matrix, backend, watch);
        }
        memory::ensure_fits(super::cost::sweeping_bytes(method, matrix), &format!("the {method} method"))?;
        tick("start route");
        let order = backend.order(matrix);
        tick("order");
        if method == Method::Ssor {
            return Self::ssor(order, matrix, backend);
        }
        watch.begin("coarsening", 0);
        let hierarchy = Hierarchy::new(order.permute(matrix), Coarsening::default(), watch)?;
        Self::multigrid(order, hierarchy, backend)
    }

    /// Loads `matrix` with no symbolic work.
    pub fn reusing(analysis: &Analysis, matrix: &Arc<Symmetric>, backend: &dyn Backend, watch: &Watch) -> Result<Self> {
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
        tick("symbolic");
        let factor = Arc::new(Factor::new(symbolic.clone(), matrix, watch)?);
        tick("factor");
        let cycle = Cholesky::new(backend, matrix, factor.clone())?;
        tick("load");
        Ok(Self {
            levels: vec![single_level(matrix, 2 * symbolic.cost().entries as usize)],
            analysis: Analysis::Cholesky(symbolic),
            order: cycle.order().clone(),
            cycle: Arc::new(cycle),
            factor: Some(factor),
        })
    }

    fn multigrid(order: Order, hierarchy: Hierarchy, backend: &dyn Backend) -> Result<Self> {
        let cycle = Multigrid::new(backend, &hierarchy)?;
        tick("load");
        let analysis = Analysis::Multigrid(order.clone(), hierarchy.transfers);
        Ok(Self { analysis, order, levels: cycle.sizes().to_vec(), cycle: Arc::new(cycle), factor: None })
    }

    fn ssor(order: Order, matrix: &Arc<Symmetric>, backend: &dyn Backend) -> Result<Self> {
        let (omega, levels) = (relaxation(&Profile::of(matrix)), vec![single_level(matrix, matrix.nnz())]);
        let spec = LevelSpec {
            matrix: &order.permute(matrix),
            omega,
            block_starts: None,
            keep_order: false,
            interpolation: None,
        };
        let cycle = Arc::new(Ssor::new(backend, spec)?);
        tick("load");
        Ok(Self { analysis: Analysis::Ssor(order.clone()), order, cycle, levels, factor: None })
    }

    pub fn method(&self) -> Method {
        match self.analysis {
            Analysis::Cholesky(_) => Method::Cholesky,
            Analysis::Multigrid(..) => Method::Multigrid,
            Analysis::Ssor(_) => Method::Ssor,
        }
    }

    /// Tells whether a stored bound on the spectrum was found for this very cycle: another release,
    /// or another device, may build a different one.
    pub fn fingerprint(&self, backend: &dyn Backend) -> u64 {
        let mut hasher = std::hash::DefaultHasher::new();
        hasher.write(format!("{} {} {:?}", env!("CARGO_PKG_VERSION"), backend.name(), self.levels).as_bytes());
        (0..self.levels[0].rows).step_by(97).for_each(|row| hasher.write_usize(self.order.old(row)));
        hasher.finish()
    }
}

fn single_level(matrix: &Symmetric, entries: usize) -> LevelSize {
    LevelSize { rows: matrix.size(), entries, interpolation_entries: 0, visits: 1 }
}

/// Young's ω for the smoothest vector known, held back where tiles or positive entries make a large one risky.
pub(super) fn relaxation(profile: &Profile) -> f64 {
    let most = if profile.is_fourth_order() { 1.3 } else { 1.6 };
    (2.0 / (1.0 + 2.0 * (2.0 * profile.smoothness.max(0.0)).sqrt())).clamp(1.0, most)
}
