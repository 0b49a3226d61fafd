//! A model laid out on its factor, with quadratics in place of its log-likelihood.

use std::borrow::Cow;
use std::sync::Arc;

use super::conditional::Conditional;
use super::prior::{Layout, Precision};
use crate::backend::Expansion;
use crate::factor::{Pack, Repeated, Symbolic};
use crate::fit::model::{Model, information};
use crate::fit::vectors::apply;
use crate::runtime::Watch;
use crate::runtime::simd::vectorised;
use crate::sparse::{Order, Symmetric};
use crate::{Csr, Result};

/// An intercept whose prior holds at least this share of its precision keeps A clear of singular.
const FIRM: f64 = 1e-9;

/// What all chains share. Vectors are in the factor's order.
pub(super) struct System<'a, F> {
    pub model: &'a Model,
    pub order: Order,
    pub design: Csr,
    pub transposed: Csr,
    prototype: F,
    pub prior: Layout<'a, F>,
    zero_sums: Vec<Vec<usize>>,
    pins: Vec<usize>,
    /// The point from which x is measured, unless that is zero, and η there.
    origin: Option<Vec<f64>>,
    offset: Vec<f64>,
    /// The quadratics, in units of the data's weight, and what they add to A and b.
    pub expansions: Vec<Expansion>,
    information: Vec<(usize, f64)>,
    shift: Vec<f64>,
}

impl<'a, F: Repeated> System<'a, F> {
    /// `pattern` is that of A, which `symbolic` analysed. It has no expansions yet.
    pub fn new(model: &'a Model, pattern: Symmetric, symbolic: Arc<Symbolic>, watch: &Watch) -> Result<Self> {
        let (order, prototype) = (Order::new(symbolic.order().to_vec()), F::new(symbolic, pattern));
        let prior = Layout::new(model, &order, &prototype, watch)?;
        let zero_sums =
            model.zero_sums().map(|set| set.into_iter().map(|node| order.position(node)).collect()).collect();
        let design = model.design.renumber(&Order::NATURAL, &order);
        let (transposed, (pins, expansions, information, shift)) = (design.transpose(), Default::default());
        Ok(Self {
            model,
            order,
            design,
            transposed,
            prototype,
            prior,
            zero_sums,
            pins,
            origin: None,
            offset: model.offset.clone(),
            expansions,
            information,
            shift,
        })
    }

    pub fn size(&self) -> usize {
        self.design.cols()
    }

    /// Replaces the quadratics.
    pub fn expand(&mut self, expansions: Vec<Expansion>) {
        let (matrix, shift) = information(&self.design, &self.offset, &expansions);
        let lower = matrix.triplets().filter(|(row, column, _)| row >= column);
        self.information = lower.map(|(row, column, value)| (self.prototype.slot(row, column), value)).collect();
        (self.expansions, self.shift) = (expansions, shift);
        // A pin costs as much as a constraint, so the commonest case, which needs none, goes without.
        let pins = self.zero_sums.iter().filter(|_| !self.is_clearly_definite(&matrix));
        self.pins = pins.filter_map(|set| set.iter().copied().max()).collect();
    }

    /// Measures the unknowns from the part of `x` along which the prior is flat, and returns that part if there is one.
    /// The prior cannot tell, but a level or trend in x would swamp a stiff walk's energy with its rounding.
    pub fn move_origin(&mut self, x: &[F::Pack]) -> Result<Option<Vec<f64>>> {
        let flat = self.model.flat()?;
        if flat.rows() > 0 {
            // The rows are orthonormal, and sum to zero where a walk is centred.
            let flat = flat.renumber(&Order::NATURAL, &self.order);
            let x: Vec<f64> = x.iter().map(|x| x.lane(0)).collect();
            let origin = flat.transpose().apply(&flat.apply(&x));
            self.offset = self.design.apply(&origin).iter().zip(&self.model.offset).map(|(a, b)| a + b).collect();
            self.origin = Some(origin);
            let expansions = std::mem::take(&mut self.expansions);
            self.expand(expansions);
        }
        Ok(self.origin.clone())
    }

    /// The model's unknowns, for an `x` that is measured from the origin.
    pub fn unknowns<'x>(&self, x: &'x [F::Pack]) -> Cow<'x, [F::Pack]> {
        match &self.origin {
            Some(origin) => Cow::Owned(x.iter().zip(origin).map(|(&x, &origin)| x + F::Pack::from(origin)).collect()),
            None => Cow::Borrowed(x),
        }
    }

    /// Whether there is one flat direction, the data see it, and no fixed effect comes near to cancelling it.
    fn is_clearly_definite(&self, information: &Csr) -> bool {
        let (model, seen) = (self.model, |node: usize| information.get(node, node));
        matches!(&self.zero_sums[..], [set] if 2 * set.iter().filter(|&&node| seen(node) > 0.0).count() > set.len())
            && !model.data.is_normal()
            && model.data.unknowns().is_empty()
            && model.blocks.iter().all(|block| block.field.flat.is_empty())
            && self.prior.constant_diagonal().all(|(node, prior)| prior >= FIRM * seen(node))
    }

    pub fn conditional(&self) -> Conditional<F> {
        Conditional::new(self.prototype.sibling(), self.size(), self.zero_sums.len())
    }

    /// Fills `prior` and `out` for one position in each lane, and returns log p(θ) + ½ log|Q| − ½ log|A| under the
    /// constraints. That is not finite where a position is out of reach, and the lane then means nothing.
    pub fn condition(
        &self,
        positions: Vec<Vec<f64>>,
        prior: &mut Precision<F>,
        out: &mut Conditional<F>,
        watch: &Watch,
    ) -> Result<F::Pack> {
        let (parameters, half) = (&self.model.parameters, F::Pack::from(0.5));
        let hyperprior = F::Pack::from_lanes(|lane| parameters.log_density(&positions[lane]));
        let usable =
            |lane: usize| if hyperprior.lane(lane).is_finite() { positions[lane].clone() } else { parameters.start() };
        out.values = (0..F::Pack::WIDTH).map(|lane| parameters.values(&usable(lane))).collect();
        (out.positions, out.weight) =
            (positions, F::Pack::from_lanes(|lane| self.model.data.weight(&out.values[lane])));
        let of_prior = self.prior.fill(&out.values, prior, watch)?;

        let (sums, weight) = (out.factor.cleared(), out.weight);
        vectorised(
            #[inline(always)]
            || self.information.iter().for_each(|&(slot, value)| sums[slot] += weight * value.into()),
        );
        self.prior.add_to(prior, sums);
        let pin = |&node: &usize| {
            let diagonal = &mut sums[self.prototype.slot(node, node)];
            (node, std::mem::replace(diagonal, *diagonal + *diagonal))
        };
        let pins: Vec<_> = self.pins.iter().map(pin).collect();
        let of_posterior = out.factor.factor(watch)? + out.complete(&self.zero_sums, &pins, &self.shift, watch)?;
        Ok(hyperprior + half * (of_prior - of_posterior))
    }

    /// `eta` ← offset + Bx.
    pub fn predictor(&self, x: &[F::Pack], eta: &mut [F::Pack]) {
        apply(&self.design, x, eta, Some(&self.offset));
    }
}
