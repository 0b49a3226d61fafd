//! Splittings as plain descriptions, apart from any matrix. [`Loaded`](crate::iterate::Loaded) applies one to a matrix.

use std::fmt;

use super::Custom;
use crate::backend::Backend;
use crate::error::require;
use crate::sparse::Order;
use crate::{Error, Result};

/// A choice of M in A = M − N, where A = L + D + Lᵀ. A parameter that is `None` is tuned on loading.
#[derive(Clone, Debug, PartialEq)]
pub enum Scheme {
    /// M = I/ω.
    Richardson {
        /// Any positive number.
        omega: Option<f64>,
    },
    /// M = D/ω.
    Jacobi(Relaxation),
    /// M = D/ω + L. With ω = 1 it is Gauss-Seidel, whose sampler is Gibbs's.
    Sor(Relaxation),
    /// An SOR sweep, then the same sweep reversed.
    Ssor(Relaxation),
    /// A cycle of algebraic multigrid.
    Multigrid,
    /// M = A.
    Cholesky,
    /// Two Chebyshev runs of a cycle, which make a cycle with M⁻¹ = (I − P²)A⁻¹ for their error polynomial P.
    Chebyshev {
        /// The cycle that is accelerated.
        inner: Box<Scheme>,
        /// The cycles in each run.
        degree: Option<usize>,
    },
    /// The user's own M.
    Custom(Custom),
}

/// What the splittings that are built on D have in common.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Relaxation {
    /// ω, which lies in (0, 2) for a sweep.
    pub omega: Option<f64>,
    /// The diagonal blocks of D, or `None` for its single entries.
    pub blocks: Option<Blocks>,
    /// Whether a sweep may leave the caller's order for one that caches and threads prefer.
    pub tuned_order: bool,
}

impl From<f64> for Relaxation {
    fn from(omega: f64) -> Self {
        Self { omega: Some(omega), ..Self::default() }
    }
}

/// A partition of the unknowns.
#[derive(Clone, Debug, PartialEq)]
pub enum Blocks {
    /// Runs of this many consecutive unknowns, of which the last may be shorter.
    Size(usize),
    /// A label for each unknown. Blocks are swept by increasing label.
    Labels(Vec<i64>),
    /// The unknowns of each block, in the order of the sweep.
    Groups(Vec<Vec<usize>>),
}

impl Blocks {
    /// An order in which each block is a run, with the start of each run and then `n`.
    pub fn arrange(&self, n: usize) -> Result<(Order, Vec<usize>)> {
        let labels = match self {
            Self::Size(size) => {
                require!(*size > 0, "blocks must hold at least 1 unknown");
                return Ok((Order::NATURAL, (0..n).step_by(*size).chain([n]).collect()));
            }
            Self::Labels(labels) => labels,
            Self::Groups(groups) => &label_groups(groups, n)?,
        };
        require!(labels.len() == n, "blocks has {} labels, and the precision has {n} unknowns", labels.len());
        let mut rows: Vec<u32> = (0..n as u32).collect();
        rows.sort_by_key(|&row| labels[row as usize]);
        let is_start = |&at: &usize| at == 0 || at == n || labels[rows[at] as usize] != labels[rows[at - 1] as usize];
        let starts = (0..=n).filter(is_start).collect();
        Ok((Order::new(rows), starts))
    }
}

fn label_groups(groups: &[Vec<usize>], n: usize) -> Result<Vec<i64>> {
    let mut labels = vec![-1; n];
    for (label, group) in (0..).zip(groups) {
        for &row in group {
            require!(row < n, "block {label} holds unknown {row}, and the precision has {n}");
            require!(labels[row] < 0, "unknown {row} is in block {} and again in block {label}", labels[row]);
            labels[row] = label;
        }
    }
    match labels.iter().position(|&label| label < 0) {
        Some(row) => Err(Error::Input(format!("unknown {row} is in no block"))),
        None => Ok(labels),
    }
}

