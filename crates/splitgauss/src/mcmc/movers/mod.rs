//! The proposals themselves. Each moves a block of chains and returns its log acceptance ratios.

mod gibbs;
mod leapfrog;
mod momentum;
mod relaxed;
mod split;
mod theta;
mod whitened;

use super::modes::Family;
use super::target::Potential;
use super::tuning::Tuning;
use super::{Frame, Step};
use crate::Result;
use crate::backend::{Block, Scalars, Scratch};
use crate::noise::Noise;

/// Chains side by side, with what their proposal has already worked out about them.
pub struct State {
    /// The positions, centred and in the frame's order.
    pub x: Block,
    /// How many columns are chains. The rest are padding.
    pub chains: usize,
    /// Φ, or the whole potential for leapfrog.
    pub(super) potential: Scalars,
    /// Gradients and the like, which each mover names for itself.
    pub(super) carried: Vec<Block>,
    /// Dot products of those.
    pub(super) notes: [Scalars; 3],
}

impl State {
    /// Whether all that was worked out about a `chain` is finite.
    pub(super) fn is_finite(&self, chain: usize) -> bool {
        self.notes.iter().fold(self.potential[chain], |sum, note| sum + note[chain]).is_finite()
    }
}

/// What a mover works with.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub frame: &'a Frame,
    pub potential: Option<&'a Potential>,
    pub scratch: &'a Scratch<'a>,
}

impl Context<'_> {
    /// `out` ← A `x`.
    fn a(&self, x: &Block, out: &mut Block) -> Result<()> {
        self.frame.parts.operator.apply(x, out, self.scratch)
    }

    /// `out` ← V `r`.
    fn v(&self, r: &Block, out: &mut Block) -> Result<()> {
        self.frame.parts.preconditioner.precondition(r, out, self.scratch)
    }

    /// `out` ← N(0, V).
    fn draw(&self, noise: Noise, out: &mut Block) -> Result<()> {
        self.frame.parts.preconditioner.draw(noise, out, self.scratch)
    }

    /// Sets the state's Φ.
    fn phi(&self, state: &mut State) -> Result<()> {
        if let Some(potential) = self.potential {
            state.potential = potential.evaluate(&state.x, state.chains, None, self.scratch)?;
        }
        Ok(())
    }

    /// Sets the state's Φ, its first two carried blocks to g = ∇Φ and Vg, and its first note to gᵀVg.
    fn phi_with_gradient(&self, state: &mut State) -> Result<()> {
        if let (Some(potential), [g, vg, ..]) = (self.potential, &mut state.carried[..]) {
            state.potential = potential.evaluate(&state.x, state.chains, Some(g), self.scratch)?;
            self.v(g, vg)?;
            state.notes[0] = g.dot(vg);
        }
        Ok(())
    }
}

/// One way to propose.
pub(super) trait Mover: Send + Sync {
    /// How many blocks a state carries.
    fn carried(&self) -> usize;

    /// How many of those, from the first on, its position does not determine to the last bit.
    fn remembered(&self) -> usize {
        0
    }

    /// Works out the rest of a state from its position.
    fn prime(&self, cx: Context, state: &mut State) -> Result<()>;

    /// Proposes the primed state `to`, and returns each chain's log acceptance ratio.
    fn propose(&self, cx: Context, from: &State, step: Step, noise: Noise, to: &mut State) -> Result<Scalars>;
}

/// The mover of a family. With Φ = 0 none carries its gradient.
pub(super) fn mover(tuning: &Tuning, frame: &Frame, has_potential: bool, scratch: &Scratch) -> Result<Box<dyn Mover>> {
    let may_whiten = has_potential && tuning.step.size * (1.0 + tuning.jitter) < whitened::Whitened::WIDEST;
    if let Some(factor) = frame.factor.as_ref().filter(|_| may_whiten && tuning.family == Family::Rotation) {
        return Ok(Box::new(whitened::Whitened(scratch.backend().triangle(factor.clone())?)));
    }
    Ok(match tuning.family {
        Family::Gibbs => Box::new(gibbs::Gibbs),
        Family::Langevin => Box::new(leapfrog::Leapfrog { refreshes: true, is_identity: frame.is_identity }),
        Family::Hamiltonian => Box::new(leapfrog::Leapfrog { refreshes: false, is_identity: frame.is_identity }),
        Family::Theta { theta, gradient } => {
            let factored = theta::Factored::new(frame, theta, tuning, has_potential, scratch)?;
            Box::new(theta::Theta { theta, gradient: gradient && has_potential, factored })
        }
        Family::Relaxed { gradient } => Box::new(relaxed::Relaxed { gradient: gradient && has_potential }),
        Family::Rotation => Box::new(split::Rotation { kicks: has_potential }),
        Family::Split { by_angle } => Box::new(split::Split { by_angle, kicks: has_potential }),
        Family::Momentum => Box::new(momentum::Momentum(tuning.recurrence().expect("tuning finds its spectrum"))),
    })
}

/// The change in ½ vᵀV⁻¹v when v ← v − ε Vg, for the g and gᵀVg that `at` holds first. It needs no V⁻¹.
fn kinetic_change(v: &Block, at: &State, epsilon: f64) -> Scalars {
    v.dot(&at.carried[0]) * -epsilon + at.notes[0] * (0.5 * epsilon * epsilon)
}

/// `to.x` ← x + `time` v, where x is that of `from` if given, and otherwise its own.
fn drift(from: Option<&State>, time: f64, v: &Block, to: &mut State) {
    match from {
        Some(from) => to.x.assign(&[(1.0.into(), &from.x), (time.into(), v)]),
        None => to.x.update(1.0, time, v),
    }
}

/// Whether every chain has left the finite numbers, so that the rest of a trajectory cannot matter.
fn all_lost(sum: Scalars, chains: usize) -> bool {
    (0..chains).all(|chain| sum[chain].is_nan())
}
