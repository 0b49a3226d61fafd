//! Random walks and AR(1). Their square roots are recurrences, which keep the digits that the precision loses.

use std::any::Any;
use std::sync::Arc;

use rayon::prelude::*;

use super::prior::Prior;
use super::root::{HostCovariance, OnHost, loaded};
use super::{check_size, precision_of};
use crate::Result;
use crate::backend::Scratch;
use crate::error::require;
use crate::gaussian::{Gaussian, LoadedRoot, Method, Options, Root};
use crate::noise::Noise;
use crate::runtime::{Watch, memory};
use crate::sparse::vector::dot;
use crate::sparse::{Csr, Order, RowWriter};

const MOST_ORDER: usize = 4;
/// The memory that assembly takes for each step of a series.
const STEP_BYTES: f64 = 150.0;

/// The walk of `n` steps whose differences of this `order` are independent N(0, `sd`²). See [`Walk`].
pub fn random_walk(n: usize, order: usize, cyclic: bool, sd: f64, options: &Options) -> Result<Gaussian> {
    options.runtime.run(|_| Walk::new(n, order, cyclic)?.prior(sd)?.trusted(options))
}

/// The stationary series of `n` steps with correlation `rho` between neighbours and marginal deviation `sd`.
pub fn ar1(n: usize, rho: f64, sd: f64, options: &Options) -> Result<Gaussian> {
    options.runtime.run(|_| Ar1::new(n)?.prior(rho, sd)?.pruned_for(rho).trusted(options))
}

/// Random walks of one length and order. They are flat along polynomials of lower degree, or if cyclic along constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Walk {
    n: usize,
    order: usize,
    cyclic: bool,
}

impl Walk {
    /// Checks that `order` is from 1 to 4, and that `n` is larger.
    pub fn new(n: usize, order: usize, cyclic: bool) -> Result<Self> {
        require!((1..=MOST_ORDER).contains(&order), "order must be from 1 to {MOST_ORDER}, not {order}");
        require!(n > order, "a random walk of order {order} needs n of {} or more, not {n}", order + 1);
        check_size("the random walk", n as f64, STEP_BYTES)?;
        Ok(Self { n, order, cyclic })
    }

    /// The prior with precision DᵀD/`sd`², D taking differences. Call it inside a runtime's job.
    pub fn prior(&self, sd: f64) -> Result<Prior> {
        let (scale, mut precision) = (precision_of(sd)?, self.structure());
        // Sums of whole numbers are exact, and so symmetric, only if they are scaled last.
        if scale != 1.0 {
            precision.values_mut().iter_mut().for_each(|value| *value *= scale);
        }
        let flat = Csr::from_dense(self.n - self.rank(), self.n, &self.polynomials())?;
        Ok(Prior { precision, flat: Some(flat), root: Some(Arc::new(Series::Walk(*self, sd))) })
    }

    /// DᵀD.
    fn structure(&self) -> Csr {
        let Self { n, order, cyclic } = *self;
        let signed_binomial =
            |of: usize, k: usize| (0..k).fold(1.0, |value, j| -value * (of - j) as f64 / (j + 1) as f64);
        let sign = if order % 2 == 0 { 1.0 } else { -1.0 };
        let inner: Vec<f64> = (0..=2 * order).map(|k| sign * signed_binomial(2 * order, k)).collect();
        let is_inner = |i: usize| i >= order && i + order < n;
        // Each difference in which value i has place `own` adds its terms.
        let places = |i: usize| (0..=order).filter(move |&own| cyclic || (own <= i && i - own + order < n));
        let fill = |_: &mut (), i: usize, out: &mut RowWriter| {
            if is_inner(i) {
                return out.push_all(inner.iter().enumerate().map(|(k, &value)| ((i - order + k) as u32, value)));
            }
            for (own, other) in places(i).flat_map(|own| (0..=order).map(move |other| (own, other))) {
                out.push(
                    ((n + i + other - own) % n) as u32,
                    signed_binomial(order, own) * signed_binomial(order, other),
                );
            }
            out.tidy();
        };
        Csr::from_rows(n, n, |i| if is_inner(i) { inner.len() } else { places(i).count() * (order + 1) }, || (), fill)
    }

    /// The number of directions that are not flat.
    pub fn rank(&self) -> usize {
        self.n - if self.cyclic { 1 } else { self.order }
    }

    /// The logarithm of the product of the precision's non-zero eigenvalues.
    pub fn log_determinant(&self, sd: f64) -> f64 {
        let log_binomial = |n: usize, k: usize| (0..k).map(|j| ((n - j) as f64 / (j + 1) as f64).ln()).sum::<f64>();
        let factor = |j: usize| match self.cyclic {
            true => 2.0 * (self.n as f64).ln(),
            false => log_binomial(self.n + j, 2 * j + 1) - log_binomial(2 * j, j),
        };
        (0..self.order).map(factor).sum::<f64>() - 2.0 * self.rank() as f64 * sd.ln()
    }

