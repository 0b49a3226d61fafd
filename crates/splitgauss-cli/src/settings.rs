//! The arguments that describe a Gaussian, which several commands share.

use std::path::{Path, PathBuf};

use splitgauss::gaussian::Builder;
use splitgauss::runtime::Watch;
use splitgauss::{Error, Gaussian, Method, NullSpace, Options, Triangle};

use crate::failure::Outcome;
use crate::terminal::Running;

/// A precision, and how to work with it.
#[derive(clap::Args)]
pub struct Precision {
    /// The precision matrix A: Matrix Market (also .gz) or SciPy .npz
    matrix: PathBuf,
    /// The half of A that the file holds, if it holds one only: upper or lower
    #[arg(long)]
    triangle: Option<Triangle>,
    /// For a singular A: "components" for a constant on each connected component, or a matrix file whose columns span it
    #[arg(long)]
    null_space: Option<PathBuf>,
    /// auto, cholesky, multigrid, ssor or langevin
    #[arg(long, default_value_t = Options::default().method)]
    method: Method,
    /// Largest relative error in the variance of any linear functional
    #[arg(long, default_value_t = Options::default().tol)]
    tol: f64,
    /// Most cycles that a draw may take
    #[arg(long, default_value_t = Options::default().max_cycles)]
    max_cycles: usize,
    /// Where to run: cpu, or cuda for a GPU (cuda:1 for the second)
    #[arg(long, default_value = "cpu")]
    device: String,
    #[command(flatten)]
    pub running: Running,
}

impl Precision {
    /// The Gaussian with this precision, and the vector in `file`, which has a value for each unknown.
    pub fn builder(&self, file: Option<&Path>) -> Outcome<(Builder, Option<Vec<f64>>)> {
        let vector = file.map(|path| self.read(path, splitgauss_io::read_vector_within)).transpose()?;
        let Self { method, tol, max_cycles, .. } = *self;
        let options = Options { method, tol, max_cycles, runtime: self.running.runtime(), ..Options::default() };
        let options = options.on(splitgauss_gpu::open(&self.device)?)?;
        let matrix = self.read(&self.matrix, splitgauss_io::read_matrix_within)?;
        if let (Some(path), Some(values)) = (file, &vector) {
            check_length(path, values.len(), matrix.rows())?;
        }
        let null_space = match self.null_space.as_deref() {
            Some(word) if word == Path::new("components") => Some(NullSpace::Components),
            Some(path) => Some(NullSpace::Columns(self.read(path, splitgauss_io::read_matrix_within)?)),
            None => None,
        };
        Ok((Gaussian::builder(matrix).triangle(self.triangle).null_space(null_space).options(options), vector))
    }

    pub fn read<T: Send>(&self, path: &Path, reader: fn(&Path, &Watch) -> splitgauss_io::Result<T>) -> Outcome<T> {
        Ok(self.running.runtime().run(|watch| Ok(reader(path, watch)))??)
    }
}

/// A length that is off by one usually comes from the first line of a text, which the reader could not see.
fn check_length(path: &Path, length: usize, unknowns: usize) -> splitgauss::Result<()> {
    let hint = match length {
        _ if length == unknowns => return Ok(()),
        _ if length == unknowns + 1 => ". A header that is a number, such as the 0 of pandas, is read as a value",
        _ if length + 1 == unknowns => {
            ". A first line of text is read as a header, and blank lines at the ends are skipped"
        }
        _ => "",
    };
    let name = path.display();
    Err(Error::Input(format!(
        "{name}: the vector has length {length}, and the precision has {unknowns} unknowns{hint}"
    )))
}

/// A precision with its shift or its mean.
#[derive(clap::Args)]
pub struct Target {
    #[command(flatten)]
    pub precision: Precision,
    /// The shift b, so that the mean solves Ax = b: .npy, Matrix Market or one column of text
    #[arg(long, conflicts_with = "mean")]
    shift: Option<PathBuf>,
    /// The mean, in the same formats. With neither, it is zero
    #[arg(long)]
    mean: Option<PathBuf>,
    /// Draws for which the method is chosen. Runs with equal values and seeds make the same draws
    #[arg(long, default_value_t = Options::default().expected_draws)]
    expected_draws: u64,
}

impl Target {
    pub fn builder(&self) -> Outcome<Builder> {
        let (builder, vector) = self.precision.builder(self.shift.as_deref().or(self.mean.as_deref()))?;
        let centred = if self.shift.is_some() { builder.shift(vector) } else { builder.mean(vector) };
        Ok(centred.expected_draws(self.expected_draws))
    }
}

/// The seed of a command that draws.
#[derive(clap::Args)]
pub struct Seeded {
    /// The seed, as Python's rng= [default: a random one, which is printed]
    #[arg(long)]
    seed: Option<u64>,
}

impl Seeded {
    pub fn choose(&self, running: &Running) -> splitgauss::Seed {
        let seed = self.seed.unwrap_or_else(|| fastrand::u64(..));
        running.tell(format_args!("seed              {seed}"));
        splitgauss::Seed(seed)
    }
}
