//! The objects of `splitgauss.splittings` as the library's descriptions, and solves by them.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use splitgauss::sparse::Symmetric;
use splitgauss::splitting::{Blocks, Custom, Relaxation};
use splitgauss::{Acceleration, Scheme, Solver, Triangle};

use crate::arrays::{Doubles, Matrix, Vector};
use crate::callback::vector_from;
use crate::errors::{InputError, exception, released_sized};
use crate::observer::runtime;

/// What the `_describe` method of a splitting or a kernel returns.
pub struct Description<'py>(Bound<'py, PyDict>);

impl<'py> Description<'py> {
    /// The description of `object`, which must derive from the class `base` of the package's `module`.
    pub fn of(object: &Bound<'py, PyAny>, module: &str, base: &str) -> PyResult<Self> {
        if !object.is_instance(&object.py().import(format!("splitgauss.{module}"))?.getattr(base)?)? {
            return Err(InputError::new_err(format!("expected an object from splitgauss.{module}, not {object:?}")));
        }
        Ok(Self(object.call_method0("_describe")?.extract()?))
    }

    /// A field, unless it is absent or `None`.
    pub fn get<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<Option<T>> {
        self.0
            .get_item(name)?
            .filter(|value| !value.is_none())
            .map(|value| value.extract().map_err(Into::into))
            .transpose()
    }

    /// A field that must be there.
    pub fn need<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<T> {
        self.get(name)?.ok_or_else(|| InputError::new_err(format!("{name} cannot be None")))
    }

    fn relaxation(&self) -> PyResult<Relaxation> {
        let (size, labels, groups) = (self.get("size")?, self.get("labels")?, self.get("groups")?);
        let blocks = size.map(Blocks::Size).or(labels.map(Blocks::Labels)).or(groups.map(Blocks::Groups));
        Ok(Relaxation { omega: self.get("omega")?, blocks, tuned_order: self.need("tuned")? })
    }

    fn custom(&self) -> PyResult<Custom> {
        let solve: Py<PyAny> = self.need("solve")?;
        let custom = Custom::new(move |r| vector_from(|py| solve.bind(py).call1((PyArray1::from_slice(py, r),))));
        Ok(match self.get::<Py<PyAny>>("noise")? {
            Some(noise) => custom.with_noise(move |seed| vector_from(|py| noise.bind(py).call1((seed,)))),
            None => custom,
        })
    }
}

/// The description of a `splitgauss.splittings.Splitting`.
pub fn scheme(splitting: &Bound<PyAny>) -> PyResult<Scheme> {
    let fields = Description::of(splitting, "splittings", "Splitting")?;
    Ok(match fields.need::<String>("kind")?.as_str() {
        "Richardson" => Scheme::Richardson { omega: fields.get("omega")? },
        "Jacobi" => Scheme::Jacobi(fields.relaxation()?),
        "SOR" => Scheme::Sor(fields.relaxation()?),
        "SSOR" => Scheme::Ssor(fields.relaxation()?),
        "Multigrid" => Scheme::Multigrid,
        "Cholesky" => Scheme::Cholesky,
        "Chebyshev" => {
            Scheme::Chebyshev { inner: scheme(&fields.need("inner")?)?.into(), degree: fields.get("degree")? }
        }
        "Custom" => Scheme::Custom(fields.custom()?),
        other => return Err(InputError::new_err(format!("{other} is no splitting; give your own M to Custom"))),
    })
}

#[pyfunction]
pub fn check_splitting(splitting: &Bound<PyAny>) -> PyResult<()> {
    scheme(splitting)?.check().map_err(exception)
}

/// The solution, the residuals and ω.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they are those of `splitgauss.solve`")]
pub fn solve<'py>(
    matrix: Matrix<'py>,
    triangle: Option<&str>,
    rhs: Doubles<'py>,
    splitting: &Bound<'py, PyAny>,
    acceleration: Option<&str>,
    rtol: f64,
    max_iterations: Option<usize>,
    threads: Option<usize>,
    device: &str,
    display: Option<Py<PyAny>>,
) -> PyResult<(Vector<'py>, Vector<'py>, Option<f64>)> {
    let acceleration = match acceleration {
        None => Acceleration::None,
        Some("chebyshev") => Acceleration::Chebyshev,
        Some("cg") => Acceleration::ConjugateGradients,
        Some(other) => {
            return Err(InputError::new_err(format!(
                "acceleration must be \"cg\", \"chebyshev\" or None, not {other:?}"
            )));
        }
    };
    let (py, defaults) = (splitting.py(), Solver::new(scheme(splitting)?));
    let max_iterations = max_iterations.unwrap_or(defaults.max_iterations);
    let (runtime, backend) = (runtime(threads, display), splitgauss_gpu::open(device).map_err(exception)?);
    let solver = Solver { acceleration, rtol, max_iterations, runtime, backend, ..defaults };
    let triangle = triangle.map(str::parse::<Triangle>).transpose().map_err(exception)?;
    let (matrix, rhs) = (matrix.to_csr(&solver.runtime)?, rhs.as_slice()?);
    let solution = released_sized(py, Some(matrix.nnz()), || {
        solver.solve(&Arc::new(solver.runtime.run(|_| Symmetric::new(matrix, triangle))?), rhs)
    })?;
    Ok((solution.x.into_pyarray(py), solution.residuals.into_pyarray(py), solution.scheme.omega()))
}
