//! A Gaussian step is linear, x' = Gx + Vb + Fz, so its matrices can be read off the real kernels with
//! no Monte Carlo error: G and V with the noise off, and F by feeding unit vectors as noise.

use std::sync::Arc;

use faer::Mat;
use splitgauss::Result;

use splitgauss::backend::{Backend, Block, Scratch};
use splitgauss::noise::{Noise, UnitNoise};
use splitgauss::runtime::Watch;

use splitgauss::sparse::Order;
use splitgauss::splitting::Input;

use crate::matrices::gap;

pub const EXACT: f64 = 1e-10;

pub type Step<'a> = &'a dyn Fn(Input, Noise, &mut Block, &Scratch) -> Result<()>;

/// A back end and a block width to test through. Each suite that includes this file gives its own `all` and `best`.
pub struct Bench {
    pub backend: Arc<dyn Backend>,
    pub width: usize,
}

impl Bench {
    /// The outputs of `run` for columns 0 to `count`, a block at a time. It is given unit vectors and their numbers.
    pub fn columns(
        &self,
        n: usize,
        count: usize,
        order: &Order,
        run: impl Fn(&Block, u64, &mut Block, &Scratch) -> Result<()>,
    ) -> Mat<f64> {
        let watch = Watch::default();
        let scratch = Scratch::new(&self.backend, &watch);
        let mut values = vec![0.0; n * count.next_multiple_of(self.width)];
        for (first, values) in (0..).step_by(self.width).zip(values.chunks_mut(n * self.width)) {
            (first..n.min(first + self.width)).for_each(|row| values[(row - first) * n + row] = 1.0);
            let units = scratch.upload(n, values, order, None).unwrap();
            // Anything read before it is written shows.
            let mut out = scratch.upload(n, &vec![f64::NAN; values.len()], order, None).unwrap();
            run(&units, first as u64, &mut out, &scratch).unwrap();
            out.download(0, values, order, None);
        }
        Mat::from_fn(n, count, |row, column| values[column * n + row])
    }

    pub fn read(&self, n: usize, order: &Order, step: Step) -> Linear {
        let g = self
            .columns(n, n, order, |x, _, out, scratch| step(Input { x: Some(x), rhs: None }, Noise::OFF, out, scratch));
        let v = self
            .columns(n, n, order, |b, _, out, scratch| step(Input { x: None, rhs: Some(b) }, Noise::OFF, out, scratch));
        let units = UnitNoise::default();
        let noisy = |_: &Block, first, out: &mut Block, scratch: &Scratch| {
            step(Input::default(), Noise::units(&units, first), out, scratch)
        };
        self.columns(n, 1, order, noisy);
        let f = self.columns(n, units.count() as usize, order, noisy);
        Linear { g, v, noise: &f * f.transpose() }
    }
}

pub struct Linear {
    pub g: Mat<f64>,
    pub v: Mat<f64>,
    /// FFᵀ.
    pub noise: Mat<f64>,
}

impl Linear {
    /// How far the step is from leaving N(0, `covariance`) invariant.
    pub fn bias(&self, covariance: &Mat<f64>) -> f64 {
        gap(&(&self.g * covariance * self.g.transpose() + &self.noise), covariance)
    }

    /// Asserts that the step is a reversible kernel for N(Cb, C).
    pub fn assert_exact(&self, covariance: &Mat<f64>, name: &str) {
        assert!(self.bias(covariance) < EXACT, "{name}: GCG' + FF' is off by {:e}", self.bias(covariance));
        let moved = &self.g * covariance;
        assert!((&moved - moved.transpose()).norm_max() < EXACT * covariance.norm_max(), "{name} is not reversible");
        assert!(gap(&(moved + &self.v), covariance) < EXACT, "{name} moves the mean");
    }
}
