//! Solves with the factor of a coarsest level, or of a few constraints.
//!
//! Substitution is one long chain of small steps, so a device multiplies by L⁻¹ instead. That loses ε times the
//! condition number of L, which is only the root of what rounding the matrix has already lost.

use std::sync::Arc;

use cubecl::prelude::Runtime;
use splitgauss::backend::cpu::{Cpu, HostBlock};
use splitgauss::backend::{Block, MOST_COLUMNS, Triangular};
use splitgauss::factor::Factor;
use splitgauss::sparse::Order;
use splitgauss::{Csr, Result};

use super::device::{Device, OrRaise};
use super::product::Product;
use super::storage::DeviceBlock;

/// The most products that finding L⁻¹ may take,
const MOST_WORK: f64 = 3e10;
/// and the most entries that it may have.
const MOST_ENTRIES: usize = 1 << 25;

pub fn load<R: Runtime>(device: &Arc<Device<R>>, factor: Arc<Factor>) -> Result<Box<dyn Triangular>> {
    let Some(upper) = inverse_transpose(&factor)? else { return Ok(Box::new(OnHost(factor))) };
    Ok(Box::new(Inverse { lower: Product::new(device, &upper.transpose())?, upper: Product::new(device, &upper)? }))
}

/// L⁻ᵀ, unless it is too large.
fn inverse_transpose(factor: &Factor) -> Result<Option<Csr>> {
    const WIDTH: usize = MOST_COLUMNS;
    let n = factor.symbolic().order().len();
    if n as f64 * (factor.symbolic().cost().entries + 10.0 * n as f64) > MOST_WORK {
        return Ok(None);
    }
    let (mut starts, mut columns, mut values, mut units) = (vec![0], Vec::new(), Vec::new(), vec![0.0; n * WIDTH]);
    for first in (0..n).step_by(WIDTH) {
        let count = WIDTH.min(n - first);
        units.fill(0.0);
        (0..count).for_each(|column| units[(first + column) * WIDTH + column] = 1.0);
        factor.solve_lower(&mut units, WIDTH);
        for column in 0..count {
            for row in (first + column..n).filter(|row| units[row * WIDTH + column] != 0.0) {
                columns.push(row as u32);
                values.push(units[row * WIDTH + column]);
            }
            starts.push(columns.len() as u32);
        }
        if columns.len() > MOST_ENTRIES {
            return Ok(None);
        }
    }
    Csr::from_compressed(n, &starts, &columns, &values).map(Some)
}

struct Inverse<R: Runtime> {
    lower: Product<R>,
    upper: Product<R>,
}

impl<R: Runtime> Triangular for Inverse<R> {
    fn solve_lower(&self, x: &mut Block) {
        *x.storage_mut::<DeviceBlock<R>>() = self.lower.times(x.storage());
    }

    fn solve_transpose(&self, x: &mut Block) {
        *x.storage_mut::<DeviceBlock<R>>() = self.upper.times(x.storage());
    }
}

/// A factor too large to invert, whose solves the host does.
struct OnHost(Arc<Factor>);

impl OnHost {
    fn solve(&self, x: &mut Block, solve: fn(&Factor, &mut [f64], usize)) {
        let (n, cpu, order) = (x.rows(), Cpu::best(), &Order::NATURAL);
        let mut vectors = vec![0.0; n * x.width()];
        x.download(0, &mut vectors, order, None);
        let width = cpu.width_for(x.width());
        let mut block = cpu.block(n, width).or_raise();
        for vectors in vectors.chunks_mut(n * width) {
            block.upload(0, vectors, order, None);
            solve(&self.0, block.storage_mut::<HostBlock>().values_mut(), width);
            block.download(0, vectors, order, None);
        }
        x.upload(0, &vectors, order, None);
    }
}

impl Triangular for OnHost {
    fn solve_lower(&self, x: &mut Block) {
        self.solve(x, Factor::solve_lower);
    }

    fn solve_transpose(&self, x: &mut Block) {
        self.solve(x, Factor::solve_transpose);
    }
}
