//! How fast a splitting converges: the spectral radius of G = M⁻¹N.

use std::mem::swap;
use std::sync::Arc;

use super::eigen::{Map, dense_eigenvalues};
use super::spectrum::{DENSE, probe_noise};
use super::{Krylov, Loaded, Spectrum};
use crate::backend::{Block, Scratch};
use crate::noise::Noise;
use crate::sparse::Symmetric;
use crate::splitting::{Input, Relaxation, Scheme, significant};
use crate::{Error, Result};

const ARNOLDI_STEPS: usize = 24;
/// Unknowns times steps of the splitting that the last round of Arnoldi's process may take.
const ARNOLDI_WORK: usize = 1 << 27;
/// The highest power of G that it is run on.
const MOST_POWER: usize = 256;
/// It finds 1 − ρ once that, times the power and the square of the steps, is over this.
const RESOLVED: f64 = 30.0;

/// The convergence of a splitting. Its sampler's mean converges at the same rate, and its covariance at the square.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    /// The spectral radius of M⁻¹N.
    pub radius: f64,
    /// The extremes of M⁻¹A, if M is symmetric.
    pub spectrum: Option<Spectrum>,
}

impl Loaded {
    /// Its rate, with 1 − ρ known to about a relative `tolerance`.
    pub fn rate(&self, tolerance: f64, scratch: &Scratch) -> Result<Rate> {
        if let Ok(problem) = self.preconditioned("a real spectrum") {
            let spectrum = problem.spectrum(tolerance, scratch)?;
            return Ok(Rate { radius: spectrum.rate(), spectrum: Some(spectrum) });
        }
        let g =
            |x: &Block, out: &mut Block| self.splitting.step(Input { x: Some(x), rhs: None }, Noise::OFF, out, scratch);
        let radius = if self.size() <= 2 * DENSE {
            let values = dense_eigenvalues(&*self.operator, self.size(), &g, scratch)?;
            values.iter().fold(0.0, |most, value| value.re.hypot(value.im).max(most))
        } else {
            self.radius_by_arnoldi(&g, tolerance, scratch)?
        };
        // The determinant of SOR's G is (1 − ω)ⁿ (Kahan).
        Ok(Rate { radius: radius.max(self.scheme.omega().map_or(0.0, |omega| (omega - 1.0).abs())), spectrum: None })
    }

    /// The spectral radius, given the `matrix` that was loaded.
    ///
    /// A large SOR iteration is far from normal, and may have eigenvalues too near 1 for Arnoldi's process.
    /// Young's formula is exact for a consistently ordered matrix, and for any other as ρ nears 1.
    pub fn radius(&self, matrix: &Arc<Symmetric>, tolerance: f64, scratch: &Scratch) -> Result<f64> {
        let direct = || Ok(self.rate(tolerance.max(1e-4), scratch)?.radius);
        let Scheme::Sor(relaxation @ Relaxation { omega: Some(omega), .. }) = &self.scheme else { return direct() };
        let is_consistent = !relaxation.tuned_order && relaxation.blocks.is_none() && is_consistently_ordered(matrix);
        if self.size() <= 2 * DENSE && !is_consistent {
            return direct();
        }
        let jacobi = Self::new(&Scheme::Jacobi(relaxation.clone()).with_omega(1.0), matrix, scratch)?;
        let mu = (1.0 - jacobi.preconditioned("Young's formula")?.spectrum(tolerance, scratch)?.least).max(0.0);
        let discriminant = (omega * mu).powi(2) - 4.0 * (omega - 1.0);
        let young = if discriminant > 0.0 { (0.5 * (omega * mu + discriminant.sqrt())).powi(2) } else { omega - 1.0 };
        if is_consistent {
            return Ok(young);
        }
        let is_resolved = (1.0 - young) * (self.most_power() * ARNOLDI_STEPS * ARNOLDI_STEPS) as f64 > RESOLVED;
        direct().map(|found: f64| if is_resolved { found } else { found.max(young) })
    }

    fn most_power(&self) -> usize {
        (ARNOLDI_WORK / ARNOLDI_STEPS / self.size()).clamp(1, MOST_POWER)
    }

    /// Arnoldi's process on ever higher powers of G. Powers pull a cluster near 1 apart, and where
    /// the eigenvalues fill a circle, as for the best SOR, they divide the error in its radius.
    fn radius_by_arnoldi(&self, g: Map, tolerance: f64, scratch: &Scratch) -> Result<f64> {
        let (n, mut radius, mut power) = (self.size(), 1.0, 1);
        let mut start = scratch.block(n, 1)?;
        start.add_noise(None, probe_noise(0));
        loop {
            let scaled_power = |x: &Block, out: &mut Block| {
                let mut next = scratch.like(x)?;
                out.copy_from(Some(x));
                for _ in 0..power {
                    g(out, &mut next)?;
                    next.combine(Some(f64::recip(radius).into()), &[]);
                    swap(out, &mut *next);
                }
                Ok(())
            };
            let mut first = scratch.like(&start)?;
            scaled_power(&start, &mut first)?;
            start.copy_from(Some(&first));
            let mut krylov = Krylov::new(&*self.operator, first, scratch)?;
            krylov.extend(&scaled_power, ARNOLDI_STEPS)?;
            let found = radius * krylov.radius()?.powf((power as f64).recip());
            let settled = power > 1 && (found - radius).abs() <= tolerance * (1.0 - found).abs();
            if settled || found < 1e-8 || 2 * power > self.most_power() {
                return Ok(found);
            }
            (radius, power) = (found, 2 * power);
        }
    }

    /// Refuses a splitting that diverges, with its spectral radius. Sweeps and cycles always converge, and cost nothing.
    pub fn check_converges(&self, scratch: &Scratch) -> Result<()> {
        if self.cycle.is_some() || matches!(self.scheme, Scheme::Sor(_)) {
            return Ok(());
        }
        let radius = match self.preconditioned("a real spectrum").ok().map(|p| p.largest(scratch)).transpose()? {
            Some(largest) if largest < 1.99 => return Ok(()),
            Some(largest) if largest > 2.0 && self.size() > DENSE => largest - 1.0,
            _ => self.rate(1e-2, scratch)?.radius,
        };
        if radius < 1.0 {
            return Ok(());
        }
        Err(Error::Convergence(format!(
            "{} diverges on this precision: its spectral radius is {radius:.6}, and must be under 1{}",
            self.scheme,
            self.scheme.omega().map_or(String::new(), |omega| {
                format!("; that takes an omega under {}", significant(2.0 * omega / (1.0 + radius)))
            })
        )))
    }
}

/// Whether the unknowns have levels such that each entry joins an unknown to a later one on the next level.
fn is_consistently_ordered(matrix: &Symmetric) -> bool {
    let (mut levels, mut pending) = (vec![None; matrix.size()], Vec::new());
    for root in 0..matrix.size() {
        if levels[root].is_none() {
            pending.push((root, *levels[root].insert(0i64)));
        }
        while let Some((row, level)) = pending.pop() {
            for (column, _) in matrix.entries(row).filter(|entry| entry.1 != 0.0) {
                let wanted = level + column.cmp(&row) as i64;
                match levels[column].replace(wanted) {
                    None => pending.push((column, wanted)),
                    Some(known) if known != wanted => return false,
                    Some(_) => {}
                }
            }
        }
    }
    true
}
