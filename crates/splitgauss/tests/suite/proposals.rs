//! Exact tests of the proposals, on an A and a V that do not commute: what each samples with no accept
//! test, and its accept ratio against explicit densities and energies.

use std::sync::Arc;

use faer::Mat;
use splitgauss::backend::Scratch;
use splitgauss::mcmc::{Kernel, Part, Proposal, State, Target, Transition, analyze};
use splitgauss::model::Posterior;
use splitgauss::model::likelihood::Custom;
use splitgauss::noise::{Noise, UnitNoise};
use splitgauss::runtime::Watch;
use splitgauss::splitting::{Input, PassNoise};
use splitgauss::{Csr, Gaussian, Method, Scheme, Seed};

use crate::exact::{Bench, EXACT, Linear};
use crate::matrices::{dense, gap, inverse, lattice, uniforms};

const N: usize = 9;
type Matrix = Mat<f64>;

fn precision() -> Csr {
    lattice(&[3, 3], 0.4, 5)
}

fn gaussian() -> Gaussian {
    Gaussian::builder(precision()).method(Method::Cholesky).build().unwrap()
}

fn ssor() -> Scheme {
    Scheme::Ssor(1.2.into())
}

fn identity() -> Matrix {
    Mat::identity(N, N)
}

fn dot(x: &Matrix, y: &Matrix) -> f64 {
    (x.transpose() * y)[(0, 0)]
}

/// Φ = Σ exp(xᵢ) + (Σ xᵢ)⁴/40, and its gradient.
fn phi(x: &Matrix) -> (f64, Matrix) {
    let sum = x.sum();
    (
        (0..N).map(|i| x[(i, 0)].exp()).sum::<f64>() + sum.powi(4) / 40.0,
        Mat::from_fn(N, 1, |i, _| x[(i, 0)].exp() + sum.powi(3) / 10.0),
    )
}

fn posterior() -> Posterior {
    let likelihood = Custom::new(|eta, gradient| {
        let (value, slope) = phi(&Mat::from_fn(N, 1, |i, _| eta[i]));
        gradient.into_iter().flatten().enumerate().for_each(|(i, entry)| *entry = -slope[(i, 0)]);
        Ok(-value)
    });
    Posterior::new(gaussian(), Arc::new(likelihood), None, &[0.0]).unwrap()
}

/// A kernel loaded on a target, with its V.
struct Rig {
    bench: Bench,
    transition: Transition,
    v: Matrix,
}

impl Rig {
    fn new(target: Target, kernel: &Kernel) -> Self {
        let (bench, watch) = (Bench::best(), Watch::default());
        let transition =
            Transition::new(target, kernel, None, bench.width, &Scratch::new(&bench.backend, &watch)).unwrap();
        let parts = &transition.frame().parts;
        let v =
            bench.columns(N, N, &parts.order, |r, _, out, scratch| parts.preconditioner.precondition(r, out, scratch));
        Self { bench, transition, v }
    }

    fn propose(&self, from: &State, noise: Noise, scratch: &Scratch) -> (State, f64) {
        let mut to = self.transition.state(from.chains, scratch).unwrap();
        let ratio = self.transition.propose(from, self.transition.step(), noise, &mut to, scratch).unwrap();
        (to, ratio[0])
    }

    /// The matrices of so many proposals in a row, on a Gaussian.
    fn read(&self, steps: u64) -> Linear {
        self.bench.read(N, &self.transition.frame().parts.order, &|input, noise, out, scratch| {
            let mut state = self.transition.state(self.bench.width, scratch)?;
            state.x.copy_from(input.x);
            self.transition.prime(&mut state, scratch)?;
            out.copy_from(Some(&(0..steps).fold(state, |state, k| self.propose(&state, noise.child(k), scratch).0).x));
            Ok(())
        })
    }

    /// One proposal from a fixed x: x, y and the log ratio.
    fn trial(&self, noise: Noise) -> (Matrix, Matrix, f64) {
        let (watch, order) = (Watch::default(), &self.transition.frame().parts.order);
        let (scratch, mut uniform) = (Scratch::new(&self.bench.backend, &watch), uniforms(8));
        let x: Vec<f64> = (0..N).map(|_| uniform() - 0.6).collect();
        let mut from = self.transition.state(1, &scratch).unwrap();
        from.x.upload(0, &x, order, None);
        self.transition.prime(&mut from, &scratch).unwrap();
        let (to, ratio) = self.propose(&from, noise, &scratch);
        let y = to.x.column(0, order);
        (Mat::from_fn(N, 1, |i, _| x[i]), Mat::from_fn(N, 1, |i, _| y[i]), ratio)
    }

