//! Which reader a matrix, a vector or a graph goes to.

use std::path::Path;

use splitgauss::runtime::Watch;
use splitgauss::sparse::Csr;

use crate::error::{excerpt, malformed, require};
use crate::source::Source;
use crate::{Result, column, graph, limits, market, numpy, text};

/// Reads a matrix from Matrix Market, SciPy's sparse `.npz`, or a dense two-dimensional `.npy`.
///
/// Symmetric storage is expanded, repeated entries are summed and zeros are dropped.
pub fn read_matrix(path: &Path) -> Result<Csr> {
    read_matrix_within(path, &Watch::default())
}

/// As [`read_matrix`], as a stage of the job that `watch` follows and may stop.
pub fn read_matrix_within(path: &Path, watch: &Watch) -> Result<Csr> {
    read(path, watch, matrix)
}

/// Reads a vector from `.npy`, Matrix Market, or one column of text. Missing values are NaN.
pub fn read_vector(path: &Path) -> Result<Vec<f64>> {
    read_vector_within(path, &Watch::default())
}

/// As [`read_vector`], as a stage of the job that `watch` follows and may stop.
pub fn read_vector_within(path: &Path, watch: &Watch) -> Result<Vec<f64>> {
    read(path, watch, |source| match source {
        Source::Npy(array) => {
            check_vector_shape(array.shape())?;
            array.into_reals()
        }
        Source::Market(mut lines) => {
            let header = market::Header::read(&mut lines)?;
            check_vector_shape(&[header.shape.0, header.shape.1])?;
            market::read_vector(&header, lines)
        }
        Source::Text(lines) => column::read(lines),
        Source::Npz(_) => Err(malformed!("this is a zip archive (.npz, .xlsx); save a vector as .npy or CSV")),
    })
}

/// Reads a symmetric adjacency matrix from INLA's `.graph`, GeoDa's `.gal`, or any file that [`read_matrix`] takes.
///
/// An edge given one way goes both ways, and self-loops are dropped. A list of neighbours gives weights of 1, and a
/// matrix keeps its own. Nodes are in file order, unless their ids are exactly 0 to n - 1 or 1 to n.
pub fn read_graph(path: &Path) -> Result<Csr> {
    read_graph_within(path, &Watch::default())
}

/// As [`read_graph`], as a stage of the job that `watch` follows and may stop.
pub fn read_graph_within(path: &Path, watch: &Watch) -> Result<Csr> {
    read(path, watch, |source| match source {
        Source::Text(lines) => {
            let name = path.to_string_lossy().to_ascii_lowercase();
            graph::read_lists(lines, name.trim_end_matches(".gz").ends_with(".gal"))
        }
        other => graph::adjacency(matrix(other)?),
    })
}

fn read<T>(path: &Path, watch: &Watch, parse: impl FnOnce(Source) -> Result<T>) -> Result<T> {
    let outcome = Source::open(path, watch).and_then(parse);
    // A file that was stopped short is not at fault.
    watch.check()?;
    outcome.map_err(|error| error.at(path.display()))
}

fn matrix(source: Source) -> Result<Csr> {
    match source {
        Source::Npy(array) => {
            let &[rows, cols] = array.shape() else {
                return Err(malformed!("a matrix has two dimensions, and this array has shape {:?}", array.shape()));
            };
            limits::check_shape((rows, cols), rows * cols)?;
            Ok(Csr::from_dense(rows, cols, &array.into_reals()?)?)
        }
        Source::Npz(archive) => numpy::read_sparse(archive),
        Source::Market(mut lines) => market::read_matrix(&market::Header::read(&mut lines)?, lines),
        Source::Text(lines) => {
            require!(!lines.ahead().trim_ascii().is_empty(), "the file is empty");
            let found = excerpt(text::split_line(lines.ahead()).0);
            Err(malformed!(
                "line 1: found {found} in place of `%%MatrixMarket`; a matrix is Matrix Market, SciPy .npz or .npy"
            ))
        }
    }
}

fn check_vector_shape(shape: &[usize]) -> Result<()> {
    require!(matches!(shape, [_] | [_, 1] | [1, _]), "a vector has one row or one column, not shape {shape:?}");
    Ok(())
}
