//! Times a Gaussian's features in Rust, on the inputs that `benchmarks/features.py --rust` writes to a folder.

use std::hint::black_box;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use splitgauss::runtime::Runtime;
use splitgauss::{Csr, Gaussian, NullSpace, Result, Scheme, Seed, Solver, SummarySpec, sparse::Symmetric};
use splitgauss_io::{read_matrix, read_vector};

/// Prints the least time of `job` over about a fifth of a second.
fn time<T>(name: &str, job: impl Fn() -> Result<T>) -> Result<()> {
    let (start, mut least) = (Instant::now(), Duration::MAX);
    while start.elapsed() < Duration::from_millis(200) {
        let before = Instant::now();
        black_box(job()?);
        least = least.min(before.elapsed());
    }
    println!("{name}\t{}", least.as_secs_f64());
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("give the folder")?);
    let matrix = |name| Runtime::default().run(|_| Ok(read_matrix(&folder.join(name))));
    let vector = |name| Runtime::default().run(|_| Ok(read_vector(&folder.join(name))));
    let (a, laplacian, design) = (matrix("A.npz")??, matrix("laplacian.npz")??, matrix("B.npz")??);
    let (b, y, n) = (vector("b.npy")??, vector("y.npy")??, a.rows());
    let (scaled, ones, columns) =
        (a.map_values(|_, value| 1.3 * value), Csr::from_dense(1, n, &vec![1.0; n])?, b.repeat(10));
    let fresh = || Gaussian::builder(a.clone()).shift(b.clone());
    let g = fresh().build()?;
    time("construction and mean", || fresh().build())?;
    time("10 more draws", || g.sample(10, Seed(1)))?;
    time("a step", || g.step(&b, Seed(1)))?;
    time("10 more solves", || g.solve(&columns))?;
    time("10 more densities", || g.logpdf(&columns))?;
    time("log-determinant", || Gaussian::builder(a.clone()).build_lazily()?.logdet())?;
    time("update and mean", || g.update().precision(scaled.clone()).build())?;
    time("observe, 10 draws", || g.observe(design.clone(), &y, &[0.5])?.sample(10, Seed(1)))?;
    time("constrain, 10 draws", || fresh().build_lazily()?.constrain(ones.clone(), &[0.0])?.sample(10, Seed(1)))?;
    let intrinsic = || Gaussian::builder(laplacian.clone()).null_space(NullSpace::Components);
    time("null space, 10 draws", || intrinsic().build()?.sample(10, Seed(1)))?;
    time("deviations", || g.summary(SummarySpec::new(200, Seed(1))))?;
    time("sg.solve", || Solver::new(Scheme::Multigrid).solve(&Symmetric::new(a.clone(), None)?.into(), &b))?;
    Ok(())
}
