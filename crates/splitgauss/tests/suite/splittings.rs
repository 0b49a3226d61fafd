//! Exact tests of the classical splittings, and of the polynomial cycle.

use std::sync::Arc;

use faer::Mat;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use splitgauss::backend::Scratch;
use splitgauss::iterate::Loaded;
use splitgauss::runtime::Watch;
use splitgauss::sparse::Symmetric;
use splitgauss::splitting::{Blocks, PassNoise, Relaxation};
use splitgauss::{Acceleration, Csr, Scheme, Solver};

use crate::exact::{Bench, EXACT, Linear};
use crate::matrices::{checked, dense, gap, inverse, lattice, matern, shuffled};

pub fn load(scheme: &Scheme, matrix: &Arc<Symmetric>, bench: &Bench) -> Loaded {
    Loaded::new(scheme, matrix, &Scratch::new(&bench.backend, &Watch::default())).unwrap()
}

fn read(loaded: &Loaded, bench: &Bench) -> Linear {
    bench.read(loaded.size(), &loaded.order, &|input, noise, out, scratch| {
        loaded.splitting.step(input, noise, out, scratch)
    })
}

/// Each classical splitting with its M, for D made of the blocks that `labels` gives.
fn classical(a: &Mat<f64>, labels: Option<Vec<i64>>, omega: f64) -> [(Scheme, Mat<f64>); 4] {
    let (n, small) = (a.nrows(), 1.0 / a.norm_l2());
    let label = |i: usize| labels.as_ref().map_or(i as i64, |labels| labels[i]);
    let d = Mat::from_fn(n, n, |i, j| if label(i) == label(j) { a[(i, j)] } else { 0.0 });
    let sor = Mat::from_fn(n, n, |i, j| if label(j) < label(i) { a[(i, j)] } else { d[(i, j)] / omega });
    let ssor = &sor * inverse(&d) * sor.transpose() * (omega / (2.0 - omega));
    let relaxed =
        |omega| Relaxation { omega: Some(omega), blocks: labels.clone().map(Blocks::Labels), tuned_order: false };
    [
        (Scheme::Richardson { omega: Some(small) }, Mat::<f64>::identity(n, n) / small),
        (Scheme::Jacobi(relaxed(0.3 * omega)), &d / (0.3 * omega)),
        (Scheme::Sor(relaxed(omega)), sor),
        (Scheme::Ssor(relaxed(omega)), ssor),
    ]
}

fn check_classical(bench: &Bench, matrix: Csr, labels: Option<Vec<i64>>, omega: f64) {
    let (a, matrix) = (dense(&matrix), checked(matrix));
    for (scheme, m) in classical(&a, labels, omega) {
        let loaded = load(&scheme, &matrix, bench);
        let (step, v) = (read(&loaded, bench), inverse(&m));
        assert!(gap(&step.v, &v) < EXACT, "{scheme} has the wrong M");
        assert!((&step.g - &v * (&m - &a)).norm_max() < EXACT, "{scheme} has the wrong N");
        assert!(gap(&step.noise, &(&v * (m.transpose() + &m - &a) * v.transpose())) < EXACT, "{scheme}: wrong noise");
        assert!(step.bias(&inverse(&a)) < EXACT, "{scheme} is biased");
        if let Some(sparse) = loaded.sparse_m(&matrix, &Scratch::new(&bench.backend, &Watch::default())).unwrap() {
            assert!(gap(&dense(&sparse), &m) < EXACT, "{scheme} reports the wrong M");
        }
    }
}

#[test]
fn every_classical_splitting_has_its_m_and_its_noise_on_every_instruction_set() {
    for bench in Bench::all() {
        check_classical(&bench, lattice(&[4, 5], 0.05, 1), None, 1.0);
        check_classical(&bench, matern(&[4, 4], 0.3, 7), Some((0..16).map(|i| i * 7 % 5).collect()), 1.3);
    }
}

#[test]
fn jacobi_noise_is_exact_where_it_needs_a_factor() {
    // 2D − A is positive definite here, but not diagonally dominant.
    let matrix = checked(
        Csr::from_entries((5, 5), (0..5).map(|i| (i, i, 1.0)).chain((1..5).flat_map(|i| [(0, i, 0.4), (i, 0, 0.4)])))
            .unwrap(),
    );
    let bench = Bench::best();
    read(&load(&Scheme::jacobi(), &matrix, &bench), &bench).assert_exact(&inverse(&dense(&matrix)), "Jacobi");
}

#[test]
fn two_chebyshev_runs_are_a_cycle() {
    let (bench, matrix) = (Bench::best(), checked(shuffled(&matern(&[5, 6], 0.2, 9), 2)));
    let (a, ssor) = (dense(&matrix), Scheme::Ssor(1.2.into()));
    let plain = read(&load(&ssor, &matrix, &bench), &bench);
    for degree in [1, 2, 5] {
        let loaded = load(&Scheme::Chebyshev { inner: ssor.clone().into(), degree: Some(degree) }, &matrix, &bench);
        let (step, cycle) = (read(&loaded, &bench), loaded.cycle.as_ref().unwrap());
        step.assert_exact(&inverse(&a), "the polynomial cycle");
        assert!((&step.g * &plain.g - &plain.g * &step.g).norm_max() < EXACT, "it is no polynomial in VA");
        let scaled = bench.read(30, &loaded.order, &|input, noise, out, scratch| {
            cycle.cycle(input, PassNoise::new(noise, 0.3, 1.7), out, scratch)
        });
        let expected = |f: f64, g: f64| (&step.v - &step.v * &a * &step.v) * f + &step.v * g;
        assert!(gap(&scaled.noise, &expected(0.3, 1.7)) < EXACT);
        assert!(gap(&scaled.noise, &expected(1.7, 0.3)) > 1e-3, "the test cannot tell f from g");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_blocks_and_omega_are_exact(labels in prop::collection::vec(0i64..5, 12), omega in 0.2f64..1.9, seed in 0u64..99) {
        check_classical(&Bench::best(), lattice(&[3, 4], 0.1, seed), Some(labels), omega);
    }

    #[test]
    fn every_solver_meets_its_tolerance(side in 1usize..20, seed in 0u64..99) {
        let matrix = checked(shuffled(&lattice(&[side, 17], 0.3, seed), seed));
        let rhs: Vec<f64> = (0..matrix.size()).map(|i| (i as f64).cos()).collect();
        let tuned = Relaxation { tuned_order: true, ..Relaxation::default() };
        for scheme in [Scheme::Richardson { omega: None }, Scheme::jacobi(), Scheme::Sor(tuned), Scheme::Multigrid] {
            for acceleration in [Acceleration::None, Acceleration::Chebyshev, Acceleration::ConjugateGradients] {
                let x = Solver { acceleration, ..Solver::new(scheme.clone()) }.solve(&matrix, &rhs).unwrap().x;
                let error: f64 = matrix.apply(&x).iter().zip(&rhs).map(|(ax, b)| (ax - b).powi(2)).sum();
                prop_assert!(error <= 1.01e-20 * rhs.iter().map(|b| b * b).sum::<f64>(), "{scheme} with {acceleration:?}");
            }
        }
    }
}
