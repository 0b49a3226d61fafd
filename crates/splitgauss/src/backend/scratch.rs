use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::{Backend, Block, MOST_COLUMNS};
use crate::Result;
use crate::runtime::Watch;
use crate::sparse::Order;

/// A caller's working memory. It lends blocks and takes them back, so only a first step allocates.
///
/// Since it reaches every step, it also carries the job's [`Watch`].
pub struct Scratch<'a> {
    backend: &'a Arc<dyn Backend>,
    watch: &'a Watch,
    spare: RefCell<Vec<Block>>,
}

impl<'a> Scratch<'a> {
    /// Empty scratch on a device.
    pub fn new(backend: &'a Arc<dyn Backend>, watch: &'a Watch) -> Self {
        Self { backend, watch, spare: RefCell::default() }
    }

    /// The device.
    pub fn backend(&self) -> &'a Arc<dyn Backend> {
        self.backend
    }

    /// The job's watch.
    pub fn watch(&self) -> &'a Watch {
        self.watch
    }

    /// Lends a block with any contents.
    pub fn block(&self, rows: usize, width: usize) -> Result<Lease<'_>> {
        let mut spare = self.spare.borrow_mut();
        let same = spare.iter().rposition(|block| block.rows() == rows && block.width() == width);
        let found =
            same.or_else(|| spare.iter_mut().rposition(|block| block.rows() == rows && block.try_set_width(width)));
        let block = match found {
            Some(at) => spare.remove(at),
            None => self.backend.room(rows, width)?,
        };
        Ok(Lease { block: Some(block), owner: self })
    }

    /// Lends the narrowest block that holds `columns`, with any contents.
    pub fn holding(&self, rows: usize, columns: usize) -> Result<Lease<'_>> {
        self.block(
            rows,
            if columns > MOST_COLUMNS { columns.next_multiple_of(4) } else { self.backend.width_for(columns) },
        )
    }

    /// Lends a block that holds `vectors` of `rows` entries, laid end to end in the caller's numbering.
    pub fn upload(&self, rows: usize, vectors: &[f64], order: &Order, centre: Option<&[f64]>) -> Result<Lease<'_>> {
        let mut block = self.holding(rows, vectors.len() / rows)?;
        if vectors.len() < rows * block.width() {
            block.copy_from(None);
        }
        block.upload(0, vectors, order, centre);
        Ok(block)
    }

    /// Lends a block of the same shape as `model`, with any contents.
    pub fn like(&self, model: &Block) -> Result<Lease<'_>> {
        self.block(model.rows(), model.width())
    }
}

/// A block that returns to its [`Scratch`] when dropped.
pub struct Lease<'a> {
    block: Option<Block>,
    owner: &'a Scratch<'a>,
}

impl Deref for Lease<'_> {
    type Target = Block;

    fn deref(&self) -> &Block {
        self.block.as_ref().expect("only `drop` takes the block")
    }
}

impl DerefMut for Lease<'_> {
    fn deref_mut(&mut self) -> &mut Block {
        self.block.as_mut().expect("only `drop` takes the block")
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.owner.spare.borrow_mut().extend(self.block.take());
    }
}
