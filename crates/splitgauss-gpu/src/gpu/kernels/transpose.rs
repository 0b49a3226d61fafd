//! Between blocks, and vectors laid end to end in the caller's numbering.

use cubecl::prelude::*;

use super::UNITS;

/// The side of the square that a cube turns over.
pub const TILE: usize = 32;

/// Which columns of a block of `rows` by `width` the vectors are, and where their rows lie in it.
#[derive(CubeLaunch, CubeType)]
pub struct Window {
    pub rows: usize,
    pub width: usize,
    pub first_column: usize,
    pub columns: usize,
    pub is_natural: u32,
    pub positions: Array<u32>,
}

#[cube]
impl Window {
    fn place(&self, row: usize, column: usize) -> usize {
        let mut position = row;
        if self.is_natural == 0 {
            position = self.positions[row] as usize;
        }
        position * self.width + self.first_column + column
    }
}

/// Sets the window to `vectors`, with a thread for each element.
#[cube(launch_unchecked)]
pub fn scatter(window: &Window, vectors: &Array<f64>, block: &mut Array<f64>) {
    let (row, column) = (ABSOLUTE_POS / window.columns, ABSOLUTE_POS % window.columns);
    if row < window.rows {
        block[window.place(row, column)] = vectors[column * window.rows + row];
    }
}

/// Fills `vectors` from `offset` on with the window plus any centre, with a cube for each tile.
#[cube(launch_unchecked)]
pub fn collect(
    window: &Window,
    block: &Array<f64>,
    has_centre: u32,
    centre: &Array<f64>,
    offset: usize,
    vectors: &mut Array<f64>,
) {
    // The spare column keeps the threads that read down a column in different banks.
    let mut tile = SharedMemory::<f64>::new(comptime!(TILE * (TILE + 1)));
    let across = window.columns.div_ceil(TILE);
    let (first_row, first_column) = (CUBE_POS / across * TILE, CUBE_POS % across * TILE);
    let (fast, slow) = (UNIT_POS as usize % TILE, UNIT_POS as usize / TILE);
    #[unroll]
    for turn in 0..comptime!(TILE * TILE / UNITS) {
        let row = slow + comptime!(turn * UNITS / TILE);
        if first_row + row < window.rows && first_column + fast < window.columns {
            tile[row * comptime!(TILE + 1) + fast] = block[window.place(first_row + row, first_column + fast)];
        }
    }
    sync_cube();
    let row = first_row + fast;
    if row < window.rows {
        let mut base = 0.0f64;
        if has_centre == 1 {
            base = centre[row];
        }
        #[unroll]
        for turn in 0..comptime!(TILE * TILE / UNITS) {
            let column = slow + comptime!(turn * UNITS / TILE);
            if first_column + column < window.columns {
                vectors[offset + (first_column + column) * window.rows + row] =
                    base + tile[fast * comptime!(TILE + 1) + column];
            }
        }
    }
}
