//! The primitives that treat every row alike. Each covers `count` elements, or vectors of them.

use cubecl::prelude::*;

use super::UNITS;
use super::noise::{Source, noise};

/// A summand is absent,
pub const ABSENT: u32 = 0;
/// has one coefficient for all columns,
pub const UNIFORM: u32 = 1;
/// or has one for each.
pub const VARIED: u32 = 2;

/// The coefficient of a summand.
#[derive(CubeLaunch, CubeType)]
pub struct Coefficient {
    pub kind: u32,
    pub value: f64,
}

/// Coefficients that vary, with a row of `lanes` for each summand.
#[derive(CubeLaunch, CubeType)]
pub struct Table<N: Size> {
    pub values: Array<Vector<f64, N>>,
    pub lanes: usize,
}

#[cube]
fn load<N: Size>(coefficient: &Coefficient, block: &Array<Vector<f64, N>>) -> Vector<f64, N> {
    let mut value = Vector::<f64, N>::new(0.0f64);
    if coefficient.kind != ABSENT {
        value = block[ABSOLUTE_POS];
    }
    value
}

#[cube]
fn weight<N: Size>(coefficient: &Coefficient, table: &Table<N>, #[comptime] summand: usize) -> Vector<f64, N> {
    let mut value = Vector::<f64, N>::new(coefficient.value);
    if coefficient.kind == VARIED {
        value = table.values[table.lanes * summand + ABSOLUTE_POS % table.lanes];
    }
    value
}

/// out ← keep · out + a · x + b · y.
#[cube(launch_unchecked)]
pub fn combine<N: Size>(
    count: usize,
    table: &Table<N>,
    keep: &Coefficient,
    a: &Coefficient,
    b: &Coefficient,
    x: &Array<Vector<f64, N>>,
    y: &Array<Vector<f64, N>>,
    out: &mut Array<Vector<f64, N>>,
) {
    if ABSOLUTE_POS < count {
        let (own, first, second) = (load(keep, out), load(a, x), load(b, y));
        out[ABSOLUTE_POS] =
            weight(keep, table, 0usize) * own + weight(a, table, 1usize) * first + weight(b, table, 2usize) * second;
    }
}

/// out ← keep · out + noise.
#[cube(launch_unchecked)]
pub fn add_noise<N: Size>(
    count: usize,
    lanes: usize,
    keep: &Coefficient,
    source: &Source,
    out: &mut Array<Vector<f64, N>>,
) {
    if ABSOLUTE_POS < count {
        let own = Vector::new(keep.value) * load(keep, out);
        out[ABSOLUTE_POS] = own + noise::<N>(source, ABSOLUTE_POS / lanes, ABSOLUTE_POS % lanes, lanes);
    }
}

/// Writes a cube's sums over each column to its row of `sums`. `width` divides the threads of a cube.
#[cube]
pub fn sum_columns(own: f64, width: usize, sums: &mut Array<f64>) {
    let unit = UNIT_POS as usize;
    let mut shares = SharedMemory::<f64>::new(UNITS);
    shares[unit] = own;
    #[unroll]
    for level in 1..9usize {
        let half = comptime!(UNITS >> level);
        sync_cube();
        if unit < half && width <= half {
            let other = shares[unit + half];
            shares[unit] += other;
        }
    }
    if unit < width {
        sums[CUBE_POS * width + unit] = shares[unit];
    }
}

/// Each cube's share of Σ w x y, for each column.
#[cube(launch_unchecked)]
pub fn dot(
    count: usize,
    width: usize,
    x: &Array<f64>,
    y: &Array<f64>,
    is_weighted: u32,
    weights: &Array<f64>,
    sums: &mut Array<f64>,
) {
    let mut sum = 0.0f64;
    for at in range_stepped(ABSOLUTE_POS, count, CUBE_COUNT * UNITS) {
        let mut term = x[at];
        if is_weighted == 1 {
            term *= weights[at / width];
        }
        sum += term * y[at];
    }
    sum_columns(sum, width, sums);
}

/// Multiplies each row by its weight.
#[cube(launch_unchecked)]
pub fn scale_rows(count: usize, width: usize, weights: &Array<f64>, out: &mut Array<f64>) {
    if ABSOLUTE_POS < count {
        out[ABSOLUTE_POS] *= weights[ABSOLUTE_POS / width];
    }
}

/// Copies the columns whose bits are set in `mask`.
#[cube(launch_unchecked)]
pub fn copy_columns(count: usize, width: usize, mask: u32, from: &Array<f64>, out: &mut Array<f64>) {
    if ABSOLUTE_POS < count && ((mask >> u32::cast_from(ABSOLUTE_POS % width)) & 1u32) == 1 {
        out[ABSOLUTE_POS] = from[ABSOLUTE_POS];
    }
}

/// Welford's update, for an observation that has this `share` of the mean.
#[cube(launch_unchecked)]
pub fn tally(count: usize, share: f64, values: &Array<f64>, means: &mut Array<f64>, squares: &mut Array<f64>) {
    if ABSOLUTE_POS < count {
        let (value, old) = (values[ABSOLUTE_POS], means[ABSOLUTE_POS]);
        let mean = old + share * (value - old);
        means[ABSOLUTE_POS] = mean;
        squares[ABSOLUTE_POS] += (value - old) * (value - mean);
    }
}

/// The sum of the squares of the first `columns` entries, in each of `count` rows.
#[cube(launch_unchecked)]
pub fn row_squares(count: usize, width: usize, columns: usize, values: &Array<f64>, out: &mut Array<f64>) {
    if ABSOLUTE_POS < count {
        let mut sum = 0.0f64;
        for column in 0..columns {
            let value = values[ABSOLUTE_POS * width + column];
            sum += value * value;
        }
        out[ABSOLUTE_POS] = sum;
    }
}
