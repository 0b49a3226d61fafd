use std::sync::Arc;

use super::aggregate::Aggregates;
use super::galerkin::Galerkin;
use super::interpolate::{Spread, piecewise_constant};
use super::links::Links;
use super::{Profile, energy, knob, relax, tick};
use crate::Result;
use crate::factor::{self, Factor, Symbolic};
use crate::runtime::Watch;
use crate::sparse::{Csr, Symmetric, Tiling};

/// A level that keeps more than this share of its unknowns is not worth its cost.
const MOST_KEPT: f64 = 0.7;

/// How far to coarsen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Coarsening {
    /// A level with no more unknowns than this is factored. So is a larger one, if that is cheap beside the finest.
    pub coarsest: usize,
}

impl Default for Coarsening {
    fn default() -> Self {
        Self { coarsest: 200 }
    }
}

/// The part of a hierarchy that another matrix on the same pattern can reuse.
#[derive(Clone)]
pub struct Transfers {
    /// P from each level's coarser neighbour, finest first.
    pub interpolations: Vec<Arc<Csr>>,
    symbolic: Option<Arc<Symbolic>>,
}

/// Ever smaller matrices, each exactly PᵀAP of the one before.
pub struct Hierarchy {
    /// The matrices, finest first.
    pub matrices: Vec<Arc<Symmetric>>,
    /// What links them.
    pub transfers: Transfers,
    /// The factor of the last matrix, unless sweeps are all that it gets.
    pub coarsest: Option<Arc<Factor>>,
    /// Whether the finest matrix is like the square of a Laplacian.
    pub fourth_order: bool,
}

/// How interpolation is made.
#[derive(Clone, Copy)]
struct Recipe {
    threshold: f64,
    size: usize,
    corners: usize,
    spread: Spread,
    /// Jacobi steps, each of which widens the pattern by one link.
    reach: usize,
    energy_sweeps: usize,
}

impl Recipe {
    fn for_level(fourth_order: bool, depth: usize) -> Self {
        let k = |name: &str, default: f64| knob(&format!("{name}{}", depth.min(1)), knob(name, default));
        let d = |a: f64, b: f64| if fourth_order { b } else { a };
        Self {
            threshold: k("TH", 0.25),
            size: k("SIZE", 5.0) as usize,
            corners: k("COR", 2.0) as usize,
            spread: Spread {
                damping: k("DAMP", 0.7),
                most_entries: k("K", d(4.0, 8.0)) as usize,
                least_share: k("LS", 0.0),
            },
            reach: k("REACH", d(1.0, 2.0)) as usize,
            energy_sweeps: k("ES", d(0.0, 4.0)) as usize,
        }
    }
}

impl Hierarchy {
    /// Coarsens until a level is cheap to factor, or needs only sweeps.
    pub fn new(matrix: Arc<Symmetric>, coarsening: Coarsening, watch: &Watch) -> Result<Self> {
        // Smoothed weights can lose rank by accident. Plain ones cannot, so their verdict on the matrix stands.
        match Self::build(matrix.clone(), coarsening, true, watch) {
            Err(crate::Error::NotPositiveDefinite(_)) => Self::build(matrix, coarsening, false, watch),
            outcome => outcome,
        }
    }

