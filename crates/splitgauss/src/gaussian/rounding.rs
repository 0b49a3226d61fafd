//! What rounding does, judged by ρ = vᵀAv / |v|ᵀ|A||v| on the slowest vector v.
//!
//! Pivots do not tell: Cholesky often factors a singular Laplacian.

use super::Method;
use super::system::System;
use crate::factor::Factor;
use crate::runtime::Watch;
use crate::sparse::{Order, Symmetric};
use crate::{Error, Result};

const SINGULAR: f64 = Symmetric::SINGULAR;
/// Among many slow modes a few power steps can find a third of the loss, so they end only at one far under `tol`.
const FEW_STEPS: usize = 3;
const MOST_STEPS: usize = 40;
const FAR_UNDER: f64 = 0.02;
pub(super) const REMEDY: &str = "If the field is intrinsic, give its null_space";
const EXACT_DATA: &str = "if observations have next to no noise, use constrain";

/// ρ for a system's sparse and low-rank parts together.
pub(super) fn system_energy(system: &System, vector: &[f64]) -> f64 {
    let [energy, absolute] = system.precision.sparse().unwrap_or(system.matrix()).energies(vector);
    let seen = system.precision.low_rank().map_or(0.0, |rows| rows.apply(vector).iter().map(|x| x * x).sum());
    (energy + seen) / (absolute + seen)
}

/// A lower bound on ρ from vᵀAv / vᵀDv. It holds because |Aᵢⱼ| ≤ √(AᵢᵢAⱼⱼ).
pub(super) fn least_relative_energy(matrix: &Symmetric, quotient: f64) -> f64 {
    quotient / (0..matrix.size()).map(|row| matrix.row_len(row)).max().unwrap_or(1) as f64
}

/// Whether a loss of ε/ρ is so far under `tol` that it need not be known better.
pub(super) fn is_negligible(energy: f64, tol: f64) -> bool {
    energy * tol.min(1e-6) > 100.0 * f64::EPSILON
}

pub(super) fn check_definite(energy: f64) -> Result<()> {
    if energy > SINGULAR {
        return Ok(());
    }
    Err(Error::NotPositiveDefinite(if energy < -SINGULAR {
        format!("the precision is not positive definite: along one vector its relative energy is {energy:.1e}")
    } else {
        format!("the precision is singular to working precision. {REMEDY}; {EXACT_DATA}")
    }))
}

/// Passes on a `loss` that leaves some of `tol` for truncation.
pub(super) fn check_within(loss: f64, tol: f64, method: Method) -> Result<f64> {
    if loss < 0.9 * tol {
        return Ok(loss);
    }
    Err(Error::Convergence(format!(
        "the precision is so ill-conditioned that rounding in {method} changes variances by {loss:.1e}, \
         which is too much for tol={tol:e}; {}",
        attainable(1.25 * loss)
    )))
}

/// Passes on the `error` of draws through a square root. That counts truncation too, which may take half of `tol`.
pub(crate) fn check_root(error: f64, tol: f64, what: &str) -> Result<f64> {
    if error <= tol {
        return Ok(error);
    }
    let advice = attainable(2.0 * error);
    Err(Error::Convergence(format!("rounding {what} by {error:.1e}, which is too much for tol={tol:e}; {advice}")))
}

fn attainable(tol: f64) -> String {
    if tol < 0.625 { format!("tol={tol:.1e} can be had") } else { "no tol can be had".into() }
}

/// ‖L⁻¹AL⁻ᵀ − I‖ by power steps from the slowest vector, with A's product in extended precision.
pub(super) fn of_factor(
    factor: &Factor,
    matrix: &Symmetric,
    order: &Order,
    slowest: Vec<f64>,
    tol: f64,
    watch: &Watch,
) -> Result<f64> {
    let norm = |y: &[f64]| y.iter().map(|value| value * value).sum::<f64>().sqrt();
    let whiten = |x: &[f64]| {
        let product = matrix.apply_extended(x);
        let mut y = matrix.map_rows(|row| product[order.old(row)]);
        factor.solve_lower(&mut y, 1);
        y
    };
    let (mut y, mut error) = (whiten(&slowest), f64::EPSILON);
    for step in 0..MOST_STEPS {
        watch.check()?;
        let length = norm(&y);
        if length == 0.0 || (step >= FEW_STEPS && error < FAR_UNDER * tol) {
            break;
        }
        let mut x: Vec<f64> = y.iter().map(|value| value / length).collect();
        factor.solve_transpose(&mut x, 1);
        let image = whiten(&matrix.map_rows(|row| x[order.position(row)]));
        y = image.iter().zip(&y).map(|(image, value)| image - value / length).collect();
        error = error.max(norm(&y));
    }
    Ok(error)
}

/// Makes a failed set-up say that the precision is singular, where a constant on one component shows it.
pub(super) fn explain(error: Error, matrix: &System) -> Error {
    // A builder knows its prior's null space, however near to singular rounding brings it.
    let is_known = matrix.description.root.is_some();
    if is_known || matrix.is_matrix_free() || !matches!(error, Error::NotPositiveDefinite(_) | Error::Convergence(_)) {
        return error;
    }
    let (labels, count) = matrix.components();
    let mut sums = vec![(0.0, 0.0); count];
    for (row, sum) in matrix.apply_extended(&vec![1.0; matrix.size()]).into_iter().enumerate() {
        let (energy, absolute) = &mut sums[labels[row] as usize];
        *energy += sum;
        *absolute += matrix.row(row).1.iter().map(|value| value.abs()).sum::<f64>();
    }
    let is_flat = |&label: &u32| sums[label as usize].0.abs() <= SINGULAR * sums[label as usize].1;
    match (labels.iter().position(is_flat).filter(|_| matrix.null.is_none()), error) {
        (Some(row), _) => Error::NotPositiveDefinite(format!(
            "the precision is singular: it is flat along a constant on the component of unknown {row}, counting \
             from 0. {REMEDY}, which for a graph Laplacian is \"components\""
        )),
        (None, Error::NotPositiveDefinite(cause)) if cause.contains("or singular") => {
            Error::NotPositiveDefinite(format!("{cause}. {REMEDY}; {EXACT_DATA}"))
        }
        (None, Error::Convergence(cause)) if matrix.null.is_some() && !cause.contains("null_space") => {
            Error::Convergence(format!("{cause}. It may be that null_space lacks a vector"))
        }
        (None, Error::Convergence(cause)) if matrix.null.is_none() && cause.contains("cycles a draw") => {
            Error::Convergence(format!("{cause}. It may also be singular. {REMEDY}"))
        }
        (None, error) => error,
    }
}
