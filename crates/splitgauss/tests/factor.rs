//! The sparse Cholesky factor against dense algebra and known answers.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use splitgauss::factor::{Factor, Symbolic, estimate};
use splitgauss::runtime::simd::InstructionSet;
use splitgauss::runtime::{Runtime, Watch};
use splitgauss::sparse::{Csr, Symmetric};
use splitgauss::{Error, Result};

const WIDTHS: [usize; 6] = [1, 2, 4, 8, 16, 32];

/// A fixed scramble of `key`.
fn hash(key: usize) -> usize {
    let mixed = (key as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 33) as usize
}

fn uniform(key: usize) -> f64 {
    hash(key) as f64 / 2f64.powi(31)
}

/// A graph Laplacian with uneven weights, plus `ridge` on the diagonal.
fn laplacian(n: usize, edges: impl IntoIterator<Item = (usize, usize)>, ridge: f64) -> Symmetric {
    let edges = edges.into_iter().filter(|(i, j)| i != j).flat_map(|(i, j)| {
        let weight = 0.5 + uniform(i * n + j);
        [(i, i, weight), (j, j, weight), (i, j, -weight), (j, i, -weight)]
    });
    Symmetric::new(Csr::from_entries((n, n), edges.chain((0..n).map(|i| (i, i, ridge)))).unwrap(), None).unwrap()
}

fn lattice_edges(sides: &[usize]) -> Vec<(usize, usize)> {
    let (n, mut stride, mut edges) = (sides.iter().product(), 1, Vec::new());
    for &side in sides {
        edges.extend((0..n).filter(|i| i / stride % side + 1 < side).map(|i| (i, i + stride)));
        stride *= side;
    }
    edges
}

fn lattice(sides: &[usize]) -> Symmetric {
    laplacian(sides.iter().product(), lattice_edges(sides), 0.1)
}

/// A lattice whose nodes are joined across corners too, numbered at random. Its level sets are poor cuts.
fn shuffled_box(sides: [usize; 3]) -> Symmetric {
    let n = sides.iter().product();
    let mut names: Vec<usize> = (0..n).collect();
    names.sort_by_key(|&node| hash(node));
    let point = |node: usize| [node % sides[0], node / sides[0] % sides[1], node / sides[0] / sides[1]];
    let touches = |&(i, j): &(usize, usize)| j < n && point(i).iter().zip(point(j)).all(|(a, b)| a.abs_diff(b) <= 1);
    let reach = (0..27).map(|k| k % 3 + k / 3 % 3 * sides[0] + k / 9 * sides[0] * sides[1]);
    let steps: Vec<usize> = reach.filter_map(|step| step.checked_sub(1 + sides[0] + sides[0] * sides[1])).collect();
    let pairs = (0..n).flat_map(|i| steps.iter().map(move |step| (i, i + step))).filter(touches);
    laplacian(n, pairs.map(|(i, j)| (names[i], names[j])), 0.1)
}

/// Each of many users rates ten items, and all share an intercept.
fn crossed(users: usize, items: usize) -> Symmetric {
    let n = users + items + 1;
    let ratings = (0..10 * users).map(|k| (k / 10, users + hash(k) % items));
    laplacian(n, ratings.chain((0..n).map(|i| (i, n - 1))), 0.1)
}

fn on_threads<T: Send>(threads: usize, job: impl FnOnce(&Watch) -> Result<T> + Send) -> Result<T> {
    Runtime { threads: Some(threads), observer: None }.run(job)
}

fn factor(a: &Symmetric, watch: &Watch) -> Result<Factor> {
    Factor::new(Arc::new(Symbolic::new(a, watch)?), a, watch)
}

/// The dense factor of `a` in `order`, by rows.
fn dense_factor(a: &Symmetric, order: &[u32]) -> Vec<Vec<f64>> {
    let mut l = vec![vec![0.0; a.size()]; a.size()];
    for i in 0..a.size() {
        for j in 0..=i {
            let rest = a.get(order[i] as usize, order[j] as usize) - (0..j).map(|p| l[i][p] * l[j][p]).sum::<f64>();
            l[i][j] = if i == j { rest.sqrt() } else { rest / l[j][j] };
        }
    }
    l
}

