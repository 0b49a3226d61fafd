//! Iterations built on a splitting: Chebyshev for draws, conjugate gradients for solves and for the spectrum.

mod cg;
mod chebyshev;
mod eigen;
mod exchanged;
mod krylov;
mod ladder;
mod lanczos;
mod langevin;
mod loaded;
mod polynomial;
mod rate;
mod relaxation;
mod solve;
mod spectrum;

pub use cg::ConjugateGradients;
pub use chebyshev::Chebyshev;
pub use exchanged::Exchanged;
pub use krylov::Krylov;
pub use lanczos::Lanczos;
pub use langevin::{Langevin, Recurrence};
pub use loaded::Loaded;
pub use polynomial::Polynomial;
pub use rate::Rate;
pub use solve::{Acceleration, Solution, Solver};
pub use spectrum::{Density, Preconditioned, Spectrum, Subspace};