    /// The velocity that `noise` gives: N(0, V − qVAV).
    fn velocity(&self, noise: Noise, q: f64) -> Matrix {
        let parts = &self.transition.frame().parts;
        self.bench.columns(N, 1, &parts.order, |_, _, out, scratch| match &parts.cycle {
            Some(cycle) => cycle.cycle(Input::default(), PassNoise::new(noise, q, 1.0 - q), out, scratch),
            None => parts.preconditioner.draw(noise, out, scratch),
        })
    }
}

fn kernel(proposal: Proposal, h: f64, scheme: &Option<Scheme>) -> Kernel {
    Kernel { preconditioner: scheme.clone(), ..Kernel::new(proposal).step_size(h) }
}

fn cycles() -> [Option<Scheme>; 3] {
    [None, Some(ssor()), Some(Scheme::Chebyshev { inner: ssor().into(), degree: Some(2) })]
}

fn preconditioners() -> impl Iterator<Item = Option<Scheme>> {
    cycles().into_iter().chain([Some(Scheme::jacobi()), Some(Scheme::Cholesky)])
}

#[test]
fn each_proposal_is_the_splitting_sampler_of_its_effective_precision() {
    let (gaussian, a, h) = (gaussian(), dense(&precision()), 0.3);
    let by_preconditioner = preconditioners().flat_map(|v| {
        [
            (kernel(Proposal::Ula, h, &v), h / 4.0),
            (kernel(Proposal::Mala, h, &v).n_steps(3), h / 4.0),
            (kernel(Proposal::Theta(0.0), h, &v), h / 4.0),
            (kernel(Proposal::Theta(0.8), h, &v), -0.3 * h / 2.0),
            (kernel(Proposal::Cn, h, &v), 0.0),
            (kernel(Proposal::Cnl, h, &v), 0.0),
            (kernel(Proposal::Hmc, h, &v).n_steps(4), h * h / 4.0),
        ]
    });
    let by_cycle = cycles().into_iter().flat_map(|v| {
        [
            kernel(Proposal::Pcn, 0.7, &v),
            kernel(Proposal::Pcnl, 9.0, &v),
            Kernel { preconditioner: v.clone(), ..Kernel::new(Proposal::Independence) },
            Kernel { preconditioner: v.clone(), ..Kernel::new(Proposal::Gibbs) },
            kernel(Proposal::RotationHmc, 2.1, &v).n_steps(2),
            kernel(Proposal::SplitHmc, 1.1, &v).n_steps(3),
        ]
    });
    for (kernel, defect) in by_preconditioner.chain(by_cycle.map(|kernel| (kernel, 0.0))) {
        let rig = Rig::new((&gaussian).into(), &kernel);
        let (step, effective) = (rig.read(1), &a - &a * &rig.v * &a * defect);
        let (covariance, moved) = (inverse(&effective), &effective * &step.g);
        assert!(step.bias(&covariance) < EXACT, "{kernel:?} is off by {:e}", step.bias(&covariance));
        assert!((&moved - moved.transpose()).norm_max() < EXACT, "{kernel:?} is not reversible");
        assert!(defect == 0.0 || step.bias(&inverse(&a)) > 1e-4, "the test cannot tell A from Ã for {kernel:?}");

        let analysis = analyze(&gaussian, &kernel).unwrap();
        let part = |part| {
            let unit = |j: usize| (0..N).map(|i| f64::from(i == j)).collect::<Vec<_>>();
            let columns: Vec<_> = (0..N).map(|j| analysis.operators.apply(part, false, &unit(j)).unwrap()).collect();
            Mat::from_fn(N, N, |i, j| columns[j][i])
        };
        let m = inverse(&step.noise) * (identity() + &step.g);
        assert!(gap(&part(Part::M), &m) < 1e-8, "{kernel:?} reports the wrong M");
        assert!((part(Part::N) - &m * &step.g).norm_max() < 1e-8 * m.norm_max(), "{kernel:?} reports the wrong N");
        assert!(gap(&part(Part::EffectivePrecision), &effective) < EXACT, "{kernel:?} reports the wrong Ã");
        let radius = step.g.eigenvalues().unwrap().iter().fold(0.0, |most, value| value.re.abs().max(most));
        assert!((analysis.rate - radius).abs() < 1e-9, "{kernel:?} reports a rate of {}, not {radius}", analysis.rate);

        let (x, y, ratio) = rig.trial(Noise::new(Seed(1), 0));
        let excess = |x: &Matrix| 0.5 * dot(x, &((&a - &effective) * x));
        assert!((ratio - (excess(&x) - excess(&y))).abs() < EXACT, "{kernel:?} has the wrong ratio on a Gaussian");
    }
}

