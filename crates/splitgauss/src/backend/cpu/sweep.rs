//! The noisy SOR sweep of one tile:
//!
//! ```text
//! x' = (1 − ω) x + ω D⁻¹(b − L x' − Lᵀx) + √(ω(2 − ω)) D^(−½) z
//! ```

use std::cell::RefCell;
use std::ops::Range;

use super::diagonal_blocks::DiagonalBlocks;
use super::lanes::{Entries, Lanes, RowKernel, Rows};
use super::level::HostLevel;
use crate::noise::Noise;
use crate::runtime::simd::InstructionSet;

/// Normals made at a time, few enough to stay in the first-level cache.
const NORMALS: usize = 512;

/// The blocks of one pass. Each has the level's rows and the width at which the kernels are run.
///
/// A kernel writes only its tile's rows and loads only those and their neighbours, which the
/// colouring keeps other threads from writing.
#[derive(Clone, Copy)]
pub(super) struct Pass<'a> {
    pub earlier: Entries<'a>,
    pub later: Entries<'a>,
    /// The values before the sweep, which may be `x` itself, or none for zero.
    pub old: Option<Rows<'a>>,
    pub rhs: Option<Rows<'a>>,
    pub x: Rows<'a>,
    /// Where a forward sweep leaves L x' − b.
    pub partial: Option<Rows<'a>>,
    pub noise: Noise<'a>,
}

impl Pass<'_> {
    /// Whether a forward sweep solves (D/ω + L) x = b, so that Lx − b is known without L.
    #[inline(always)]
    pub fn is_plain_solve(&self) -> bool {
        self.old.is_none() && self.noise.is_off()
    }

    /// One row of Lx − b.
    ///
    /// # Safety
    /// `row` is in the caller's tile.
    #[inline(always)]
    pub unsafe fn earlier_part<const W: usize, const FMA: bool, const REVERSED: bool>(
        &self,
        row: usize,
    ) -> Lanes<W, FMA> {
        // SAFETY: see `Pass`.
        unsafe {
            let start = match self.rhs {
                Some(rhs) => rhs.load(row).scaled(-1.0),
                None => Lanes::ZERO,
            };
            start.plus_row::<REVERSED>(self.earlier, row, self.x)
        }
    }

    /// One row of L x' + Lᵀx − b, with L and Lᵀ changing places in a backward sweep.
    ///
    /// # Safety
    /// `row` is in the caller's tile.
    #[inline(always)]
    unsafe fn excess<const W: usize, const FMA: bool, const BACKWARD: bool>(&self, row: usize) -> Lanes<W, FMA> {
        // SAFETY: see `Pass`.
        unsafe {
            let known = self.earlier_part::<W, FMA, BACKWARD>(row);
            if BACKWARD {
                return known.plus_row::<true>(self.later, row, self.x);
            }
            if let Some(partial) = self.partial {
                partial.store(row, known);
            }
            match self.old {
                Some(old) => known.plus(Lanes::ZERO.plus_row::<false>(self.later, row, old)),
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
        // Each of these is compiled apart, so that its loop tests nothing.
        match (self.pass.noise.is_off(), BACKWARD || self.pass.old.is_some()) {
            (true, false) => self.sweep::<W, FMA, false, false>(),
            (true, true) => self.sweep::<W, FMA, false, true>(),
            (false, false) => self.sweep::<W, FMA, true, false>(),
            (false, true) => self.sweep::<W, FMA, true, true>(),
        }
    }
}

impl<const BACKWARD: bool> PointSweep<'_, BACKWARD> {
    #[inline(always)]
    fn sweep<const W: usize, const FMA: bool, const NOISY: bool, const WARM: bool>(self) {
        let Self { level, pass, rows, simd } = self;
        let old = if BACKWARD { Some(pass.x) } else { WARM.then_some(pass.old.unwrap_or(pass.x)) };
        let (omega, diagonal, pass) = (level.omega, &level.diagonal[..], Pass { old, ..*pass });
        let (noise, mut normals) = (pass.noise.scaled(2.0 - omega), [0.0; NORMALS]);
        let strips = rows.start / (NORMALS / W)..rows.end.div_ceil(NORMALS / W);
        for k in 0..strips.len() {
            let strip = if BACKWARD { strips.end - 1 - k } else { strips.start + k };
            let first = rows.start.max(strip * (NORMALS / W));
            let diagonal = &diagonal[first..rows.end.min((strip + 1) * (NORMALS / W))];
            let count = diagonal.len().min(NORMALS / W);
            if NOISY {
                noise.fill(simd, first, W, &mut normals[..count * W]);
            }
            for k in 0..count {
                let at = if BACKWARD { count - 1 - k } else { k };
                let step = omega / diagonal[at];
                // SAFETY: the row is in this tile.
                unsafe {
                    let mut value = pass.kept::<W, FMA>(omega, first + at);
                    if NOISY {
                        value = value.plus_scaled(step.sqrt(), Lanes::read(&normals, at));
                    }
                    pass.x.store(first + at, value.plus_scaled(-step, pass.excess::<W, FMA, BACKWARD>(first + at)));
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
        let (omega, pass) = (level.omega, *pass);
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
            for k in 0..block.len() {
                let at = if BACKWARD { block.len() - 1 - k } else { k };
                // SAFETY: a tile holds whole blocks.
                unsafe {
                    if block.len() > 1 {
                        pass.earlier.prefetch_along_lines::<W, BACKWARD>(block.start + at, pass.x);
                        if let Some(old) = pass.old {
                            pass.later.prefetch_along_lines::<W, BACKWARD>(block.start + at, old);
                        }
                    }
                    pass.excess::<W, FMA, BACKWARD>(block.start + at).scaled(-omega).write(work, at);
                }
            }
            for row in block.clone() {
                blocks.eliminate::<W, FMA>(row, block.start, work);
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
