//! Where the chains start: the peaks of a Laplace approximation to the hyperparameters' marginal, and their shapes.

use super::chains::Group;

use super::system::System;
use crate::backend::Expansion;
use crate::factor::{Pack, Repeated};
use crate::fit::ellipse::{Ellipse, eigen};
use crate::runtime::Watch;
use crate::{Error, Result};

const MOST_STEPS: usize = 40;
const MOST_FIELD_STEPS: usize = 100;
/// A search ends when a step would gain less log-density than this.
const CLOSE: f64 = 0.1;
/// On the scale of positions: the longest step, the widest finite difference, and the widest first proposal.
const LONGEST_STEP: f64 = 2.0;
const WIDEST_DIFFERENCE: f64 = 0.3;
const WIDEST: f64 = 1.5;
/// Peaks within this squared distance in deviations are one, and one with less of the heaviest's mass is dropped.
const SAME: f64 = 9.0;
const LEAST_MASS: f64 = 1e-3;

struct Search<'a, 'b, F: Repeated> {
    system: &'a mut System<'b, F>,
    group: Group<F>,
    /// The mode of x so far, the same in all lanes.
    x: Vec<F::Pack>,
    watch: &'a Watch,
}

/// A peak of the marginal, with the mode of x there and its quadratics.
struct Peak<P> {
    ellipse: Ellipse,
    height: f64,
    x: Vec<P>,
    expansions: Vec<Expansion>,
}

impl<P> Peak<P> {
    /// The logarithm of the mass under it, up to a constant.
    fn mass(&self) -> f64 {
        self.height - self.ellipse.log_density(&self.ellipse.centre, 2)
    }

    fn covers(&self, point: &[f64], height: f64) -> bool {
        height < self.height + 1.0 && self.ellipse.distance(&self.ellipse.centre, point) < SAME
    }
}

/// Finds the peaks that matter, heaviest first, each with its mass relative to that one's. Unless it `looks_around`,
/// it stops at the first. It leaves `system` with the quadratics at the mode of x on the heaviest.
pub(super) fn search<F: Repeated>(
    system: &mut System<F>,
    looks_around: bool,
    watch: &Watch,
) -> Result<Vec<(f64, Ellipse)>> {
    let model = system.model;
    let start = model.parameters.start();
    system.expand(model.first_expansions(&model.parameters.values(&start), watch)?);
    let mut search = Search { group: Group::new(system, 0), x: vec![Pack::ZERO; system.size()], system, watch };
    let mut height = search.at_mode(&start, MOST_FIELD_STEPS)?;
    if !height.is_finite() {
        return Err(Error::NotPositiveDefinite(
            "the posterior precision is singular to working precision where the fit starts; look for terms that \
             repeat each other, and for priors that are many orders of magnitude wider than the data"
                .into(),
        ));
    }
    if let Some(origin) = search.system.move_origin(&search.group.next.x)? {
        search.x.iter_mut().zip(origin).for_each(|(x, origin)| *x -= F::Pack::from(origin));
        height = search.height(&start)?;
    }
    let mut peaks = vec![search.climb(&start, height, &[])?];
    let starts = if looks_around { model.other_starts(&peaks[0].ellipse.centre) } else { Vec::new() };
    for start in &starts {
        search.return_to(&peaks[0]);
        let height = search.at_mode(start, MOST_FIELD_STEPS)?;
        if height.is_finite() {
            let peak = search.climb(start, height, &peaks)?;
            if !peaks.iter().any(|known| known.covers(&peak.ellipse.centre, peak.height)) {
                peaks.push(peak);
            }
        }
    }
    peaks.sort_by(|a, b| b.mass().total_cmp(&a.mass()));
    if !starts.is_empty() {
        search.return_to(&peaks[0]);
    }
    let most = peaks[0].mass();
    let weighed = peaks.into_iter().map(|peak| ((peak.mass() - most).exp(), peak.ellipse));
    Ok(weighed.filter(|peak| !(peak.0 < LEAST_MASS)).collect())
}

struct Newton {
    shape: Ellipse,
    target: Vec<f64>,
    gain: f64,
}

impl<F: Repeated> Search<'_, '_, F> {
    /// Goes uphill from `start`, where x is at its mode and the marginal has this `height`. It stops on a `known` peak.
    fn climb(&mut self, start: &[f64], mut height: f64, known: &[Peak<F::Pack>]) -> Result<Peak<F::Pack>> {
        let mut ellipse = Ellipse::round(start.to_vec(), 0.05);
        let mut failures = 0;
        for step in 0..if ellipse.size() > 0 { MOST_STEPS } else { 0 } {
            let stencil = ellipse.resized(|deviation| (0.7 * deviation).min(WIDEST_DIFFERENCE));
            let Some(Newton { shape, target, gain }) = self.newton(&stencil, height)? else {
                ellipse = stencil.resized(|deviation| 0.25 * deviation);
                continue;
            };
            ellipse = shape;
            if gain < CLOSE && step > 0 {
                break;
            }
            let Some((point, reached)) = self.along(&ellipse.centre, &target, height)? else {
                // The differences may have been taken on the wrong scale, which is now better known.
                failures += 1;
                if failures < 3 { continue } else { break }
            };
            let refitted = if self.system.model.data.is_normal() { reached } else { self.at_mode(&point, 3)? };
            if !refitted.is_finite() {
                self.at_mode(&ellipse.centre, MOST_FIELD_STEPS)?;
                break;
            }
            (ellipse.centre, height) = (point, refitted);
            if known.iter().any(|peak| peak.covers(&ellipse.centre, height)) {
                break;
            }
        }
        let ellipse = ellipse.resized(|deviation| deviation.min(WIDEST));
        Ok(Peak { ellipse, height, x: self.x.clone(), expansions: self.system.expansions.clone() })
    }

