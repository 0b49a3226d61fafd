//! Sparse matrices times blocks.

use std::sync::Arc;

use cubecl::prelude::{CubeCount, Runtime};
use splitgauss::backend::{Block, Matrix, Storage};
use splitgauss::{Csr, Result};

use super::device::{Buffer, Device, OrRaise, cube, grid};
use super::kernels::UNITS;
use super::kernels::sparse::{self as kernel, EntriesLaunch, TeamsLaunch};
use super::storage::DeviceBlock;

/// A longer row would keep a launch waiting for the few threads that have it.
pub const LONGEST_ROW: usize = 1024;
/// A matrix with such a row has all its rows cut into pieces of this length, whose products are then summed.
const PIECE: usize = 256;
/// Threads enough to keep a large device busy.
const BUSY_THREADS: usize = 1 << 19;
/// The most lanes of a row that one cube has.
const PANEL: usize = 8;
/// The fewest entries worth a thread of their own.
const LEAST_PART: usize = 4;
/// The first part of a row adds up the others one by one.
const MOST_PARTS: usize = 32;

/// The entries of some rows.
pub struct Entries<R: Runtime> {
    columns: Buffer<R>,
    values: Buffer<R>,
}

impl<R: Runtime> Entries<R> {
    pub fn new(device: &Arc<Device<R>>, columns: &[u32], values: &[f64]) -> Result<Self> {
        Ok(Self { columns: device.upload(columns)?, values: device.upload(values)? })
    }

    pub fn argument(&self) -> EntriesLaunch<R> {
        EntriesLaunch::new(self.columns.array(), self.values.array())
    }
}

/// How to share out `rows` of a mean `length`: the columns of a thread, the cubes, and the kernel's argument.
pub fn teams<R: Runtime>(rows: usize, length: usize, block: &DeviceBlock<R>) -> (usize, CubeCount, TeamsLaunch<R>) {
    let (size, lanes) = block.lanes();
    let batch = if length <= 6 { length.div_ceil(2).max(2) } else { 4 };
    // With few lanes, parts also let neighbouring threads read neighbouring entries.
    let wanted = (BUSY_THREADS / (rows * lanes)).max(4 / lanes);
    let shift = wanted.min(length / LEAST_PART).clamp(1, MOST_PARTS).ilog2() as usize;
    let in_cube = lanes.next_power_of_two().min(PANEL).min(UNITS >> shift);
    let groups = rows.div_ceil(UNITS / (in_cube << shift));
    let teams = TeamsLaunch::new(rows, lanes, in_cube.ilog2() as usize, shift, shift > 0, batch);
    (size, grid(lanes.div_ceil(in_cube), groups), teams)
}

/// A sparse matrix on a device.
pub struct Product<R: Runtime> {
    /// The rows, or the pieces that they were cut into.
    pieces: usize,
    cols: usize,
    /// The rows to take in turn, and how many they are, unless that is all the pieces in their own order.
    list: Option<(Buffer<R>, usize)>,
    /// The mean length of those that are not empty.
    length: usize,
    starts: Buffer<R>,
    entries: Entries<R>,
    /// Sums each row's pieces, if the rows were cut.
    sums: Option<Box<Self>>,
}

impl<R: Runtime> Product<R> {
    pub fn new(device: &Arc<Device<R>>, matrix: &Csr) -> Result<Self> {
        let entries = Entries::new(device, matrix.columns(), matrix.values())?;
        let bounds = || matrix.starts().windows(2).map(|pair| pair[0]..pair[1]);
        let (mut starts, mut sums) = (Vec::with_capacity(matrix.rows() + 1), None);
        if bounds().all(|row| row.len() <= LONGEST_ROW) {
            starts.extend(bounds().map(|row| row.start as u32));
        } else {
            let mut firsts = vec![0];
            for row in bounds() {
                starts.extend(row.step_by(PIECE).map(|start| start as u32));
                firsts.push(starts.len() as u32);
            }
            let pieces: Vec<u32> = (0..starts.len() as u32).collect();
            let ones = Csr::from_compressed(pieces.len(), &firsts, &pieces, &vec![1.0; pieces.len()])?;
            sums = Some(Box::new(Self::new(device, &ones)?));
        }
        let (pieces, cols, nnz) = (starts.len(), matrix.cols(), matrix.nnz());
        starts.push(nnz as u32);
        let length = nnz.div_ceil(starts.windows(2).filter(|pair| pair[0] < pair[1]).count().max(1));
        Ok(Self { pieces, cols, list: None, length, starts: device.upload(&starts)?, entries, sums })
    }

    /// The same matrix, whose products take only these rows, in this order. Any other must be empty and only added.
    pub fn listing(self, rows: &[u32]) -> Result<Self> {
        if self.sums.is_some() {
            return Ok(self);
        }
        assert!(rows.iter().all(|&row| (row as usize) < self.pieces), "there is no such row");
        Ok(Self { list: Some((self.starts.device.upload(rows)?, rows.len())), ..self })
    }

    /// `y` ← M `x`, or `y` + M `x`.
    pub fn run(&self, x: &DeviceBlock<R>, is_added: bool, y: &mut DeviceBlock<R>) {
        let Some(sums) = &self.sums else { return self.launch(x, is_added, y) };
        let mut shares = DeviceBlock::new(x.device(), self.pieces, x.width()).or_raise();
        self.launch(x, false, &mut shares);
        sums.run(&shares, is_added, y);
    }

    /// M `x`.
    pub fn times(&self, x: &DeviceBlock<R>) -> DeviceBlock<R> {
        let mut y = DeviceBlock::new(x.device(), self.rows(), x.width()).or_raise();
        self.run(x, false, &mut y);
        y
    }

    fn rows(&self) -> usize {
        self.sums.as_ref().map_or(self.pieces, |sums| sums.rows())
    }

    fn launch(&self, x: &DeviceBlock<R>, is_added: bool, y: &mut DeviceBlock<R>) {
        let count = self.list.as_ref().map_or(self.pieces, |list| list.1);
        if count == 0 {
            return;
        }
        let (client, (size, grid, teams)) = (x.device().client(), teams(count, self.length, x));
        let (has_list, list) =
            (self.list.is_some().into(), x.device().or_unused(self.list.as_ref().map(|list| list.0.array())));
        let (x, y) = (x.shaped(self.cols, x.width()), y.shaped(self.pieces, x.width()));
        let (starts, entries) = (self.starts.array(), self.entries.argument());
        // SAFETY: the blocks have a row for each column and each piece of a checked matrix.
        unsafe {
            kernel::product::launch_unchecked(
                client,
                grid,
                cube(),
                size,
                teams,
                has_list,
                list,
                starts,
                entries,
                x,
                is_added.into(),
                y,
            );
        }
    }
}

impl<R: Runtime> Matrix for Product<R> {
    fn apply(&self, x: &Block, y: &mut Block) {
        self.run(x.storage(), false, y.storage_mut());
    }
}
