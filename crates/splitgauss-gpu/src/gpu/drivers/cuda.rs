//! NVIDIA's devices. The driver and its compiler are loaded at run time.

use std::ffi::c_void;
use std::sync::{Mutex, PoisonError};

use cubecl::cuda::{CudaDevice, CudaRuntime, install};
use cubecl::future::block_on;
use cubecl::prelude::{ComputeClient, Runtime};
use cubecl::server::Handle;
use cudarc::driver::result::{self as call, DriverError};
use cudarc::driver::sys::{self, CUcontext, CUstream};
use splitgauss::{Error, Result};

use super::{Driver, Sink, failure, read_whole};
use crate::CudaAddress;

type Client = ComputeClient<CudaRuntime>;

/// Smaller copies go through CubeCL, which makes further copies on the host.
const LARGE_COPY: usize = 1 << 20;
/// The doubles in one pinned buffer.
const PINNED: usize = 1 << 22;
/// The driver needs some memory of its own, for kernels and to round allocations up.
const MARGIN: usize = 64 << 20;

pub struct Cuda {
    index: usize,
    context: Shareable<CUcontext>,
    total_bytes: usize,
    /// Pinning memory is slow, so what has been pinned is kept for the life of the process.
    idle: Mutex<Vec<Ferry>>,
}

/// A handle of the driver's, or memory that it pinned.
struct Shareable<T>(T);

// SAFETY: any thread whose context is current may use these, and a ferry's memory has one user at a time.
unsafe impl<T> Send for Shareable<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Shareable<T> {}

/// A stream for copies and two pinned buffers, so that one fills while the host empties the other.
struct Ferry {
    stream: Shareable<CUstream>,
    memory: Shareable<*mut c_void>,
}

fn refused(cause: DriverError) -> Error {
    failure(describe(cause))
}

fn describe(cause: DriverError) -> String {
    cause.error_string().map_or_else(|_| format!("{:?}", cause.0), |text| text.to_string_lossy().into_owned())
}

impl Cuda {
    /// The device with this number, once all that its kernels need has been found.
    pub fn find(index: usize) -> Result<Self> {
        let missing = |cause: &str| Error::Device(format!("there is no CUDA device: {cause}"));
        // SAFETY: this loads NVIDIA's own library.
        if !unsafe { sys::is_culib_present() } {
            return Err(missing("NVIDIA's driver (libcuda) is not installed"));
        }
        let count = call::init().and_then(|()| call::device::get_count()).map_err(|cause| missing(&describe(cause)))?;
        if index >= count as usize {
            return Err(Error::Device(format!("there is no CUDA device {index}: there are {count}, counting from 0")));
        }
        let has_headers = install::cuda_path().is_some_and(|path| path.join("include/cuda_runtime.h").exists());
        // SAFETY: as above.
        if !(has_headers && unsafe { cudarc::nvrtc::sys::is_culib_present() }) {
            let lack = if has_headers { "libnvrtc is not on the library path" } else { "CUDA_PATH does not name one" };
            return Err(Error::Device(format!("compiling kernels needs the CUDA toolkit, 12 or 13, and {lack}")));
        }
        let device = call::device::get(index as i32).map_err(refused)?;
        // SAFETY: the driver has just named this device.
        let (context, total_bytes) = unsafe { (call::primary_ctx::retain(device), call::device::total_mem(device)) };
        let (context, total_bytes) = (Shareable(context.map_err(refused)?), total_bytes.map_err(refused)?);
        Ok(Self { index, context, total_bytes, idle: Mutex::default() })
    }

    /// Runs `calls` in the device's context, and leaves this thread's own as it was.
    fn within<T>(&self, calls: impl FnOnce() -> Result<T, DriverError>) -> Result<T> {
        // SAFETY: the context is never released, and the pop undoes this push.
        unsafe {
            sys::cuCtxPushCurrent_v2(self.context.0).result().map_err(refused)?;
            let outcome = calls();
            sys::cuCtxPopCurrent_v2(&mut std::ptr::null_mut()).result().and(outcome).map_err(refused)
        }
    }

