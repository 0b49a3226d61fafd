//! Dense kernels on blocks stored by rows, all built on one register tile.

use std::array::from_fn;
use std::hint::black_box;
use std::ops::Range;

use crate::runtime::simd::mul_add;

/// A tile of this many rows by [`LANES`] columns fills the vector registers of AVX2.
pub const TILE_ROWS: usize = 6;
/// The columns of a tile.
pub const LANES: usize = 8;

/// One step of a packed strip: an entry from each of [`LANES`] rows.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Lanes(pub [f64; LANES]);

/// Subtracts from `tile` the outer products of the pairs that `step` gives for `0..depth`, in that order.
///
/// The compiler keeps the tile in vectors only if it sees whole rows stored. A caller that picks out
/// single entries passes the result through [`black_box`] first.
#[inline(always)]
pub fn subtract_products<const FMA: bool, const R: usize, const C: usize>(
    mut tile: [[f64; C]; R],
    depth: usize,
    step: impl Fn(usize) -> ([f64; R], [f64; C]),
) -> [[f64; C]; R] {
    for p in 0..depth {
        let (left, right) = step(p);
        for r in 0..R {
            for c in 0..C {
                tile[r][c] = mul_add::<FMA>(-left[r], right[c], tile[r][c]);
            }
        }
    }
    tile
}

/// The first `depth` entries of up to `R` of `rows`; the last is repeated where they run out.
#[inline(always)]
pub fn take_rows<const R: usize>(block: &[f64], width: usize, rows: Range<usize>, depth: usize) -> [&[f64]; R] {
    let mut taken = [&block[..0]; R];
    for r in 0..R {
        taken[r] = &block[(rows.start + r).min(rows.end - 1) * width..][..depth];
    }
    taken
}

/// Fills `strip` with the leading entries of up to [`LANES`] of `rows`, side by side.
#[inline(always)]
pub fn pack(strip: &mut [Lanes], block: &[f64], width: usize, rows: Range<usize>) {
    let rows = take_rows::<LANES>(block, width, rows, strip.len());
    for (p, step) in strip.iter_mut().enumerate() {
        // SAFETY: each row is as long as the strip.
        step.0 = from_fn(|lane| unsafe { *rows[lane].get_unchecked(p) });
    }
}

/// Minus the dot products of `rows` with the rows packed in `strip`.
#[inline(always)]
pub fn negated_product<const FMA: bool>(rows: [&[f64]; TILE_ROWS], strip: &[Lanes]) -> [[f64; LANES]; TILE_ROWS] {
    assert!(rows.iter().all(|row| row.len() == strip.len()));
    subtract_products::<FMA, TILE_ROWS, LANES>(
        [[0.0; LANES]; TILE_ROWS],
        strip.len(),
        #[inline(always)]
        // SAFETY: each row is as long as the strip.
        |p| (from_fn(|r| unsafe { *rows[r].get_unchecked(p) }), strip[p].0),
    )
}

/// The first `len` items of a buffer, which grows if it must.
#[inline(always)]
pub fn room<T: Copy + Default>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    if buffer.len() < len {
        buffer.resize(len, T::default());
    }
    &mut buffer[..len]
}

