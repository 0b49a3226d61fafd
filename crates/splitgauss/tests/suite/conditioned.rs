//! Exact tests of singular, constrained and low-rank cycles, and of Langevin runs.

use faer::{Mat, Side};
use splitgauss::backend::Scratch;
use splitgauss::noise::{Noise, UnitNoise};
use splitgauss::splitting::{Input, PassNoise};
use splitgauss::{Csr, Error, Gaussian, Method, NullSpace, Seed};

use crate::exact::Bench;
use crate::matrices::{dense, gap, laplacian, lattice, uniforms};

/// A singular cycle's part along the null space is large, and takes some digits with it when it is removed.
const NEARLY_EXACT: f64 = 1e-9;

/// A lattice that is too large to be a coarsest level, a path of three, and a lone node with no diagonal.
fn islands() -> Csr {
    let (large, n) = (lattice(&[15, 15], 0.0, 1), 229);
    let small = laplacian(n, [(225, 226, 1.0), (226, 227, 2.0)], 0.0);
    Csr::from_entries((n, n), large.triplets().chain(small.triplets())).unwrap()
}

fn random_rows(count: usize, n: usize, seed: u64) -> Csr {
    let mut uniform = uniforms(seed);
    Csr::from_dense(count, n, &(0..count * n).map(|_| uniform() - 0.3).collect::<Vec<_>>()).unwrap()
}

fn cases(method: Method) -> Vec<(&'static str, Gaussian)> {
    let intrinsic = Gaussian::builder(islands()).null_space(NullSpace::Components).method(method).build().unwrap();
    let proper = Gaussian::builder(lattice(&[15, 15], 0.02, 2)).method(method).build().unwrap();
    let averaged = intrinsic.observe(random_rows(2, 229, 3), &[1.0, 2.0], &[0.5]).unwrap();
    vec![
        ("constrained", proper.constrain(random_rows(3, 225, 4), &[1.0]).unwrap()),
        ("many constraints", proper.constrain(random_rows(30, 225, 5), &[0.0]).unwrap()),
        ("fixed", intrinsic.constrain(Csr::selection(&[7, 100], 229), &[1.0, 2.0]).unwrap()),
        ("all at once", averaged.constrain(random_rows(3, 229, 6), &[0.0]).unwrap()),
        ("low rank", averaged),
        ("intrinsic", intrinsic),
        ("shared intercept", shared_intercept(method)),
        ("trend", trend(method)),
        ("singular trend", singular_trend(method)),
    ]
}

/// A constrained field that is observed with an intercept and a trend, which multigrid deflates.
fn trend(method: Method) -> Gaussian {
    let (field, n) = (lattice(&[15, 15], 0.02, 2), 227);
    let prior = Csr::from_entries((n, n), field.triplets().chain([(225, 225, 1.0), (226, 226, 1.0)])).unwrap();
    let entries = (0..225_usize).flat_map(|at| [(at, at, 1.0), (at, 225, 1.0), (at, 226, at as f64 / 225.0)]);
    let design = Csr::from_entries((225, n), entries).unwrap();
    let prior = Gaussian::builder(prior).method(method).build_lazily().unwrap();
    prior.observe(design, &[1.0; 225], &[0.3]).unwrap().constrain(random_rows(1, n, 7), &[0.0]).unwrap()
}

/// The same effects on an intrinsic field, beside islands that stay flat.
fn singular_trend(method: Method) -> Gaussian {
    let prior = Csr::from_entries((231, 231), islands().triplets().chain([(229, 229, 1.0), (230, 230, 1.0)])).unwrap();
    let entries = (0..225_usize).flat_map(|at| [(at, at, 1.0), (at, 229, 1.0), (at, 230, at as f64 / 225.0)]);
    let prior = Gaussian::builder(prior).null_space(NullSpace::Components).method(method).build_lazily().unwrap();
    prior.observe(Csr::from_entries((225, 231), entries).unwrap(), &[1.0; 225], &[0.3]).unwrap()
}

/// Pairs that each sum to zero, and a path that does too, all observed with one flat intercept.
fn shared_intercept(method: Method) -> Gaussian {
    let (pairs, n) = (130, 301);
    let edges = (0..pairs).map(|k| (2 * k, 2 * k + 1, 1.0)).chain((2 * pairs..n - 2).map(|at| (at, at + 1, 30.0)));
    let prior = Gaussian::builder(laplacian(n, edges, 0.0)).null_space(NullSpace::Components).method(method);
    let design = Csr::from_entries((n - 1, n), (0..n - 1).flat_map(|at| [(at, at, 1.0), (at, n - 1, 1.0)])).unwrap();
    let sums = Csr::from_entries((pairs + 1, n), (0..n - 1).map(|at| (pairs.min(at / 2), at, 1.0))).unwrap();
    prior.build_lazily().unwrap().observe(design, &vec![1.0; n - 1], &[2.0]).unwrap().constrain(sums, &[0.0]).unwrap()
}

/// The pseudo-inverse of a symmetric matrix.
fn pseudo_inverse(matrix: &Mat<f64>) -> Mat<f64> {
    let eigen = matrix.self_adjoint_eigen(Side::Lower).unwrap();
    let inverse = |k: usize| if eigen.S()[k] > 1e-10 { eigen.S()[k].recip() } else { 0.0 };
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, k| eigen.U()[(i, k)] * inverse(k)) * eigen.U().transpose()
}

