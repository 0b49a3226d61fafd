//! The standard splittings and proposals, side by side on one precision.

use std::fmt;

use super::analysis::analyze_within;
use super::{Analysis, Kernel, Proposal};
use crate::factor::estimate;
use crate::splitting::{Relaxation, Scheme, significant};
use crate::{Error, Gaussian, Result};

/// The relative accuracy of each 1 − ρ.
const TOLERANCE: f64 = 1e-4;
/// A factor that takes more arithmetic than this is not made just to be compared.
const MOST_FLOPS: f64 = 1e11;

/// One method's figures, as in [`Analysis`].
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// The method.
    pub name: String,
    /// Its settings, tuned.
    pub kernel: Kernel,
    /// Its rate, Chebyshev rate, acceptance, jump, bias, autocorrelation time, and work for an effective draw.
    pub figures: [Option<f64>; 7],
}

/// Methods compared. It prints as a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    /// The methods that could be analysed.
    pub rows: Vec<Row>,
    /// The others, each with the reason.
    pub left_out: Vec<(String, String)>,
}

impl Comparison {
    /// What each of a row's figures is called.
    pub const FIGURES: [&str; 7] =
        ["rate", "chebyshev_rate", "acceptance", "jump", "bias", "autocorrelation_time", "work_per_effective_draw"];
}

impl From<Analysis> for Row {
    fn from(analysis: Analysis) -> Self {
        let Analysis { rate, chebyshev_rate, acceptance, jump, bias, autocorrelation_time: time, work, .. } = analysis;
        let figures =
            [Some(rate), chebyshev_rate, Some(acceptance), jump, Some(bias), Some(time), work.map(|work| work * time)];
        Self { name: analysis.name(), kernel: analysis.kernel, figures }
    }
}

/// Analyses each standard method at its best ω, step and step count. Sweeps keep the caller's order.
pub fn compare(gaussian: &Gaussian) -> Result<Comparison> {
    gaussian.prepare()?;
    let mut comparison = Comparison { rows: Vec::new(), left_out: Vec::new() };
    let flops = gaussian.options().runtime.run(|_| Ok(estimate(&*gaussian.sweep_matrix()?).flops))?;
    // Returns the splitting as it was tuned, so that later rows need not tune it again.
    let mut add = |kernel: Kernel| match analyze_within(gaussian, &kernel, TOLERANCE) {
        Ok(analysis) => {
            let scheme = analysis.kernel.preconditioner.clone();
            comparison.rows.push(analysis.into());
            Ok(scheme)
        }
        Err(error @ (Error::Interrupted | Error::Callback(_))) => Err(error),
        Err(error) => {
            let scheme = kernel.preconditioner.as_ref().map(Scheme::to_string).unwrap_or_default();
            comparison.left_out.push((format!("{} on {scheme}", kernel.proposal), error.to_string()));
            Ok(None)
        }
    };
    for scheme in [
        Scheme::Richardson { omega: None },
        Scheme::jacobi(),
        Scheme::gauss_seidel(),
        Scheme::Sor(Relaxation::default()),
    ] {
        add(Kernel::gibbs(scheme))?;
    }
    let ssor = add(Kernel::gibbs(Scheme::Ssor(Relaxation::default())))?;
    if let Some(inner) = ssor.clone() {
        add(Kernel::gibbs(Scheme::Chebyshev { inner: inner.into(), degree: None }))?;
    }
    add(Kernel::gibbs(Scheme::Multigrid))?;
    if flops <= MOST_FLOPS {
        add(Kernel::gibbs(Scheme::Cholesky))?;
    }
    for proposal in [Proposal::Ula, Proposal::Mala, Proposal::Cn, Proposal::Hmc, Proposal::AcceleratedLangevin] {
        add(Kernel::new(proposal).preconditioner(Scheme::Richardson { omega: Some(1.0) }))?;
    }
    if let Some(ssor) = ssor {
        add(Kernel::new(Proposal::SplitHmc).preconditioner(ssor))?;
    }
    for proposal in [Proposal::Mala, Proposal::Hmc, Proposal::Pcn, Proposal::SplitHmc] {
        add(Kernel::new(proposal).preconditioner(Scheme::Multigrid))?;
    }
    if flops > MOST_FLOPS {
        comparison.left_out.push(("Cholesky".into(), format!("its factor would take about {flops:.0e} operations")));
    }
    Ok(comparison)
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let width = self.rows.iter().map(|row| row.name.len()).max().unwrap_or(0);
        let mut line = |name: &str, cells: [String; 8]| {
            write!(f, "{name:width$}")?;
            cells.iter().try_for_each(|cell| write!(f, "{cell:>11}")).and_then(|()| writeln!(f))
        };
        line(
            "method",
            ["step", "steps", "rate", "Chebyshev", "accepted", "bias", "iterations", "work"].map(String::from),
        )?;
        let cell = |value: Option<f64>, show: fn(f64) -> String| value.map_or("-".into(), show);
        let rough = |value: f64| match value {
            f64::INFINITY => "diverges".into(),
            _ => significant(format!("{value:.2e}").parse().unwrap_or(value)),
        };
        for Row { name, kernel, figures: [rate, chebyshev, acceptance, _, bias, time, work] } in &self.rows {
            let (six, count) = (|value| format!("{value:.6}"), kernel.n_steps.map(|count| count as f64));
            line(
                name,
                [
                    cell(kernel.step_size, rough),
                    cell(count, significant),
                    cell(*rate, six),
                    cell(*chebyshev, six),
                    cell(*acceptance, |value| format!("{value:.3}")),
                    cell(*bias, rough),
                    cell(*time, rough),
                    cell(*work, rough),
                ],
            )?;
        }
        self.left_out.iter().try_for_each(|(name, reason)| writeln!(f, "{name} is left out: {reason}"))?;
        write!(
            f,
            "\nrate is the spectral radius of inv(M) N. iterations and work are those for one effective draw\n\
             of the slowest mode, work in products with A and without set-up."
        )
    }
}
