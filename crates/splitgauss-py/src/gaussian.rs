use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1, PyReadwriteArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use splitgauss::gaussian::{Builder, Plan};
use splitgauss::iterate::Chebyshev;
use splitgauss::sparse::Symmetric;
use splitgauss::{Error, Stream, Triangle};

use crate::arrays::{Doubles, Matrix, Vector, to_scipy, to_vec};
use crate::errors::{exception, released};
use crate::observer::runtime;

#[pyclass(frozen, module = "splitgauss._core")]
pub struct Options(pub splitgauss::Options);

#[pymethods]
impl Options {
    #[new]
    fn new(
        method: &str,
        tol: f64,
        expected_draws: u64,
        max_cycles: Option<usize>,
        threads: Option<usize>,
        device: &str,
        display: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let defaults = splitgauss::Options::default();
        if device != defaults.backend.name() {
            return Err(exception(Error::Device(format!("this build has no device {device:?}, only \"cpu\""))));
        }
        let (method, max_cycles) = (method.parse().map_err(exception)?, max_cycles.unwrap_or(defaults.max_cycles));
        Ok(Self(splitgauss::Options {
            method,
            tol,
            expected_draws,
            max_cycles,
            runtime: runtime(threads, display),
            ..defaults
        }))
    }
}

/// What `Gaussian.plan` returns, with `analysed` converted.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct StoredPlan<'py> {
    method: String,
    lower: f64,
    cycles: usize,
    rounding: f64,
    fingerprint: u64,
    analysed: Option<Matrix<'py>>,
    mean: Doubles<'py>,
}

impl StoredPlan<'_> {
    fn add_to(self, builder: Builder, options: &splitgauss::Options) -> PyResult<Builder> {
        let Self { method, lower, cycles, rounding, fingerprint, analysed, mean } = self;
        let analysed = analysed.map(|matrix| matrix.to_csr(&options.runtime)).transpose()?;
        let check =
            |matrix| released(mean.py(), || options.runtime.run(|_| Symmetric::new(matrix, None).map(Arc::new)));
        let (method, analysed) = (method.parse().map_err(exception)?, analysed.map(check).transpose()?);
        Ok(builder.plan(
            Plan { method, run: Chebyshev { lower, cycles }, rounding, fingerprint, analysed },
            mean.as_slice()?.to_vec(),
        ))
    }
}

#[pyclass(frozen, module = "splitgauss._core")]
pub struct Gaussian(pub splitgauss::Gaussian);

impl Gaussian {
    fn build(
        py: Python,
        builder: Builder,
        triangle: Option<&str>,
        mean: Option<Doubles>,
        shift: Option<Doubles>,
    ) -> PyResult<Self> {
        let triangle = triangle.map(str::parse::<Triangle>).transpose().map_err(exception)?;
        let builder = builder.triangle(triangle).mean(to_vec(mean)?).shift(to_vec(shift)?);
        released(py, || builder.build_lazily()).map(Self)
    }
}

#[pymethods]
impl Gaussian {
    #[new]
    fn new(
        py: Python,
        precision: Matrix,
        triangle: Option<&str>,
        mean: Option<Doubles>,
        shift: Option<Doubles>,
        options: &Options,
        plan: Option<StoredPlan>,
    ) -> PyResult<Self> {
        let mut builder =
            splitgauss::Gaussian::builder(precision.to_csr(&options.0.runtime)?).options(options.0.clone());
        if let Some(plan) = plan {
            builder = plan.add_to(builder, &options.0)?;
        }
        Self::build(py, builder, triangle, mean, shift)
    }

    fn update(
        &self,
        py: Python,
        precision: Option<Matrix>,
        triangle: Option<&str>,
        mean: Option<Doubles>,
        shift: Option<Doubles>,
    ) -> PyResult<Self> {
        let mut builder = self.0.update();
        if let Some(precision) = precision {
            builder = builder.precision(precision.to_csr(&self.0.options().runtime)?);
        }
        Self::build(py, builder, triangle, mean, shift)
    }

    fn size(&self) -> usize {
        self.0.size()
    }

    fn precision<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_scipy(py, self.0.precision())
    }

    fn shift<'py>(&self, py: Python<'py>) -> Option<Vector<'py>> {
        self.0.shift().map(|shift| PyArray1::from_slice(py, shift))
    }

    fn known_mean<'py>(&self, py: Python<'py>) -> Option<Vector<'py>> {
        self.0.known_mean().map(|mean| PyArray1::from_slice(py, mean))
    }

    fn prepare(&self, py: Python) -> PyResult<()> {
        released(py, || self.0.prepare())
    }

    fn mean<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py>> {
        Ok(PyArray1::from_slice(py, released(py, || self.0.mean())?))
    }

    fn solve<'py>(&self, py: Python<'py>, rhs: Doubles) -> PyResult<Vector<'py>> {
        let rhs = rhs.as_slice()?;
        Ok(released(py, || self.0.solve(rhs))?.into_pyarray(py))
    }

    fn sample<'py>(&self, py: Python<'py>, count: usize, key: u64, start: u64) -> PyResult<Vector<'py>> {
        let draws = released(py, || {
            let mut draws = self.0.room_for(count)?;
            self.0.sample_into(&mut draws, Stream::from_key(key), start).map(|()| draws)
        });
        Ok(draws?.into_pyarray(py))
    }

    fn sample_into(&self, py: Python, mut out: PyReadwriteArray1<f64>, key: u64, start: u64) -> PyResult<()> {
        let out = out.as_slice_mut()?;
        released(py, || self.0.sample_into(out, Stream::from_key(key), start))
    }

    fn step<'py>(&self, py: Python<'py>, x: Doubles, key: u64) -> PyResult<Vector<'py>> {
        let x = x.as_slice()?;
        Ok(released(py, || self.0.step(x, Stream::from_key(key)))?.into_pyarray(py))
    }

    /// The fields of a `splitgauss.Report`.
    fn report<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (report, fields) = (released(py, || self.0.report())?, PyDict::new(py));
        fields.set_item("method", report.method.to_string())?;
        fields.set_item("cycles", report.cycles)?;
        fields.set_item("spectrum", report.spectrum)?;
        fields.set_item("covariance_error", report.covariance_error)?;
        fields.set_item("rounding", report.rounding)?;
        fields.set_item("levels", report.levels.iter().map(|level| level.rows).collect::<Vec<_>>())?;
        fields.set_item("work", report.work())?;
        fields.set_item("table", report.to_string())?;
        Ok(fields)
    }

    /// The frozen plan, if there is one yet.
    fn plan<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let (Some(plan), fields) = (self.0.plan(), PyDict::new(py)) else {
            return Ok(None);
        };
        fields.set_item("method", plan.method.to_string())?;
        fields.set_item("lower", plan.run.lower)?;
        fields.set_item("cycles", plan.run.cycles)?;
        fields.set_item("rounding", plan.rounding)?;
        fields.set_item("fingerprint", plan.fingerprint)?;
        fields.set_item("analysed", plan.analysed.as_ref().map(|matrix| to_scipy(py, matrix)).transpose()?)?;
        fields.set_item("mean", self.known_mean(py))?;
        Ok(Some(fields))
    }
}
