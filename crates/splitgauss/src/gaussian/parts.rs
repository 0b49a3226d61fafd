//! What other samplers are built from: a Gaussian's operator, cycle and spectrum, on blocks.

use std::sync::Arc;

use super::Gaussian;
use super::action::Action;
use super::loaded::Projector;
use super::subspace::Groups;
use crate::Result;
use crate::backend::{Block, Scratch};
use crate::error::require;
use crate::factor::Factor;
use crate::noise::Noise;
use crate::runtime::memory;
use crate::sparse::{Order, Symmetric};
use crate::splitting::{Cycle, Operator, Preconditioner};

/// A Gaussian's machinery. All of it acts on centred blocks, and includes low-rank terms, constraints and
/// null space: any right-hand side is allowed, and what V or a cycle gives lies in the subspace.
#[derive(Clone)]
pub struct Parts {
    /// The numbering of the blocks.
    pub order: Order,
    /// A. It is right on the subspace, up to a vector that V takes to zero.
    pub operator: Arc<dyn Operator>,
    /// V.
    pub preconditioner: Arc<dyn Preconditioner>,
    /// V as a cycle, unless the method is Langevin.
    pub cycle: Option<Arc<dyn Cycle>>,
    /// Bounds on the spectrum of VA, on the subspace.
    pub spectrum: (f64, f64),
    /// The mean, in the caller's numbering.
    pub mean: Arc<Vec<f64>>,
    /// The projection onto the subspace, if there are constraints or flat directions.
    pub projector: Option<Arc<Projector>>,
    /// The dimension of the subspace.
    pub dimension: usize,
}

impl Gaussian {
    /// The machinery that this Gaussian draws with.
    pub fn parts(&self) -> Result<Parts> {
        let engine = &self.prepared()?.engine;
        self.parts_of(engine.route.order.clone(), engine.route.action.clone(), engine.plan.spectrum)
    }

    /// The matrix on which to build a cycle for [`Gaussian::parts_with_cycle`]. It is always definite.
    pub fn sweep_matrix(&self) -> Result<Arc<Symmetric>> {
        require!(!self.system.is_matrix_free(), "a splitting needs the precision's entries, not an operator");
        Ok(self.system.matrix().clone())
    }

    /// The machinery around another cycle, which splits [`Gaussian::sweep_matrix`] in `order`.
    pub fn parts_with_cycle(&self, order: Order, cycle: Arc<dyn Cycle>) -> Result<Parts> {
        self.sweep_matrix()?;
        let action = self.with_scratch(|scratch| Action::of_cycle(&self.system, &order, cycle, scratch))?;
        self.parts_of(order, action, (0.0, 1.0))
    }

    /// The machinery around any positive definite V, whose blocks are in `order`.
    pub fn parts_with_preconditioner(&self, order: Order, preconditioner: Arc<dyn Preconditioner>) -> Result<Parts> {
        let inner = (preconditioner, &Groups::whole(self.size()));
        let action = self.with_scratch(|scratch| Action::of_preconditioner(&self.system, &order, inner, scratch))?;
        self.parts_of(order, action, (0.0, f64::INFINITY))
    }

    /// The factor of the sparse part, on the Cholesky route. With a null space it is that of a pinned matrix.
    pub fn factor(&self) -> Result<Option<&Arc<Factor>>> {
        Ok(self.prepared()?.engine.route.factor.as_ref())
    }

    /// `out` ← centred draws, in the order of [`Gaussian::parts`].
    pub fn draw_centred(&self, noise: Noise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        self.prepared()?.engine.draw(None, noise, out, scratch)
    }

    /// `out` ← the covariance times `rhs`, in the order of [`Gaussian::parts`].
    pub fn solve_block(&self, rhs: &Block, out: &mut Block, scratch: &Scratch) -> Result<()> {
        let engine = &self.prepared()?.engine;
        let mut vectors = memory::zeroed(rhs.rows() * rhs.width());
        rhs.download(0, &mut vectors, &engine.route.order, None);
        out.upload(0, &engine.solve(&vectors, &self.options, scratch)?, &engine.route.order, None);
        Ok(())
    }

    /// The builder's root, while it serves.
    pub fn root(&self) -> Option<&Arc<dyn super::Root>> {
        self.system.description.root.as_ref().filter(|_| self.options.method == super::Method::Auto)
    }

    fn with_scratch<T: Send>(&self, job: impl FnOnce(&Scratch) -> Result<T> + Send) -> Result<T> {
        self.options.runtime.run(|watch| job(&Scratch::new(&self.options.backend, watch)))
    }

    fn parts_of(&self, order: Order, action: Action, spectrum: (f64, f64)) -> Result<Parts> {
        let Action { operator, preconditioner, cycle, projector, .. } = action;
        let mean = match self.options.runtime.run(|_| Ok(self.mean_without_set_up()))? {
            Some(mean) => mean,
            None => self.prepared()?.mean.clone(),
        };
        Ok(Parts { order, operator, preconditioner, cycle, spectrum, mean, projector, dimension: self.dimension() })
    }
}
