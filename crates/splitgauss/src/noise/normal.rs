//! Box-Muller without branches or calls, so that it vectorises. One counter gives rows 2k and 2k + 1 of a draw.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2};

use super::Noise;
use super::philox::{LOW, round_keys, rounds};
use crate::runtime::simd::{Kernel, mul_add};

/// Counters handled at once.
const BATCH: usize = 64;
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
        let (mut pair, mut skip) = (first_row as u64 / 2, first_row % 2 * width);
        let (mut bits, mut normals, mut rows) = ([[0; BATCH]; 2], [[0.0; BATCH]; 2], [0.0; 2 * BATCH]);
        while !out.is_empty() {
            for k in 0..BATCH {
                let draw = noise.first_draw.wrapping_add(k as u64 & column_mask);
                let words = rounds([pair + (k as u64 >> shift), draw, draw >> 32, tag], &keys);
                (bits[0][k], bits[1][k]) = (words[0] << 32 | words[1] & LOW, words[2] << 32 | words[3] & LOW);
            }
            for k in 0..BATCH {
                (normals[0][k], normals[1][k]) = box_muller::<FMA>(bits[0][k], bits[1][k], noise.deviation);
            }
            let count = out.len().min(2 * BATCH - skip);
            let head;
            (head, out) = out.split_at_mut(count);
            if let Ok(whole) = <&mut [f64; 2 * BATCH]>::try_from(&mut *head) {
                interleave(&normals, width, whole);
            } else {
                interleave(&normals, width, &mut rows);
                head.copy_from_slice(&rows[skip..][..count]);
            }
            (pair, skip) = (pair + (BATCH as u64 >> shift), 0);
        }
    }
}

#[inline(always)]
fn interleave(normals: &[[f64; BATCH]; 2], width: usize, out: &mut [f64; 2 * BATCH]) {
    #[inline(always)]
    fn by<const W: usize>(normals: &[[f64; BATCH]; 2], out: &mut [f64; 2 * BATCH]) {
        for pair in 0..BATCH / W {
            out[2 * pair * W..][..W].copy_from_slice(&normals[0][pair * W..][..W]);
            out[(2 * pair + 1) * W..][..W].copy_from_slice(&normals[1][pair * W..][..W]);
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

/// The top 52 bits as the midpoint of one of 2⁵² cells of (0, 1). Normals then reach 8.57 deviations.
#[inline(always)]
pub(super) fn open_unit(bits: u64) -> f64 {
    f64::from_bits(ONE | bits >> 12) - (1.0 - f64::EPSILON / 2.0)
}

#[inline(always)]
fn box_muller<const FMA: bool>(radial: u64, angular: u64, deviation: f64) -> (f64, f64) {
    let radius = (-2.0 * log::<FMA>(open_unit(radial))).sqrt() * deviation;
    // The angle lies in the quarter around 0, and two spare bits reflect it into the other three.
    let angle = (open_unit(angular) - 0.5) * FRAC_PI_2;
    let sine = angle * horner::<FMA, 8>(angle * angle, &const { alternating_factorials(1) });
    let cosine = horner::<FMA, 8>(angle * angle, &const { alternating_factorials(0) });
    let (along, across) = ((radius * cosine).to_bits() ^ angular << 63, (radius * sine).to_bits());
    let swap = (along ^ across) & (angular >> 1 & 1).wrapping_neg();
    (f64::from_bits(along ^ swap), f64::from_bits(across ^ swap))
}

/// log x = k log 2 + 2 atanh((m − 1)/(m + 1)), with x = 2ᵏ m and m within √2 of 1.
#[inline(always)]
fn log<const FMA: bool>(x: f64) -> f64 {
    const MANTISSA: u64 = (1 << 52) - 1;
    const TWO_TO_52: f64 = (1u64 << 52) as f64;
    const SERIES: [f64; 9] = [2., 2. / 3., 2. / 5., 2. / 7., 2. / 9., 2. / 11., 2. / 13., 2. / 15., 2. / 17.];
    let shifted = x.to_bits() + (ONE - FRAC_1_SQRT_2.to_bits());
    let k = f64::from_bits(TWO_TO_52.to_bits() | shifted >> 52) - (TWO_TO_52 + 1023.0);
    let m = f64::from_bits((shifted & MANTISSA) + FRAC_1_SQRT_2.to_bits());
    let s = (m - 1.0) / (m + 1.0);
    mul_add::<FMA>(s, horner::<FMA, 9>(s * s, &SERIES), k * LN_2)
}

#[inline(always)]
fn horner<const FMA: bool, const N: usize>(x: f64, coefficients: &[f64; N]) -> f64 {
    let mut sum = coefficients[N - 1];
    for k in (0..N - 1).rev() {
        sum = mul_add::<FMA>(sum, x, coefficients[k]);
    }
    sum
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

    fn by_the_library(radial: u64, angular: u64) -> [f64; 2] {
        let radius = (-2.0 * open_unit(radial).ln()).sqrt();
        let (sine, cosine) = ((open_unit(angular) - 0.5) * FRAC_PI_2).sin_cos();
        let along = if angular & 1 == 1 { -radius * cosine } else { radius * cosine };
        if angular & 2 == 2 { [radius * sine, along] } else { [along, radius * sine] }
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
                    let words = philox([row as u32 / 2, draw as u32, (draw >> 32) as u32, stream.tag], stream.key);
                    let [a, b, c, d] = words.map(u64::from);
                    assert!((value - by_the_library(a << 32 | b, c << 32 | d)[row % 2]).abs() < 1e-14);
                }
            }
        }
    }

    #[test]
    fn the_extreme_bits_give_the_far_tail_and_the_centre() {
        assert!((box_muller::<false>(0, 1 << 63, 1.0).0 - 8.5717).abs() < 1e-4);
        let centre = box_muller::<false>(u64::MAX, 1 << 63, 1.0).0;
        assert!((centre / f64::EPSILON.sqrt() - 1.0).abs() < 1e-12);
    }
}
