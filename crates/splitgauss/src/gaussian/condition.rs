//! New Gaussians from old: given exact linear equations, or given noisy observations.

use std::sync::Arc;

use super::builder::{Centre, check_vectors};
use super::engine::Engine;
use super::null_space::{span_of, untouched_by_map, untouched_by_rows};
use super::precision::check_rows;
use super::reuse::Reuse;
use super::system::{Constraints, Description, System};
use super::{Design, Gaussian, MatrixFree, rounding, scheme};
use crate::Result;
use crate::backend::Scratch;
use crate::error::require;
use crate::noise::probe;
use crate::runtime::Watch;
use crate::sparse::vector::{add, dot};
use crate::sparse::{Csr, Symmetric};

/// A row with no more entries than this always joins the sparse part.
pub(super) const SHORT: usize = 64;
/// Longer rows join it too, if they add at most this many times the entries that are there already.
const MOST_FILL: f64 = 4.0;
/// An operator with no more rows than this is written out, since dense rows are conditioned on exactly.
const FEW_ROWS: usize = 16;

impl Gaussian {
    /// This Gaussian given `rows` x = `values`, exactly. One value serves all rows.
    ///
    /// The rows first determine any flat directions that they meet. They may repeat what others imply.
    pub fn constrain(&self, rows: Csr, values: &[f64]) -> Result<Self> {
        scheme::check_custom(&self.options, false)?;
        let values = one_for_each("values", values, rows.rows())?;
        let system = self.options.runtime.run(|watch| {
            let mut description = self.conditioned_description();
            description.add_constraints(rows, values)?;
            // Directions that were flat come into play, so known bounds no longer hold.
            description.spectrum = description.spectrum.filter(|_| description.null.is_none());
            System::new(description, watch)
        })?;
        Ok(Self::assemble(Arc::new(system), self.centre.clone(), self.options.clone(), Reuse::Nothing))
    }

    /// This Gaussian given y = Bx + noise, for independent noise with deviations `noise_sd`: one, or one for each row.
    ///
    /// A row whose y is NaN, or whose deviation is infinite, is not observed.
    pub fn observe(&self, design: impl Into<Design>, y: &[f64], noise_sd: &[f64]) -> Result<Self> {
        scheme::check_custom(&self.options, false)?;
        let design = design.into().checked("the design", self.size())?;
        let weights = weights(y, &one_for_each("noise_sd", noise_sd, design.rows())?)?;
        let weighted: Vec<f64> = y.iter().zip(&weights).map(|(y, &w)| if w > 0.0 { w * y } else { 0.0 }).collect();
        let (system, shift) = self.options.runtime.run(|watch| {
            watch.begin("observing", 0);
            let (description, shift) = self.given_data(design, &weighted, weights, watch)?;
            Ok((System::new(description, watch)?, shift))
        })?;
        Ok(Self::assemble(Arc::new(system), shift, self.options.clone(), Reuse::Nothing))
    }

    /// This Gaussian times exp Σ (pullᵢ ηᵢ − ½ weightᵢ ηᵢ²), with η = Bx and no weight negative.
    pub(super) fn given_data(
        &self,
        design: Design,
        pulls: &[f64],
        weights: Vec<f64>,
        watch: &Watch,
    ) -> Result<(Description, Centre)> {
        let mut shift = design.apply_transpose(pulls)?;
        let mut description = Description { spectrum: None, ..self.conditioned_description() };
        let parts = description.rooted.as_ref().and_then(|_| self.parts_with(&shift));
        self.effective_shift(watch)?.inspect(|own| add(&mut shift, 1.0, own));
        check_vectors("the shift that the observations give", &shift, self.size())?;
        description.add_observations(design, weights, watch)?;
        Ok((description, Centre::Shift(Arc::new(shift), parts)))
    }

    /// Refuses a mean that the shift's last bits spoil. Precise dense observations make it that large along their rows.
    pub(super) fn check_shift(&self, engine: &Engine, watch: &Watch) -> Result<()> {
        let Some(shift) = self.shift().filter(|_| self.precision().low_rank().is_some() && !engine.route.is_root)
        else {
            return Ok(());
        };
        // Those of a smaller one lose less than the plan's own rounding.
        let size: f64 = shift.iter().zip(self.system.diagonal()).map(|(b, diagonal)| b / diagonal * b).sum();
        if size * f64::EPSILON < 1.0 {
            return Ok(());
        }
        let bits: Vec<f64> = shift.iter().zip(probe(shift.len(), 0)).map(|(b, z)| 0.5 * f64::EPSILON * b * z).collect();
        let moved = engine.solve(&bits, &self.options, &Scratch::new(&self.options.backend, watch))?;
        let what = "of such precise dense observations (constrain takes exact ones) moves the mean, in squared \
                    standard deviations,";
        rounding::check_root(dot(&bits, &moved), self.options.tol, what).map(|_| ())
    }

    /// b, with no component along the null space, unless it is zero.
    pub(super) fn effective_shift(&self, watch: &Watch) -> Result<Option<Vec<f64>>> {
        let description = &self.system.description;
        match &self.centre {
            Centre::Zero => Ok(None),
            Centre::Mean(mean) => description.precision.apply(mean).map(Some),
            Centre::Shift(shift, _) => {
                let mut shift = shift.to_vec();
                if let Some(null) = span_of(description.whole_null(watch)?.as_deref(), watch)? {
                    null.project(&mut shift);
                }
                Ok(Some(shift))
            }
        }
    }
}

