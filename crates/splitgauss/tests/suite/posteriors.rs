//! Exact tests of the built-in likelihoods' kernels, and of chains that are built on an approximation.

use std::sync::Arc;

use proptest::prelude::*;
use splitgauss::backend::cpu::Derivatives;
use splitgauss::backend::cpu::elementary::{exp, ln_1p};
use splitgauss::backend::{Expansion, Parameters, Scratch};
use splitgauss::mcmc::{Kernel, Proposal, Target, Transition};
use splitgauss::model::likelihood::{Custom, Likelihood, Observations};
use splitgauss::model::{Approximation, Posterior};
use splitgauss::noise::Noise;
use splitgauss::runtime::Runtime;
use splitgauss::{Csr, Gaussian, Options, Seed};

use crate::matrices::{lattice, uniforms};

fn families(rows: usize) -> [Observations; 5] {
    let y: Vec<f64> = (0..rows).map(|row| if row % 7 == 3 { f64::NAN } else { (row % 4) as f64 }).collect();
    let sizes: Vec<f64> = (0..rows).map(|row| (3 + row % 3) as f64).collect();
    [
        Observations::normal(&y, &sizes),
        Observations::poisson(&y, &sizes),
        Observations::binomial(&y, &sizes),
        Observations::negative_binomial(&y, 1.5, &sizes),
        Observations::student_t(&y, 3.0, &[0.7]),
    ]
    .map(Result::unwrap)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(5000) })]

    #[test]
    fn elementary_functions_are_right_to_rounding(x in -708.0..709.0f64, shrink in 0..12) {
        let x = x / 4f64.powi(shrink);
        for (found, exact) in [exp::<true>(x), exp::<false>(x)].map(|found| (found, x.exp())).into_iter().chain([
            (ln_1p::<true>(x.exp()), x.exp().ln_1p()),
            (ln_1p::<false>(x.abs()), x.abs().ln_1p()),
        ]) {
            prop_assert!((found - exact).abs() <= 4.0 * f64::EPSILON * exact);
        }
    }
}

#[test]
fn columns_have_their_own_parameters_and_true_derivatives() {
    let (rows, step, mut uniform) = (150, 1e-4, uniforms(1));
    for (observations, width) in families(rows).iter().flat_map(|one| [1, 4, 8, 16].map(|width| (one, width))) {
        let parameters: Vec<_> =
            (0..width).map(|_| Parameters { scale: 0.5 + uniform(), dof: 2.0 + uniform() }).collect();
        let eta: Vec<f64> = (0..rows * width).map(|_| 6.0 * uniform() - 3.0).collect();
        let (mut slope, mut curvature) = (eta.clone(), eta.clone());
        let out = Derivatives { value: None, slope: Some(&mut slope), curvature: Some(&mut curvature) };
        let sums = observations.evaluate_columns(&eta, &parameters, out);
        for (column, &own) in parameters.iter().enumerate() {
            let [behind, here, ahead] = [-step, 0.0, step].map(|shift| {
                let eta: Vec<f64> = eta[column..].iter().step_by(width).map(|eta| eta + shift).collect();
                let mut values = vec![0.0; rows];
                observations.pointwise(&eta, own, &mut values);
                values
            });
            assert!((sums[column] + observations.normaliser(own) - here.iter().sum::<f64>()).abs() < 1e-9);
            for (row, at) in (column..).step_by(width).take(rows).enumerate() {
                assert!((slope[at] - (ahead[row] - behind[row]) / (2.0 * step)).abs() < 1e-5);
                assert!((curvature[at] + (ahead[row] - 2.0 * here[row] + behind[row]) / (step * step)).abs() < 1e-4);
            }
        }
    }
}

/// An independence proposal is accepted by the posterior over the approximation, whatever its quadratics are.
#[test]
fn any_approximation_leaves_the_posterior_as_the_target() {
    let (n, precision, mut uniform) = (12, lattice(&[4, 3], 0.4, 5), uniforms(2));
    let prior = Gaussian::builder(precision).shift((0..n).map(|_| uniform()).collect::<Vec<_>>()).build().unwrap();
    let mixing = Csr::from_dense(n, n, &(0..n * n).map(|_| 0.3 * uniform()).collect::<Vec<_>>()).unwrap();
    let expansions: Arc<[Expansion]> =
        (0..n).map(|_| Expansion { centre: uniform(), slope: uniform() - 0.5, curvature: 3.0 * uniform() }).collect();
    let with_custom = |built_in: Observations| -> [Arc<dyn Likelihood>; 2] {
        let inner = built_in.clone();
        let custom = Custom::new(move |eta, gradient| inner.at(eta, gradient.unwrap_or(&mut eta.to_vec())));
        [Arc::new(built_in), Arc::new(custom)]
    };
    for likelihood in families(n).into_iter().flat_map(with_custom) {
        for design in [None, Some(mixing.clone())] {
            let posterior = Posterior::new(prior.clone(), likelihood.clone(), design, &[0.2]).unwrap();
            let check = Runtime::default().run(|watch| {
                let options = Options::default();
                let approximation = Approximation::new(&posterior, expansions.clone(), options.clone(), watch)?;
                let (scratch, kernel) = (Scratch::new(&options.backend, watch), Kernel::new(Proposal::Independence));
                let transition = Transition::new(Target::Approximated(&approximation), &kernel, None, 1, &scratch)?;
                let (mut from, mut to) = (transition.state(1, &scratch)?, transition.state(1, &scratch)?);
                transition.prime(&mut from, &scratch)?;
                let ratio = transition.propose(&from, transition.step(), Noise::new(Seed(1), 0), &mut to, &scratch)?[0];
                let parts = &transition.frame().parts;
                let weight = |state: &splitgauss::mcmc::State| -> splitgauss::Result<f64> {
                    let mut x = vec![0.0; n];
                    state.x.download(0, &mut x, &parts.order, Some(&parts.mean));
                    let fit = likelihood.at(&posterior.predictor(&x), &mut vec![0.0; n])?;
                    Ok(fit + prior.logpdf(&x)?[0] - approximation.gaussian().logpdf(&x)?[0])
                };
                Ok(ratio - (weight(&to)? - weight(&from)?))
            });
            assert!(check.unwrap().abs() < 1e-9);
        }
    }
}
