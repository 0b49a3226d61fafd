//! The builders of priors.

use pyo3::prelude::*;
use splitgauss::Method;
use splitgauss::iterate::{Chebyshev, Langevin};
use splitgauss::model::{self, Anisotropy};

use crate::arrays::Matrix;
use crate::domains::Domain;
use crate::errors::released_sized;
use crate::gaussian::{Gaussian, Options};

#[pyfunction]
fn random_walk(py: Python, n: usize, order: usize, cyclic: bool, sd: f64, options: &Options) -> PyResult<Gaussian> {
    released_sized(py, n.checked_mul(3), || model::random_walk(n, order, cyclic, sd, &options.0)).map(Gaussian)
}

#[pyfunction]
fn ar1(py: Python, n: usize, rho: f64, sd: f64, options: &Options) -> PyResult<Gaussian> {
    released_sized(py, n.checked_mul(3), || model::ar1(n, rho, sd, &options.0)).map(Gaussian)
}

#[pyfunction]
fn car(py: Python, graph: Matrix, alpha: f64, tau: f64, options: &Options) -> PyResult<Gaussian> {
    let weights = graph.to_csr(&options.0.runtime)?;
    released_sized(py, Some(weights.nnz() + weights.rows()), || model::car(weights, alpha, tau, &options.0))
        .map(Gaussian)
}

#[pyfunction]
fn icar(py: Python, graph: Matrix, sd: f64, scaled: bool, options: &Options) -> PyResult<Gaussian> {
    let weights = graph.to_csr(&options.0.runtime)?;
    released_sized(py, Some(weights.nnz() + weights.rows()), || model::icar(weights, sd, scaled, &options.0))
        .map(Gaussian)
}

/// `ranges` holds one range, or one for each axis. `anisotropy` is a matrix's side and its entries.
#[pyfunction]
fn matern(
    py: Python,
    domain: &Domain,
    ranges: Vec<f64>,
    sd: f64,
    alpha: usize,
    anisotropy: Option<(usize, Vec<f64>)>,
    options: &Options,
) -> PyResult<Gaussian> {
    let field = released_sized(py, domain.get().size().checked_mul(13), || {
        let given = anisotropy.map_or(Ok(Anisotropy::NONE), |(axes, matrix)| Anisotropy::new(axes, &matrix))?;
        let (range, anisotropy) =
            if let [range] = ranges[..] { (range, given) } else { (1.0, given.stretched(&ranges)?) };
        model::matern(domain.get(), range, sd, alpha, &anisotropy, &options.0)
    });
    field.map(Gaussian)
}

#[pyfunction]
fn kron(py: Python, time: &Gaussian, space: &Gaussian, options: &Options) -> PyResult<Gaussian> {
    released_sized(py, entries(&time.0).checked_mul(entries(&space.0)), || model::kron(&time.0, &space.0, &options.0))
        .map(Gaussian)
}

#[pyfunction]
fn stack(py: Python, parts: Vec<Py<Gaussian>>, options: &Options) -> PyResult<Gaussian> {
    let parts: Vec<_> = parts.iter().map(|part| &part.get().0).collect();
    released_sized(py, parts.iter().try_fold(0usize, |sum, part| sum.checked_add(entries(part))), || {
        model::stack(&parts, &options.0)
    })
    .map(Gaussian)
}

/// The entries of a part's precision. One that must first be solved for its mean counts as past all bounds.
fn entries(part: &splitgauss::Gaussian) -> usize {
    part.precision().matrix().ok().filter(|_| part.shift().is_none()).map_or(usize::MAX, |matrix| matrix.nnz())
}

/// The share by which a draw that stopped after each of `counts` cycles could leave a variance wrong.
#[pyfunction]
fn truncations(method: &str, spectrum: (f64, f64), counts: Vec<usize>) -> Vec<f64> {
    let ((lower, upper), is_langevin) = (spectrum, method.parse() == Ok(Method::Langevin));
    let after = |cycles| match cycles {
        0 => 1.0,
        steps if is_langevin => Langevin { lower, upper, steps }.truncation().min(1.0),
        _ => Chebyshev { lower, cycles }.truncation(),
    };
    counts.into_iter().map(after).collect()
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Domain>()?;
    module.add_function(wrap_pyfunction!(random_walk, module)?)?;
    module.add_function(wrap_pyfunction!(truncations, module)?)?;
    module.add_function(wrap_pyfunction!(ar1, module)?)?;
    module.add_function(wrap_pyfunction!(car, module)?)?;
    module.add_function(wrap_pyfunction!(icar, module)?)?;
    module.add_function(wrap_pyfunction!(matern, module)?)?;
    module.add_function(wrap_pyfunction!(kron, module)?)?;
    module.add_function(wrap_pyfunction!(stack, module)?)
}