impl Description {
    pub(super) fn add_constraints(&mut self, rows: Csr, values: Vec<f64>) -> Result<()> {
        let count = rows.rows();
        check_rows("the constraints", &rows, self.precision.size)?;
        require!(values.len() == count, "{} values go with {count} constraints", values.len());
        if count > 0 {
            check_vectors("the constraints' values", &values, count)?;
            let earlier = self.constraints.as_deref();
            let values = [earlier.map_or(&[][..], |earlier| &earlier.values), &values].concat();
            let rows = Csr::stack(earlier.map(|earlier| &earlier.rows), Some(&rows)).unwrap_or(rows);
            self.constraints = Some(Arc::new(Constraints { rows: rows.without_zeros(), values }));
        }
        Ok(())
    }

    fn add_observations(&mut self, design: Design, weights: Vec<f64>, watch: &Watch) -> Result<()> {
        let (n, count) = (self.precision.size, design.rows());
        let mut rows = match design {
            Design::Sparse(rows) => rows,
            Design::MatrixFree(ref map) => {
                let term = MatrixFree { map: map.clone(), weights: Some(Arc::new(weights.clone())) };
                term.check(n)?;
                if count > FEW_ROWS {
                    let seen = |x: &[f64]| {
                        let image = map.times(x)?.into_iter().zip(&weights);
                        Ok(image.map(|(value, &weight)| if weight > 0.0 { value } else { 0.0 }).collect())
                    };
                    self.null = untouched_by_map(seen, &self.null, watch)?;
                    self.precision.matrix_free.push(term);
                    return Ok(());
                }
                Csr::from_dense(count, n, &design.dense_rows(0..count)?)?
            }
        };
        rows.scale_rows(&weights.iter().map(|weight| weight.sqrt()).collect::<Vec<_>>());
        let observed = (0..count as u32).filter(|&row| weights[row as usize] > 0.0);
        let (mut short, mut long): (Vec<u32>, Vec<u32>) =
            observed.partition(|&row| rows.row_len(row as usize) <= SHORT);
        let present = rows.nnz() + self.precision.sparse().map_or(n, |matrix| matrix.nnz());
        if fill(&rows.pick_rows(&long)) <= MOST_FILL * present as f64 {
            short.append(&mut long);
        }
        if !long.is_empty() {
            let long = rows.pick_rows(&long);
            self.precision.low_rank = Csr::stack(self.precision.low_rank(), Some(&long)).map(Arc::new);
        }
        if short.len() == count && short.is_sorted() {
            self.add_sparse(&rows, watch)?;
        } else if !short.is_empty() {
            self.add_sparse(&rows.pick_rows(&short), watch)?;
        }
        Ok(())
    }

    /// Adds RᵀR to the sparse part.
    fn add_sparse(&mut self, rows: &Csr, watch: &Watch) -> Result<()> {
        self.null = untouched_by_rows(rows, &self.null, &self.precision, watch)?;
        self.rooted = self.rooted.as_ref().map(|rooted| rooted.observing(rows));
        let information = rows.gram().without_zeros();
        check_rows("the precision that the observations add", &information, rows.cols())?;
        let plus =
            |matrix: &Arc<Symmetric>| Arc::new(Symmetric::trusted(matrix.add(1.0, &information, 1.0).without_zeros()));
        self.preconditioner = self.preconditioner.as_ref().map(plus);
        let sum = self.precision.sparse().map(plus);
        self.precision.sparse = Some(sum.unwrap_or_else(|| Arc::new(Symmetric::trusted(information))));
        Ok(())
    }
}

/// A bound on the entries of RᵀR.
fn fill(rows: &Csr) -> f64 {
    let mut is_met = vec![false; rows.cols()];
    rows.columns().iter().for_each(|&column| is_met[column as usize] = true);
    let support = is_met.iter().filter(|&&is_met| is_met).count() as f64;
    (0..rows.rows()).map(|row| (rows.row_len(row) as f64).powi(2)).sum::<f64>().min(support * support)
}

fn one_for_each(name: &str, values: &[f64], rows: usize) -> Result<Vec<f64>> {
    if let [value] = *values {
        return Ok(vec![value; rows]);
    }
    require!(values.len() == rows, "{name} has length {}, and the matrix has {rows} rows", values.len());
    Ok(values.to_vec())
}

/// The inverse variance of each observation, which is 0 for one that is missing.
fn weights(y: &[f64], noise_sd: &[f64]) -> Result<Vec<f64>> {
    require!(y.len() == noise_sd.len(), "y has length {}, and the design has {} rows", y.len(), noise_sd.len());
    let weight = |(at, (&y, &sd)): (usize, (&f64, &f64))| {
        if y.is_nan() {
            return Ok(0.0);
        }
        require!(y.is_finite(), "entry {at} of y is {y}, counting from 0");
        require!(
            sd > 0.0 && sd.powi(-2).is_finite(),
            "entry {at} of noise_sd is {sd:?}, counting from 0; it must be positive. For exact values, use constrain"
        );
        Ok(sd.powi(-2))
    };
    y.iter().zip(noise_sd).enumerate().map(weight).collect()
}
