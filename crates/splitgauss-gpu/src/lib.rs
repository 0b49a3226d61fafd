//! The GPU back end of splitgauss: the primitives of [`splitgauss::backend`] as CubeCL kernels, in doubles.
//!
//! The features `cuda` and `vulkan` each add a device. With neither, nothing heavy is built, and [`open`] knows
//! only the CPU.

mod draws;
#[cfg(any(feature = "cuda", feature = "vulkan"))]
mod gpu;

use std::sync::Arc;

pub use draws::{CudaAddress, DeviceDraws, sample};
use splitgauss::backend::Backend;
use splitgauss::backend::cpu::Cpu;
use splitgauss::{Error, Result};

/// The back end that users call `name`: "cpu", "cuda", "cuda:1" for the second such device, or "vulkan".
pub fn open(name: &str) -> Result<Arc<dyn Backend>> {
    let lowered = name.trim().to_lowercase();
    let (kind, index) = match lowered.split_once(':') {
        Some((kind, index)) => (kind, index.parse::<usize>().ok()),
        None => (&*lowered, Some(0)),
    };
    match (kind, index) {
        ("cpu", Some(0)) => Ok(Cpu::best()),
        #[cfg(feature = "cuda")]
        ("cuda", Some(index)) => gpu::cuda(index),
        #[cfg(feature = "vulkan")]
        ("vulkan", Some(0)) => gpu::vulkan(),
        #[allow(unreachable_patterns, reason = "a build may have both")]
        ("cuda", Some(_)) | ("vulkan", Some(0)) => {
            Err(Error::Device(format!("this build has no device {name:?}: it was made without the feature {kind:?}")))
        }
        _ => Err(Error::Device(format!("there is no device {name:?}: give \"cpu\", \"cuda\" or \"cuda:1\", say"))),
    }
}
