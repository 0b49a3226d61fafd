//! The exponential and the logarithm with no branch or table, so that loops over them are vectorised.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use crate::runtime::simd::mul_add;

/// Adding this rounds a small number to a whole one, which the low bits of the sum then hold.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
/// The leading bits of log 2, whose product with any exponent is exact, and the rest.
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() >> 21 << 21);
const LN_2_LOW: f64 = (LN_2 - LN_2_HIGH) + 2.319_046_813_846_299_6e-17;

/// Σ `coefficients`ₖ xᵏ, as its even and odd halves, which do not wait for each other.
#[inline(always)]
fn polynomial<const FMA: bool, const N: usize>(coefficients: &[f64; N], x: f64) -> f64 {
    let (square, mut even, mut odd) = (x * x, coefficients[N - 2], coefficients[N - 1]);
    for pair in (0..N / 2 - 1).rev() {
        even = mul_add::<FMA>(even, square, coefficients[2 * pair]);
        odd = mul_add::<FMA>(odd, square, coefficients[2 * pair + 1]);
    }
    mul_add::<FMA>(odd, x, even)
}

/// eˣ to a few units of rounding, with x held to [−708, 709]. NaN stays NaN.
#[inline(always)]
pub fn exp<const FMA: bool>(x: f64) -> f64 {
    const INVERSE_FACTORIALS: [f64; 14] = {
        let (mut terms, mut k) = ([1.0; 14], 1);
        while k < 14 {
            terms[k] = terms[k - 1] / k as f64;
            k += 1;
        }
        terms
    };
    let x = x.clamp(-708.0, 709.0);
    let rounded = mul_add::<FMA>(x, LOG2_E, ROUNDER);
    let power = rounded - ROUNDER;
    let rest = mul_add::<FMA>(power, -LN_2_LOW, mul_add::<FMA>(power, -LN_2_HIGH, x));
    polynomial::<FMA, 14>(&INVERSE_FACTORIALS, rest) * f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52)
}

/// log(1 + x) to a few units of rounding, for finite x ≥ 0. Infinity and NaN give NaN.
#[inline(always)]
pub fn ln_1p<const FMA: bool>(x: f64) -> f64 {
    const INVERSE_ODDS: [f64; 10] = {
        let (mut terms, mut k) = ([0.0; 10], 0);
        while k < 10 {
            terms[k] = 2.0 / (2 * k + 1) as f64;
            k += 1;
        }
        terms
    };
    // 1 + x = 2^power (1 + rest), with 1 + rest within a factor √2 of 1.
    let bits = (1.0 + x).to_bits();
    let power = bits.wrapping_sub(FRAC_1_SQRT_2.to_bits()) >> 52;
    let rest = if power == 0 { x } else { f64::from_bits(bits.wrapping_sub(power << 52)) - 1.0 };
    let (ratio, power) = (rest / (2.0 + rest), f64::from_bits(ROUNDER.to_bits() | power) - ROUNDER);
    mul_add::<FMA>(power, LN_2, mul_add::<FMA>(ratio, polynomial::<FMA, 10>(&INVERSE_ODDS, ratio * ratio), 0.0 * x))
}