fn assert_matches_dense(a: &Symmetric, instructions: InstructionSet, watch: &Watch) -> Result<()> {
    let (n, symbolic) = (a.size(), Arc::new(Symbolic::new(a, watch)?));
    let l = dense_factor(a, symbolic.order());
    // Nothing cancels in the factor of an M-matrix, so its zeros are the structural ones.
    let counts = || (0..n).map(|j| l.iter().filter(|row| row[j] != 0.0).count() as f64);
    assert_eq!(symbolic.cost().entries, counts().sum::<f64>());
    assert_eq!(symbolic.cost().flops, counts().map(|count| count * count).sum::<f64>());

    let factor = Factor::with_instructions(symbolic, a, instructions, watch)?;
    let log_determinant: f64 = (0..n).map(|i| 2.0 * l[i][i].ln()).sum();
    assert!((factor.log_determinant() - log_determinant).abs() < 1e-9);
    assert_inverse_matches(a, &factor, watch)?;
    for width in WIDTHS {
        let given: Vec<f64> = (0..n * width).map(|at| uniform(at) - 0.5).collect();
        let (mut lower, mut upper) = (given.clone(), given.clone());
        factor.solve_lower(&mut lower, width);
        factor.solve_transpose(&mut upper, width);
        for (at, given) in given.iter().enumerate() {
            let (i, column) = (at / width, at % width);
            let forward: f64 = (0..=i).map(|j| l[i][j] * lower[j * width + column]).sum();
            let backward: f64 = (i..n).map(|j| l[j][i] * upper[j * width + column]).sum();
            assert!((forward - given).abs() < 1e-11 && (backward - given).abs() < 1e-11, "row {i} of width {width}");
        }
    }
    Ok(())
}

/// Checks the selected inverse against up to 128 whole columns of the inverse.
fn assert_inverse_matches(a: &Symmetric, factor: &Factor, watch: &Watch) -> Result<()> {
    let (n, order, inverse) = (a.size(), factor.symbolic().order(), factor.selected_inverse(watch)?);
    let diagonal = inverse.diagonal();
    assert!(a.triplets().all(|(i, j, _)| inverse.get(i, j).is_some()) && inverse.get(0, n).is_none());
    for column in (0..n).step_by(n.div_ceil(128)) {
        let mut x = vec![0.0; n];
        x[column] = 1.0;
        factor.solve_lower(&mut x, 1);
        factor.solve_transpose(&mut x, 1);
        let j = order[column] as usize;
        assert!((diagonal[j] - x[column]).abs() < 1e-11);
        for (&i, expected) in order.iter().zip(x) {
            assert!(inverse.get(i as usize, j).is_none_or(|entry| (entry - expected).abs() < 1e-11), "({i}, {j})");
        }
    }
    Ok(())
}

/// Solves A x = A y through both triangles, and checks that x is y.
fn assert_solves(a: &Symmetric, factor: &Factor) {
    let (expected, order) = ((0..a.size()).map(uniform).collect::<Vec<_>>(), factor.symbolic().order());
    let product = a.apply(&expected);
    let mut x: Vec<f64> = order.iter().map(|&i| product[i as usize]).collect();
    factor.solve_lower(&mut x, 1);
    factor.solve_transpose(&mut x, 1);
    assert!(order.iter().zip(&x).all(|(&i, x)| (x - expected[i as usize]).abs() < 1e-8));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn random_graphs_match_dense_algebra(
        n in 1..180usize,
        ends in prop::collection::vec(any::<(usize, usize)>(), 0..400),
    ) {
        let a = laplacian(n, ends.iter().map(|(i, j)| (i % n, j % n)), 0.3);
        on_threads(2, |watch| assert_matches_dense(&a, InstructionSet::best(), watch)).unwrap();
    }

    #[test]
    fn damaged_meshes_and_expanders_are_solved(
        sides in (1..40usize, 1..20usize, 1..4usize),
        gap in 2..40usize,
        shuffles in 0..12usize,
        seed in 0..1usize << 30,
    ) {
        let n = sides.0 * sides.1 * sides.2;
        let whole = lattice_edges(&[sides.0, sides.1, sides.2]);
        let mesh = whole.into_iter().filter(|(i, j)| !hash(seed + i * j).is_multiple_of(gap));
        let long = (0..n * shuffles.pow(3) / 100).map(|k| (k % n, hash(seed + k) % n));
        let a = laplacian(n, mesh.chain(long), 0.1);
        on_threads(2, |watch| factor(&a, watch).map(|factor| assert_solves(&a, &factor))).unwrap();
    }
}

