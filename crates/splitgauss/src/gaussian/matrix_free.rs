//! `Method::Langevin`: the choice of V, and the run of conjugate gradients that bounds the spectrum of VA at both ends.
//!
//! The argument for the bounds is that of the survey: the residual polynomial grows on both sides of the Ritz values.

use std::sync::Arc;

use super::action::Action;
use super::loaded::{Diagonal, weights};

use super::route::Route;
use super::subspace::Groups;
use super::system::System;
use super::{MatrixFree, Method, Options, rounding, slack};
use crate::backend::Scratch;
use crate::error::require;
use crate::iterate::Langevin;
use crate::noise::probe;
use crate::sparse::vector::{add, dot};
use crate::sparse::{Csr, Order, Symmetric};
use crate::splitting::{LevelSize, Preconditioner};
use crate::{Error, Result};

/// The probe misses an end of the spectrum with a probability under this.
const MISS: f64 = 5e-7;
/// Bounds whose ratio is this share of the Ritz values' are not worth tightening for any number of draws.
const TIGHT: f64 = 0.98;
/// Steps that try to refute bounds that the caller gave.
const CHECK_STEPS: usize = 12;
/// Probes for the diagonal of BᵀWB.
const DIAGONAL_PROBES: u64 = 24;
/// Estimates within this factor of their median differ by little more than their noise.
const ALIKE: f64 = 3.0;

/// The route, and the diagonal of the matrix that its V comes from.
pub(super) fn route(system: &System, options: &Options, scratch: &Scratch) -> Result<(Route, Vec<f64>)> {
    let has_entries = system.precision.sparse.is_some() || system.description.preconditioner.is_some();
    require!(
        has_entries || matches!(options.method, Method::Auto | Method::Langevin),
        "method {} needs the precision's entries, and an operator gives only products: use langevin",
        options.method
    );
    let (backend, matrix) = (&*options.backend, stand_in(system)?);
    let (order, levels, bare) = if matrix.nnz() == matrix.size() {
        let diagonal: Arc<dyn Preconditioner> = Arc::new(Diagonal::new(backend, matrix.diagonal())?);
        (Order::NATURAL, vec![LevelSize::alone(matrix.size(), system.nnz())], diagonal)
    } else {
        let is_chosen = matches!(options.method, Method::Cholesky | Method::Ssor);
        let method = if is_chosen { options.method } else { Method::Multigrid };
        let route = Route::bare(method, &matrix, backend, scratch.watch())?;
        (route.order, route.levels, route.action.preconditioner)
    };
    let groups = if system.rows.is_some() { Groups::of(&matrix) } else { Groups::whole(0) };
    let action = Action::of_preconditioner(system, &order, (bare, &groups), scratch)?;
    let route = Route::of(Method::Langevin, order, action, levels);
    Ok((route, matrix.diagonal().to_vec()))
}

/// A sparse matrix that is like the precision. V approximates its inverse.
pub(super) fn stand_in(system: &System) -> Result<Arc<Symmetric>> {
    let (n, precision, given) = (system.size(), &system.precision, system.preconditioner());
    let diagonal = |entries: &[f64]| Arc::new(Symmetric::trusted(Csr::from_diagonal(entries)));
    let is_one_operator =
        precision.sparse.is_none() && precision.low_rank.is_none() && precision.matrix_free.len() == 1;
    let definite = |matrix: Arc<Symmetric>| if system.null.is_some() { slack::definite(&matrix) } else { matrix };
    if given.is_none() && (is_one_operator || system.description.spectrum.is_some()) {
        return Ok(diagonal(&vec![1.0; n]));
    }
    if !system.is_matrix_free() {
        return Ok(given.map_or_else(|| diagonal(system.diagonal()), definite));
    }
    let mut extra = vec![0.0; n];
    for term in precision.matrix_free.iter().filter(|term| term.weights.is_some() || given.is_none()) {
        add(&mut extra, 1.0, &estimate_diagonal(term, n)?);
    }
    let base = given.or(precision.sparse.clone()).unwrap_or_else(|| diagonal(&vec![0.0; n]));
    // V must exist even on a component that no term reaches.
    Ok(slack::definite(&base.plus_diagonal(&extra)))
}

fn estimate_diagonal(term: &MatrixFree, n: usize) -> Result<Vec<f64>> {
    let Some(weights) = &term.weights else {
        let z = probe(n, 0);
        return Ok(vec![(dot(&z, &term.apply(&z)?) / dot(&z, &z)).max(0.0); n]);
    };
    let mut estimates = vec![0.0; n];
    for number in 0..DIAGONAL_PROBES {
        let signs = probe(weights.len(), number).into_iter().zip(weights.iter());
        let image =
            term.map.transpose_times(&signs.map(|(z, weight)| weight.sqrt().copysign(z)).collect::<Vec<_>>())?;
        estimates.iter_mut().zip(image).for_each(|(sum, value)| *sum += value * value / DIAGONAL_PROBES as f64);
    }
    let median = *estimates.clone().select_nth_unstable_by(n / 2, f64::total_cmp).1;
    estimates.iter_mut().filter(|entry| **entry < ALIKE * median && median < ALIKE * **entry).for_each(|e| *e = median);
    Ok(estimates)
}

