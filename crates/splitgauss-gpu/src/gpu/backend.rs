//! A device as a back end.

use std::sync::Arc;

use cubecl::prelude::Runtime;
use splitgauss::backend::{
    Backend, Block, Level, LevelSpec, MOST_COLUMNS, Matrix, Pointwise, PointwiseSpec, Triangular,
};
use splitgauss::factor::Factor;
use splitgauss::sparse::{Order, Symmetric};
use splitgauss::{Csr, Result};

use super::device::{Device, check_length};
use super::level::DeviceLevel;
use super::pointwise::Terms;
use super::product::Product;
use super::storage::DeviceBlock;

/// Wide blocks spread the matrices' bytes, and the launches of small levels, over more draws.
const WIDE: [usize; 4] = [256, 128, 64, 32];
/// One such block takes no more than this share of the device's memory. A draw holds about five.
const BLOCK_SHARE: usize = 12;
/// A dense inverse of this size costs less than the launches that would sweep its level.
const MOST_FACTORED: usize = 2048;

pub struct Gpu<R: Runtime>(pub Arc<Device<R>>);

impl<R: Runtime> Backend for Gpu<R> {
    fn name(&self) -> &str {
        &self.0.card.name
    }

    fn width_for(&self, columns: usize) -> usize {
        if columns <= 1 { 1 } else { columns.clamp(4, MOST_COLUMNS).next_power_of_two() }
    }

    fn is_host(&self) -> bool {
        false
    }

    fn wide_columns(&self, rows: usize) -> Option<usize> {
        let room = self.0.card.driver.total_bytes() / BLOCK_SHARE / size_of::<f64>();
        WIDE.into_iter().find(|width| rows * width <= room && check_length(rows * width).is_ok())
    }

    fn factored_rows(&self, rows: usize) -> usize {
        MOST_FACTORED.min(rows / 16)
    }

    fn wants_few_cycles(&self) -> bool {
        true
    }

    fn block(&self, rows: usize, width: usize) -> Result<Block> {
        let mut block = self.room(rows, width)?;
        block.copy_from(None);
        Ok(block)
    }

    fn room(&self, rows: usize, width: usize) -> Result<Block> {
        DeviceBlock::new(&self.0, rows, width).map(Block::new)
    }

    fn order(&self, matrix: &Symmetric) -> Order {
        Order::for_sweeps(matrix)
    }

    fn matrix(&self, matrix: Arc<dyn AsRef<Csr> + Send + Sync>) -> Result<Box<dyn Matrix>> {
        Ok(Box::new(Product::new(&self.0, (*matrix).as_ref())?))
    }

    fn level(&self, spec: LevelSpec) -> Result<Box<dyn Level>> {
        Ok(Box::new(DeviceLevel::new(&self.0, spec)?))
    }

    fn triangle(&self, factor: Arc<Factor>) -> Result<Box<dyn Triangular>> {
        super::triangle::load(&self.0, factor)
    }

    fn pointwise(&self, spec: PointwiseSpec) -> Result<Box<dyn Pointwise>> {
        Ok(Box::new(Terms::new(&self.0, &spec)?))
    }
}
