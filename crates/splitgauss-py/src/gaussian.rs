use numpy::{IntoPyArray, PyArray1, PyReadwriteArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use splitgauss::gaussian::{Builder, Design};
use splitgauss::{Stream, SummarySpec};

use crate::arrays::{Doubles, Matrix, Vector, to_scipy};
use crate::description::{self, Description};
use crate::errors::{exception, released, released_sized};
use crate::observer::runtime;
use crate::operator::Map;
use crate::summary::{Columns, Estimator, columns};

#[pyclass(frozen, module = "splitgauss._core")]
pub struct Options(pub splitgauss::Options);

#[pymethods]
impl Options {
    #[new]
    fn new(
        method: &Bound<PyAny>,
        tol: f64,
        expected_draws: u64,
        max_cycles: Option<usize>,
        threads: Option<usize>,
        device: &str,
        display: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let defaults = splitgauss::Options::default();
        let (max_cycles, runtime) = (max_cycles.unwrap_or(defaults.max_cycles), runtime(threads, display));
        let options = splitgauss::Options { tol, expected_draws, max_cycles, runtime, ..defaults };
        let options = match method.extract::<String>() {
            Ok(name) => splitgauss::Options { method: name.parse().map_err(exception)?, ..options },
            Err(_) => options.with_splitting(crate::splittings::scheme(method)?),
        };
        splitgauss_gpu::open(device).and_then(|backend| options.on(backend)).map(Self).map_err(exception)
    }
}

#[pyclass(frozen, module = "splitgauss._core")]
pub struct Gaussian(pub splitgauss::Gaussian);

impl Gaussian {
    fn design(&self, of: Option<Map>) -> PyResult<Option<Design>> {
        of.map(|map| map.into_design(&self.0.options().runtime)).transpose()
    }

    /// The size of a job on `numbers` numbers, where the precision is one matrix.
    fn entries(&self, numbers: usize) -> Option<usize> {
        self.0.precision().matrix().ok().map(|matrix| matrix.nnz().saturating_add(numbers))
    }
}

#[pymethods]
impl Gaussian {
    #[new]
    fn new(py: Python, description: Description, options: &Options) -> PyResult<Self> {
        description.build(py, Builder::default().options(options.0.clone()), &options.0.runtime).map(Self)
    }

    fn update(&self, py: Python, description: Description, options: Option<&Options>) -> PyResult<Self> {
        let options = options.map_or(self.0.options(), |options| &options.0);
        description.build(py, self.0.update().options(options.clone()), &options.runtime).map(Self)
    }

    fn constrain(&self, py: Python, rows: Matrix, values: Doubles) -> PyResult<Self> {
        let (rows, values) = (rows.to_csr(&self.0.options().runtime)?, values.as_slice()?);
        released_sized(py, self.entries(rows.nnz()), || self.0.constrain(rows, values)).map(Self)
    }

    fn observe(&self, py: Python, design: Map, y: Doubles, noise_sd: Doubles) -> PyResult<Self> {
        let (design, y, noise_sd) =
            (design.into_design(&self.0.options().runtime)?, y.as_slice()?, noise_sd.as_slice()?);
        let entries = if let Design::Sparse(rows) = &design { self.entries(rows.nnz()) } else { None };
        released_sized(py, entries, || self.0.observe(design, y, noise_sd)).map(Self)
    }

    fn size(&self) -> usize {
        self.0.size()
    }

    fn dimension(&self) -> usize {
        self.0.dimension()
    }

    fn is_on_host(&self) -> bool {
        self.0.options().backend.is_host()
    }

    fn has_root(&self) -> bool {
        self.0.root().is_some()
    }

    /// Whether it came from a prior whose root may still serve.
    fn follows_root(&self) -> bool {
        self.0.observed_since_root().is_some()
    }

    /// The precision's entries, if they can be written out.
    fn precision<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let entries = released(py, || self.0.options().runtime.run(|_| Ok(self.0.precision().entries())))?;
        entries.map(|matrix| to_scipy(py, &matrix)).transpose()
    }

    fn apply_precision<'py>(&self, py: Python<'py>, x: Doubles) -> PyResult<Vector<'py>> {
        let x = x.as_slice()?;
        Ok(released(py, || self.0.options().runtime.run(|_| self.0.precision().apply(x)))?.into_pyarray(py))
    }

    fn null_space<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        released(py, || self.0.null_space())?.map(|columns| to_scipy(py, &columns)).transpose()
    }

    fn fields<'py>(&self, py: Python<'py>, covariance: bool) -> PyResult<Bound<'py, PyDict>> {
        description::fields(py, &self.0, covariance)
    }

    fn logdet(&self, py: Python) -> PyResult<(f64, f64)> {
        released_sized(py, self.entries(0), || self.0.logdet()).map(|estimate| (estimate.value, estimate.error))
    }

    fn logpdf<'py>(&self, py: Python<'py>, x: Doubles) -> PyResult<Vector<'py>> {
        let x = x.as_slice()?;
        Ok(released_sized(py, self.entries(x.len()), || self.0.logpdf(x))?.into_pyarray(py))
    }

    fn exact_summary<'py>(&self, py: Python<'py>, of: Option<Map>, draws: u64) -> PyResult<Option<Columns<'py>>> {
        let spec = SummarySpec { of: self.design(of)?, ..SummarySpec::new(draws, Stream::from_key(0)) };
        let entries = self.entries(0).filter(|_| spec.of.is_none());
        Ok(released_sized(py, entries, || self.0.exact_summary(&spec))?.map(|summary| columns(py, summary)))
    }

    fn estimator(&self, py: Python, of: Option<Map>) -> PyResult<Estimator> {
        let of = self.design(of)?;
        released(py, || self.0.estimator(of)).map(Estimator)
    }

    fn prepare(&self, py: Python) -> PyResult<()> {
        released_sized(py, self.entries(0), || self.0.prepare())
    }

    fn mean<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py>> {
        Ok(PyArray1::from_slice(py, released_sized(py, self.entries(0), || self.0.mean())?))
    }

    fn solve<'py>(&self, py: Python<'py>, rhs: Doubles) -> PyResult<Vector<'py>> {
        let rhs = rhs.as_slice()?;
        Ok(released_sized(py, self.entries(rhs.len()), || self.0.solve(rhs))?.into_pyarray(py))
    }

    fn sample<'py>(&self, py: Python<'py>, count: usize, key: u64, start: u64) -> PyResult<Vector<'py>> {
        let draws = released_sized(py, self.entries(count.saturating_mul(self.0.size())), || {
            let mut draws = self.0.room_for(count)?;
            self.0.sample_into(&mut draws, Stream::from_key(key), start).map(|()| draws)
        });
        Ok(draws?.into_pyarray(py))
    }

    fn sample_into(&self, py: Python, mut out: PyReadwriteArray1<f64>, key: u64, start: u64) -> PyResult<()> {
        let out = out.as_slice_mut()?;
        released_sized(py, self.entries(out.len()), || self.0.sample_into(out, Stream::from_key(key), start))
    }

    fn step<'py>(&self, py: Python<'py>, x: Doubles, key: u64) -> PyResult<Vector<'py>> {
        let x = x.as_slice()?;
        Ok(released_sized(py, self.entries(x.len()), || self.0.step(x, Stream::from_key(key)))?.into_pyarray(py))
    }

    /// The fields of a `splitgauss.Report`.
    fn report<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (report, fields) = (released_sized(py, self.entries(0), || self.0.report())?, PyDict::new(py));
        fields.set_item("method", report.name())?;
        fields.set_item("cycles", report.cycles)?;
        fields.set_item("spectrum", report.spectrum)?;
        fields.set_item("covariance_error", report.covariance_error)?;
        fields.set_item("rounding", report.rounding)?;
        fields.set_item("levels", report.levels.iter().map(|level| level.rows).collect::<Vec<_>>())?;
        fields.set_item("work", report.work())?;
        fields.set_item("table", report.to_string())?;
        Ok(fields)
    }
}
