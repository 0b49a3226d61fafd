//! Conditional autoregressions on a neighbour graph (Besag 1974).

use std::cmp::Ordering;
use std::sync::OnceLock;

use super::prior::Prior;
use super::{check_positive, precision_of};
use crate::error::require;
use crate::gaussian::{Gaussian, Method, Options, SummarySpec};
use crate::runtime::memory;
use crate::sparse::{Csr, RowWriter, is_exactly_symmetric};
use crate::{Result, Seed, factor};

/// How far, relatively, rounding may part the weights of an edge's two directions.
const WEIGHT_TOLERANCE: f64 = 1e-10;
/// Past this many operations for a factor, the variances that scale a graph are estimated from draws.
const MOST_FLOPS: f64 = 1e11;
/// A large map is allowed this many for each entry, since its slow modes make draws a poor estimate.
const FLOPS_PER_ENTRY: f64 = 2e4;
const SCALING_DRAWS: u64 = 256;

/// The proper CAR with precision `tau` (D − `alpha` W). See [`Graph::car`].
pub fn car(weights: Csr, alpha: f64, tau: f64, options: &Options) -> Result<Gaussian> {
    options.runtime.run(|_| Graph::new(weights)?.car(alpha, tau)?.pruned_for(alpha).trusted(options))
}

/// The intrinsic CAR, flat along a constant on each component. See [`Graph::icar`] and [`Graph::scaling_factors`].
pub fn icar(weights: Csr, sd: f64, scaled: bool, options: &Options) -> Result<Gaussian> {
    precision_of(sd)?;
    if !scaled {
        return options.runtime.run(|_| Graph::new(weights)?.icar(sd, None)?.trusted(options));
    }
    let graph = options.runtime.run(|_| Graph::new(weights))?;
    let factors = graph.scaling_factors(options)?;
    options.runtime.run(|_| graph.icar(sd, Some(&factors))?.trusted(options))
}

/// Drops the diagonal of a matrix of weights, and makes each edge go both ways. Messages count nodes from `first`.
pub fn adjacency(weights: Csr, first: usize) -> Result<Csr> {
    let (nodes, cols) = (weights.rows(), weights.cols());
    require!(nodes == cols, "the matrix of a graph is square, not {nodes} x {cols}");
    let is_positive = || weights.values().iter().fold(true, |all, &weight| all & (weight > 0.0) & (weight <= f64::MAX));
    let loops = || weights.sum_rows(|node| [f64::from(u8::from(weights.row(node).0.contains(&(node as u32))))]);
    if rayon::join(is_positive, || is_exactly_symmetric(&weights) && loops() == [0.0]) == (true, true) {
        return Ok(weights);
    }
    let reversed = weights.transpose();
    let room = |node| weights.row_len(node) + reversed.row_len(node);
    Csr::try_from_rows(
        nodes,
        nodes,
        room,
        || (),
        |(), node, out| {
            for (other, weight) in weights.entries(node).filter(|&(other, _)| other != node) {
                let (back, from, to) = (reversed.get(node, other), node + first, other + first);
                require!(
                    weight > 0.0 && weight.is_finite(),
                    "entry ({from}, {to}), counted from {first}, is {weight}, but the weight of an edge is positive \
                     and finite"
                );
                let larger = weight.max(back);
                require!(
                    back == 0.0 || (weight - back).abs() <= WEIGHT_TOLERANCE * larger,
                    "entries ({from}, {to}) and ({to}, {from}), counted from {first}, are {weight} and {back}, but an \
                     edge has one weight; save the weights without standardising their rows"
                );
                out.push(other as u32, larger);
            }
            for (other, weight) in reversed.entries(node).filter(|&(other, _)| weights.get(node, other) == 0.0) {
                out.push(other as u32, weight);
            }
            out.sort();
            Ok(())
        },
    )
}

/// A checked neighbour graph with weights W, whose row sums are D. A lone node counts as having degree 1.
///
/// Call its methods inside a runtime's job, except [`Graph::scaling_factors`], which starts its own.
#[derive(Clone, Debug)]
pub struct Graph {
    weights: Csr,
    /// The component of each node, and the size of each component.
    components: OnceLock<(Vec<u32>, Vec<usize>)>,
}

impl Graph {
    /// Checks weights as [`adjacency`] does: self-loops are dropped, and an edge given one way goes both ways.
    pub fn new(weights: Csr) -> Result<Self> {
        let weights = adjacency(weights, 0)?;
        require!(weights.rows() > 0, "the graph has no nodes");
        Ok(Self { weights, components: OnceLock::new() })
    }

    /// The number of nodes.
    pub fn size(&self) -> usize {
        self.weights.rows()
    }

    /// The connected component of each node. They are numbered by their first nodes.
    pub fn components(&self) -> &[u32] {
        &self.components_and_sizes().0
    }

