//! Exact variances. The covariance C is the factor's inverse V, changed along the null space and the conditioning rows.

use std::sync::Arc;

use super::{add_along_span, add_products, identity, independent_groups};
use crate::Result;
use crate::backend::Scratch;
use crate::factor::{Factor, SelectedInverse, Symbolic};
use crate::gaussian::condition::SHORT;
use crate::gaussian::loaded::precondition_vectors;
use crate::gaussian::precision::{add, dot, transpose_times};
use crate::gaussian::subspace::{map_values, pick_rows};
use crate::gaussian::system::System;
use crate::gaussian::{Design, Gaussian, Prepared};
use crate::runtime::Watch;
use crate::sparse::{Csr, Symmetric};

/// Past this many rows that the factor's pattern lacks, a factor on a wider pattern is cheaper than a solve for each.
const MOST_SOLVES: usize = 256;
/// Rows that are solved for at once.
const BATCH: usize = 16;

/// bᵀCb for each row b, by a solve.
pub(super) fn by_solves(gaussian: &Gaussian, prepared: &Prepared, design: &Design, watch: &Watch) -> Result<Vec<f64>> {
    let (n, count, scratch) = (gaussian.size(), design.rows(), Scratch::new(&gaussian.options.backend, watch));
    watch.begin("solving", count as u64);
    let mut variances = Vec::with_capacity(count);
    for first in (0..count).step_by(BATCH) {
        let rows = design.dense_rows(first..count.min(first + BATCH))?;
        let solutions = prepared.engine.solve(&rows, &gaussian.options, &scratch)?;
        variances.extend(rows.chunks(n).zip(solutions.chunks(n)).map(|(row, solution)| dot(row, solution)));
        watch.advance((rows.len() / n) as u64);
    }
    Ok(variances)
}

/// The diagonal of BCBᵀ, by selected inversion.
pub(super) fn by_inversion(
    gaussian: &Gaussian,
    prepared: &Prepared,
    design: Option<&Csr>,
    watch: &Watch,
) -> Result<Vec<f64>> {
    let (system, route) = (&*gaussian.system, &prepared.engine.route);
    let (Some(factor), Some(bare)) = (&route.factor, &route.action.bare) else {
        unreachable!("only a factored Gaussian is inverted");
    };
    if design.is_none() && system.is_plain() {
        return Ok(factor.selected_inverse(watch)?.diagonal());
    }
    let design =
        design.map_or_else(|| system.on_free_unknowns(&identity(system.size())), |rows| system.on_free_unknowns(rows));
    let unconditioned = under_factor(system, factor, &design, watch)?;
    if system.is_plain() {
        return Ok(unconditioned);
    }
    watch.begin("conditioning", 0);
    let (mut variances, groups) = (unconditioned.clone(), independent_groups(system, &design));
    let (scratch, shape) = (Scratch::new(&gaussian.options.backend, watch), (system.size(), &route.order));
    let times = |covariance, mut x: Vec<f64>| precondition_vectors(covariance, &mut x, shape, &scratch).map(|()| x);
    // Off the null space, C − V is −VRᵀG⁻¹RV for the rows that are blind to it.
    if let Some(blind) = route.action.gain.as_ref().and_then(|gain| gain.blind.as_ref()) {
        let response = |weights: &[f64]| {
            let mut response = times(&**bare, transpose_times(&blind.rows, weights))?;
            system.null.as_ref().inspect(|null| null.project(&mut response));
            Result::<_>::Ok(design.apply(&response))
        };
        for mut picked in groups.indicators(&blind.rows) {
            // Where G joins no two rows of a colour, neither does its factor.
            blind.factor.solve_transpose(&mut picked, 1);
            let whitened = response(&picked)?;
            add_products(&mut variances, -1.0, &whitened, &whitened);
        }
    }
    if let Some(null) = &system.null {
        add_along_span((&mut variances, 1.0), &design, (null, &groups), |x| {
            let mut difference = times(&*route.action.preconditioner, x.clone())?;
            add(&mut difference, -1.0, &times(&**bare, x)?);
            Ok(difference)
        })?;
    }
    let is_rounding = |variance: f64, before: f64| variance <= 64.0 * f64::EPSILON * before;
    Ok(variances.iter().zip(unconditioned).map(|(&v, before)| if is_rounding(v, before) { 0.0 } else { v }).collect())
}

/// The diagonal of BVBᵀ.
fn under_factor(system: &System, factor: &Factor, design: &Csr, watch: &Watch) -> Result<Vec<f64>> {
    let look_up = |inverse: SelectedInverse| design.map_rows(|row| quadratic_form(&inverse, design, row));
    let mut found = look_up(factor.selected_inverse(watch)?);
    let lacking =
        |found: &[Option<f64>]| (0..found.len() as u32).filter(|&row| found[row as usize].is_none()).collect();
    let mut short: Vec<u32> = lacking(&found);
    short.retain(|&row| design.row_len(row as usize) <= SHORT);
    if short.len() > MOST_SOLVES {
        let (matrix, pattern) = (system.pinned(watch)?.0, map_values(&pick_rows(design, &short), |_, _| 1.0));
        let wider = Symmetric::trusted(matrix.add(1.0, &pattern.transpose().multiply(&pattern), 1.0));
        found = look_up(Factor::new(Arc::new(Symbolic::new(&wider, watch)?), &matrix, watch)?.selected_inverse(watch)?);
    }
    let (rest, order): (Vec<u32>, _) = (lacking(&found), crate::sparse::Order::new(factor.symbolic().order().to_vec()));
    watch.begin("solving", rest.len() as u64);
    for rows in rest.chunks(BATCH) {
        watch.check()?;
        let mut block = vec![0.0; system.size() * BATCH];
        for (column, &row) in rows.iter().enumerate() {
            design.entries(row as usize).for_each(|(at, value)| block[order.position(at) * BATCH + column] = value);
        }
        factor.solve_lower(&mut block, BATCH);
        let mut squares = [0.0; BATCH];
        block.chunks(BATCH).for_each(|values| add_products(&mut squares, 1.0, values, values));
        rows.iter().zip(squares).for_each(|(&row, square)| found[row as usize] = Some(square));
        watch.advance(rows.len() as u64);
    }
    Ok(found.into_iter().flatten().collect())
}

/// bᵀVb for one short row, if V is known at each pair of its entries.
fn quadratic_form(inverse: &SelectedInverse, design: &Csr, row: usize) -> Option<f64> {
    let entries = Some(design.entries(row)).filter(|_| design.row_len(row) <= SHORT)?;
    let pairs = entries.clone().flat_map(|(i, a)| entries.clone().map(move |(j, b)| (i, j, a * b)));
    pairs.map(|(i, j, weight)| Some(weight * inverse.get(i, j)?)).sum()
}
