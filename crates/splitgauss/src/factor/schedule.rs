//! How threads share an elimination tree.

use std::ops::Range;

use super::fronts::Front;
use crate::Result;
use crate::runtime::tasks::try_each;

/// A subtree with less than this share of the factor is left to one thread.
const TASKS: f64 = 256.0;
/// Fewer entries than this are not worth waking a thread for.
const LEAST_ENTRIES: f64 = 20_000.0;
/// Nor are fewer nodes than this.
const SHARED_NODES: usize = 1000;
/// What a front costs beyond its entries, in entries.
const FRONT_OVERHEAD: f64 = 32.0;

/// Stages of tasks. Each task is a run of fronts or panels that depends only on itself and on earlier stages.
///
/// The tasks of the first stage are whole subtrees; each later one is a path towards a root.
pub struct Schedule {
    pub stages: Vec<Vec<Range<usize>>>,
}

impl Schedule {
    pub fn new(fronts: &[Front]) -> Self {
        let entries = |front: &Front| f64::from(front.width) * f64::from(front.height) + FRONT_OVERHEAD;
        let mut subtree: Vec<f64> = fronts.iter().map(entries).collect();
        let total: f64 = subtree.iter().sum();
        if total < 4.0 * LEAST_ENTRIES {
            return Self { stages: vec![vec![Range { start: 0, end: fronts.len() }]] };
        }
        let limit = (total / TASKS).max(LEAST_ENTRIES);
        // For each front, how many of its children are over the limit, and the latest stage among them.
        let mut heavy_children = vec![(0u32, 0u32); fronts.len()];
        for (index, front) in fronts.iter().enumerate() {
            let own = subtree[index];
            if let Some(above) = subtree.get_mut(front.parent as usize) {
                *above += own;
            }
        }
        let is_light = |index: usize| subtree.get(index).is_some_and(|&entries| entries <= limit);
        let mut stages: Vec<Vec<Range<usize>>> = vec![Vec::new()];
        let mut gathered = 0.0;
        for (index, front) in fronts.iter().enumerate() {
            let (stage, continues) = if is_light(index) {
                let continues = index > 0 && is_light(index - 1);
                let is_full = gathered > limit / 2.0 && continues && !is_light(fronts[index - 1].parent as usize);
                gathered = entries(front) + if continues && !is_full { gathered } else { 0.0 };
                (0, continues && !is_full)
            } else {
                let (count, latest) = heavy_children[index];
                let continues = count == 1 && !is_light(index - 1);
                let stage = latest + u32::from(!continues);
                if let Some(above) = heavy_children.get_mut(front.parent as usize) {
                    *above = (above.0 + 1, above.1.max(stage));
                }
                (stage as usize, continues)
            };
            stages.resize(stages.len().max(stage + 1), Vec::new());
            match stages[stage].last_mut() {
                Some(task) if continues => task.end += 1,
                _ => stages[stage].push(index..index + 1),
            }
        }
        Self { stages }
    }

    /// Runs every task, each after those below it. The error is that of the first task to fail in its stage.
    pub fn try_upwards(&self, run: impl Fn(Range<usize>) -> Result<()> + Sync) -> Result<()> {
        self.stages.iter().try_for_each(|tasks| try_each(tasks.len(), |task| run(tasks[task].clone())))
    }

    /// Runs every task, each after those above it.
    pub fn try_downwards(&self, run: impl Fn(Range<usize>) -> Result<()> + Sync) -> Result<()> {
        self.stages.iter().rev().try_for_each(|tasks| try_each(tasks.len(), |task| run(tasks[task].clone())))
    }
}

/// Runs `job` on two inputs, side by side if they concern as many `nodes` as make that worthwhile.
pub fn both<T: Send, R: Send>(nodes: usize, [a, b]: [T; 2], job: impl Fn(T) -> R + Sync) -> [R; 2] {
    if nodes < SHARED_NODES { [job(a), job(b)] } else { rayon::join(|| job(a), || job(b)).into() }
}
