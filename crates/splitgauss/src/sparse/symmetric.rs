use std::convert::Infallible;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::csr::ROW_CHUNK;
use super::vector::find_non_finite;
use super::{Csr, Tiling};
use crate::error::require;
use crate::runtime::get_or_make;
use crate::{Error, Result};

/// Mirror entries may differ by this share of √(AᵢᵢAⱼⱼ): rounding in assembly, not a modelling error.
const ASYMMETRY: f64 = 1e-10;
/// The same for a matrix that was assembled in single precision.
const SINGLE_ASYMMETRY: f64 = 1e-6;

/// The half of a symmetric matrix that was stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triangle {
    /// Entries on and above the diagonal.
    Upper,
    /// Entries on and below the diagonal.
    Lower,
}

impl std::str::FromStr for Triangle {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "upper" => Ok(Self::Upper),
            "lower" => Ok(Self::Lower),
            _ => Err(Error::Input(format!("triangle must be \"upper\" or \"lower\", not {name:?}"))),
        }
    }
}

/// A finite, exactly symmetric matrix with a positive diagonal. Both halves are stored.
#[derive(Clone, Debug)]
pub struct Symmetric {
    matrix: Csr,
    diagonal: Vec<f64>,
    tiling: OnceLock<Arc<Tiling>>,
}

impl PartialEq for Symmetric {
    fn eq(&self, other: &Self) -> bool {
        self.matrix == other.matrix
    }
}

impl Deref for Symmetric {
    type Target = Csr;

    fn deref(&self) -> &Csr {
        &self.matrix
    }
}

impl AsRef<Csr> for Symmetric {
    fn as_ref(&self) -> &Csr {
        &self.matrix
    }
}

impl Symmetric {
    /// Checks a precision matrix, of which only `triangle` is stored if that is given.
    ///
    /// Mirror entries that differ by rounding are averaged. Places in messages count from 0.
    pub fn new(matrix: Csr, triangle: Option<Triangle>) -> Result<Self> {
        let (n, cols) = (matrix.rows(), matrix.cols());
        require!(n == cols, "the precision must be square, not {n} x {cols}");
        require!(n > 0, "the precision is empty (0 x 0)");
        if !matrix.values.par_chunks(8 * ROW_CHUNK).all(|chunk| find_non_finite(chunk).is_none())
            && let Some((i, j, value)) = matrix.triplets().find(|entry| !entry.2.is_finite())
        {
            require!(false, "entry ({i}, {j}) of the precision is {value}, counting from 0");
        }
        let diagonal = matrix.map_rows(|i| matrix.get(i, i));
        if let Some(i) = diagonal.iter().position(|&entry| entry < f64::MIN_POSITIVE) {
            return Err(Error::NotPositiveDefinite(format!(
                "diagonal entry ({i}, {i}) of the precision is {}, counting from 0; it must be positive",
                diagonal[i]
            )));
        }
        let matrix = match triangle {
            Some(triangle) => mirror(&matrix, triangle)?,
            None if is_exactly_symmetric(&matrix) => matrix,
            None => average_with_transpose(&matrix, &diagonal)?,
        };
        Ok(Self { matrix, diagonal, tiling: OnceLock::new() })
    }

    /// Completes a matrix from its entries on and below the diagonal, without checks.
    pub fn from_lower(lower: &Csr) -> Self {
        Self::trusted(join_with_transpose(lower))
    }

    /// Wraps a matrix that is symmetric by construction.
    pub(crate) fn trusted(matrix: Csr) -> Self {
        Self { diagonal: matrix.map_rows(|i| matrix.get(i, i)), matrix, tiling: OnceLock::new() }
    }

    /// A copy, made on this thread, in which `change` has replaced each stored diagonal entry.
    pub(crate) fn with_diagonal(&self, change: impl Fn(f64) -> f64) -> Self {
        let (mut matrix, mut diagonal) = (self.matrix.clone(), self.diagonal.clone());
        for (row, entry) in diagonal.iter_mut().enumerate() {
            if let Ok(at) = self.row(row).0.binary_search(&(row as u32)) {
                *entry = change(*entry);
                matrix.values[self.starts[row] + at] = *entry;
            }
        }
        Self { matrix, diagonal, tiling: OnceLock::new() }
    }

    /// The number of unknowns.
    pub fn size(&self) -> usize {
        self.diagonal.len()
    }