    fn components_and_sizes(&self) -> &(Vec<u32>, Vec<usize>) {
        self.components.get_or_init(|| {
            let (labels, count) = self.weights.components();
            let mut sizes = vec![0; count];
            labels.chunk_by(u32::eq).for_each(|run| sizes[run[0] as usize] += run.len());
            (labels, sizes)
        })
    }

    /// The rank of the intrinsic precision.
    pub fn rank(&self) -> usize {
        self.size() - self.components_and_sizes().1.iter().filter(|&&size| size > 1).count()
    }

    /// The prior with precision `tau` (D − `alpha` W).
    pub fn car(&self, alpha: f64, tau: f64) -> Result<Prior> {
        require!(
            alpha.abs() < 1.0,
            "alpha must lie strictly between -1 and 1, not {alpha}; alpha = 1 is the intrinsic model, icar"
        );
        check_positive("tau", tau)?;
        Ok(Prior { precision: self.precision(alpha, |_| tau), flat: None, root: None })
    }

    /// The prior with precision (D − W)/`sd`², times each component's entry of `factors` if those are given.
    pub fn icar(&self, sd: f64, factors: Option<&[f64]>) -> Result<Prior> {
        let scale = precision_of(sd)?;
        if let Some(factors) = factors {
            let count = self.components_and_sizes().1.len();
            require!(factors.len() == count, "give a factor for each of {count} components");
        }
        let factor = |node: usize| factors.map_or(scale, |factors| scale * factors[self.components()[node] as usize]);
        let (flat, precision) = rayon::join(|| self.indicators(), || self.precision(1.0, factor));
        Ok(Prior { precision, flat, root: None })
    }

    /// D − `alpha` W, with each row times its `scale`.
    fn precision(&self, alpha: f64, scale: impl Fn(usize) -> f64 + Sync) -> Csr {
        let (weights, n) = (&self.weights, self.size());
        let fill = |_: &mut (), node: usize, out: &mut RowWriter| {
            let ((others, values), scale) = (weights.row(node), scale(node));
            let degree = if values.is_empty() { 1.0 } else { values.iter().sum() };
            let (before, link) = (others.iter().take_while(|&&other| (other as usize) < node).count(), -scale * alpha);
            out.push_all((0..others.len() + 1).map(|at| match at.cmp(&before) {
                Ordering::Less => (others[at], link * values[at]),
                Ordering::Equal => (node as u32, scale * degree),
                Ordering::Greater => (others[at - 1], link * values[at - 1]),
            }));
        };
        Csr::from_rows(n, n, |node| weights.row_len(node) + 1, || (), fill)
    }

    /// A row of ones on each component that is not a lone node, if there are such.
    fn indicators(&self) -> Option<Csr> {
        let (labels, sizes) = self.components_and_sizes();
        let flat: Vec<u32> = (0..sizes.len() as u32).filter(|&component| sizes[component as usize] > 1).collect();
        (!flat.is_empty()).then(|| match sizes.len() {
            1 => Csr::from_rows(
                1,
                self.size(),
                |_| self.size(),
                || (),
                |(), _, out| out.push_all((0..labels.len() as u32).map(|node| (node, 1.0))),
            ),
            count => Csr::selection(labels, count).transpose().pick_rows(&flat),
        })
    }

    /// For each component, the geometric mean of the unscaled ICAR's variances (Sørbye and Rue 2014).
    ///
    /// It is exact unless the graph is too large to factor; then it is estimated from a fixed set of draws.
    pub fn scaling_factors(&self, options: &Options) -> Result<Vec<f64>> {
        let options =
            Options { method: Method::Cholesky, tol: 1e-4, backend: Options::default().backend, ..options.clone() };
        let (mut unscaled, cost) = options.runtime.run(|_| {
            let unscaled = self.icar(1.0, None)?.trusted(&options)?;
            let cost = factor::estimate(unscaled.precision().matrix()?);
            Ok((unscaled, cost))
        })?;
        let most_flops = MOST_FLOPS.max(FLOPS_PER_ENTRY * (self.weights.nnz() + self.size()) as f64);
        if cost.flops > most_flops || memory::ensure_fits(2.0 * cost.bytes, "").is_err() {
            unscaled = unscaled.update().method(Method::Multigrid).build_lazily()?;
        }
        let summary = unscaled.summary(SummarySpec::new(SCALING_DRAWS, Seed(0)))?;
        let (labels, sizes) = self.components_and_sizes();
        let mut sums = vec![0.0; sizes.len()];
        labels.iter().zip(&summary.sd).for_each(|(&component, sd)| sums[component as usize] += 2.0 * sd.ln());
        Ok(sums.iter().zip(sizes).map(|(sum, &size)| (sum / size as f64).exp()).collect())
    }
}
