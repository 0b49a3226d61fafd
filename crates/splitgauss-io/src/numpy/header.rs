//! The header of an `.npy` array: a Python dictionary with the keys `descr`, `fortran_order` and `shape`.
//!
//! Only flat values occur for the arrays that we take, so no general parser of Python literals meets the bytes.

use std::io::Read;

use crate::error::{excerpt, malformed, require};
use crate::{Error, Result};

/// The first bytes of every `.npy` file.
pub const MAGIC: &[u8] = b"\x93NUMPY";
/// The limit that NumPy itself sets.
const MOST_HEADER_BYTES: usize = 10_000;
/// The data start at a multiple of this, so that they can be mapped into memory.
const ALIGNMENT: usize = 64;

/// The type of an array's elements.
#[derive(Clone, Copy)]
pub struct Dtype {
    /// NumPy's letter: `f` for reals, `i` and `u` for integers, `b` for booleans, `S` and `U` for text.
    pub kind: char,
    pub bytes: usize,
    pub big_endian: bool,
}

/// What an array says of itself.
pub struct Header {
    pub dtype: Dtype,
    pub fortran_order: bool,
    pub shape: Vec<usize>,
}

impl Header {
    /// Reads up to the first byte of data.
    pub fn read(stream: &mut impl Read) -> Result<Self> {
        let mut fill =
            |buffer: &mut [u8]| stream.read_exact(buffer).map_err(|cause| Error::unreadable(cause).at("header"));
        let (mut start, mut length) = ([0; MAGIC.len() + 2], [0; 4]);
        fill(&mut start)?;
        match start.strip_prefix(MAGIC) {
            Some([1, _]) => fill(&mut length[..2])?,
            Some([2 | 3, _]) => fill(&mut length)?,
            _ => return Err(malformed!("this is not an .npy array of version 1, 2 or 3")),
        }
        let length = u32::from_le_bytes(length) as usize;
        require!(
            length <= MOST_HEADER_BYTES,
            "the header claims {length} bytes, past the limit of {MOST_HEADER_BYTES}"
        );
        let mut text = vec![0; length];
        fill(&mut text)?;
        Self::parse(&String::from_utf8_lossy(&text).replace(char::is_whitespace, "").replace('"', "'"))
    }

    fn parse(dictionary: &str) -> Result<Self> {
        require!(!dictionary.contains("'descr':["), "the array holds records; save one field of them");
        let value = |key: &str, open: &str, close: &[char]| {
            let (_, rest) = dictionary.split_once(&format!("'{key}':{open}"))?;
            Some(rest.split_once(close)?.0)
        };
        let damaged = |key| malformed!("the header has no valid `{key}`");
        let dtype = value("descr", "'", &['\'']).ok_or_else(|| damaged("descr"))?;
        let fortran_order = match value("fortran_order", "", &[',', '}']) {
            Some("True") => true,
            Some("False") => false,
            _ => return Err(damaged("fortran_order")),
        };
        // Python 2 ends a long integer with L.
        let sizes =
            |tuple: &str| tuple.split_terminator(',').map(|size| size.trim_end_matches('L').parse().ok()).collect();
        let shape = value("shape", "(", &[')']).and_then(sizes).ok_or_else(|| damaged("shape"))?;
        Ok(Self { dtype: Dtype::parse(dtype)?, fortran_order, shape })
    }
}

impl Dtype {
    fn parse(descr: &str) -> Result<Self> {
        let mut letters = descr.trim_start_matches(['<', '>', '|', '=']).chars();
        let big_endian = descr.starts_with('>') || (!descr.starts_with('<') && cfg!(target_endian = "big"));
        let (kind, bytes) = match (letters.next(), letters.as_str().parse()) {
            (Some(kind @ 'f'), Ok(bytes @ (2 | 4 | 8)))
            | (Some(kind @ ('i' | 'u')), Ok(bytes @ (1 | 2 | 4 | 8)))
            | (Some(kind @ 'b'), Ok(bytes @ 1))
            | (Some(kind @ 'S'), Ok(bytes @ 1..=64)) => (kind, bytes),
            (Some(kind @ 'U'), Ok(characters @ 1..=64)) => (kind, 4 * characters),
            (Some('c'), _) => return Err(malformed!("the values are complex, and only real values are supported")),
            (Some('f'), _) => {
                return Err(malformed!("long doubles differ between machines; save the array as float64"));
            }
            (Some('O'), _) => {
                return Err(malformed!(
                    "the array holds Python objects; save a sparse matrix with scipy.sparse.save_npz"
                ));
            }
            _ => return Err(malformed!("dtype {} is not a type of real numbers", excerpt(descr.as_bytes()))),
        };
        Ok(Self { kind, bytes, big_endian })
    }
}

/// All that precedes the data of a float64 array in C order and this machine's byte order.
pub fn header_of_reals(shape: &[usize]) -> Result<Vec<u8>> {
    header_of("f8", shape)
}

/// The same for any `kind` of element, as NumPy spells it.
pub fn header_of(kind: &str, shape: &[usize]) -> Result<Vec<u8>> {
    const MOST_DIMENSIONS: usize = 64;
    require!(shape.len() <= MOST_DIMENSIONS, "an array has at most {MOST_DIMENSIONS} dimensions, not {}", shape.len());
    let order = if cfg!(target_endian = "big") { '>' } else { '<' };
    let sizes: String = shape.iter().map(|size| format!("{size},")).collect();
    let dictionary = format!("{{'descr': '{order}{kind}', 'fortran_order': False, 'shape': ({sizes}), }}");
    let preamble = MAGIC.len() + 4;
    let width = (preamble + dictionary.len() + 1).next_multiple_of(ALIGNMENT) - preamble - 1;
    let text = format!("{dictionary:width$}\n");
    Ok([MAGIC, &[1, 0], &(text.len() as u16).to_le_bytes(), text.as_bytes()].concat())
}
