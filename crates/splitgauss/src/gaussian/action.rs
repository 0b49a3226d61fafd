//! A cycle or a preconditioner, wrapped so that it acts under a system's null space, constraints and low-rank rows.

use std::sync::Arc;

use super::border::Border;
use super::gain::{Gain, Inner};
use super::loaded::{Projector, Sum};
use super::slack::Slack;
use super::subspace::Groups;
use super::system::System;
use crate::Result;
use crate::backend::{Block, Lease, Scalars, Scratch};
use crate::iterate::ConjugateGradients;
use crate::noise::Noise;
use crate::sparse::Order;
use crate::splitting::{Cycle, Input, Operator, OperatorOf, PassNoise, Preconditioner};

/// All that iterations call, on centred blocks.
#[derive(Clone)]
pub(super) struct Action {
    pub operator: Arc<dyn Operator>,
    pub preconditioner: Arc<dyn Preconditioner>,
    /// The preconditioner again, if it is a cycle.
    pub cycle: Option<Arc<dyn Cycle>>,
    /// The cycle before it was wrapped.
    pub bare: Option<Arc<dyn Cycle>>,
    pub projector: Option<Arc<Projector>>,
    pub gain: Option<Arc<Gain>>,
    /// The cycle once more, if the system has hubs. `bare` and `gain` are then those of its interior.
    pub border: Option<Arc<Border>>,
}

impl Action {
    /// A cycle as it is.
    pub fn plain(cycle: Arc<dyn Cycle>) -> Self {
        let (operator, preconditioner) = (Arc::new(OperatorOf(cycle.clone())), cycle.clone());
        Self {
            operator,
            preconditioner,
            bare: Some(cycle.clone()),
            cycle: Some(cycle),
            projector: None,
            gain: None,
            border: None,
        }
    }

    /// Wraps a cycle on the system's matrix.
    pub fn of_cycle(system: &System, order: &Order, cycle: Arc<dyn Cycle>, scratch: &Scratch) -> Result<Self> {
        if system.hubs.is_some() {
            return Border::around(Self::of_cycle(system.interior(), order, cycle, scratch)?, system, order, scratch);
        }
        let Some(singular) = system.precision.sparse().filter(|_| system.null.is_some()) else {
            return Self::of_singular_cycle(system, order, cycle, scratch);
        };
        let slack = Slack::new(cycle, (system, singular), &**scratch.backend(), order)?;
        Self::of_singular_cycle(system, order, Arc::new(slack), scratch)
    }

    /// Wraps a cycle on the sparse part itself, which may be wrong along the null space.
    pub fn of_singular_cycle(system: &System, order: &Order, bare: Arc<dyn Cycle>, scratch: &Scratch) -> Result<Self> {
        if system.is_plain() {
            return Ok(Self::plain(bare));
        }
        if system.hubs.is_some() {
            let interior = Self::of_singular_cycle(system.interior(), order, bare, scratch)?;
            return Border::around(interior, system, order, scratch);
        }
        let groups = if system.rows.is_some() { Groups::of(system) } else { Groups::whole(0) };
        let inner = Inner { preconditioner: &*bare, order, groups: &groups, is_singular: true };
        let (conditions, projector) = Conditions::new(system, inner, scratch)?;
        let (operator, gain) = (conditions.operator.clone(), conditions.gain.clone());
        let cycle = Arc::new(ConditionedCycle { conditions, inner: bare.clone() });
        Ok(Self {
            operator,
            preconditioner: cycle.clone(),
            cycle: Some(cycle),
            bare: Some(bare),
            projector,
            gain,
            border: None,
        })
    }

    /// Wraps any positive definite V that does not mix `groups`.
    pub fn of_preconditioner(
        system: &System,
        order: &Order,
        (bare, groups): (Arc<dyn Preconditioner>, &Groups),
        scratch: &Scratch,
    ) -> Result<Self> {
        let inner = Inner { preconditioner: &*bare, order, groups, is_singular: false };
        let (conditions, projector) = Conditions::new(system, inner, scratch)?;
        let (operator, gain) = (conditions.operator.clone(), conditions.gain.clone());
        let preconditioner = Arc::new(ConditionedPreconditioner { conditions, inner: bare });
        Ok(Self { operator, preconditioner, cycle: None, bare: None, projector, gain, border: None })
    }

    /// The action on [`System::interior`].
    pub fn interior(&self) -> &Self {
        self.border.as_ref().map_or(self, |border| &border.interior)
    }

    /// The relative error that conditioning may add by rounding.
    pub fn rounding(&self) -> f64 {
        let blind = self.gain.as_ref().and_then(|gain| gain.blind.as_ref());
        blind.map_or(0.0, |blind| blind.rounding) + self.border.as_ref().map_or(0.0, |border| border.rounding)
    }

