//! Factors of many matrices on one pattern, by both routes.

use std::sync::Arc;

use proptest::prelude::*;
use splitgauss::Csr;
use splitgauss::factor::{Factor, OneByOne, Pack, Repeated, SideBySide, Symbolic};
use splitgauss::runtime::Runtime;
use splitgauss::sparse::Symmetric;

const N: usize = 40;

/// A graph's Laplacian plus a multiple of the identity.
fn matrix(edges: &[(usize, usize)], ridge: f64) -> Symmetric {
    let links =
        edges.iter().filter(|(i, j)| i != j).flat_map(|&(i, j)| [(i, i, 1.0), (j, j, 1.0), (i.max(j), i.min(j), -1.0)]);
    Symmetric::from_lower(&Csr::from_entries((N, N), links.chain((0..N).map(|i| (i, i, ridge)))).unwrap())
}

/// Each lane solves with its own matrix, keeps it unless it adopts another, and is not harmed by a lane that fails.
fn check<F: Repeated>(edges: &[(usize, usize)]) {
    let job = |watch: &_| {
        let symbolic = Arc::new(Symbolic::thorough(&matrix(edges, 1.0), watch)?);
        let order = |row: usize| symbolic.order()[row] as usize;
        let load = |factor: &mut F, ridges: [f64; 4]| {
            let matrices = ridges.map(|ridge| matrix(edges, ridge));
            let lower = (0..N).flat_map(|i| (0..=i).map(move |j| (i, j)));
            let stored = lower.filter(|&(i, j)| matrices[0].get(order(i), order(j)) != 0.0);
            let slots: Vec<_> = stored.map(|(i, j)| (factor.slot(i, j), order(i), order(j))).collect();
            let sums = factor.cleared();
            slots.into_iter().for_each(|(slot, i, j)| sums[slot] = Pack::from_lanes(|lane| matrices[lane].get(i, j)));
            factor.factor(watch)
        };
        let mut factor = F::new(symbolic.clone(), matrix(edges, 1.0));
        let (mut other, first, second) = (factor.sibling(), [0.1, 0.2, 0.3, 0.4], [-0.5, 2.0, 3.0, 4.0]);
        let (found, failed) = (load(&mut factor, first)?, load(&mut other, second)?);
        assert!(!failed.lane(0).is_finite());
        factor.adopt(&mut other, Pack::from_lanes(|lane| (lane % 2) as f64));
        let mut x: Vec<F::Pack> = (0..N).map(|row| (order(row) as f64).into()).collect();
        factor.solve_lower(&mut x);
        factor.solve_transpose(&mut x);
        for lane in 0..F::Pack::WIDTH {
            let expected = Factor::new(symbolic.clone(), &matrix(edges, first[lane]), watch)?.log_determinant();
            assert!((found.lane(lane) - expected).abs() < 1e-10);
            let mut solution = vec![0.0; N];
            (0..N).for_each(|row| solution[order(row)] = x[row].lane(lane));
            let image = matrix(edges, [first, second][lane % 2][lane]).apply(&solution);
            assert!(image.iter().enumerate().all(|(i, value)| (value - i as f64).abs() < 1e-9));
        }
        Ok(())
    };
    Runtime::default().run(job).unwrap();
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn both_routes_solve_with_each_lanes_matrix(edges in prop::collection::vec((0..N, 0..N), 0..200)) {
        check::<SideBySide>(&edges);
        check::<OneByOne>(&edges);
    }
}
