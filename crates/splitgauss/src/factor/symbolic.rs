//! The part of a factorisation that depends only on the pattern.

use super::fronts::amalgamate;
use super::graph::{Graph, positions};
use super::layout::{Layout, value_bytes};
use super::ordering::{self, Ordered};
use crate::Result;
use crate::runtime::{Watch, memory};
use crate::sparse::Symmetric;

/// What a factor costs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cost {
    /// The non-zero entries of L.
    pub entries: f64,
    /// The arithmetic of the factorisation: the sum of the squared column counts.
    pub flops: f64,
    /// The peak memory of [`Factor::new`](super::Factor::new).
    pub bytes: f64,
}

impl Cost {
    pub(super) fn ensure_fits(&self) -> Result<()> {
        memory::ensure_fits(self.bytes, "the Cholesky factor")
    }
}

/// A fill-reducing order and the structure of its factor, shared by all matrices with one pattern.
pub struct Symbolic {
    order: Vec<u32>,
    /// The row of the factor for each unknown.
    pub(super) position: Vec<u32>,
    cost: Cost,
    /// A factor that does not fit is counted but not laid out, since its indices alone may not fit.
    layout: Result<Layout>,
}

impl Symbolic {
    /// Orders and analyses the pattern of `a`.
    pub fn new(a: &Symmetric, watch: &Watch) -> Result<Self> {
        Self::search(a, false, watch)
    }

    /// As [`Symbolic::new`], with the best of all orders, for a pattern that will be factored hundreds of times.
    pub fn thorough(a: &Symmetric, watch: &Watch) -> Result<Self> {
        Self::search(a, true, watch)
    }

    fn search(a: &Symmetric, is_thorough: bool, watch: &Watch) -> Result<Self> {
        watch.begin("ordering", 0);
        let Ordered { graph, tree, names } = ordering::order(Graph::of(a), is_thorough, watch)?;
        let (fronts, mut order) = amalgamate(&tree);
        let cost = Cost { entries: tree.entries(), flops: tree.flops(), bytes: value_bytes(&fronts) };
        let layout = cost.ensure_fits().and_then(|()| Layout::new(&graph, &order, &fronts, watch));
        watch.check()?;
        if let Some(names) = names {
            order.iter_mut().for_each(|node| *node = names[*node as usize]);
        }
        Ok(Self { position: positions(&order), order, cost, layout })
    }

    /// What the factor will cost.
    pub fn cost(&self) -> Cost {
        self.cost
    }

    /// The unknown that each row of the factor stands for.
    pub fn order(&self) -> &[u32] {
        &self.order
    }

    pub(super) fn layout(&self) -> Result<&Layout> {
        self.layout.as_ref().map_err(Clone::clone)
    }

    /// The layout, for those who hold a factor that was built on it.
    pub(super) fn fitted_layout(&self) -> &Layout {
        self.layout.as_ref().expect("a factor is only built on a layout")
    }
}

impl std::fmt::Debug for Symbolic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Symbolic").field("size", &self.order.len()).field("cost", &self.cost).finish_non_exhaustive()
    }
}
