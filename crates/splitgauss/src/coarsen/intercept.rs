//! The slow mode of a field with an intercept: one rises, the other falls, and the data see no change.
//!
//! That mode is exactly constant on the field, and P preserves a vector that dips wherever there are
//! data. So the intercept's coarse unknown also carries the difference between the two.

use crate::sparse::{Csr, RowWriter, Symmetric};

/// A dense row is an intercept if a constant field explains this share of its diagonal entry.
const EXPLAINED: f64 = 0.5;
/// A smaller difference from the constant is rounding.
const NEGLIGIBLE: f64 = 1e-12;

/// `interpolation`, with that mode in its range if `matrix` has an intercept.
pub(super) fn with_intercept(interpolation: Csr, matrix: &Symmetric) -> Csr {
    let n = matrix.size();
    let is_own_unknown = |row: usize| matrix.is_dense_row(row) && interpolation.row_len(row) == 1;
    let dense: Vec<usize> = (0..n).filter(|&row| is_own_unknown(row)).collect();
    if dense.is_empty() {
        return interpolation;
    }
    let in_field = matrix.map_rows(|row| f64::from(!matrix.is_dense_row(row)));
    let pull = matrix.apply(&in_field);
    let [energy] = matrix.sum_rows(|row| [in_field[row] * pull[row]]);
    let explained = |row: usize| pull[row] / energy * pull[row] / matrix.diagonal()[row];
    let best = dense.into_iter().max_by(|&a, &b| explained(a).total_cmp(&explained(b)));
    let Some(intercept) = best.filter(|&row| energy > 0.0 && explained(row) > EXPLAINED) else {
        return interpolation;
    };
    let (&[column], &[weight]) = interpolation.row(intercept) else { return interpolation };
    let fall = weight * pull[intercept] / energy;
    let fill = |(): &mut (), row: usize, out: &mut RowWriter| {
        let difference = in_field[row] * (interpolation.row(row).1.iter().sum::<f64>() - 1.0);
        out.extend(interpolation.row(row));
        if difference.abs() > NEGLIGIBLE {
            out.push(column, fall * difference);
            out.tidy();
        }
    };
    Csr::from_rows(n, interpolation.cols(), |row| interpolation.row_len(row) + 1, || (), fill)
}
