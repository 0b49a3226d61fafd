//! A model laid out on its factor, and the Gaussian that stands in for x given the hyperparameters.
//!
//! With quadratics in place of the log-likelihood, x has precision A = Q(θ) + BᵀWB and shift b. Where constraints
//! make up for a singular A, a *pin* adds weight to one diagonal entry, and LLᵀ is the result. Each constraint and the
//! removal of each pin is then a symmetric rank-one change T of white noise, and x = L⁻ᵀT₁⋯Tₖ(c + z) has exactly
//! the constrained distribution for c = Tₖ⋯T₁L⁻¹b and standard normal z.

use std::borrow::Cow;
use std::sync::Arc;

use super::model::{Block, Model, information};
use super::vectors::{add_scaled, apply, dot};
use crate::backend::Expansion;
use crate::factor::{Pack, Repeated, Symbolic};
use crate::runtime::simd::vectorised;
use crate::runtime::{Watch, memory};
use crate::sparse::{Order, Symmetric};
use crate::{Csr, Error, Result};

/// An intercept whose prior holds at least this share of its precision keeps A clear of singular.
const FIRM: f64 = 1e-9;

/// An entry on or below the diagonal, in the factor's order.
struct Entry {
    /// Its place among the values of the matrix that it comes from, and in the factor.
    source: usize,
    slot: usize,
    row: u32,
    column: u32,
}

fn entries(matrix: &Csr, position: impl Fn(usize) -> usize, factor: &impl Repeated) -> Vec<Entry> {
    let placed = matrix.triplets().map(|(i, j, _)| (position(i), position(j))).enumerate();
    let entry = |(source, (row, column))| Entry {
        source,
        slot: factor.slot(row, column),
        row: row as u32,
        column: column as u32,
    };
    placed.filter(|(_, (row, column))| row >= column).map(entry).collect()
}

struct Piece<F> {
    entries: Vec<Entry>,
    /// Their values, unless hyperparameters change them.
    constant: Option<Vec<f64>>,
    /// The factor and the entries of the field's operator.
    operator: Option<(F, Vec<Entry>)>,
}

/// What all chains share. Vectors are in the factor's order.
pub(super) struct System<'a, F> {
    pub model: &'a Model,
    pub order: Order,
    pub design: Csr,
    pub transposed: Csr,
    prototype: F,
    pieces: Vec<Piece<F>>,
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

/// The stand-in Gaussian, for one θ in each lane.
pub(super) struct Conditional<F: Repeated> {
    factor: F,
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

/// The prior precision for one θ in each lane.
pub(super) struct Precision<F: Repeated> {
    strengths: Vec<F::Pack>,
    shapes: Vec<Vec<F::Pack>>,
    operators: Vec<Option<F>>,
}

impl<'a, F: Repeated> System<'a, F> {
    /// `pattern` is that of A, which `symbolic` analysed. It has no expansions yet.
    pub fn new(model: &'a Model, pattern: Symmetric, symbolic: Arc<Symbolic>, watch: &Watch) -> Result<Self> {
        let (order, values) =
            (Order::new(symbolic.order().to_vec()), model.parameters.values(&model.parameters.start()));
        let (prototype, mut pieces) = (F::new(symbolic, pattern), Vec::new());
        for block in &model.blocks {
            let precision = block.field.precision(&values)?;
            let own = entries(&precision, |node| order.position(block.first + node), &prototype);
            let picked = || own.iter().map(|entry| precision.values()[entry.source]).collect();
            let constant = block.field.unknowns().is_empty().then(picked);
            let operator = block.field.operator(&values)?.map(|operator| {
                let operator = Symmetric::trusted(operator);
                let symbolic = Arc::new(Symbolic::thorough(&operator, watch)?);
                let (order, factor) = (Order::new(symbolic.order().to_vec()), F::new(symbolic, operator.clone()));
                let entries = entries(&operator, |node| order.position(node), &factor);
                Ok((factor, entries))
            });
            pieces.push(Piece { entries: own, constant, operator: operator.transpose()? });
        }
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
            pieces,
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
        let is_firm = |(block, piece): (&Block, &Piece<F>)| {
            let priors = piece.entries.iter().zip(piece.constant.iter().flatten());
            block.field.flat.is_empty()
                && priors
                    .filter(|(entry, _)| entry.row == entry.column)
                    .all(|(entry, &prior)| prior >= FIRM * seen(entry.row as usize))
        };
        matches!(&self.zero_sums[..], [set] if 2 * set.iter().filter(|&&node| seen(node) > 0.0).count() > set.len())
            && !model.data.is_normal()
            && model.data.unknowns().is_empty()
            && model.blocks.iter().zip(&self.pieces).all(is_firm)
    }

    pub fn conditional(&self) -> Conditional<F> {
        let (directions, gammas, positions, values) = Default::default();
        let (centre, constraints) = (memory::zeroed(self.size()), self.zero_sums.len());
        Conditional {
            factor: self.prototype.sibling(),
            directions,
            gammas,
            constraints,
            centre,
            positions,
            values,
            weight: Pack::ZERO,
        }
    }

