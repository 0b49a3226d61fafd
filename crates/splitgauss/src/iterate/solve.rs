//! Ax = b by a splitting that the user chooses: plain, with Chebyshev, or with conjugate gradients.

use std::mem::swap;
use std::sync::Arc;

use super::{ConjugateGradients, Loaded};
use crate::backend::cpu::Cpu;
use crate::backend::{Backend, Block, Scratch};
use crate::error::require;
use crate::noise::Noise;
use crate::runtime::Runtime;
use crate::sparse::Symmetric;
use crate::sparse::vector::{check_finite, largest};
use crate::splitting::{Input, Scheme};
use crate::{Error, Result};

/// How a splitting's steps are combined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Acceleration {
    /// Not at all: Mx' = Nx + b.
    None,
    /// By Chebyshev's recurrence, on the extreme eigenvalues of M⁻¹A.
    Chebyshev,
    /// By conjugate gradients.
    #[default]
    ConjugateGradients,
}

/// The settings of a solve.
///
/// ```
/// use std::sync::Arc;
/// use splitgauss::{Csr, Scheme, Solver, sparse::Symmetric};
///
/// let matrix = Arc::new(Symmetric::new(Csr::from_dense(2, 2, &[2.0, -1.0, -1.0, 2.0])?, None)?);
/// let solution = Solver::new(Scheme::Ssor(1.2.into())).solve(&matrix, &[0.0, 3.0])?;
/// assert!((solution.x[1] - 2.0).abs() < 1e-9);
/// # Ok::<(), splitgauss::Error>(())
/// ```
#[derive(Clone)]
pub struct Solver {
    /// The splitting. Either acceleration needs a symmetric one, and makes SOR so by sweeping back too.
    pub scheme: Scheme,
    /// The acceleration.
    pub acceleration: Acceleration,
    /// The solve ends once ‖b − Ax‖ ≤ `rtol` ‖b‖.
    pub rtol: f64,
    /// Past this many steps: [`Error::Convergence`].
    pub max_iterations: usize,
    /// The threads, and who is told of progress.
    pub runtime: Runtime,
    /// The device.
    pub backend: Arc<dyn Backend>,
}

/// The result of a solve.
#[derive(Clone, Debug, PartialEq)]
pub struct Solution {
    /// The solution.
    pub x: Vec<f64>,
    /// ‖b − Ax‖/‖b‖ at the start, from x = 0, and after each step.
    pub residuals: Vec<f64>,
    /// The splitting, with what was tuned filled in.
    pub scheme: Scheme,
}

impl Solution {
    /// The steps taken.
    pub fn iterations(&self) -> usize {
        self.residuals.len() - 1
    }
}

impl Solver {
    /// Conjugate gradients on `scheme`, to a relative residual of 1e-10.
    pub fn new(scheme: Scheme) -> Self {
        let (acceleration, runtime) = Default::default();
        Self { scheme, acceleration, rtol: 1e-10, max_iterations: 2_000_000, runtime, backend: Cpu::best() }
    }

    /// Solves `matrix` x = `rhs`. A plain iteration that would diverge is refused, with its spectral radius.
    pub fn solve(&self, matrix: &Arc<Symmetric>, rhs: &[f64]) -> Result<Solution> {
        let n = matrix.size();
        require!(self.rtol > 0.0 && self.rtol < 1.0, "rtol must lie between 0 and 1, not {}", self.rtol);
        require!(rhs.len() == n, "the right-hand side has length {}, and the matrix has {n} unknowns", rhs.len());
        check_finite("the right-hand side", rhs, n)?;
        self.scheme.check_device(&*self.backend)?;
        let scheme = match &self.scheme {
            Scheme::Sor(relaxation) if self.acceleration != Acceleration::None => Scheme::Ssor(relaxation.clone()),
            scheme => scheme.clone(),
        };
        self.runtime.run(|watch| {
            let scratch = Scratch::new(&self.backend, watch);
            let loaded = Loaded::new(&scheme, matrix, &scratch)?;
            if self.acceleration == Acceleration::None {
                loaded.check_converges(&scratch)?;
            }
            // Scaling by the largest entry keeps squared norms in range.
            let scale = largest(rhs);
            if scale == 0.0 {
                return Ok(Solution { x: vec![0.0; n], residuals: vec![0.0], scheme: loaded.scheme });
            }
            watch.begin("solving", 0);
            let b = scratch.upload(n, &matrix.map_rows(|row| rhs[row] / scale), &loaded.order, None)?;
            let (norm, residuals) = (b.dot(&b)[0].sqrt(), vec![1.0]);
            let mut run = Run { solver: self, matrix, loaded: &loaded, b: &b, norm, residuals, scratch: &scratch };
            let mut x = scratch.like(&b)?;
            x.copy_from(None);
            match self.acceleration {
                Acceleration::None => run.plain(&mut x)?,
                Acceleration::Chebyshev => run.chebyshev(&mut x)?,
                Acceleration::ConjugateGradients => run.conjugate_gradients(&mut x)?,
            }
            x.combine(Some(scale.into()), &[]);
            let x = x.column(0, &loaded.order);
            require!(x.iter().all(|value| value.is_finite()), "the solution is too large for a double");
            Ok(Solution { x, residuals: run.residuals, scheme: loaded.scheme.clone() })
        })
    }
}

