use std::path::PathBuf;

use splitgauss_io::ArrayWriter;

use crate::failure::Outcome;
use crate::settings::{Seeded, Target};

/// Write independent draws, one to a row
#[derive(clap::Args)]
pub struct Sample {
    #[command(flatten)]
    target: Target,
    /// How many draws
    #[arg(short = 'n', long, default_value_t = 1)]
    draws: usize,
    #[command(flatten)]
    seeded: Seeded,
    /// The number of the first draw, so that jobs with one seed can share out one stream
    #[arg(long, default_value_t = 0, requires = "seed")]
    start: u64,
    /// The file to write: .npy or .csv
    #[arg(short, long)]
    output: PathBuf,
}

impl Sample {
    pub fn run(self) -> Outcome {
        splitgauss_io::check_writable(&self.output)?;
        let (gaussian, running) = (self.target.builder()?.build_lazily()?, &self.target.precision.running);
        let mut writer = ArrayWriter::create(&self.output, &[self.draws, gaussian.size()])?;
        running.tell(gaussian.report()?);
        gaussian
            .sample_each(self.draws as u64, self.seeded.choose(running), self.start, |draws| writer.write(draws))?;
        Ok(writer.finish()?)
    }
}
