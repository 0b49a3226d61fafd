//! Checked copies of a caller's compressed rows or columns.

use super::csr::{ROW_CHUNK, check_shape};
use super::{Csr, Index, RowWriter};
use crate::Result;
use crate::error::require;
use crate::runtime::simd::vectorised;
use crate::runtime::{Shared, memory, tasks};

impl Csr {
    /// Copies compressed rows, as SciPy holds them. Entries may be unsorted; repeats are summed and zeros dropped.
    pub fn from_compressed<I: Index>(cols: usize, starts: &[I], columns: &[I], values: &[f64]) -> Result<Self> {
        require!(!starts.is_empty(), "the row pointers are empty");
        let rows = starts.len() - 1;
        check_shape(rows, cols)?;
        require!(columns.len() == values.len(), "{} indices go with {} values", columns.len(), values.len());
        let start = |row: usize| starts[row].try_into().unwrap_or(usize::MAX);
        if let Some(row) = (0..rows).find(|&row| start(row) > start(row + 1) || start(row + 1) > values.len()) {
            let (from, to, count) = (starts[row], starts[row + 1], values.len());
            require!(false, "row {row} points to entries {from} to {to} of {count}");
        }
        if let Some(tidy) = Self::copy_if_tidy(cols, (0..=rows).map(start).collect(), columns, values) {
            return Ok(tidy);
        }
        let room = |row| start(row + 1) - start(row);
        Self::try_from_rows(
            rows,
            cols,
            room,
            || (),
            |(), row, out: &mut RowWriter| {
                let entries = start(row)..start(row + 1);
                let place = |index: I| index.try_into().unwrap_or(usize::MAX);
                if let Some(index) = columns[entries.clone()].iter().find(|&&index| place(index) >= cols) {
                    require!(false, "row {row} has index {index}, outside 0 to {cols}");
                }
                out.push_all(
                    columns[entries.clone()]
                        .iter()
                        .map(|&index| place(index) as u32)
                        .zip(values[entries].iter().copied()),
                );
                out.tidy();
                Ok(())
            },
        )
    }

    /// A plain copy, which is several times as fast, if the rows are already in the checked form.
    fn copy_if_tidy<I: Index>(cols: usize, starts: Vec<usize>, columns: &[I], values: &[f64]) -> Option<Self> {
        let (rows, count) = (starts.len() - 1, values.len());
        if (starts[0], starts[rows]) != (0, count) {
            return None;
        }
        let (mut to_columns, mut to_values) = (memory::zeroed::<u32>(count), memory::zeroed(count));
        let shared = (Shared::new(&mut to_columns), Shared::new(&mut to_values));
        let is_tidy = tasks::map((0..rows).step_by(ROW_CHUNK).collect(), |first| {
            let ends = &starts[first..=rows.min(first + ROW_CHUNK)];
            let entries = ends[0]..ends[ends.len() - 1];
            // SAFETY: no other chunk of rows has these entries.
            let (copied, to_values) = unsafe { (shared.0.write(entries.clone()), shared.1.write(entries.clone())) };
            to_values.copy_from_slice(&values[entries.clone()]);
            vectorised(
                #[inline(always)]
                || {
                    let mut is_sound = to_values.iter().fold(true, |all, &value| all & (value != 0.0));
                    for (copy, &index) in copied.iter_mut().zip(&columns[entries.clone()]) {
                        let index: usize = index.try_into().unwrap_or(usize::MAX);
                        (*copy, is_sound) = (index as u32, is_sound & (index < cols));
                    }
                    // Columns may fall only where a row starts.
                    let falls = copied.iter().zip(copied.iter().skip(1)).filter(|pair| pair.0 >= pair.1).count();
                    let inner = ends.windows(2).filter(|row| ends[0] < row[0] && row[0] < row[1]);
                    is_sound
                        && falls == inner.map(|row| row[0] - ends[0]).filter(|&at| copied[at - 1] >= copied[at]).count()
                },
            )
        });
        (!is_tidy.contains(&false)).then_some(Self { cols, starts, columns: to_columns, values: to_values })
    }

    /// As [`Csr::from_compressed`], for compressed columns.
    pub fn from_compressed_columns<I: Index>(rows: usize, starts: &[I], indices: &[I], values: &[f64]) -> Result<Self> {
        let transposed = Self::from_compressed(rows, starts, indices, values)?;
        let is_same = transposed.rows() == rows && super::symmetric::is_exactly_symmetric(&transposed);
        Ok(if is_same { transposed } else { transposed.transpose() })
    }
}
