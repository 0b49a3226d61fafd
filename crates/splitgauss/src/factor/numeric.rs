//! The left-looking factorisation: each panel gathers its entries of A and the updates of the
//! panels below it in the tree, and is then factored. It needs no memory beyond the factor.

use std::hint::black_box;
use std::ops::Range;
use std::sync::Arc;

use super::Symbolic;
use super::dense::{self, LANES, Lanes, TILE_ROWS};
use super::layout::{Layout, Panel, Update};
use crate::error::require;
use crate::runtime::simd::{InstructionSet, Kernel, mul_add, prefetch};
use crate::runtime::{Pool, Shared, Watch, memory, tasks};
use crate::sparse::Symmetric;
use crate::{Error, Result};

/// The rows of a tall panel that a thread takes at a time.
const CHUNK_ROWS: usize = 384;
/// The most short panels that are finished between two looks at the watch.
const RUN_PANELS: usize = 256;
/// Updates with at most this many products for each row are not worth packing.
const TINY_UPDATE: usize = 8;

/// The Cholesky factor L of P A Pᵀ, where row k of P A Pᵀ is unknown `symbolic().order()[k]`.
pub struct Factor {
    symbolic: Arc<Symbolic>,
    /// The panels, with reciprocals on the diagonal, then [`LANES`] zeros for tiles to read past the end.
    pub(super) values: Vec<f64>,
    pub(super) instructions: InstructionSet,
}

impl Factor {
    /// Factors `a`, whose pattern is the one that `symbolic` analysed or a part of it.
    pub fn new(symbolic: Arc<Symbolic>, a: &Symmetric, watch: &Watch) -> Result<Self> {
        Self::with_instructions(symbolic, a, InstructionSet::best(), watch)
    }

    /// As [`Factor::new`], with the factorisation and every later solve compiled for `instructions`.
    pub fn with_instructions(
        symbolic: Arc<Symbolic>,
        a: &Symmetric,
        instructions: InstructionSet,
        watch: &Watch,
    ) -> Result<Self> {
        let (n, order) = (a.size(), symbolic.order());
        require!(n == order.len(), "the matrix has {n} rows, and the analysed pattern has {}", order.len());
        let layout = symbolic.layout()?;
        symbolic.cost().ensure_fits()?;
        let mut values = memory::zeroed(layout.stored + LANES);
        let job = Job { a, order, position: &symbolic.position, layout, values: Shared::new(&mut values) };
        let widest = layout.panels.iter().map(Panel::width).max().unwrap_or(0);
        let pool = Pool::new(|| Scratch {
            place: memory::zeroed(n),
            strips: vec![Lanes::default(); widest * widest.div_ceil(LANES)],
        });
        let run = |step| pool.lend(|scratch| instructions.run(Work { job: &job, scratch, step }));

        watch.begin("factoring", layout.flops(0..layout.panels.len()));
        layout.schedule.try_upwards(|task| {
            let mut next = task.start;
            while next < task.end {
                watch.check()?;
                let is_short = |panel: &&Panel| panel.parts(CHUNK_ROWS / 2) <= 1;
                let short = layout.panels[next..task.end].iter().take(RUN_PANELS).take_while(is_short).count();
                if short > 0 {
                    run(Step::Whole(next..next + short))?;
                } else {
                    let panel = &layout.panels[next];
                    let (chunks, rows) = (panel.parts(CHUNK_ROWS), |chunk| panel.part(CHUNK_ROWS, chunk));
                    tasks::try_each(chunks + 1, |chunk| {
                        watch.check()?;
                        run(Step::Gather(next, chunk.checked_sub(1).map_or(0..panel.width(), rows)))
                    })?;
                    tasks::try_each(chunks, |chunk| run(Step::Divide(next, rows(chunk))))?;
                }
                watch.advance(layout.flops(next..next + short.max(1)));
                next += short.max(1);
            }
            Ok(())
        })?;
        Ok(Self { symbolic, values, instructions })
    }

    /// The order and structure that this factor was built on.
    pub fn symbolic(&self) -> &Arc<Symbolic> {
        &self.symbolic
    }

    /// The logarithm of the determinant of A.
    pub fn log_determinant(&self) -> f64 {
        let reciprocals = self.symbolic.fitted_layout().panels.iter().flat_map(|panel| panel.diagonal(&self.values));
        -2.0 * reciprocals.map(f64::ln).sum::<f64>()
    }
}

