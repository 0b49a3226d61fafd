//! The covariance of whole draws, read from the real run.

use faer::Mat;
use splitgauss::noise::{Noise, UnitNoise};
use splitgauss::{Csr, Gaussian, Method, NullSpace, Options};

use crate::exact::Bench;
use crate::matrices::{dense, lattice, uniforms};

#[test]
fn draws_keep_the_stated_error_when_singular_constrained_or_observed() {
    let (bench, n) = (Bench::best(), 210);
    let rows = |count, seed| {
        Csr::from_dense(count, n, &std::iter::repeat_with(uniforms(seed)).take(count * n).collect::<Vec<_>>()).unwrap()
    };
    let cases = |options: Options| {
        let intrinsic = Gaussian::builder(lattice(&[15, 14], 0.0, 1)).null_space(NullSpace::Components);
        let intrinsic = intrinsic.options(Options { tol: 1e-3, ..options }).build().unwrap();
        let observed = intrinsic.observe(rows(2, 3), &[1.0, 2.0], &[0.5]).unwrap();
        [observed.constrain(rows(3, 4), &[1.0]).unwrap(), intrinsic]
    };
    let factored = cases(Options { method: Method::Cholesky, ..Options::default() });
    for (gaussian, factored) in cases(Options::default().on(bench.backend.clone()).unwrap()).iter().zip(factored) {
        let (order, units) = (gaussian.parts().unwrap().order, UnitNoise::default());
        let read = |count| {
            bench.columns(n, count, &order, |_, first, out, scratch| {
                gaussian.draw_centred(Noise::units(&units, first), out, scratch)
            })
        };
        read(1);
        let root = read(units.count() as usize);
        let covariance = factored
            .solve(
                Mat::<f64>::identity(n, n)
                    .col_iter()
                    .flat_map(|unit| unit.iter().copied())
                    .collect::<Vec<_>>()
                    .as_slice(),
            )
            .unwrap();
        let gap = &root * root.transpose() - Mat::from_fn(n, n, |i, j| covariance[i * n + j]);
        let errors = (gap * dense(&gaussian.precision().entries().unwrap())).eigenvalues().unwrap();
        let (error, stated) =
            (errors.iter().fold(0.0, |most, error| error.re.abs().max(most)), gaussian.report().unwrap());
        assert!(
            error <= stated.covariance_error + 1e-9 && stated.covariance_error <= 1e-3,
            "{error:e} against {stated}"
        );
    }
}
