//! Where the factor's entries lie: dense panels, their rows, and which panels update which.

use std::ops::Range;

use super::dense::TILE_ROWS;
use super::fronts::Front;
use super::graph::{Graph, Lists, NONE, positions};
use super::schedule::Schedule;
use crate::Result;
use crate::runtime::{Pool, Shared, Watch, memory, tasks};

/// The most columns in a panel: a square block of them stays in the second-level cache.
pub const PANEL_WIDTH: usize = 144;

/// Panels that one thread takes at a time in a cheap loop.
const CHUNK_PANELS: usize = 2048;

/// Columns `first..first + width` of L, stored by rows. Its first `width` rows are its own columns.
#[derive(Clone, Copy)]
pub struct Panel {
    first: u32,
    width: u32,
    height: u32,
    first_row: usize,
    first_value: usize,
}

impl Panel {
    #[inline(always)]
    pub fn columns(&self) -> Range<usize> {
        self.first as usize..self.first as usize + self.width()
    }

    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width as usize
    }

    #[inline(always)]
    pub fn height(&self) -> usize {
        self.height as usize
    }

    /// Where the values of some of its rows lie.
    #[inline(always)]
    pub fn values(&self, rows: Range<usize>) -> Range<usize> {
        self.first_value + rows.start * self.width()..self.first_value + rows.end * self.width()
    }

    /// The diagonal of its square in `values`.
    pub fn diagonal<'a>(&self, values: &'a [f64]) -> impl Iterator<Item = f64> + use<'a> {
        values[self.values(0..self.width())].iter().step_by(self.width() + 1).copied()
    }

    /// Into how many parts of about `most` rows the rows below its square fall.
    #[inline(always)]
    pub fn parts(&self, most: usize) -> usize {
        (self.height() - self.width()).div_ceil(most)
    }

    /// The rows of one of those parts. They are about equal, and whole tiles but for the last.
    #[inline(always)]
    pub fn part(&self, most: usize, index: usize) -> Range<usize> {
        let (below, parts) = (self.height() - self.width(), self.parts(most));
        let edge = |index: usize| self.width() + (below * index / parts).next_multiple_of(TILE_ROWS).min(below);
        edge(index)..edge(index + 1)
    }
}

/// Rows `start..end` of panel `source` are columns of the panel in whose list this stands.
#[derive(Clone, Copy, Default)]
pub struct Update {
    pub source: u32,
    pub start: u32,
    pub end: u32,
}