    fn build(matrix: Arc<Symmetric>, coarsening: Coarsening, smoothed: bool, watch: &Watch) -> Result<Self> {
        let finest_entries = matrix.nnz() as f64;
        let (mut matrices, mut interpolations, mut fourth_order) = (vec![matrix], Vec::new(), false);
        let symbolic = loop {
            watch.check()?;
            let (matrix, depth) = (&matrices[matrices.len() - 1], interpolations.len());
            let cheap = || {
                let cost = factor::estimate(matrix);
                cost.entries <= knob("CE", 0.1) * finest_entries && cost.flops <= knob("CF", 30.0) * finest_entries
            };
            if matrix.size() <= coarsening.coarsest
                || (matrix.nnz() as f64 <= knob("CE", 0.1) * 0.4 * finest_entries && cheap())
            {
                break Some(Arc::new(Symbolic::new(matrix, watch)?));
            }
            tick("before level");
            let profile = Profile::of(matrix);
            fourth_order |= depth == 0 && profile.is_fourth_order();
            let recipe = Recipe::for_level(fourth_order, depth);
            let Some((interpolation, coarse)) = coarsen(matrix, &profile, recipe, smoothed, watch)? else {
                break None;
            };
            interpolations.push(Arc::new(interpolation));
            matrices.push(Arc::new(coarse));
        };
        Self::finish(matrices, Transfers { interpolations, symbolic }, fourth_order, watch)
    }

    /// The hierarchy of a matrix on the pattern that `transfers` came from, with no symbolic work.
    pub fn refreshed(matrix: Arc<Symmetric>, transfers: Transfers, watch: &Watch) -> Result<Self> {
        let fourth_order = Profile::of(&matrix).is_fourth_order();
        let mut matrices = vec![matrix];
        for (depth, interpolation) in transfers.interpolations.iter().enumerate() {
            watch.check()?;
            let coarse = Galerkin::new(&matrices[depth], interpolation).product()?;
            matrices.push(Arc::new(coarse));
        }
        Self::finish(matrices, transfers, fourth_order, watch)
    }

    fn finish(matrices: Vec<Arc<Symmetric>>, transfers: Transfers, fourth_order: bool, watch: &Watch) -> Result<Self> {
        let factor = |symbolic| Factor::new(symbolic, &matrices[matrices.len() - 1], watch).map(Arc::new);
        let coarsest = transfers.symbolic.clone().map(factor).transpose().map_err(|error| match error {
            // The row that it names is a coarse one, which would mislead.
            crate::Error::NotPositiveDefinite(_) if matrices.len() > 1 => super::galerkin::not_definite(),
            other => other,
        })?;
        tick("coarsest");
        Ok(Self { matrices, transfers, coarsest, fourth_order })
    }
}

/// One level's P and PᵀAP, unless the matrix does not coarsen.
fn coarsen(
    matrix: &Symmetric,
    profile: &Profile,
    recipe: Recipe,
    smoothed: bool,
    watch: &Watch,
) -> Result<Option<(Csr, Symmetric)>> {
    tick("profile");
    let smooth = relax::smooth_vector(matrix, profile, || Tiling::new(matrix, None));
    tick("smooth");
    let links = Links::new(matrix, profile, &smooth, recipe.threshold);
    let aggregates = Aggregates::new(&links, recipe.size, recipe.corners);
    tick("aggregates");
    let count = aggregates.count;
    if count == 0 || count as f64 > MOST_KEPT * matrix.size() as f64 {
        return Ok(None);
    }
    watch.check()?;
    if smoothed {
        let mut weights = recipe.spread.apply(&links, count, |row| aggregates.of(row).map(|at| (at, 1.0)).into_iter());
        for _ in 1..recipe.reach {
            weights = recipe.spread.apply(&links, count, |row| weights.entries(row));
        }
        tick("spread");
        energy::minimise(&mut weights, matrix, &smooth, recipe.energy_sweeps, watch)?;
        weights.scale_rows(&smooth);
        tick("energy");
        let galerkin = Galerkin::new(matrix, &weights);
        tick("transpose");
        // On an expander, smoothing would make the coarse matrix dense.
        if galerkin.predicted_entries() <= 2 * matrix.nnz() {
            let coarse = galerkin.product()?;
            tick("galerkin");
            return Ok(Some((weights, coarse)));
        }
    }
    let mut weights = piecewise_constant(&aggregates, matrix.size());
    weights.scale_rows(&smooth);
    let coarse = Galerkin::new(matrix, &weights).product()?;
    Ok(Some((weights, coarse)))
}