    /// An orthonormal basis of the null space, laid end to end, by the recurrence of Gram's polynomials.
    fn polynomials(&self) -> Vec<f64> {
        let (n, count) = (self.n as f64, self.n - self.rank());
        let link = |k: f64| (k * k * (n * n - k * k) / (16.0 * k * k - 4.0)).abs().sqrt();
        let mut basis = memory::zeroed(count * self.n);
        basis[..self.n].fill(n.sqrt().recip());
        for k in 1..count {
            let (back, ahead) = (link(k as f64 - 1.0), link(k as f64));
            let (known, rest) = basis.split_at_mut(k * self.n);
            let (last, before) = (&known[(k - 1) * self.n..], &known[k.saturating_sub(2) * self.n..]);
            for (((i, next), last), before) in (0..).zip(rest).zip(last).zip(before) {
                *next = ((f64::from(i) - (n - 1.0) / 2.0) * last - back * before) / ahead;
            }
        }
        basis
    }

    /// Sums `x` up `order` times. A cyclic walk's steps are centred first, so that it returns to its start.
    fn integrate(&self, x: &mut [f64]) {
        for pass in 0..self.order {
            self.admit(pass, x);
            accumulate(x.iter_mut(), 1.0);
        }
    }

    /// The transpose of [`Walk::integrate`].
    fn integrate_transposed(&self, x: &mut [f64]) {
        for pass in (0..self.order).rev() {
            accumulate(x.iter_mut().rev(), 1.0);
            self.admit(pass, x);
        }
    }

    fn admit(&self, pass: usize, steps: &mut [f64]) {
        if self.cyclic {
            centre(steps);
        } else if pass == 0 {
            steps[..self.order].fill(0.0);
        }
    }

    /// The diagonal of the pseudo-inverse, for sd = 1.
    fn variances(&self) -> Vec<f64> {
        let mut response = vec![0.0; self.n];
        response[self.order] = 1.0;
        self.integrate(&mut response);
        if self.cyclic {
            centre(&mut response);
            return vec![dot(&response, &response); self.n];
        }
        // With C the covariance of the walk from zero, this is the diagonal of (I − ZZᵀ) C (I − ZZᵀ).
        let (mut variances, basis): (Vec<f64>, _) = (response.iter().map(|h| h * h).collect(), self.polynomials());
        accumulate(variances.iter_mut(), 1.0);
        let basis: Vec<&[f64]> = basis.chunks(self.n).collect();
        for z in &basis {
            let mut image = z.to_vec();
            self.integrate_transposed(&mut image);
            self.integrate(&mut image);
            let along: Vec<f64> = basis.iter().map(|other| dot(other, &image)).collect();
            for i in 0..self.n {
                let projected: f64 = basis.iter().zip(&along).map(|(other, along)| other[i] * along).sum();
                variances[i] += z[i] * (projected - 2.0 * image[i]);
            }
        }
        // The walk is the same reversed, and less has cancelled in its first half.
        (0..self.n).map(|i| variances[i.min(self.n - 1 - i)]).collect()
    }

    /// Each value is rounded at the size of the whole walk, which adds a variance of its own to the differences.
    fn rounding(&self) -> f64 {
        let (n, order) = (self.n as f64, self.order as i32);
        let at_the_seam = if self.cyclic { n / 12.0 } else { 1.0 };
        f64::from(order) * n * f64::EPSILON + f64::EPSILON.powi(2) * n.powi(2 * order - 1) * at_the_seam
    }
}

/// Stationary autoregressions of order 1 and of one length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ar1 {
    n: usize,
}

impl Ar1 {
    /// Checks the length.
    pub fn new(n: usize) -> Result<Self> {
        require!(n > 0, "n must be at least 1");
        check_size("the series", n as f64, STEP_BYTES)?;
        Ok(Self { n })
    }

    /// The prior, tridiagonal even for `rho` = 0. Call it inside a runtime's job.
    pub fn prior(&self, rho: f64, sd: f64) -> Result<Prior> {
        require!(rho.abs() < 1.0, "rho must lie strictly between -1 and 1, not {rho}; for rho = 1 use random_walk");
        let (n, own) = (self.n, precision_of(sd)?);
        let scale = own / innovation_variance(rho);
        let precision = Csr::from_rows(
            n,
            n,
            |_| 3,
            || (),
            |(), i, out| {
                let neighbours = f64::from(u8::from(i > 0) + u8::from(i + 1 < n));
                for j in i.saturating_sub(1)..n.min(i + 2) {
                    out.push(j as u32, if i == j { own + neighbours * scale * rho * rho } else { -scale * rho });
                }
            },
        );
        Ok(Prior { precision, flat: None, root: Some(Arc::new(Series::Ar1(*self, rho, sd))) })
    }

