//! The elements of an `.npy` array, widened and in C order.

use std::io::{self, Read, Write};

use half::f16;
use splitgauss::runtime::memory;

use super::header::{Dtype, Header};
use crate::error::{malformed, require};
use crate::{Error, Result, limits};

/// Bytes that are converted at a time; a multiple of every number's size.
const CHUNK_BYTES: usize = 1 << 16;
/// An element takes eight bytes, and as many again while it is reordered or assembled.
const MEMORY_AN_ELEMENT: usize = 16;

/// An array whose header has been read and found believable.
pub struct Array<R> {
    header: Header,
    count: usize,
    stream: R,
}

/// Appends the numbers in `$bytes`, each an `$element` in the byte order of `$dtype`, through `$widen`.
macro_rules! decode {
    ($bytes:expr, $dtype:expr, $out:expr, $element:ty, $widen:expr) => {{
        let elements = $bytes.as_chunks().0.iter().copied();
        if $dtype.big_endian {
            $out.extend(elements.map(<$element>::from_be_bytes).map($widen))
        } else {
            $out.extend(elements.map(<$element>::from_le_bytes).map($widen))
        }
    }};
}

/// As [`decode`], for any type of integers or booleans, cast to `$wide`.
macro_rules! decode_integers {
    ($bytes:expr, $dtype:expr, $out:expr, $wide:ty) => {
        match ($dtype.kind, $dtype.bytes) {
            ('i', 1) => decode!($bytes, $dtype, $out, i8, |x| x as $wide),
            ('i', 2) => decode!($bytes, $dtype, $out, i16, |x| x as $wide),
            ('i', 4) => decode!($bytes, $dtype, $out, i32, |x| x as $wide),
            ('i', _) => decode!($bytes, $dtype, $out, i64, |x| x as $wide),
            (_, 1) => decode!($bytes, $dtype, $out, u8, |x| x as $wide),
            (_, 2) => decode!($bytes, $dtype, $out, u16, |x| x as $wide),
            (_, 4) => decode!($bytes, $dtype, $out, u32, |x| x as $wide),
            (_, _) => decode!($bytes, $dtype, $out, u64, |x| x as $wide),
        }
    };
}

impl<R: Read> Array<R> {
    /// Reads the header from a stream of at most `capacity` bytes.
    pub fn open(mut stream: R, capacity: u64) -> Result<Self> {
        let header = Header::read(&mut stream)?;
        let count = header.shape.iter().fold(1usize, |count, &size| count.saturating_mul(size));
        limits::check_claim(count, capacity / header.dtype.bytes as u64, MEMORY_AN_ELEMENT)?;
        Ok(Self { header, count, stream })
    }

    /// The size along each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.header.shape
    }

    /// The elements of an array of any real type.
    pub fn into_reals(self) -> Result<Vec<f64>> {
        require!("fiub".contains(self.header.dtype.kind), "the array holds text, not numbers");
        self.into_elements(|bytes, dtype, out| match (dtype.kind, dtype.bytes) {
            ('f', 2) => decode!(bytes, dtype, out, f16, f64::from),
            ('f', 4) => decode!(bytes, dtype, out, f32, f64::from),
            ('f', _) => decode!(bytes, dtype, out, f64, f64::from),
            _ => decode_integers!(bytes, dtype, out, f64),
        })
    }

    /// The elements of an array of integers.
    pub fn into_integers(self) -> Result<Vec<i64>> {
        require!("iu".contains(self.header.dtype.kind), "the array does not hold integers");
        self.into_elements(|bytes, dtype, out| decode_integers!(bytes, dtype, out, i64))
    }

    /// The ASCII word that the array holds, as bytes or as Unicode.
    pub fn into_word(mut self) -> Result<Vec<u8>> {
        require!("SU".contains(self.header.dtype.kind) && self.count == 1, "the array is not one word");
        let mut word = vec![0; self.header.dtype.bytes];
        self.stream.read_exact(&mut word).map_err(Error::unreadable)?;
        word.retain(|&byte| byte != 0);
        Ok(word)
    }

    fn into_elements<T: Copy>(mut self, decode: impl Fn(&[u8], Dtype, &mut Vec<T>)) -> Result<Vec<T>> {
        let (count, dtype) = (self.count, self.header.dtype);
        let (mut elements, mut chunk) = (memory::reserved(count), Vec::new());
        loop {
            // Asking for a byte too many finds surplus data, and makes a compressed stream verify its checksum.
            let missing = (count - elements.len()) * dtype.bytes;
            chunk.clear();
            let mut stream = (&mut self.stream).take(CHUNK_BYTES.min(missing + 1) as u64);
            let length = stream.read_to_end(&mut chunk).map_err(Error::unreadable)?;
            require!(length <= missing, "there are more data than the {count} values that the header gives");
            decode(&chunk, dtype, &mut elements);
            if length < CHUNK_BYTES {
                break;
            }
        }
        if elements.len() < count {
            return Err(malformed!("the data end after {} of {count} values", elements.len()));
        }
        Ok(if self.header.fortran_order { to_c_order(&elements, &self.header.shape) } else { elements })
    }
}

fn to_c_order<T: Copy>(elements: &[T], shape: &[usize]) -> Vec<T> {
    // The same digits, in mixed radix, read from the other end.
    let fortran_position = |c_position: usize| {
        let step = |(rest, position), &size| (rest / size, position * size + rest % size);
        shape.iter().rev().fold((c_position, 0), step).1
    };
    (0..elements.len()).map(|position| elements[fortran_position(position)]).collect()
}

/// Writes data that [`header_of_reals`](super::header_of_reals) describes.
pub fn write_reals(out: &mut impl Write, values: &[f64]) -> io::Result<()> {
    out.write_all(bytemuck::cast_slice(values))
}
