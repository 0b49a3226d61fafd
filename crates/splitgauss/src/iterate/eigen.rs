//! Eigenvalues of small dense matrices, and of tridiagonal ones.

use faer::{Mat, Side, c64};

use crate::backend::{Block, Scratch};
use crate::sparse::Order;
use crate::splitting::Operator;
use crate::{Error, Result};

/// A linear map on blocks.
pub(super) type Map<'a> = &'a dyn Fn(&Block, &mut Block) -> Result<()>;

/// All the eigenvalues of `map`. The diagonal of `a` balances it, in case the unknowns have mixed units.
pub(super) fn dense_eigenvalues(a: &dyn Operator, n: usize, map: Map, scratch: &Scratch) -> Result<Vec<c64>> {
    let read = |map: Map| -> Result<Vec<f64>> {
        let mut columns: Vec<f64> = (0..n * n).map(|at| f64::from(at % (n + 1) == 0)).collect();
        for columns in columns.chunks_mut(n * scratch.backend().width_for(n)) {
            let units = scratch.upload(n, columns, &Order::NATURAL, None)?;
            let mut out = scratch.like(&units)?;
            map(&units, &mut out)?;
            out.download(0, columns, &Order::NATURAL, None);
        }
        Ok(columns)
    };
    let (entries, precision) = (read(map)?, read(&|x, out| a.apply(x, out, scratch))?);
    let unit = |i: usize| Some(precision[i * (n + 1)]).filter(|&entry| entry > 0.0).map_or(1.0, f64::sqrt);
    let balanced = Mat::from_fn(n, n, |i, j| entries[j * n + i] * unit(i) / unit(j));
    // With a diagonal V one of these is symmetric, which is several times faster.
    for matrix in [balanced.as_ref(), faer::MatRef::from_column_major_slice(&entries, n, n)] {
        let is_mirrored =
            |i: usize, j: usize| (matrix[(i, j)] - matrix[(j, i)]).abs() <= 8.0 * f64::EPSILON * matrix[(i, j)].abs();
        if (0..n).all(|i| (0..=i).all(|j| is_mirrored(i, j))) {
            let values = matrix.self_adjoint_eigenvalues(Side::Lower).map_err(|_| no_eigenvalues())?;
            return Ok(values.into_iter().map(|value| c64::new(value, 0.0)).collect());
        }
    }
    general_eigenvalues(&balanced)
}

pub(super) fn general_eigenvalues(matrix: &Mat<f64>) -> Result<Vec<c64>> {
    matrix.is_all_finite().then(|| matrix.eigenvalues().ok()).flatten().ok_or_else(no_eigenvalues)
}

/// The eigenvalues and eigenvectors of the symmetric matrix whose lower half this is.
pub(super) fn symmetric_eigen(matrix: &Mat<f64>) -> Result<(Vec<f64>, Mat<f64>)> {
    let eigen = matrix.self_adjoint_eigen(Side::Lower).map_err(|_| no_eigenvalues())?;
    Ok((eigen.S().column_vector().iter().copied().collect(), eigen.U().to_owned()))
}

fn no_eigenvalues() -> Error {
    Error::Convergence("the eigenvalues of the iteration could not be found".into())
}

/// Eigenvalue number `index`, from the least, of the tridiagonal matrix with rows (αₖ, βₖ₊₁), by Sturm's count.
pub(super) fn eigenvalue(steps: &[(f64, f64)], index: usize) -> f64 {
    let count_under = |t: f64| {
        let (mut pivot, mut beta, mut count) = (1.0, 0.0, 0);
        for &(alpha, next) in steps {
            pivot = alpha - t - beta / pivot * beta;
            pivot = if pivot == 0.0 { f64::MIN_POSITIVE } else { pivot };
            (beta, count) = (next, count + usize::from(pivot < 0.0));
        }
        count
    };
    let bound = steps.iter().fold(0.0, |most, step| (step.0.abs() + 4.0 * step.1).max(most)) * 2.0;
    let (mut low, mut high) = (-bound, bound);
    for _ in 0..64 {
        let middle = 0.5 * (low + high);
        if count_under(middle) > index { high = middle } else { low = middle }
    }
    0.5 * (low + high)
}
