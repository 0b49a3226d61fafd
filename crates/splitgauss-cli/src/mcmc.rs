use std::path::{Path, PathBuf};
use std::sync::Arc;

use splitgauss::mcmc::{self, Sampler, Trace};
use splitgauss::model::Posterior;
use splitgauss::model::likelihood::Observations;
use splitgauss::runtime::Runtime;
use splitgauss::{Error, Seed};
use splitgauss_io::Seeding;

use crate::failure::Outcome;
use crate::settings::Target;
use crate::terminal::{say, was_killed};

/// Sample a posterior by Markov chains: the Gaussian is its prior, and eta = Bx + offset
#[derive(clap::Args)]
pub struct Mcmc {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    data: Data,
    /// Draws of each chain
    #[arg(short = 'n', long, default_value_t = Sampler::default().draws)]
    draws: usize,
    /// How many chains
    #[arg(long, default_value_t = Sampler::default().chains)]
    chains: usize,
    /// Iterations before the first draw [default: 100 to 500]
    #[arg(long)]
    warmup: Option<usize>,
    /// Iterations for each draw
    #[arg(long, default_value_t = 1)]
    thin: usize,
    /// The unknowns whose draws are kept, counting from 0, such as 0,5,9 [default: all, up to 1 GB]
    #[arg(long, value_delimiter = ',')]
    keep: Option<Vec<usize>>,
    /// The acceptance rate that the step aims for
    #[arg(long)]
    target_accept: Option<f64>,
    /// The seed, as Python's rng= [default: a random one]
    #[arg(long)]
    seed: Option<u64>,
    /// A file that keeps the run's state. If it exists, the run goes on from it
    #[arg(long)]
    checkpoint: Option<PathBuf>,
    /// The .npz file to write: draws, kept, mean, sd, rhat, ess, ess_tail, acceptance, accepted and diverging
    #[arg(short, long)]
    output: PathBuf,
}

/// The likelihood. With none, the Gaussian itself is sampled.
#[derive(clap::Args)]
#[command(next_help_heading = "Likelihood")]
#[command(group = clap::ArgGroup::new("family").args(["poisson", "binomial", "negative_binomial", "normal", "student_t"]))]
#[command(group = clap::ArgGroup::new("counts").args(["poisson", "negative_binomial"]))]
struct Data {
    /// Counts with mean exposure * exp(eta): .npy, Matrix Market or one column of text. NA is missing
    #[arg(long, value_name = "FILE")]
    poisson: Option<PathBuf>,
    /// Successes, with log odds eta
    #[arg(long, value_name = "FILE")]
    binomial: Option<PathBuf>,
    /// Counts with mean mu = exposure * exp(eta) and variance mu + mu^2/dispersion
    #[arg(long, value_name = "FILE", requires = "dispersion")]
    negative_binomial: Option<PathBuf>,
    /// Measurements of eta with normal errors
    #[arg(long, value_name = "FILE", requires = "sd")]
    normal: Option<PathBuf>,
    /// Measurements of eta with Student t errors
    #[arg(long, value_name = "FILE", requires = "scale")]
    student_t: Option<PathBuf>,
    /// Of counts: a number, or a file with one for each row [default: 1]
    #[arg(long, requires = "counts")]
    exposure: Option<PathBuf>,
    /// Of --binomial: a number or a file [default: 1]
    #[arg(long, requires = "family", conflicts_with_all = ["counts", "normal", "student_t"])]
    trials: Option<PathBuf>,
    /// Of --negative-binomial
    #[arg(long, requires = "family", conflicts_with_all = ["poisson", "binomial", "normal", "student_t"])]
    dispersion: Option<f64>,
    /// Of --normal: a number or a file
    #[arg(long, requires = "family", conflicts_with_all = ["counts", "binomial", "student_t"])]
    sd: Option<PathBuf>,
    /// Of --student-t: a number or a file
    #[arg(long, requires = "family", conflicts_with_all = ["counts", "binomial", "normal"])]
    scale: Option<PathBuf>,
    /// The degrees of freedom of --student-t [default: 4]
    #[arg(long, requires = "scale", conflicts_with_all = ["counts", "binomial", "normal"])]
    df: Option<f64>,
    /// The matrix B [default: the identity]
    #[arg(long, value_name = "FILE", requires = "family")]
    design: Option<PathBuf>,
    /// A number or a file [default: 0]
    #[arg(long, requires = "family", allow_negative_numbers = true)]
    offset: Option<PathBuf>,
}

