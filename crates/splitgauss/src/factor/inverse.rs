//! Selected inversion: the entries of Z = A⁻¹ where the factor has entries (Takahashi, Fagan and Chen, 1973).
//!
//! Panels are taken from the roots down. With a panel's square L₁₁, the rows L₂₁ below it, and M = L₁₁⁻¹,
//! Z₂₁ = −Z₂₂ L₂₁ M and Z₁₁ = Mᵀ(M − L₂₁ᵀ Z₂₁), where all of Z₂₂ lies in panels that are finished.

use std::ops::Range;
use std::sync::Arc;

use super::dense::{self, LANES, Lanes, Left, room, subtract_product};
use super::layout::{Layout, Panel};
use super::{Factor, Symbolic};
use crate::Result;
use crate::runtime::simd::Kernel;
use crate::runtime::{Pool, Shared, Watch, memory, tasks};

/// The most rows of Z₂₂ on each side of a block that is gathered at once.
const BLOCK_ROWS: usize = 240;

/// The entries of A⁻¹ on the pattern of its factor, which holds the pattern of A.
pub struct SelectedInverse {
    symbolic: Arc<Symbolic>,
    /// Laid out as the factor is, with both halves of each square.
    values: Vec<f64>,
}

impl SelectedInverse {
    /// The diagonal of A⁻¹, in the caller's numbering.
    pub fn diagonal(&self) -> Vec<f64> {
        let mut diagonal = memory::zeroed(self.symbolic.order().len());
        for panel in &self.symbolic.fitted_layout().panels {
            let unknowns = &self.symbolic.order()[panel.columns()];
            unknowns.iter().zip(panel.diagonal(&self.values)).for_each(|(&i, entry)| diagonal[i as usize] = entry);
        }
        diagonal
    }

    /// Entry (i, j) of A⁻¹ in the caller's numbering, if it is among those computed.
    pub fn get(&self, i: usize, j: usize) -> Option<f64> {
        place(&self.symbolic, i, j).map(|at| self.values[at])
    }
}

/// Where entry (i, j) is stored, if it is.
fn place(symbolic: &Symbolic, i: usize, j: usize) -> Option<usize> {
    let (layout, position) = (symbolic.fitted_layout(), &symbolic.position);
    let (i, j) = (*position.get(i)?, *position.get(j)?);
    let panel = layout.panel_of(i.min(j));
    let row = layout.rows(panel).binary_search(&i.max(j)).ok()?;
    Some(panel.values(row..row).start + i.min(j) as usize - panel.columns().start)
}

impl std::fmt::Debug for SelectedInverse {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SelectedInverse").field("symbolic", &self.symbolic).finish_non_exhaustive()
    }
}

impl Factor {
    /// Whether [`Factor::selected_inverse`] will have entry (i, j), in the caller's numbering.
    pub fn holds(&self, i: usize, j: usize) -> bool {
        place(self.symbolic(), i, j).is_some()
    }

    /// The entries of A⁻¹ on the factor's pattern. They take as much memory as the factor, and twice its arithmetic.
    pub fn selected_inverse(&self, watch: &Watch) -> Result<SelectedInverse> {
        let layout = self.symbolic().fitted_layout();
        memory::ensure_fits(8.0 * layout.stored as f64, "the selected inverse")?;
        let mut values = memory::zeroed(layout.stored);
        let job = Job { layout, factor: &self.values, inverse: Shared::new(&mut values) };
        let (pool, squares) = (Pool::new(Scratch::default), Pool::new(<[Vec<f64>; 2]>::default));
        watch.begin("inverting", layout.flops(0..layout.panels.len()));
        layout.schedule.try_downwards(|task| {
            squares.lend(|[negated, sum]| {
                pool.lend(|scratch| {
                    let mut unreported = task.end;
                    for index in task.clone().rev() {
                        watch.check()?;
                        let panel = &layout.panels[index];
                        let run = |step: Step, scratch: &mut Scratch| {
                            self.instructions.run(Work { job: &job, panel, scratch, step })
                        };
                        run(Step::Begin { negated, sum }, scratch);
                        let blocks = panel.parts(BLOCK_ROWS);
                        if blocks == 1 {
                            run(Step::Rows { block: 0, negated, sum }, scratch);
                        } else if blocks > 1 {
                            let term = |block| {
                                watch.check()?;
                                let mut sum = vec![0.0; panel.width().pow(2)];
                                pool.lend(|scratch| run(Step::Rows { block, negated, sum: &mut sum }, scratch));
                                Result::<_>::Ok(sum)
                            };
                            for term in tasks::map((0..blocks).collect(), term) {
                                sum.iter_mut().zip(term?).for_each(|(sum, term)| *sum += term);
                            }
                        }
                        run(Step::Finish { negated, sum }, scratch);
                        if blocks > 1 || index == task.start {
                            watch.advance(layout.flops(index..std::mem::replace(&mut unreported, index)));
                        }
                    }
                    Ok(())
                })
            })
        })?;
        Ok(SelectedInverse { symbolic: self.symbolic().clone(), values })
    }
}

struct Job<'a> {
    layout: &'a Layout,
    factor: &'a [f64],
    inverse: Shared<'a, f64>,
}

#[derive(Default)]
struct Scratch {
    gathered: Vec<f64>,
    product: Vec<f64>,
    strips: Vec<Lanes>,
}

