//! A 3-D field, known only down a few boreholes.

mod picture;
mod survey;

use std::path::PathBuf;
use std::time::Instant;

use splitgauss::{Options, Seed, Stream};

use crate::failure::Outcome;
use crate::terminal::{Running, show};
use picture::{Panel, Scale};
use survey::Survey;

/// Draw from a 3-D posterior of a million unknowns, and picture a slice of it
#[derive(clap::Args)]
pub struct Demo {
    /// Cells along each edge of the cube
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(8..=300))]
    side: u16,
    /// How many draws
    #[arg(short = 'n', long, default_value_t = 64, value_parser = clap::value_parser!(u64).range(1..))]
    draws: u64,
    /// The seed of the truth, the data and the draws
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The picture to write
    #[arg(short, long, default_value = "splitgauss-demo.png")]
    output: PathBuf,
    #[command(flatten)]
    running: Running,
}

impl Demo {
    pub fn run(self) -> Outcome {
        splitgauss_io::check_writable(&self.output)?;
        let (side, stream) = (usize::from(self.side), Stream::from(Seed(self.seed)));
        let options = Options { expected_draws: self.draws, runtime: self.running.runtime(), ..Options::default() };
        let Survey { truth, posterior, observations } = Survey::simulate(side, stream.child(0), options)?;
        show(format_args!("A Matérn field on {side}³ cells, given {observations} noisy readings down boreholes.\n"));

        let started = Instant::now();
        let (mean, ready) = (posterior.mean()?, started.elapsed());
        show(posterior.report()?);
        let slice = side * side * (side / 2)..side * side * (side / 2 + 1);
        let (mut first, mut squares) = (Vec::new(), vec![0.0; mean.len()]);
        posterior.sample_each(self.draws, stream.child(1), 0, |draws| {
            if first.is_empty() {
                first = draws[slice.clone()].to_vec();
            }
            for draw in draws.chunks(mean.len()) {
                squares.iter_mut().zip(draw.iter().zip(mean)).for_each(|(sum, (x, mean))| *sum += (x - mean).powi(2));
            }
            Outcome::Ok(())
        })?;
        let drawing = started.elapsed() - ready;
        let sd: Vec<f64> = squares.iter().map(|sum| (sum / self.draws as f64).sqrt()).collect();
        let covered = (0..sd.len()).filter(|&cell| (truth[cell] - mean[cell]).abs() <= 1.96 * sd[cell]).count();
        show(format_args!("set-up and mean   {ready:.2?}\n{:18}{drawing:.2?}", format!("{} draws", self.draws)));
        show(format_args!(
            "95% intervals     hold the truth in {:.1}% of cells",
            100.0 * covered as f64 / sd.len() as f64
        ));

        let (field, spread) = (Scale::signed(&truth[slice.clone()]), Scale::from_zero(&sd[slice.clone()]));
        let panels = [
            Panel { title: "truth", values: &truth[slice.clone()], scale: field },
            Panel { title: "posterior mean", values: &mean[slice.clone()], scale: field },
            Panel { title: "one draw", values: &first, scale: field },
            Panel { title: "standard deviation", values: &sd[slice], scale: spread },
        ];
        picture::write(&self.output, side, &panels)?;
        show(format_args!("\nWrote the middle slice to {}", self.output.display()));
        Ok(())
    }
}
