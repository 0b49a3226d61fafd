//! Cache-sized runs of rows, coloured so that threads never sweep neighbours at once.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::{Order, Symmetric};
use crate::runtime::{memory, tasks};

/// Entries in a tile: enough to be worth a task, and few enough to stay in cache between two passes.
const TILE_ENTRIES: Range<usize> = 1 << 15..1 << 18;
/// How many tiles to cut where their size allows.
const TILES_WANTED: usize = 32;
const MOST_TILES: usize = 4096;

/// A sweep gives the result of taking the colours in turn, though a tile waits only for its own neighbours.
///
/// The tiling depends on the pattern alone, so a sweep gives the same bits on any number of threads.
#[derive(Clone, Debug)]
pub struct Tiling {
    bounds: Vec<usize>,
    colours: Vec<Vec<usize>>,
    /// The tiles, colour by colour.
    sequence: Vec<usize>,
    /// For each place in `sequence`, the places of the tile's neighbours.
    neighbours: Vec<Vec<usize>>,
}

impl Tiling {
    /// Tiles the rows as they are numbered. Given `block_starts`, tiles begin only there.
    pub fn new(matrix: &Symmetric, block_starts: Option<&[usize]>) -> Self {
        Self::in_order(matrix, &Order::NATURAL, block_starts)
    }

    /// One tile, which sweeps the rows exactly as they are numbered.
    pub fn whole(rows: usize) -> Self {
        Self { bounds: vec![0, rows], colours: vec![vec![0]], sequence: vec![0], neighbours: vec![Vec::new()] }
    }

    pub(super) fn in_order(matrix: &Symmetric, order: &Order, block_starts: Option<&[usize]>) -> Self {
        let (n, entries) =
            (matrix.size(), matrix.nnz().div_ceil(TILES_WANTED).clamp(TILE_ENTRIES.start, TILE_ENTRIES.end));
        // Beside a dense row a tile may be nearly empty, hence the margin.
        let entries = entries.max((4 * matrix.nnz()).div_ceil(MOST_TILES - 2));
        let (mut bounds, mut filled) = (vec![0], 0);
        for row in 0..n {
            let length = matrix.row_len(order.old(row));
            // A dense row touches every tile, so it is kept from spoiling the colour of a full one.
            let full = filled >= entries || (length >= entries / 2 && filled > 0);
            if full && block_starts.is_none_or(|starts| starts.binary_search(&row).is_ok()) {
                bounds.push(row);
                filled = 0;
            }
            filled += length;
        }
        bounds.push(n);
        let count = bounds.len() - 1;
        if count == 1 {
            return Self::whole(n);
        }
        let mut tile_of = memory::zeroed::<u16>(n);
        for tile in 0..count {
            (bounds[tile]..bounds[tile + 1]).for_each(|row| tile_of[order.old(row)] = tile as u16);
        }
        let neighbours: Vec<Vec<u32>> = tasks::map((0..count).collect(), |tile| {
            let (own, mut touched) = (bounds[tile]..bounds[tile + 1], [false; MOST_TILES]);
            let mut touch = |columns: &[u32]| {
                // Looking up several before marking any lets the look-ups overlap.
                let (groups, rest) = columns.as_chunks::<8>();
                let tile = |column: u32| usize::from(tile_of[column as usize]) % MOST_TILES;
                groups.iter().for_each(|group| group.map(tile).iter().for_each(|&other| touched[other] = true));
                rest.iter().for_each(|&column| touched[tile(column)] = true);
            };
            if order.is_natural() {
                touch(&matrix.columns()[matrix.starts()[own.start]..matrix.starts()[own.end]]);
            } else {
                own.for_each(|row| touch(matrix.row(order.old(row)).0));
            }
            (0..count as u32).filter(|&other| other as usize != tile && touched[other as usize]).collect()
        });
        let colour_of = greedy_colours(count, &(0..count as u32).collect::<Vec<_>>(), |tile| &neighbours[tile]);
        let mut colours = vec![Vec::new(); colour_of.iter().max().map_or(0, |&last| last as usize + 1)];
        (0..count).for_each(|tile| colours[colour_of[tile] as usize].push(tile));
        let sequence = colours.concat();
        let places = Order::new(sequence.iter().map(|&tile| tile as u32).collect());
        let placed = |&tile: &usize| neighbours[tile].iter().map(|&other| places.position(other as usize)).collect();
        Self { bounds, colours, neighbours: sequence.iter().map(placed).collect(), sequence }
    }

