//! How one level is coarsened.

use super::aggregate::{Aggregates, Shape};
use super::galerkin::Galerkin;
use super::interpolate::{Spread, piecewise_constant};
use super::links::Links;
use super::{Profile, energy, knob, relax, tick};
use crate::Result;
use crate::runtime::Watch;
use crate::sparse::{Csr, Symmetric};

/// A level that keeps more than this share of its unknowns is not worth its cost.
const MOST_KEPT: f64 = 0.7;

#[derive(Clone, Copy)]
pub(super) struct Recipe {
    /// A link is strong from this share of the heaviest.
    threshold: f64,
    shape: Shape,
    spread: Spread,
    /// Jacobi steps, each of which widens the pattern by one link. With none, P is piecewise constant.
    reach: usize,
    energy_sweeps: usize,
}

/// What the finest matrix is like, which decides the recipe on every level.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A Laplacian with links of like weight.
    Even,
    /// A Laplacian with links of very different weights.
    Uneven,
    /// The square of a Laplacian, which needs a smoother basis, and so a wider one of low energy.
    FourthOrder,
}

impl Kind {
    pub fn of(profile: &Profile) -> Self {
        match (profile.is_fourth_order(), profile.is_uneven) {
            (true, _) => Self::FourthOrder,
            (false, true) => Self::Uneven,
            (false, false) => Self::Even,
        }
    }
}

impl Recipe {
    /// Set-up is dearest on the finest levels, so they get the least that their kind needs.
    pub fn new(kind: Kind, depth: usize, smoothed: bool) -> Self {
        let k = |name: &str, default: f64| knob(&format!("{name}{}", depth.min(2)), knob(name, default));
        let fourth_order = kind == Kind::FourthOrder;
        let d = |a: f64, b: f64| if fourth_order { b } else { a };
        let z = |a: f64, b: f64| if depth == 0 { a } else { b };
        let energy_sweeps = match (kind, depth) {
            (Kind::Even, 0 | 1) => 0.0,
            (Kind::Uneven, 0) => 1.0,
            (Kind::FourthOrder, 1..) => 3.0,
            _ => 2.0,
        };
        Self {
            threshold: k("TH", d(0.3, 0.2)),
            shape: Shape {
                fills_corners: k("COR", z(1.0, 0.0)) > 0.0,
                wanted: k("SIZE", 5.0) as usize,
                least: k("LEAST", 2.0) as usize,
            },
            spread: Spread { damping: k("DAMP", d(0.8, 0.7)), most_entries: k("K", d(z(4.0, 6.0), 8.0)) as usize },
            reach: if smoothed { k("REACH", d(1.0, 2.0)) as usize } else { 0 },
            energy_sweeps: k("ES", energy_sweeps) as usize,
        }
    }

    /// P and PᵀAP, unless the matrix does not coarsen.
    pub fn coarsen(self, matrix: &Symmetric, profile: &Profile, watch: &Watch) -> Result<Option<(Csr, Symmetric)>> {
        let is_useful =
            |aggregates: &Aggregates| (1..=(MOST_KEPT * matrix.size() as f64) as usize).contains(&aggregates.count);
        let plain = |aggregates: &Aggregates, smooth: &[f64]| {
            let mut weights = piecewise_constant(aggregates, matrix.size());
            weights.scale_rows(smooth);
            let coarse = Galerkin::new(matrix, &weights).product()?;
            Ok(Some((weights, coarse)))
        };
        tick("profile");
        if let Some(factors) = profile.is_crossed().then(|| Aggregates::of_factors(matrix)).flatten().filter(is_useful)
        {
            return plain(&factors, &vec![1.0; matrix.size()]);
        }
        let smooth = relax::smooth_vector(matrix, profile);
        tick("smooth");
        let links = Links::new(matrix, profile, &smooth, self.threshold);
        let aggregates = Aggregates::new(&links, self.shape);
        tick("aggregates");
        if !is_useful(&aggregates) {
            return Ok(None);
        }
        watch.check()?;
        if self.reach == 0 {
            return plain(&aggregates, &smooth);
        }
        let count = aggregates.count;
        let mut weights = self.spread.apply(&links, count, |row| aggregates.of(row).map(|at| (at, 1.0)).into_iter());
        for _ in 1..self.reach {
            weights = self.spread.apply(&links, count, |row| weights.entries(row));
        }
        tick("spread");
        energy::minimise(&mut weights, matrix, &smooth, self.energy_sweeps, watch)?;
        weights.scale_rows(&smooth);
        tick("energy");
        let galerkin = Galerkin::new(matrix, &weights);
        tick("transpose");
        // On an expander, smoothing would make the coarse matrix dense.
        if galerkin.predicted_entries() > 2 * matrix.nnz() {
            return plain(&aggregates, &smooth);
        }
        let coarse = galerkin.product()?;
        tick("galerkin");
        Ok(Some((weights, coarse)))
    }
}