    /// The diagonal entries.
    pub fn diagonal(&self) -> &[f64] {
        &self.diagonal
    }

    /// The tiles of a sweep over single rows, which are found once.
    pub fn tiling(&self) -> Arc<Tiling> {
        let Ok(tiling) = get_or_make::<_, Infallible>(&self.tiling, || Ok(Arc::new(Tiling::new(self, None))));
        tiling.clone()
    }
}

/// Compares the two halves by an order-free checksum, which streams the matrix once where a
/// search for each mirror entry would miss the cache. A false match has probability 2⁻⁶⁴.
pub(crate) fn is_exactly_symmetric(matrix: &Csr) -> bool {
    let mix = |a: u64, b: u64| {
        let product = u128::from(a ^ 0x9e37_79b9_7f4a_7c15) * u128::from(b ^ 0xd1b5_4a32_d192_ed03);
        product as u64 ^ (product >> 64) as u64
    };
    let row_sum = |i: usize| {
        matrix.entries(i).fold(0u64, |sum, (j, value)| {
            let place = (i.min(j) as u64) << 32 | i.max(j) as u64;
            let hash = mix(mix(place, value.to_bits()), place.wrapping_add(value.to_bits()));
            sum.wrapping_add(hash.wrapping_mul(i.cmp(&j) as i64 as u64))
        })
    };
    (0..matrix.rows()).into_par_iter().with_min_len(ROW_CHUNK).map(row_sum).reduce(|| 0, u64::wrapping_add) == 0
}

fn average_with_transpose(matrix: &Csr, diagonal: &[f64]) -> Result<Csr> {
    let transpose = matrix.transpose();
    let difference = matrix.add(1.0, &transpose, -1.0);
    // Whole numbers fit in single precision too, and are never rounded.
    let is_single = matrix.values.iter().all(|&value| f64::from(value as f32) == value)
        && matrix.values.iter().any(|value| value.fract() != 0.0);
    let allowed = if is_single { SINGLE_ASYMMETRY } else { ASYMMETRY };
    let too_far = |&(i, j, gap): &(usize, usize, f64)| gap.abs() > allowed * diagonal[i].sqrt() * diagonal[j].sqrt();
    if let Some((i, j, _)) = difference.triplets().find(too_far) {
        for (half, name) in [(Triangle::Upper, "upper"), (Triangle::Lower, "lower")] {
            require!(
                entry_outside(matrix, half).is_some(),
                "the precision is not symmetric: it has only its {name} half. If the other half is implied, \
                 set triangle=\"{name}\""
            );
        }
        let (here, there) = (matrix.get(i, j), matrix.get(j, i));
        require!(
            false,
            "the precision is not symmetric: entry ({i}, {j}) is {here} and entry ({j}, {i}) is {there}, counting from 0. \
             If that is rounding, average the matrix with its transpose"
        );
    }
    Ok(matrix.add(0.5, &transpose, 0.5))
}

fn entry_outside(matrix: &Csr, triangle: Triangle) -> Option<(usize, usize, f64)> {
    matrix.triplets().find(|&(i, j, _)| if triangle == Triangle::Upper { j < i } else { j > i })
}

fn mirror(matrix: &Csr, triangle: Triangle) -> Result<Csr> {
    match entry_outside(matrix, triangle) {
        None => Ok(join_with_transpose(matrix)),
        // A file marked symmetric is already whole when read, and either half of it says the same.
        Some(_) if is_exactly_symmetric(matrix) => Ok(matrix.clone()),
        Some((i, j, value)) => Err(Error::Input(format!(
            "triangle says that one half is stored, but entry ({i}, {j}) in the other half is {value}, counting from 0"
        ))),
    }
}

/// The two halves from one, which holds the diagonal.
fn join_with_transpose(half: &Csr) -> Csr {
    let (transpose, n) = (half.transpose(), half.rows());
    Csr::from_rows(
        n,
        n,
        |i| (half.row_len(i) + transpose.row_len(i)).saturating_sub(1),
        || (),
        |(), i, out| {
            let below = half.entries(i).chain(transpose.entries(i)).filter(|entry| entry.0 < i);
            let above = transpose.entries(i).filter(|entry| entry.0 > i);
            let rest = half.entries(i).filter(|entry| entry.0 >= i).chain(above);
            below.chain(rest).for_each(|(j, value)| out.push(j as u32, value));
        },
    )
}
