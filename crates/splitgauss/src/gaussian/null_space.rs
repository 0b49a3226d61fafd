//! The directions along which a Gaussian is flat, kept as sparse rows.

use std::sync::Arc;

use super::precision::{Precision, check_rows};
use super::subspace::{Span, Touch, UNTOUCHED};
use crate::error::require;
use crate::noise::probe;
use crate::runtime::Watch;
use crate::sparse::Csr;
use crate::sparse::vector::largest;
use crate::{Error, Result};

/// The null space of an intrinsic precision.
#[derive(Clone, Debug, PartialEq)]
pub enum NullSpace {
    /// A constant on each connected component along which the precision is flat.
    Components,
    /// Columns that span it. They need be neither orthonormal nor independent.
    Columns(Csr),
}

/// Rows that span a null space, or nothing for none.
pub(super) type NullRows = Option<Arc<Csr>>;

impl NullSpace {
    /// Checks this against the precision, leaving its low-rank part aside.
    pub(super) fn resolve(self, precision: &Precision, watch: &Watch) -> Result<NullRows> {
        let n = precision.size();
        let Self::Columns(columns) = self else {
            return components(precision).map(|rows| Some(Arc::new(rows)));
        };
        require!(columns.rows() == n, "the null space has {} rows, and the precision has {n} unknowns", columns.rows());
        check_rows("the null space", &columns, columns.cols())?;
        let rows = Some(Arc::new(columns.transpose())).filter(|rows| rows.nnz() > 0);
        let remaining = left_flat_by(precision, &rows, watch)?;
        require!(
            remaining.as_ref().map(Arc::as_ptr) == rows.as_ref().map(Arc::as_ptr),
            "null_space is wrong: the precision times one of its columns is not zero to within {UNTOUCHED:e} of its terms"
        );
        Ok(rows)
    }
}

fn components(precision: &Precision) -> Result<Csr> {
    let Some(matrix) = precision.sparse().filter(|_| precision.matrix_free.is_empty()) else {
        return Err(Error::Input("an operator does not show its components: give null_space as columns".into()));
    };
    let (labels, count) = matrix.components();
    let is_level = matrix.map_rows(|row| {
        let values = matrix.row(row).1;
        values.iter().sum::<f64>().abs() <= UNTOUCHED * values.iter().map(|value| value.abs()).sum::<f64>()
    });
    let mut is_flat = vec![true; count];
    labels.iter().zip(&is_level).for_each(|(&label, is_level)| is_flat[label as usize] &= is_level);
    let flat: Vec<u32> = (0..count as u32).filter(|&label| is_flat[label as usize]).collect();
    if let Some(row) = is_level.iter().position(|is_level| !is_level).filter(|_| flat.is_empty()) {
        require!(
            false,
            "null_space is \"components\", but the precision is flat on no component: row {row} sums to {:e}, \
             counting from 0",
            matrix.row(row).1.iter().sum::<f64>()
        );
    }
    Ok(Csr::selection(&labels, count).transpose().pick_rows(&flat))
}

/// What the precision, its low-rank part aside, leaves of `null`. If that is all of it, this is `null` itself.
pub(super) fn left_flat_by(precision: &Precision, null: &NullRows, watch: &Watch) -> Result<NullRows> {
    let mut null = null.clone();
    if let Some(matrix) = precision.sparse() {
        null = untouched_by_rows(matrix, &null, precision, watch)?;
    }
    for term in &precision.matrix_free {
        null = untouched_by_map(|x| term.apply(x), &null, watch)?;
    }
    Ok(null)
}

/// The part of `null` that `rows` map to zero, judged in the units that `precision` gives the unknowns.
pub(super) fn untouched_by_rows(rows: &Csr, null: &NullRows, precision: &Precision, watch: &Watch) -> Result<NullRows> {
    untouched(null, watch, |basis| Touch::new(rows, basis, precision.sparse_diagonal(), watch).map(Some))
}

/// The part of `null` that `map` takes to zero.
pub(super) fn untouched_by_map(
    map: impl Fn(&[f64]) -> Result<Vec<f64>>,
    null: &NullRows,
    watch: &Watch,
) -> Result<NullRows> {
    untouched(null, watch, |basis| {
        let mixed = basis.apply_transpose(&probe(basis.rows(), 0));
        // The image of a rough vector shows how large an image is without cancellation.
        let gain = largest(&map(&probe(basis.cols(), 1))?);
        if largest(&map(&mixed)?) <= UNTOUCHED * gain * largest(&mixed) {
            return Ok(None);
        }
        let (mut entries, mut rows) = (Vec::new(), 0);
        let sizes = basis.map_rows(|vector| gain * largest(basis.row(vector).1));
        for vector in 0..basis.rows() {
            watch.check()?;
            let mut unit = vec![0.0; basis.rows()];
            unit[vector] = 1.0;
            let image = map(&basis.apply_transpose(&unit))?;
            let seen = image.iter().enumerate().filter(|entry| entry.1.abs() > f64::EPSILON * sizes[vector]);
            entries.extend(seen.map(|(row, &value)| (vector, row, value)));
            rows = image.len();
        }
        let images = Csr::from_entries((basis.rows(), rows), entries)?;
        let sizes = images.map_values(|vector, _| sizes[vector]).transpose();
        Touch::of_products(images.transpose(), &sizes, |_| 0, watch).map(Some)
    })
}

fn untouched(null: &NullRows, watch: &Watch, touch: impl FnOnce(&Csr) -> Result<Option<Touch>>) -> Result<NullRows> {
    let Some(span) = span_of(null.as_deref(), watch)? else {
        return Ok(None);
    };
    Ok(match touch(&span.rows)?.filter(|touch| !touch.pivots.is_empty()) {
        None => null.clone(),
        Some(touch) => {
            (touch.untouched.rows() > 0).then(|| Arc::new(touch.untouched.multiply(&span.rows).without_zeros()))
        }
    })
}

pub(super) fn span_of(rows: Option<&Csr>, watch: &Watch) -> Result<Option<Span>> {
    rows.map_or(Ok(None), |rows| Span::new(rows, watch))
}
