use std::fmt;

use super::engine::Engine;
use super::system::System;
use super::{Method, Options};
use crate::splitting::LevelSize;

/// How a Gaussian's draws are made, and how accurate they are. It prints as a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// The method, which is never `Auto`.
    pub method: Method,
    /// The splitting, with what was tuned filled in, where the caller gave one.
    pub splitting: Option<String>,
    /// The cycles that one draw takes.
    pub cycles: usize,
    /// Bounds on the spectrum of the preconditioned precision.
    pub spectrum: (f64, f64),
    /// The largest relative error in the variance of any linear functional: truncation plus rounding.
    pub covariance_error: f64,
    /// The part of that error which is rounding.
    pub rounding: f64,
    /// The error that was asked for.
    pub tol: f64,
    /// The stored entries of the precision.
    pub entries: usize,
    /// The unknowns, less independent constraints and flat directions.
    pub dimension: usize,
    /// Whether draws go through a square root that a model's builder knows.
    pub by_root: bool,
    /// The levels that a cycle visits, finest first.
    pub levels: Vec<LevelSize>,
}

impl Report {
    pub(super) fn of(engine: &Engine, system: &System, options: &Options) -> Self {
        let plan = &engine.plan;
        Self {
            method: plan.method,
            splitting: engine.route.scheme.as_ref().map(ToString::to_string),
            cycles: plan.sweeps.unwrap_or(plan.cycles),
            spectrum: plan.spectrum,
            covariance_error: if plan.sweeps.is_some() { options.tol } else { plan.truncation() + plan.rounding },
            rounding: plan.rounding,
            tol: options.tol,
            entries: system.nnz(),
            dimension: system.dimension(),
            by_root: engine.route.is_root,
            levels: engine.route.levels.clone(),
        }
    }

    /// The method's name, or the splitting's.
    pub fn name(&self) -> String {
        self.splitting.clone().unwrap_or_else(|| self.method.to_string())
    }

    /// Cycles times the entries that a cycle visits, interpolation included, in units of the precision's entries.
    pub fn work(&self) -> f64 {
        let visited: usize =
            self.levels.iter().map(|level| level.visits * (level.entries + level.interpolation_entries)).sum();
        self.cycles as f64 * visited as f64 / self.entries as f64
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "method            {}", self.name())?;
        writeln!(f, "unknowns          {}", self.levels[0].rows)?;
        if self.dimension < self.levels[0].rows {
            writeln!(f, "free directions   {}", self.dimension)?;
        }
        if self.method != Method::Langevin {
            writeln!(f, "entries           {}", self.entries)?;
        }
        match self.method {
            _ if self.by_root => writeln!(f, "drawn through     the model's square root")?,
            Method::Cholesky => writeln!(f, "factor entries    {}", self.levels[0].entries / 2)?,
            Method::Multigrid => {
                let rows: Vec<_> = self.levels.iter().map(|level| level.rows.to_string()).collect();
                writeln!(f, "levels            {}", rows.join(" > "))?;
            }
            _ => {}
        }
        writeln!(f, "cycles a draw     {}", self.cycles)?;
        writeln!(f, "spectrum          [{:.3e}, {:.3e}]", self.spectrum.0, self.spectrum.1)?;
        write!(f, "covariance error  {:.1e} (tol {:e})", self.covariance_error, self.tol)
    }
}
