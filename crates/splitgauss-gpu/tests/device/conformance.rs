//! Each primitive gives what the CPU's does.

use std::sync::Arc;

use splitgauss::backend::cpu::Cpu;
use splitgauss::backend::{
    Backend, Block, Datum, Expansion, Family, LevelSpec, Parameters, PointwiseSpec, Scalars, Scratch, Start,
};
use splitgauss::factor::{Factor, Symbolic};
use splitgauss::noise::{Noise, UnitNoise};
use splitgauss::runtime::Watch;
use splitgauss::runtime::simd::InstructionSet;
use splitgauss::sparse::Order;
use splitgauss::{Csr, Error, Seed};

use crate::device;
use crate::matrices::{checked, laplacian, lattice, matern, uniforms};

const WIDTHS: [usize; 4] = [1, 4, 8, 16];

fn numbers(count: usize, seed: u64) -> Vec<f64> {
    std::iter::repeat_with(uniforms(seed)).map(|uniform| 2.0 * uniform - 1.0).take(count).collect()
}

fn holding(backend: &dyn Backend, rows: usize, vectors: &[f64]) -> Block {
    let mut block = backend.block(rows, vectors.len() / rows).unwrap();
    block.upload(0, vectors, &Order::NATURAL, None);
    block
}

fn random(backend: &dyn Backend, rows: usize, width: usize, seed: u64) -> Block {
    holding(backend, rows, &numbers(rows * width, seed))
}

fn contents(block: &Block) -> Vec<f64> {
    let mut vectors = vec![f64::NAN; block.rows() * block.width()];
    block.download(0, &mut vectors, &Order::NATURAL, None);
    vectors
}

/// Asserts that `job` gives the same numbers on both back ends, at each of `widths`.
#[track_caller]
fn agree(name: &str, widths: &[usize], job: impl Fn(&Arc<dyn Backend>, usize) -> Vec<Vec<f64>>) {
    for &width in widths {
        for (part, (found, wanted)) in job(&device(), width).iter().zip(job(&Cpu::best(), width)).enumerate() {
            let largest = wanted.iter().fold(f64::MIN_POSITIVE, |most, value| value.abs().max(most));
            let wrong = found.iter().zip(&wanted).position(|(a, b)| !((a - b).abs() <= 1e-12 * largest));
            assert_eq!(wrong.map(|at| (at, found[at], wanted[at])), None, "{name}, part {part}, at width {width}");
        }
    }
}

#[test]
fn blocks_start_at_zero_and_combine() {
    agree("combine", &WIDTHS, |backend, width| {
        let [x, y, z] = [1, 2, 3].map(|seed| random(&**backend, 301, width, seed));
        let varied = Scalars::from_fn(|column| column as f64 - 2.5);
        let (mut out, mut seen) = (holding(&**backend, 301, &vec![f64::NAN; 301 * width]), Vec::new());
        let terms = [(varied, &x), (0.5.into(), &y), (-varied, &z), (3.0.into(), &x)];
        for (keep, count) in [(None, 1), (Some(varied), 4), (Some(0.3.into()), 3), (Some(varied), 0), (None, 0)] {
            out.combine(keep, &terms[..count]);
            seen.push(contents(&out));
        }
        drop(x);
        seen.push(contents(&backend.block(301, width).unwrap()));
        seen
    });
}

#[test]
fn rows_and_columns_are_summed_scaled_masked_and_tallied() {
    for rows in [1, 1300] {
        agree("sums", &WIDTHS, |backend, width| {
            let [mut x, y, mut mean, mut squares] = [1, 2, 3, 4].map(|seed| random(&**backend, rows, width, seed));
            let weights = random(&**backend, rows, 1, 5);
            let dots = [x.dot(&y), x.weighted_dot(&y, Some(&weights))].map(|dot| dot.0[..width].to_vec());
            x.scale_rows(&weights);
            let mut poisoned = numbers(rows * width, 6);
            poisoned.chunks_mut(rows).skip(1).step_by(3).for_each(|column| column.fill(f64::NAN));
            x.copy_columns(&holding(&**backend, rows, &poisoned), &std::array::from_fn::<_, 16, _>(|at| at % 3 == 0));
            x.tally(3.0, &mut mean, &mut squares);
            let mut sums = vec![1.0; rows];
            x.add_row_squares(width.div_ceil(3), &mut sums);
            vec![dots.concat(), contents(&x), contents(&mean), contents(&squares), sums]
        });
    }
}

