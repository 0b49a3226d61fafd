use splitgauss_io::{read_matrix, read_vector};
use zip::CompressionMethod::{Deflated, Stored};

use crate::support::{assert_refused, dense, gzip, integers, npy, npy_with_header, read, sparse_npz};

type NamedArray = (&'static str, Vec<u8>);

/// The arrays of `[[1, 0, 2, 0], [0, 3, 0, 4]]` in each of SciPy's layouts.
pub fn layouts() -> Vec<(&'static str, Vec<NamedArray>)> {
    let list = |values: &[i32]| integers(&format!("{},", values.len()), values);
    let wide = npy("<i8", "4,", [0i64, 1, 0, 1].map(i64::to_le_bytes).as_flattened());
    let blocks = integers("2, 2, 2", &[2, 0, 0, 4, 1, 0, 0, 3]);
    vec![
        ("csr", vec![("data", list(&[2, 1, 3, 4])), ("indices", list(&[2, 0, 1, 3])), ("indptr", list(&[0, 2, 4]))]),
        ("csc", vec![("data", list(&[1, 3, 2, 4])), ("indices", wide), ("indptr", list(&[0, 1, 2, 3, 4]))]),
        ("coo", vec![("data", list(&[4, 1, 2, 3])), ("row", list(&[1, 0, 0, 1])), ("col", list(&[3, 0, 2, 1]))]),
        ("coo", vec![("data", list(&[4, 1, 2, 3])), ("coords", integers("2, 4", &[1, 0, 0, 1, 3, 0, 2, 1]))]),
        ("dia", vec![("data", integers("2, 4", &[1, 3, 9, 9, 9, 9, 2, 4])), ("offsets", list(&[0, 2]))]),
        ("bsr", vec![("data", blocks), ("indices", list(&[1, 0])), ("indptr", list(&[0, 2]))]),
    ]
}

#[test]
fn every_sparse_layout_is_read() {
    for (format, arrays) in layouts() {
        for method in [Stored, Deflated] {
            let matrix = read(read_matrix, "a.npz", sparse_npz(format, &arrays, method));
            assert_eq!(matrix, Ok(dense(&[[1, 0, 2, 0], [0, 3, 0, 4]])), "{format}");
        }
    }
}

#[test]
fn inconsistent_sparse_arrays_are_refused() {
    let cases = [
        (0, 1, integers("4,", &[2, 0, 1, 4]), "index 4"),
        (0, 1, integers("4,", &[2, 0, -1, 3]), "index -1"),
        (0, 1, integers("3,", &[2, 0, 1]), "array `indices`: its shape is [3]"),
        (0, 1, npy("<f4", "4,", &[0; 16]), "does not hold integers"),
        (0, 2, integers("3,", &[0, 3, 2]), "`indptr` does not rise"),
        (0, 2, integers("3,", &[1, 2, 4]), "`indptr` does not rise"),
        (0, 0, npy("<c16", "4,", &[0; 64]), "array `data`: the values are complex"),
        (0, 0, npy("<f8", "1000000000000000,", &[0; 8]), "more than the file can hold"),
        (2, 1, integers("4,", &[2, 0, 0, 1]), "(2, 3) is outside"),
        (5, 1, integers("2,", &[2, 0]), "block column 2"),
        (5, 0, integers("2, 0, 2", &[]), "do not tile"),
    ];
    for (layout, array, content, cause) in cases {
        let (format, mut arrays) = layouts().swap_remove(layout);
        arrays[array].1 = content;
        assert_refused(read(read_matrix, "a.npz", sparse_npz(format, &arrays, Deflated)), cause);
    }
    let (_, arrays) = &layouts()[0];
    assert_refused(read(read_matrix, "a.npz", sparse_npz("lil", arrays, Stored)), "format `lil`");
    assert_refused(read(read_matrix, "a.npz", sparse_npz("csr", &arrays[..2], Stored)), "array `indptr`");
    assert_refused(read(read_matrix, "a.npz", &sparse_npz("csr", arrays, Stored)[..300]), "truncated");
    assert_refused(read(read_vector, "a.npz", sparse_npz("csr", arrays, Stored)), "save a vector as .npy");
}

#[test]
fn every_real_dtype_is_widened_in_either_byte_order() {
    let cases: [(&str, &[u8], f64); 12] = [
        ("f2", &[0x00, 0xc1], -2.5),
        ("f4", &0.1f32.to_le_bytes(), 0.1f32.into()),
        ("f8", &0.1f64.to_le_bytes(), 0.1),
        ("i1", &[0xfe], -2.0),
        ("i2", &(-300i16).to_le_bytes(), -300.0),
        ("i4", &(-70_000i32).to_le_bytes(), -7e4),
        ("i8", &(-5_000_000_000i64).to_le_bytes(), -5e9),
        ("u1", &[0xfe], 254.0),
        ("u2", &60_000u16.to_le_bytes(), 6e4),
        ("u4", &4_000_000_000u32.to_le_bytes(), 4e9),
        ("u8", &10_000_000_000_000_000_000u64.to_le_bytes(), 1e19),
        ("b1", &[1], 1.0),
    ];
    for (dtype, little, value) in cases {
        let big: Vec<u8> = little.iter().rev().copied().collect();
        assert_eq!(read(read_vector, "b.npy", npy(&format!("<{dtype}"), "1,", little)), Ok(vec![value]), "{dtype}");
        assert_eq!(read(read_vector, "b.npy", npy(&format!(">{dtype}"), "1,", &big)), Ok(vec![value]), "{dtype}");
    }
}

#[test]
fn shapes_and_orders_are_followed() {
    for shape in ["3,", "3, 1", "1, 3", "3L,"] {
        assert_eq!(read(read_vector, "b.npy.gz", gzip(integers(shape, &[1, 2, 3]))), Ok(vec![1.0, 2.0, 3.0]));
    }
    let by_columns =
        npy_with_header(r#"{"shape": (2, 3), "descr": "|u1", "fortran_order": True}"#, &[1, 4, 2, 0, 3, 6]);
    for content in [integers("2, 3", &[1, 2, 3, 4, 0, 6]), by_columns] {
        assert_eq!(read(read_matrix, "a.npy", content), Ok(dense(&[[1, 2, 3], [4, 0, 6]])));
    }
    assert_refused(read(read_vector, "b.npy", integers("2, 2", &[1; 4])), "not shape [2, 2]");
    assert_refused(read(read_matrix, "a.npy", integers("4,", &[1; 4])), "two dimensions");
}

#[test]
fn a_header_that_lies_or_describes_no_reals_is_refused() {
    let cases = [
        (integers("3,", &[1, 2]), "the data end after 2 of 3 values"),
        (integers("1,", &[1, 2]), "more data than the 1 values"),
        (integers("16384,", &[0; 16385]), "more data than the 16384 values"),
        (integers("1000000000000000,", &[1]), "more than the file can hold"),
        (integers("4294967296, 4294967296", &[]), "more than the file can hold"),
        (integers("-1,", &[]), "no valid `shape`"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(), "the header claims 4294967295 bytes"),
        (npy("<c8", "1,", &[0; 8]), "complex"),
        (npy("<f16", "1,", &[0; 16]), "long doubles"),
        (npy("|O", "1,", &[]), "Python objects"),
        (npy("<U1", "1,", &[0; 4]), "holds text"),
        (npy("<M8[s]", "1,", &[0; 8]), "dtype `<M8[s]`"),
        (npy_with_header("{'descr': [('a', '<f8')], 'fortran_order': False, 'shape': (0,)}", &[]), "records"),
    ];
    for (content, cause) in cases {
        assert_refused(read(read_vector, "b.npy", content), cause);
    }
}