impl Mcmc {
    pub fn run(self) -> Outcome {
        if !self.output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npz")) {
            return Err(
                Error::Input(format!("{}: the name of this output must end in .npz", self.output.display())).into()
            );
        }
        splitgauss_io::check_writable(&self.output)?;
        let (observations, precision) = (self.observations()?, &self.target.precision);
        let design = self
            .data
            .design
            .as_deref()
            .map(|path| precision.read(path, splitgauss_io::read_matrix_within))
            .transpose()?;
        let (offset, prior) = (self.numbers(&self.data.offset, 0.0)?, self.target.builder()?.build_lazily()?);
        let posterior =
            observations.map(|found| Posterior::new(prior.clone(), Arc::new(found), design, &offset)).transpose()?;
        let target = posterior.as_ref().map_or(mcmc::Target::Gaussian(&prior), mcmc::Target::Posterior);

        let Self { draws, chains, warmup, thin, target_accept, .. } = self;
        let sampler =
            Sampler { draws, chains, warmup, thin, keep: self.keep.clone(), target_accept, ..Sampler::default() };
        let seed = self.seed.unwrap_or_else(|| fastrand::u64(..));
        let seeding = if self.seed.is_some() { Seeding::Given } else { Seeding::Random }(Seed(seed).into());
        if self.seed.is_some() || !self.checkpoint.as_deref().is_some_and(Path::exists) {
            precision.running.tell(format_args!("seed              {seed}"));
        }
        let (trace, outcome) = splitgauss_io::run_chains(&sampler, target, seeding, self.checkpoint.as_deref());
        let is_interrupted = outcome == Err(Error::Interrupted.into());
        if let Some(trace) = trace.filter(|_| outcome.is_ok() || (is_interrupted && !was_killed())) {
            // After a signal, the command's own runtime stops every job.
            let runtime = precision.running.runtime();
            self.write(&trace, &Runtime { observer: runtime.observer.filter(|_| !is_interrupted), ..runtime })?;
            if is_interrupted {
                say(format_args!(
                    "splitgauss: {} holds the first {} draws of each chain",
                    self.output.display(),
                    trace.length
                ));
            }
        }
        Ok(outcome?)
    }

    fn observations(&self) -> Outcome<Option<Observations>> {
        let data = &self.data;
        let files = [&data.poisson, &data.binomial, &data.negative_binomial, &data.normal, &data.student_t];
        let Some(path) = files.into_iter().find_map(Option::as_deref) else { return Ok(None) };
        let y = self.target.precision.read(path, splitgauss_io::read_vector_within)?;
        let sizes = [&data.exposure, &data.trials, &data.sd, &data.scale].into_iter().find(|given| given.is_some());
        let sizes = self.numbers(sizes.unwrap_or(&None), 1.0)?;
        let observations = match (data, data.dispersion) {
            (Data { poisson: Some(_), .. }, _) => Observations::poisson(&y, &sizes),
            (Data { binomial: Some(_), .. }, _) => Observations::binomial(&y, &sizes),
            (Data { normal: Some(_), .. }, _) => Observations::normal(&y, &sizes),
            (_, Some(dispersion)) => Observations::negative_binomial(&y, dispersion, &sizes),
            _ => Observations::student_t(&y, data.df.unwrap_or(4.0), &sizes),
        };
        Ok(Some(observations.map_err(|error| Error::Input(format!("{}: {error}", path.display())))?))
    }

    /// One number, or those of a file.
    fn numbers(&self, given: &Option<PathBuf>, default: f64) -> Outcome<Vec<f64>> {
        let Some(path) = given else { return Ok(vec![default]) };
        match path.to_str().and_then(|word| word.parse().ok()) {
            Some(number) => Ok(vec![number]),
            None => self.target.precision.read(path, splitgauss_io::read_vector_within),
        }
    }

    fn write(&self, trace: &Trace, runtime: &Runtime) -> Outcome {
        let (diagnostics, running) = (trace.diagnostics(runtime)?, &self.target.precision.running);
        splitgauss_io::write_trace(&self.output, trace, &diagnostics)?;
        let rhat = diagnostics.iter().map(|one| one.rhat).fold(f64::NAN, f64::max);
        let ess = diagnostics.iter().map(|one| one.ess_bulk).fold(f64::NAN, f64::min);
        running.tell(format_args!("kernel            {}", trace.kernel.proposal));
        running.tell(format_args!("draws             {} in each of {} chains", trace.length, trace.chains));
        running.tell(format_args!("kept              {} of {} unknowns", trace.kept.len(), trace.mean.len()));
        running.tell(format_args!("acceptance        {:.3}", trace.acceptance));
        running.tell(format_args!("largest R-hat     {rhat:.3}\nleast ESS         {ess:.0}"));
        trace.warnings(runtime)?.iter().for_each(|warning| say(format_args!("splitgauss: warning: {warning}")));
        Ok(())
    }
}