#[test]
fn vectors_go_up_and_down_in_any_order_and_about_a_centre() {
    let orders = [7, 11, 13, 17, 19, 7].map(|step| Order::new((0..75).map(|row| row * step % 75).collect()));
    agree("copies", &[4, 16], |backend, width| {
        let (mut block, centre) = (random(&**backend, 75, width, 1), numbers(75, 2));
        let each = orders.windows(2).map(|orders| {
            block.upload(1, &numbers(150, 3), &orders[0], Some(&centre));
            let mut vectors = vec![0.0; 75 * (width - 2)];
            block.download(2, &mut vectors, &orders[1], Some(&centre));
            vectors
        });
        each.collect()
    });
}

#[test]
fn normals_are_the_cpus_under_another_address() {
    for (width, first_draw) in [(1, 6), (1, 9), (4, 1), (4, 2), (16, (1 << 33) - 5), (36, 64), (8, u64::MAX - 12)] {
        let (rows, noise) = (200, |first| Noise::new(Seed(5), first).child(3).scaled(2.25));
        let mut block = random(&*device(), rows, width, 1);
        block.add_noise(Some(0.5), noise(first_draw));
        for ((draw, found), old) in
            (first_draw..).zip(contents(&block).chunks(rows)).zip(numbers(rows * width, 1).chunks(rows))
        {
            let mut wanted = vec![0.0; 4 * rows];
            noise(draw / 4).fill(InstructionSet::best(), 0, 1, &mut wanted);
            let gaps = (0..rows).map(|row| found[row] - 0.5 * old[row] - wanted[4 * row + draw as usize % 4]);
            assert!(gaps.map(f64::abs).all(|gap| gap < 1e-12), "draw {draw} at width {width}");
        }
    }
}

/// A path whose first node also meets all the others, as an intercept does.
fn hub(n: usize) -> Csr {
    laplacian(n, (1..n).map(|i| (0, i, 0.01)).chain((2..n).map(|i| (i - 1, i, 1.0))), 0.5)
}

#[test]
fn products_take_empty_short_and_very_long_rows() {
    let dense = Csr::from_dense(3, 700, &numbers(2100, 1)).unwrap();
    let gappy = Csr::from_entries((9, 4), [(2, 3, 1.5), (7, 0, -2.0), (7, 2, 0.5)]).unwrap();
    let empty = Csr::from_entries((5, 2), []).unwrap();
    for matrix in [dense, gappy, empty, matern(&[7, 6], 0.3, 1), hub(1100)].map(Arc::new) {
        agree("product", &WIDTHS, |backend, width| {
            let mut y = holding(&**backend, matrix.rows(), &vec![f64::NAN; matrix.rows() * width]);
            backend.matrix(matrix.clone()).unwrap().apply(&random(&**backend, matrix.cols(), width, 2), &mut y);
            vec![contents(&y)]
        });
    }
}

