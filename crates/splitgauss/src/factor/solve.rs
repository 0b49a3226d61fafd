//! Triangular solves on blocks of right-hand sides, in place and with no scratch memory.
//!
//! Each entry is reduced by one product at a time in a fixed order, so a column's bits depend
//! neither on the block's width nor on how the work is split.

use std::array::from_fn;
use std::ops::Range;

use super::Factor;
use super::dense::{LANES, TILE_ROWS, subtract_products};
use super::layout::{Layout, Panel};
use crate::runtime::simd::{Kernel, mul_add, prefetch};
use crate::runtime::{Shared, tasks};

/// The most rows of a panel that tiles pass over together, so that they stay in the first-level cache.
const CACHED_ROWS: usize = 64;
/// How many values ahead of its use the factor is fetched.
const FETCH_AHEAD: usize = 1024;
/// A path has at most this many legs, each a multiple of `LEG_PANELS` long.
const MOST_LEGS: usize = 8;
const LEG_PANELS: usize = 4;
/// A leg is shared between threads in up to this many pieces.
const LEG_PIECES: usize = 64;

impl Factor {
    /// Replaces `x` by L⁻¹x. It holds a row of `width` values for each row of the factor, in the factor's order.
    ///
    /// # Panics
    /// If `width` is not 1, 2, 4, 8, 16 or 32, or `x` has the wrong length.
    pub fn solve_lower(&self, x: &mut [f64], width: usize) {
        let (block, layout) = (self.share(x, width), self.symbolic().fitted_layout());
        for (stage, tasks) in layout.schedule.stages.iter().enumerate() {
            tasks::for_each(0..tasks.len(), &|task| {
                let task = &tasks[task];
                if stage == 0 {
                    return self.pass(block, width, Pass::Forward, task.clone(), task);
                }
                for leg in legs(task) {
                    in_pieces(&leg, |panels| self.pass(block, width, Pass::Collect, panels, &leg));
                    self.pass(block, width, Pass::Forward, leg.clone(), &leg);
                }
            });
        }
    }

    /// Replaces `x` by L⁻ᵀx, with `x` as in [`Factor::solve_lower`]. This turns white noise into draws.
    ///
    /// # Panics
    /// If `width` is not 1, 2, 4, 8, 16 or 32, or `x` has the wrong length.
    pub fn solve_transpose(&self, x: &mut [f64], width: usize) {
        let (block, layout) = (self.share(x, width), self.symbolic().fitted_layout());
        for (stage, tasks) in layout.schedule.stages.iter().enumerate().rev() {
            tasks::for_each(0..tasks.len(), &|task| {
                let task = &tasks[task];
                if stage == 0 {
                    return self.pass(block, width, Pass::Backward, task.clone(), task);
                }
                for leg in legs(task).rev() {
                    in_pieces(&leg, |panels| self.pass(block, width, Pass::Receive, panels, &leg));
                    self.pass(block, width, Pass::BackwardWithin, leg.clone(), &leg);
                }
            });
        }
    }

    fn share<'a>(&self, x: &'a mut [f64], width: usize) -> Shared<'a, f64> {
        assert!(width.is_power_of_two() && width <= 32, "a block cannot be {width} columns wide");
        assert_eq!(x.len(), self.symbolic().order().len() * width, "the block has the wrong length");
        Shared::new(x)
    }

    fn pass(&self, x: Shared<f64>, width: usize, pass: Pass, panels: Range<usize>, task: &Range<usize>) {
        macro_rules! run {
            ($width:literal, $lanes:literal) => {
                self.instructions.run(Sweep::<$width, $lanes> {
                    layout: self.symbolic().fitted_layout(),
                    values: &self.values,
                    x: x.as_ptr().cast(),
                    pass,
                    panels,
                    task: task.clone(),
                })
            };
        }
        match width {
            1 => run!(1, 1),
            2 => run!(2, 2),
            4 => run!(4, 4),
            8 => run!(8, 8),
            16 => run!(16, 8),
            _ => run!(32, 8),
        }
    }
}