/// The run that meets `tol`, and what rounding adds to its error.
pub(super) fn survey(
    (route, diagonal): (&Route, &[f64]),
    system: &System,
    options: &Options,
    scratch: &Scratch,
) -> Result<(Langevin, f64)> {
    let bounds =
        if system.dimension() == 0 { Ok((1.0, 1.0)) } else { bound(route, diagonal, system, options, scratch) };
    let (lower, upper) = bounds.map_err(|error| explain(error, system))?;
    let loss = f64::EPSILON * upper / lower + route.action.rounding();
    let loss = rounding::check_within(loss, options.tol, Method::Langevin)?;
    let run = Langevin::within(lower, upper, options.tol - loss);
    if run.steps > options.max_cycles { Err(too_slow(run, options)) } else { Ok((run, loss)) }
}

fn bound(route: &Route, diagonal: &[f64], system: &System, options: &Options, scratch: &Scratch) -> Result<(f64, f64)> {
    scratch.watch().begin("finding the spectrum", 0);
    let (n, action, given) = (system.size(), &route.action, system.description.spectrum);
    let inverse: Vec<f64> = diagonal.iter().map(|entry| entry.recip()).collect();
    let inverse = weights(&*options.backend, &inverse, &route.order)?;
    let rhs: Vec<f64> = probe(n, 2).iter().zip(diagonal).map(|(z, entry)| z * entry.sqrt()).collect();
    let mut cg = action.start(scratch.upload(n, &rhs, &route.order, None)?, scratch)?;
    loop {
        // A look at the Ritz values walks all the steps so far, and can cost more than a product.
        for _ in 0..=cg.iterations / 24 {
            scratch.watch().advance(1);
            action.advance(&mut cg, scratch)?;
        }
        let steps = &cg.lanczos[0];
        let ritz = (steps.largest_with(f64::NEG_INFINITY, f64::MAX), steps.smallest_with(f64::NEG_INFINITY));
        let floor = (cg.residual().weighted_dot(cg.residual(), Some(&inverse))[0].sqrt() / MISS).ln();
        if let Some((lower, upper)) = given {
            require!(
                ritz.0 >= lower * (1.0 - 1e-6) && ritz.1 <= upper * (1.0 + 1e-6),
                "spectrum is ({lower:e}, {upper:e}), but the eigenvalues reach at least from {:e} to {:e}",
                ritz.0,
                ritz.1
            );
            if cg.iterations >= CHECK_STEPS {
                return Ok((lower, upper));
            }
            continue;
        }
        let least = Langevin::within(ritz.0, ritz.1, options.tol);
        if least.steps > options.max_cycles || cg.iterations > options.max_cycles.saturating_mul(10).saturating_add(100)
        {
            return Err(too_slow(least, options));
        }
        let (lower, upper) = (steps.largest_with(floor, ritz.0), steps.smallest_with(floor));
        // The steps that loose bounds add fall as the inverse square of the iterations, so this is where more stop paying.
        let steps = Langevin::within(lower, upper, options.tol).steps;
        let spare = steps.saturating_sub(least.steps) as f64 * options.expected_draws.max(1) as f64;
        let is_cheap = 2.0 * spare <= cg.iterations as f64 && steps <= options.max_cycles;
        if is_cheap || lower * ritz.1 >= TIGHT * ritz.0 * upper {
            return Ok((lower, upper));
        }
    }
}

fn too_slow(run: Langevin, options: &Options) -> Error {
    let Options { tol, max_cycles, .. } = *options;
    Error::Convergence(format!(
        "langevin needs at least {} steps a draw for tol={tol:e}, since the condition number is at least {:.1e}, and \
         max_cycles={max_cycles} reaches a covariance error of {:.1e} at best. A preconditioner would help; if the \
         precision is singular, give its null_space",
        run.steps,
        run.upper / run.lower,
        Langevin { steps: max_cycles, ..run }.truncation().min(1.0),
    ))
}

/// Makes a failed survey of an operator say that it is singular, where a constant shows it.
fn explain(error: Error, system: &System) -> Error {
    if !(matches!(error, Error::NotPositiveDefinite(_) | Error::Convergence(_)) && system.removed().is_none()) {
        return error;
    }
    let ones = Some(Arc::new(Csr::selection(&vec![0; system.size()], 1).transpose()));
    match super::null_space::untouched_by_map(|x| system.precision.apply(x), &ones, &Default::default()) {
        Ok(Some(_)) => Error::NotPositiveDefinite(format!(
            "the precision is singular: it is flat along a constant. {}",
            rounding::REMEDY
        )),
        _ => error,
    }
}
