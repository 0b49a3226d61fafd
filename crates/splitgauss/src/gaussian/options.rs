use std::sync::Arc;

use crate::backend::Backend;
use crate::backend::cpu::Cpu;
use crate::error::require;
use crate::runtime::Runtime;
use crate::splitting::Scheme;
use crate::{Error, Result};

/// How draws are made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// Whichever of the others is predicted to be cheapest, and works.
    #[default]
    Auto,
    /// A sparse Cholesky factor.
    Cholesky,
    /// Chebyshev-accelerated algebraic multigrid.
    Multigrid,
    /// Chebyshev-accelerated SSOR.
    Ssor,
    /// Langevin steps with momentum, which need only products with the precision.
    Langevin,
    /// The splitting in [`Options::splitting`].
    Splitting,
}

impl Method {
    const NAMED: [(Self, &str); 6] = [
        (Self::Auto, "auto"),
        (Self::Cholesky, "cholesky"),
        (Self::Multigrid, "multigrid"),
        (Self::Ssor, "ssor"),
        (Self::Langevin, "langevin"),
        (Self::Splitting, "splitting"),
    ];
}

impl std::fmt::Display for Method {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        Self::NAMED.iter().filter(|named| named.0 == *self).try_for_each(|named| formatter.pad(named.1))
    }
}

impl std::str::FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::NAMED.iter().find(|named| named.1.eq_ignore_ascii_case(name)).map(|named| named.0).ok_or_else(|| {
            let names = Self::NAMED.map(|named| named.1)[..Self::NAMED.len() - 1].join(", ");
            Error::Input(format!("method must be one of {names}, not {name:?}"))
        })
    }
}

/// A Gaussian's settings.
#[derive(Clone)]
pub struct Options {
    /// How draws are made.
    pub method: Method,
    /// The splitting that [`Method::Splitting`] uses.
    pub splitting: Option<Scheme>,
    /// The largest relative error in the variance of any linear functional.
    pub tol: f64,
    /// The number of draws for which set-up is optimised.
    pub expected_draws: u64,
    /// The most cycles that a draw may take.
    pub max_cycles: usize,
    /// The threads, and who is told of progress.
    pub runtime: Runtime,
    /// The device.
    pub backend: Arc<dyn Backend>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            method: Method::Auto,
            splitting: None,
            tol: 1e-6,
            expected_draws: 100,
            max_cycles: 10_000,
            runtime: Runtime::default(),
            backend: Cpu::best(),
        }
    }
}

impl Options {
    /// These settings, with draws made by `scheme`.
    #[must_use]
    pub fn with_splitting(self, scheme: Scheme) -> Self {
        match scheme {
            Scheme::Cholesky => Self { method: Method::Cholesky, splitting: None, ..self },
            Scheme::Multigrid => Self { method: Method::Multigrid, splitting: None, ..self },
            Scheme::Chebyshev { inner, degree: None } if inner.is_cycle() => self.with_splitting(*inner),
            _ => Self { method: Method::Splitting, splitting: Some(scheme), ..self },
        }
    }

    /// These settings on another device, unless their method cannot run there.
    pub fn on(self, backend: Arc<dyn Backend>) -> Result<Self> {
        let scheme = if self.method == Method::Cholesky { Some(&Scheme::Cholesky) } else { self.scheme() };
        scheme.map_or(Ok(()), |scheme| scheme.check_device(&*backend))?;
        Ok(Self { backend, ..self })
    }

    /// The splitting that is in use, if one is.
    pub(super) fn scheme(&self) -> Option<&Scheme> {
        self.splitting.as_ref().filter(|_| self.method == Method::Splitting)
    }

    pub(super) fn check(&self) -> Result<()> {
        require!(self.tol > 0.0 && self.tol < 1.0, "tol must lie between 0 and 1, not {}", self.tol);
        require!(self.max_cycles > 0, "max_cycles must be at least 1");
        require!(
            self.method != Method::Splitting || self.splitting.is_some(),
            "method \"splitting\" needs a splitting"
        );
        self.scheme().map_or(Ok(()), Scheme::check)
    }
}
