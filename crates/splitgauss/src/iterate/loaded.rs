//! A splitting's description, applied to a matrix.

use std::sync::Arc;

use super::spectrum::probe_noise;
use super::{Polynomial, Preconditioned, relaxation};
use crate::backend::{LevelSpec, Scratch};
use crate::coarsen::Hierarchy;
use crate::error::require;
use crate::factor::{Factor, Symbolic};
use crate::sparse::{Csr, Order, Symmetric, Tiling};
use crate::splitting::{
    Cholesky, Custom, CustomSplitting, Cycle, Jacobi, LevelSize, Multigrid, Operator, OperatorOf, Preconditioner,
    Relaxation, Scheme, Sor, Splitting, Ssor,
};
use crate::{Error, Result};

/// A splitting of one matrix, ready to run. All its blocks are numbered in `order`.
#[derive(Clone)]
pub struct Loaded {
    /// Its description, with what was tuned filled in.
    pub scheme: Scheme,
    /// The numbering of its blocks.
    pub order: Order,
    /// The levels that one step visits.
    pub levels: Vec<LevelSize>,
    /// A.
    pub operator: Arc<dyn Operator>,
    /// Its step, as solver or sampler.
    pub splitting: Arc<dyn Splitting>,
    /// V = M⁻¹, if that is symmetric.
    pub preconditioner: Option<Arc<dyn Preconditioner>>,
    /// The cycle, if it is one.
    pub cycle: Option<Arc<dyn Cycle>>,
}

/// A matrix in the order of a sweep.
struct Arranged {
    order: Order,
    matrix: Arc<Symmetric>,
    block_starts: Option<Vec<usize>>,
}

impl Arranged {
    fn new(relaxation: &Relaxation, matrix: &Arc<Symmetric>, scratch: &Scratch) -> Result<Self> {
        let (order, block_starts) = match &relaxation.blocks {
            Some(blocks) => blocks.arrange(matrix.size()).map(|(order, starts)| (order, Some(starts)))?,
            None if relaxation.tuned_order => (scratch.backend().order(matrix), None),
            None => (Order::NATURAL, None),
        };
        Ok(Self { matrix: order.permute(matrix), order, block_starts })
    }

    /// D/ω, plus the entries that `is_lower` picks.
    fn m(&self, omega: f64, is_lower: impl Fn(usize, usize) -> bool + Sync) -> Csr {
        let block = self.matrix.map_rows(|row| {
            self.block_starts.as_ref().map_or(row, |starts| starts.partition_point(|&start| start <= row))
        });
        let diagonal = self.matrix.filter(|i, j| block[i] == block[j]);
        diagonal.add(omega.recip(), &self.matrix.filter(|i, j| block[i] != block[j] && is_lower(i, j)), 1.0)
    }
}

