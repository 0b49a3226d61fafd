//! Exact tests of every cycle, plain and accelerated.

use std::sync::Arc;

use faer::{Mat, Side};
use splitgauss::backend::{Backend, Block, LevelSpec, Scratch};
use splitgauss::coarsen::{Coarsening, Hierarchy};
use splitgauss::factor::{Factor, Symbolic};
use splitgauss::iterate::Chebyshev;
use splitgauss::noise::Noise;
use splitgauss::runtime::Watch;
use splitgauss::sparse::{Order, Symmetric, Tiling};
use splitgauss::splitting::{Cholesky, Cycle, Input, Multigrid, Operator, PassNoise, Ssor};
use splitgauss::{Csr, Result};

use crate::exact::{Bench, EXACT};
use crate::matrices::{checked, dense, gap, inverse, laplacian, lattice, matern, shuffled, uniforms};

struct Case {
    name: &'static str,
    matrix: Arc<Symmetric>,
    order: Order,
    cycle: Box<dyn Cycle>,
}

fn ssor(name: &'static str, backend: &dyn Backend, matrix: Csr, omega: f64, block_starts: Option<&[usize]>) -> Case {
    let matrix = checked(matrix);
    let spec = LevelSpec { matrix: &matrix, omega, block_starts, keep_order: false, interpolation: None };
    Case { name, cycle: Box::new(Ssor::new(backend, spec).unwrap()), matrix, order: Order::NATURAL }
}

fn hierarchy(matrix: &Arc<Symmetric>, coarsest: usize) -> Hierarchy {
    Hierarchy::new(matrix.clone(), Coarsening { coarsest, ..Coarsening::default() }, &Watch::default()).unwrap()
}

fn multigrid(name: &'static str, backend: &dyn Backend, matrix: Csr, coarsest: usize) -> Case {
    let matrix = checked(matrix);
    let hierarchy = hierarchy(&matrix, coarsest);
    assert!(hierarchy.matrices.len() > 1, "{name} has one level");
    Case { name, cycle: Box::new(Multigrid::new(backend, &hierarchy).unwrap()), matrix, order: Order::NATURAL }
}

fn cholesky(backend: &dyn Backend) -> Case {
    let (matrix, watch) = (checked(shuffled(&matern(&[6, 7], 0.2, 9), 1)), Watch::default());
    let factor = Factor::new(Arc::new(Symbolic::new(&matrix, &watch).unwrap()), &matrix, &watch).unwrap();
    let cycle = Cholesky::new(backend, &matrix, Arc::new(factor)).unwrap();
    Case { name: "Cholesky", matrix, order: cycle.order().clone(), cycle: Box::new(cycle) }
}

fn sweeping_cases(backend: &dyn Backend) -> Vec<Case> {
    vec![
        ssor("SSOR", backend, lattice(&[5, 7], 0.05, 1), 1.0, None),
        ssor("over-relaxed SSOR", backend, matern(&[6, 6], 0.3, 7), 1.5, None),
        ssor("block SSOR", backend, matern(&[5, 6], 0.3, 7), 1.3, Some(&[0, 1, 6, 17, 18, 30])),
        multigrid("multigrid", backend, lattice(&[9, 10], 0.01, 2), 3),
        multigrid("fourth-order multigrid", backend, shuffled(&matern(&[9, 9], 0.1, 20), 4), 3),
    ]
}

fn check_plain(bench: &Bench, case: &Case) {
    let (a, n) = (dense(&case.matrix), case.matrix.size());
    let plain = bench.read(n, &case.order, &|input, noise, out, scratch| case.cycle.step(input, noise, out, scratch));
    plain.assert_exact(&inverse(&a), case.name);
    let product = bench.columns(n, n, &case.order, |x, _, out, scratch| case.cycle.operator().apply(x, out, scratch));
    assert!(gap(&product, &a) < EXACT, "{}: wrong product", case.name);
}

#[test]
fn every_cycle_is_exact_plain_and_accelerated_on_every_instruction_set() {
    for bench in Bench::all() {
        for case in sweeping_cases(&*bench.backend).into_iter().chain([cholesky(&*bench.backend)]) {
            check_plain(&bench, &case);
            let (a, n) = (dense(&case.matrix), case.matrix.size());
            let scaled = bench.read(n, &case.order, &|input, noise, out, scratch| {
                case.cycle.cycle(input, PassNoise::new(noise, 0.3, 1.7), out, scratch)
            });
            let v = &scaled.v;
            assert!(gap(&scaled.noise, &(0.3 * (v - v * &a * v) + 1.7 * v)) < EXACT, "{}: wrong noise", case.name);
            for cycles in [1, 2, 4] {
                let run = Chebyshev { lower: 0.2, cycles };
                let accelerated = bench.read(n, &case.order, &|input, noise, out, scratch| {
                    run.run(&*case.cycle, input, noise, out, scratch)
                });
                accelerated.assert_exact(&inverse(&a), case.name);
            }
        }
    }
}

