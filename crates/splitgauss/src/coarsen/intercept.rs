//! The slow mode of a field with an intercept: one rises, the other falls, and the data see no change.
//!
//! That mode is exactly constant on the field, and P preserves a vector that dips wherever there are
//! data. So the intercept's coarse unknown also carries the difference between the two.

use crate::sparse::{Csr, RowWriter, Symmetric};

/// A dense row is an intercept if a constant field explains this share of its diagonal entry.
const EXPLAINED: f64 = 0.5;
/// A smaller difference from the constant is rounding.
const NEGLIGIBLE: f64 = 1e-12;

/// `interpolation`, with that mode in its range for each component of `matrix` that has an intercept.
pub(super) fn with_intercept(interpolation: Csr, matrix: &Symmetric) -> Csr {
    let n = matrix.size();
    let is_own_unknown = |row: usize| matrix.is_dense_row(row) && interpolation.row_len(row) == 1;
    let mut dense: Vec<usize> = (0..n).filter(|&row| is_own_unknown(row)).collect();
    if dense.is_empty() {
        return interpolation;
    }
    let (labels, count) = matrix.components();
    let in_field = matrix.map_rows(|row| f64::from(!matrix.is_dense_row(row)));
    let (pull, mut energies) = (matrix.apply(&in_field), vec![0.0_f64; count]);
    (0..n).for_each(|row| energies[labels[row] as usize] += in_field[row] * pull[row]);
    let energy = |row: usize| energies[labels[row] as usize];
    let explained = |row: usize| pull[row] / energy(row) * pull[row] / matrix.diagonal()[row];
    dense.retain(|&row| energy(row) > 0.0 && explained(row) > EXPLAINED);
    if dense.is_empty() {
        return interpolation;
    }
    // A component's best intercept comes last, and so stands.
    dense.sort_by(|&a, &b| explained(a).total_cmp(&explained(b)));
    let mut carriers: Vec<Option<(u32, f64)>> = vec![None; count];
    for row in dense {
        let (columns, weights) = interpolation.row(row);
        carriers[labels[row] as usize] = Some((columns[0], weights[0] * pull[row] / energy(row)));
    }
    // The constant must be on the scale of the vector that P preserves. Otherwise the new column would be all but
    // a sum of the others, and the coarse matrix would lose the slow mode to rounding.
    let (sums, mut levels) =
        (matrix.map_rows(|row| interpolation.row(row).1.iter().sum::<f64>()), vec![f64::MIN_POSITIVE; count]);
    for row in 0..n {
        let level = &mut levels[labels[row] as usize];
        *level = level.max(in_field[row] * sums[row].abs());
    }
    let fill = |(): &mut (), row: usize, out: &mut RowWriter| {
        let difference = if in_field[row] > 0.0 { sums[row] / levels[labels[row] as usize] - 1.0 } else { 0.0 };
        out.extend(interpolation.row(row));
        if let Some((column, fall)) = carriers[labels[row] as usize].filter(|_| difference.abs() > NEGLIGIBLE) {
            out.push(column, fall * difference);
            out.tidy();
        }
    };
    Csr::from_rows(n, interpolation.cols(), |row| interpolation.row_len(row) + 1, || (), fill)
}
