//! A model, checked and assembled: independent blocks of unknowns, each a field times a strength.

use std::ops::Range;

use super::field::Field;
use super::parameters::{Parameters, Value};
use super::response::Data;
use crate::backend::Expansion;

use crate::{Csr, Result};

/// What multiplies a field's precision.
#[derive(Clone)]
pub(super) enum Strength {
    Sd(Value),
    Tau(Value),
    /// For a part that has the share `mixing` of the variance, or if it is the `rest` all but that.
    Share {
        whole: Box<Strength>,
        mixing: Value,
        rest: bool,
    },
}

impl Strength {
    pub fn at(&self, values: &[f64]) -> f64 {
        match self {
            Self::Sd(sd) => sd.at(values).powi(-2),
            Self::Tau(tau) => tau.at(values),
            Self::Share { whole, mixing, rest } => {
                whole.at(values) / if *rest { 1.0 - mixing.at(values) } else { mixing.at(values) }
            }
        }
    }
}

pub(super) struct Block {
    /// The term that it belongs to.
    pub name: String,
    pub field: Field,
    pub strength: Strength,
    /// Its first unknown.
    pub first: usize,
}

impl Block {
    pub fn unknowns(&self) -> Range<usize> {
        self.first..self.first + self.field.size
    }
}

/// A linear map of the unknowns whose draws are kept.
pub(super) struct Output {
    pub name: String,
    pub map: Csr,
    pub labels: Vec<String>,
    pub is_fixed: bool,
}

pub(super) struct Model {
    pub parameters: Parameters,
    pub data: Data,
    pub blocks: Vec<Block>,
    /// η is `offset` + `design` x.
    pub design: Csr,
    pub offset: Vec<f64>,
    pub outputs: Vec<Output>,
}

impl Model {
    pub fn size(&self) -> usize {
        self.design.cols()
    }

    /// The prior precision of all unknowns.
    pub fn prior_precision(&self, values: &[f64]) -> Result<Csr> {
        let parts = self.blocks.iter().map(|block| block.field.precision(values)).collect::<Result<Vec<_>>>()?;
        let strengths = self.strengths(values);
        let place = |row: usize| {
            let at = self.blocks.partition_point(|block| block.first <= row) - 1;
            (at, self.blocks[at].first)
        };
        let room = |row| parts[place(row).0].row_len(row - place(row).1);
        Ok(Csr::from_rows(
            self.size(),
            self.size(),
            room,
            || (),
            |(), row, out| {
                let (at, first) = place(row);
                let entries = parts[at].entries(row - first);
                entries.for_each(|(column, value)| out.push((first + column) as u32, strengths[at] * value));
            },
        ))
    }

    /// The sets of unknowns that sum to zero.
    pub fn zero_sums(&self) -> impl Iterator<Item = Vec<usize>> + '_ {
        self.blocks.iter().flat_map(|block| {
            block.field.zero_sums.iter().map(|set| set.iter().map(|&node| block.first + node as usize).collect())
        })
    }

    /// The directions in which the prior is flat despite the constraints, as rows.
    pub fn flat(&self) -> Result<Csr> {
        let vectors = self.blocks.iter().flat_map(|block| block.field.flat.iter().map(|vector| (block.first, vector)));
        let entries = vectors.clone().enumerate().flat_map(|(row, (first, vector))| {
            vector.iter().enumerate().map(move |(node, &value)| (row, first + node, value))
        });
        Csr::from_entries((vectors.count(), self.size()), entries)
    }

    /// Each block's strength.
    pub fn strengths(&self, values: &[f64]) -> Vec<f64> {
        self.blocks.iter().map(|block| block.strength.at(values)).collect()
    }

    /// Where to look for other peaks of the hyperparameters' marginal, given one.
    ///
    /// Where variances compete, the data may be explained as a smooth field with much noise or as a rough one with
    /// little, and a deep valley lies between. So each variance in turn is given the lead, and each range or
    /// correlation is made short.
    pub fn other_starts(&self, peak: &[f64]) -> Vec<Vec<f64>> {
        /// What is added to the logarithm of the leading variance, to those of the rest, and to a position.
        const LEAD: f64 = 8.0;
        const YIELD: f64 = -4.0;
        const SHORTEN: f64 = -4.0;
        let (unknown, of_data) = (&self.parameters.unknown, self.data.unknowns());
        if unknown.iter().filter(|parameter| parameter.power.is_some()).count() < 2 {
            return Vec::new();
        }
        let position = |lead: usize, k: usize| {
            peak[k]
                + match (unknown[lead].power, unknown[k].power) {
                    (_, Some(power)) if k == lead => power * LEAD,
                    (Some(_), Some(power)) => power * YIELD,
                    (None, Some(power)) if of_data.contains(&k) => power * YIELD,
                    (None, None) if k == lead => SHORTEN,
                    _ => 0.0,
                }
        };
        (0..peak.len()).map(|lead| (0..peak.len()).map(|k| position(lead, k)).collect()).collect()
    }
}

/// The expansions as a Gaussian factor on x: BᵀWB, always on the same pattern, and the shift.
pub(super) fn information(design: &Csr, offset: &[f64], expansions: &[Expansion]) -> (Csr, Vec<f64>) {
    let mut weighted = design.clone();
    weighted.scale_rows(&expansions.iter().map(|row| row.curvature.sqrt()).collect::<Vec<_>>());
    let pull = |(row, offset): (&Expansion, &f64)| row.slope + row.curvature * (row.centre - offset);
    (weighted.gram(), design.apply_transpose(&expansions.iter().zip(offset).map(pull).collect::<Vec<_>>()))
}