struct Run<'a> {
    solver: &'a Solver,
    matrix: &'a Symmetric,
    loaded: &'a Loaded,
    b: &'a Block,
    norm: f64,
    residuals: Vec<f64>,
    scratch: &'a Scratch<'a>,
}

impl Run<'_> {
    /// `residual` ← b − A`x`, and its relative norm.
    fn residual(&self, x: &Block, residual: &mut Block) -> Result<f64> {
        self.loaded.operator.apply(x, residual, self.scratch)?;
        residual.update(-1.0, 1.0, self.b);
        Ok(residual.dot(residual)[0].sqrt() / self.norm)
    }

    /// Whether rounding `x` to doubles, which can leave ε ‖|A||x|‖, explains this relative `residual`.
    /// It explains any once x has grown along a null vector, and that is an error.
    fn is_rounding(&self, residual: f64, x: &Block) -> Result<bool> {
        let (a, x) = (self.matrix, x.column(0, &self.loaded.order));
        let [squared] = a.sum_rows(|row| [a.absolute_row(row, &x).powi(2)]);
        if !(residual.is_finite() && residual <= 16.0 * f64::EPSILON * squared.sqrt() / self.norm) {
            return Ok(false);
        }
        if a.relative_energy(&x) > Symmetric::SINGULAR && residual < 1.0 {
            return Ok(true);
        }
        Err(Error::NotPositiveDefinite(format!(
            "the matrix is singular to working precision: the relative residual stalls at {residual:.1e}"
        )))
    }

    /// Records a step, and tells whether it was the last. A residual that has stopped falling at the
    /// level of rounding ends the solve too, since no vector of doubles does better.
    fn is_done(&mut self, residual: f64, x: &Block) -> Result<bool> {
        self.residuals.push(residual);
        self.scratch.watch().advance(1);
        let (steps, Solver { rtol, max_iterations, .. }) = (self.residuals.len() - 1, self.solver);
        let has_stalled = steps % 32 == 0 && residual > 0.9 * self.residuals[steps - steps / 8];
        if residual <= *rtol || (has_stalled && self.is_rounding(residual, x)?) {
            return Ok(true);
        }
        if !(residual < 1e100) {
            let scheme = &self.loaded.scheme;
            return Err(Error::NotPositiveDefinite(format!(
                "{scheme} diverged, so the matrix is not positive definite"
            )));
        }
        if steps >= *max_iterations {
            return Err(Error::Convergence(format!(
                "{} reached a relative residual of {residual:.1e}, not rtol={rtol:e}, in max_iterations={steps} steps",
                self.loaded.scheme
            )));
        }
        Ok(false)
    }

    fn plain(&mut self, x: &mut Block) -> Result<()> {
        let mut work = self.scratch.like(x)?;
        loop {
            self.loaded.splitting.step(Input { x: Some(x), rhs: Some(self.b) }, Noise::OFF, &mut work, self.scratch)?;
            swap(x, &mut *work);
            if self.is_done(self.residual(x, &mut work)?, x)? {
                return Ok(());
            }
        }
    }

    /// Unlike the sampler, the solver may use the true largest eigenvalue, and so any symmetric splitting.
    fn chebyshev(&mut self, x: &mut Block) -> Result<()> {
        let (problem, scratch) = (self.loaded.preconditioned("Chebyshev acceleration")?, self.scratch);
        let spectrum = problem.spectrum(1e-4, scratch)?;
        let (l, u) = (spectrum.least, spectrum.largest * 1.002);
        let (tau, s) = (2.0 / (u + l), (u - l) / (u + l));
        let (mut residual, mut z, mut change) = (scratch.like(x)?, scratch.like(x)?, scratch.like(x)?);
        residual.copy_from(Some(self.b));
        let mut last = None;
        loop {
            problem.preconditioner.precondition(&residual, &mut z, scratch)?;
            let w = last.map_or(1.0, |last: f64| 1.0 / (1.0 - s * s * last / 4.0));
            change.combine(last.map(|_| (w - 1.0).into()), &[((w * tau).into(), &z)]);
            x.update(1.0, 1.0, &change);
            last = Some(if last.is_some() { w } else { 2.0 });
            if self.is_done(self.residual(x, &mut residual)?, x)? {
                return Ok(());
            }
        }
    }

    /// The recurrence's residual drifts from the true one, so the run restarts from that if they part.
    fn conjugate_gradients(&mut self, x: &mut Block) -> Result<()> {
        let (problem, scratch) = (self.loaded.preconditioned("conjugate gradients")?, self.scratch);
        let (mut residual, mut before) = (scratch.like(x)?, 1.0);
        residual.copy_from(Some(self.b));
        loop {
            let mut cg = ConjugateGradients::new(problem.operator, problem.preconditioner, residual, scratch)?;
            loop {
                cg.advance()?;
                let norm = cg.residual().dot(cg.residual())[0].sqrt() / self.norm;
                if norm <= self.solver.rtol.max(1e-17 * before) || self.is_done(norm, cg.solution())? {
                    break;
                }
            }
            x.update(1.0, 1.0, cg.solution());
            residual = scratch.like(x)?;
            let norm = self.residual(x, &mut residual)?;
            if self.is_done(norm, x)? || (norm > 0.5 * before && self.is_rounding(norm, x)?) {
                return Ok(());
            }
            before = norm;
        }
    }
}
