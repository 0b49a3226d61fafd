use std::any::Any;
use std::ops::{Deref, DerefMut};

use super::Scalars;
use crate::noise::Noise;
use crate::sparse::Order;

/// A block times one coefficient for each column.
pub type Term<'a> = (Scalars, &'a Block);

/// A device's memory for a block, and the primitives on whole blocks. Blocks that meet have one shape.
pub trait Storage: Any + Send + Sync {
    /// The number of rows.
    fn rows(&self) -> usize;

    /// The number of columns.
    fn width(&self) -> usize;

    /// Takes another width, with any contents, if the memory that it has is enough.
    fn try_set_width(&mut self, width: usize) -> bool;

    /// self ← `keep` · self + Σ `terms`. With no `keep`, self is not read.
    fn combine(&mut self, keep: Option<Scalars>, terms: &[Term]);

    /// Each column's Σ wᵢ selfᵢ otherᵢ, summed in a fixed order. `weights` is one column; absent, it is all ones.
    fn weighted_dot(&self, other: &Block, weights: Option<&Block>) -> Scalars;

    /// Multiplies each row by its entry of the one column `weights`.
    fn scale_rows(&mut self, weights: &Block);

    /// self ← `keep` · self + `noise`. With no `keep`, self is not read.
    fn add_noise(&mut self, keep: Option<f64>, noise: Noise);

    /// Copies the columns of `other` that `mask` picks. No other is read, so a NaN in one does no harm.
    fn copy_columns(&mut self, other: &Block, mask: &[bool]);

    /// Adds self, as observation number `count` from 1, to each element's `mean` and sum of squared deviations.
    fn tally(&self, count: f64, mean: &mut Block, squares: &mut Block);

    /// Sets the columns from `first_column` on to vectors laid end to end in the caller's numbering, less `centre`.
    fn upload(&mut self, first_column: usize, vectors: &[f64], order: &Order, centre: Option<&[f64]>);

    /// Adds to each of `sums` the squares of its row's first `columns` entries.
    fn add_row_squares(&self, columns: usize, sums: &mut [f64]) {
        let mut vectors = crate::runtime::memory::zeroed(columns * self.rows());
        self.download(0, &mut vectors, &Order::NATURAL, None);
        for vector in vectors.chunks(self.rows()) {
            sums.iter_mut().zip(vector).for_each(|(sum, value)| *sum += value * value);
        }
    }

    /// The elements, if they are one column in host memory, for a caller's function to read with no copy.
    fn as_vector(&self) -> Option<&[f64]> {
        None
    }

    /// As [`Storage::as_vector`], to be written.
    fn as_vector_mut(&mut self) -> Option<&mut [f64]> {
        None
    }

    /// The reverse of [`Storage::upload`]: fills `vectors` from the columns, plus `centre`.
    fn download(&self, first_column: usize, vectors: &mut [f64], order: &Order, centre: Option<&[f64]>);
}

/// n rows by k draws or chains, side by side in each row, so that one matrix entry feeds a whole
/// vector register. Algorithms never index one.
pub struct Block(Box<dyn Storage>);

impl Block {
    /// Wraps a device's storage.
    pub fn new(storage: impl Storage) -> Self {
        Self(Box::new(storage))
    }

    /// The storage, for the device that made it. Panics for any other.
    pub fn storage<S: Storage>(&self) -> &S {
        (&*self.0 as &dyn Any).downcast_ref().expect("the block belongs to another device")
    }

    /// As [`Block::storage`], to be written.
    pub fn storage_mut<S: Storage>(&mut self) -> &mut S {
        (&mut *self.0 as &mut dyn Any).downcast_mut().expect("the block belongs to another device")
    }

    /// self ← Σ `terms`, which is zero for none.
    pub fn assign(&mut self, terms: &[Term]) {
        self.combine(None, terms);
    }

    /// self ← `other`, or zero.
    pub fn copy_from(&mut self, other: Option<&Block>) {
        self.assign(other.map(|other| (1.0.into(), other)).as_slice());
    }

    /// self ← `keep` · self + `scale` · `other`.
    pub fn update(&mut self, keep: impl Into<Scalars>, scale: impl Into<Scalars>, other: &Block) {
        self.combine(Some(keep.into()), &[(scale.into(), other)]);
    }

    /// Each column's dot product with the same column of `other`.
    pub fn dot(&self, other: &Block) -> Scalars {
        self.weighted_dot(other, None)
    }

    /// One column, in the caller's numbering.
    pub fn column(&self, column: usize, order: &Order) -> Vec<f64> {
        let mut vector = crate::runtime::memory::zeroed(self.rows());
        self.download(column, &mut vector, order, None);
        vector
    }
}

impl Deref for Block {
    type Target = dyn Storage;

    fn deref(&self) -> &dyn Storage {
        &*self.0
    }
}

impl DerefMut for Block {
    fn deref_mut(&mut self) -> &mut dyn Storage {
        &mut *self.0
    }
}
