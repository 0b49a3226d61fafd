use std::path::PathBuf;

use splitgauss::SummarySpec;

use crate::failure::Outcome;
use crate::settings::{Seeded, Target};

/// Write each unknown's mean and standard deviation, storing no draws
#[derive(clap::Args)]
pub struct Summary {
    #[command(flatten)]
    target: Target,
    /// How many draws, where the result is not exact
    #[arg(short = 'n', long, default_value_t = 200)]
    draws: u64,
    #[command(flatten)]
    seeded: Seeded,
    /// A matrix B, to summarise Bx in place of x
    #[arg(long)]
    of: Option<PathBuf>,
    /// Add a column with the probability of exceeding this level. May be repeated
    #[arg(long, allow_hyphen_values = true, value_delimiter = ',')]
    above: Vec<f64>,
    /// Add a column with the quantile at this probability. May be repeated
    #[arg(long, value_delimiter = ',')]
    quantile: Vec<f64>,
    /// The file to write, with columns mean, sd and sd_error: .csv, .npy or .npz
    #[arg(short, long)]
    output: PathBuf,
}

impl Summary {
    pub fn run(self) -> Outcome {
        splitgauss_io::check_table_writable(&self.output)?;
        // Columns of an empty summary find a bad level before the work is done.
        self.extra_columns(&splitgauss::Summary::default())?;
        let precision = &self.target.precision;
        let of = self.of.as_deref().map(|path| precision.read(path, splitgauss_io::read_matrix_within)).transpose()?;
        let (gaussian, running) = (self.target.builder()?.build_lazily()?, &precision.running);
        running.tell(gaussian.report()?);
        let spec = SummarySpec { of: of.map(Into::into), ..SummarySpec::new(self.draws, self.seeded.choose(running)) };
        let summary = gaussian.summary(spec)?;
        running.tell(match summary.draws {
            0 => "deviations        exact".into(),
            draws => format!("deviations        from {draws} draws"),
        });
        let extra = self.extra_columns(&summary)?;
        let mut columns = vec![("mean", &summary.mean[..]), ("sd", &summary.sd), ("sd_error", &summary.sd_error)];
        columns.extend(extra.iter().map(|(name, values)| (name.as_str(), &values[..])));
        Ok(splitgauss_io::write_table(&self.output, &columns)?)
    }

    fn extra_columns(&self, summary: &splitgauss::Summary) -> splitgauss::Result<Vec<(String, Vec<f64>)>> {
        let above = self.above.iter().map(|&level| Ok((format!("above_{level}"), summary.exceedance(level)?)));
        above.chain(self.quantile.iter().map(|&q| Ok((format!("quantile_{q}"), summary.quantile(q)?)))).collect()
    }
}
