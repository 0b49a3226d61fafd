//! The prior precision Q(θ), laid out on a factor.

use std::sync::Arc;

use crate::factor::{Pack, Repeated, Symbolic};
use crate::fit::model::Model;
use crate::runtime::simd::vectorised;
use crate::runtime::{Watch, memory};
use crate::sparse::{Order, Symmetric};
use crate::{Csr, Error, Result};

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

/// Where each block's entries go.
pub(super) struct Layout<'a, F> {
    model: &'a Model,
    pieces: Vec<Piece<F>>,
}

/// The prior precision for one θ in each lane.
pub(super) struct Precision<F: Repeated> {
    strengths: Vec<F::Pack>,
    shapes: Vec<Vec<F::Pack>>,
    operators: Vec<Option<F>>,
}

impl<'a, F: Repeated> Layout<'a, F> {
    /// That on the factor `prototype`, which has this `order`.
    pub fn new(model: &'a Model, order: &Order, prototype: &F, watch: &Watch) -> Result<Self> {
        let (values, mut pieces) = (model.parameters.values(&model.parameters.start()), Vec::new());
        for block in &model.blocks {
            let precision = block.field.precision(&values)?;
            let own = entries(&precision, |node| order.position(block.first + node), prototype);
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
        Ok(Self { model, pieces })
    }

    /// Each unknown whose diagonal entry at unit strength no hyperparameter changes, with that entry.
    pub fn constant_diagonal(&self) -> impl Iterator<Item = (usize, f64)> {
        let entries = self.pieces.iter().flat_map(|piece| piece.entries.iter().zip(piece.constant.iter().flatten()));
        entries.filter(|(entry, _)| entry.row == entry.column).map(|(entry, &value)| (entry.row as usize, value))
    }

    pub fn precision(&self) -> Precision<F> {
        let shape = |piece: &Piece<F>| memory::zeroed(if piece.constant.is_some() { 0 } else { piece.entries.len() });
        Precision {
            strengths: vec![Pack::ZERO; self.pieces.len()],
            shapes: self.pieces.iter().map(shape).collect(),
            operators: self.pieces.iter().map(|piece| Some(piece.operator.as_ref()?.0.sibling())).collect(),
        }
    }

    /// Fills `prior`, and returns log|Q|.
    pub fn fill(&self, values: &[Vec<f64>], prior: &mut Precision<F>, watch: &Watch) -> Result<F::Pack> {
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

    /// Adds Q to the entries of the factor.
    pub fn add_to(&self, prior: &Precision<F>, sums: &mut [F::Pack]) {
        vectorised(
            #[inline(always)]
            || {
                for ((piece, shape), &strength) in self.pieces.iter().zip(&prior.shapes).zip(&prior.strengths) {
                    piece.each(
                        shape,
                        #[inline(always)]
                        |entry, value| sums[entry.slot] += strength * value,
                    );
                }
            },
        );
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
