//! Iterations built on a splitting: Chebyshev for draws, conjugate gradients for solves and for the spectrum.

mod cg;
mod chebyshev;
mod lanczos;

pub use cg::ConjugateGradients;
pub use chebyshev::Chebyshev;
pub use lanczos::Lanczos;
