//! Slice sampling of one coordinate, by stepping out and shrinking (Neal 2003).

use crate::Result;
use crate::noise::Stream;

const WIDTH: f64 = 0.5;
const MOST_WIDTHS: f64 = 32.0;

/// Moves coordinate `k` of `point`, and leaves `log_density` invariant. Where that is NaN it counts as −∞.
pub(super) fn step(
    point: &mut [f64],
    k: usize,
    stream: Stream,
    log_density: impl Fn(&[f64]) -> Result<f64>,
) -> Result<()> {
    let start = point[k];
    let level = log_density(point)? + stream.uniform(0).ln();
    let mut is_inside = |value: f64| {
        point[k] = value;
        log_density(point).map(|density| density >= level && density.is_finite())
    };
    let (low, steps_down) = (start - WIDTH * stream.uniform(1), (MOST_WIDTHS * stream.uniform(2)).floor());
    let mut ends = [low, low + WIDTH];
    for (end, (stride, most)) in ends.iter_mut().zip([(-WIDTH, steps_down), (WIDTH, MOST_WIDTHS - 1.0 - steps_down)]) {
        for _ in 0..most as usize {
            if !is_inside(*end)? {
                break;
            }
            *end += stride;
        }
    }
    // After this many the interval has shrunk to rounding.
    for attempt in 3..200 {
        let value = ends[0] + (ends[1] - ends[0]) * stream.uniform(attempt);
        if is_inside(value)? {
            return Ok(());
        }
        ends[usize::from(value > start)] = value;
    }
    point[k] = start;
    Ok(())
}

/// Moves coordinate `k` of `point` near to a peak of `log_density`, by steps on a far sharper one.
pub(super) fn ascend(
    point: &mut [f64],
    k: usize,
    stream: Stream,
    log_density: impl Fn(&[f64]) -> Result<f64>,
) -> Result<()> {
    (0..8).try_for_each(|round| step(point, k, stream.child(round), |point| Ok(1e3 * log_density(point)?)))
}
