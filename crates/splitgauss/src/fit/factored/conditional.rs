//! The Gaussian that stands in for x given the hyperparameters.
//!
//! With quadratics in place of the log-likelihood, x has precision A = Q(θ) + BᵀWB and shift b. Where constraints
//! make up for a singular A, a *pin* adds weight to one diagonal entry, and LLᵀ is the result. Each constraint and the
//! removal of each pin is then a symmetric rank-one change T of white noise, and x = L⁻ᵀT₁⋯Tₖ(c + z) has exactly
//! the constrained distribution for c = Tₖ⋯T₁L⁻¹b and standard normal z.

use crate::Result;
use crate::factor::{Pack, Repeated};
use crate::fit::vectors::add_scaled;
use crate::mcmc::statistics::dot;
use crate::runtime::simd::vectorised;
use crate::runtime::{Watch, memory};

/// The stand-in Gaussian, for one θ in each lane.
pub(super) struct Conditional<F: Repeated> {
    pub factor: F,
    /// Each T is I + γvvᵀ. The constraints come first.
    directions: Vec<Vec<F::Pack>>,
    gammas: Vec<F::Pack>,
    constraints: usize,
    /// c.
    centre: Vec<F::Pack>,
    pub positions: Vec<Vec<f64>>,
    pub values: Vec<Vec<f64>>,
    pub weight: F::Pack,
}

impl<F: Repeated> Conditional<F> {
    /// Room for one on the pattern of `factor`, with so many unknowns and constraints.
    pub fn new(factor: F, size: usize, constraints: usize) -> Self {
        let (directions, gammas, positions, values) = Default::default();
        Self {
            factor,
            directions,
            gammas,
            constraints,
            centre: memory::zeroed(size),
            positions,
            values,
            weight: Pack::ZERO,
        }
    }

    /// Completes it once A is factored with its `pins`, each a node and a weight. b is `shift` times the data's weight.
    /// Returns what the constraints and the pins add to log|A|.
    pub fn complete(
        &mut self,
        zero_sums: &[Vec<usize>],
        pins: &[(usize, F::Pack)],
        shift: &[f64],
        watch: &Watch,
    ) -> Result<F::Pack> {
        let (mut spare, mut added) = (std::mem::take(&mut self.directions), F::Pack::ZERO);
        self.gammas.clear();
        let pinned = pins.iter().map(|(node, weight)| (std::slice::from_ref(node), Some(*weight)));
        for (nodes, pin) in zero_sums.iter().map(|set| (&set[..], None)).chain(pinned) {
            let mut direction = spare.pop().unwrap_or_else(|| memory::zeroed(shift.len()));
            bytemuck::fill_zeroes(&mut direction);
            nodes.iter().for_each(|&node| direction[node] = 1.0.into());
            self.whiten(&mut direction);
            let (square, one) = (dot(&direction, &direction), F::Pack::from(1.0));
            let left = pin.map(|pin| one - pin * square);
            self.gammas.push((left.map_or(Pack::ZERO, |left| one / left.map(f64::sqrt)) - one) / square);
            self.directions.push(direction);
            added += left.unwrap_or(square).map(f64::ln);
            watch.check()?;
        }
        let mut centre = std::mem::take(&mut self.centre);
        centre.iter_mut().zip(shift).for_each(|(centre, &shift)| *centre = self.weight * shift.into());
        self.whiten(&mut centre);
        self.centre = centre;
        Ok(added)
    }

    /// Takes a gradient in x to one in z.
    pub fn whiten(&self, gradient: &mut [F::Pack]) {
        self.factor.solve_lower(gradient);
        for (direction, &gamma) in self.directions.iter().zip(&self.gammas) {
            add_scaled(gradient, gamma * dot(direction, gradient), direction);
        }
    }

    /// Sets `x` from `z`, and returns the squared length of the part of z that the constraints discard.
    pub fn colour(&self, z: &[F::Pack], x: &mut [F::Pack]) -> F::Pack {
        vectorised(
            #[inline(always)]
            || x.iter_mut().zip(z.iter().zip(&self.centre)).for_each(|(x, (&z, &centre))| *x = z + centre),
        );
        let mut discarded = F::Pack::ZERO;
        for (at, (direction, &gamma)) in self.directions.iter().zip(&self.gammas).enumerate().rev() {
            let along = dot(direction, x);
            add_scaled(x, gamma * along, direction);
            if at < self.constraints {
                discarded -= gamma * along * along;
            }
        }
        self.factor.solve_transpose(x);
        discarded
    }

    /// Takes the lanes of `other` where `choice` is positive, and every lane if this has none yet.
    pub fn adopt(&mut self, other: &mut Self, choice: F::Pack) {
        if self.positions.is_empty() || (0..F::Pack::WIDTH).all(|lane| choice.lane(lane) > 0.0) {
            std::mem::swap(self, other);
            return self.factor.adopt(&mut other.factor, Pack::ZERO);
        }
        self.factor.adopt(&mut other.factor, choice);
        Pack::adopt(&mut self.centre, &mut other.centre, choice);
        Pack::adopt(&mut self.gammas, &mut other.gammas, choice);
        self.directions.iter_mut().zip(&mut other.directions).for_each(|(own, other)| Pack::adopt(own, other, choice));
        self.weight = self.weight.or_where(choice, other.weight);
        for lane in (0..F::Pack::WIDTH).filter(|&lane| choice.lane(lane) > 0.0) {
            std::mem::swap(&mut self.positions[lane], &mut other.positions[lane]);
            std::mem::swap(&mut self.values[lane], &mut other.values[lane]);
        }
    }
}
