use splitgauss::mcmc::{Comparison, Row, compare};

use crate::failure::Outcome;
use crate::settings::Precision;
use crate::terminal::show;

/// Compare splittings and proposals on this matrix, each at its best settings
#[derive(clap::Args)]
pub struct Analyze {
    #[command(flatten)]
    precision: Precision,
    /// Print JSON in place of a table
    #[arg(long)]
    json: bool,
}

impl Analyze {
    pub fn run(self) -> Outcome {
        let gaussian = self.precision.builder(None)?.0.expected_draws(1).build_lazily()?;
        let comparison = compare(&gaussian)?;
        show(if self.json { json(gaussian.size(), &comparison) } else { comparison.to_string() });
        Ok(())
    }
}

/// What is absent or infinite is null. Names and reasons are plain text, which Rust quotes as JSON does.
fn json(unknowns: usize, comparison: &Comparison) -> String {
    let method = |Row { name, kernel, figures }: &Row| {
        let settings = [
            ("omega", kernel.preconditioner.as_ref().and_then(splitgauss::Scheme::omega)),
            ("step_size", kernel.step_size),
            ("n_steps", kernel.n_steps.map(|count| count as f64)),
            ("jitter", kernel.jitter),
        ];
        let field = |(key, value): (&str, Option<f64>)| match value.filter(|value| value.is_finite()) {
            Some(value) => format!(", {key:?}: {value}"),
            None => format!(", {key:?}: null"),
        };
        let fields: String =
            settings.into_iter().chain(Comparison::FIGURES.into_iter().zip(*figures)).map(field).collect();
        format!("\n  {{\"name\": {name:?}{fields}}}")
    };
    let methods: Vec<_> = comparison.rows.iter().map(method).collect();
    let left_out: Vec<_> = comparison.left_out.iter().map(|(name, reason)| format!("{name:?}: {reason:?}")).collect();
    format!(
        "{{\"version\": 1, \"unknowns\": {unknowns}, \"methods\": [{}\n], \"left_out\": {{{}}}}}",
        methods.join(","),
        left_out.join(", ")
    )
}