/// Cuts a path into legs, each taken as a task, since only a task's own diagonal block is left to one thread.
fn legs(path: &Range<usize>) -> impl DoubleEndedIterator<Item = Range<usize>> {
    let (length, end) = (path.len().div_ceil(MOST_LEGS).next_multiple_of(LEG_PANELS), path.end);
    path.clone().step_by(length).map(move |start| start..end.min(start + length))
}

fn in_pieces(task: &Range<usize>, run: impl Fn(Range<usize>) + Sync) {
    let pieces = task.len().min(LEG_PIECES);
    let edge = |piece: usize| task.start + task.len() * piece / pieces;
    tasks::for_each(0..pieces, &|piece| run(edge(piece)..edge(piece + 1)));
}

/// Every pass writes only to the rows of x that are its panels' columns, and reads beside them only finished rows.
#[derive(Clone, Copy)]
enum Pass {
    /// Applies the updates that come from before the task.
    Collect,
    /// Solves with the task's own diagonal block of L.
    Forward,
    /// Applies the transposes of the rows that lie past the task.
    Receive,
    /// Solves with the transpose of the task's own diagonal block.
    BackwardWithin,
    /// `Receive` and `BackwardWithin` in one stream through memory.
    Backward,
}

/// A pass over some of a task's panels, on rows of `W` values that tiles take `C` at a time.
struct Sweep<'a, const W: usize, const C: usize> {
    layout: &'a Layout,
    values: &'a [f64],
    x: *mut [f64; W],
    pass: Pass,
    panels: Range<usize>,
    task: Range<usize>,
}

impl<const W: usize, const C: usize> Kernel for Sweep<'_, W, C> {
    type Output = ();

    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let (layout, panels) = (self.layout, &self.layout.panels[self.panels.clone()]);
        let end = layout.panels[self.task.end - 1].columns().end as u32;
        let within = |panel: &Panel| match layout.rows(panel) {
            [.., last] if *last < end => panel.height(),
            rows => rows.partition_point(|&row| row < end),
        };
        match self.pass {
            Pass::Collect => {
                for index in self.panels.clone() {
                    let updates = layout.updates.get(index);
                    for (at, update) in updates.iter().enumerate() {
                        if update.source as usize >= self.task.start {
                            break;
                        }
                        if let Some(ahead) = updates.get(at + 3) {
                            let source = &layout.panels[ahead.source as usize];
                            let values = source.values(ahead.rows());
                            self.fetch(values.start, values.len().min(FETCH_AHEAD));
                            prefetch::<false>(&layout.rows(source)[ahead.start as usize]);
                            prefetch::<false>(self.x.wrapping_add(source.columns().start));
                        }
                        let source = &layout.panels[update.source as usize];
                        self.push::<FMA>(
                            source,
                            update.rows(),
                            source.width(),
                            update.rows().len() * source.width() > FETCH_AHEAD,
                        );
                    }
                }
            }
            Pass::Forward => {
                for panel in panels {
                    self.forward_square::<FMA>(panel);
                    self.push::<FMA>(panel, panel.width()..within(panel), panel.width(), true);
                }
            }
            Pass::Receive | Pass::BackwardWithin | Pass::Backward => {
                for panel in panels.iter().rev() {
                    let rows = match self.pass {
                        Pass::Receive => within(panel)..panel.height(),
                        Pass::BackwardWithin => panel.width()..within(panel),
                        _ => panel.width()..panel.height(),
                    };
                    self.backward_rows::<FMA>(panel, rows);
                    if !matches!(self.pass, Pass::Receive) {
                        self.backward_square::<FMA>(panel);
                    }
                }
            }
        }
    }
}

