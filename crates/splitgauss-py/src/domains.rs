//! Grids and meshes.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use splitgauss::model::{self, Anisotropy, Grid, Mesh, Points};
use splitgauss::{Csr, Result};

use crate::arrays::{Doubles, Vector, into_scipy};
use crate::errors::{exception, released, released_sized};
use crate::observer::runtime;

/// A `splitgauss._domains.Coordinates`: the number of axes, and the points end to end.
#[derive(FromPyObject)]
struct Coordinates<'py>(usize, Doubles<'py>);

impl Coordinates<'_> {
    /// Runs a `job` that touches about `others` numbers beside the points, if that is known.
    fn with_points<T: Send>(&self, others: Option<usize>, job: impl FnOnce(Points) -> Result<T> + Send) -> PyResult<T> {
        let (axes, coordinates) = (self.0, self.1.as_slice()?);
        released_sized(self.1.py(), others.map(|others| others + 4 * coordinates.len()), || {
            job(Points::new(axes, coordinates)?)
        })
    }
}

enum Kind {
    Grid(Grid),
    Mesh(Arc<Mesh>),
}

#[pyclass(frozen, module = "splitgauss._core")]
pub struct Domain(Kind);

impl Domain {
    pub fn get(&self) -> &dyn model::Domain {
        match &self.0 {
            Kind::Grid(grid) => grid,
            Kind::Mesh(mesh) => &**mesh,
        }
    }

    pub fn shared(&self) -> Arc<dyn model::Domain> {
        match &self.0 {
            Kind::Grid(grid) => Arc::new(grid.clone()),
            Kind::Mesh(mesh) => mesh.clone(),
        }
    }

    fn of_mesh(mesh: Mesh) -> Self {
        Self(Kind::Mesh(Arc::new(mesh)))
    }
}

#[pymethods]
impl Domain {
    #[staticmethod]
    fn grid(shape: Vec<usize>, spacing: Vec<f64>, origin: Vec<f64>) -> PyResult<Self> {
        Ok(Self(Kind::Grid(Grid::new(&shape, &spacing, &origin).map_err(exception)?)))
    }

    #[staticmethod]
    fn grid_around(points: Coordinates, spacing: Vec<f64>, margin: f64) -> PyResult<Self> {
        Ok(Self(Kind::Grid(points.with_points(Some(0), |points| Grid::around(points, &spacing, margin))?)))
    }

    #[staticmethod]
    fn mesh(vertices: Coordinates, corners: usize, cells: PyReadonlyArray1<i64>) -> PyResult<Self> {
        let cells = cells.as_slice()?;
        vertices
            .with_points(Some(cells.len()), |vertices| Mesh::new(vertices, corners, cells, &runtime(None, None)))
            .map(Self::of_mesh)
    }

    #[staticmethod]
    fn mesh_around(points: Coordinates, max_edge: f64, margin: f64) -> PyResult<Self> {
        points
            .with_points(None, |points| Mesh::around(points, max_edge, margin, &runtime(None, None)))
            .map(Self::of_mesh)
    }

    /// The number of nodes, the dimension, and the number of axes.
    fn sizes(&self) -> (usize, usize, usize) {
        (self.get().size(), self.get().dimension(), self.get().axes())
    }

    /// A grid's shape, spacing and origin.
    fn layout(&self) -> (&[usize], &[f64], &[f64]) {
        match &self.0 {
            Kind::Grid(grid) => (grid.shape(), grid.spacing(), grid.origin()),
            Kind::Mesh(_) => (&[], &[], &[]),
        }
    }

    /// A mesh's cells, end to end.
    fn cells<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i64>> {
        let cells = if let Kind::Mesh(mesh) = &self.0 { mesh.cells() } else { &[] };
        PyArray1::from_iter(py, cells.iter().map(|&vertex| vertex.into()))
    }

    fn dropped_cells(&self) -> &[usize] {
        if let Kind::Mesh(mesh) = &self.0 { mesh.dropped_cells() } else { &[] }
    }

    fn coordinates<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py>> {
        Ok(released(py, || self.get().coordinates())?.into_pyarray(py))
    }

    fn projector<'py>(&self, py: Python<'py>, points: Coordinates) -> PyResult<Bound<'py, PyAny>> {
        let searched = if let Kind::Mesh(mesh) = &self.0 { mesh.cells().len() } else { 0 };
        into_scipy(py, points.with_points(Some(searched), |points| self.get().projector(points, &runtime(None, None)))?)
    }

    fn mass<'py>(&self, py: Python<'py>, lumped: bool) -> PyResult<Bound<'py, PyAny>> {
        let (domain, runtime) = (self.get(), runtime(None, None));
        let mass = released(py, || match lumped {
            true => Ok(Csr::from_diagonal(&domain.elements(&Anisotropy::NONE, &runtime)?.mass)),
            false => domain.consistent_mass(&runtime),
        });
        into_scipy(py, mass?)
    }

    fn stiffness<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        into_scipy(py, released(py, || self.get().elements(&Anisotropy::NONE, &runtime(None, None)))?.stiffness)
    }
}