#[test]
fn sweeps_in_the_callers_order_are_the_cpus() {
    let star = laplacian(1100, (0..1100).filter(|&i| i != 500).map(|i| (500, i, 0.1)), 0.5);
    let cases =
        [(lattice(&[5, 6], 0.1, 1), None), (matern(&[5, 6], 0.3, 2), Some(&[0, 1, 6, 17, 18, 30][..])), (star, None)];
    for (matrix, block_starts) in cases {
        let (matrix, watch) = (checked(matrix), Watch::default());
        let n = matrix.size();
        let weights = (0..n).flat_map(|row| [(row, row % 3, 0.7), (row, 3 + row % 2, 0.01 * row as f64)]);
        let coarser = Arc::new(Csr::from_entries((n, 5), weights).unwrap());
        let spec =
            LevelSpec { matrix: &matrix, omega: 1.3, block_starts, keep_order: true, interpolation: Some(&coarser) };
        // Numbering the addresses first gives both back ends the same units.
        let units = UnitNoise::default();
        let noise = Noise::units(&units, 3);
        noise.fill(InstructionSet::best(), 0, 1, &mut vec![0.0; n]);
        agree("sweep", &WIDTHS, |backend, width| {
            let (level, scratch) = (backend.level(spec).unwrap(), Scratch::new(backend, &watch));
            let ([old, rhs, mut x], mut seen) = ([1, 2, 3].map(|seed| random(&**backend, n, width, seed)), Vec::new());
            let mut coarse = random(&**backend, 5, width, 4);
            for (start, rhs) in [(Start::Zero, Some(&rhs)), (Start::At(&old), None), (Start::InPlace, Some(&rhs))] {
                level.forward(start, rhs, &mut x, noise, Some(&mut coarse), &scratch).unwrap();
                seen.extend([contents(&x), contents(&coarse)]);
                level.backward(Some(&coarse), rhs, &mut x, noise);
                seen.push(contents(&x));
            }
            seen.push(level.apply_with_energy(&old, &mut x).0[..width].to_vec());
            seen
        });
    }
}

#[test]
fn a_factor_solves_whether_or_not_it_is_small_enough_to_invert() {
    for matrix in [matern(&[9, 8], 0.3, 1), lattice(&[60_000], 0.1, 1)].map(checked) {
        let watch = Watch::default();
        let factor = Arc::new(Factor::new(Arc::new(Symbolic::new(&matrix, &watch).unwrap()), &matrix, &watch).unwrap());
        agree("triangle", &[4], |backend, width| {
            let (triangle, mut x) =
                (backend.triangle(factor.clone()).unwrap(), random(&**backend, matrix.size(), width, 1));
            triangle.solve_lower(&mut x);
            let halfway = contents(&x);
            triangle.solve_transpose(&mut x);
            vec![halfway, contents(&x)]
        });
    }
}

#[test]
fn every_likelihood_has_the_cpus_value_and_gradient() {
    let families = [Family::Normal, Family::Poisson, Family::Binomial, Family::NegativeBinomial, Family::StudentT];
    for (family, spread) in
        families.into_iter().flat_map(|family| [1e-6, 1.0, 30.0, 800.0].map(|spread| (family, spread)))
    {
        agree(&format!("{family:?} within {spread}"), &[1, 8], |backend, width| {
            let datum = |row: usize| Datum { y: (row % 5) as f64, size: 0.01 * (row % 7) as f64, constant: 0.25 };
            let near = |row: usize| Expansion { centre: spread * (row as f64).sin(), slope: 0.3, curvature: 0.1 };
            let (data, expansions) = ((0..90).map(datum).collect(), (0..90).map(near).collect());
            let spec = PointwiseSpec { family, parameters: Parameters { scale: 0.07, dof: 4.0 }, data, expansions };
            let (terms, d) = (backend.pointwise(spec).unwrap(), random(&**backend, 90, width, 1));
            let mut gradient = backend.block(90, width).unwrap();
            let sums = [terms.evaluate(&d, None), terms.evaluate(&d, Some(&mut gradient))];
            vec![sums.map(|sum| sum.0[..width].to_vec()).concat(), contents(&gradient)]
        });
    }
}

#[test]
fn running_out_of_memory_is_an_error_that_leaves_the_device_usable() {
    let backend = device();
    assert!(matches!(backend.block(1 << 36, 16), Err(Error::Memory(message)) if message.contains("out of memory")));
    assert_eq!(contents(&random(&*backend, 5, 4, 1)), numbers(20, 1));
}