impl<const W: usize, const C: usize> Sweep<'_, W, C> {
    /// The columns of L in a tile of the transposed solve. Narrow blocks put them across the vector lanes.
    const GROUP: usize = if W < LANES { LANES } else { TILE_ROWS };

    #[inline(always)]
    fn fetch(&self, start: usize, count: usize) {
        for line in 0..count.div_ceil(LANES) {
            prefetch::<false>(self.values.as_ptr().wrapping_add(start).wrapping_add(line * LANES));
        }
    }

    /// `C` values of a row of x, from `lane` on.
    #[inline(always)]
    fn load(&self, row: usize, lane: usize) -> [f64; C] {
        // SAFETY: rows come from the layout, x has as many as the factor, and no other pass writes this one.
        unsafe { self.x.add(row).cast::<f64>().add(lane).cast::<[f64; C]>().read() }
    }

    #[inline(always)]
    fn store(&self, row: usize, lane: usize, values: [f64; C]) {
        // SAFETY: as for `load`, and no other pass reads the rows that this one writes.
        unsafe { self.x.add(row).cast::<f64>().add(lane).cast::<[f64; C]>().write(values) }
    }

    #[inline(always)]
    fn value(&self, at: usize) -> f64 {
        // SAFETY: tiles read inside a panel or less than `LANES` past it, and the values are padded by that much.
        unsafe { *self.values.get_unchecked(at) }
    }

    /// Finishes row `row` of x from the finished rows `others`, where `entry` gives the multiplier of each.
    #[inline(always)]
    fn finish<const FMA: bool>(
        &self,
        row: usize,
        others: impl Iterator<Item = usize> + Clone,
        entry: impl Fn(usize) -> f64,
    ) {
        for lane in (0..W).step_by(C) {
            let mut sum = self.load(row, lane);
            for other in others.clone() {
                let (multiplier, known) = (entry(other), self.load(other, lane));
                sum = from_fn(|c| mul_add::<FMA>(-multiplier, known[c], sum[c]));
            }
            let reciprocal = entry(row);
            self.store(row, lane, from_fn(|c| sum[c] * reciprocal));
        }
    }

    /// Subtracts from the rows `part` of x what the first `depth` columns of the panel contribute.
    #[inline(always)]
    fn push<const FMA: bool>(&self, panel: &Panel, part: Range<usize>, depth: usize, streams: bool) {
        let mut top = part.start;
        while top < part.end {
            let count = match part.end - top {
                TILE_ROWS.. => self.push_tile::<FMA, TILE_ROWS>(panel, top, depth),
                4.. => self.push_tile::<FMA, 4>(panel, top, depth),
                2.. => self.push_tile::<FMA, 2>(panel, top, depth),
                _ => self.push_tile::<FMA, 1>(panel, top, depth),
            };
            if streams {
                self.fetch(panel.values(top..top).start + FETCH_AHEAD, count * panel.width());
            }
            top += count;
        }
    }

    #[inline(always)]
    fn push_tile<const FMA: bool, const R: usize>(&self, panel: &Panel, top: usize, depth: usize) -> usize {
        let (first, width, start) = (panel.columns().start, panel.width(), panel.values(top..top).start);
        let rows = &self.layout.rows(panel)[top..][..R];
        for lane in (0..W).step_by(C) {
            let tile = subtract_products::<FMA, R, C>(
                from_fn(|r| self.load(rows[r] as usize, lane)),
                depth,
                #[inline(always)]
                |p| (from_fn(|r| self.value(start + r * width + p)), self.load(first + p, lane)),
            );
            for r in 0..R {
                self.store(rows[r] as usize, lane, tile[r]);
            }
        }
        R
    }

    #[inline(always)]
    fn forward_square<const FMA: bool>(&self, panel: &Panel) {
        let (first, width) = (panel.columns().start, panel.width());
        self.fetch(panel.values(0..0).start + FETCH_AHEAD, width * width.min(TILE_ROWS));
        for top in (0..width).step_by(TILE_ROWS) {
            let group = top..(top + TILE_ROWS).min(width);
            if top > 0 {
                self.push::<FMA>(panel, group.clone(), top, true);
            }
            for i in group {
                let start = panel.values(i..i).start;
                self.finish::<FMA>(first + i, first + top..first + i, |other| self.value(start + other - first));
            }
        }
    }

    /// Subtracts from the panel's rows of x what the transposes of its rows `part` contribute.
    #[inline(always)]
    fn backward_rows<const FMA: bool>(&self, panel: &Panel, part: Range<usize>) {
        let width = panel.width();
        // A narrow block is bound by memory, which streams best a few whole rows at a time.
        let step = if W < LANES { CACHED_ROWS.min(4 * CACHED_ROWS / width.div_ceil(LANES)) } else { CACHED_ROWS };
        let mut bottom = part.end;
        while bottom > part.start {
            let top = bottom.saturating_sub(step).max(part.start);
            let mut ahead = panel.values(bottom..bottom).start.wrapping_sub(FETCH_AHEAD.max((bottom - top) * width));
            for left in (0..width).step_by(Self::GROUP) {
                self.pull::<FMA>(panel, top..bottom, left, ahead);
                ahead = ahead.wrapping_sub((bottom - top) * LANES);
            }
            bottom = top;
        }
    }

    #[inline(always)]
    fn backward_square<const FMA: bool>(&self, panel: &Panel) {
        let (first, width, start) = (panel.columns().start, panel.width(), panel.values(0..0).start);
        self.fetch(start.wrapping_sub(FETCH_AHEAD), (width * width).min(FETCH_AHEAD));
        for group in (0..width.div_ceil(Self::GROUP)).rev() {
            let (left, right) = (group * Self::GROUP, ((group + 1) * Self::GROUP).min(width));
            if right < width {
                self.pull::<FMA>(panel, right..width, left, start + left * width);
            }
            for j in (left..right).rev() {
                let entry = |other: usize| self.value(start + (other - first) * width + j);
                self.finish::<FMA>(first + j, (first + j + 1..first + right).rev(), entry);
            }
        }
    }

    /// One group of columns of [`Self::backward_rows`], which meanwhile fetches a line for each row, down from `ahead`.
    #[inline(always)]
    fn pull<const FMA: bool>(&self, panel: &Panel, part: Range<usize>, left: usize, ahead: usize) {
        let (width, first) = (panel.width(), panel.columns().start + left);
        let (rows, last) = (&self.layout.rows(panel)[part.clone()], panel.values(part).end - width + left);
        let (count, depth) = ((width - left).min(Self::GROUP), rows.len());
        let known = |p: usize, lane: usize| {
            prefetch::<false>(self.values.as_ptr().wrapping_add(ahead).wrapping_sub(p * LANES));
            self.load(rows[depth - 1 - p] as usize, lane)
        };
        if W < LANES {
            let start: [[f64; C]; LANES] = from_fn(|j| self.load(first + j.min(count - 1), 0));
            let tile = std::hint::black_box(subtract_products::<FMA, C, LANES>(
                from_fn(|c| from_fn(|j| start[j][c])),
                depth,
                #[inline(always)]
                |p| (known(p, 0), from_fn(|j| self.value(last - p * width + j))),
            ));
            (0..count).for_each(|j| self.store(first + j, 0, from_fn(|c| tile[c][j])));
        } else {
            match count {
                1..=2 => self.pull_wide::<FMA, 2>(first..first + count, depth, last, width, known),
                3..=4 => self.pull_wide::<FMA, 4>(first..first + count, depth, last, width, known),
                _ => self.pull_wide::<FMA, TILE_ROWS>(first..first + count, depth, last, width, known),
            }
        }
    }

    /// Reduces the rows `targets` of x by `depth` rows of L, which start at value `last` and go back by `stride`.
    #[inline(always)]
    fn pull_wide<const FMA: bool, const R: usize>(
        &self,
        targets: Range<usize>,
        depth: usize,
        last: usize,
        stride: usize,
        known: impl Fn(usize, usize) -> [f64; C],
    ) {
        let target = |j: usize| (targets.start + j).min(targets.end - 1);
        for lane in (0..W).step_by(C) {
            let tile = std::hint::black_box(subtract_products::<FMA, R, C>(
                from_fn(|j| self.load(target(j), lane)),
                depth,
                #[inline(always)]
                |p| {
                    // Loaded last, the multipliers go straight to their broadcasts and need no registers.
                    let known = known(p, lane);
                    (from_fn(|j| self.value(last - p * stride + j)), known)
                },
            ));
            // A spare row of the tile lands on the last target, which is then stored over it.
            for j in (0..R).rev() {
                self.store(target(j), lane, tile[j]);
            }
        }
    }
}
