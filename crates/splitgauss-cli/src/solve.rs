use std::path::PathBuf;

use splitgauss_io::ArrayWriter;

use crate::failure::Outcome;
use crate::settings::Precision;

/// Solve Ax = b, which gives the mean of the Gaussian with shift b
#[derive(clap::Args)]
pub struct Solve {
    #[command(flatten)]
    precision: Precision,
    /// The right-hand side b: .npy, Matrix Market or one column of text
    rhs: PathBuf,
    /// The file to write: .npy or .csv
    #[arg(short, long)]
    output: PathBuf,
}

impl Solve {
    pub fn run(self) -> Outcome {
        splitgauss_io::check_writable(&self.output)?;
        let (builder, rhs) = self.precision.builder(Some(self.rhs.as_path()))?;
        let gaussian = builder.shift(rhs).expected_draws(0).build_lazily()?;
        let mut writer = ArrayWriter::create(&self.output, &[gaussian.size()])?;
        writer.write(gaussian.mean()?)?;
        self.precision.running.tell(gaussian.report()?);
        Ok(writer.finish()?)
    }
}
