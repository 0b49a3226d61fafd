//! Log-likelihoods that are a sum of one term for each row of a block.

use super::{Block, Scalars};

/// The form of a term ℓ(η), less its [`Datum::constant`]. Below, softplus(t) = log(1 + eᵗ).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// −z²/2, with z = (y − η) · size / scale.
    Normal,
    /// yη − size · exp(min(η, 709)), which is 0 for size 0 at any η.
    Poisson,
    /// yη − size · softplus(η).
    Binomial,
    /// yt − (y + scale) softplus(t), with t = η + size − log scale.
    NegativeBinomial,
    /// −((dof + 1)/2) log(1 + z²/dof), with z as for `Normal`.
    StudentT,
}

/// One observation. A missing one has numbers that make its term zero.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Datum {
    /// What was seen.
    pub y: f64,
    /// The inverse scale, exposure, trials or log exposure.
    pub size: f64,
    /// Added to the term before terms are summed, so that large counts cost the sum no digits.
    pub constant: f64,
}

/// What all the observations share. A family ignores what it has no use for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parameters {
    /// The deviation of `Normal`, the scale of `StudentT`, or the dispersion of `NegativeBinomial`.
    pub scale: f64,
    /// The degrees of freedom of `StudentT`.
    pub dof: f64,
}

/// The quadratic slope · d − ½ curvature · d², in d = η − centre, that stands in for a term.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Expansion {
    /// η where d = 0.
    pub centre: f64,
    /// The slope there.
    pub slope: f64,
    /// Minus the second derivative.
    pub curvature: f64,
}

/// What a [`Pointwise`] is made from.
pub struct PointwiseSpec {
    /// The form of every term.
    pub family: Family,
    /// The same for all columns.
    pub parameters: Parameters,
    /// One for each row.
    pub data: Vec<Datum>,
    /// One for each row.
    pub expansions: Vec<Expansion>,
}

/// What the quadratics miss, on a device: φ(d) = slope · d − ½ curvature · d² − ℓ(centre + d) in each row.
pub trait Pointwise: Send + Sync {
    /// Each column's Σ φ(`d`), summed in a fixed order, with φ′ of each element into `gradient` if that is given.
    fn evaluate(&self, d: &Block, gradient: Option<&mut Block>) -> Scalars;
}
