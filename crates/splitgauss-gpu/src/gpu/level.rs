//! Multicolour sweeps, with a launch for each colour, and the transfers between levels.

use std::ops::Range;
use std::sync::Arc;

use cubecl::prelude::{Runtime, Size};
use splitgauss::backend::cpu::DiagonalBlocks;
use splitgauss::backend::{Block, Level, LevelSpec, Matrix, Scratch, Start, Storage};
use splitgauss::noise::Noise;
use splitgauss::{Csr, Result};

use super::device::{Buffer, Device, cube};
use super::kernels::sparse::{self as kernel, FROM_OLD, FROM_ZERO, IN_PLACE, PassLaunch};
use super::product::{Entries, LONGEST_ROW, Product, teams};
use super::schedule::Schedule;
use super::storage::{DeviceBlock, Source};

pub struct DeviceLevel<R: Runtime> {
    size: usize,
    omega: f64,
    /// Whether a pass ends by sweeping the first of two colours again.
    repeats_red: bool,
    matrix: Product<R>,
    points: Points<R>,
    colours: Vec<Colour<R>>,
    transfer: Option<Transfer<R>>,
}

/// The rows that are swept one by one, colour after colour, as [`kernel::sweep`] takes them.
struct Points<R: Runtime> {
    headers: Buffer<R>,
    scales: Buffer<R>,
    entries: Entries<R>,
}

struct Colour<R: Runtime> {
    /// Its share of the points, and the number of their entries.
    slots: Range<usize>,
    entries: usize,
    blocks: Option<Blocks<R>>,
}

/// A colour's diagonal blocks, as [`kernel::sweep_blocks`] takes them. A very long row counts as one.
struct Blocks<R: Runtime> {
    count: usize,
    /// Minus their rows' entries outside the blocks.
    outside: Product<R>,
    headers: Buffer<R>,
    starts: Buffer<R>,
    factor: Buffer<R>,
}

/// P, Pᵀ and −PᵀA. The last has fewer entries than A and P together, and saves writing the residual out.
struct Transfer<R: Runtime> {
    interpolation: Product<R>,
    restriction: Product<R>,
    of_product: Product<R>,
}

/// What the launches of one sweep of `x` have in common.
struct Pass<'a, R: Runtime> {
    start: Start<'a>,
    rhs: Option<&'a Block>,
    omega: f64,
    source: Source<R>,
    x: &'a DeviceBlock<R>,
}

impl<R: Runtime> Pass<'_, R> {
    fn argument<N: Size>(&self) -> PassLaunch<N, R> {
        let (origin, old) = match self.start {
            Start::Zero => (FROM_ZERO, None),
            Start::At(old) => (FROM_OLD, Some(old)),
            Start::InPlace => (IN_PLACE, None),
        };
        let device = self.x.device();
        let [old, rhs] = [old, self.rhs].map(|block| device.or_unused(block.map(|block| self.x.alike(block))));
        PassLaunch::new(origin, old, self.rhs.is_some().into(), rhs, self.omega, self.source.argument(device))
    }
}

impl<R: Runtime> Transfer<R> {
    /// Coarse rows are visited by the `patches` of the fine rows that they read.
    fn new(
        device: &Arc<Device<R>>,
        interpolation: &Csr,
        matrix: &Csr,
        patches: &[u32],
        is_corrected: impl Fn(usize) -> bool + Sync,
    ) -> Result<Self> {
        let restriction = interpolation.transpose();
        let mut of_product = restriction.multiply(matrix);
        of_product.values_mut().iter_mut().for_each(|value| *value = -*value);
        let middle = |row| restriction.row(row).0.get(restriction.row_len(row) / 2);
        let coarse_patches = restriction.map_rows(|row| middle(row).map(|&fine| patches[fine as usize]));
        let mut by_patch: Vec<u32> = (0..restriction.rows() as u32).collect();
        by_patch.sort_by_key(|&row| coarse_patches[row as usize]);
        let corrected: Vec<u32> = (0..matrix.rows() as u32).filter(|&row| is_corrected(row as usize)).collect();
        Ok(Self {
            interpolation: Product::new(device, &interpolation.filter(|row, _| is_corrected(row)))?
                .listing(&corrected)?,
            restriction: Product::new(device, &restriction)?.listing(&by_patch)?,
            of_product: Product::new(device, &of_product)?.listing(&by_patch)?,
        })
    }
}