    fn return_to(&mut self, peak: &Peak<F::Pack>) {
        self.x.clone_from(&peak.x);
        self.system.expand(peak.expansions.clone());
    }

    fn heights(&mut self, points: &[Vec<f64>]) -> Result<Vec<f64>> {
        let mut heights = Vec::new();
        for points in points.chunks(F::Pack::WIDTH) {
            let padded = points.iter().cycle().take(F::Pack::WIDTH).cloned().collect();
            let found = self.group.consider(self.system, padded, self.watch)?;
            heights.extend((0..points.len()).map(|lane| found.lane(lane)));
            self.watch.check()?;
        }
        Ok(heights)
    }

    fn height(&mut self, point: &[f64]) -> Result<f64> {
        Ok(self.heights(&[point.to_vec()])?[0])
    }

    /// Takes damped Newton steps in x at `point`, and returns the height there under the last quadratics.
    fn at_mode(&mut self, point: &[f64], most_steps: usize) -> Result<f64> {
        let (mut height, data) = (self.height(point)?, &self.system.model.data);
        for _ in 0..if data.is_normal() { 0 } else { most_steps } {
            let before = self.group.given_last(self.system, &self.x, self.watch)?.lane(0);
            let (mut trial, mut gain) = (self.group.next.x.clone(), f64::NAN);
            for _ in 0..60 {
                gain = self.group.given_last(self.system, &trial, self.watch)?.lane(0) - before;
                if gain > -CLOSE {
                    break;
                }
                trial.iter_mut().zip(&self.x).for_each(|(trial, &x)| *trial = (*trial + x) * 0.5.into());
            }
            if !(gain > -CLOSE) {
                break;
            }
            let eta: Vec<f64> = self.group.eta.iter().map(|eta| eta.lane(0)).collect();
            let expansions = data.expand(&eta, &self.group.next.conditional.values[0])?;
            self.system.expand(expansions);
            (self.x, height) = (trial, self.height(point)?);
            if gain < CLOSE {
                break;
            }
        }
        Ok(height)
    }

    /// Newton's step by differences along the stencil's axes, on which the problem is nearly round.
    fn newton(&mut self, stencil: &Ellipse, height: f64) -> Result<Option<Newton>> {
        let (size, centre) = (stencil.size(), &stencil.centre);
        let point = |scale: f64, axes: &[usize]| {
            stencil.moved(centre, scale, &(0..size).map(|k| f64::from(axes.contains(&k))).collect::<Vec<_>>())
        };
        let pairs = (0..size).flat_map(|i| (0..i).map(move |j| [i, j]));
        let singles = (0..size).flat_map(|i| [point(1.0, &[i]), point(-1.0, &[i])]);
        let rises: Vec<f64> = self
            .heights(&singles.chain(pairs.map(|pair| point(1.0, &pair))).collect::<Vec<_>>())?
            .iter()
            .map(|found| found - height)
            .collect();
        let curvature = |i: usize, j: usize| match (i.max(j), i.min(j)) {
            _ if i == j => -rises[2 * i] - rises[2 * i + 1],
            (i, j) => rises[2 * i] + rises[2 * j] - rises[2 * size + i * (i - 1) / 2 + j],
        };
        let Some((curvatures, vectors)) = eigen(size, curvature) else { return Ok(None) };
        let (origin, mut target, mut gain, mut spans) = (vec![0.0; size], centre.clone(), 0.0, Vec::new());
        for (curvature, vector) in curvatures.iter().zip(&vectors) {
            let slope: f64 = (0..size).map(|i| 0.5 * vector[i] * (rises[2 * i] - rises[2 * i + 1])).sum();
            let length = stencil.moved(&origin, 1.0, vector).into_iter().fold(0.0, f64::hypot);
            let curvature = curvature.abs().max((length / LONGEST_STEP).powi(2));
            let step = (slope / curvature).clamp(-LONGEST_STEP / length, LONGEST_STEP / length);
            (target, gain) = (stencil.moved(&target, step, vector), gain + 0.5 * slope * step);
            spans.push(stencil.moved(&origin, curvature.sqrt().recip(), vector));
        }
        let shape = Ellipse::new(centre.clone(), |i, j| spans.iter().map(|span| span[i] * span[j]).sum());
        Ok(shape.map(|shape| Newton { shape, target, gain }))
    }

    /// A point higher than `height` on the line from one point through another, with its height.
    fn along(&mut self, from: &[f64], to: &[f64], height: f64) -> Result<Option<(Vec<f64>, f64)>> {
        let point = |share: f64| from.iter().zip(to).map(|(from, to)| from + share * (to - from)).collect::<Vec<_>>();
        for share in (0..10).map(|halvings| 0.5f64.powi(halvings)) {
            let reached = self.height(&point(share))?;
            if reached > height && reached.is_finite() {
                // Far below the peak the density is exponential in a position, and Newton's steps are too short.
                let further = if share == 1.0 && reached > height + 10.0 { self.height(&point(2.0))? } else { height };
                let is_further = further > reached && further.is_finite();
                return Ok(Some(if is_further { (point(2.0), further) } else { (point(share), reached) }));
            }
        }
        Ok(None)
    }
}
