//! Conditioning through a prior's square root, for when the conditioned precision loses `tol` to rounding.
//!
//! A few observations do not cure a smooth prior's conditioning. They can instead correct the root's draws, as dense
//! rows correct a cycle. That takes a solve for each, so it is the last resort.

use std::sync::Arc;

use super::builder::Centre;
use super::engine::Engine;
use super::precision::check_rows;
use super::reuse::Reuse;
use super::system::{Description, System};
use super::{Gaussian, Method, Options, rounding};
use crate::backend::Scratch;
use crate::noise::Noise;
use crate::runtime::{Watch, memory};
use crate::sparse::Csr;
use crate::sparse::vector::{add, dot};
use crate::{Error, Result};

/// Any number near 1 that changes the low bits of what it multiplies.
const RESCALING: f64 = 0.913;

/// A prior that has a root, and the rows R whose RᵀR has since joined its sparse part.
pub(super) struct Rooted {
    pub prior: Description,
    pub observed: Csr,
}

impl Rooted {
    /// The same with more rows.
    pub fn observing(&self, rows: &Csr) -> Arc<Self> {
        let observed = Csr::stack(Some(&self.observed), Some(rows)).unwrap_or_else(|| rows.clone());
        Arc::new(Self { prior: self.prior.clone(), observed })
    }
}

/// Rows with the same RᵀR, of which none is a multiple of another. Beside a smooth prior's variance the noise
/// is lost to rounding, and two readings at one place would be dependent.
fn merge_repeats(rows: &Csr) -> Csr {
    let shape = |row: u32| {
        let values = rows.row(row as usize).1;
        values.iter().map(|value| value / values[0])
    };
    let by_places = |a: &u32, b: &u32| rows.row(*a as usize).0.cmp(rows.row(*b as usize).0);
    let mut sorted: Vec<u32> = (0..rows.rows() as u32).filter(|&row| rows.row_len(row as usize) > 0).collect();
    sorted.sort_by(|a, b| by_places(a, b).then_with(|| shape(*a).sum::<f64>().total_cmp(&shape(*b).sum())));
    let is_multiple = |a: &u32, b: &u32| {
        by_places(a, b).is_eq() && shape(*a).zip(shape(*b)).all(|(a, b)| (a - b).abs() <= 4.0 * f64::EPSILON * a.abs())
    };
    let first = |row: u32| rows.row(row as usize).1[0];
    let scale = |same: &[u32]| same.iter().map(|&row| (first(row) / first(same[0])).powi(2)).sum::<f64>().sqrt();
    let mut kept: Vec<(u32, f64)> = sorted.chunk_by(is_multiple).map(|same| (same[0], scale(same))).collect();
    kept.sort_by_key(|row| row.0);
    let (picks, scales): (Vec<u32>, Vec<f64>) = kept.into_iter().unzip();
    let mut merged = rows.pick_rows(&picks);
    merged.scale_rows(&scales);
    merged
}

/// The parts of a shift A₀μ + s. Rounding spoils that product where only a root can handle the prior's A₀.
#[derive(Clone, Debug, PartialEq)]
pub struct ShiftParts {
    /// μ.
    pub prior_mean: Vec<f64>,
    /// s.
    pub data_shift: Vec<f64>,
}

impl Gaussian {
    /// The weighted rows that have been observed since a prior with a root, unless that root cannot serve.
    pub fn observed_since_root(&self) -> Option<&Csr> {
        let may_serve = self.prepared.get().is_none_or(|prepared| prepared.engine.route.is_root);
        self.system.description.rooted.as_ref().filter(|_| may_serve).map(|rooted| &rooted.observed)
    }

    /// The description to which observations or constraints are added.
    pub(super) fn conditioned_description(&self) -> Description {
        let own = &self.system.description;
        let fresh = || {
            let observed = self.root().and_then(|_| Csr::from_entries((0, self.size()), []).ok())?;
            Some(Arc::new(Rooted { prior: own.clone(), observed }))
        };
        Description { root: None, rooted: own.rooted.clone().or_else(fresh), ..own.clone() }
    }

    /// The parts of the shift, where a prior with a root and a mean has been observed.
    pub fn shift_parts(&self) -> Option<&ShiftParts> {
        if let Centre::Shift(_, parts) = &self.centre { parts.as_deref() } else { None }
    }

    /// Those parts once observations have added `shift`, unless there is no mean to keep apart.
    pub(super) fn parts_with(&self, shift: &[f64]) -> Option<Arc<ShiftParts>> {
        let mut parts = self.parts_of_mean().or_else(|| self.shift_parts().cloned())?;
        add(&mut parts.data_shift, 1.0, shift);
        Some(Arc::new(parts))
    }

    fn parts_of_mean(&self) -> Option<ShiftParts> {
        self.given_mean().map(|mean| ShiftParts { prior_mean: mean.to_vec(), data_shift: self.information_times(mean) })
    }

    /// `x` times all that observations have added to the prior's precision.
    fn information_times(&self, x: &[f64]) -> Vec<f64> {
        let (own, mut sum) = (&self.system.description, memory::zeroed(x.len()));
        for rows in own.rooted.iter().map(|rooted| &rooted.observed).chain(own.precision.low_rank()) {
            add(&mut sum, 1.0, &rows.apply_transpose(&rows.apply(x)));
        }
        sum
    }

