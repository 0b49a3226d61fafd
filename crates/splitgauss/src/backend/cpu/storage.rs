//! Blocks in host memory, and the primitives that treat every row alike.

use std::ops::Range;

use rayon::prelude::*;

use super::lanes::{Lanes, RowKernel, Rows};
use crate::Result;
use crate::backend::{Block, Scalars, Storage, Term};
use crate::noise::Noise;
use crate::runtime::simd::InstructionSet;
use crate::runtime::{memory, tasks};
use crate::sparse::Order;

/// Elements in a cache line.
const LINE: usize = 8;
/// Elements that one task takes.
const TASK: usize = 1 << 15;
/// Elements that stay in the first-level cache between two passes.
const STRIP: usize = 1 << 10;

/// A block in host memory, row after row.
pub struct HostBlock {
    simd: InstructionSet,
    rows: usize,
    width: usize,
    memory: Vec<f64>,
    /// Where in `memory` the first cache line starts.
    offset: usize,
}

impl HostBlock {
    pub(super) fn new(simd: InstructionSet, rows: usize, width: usize) -> Result<Self> {
        memory::ensure_fits(8.0 * (rows * width) as f64, "a block of draws")?;
        memory::make_room(8 * rows * width);
        let memory = memory::zeroed::<f64>(rows * width + LINE);
        Ok(Self { simd, rows, width, offset: memory.as_ptr().align_offset(8 * LINE).min(LINE), memory })
    }

    /// The instruction set of its kernels.
    pub fn simd(&self) -> InstructionSet {
        self.simd
    }

    /// The elements.
    pub fn values(&self) -> &[f64] {
        &self.memory[self.offset..][..self.rows * self.width]
    }

    /// The elements, to be written.
    pub fn values_mut(&mut self) -> &mut [f64] {
        &mut self.memory[self.offset..][..self.rows * self.width]
    }

    /// The elements of a block whose shape a kernel is about to rely on.
    pub(super) fn shaped(block: &Block, rows: usize, width: usize) -> &[f64] {
        assert_eq!((block.rows(), block.width()), (rows, width), "the block has the wrong shape");
        block.storage::<Self>().values()
    }

    /// As [`HostBlock::shaped`], to be written.
    pub(super) fn shaped_mut(block: &mut Block, rows: usize, width: usize) -> &mut [f64] {
        Self::shaped(block, rows, width);
        block.storage_mut::<Self>().values_mut()
    }

    /// Shares the rows out among threads. `work` gets some rows and their elements.
    fn for_each_task(&mut self, task_rows: usize, work: &(dyn Fn(Range<usize>, &mut [f64]) + Sync)) {
        let width = self.width;
        tasks::for_each_chunk(self.values_mut(), task_rows * width, &|first, values| {
            work(first / width..(first + values.len()) / width, values);
        });
    }

    fn for_each_strip(&mut self, work: impl Fn(Range<usize>, &mut [f64]) + Sync) {
        let width = self.width;
        self.for_each_task(TASK / width, &|rows, values| {
            for (first, strip) in rows.step_by(STRIP / width).zip(values.chunks_mut(STRIP)) {
                work(first..first + strip.len() / width, strip);
            }
        });
    }
}

impl Storage for HostBlock {
    fn rows(&self) -> usize {
        self.rows
    }

    fn width(&self) -> usize {
        self.width
    }

    fn try_set_width(&mut self, width: usize) -> bool {
        let fits = self.offset + self.rows * width <= self.memory.len();
        if fits {
            self.width = width;
        }
        fits
    }

    fn combine(&mut self, keep: Option<Scalars>, terms: &[Term]) {
        let (simd, n, width) = (self.simd, self.rows, self.width);
        self.for_each_task(TASK / width, &|rows, out| {
            let part = |block| &Self::shaped(block, n, width)[rows.start * width..rows.end * width];
            let (mut keep, mut rest) = (keep, terms);
            loop {
                let [first, second] = [0, 1].map(|k| rest.get(k).map(|(scale, block)| (scale, part(block))));
                Combine { out, keep, first, second }.dispatch(simd, width);
                if rest.len() <= 2 {
                    break;
                }
                (keep, rest) = (Some(1.0.into()), &rest[2..]);
            }
        });
    }

