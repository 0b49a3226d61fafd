//! Conditional autoregressions on a neighbour graph (Besag 1974).

use super::prior::Prior;
use super::{check_positive, precision_of};
use crate::error::require;
use crate::gaussian::{Gaussian, Method, Options, SummarySpec};
use crate::runtime::memory;
use crate::sparse::Csr;
use crate::{Result, Seed, factor};

/// How far, relatively, rounding may part the weights of an edge's two directions.
const WEIGHT_TOLERANCE: f64 = 1e-10;
/// Past this many operations for a factor, the variances that scale a graph are estimated from draws.
const MOST_FLOPS: f64 = 1e11;
/// A large map is allowed this many for each entry, since its slow modes make draws a poor estimate.
const FLOPS_PER_ENTRY: f64 = 2e4;
const SCALING_DRAWS: u64 = 256;

/// The proper CAR with precision `tau` (D − `alpha` W). See [`Graph::car`].
pub fn car(weights: &Csr, alpha: f64, tau: f64, options: &Options) -> Result<Gaussian> {
    options.runtime.run(|_| Graph::new(weights)?.car(alpha, tau))?.gaussian(options)
}

/// The intrinsic CAR, flat along a constant on each component. See [`Graph::icar`] and [`Graph::scaling_factors`].
pub fn icar(weights: &Csr, sd: f64, scaled: bool, options: &Options) -> Result<Gaussian> {
    precision_of(sd)?;
    let graph = options.runtime.run(|_| Graph::new(weights))?;
    let factors = scaled.then(|| graph.scaling_factors(options)).transpose()?;
    options.runtime.run(|_| graph.icar(sd, factors.as_deref()))?.gaussian(options)
}

/// Drops the diagonal of a matrix of weights, and makes each edge go both ways. Messages count nodes from `first`.
pub fn adjacency(weights: &Csr, first: usize) -> Result<Csr> {
    let (nodes, cols) = (weights.rows(), weights.cols());
    require!(nodes == cols, "the matrix of a graph is square, not {nodes} x {cols}");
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
    degrees: Vec<f64>,
    components: Vec<u32>,
    sizes: Vec<usize>,
}

impl Graph {
    /// Checks weights as [`adjacency`] does: self-loops are dropped, and an edge given one way goes both ways.
    pub fn new(weights: &Csr) -> Result<Self> {
        let weights = adjacency(weights, 0)?;
        require!(weights.rows() > 0, "the graph has no nodes");
        let degrees = weights.map_rows(|node| weights.row(node).1.iter().copied().reduce(|a, b| a + b).unwrap_or(1.0));
        let (components, count) = weights.components();
        let mut sizes = vec![0; count];
        components.iter().for_each(|&component| sizes[component as usize] += 1);
        Ok(Self { weights, degrees, components, sizes })
    }

    /// The connected component of each node. They are numbered by their first nodes.
    pub fn components(&self) -> &[u32] {
        &self.components
    }

    /// The rank of the intrinsic precision.
    pub fn rank(&self) -> usize {
        self.degrees.len() - self.sizes.iter().filter(|&&size| size > 1).count()
    }

    /// The prior with precision `tau` (D − `alpha` W).
    pub fn car(&self, alpha: f64, tau: f64) -> Result<Prior> {
        require!(
            alpha.abs() < 1.0,
            "alpha must lie strictly between -1 and 1, not {alpha}; alpha = 1 is the intrinsic model, icar"
        );
        check_positive("tau", tau)?;
        let precision = Csr::from_diagonal(&self.degrees).add(tau, &self.weights, -tau * alpha);
        Ok(Prior { precision, null_space: None, root: None })
    }

    /// The prior with precision (D − W)/`sd`², times each component's entry of `factors` if those are given.
    pub fn icar(&self, sd: f64, factors: Option<&[f64]>) -> Result<Prior> {
        let (scale, count) = (precision_of(sd)?, self.sizes.len());
        require!(factors.is_none_or(|factors| factors.len() == count), "give a factor for each of {count} components");
        let factor = |&component: &u32| scale * factors.map_or(1.0, |factors| factors[component as usize]);
        let mut precision = Csr::from_diagonal(&self.degrees).add(1.0, &self.weights, -1.0);
        precision.scale_rows(&self.components.iter().map(factor).collect::<Vec<_>>());
        let flat: Vec<u32> = (0..count as u32).filter(|&component| self.sizes[component as usize] > 1).collect();
        let indicators = || Csr::selection(&self.components, count).multiply(&Csr::selection(&flat, count).transpose());
        Ok(Prior { precision, null_space: (!flat.is_empty()).then(indicators), root: None })
    }

    /// For each component, the geometric mean of the unscaled ICAR's variances (Sørbye and Rue 2014).
    ///
    /// It is exact unless the graph is too large to factor; then it is estimated from a fixed set of draws.
    pub fn scaling_factors(&self, options: &Options) -> Result<Vec<f64>> {
        let options =
            Options { method: Method::Cholesky, tol: 1e-4, backend: Options::default().backend, ..options.clone() };
        let prior = options.runtime.run(|_| self.icar(1.0, None))?;
        let mut unscaled = prior.clone().gaussian(&options)?;
        let cost = options.runtime.run(|_| Ok(factor::estimate(unscaled.precision().matrix()?)))?;
        let most_flops = MOST_FLOPS.max(FLOPS_PER_ENTRY * prior.precision.nnz() as f64);
        if cost.flops > most_flops || memory::ensure_fits(2.0 * cost.bytes, "").is_err() {
            unscaled = prior.gaussian(&Options { method: Method::Multigrid, ..options })?;
        }
        let summary = unscaled.summary(SummarySpec::new(SCALING_DRAWS, Seed(0)))?;
        let mut sums = vec![0.0; self.sizes.len()];
        self.components.iter().zip(&summary.sd).for_each(|(&component, sd)| sums[component as usize] += 2.0 * sd.ln());
        Ok(sums.iter().zip(&self.sizes).map(|(sum, &size)| (sum / size as f64).exp()).collect())
    }
}
