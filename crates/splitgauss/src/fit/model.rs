//! A model, checked and assembled: independent blocks of unknowns, each a field times a strength.

use std::ops::Range;

use super::covariates::are_independent;
use super::field::Field;
use super::parameters::{Parameters, Value};
use super::response::Data;
use crate::backend::Expansion;
use crate::error::require;
use crate::runtime::Watch;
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
        let strengths: Vec<f64> = self.blocks.iter().map(|block| block.strength.at(values)).collect();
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

    /// The expansions at x = 0, once it is clear that the posterior is proper.
    pub fn first_expansions(&self, values: &[f64], watch: &Watch) -> Result<Vec<Expansion>> {
        let start: f64 = self.data.evaluate(&self.offset, &[values.to_vec()], None, watch)?;
        require!(
            start.is_finite(),
            "the log-likelihood is not finite where every term is zero; give an offset at which it is"
        );
        let (expansions, flat) = (self.data.expand(&self.offset, values)?, self.flat()?);
        if flat.rows() > 0 {
            let mut seen = self.design.multiply(&flat.transpose());
            seen.scale_rows(&expansions.iter().map(|row| f64::from(row.curvature > 0.0)).collect::<Vec<_>>());
            let walks = self.blocks.iter().filter(|block| !block.field.flat.is_empty()).map(|block| &block.name[..]);
            require!(
                are_independent(seen.transpose(), watch)?,
                "the posterior is improper: the data do not determine the level or trend along which {} is flat. \
                 Centre the walks, lower their order, or use AR1",
                walks.collect::<Vec<_>>().join(" or ")
            );
        }
        Ok(expansions)
    }
}

/// The expansions as a Gaussian factor on x: BᵀWB, always on the same pattern, and the shift.
pub(super) fn information(design: &Csr, offset: &[f64], expansions: &[Expansion]) -> (Csr, Vec<f64>) {
    let (transposed, mut weighted) = (design.transpose(), design.clone());
    weighted.scale_rows(&expansions.iter().map(|row| row.curvature).collect::<Vec<_>>());
    let pull = |(row, offset): (&Expansion, &f64)| row.slope + row.curvature * (row.centre - offset);
    (transposed.multiply(&weighted), transposed.apply(&expansions.iter().zip(offset).map(pull).collect::<Vec<_>>()))
}