impl std::fmt::Debug for Factor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Factor").field("symbolic", &self.symbolic).finish_non_exhaustive()
    }
}

struct Job<'a> {
    a: &'a Symmetric,
    order: &'a [u32],
    position: &'a [u32],
    layout: &'a Layout,
    values: Shared<'a, f64>,
}

struct Scratch {
    /// Where each row of L lies in the block being gathered.
    place: Vec<u32>,
    strips: Vec<Lanes>,
}

enum Step {
    /// Finishes a run of panels.
    Whole(Range<usize>),
    /// Gathers some rows of a panel, and factors its square if they hold it.
    Gather(usize, Range<usize>),
    /// Finishes some gathered rows below a factored square.
    Divide(usize, Range<usize>),
}

struct Work<'a> {
    job: &'a Job<'a>,
    scratch: &'a mut Scratch,
    step: Step,
}

impl Kernel for Work<'_> {
    type Output = Result<()>;

    #[inline(always)]
    fn run<const FMA: bool>(self) -> Result<()> {
        let Self { job, scratch, step } = self;
        let (Step::Whole(Range { start, .. }) | Step::Gather(start, _) | Step::Divide(start, _)) = step;
        for index in start..if let Step::Whole(run) = &step { run.end } else { start + 1 } {
            let panel = &job.layout.panels[index];
            let (width, height) = (panel.width(), panel.height());
            let (gathered, divided) = match &step {
                Step::Whole(_) => (0..height, width..height),
                Step::Gather(_, rows) => (rows.clone(), 0..0),
                Step::Divide(_, rows) => (0..0, rows.clone()),
            };
            if !gathered.is_empty() {
                job.gather::<FMA>(index, gathered, scratch)?;
            }
            if !divided.is_empty() {
                // SAFETY: the square is finished, and these rows below it belong to this step alone.
                let (square, block) =
                    unsafe { (job.values.read(panel.values(0..width)), job.values.write(panel.values(divided))) };
                dense::divide::<FMA>(block, square, width, &mut scratch.strips);
            }
        }
        Ok(())
    }
}