    fn weighted_dot(&self, other: &Block, weights: Option<&Block>) -> Scalars {
        let (y, weights) = (Self::shaped(other, self.rows, self.width), weights.map(|w| Self::shaped(w, self.rows, 1)));
        pairwise(0..self.rows, TASK / self.width, &|rows| {
            let elements = rows.start * self.width..rows.end * self.width;
            let (x, y, weights) = (&self.values()[elements.clone()], &y[elements], weights.map(|w| &w[rows]));
            Dot { x, y, weights }.dispatch(self.simd, self.width)
        })
    }

    fn scale_rows(&mut self, weights: &Block) {
        let (weights, width) = (Self::shaped(weights, self.rows, 1), self.width);
        self.for_each_task(TASK / width, &|rows, values| {
            for (row, weight) in values.chunks_exact_mut(width).zip(&weights[rows]) {
                row.iter_mut().for_each(|value| *value *= weight);
            }
        });
    }

    fn add_noise(&mut self, keep: Option<f64>, noise: Noise) {
        let (simd, width) = (self.simd, self.width);
        self.for_each_strip(|rows, out| match keep {
            None => noise.fill(simd, rows.start, width, out),
            Some(keep) => {
                let normals = &mut [0.0; STRIP][..out.len()];
                noise.fill(simd, rows.start, width, normals);
                let (keep, first) = (Some(keep.into()), Some((&Scalars::from(1.0), &*normals)));
                Combine { out, keep, first, second: None }.dispatch(simd, width);
            }
        });
    }

    fn copy_columns(&mut self, other: &Block, mask: &[bool]) {
        let (other, width) = (Self::shaped(other, self.rows, self.width), self.width);
        self.for_each_strip(|rows, out| {
            for column in (0..width).filter(|&column| mask[column]) {
                let from = other[rows.start * width..].chunks_exact(width);
                out.chunks_exact_mut(width).zip(from).for_each(|(to, from)| to[column] = from[column]);
            }
        });
    }

    fn tally(&self, count: f64, mean: &mut Block, squares: &mut Block) {
        let [mean, squares] = [mean, squares].map(|block| Self::shaped_mut(block, self.rows, self.width));
        let (share, sums) = (count.recip(), mean.par_chunks_mut(TASK).zip(squares.par_chunks_mut(TASK)));
        sums.zip(self.values().par_chunks(TASK)).for_each(|((mean, squares), values)| {
            for ((mean, squares), value) in mean.iter_mut().zip(squares).zip(values) {
                let deviation = value - *mean;
                *mean += share * deviation;
                *squares += deviation * (value - *mean);
            }
        });
    }

    fn upload(&mut self, first_column: usize, vectors: &[f64], order: &Order, centre: Option<&[f64]>) {
        let (n, width) = (self.rows, self.width);
        assert!(vectors.len().is_multiple_of(n) && first_column + vectors.len() / n <= width, "the vectors do not fit");
        if (width, vectors.len()) == (1, n) && order.is_natural() && centre.is_none() {
            return self.for_each_task(TASK, &|rows, out| out.copy_from_slice(&vectors[rows]));
        }
        self.for_each_strip(|rows, out| {
            for (row, values) in rows.zip(out.chunks_exact_mut(width)) {
                let old = order.old(row);
                let centre = centre.map_or(0.0, |centre| centre[old]);
                let entries = vectors.iter().skip(old).step_by(n);
                values[first_column..].iter_mut().zip(entries).for_each(|(value, entry)| *value = entry - centre);
            }
        });
    }

    fn add_row_squares(&self, columns: usize, sums: &mut [f64]) {
        let rows = self.values().par_chunks_exact(self.width).with_min_len(TASK / self.width);
        rows.zip(sums).for_each(|(row, sum)| *sum += row[..columns].iter().map(|value| value * value).sum::<f64>());
    }

    fn as_vector(&self) -> Option<&[f64]> {
        (self.width == 1).then(|| self.values())
    }

    fn as_vector_mut(&mut self) -> Option<&mut [f64]> {
        (self.width == 1).then(|| self.values_mut())
    }

