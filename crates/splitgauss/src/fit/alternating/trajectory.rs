//! The move of x given θ, where the likelihood is not normal.

use super::sampler::Sampler;
use crate::fit::tuning::{Path, probability};
use crate::fit::vectors::{add_scaled, kick_and_turn};
use crate::mcmc::statistics::dot;
use crate::noise::Stream;
use crate::{Gaussian, Result};

impl Sampler<'_> {
    /// HMC around the stand-in. Energies are taken from the matrices, so an inexact solve costs only acceptance.
    pub(super) fn trajectory(
        &self,
        gaussian: &Gaussian,
        x: &mut Vec<f64>,
        values: &[f64],
        path: Path,
        stream: Stream,
    ) -> Result<f64> {
        let (mean, angle, weight) = (gaussian.mean()?, path.angle(stream.child(0), 0), self.model.data.weight(values));
        // A second run squares the error that the first leaves in a variance.
        let mut velocity = gaussian.step(&gaussian.sample(1, stream.child(1))?, stream.child(2))?;
        let mut displacement = x.clone();
        [&mut velocity, &mut displacement].into_iter().for_each(|vector| add_scaled(vector, -1.0, mean));
        let energy = |x: &[f64], velocity: &[f64]| -> Result<f64> {
            Ok(0.5 * dot(velocity, &gaussian.precision().apply(velocity)?) - self.density(x, values)?)
        };
        let whole = |displacement: &[f64]| displacement.iter().zip(mean).map(|(a, b)| a + b).collect::<Vec<_>>();
        let before = energy(x, &velocity)?;
        kick_and_turn(&mut displacement, &mut velocity, (0.0, mean), 0.5 * angle);
        for kick in 1..=path.kicks {
            let eta = self.predictor(&whole(&displacement));
            let mut slope = self.slope(&eta, values)?;
            for ((slope, eta), row) in slope.iter_mut().zip(eta).zip(&self.expansions) {
                *slope -= weight * (row.slope - row.curvature * (eta - row.centre));
            }
            if !(dot(&slope, &slope) < 1e100) {
                return Ok(0.0);
            }
            let force = gaussian.solve(&self.transposed.apply(&slope))?;
            kick_and_turn(
                &mut displacement,
                &mut velocity,
                (angle, &force),
                if kick < path.kicks { angle } else { 0.5 * angle },
            );
            self.watch.check()?;
        }
        let proposed = whole(&displacement);
        let accepted = probability(before - energy(&proposed, &velocity)?);
        if stream.child(3).uniform(0) < accepted {
            *x = proposed;
        }
        Ok(accepted)
    }
}