impl Scheme {
    /// Refuses a factor of the whole matrix anywhere but on the CPU.
    pub fn check_device(&self, backend: &dyn Backend) -> Result<()> {
        require!(
            backend.is_host() || *self != Self::Cholesky,
            "sparse Cholesky runs only on the CPU, and the device is {:?}: choose another method, or the CPU",
            backend.name()
        );
        if let Self::Chebyshev { inner, .. } = self { inner.check_device(backend) } else { Ok(()) }
    }

    /// Plain Jacobi.
    pub fn jacobi() -> Self {
        Self::Jacobi(1.0.into())
    }

    /// Gauss-Seidel in the caller's order.
    pub fn gauss_seidel() -> Self {
        Self::Sor(1.0.into())
    }

    /// Whether it is a forward pass and its adjoint, which is what Chebyshev sampling needs.
    pub fn is_cycle(&self) -> bool {
        matches!(self, Self::Ssor(_) | Self::Multigrid | Self::Cholesky | Self::Chebyshev { .. })
    }

    /// Its ω, blocks and order, if it is built on D.
    pub fn relaxation(&self) -> Option<&Relaxation> {
        match self {
            Self::Jacobi(relaxation) | Self::Sor(relaxation) | Self::Ssor(relaxation) => Some(relaxation),
            _ => None,
        }
    }

    /// Its ω, or that of the cycle that it accelerates.
    pub fn omega(&self) -> Option<f64> {
        match self {
            Self::Richardson { omega } => *omega,
            Self::Chebyshev { inner, .. } => inner.omega(),
            _ => self.relaxation()?.omega,
        }
    }

    /// The same splitting with another ω, if it has one of its own.
    pub fn with_omega(&self, value: f64) -> Self {
        let mut scheme = self.clone();
        if let Self::Richardson { omega }
        | Self::Jacobi(Relaxation { omega, .. })
        | Self::Sor(Relaxation { omega, .. })
        | Self::Ssor(Relaxation { omega, .. }) = &mut scheme
        {
            *omega = Some(value);
        }
        scheme
    }

    /// Checks what can be checked without a matrix.
    pub fn check(&self) -> Result<()> {
        match (self, self.omega()) {
            (Self::Chebyshev { inner, degree }, _) => {
                require!(*degree != Some(0), "degree must be at least 1");
                require!(inner.is_cycle(), "Chebyshev accelerates SSOR, Multigrid or Cholesky; {inner} is not a cycle");
                inner.check()?;
            }
            (Self::Sor(_) | Self::Ssor(_), Some(omega)) => require!(
                omega > 0.0 && omega < 2.0,
                "omega must lie between 0 and 2, not {omega}: outside, the spectral radius is at least 1"
            ),
            (_, Some(omega)) => require!(omega > 0.0 && omega.is_finite(), "omega must be positive, not {omega}"),
            (_, None) => {}
        }
        Ok(())
    }
}

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (name, plain) = match self {
            Self::Richardson { .. } => ("Richardson", None),
            Self::Jacobi(_) => ("Jacobi", Some("Jacobi")),
            Self::Sor(_) => ("SOR", Some("Gauss-Seidel")),
            Self::Ssor(_) => ("SSOR", None),
            Self::Multigrid => ("multigrid", None),
            Self::Cholesky => ("Cholesky", None),
            Self::Custom(_) => ("the custom splitting", None),
            Self::Chebyshev { inner, degree: None } => return write!(f, "Chebyshev({inner})"),
            Self::Chebyshev { inner, degree: Some(degree) } => return write!(f, "Chebyshev({inner}, {degree})"),
        };
        let by = if self.relaxation().is_some_and(|relaxation| relaxation.blocks.is_some()) { "block " } else { "" };
        match (self.omega(), plain) {
            (Some(1.0), Some(plain)) => write!(f, "{by}{plain}"),
            (Some(omega), _) => write!(f, "{by}{name}({})", significant(omega)),
            (None, _) => write!(f, "{by}{name}"),
        }
    }
}

/// A number to six significant digits, without trailing zeros.
pub(crate) fn significant(value: f64) -> String {
    let rounded: f64 = format!("{value:.5e}").parse().unwrap_or(value);
    if rounded == 0.0 || (1e-4..1e7).contains(&rounded.abs()) { rounded.to_string() } else { format!("{rounded:e}") }
}