    fn download(&self, first_column: usize, vectors: &mut [f64], order: &Order, centre: Option<&[f64]>) {
        let (n, width, count) = (self.rows, self.width, vectors.len() / self.rows);
        assert!(count * n == vectors.len() && first_column + count <= width, "the vectors do not fit");
        let (vectors, values, strip_rows) = (Rows::writing(vectors), self.values(), STRIP / width);
        (0..n.div_ceil(strip_rows)).into_par_iter().with_min_len(TASK / STRIP).for_each(|strip| {
            let rows = strip * strip_rows..n.min((strip + 1) * strip_rows);
            let mut gathered = [0.0; STRIP];
            let strip = if order.is_natural() {
                &values[rows.start * width..rows.end * width]
            } else {
                Gather { values, order, rows: rows.clone(), out: &mut gathered }.dispatch(self.simd, width);
                &gathered[..]
            };
            for vector in 0..count {
                // SAFETY: the range lies in `vectors`, and no other strip has these rows.
                let out = unsafe { vectors.elements(vector * n + rows.start..vector * n + rows.end) };
                let column = strip.chunks_exact(width).map(|row| row[first_column + vector]);
                match centre {
                    Some(centre) => {
                        out.iter_mut().zip(column).zip(&centre[rows.clone()]).for_each(|((y, x), c)| *y = x + c)
                    }
                    None => out.iter_mut().zip(column).for_each(|(y, x)| *y = x),
                }
            }
        });
    }
}

/// Sums `part` over runs of `rows` by halves, so that the order of the sum does not depend on threads.
pub(super) fn pairwise(
    rows: Range<usize>,
    task_rows: usize,
    part: &(dyn Fn(Range<usize>) -> Scalars + Sync),
) -> Scalars {
    if rows.len() <= task_rows {
        return part(rows);
    }
    let middle = rows.start + rows.len() / 2;
    let (left, right) =
        rayon::join(|| pairwise(rows.start..middle, task_rows, part), || pairwise(middle..rows.end, task_rows, part));
    left + right
}

struct Combine<'a> {
    out: &'a mut [f64],
    keep: Option<Scalars>,
    first: Option<(&'a Scalars, &'a [f64])>,
    second: Option<(&'a Scalars, &'a [f64])>,
}

impl RowKernel for Combine<'_> {
    type Output = ();

    #[inline(always)]
    fn run<const W: usize, const FMA: bool>(self) {
        let rows = self.out.len() / W;
        let keep = self.keep.as_ref().map(Lanes::<W, FMA>::of);
        let first = self.first.map(|(scale, x)| (Lanes::of(scale), &x[..rows * W]));
        let second = self.second.map(|(scale, x)| (Lanes::of(scale), &x[..rows * W]));
        for row in 0..rows {
            let mut sum = keep.map_or(Lanes::ZERO, |keep| keep.times(Lanes::read(self.out, row)));
            if let Some((scale, x)) = first {
                sum = sum.plus_product(scale, Lanes::read(x, row));
            }
            if let Some((scale, x)) = second {
                sum = sum.plus_product(scale, Lanes::read(x, row));
            }
            sum.write(self.out, row);
        }
    }
}

struct Dot<'a> {
    x: &'a [f64],
    y: &'a [f64],
    weights: Option<&'a [f64]>,
}

impl RowKernel for Dot<'_> {
    type Output = Scalars;

    #[inline(always)]
    fn run<const W: usize, const FMA: bool>(self) -> Scalars {
        /// Elements summed apart, so that no sum waits on itself.
        const SUMS: usize = 16;
        let (mut sums, mut result) = (Lanes::<SUMS, FMA>::ZERO, Scalars::default());
        let groups = self.x.len() / SUMS;
        for group in 0..groups {
            let mut x = Lanes::<SUMS, FMA>::read(self.x, group);
            if let Some(weights) = self.weights {
                let weights = &weights[group * (SUMS / W)..][..SUMS / W];
                for lane in 0..SUMS {
                    x.0[lane] *= weights[lane / W];
                }
            }
            sums = sums.plus_product(x, Lanes::read(self.y, group));
        }
        for at in groups * SUMS..self.x.len() {
            result[at % W] += self.weights.map_or(1.0, |weights| weights[at / W]) * self.x[at] * self.y[at];
        }
        (0..SUMS).for_each(|lane| result[lane % W] += sums.0[lane]);
        result
    }
}

struct Gather<'a> {
    values: &'a [f64],
    order: &'a Order,
    rows: Range<usize>,
    out: &'a mut [f64],
}

impl RowKernel for Gather<'_> {
    type Output = ();

    #[inline(always)]
    fn run<const W: usize, const FMA: bool>(self) {
        for (at, old) in self.rows.enumerate() {
            Lanes::<W, FMA>::read(self.values, self.order.position(old)).write(self.out, at);
        }
    }
}
