//! The builders' square roots, read exactly off the real kernels, and properties of domains.

use faer::Mat;
use proptest::prelude::*;
use splitgauss::model::{self, Anisotropy, Domain, Grid, Matern, Mesh, Points, Prior, Walk};
use splitgauss::noise::{Noise, UnitNoise};
use splitgauss::runtime::{Runtime, Watch};
use splitgauss::{Csr, Gaussian, Method, Options};

use crate::exact::{Bench, EXACT};
use crate::matrices::{dense, gap, inverse, uniforms};

fn field(alpha: usize, options: &Options) -> Gaussian {
    let (grid, stretch) = (Grid::new(&[4, 3], &[1.0, 0.7], &[0.0]).unwrap(), [1.5, 0.4, 0.4, 0.8]);
    model::matern(&grid, 2.0, 1.5, alpha, &Anisotropy::new(2, &stretch).unwrap(), options).unwrap()
}

/// FFᵀ of a Gaussian's draws, through unit vectors as noise.
fn covariance_of_draws(gaussian: &Gaussian, bench: &Bench) -> Mat<f64> {
    let (n, order, units) = (gaussian.size(), gaussian.parts().unwrap().order, UnitNoise::default());
    let read = |count| {
        bench.columns(n, count, &order, |_, first, out, scratch| {
            gaussian.draw_centred(Noise::units(&units, first), out, scratch)
        })
    };
    read(1);
    let f = read(units.count() as usize);
    &f * f.transpose()
}

#[test]
fn roots_draw_from_the_pseudo_inverse() {
    let options = Options::default();
    let walk = |n, order, cyclic| model::random_walk(n, order, cyclic, 0.7, &options).unwrap();
    let series = model::ar1(10, -0.6, 2.0, &options).unwrap();
    let path_and_island = Csr::from_entries((4, 4), [(0, 1, 1.0), (1, 2, 3.0)]).unwrap();
    let areas = model::icar(path_and_island, 2.0, true, &options).unwrap();
    let mut priors: Vec<Gaussian> = (1..=4).flat_map(|order| [walk(7, order, false), walk(7, order, true)]).collect();
    priors.extend([
        field(2, &options),
        field(3, &options),
        model::kron(&series, &field(2, &options), &options).unwrap(),
        model::kron(&walk(5, 2, false), &areas, &options).unwrap(),
        model::kron(&areas, &walk(4, 1, true), &options).unwrap(),
        model::kron(&field(3, &options), &walk(3, 1, false), &options).unwrap(),
        model::stack(&[&field(2, &options), &areas, &walk(4, 2, false), &series], &options).unwrap(),
        series,
    ]);
    for (index, prior) in priors.iter().enumerate() {
        let precision = dense(prior.precision().matrix().unwrap());
        for width in [1, 16] {
            // Penrose's conditions, for symmetric matrices.
            let covariance = covariance_of_draws(prior, &Bench { width, ..Bench::best() });
            let product = &precision * &covariance;
            assert!(gap(&(&product * &precision), &precision) < EXACT, "prior {index} has the wrong covariance");
            assert!(gap(&(&covariance * &product), &covariance) < EXACT, "prior {index} strays into its null space");
            assert!(gap(&product.transpose().to_owned(), &product) < EXACT, "prior {index} is projected obliquely");
        }
    }
}

#[test]
fn matern_roots_by_cycles_keep_their_stated_error() {
    let (grid, watch) = (Grid::new(&[14, 12], &[1.0], &[0.0]).unwrap(), Watch::default());
    for (alpha, method) in [(2, Method::Ssor), (3, Method::Ssor), (2, Method::Multigrid), (3, Method::Multigrid)] {
        let options = Options { method, tol: 1e-4, ..Options::default() };
        let prior = Matern::new(&grid, alpha, &Anisotropy::NONE, &options.runtime).unwrap().prior(6.0, 2.0).unwrap();
        let (root, n) = (prior.root.unwrap().load(&options, &watch).unwrap().unwrap(), grid.size());
        let (bench, units) = (Bench::best(), UnitNoise::default());
        let read = |count| {
            bench.columns(n, count, &root.order, |_, first, out, scratch| {
                root.covariance.draw(Noise::units(&units, first), out, scratch)
            })
        };
        read(1);
        let whitened =
            dense(&prior.precision).llt(faer::Side::Lower).unwrap().L().transpose() * read(units.count() as usize);
        let spectrum = (&whitened * whitened.transpose()).self_adjoint_eigenvalues(faer::Side::Lower).unwrap();
        let worst = spectrum.iter().map(|value| (value - 1.0).abs()).fold(0.0, f64::max);
        assert!(worst <= root.error && root.error <= 1e-4, "{method}, {alpha}: {worst:e} against {:e}", root.error);
    }
}

#[test]
fn families_keep_their_pattern_and_know_their_determinants() {
    let (grid, runtime) = (Grid::new(&[3, 4, 2], &[0.5], &[0.0]).unwrap(), Runtime::default());
    let family = Matern::new(&grid, 3, &Anisotropy::NONE, &runtime).unwrap();
    let (first, second) = (family.prior(1.0, 1.0).unwrap().precision, family.prior(0.6, 3.0).unwrap().precision);
    assert_eq!((first.starts(), first.columns()), (second.starts(), second.columns()));
    let log_determinant = |matrix: &Csr| dense(matrix).determinant().ln();
    let found = family.log_determinant(0.6, 3.0, log_determinant(&family.operator(0.6).unwrap())).unwrap();
    assert!((found - log_determinant(&second)).abs() < 1e-9);

    for (order, cyclic) in [(1, false), (2, false), (3, false), (4, false), (2, true)] {
        let walk = Walk::new(9, order, cyclic).unwrap();
        let Prior { precision, flat, .. } = walk.prior(0.8).unwrap();
        let basis = dense(&flat.unwrap().transpose());
        let completed = dense(&precision) + &basis * basis.transpose();
        assert!((walk.log_determinant(0.8) - completed.determinant().ln()).abs() < 1e-9, "{walk:?}");
        assert!(gap(&(inverse(&completed) * &basis), &basis) < EXACT, "{walk:?} has the wrong null space");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn domains_hold_the_points_that_they_surround(
        axes in 1..=3usize, count in 1..30usize, step in 0.2..2.0f64, margin in 0.0..0.5f64, seed: u64,
    ) {
        let (mut uniform, runtime) = (uniforms(seed), Runtime::default());
        let coordinates: Vec<f64> = (0..axes * count).map(|at| 100.0 + uniform() * (1 + at % axes) as f64).collect();
        let points = Points::new(axes, &coordinates)?;
        let (grid, mesh) = (Grid::around(points, &[step], margin)?, Mesh::around(points, step, margin, &runtime)?);
        for domain in [&grid as &dyn Domain, &mesh] {
            let nodes = Csr::from_dense(domain.size(), axes, &domain.coordinates()?)?;
            let found = domain.projector(points, &runtime)?.multiply(&nodes);
            prop_assert!(gap(&dense(&found), &dense(&Csr::from_dense(count, axes, &coordinates)?)) < EXACT);
            prop_assert_eq!(domain.elements(&Anisotropy::NONE, &runtime)?.stiffness.components().1, 1);
        }
    }
}