    pub fn precision(&self) -> Precision<F> {
        let shape = |piece: &Piece<F>| memory::zeroed(if piece.constant.is_some() { 0 } else { piece.entries.len() });
        Precision {
            strengths: vec![Pack::ZERO; self.pieces.len()],
            shapes: self.pieces.iter().map(shape).collect(),
            operators: self.pieces.iter().map(|piece| Some(piece.operator.as_ref()?.0.sibling())).collect(),
        }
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
        let of_prior = self.fill(&out.values, prior, watch)?;

        let (sums, weight) = (out.factor.cleared(), out.weight);
        vectorised(
            #[inline(always)]
            || {
                self.information.iter().for_each(|&(slot, value)| sums[slot] += weight * value.into());
                for ((piece, shape), &strength) in self.pieces.iter().zip(&prior.shapes).zip(&prior.strengths) {
                    piece.each(
                        shape,
                        #[inline(always)]
                        |entry, value| sums[entry.slot] += strength * value,
                    );
                }
            },
        );
        let pin = |&node: &usize| {
            let diagonal = &mut sums[self.prototype.slot(node, node)];
            std::mem::replace(diagonal, *diagonal + *diagonal)
        };
        let pins: Vec<F::Pack> = self.pins.iter().map(pin).collect();
        let mut of_posterior = out.factor.factor(watch)?;

        let mut spare = std::mem::take(&mut out.directions);
        out.gammas.clear();
        let pinned = self.pins.iter().map(std::slice::from_ref).zip(pins.into_iter().map(Some));
        for (nodes, pin) in self.zero_sums.iter().map(|set| (&set[..], None)).chain(pinned) {
            let mut direction = spare.pop().unwrap_or_else(|| memory::zeroed(self.size()));
            bytemuck::fill_zeroes(&mut direction);
            nodes.iter().for_each(|&node| direction[node] = 1.0.into());
            out.whiten(&mut direction);
            let (square, one) = (dot(&direction, &direction), F::Pack::from(1.0));
            let left = pin.map(|pin| one - pin * square);
            out.gammas.push((left.map_or(Pack::ZERO, |left| one / left.map(f64::sqrt)) - one) / square);
            out.directions.push(direction);
            of_posterior += left.unwrap_or(square).map(f64::ln);
            watch.check()?;
        }
        let mut centre = std::mem::take(&mut out.centre);
        centre.iter_mut().zip(&self.shift).for_each(|(centre, &shift)| *centre = weight * shift.into());
        out.whiten(&mut centre);
        out.centre = centre;
        Ok(hyperprior + half * (of_prior - of_posterior))
    }

    /// Fills `prior`, and returns log|Q|.
    fn fill(&self, values: &[Vec<f64>], prior: &mut Precision<F>, watch: &Watch) -> Result<F::Pack> {
        let mut total = F::Pack::ZERO;
        for (at, (block, piece)) in self.model.blocks.iter().zip(&self.pieces).enumerate() {
            let field = &block.field;
            prior.strengths[at] = Pack::from_lanes(|lane| block.strength.at(&values[lane]));
            total += prior.strengths[at].map(f64::ln) * (field.rank() as f64).into();
            if piece.constant.is_some() {
                continue;
            }
            let shapes = in_reach(values, |values| field.precision(values).map(Some))?;
            prior.shapes[at].iter_mut().zip(&piece.entries).for_each(|(value, entry)| *value = gather(&shapes, entry));
            drop(shapes);
            let mut of_operator = F::Pack::ZERO;
            if let Some((factor, (_, entries))) = prior.operators[at].as_mut().zip(piece.operator.as_ref()) {
                let (operators, sums) = (in_reach(values, |values| field.operator(values))?, factor.cleared());
                entries.iter().for_each(|entry| sums[entry.slot] = gather(&operators, entry));
                of_operator = factor.factor(watch)?;
                factor.cleared();
            }
            total += Pack::from_lanes(|lane| {
                field.log_determinant(&values[lane], of_operator.lane(lane)).unwrap_or(f64::NAN)
            });
        }
        Ok(total)
    }

    /// xᵀQx.
    pub fn energy(&self, prior: &Precision<F>, x: &[F::Pack]) -> F::Pack {
        vectorised(
            #[inline(always)]
            || {
                let mut total = F::Pack::ZERO;
                for ((piece, shape), &strength) in self.pieces.iter().zip(&prior.shapes).zip(&prior.strengths) {
                    let mut sum = F::Pack::ZERO;
                    piece.each(
                        shape,
                        #[inline(always)]
                        |entry, value| {
                            let times = F::Pack::from(f64::from(1 + u8::from(entry.row != entry.column)));
                            sum += times * value * x[entry.row as usize] * x[entry.column as usize];
                        },
                    );
                    // A sum that rounding has made negative would draw the chains to ever greater strengths.
                    total += strength * sum.map(f64::abs);
                }
                total
            },
        )
    }

    /// `eta` ← offset + Bx.
    pub fn predictor(&self, x: &[F::Pack], eta: &mut [F::Pack]) {
        apply(&self.design, x, eta, Some(&self.offset));
    }
}

impl<F: Repeated> Piece<F> {
    #[inline(always)]
    fn each(&self, shape: &[F::Pack], mut visit: impl FnMut(&Entry, F::Pack)) {
        match &self.constant {
            Some(values) => {
                for (entry, &value) in self.entries.iter().zip(values) {
                    visit(entry, value.into());
                }
            }
            None => {
                for (entry, &value) in self.entries.iter().zip(shape) {
                    visit(entry, value);
                }
            }
        }
    }
}

/// A matrix for each lane, or none where its builder refuses the values.
fn in_reach<M>(values: &[Vec<f64>], build: impl Fn(&[f64]) -> Result<Option<M>>) -> Result<Vec<Option<M>>> {
    let refused = |error| if matches!(error, Error::Input(_)) { Ok(None) } else { Err(error) };
    values.iter().map(|values| build(values).or_else(refused)).collect()
}

fn gather<P: Pack>(matrices: &[Option<impl AsRef<Csr>>], entry: &Entry) -> P {
    P::from_lanes(|lane| matrices[lane].as_ref().map_or(f64::NAN, |matrix| matrix.as_ref().values()[entry.source]))
}

impl<F: Repeated> Conditional<F> {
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
