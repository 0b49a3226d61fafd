//! Flat directions of a prior along which a built-in likelihood never falls, so that the posterior is improper.
//!
//! A count of zero bounds its η from above only. Signs therefore decide, before rounding has any say.

use super::Posterior;
use super::ascent::improper;
use crate::runtime::Watch;
use crate::{Csr, Result};

/// An entry under this share of its direction's length, or a product under this share of its terms, is rounding.
const ROUNDING: f64 = 1e-10;

impl Posterior {
    /// Tries a basis of the flat directions that no observation bounds on both sides.
    pub(super) fn check_flat_basis(&self, watch: &Watch) -> Result<()> {
        let Some(observations) = self.likelihood().observations().filter(|_| !self.prior().is_proper()) else {
            return Ok(());
        };
        let two_sided = self.design().filter(|row, _| observations.bounds(row) == [true, true]);
        match self.prior().flat_despite(&two_sided, watch)? {
            Some(directions) => self.check_bounded(&directions),
            None => Ok(()),
        }
    }

    /// Tries the flat part of `x`. Where successes and failures can be separated, a search runs off along it.
    pub(super) fn check_flat_part(&self, x: &[f64]) -> Result<()> {
        match self.prior().flat_part(x) {
            Some(part) => self.check_bounded(&Csr::from_dense(1, part.len(), &part)?),
            None => Ok(()),
        }
    }

    /// Refuses a row of `directions` along which the likelihood falls one way only. One that no observation sees is held at zero.
    fn check_bounded(&self, directions: &Csr) -> Result<()> {
        let Some(observations) = self.likelihood().observations() else { return Ok(()) };
        let lengths = directions.map_rows(|row| directions.row(row).1.iter().map(|x| x * x).sum::<f64>().sqrt());
        let columns = directions.filter(|i, j| directions.get(i, j).abs() > ROUNDING * lengths[i]).transpose();
        let (images, sizes) = (self.design().multiply(&columns), absolute(self.design()).multiply(&absolute(&columns)));
        let mut falls = vec![[false; 2]; directions.rows()];
        for ((row, direction, image), size) in images.triplets().zip(sizes.values()) {
            if image.abs() > ROUNDING * size {
                let (bounds, ahead) = (observations.bounds(row), usize::from(image > 0.0));
                falls[direction][0] |= bounds[1 - ahead];
                falls[direction][1] |= bounds[ahead];
            }
        }
        if falls.iter().any(|ways| ways[0] != ways[1]) { Err(improper()) } else { Ok(()) }
    }
}

fn absolute(matrix: &Csr) -> Csr {
    matrix.map_values(|_, value| value.abs())
}
