//! The variance of a field with precision C + G/κ² in two or three dimensions, which grows as the cells shrink.
//!
//! On an unbounded grid it is a Laplace transform of the chance that a random walk is back at its start:
//!
//! ```text
//! (1/m) ∫ exp(−t) Π exp(−xₐ) I₀(xₐ) dt,   xₐ = 2t/(κhₐ)²
//! ```
//!
//! where m is a node's mass and hₐ the spacing along axis a.

use std::f64::consts::PI;

use super::Elements;

/// The step of the trapezoid rule in log t. Its error is about exp(−π²/step).
const STEP: f64 = 0.4;
/// exp(−t) ends the integral here.
const LAST: f64 = 40.0;
/// The integral starts at this share of the time to the first jump.
const FIRST: f64 = 1e-10;

/// The grid that is most like a domain.
pub(super) struct Lattice {
    mass: f64,
    /// 1/hₐ².
    rates: Vec<f64>,
}

impl Lattice {
    /// The grid of a typical inner node's mass: with its own spacings if it has a grid's neighbours, and else as stiff.
    pub fn like(Elements { mass, stiffness, .. }: &Elements, dimension: usize) -> Self {
        let mut nodes: Vec<usize> = (0..mass.len()).collect();
        let middle = *nodes.select_nth_unstable_by_key(mass.len() / 2, |&node| stiffness.row_len(node)).1;
        nodes.retain(|&node| stiffness.row_len(node) >= stiffness.row_len(middle).max(2 * dimension + 1));
        let count = nodes.len();
        let node = if count > 0 {
            *nodes.select_nth_unstable_by(count / 2, |&a, &b| mass[a].total_cmp(&mass[b])).1
        } else {
            middle
        };
        let links = stiffness.entries(node).filter(|&(other, value)| other != node && value != 0.0);
        let mut links: Vec<f64> = links.map(|(_, value)| -value / mass[node]).collect();
        links.sort_by(f64::total_cmp);
        let rates: Vec<f64> = links.iter().step_by(2).copied().collect();
        // A grid's node has the mass Π hₐ.
        let is_grid =
            links.len() == 2 * dimension && (rates.iter().product::<f64>().sqrt() * mass[node] - 1.0).abs() < 1e-6;
        let stretched = || {
            let cubic = mass[node].powf(-2.0 / dimension as f64);
            let ratio = stretch(&links.iter().map(|link| link / cubic).collect::<Vec<_>>(), dimension);
            [ratio, ratio.recip(), 1.0][..dimension].iter().map(|share| share * cubic).collect()
        };
        Self { mass: mass[node], rates: if is_grid { rates } else { stretched() } }
    }

    /// The variance at a node, for 1/κ² = `length_squared`.
    pub fn variance(&self, length_squared: f64) -> f64 {
        let first = FIRST / (1.0 + 2.0 * length_squared * self.rates.iter().sum::<f64>());
        let times = (0..).map(|k| LAST * (-STEP * f64::from(k)).exp()).take_while(|&t| t > first);
        let at_start =
            |t: f64| self.rates.iter().map(|rate| scaled_bessel(2.0 * t * length_squared * rate)).product::<f64>();
        STEP * times.map(|t| t * (-t).exp() * at_start(t)).sum::<f64>() / self.mass
    }
}

/// The r for which a grid with links r, 1/r and 1 has about the variance of a node with these sorted `links`.
fn stretch(links: &[f64], dimension: usize) -> f64 {
    let half_sum = links.iter().sum::<f64>() / 2.0;
    // In the plane the variance tends to log(64/(κ² m s))/4π, where s is r + 1/r on a grid.
    let sum = match (dimension, links) {
        (2, &[a, _, b, _, c, _]) => half_sum - a * b * c,
        // A slanted anisotropy links a grid's diagonals, with opposite signs.
        (2, &[diagonal, _, _, _, _, _, _, _]) => half_sum * (1.0 + 4.0 * diagonal.min(0.0).powi(2)),
        _ => half_sum - (dimension - 2) as f64,
    };
    (sum / 2.0).max(1.0).acosh().exp()
}

/// exp(−x) I₀(x), by its power series or its asymptotic one.
fn scaled_bessel(x: f64) -> f64 {
    let series =
        |terms: u32, ratio: &dyn Fn(f64) -> f64| (1..terms).rev().fold(1.0, |sum, k| 1.0 + sum * ratio(k.into()));
    if x < 20.0 {
        (-x).exp() * series(40, &|k| (x / (2.0 * k)).powi(2))
    } else {
        series(16, &|k| (2.0 * k - 1.0).powi(2) / (8.0 * k * x)) / (2.0 * PI * x).sqrt()
    }
}
