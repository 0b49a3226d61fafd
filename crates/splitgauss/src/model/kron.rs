//! Separable fields. A draw is one draw in space for each time, mixed along time by the square root of its covariance.

use std::sync::Arc;

use super::check_size;
use super::prior::{HostCovariance, OnHost, Part, Prior, in_blocks, loaded};
use super::series::Series;
use super::stack::join;
use crate::backend::{Scratch, Triangular};
use crate::error::require;
use crate::gaussian::{Gaussian, LoadedRoot, Method, Options, Root};
use crate::noise::Noise;
use crate::runtime::{Watch, memory};
use crate::sparse::{Csr, Order};
use crate::{Error, Result};

/// The Gaussian whose covariance is the Kronecker product of those of two centred ones. See [`Prior::kron`].
///
/// A constraint on either holds at each node of the other.
pub fn kron(time: &Gaussian, space: &Gaussian, options: &Options) -> Result<Gaussian> {
    for (name, part) in [("time", time), ("space", space)] {
        let is_zero = |values: Option<&[f64]>| values.is_none_or(|values| values.iter().all(|&value| value == 0.0));
        let is_centred =
            is_zero(part.shift().or(part.given_mean())) && is_zero(part.constraints().map(|given| given.1));
        require!(is_centred, "kron takes Gaussians with mean zero, and {name} has another; set the product's mean");
    }
    let (prior, constraints) = options.runtime.run(|_| {
        let prior = Prior::kron(Prior::of(time)?, Prior::of(space)?)?;
        let [in_time, in_space] = [time, space].map(|part| part.constraints().map(|given| given.0.transpose()));
        Ok((
            prior,
            at_each_node(in_time.as_ref(), time.size(), in_space.as_ref(), space.size())?.map(|k| k.transpose()),
        ))
    })?;
    let gaussian = prior.gaussian(options)?;
    let Some(constraints) = constraints else { return Ok(gaussian) };
    let values = vec![0.0; constraints.rows()];
    gaussian.constrain(constraints, &values)
}

impl Prior {
    /// The Kronecker product, in which node s at time t is unknown t · S + s. Call it inside a runtime's job.
    pub fn kron(time: Self, space: Self) -> Result<Self> {
        Ok(Self {
            precision: product(&time.precision, &space.precision)?,
            null_space: at_each_node(time.null_space.as_ref(), time.size(), space.null_space.as_ref(), space.size())?,
            root: Some(Arc::new(KronRoot { time, space })),
        })
    }
}

fn product(a: &Csr, b: &Csr) -> Result<Csr> {
    check_size("the Kronecker product", a.rows() as f64 * b.rows() as f64, 0.0)?;
    check_size("the Kronecker product", a.cols() as f64 * b.cols() as f64, 0.0)?;
    memory::ensure_fits(12.0 * a.nnz() as f64 * b.nnz() as f64, "the Kronecker product")?;
    Ok(Csr::from_rows(
        a.rows() * b.rows(),
        a.cols() * b.cols(),
        |row| a.row_len(row / b.rows()) * b.row_len(row % b.rows()),
        || (),
        |(), row, out| {
            for (outer, scale) in a.entries(row / b.rows()) {
                b.entries(row % b.rows()).for_each(|(j, value)| out.push((outer * b.cols() + j) as u32, scale * value));
            }
        },
    ))
}

/// The columns of `in_time` at each place, and those of `in_space` at each time.
fn at_each_node(in_time: Option<&Csr>, times: usize, in_space: Option<&Csr>, places: usize) -> Result<Option<Csr>> {
    let identity = |n: usize| Csr::from_diagonal(&vec![1.0; n]);
    let in_time = in_time.map(|columns| product(columns, &identity(places))).transpose()?;
    let in_space = in_space.map(|columns| product(&identity(times), columns)).transpose()?;
    Ok(match (in_time, in_space) {
        (Some(a), Some(b)) => Some(join(&[(0, &a), (0, &b)], times * places)),
        (a, b) => a.or(b),
    })
}

struct KronRoot {
    time: Prior,
    space: Prior,
}