#[test]
fn accelerated_langevin_settles_on_the_gaussian_at_the_predicted_rate() {
    let (gaussian, covariance) = (gaussian(), inverse(&dense(&precision())));
    for preconditioner in [None, Some(Scheme::jacobi()), Some(ssor())] {
        let kernel = Kernel { preconditioner, ..Kernel::new(Proposal::AcceleratedLangevin) };
        let steps = (1e-13f64.ln() / analyze(&gaussian, &kernel).unwrap().rate.ln() / 2.0).ceil() as u64;
        assert!(gap(&Rig::new((&gaussian).into(), &kernel).read(steps + 2).noise, &covariance) < EXACT, "{kernel:?}");
    }
}

#[test]
fn a_gaussian_proposal_is_accepted_by_the_ratio_of_its_densities() {
    let (posterior, a, h) = (posterior(), dense(&precision()), 0.3);
    let implicit = preconditioners().flat_map(|v| {
        let proposals = [Proposal::Mala, Proposal::Theta(0.2), Proposal::Theta(1.0), Proposal::Cn, Proposal::Cnl];
        proposals.map(|proposal| kernel(proposal, h, &v))
    });
    let relaxed = cycles().into_iter().flat_map(|v| {
        let gibbs = Kernel { preconditioner: v.clone(), ..Kernel::new(Proposal::Gibbs) };
        [kernel(Proposal::Pcn, h, &v), kernel(Proposal::Pcnl, h, &v), gibbs]
    });
    for kernel in implicit.chain(relaxed) {
        let rig = Rig::new((&posterior).into(), &kernel);
        let (v, va) = (&rig.v, &rig.v * &a);
        let theta_method = |theta: f64| {
            let solve = inverse(&(identity() + &va * (theta * h / 2.0)));
            (identity() - &solve * &va * (h / 2.0), &solve * v * (h / 2.0), &solve * v * solve.transpose() * h)
        };
        let relaxed = |t: f64| {
            let noise = v * (2.0 * t) - &va * v * (t * t);
            (identity() - &va * t, &noise / (2.0 - t), noise)
        };
        // y ~ N(Gx − K∇Φ(x), S).
        let (g, k, s) = match kernel.proposal {
            Proposal::Mala => theta_method(0.0),
            Proposal::Theta(theta) => theta_method(theta),
            Proposal::Cn | Proposal::Cnl => theta_method(0.5),
            Proposal::Gibbs => relaxed(1.0),
            // With V = C, pCN and pCNL must be Crank-Nicolson's method.
            _ if kernel.preconditioner.is_none() => theta_method(0.5),
            _ => relaxed(0.5 * h / (1.0 + 0.25 * h)),
        };
        let k = k * f64::from(matches!(kernel.proposal, Proposal::Mala | Proposal::Cnl | Proposal::Pcnl));
        let mean = |x: &Matrix| &g * x - &k * phi(x).1;
        let (x, y, _) = rig.trial(Noise::OFF);
        assert!((y - mean(&x)).norm_max() < EXACT, "{kernel:?} has the wrong drift");
        let units = UnitNoise::default();
        let column = |draw| rig.trial(Noise::units(&units, draw)).1 - mean(&x);
        column(0);
        let noise = (0..units.count()).map(column).fold(Mat::zeros(N, N), |sum, f| sum + &f * f.transpose());
        assert!(gap(&noise, &s) < EXACT, "{kernel:?} has the wrong noise");
        let log_joint = |x: &Matrix, y: &Matrix| {
            -0.5 * dot(x, &(&a * x)) - phi(x).0 - 0.5 * dot(&(y - mean(x)), &(inverse(&s) * (y - mean(x))))
        };
        let (x, y, ratio) = rig.trial(Noise::new(Seed(2), 0));
        assert!((ratio - (log_joint(&y, &x) - log_joint(&x, &y))).abs() < 1e-9, "{kernel:?} has the wrong ratio");
    }
}

/// ½ xᵀAx + Φ(x) + ½ vᵀW⁻¹v.
fn energy(x: &Matrix, v: &Matrix, w: &Matrix) -> f64 {
    0.5 * dot(x, &(dense(&precision()) * x)) + phi(x).0 + 0.5 * dot(v, &(inverse(w) * v))
}

/// A kick by `force`, a drift and a kick.
fn leapfrog(x: &mut Matrix, v: &mut Matrix, h: f64, force: impl Fn(&Matrix) -> Matrix) {
    *v -= force(x) * (h / 2.0);
    *x += &*v * h;
    *v -= force(x) * (h / 2.0);
}