impl<R: Runtime> Blocks<R> {
    fn new(
        device: &Arc<Device<R>>,
        spec: &LevelSpec,
        blocks: &[Range<u32>],
        of: Option<&DiagonalBlocks>,
    ) -> Result<Self> {
        let (mut headers, mut rows, mut starts, mut factor) = (Vec::new(), Vec::new(), vec![0], Vec::new());
        for block in blocks {
            headers.push([block.start, rows.len() as u32]);
            for row in block.start as usize..block.end as usize {
                let alone = || (&[][..], spec.matrix.diagonal()[row].sqrt().recip());
                let (entries, reciprocal) = of.map_or_else(alone, |factors| factors.row(row));
                factor.extend(entries.iter().chain([&reciprocal]));
                starts.push(factor.len() as u32);
                rows.push((row, block));
            }
        }
        headers.push([0, rows.len() as u32]);
        let (matrix, room) = (spec.matrix, |at: usize| spec.matrix.row_len(rows[at].0));
        let outside = Csr::from_rows(rows.len(), matrix.size(), room, Default::default, |(), at, out| {
            let others = matrix.entries(rows[at].0).filter(|&(column, _)| !rows[at].1.contains(&(column as u32)));
            others.for_each(|(column, value)| out.push(column as u32, -value));
        });
        Ok(Self {
            count: blocks.len(),
            outside: Product::new(device, &outside)?,
            headers: device.upload(&headers)?,
            starts: device.upload(&starts)?,
            factor: device.upload::<f64>(&factor)?,
        })
    }
}

impl<R: Runtime> DeviceLevel<R> {
    pub fn new(device: &Arc<Device<R>>, spec: LevelSpec) -> Result<Self> {
        let (matrix, n) = (spec.matrix, spec.matrix.size());
        let (whole, schedule) = (Product::new(device, matrix)?, Schedule::new(&spec));
        // Red and black smooth worse than a sweep in natural order, and red, black and red again smooth better. With
        // ω = 1 that moves no more bytes, since no step then reads the values that it replaces.
        let repeats_red = spec.interpolation.is_some() && schedule.blocks.len() == 2 && !spec.keep_order;
        let omega = if repeats_red { 1.0 } else { spec.omega };
        let factors = spec.block_starts.map(|starts| DiagonalBlocks::new(matrix, starts)).transpose()?;
        let (mut headers, mut scales, mut colours) = (Vec::with_capacity(n), Vec::with_capacity(n), Vec::new());
        let (mut columns, mut values) = (Vec::with_capacity(matrix.nnz()), Vec::with_capacity(matrix.nnz()));
        for (colour, mut blocks) in (0..).zip(schedule.blocks) {
            let (first_slot, first_entry) = (headers.len(), columns.len());
            let is_point =
                |rows: &mut Range<u32>| rows.len() == 1 && matrix.row_len(rows.start as usize) <= LONGEST_ROW;
            for row in blocks.extract_if(.., is_point).map(|rows| rows.start as usize) {
                let mut header = [row as u32, columns.len() as u32, 0, 0];
                for (end, side) in [(2, std::cmp::Ordering::Less), (3, std::cmp::Ordering::Greater)] {
                    for (column, value) in matrix.entries(row) {
                        if schedule.colours[column].cmp(&colour) == side {
                            columns.push(column as u32);
                            values.push(value);
                        }
                    }
                    header[end] = columns.len() as u32;
                }
                let weight = omega / matrix.diagonal()[row];
                headers.push(header);
                scales.push([weight, ((2.0 - omega) * weight).sqrt()]);
            }
            let blocks = (!blocks.is_empty()).then(|| Blocks::new(device, &spec, &blocks, factors.as_ref()));
            let (slots, entries) = (first_slot..headers.len(), columns.len() - first_entry);
            colours.push(Colour { slots, entries, blocks: blocks.transpose()? });
        }
        let entries = Entries::new(device, &columns, &values)?;
        let points = Points { headers: device.upload(&headers)?, scales: device.upload(&scales)?, entries };
        drop((headers, scales, columns, values));
        // For the same reason, the first step back needs no correction of red.
        let is_corrected = |row: usize| !(repeats_red && schedule.colours[row] == 0);
        let transfer = spec
            .interpolation
            .map(|interpolation| Transfer::new(device, interpolation, matrix, &schedule.patches, is_corrected));
        Ok(Self { size: n, omega, repeats_red, matrix: whole, points, colours, transfer: transfer.transpose()? })
    }