    /// Whether there are many tiles to each colour, or too few tiles for it to matter.
    pub(super) fn is_parallel(&self) -> bool {
        self.colours.len() <= (self.count() / 4).max(4)
    }

    /// The number of tiles.
    pub fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    /// The rows of one tile.
    pub fn rows(&self, tile: usize) -> Range<usize> {
        self.bounds[tile]..self.bounds[tile + 1]
    }

    /// The tiles of each colour.
    pub fn colours(&self) -> &[Vec<usize>] {
        &self.colours
    }

    /// Each row's place in a forward sweep. `first` gives the first of the rows that are swept as one with a row.
    pub fn ranks(&self, first: impl Fn(usize) -> usize + Sync) -> Vec<u32> {
        let (mut offsets, mut swept) = (vec![0; self.count()], 0);
        for &tile in &self.sequence {
            offsets[tile] = swept;
            swept += self.rows(tile).len();
        }
        let mut ranks = memory::zeroed(swept);
        self.map_parts(&mut ranks, |rows, ranks| {
            let offset = offsets[self.bounds.partition_point(|&bound| bound <= rows.start) - 1];
            rows.clone().zip(ranks).for_each(|(row, rank)| *rank = (offset + first(row) - rows.start) as u32);
        });
        ranks
    }

    /// Visits all tiles at once, each with its rows and its part of `values`, which has one for each row.
    pub fn map_parts<T: Send, R: Send>(
        &self,
        mut values: &mut [T],
        visit: impl Fn(Range<usize>, &mut [T]) -> R + Sync,
    ) -> Vec<R> {
        let rows = (0..self.count()).map(|tile| self.rows(tile));
        let parts: Vec<_> = rows.map(|rows| (values.split_off_mut(..rows.len()).unwrap_or_default(), rows)).collect();
        tasks::map(parts, |(part, rows)| visit(rows, part))
    }

    /// Visits each tile after its neighbours of earlier colours. `visit` must start no parallel work.
    pub fn forward(&self, visit: impl Fn(usize) + Sync) {
        self.in_turn(false, &visit);
    }

    /// Visits each tile after its neighbours of later colours. `visit` must start no parallel work.
    pub fn backward(&self, visit: impl Fn(usize) + Sync) {
        self.in_turn(true, &visit);
    }

    /// Visits all tiles at once.
    pub fn all(&self, visit: impl Fn(usize) + Sync) {
        tasks::for_each(0..self.count(), &visit);
    }

    /// Tiles are handed out in sequence, so one that is waited for is already in the hands of a running thread.
    fn in_turn(&self, reversed: bool, visit: &(dyn Fn(usize) + Sync)) {
        /// Marks a tile as done even if its visit panics, so that nobody waits for ever.
        struct Done<'a>(&'a AtomicBool);
        impl Drop for Done<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Release);
            }
        }

        let count = self.count();
        if count == self.colours.len() {
            return (0..count).for_each(|turn| visit(self.sequence[if reversed { count - 1 - turn } else { turn }]));
        }
        let (turns, done) = (AtomicUsize::new(0), [const { AtomicBool::new(false) }; MOST_TILES]);
        let widest = self.colours.iter().map(Vec::len).max().unwrap_or(1);
        tasks::team(widest, &|| {
            while let Some(left) = (count - 1).checked_sub(turns.fetch_add(1, Ordering::Relaxed)) {
                let place = if reversed { left } else { count - 1 - left };
                for &other in self.neighbours[place].iter().filter(|&&other| (other > place) == reversed) {
                    while !done[other].load(Ordering::Acquire) {
                        std::thread::yield_now();
                    }
                }
                let _done = Done(&done[place]);
                visit(self.sequence[place]);
            }
        });
    }
}

/// Gives each of `nodes` in turn the lowest colour that no neighbour has.
pub(super) fn greedy_colours<'a>(count: usize, nodes: &[u32], neighbours: impl Fn(usize) -> &'a [u32]) -> Vec<u32> {
    let mut colours = vec![count as u32; count];
    let mut barred_for = vec![u32::MAX; count + 1];
    for &node in nodes {
        neighbours(node as usize).iter().for_each(|&other| barred_for[colours[other as usize] as usize] = node);
        colours[node as usize] = barred_for.iter().take_while(|&&barred| barred == node).count() as u32;
    }
    colours
}