/// The precision on the subspace, and the covariance.
fn truth(gaussian: &Gaussian) -> (Mat<f64>, Mat<f64>) {
    let mut free = Mat::<f64>::identity(gaussian.size(), gaussian.size());
    if let Some(rows) = gaussian.constraints().map(|constraints| dense(constraints.0)) {
        free -= rows.transpose() * pseudo_inverse(&(&rows * rows.transpose())) * &rows;
    }
    let precision = &free * dense(&gaussian.precision().entries().unwrap()) * &free;
    let covariance = pseudo_inverse(&precision);
    (precision, covariance)
}

/// The largest relative error in any variance of a draw, read from the real run.
fn draw_error(gaussian: &Gaussian, (precision, covariance): &(Mat<f64>, Mat<f64>)) -> f64 {
    let (bench, n, order, units) =
        (Bench::best(), gaussian.size(), gaussian.parts().unwrap().order, UnitNoise::default());
    let read = |count| {
        bench.columns(n, count, &order, |_, first, out, scratch: &Scratch| {
            gaussian.draw_centred(Noise::units(&units, first), out, scratch)
        })
    };
    read(1);
    let root = read(units.count() as usize);
    let error = (&root * root.transpose() - covariance) * precision;
    error.eigenvalues().unwrap().iter().fold(0.0, |most, value| value.re.abs().max(most))
}

#[test]
fn a_conditioned_cycle_is_a_cycle() {
    for method in [Method::Cholesky, Method::Multigrid, Method::Ssor] {
        for (name, gaussian) in cases(method) {
            let (parts, (precision, covariance)) = (gaussian.parts().unwrap(), truth(&gaussian));
            let (cycle, subspace) = (parts.cycle.unwrap(), &covariance * &precision);
            let read = |f, g| {
                Bench::best().read(gaussian.size(), &parts.order, &|input: Input, noise, out, scratch| {
                    cycle.cycle(input, PassNoise::new(noise, f, g), out, scratch)
                })
            };
            let step = read(0.3, 0.8);
            let (v, vav) = (&step.v, &step.v * &precision * &step.v);
            assert!(gap(&v.transpose().to_owned(), v) < NEARLY_EXACT, "{method}, {name}: V is not symmetric");
            assert!(gap(&(&step.g * &covariance + v), &covariance) < NEARLY_EXACT, "{method}, {name}: G is not I - VA");
            assert!(gap(&(&subspace * v), v) < NEARLY_EXACT, "{method}, {name}: V leaves the subspace");
            assert!(gap(&step.noise, &((v - &vav) * 0.3 + v * 0.8)) < NEARLY_EXACT, "{method}, {name}: wrong noise");
            assert!(step.bias(&covariance) > 1e-4, "{method}, {name}: wrong scales must show");
        }
    }
}

#[test]
fn conditioned_draws_keep_the_stated_error() {
    for method in [Method::Cholesky, Method::Multigrid] {
        for (name, gaussian) in cases(method) {
            let (error, stated) =
                (draw_error(&gaussian, &truth(&gaussian)), gaussian.report().unwrap().covariance_error);
            assert!(error <= stated + NEARLY_EXACT && stated <= 1e-6, "{method}, {name}: {error:e} against {stated:e}");
        }
    }
}

#[test]
fn langevin_keeps_the_stated_error_with_little_to_spare() {
    let matrix = lattice(&[6, 5], 0.05, 1);
    let builder = || Gaussian::builder(matrix.clone()).method(Method::Langevin);
    let intrinsic =
        Gaussian::builder(lattice(&[6, 5], 0.0, 1)).null_space(NullSpace::Components).method(Method::Langevin);
    let gaussians = [
        builder().tol(1e-2).build(),
        builder().tol(1e-9).build(),
        builder().preconditioner(lattice(&[6, 5], 0.3, 2)).build(),
        builder().constraints(random_rows(2, 30, 1), vec![0.0; 2]).build(),
        intrinsic.build(),
        Gaussian::builder(lattice(&[8], 1e-3, 1)).method(Method::Langevin).build(),
    ];
    for gaussian in gaussians.map(Result::unwrap) {
        let (truth, report) = (truth(&gaussian), gaussian.report().unwrap());
        let (error, stated) = (draw_error(&gaussian, &truth), report.covariance_error);
        assert!(
            stated / 10.0 < error && error <= stated * (1.0 + 1e-4) && stated <= report.tol,
            "{error:e} against {stated:e}"
        );
    }
}

#[test]
fn a_closure_s_error_comes_out_unchanged() {
    let failure = Error::callback(std::fmt::Error);
    let raised = failure.clone();
    let built = Gaussian::operator_builder(3, move |_, _| Err(raised.clone())).build();
    assert!(built.err() == Some(failure));
}

#[test]
fn a_closure_draws_as_its_matrix_does() {
    let matrix = lattice(&[9, 9], 0.1, 1);
    let by_matrix = Gaussian::builder(matrix.clone()).method(Method::Langevin).spectrum((0.1, 12.0)).build().unwrap();
    let product = move |x: &[f64], y: &mut [f64]| {
        y.copy_from_slice(&matrix.apply(x));
        Ok(())
    };
    let by_closure = Gaussian::operator_builder(81, product).spectrum((0.1, 12.0)).build().unwrap();
    let [first, second] = [by_matrix, by_closure].map(|gaussian| gaussian.sample(11, Seed(1)).unwrap());
    assert!(first.iter().zip(&second).all(|(a, b)| (a - b).abs() < 1e-10));
}