#[test]
fn wide_and_tall_panels_match_dense_algebra_on_each_instruction_set() {
    let random = laplacian(640, (0..12_000).map(|k| (hash(2 * k) % 640, hash(2 * k + 1) % 640)), 0.3);
    for instructions in InstructionSet::available() {
        for a in [&random, &lattice(&[7, 6, 8])] {
            on_threads(2, |watch| assert_matches_dense(a, instructions, watch)).unwrap();
        }
    }
}

#[test]
fn bits_depend_on_neither_threads_nor_width() {
    for a in [lattice(&[170, 150]), shuffled_box([26, 25, 24]), crossed(2000, 900)] {
        let results = [(1, 1), (2, 32), (8, 4), (3, 1)].map(|(threads, width)| {
            on_threads(threads, |watch| {
                let factor = factor(&a, watch)?;
                assert_solves(&a, &factor);
                let mut x: Vec<f64> = (0..a.size() * width).map(|at| uniform(at / width * 32 + at % width)).collect();
                factor.solve_lower(&mut x, width);
                factor.solve_transpose(&mut x, width);
                let variances = factor.selected_inverse(watch)?.diagonal();
                let first_column: Vec<f64> = x.into_iter().step_by(width).collect();
                Ok((factor.symbolic().order().to_vec(), factor.log_determinant(), first_column, variances))
            })
            .unwrap()
        });
        assert!(results.iter().all(|result| *result == results[0]));
    }
}

#[test]
fn thin_graphs_have_little_fill() {
    let n = 70_000;
    let two_dense_rows = (1..n).flat_map(|i| [(0, i), (1, i), (i - 1, i)]);
    let cases = [
        ("star", laplacian(n, (1..n).map(|i| (0, i)), 0.1), 2.0),
        ("diagonal", laplacian(n, [], 4.0), 1.0),
        ("chain", lattice(&[n]), 2.0),
        ("tree", laplacian(n, (1..n).map(|i| (hash(i) % i, i)), 0.1), 2.0),
        ("paths of three", laplacian(n, (1..n).filter(|i| i % 3 > 0).map(|i| (i - 1, i)), 0.1), 2.0),
        ("chain with dense rows", laplacian(n, two_dense_rows, 0.1), 4.0),
    ];
    for (name, a, entries_per_row) in cases {
        on_threads(2, |watch| {
            let factor = factor(&a, watch)?;
            assert!(factor.symbolic().cost().entries <= entries_per_row * n as f64, "{name}");
            assert_solves(&a, &factor);
            Ok(())
        })
        .unwrap();
    }
}

#[test]
fn meshes_with_trees_dense_rows_and_islands_are_solved_and_inverted() {
    let (mesh, n) = (60 * 50, 7000);
    let island = lattice_edges(&[12, 11, 10]).into_iter().map(|(i, j)| (mesh + i, mesh + j));
    let band = lattice_edges(&[3, 200]).into_iter().map(|(i, j)| (4400 + i, 4400 + j));
    let trees = (5100..n).map(|i| (hash(i) % i, i));
    let dense_row = (0..n).step_by(2).map(|i| (i, 5050));
    let a =
        laplacian(n, lattice_edges(&[60, 50]).into_iter().chain(island).chain(band).chain(trees).chain(dense_row), 0.1);
    on_threads(2, |watch| {
        let factor = factor(&a, watch)?;
        assert_solves(&a, &factor);
        assert_inverse_matches(&a, &factor, watch)
    })
    .unwrap();
}