/// The work on one panel, where `negated` is −M with some padding, and `sum` grows into the lower half of M − L₂₁ᵀ Z₂₁.
enum Step<'a> {
    /// Inverts the square.
    Begin { negated: &'a mut Vec<f64>, sum: &'a mut Vec<f64> },
    /// Finishes one block of the rows of Z₂₁.
    Rows { block: usize, negated: &'a [f64], sum: &'a mut [f64] },
    /// Finishes Z₁₁.
    Finish { negated: &'a [f64], sum: &'a [f64] },
}

struct Work<'a, 'b> {
    job: &'a Job<'a>,
    panel: &'a Panel,
    scratch: &'a mut Scratch,
    step: Step<'b>,
}

impl Kernel for Work<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Self { job, panel, scratch: Scratch { gathered, product, strips }, step } = self;
        let width = panel.width();
        match step {
            Step::Begin { negated, sum } => {
                sum.clear();
                sum.resize(width * width, 0.0);
                negated.clone_from(sum);
                negated.iter_mut().step_by(width + 1).for_each(|entry| *entry = 1.0);
                dense::divide::<FMA>(negated, &job.factor[panel.values(0..width)], width, room(strips, width));
                for i in 0..width {
                    for j in 0..=i {
                        let entry = std::mem::take(&mut negated[j * width + i]);
                        (sum[i * width + j], negated[i * width + j]) = (entry, -entry);
                    }
                }
                negated.extend([0.0; LANES]);
            }
            Step::Rows { block, negated, sum } => {
                let (rows, all) = (panel.part(BLOCK_ROWS, block), job.layout.rows(panel));
                product.clear();
                product.resize(rows.len() * width, 0.0);
                for other in 0..panel.parts(BLOCK_ROWS) {
                    let steps = panel.part(BLOCK_ROWS, other);
                    let (later, earlier) = if other <= block { (&rows, &steps) } else { (&steps, &rows) };
                    let gathered = room(gathered, rows.len() * steps.len() + LANES);
                    job.gather(&all[later.clone()], &all[earlier.clone()], gathered);
                    let left = if other <= block { Left::Plain(gathered) } else { Left::Transposed(gathered) };
                    subtract_product::<FMA>(product, left, &job.factor[panel.values(steps)], width, strips, |_, _| {
                        Some(0)
                    });
                }
                // SAFETY: these rows belong to this step alone, and no panel below has started.
                let inverse = unsafe { job.inverse.write(panel.values(rows.clone())) };
                // A first touch that reads would make the system map each page twice.
                inverse.fill(0.0);
                subtract_product::<FMA>(
                    inverse,
                    Left::Plain(product),
                    &negated[..width * width],
                    width,
                    strips,
                    |_, left| Some(left),
                );
                let below = Left::Transposed(&job.factor[panel.values(rows).start..]);
                subtract_product::<FMA>(sum, below, inverse, width, strips, |rows, left| {
                    (left < rows.end).then_some(0)
                });
            }
            Step::Finish { negated, sum } => {
                // SAFETY: the square belongs to this step alone, and no panel below has started.
                let square = unsafe { job.inverse.write(panel.values(0..width)) };
                square.fill(0.0);
                let lower_half = |rows: Range<usize>, left| (left < rows.end).then_some(rows.start);
                subtract_product::<FMA>(square, Left::Transposed(negated), sum, width, strips, lower_half);
                mirror(square, width);
            }
        }
    }
}

impl Job<'_> {
    /// Copies Z at `rows` and `columns`, which are the same or else all before the rows, into `block`.
    #[inline(always)]
    fn gather(&self, rows: &[u32], columns: &[u32], block: &mut [f64]) {
        let (is_square, width, mut left) = (rows[0] == columns[0], columns.len(), 0);
        while left < width {
            let panel = self.layout.panel_of(columns[left]);
            let (own, first) = (self.layout.rows(panel), panel.columns().start);
            let count = columns[left..].iter().take_while(|&&column| (column as usize) < panel.columns().end).count();
            let (run, mut place) = (&columns[left..][..count], 0);
            let span = run[0] as usize - first..run[count - 1] as usize + 1 - first;
            // SAFETY: the schedule finishes every panel above this one before it starts it.
            let values = unsafe { self.inverse.read(panel.values(0..panel.height())) };
            for i in if is_square { left } else { 0 }..rows.len() {
                if own[place] != rows[i] {
                    place += own[place..].partition_point(|&row| row < rows[i]);
                }
                let (from, to) =
                    (&values[place * panel.width()..][..panel.width()], &mut block[i * width + left..][..count]);
                if count >= LANES && span.len() == count {
                    to.copy_from_slice(&from[span.clone()]);
                } else {
                    to.iter_mut().zip(run).for_each(|(entry, &column)| *entry = from[column as usize - first]);
                }
                place += 1;
            }
            left += count;
        }
        if is_square {
            mirror(block, width);
        }
    }
}

/// Copies the lower half of a square over its upper half.
#[inline(always)]
fn mirror(square: &mut [f64], width: usize) {
    for i in 1..width {
        let (above, rest) = square.split_at_mut(i * width);
        above.chunks_exact_mut(width).zip(&rest[..i]).for_each(|(row, &entry)| row[i] = entry);
    }
}
