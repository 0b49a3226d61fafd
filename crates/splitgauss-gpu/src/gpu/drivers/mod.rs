//! What CubeCL leaves to us on each platform: finding the device without a panic, its free memory, and fast copies.

#[cfg(feature = "cuda")]
pub mod cuda;
#[cfg(feature = "vulkan")]
pub mod vulkan;

use cubecl::prelude::{ComputeClient, Runtime};
use cubecl::server::Handle;
use splitgauss::{Error, Result};

use crate::CudaAddress;

/// Is given consecutive runs of a buffer, each with the place where it starts.
pub type Sink<'a> = &'a mut (dyn FnMut(usize, &[f64]) + Send);

/// A device's own driver.
pub trait Driver<R: Runtime>: Send + Sync {
    /// The client that launches kernels.
    fn client(&self) -> ComputeClient<R>;

    /// The bytes of the device's memory.
    fn total_bytes(&self) -> usize;

    /// The most bytes that one more allocation could have.
    fn free_bytes(&self) -> Result<usize>;

    /// A new buffer that holds `bytes`.
    fn write(&self, client: &ComputeClient<R>, bytes: &[u8]) -> Result<Handle> {
        Ok(client.create_from_slice(bytes))
    }

    /// Waits for a buffer of doubles, and hands it to `sink`.
    fn read(&self, client: &ComputeClient<R>, handle: Handle, sink: Sink) -> Result<()> {
        read_whole(client, handle, sink)
    }

    /// Waits for a buffer, and tells where other libraries find it, if they can.
    fn finish(&self, client: &ComputeClient<R>, _handle: Handle) -> Result<Option<CudaAddress>> {
        cubecl::future::block_on(client.sync()).map(|()| None).map_err(failure)
    }

    /// Waits until no other library is still reading a buffer whose address it had.
    fn wait_for_others(&self) {}
}

fn read_whole<R: Runtime>(client: &ComputeClient<R>, handle: Handle, sink: Sink) -> Result<()> {
    let bytes = client.read_one(handle).map_err(failure)?;
    match bytemuck::try_cast_slice(&bytes) {
        Ok(values) => sink(0, values),
        Err(_) => sink(0, &bytemuck::pod_collect_to_vec(&bytes)),
    }
    Ok(())
}

/// The error for a call that the device refused.
pub fn failure(cause: impl std::fmt::Display) -> Error {
    // A compiler's error goes on to list the whole kernel.
    let lines: Vec<String> = cause.to_string().lines().take(12).map(|line| line.trim().to_owned()).collect();
    Error::Device(format!("the GPU failed: {}", lines.join(" ")))
}