impl Update {
    #[inline(always)]
    pub fn rows(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// The structure of a factor.
pub struct Layout {
    pub panels: Vec<Panel>,
    /// For each panel, the panels with rows among its columns, in increasing order.
    pub updates: Lists<Update>,
    /// Tasks, as runs of panels.
    pub schedule: Schedule,
    /// The values stored in all panels.
    pub stored: usize,
    rows: Vec<u32>,
    panel_of: Vec<u32>,
}

/// The (columns to its left, width) of each panel of a front.
fn split(front: &Front) -> impl Iterator<Item = (u32, u32)> + use<> {
    let width = front.width;
    (0..width).step_by(PANEL_WIDTH).map(move |skip| (skip, (width - skip).min(PANEL_WIDTH as u32)))
}

/// The bytes of the values that these fronts store.
pub fn value_bytes(fronts: &[Front]) -> f64 {
    let values =
        |front| split(front).map(|(skip, width)| f64::from(width) * f64::from(front.height - skip)).sum::<f64>();
    8.0 * fronts.iter().map(values).sum::<f64>()
}

impl Layout {
    /// Lays out `fronts`, whose columns eliminate the nodes `order` of `graph`.
    pub fn new(graph: &Graph, order: &[u32], fronts: &[Front], watch: &Watch) -> Result<Self> {
        let (mut panels, mut panel_of) =
            (memory::reserved(fronts.len() + order.len() / PANEL_WIDTH), memory::reserved(order.len()));
        let (mut row_starts, mut stored) = (memory::zeroed(fronts.len() + 1), 0);
        for (index, front) in fronts.iter().enumerate() {
            for (skip, width) in split(front) {
                let (first, height, first_row) =
                    (front.first + skip, front.height - skip, row_starts[index] + skip as usize);
                panel_of.extend(std::iter::repeat_n(panels.len() as u32, width as usize));
                panels.push(Panel { first, width, height, first_row, first_value: stored });
                stored += width as usize * height as usize;
            }
            row_starts[index + 1] = row_starts[index] + front.height as usize;
        }
        let mut schedule = Schedule::new(fronts);
        let position = positions(order);
        let columns = |column: u32| {
            graph.look_ahead(&order[column as usize..]);
            graph.neighbours(order[column as usize]).iter().map(|&node| position[node as usize])
        };
        let rows = front_rows(fronts, &row_starts, &schedule, columns, watch)?;
        let first_panel =
            |front: usize| fronts.get(front).map_or(panels.len(), |front| panel_of[front.first as usize] as usize);
        schedule.stages.iter_mut().flatten().for_each(|task| *task = first_panel(task.start)..first_panel(task.end));
        let updates = list_updates(&panels, &panel_of, &rows);
        Ok(Self { panels, updates, schedule, stored, rows, panel_of })
    }

    /// The panel that holds a column.
    #[inline(always)]
    pub fn panel_of(&self, column: u32) -> &Panel {
        &self.panels[self.panel_of[column as usize] as usize]
    }

    /// Roughly the arithmetic that some panels cause, as a measure of progress.
    pub fn flops(&self, panels: Range<usize>) -> u64 {
        let flops = |panel: &Panel| u64::from(panel.width) * u64::from(panel.height - panel.width / 2).pow(2);
        self.panels[panels].iter().map(flops).fold(0, u64::saturating_add)
    }

    /// The rows of a panel, in increasing order.
    #[inline(always)]
    pub fn rows(&self, panel: &Panel) -> &[u32] {
        &self.rows[panel.first_row..][..panel.height()]
    }
}

/// The rows of each front: its columns, then the later rows of A's columns and of its children.
fn front_rows<I: Iterator<Item = u32>>(
    fronts: &[Front],
    starts: &[usize],
    schedule: &Schedule,
    rows_of_a: impl Fn(u32) -> I + Sync,
    watch: &Watch,
) -> Result<Vec<u32>> {
    let n = fronts.last().map_or(0, |last| last.first + last.width) as usize;
    let tallest = fronts.iter().map(|front| front.height as usize).max().unwrap_or(0);
    let links = (0..).zip(fronts).filter(|(_, front)| front.parent != NONE).map(|(child, front)| (front.parent, child));
    let children = Lists::<u32>::collect(fronts.len(), links);
    let mut rows = memory::zeroed(starts[fronts.len()]);
    let (shared, pool) = (Shared::new(&mut rows), Pool::new(|| (memory::zeroed(n), vec![0; tallest + 1])));
    schedule.try_upwards(|task| {
        pool.lend(|(seen_by, found): &mut (Vec<u32>, Vec<u32>)| {
            for index in task {
                let Front { first, width, .. } = fronts[index];
                let (end, mut count) = (first + width, 0);
                let mut note = |row: u32| {
                    found[count] = row;
                    count += usize::from((row >= end) & (std::mem::replace(&mut seen_by[row as usize], end) != end));
                };
                for child in children.get(index).iter().map(|&child| child as usize) {
                    // SAFETY: the schedule finishes a child before it starts the parent.
                    let below = unsafe { shared.read(starts[child] + fronts[child].width as usize..starts[child + 1]) };
                    below.iter().copied().for_each(&mut note);
                }
                (first..end).for_each(|column| rows_of_a(column).for_each(&mut note));
                // SAFETY: a front belongs to one task, and its parent has not started.
                let (own, below) =
                    unsafe { shared.write(starts[index]..starts[index + 1]) }.split_at_mut(width as usize);
                own.iter_mut().zip(first..).for_each(|(slot, column)| *slot = column);
                below.copy_from_slice(&found[..count]);
                below.sort_unstable();
            }
        });
        watch.check()
    })?;
    Ok(rows)
}

fn list_updates(panels: &[Panel], panel_of: &[u32], rows: &[u32]) -> Lists<Update> {
    let found = tasks::map((0..panels.len().div_ceil(CHUNK_PANELS)).collect(), |chunk| {
        let mut found = Vec::with_capacity(4 * panels.len().min(CHUNK_PANELS));
        for (source, panel) in panels.iter().enumerate().skip(chunk * CHUNK_PANELS).take(CHUNK_PANELS) {
            let (rows, mut start) = (&rows[panel.first_row..][..panel.height()], panel.width());
            while let Some(&row) = rows.get(start) {
                let target = panel_of[row as usize];
                let limit = panels[target as usize].columns().end as u32;
                let end = start + rows[start..].iter().take_while(|&&row| row < limit).count();
                found.push((target, Update { source: source as u32, start: start as u32, end: end as u32 }));
                start = end;
            }
        }
        found
    });
    Lists::collect(panels.len(), found.iter().flatten().copied())
}
