//! What the fixed effects' columns say about defaults, and whether the data determine flat directions.

use std::sync::Arc;

use super::parameters::rounded;
use crate::factor::{Factor, Symbolic};
use crate::runtime::Watch;
use crate::sparse::Symmetric;
use crate::{Csr, Error, Result};

/// A column lies in the span of others if no more than this share of its square is left outside.
const IN_SPAN: f64 = 1e-9;
/// By default, a covariate that moves by its own deviation may move the predictor by this many times its scale.
const WIDE: f64 = 5.0;

/// The mean and the deviation of each column. A constant one has deviation 0.
fn moments(design: &Csr) -> Vec<(f64, f64)> {
    let (columns, rows) = (design.transpose(), design.rows() as f64);
    columns.map_rows(|column| {
        let values = columns.row(column).1;
        let mean = values.iter().sum::<f64>() / rows;
        let squares = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>();
        let sd = ((squares + (rows - values.len() as f64) * mean * mean) / rows).sqrt();
        (mean, if sd > 1e-9 * mean.abs() { sd } else { 0.0 })
    })
}

/// Default deviations for the coefficients of `design`, which is one of `all`, for a predictor of this `scale`.
pub(super) fn default_deviations(design: &Csr, all: &[&Csr], scale: f64) -> Vec<f64> {
    // An intercept must be able to undo what covariates that are not centred add.
    let off_centre = |(mean, sd): (f64, f64)| if sd > 0.0 { (mean / sd).powi(2) } else { 0.0 };
    let reach = (1.0 + all.iter().flat_map(|design| moments(design)).map(off_centre).sum::<f64>()).sqrt();
    let unit = |(mean, sd): (f64, f64)| [sd, mean.abs() / reach].into_iter().find(|&unit| unit > 0.0).unwrap_or(1.0);
    moments(design).into_iter().map(|moments| rounded(WIDE * scale / unit(moments))).collect()
}

/// The factor of the rows' products with each other, once they have unit length, with `ridge` on the diagonal.
fn gram(rows: &mut Csr, ridge: f64, watch: &Watch) -> Result<Factor> {
    let length = |row| rows.row(row).1.iter().map(|value| value * value).sum::<f64>().sqrt();
    let scales = rows.map_rows(|row| if length(row) > 0.0 { length(row).recip() } else { 0.0 });
    rows.scale_rows(&scales);
    let identity = Csr::identity(rows.rows());
    let matrix = Symmetric::trusted(rows.multiply(&rows.transpose()).add(1.0, &identity, ridge));
    Factor::new(Arc::new(Symbolic::new(&matrix, watch)?), &matrix, watch)
}

/// Whether some combination of the columns is constant.
pub(super) fn spans_a_constant(design: &Csr, watch: &Watch) -> Result<bool> {
    let (mut columns, rows) = (design.transpose(), design.rows() as f64);
    let factor = gram(&mut columns, 0.01 * IN_SPAN, watch)?;
    let sums = columns.apply(&vec![1.0; design.rows()]);
    let mut along: Vec<f64> = factor.symbolic().order().iter().map(|&column| sums[column as usize]).collect();
    factor.solve_lower(&mut along, 1);
    Ok(rows - along.iter().map(|value| value * value).sum::<f64>() <= IN_SPAN * rows)
}

/// Whether a few rows are linearly independent.
pub(super) fn are_independent(mut rows: Csr, watch: &Watch) -> Result<bool> {
    match gram(&mut rows, 0.0, watch) {
        Err(Error::NotPositiveDefinite(_)) => Ok(false),
        factor => Ok(factor?.log_determinant() > 1.5 * IN_SPAN.ln()),
    }
}
