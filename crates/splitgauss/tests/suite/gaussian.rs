//! The whole job, judged without Monte Carlo error wherever that is possible.

use faer::{Mat, Side};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use splitgauss::{Csr, Error, Gaussian, Method, Seed};

use crate::matrices::{dense, laplacian, lattice, matern, shuffled, uniforms};

const METHODS: [Method; 4] = [Method::Auto, Method::Cholesky, Method::Multigrid, Method::Ssor];

/// The true covariance error ‖P‖², from runs that share their noise and so differ by P times their starts.
fn covariance_error(gaussian: &Gaussian) -> f64 {
    let (n, mean) = (gaussian.size(), gaussian.mean().unwrap());
    let root = dense(gaussian.precision().matrix().unwrap()).llt(Side::Lower).unwrap().L().to_owned();
    let whitened = crate::matrices::inverse(&root);
    let starts: Vec<f64> = (0..n * n).map(|at| mean[at % n] + whitened[(at / n, at % n)]).collect();
    let (moved, still) = (gaussian.step(&starts, Seed(1)).unwrap(), gaussian.sample(n, Seed(1)).unwrap());
    let p = root.transpose() * Mat::from_fn(n, n, |i, k| moved[k * n + i] - still[k * n + i]);
    p.self_adjoint_eigenvalues(Side::Lower).unwrap().iter().fold(0.0, |most, value| (value * value).max(most))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_reported_error_bounds_the_true_one(seed in 0..1000u64, decades in 0.0..4.0f64, ridge in -4.0..0.0f64, tol in -8.0..-2.0f64) {
        let (n, mut uniform, tol) = (330, uniforms(seed), 10f64.powf(tol));
        let edges = (0..3 * n).map(|k| (k % n, (k + 1 + (uniform() * 12.0) as usize) % n, 10f64.powf(-decades * uniform())));
        let matrix = laplacian(n, edges, 10f64.powf(ridge));
        let truth: Vec<f64> = (0..n).map(|_| uniform()).collect();
        let shift = matrix.apply(&truth);
        for method in METHODS {
            let gaussian = Gaussian::builder(matrix.clone()).shift(shift.clone()).method(method).tol(tol).build().unwrap();
            let stated = gaussian.report().unwrap().covariance_error;
            prop_assert!(stated <= tol && covariance_error(&gaussian) <= stated * (1.0 + 1e-6), "{method}");
            let error: Vec<f64> = gaussian.mean().unwrap().iter().zip(&truth).map(|(a, b)| a - b).collect();
            let energy = |x: &[f64]| matrix.apply(x).iter().zip(x).map(|(a, b)| a * b).sum::<f64>();
            prop_assert!(energy(&error) <= tol.min(tol * tol * energy(&truth)), "{method}");
        }
    }
}

#[test]
fn threads_change_no_bit_and_batches_no_more_than_rounding() {
    for matrix in [lattice(&[36, 36, 36], 0.05, 1), shuffled(&matern(&[120, 120], 0.2, 30), 2)] {
        let (n, shift) = (matrix.rows(), vec![1.0; matrix.rows()]);
        for method in METHODS {
            let build = |threads| {
                Gaussian::builder(matrix.clone()).shift(shift.clone()).method(method).threads(threads).build().unwrap()
            };
            let draw = |gaussian: &Gaussian| [1, 19].map(|count| gaussian.sample(count, Seed(7)).unwrap());
            let (gaussian, mut streamed, mut later) = (build(1), Vec::new(), vec![0.0; 5 * n]);
            let [one, many] = draw(&gaussian);
            for threads in [2, 8] {
                let [other_one, other_many] = draw(&build(threads));
                assert!(one == other_one && many == other_many, "{method} on {threads} threads");
            }
            gaussian.sample_into(&mut later, Seed(7), 11).unwrap();
            let gap = one.iter().zip(&many).chain(later.iter().zip(&many[11 * n..])).map(|(a, b)| (a - b).abs());
            assert!(gap.fold(0.0, f64::max) < 1e-9, "{method}");
            let keep = |draws: &[f64]| {
                streamed.extend_from_slice(draws);
                Ok::<_, Error>(())
            };
            gaussian.sample_each(19, Seed(7), 0, keep).unwrap();
            assert!(streamed == many, "{method}");
        }
    }
}

#[test]
fn an_update_is_as_accurate_as_a_fresh_gaussian() {
    let (old, new) = (lattice(&[20, 20], 0.01, 1), lattice(&[20, 20], 0.002, 2));
    let wider = new.add(1.0, &laplacian(400, [(0, 399, 1.0)], 0.0), 1.0);
    for method in METHODS {
        let parent = Gaussian::builder(old.clone()).shift(vec![1.0; 400]).method(method).build().unwrap();
        for (matrix, reuses) in [(&new, true), (&wider, false)] {
            let child = parent.update().precision(matrix.clone()).build().unwrap();
            assert!(child.plan().unwrap().analysed.is_some() == reuses || method == Method::Ssor, "{method}");
            assert!(covariance_error(&child) < 1e-6 && (child.mean().unwrap()[7] - 500.0).abs() < 1e-2, "{method}");
        }
        let doubled = parent.update().shift(vec![2.0; 400]).build().unwrap();
        assert!(doubled.plan() == parent.plan() && (doubled.mean().unwrap()[7] - 200.0).abs() < 1e-2);
    }
}

#[test]
fn building_refuses_an_indefinite_matrix() {
    for method in METHODS {
        let built = Gaussian::builder(Csr::from_dense(2, 2, &[1.0, 2.0, 2.0, 1.0]).unwrap()).method(method).build();
        assert!(matches!(built, Err(Error::NotPositiveDefinite(_))), "{method}");
    }
}
