//! Exact variances. The covariance C is the factor's inverse V, changed along the null space and the conditioning rows.

use std::borrow::Cow;
use std::sync::Arc;

use super::{add_along_span, add_products, independent_groups};
use crate::Result;
use crate::backend::Scratch;
use crate::factor::{Factor, SelectedInverse, Symbolic};
use crate::gaussian::condition::SHORT;
use crate::gaussian::loaded::precondition_vectors;
use crate::gaussian::system::System;
use crate::gaussian::{Design, Gaussian, Prepared};
use crate::noise::probe;
use crate::runtime::{Watch, memory};
use crate::sparse::vector::{add, dot};
use crate::sparse::{Csr, Symmetric};

/// Up to this many rows are solved for one by one, with no thought for a cheaper way.
const MOST_SOLVES: usize = 256;
/// A factor and its inversion take about as long as solves that visit this many entries for each of its flops.
const ENTRIES_PER_FLOP: f64 = 1.0;
/// A row has no variance if its product with a random point of the subspace is under this share of its entries.
const DETERMINED: f64 = 1e-13;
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

/// The diagonal of BCBᵀ by selected inversion, unless conditioning makes that slow, or leaves too much of it to rounding.
pub(super) fn by_inversion(
    gaussian: &Gaussian,
    prepared: &Prepared,
    design: Option<&Csr>,
    watch: &Watch,
) -> Result<Option<Vec<f64>>> {
    let (system, route) = (gaussian.system.interior(), &prepared.engine.route);
    let (Some(factor), Some(bare)) = (&route.factor, &route.action.bare) else {
        unreachable!("only a factored Gaussian is inverted");
    };
    if design.is_none() && system.is_plain() {
        return Ok(Some(factor.selected_inverse(watch)?.diagonal()));
    }
    let whole = design.map_or_else(|| Cow::Owned(Csr::identity(system.size())), Cow::Borrowed);
    let design = system.on_free_unknowns(&whole);
    if system.is_plain() {
        return under_factor(system, factor, &design, watch).map(Some);
    }
    let Some(groups) = independent_groups(system, &design) else { return Ok(None) };
    let unconditioned = under_factor(system, factor, &design, watch)?;
    watch.begin("conditioning", 0);
    let mut variances = unconditioned.clone();
    let (scratch, shape) = (Scratch::new(&gaussian.options.backend, watch), (system.size(), &route.order));
    let times = |covariance, mut x: Vec<f64>| precondition_vectors(covariance, &mut x, shape, &scratch).map(|()| x);
    // Off the null space, C − V is −VRᵀG⁻¹RV for the rows that are blind to it.
    if let Some(blind) = route.action.gain.as_ref().and_then(|gain| gain.blind.as_ref()) {
        let response = |weights: &[f64]| {
            let mut response = times(&**bare, blind.rows.apply_transpose(weights))?;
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
            let mut difference = times(&*route.action.interior().preconditioner, x.clone())?;
            add(&mut difference, -1.0, &times(&**bare, x)?);
            Ok(difference)
        })?;
    }
    let design = gaussian.system.on_free_unknowns(&whole);
    for direction in route.action.border.iter().flat_map(|border| &border.directions) {
        let seen = design.apply(direction);
        add_products(&mut variances, 1.0, &seen, &seen);
    }
    // A variance that has shrunk to near the rounding of what it was is either zero, or needs a solve of its own.
    let is_lost = |&row: &usize| 8.0 * f64::EPSILON * unconditioned[row] > gaussian.options.tol * variances[row];
    let (lost, mut unknown): (Vec<usize>, Vec<u32>) = ((0..variances.len()).filter(is_lost).collect(), Vec::new());
    let mut free = probe(system.size(), 0);
    gaussian.system.removed().inspect(|removed| removed.project(&mut free));
    for (row, seen) in lost.iter().map(|&row| (row, design.entries(row).map(|(at, b)| b * free[at]).sum::<f64>())) {
        variances[row] = 0.0;
        if seen.abs() > DETERMINED * design.row(row).1.iter().map(|b| b.abs()).sum::<f64>() {
            unknown.push(row as u32);
        }
    }
    if unknown.len() > MOST_SOLVES {
        return Ok(None);
    }
    let solved = by_solves(gaussian, prepared, &design.pick_rows(&unknown).into(), watch)?;
    unknown.iter().zip(solved).for_each(|(&row, variance)| variances[row as usize] = variance);
    Ok(Some(variances))
}

/// The diagonal of BVBᵀ.
fn under_factor(system: &System, factor: &Factor, design: &Csr, watch: &Watch) -> Result<Vec<f64>> {
    let wider = widened(system, factor, design, watch)?;
    let inverse = wider.as_ref().unwrap_or(factor).selected_inverse(watch)?;
    let mut found = design.map_rows(|row| quadratic_form(&inverse, design, row));
    drop((inverse, wider));
    let rest: Vec<u32> = (0..found.len() as u32).filter(|&row| found[row as usize].is_none()).collect();
    let order = crate::sparse::Order::new(factor.symbolic().order().to_vec());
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

/// A factor whose pattern holds every short row's pairs, where that is cheaper than a solve for each that `factor` lacks.
fn widened(system: &System, factor: &Factor, design: &Csr, watch: &Watch) -> Result<Option<Factor>> {
    let is_lacking = design.map_rows(|row| {
        let columns = design.row(row).0;
        columns.len() <= SHORT
            && !columns.iter().all(|&i| columns.iter().all(|&j| factor.holds(i as usize, j as usize)))
    });
    let lacking = is_lacking.iter().filter(|&&is_lacking| is_lacking).count();
    if lacking <= MOST_SOLVES {
        return Ok(None);
    }
    // Pairs that the old factor holds only as fill may be missing from a new one, so all rows count.
    let short: Vec<u32> = (0..design.rows() as u32).filter(|&row| design.row_len(row as usize) <= SHORT).collect();
    let (matrix, pattern) = (system.pinned(watch)?.0, design.pick_rows(&short).map_values(|_, _| 1.0));
    let wider = Symmetric::trusted(matrix.add(1.0, &pattern.transpose().multiply(&pattern), 1.0));
    let symbolic = Arc::new(Symbolic::new(&wider, watch)?);
    let (cost, by_solves) = (symbolic.cost(), lacking as f64 * factor.symbolic().cost().entries);
    let is_cheaper = ENTRIES_PER_FLOP * cost.flops < by_solves && memory::ensure_fits(2.0 * cost.bytes, "").is_ok();
    is_cheaper.then(|| Factor::new(symbolic, &matrix, watch)).transpose()
}

/// bᵀVb for one short row, if V is known at each pair of its entries.
fn quadratic_form(inverse: &SelectedInverse, design: &Csr, row: usize) -> Option<f64> {
    let entries = Some(design.entries(row)).filter(|_| design.row_len(row) <= SHORT)?;
    let pairs = entries.clone().flat_map(|(i, a)| entries.clone().map(move |(j, b)| (i, j, a * b)));
    pairs.map(|(i, j, weight)| Some(weight * inverse.get(i, j)?)).sum()
}