    fn transfer(&self) -> &Transfer<R> {
        self.transfer.as_ref().expect("this level has no coarser one")
    }

    fn sweep<'a>(
        &self,
        colours: impl Iterator<Item = &'a Colour<R>>,
        start: Start,
        rhs: Option<&Block>,
        x: &DeviceBlock<R>,
        noise: Noise,
    ) {
        let (device, source, out) = (x.device(), x.source(noise), || x.shaped(self.size, x.width()));
        let (client, pass) = (device.client(), Pass { start, rhs, omega: self.omega, source, x });
        for Colour { slots, entries, blocks } in colours {
            if !slots.is_empty() {
                let (size, grid, teams) = teams(slots.len(), entries.div_ceil(slots.len()), x);
                let Points { headers, scales, entries } = &self.points;
                let (first, headers, scales, entries) =
                    (slots.start, headers.array(), scales.array(), entries.argument());
                // SAFETY: every block has the level's rows, and no row of a colour reads another.
                unsafe {
                    kernel::sweep::launch_unchecked(
                        client,
                        grid,
                        cube(),
                        size,
                        teams,
                        first,
                        headers,
                        scales,
                        entries,
                        pass.argument(),
                        out(),
                    );
                }
            }
            if let Some(Blocks { count, outside, headers, starts, factor }) = blocks {
                let (work, (size, grid, teams)) = (outside.times(x), teams(*count, 0, x));
                let (headers, starts, factor, work) = (headers.array(), starts.array(), factor.array(), work.array());
                // SAFETY: as above, and `work` has a row for each row of the factors.
                unsafe {
                    kernel::sweep_blocks::launch_unchecked(
                        client,
                        grid,
                        cube(),
                        size,
                        teams,
                        headers,
                        starts,
                        factor,
                        pass.argument(),
                        work,
                        out(),
                    );
                }
            }
        }
    }
}

impl<R: Runtime> Matrix for DeviceLevel<R> {
    fn apply(&self, x: &Block, y: &mut Block) {
        self.matrix.apply(x, y);
    }
}

impl<R: Runtime> Level for DeviceLevel<R> {
    fn forward(
        &self,
        mut start: Start,
        rhs: Option<&Block>,
        x: &mut Block,
        noise: Noise,
        coarse_rhs: Option<&mut Block>,
        _: &Scratch,
    ) -> Result<()> {
        // Blocks are swept only in place.
        if self.colours.iter().any(|colour| colour.blocks.is_some()) {
            match std::mem::replace(&mut start, Start::InPlace) {
                Start::Zero => x.copy_from(None),
                Start::At(old) => x.copy_from(Some(old)),
                Start::InPlace => {}
            }
        }
        self.sweep(self.colours.iter(), start, rhs, x.storage(), noise);
        if self.repeats_red {
            self.sweep(self.colours.iter().take(1), Start::InPlace, rhs, x.storage(), noise.child(0));
        }
        if let Some(coarse) = coarse_rhs {
            if let Some(rhs) = rhs {
                self.transfer().restriction.apply(rhs, coarse);
            }
            self.transfer().of_product.run(x.storage(), rhs.is_some(), coarse.storage_mut());
        }
        Ok(())
    }

    fn backward(&self, correction: Option<&Block>, rhs: Option<&Block>, x: &mut Block, noise: Noise) {
        if let Some(correction) = correction {
            self.transfer().interpolation.run(correction.storage(), true, x.storage_mut());
        }
        if self.repeats_red {
            self.sweep(self.colours.iter().take(1), Start::InPlace, rhs, x.storage(), noise.child(0));
        }
        self.sweep(self.colours.iter().rev(), Start::InPlace, rhs, x.storage(), noise);
    }
}
