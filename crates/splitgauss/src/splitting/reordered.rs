//! Products with a matrix in another order. A factor's draws and solves take none, so the copy is made at the first.

use std::sync::{Arc, OnceLock};

use super::Operator;
use crate::Result;
use crate::backend::{Block, Matrix, Scratch};
use crate::runtime::get_or_make;
use crate::sparse::{Order, Symmetric};

pub(crate) struct Reordered {
    matrix: Arc<Symmetric>,
    order: Order,
    loaded: OnceLock<Box<dyn Matrix>>,
}

impl Reordered {
    pub fn new(matrix: &Arc<Symmetric>, order: &Order) -> Self {
        Self { matrix: matrix.clone(), order: order.clone(), loaded: OnceLock::new() }
    }
}

impl Operator for Reordered {
    fn apply(&self, x: &Block, y: &mut Block, scratch: &Scratch) -> Result<()> {
        let load = || scratch.backend().matrix(self.order.permute(&self.matrix));
        get_or_make(&self.loaded, load)?.apply(x, y, scratch)
    }
}
