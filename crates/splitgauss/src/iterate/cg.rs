//! Preconditioned conjugate gradients from zero (Hestenes and Stiefel 1952), each column on its own:
//!
//! ```text
//! z = Vr,  β = rᵀz / (the last rᵀz),  p = z + βp,  α = rᵀz / pᵀAp,  x = x + αp,  r = r − αAp
//! ```

use super::Lanczos;
use crate::backend::{Block, Lease, Scalars, Scratch};
use crate::splitting::{Operator, Preconditioner};
use crate::{Error, Result};

/// A column whose rᵀVr has fallen by this much stops, before its numbers underflow.
const EXHAUSTED: f64 = 1e-120;

/// A run in progress. The caller steps it, and decides when to stop.
pub struct ConjugateGradients<'a> {
    operator: &'a dyn Operator,
    preconditioner: &'a dyn Preconditioner,
    scratch: &'a Scratch<'a>,
    x: Lease<'a>,
    r: Lease<'a>,
    p: Lease<'a>,
    /// z, and then Ap.
    work: Lease<'a>,
    first_rz: Scalars,
    /// rᵀVr before the last step. The squared A-norm of the error was then at most this over l.
    pub rz: Scalars,
    /// xᵀAx.
    pub energy: Scalars,
    /// Each column's steps.
    pub lanczos: Vec<Lanczos>,
    /// The steps taken.
    pub iterations: usize,
    /// A column whose last direction had no positive curvature.
    flat: Option<usize>,
}

impl<'a> ConjugateGradients<'a> {
    /// Starts on Ax = `rhs`.
    pub fn new(
        operator: &'a dyn Operator,
        preconditioner: &'a dyn Preconditioner,
        rhs: Lease<'a>,
        scratch: &'a Scratch,
    ) -> Result<Self> {
        let (x, p, work) = (scratch.like(&rhs)?, scratch.like(&rhs)?, scratch.like(&rhs)?);
        let (zero, lanczos) = (Scalars::default(), vec![Lanczos::default(); rhs.width()]);
        Ok(Self {
            operator,
            preconditioner,
            scratch,
            x,
            r: rhs,
            p,
            work,
            first_rz: zero,
            rz: zero,
            energy: zero,
            lanczos,
            iterations: 0,
            flat: None,
        })
    }

    /// Takes a step. [`Error::NotPositiveDefinite`] means that it met a direction without positive curvature.
    pub fn advance(&mut self) -> Result<()> {
        let (first, width) = (self.iterations == 0, self.r.width());
        self.preconditioner.precondition(&self.r, &mut self.work, self.scratch)?;
        let rz = self.r.dot(&self.work);
        if first {
            self.first_rz = rz;
        }
        let is_live = |column: usize| !(rz[column].abs() <= EXHAUSTED * self.first_rz[column].abs());
        let beta =
            Scalars::from_fn(|column| if is_live(column) && !first { rz[column] / self.rz[column] } else { 0.0 });
        if first {
            std::mem::swap(&mut self.p, &mut self.work);
        } else {
            self.p.update(beta, 1.0, &self.work);
        }
        let curvature = self.operator.apply_with_energy(&self.p, &mut self.work, self.scratch)?;
        if (0..width).any(|column| !(rz[column] + curvature[column]).is_finite()) {
            return Err(Error::Convergence("conjugate gradients met a number that is not finite".into()));
        }
        self.flat = (0..width).find(|&column| is_live(column) && !(rz[column] > 0.0 && curvature[column] > 0.0));
        if self.flat.is_some() {
            return Err(Error::NotPositiveDefinite("the precision is indefinite or singular".into()));
        }
        let alpha = Scalars::from_fn(|column| if is_live(column) { rz[column] / curvature[column] } else { 0.0 });
        for column in (0..width).filter(|&column| is_live(column)) {
            self.lanczos[column].steps.push((alpha[column], beta[column]));
        }
        self.x.combine((!first).then_some(1.0.into()), &[(alpha, &self.p)]);
        self.r.update(1.0, -alpha, &self.work);
        (self.rz, self.energy, self.iterations) = (rz, self.energy + alpha * rz, self.iterations + 1);
        Ok(())
    }

    /// The iterate, once a step has been taken.
    pub fn solution(&self) -> &Block {
        &self.x
    }

    /// b − Ax, by recurrence.
    pub fn residual(&self) -> &Block {
        &self.r
    }

    /// The residual, for a run on a subspace to project it back there.
    pub fn residual_mut(&mut self) -> &mut Block {
        &mut self.r
    }

    /// After a step that failed for want of curvature, the directions and the column at fault.
    pub fn flat_direction(&self) -> Option<(&Block, usize)> {
        self.flat.map(|column| (&*self.p, column))
    }
}