impl Loaded {
    /// Tunes what `scheme` leaves open, and loads it. One that diverges loads too: see [`Loaded::check_converges`].
    pub fn new(scheme: &Scheme, matrix: &Arc<Symmetric>, scratch: &Scratch) -> Result<Self> {
        scheme.check()?;
        let (backend, watch, n) = (&**scratch.backend(), scratch.watch(), matrix.size());
        let single = |entries| vec![LevelSize::alone(n, entries)];
        match scheme {
            Scheme::Richardson { omega: Some(omega) } => {
                let m = Csr::from_diagonal(&vec![omega.recip(); n]);
                let jacobi = Arc::new(Jacobi::new(backend, matrix.clone(), m, None)?);
                Ok(Self::symmetric(scheme, Order::NATURAL, single(matrix.nnz()), jacobi))
            }
            Scheme::Jacobi(relaxation @ Relaxation { omega: Some(omega), .. }) => {
                let arranged = Arranged::new(relaxation, matrix, scratch)?;
                let m = arranged.m(*omega, |_, _| false);
                let jacobi = Arc::new(Jacobi::new(backend, arranged.matrix, m, arranged.block_starts.as_deref())?);
                Ok(Self::symmetric(scheme, arranged.order, single(matrix.nnz()), jacobi))
            }
            Scheme::Sor(relaxation @ Relaxation { omega: Some(omega), .. })
            | Scheme::Ssor(relaxation @ Relaxation { omega: Some(omega), .. }) => {
                let Arranged { order, matrix, block_starts } = Arranged::new(relaxation, matrix, scratch)?;
                let (block_starts, keep_order) = (block_starts.as_deref(), !relaxation.tuned_order);
                let spec = LevelSpec { matrix: &matrix, omega: *omega, block_starts, keep_order, interpolation: None };
                Ok(if scheme.is_cycle() {
                    Self::of_cycle(scheme, order, single(matrix.nnz()), Arc::new(Ssor::new(backend, spec)?))
                } else {
                    Self::general(scheme, order, single(matrix.nnz()), Arc::new(Sor::new(backend, spec)?))
                })
            }
            Scheme::Richardson { .. } | Scheme::Jacobi(_) | Scheme::Sor(_) | Scheme::Ssor(_) => {
                watch.begin("tuning omega", 0);
                Self::new(&scheme.with_omega(relaxation::best(scheme, matrix, scratch)?), matrix, scratch)
            }
            Scheme::Multigrid => {
                watch.begin("coarsening", 0);
                let (order, hierarchy) = Hierarchy::arranged(matrix, backend, watch)?;
                let cycle = Multigrid::new(backend, &hierarchy)?;
                Ok(Self::of_cycle(scheme, order, cycle.sizes().to_vec(), Arc::new(cycle)))
            }
            Scheme::Cholesky => {
                let symbolic = Arc::new(Symbolic::new(matrix, watch)?);
                let levels = single(2 * symbolic.cost().entries as usize);
                let cycle = Cholesky::new(backend, matrix, Arc::new(Factor::new(symbolic, matrix, watch)?))?;
                Ok(Self::of_cycle(scheme, cycle.order().clone(), levels, Arc::new(cycle)))
            }
            Scheme::Chebyshev { inner, degree } => Self::new(inner, matrix, scratch)?.accelerated(*degree, scratch),
            Scheme::Custom(custom) => Self::custom(custom, matrix, single(matrix.nnz()), scratch),
        }
    }

