//! How one level is coarsened.

use super::aggregate::{Aggregates, Shape};
use super::galerkin::Galerkin;
use super::intercept::with_intercept;
use super::interpolate::{Spread, piecewise_constant};
use super::links::Links;
use super::{Profile, energy, relax};
use crate::Result;
use crate::runtime::Watch;
use crate::sparse::{Csr, Symmetric};

/// A level that keeps more than this share of its unknowns is not worth its cost.
const MOST_KEPT: f64 = 0.7;

/// Aggregates that this share of their links leave are two nodes across, as cubes of eight are.
const THIN: f64 = 0.46;
/// Stencils with more entries than this are three-dimensional squares of a Laplacian.
const SOLID_STENCIL: usize = 18;

/// What coarsening a level gives.
pub(super) struct Coarsened {
    pub interpolation: Csr,
    /// PᵀAP.
    pub matrix: Symmetric,
    /// Whether each unknown just copies its aggregate.
    pub is_plain: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Recipe {
    /// A link is strong from this share of the heaviest.
    threshold: f64,
    shape: Shape,
    spread: Spread,
    /// Jacobi steps, each of which widens the pattern by one link. With none, P is piecewise constant.
    reach: usize,
    energy_sweeps: usize,
    /// Whether P stays piecewise constant over thin aggregates, where smoothing it costs much and gains little.
    may_stay_plain: bool,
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
    /// The same in three dimensions, where aggregates are thin and the Jacobi steps alone give such a basis.
    SolidFourthOrder,
    /// The same on an irregular mesh, where large aggregates would leave slow modes inside them.
    UnevenFourthOrder,
}

impl Kind {
    pub fn of(matrix: &Symmetric, profile: &Profile) -> Self {
        match (profile.is_fourth_order(), profile.is_uneven) {
            (false, false) => Self::Even,
            (false, true) => Self::Uneven,
            (true, false) if matrix.nnz() > SOLID_STENCIL * matrix.size() => Self::SolidFourthOrder,
            (true, false) => Self::FourthOrder,
            (true, true) => Self::UnevenFourthOrder,
        }
    }
}

impl Recipe {
    /// Set-up is dearest on the finest levels, so they get the least that their kind needs.
    ///
    /// `is_widened` says that a finer level has had its interpolation smoothed.
    pub fn new(kind: Kind, depth: usize, is_widened: bool, smoothed: bool) -> Self {
        // Widened stencils reach the corners by themselves.
        let shape = Shape { fills_corners: !is_widened, wanted: 5, least: 2 };
        let by_depth = |sweeps: [usize; 3]| sweeps[depth.min(2)];
        let narrow = Self {
            threshold: 0.3,
            shape,
            spread: Spread { damping: 0.8, most_entries: 4 },
            reach: 1,
            energy_sweeps: by_depth([0, 0, 2]),
            may_stay_plain: false,
        };
        let wide = Self {
            // A higher one would cut the links of every observed node, and break up the aggregates behind it.
            threshold: if depth == 0 { 0.05 } else { 0.1 },
            shape,
            spread: Spread { damping: 0.7, most_entries: 8 },
            reach: 2,
            energy_sweeps: by_depth([2, 3, 3]),
            may_stay_plain: false,
        };
        let recipe = match kind {
            Kind::Even => Self { may_stay_plain: depth == 0, ..narrow },
            Kind::Uneven => Self { energy_sweeps: by_depth([1, 2, 2]), ..narrow },
            Kind::FourthOrder => wide,
            Kind::SolidFourthOrder => {
                Self { spread: Spread { damping: 0.8, ..wide.spread }, energy_sweeps: by_depth([0, 1, 3]), ..wide }
            }
            Kind::UnevenFourthOrder => Self {
                threshold: 0.1,
                shape: Shape { wanted: 0, least: 3, ..shape },
                spread: Spread { most_entries: 6, ..wide.spread },
                reach: 3,
                energy_sweeps: 4,
                ..wide
            },
        };
        if smoothed { recipe } else { Self { reach: 0, ..recipe } }
    }

    pub fn never_plain(self) -> Self {
        Self { may_stay_plain: false, ..self }
    }

    /// P and PᵀAP, unless the matrix does not coarsen. `is_searching` says that the finest level had scrambled units.
    pub fn coarsen(
        self,
        matrix: &Symmetric,
        profile: &Profile,
        is_searching: bool,
        watch: &Watch,
    ) -> Result<Option<Coarsened>> {
        let is_useful =
            |aggregates: &Aggregates| (1..=(MOST_KEPT * matrix.size() as f64) as usize).contains(&aggregates.count);
        let plain = |interpolation: Csr| {
            let matrix = Galerkin::new(matrix, &interpolation).product()?;
            Ok(Some(Coarsened { interpolation, matrix, is_plain: true }))
        };
        if let Some(factors) = profile.is_crossed().then(|| Aggregates::of_factors(matrix)).flatten().filter(is_useful)
        {
            return plain(piecewise_constant(&factors, matrix.size()));
        }
        let smooth = relax::smooth_vector(matrix, profile, is_searching);
        let links = Links::new(matrix, profile, &smooth, self.threshold);
        let aggregates = Aggregates::new(&links, self.shape);
        if !is_useful(&aggregates) {
            return Ok(None);
        }
        watch.check()?;
        let completed = |mut weights: Csr| {
            weights.scale_rows(&smooth);
            with_intercept(weights, matrix)
        };
        if self.reach == 0 || (self.may_stay_plain && aggregates.cut_share(&links) > THIN) {
            return plain(completed(piecewise_constant(&aggregates, matrix.size())));
        }

        let mut weights =
            self.spread.apply(&links, &aggregates, |row| aggregates.of(row).map(|at| (at, 1.0)).into_iter());
        for _ in 1..self.reach {
            weights = self.spread.apply(&links, &aggregates, |row| weights.entries(row));
        }
        energy::minimise(&mut weights, matrix, &smooth, self.energy_sweeps, watch)?;
        let interpolation = completed(weights);
        let galerkin = Galerkin::new(matrix, &interpolation);
        // On an expander, smoothing would make the coarse matrix dense.
        if galerkin.predicted_entries() > 2 * matrix.nnz() {
            return plain(completed(piecewise_constant(&aggregates, matrix.size())));
        }
        let matrix = galerkin.product()?;
        Ok(Some(Coarsened { interpolation, matrix, is_plain: false }))
    }
}
