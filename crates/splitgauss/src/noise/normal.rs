//! Box-Muller without branches or calls, so that it vectorises.
//!
//! One counter gives four consecutive rows of a draw. Each half of its output makes a pair of normals,
//! with 42 bits for the radius and 22 for the angle. Normals reach 7.7 deviations, their variance is 1
//! to within 1e-13, and evenly spaced angles leave the pair exactly uncorrelated.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2};

use super::Noise;
use super::philox::{LOW, round_keys, rounds};
use crate::runtime::simd::{Kernel, mul_add};

/// Counters handled at once.
const BATCH: usize = 32;
const ANGLE_BITS: u32 = 22;
const ONE: u64 = 1f64.to_bits();

pub(super) struct Fill<'a> {
    pub noise: &'a Noise<'a>,
    pub first_row: usize,
    pub width: usize,
    pub out: &'a mut [f64],
}

impl Kernel for Fill<'_> {
    type Output = ();

    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Self { noise, first_row, width, mut out } = self;
        let (keys, tag) = (round_keys(noise.stream.key), u64::from(noise.stream.tag));
        let (shift, column_mask) = (width.trailing_zeros(), width as u64 - 1);
        let (mut group, mut skip) = (first_row as u64 / 4, first_row % 4 * width);
        let mut radii = [0.0; 2 * BATCH];
        let (mut bits, mut normals, mut rows) = ([0; 2 * BATCH], [[0.0; 2 * BATCH]; 2], [0.0; 4 * BATCH]);
        while !out.is_empty() {
            let counter = |k: usize| {
                let draw = noise.first_draw.wrapping_add(k as u64 & column_mask);
                [group + (k as u64 >> shift), draw, draw >> 32, tag]
            };
            // Two counters at once keep the multipliers busy, since each round waits for the last.
            for k in 0..BATCH / 2 {
                let both = rounds([counter(k), counter(k + BATCH / 2)], &keys);
                for (k, words) in [(k, both[0]), (k + BATCH / 2, both[1])] {
                    (bits[k], bits[BATCH + k]) = (words[0] << 32 | words[1] & LOW, words[2] << 32 | words[3] & LOW);
                }
            }
            // Short loops, so that the processor can overlap the long chains of several turns.
            for k in 0..2 * BATCH {
                (normals[0][k], normals[1][k]) = log_argument(open_unit::<{ 64 - ANGLE_BITS }>(bits[k]));
            }
            for k in 0..2 * BATCH {
                radii[k] = squared_radius::<FMA>(normals[0][k], normals[1][k]);
            }
            for k in 0..2 * BATCH {
                radii[k] = radii[k].sqrt() * noise.deviation;
                normals[1][k] = (open_unit::<{ ANGLE_BITS - 2 }>(bits[k] << (64 - ANGLE_BITS)) - 0.5) * FRAC_PI_2;
            }
            for k in 0..2 * BATCH {
                (normals[0][k], normals[1][k]) = on_circle::<FMA>(radii[k], normals[1][k], bits[k]);
            }
            let count = out.len().min(4 * BATCH - skip);
            let head;
            (head, out) = out.split_at_mut(count);
            if let Ok(whole) = <&mut [f64; 4 * BATCH]>::try_from(&mut *head) {
                interleave(&normals, width, whole);
            } else {
                interleave(&normals, width, &mut rows);
                head.copy_from_slice(&rows[skip..][..count]);
            }
            (group, skip) = (group + (BATCH as u64 >> shift), 0);
        }
    }
}

#[inline(always)]
fn interleave(normals: &[[f64; 2 * BATCH]; 2], width: usize, out: &mut [f64; 4 * BATCH]) {
    #[inline(always)]
    fn by<const W: usize>(normals: &[[f64; 2 * BATCH]; 2], out: &mut [f64; 4 * BATCH]) {
        for group in 0..BATCH / W {
            for row in 0..4 {
                out[(4 * group + row) * W..][..W]
                    .copy_from_slice(&normals[row % 2][row / 2 * BATCH + group * W..][..W]);
            }
        }
    }
    match width {
        1 => by::<1>(normals, out),
        4 => by::<4>(normals, out),
        8 => by::<8>(normals, out),
        16 => by::<16>(normals, out),
        _ => unreachable!("no block is {width} columns wide"),
    }
}

/// The top `BITS` bits, at most 52, as the midpoint of one of that many cells of (0, 1).
#[inline(always)]
pub(super) fn open_unit<const BITS: u32>(bits: u64) -> f64 {
    f64::from_bits(ONE | bits >> (64 - BITS) << (52 - BITS)) - (1.0 - 0.5 / (1u64 << BITS) as f64)
}

