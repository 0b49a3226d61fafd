//! Numbers as programs print them.

/// Any number of this many digits fits in 63 bits.
const MOST_DIGITS: usize = 18;

/// The value of the digits that `text` starts with, and what follows them.
#[inline(always)]
pub fn leading_digits(text: &[u8]) -> Option<(u64, &[u8])> {
    if let Some((value, length @ 1..8)) = text.first_chunk().map(|&bytes| eight_digits(bytes)) {
        return Some((value, &text[length..]));
    }
    let (mut value, mut length) = (0u64, 0);
    while let Some(digit @ b'0'..=b'9') = text.get(length) {
        value = value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
        length += 1;
    }
    (1..=MOST_DIGITS).contains(&length).then(|| (value, &text[length..]))
}

/// The value and length of the digits, up to eight, that `bytes` start with, with no branch on that length.
#[inline(always)]
fn eight_digits(bytes: [u8; 8]) -> (u64, usize) {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    let digits = u64::from_le_bytes(bytes) ^ (EACH_BYTE * u64::from(b'0'));
    // The top bit of a byte marks a value past 9. A carry spoils only the bytes after the first such.
    let others = (digits.wrapping_add(EACH_BYTE * (0x7f - 9)) | digits) & (EACH_BYTE * 0x80);
    let length = others.trailing_zeros() as usize / 8;
    let padded = digits.unbounded_shl(8 * (8 - length as u32));
    let pairs = padded.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(10_000 << 32 | 1) >> 32, length)
}

/// The real number that `text` starts with, and what follows it.
#[inline(always)]
pub fn leading_real(text: &[u8]) -> Option<(f64, &[u8])> {
    if let Some(start) = text.first_chunk()
        && let Some((value, length)) = long_decimal(start)
    {
        return Some((value, &text[length..]));
    }
    fast_float2::parse_partial(text).ok().map(|(value, length)| (value, &text[length..]))
}

/// The value and length of a double in full, such as `-1.2345678901234567e-03`, unless its rounding is in doubt.
///
/// A general parser loses a third of its time to branches on the sign and on the number of digits.
#[inline(always)]
fn long_decimal(text: &[u8; 32]) -> Option<(f64, usize)> {
    const TENS: [u64; 9] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    let digit_at = |at: usize| Some(u64::from(text[at].wrapping_sub(b'0'))).filter(|&digit| digit < 10);
    let sign = usize::from(text[0] == b'-');
    let (Some(units), b'.') = (digit_at(sign), text[sign + 1]) else { return None };
    let (first, 8) = eight_digits(*text[sign + 2..].first_chunk()?) else { return None };
    let (second, length) = eight_digits(*text[sign + 10..].first_chunk()?);
    let (mut digits, mut end) = ((units * TENS[8] + first) * TENS[length] + second, sign + 10 + length);
    // With two more there are 19 digits, which is all that 64 bits hold.
    for _ in 0..2 {
        let Some(digit) = digit_at(end) else { break };
        (digits, end) = (10 * digits + digit, end + 1);
    }
    let mut places = end - sign - 2;
    if let b'e' | b'E' = text[end] {
        let (b'-' | b'+', Some(mut exponent)) = (text[end + 1], digit_at(end + 2)) else { return None };
        let is_negative = text[end + 1] == b'-';
        end += 3;
        if let Some(digit) = digit_at(end) {
            (exponent, end) = (10 * exponent + digit, end + 1);
        }
        places = if is_negative { places + exponent as usize } else { places.checked_sub(exponent as usize)? };
    }
    if digit_at(end).is_some() {
        return None;
    }
    Some((f64::from_bits(over_power_of_ten(digits, places)?.to_bits() | (sign as u64) << 63), end))
}

/// The double nearest to `digits` / 10^`places`, where one product settles it (Lemire 2021).
#[inline(always)]
fn over_power_of_ten(digits: u64, places: usize) -> Option<f64> {
    /// For each power of five from the first, the leading 64 bits of its inverse, and the zeros that lead the power.
    const INVERSES: [(u64, u32); 27] = {
        let (mut inverses, mut at) = ([(0, 0); 27], 0);
        while at < inverses.len() {
            let power = 5u64.pow(at as u32 + 1);
            inverses[at] = (((1 << 127) / (power << power.leading_zeros()) as u128) as u64, power.leading_zeros());
            at += 1;
        }
        inverses
    };
    let (&(inverse, power_zeros), zeros) = (INVERSES.get(places.checked_sub(1)?)?, digits.checked_ilog2()? ^ 63);
    let bits = ((u128::from(digits << zeros) * u128::from(inverse)) >> 64) as u64;
    // The true bits are more, by under 2. Unless that could carry into those that decide, a last 1 stands for it.
    let scale = f64::from_bits(u64::from(1023 + power_zeros - zeros - places as u32 - 62) << 52);
    (bits & 0x1ff != 0x1ff).then_some((bits >> 1 | 1) as i64 as f64 * scale)
}

/// A word that is a real number. Its exponent may be Fortran's `D`.
pub fn real(word: &[u8]) -> Option<f64> {
    match leading_real(word)? {
        (value, []) => Some(value),
        (_, [b'd' | b'D', exponent @ ..]) => {
            fast_float2::parse([&word[..word.len() - exponent.len() - 1], b"e", exponent].concat()).ok()
        }
        _ => None,
    }
}

/// A word that is a count or an index. R prints 100000 as `1e+05`, and `savetxt` prints every number as a real.
pub fn whole(word: &[u8]) -> Option<usize> {
    const EXACT_BELOW: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    let value = match leading_digits(word) {
        Some((value, [])) => value,
        _ => real(word).filter(|value| (0.0..EXACT_BELOW).contains(value) && value.fract() == 0.0)? as u64,
    };
    value.try_into().ok()
}
