//! Minimum degree orders: exact on bit sets for the leaves of a dissection, approximate for anything larger.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::SymbolicSparseColMatRef;
use faer::sparse::linalg::amd;

use crate::factor::graph::Graph;
use crate::runtime::simd::Kernel;
use crate::{Error, Result};

/// The most nodes in a leaf.
pub const LEAF: usize = 128;
/// Words in the set of a node's neighbours. Those past the leaf's own hold the separators around it.
const WORDS: usize = 4;

/// Reorders the nodes of a leaf. Degrees count their neighbours outside it, which are eliminated later.
pub struct Leaf<'a> {
    pub graph: &'a Graph<'a>,
    pub nodes: &'a mut [u32],
    /// All zeros, and left so.
    pub local: &'a mut [u32],
    pub touched: &'a mut Vec<u32>,
}

impl Kernel for Leaf<'_> {
    type Output = ();

    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Self { graph, nodes, local, touched } = self;
        let count = nodes.len();
        touched.clear();
        touched.extend_from_slice(nodes);
        (1..).zip(&*nodes).for_each(|(bit, &node)| local[node as usize] = bit);
        let mut sets = [[0u64; WORDS]; LEAF];
        for (set, &node) in sets.iter_mut().zip(&*nodes) {
            for &neighbour in graph.neighbours(node) {
                if local[neighbour as usize] == 0 {
                    // Where the bits run out, outer nodes share them and degrees are a little low.
                    let outer = touched.len() - count;
                    let room = 64 * WORDS - count;
                    local[neighbour as usize] = (count + if outer < room { outer } else { outer % room }) as u32 + 1;
                    touched.push(neighbour);
                }
                let bit = local[neighbour as usize] as usize - 1;
                set[bit / 64 % WORDS] |= 1 << (bit % 64);
            }
        }
        touched.iter().for_each(|&node| local[node as usize] = 0);

        let size = |set: &[u64; WORDS]| set.iter().map(|word| word.count_ones()).sum::<u32>() as u16;
        // The degree in the high bits and the node in the low, so that one vector minimum finds the pivot.
        let key = |degree: u16, node: usize| degree * LEAF as u16 + node as u16;
        let mut keys = [u16::MAX; LEAF];
        (0..count).for_each(|node| keys[node] = key(size(&sets[node]), node));
        let (mut waiting, mut done) = (u128::MAX >> (128 - count), 0);
        while waiting != 0 {
            let pivot = usize::from(keys.iter().fold(u16::MAX, |least, &key| least.min(key))) % LEAF;
            let (mut clique, mut gone) = (sets[pivot], [0u64; WORDS]);
            let neighbours = (u128::from(clique[1]) << 64 | u128::from(clique[0])) & waiting;
            // Neighbours with no neighbours of their own outside the clique go with the pivot, at no cost.
            for node in bits(neighbours) {
                if (0..WORDS).fold(0, |extra, word| extra | sets[node][word] & !clique[word]) == 0 {
                    gone[node / 64] |= 1 << (node % 64);
                    (nodes[done], keys[node]) = (touched[node], u16::MAX);
                    waiting &= !(1 << node);
                    done += 1;
                }
            }
            (0..WORDS).for_each(|word| clique[word] &= !gone[word]);
            for node in bits(neighbours & waiting) {
                sets[node] = std::array::from_fn(|word| sets[node][word] & !gone[word] | clique[word]);
                keys[node] = key(size(&sets[node]), node);
            }
        }
    }
}

#[inline(always)]
fn bits(mut set: u128) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize % LEAF);
        set &= set.wrapping_sub(1);
        lowest
    })
}

/// Reorders `nodes` by approximate minimum degree on the graph among them. `local` is all zeros, and is left so.
pub fn approximate(graph: &Graph, nodes: &mut [u32], local: &mut [u32]) -> Result<()> {
    let n = nodes.len();
    let inner = graph.among(nodes, local);
    let (mut starts, mut targets) = (vec![0], Vec::with_capacity(inner.targets.len() / 2));
    for node in 0..n {
        targets.extend(inner.neighbours(node as u32).iter().map(|&other| other as usize).filter(|&other| other < node));
        targets[starts[node]..].sort_unstable();
        starts.push(targets.len());
    }
    let pattern = SymbolicSparseColMatRef::new_checked(n, n, &starts, None, &targets);
    let (mut order, mut inverse) = (vec![0; n], vec![0; n]);
    let mut scratch = MemBuffer::new(amd::order_scratch::<usize>(n, targets.len()));
    amd::order(&mut order, &mut inverse, pattern, amd::Control::default(), MemStack::new(&mut scratch))
        .map_err(|cause| Error::Memory(format!("the minimum degree ordering failed: {cause}")))?;
    let order: Vec<u32> = order.into_iter().map(|number| nodes[number]).collect();
    nodes.copy_from_slice(&order);
    Ok(())
}