#[test]
fn noise_in_two_cycles_gives_the_same_kernel_as_noise_in_all() {
    let bench = Bench::best();
    for case in sweeping_cases(&*bench.backend) {
        for (lower, cycles) in [(0.5, 3), (0.2, 4), (0.05, 7), (0.01, 12)] {
            let (run, n) = (Chebyshev { lower, cycles }, case.matrix.size());
            let all = bench
                .read(n, &case.order, &|input, noise, out, scratch| run.run(&*case.cycle, input, noise, out, scratch));
            let two = bench.read(n, &case.order, &|input, noise, out, scratch| {
                run.draw(&*case.cycle, input.x, noise, out, scratch)
            });
            assert!((&two.g - &all.g).norm_max() < EXACT, "{}: {run:?} moves the start wrongly", case.name);
            assert!(gap(&two.noise, &all.noise) < EXACT, "{}: {run:?} has the wrong noise", case.name);
        }
    }
}

#[test]
fn plain_cubes_are_exact() {
    let (bench, matrix) = (Bench::best(), lattice(&[8, 8, 8], 0.01, 3));
    assert_eq!(hierarchy(&checked(lattice(&[20, 20, 20], 0.01, 3)), 200).transfers.interpolations[0].nnz(), 8000);
    check_plain(&bench, &multigrid("cubes", &*bench.backend, matrix, 10));
}

#[test]
fn an_intercept_is_swept_exactly_and_leaves_no_slow_mode() {
    let (field, n) = (lattice(&[20, 20], 1e-4, 2), 401);
    let seen = (0..200).flat_map(|k| [(k, k * 7 % 400, 2.0), (k, 400, 2.0)]);
    let design = Csr::from_entries((200, n), seen).unwrap();
    let prior = Csr::from_entries((n, n), field.triplets().chain([(400, 400, 1e-2)])).unwrap();
    let bench = Bench::best();
    let case = multigrid("intercept", &*bench.backend, prior.add(1.0, &design.transpose().multiply(&design), 1.0), 20);
    check_plain(&bench, &case);
    let root = dense(&case.matrix).llt(Side::Lower).unwrap().L().to_owned();
    let v = bench.columns(n, n, &case.order, |r, _, out, scratch| case.cycle.precondition(r, out, scratch));
    assert!((root.transpose() * v * &root).self_adjoint_eigenvalues(Side::Lower).unwrap()[0] > 0.1);
}

#[test]
fn a_refreshed_hierarchy_is_exact_for_the_new_values() {
    let (bench, old) = (Bench::best(), checked(matern(&[9, 9], 0.1, 20)));
    // The lattice has only some of the old entries.
    for matrix in [matern(&[9, 9], 0.4, 3), lattice(&[9, 9], 0.1, 6)].map(checked) {
        let hierarchy = Hierarchy::refreshed(matrix.clone(), hierarchy(&old, 3).transfers, &Watch::default()).unwrap();
        let cycle = Box::new(Multigrid::new(&*bench.backend, &hierarchy).unwrap());
        check_plain(&bench, &Case { name: "refreshed", matrix, order: Order::NATURAL, cycle });
    }
}

#[test]
fn a_w_cycle_is_exact() {
    let (bench, matrix) = (Bench::best(), checked(lattice(&[24, 24], 0.001, 5)));
    let cycle = Multigrid::new(&*bench.backend, &hierarchy(&matrix, 2)).unwrap();
    assert!(cycle.sizes().iter().any(|level| level.visits > 1));
    let run = Chebyshev { lower: 0.4, cycles: 2 };
    let step = bench.read(matrix.size(), &Order::NATURAL, &|input, noise, out, scratch| {
        run.run(&cycle, input, noise, out, scratch)
    });
    step.assert_exact(&inverse(&dense(&matrix)), "W-cycle");
}

#[test]
fn cycles_are_exact_across_coloured_tiles() {
    // Long rows give a matrix several tiles while it is still small enough for dense algebra.
    let (n, mut uniform) = (800, uniforms(8));
    let edges = (0..n).flat_map(|i| (i + 1..n.min(i + 100)).map(move |j| (i, j)));
    let band = laplacian(n, edges.map(|(i, j)| (i, j, uniform() / ((j - i) as f64).powi(2))), 0.01);
    assert!(Tiling::new(&checked(band.clone()), None).count() > 3);
    let (bench, starts) = (Bench::best(), (0..n).step_by(7).chain([n]).collect::<Vec<_>>());
    check_plain(&bench, &multigrid("tiled multigrid", &*bench.backend, band.clone(), 20));
    check_plain(&bench, &ssor("tiled block SSOR", &*bench.backend, band, 1.2, Some(&starts)));
}

