//! Elementary functions of doubles, which Vulkan does not have.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use cubecl::prelude::*;

const ONE: u64 = 1f64.to_bits();
const ROOT_HALF: u64 = FRAC_1_SQRT_2.to_bits();
const MANTISSA: u64 = (1 << 52) - 1;
/// The leading bits of log 2, whose product with any exponent is exact, and the rest.
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() >> 21 << 21);
const LN_2_LOW: f64 = (LN_2 - LN_2_HIGH) + 2.319_046_813_846_299_6e-17;

/// A series, by Horner's rule.
#[cube]
fn series(x: f64, #[comptime] coefficients: Series) -> f64 {
    let mut sum = f64::cast_from(comptime!(coefficients.term(coefficients.terms() - 1)));
    #[unroll]
    for k in 1..comptime!(coefficients.terms()) {
        sum = fma(sum, x, f64::cast_from(comptime!(coefficients.term(coefficients.terms() - 1 - k))));
    }
    sum
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Series {
    /// 2 atanh(s)/s in s², for |s| < 0.172.
    Atanh,
    /// sin(a)/a in a², for |a| < π/4.
    Sine,
    /// cos a in a², likewise.
    Cosine,
    /// eˣ, for |x| < 0.35.
    Exp,
}

impl Series {
    fn terms(self) -> usize {
        match self {
            Self::Atanh => 10,
            Self::Exp => 14,
            Self::Sine | Self::Cosine => 8,
        }
    }

    fn term(self, k: usize) -> f64 {
        let over_factorial = |n: usize| (1..=n).fold(1.0, |product, factor| product / factor as f64);
        let sign = (-1f64).powi(k as i32);
        match self {
            Self::Atanh => 2.0 / (2 * k + 1) as f64,
            Self::Exp => over_factorial(k),
            Self::Sine => sign * over_factorial(2 * k + 1),
            Self::Cosine => sign * over_factorial(2 * k),
        }
    }
}

/// log `x`, for a positive normal double. With x = 2ᵏ m and m within √2 of 1, it is k log 2 + 2 atanh((m − 1)/(m + 1)).
#[cube]
pub fn log(x: f64) -> f64 {
    let shifted = u64::reinterpret(x) + comptime!(ONE - ROOT_HALF);
    let m = f64::reinterpret((shifted & MANTISSA) + ROOT_HALF);
    let (k, s) = (f64::cast_from(i32::cast_from(shifted >> 52u64) - 1023), (m - 1.0) / (m + 1.0));
    fma(s, series(s * s, comptime!(Series::Atanh)), k * LN_2)
}

/// log(1 + `x`), for x ≥ 0. Infinity and NaN stay as they are.
#[cube]
pub fn log_1p(x: f64) -> f64 {
    let s = x / (2.0 + x);
    select(x < 0.4, s * series(s * s, comptime!(Series::Atanh)), select(is_finite(x), log(1.0 + x), x))
}

/// eˣ, with x held to [−708, 709] as on the CPU. NaN stays NaN.
#[cube]
pub fn exp(x: f64) -> f64 {
    let held = select(x < -708.0, -708.0f64, select(x > 709.0, 709.0f64, x));
    // The sum is positive, so truncating it rounds to the nearest.
    let biased = u32::cast_from(fma(held, LOG2_E, 1023.5f64));
    let power = f64::cast_from(biased) - 1023.0;
    let rest = fma(-power, LN_2_LOW, fma(-power, LN_2_HIGH, held));
    series(rest, comptime!(Series::Exp)) * f64::reinterpret(u64::cast_from(biased) << 52u64)
}

/// By its bits, since a Vulkan compiler may assume that every number is finite.
#[cube]
fn is_finite(x: f64) -> bool {
    ((u64::reinterpret(x) >> 52u64) & 0x7ffu64) != 0x7ffu64
}

/// The sine and cosine of an angle within π/4 of zero.
#[cube]
pub fn sine_and_cosine(angle: f64) -> (f64, f64) {
    (angle * series(angle * angle, comptime!(Series::Sine)), series(angle * angle, comptime!(Series::Cosine)))
}