/// k and s = (m − 1)/(m + 1), where u = 2ᵏ m with m within √2 of 1. Then log u = k log 2 + 2 atanh s.
#[inline(always)]
fn log_argument(u: f64) -> (f64, f64) {
    const MANTISSA: u64 = (1 << 52) - 1;
    const TWO_TO_52: f64 = (1u64 << 52) as f64;
    let shifted = u.to_bits() + (ONE - FRAC_1_SQRT_2.to_bits());
    let m = f64::from_bits((shifted & MANTISSA) + FRAC_1_SQRT_2.to_bits());
    (f64::from_bits(TWO_TO_52.to_bits() | shifted >> 52) - (TWO_TO_52 + 1023.0), (m - 1.0) / (m + 1.0))
}

/// −2 log u, from its [`log_argument`].
#[inline(always)]
fn squared_radius<const FMA: bool>(k: f64, s: f64) -> f64 {
    const SERIES: [f64; 8] = [-4., -4. / 3., -4. / 5., -4. / 7., -4. / 9., -4. / 11., -4. / 13., -4. / 15.];
    mul_add::<FMA>(s, polynomial::<FMA>(s * s, SERIES), k * (-2.0 * LN_2))
}

/// `angle` lies in the quarter around 0, and the two lowest `bits` reflect it into the other three.
#[inline(always)]
fn on_circle<const FMA: bool>(radius: f64, angle: f64, bits: u64) -> (f64, f64) {
    let sine = polynomial::<FMA>(angle * angle, const { alternating_factorials(1) });
    let cosine = polynomial::<FMA>(angle * angle, const { alternating_factorials(0) });
    let (along, across) = ((radius * cosine).to_bits() ^ bits << 63, (radius * angle * sine).to_bits());
    let swap = (along ^ across) & (bits >> 1 & 1).wrapping_neg();
    (f64::from_bits(along ^ swap), f64::from_bits(across ^ swap))
}

/// Estrin's scheme, whose chain of dependent steps is shorter than Horner's.
#[inline(always)]
fn polynomial<const FMA: bool>(x: f64, c: [f64; 8]) -> f64 {
    let square = x * x;
    let low = mul_add::<FMA>(mul_add::<FMA>(c[3], x, c[2]), square, mul_add::<FMA>(c[1], x, c[0]));
    let high = mul_add::<FMA>(mul_add::<FMA>(c[7], x, c[6]), square, mul_add::<FMA>(c[5], x, c[4]));
    mul_add::<FMA>(high, square * square, low)
}

/// (−1)ᵏ/(2k + first)!: the series of the cosine for `first` = 0, and of the sine for 1.
const fn alternating_factorials(first: usize) -> [f64; 8] {
    let (mut terms, mut k) = ([1.0; 8], 1);
    while k < 8 {
        terms[k] = -terms[k - 1] / ((2 * k + first) * (2 * k + first - 1)) as f64;
        k += 1;
    }
    terms
}

#[cfg(test)]
mod tests {
    use super::super::{Stream, philox::philox};
    use super::*;
    use crate::runtime::simd::InstructionSet;

    fn by_the_library(bits: u64) -> [f64; 2] {
        let radius = (-2.0 * (((bits >> 22) as f64 + 0.5) / 2f64.powi(42)).ln()).sqrt();
        let (sine, cosine) = ((((bits >> 2 & 0xfffff) as f64 + 0.5) / 2f64.powi(20) - 0.5) * FRAC_PI_2).sin_cos();
        let along = if bits & 1 == 1 { -radius * cosine } else { radius * cosine };
        if bits & 2 == 2 { [radius * sine, along] } else { [along, radius * sine] }
    }

    #[test]
    fn every_instruction_set_and_width_gives_box_muller_of_philox() {
        let (stream, first_draw) = (Stream::from_key(77).child(3), (1 << 32) - 2);
        for simd in InstructionSet::available() {
            for (width, first_row) in [(1, 0), (1, 7), (4, 5), (8, 2), (16, 1001)] {
                let mut out = vec![0.0; 301 * width];
                Noise::new(stream, first_draw).fill(simd, first_row, width, &mut out);
                for (at, value) in out.iter().enumerate() {
                    let (row, draw) = (first_row + at / width, first_draw + (at % width) as u64);
                    let words = philox([row as u32 / 4, draw as u32, (draw >> 32) as u32, stream.tag], stream.key);
                    let [a, b, c, d] = words.map(u64::from);
                    assert!((value - by_the_library([a << 32 | b, c << 32 | d][row / 2 % 2])[row % 2]).abs() < 2e-13);
                }
            }
        }
    }

    #[test]
    fn the_extreme_bits_give_the_far_tail_and_the_centre() {
        let squared = |bits| {
            let (k, s) = log_argument(open_unit::<42>(bits));
            squared_radius::<false>(k, s)
        };
        assert!((squared(0) / (86.0 * LN_2) - 1.0).abs() < 1e-14);
        assert!((squared(u64::MAX) * 2f64.powi(42) - 1.0).abs() < 1e-12);
    }
}
