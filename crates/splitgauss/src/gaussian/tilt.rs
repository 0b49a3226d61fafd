//! A Gaussian times the exponential of a quadratic in Bx, which is what stands in for a posterior.

use std::sync::Arc;

use super::null_space::untouched_by_rows;
use super::reuse::Reuse;
use super::system::{Description, System};
use super::{Gaussian, Method, Options};
use crate::Result;
use crate::backend::Scratch;
use crate::error::require;
use crate::noise::{Noise, Stream};
use crate::runtime::{Watch, memory};
use crate::sparse::vector::add;
use crate::sparse::{Csr, Symmetric};
use crate::splitting::Scheme;

/// The factor exp Σ (pullᵢ ηᵢ − ½ weightᵢ ηᵢ²), with η = Bx.
pub(crate) struct Tilt<'a> {
    pub design: &'a Csr,
    pub pulls: &'a [f64],
    pub weights: &'a [f64],
}

impl Gaussian {
    /// Whether it is flat in no direction.
    pub(crate) fn is_proper(&self) -> bool {
        self.system.flat().is_none()
    }

    /// Rows that span the flat directions which `rows` map to zero, if there are any.
    pub(crate) fn flat_despite(&self, rows: &Csr, watch: &Watch) -> Result<Option<Arc<Csr>>> {
        let flat = self.system.flat().map(|span| Arc::new(span.rows.clone()));
        untouched_by_rows(rows, &flat, &self.system.precision, watch)
    }

    /// The component of `x` along the flat directions, if there are any.
    pub(crate) fn flat_part(&self, x: &[f64]) -> Option<Vec<f64>> {
        self.system.flat().map(|span| span.lift(span.rows.apply(x)))
    }

    /// A point that meets the constraints and takes no set-up: the mean, where that is known.
    pub(crate) fn anchor(&self) -> Vec<f64> {
        let known = self.mean_without_set_up().map(|mean| mean.to_vec());
        known.or_else(|| self.system.origin.clone()).unwrap_or_else(|| memory::zeroed(self.size()))
    }

    /// b − A`x`: the gradient of the log density.
    pub(crate) fn pull_at(&self, x: &[f64], watch: &Watch) -> Result<Vec<f64>> {
        let mut pull = self.effective_shift(watch)?.unwrap_or_else(|| memory::zeroed(self.size()));
        add(&mut pull, -1.0, &self.precision().apply(x)?);
        Ok(pull)
    }

    /// As [`Gaussian::solve`], as part of the job that `watch` follows.
    pub(crate) fn solve_within(&self, rhs: &[f64], watch: &Watch) -> Result<Vec<f64>> {
        self.prepare_within(watch)?;
        self.prepared()?.engine.solve(rhs, &self.options, &Scratch::new(&self.options.backend, watch))
    }

    /// `count` draws that lie `spread` times as far from `centre` as they would from the mean, as part of a job.
    pub(crate) fn scatter(
        &self,
        centre: &[f64],
        spread: f64,
        count: usize,
        stream: Stream,
        watch: &Watch,
    ) -> Result<Vec<f64>> {
        self.prepare_within(watch)?;
        let (scratch, engine) = (Scratch::new(&self.options.backend, watch), &self.prepared()?.engine);
        let (mut draws, width) = (self.room_for(count)?, self.options.backend.width_for(count));
        let mut block = scratch.block(self.size(), width)?;
        for (first, out) in (0..).step_by(width).zip(draws.chunks_mut(width * self.size())) {
            engine.draw(None, Noise::new(stream, first), &mut block, &scratch)?;
            block.combine(Some(spread.into()), &[]);
            block.download(0, out, &engine.route.order, Some(centre));
        }
        Ok(draws)
    }

    /// This Gaussian times `tilt`, not yet set up. It reuses the symbolic work of `like`, if that is given.
    pub(crate) fn tilted(&self, tilt: Tilt, mut options: Options, like: Option<&Self>, watch: &Watch) -> Result<Self> {
        if matches!(options.scheme(), Some(Scheme::Custom(_))) {
            (options.method, options.splitting) = (Method::Auto, None);
        }
        let positive = tilt.weights.iter().map(|weight| weight.max(0.0)).collect();
        let (mut description, shift) = self.given_data(tilt.design.clone().into(), tilt.pulls, positive, watch)?;
        if tilt.weights.iter().any(|&weight| weight < 0.0) {
            description.subtract(&tilt)?;
        }
        let system = Arc::new(System::new(description, watch)?);
        let reuse = like.map_or(Ok(Reuse::Nothing), |like| Reuse::from_parent(like, &system, &options))?;
        Ok(Self::assemble(system, shift, options, reuse))
    }
}

impl Description {
    /// Takes the rows of negative weight out of the sparse part, unless that would fill it.
    fn subtract(&mut self, tilt: &Tilt) -> Result<()> {
        let matrix = self.precision.matrix()?;
        let mut rows = tilt.design.filter(|row, _| tilt.weights[row] < 0.0);
        let fill: f64 = (0..rows.rows()).map(|row| (rows.row_len(row) as f64).powi(2)).sum();
        require!(fill.min((rows.cols() as f64).powi(2)) <= 64.0 * (matrix.nnz() + rows.nnz()) as f64, "a row is dense");
        rows.scale_rows(&tilt.weights.iter().map(|weight| weight.abs().sqrt()).collect::<Vec<_>>());
        let rest = Symmetric::new(matrix.add(1.0, &rows.transpose().multiply(&rows), -1.0), None)?;
        (self.precision.sparse, self.rooted) = (Some(Arc::new(rest)), None);
        Ok(())
    }
}