impl Job<'_> {
    #[inline(always)]
    fn gather<const FMA: bool>(&self, index: usize, part: Range<usize>, scratch: &mut Scratch) -> Result<()> {
        let panel = &self.layout.panels[index];
        let rows = &self.layout.rows(panel)[part.clone()];
        // SAFETY: these rows belong to this step alone, and no panel above has started.
        let block = unsafe { self.values.write(panel.values(part.clone())) };
        (0..).zip(rows).for_each(|(place, &row)| scratch.place[row as usize] = place);
        self.copy_entries(panel, part.clone(), block, &scratch.place)?;
        let updates = self.layout.updates.get(index);
        for (at, update) in updates.iter().enumerate() {
            if let Some(ahead) = updates.get(at + 2) {
                let source = &self.layout.panels[ahead.source as usize];
                prefetch::<false>(self.values.as_ptr().wrapping_add(source.values(ahead.rows()).start));
                prefetch::<false>(&self.layout.rows(source)[ahead.start as usize]);
            }
            let source = &self.layout.panels[update.source as usize];
            let mut span = update.start as usize..source.height();
            if part.len() < panel.height() {
                let tail = &self.layout.rows(source)[span.clone()];
                let before = |limit: u32| span.start + tail.partition_point(|&row| row < limit);
                span = before(rows[0])..before(rows[rows.len() - 1] + 1);
            }
            if !span.is_empty() {
                self.apply::<FMA>(update, span, panel, block, scratch);
            }
        }
        if part.start == 0 {
            let width = panel.width();
            if let Err(column) = dense::cholesky::<FMA>(&mut block[..width * width], width, &mut scratch.strips) {
                return Err(Error::NotPositiveDefinite(format!(
                    "the precision is indefinite or singular: the Cholesky pivot of row {} is not positive, \
                     counting from 0",
                    self.order[panel.columns().start + column]
                )));
            }
        }
        Ok(())
    }

    /// Copies the entries of A that fall in rows `part` of a panel.
    #[inline(always)]
    fn copy_entries(&self, panel: &Panel, part: Range<usize>, block: &mut [f64], place: &[u32]) -> Result<()> {
        let all = self.layout.rows(panel);
        // The parts of a panel share out all rows between them, so that a stray entry is met by one.
        let (rows, end) = (&all[part.clone()], all.get(part.end).map_or(u32::MAX, |&row| row));
        for (offset, column) in panel.columns().enumerate() {
            if let Some(&[near, .., far]) = self.order.get(column + 4..column + 9) {
                prefetch::<false>(&self.a.starts()[far as usize]);
                let (columns, values) = self.a.row(near as usize);
                columns.iter().step_by(16).take(4).for_each(|entry| prefetch::<false>(entry));
                values.iter().step_by(8).take(8).for_each(|entry| prefetch::<false>(entry));
            }
            let unknown = self.order[column] as usize;
            for (other, value) in self.a.entries(unknown) {
                let row = self.position[other];
                if (rows[0].max(column as u32)..end).contains(&row) {
                    let at = place[row as usize] as usize;
                    require!(rows.get(at) == Some(&row), "entry ({unknown}, {other}) is outside the analysed pattern");
                    block[at * panel.width() + offset] = value;
                }
            }
        }
        Ok(())
    }

    /// Subtracts from `block` the products of the source's rows `span` with its rows among the panel's columns.
    #[inline(always)]
    fn apply<const FMA: bool>(
        &self,
        update: &Update,
        span: Range<usize>,
        panel: &Panel,
        block: &mut [f64],
        Scratch { place, strips }: &mut Scratch,
    ) {
        let source = &self.layout.panels[update.source as usize];
        // SAFETY: the schedule finishes every source of a panel before it starts the panel.
        let values = unsafe { self.values.read(source.values(0..source.height())) };
        let (rows, depth, width, first) =
            (self.layout.rows(source), source.width(), panel.width(), panel.columns().start);
        let columns = update.rows();
        if depth * columns.len() <= TINY_UPDATE {
            for j in columns {
                let (right, offset) = (&values[j * depth..][..depth], rows[j] as usize - first);
                for i in span.start.max(j)..span.end {
                    let products = values[i * depth..][..depth].iter().zip(right);
                    let entry = &mut block[place[rows[i] as usize] as usize * width + offset];
                    *entry = products.fold(*entry, |sum, (&left, &right)| mul_add::<FMA>(-left, right, sum));
                }
            }
            return;
        }
        for (strip, left) in columns.clone().step_by(LANES).enumerate() {
            dense::pack(&mut strips[strip * depth..][..depth], values, depth, left..columns.end);
        }
        let lines_ahead = (TILE_ROWS * depth).div_ceil(columns.len().next_multiple_of(LANES));
        for top in span.clone().step_by(TILE_ROWS) {
            let bottom = (top + TILE_ROWS).min(span.end);
            let mut ahead = values.as_ptr().wrapping_add(bottom * depth);
            let left_rows = dense::take_rows(values, depth, top..bottom, depth);
            let mut starts = [0; TILE_ROWS];
            starts
                .iter_mut()
                .zip(&rows[top..bottom])
                .for_each(|(start, &row)| *start = place[row as usize] as usize * width);
            let reached = &rows[columns.start..columns.end.min(bottom)];
            for (targets, strip) in reached.chunks(LANES).zip(strips.chunks_exact(depth)) {
                for _ in 0..lines_ahead {
                    prefetch::<false>(ahead);
                    ahead = ahead.wrapping_add(LANES);
                }
                let offset = targets[0] as usize - first;
                let is_run = targets.get(LANES - 1) == Some(&(targets[0] + LANES as u32 - 1));
                if is_run && bottom - top == TILE_ROWS {
                    starts
                        .iter()
                        .for_each(|start| prefetch::<false>(block.as_ptr().wrapping_add(start + offset + LANES)));
                    let tile = dense::negated_product::<FMA>(left_rows, strip);
                    for r in 0..TILE_ROWS {
                        // SAFETY: `place` was just filled for these rows, and the targets are the panel's columns.
                        dense::add_lanes(
                            unsafe { block.get_unchecked_mut(starts[r] + offset..starts[r] + offset + LANES) },
                            &tile[r],
                        );
                    }
                } else {
                    let tile = black_box(dense::negated_product::<FMA>(left_rows, strip));
                    for (lane, &column) in targets.iter().enumerate() {
                        for r in 0..TILE_ROWS {
                            if top + r < bottom {
                                // SAFETY: as above.
                                unsafe {
                                    *block.get_unchecked_mut(starts[r] + column as usize - first) += tile[r][lane]
                                };
                            }
                        }
                    }
                }
            }
        }
    }
}
