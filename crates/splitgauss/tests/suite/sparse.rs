//! Properties of the sparse algebra, against dense algebra.

use faer::Mat;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use splitgauss::sparse::{Order, Symmetric, Tiling};
use splitgauss::{Csr, Triangle};

use crate::matrices::{checked, dense, laplacian, lattice, shuffled, uniforms};

fn entries() -> impl Strategy<Value = Vec<(usize, usize, f64)>> {
    prop::collection::vec((0..9usize, 0..9usize, (-3..4).prop_map(f64::from)), 0..70)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn assembly_sums_and_products_match_dense_algebra(left in entries(), right in entries()) {
        let mut expected = Mat::<f64>::zeros(9, 9);
        left.iter().for_each(|&(i, j, value)| expected[(i, j)] += value);
        let (a, b) = (Csr::from_entries((9, 9), left).unwrap(), Csr::from_entries((9, 9), right).unwrap());
        prop_assert!(dense(&a) == expected && !a.values().contains(&0.0));
        prop_assert!(dense(&a.transpose()) == expected.transpose());
        prop_assert!(dense(&a.multiply(&b)) == &expected * dense(&b));
        prop_assert!(dense(&a.add(2.0, &b, -3.0)) == 2.0 * &expected - 3.0 * dense(&b));
    }

    #[test]
    fn compressed_rows_give_the_same_matrix_however_tidy_they_are(mut entries in entries(), kept in 0..12usize) {
        entries.truncate(kept);
        entries.sort_by_key(|entry| entry.0);
        let starts: Vec<usize> = (0..=9).map(|row| entries.partition_point(|entry| entry.0 < row)).collect();
        let (columns, values): (Vec<usize>, Vec<f64>) = entries.iter().map(|entry| (entry.1, entry.2)).unzip();
        let copy = Csr::from_compressed(9, &starts, &columns, &values).unwrap();
        prop_assert_eq!(copy, Csr::from_entries((9, 9), entries).unwrap());
        prop_assert_eq!(Csr::from_compressed(8, &starts, &columns, &values).is_err(), columns.contains(&8));
    }

    #[test]
    fn symmetry_is_found_exactly_and_either_half_gives_the_whole(entries in entries()) {
        let a = Csr::from_entries((9, 9), entries.into_iter().chain((0..9).map(|i| (i, i, 500.0)))).unwrap();
        prop_assert_eq!(Symmetric::new(a.clone(), None).is_ok(), a == a.transpose());
        let lower = Symmetric::new(a.filter(|i, j| j <= i), Some(Triangle::Lower)).unwrap();
        prop_assert_eq!(&lower, &Symmetric::new(lower.filter(|i, j| j >= i), Some(Triangle::Upper)).unwrap());
        prop_assert_eq!(&lower, &Symmetric::new(lower.transpose(), None).unwrap());
    }
}

#[test]
fn entries_in_any_order_fill_many_bands_of_rows() {
    let mut uniform = uniforms(3);
    for (rows, cols) in [(150_000, 9), (9_000, 100_000), (3, 50_000)] {
        let mut pick = |count: usize| (uniform() * count as f64) as usize;
        let mut entries: Vec<_> = (0..120_000).map(|_| (pick(rows), pick(cols), pick(5) as f64 - 2.0)).collect();
        let mut sums = std::collections::BTreeMap::new();
        entries.iter().for_each(|&(i, j, value)| *sums.entry((i, j)).or_insert(0.0) += value);
        let expected: Vec<_> = sums.into_iter().filter(|sum| sum.1 != 0.0).map(|((i, j), sum)| (i, j, sum)).collect();
        for _ in ["shuffled", "by rows"] {
            assert!(Csr::from_entries((rows, cols), entries.clone()).unwrap().triplets().eq(expected.iter().copied()));
            entries.sort_by_key(|entry| entry.0);
        }
    }
}

#[test]
fn bad_indices_are_refused_with_their_place() {
    let message = |result: splitgauss::Result<Csr>| result.unwrap_err().to_string();
    assert!(message(Csr::from_compressed(2, &[0, 1, 2], &[0, 2], &[1.0, 1.0])).contains("row 1 has index 2"));
    assert!(message(Csr::from_compressed(2, &[0, 1, 2], &[-1, 1], &[1.0, 1.0])).contains("row 0 has index -1"));
    assert!(message(Csr::from_compressed(2, &[0, 3, 2], &[0, 1], &[1.0, 1.0])).contains("row 0"));
    assert!(message(Csr::from_triplets((2, 2), &[0, 5], &[0, 1], &[1.0, 1.0])).contains("(5, 1)"));
}

#[test]
fn the_sweep_order_leaves_threads_work_and_no_neighbours_to_race() {
    let mut uniform = uniforms(2);
    let mut node = || (uniform() * 100_000.0) as usize;
    let expander = laplacian(100_000, (0..500_000).map(|_| (node(), node(), 1.0)), 1.0);
    for matrix in [lattice(&[50, 50, 50], 0.1, 1), shuffled(&lattice(&[400, 400], 0.1, 1), 2), expander].map(checked) {
        let matrix = Order::for_sweeps(&matrix).permute(&matrix);
        let tiling = Tiling::new(&matrix, None);
        assert!(2 * tiling.colours().len() <= tiling.count());
        for tiles in tiling.colours() {
            let mut owners = vec![None; matrix.size()];
            tiles.iter().for_each(|&tile| owners[tiling.rows(tile)].fill(Some(tile)));
            assert!(matrix.triplets().all(|(i, j, _)| owners[i].zip(owners[j]).is_none_or(|(a, b)| a == b)));
        }
    }
}
