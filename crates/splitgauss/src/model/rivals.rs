//! The other modes of a posterior whose likelihood may not be log-concave.

use super::ascent::{Line, NEAR, Point};
use super::search::Search;
use crate::backend::Family;
use crate::noise::Stream;
use crate::sparse::vector::add;
use crate::{Error, Result};

/// A mode whose log density is within this of the highest may hold much of the mass, since it may be far wider.
const RIVALRY: f64 = 10.0;
/// Along a ray, each point is this much further out than the last.
const RATIO: f64 = 1.3;
const MOST_POINTS: i32 = 40;
/// A ray ends where the prior's log density has fallen by this much.
const HOPELESS: f64 = 200.0;
/// A random ray meets another hill only in a few dimensions, where it is also cheap. This is rays times unknowns.
const RAY_ENTRIES: usize = 40;
const MOST_RAYS: usize = 8;

impl Search<'_> {
    /// The highest of `found` and the modes above other starts, and the distinct ones that are nearly as high.
    pub(super) fn look_around(&mut self, found: Point) -> Result<(Point, Vec<Point>)> {
        let family = self.posterior.likelihood().observations().map(|data| data.family());
        if family.is_some_and(|family| family != Family::StudentT) {
            return Ok((found, Vec::new()));
        }
        let mut modes = vec![found];
        for start in self.other_starts(&modes[0])?.into_iter().filter(Point::is_finite) {
            match self.climb(start, false) {
                Ok(other) if other.height_over(&modes[0]) > NEAR => modes.insert(0, other),
                Ok(other) => modes.push(other),
                Err(Error::Convergence(_) | Error::NotPositiveDefinite(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let (best, mut rivals) = (modes.remove(0), Vec::new());
        for mode in modes.into_iter().filter(|mode| best.height_over(mode) < RIVALRY) {
            if rivals.iter().chain([&best]).all(|known: &Point| known.squared_distance(&mode) > 1.0) {
                rivals.push(mode);
            }
        }
        Ok((best, rivals))
    }

    /// The hills on some rays from `mode`. Where it may be a saddle, also a nudge each way off it, and the data.
    fn other_starts(&mut self, mode: &Point) -> Result<Vec<Point>> {
        let (n, mut starts) = (mode.x.len(), Vec::new());
        let Some(model) = &self.model else { return Ok(starts) };
        let count = (RAY_ENTRIES / n).clamp(1, MOST_RAYS).min(n);
        let draws = model.gaussian().scatter(&vec![0.0; n], 1.0, count, Stream::from_key(0), self.watch)?;
        // This one passes through the prior's centre to the mode's mirror image, which a symmetry would make a mode.
        let mut inwards = self.posterior.prior().anchor();
        add(&mut inwards, -1.0, &mode.x);
        let outwards = draws.chunks(n).flat_map(|ray| [(ray, 1.0), (ray, -1.0)]);
        for (ray, first) in outwards.chain([(&inwards[..], 2.0 * RATIO.powi(-8))]) {
            starts.extend(self.hill_along(mode, ray, first)?.map(|length| self.along(mode, length, ray)).transpose()?);
        }
        if mode.curvature.iter().any(|&curvature| curvature < 0.0) {
            starts.extend([self.along(mode, 0.3, &draws[..n])?, self.along(mode, -0.3, &draws[..n])?]);
            starts.extend(self.start_from_data()?);
        }
        Ok(starts)
    }

    fn along(&self, from: &Point, length: f64, ray: &[f64]) -> Result<Point> {
        let mut x = from.x.clone();
        add(&mut x, length, ray);
        self.at(x)
    }

    /// The highest of the multiples of `ray`, from `first` on, at which the density has turned upwards again.
    fn hill_along(&self, mode: &Point, ray: &[f64], first: f64) -> Result<Option<f64>> {
        let line = Line::new(self.posterior, self.watch, mode, ray.to_vec())?;
        let lengths = (0..MOST_POINTS).map(|k| first * RATIO.powi(k));
        let (mut last, mut best) = (0.0, None::<(f64, f64)>);
        for length in lengths.take_while(|&length| line.gain_of_prior(length) > -HOPELESS) {
            let (gain, slope) = line.at(length)?;
            // The mode is known only nearly, so the density may rise a little before it falls.
            let is_rising = gain.is_finite() && last < -0.1 && (gain > last || slope * length > 0.0);
            if is_rising && best.is_none_or(|best| gain > best.1) {
                best = Some((length, gain));
            }
            last = gain;
        }
        Ok(best.map(|best| best.0))
    }
}
