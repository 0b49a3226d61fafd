//! Seeded test matrices.

use std::sync::Arc;

use faer::Mat;
use faer::linalg::solvers::DenseSolveCore;
use splitgauss::sparse::Symmetric;
use splitgauss::{Csr, Seed, Stream};

pub fn uniforms(seed: u64) -> impl FnMut() -> f64 {
    let (stream, mut count) = (Stream::from(Seed(seed)), 0);
    move || {
        count += 1;
        stream.uniform(count)
    }
}

pub fn laplacian(n: usize, edges: impl IntoIterator<Item = (usize, usize, f64)>, ridge: f64) -> Csr {
    let entries = edges.into_iter().flat_map(|(i, j, w)| [(i, i, w), (j, j, w), (i, j, -w), (j, i, -w)]);
    Csr::from_entries((n, n), entries.chain((0..n).map(|i| (i, i, ridge)))).unwrap()
}

/// A lattice with uneven edges, plus `ridge` times the identity.
pub fn lattice(shape: &[usize], ridge: f64, seed: u64) -> Csr {
    let (n, mut uniform, mut stride, mut edges) = (shape.iter().product(), uniforms(seed), 1, Vec::new());
    for &side in shape {
        edges.extend((0..n).filter(|i| i / stride % side + 1 < side).map(|i| (i, i + stride, 0.5 + uniform())));
        stride *= side;
    }
    laplacian(n, edges, ridge)
}

/// The square of a lattice, with every `every`-th node observed precisely.
pub fn matern(shape: &[usize], ridge: f64, every: usize) -> Csr {
    let root = lattice(shape, ridge, 3);
    let observed: Vec<f64> = (0..root.rows()).map(|i| if i % every == 0 { 50.0 } else { 0.0 }).collect();
    root.multiply(&root).add(1.0, &Csr::from_diagonal(&observed), 1.0)
}

pub fn shuffled(matrix: &Csr, seed: u64) -> Csr {
    let (n, mut uniform) = (matrix.rows(), uniforms(seed));
    let mut places: Vec<usize> = (0..n).collect();
    (1..n).rev().for_each(|i| places.swap(i, (uniform() * (i + 1) as f64) as usize));
    Csr::from_entries((n, n), matrix.triplets().map(|(i, j, value)| (places[i], places[j], value))).unwrap()
}

pub fn checked(matrix: Csr) -> Arc<Symmetric> {
    Arc::new(Symmetric::new(matrix, None).unwrap())
}

pub fn dense(matrix: &Csr) -> Mat<f64> {
    Mat::from_fn(matrix.rows(), matrix.cols(), |i, j| matrix.get(i, j))
}

pub fn inverse(matrix: &Mat<f64>) -> Mat<f64> {
    matrix.partial_piv_lu().inverse()
}

/// The largest difference, relative to the largest entry of `expected`.
pub fn gap(found: &Mat<f64>, expected: &Mat<f64>) -> f64 {
    (found - expected).norm_max() / expected.norm_max()
}