#[test]
fn the_second_difference_matrix_has_its_known_determinant_and_variances() {
    let entries = (0..1000).flat_map(|i| [(i, i, 2.0), (i, i + 1, -1.0), (i + 1, i, -1.0)]);
    let a = Symmetric::new(Csr::from_entries((1000, 1000), entries.take(2998)).unwrap(), None).unwrap();
    on_threads(2, |watch| {
        let factor = factor(&a, watch)?;
        assert!((factor.log_determinant() - 1001f64.ln()).abs() < 1e-9);
        for (i, variance) in (1..).zip(factor.selected_inverse(watch)?.diagonal()) {
            assert!((variance - f64::from(i * (1001 - i)) / 1001.0).abs() < 1e-7);
        }
        Ok(())
    })
    .unwrap();
}

#[test]
fn orders_are_good_and_estimates_are_near() {
    let cases = [
        ("plane", lattice(&[300, 300]), 2.4e8),
        ("strip", lattice(&[4, 9000]), 1.3e6),
        ("cube", lattice(&[30, 30, 30]), 1.6e9),
        ("box", shuffled_box([30, 30, 30]), 7.8e9),
        ("crossed", crossed(4000, 1000), 3.4e8),
        ("tree", laplacian(9000, (1..9000).map(|i| (hash(i) % i, i)), 0.1), 3.6e4),
    ];
    for (name, a, most_flops) in cases {
        let (guess, cost) = (estimate(&a), on_threads(2, |watch| Symbolic::new(&a, watch)).unwrap().cost());
        assert!(cost.flops <= most_flops, "{name}: {cost:?}");
        let is_near = |ratio: f64, factor: f64| (1.0 / factor..factor).contains(&ratio);
        assert!(
            is_near(guess.entries / cost.entries, 1.6) && is_near(guess.flops / cost.flops, 2.5),
            "{name}: {guess:?}"
        );
    }
}

#[test]
fn long_edges_do_not_spoil_the_order_of_a_mesh() {
    let n = 200 * 200;
    let long = (0..150).map(|k| (hash(2 * k) % n, hash(2 * k + 1) % n));
    let flops = |a: &Symmetric| on_threads(2, |watch| Symbolic::new(a, watch)).unwrap().cost().flops;
    let linked = laplacian(n, lattice_edges(&[200, 200]).into_iter().chain(long), 0.1);
    assert!(flops(&linked) < 5.0 * flops(&lattice(&[200, 200])));
}

#[test]
fn a_failed_pivot_names_its_row() {
    let a = lattice(&[30, 30]);
    let entries = a.triplets().map(|(i, j, value)| (i, j, if (i, j) == (417, 417) { 1e-3 } else { value }));
    let a = Symmetric::new(Csr::from_entries((900, 900), entries).unwrap(), None).unwrap();
    let Err(Error::NotPositiveDefinite(message)) = on_threads(2, |watch| factor(&a, watch)) else {
        panic!("an indefinite matrix was factored");
    };
    assert!(message.contains("indefinite or singular"));
    assert!(a.entries(417).any(|(row, _)| message.contains(&format!("row {row} "))), "{message}");
}

#[test]
fn an_analysis_serves_parts_of_its_pattern_and_no_others() {
    on_threads(2, |watch| {
        let (edges, n) = (lattice_edges(&[20, 20]), 400);
        let symbolic = Arc::new(Symbolic::new(&lattice(&[20, 20]), watch)?);
        let part = laplacian(n, edges.iter().copied().step_by(3), 2.0);
        assert_solves(&part, &Factor::new(symbolic.clone(), &part, watch)?);
        for other in [laplacian(n, (0..n).map(|i| (i, hash(i) % n)), 1.0), lattice(&[5])] {
            assert!(matches!(Factor::new(symbolic.clone(), &other, watch), Err(Error::Input(_))));
        }
        Ok(())
    })
    .unwrap();
}

#[test]
fn a_stopped_job_ends_early() {
    on_threads(2, |watch| {
        let (a, stopped) = (lattice(&[40, 40]), Watch::default());
        stopped.stop();
        assert_eq!(Symbolic::new(&a, &stopped).err(), Some(Error::Interrupted));
        assert_eq!(Factor::new(Arc::new(Symbolic::new(&a, watch)?), &a, &stopped).err(), Some(Error::Interrupted));
        Ok(())
    })
    .unwrap();
}