fn arranged(name: &'static str, backend: &dyn Backend, matrix: Csr) -> (Case, Hierarchy) {
    let matrix = checked(matrix);
    let (order, hierarchy) = Hierarchy::arranged(&matrix, backend, &Watch::default()).unwrap();
    (Case { name, cycle: Box::new(Multigrid::new(backend, &hierarchy).unwrap()), matrix, order }, hierarchy)
}

#[test]
fn time_lines_are_found_in_any_numbering_and_swept_exactly() {
    let (time, space) = (lattice(&[6], 0.1, 1), matern(&[8, 8], 0.3, 11));
    let entries =
        time.triplets().flat_map(|(t, u, a)| space.triplets().map(move |(i, j, b)| (64 * t + i, 64 * u + j, a * b)));
    let (bench, matrix) = (Bench::best(), shuffled(&Csr::from_entries((384, 384), entries).unwrap(), 3));
    let (case, hierarchy) = arranged("space-time", &*bench.backend, matrix);
    assert!(hierarchy.transfers.lines.is_some() && hierarchy.matrices.len() > 1);
    check_plain(&bench, &case);
}

#[test]
fn crossed_effects_are_coarsened_by_factor_and_swept_exactly() {
    let mut uniform = uniforms(4);
    let ratings =
        (0..1500).flat_map(|row| [row % 200, 200 + (uniform() * 40.0) as usize, 240].map(|level| (row, level, 1.0)));
    let design = Csr::from_entries((1500, 241), ratings).unwrap();
    let matrix = design.transpose().multiply(&design).add(1.0, &Csr::from_diagonal(&[1.0; 241]), 1.0);
    let bench = Bench::best();
    let (case, hierarchy) = arranged("crossed effects", &*bench.backend, matrix);
    assert_eq!(hierarchy.matrices[1].size(), 3);
    check_plain(&bench, &case);
}

#[test]
fn the_covariance_error_is_the_stated_truncation() {
    let bench = Bench::best();
    for case in sweeping_cases(&*bench.backend) {
        let (a, n) = (dense(&case.matrix), case.matrix.size());
        let root = a.llt(Side::Lower).unwrap().L().to_owned();
        let spectrum =
            |matrix: &Mat<f64>| (root.transpose() * matrix * &root).self_adjoint_eigenvalues(Side::Lower).unwrap();
        let v = bench.columns(n, n, &case.order, |r, _, out, scratch| case.cycle.precondition(r, out, scratch));
        let (lower, upper) = (spectrum(&v)[0], spectrum(&v)[n - 1]);
        assert!(lower > 0.0 && upper < 1.0 + EXACT, "{}: spectrum [{lower}, {upper}]", case.name);
        let run = Chebyshev::within(lower, 1e-4);
        assert!(run.truncation() <= 1e-4 && Chebyshev { cycles: run.cycles - 1, ..run }.truncation() > 1e-4);
        let draw =
            bench.read(n, &case.order, &|input, noise, out, scratch| run.run(&*case.cycle, input, noise, out, scratch));
        let shares = spectrum(&draw.noise);
        assert!((1.0 - shares[0] - run.truncation()).abs() < EXACT && shares[n - 1] < 1.0 + EXACT, "{}", case.name);
    }
}

/// A cycle whose noise has been tampered with.
struct Mutant<'a>(&'a dyn Cycle, Tampering);

type Tampering = fn(PassNoise) -> PassNoise;

impl Cycle for Mutant<'_> {
    fn operator(&self) -> &dyn Operator {
        self.0.operator()
    }

    fn cycle(&self, input: Input, noise: PassNoise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        self.0.cycle(input, self.1(noise), out, scratch)
    }
}

#[test]
fn the_exact_test_fails_for_wrong_noise() {
    // The first step of a run with l = 0.2 has f = 1 and g = 0.2.
    let mutations: [(&str, Tampering); 4] = [
        ("f and g swapped", |noise| PassNoise { forward: noise.backward, backward: noise.forward }),
        ("g left at 1", |noise| PassNoise { backward: noise.backward.scaled(5.0), ..noise }),
        ("no forward noise", |noise| PassNoise { forward: Noise::OFF, ..noise }),
        ("the same noise twice", |noise| PassNoise { backward: noise.forward.scaled(0.2), ..noise }),
    ];
    let (bench, run) = (Bench::best(), Chebyshev { lower: 0.2, cycles: 1 });
    for case in sweeping_cases(&*bench.backend).into_iter().chain([cholesky(&*bench.backend)]) {
        // A factor has no forward pass to tamper with.
        for (mutation, tamper) in &mutations[..if case.name == "Cholesky" { 2 } else { 4 }] {
            let mutant = Mutant(&*case.cycle, *tamper);
            let step = bench.read(case.matrix.size(), &case.order, &|input, noise, out, scratch| {
                run.run(&mutant, input, noise, out, scratch)
            });
            assert!(step.bias(&inverse(&dense(&case.matrix))) > 1e-4, "{}: {mutation} went unnoticed", case.name);
        }
    }
}
