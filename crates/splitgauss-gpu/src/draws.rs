//! Draws that stay on their device.

use splitgauss::{Error, Gaussian, Result, Stream};

/// A place in the memory of a CUDA device.
#[derive(Clone, Copy, Debug)]
pub struct CudaAddress {
    /// The device's number.
    pub device: usize,
    /// The pointer, in that device's primary context.
    pub pointer: u64,
}

/// Finished draws, laid end to end in a device's memory.
pub trait DeviceDraws: Send + Sync {
    /// Copies them to the host.
    fn to_host(&self) -> Result<Vec<f64>>;

    /// Where other libraries find them while this lives, if that is on a CUDA device.
    fn address(&self) -> Option<CudaAddress>;
}

/// The draws of [`Gaussian::sample_into`], left on the Gaussian's GPU.
#[cfg_attr(not(any(feature = "cuda", feature = "vulkan")), expect(unused_variables, reason = "there is no GPU"))]
pub fn sample(gaussian: &Gaussian, count: usize, stream: Stream, start: u64) -> Result<Box<dyn DeviceDraws>> {
    #[cfg(feature = "cuda")]
    if let Some(draws) = crate::gpu::held::sample::<cubecl::cuda::CudaRuntime>(gaussian, count, stream, start)? {
        return Ok(draws);
    }
    #[cfg(feature = "vulkan")]
    if let Some(draws) = crate::gpu::held::sample::<cubecl::wgpu::WgpuRuntime>(gaussian, count, stream, start)? {
        return Ok(draws);
    }
    Err(Error::Input("this Gaussian is not on a GPU".into()))
}