    fn general<S: Splitting + Operator + 'static>(
        scheme: &Scheme,
        order: Order,
        levels: Vec<LevelSize>,
        splitting: Arc<S>,
    ) -> Self {
        let (scheme, operator) = (scheme.clone(), splitting.clone());
        Self { scheme, order, levels, operator, splitting, preconditioner: None, cycle: None }
    }

    fn symmetric<S: Splitting + Operator + Preconditioner + 'static>(
        scheme: &Scheme,
        order: Order,
        levels: Vec<LevelSize>,
        splitting: Arc<S>,
    ) -> Self {
        Self { preconditioner: Some(splitting.clone()), ..Self::general(scheme, order, levels, splitting) }
    }

    fn of_cycle(scheme: &Scheme, order: Order, levels: Vec<LevelSize>, cycle: Arc<dyn Cycle>) -> Self {
        let (scheme, operator) = (scheme.clone(), Arc::new(OperatorOf(cycle.clone())));
        let (splitting, preconditioner) = (cycle.clone(), cycle.clone());
        Self { scheme, order, levels, operator, splitting, preconditioner: Some(preconditioner), cycle: Some(cycle) }
    }

    fn accelerated(mut self, degree: Option<usize>, scratch: &Scratch) -> Result<Self> {
        scratch.watch().begin("finding the slowest mode", 0);
        let lower = self.preconditioned("Chebyshev acceleration")?.spectrum(1e-3, scratch)?.least;
        let run = Polynomial::run(lower, degree);
        self.describe_as_accelerated(run.cycles);
        let inner = self.cycle.expect("the scheme was checked to be a cycle");
        Ok(Self::of_cycle(&self.scheme, self.order, self.levels, Arc::new(Polynomial { inner, run })))
    }

    /// Makes its scheme and levels those of two runs of `degree` cycles.
    pub(crate) fn describe_as_accelerated(&mut self, degree: usize) {
        self.levels.iter_mut().for_each(|level| level.visits = level.visits.saturating_mul(2).saturating_mul(degree));
        self.scheme = Scheme::Chebyshev { inner: Box::new(self.scheme.clone()), degree: Some(degree) };
    }

    /// Whether the user's M is symmetric is found by trial: yᵀM⁻¹x against xᵀM⁻¹y.
    fn custom(custom: &Custom, matrix: &Arc<Symmetric>, levels: Vec<LevelSize>, scratch: &Scratch) -> Result<Self> {
        let splitting = CustomSplitting { custom: custom.clone(), matrix: scratch.backend().matrix(matrix.clone())? };
        let roots = matrix.map_rows(|row| matrix.diagonal()[row].sqrt());
        let roots = scratch.upload(matrix.size(), &roots, &Order::NATURAL, None)?;
        let probe = |number| -> Result<_> {
            let (mut x, mut solved) = (scratch.like(&roots)?, scratch.like(&roots)?);
            x.add_noise(None, probe_noise(number));
            x.scale_rows(&roots);
            splitting.precondition(&x, &mut solved, scratch)?;
            Ok((x, solved))
        };
        let ((x, vx), (y, vy)) = (probe(0)?, probe(1)?);
        let (gap, size) = (y.dot(&vx)[0] - x.dot(&vy)[0], x.dot(&vx)[0].abs() + y.dot(&vy)[0].abs());
        require!(size > 0.0, "the splitting's solve returned zeros, so its M does not exist");
        let build = if gap.abs() <= 1e-9 * size && x.dot(&vx)[0] > 0.0 { Self::symmetric } else { Self::general };
        Ok(build(&Scheme::Custom(custom.clone()), Order::NATURAL, levels, Arc::new(splitting)))
    }

    /// The number of unknowns.
    pub fn size(&self) -> usize {
        self.levels[0].rows
    }

    /// A with V = M⁻¹, or an error which says that `purpose` needs a symmetric M.
    pub fn preconditioned(&self, purpose: &str) -> Result<Preconditioned<'_>> {
        let Some(preconditioner) = self.preconditioner.as_deref() else {
            let scheme = &self.scheme;
            return Err(Error::Input(format!("{purpose} needs a symmetric splitting, such as SSOR; {scheme} is not")));
        };
        Ok(Preconditioned { operator: &*self.operator, preconditioner, subspace: None, size: self.size() })
    }

    /// M in the caller's numbering, where it is as sparse as the `matrix` that was loaded.
    pub fn sparse_m(&self, matrix: &Arc<Symmetric>, scratch: &Scratch) -> Result<Option<Csr>> {
        let (n, omega) = (self.size(), self.scheme.omega().unwrap_or(1.0));
        let relaxation = match &self.scheme {
            Scheme::Richardson { .. } => return Ok(Some(Csr::from_diagonal(&vec![omega.recip(); n]))),
            Scheme::Cholesky => return Ok(Some(Csr::clone(matrix))),
            Scheme::Jacobi(relaxation) | Scheme::Sor(relaxation) => relaxation,
            _ => return Ok(None),
        };
        let (arranged, sweeps) = (Arranged::new(relaxation, matrix, scratch)?, matches!(self.scheme, Scheme::Sor(_)));
        let starts = arranged.block_starts.as_deref();
        let tiling = if relaxation.tuned_order { Tiling::new(&arranged.matrix, starts) } else { Tiling::whole(n) };
        let ranks = tiling.ranks(|row| row);
        let m = arranged.m(omega, |i, j| sweeps && ranks[j] < ranks[i]);
        let back = Order::new((0..n).map(|old| self.order.position(old) as u32).collect());
        Ok(Some(m.renumber(&back, &back)))
    }
}