    /// The logarithm of the precision's determinant.
    pub fn log_determinant(&self, rho: f64, sd: f64) -> f64 {
        -((self.n - 1) as f64) * innovation_variance(rho).ln() - 2.0 * self.n as f64 * sd.ln()
    }
}

fn innovation_variance(rho: f64) -> f64 {
    (1.0 - rho) * (1.0 + rho)
}

/// xᵢ ← xᵢ + `keep` · xᵢ₋₁, in turn.
fn accumulate<'a>(x: impl Iterator<Item = &'a mut f64>, keep: f64) {
    x.fold(0.0, |last, value| {
        *value += keep * last;
        *value
    });
}

fn centre(x: &mut [f64]) {
    let mean = x.iter().sum::<f64>() / x.len() as f64;
    x.iter_mut().for_each(|value| *value -= mean);
}

/// The square root S of a series, whose last field is sd. SSᵀ is a generalised inverse of the precision.
#[derive(Clone, Copy)]
pub(super) enum Series {
    Walk(Walk, f64),
    Ar1(Ar1, f64, f64),
}

impl Series {
    /// The series that a Gaussian is, if it is one.
    pub fn of(gaussian: &Gaussian) -> Option<Self> {
        (&**gaussian.root()? as &dyn Any).downcast_ref().copied()
    }

    fn size(&self) -> usize {
        let (Self::Walk(Walk { n, .. }, _) | Self::Ar1(Ar1 { n }, ..)) = *self;
        n
    }

    /// The relative error that rounding causes in a variance.
    pub fn rounding(&self) -> f64 {
        match *self {
            Self::Walk(walk, _) => walk.rounding(),
            Self::Ar1(Ar1 { n }, rho, _) => 4.0 * f64::EPSILON * (1.0 - rho.abs()).recip().min(n as f64),
        }
    }

    /// Multiplies each of the vectors laid end to end by S.
    pub fn colour(&self, vectors: &mut [f64]) {
        self.for_each(vectors, |x| {
            self.scale(x);
            match *self {
                Self::Walk(walk, _) => walk.integrate(x),
                Self::Ar1(_, rho, _) => accumulate(x.iter_mut(), rho),
            }
        });
    }

    fn colour_transposed(&self, vectors: &mut [f64]) {
        self.for_each(vectors, |x| {
            match *self {
                Self::Walk(walk, _) => walk.integrate_transposed(x),
                Self::Ar1(_, rho, _) => accumulate(x.iter_mut().rev(), rho),
            }
            self.scale(x);
        });
    }

    /// Multiplies by the deviation of each innovation.
    fn scale(&self, x: &mut [f64]) {
        let (first, rest) = match *self {
            Self::Walk(_, sd) => (sd, sd),
            Self::Ar1(_, rho, sd) => (sd, sd * innovation_variance(rho).sqrt()),
        };
        x[0] *= first;
        x[1..].iter_mut().for_each(|value| *value *= rest);
    }

    fn for_each(&self, vectors: &mut [f64], job: impl Fn(&mut [f64]) + Send + Sync) {
        vectors.par_chunks_mut(self.size()).with_min_len(1 + 8192 / self.size()).for_each(job);
    }
}

impl HostCovariance for Series {
    fn draw(&self, noise: Noise, width: usize, vectors: &mut [f64], scratch: &Scratch) -> Result<()> {
        let mut white = scratch.block(self.size(), width)?;
        white.add_noise(None, noise);
        white.download(0, vectors, &Order::NATURAL, None);
        self.colour(vectors);
        scratch.watch().check()
    }

    fn multiply(&self, vectors: &mut [f64], scratch: &Scratch) -> Result<()> {
        self.colour_transposed(vectors);
        self.colour(vectors);
        scratch.watch().check()
    }
}

impl Root for Series {
    fn load(&self, options: &Options, _: &Watch) -> Result<Option<LoadedRoot>> {
        // The recurrence is a solve with the precision's Cholesky factor, known in closed form.
        loaded(OnHost(*self), Order::NATURAL, Method::Cholesky, self.rounding(), options)
    }

    fn variances(&self, _: &Options, _: &Watch) -> Result<Option<Vec<f64>>> {
        Ok(Some(match *self {
            Self::Walk(walk, sd) => walk.variances().iter().map(|variance| variance * sd * sd).collect(),
            Self::Ar1(Ar1 { n }, _, sd) => vec![sd * sd; n],
        }))
    }

    fn log_determinant(&self, _: &Options, _: &Watch) -> Result<Option<f64>> {
        Ok(Some(match *self {
            Self::Walk(walk, sd) => walk.log_determinant(sd),
            Self::Ar1(series, rho, sd) => series.log_determinant(rho, sd),
        }))
    }
}