#[test]
fn hmc_and_several_langevin_steps_are_accepted_by_their_energies() {
    let (posterior, a, noise) = (posterior(), dense(&precision()), Noise::new(Seed(3), 0));
    for (scheme, proposal) in preconditioners().flat_map(|v| [(v.clone(), Proposal::Hmc), (v, Proposal::Mala)]) {
        let rig = Rig::new((&posterior).into(), &kernel(proposal, 0.09, &scheme).n_steps(4));
        let ((mut x, y, ratio), mut v, mut error) = (rig.trial(noise), Mat::zeros(N, 1), 0.0);
        for k in 0..4 {
            if k == 0 || proposal == Proposal::Mala {
                v = rig.velocity(noise.child(k), 0.0);
            }
            error -= energy(&x, &v, &rig.v);
            leapfrog(&mut x, &mut v, if proposal == Proposal::Mala { 0.3 } else { 0.09 }, |x| {
                &rig.v * (&a * x + phi(x).1)
            });
            error += energy(&x, &v, &rig.v);
        }
        assert!((x - y).norm_max() < EXACT && (ratio + error).abs() < 1e-9, "{proposal} on {scheme:?}");
    }
}

#[test]
fn split_hmc_is_accepted_by_its_energy() {
    let (posterior, a, noise) = (posterior(), dense(&precision()), Noise::new(Seed(4), 0));
    let settings = [(Proposal::SplitHmc, 0.4), (Proposal::RotationHmc, 0.4), (Proposal::RotationHmc, 1.7)];
    for (scheme, (proposal, h)) in cycles().into_iter().flat_map(|v| settings.map(|setting| (v.clone(), setting))) {
        let count = if h > 1.0 { 1 } else { 3 };
        let rig = Rig::new((&posterior).into(), &kernel(proposal, h, &scheme).n_steps(count));
        let (substeps, angle) = if h > 1.0 { (2, h / 2.0) } else { (1, h) };
        let (inner, kick) = match (proposal, &scheme) {
            (_, None) => (0.0, h / 2.0),
            (Proposal::SplitHmc, _) => (h, h / 2.0),
            _ => (2.0 * f64::sin(angle / 2.0), h / 2.0 / f64::cos(angle / 2.0)),
        };
        let w = &rig.v - &rig.v * &a * &rig.v * (inner * inner / 4.0);
        let ((mut x, y, ratio), mut v) = (rig.trial(noise), rig.velocity(noise, inner * inner / 4.0));
        let before = energy(&x, &v, &w);
        for _ in 0..count {
            v -= &w * phi(&x).1 * kick;
            if scheme.is_none() {
                (x, v) = (&x * h.cos() + &v * h.sin(), &v * h.cos() - &x * h.sin());
            } else {
                (0..substeps).for_each(|_| leapfrog(&mut x, &mut v, inner, |x| &rig.v * &a * x));
            }
            v -= &w * phi(&x).1 * kick;
        }
        assert!((&x - y).norm_max() < EXACT, "{proposal} on {scheme:?} takes the wrong path");
        assert!((ratio + energy(&x, &v, &w) - before).abs() < 1e-9 * (1.0 + ratio.abs()), "{proposal} on {scheme:?}");
    }
}

#[test]
fn constraints_hold_inside_every_kernel() {
    let (a, rows) =
        (dense(&precision()), Csr::from_entries((2, N), (0..N).map(|i| (i % 2, i, 1.0 + i as f64))).unwrap());
    let (c, k, constrained) = (inverse(&a), dense(&rows), gaussian().constrain(rows, &[0.0, 0.0]).unwrap());
    let covariance = &c - &c * k.transpose() * inverse(&(&k * &c * k.transpose())) * &k * &c;
    let proposals =
        [Proposal::Cn, Proposal::Pcn, Proposal::RotationHmc, Proposal::SplitHmc, Proposal::Mala, Proposal::Hmc];
    for kernel in cycles().into_iter().flat_map(|v| proposals.map(|proposal| kernel(proposal, 0.4, &v))) {
        let step = Rig::new((&constrained).into(), &kernel).read(1);
        assert!(
            (&k * &step.noise).norm_max() < EXACT && (&k * &step.g * &covariance).norm_max() < EXACT,
            "{kernel:?} leaves"
        );
        let has_accept_test = matches!(kernel.proposal, Proposal::Mala | Proposal::Hmc);
        assert!(has_accept_test || step.bias(&covariance) < EXACT, "{kernel:?} is biased");
    }
}
