use std::sync::Arc;

use super::Profile;
use super::galerkin::{self, Galerkin};
use super::intercept::with_intercept;
use super::lines::{LineLayout, Lines};
use super::recipe::{Coarsened, Kind, Recipe};
use crate::backend::Backend;
use crate::factor::{self, Factor, Symbolic};
use crate::runtime::Watch;
use crate::sparse::{Csr, Order, Symmetric};
use crate::{Error, Result};

/// A level is factored once its factor has at most this many entries for each of the finest matrix,
const FACTOR_ENTRIES: f64 = 0.015;
/// and takes at most this many flops for each.
const FACTOR_FLOPS: f64 = 100.0;

/// How far to coarsen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Coarsening {
    /// A level with no more unknowns than this is factored. So is a larger one, if that is cheap beside the finest.
    pub coarsest: usize,
    /// Whether to smooth P even where that costs more set-up than its fewer cycles repay on a CPU.
    pub always_smooths: bool,
}

impl Default for Coarsening {
    fn default() -> Self {
        Self { coarsest: 200, always_smooths: false }
    }
}

/// The part of a hierarchy that another matrix on the same pattern can reuse.
#[derive(Clone)]
pub struct Transfers {
    /// P from each level's coarser neighbour, finest first.
    pub interpolations: Vec<Arc<Csr>>,
    /// The lines that every level sweeps whole, if there are any.
    pub lines: Option<LineLayout>,
    /// The ω of each level's sweeps.
    pub omegas: Vec<f64>,
    /// The coarse matrices, for their patterns.
    patterns: Vec<Arc<Symmetric>>,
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
}

impl Hierarchy {
    /// Chooses an order for `matrix`, given the one in which `backend` would sweep a matrix, and coarsens it in that order.
    pub fn arranged(matrix: &Arc<Symmetric>, backend: &dyn Backend, watch: &Watch) -> Result<(Order, Self)> {
        let sweep_order = |matrix: &Symmetric| backend.order(matrix);
        let coarsening = Coarsening {
            coarsest: Coarsening::default().coarsest.max(backend.factored_rows(matrix.size())),
            always_smooths: backend.wants_few_cycles(),
        };
        let Some(lines) = (matrix.size() > coarsening.coarsest).then(|| Lines::find(matrix)).flatten() else {
            let order = sweep_order(matrix);
            return Self::new(order.permute(matrix), coarsening, watch).map(|hierarchy| (order, hierarchy));
        };
        let spatial = Arc::new(lines.spatial_matrix(matrix));
        let spatial_order = sweep_order(&spatial);
        let (order, spatial) = (lines.order(&spatial_order), spatial_order.permute(&spatial));
        Self::guided(order.permute(matrix), Some((lines.layout, spatial)), coarsening, watch)
            .map(|hierarchy| (order, hierarchy))
    }

    /// Coarsens until a level is cheap to factor, or needs only sweeps.
    pub fn new(matrix: Arc<Symmetric>, coarsening: Coarsening, watch: &Watch) -> Result<Self> {
        Self::guided(matrix, None, coarsening, watch)
    }

    fn guided(matrix: Arc<Symmetric>, lines: Guide, coarsening: Coarsening, watch: &Watch) -> Result<Self> {
        // Smoothed weights can lose rank by accident. Plain ones cannot, so their verdict on the matrix stands.
        match Self::build(matrix.clone(), lines.clone(), coarsening, true, watch) {
            Err(Error::NotPositiveDefinite(_)) => Self::build(matrix, lines, coarsening, false, watch),
            outcome => outcome,
        }
    }

    fn build(
        matrix: Arc<Symmetric>,
        mut lines: Guide,
        coarsening: Coarsening,
        smoothed: bool,
        watch: &Watch,
    ) -> Result<Self> {
        let finest_entries = matrix.nnz() as f64;
        let is_cheap = |matrix: &Symmetric| {
            let most_entries = FACTOR_ENTRIES * finest_entries;
            let fits = |cost: factor::Cost| cost.entries <= most_entries && cost.flops <= FACTOR_FLOPS * finest_entries;
            matrix.size() <= coarsening.coarsest
                || (matrix.nnz() as f64 <= most_entries && fits(factor::estimate(matrix)))
        };
        let (mut matrices, mut interpolations, mut kind) = (vec![matrix], Vec::new(), None);
        let (mut omegas, mut is_searching, mut is_widened) = (Vec::new(), false, false);
        let symbolic = loop {
            watch.check()?;
            let (matrix, depth) = (&matrices[matrices.len() - 1], interpolations.len());
            if is_cheap(matrix) {
                break Some(Arc::new(Symbolic::new(matrix, watch)?));
            }
            let guide = lines.as_ref().map_or(matrix, |(_, spatial)| spatial);
            let profile = Profile::of(guide);

            is_searching |= depth == 0 && profile.is_scrambled;
            let recipe = Recipe::new(*kind.get_or_insert(Kind::of(guide, &profile)), depth, is_widened, smoothed);
            let recipe = if coarsening.always_smooths { recipe.never_plain() } else { recipe };
            let coarsened = recipe.coarsen(guide, &profile, is_searching, watch)?;
            omegas.push(relaxation(&profile, coarsened.as_ref().is_some_and(|level| level.is_plain)));
            let Some(Coarsened { mut interpolation, matrix: mut coarse, is_plain }) = coarsened else {
                break None;
            };
            is_widened |= !is_plain;
            if let Some((layout, spatial)) = &mut lines {
                *spatial = Arc::new(coarse);
                interpolation = with_intercept(layout.lift(&interpolation), matrix);
                coarse = Galerkin::new(matrix, &interpolation).product()?;
            }
            interpolations.push(Arc::new(interpolation));
            matrices.push(Arc::new(coarse));
        };
        let (lines, patterns) = (lines.map(|guide| guide.0), matrices[1..].to_vec());
        Self::finish(matrices, Transfers { interpolations, omegas, lines, patterns, symbolic }, watch)
    }

    /// The hierarchy of a matrix on the pattern that `transfers` came from, with no symbolic work.
    pub fn refreshed(matrix: Arc<Symmetric>, transfers: Transfers, watch: &Watch) -> Result<Self> {
        let mut matrices = vec![matrix];
        for (depth, interpolation) in transfers.interpolations.iter().enumerate() {
            watch.check()?;
            let coarse = Galerkin::new(&matrices[depth], interpolation).product_on(&transfers.patterns[depth])?;
            matrices.push(Arc::new(coarse));
        }
        Self::finish(matrices, transfers, watch)
    }

    fn finish(matrices: Vec<Arc<Symmetric>>, transfers: Transfers, watch: &Watch) -> Result<Self> {
        let factor = |symbolic| Factor::new(symbolic, &matrices[matrices.len() - 1], watch).map(Arc::new);
        let coarsest = transfers.symbolic.clone().map(factor).transpose().map_err(|error| match error {
            // The row that it names is a coarse one, which would mislead.
            Error::NotPositiveDefinite(_) if matrices.len() > 1 => galerkin::not_definite(),
            other => other,
        })?;
        Ok(Self { matrices, transfers, coarsest })
    }
}

/// Over-relaxation helps only where some smooth vector has little energy, and most where P is rough.
fn relaxation(profile: &Profile, is_plain: bool) -> f64 {
    match (profile.smoothness < 0.5, is_plain && !profile.is_crossed()) {
        (false, _) => 1.0,
        (true, false) => 1.1,
        (true, true) => 1.3,
    }
}

/// A level's lines and its spatial matrix, which is then what chooses the interpolation.
type Guide = Option<(LineLayout, Arc<Symmetric>)>;
