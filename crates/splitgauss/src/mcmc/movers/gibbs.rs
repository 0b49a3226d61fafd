//! A step of a splitting's sampler. With a symmetric M it is reversible for the Gaussian, so
//! log α = Φ(x) − Φ(y).

use super::{Context, Mover, State};
use crate::Result;
use crate::backend::Scalars;
use crate::mcmc::Step;
use crate::noise::Noise;
use crate::splitting::Input;

pub(super) struct Gibbs;

impl Mover for Gibbs {
    fn carried(&self) -> usize {
        0
    }

    fn prime(&self, cx: Context, state: &mut State) -> Result<()> {
        cx.phi(state)
    }

    fn propose(&self, cx: Context, from: &State, _: Step, noise: Noise, to: &mut State) -> Result<Scalars> {
        cx.frame.splitting().step(Input { x: Some(&from.x), rhs: None }, noise, &mut to.x, cx.scratch)?;
        self.prime(cx, to)?;
        Ok(from.potential - to.potential)
    }
}
