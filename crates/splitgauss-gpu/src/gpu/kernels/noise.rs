//! Counter-based normals, by the CPU's Philox and Box-Muller.
//!
//! The CPU spends a counter on four rows of one draw. A thread here holds neighbouring draws of one row, so it
//! spends one on four draws: row r of draw d is the CPU's row 4r + d mod 4 of draw ⌊d/4⌋.

use std::f64::consts::FRAC_PI_2;

use cubecl::prelude::*;

use super::functions::{log, sine_and_cosine};

/// Where noise comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    Off,
    /// Values that the host made, as it does for exact tests.
    Given,
    /// Counters, from a draw that is this far past a multiple of four.
    Counters(usize),
}

/// The values that were given, or else a [`splitgauss::noise::Counter`].
#[derive(CubeLaunch, CubeType)]
pub struct Source {
    #[cube(comptime)]
    pub origin: Origin,
    pub given: Array<f64>,
    pub first_key: u32,
    pub second_key: u32,
    pub tag: u32,
    pub first_draw: u64,
    pub deviation: f64,
}

/// The noise of one lane of a row, in a block of `lanes` lanes.
#[cube]
pub fn noise<N: Size>(source: &Source, row: usize, lane: usize, lanes: usize) -> Vector<f64, N> {
    let size = N::value();
    let mut values = Vector::<f64, N>::new(0.0f64);
    if comptime!(source.origin == Origin::Given) {
        #[unroll]
        for column in 0..size {
            let value = source.given[(row * lanes + lane) * size + column];
            if comptime!(size == 1) {
                values = Vector::new(value);
            } else {
                values[column] = value;
            }
        }
    } else if comptime!(source.origin != Origin::Off) {
        let (row, draw) = (u32::cast_from(row), source.first_draw + u64::cast_from(lane * size));
        if comptime!(size == 1) {
            let (low, high) = philox(source, row, draw >> 2u64);
            let (first, second) = pair(source, select((draw & 2u64) == 0, low, high));
            values = Vector::new(select((draw & 1u64) == 0, first, second));
        } else {
            let skip = comptime!(source.origin.skip());
            #[unroll]
            for turn in 0..comptime!((skip + size).div_ceil(4)) {
                let (low, high) = philox(source, row, (draw >> 2u64) + comptime!(turn as u64));
                #[unroll]
                for half in 0..2usize {
                    // What no column takes is never computed.
                    let (first, second) = pair(source, if comptime!(half == 0) { low } else { high });
                    let place = comptime!(4 * turn + 2 * half);
                    if comptime!((skip..skip + size).contains(&place)) {
                        values[comptime!(place - skip)] = first;
                    }
                    if comptime!((skip..skip + size).contains(&(place + 1))) {
                        values[comptime!(place + 1 - skip)] = second;
                    }
                }
            }
        }
    }
    values
}

impl Origin {
    fn skip(self) -> usize {
        if let Self::Counters(skip) = self { skip } else { 0 }
    }
}

/// The top `count` bits, as the midpoint of one of that many cells of (0, 1). Converting an integer would be slower.
#[cube]
fn open_unit(bits: u64, #[comptime] count: u64) -> f64 {
    let fraction = (bits >> comptime!(64 - count)) << comptime!(52 - count);
    f64::reinterpret(fraction | comptime!(1f64.to_bits())) - comptime!(1.0 - 0.5f64.powi(count as i32 + 1))
}

/// Two normals, from 42 bits for the radius, 20 for an angle in one quarter, and 2 that reflect it into the others.
#[cube]
fn pair(source: &Source, bits: u64) -> (f64, f64) {
    let (low, radius) = (u32::cast_from(bits), source.deviation * f64::sqrt(-2.0 * log(open_unit(bits, 42u64))));
    let angle = (open_unit(bits << 42u64, 20u64) - 0.5) * FRAC_PI_2;
    let (sine, cosine) = sine_and_cosine(angle);
    let (along, across) = (select((low & 1u32) == 1, -radius, radius) * cosine, radius * sine);
    let is_swapped = (low & 2u32) == 2;
    (select(is_swapped, across, along), select(is_swapped, along, across))
}

/// The two halves of Philox4x32-10's output.
#[cube]
fn philox(source: &Source, row: u32, number: u64) -> (u64, u64) {
    let mut a = row;
    let mut b = u32::cast_from(number);
    let mut c = u32::cast_from(number >> 32u64);
    let mut d = source.tag;
    #[unroll]
    for round in 0..10u32 {
        let (first, second) = (u64::cast_from(a) * 0xd251_1f53u64, u64::cast_from(c) * 0xcd9e_8d57u64);
        a = u32::cast_from(second >> 32u64) ^ b ^ (source.first_key + comptime!(0x9e37_79b9u32.wrapping_mul(round)));
        c = u32::cast_from(first >> 32u64) ^ d ^ (source.second_key + comptime!(0xbb67_ae85u32.wrapping_mul(round)));
        b = u32::cast_from(second);
        d = u32::cast_from(first);
    }
    ((u64::cast_from(a) << 32u64) | u64::cast_from(b), (u64::cast_from(c) << 32u64) | u64::cast_from(d))
}
