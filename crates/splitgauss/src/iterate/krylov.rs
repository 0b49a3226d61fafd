//! Arnoldi's process in the inner product of A, for one vector: the eigenvalues of an iteration that
//! is not symmetric, and functions of one that is.

use faer::Mat;

use super::eigen::{Map, general_eigenvalues, symmetric_eigen};
use super::spectrum::{BREAKDOWN, not_definite};
use crate::Result;
use crate::backend::{Block, Lease, Scratch};
use crate::splitting::Operator;

/// An A-orthonormal basis of span(x, Tx, T²x, …), and T in that basis.
pub struct Krylov<'a> {
    operator: &'a dyn Operator,
    scratch: &'a Scratch<'a>,
    /// Each vector, and its product with A.
    basis: Vec<(Lease<'a>, Lease<'a>)>,
    /// The columns of the Hessenberg matrix.
    columns: Vec<Vec<f64>>,
    /// The A-norm of x.
    length: f64,
}

impl<'a> Krylov<'a> {
    /// Starts from the one column `x`.
    pub fn new(operator: &'a dyn Operator, x: Lease<'a>, scratch: &'a Scratch) -> Result<Self> {
        let mut krylov = Self { operator, scratch, basis: Vec::new(), columns: Vec::new(), length: 0.0 };
        krylov.length = krylov.append(x, 0.0)?;
        Ok(krylov)
    }

    /// Normalises and keeps a vector unless its norm, which is returned, is at most `floor`.
    fn append(&mut self, mut vector: Lease<'a>, floor: f64) -> Result<f64> {
        let mut product = self.scratch.like(&vector)?;
        self.operator.apply(&vector, &mut product, self.scratch)?;
        let squared = vector.dot(&product)[0];
        if !(squared >= -floor * floor) {
            return Err(not_definite());
        }
        let norm = squared.max(0.0).sqrt();
        if norm > floor {
            vector.combine(Some(norm.recip().into()), &[]);
            product.combine(Some(norm.recip().into()), &[]);
            self.basis.push((vector, product));
        }
        Ok(norm)
    }

    /// The steps taken.
    pub fn steps(&self) -> usize {
        self.columns.len()
    }

    /// Whether the basis spans an invariant subspace, so that more steps would add nothing.
    pub fn is_complete(&self) -> bool {
        self.basis.len() == self.columns.len()
    }

    /// Takes up to `steps` more steps of the map T.
    pub fn extend(&mut self, map: Map, steps: usize) -> Result<()> {
        for _ in 0..steps {
            let Some((last, _)) = self.basis.get(self.columns.len()) else { break };
            let (mut next, mut column) = (self.scratch.like(last)?, vec![0.0; self.basis.len()]);
            map(last, &mut next)?;
            // Orthogonalising twice is enough (Kahan and Parlett).
            for _ in 0..2 {
                for ((vector, product), entry) in self.basis.iter().zip(&mut column) {
                    let share = next.dot(product)[0];
                    next.update(1.0, -share, vector);
                    *entry += share;
                }
            }
            let size = column.iter().map(|entry| entry * entry).sum::<f64>().sqrt();
            column.push(self.append(next, BREAKDOWN * size)?);
            self.columns.push(column);
        }
        Ok(())
    }

    fn hessenberg(&self) -> Mat<f64> {
        Mat::from_fn(self.steps(), self.steps(), |i, j| self.columns[j].get(i).copied().unwrap_or(0.0))
    }

    /// The largest modulus of a Ritz value.
    pub fn radius(&self) -> Result<f64> {
        if self.columns.is_empty() {
            return Ok(0.0);
        }
        Ok(general_eigenvalues(&self.hessenberg())?.iter().fold(0.0, |most, value| value.re.hypot(value.im).max(most)))
    }

    /// The coordinates of f(T) x, for a T that is self-adjoint.
    pub fn coordinates(&self, f: &dyn Fn(f64) -> f64) -> Result<Vec<f64>> {
        if self.columns.is_empty() {
            return Ok(Vec::new());
        }
        let (values, vectors) = symmetric_eigen(&self.hessenberg())?;
        let weights: Vec<f64> = values.iter().enumerate().map(|(k, &t)| self.length * f(t) * vectors[(0, k)]).collect();
        Ok((0..values.len()).map(|i| weights.iter().enumerate().map(|(k, w)| w * vectors[(i, k)]).sum()).collect())
    }

    /// `out` ← the vector with these coordinates.
    pub fn assemble(&self, coordinates: &[f64], out: &mut Block) {
        let terms: Vec<_> = coordinates.iter().zip(&self.basis).map(|(&c, basis)| (c.into(), &*basis.0)).collect();
        out.assign(&terms);
    }
}