impl Root for KronRoot {
    fn load(&self, options: &Options, watch: &Watch) -> Result<Option<LoadedRoot>> {
        let (times, places) = (self.time.size(), self.space.size());
        let options_for = |method, copies: usize| Options {
            method,
            tol: 0.45 * options.tol,
            expected_draws: options.expected_draws.saturating_mul(copies as u64),
            ..options.clone()
        };
        let series = Series::of(&self.time);
        let method = if series.is_some() { Method::Auto } else { Method::Cholesky };
        let time = match Part::new(&self.time, &options_for(method, places), watch) {
            Err(Error::Memory(_)) => return Ok(None),
            time => time?,
        };
        let mixer = match (series, time.factor()?) {
            (Some(series), _) => Mixer::Series(series),
            (None, Some(factor)) => {
                Mixer::Factor(options.backend.triangle(factor.clone())?, Order::new(factor.symbolic().order().to_vec()))
            }
            (None, None) => return Ok(None),
        };
        let space = Part::new(&self.space, &options_for(Method::Auto, times), watch)?;
        let [first, second] = [&time, &space].map(|part| part.report.covariance_error);
        // Time runs fastest in a block, so that each place's series is one vector.
        let order = Order::new((0..times * places).map(|at| (at % times * places + at / times) as u32).collect());
        let method = space.report.method;
        loaded(OnHost(Separable { time, mixer, space }), order, method, first + second + first * second, options)
    }

    fn variances(&self, options: &Options, watch: &Watch) -> Result<Option<Vec<f64>>> {
        let both = self.time.variances(options, watch)?.zip(self.space.variances(options, watch)?);
        Ok(both.map(|(time, space)| time.iter().flat_map(|t| space.iter().map(move |s| t * s)).collect()))
    }

    fn log_determinant(&self, options: &Options, watch: &Watch) -> Result<Option<f64>> {
        let both = self.time.log_determinant(options, watch)?.zip(self.space.log_determinant(options, watch)?);
        Ok(both.map(|((time, time_rank), (space, space_rank))| space_rank as f64 * time + time_rank as f64 * space))
    }
}

/// A square root of the covariance in time.
enum Mixer {
    Series(Series),
    Factor(Box<dyn Triangular>, Order),
}

/// The covariance, for vectors in which time runs fastest.
struct Separable {
    time: Part,
    mixer: Mixer,
    space: Part,
}

impl Separable {
    /// Replaces the fields at each time by what `job` makes of them.
    fn at_each_time(&self, vectors: &mut [f64], job: impl Fn(u64, &mut [f64]) -> Result<()>) -> Result<()> {
        /// Times that are moved together, so that whole cache lines are.
        const BAND: usize = 8;
        let times = self.time.size();
        let series_count = vectors.len() / times;
        let mut fields = memory::zeroed(BAND.min(times) * series_count);
        for first in (0..times).step_by(BAND) {
            let band = first..times.min(first + BAND);
            for (at, series) in vectors.chunks(times).enumerate() {
                series[band.clone()].iter().enumerate().for_each(|(k, &value)| fields[k * series_count + at] = value);
            }
            band.clone()
                .zip(fields.chunks_mut(series_count))
                .try_for_each(|(time, fields)| job(time as u64, fields))?;
            for (at, series) in vectors.chunks_mut(times).enumerate() {
                series[band.clone()]
                    .iter_mut()
                    .enumerate()
                    .for_each(|(k, value)| *value = fields[k * series_count + at]);
            }
        }
        Ok(())
    }
}

impl HostCovariance for Separable {
    fn draw(&self, noise: Noise, width: usize, vectors: &mut [f64], scratch: &Scratch) -> Result<()> {
        self.at_each_time(vectors, |time, fields| self.space.draw(noise.child(time), width, fields, scratch))?;
        match &self.mixer {
            Mixer::Series(series) => series.colour(vectors),
            // White noise is as white in the factor's order as in any other.
            Mixer::Factor(triangle, order) => in_blocks(vectors, self.time.size(), order, scratch, |block| {
                triangle.solve_transpose(block);
                Ok(())
            })?,
        }
        Ok(())
    }

    fn multiply(&self, vectors: &mut [f64], scratch: &Scratch) -> Result<()> {
        self.at_each_time(vectors, |_, fields| self.space.multiply(fields, scratch))?;
        self.time.multiply(vectors, scratch)
    }
}
