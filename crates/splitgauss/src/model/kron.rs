//! Separable fields. A draw is one draw in space for each time, mixed along time by the square root of its covariance.
//!
//! Where time has no square root at hand, the two swap roles.

use std::sync::Arc;

use super::check_size;
use super::prior::Prior;
use super::root::{HostCovariance, OnHost, Part, in_blocks, loaded};
use super::series::Series;
use crate::backend::{Scratch, Triangular};
use crate::error::require;
use crate::gaussian::{Gaussian, LoadedRoot, Method, Options, Root};
use crate::noise::Noise;
use crate::runtime::{Watch, memory};
use crate::sparse::{Csr, Order};
use crate::{Error, Result};

/// The Gaussian whose covariance is the Kronecker product of those of two centred ones.
///
/// Node s at time t is unknown t · S + s. A constraint on either holds at each node of the other.
pub fn kron(time: &Gaussian, space: &Gaussian, options: &Options) -> Result<Gaussian> {
    for (name, part) in [("time", time), ("space", space)] {
        let is_zero = |values: Option<&[f64]>| values.is_none_or(|values| values.iter().all(|&value| value == 0.0));
        let is_centred =
            is_zero(part.shift().or(part.given_mean())) && is_zero(part.constraints().map(|given| given.1));
        require!(is_centred, "kron takes Gaussians with mean zero, and {name} has another; set the product's mean");
    }
    let (gaussian, constraints) = options.runtime.run(|watch| {
        let sizes = (time.size(), space.size());
        let constraints = at_each_node([time, space].map(|part| part.constraints().map(|given| given.0)), sizes)?;
        let (time, space) = (written_out(time, watch)?, written_out(space, watch)?);
        let prior = Prior {
            precision: product(time.precision().matrix()?, space.precision().matrix()?)?,
            flat: at_each_node([&time, &space].map(Gaussian::given_null_rows), sizes)?,
            root: Some(Arc::new(KronRoot { time, space })),
        };
        Ok((prior.trusted(options)?, constraints))
    })?;
    let Some(constraints) = constraints else { return Ok(gaussian) };
    let values = vec![0.0; constraints.rows()];
    gaussian.constrain(constraints, &values)
}

/// `part` without its constraints, and with any dense observations among its entries.
fn written_out(part: &Gaussian, watch: &Watch) -> Result<Gaussian> {
    let found = match part.precision().low_rank().map(|_| part.precision().entries()) {
        None => part.sparse_part(watch)?,
        Some(entries) => {
            let flat = part.null_space()?.map(|columns| columns.transpose());
            let prior = entries.map(|entries| Prior { precision: entries.into_owned(), flat, root: None });
            prior.map(|prior| prior.gaussian(part.options())).transpose()?
        }
    };
    let refusal = "kron needs each part's entries: not an operator, nor dense observations of a large part";
    found.ok_or_else(|| Error::Input(refusal.into()))
}

/// The Kronecker product of two matrices. Call it inside a runtime's job.
pub(crate) fn product(a: &Csr, b: &Csr) -> Result<Csr> {
    check_size("the Kronecker product", a.rows() as f64 * b.rows() as f64, 0.0)?;
    check_size("the Kronecker product", a.cols() as f64 * b.cols() as f64, 0.0)?;
    memory::ensure_fits(12.0 * a.nnz() as f64 * b.nnz() as f64, "the Kronecker product")?;
    Ok(Csr::from_rows(
        a.rows() * b.rows(),
        a.cols() * b.cols(),
        |row| a.row_len(row / b.rows()) * b.row_len(row % b.rows()),
        || (),
        |(), row, out| {
            let (columns, values) = b.row(row % b.rows());
            for (outer, scale) in a.entries(row / b.rows()) {
                let first = (outer * b.cols()) as u32;
                out.push_all(columns.iter().zip(values).map(|(j, value)| (first + j, scale * value)));
            }
        },
    ))
}

/// The rows `in_time` at each place, and the rows `in_space` at each time.
fn at_each_node([in_time, in_space]: [Option<&Csr>; 2], (times, places): (usize, usize)) -> Result<Option<Csr>> {
    let in_time = in_time.map(|rows| product(rows, &Csr::identity(places))).transpose()?;
    let in_space = in_space.map(|rows| product(&Csr::identity(times), rows)).transpose()?;
    Ok(Csr::stack(in_time.as_ref(), in_space.as_ref()))
}

struct KronRoot {
    time: Gaussian,
    space: Gaussian,
}

/// The covariance in which `time` mixes draws of `space`, if `time` has a factor.
fn separable(time: &Gaussian, space: &Gaussian, options: &Options, watch: &Watch) -> Result<Option<Separable>> {
    let options_for = |method, copies: usize| Options {
        method,
        tol: 0.45 * options.tol,
        expected_draws: options.expected_draws.saturating_mul(copies as u64),
        ..options.clone()
    };
    let series = Series::of(time);
    let method = if series.is_some() { Method::Auto } else { Method::Cholesky };
    let time = match Part::new(time, &options_for(method, space.size()), watch) {
        Err(Error::Memory(_) | Error::Convergence(_) | Error::NotPositiveDefinite(_)) if series.is_none() => {
            return Ok(None);
        }
        time => time?,
    };
    let mixer = match (series, time.factor()?) {
        (Some(series), _) => Mixer::Series(series),
        (None, Some(factor)) => {
            Mixer::Factor(options.backend.triangle(factor.clone())?, Order::new(factor.symbolic().order().to_vec()))
        }
        (None, None) => return Ok(None),
    };
    let space = Part::new(space, &options_for(Method::Auto, time.size()), watch)?;
    Ok(Some(Separable { time, mixer, space }))
}

impl Root for KronRoot {
    fn load(&self, options: &Options, watch: &Watch) -> Result<Option<LoadedRoot>> {
        let (times, places) = (self.time.size(), self.space.size());
        // The part that mixes runs fastest in a block, so that each of its series is one vector.
        let (covariance, order) = if let Some(found) = separable(&self.time, &self.space, options, watch)? {
            (found, Order::new((0..times * places).map(|at| (at % times * places + at / times) as u32).collect()))
        } else if let Some(swapped) = separable(&self.space, &self.time, options, watch)? {
            (swapped, Order::NATURAL)
        } else {
            // A part that is at fault by itself says so here.
            [&self.time, &self.space].into_iter().try_for_each(|part| Part::new(part, options, watch).map(drop))?;
            return Err(Error::Convergence(
                "both parts of the product are so smooth that rounding spoils their factors; make one rougher, or \
                 take a random_walk or an ar1 for it"
                    .into(),
            ));
        };
        let [first, second] = [&covariance.time, &covariance.space].map(|part| part.report.covariance_error);
        let method = covariance.space.report.method;
        loaded(OnHost(covariance), order, method, first + second + first * second, options)
    }

    fn variances(&self, options: &Options, watch: &Watch) -> Result<Option<Vec<f64>>> {
        let both = Part::variances(&self.time, options, watch)?.zip(Part::variances(&self.space, options, watch)?);
        Ok(both.map(|(time, space)| time.iter().flat_map(|t| space.iter().map(move |s| t * s)).collect()))
    }

    fn log_determinant(&self, options: &Options, watch: &Watch) -> Result<Option<f64>> {
        let of = |part| Part::log_determinant(part, options, watch);
        let [time_rank, space_rank] = [&self.time, &self.space].map(|part| part.dimension() as f64);
        Ok(of(&self.time)?.zip(of(&self.space)?).map(|(time, space)| space_rank * time + time_rank * space))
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
