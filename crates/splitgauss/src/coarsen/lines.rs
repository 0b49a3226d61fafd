//! Time lines in a space-time precision that is separable, or nearly so.
//!
//! Such a matrix has slow modes that are smooth in space and rough in time, and others the other way
//! round, so no one coarsening suits pointwise sweeps. Sweeping whole lines and coarsening in space
//! alone makes it as easy as its spatial factor.
//!
//! In a Kronecker product, the rows of two neighbours in time are proportional over a whole spatial
//! stencil, and those of neighbours in space only over a few times. That finds the lines in any numbering.

use rayon::prelude::*;

use crate::sparse::{Csr, Order, Symmetric, scattered};

const NONE: u32 = u32::MAX;
/// Rows looked at before the whole matrix is.
const SAMPLE: usize = 24;
/// Under this length, which way a line runs cannot be told from its neighbours.
const SHORTEST: usize = 4;
/// The share of unknowns that may lie on no line, as fixed effects do.
const MOST_STRAYS: f64 = 0.02;

/// The form of every level: lines of one length, one after another, and then unknowns on no line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineLayout {
    length: usize,
    strays: usize,
}

impl LineLayout {
    /// The blocks to sweep on a level of `rows` unknowns.
    pub fn block_starts(self, rows: usize) -> Vec<usize> {
        (0..rows - self.strays).step_by(self.length).chain(rows - self.strays..=rows).collect()
    }

    /// A spatial interpolation, applied at every time. Strays stay as they are.
    pub(super) fn lift(self, spatial: &Csr) -> Csr {
        let (lined, coarse) = (spatial.rows() * self.length, spatial.cols() * self.length);
        let room = |row| if row < lined { spatial.row_len(row / self.length) } else { 1 };
        Csr::from_rows(
            lined + self.strays,
            coarse + self.strays,
            room,
            || (),
            |(), row, out| {
                if row >= lined {
                    return out.push((coarse + row - lined) as u32, 1.0);
                }
                for (line, weight) in spatial.entries(row / self.length) {
                    out.push((line * self.length + row % self.length) as u32, weight);
                }
            },
        )
    }
}

/// The lines of a matrix, all running the same way.
pub(super) struct Lines {
    pub layout: LineLayout,
    /// The unknowns in the form of `layout`.
    order: Order,
    count: usize,
}

impl Lines {
    pub fn find(matrix: &Symmetric) -> Option<Self> {
        let n = matrix.size();
        // The smallest such stencil is three times by five places.
        if matrix.nnz() < 10 * n {
            return None;
        }
        let mut spread = vec![0.0; n];
        let mut couplings: Vec<f64> = scattered(n, SAMPLE)
            .filter_map(|row| {
                let [first, _, third] = best_matches(matrix, row, &mut spread, |_| true);
                let is_clear = 6 * first.0 >= matrix.row_len(row) && 3 * first.0 >= 4 * third.0.max(3);
                is_clear.then(|| matrix.get(row, first.2 as usize) / matrix.diagonal()[row])
            })
            .collect();
        if 3 * couplings.len() < 2 * SAMPLE {
            return None;
        }
        couplings.sort_by(f64::total_cmp);
        let usual = couplings[couplings.len() / 2];
        let in_time = |spread: &mut Vec<f64>, row: usize| {
            // Most rows are coupled in time as the sampled ones are, which spares trying every neighbour.
            let expected = usual * matrix.diagonal()[row];
            let [first, second, _] = best_matches(matrix, row, spread, |value| (value / expected - 1.0).abs() < 0.05);
            if 4 * second.0 >= matrix.row_len(row) {
                return [first.2, second.2];
            }
            let [first, second, _] = best_matches(matrix, row, spread, |_| true);
            [first.2, if 10 * second.0 >= 7 * first.0 { second.2 } else { NONE }]
        };
        let least_rows = n.div_ceil(4 * rayon::current_num_threads());
        let links: Vec<_> =
            (0..n).into_par_iter().with_min_len(least_rows).map_init(|| vec![0.0; n], in_time).collect();
        let mut paths = paths(&links);
        let mut lengths: Vec<usize> = paths.iter().flat_map(|path| path.iter().map(|_| path.len())).collect();
        lengths.sort_unstable();
        let length = *lengths.get(lengths.len() / 2)?;
        paths.retain(|path| path.len() == length);
        let layout = LineLayout { length, strays: n - paths.len() * length };
        if length < SHORTEST || layout.strays as f64 > MOST_STRAYS * n as f64 {
            return None;
        }
        Some(Self { layout, count: paths.len(), order: align(matrix, paths) })
    }

