//! Lowering the energy of the coarse basis, trace(PᵀAP), on a fixed pattern and with each row's sum kept.
//!
//! Each row in turn moves to its own constrained minimum, over-relaxed: SOR on that quadratic.

use rayon::prelude::*;

use super::relax::Shared;
use crate::Result;
use crate::runtime::Watch;
use crate::sparse::{Csr, Symmetric};

const OMEGA: f64 = 1.1;

pub(super) fn minimise(
    weights: &mut Csr,
    matrix: &Symmetric,
    smooth: &[f64],
    sweeps: usize,
    watch: &Watch,
) -> Result<()> {
    if sweeps == 0 {
        return Ok(());
    }

    let tiling = matrix.tiling();
    let values: Vec<Shared> = weights.values().par_iter().map(|&value| Shared::new(value)).collect();
    let (starts, columns) = (weights.starts(), weights.columns());
    let entries = |row: usize| columns[starts[row]..starts[row + 1]].iter().zip(&values[starts[row]..starts[row + 1]]);
    let relax = |gradient: &mut [f64], row: usize| {
        let count = weights.row_len(row);
        if count < 2 {
            return;
        }
        // Sums outside the row's pattern are never read, so they need no clearing.
        entries(row).for_each(|(&column, _)| gradient[column as usize] = 0.0);
        for (neighbour, value) in matrix.entries(row) {
            let value = value * smooth[neighbour];
            let range = starts[neighbour]..starts[neighbour + 1];
            // Loading four places before adding to any lets the additions overlap.
            let ((places, last_places), (shares, last_shares)) =
                (columns[range.clone()].as_chunks::<4>(), values[range].as_chunks::<4>());
            for (&places, shares) in places.iter().zip(shares) {
                (0..4).for_each(|k| gradient[places[k] as usize] += value * shares[k].get());
            }
            last_places
                .iter()
                .zip(last_shares)
                .for_each(|(&place, share)| gradient[place as usize] += value * share.get());
        }
        let mean = entries(row).map(|(&column, _)| gradient[column as usize]).sum::<f64>() / count as f64;
        let step = OMEGA / (matrix.diagonal()[row] * smooth[row]);
        entries(row).for_each(|(&column, weight)| weight.set(weight.get() - step * (gradient[column as usize] - mean)));
    };
    for sweep in 0..sweeps {
        watch.check()?;
        let blank = || vec![0.0; weights.cols()];
        if sweep % 2 == 0 {
            tiling.forward(|tile| {
                let mut gradient = blank();
                tiling.rows(tile).for_each(|row| relax(&mut gradient, row));
            });
        } else {
            tiling.backward(|tile| {
                let mut gradient = blank();
                tiling.rows(tile).rev().for_each(|row| relax(&mut gradient, row));
            });
        }
    }
    weights.values_mut().par_iter_mut().zip(&values).for_each(|(weight, value)| *weight = value.get());
    Ok(())
}