/// The left operand of a product: a block stored by rows, or the transpose of one.
#[derive(Clone, Copy)]
pub enum Left<'a> {
    Plain(&'a [f64]),
    /// Tiles read up to [`TILE_ROWS`] values past the block, so the slice must go on that far.
    Transposed(&'a [f64]),
}

/// Subtracts `left · right` from `block`, where `block` and `right` have rows of `width` values.
///
/// For the rows and first column of a tile, `first_term` gives the first term of its sums that
/// may not be zero, or nothing if the tile is not wanted.
#[inline(always)]
pub fn subtract_product<const FMA: bool>(
    block: &mut [f64],
    left: Left,
    right: &[f64],
    width: usize,
    strips: &mut Vec<Lanes>,
    first_term: impl Fn(Range<usize>, usize) -> Option<usize>,
) {
    let (height, depth) = (block.len() / width, right.len() / width);
    let strips = room(strips, depth * width.div_ceil(LANES));
    for (index, strip) in strips.chunks_exact_mut(depth).enumerate() {
        for (p, step) in strip.iter_mut().enumerate() {
            // Lanes past the end of a row take what follows it, and their sums are dropped.
            let rest = &right[p * width + index * LANES..];
            match rest.first_chunk() {
                Some(whole) => step.0 = *whole,
                None => step.0[..rest.len()].copy_from_slice(rest),
            }
        }
    }
    for top in (0..height).step_by(TILE_ROWS) {
        let bottom = (top + TILE_ROWS).min(height);
        for (index, strip) in strips.chunks_exact(depth).enumerate() {
            let Some(skip) = first_term(top..bottom, index * LANES) else { continue };
            let strip = &strip[skip..];
            let tile = match left {
                Left::Plain(values) => {
                    negated_product::<FMA>(take_rows(&values[skip..], depth, top..bottom, strip.len()), strip)
                }
                Left::Transposed(values) => {
                    let values = &values[skip * height + top..(depth - 1) * height + top + TILE_ROWS];
                    subtract_products::<FMA, TILE_ROWS, LANES>(
                        [[0.0; LANES]; TILE_ROWS],
                        strip.len(),
                        #[inline(always)]
                        // SAFETY: `p` is within the strip, and the slice was cut to end with the last of these values.
                        |p| unsafe { (from_fn(|r| *values.get_unchecked(p * height + r)), strip.get_unchecked(p).0) },
                    )
                }
            };
            add_tile(block, width, top..bottom, index * LANES, tile);
        }
    }
}

/// Adds as much of `tile` as fits in `rows` of `block`, from `column` on.
#[inline(always)]
fn add_tile(block: &mut [f64], width: usize, rows: Range<usize>, column: usize, tile: [[f64; LANES]; TILE_ROWS]) {
    let tile = black_box(tile);
    if column + LANES <= width {
        rows.zip(&tile).for_each(|(row, values)| add_lanes(&mut block[row * width + column..], values));
    } else {
        for (row, values) in rows.zip(&tile) {
            block[row * width..][column..width].iter_mut().zip(values).for_each(|(entry, value)| *entry += value);
        }
    }
}

/// Adds `values` to the start of `row`.
#[inline(always)]
pub fn add_lanes(row: &mut [f64], values: &[f64; LANES]) {
    let sums: [f64; LANES] = from_fn(|lane| row[..LANES][lane] + values[lane]);
    row[..LANES].copy_from_slice(&sums);
}

/// Subtracts from the next [`LANES`] columns of `rows` what the finished columns to their left contribute.
#[inline(always)]
fn update_strip<const FMA: bool>(block: &mut [f64], width: usize, rows: Range<usize>, strip: &[Lanes]) {
    let first = strip.len();
    if first == 0 {
        return;
    }
    for top in rows.clone().step_by(TILE_ROWS) {
        let tile = negated_product::<FMA>(take_rows(block, width, top..rows.end, first), strip);
        add_tile(block, width, top..rows.end.min(top + TILE_ROWS), first, tile);
    }
}

/// Factors a square block in place, leaving reciprocals on its diagonal and junk above.
///
/// Fails with the column of the first pivot that is not positive.
#[inline(always)]
pub fn cholesky<const FMA: bool>(block: &mut [f64], width: usize, strip: &mut [Lanes]) -> Result<(), usize> {
    for first in (0..width).step_by(LANES) {
        let end = (first + LANES).min(width);
        pack(&mut strip[..first], block, width, first..end);
        update_strip::<FMA>(block, width, first..width, &strip[..first]);
        for j in first..end {
            let pivot = block[j * width + j];
            if !(pivot > 0.0 && pivot.is_finite()) {
                return Err(j);
            }
            let reciprocal = 1.0 / pivot.sqrt();
            block[j * width + j] = reciprocal;
            for i in j + 1..end {
                let entry = block[i * width + j] * reciprocal;
                block[i * width + j] = entry;
                for c in j + 1..=i {
                    block[i * width + c] = mul_add::<FMA>(-entry, block[c * width + j], block[i * width + c]);
                }
            }
        }
        let (square, below) = block.split_at_mut(end * width);
        substitute::<FMA>(below, square, width, first..end);
    }
    Ok(())
}

/// Replaces `block` by block · L⁻ᵀ, where `square` is L as [`cholesky`] leaves it.
#[inline(always)]
pub fn divide<const FMA: bool>(block: &mut [f64], square: &[f64], width: usize, strip: &mut [Lanes]) {
    for first in (0..width).step_by(LANES) {
        let end = (first + LANES).min(width);
        pack(&mut strip[..first], square, width, first..end);
        update_strip::<FMA>(block, width, 0..block.len() / width, &strip[..first]);
        substitute::<FMA>(block, square, width, first..end);
    }
}

/// Finishes up to [`LANES`] columns of every row of `block`, against their triangle in `square`.
#[inline(always)]
fn substitute<const FMA: bool>(block: &mut [f64], square: &[f64], width: usize, columns: Range<usize>) {
    let first = columns.start;
    match columns.len() {
        1 => substitute_fixed::<FMA, 1>(block, square, width, first),
        2 => substitute_fixed::<FMA, 2>(block, square, width, first),
        3 => substitute_fixed::<FMA, 3>(block, square, width, first),
        4 => substitute_fixed::<FMA, 4>(block, square, width, first),
        5 => substitute_fixed::<FMA, 5>(block, square, width, first),
        6 => substitute_fixed::<FMA, 6>(block, square, width, first),
        7 => substitute_fixed::<FMA, 7>(block, square, width, first),
        _ => substitute_fixed::<FMA, LANES>(block, square, width, first),
    }
}

#[inline(always)]
fn substitute_fixed<const FMA: bool, const C: usize>(block: &mut [f64], square: &[f64], width: usize, first: usize) {
    let mut triangle = [[0.0; C]; C];
    for i in 0..C {
        triangle[i].copy_from_slice(&square[(first + i) * width + first..][..C]);
    }
    for row in block.chunks_exact_mut(width) {
        let row = &mut row[first..][..C];
        for i in 0..C {
            let mut entry = row[i];
            for j in 0..i {
                entry = mul_add::<FMA>(-row[j], triangle[i][j], entry);
            }
            row[i] = entry * triangle[i][i];
        }
    }
}
