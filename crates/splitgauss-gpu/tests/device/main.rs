//! The CPU's exact tests of cycles, and each primitive beside the CPU's, on the device that `SPLITGAUSS_DEVICE` names.

#![cfg(any(feature = "cuda", feature = "vulkan"))]

mod conformance;
#[path = "../../../splitgauss/tests/suite/cycles.rs"]
mod cycles;
#[path = "../../../splitgauss/tests/suite/exact.rs"]
mod exact;
mod gaussians;
#[allow(dead_code, reason = "the CPU's suite uses the rest")]
#[path = "../../../splitgauss/tests/suite/matrices.rs"]
mod matrices;

use std::sync::Arc;

use exact::Bench;
use splitgauss::backend::Backend;

fn device() -> Arc<dyn Backend> {
    let default = if cfg!(feature = "vulkan") { "vulkan" } else { "cuda" };
    splitgauss_gpu::open(std::env::var("SPLITGAUSS_DEVICE").as_deref().unwrap_or(default)).unwrap()
}

impl Bench {
    /// A wide block whose lanes do not fill their cubes. The conformance tests take every narrow width.
    fn all() -> impl Iterator<Item = Self> {
        std::iter::once(Self { backend: device(), width: 44 })
    }

    fn best() -> Self {
        Self { backend: device(), width: 128 }
    }
}
