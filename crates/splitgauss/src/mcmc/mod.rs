//! Markov chains on a Gaussian or a posterior, whose proposals are splittings (Norton and Fox 2016).
//!
//! The target is π(x) ∝ exp(−½ xᵀAx − Φ(x)), with x centred. A [`Kernel`] describes a proposal,
//! [`analyze`] predicts how it will do, and a [`Sampler`] runs it.
//!
//! ```
//! use splitgauss::mcmc::{Kernel, Proposal, Sampler, analyze};
//! use splitgauss::{Csr, Gaussian, Seed};
//!
//! let gaussian = Gaussian::builder(Csr::from_diagonal(&[1.0; 100])).build()?;
//! let kernel = Kernel::new(Proposal::Hmc).step_size(0.5).n_steps(3);
//! let predicted = analyze(&gaussian, &kernel)?.acceptance;
//! let trace = Sampler { kernel: Some(kernel), ..Sampler::default() }.run(&gaussian, Seed(1))?;
//! assert!((trace.acceptance - predicted).abs() < 0.03);
//! # Ok::<(), splitgauss::Error>(())
//! ```

// Each module imports only from those above it.
pub(crate) mod statistics;

mod diagnostics;

mod kernel;

mod borrowed;

mod frame;

mod target;

mod modes;

mod movers;

mod tuning;

mod transition;

mod start;

mod adaptation;

mod chains;

mod learning;

mod trace;

mod health;

mod settings;

mod warmup;

mod checkpoint;

mod record;

mod sampler;

mod operators;

mod analysis;

mod comparison;

pub use analysis::{Analysis, analyze};
pub use checkpoint::Checkpoint;
pub use comparison::{Comparison, Row, compare};

pub use diagnostics::{Diagnostics, diagnose};
pub use frame::Frame;
pub use kernel::{Kernel, Proposal, Step};
pub use movers::State;
pub use operators::{Operators, Part};
pub use sampler::{Save, Start, Stopped};
pub use settings::Sampler;
pub(crate) use settings::check_length;
pub use target::Target;
pub use trace::Trace;
pub use transition::Transition;