    /// The prior with a root that this Gaussian is or came from, given `observed`.
    pub(super) fn rooted_with(&self, observed: Csr) -> Result<Option<Arc<Rooted>>> {
        check_rows("the observed rows", &observed, self.size())?;
        Ok(self
            .conditioned_description()
            .rooted
            .map(|rooted| Arc::new(Rooted { prior: rooted.prior.clone(), observed })))
    }

    /// This Gaussian's system as its prior's, with every observation in the low-rank part.
    pub(super) fn kriging_system(&self, watch: &Watch) -> Result<Option<System>> {
        let own = &self.system.description;
        let Some(Rooted { prior, observed }) = own.rooted.as_deref().filter(|_| !self.system.is_matrix_free()) else {
            return Ok(None);
        };
        let low_rank =
            Csr::stack(Some(&merge_repeats(observed)), own.precision.low_rank()).filter(|rows| rows.rows() > 0);
        let mut description = Description { constraints: own.constraints.clone(), ..prior.clone() };
        description.precision.low_rank = low_rank.map(Arc::new);
        System::new(description, watch).map(Some)
    }

    /// The engine through the root, once the precision has met `error`.
    pub(super) fn krige(&self, error: Error, watch: &Watch) -> Result<Arc<Engine>> {
        let (own, tol) = (&self.system.description, self.options.tol);
        let unused = own.root.as_ref().filter(|_| self.root().is_none());
        let root = own.rooted.as_ref().map_or(unused, |rooted| rooted.prior.root.as_ref());
        let (Some(root), Error::Convergence(_) | Error::NotPositiveDefinite(_)) = (root, &error) else {
            return Err(error);
        };
        let attempt = |system: System| {
            let (engine, _) = Engine::prepare(&system, None, &self.options, &Reuse::Nothing, watch)?;
            rounding::check_root(engine.plan.rounding, tol, "in its corrections changes variances").map(|_| engine)
        };
        let is_auto = self.options.method == Method::Auto;
        let obstacle = match is_auto.then(|| self.kriging_system(watch)).transpose()?.flatten().map(attempt) {
            Some(Ok(engine)) if engine.route.is_root => return Ok(engine),
            Some(Ok(_)) => return Err(error),
            Some(Err(Error::NotPositiveDefinite(_))) => "there too the rows are dependent to working precision".into(),
            Some(Err(Error::Convergence(cause) | Error::Memory(cause))) => cause,
            Some(Err(other)) => return Err(other),
            None if is_auto => "it cannot take observations by an operator".into(),
            None => "it serves only method=\"auto\"".to_owned(),
        };
        // A root that loads shows that the prior is definite off its null space, and so then is this.
        let cause = match error {
            Error::NotPositiveDefinite(_) => match root.load(&Options { tol: 0.5, ..self.options.clone() }, watch) {
                Ok(Some(_)) | Err(Error::Convergence(_)) => {
                    "the field is so smooth that rounding leaves nothing of its precision's slowest modes".into()
                }
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                _ => return Err(error),
            },
            _ => error.to_string(),
        };
        Err(Error::Convergence(format!("{cause}. The prior's square root is no way out: {obstacle}")))
    }

    /// The mean less the constraints' origin, with no product with the precision.
    pub(super) fn kriged_mean(&self, engine: &Engine, watch: &Watch) -> Result<Vec<f64>> {
        let (n, route, scratch) = (self.size(), &engine.route, Scratch::new(&self.options.backend, watch));
        let mut parts = match self.parts_of_mean().or_else(|| self.shift_parts().cloned()) {
            Some(parts) => parts,
            None => ShiftParts {
                prior_mean: memory::zeroed(n),
                data_shift: self.effective_shift(watch)?.unwrap_or_else(|| memory::zeroed(n)),
            },
        };
        if let Some(origin) = &self.system.origin {
            add(&mut parts.prior_mean, -1.0, origin);
            add(&mut parts.data_shift, -1.0, &self.information_times(origin));
        }
        let solve = |scale: f64| {
            let scaled = |vector: &[f64]| vector.iter().map(|value| scale * value).collect::<Vec<_>>();
            let mut mean = engine.solve(&scaled(&parts.data_shift), &self.options, &scratch)?;
            let mut corrected = scratch.upload(n, &scaled(&parts.prior_mean), &route.order, None)?;
            if let Some((gain, prior)) = route.action.gain.as_ref().zip(route.action.bare.as_ref()) {
                gain.correct(&**prior, None, Noise::OFF, &mut corrected, &scratch)?;
            }
            add(&mut mean, 1.0, &corrected.column(0, &route.order));
            self.system.removed().inspect(|removed| removed.project(&mut mean));
            Result::<_>::Ok(mean)
        };
        // No residual can check the mean, but a second solve that rounds differently can.
        let (mean, mut gap) = (solve(1.0)?, solve(RESCALING)?);
        add(&mut gap, -RESCALING, &mean);
        let sizes = mean.iter().zip(&parts.prior_mean).map(|(mean, prior)| mean.abs() + prior.abs());
        let last_bits = |(size, weight): (f64, &f64)| weight * (4.0 * f64::EPSILON * size).powi(2);
        let unavoidable: f64 = sizes.zip(self.system.diagonal()).map(last_bits).sum();
        let loss = (dot(&gap, &self.precision().apply(&gap)?).abs() - unavoidable).max(0.0);
        let what = "in the square root of so smooth a field moves the mean, in squared standard deviations,";
        rounding::check_root(loss, self.options.tol, what).map(|_| mean)
    }
}
