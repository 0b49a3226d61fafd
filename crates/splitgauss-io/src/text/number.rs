//! Numbers as programs print them.

/// Any number of this many digits fits in 63 bits.
const MOST_DIGITS: usize = 18;

/// The value of the digits that `text` starts with, and what follows them.
#[inline(always)]
pub fn leading_digits(text: &[u8]) -> Option<(u64, &[u8])> {
    if let Some((value, length)) = text.first_chunk().and_then(|&bytes| few_digits(bytes)) {
        return Some((value, &text[length..]));
    }
    let (mut value, mut length) = (0u64, 0);
    while let Some(digit @ b'0'..=b'9') = text.get(length) {
        value = value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
        length += 1;
    }
    (1..=MOST_DIGITS).contains(&length).then(|| (value, &text[length..]))
}

/// The value and length of the one to seven digits that `bytes` start with, with no branch on that length.
#[inline(always)]
fn few_digits(bytes: [u8; 8]) -> Option<(u64, usize)> {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    let digits = u64::from_le_bytes(bytes) ^ (EACH_BYTE * u64::from(b'0'));
    // The top bit of a byte marks a value past 9. A carry spoils only the bytes after the first such.
    let others = (digits.wrapping_add(EACH_BYTE * (0x7f - 9)) | digits) & (EACH_BYTE * 0x80);
    let length = others.trailing_zeros() as usize / 8;
    (1..8).contains(&length).then(|| {
        let padded = digits << (8 * (8 - length));
        let pairs = (padded * 10 + (padded >> 8)) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
        ((fours & 0xffff) * 10_000 + (fours >> 32), length)
    })
}

/// The real number that `text` starts with, and what follows it.
#[inline(always)]
pub fn leading_real(text: &[u8]) -> Option<(f64, &[u8])> {
    fast_float2::parse_partial(text).ok().map(|(value, length)| (value, &text[length..]))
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
