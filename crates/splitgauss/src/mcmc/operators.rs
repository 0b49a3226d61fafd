//! A kernel as a splitting Ã = M − N, at any size.
//!
//! Every proposal is a function of VA: Ã = A(I − d(VA)) and M = Ã(I − G)⁻¹ = V⁻¹φ(VA), where
//! φ(λ) = λ(1 − d)/(1 − G) has no pole at zero, and is a polynomial for one Langevin or θ step.

use std::mem::swap;
use std::sync::Arc;

use super::modes::Family;
use super::{Frame, Step};
use crate::backend::{Block, Lease, Scratch};
use crate::error::require;
use crate::iterate::{ConjugateGradients, Exchanged, Krylov};
use crate::noise::Noise;
use crate::runtime::Lazy;
use crate::sparse::Csr;
use crate::splitting::Input;
use crate::{Error, Gaussian, Result};

const ACCURACY: f64 = 1e-14;
const MOST_BASIS: usize = 1000;
const MOST_ITERATIONS: usize = 1_000_000;

/// One of the matrices in Ã = M − N.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// M.
    M,
    /// N.
    N,
    /// Ã, the precision that the proposal would sample with no accept test.
    EffectivePrecision,
}

/// Products with the matrices of a kernel's splitting. Those of a random step are for its middle value.
#[derive(Clone)]
pub struct Operators {
    gaussian: Gaussian,
    frame: Arc<Frame>,
    family: Family,
    step: Step,
    /// V⁻¹ in the frame's order, and its transpose, where they are sparse.
    sparse: Arc<Lazy<Option<[Csr; 2]>>>,
}

impl Operators {
    pub(super) fn new(gaussian: &Gaussian, frame: Frame, family: Family, step: Step) -> Self {
        Self { gaussian: gaussian.clone(), frame: Arc::new(frame), family, step, sparse: Arc::default() }
    }

    /// The number of unknowns.
    pub fn size(&self) -> usize {
        self.frame.size()
    }

    /// The product of `part`, or of its transpose, with `x`.
    pub fn apply(&self, part: Part, transpose: bool, x: &[f64]) -> Result<Vec<f64>> {
        let (n, options, order) = (self.size(), self.gaussian.options(), &self.frame.parts.order);
        require!(x.len() == n, "the vector has length {}, and the precision has {n} unknowns", x.len());
        require!(x.iter().all(|value| value.is_finite()), "the vector has an entry that is not finite");
        if part != Part::EffectivePrecision {
            require!(self.family != Family::Momentum, "AcceleratedLangevin remembers a step, so it has no one M and N");
            require!(self.frame.parts.projector.is_none(), "under constraints or a null space, M and N do not exist");
        }
        let sparse = self.sparse.get_or_run(&options.runtime, |watch| {
            let Some(loaded) = self.frame.loaded.as_ref().filter(|_| self.gaussian.is_plain()) else { return Ok(None) };
            let m = loaded.sparse_m(&self.gaussian.sweep_matrix()?, &Scratch::new(&options.backend, watch))?;
            Ok(m.map(|m| [m.transpose(), m]))
        })?;
        options.runtime.run(|watch| {
            let scratch = Scratch::new(&options.backend, watch);
            let x = scratch.upload(n, x, order, None)?;
            let m = || {
                let mut shaped = self.shaped(&x, &scratch)?;
                let Some([transposed, m]) = sparse else { return self.unpreconditioned(shaped, transpose, &scratch) };
                let product = if transpose { transposed } else { m }.apply(&shaped.column(0, order));
                shaped.upload(0, &product, order, None);
                Ok(shaped)
            };
            let mut product = if part == Part::EffectivePrecision { self.effective(&x, &scratch)? } else { m()? };
            if part == Part::N {
                product.update(1.0, -1.0, &*self.effective(&x, &scratch)?);
            }
            Ok(product.column(0, order))
        })
    }

    /// Ã `x`.
    fn effective<'a>(&self, x: &Block, scratch: &'a Scratch) -> Result<Lease<'a>> {
        let (mut shifted, mut out, defect) = (scratch.like(x)?, scratch.like(x)?, self.family.defect(self.step.size));
        shifted.copy_from(Some(x));
        if defect != 0.0 {
            self.frame.problem().apply(x, &mut out, scratch)?;
            shifted.update(1.0, -defect, &out);
        }
        self.frame.parts.operator.apply(&shifted, &mut out, scratch)?;
        Ok(out)
    }

    /// φ(VA) `x`.
    fn shaped<'a>(&self, x: &Block, scratch: &'a Scratch) -> Result<Lease<'a>> {
        let (mut out, problem) = (scratch.like(x)?, self.frame.problem());
        out.copy_from(Some(x));
        if self.family == Family::Gibbs {
            return Ok(out);
        }
        let phi = |lambda: f64| {
            let mode = self.family.mode(self.step, lambda);
            lambda * (1.0 - mode.defect) / mode.gap
        };
        let mut krylov = Krylov::new(problem.operator, out, scratch)?;
        while krylov.steps() < MOST_BASIS {
            krylov.extend(&|x, out| problem.apply(x, out, scratch), 5 + krylov.steps() / 2)?;
            let coordinates = krylov.coordinates(&phi)?;
            let largest = |values: &[f64]| values.iter().fold(0.0, |most, value| value.abs().max(most));
            require!(largest(&coordinates).is_finite(), "this step leaves a mode where it was, so M does not exist");
            if krylov.is_complete()
                || largest(&coordinates[coordinates.len() - 2..]) <= 100.0 * ACCURACY * largest(&coordinates)
            {
                let mut out = scratch.like(x)?;
                krylov.assemble(&coordinates, &mut out);
                return Ok(out);
            }
        }
        Err(Error::Convergence(
            "this trajectory returns some modes almost to their start, so M is nearly infinite".into(),
        ))
    }

    /// V⁻¹ `x`, where only V is at hand.
    fn unpreconditioned<'a>(&self, x: Lease<'a>, transpose: bool, scratch: &'a Scratch) -> Result<Lease<'a>> {
        let (frame, problem, size) = (&self.frame, self.frame.problem(), x.dot(&x)[0]);
        if frame.is_identity || size == 0.0 {
            return Ok(x);
        }
        let mut out = scratch.like(&x)?;
        if frame.is_symmetric() {
            let exchanged = Exchanged(problem.operator, problem.preconditioner);
            let mut cg = ConjugateGradients::new(&exchanged, &exchanged, x, scratch)?;
            for _ in 0..MOST_ITERATIONS {
                cg.advance()?;
                if cg.residual().dot(cg.residual())[0] <= ACCURACY * ACCURACY * size {
                    out.copy_from(Some(cg.solution()));
                    return Ok(out);
                }
            }
        } else {
            // M = A (I + G + G² + …).
            require!(!transpose, "the transpose of a custom M that is not symmetric is not known");
            let (mut sum, mut term) = (scratch.like(&x)?, x);
            sum.copy_from(None);
            for _ in 0..MOST_ITERATIONS {
                sum.update(1.0, 1.0, &term);
                frame.splitting().step(Input { x: Some(&term), rhs: None }, Noise::OFF, &mut out, scratch)?;
                swap(&mut term, &mut out);
                match term.dot(&term)[0] / size {
                    share if share <= ACCURACY * ACCURACY => {
                        return problem.operator.apply(&sum, &mut out, scratch).map(|()| out);
                    }
                    share if share > 1e100 => break,
                    _ => {}
                }
            }
        }
        Err(Error::Convergence("M is known only through its inverse, and the iteration for it did not converge".into()))
    }
}