    /// The sum over time of the blocks that couple places at one time.
    pub fn spatial_matrix(&self, matrix: &Symmetric) -> Symmetric {
        let length = self.layout.length;
        Symmetric::trusted(Csr::from_sums(
            self.count,
            self.count,
            || (),
            |(), line, sum| {
                for time in 0..length {
                    let entries = matrix.entries(self.order.old(line * length + time));
                    let placed = entries.map(|(column, value)| (self.order.position(column), value));
                    let same_time = placed.filter(|entry| entry.0 < self.count * length && entry.0 % length == time);
                    sum.add_all(1.0, same_time.map(|(place, value)| (place / length, value)));
                }
            },
        ))
    }

    /// The unknowns in the form of `layout`, with the lines in `spatial` order.
    pub fn order(&self, spatial: &Order) -> Order {
        let LineLayout { length, strays } = self.layout;
        let lined = (0..self.count).flat_map(|line| (0..length).map(move |time| spatial.old(line) * length + time));
        let places = lined.chain((self.count * length..).take(strays));
        Order::new(places.map(|place| self.order.old(place) as u32).collect())
    }
}

/// For the three linked neighbours whose rows are most nearly proportional to this one: how many
/// entries share one ratio, how many the two rows share at all, and the neighbour. `spread` is all zeros.
fn best_matches(
    matrix: &Symmetric,
    row: usize,
    spread: &mut [f64],
    is_tried: impl Fn(f64) -> bool,
) -> [(usize, usize, u32); 3] {
    let mut best = [(0, 0, NONE); 3];
    if matrix.is_dense_row(row) {
        return best;
    }
    matrix.entries(row).for_each(|(column, value)| spread[column] = value);
    for (neighbour, _) in
        matrix.entries(row).filter(|&(column, value)| value < 0.0 && is_tried(value) && !matrix.is_dense_row(column))
    {
        let (mut tally, mut most, mut shared) = ([0u8; 256], 0, 0);
        for (column, value) in matrix.entries(neighbour).filter(|entry| spread[entry.0] != 0.0) {
            let ratio = value / spread[column];
            // Rounding to single precision makes equal what differs only by rounding.
            let bin = &mut tally[((ratio as f32).to_bits().wrapping_mul(0x9e37_79b9) >> 24) as usize];
            *bin = bin.saturating_add(1);
            (most, shared) = (most.max(*bin), shared + 1);
        }
        best[2] = best[2].max((most.into(), shared, neighbour as u32));
        best.sort_unstable_by(|a, b| b.cmp(a));
    }
    matrix.entries(row).for_each(|(column, _)| spread[column] = 0.0);
    best
}

/// The paths that mutual links make.
fn paths(links: &[[u32; 2]]) -> Vec<Vec<u32>> {
    let mutual = |node: u32| {
        links[node as usize].into_iter().filter(move |&other| other != NONE && links[other as usize].contains(&node))
    };
    let mut taken = vec![false; links.len()];
    let ends = (0..links.len() as u32).filter(|&node| mutual(node).count() == 1);
    let walks = ends.map(|end| {
        let (mut path, mut next) = (Vec::new(), (!taken[end as usize]).then_some(end));
        while let Some(node) = next {
            taken[node as usize] = true;
            path.push(node);
            next = mutual(node).find(|&other| !taken[other as usize]);
        }
        path
    });
    walks.filter(|path| !path.is_empty()).collect()
}

/// Turns each path to start next to the starts of its neighbours, and lists the paths and then the strays.
fn align(matrix: &Symmetric, mut paths: Vec<Vec<u32>>) -> Order {
    let mut places = vec![None; matrix.size()];
    for (line, path) in paths.iter().enumerate() {
        path.iter().enumerate().for_each(|(time, &node)| places[node as usize] = Some((line, time)));
    }
    let mut turned = vec![false; paths.len()];
    for first in 0..paths.len() {
        let mut pending = if std::mem::replace(&mut turned[first], true) { vec![] } else { vec![first] };
        while let Some(line) = pending.pop() {
            for (other, time) in matrix.row(paths[line][0] as usize).0.iter().filter_map(|&node| places[node as usize])
            {
                if !std::mem::replace(&mut turned[other], true) {
                    if 2 * time >= paths[other].len() {
                        paths[other].reverse();
                    }
                    pending.push(other);
                }
            }
        }
    }
    let strays = (0..matrix.size() as u32).filter(|&node| places[node as usize].is_none());
    Order::new(paths.into_iter().flatten().chain(strays).collect())
}
