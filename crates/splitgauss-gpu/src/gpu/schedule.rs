//! The order of a sweep: colours, each of which holds no two neighbours and so can be swept at once.
//!
//! Rows stay where they are. One of a wide block is several cache lines long, so skipping rows wastes no bandwidth,
//! and the numbering that is best for coarsening can be kept.

use std::ops::Range;

use rayon::prelude::*;
use splitgauss::backend::LevelSpec;
use splitgauss::sparse::Symmetric;

const NONE: u32 = u32::MAX;
/// The rows of a patch.
const PATCH: usize = 4096;

pub struct Schedule {
    /// The colour of each row.
    pub colours: Vec<u32>,
    /// For each colour, the rows of each of its diagonal blocks.
    pub blocks: Vec<Vec<Range<u32>>>,
    /// The number of the patch that holds each row.
    pub patches: Vec<u32>,
}

impl Schedule {
    pub fn new(spec: &LevelSpec) -> Self {
        let (matrix, n) = (spec.matrix, spec.matrix.size());
        let (mut colours, mut blocks) = (vec![NONE; n], Vec::<Vec<Range<u32>>>::new());
        let mut barred_for = Vec::new();
        for block in 0..spec.block_starts.map_or(n, |starts| starts.len() - 1) {
            let rows = spec.block_starts.map_or(block..block + 1, |starts| starts[block]..starts[block + 1]);
            let neighbours = &matrix.columns()[matrix.starts()[rows.start]..matrix.starts()[rows.end]];
            let taken = neighbours.iter().map(|&other| colours[other as usize]).filter(|&colour| colour != NONE);
            let colour = if spec.keep_order {
                // Coming after every earlier neighbour gives the very sweep that the numbering does.
                taken.max().map_or(0, |last| last as usize + 1)
            } else {
                taken.for_each(|colour| barred_for[colour as usize] = block);
                barred_for.iter().take_while(|&&barred| barred == block).count()
            };
            if colour == blocks.len() {
                blocks.push(Vec::new());
                barred_for.push(usize::MAX);
            }
            colours[rows.clone()].fill(colour as u32);
            blocks[colour].push(rows.start as u32..rows.end as u32);
        }
        let patches = patches(matrix, PATCH);
        blocks.par_iter_mut().for_each(|blocks| blocks.sort_by_key(|rows| patches[rows.start as usize]));
        Self { colours, blocks, patches }
    }
}

/// Cuts the graph into balls of `size` nodes, and what is left between them.
///
/// The few planes of a 3-D grid that its natural order has in use at once overflow the device's cache. A patch does not.
fn patches(matrix: &Symmetric, size: usize) -> Vec<u32> {
    let (mut patches, mut queue) = (vec![NONE; matrix.size()], Vec::with_capacity(size));

    let mut seeds = 0..matrix.size();
    for patch in 0..matrix.size().div_ceil(size) as u32 {
        queue.clear();
        for head in 0..size {
            if head == queue.len() {
                let Some(seed) = seeds.find(|&seed| patches[seed] == NONE) else { break };
                patches[seed] = patch;
                queue.push(seed as u32);
            }
            for &next in matrix.row(queue[head] as usize).0 {
                if queue.len() < size && patches[next as usize] == NONE {
                    patches[next as usize] = patch;
                    queue.push(next);
                }
            }
        }
    }
    patches
}
