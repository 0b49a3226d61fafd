//! An assembled prior.

use std::sync::Arc;

use crate::Result;
use crate::gaussian::{Builder, Gaussian, NullSpace, Options, Root};
use crate::sparse::Csr;

/// A centred prior, assembled but neither checked nor set up.
#[derive(Clone)]
pub struct Prior {
    /// The precision, with both halves.
    pub precision: Csr,
    /// Rows that span its null space, if it has one.
    pub flat: Option<Csr>,
    /// A way to draw, and to find the log-determinant, that is cheaper or more accurate than the precision's own.
    pub root: Option<Arc<dyn Root>>,
}

impl Prior {
    /// The Gaussian, whose set-up comes at first use.
    pub fn gaussian(self, options: &Options) -> Result<Gaussian> {
        let null_space = self.flat.map(|rows| NullSpace::Columns(rows.transpose()));
        let builder = Gaussian::builder(self.precision).null_space(null_space).options(options.clone());
        self.root.into_iter().fold(builder, Builder::root).build_lazily()
    }

    /// Without the zeros that are stored if neighbours' `link` is 0. A pickle drops them, so its draws would differ.
    pub(super) fn pruned_for(mut self, link: f64) -> Self {
        if link == 0.0 {
            self.precision = self.precision.without_zeros();
        }
        self
    }

    /// As [`Prior::gaussian`], where the precision is exactly symmetric, and flat along its rows, by construction.
    pub(super) fn trusted(self, options: &Options) -> Result<Gaussian> {
        Gaussian::trusted(self.precision, self.flat, self.root, options)
    }
}