    /// Lends a ferry to `calls`, which must leave its stream idle.
    fn with_ferry(&self, calls: impl FnOnce(&Ferry) -> Result<(), DriverError>) -> Result<()> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        self.within(|| {
            let ferry = idle().pop().map_or_else(Ferry::new, Ok)?;
            calls(&ferry).map(|()| idle().push(ferry))
        })
    }

    /// A buffer's pointer, once every kernel that was launched has ended.
    fn settled_pointer(client: &Client, handle: &Handle) -> Result<u64> {
        let pointer = client.get_resource(handle.clone()).map_err(failure)?.resource().ptr;
        block_on(client.sync()).map(|()| pointer).map_err(failure)
    }
}

impl Ferry {
    fn new() -> Result<Self, DriverError> {
        // SAFETY: the memory is written before it is read.
        let memory = Shareable(unsafe { call::malloc_host(2 * PINNED * size_of::<f64>(), 0) }?);
        Ok(Self { stream: Shareable(call::stream::create(call::stream::StreamKind::NonBlocking)?), memory })
    }

    /// # Safety
    /// `pointer` holds `length` doubles that nothing is writing.
    unsafe fn fetch(&self, pointer: u64, length: usize, sink: Sink) -> Result<(), DriverError> {
        // SAFETY: each half of the memory holds `PINNED` doubles, and one is read only once its copy has ended.
        unsafe {
            let run = |first: usize| {
                let half = self.memory.0.cast::<f64>().add(first % (2 * PINNED));
                std::ptr::slice_from_raw_parts_mut(half, PINNED.min(length - first))
            };
            let request = |first| call::memcpy_dtoh_async(&mut *run(first), pointer + 8 * first as u64, self.stream.0);
            request(0)?;
            for first in (0..length).step_by(PINNED) {
                call::stream::synchronize(self.stream.0)?;
                if first + PINNED < length {
                    request(first + PINNED)?;
                }
                sink(first, &*run(first));
            }
        }
        Ok(())
    }
}

impl Driver<CudaRuntime> for Cuda {
    fn client(&self) -> Client {
        CudaRuntime::client(&CudaDevice { index: self.index })
    }

    fn total_bytes(&self) -> usize {
        self.total_bytes
    }

    fn free_bytes(&self) -> Result<usize> {
        self.within(call::mem_get_info).map(|(free, _)| free.saturating_sub(MARGIN))
    }

    fn write(&self, client: &Client, bytes: &[u8]) -> Result<Handle> {
        if bytes.len() < LARGE_COPY {
            return Ok(client.create_from_slice(bytes));
        }
        let handle = client.empty(bytes.len());
        let pointer = Self::settled_pointer(client, &handle)?;
        // SAFETY: the buffer has room, nothing else uses it, and the copy ends while `bytes` is still borrowed.
        self.with_ferry(|ferry| unsafe {
            call::memcpy_htod_async(pointer, bytes, ferry.stream.0)?;
            call::stream::synchronize(ferry.stream.0)
        })?;
        Ok(handle)
    }

    fn read(&self, client: &Client, handle: Handle, sink: Sink) -> Result<()> {
        let bytes = handle.size_in_used() as usize;
        if bytes < LARGE_COPY {
            return read_whole(client, handle, sink);
        }
        let pointer = Self::settled_pointer(client, &handle)?;
        // SAFETY: the handle keeps the buffer, and the kernels that write it have ended.
        self.with_ferry(|ferry| unsafe { ferry.fetch(pointer, bytes / size_of::<f64>(), sink) })
    }

    fn finish(&self, client: &Client, handle: Handle) -> Result<Option<CudaAddress>> {
        Ok(Some(CudaAddress { device: self.index, pointer: Self::settled_pointer(client, &handle)? }))
    }

    fn wait_for_others(&self) {
        // A failure here is another library's, and stays for it to find.
        self.within(call::ctx::synchronize).ok();
    }
}