    /// `x` ← V `rhs`, which is the solution if V is the covariance. It returns each column's xᵀAx.
    pub fn solve_exactly(&self, rhs: &mut Block, x: &mut Block, scratch: &Scratch) -> Result<Scalars> {
        self.projector.iter().try_for_each(|projector| projector.clean(rhs, scratch))?;
        self.preconditioner.precondition(rhs, x, scratch).map(|()| x.dot(rhs))
    }

    /// Starts conjugate gradients on the subspace.
    pub fn start<'a>(&'a self, mut rhs: Lease<'a>, scratch: &'a Scratch) -> Result<ConjugateGradients<'a>> {
        self.projector.iter().try_for_each(|projector| projector.clean(&mut rhs, scratch))?;
        ConjugateGradients::new(&*self.operator, &*self.preconditioner, rhs, scratch)
    }

    /// Takes a step of a run from [`Action::start`].
    pub fn advance(&self, cg: &mut ConjugateGradients, scratch: &Scratch) -> Result<()> {
        cg.advance()?;
        self.projector.iter().try_for_each(|projector| projector.clean(cg.residual_mut(), scratch))
    }
}

struct Conditions {
    operator: Arc<dyn Operator>,
    flat: Option<Arc<Projector>>,
    gain: Option<Arc<Gain>>,
}

impl Conditions {
    /// The conditions, and the projector onto the subspace.
    fn new(system: &System, inner: Inner, scratch: &Scratch) -> Result<(Self, Option<Arc<Projector>>)> {
        let backend = &**scratch.backend();
        let flat = Projector::off(system.flat(), backend, inner.order)?;
        let projector = match system.constraints {
            Some(_) => Projector::off(system.removed(), backend, inner.order)?,
            None => flat.clone(),
        };
        let gain =
            system.rows.as_ref().map(|rows| Gain::new(system, rows, inner, scratch).map(Arc::new)).transpose()?;
        Ok((Self { operator: Arc::new(Sum::new(backend, &system.precision, inner.order)?), flat, gain }, projector))
    }

    /// Runs `step`, a step of `inner` for a right-hand side, and conditions its result.
    fn around(
        &self,
        inner: &dyn Preconditioner,
        (rhs, noise): (Option<&Block>, Noise),
        out: &mut Block,
        scratch: &Scratch,
        step: impl FnOnce(Option<&Block>, &mut Block) -> Result<()>,
    ) -> Result<()> {
        let mut load = None;
        match rhs.filter(|_| self.flat.is_some() || self.gain.as_ref().is_some_and(|gain| gain.takes_load())) {
            None => step(rhs, out)?,
            // A singular system has a solution only if the right-hand side is orthogonal to the null space.
            Some(rhs) => {
                let mut balanced = scratch.like(rhs)?;
                balanced.copy_from(Some(rhs));
                self.flat.iter().try_for_each(|flat| flat.project(&mut balanced, scratch))?;
                if let Some(gain) = &self.gain {
                    load = gain.balance(inner, &mut balanced, scratch)?;
                }
                step(Some(&balanced), out)?;
            }
        }
        self.gain.iter().try_for_each(|gain| gain.correct(inner, load.as_deref(), noise, out, scratch))?;
        self.flat.iter().try_for_each(|flat| flat.project(out, scratch))
    }
}

struct ConditionedCycle {
    conditions: Conditions,
    inner: Arc<dyn Cycle>,
}

impl Cycle for ConditionedCycle {
    fn operator(&self) -> &dyn Operator {
        &*self.conditions.operator
    }

    fn cycle(&self, input: Input, noise: PassNoise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        let own = PassNoise { forward: noise.forward, backward: noise.backward.child(0) };
        self.conditions.around(&*self.inner, (input.rhs, noise.backward.child(1)), out, scratch, |rhs, out| {
            self.inner.cycle(Input { x: input.x, rhs }, own, out, scratch)
        })
    }
}

struct ConditionedPreconditioner {
    conditions: Conditions,
    inner: Arc<dyn Preconditioner>,
}

impl Preconditioner for ConditionedPreconditioner {
    fn precondition(&self, r: &Block, out: &mut Block, scratch: &Scratch) -> Result<()> {
        self.conditions.around(&*self.inner, (Some(r), Noise::OFF), out, scratch, |rhs, out| {
            self.inner.precondition(rhs.unwrap_or(r), out, scratch)
        })
    }

    fn draw(&self, noise: Noise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        self.conditions.around(&*self.inner, (None, noise.child(1)), out, scratch, |_, out| {
            self.inner.draw(noise.child(0), out, scratch)
        })
    }
}
