//! The noisy SOR sweep of one tile:
//!
//! ```text
//! x' = (1 − ω) x + ω D⁻¹(b − L x' − Lᵀx) + √(ω(2 − ω)) D^(−½) z
//! ```

use std::cell::RefCell;
use std::ops::Range;

use super::diagonal_blocks::DiagonalBlocks;
use super::lanes::{Lanes, RowKernel, Rows};
use super::level::HostLevel;
use crate::noise::Noise;
use crate::runtime::simd::InstructionSet;

/// Normals made at a time, few enough to stay in the first-level cache.
const NORMALS: usize = 512;

/// The blocks of one pass. Each has the level's rows and the width at which the kernels are run.
///
/// A kernel writes only its tile's rows and loads only those and their neighbours, which the
/// colouring keeps other threads from writing.
pub(super) struct Pass<'a> {
    /// The values before the sweep, which may be `x` itself, or none for zero.
    pub old: Option<Rows<'a>>,
    pub rhs: Option<Rows<'a>>,
    pub x: Rows<'a>,
    /// Where a forward sweep leaves b − L x'.
    pub partial: Option<Rows<'a>>,
    pub noise: Noise<'a>,
}

impl Pass<'_> {
    /// # Safety
    /// `row` is in the caller's tile.
    #[inline(always)]
    pub unsafe fn rhs<const W: usize, const FMA: bool>(&self, row: usize) -> Lanes<W, FMA> {
        match self.rhs {
            // SAFETY: see `Pass`.
            Some(rhs) => unsafe { rhs.load(row) },
            None => Lanes::ZERO,
        }
    }

    /// One row of b − L x' − Lᵀx, with L and Lᵀ changing places in a backward sweep.
    ///
    /// # Safety
    /// `row` is in the caller's tile.
    #[inline(always)]
    unsafe fn pull<const W: usize, const FMA: bool, const BACKWARD: bool>(
        &self,
        level: &HostLevel,
        row: usize,
    ) -> Lanes<W, FMA> {
        // SAFETY: see `Pass`.
        unsafe {
            let b = self.rhs(row);
            if BACKWARD {
                return b.plus_row::<-1, false>(&level.earlier, row, self.x).plus_row::<-1, true>(
                    &level.later,
                    row,
                    self.x,
                );
            }
            let known = b.plus_row::<-1, false>(&level.earlier, row, self.x);
            if let Some(partial) = self.partial {
                partial.store(row, known);
            }
            match self.old {
                Some(old) => known.plus(Lanes::ZERO.plus_row::<-1, false>(&level.later, row, old)),
                None => known,
            }
        }
    }

    /// (1 − ω) x at one row.
    ///
    /// # Safety
    /// `row` is in the caller's tile.
    #[inline(always)]
    unsafe fn kept<const W: usize, const FMA: bool>(&self, omega: f64, row: usize) -> Lanes<W, FMA> {
        match self.old {
            // SAFETY: see `Pass`.
            Some(old) => unsafe { old.load(row) }.scaled(1.0 - omega),
            None => Lanes::ZERO,
        }
    }
}

pub(super) struct PointSweep<'a, const BACKWARD: bool> {
    pub level: &'a HostLevel,
    pub pass: &'a Pass<'a>,
    pub rows: Range<usize>,
    pub simd: InstructionSet,
}

impl<const BACKWARD: bool> RowKernel for PointSweep<'_, BACKWARD> {
    type Output = ();

    #[inline(always)]
    fn run<const W: usize, const FMA: bool>(self) {
        let Self { level, pass, rows, simd } = self;
        let (omega, pass) = (level.omega, Pass { ..*pass });
        let noise = pass.noise.scaled(2.0 - omega);
        let (mut normals, mut steps, mut deviations) = ([0.0; NORMALS], [0.0; NORMALS], [0.0; NORMALS]);
        let strips = rows.start / (NORMALS / W)..rows.end.div_ceil(NORMALS / W);
        for k in 0..strips.len() {
            let strip = if BACKWARD { strips.end - 1 - k } else { strips.start + k };
            let first = rows.start.max(strip * (NORMALS / W));
            let diagonal = &level.diagonal[first..rows.end.min((strip + 1) * (NORMALS / W))];
            let (count, noisy) = (diagonal.len().min(NORMALS / W), !noise.is_off());
            for at in 0..count {
                steps[at] = omega / diagonal[at];
            }
            if noisy {
                noise.fill(simd, first, W, &mut normals[..count * W]);
                for at in 0..count {
                    deviations[at] = steps[at].sqrt();
                }
            }
            for k in 0..count {
                let at = if BACKWARD { count - 1 - k } else { k };
                // SAFETY: the row is in this tile.
                unsafe {
                    let mut value = pass.kept::<W, FMA>(omega, first + at);
                    if noisy {
                        value = value.plus_scaled(deviations[at], Lanes::read(&normals, at));
                    }
                    let pull = pass.pull::<W, FMA, BACKWARD>(level, first + at);
                    pass.x.store(first + at, value.plus_scaled(steps[at], pull));
                }
            }
        }
    }
}

pub(super) struct BlockSweep<'a, const BACKWARD: bool> {
    pub level: &'a HostLevel,
    pub blocks: &'a DiagonalBlocks,
    pub pass: &'a Pass<'a>,
    pub rows: Range<usize>,
    pub simd: InstructionSet,
}

impl<const BACKWARD: bool> RowKernel for BlockSweep<'_, BACKWARD> {
    type Output = ();

    #[inline(always)]
    fn run<const W: usize, const FMA: bool>(self) {
        thread_local! {
            /// Room for the normals and the solve of a block, which can be of any size.
            static ROOM: RefCell<Vec<f64>> = const { RefCell::new(Vec::new()) };
        }
        let Self { level, blocks, pass, mut rows, simd } = self;
        let (omega, pass) = (level.omega, Pass { ..*pass });
        let noise = pass.noise.scaled(omega * (2.0 - omega));
        let (mut room, capacity) = (ROOM.take(), blocks.largest * W + NORMALS);
        room.resize(room.len().max(2 * capacity), 0.0);
        let (normals, work) = room.split_at_mut(capacity);
        let mut drawn = 0..0;
        while !rows.is_empty() {
            let block = blocks.containing(if BACKWARD { rows.end - 1 } else { rows.start });
            if !noise.is_off() && (block.start < drawn.start || block.end > drawn.end) {
                let count = rows.len().min(block.len().next_multiple_of(NORMALS / W));
                drawn = if BACKWARD { rows.end - count..rows.end } else { rows.start..rows.start + count };
                noise.fill(simd, drawn.start, W, &mut normals[..count * W]);
            }
            for row in block.clone() {
                // SAFETY: a tile holds whole blocks.
                let pull = unsafe { pass.pull::<W, FMA, BACKWARD>(level, row) };
                blocks.eliminate(row, block.start, pull.scaled(omega), work);
            }
            if !noise.is_off() {
                for (at, row) in block.clone().enumerate() {
                    Lanes::<W, FMA>::read(work, at).plus(Lanes::read(normals, row - drawn.start)).write(work, at);
                }
            }
            for row in block.clone().rev() {
                let change = blocks.substitute::<W, FMA>(row, block.start, work);
                // SAFETY: a tile holds whole blocks.
                unsafe { pass.x.store(row, change.plus(pass.kept(omega, row))) };
            }
            rows = if BACKWARD { rows.start..block.start } else { block.end..rows.end };
        }
        ROOM.set(room);
    }
}
