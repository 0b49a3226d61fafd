//! A device and its memory.
//!
//! All work goes on one stream, in the order of the calls, and the host waits only to read. So a buffer may be
//! used again as soon as it is dropped.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytemuck::Pod;
use cubecl::MemoryAllocationMode;
use cubecl::future::block_on;
use cubecl::prelude::{ArrayArg, ComputeClient, CubeCount, CubeDim, Runtime};
use cubecl::server::Handle;
use cubecl::stream_id::StreamId;
use splitgauss::sparse::Order;
use splitgauss::{Error, Result};

use super::drivers::{Driver, Sink, failure};
use super::kernels::UNITS;

/// Kernels number the elements of a buffer with 32 bits.
const MOST_ELEMENTS: usize = 1 << 31;
/// The largest vector that a kernel loads.
const LEAST_BYTES: usize = 32;
/// Allocations under this size are not worth a look at the free memory.
const SMALL: usize = 1 << 16;
/// A job uses the order of its route, and seldom another.
const ORDERS_KEPT: usize = 4;

/// What a process has once for each device.
pub struct Card<R: Runtime> {
    pub name: String,
    pub client: ComputeClient<R>,
    pub driver: Box<dyn Driver<R>>,
    /// Stands in for the arrays that a launch does not use.
    unused: Handle,
    /// Working buffers that were dropped.
    spare: Mutex<Vec<Handle>>,
    process: u32,
}

impl<R: Runtime> Card<R> {
    pub fn new(name: String, driver: impl Driver<R> + 'static) -> Result<Self> {
        let mut client = driver.client();
        // SAFETY: with one stream for all threads, no buffer is ever seen from two. The mode only sets sizes: by
        // default CubeCL would take a quarter of the device for the first large buffer.
        unsafe {
            client.set_stream(StreamId { value: 0 });
            client.allocation_mode(MemoryAllocationMode::Persistent);
        }
        let (unused, process) = (client.empty(LEAST_BYTES), std::process::id());
        client.get_resource(unused.clone()).map_err(failure)?;
        Ok(Self { name, client, driver: Box::new(driver), unused, spare: Mutex::default(), process })
    }

    /// A forked child has the device's handles, and not the thread that serves them.
    pub fn check_process(&self) -> Result<()> {
        if self.process == std::process::id() {
            return Ok(());
        }
        Err(Error::Device("a GPU cannot be used in a forked child: start processes with the \"spawn\" method".into()))
    }

    /// Gives all memory that is not in use back to the driver.
    fn release(&self) -> Result<()> {
        lock(&self.spare).clear();
        self.client.memory_cleanup();
        block_on(self.client.sync()).map_err(failure)
    }

    /// Runs `allocate` if `bytes` can be had. CubeCL would learn that they cannot only by a panic on its own thread.
    fn allocate(&self, bytes: usize, allocate: impl FnOnce() -> Result<Handle>) -> Result<Handle> {
        if bytes >= SMALL && bytes > self.driver.free_bytes()? {
            self.release()?;
            let free = self.driver.free_bytes()?;
            if bytes > free {
                let (name, wanted, free) = (&self.name, bytes as f64 / 1e9, free as f64 / 1e9);
                return Err(Error::Memory(format!(
                    "the device {name} is out of memory: the job needs another {wanted:.2} GB, and {free:.2} GB is free"
                )));
            }
        }
        let handle = allocate()?;
        match catch_unwind(AssertUnwindSafe(|| self.client.get_resource(handle.clone()).is_ok())) {
            Ok(true) => Ok(handle),
            _ => Err(Error::Memory(format!("the device {} is out of memory", self.name))),
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One user's hold on a card. When the last of its buffers goes, spare memory goes back to the driver.
pub struct Device<R: Runtime> {
    pub card: &'static Card<R>,
    /// Orders on the device, the latest last.
    orders: Mutex<Vec<(Order, Handle)>>,
}

impl<R: Runtime> Device<R> {
    pub fn new(card: &'static Card<R>) -> Arc<Self> {
        Arc::new(Self { card, orders: Mutex::default() })
    }

    pub fn client(&self) -> &ComputeClient<R> {
        &self.card.client
    }

    /// Room for `length` doubles, with any contents.
    pub fn empty(self: &Arc<Self>, length: usize) -> Result<Buffer<R>> {
        self.card.check_process()?;
        let bytes = length.saturating_mul(size_of::<f64>()).max(LEAST_BYTES);
        let spare = {
            let mut spare = lock(&self.card.spare);
            let fitting = (0..spare.len()).filter(|&at| (bytes..=bytes.saturating_mul(2)).contains(&size(&spare[at])));
            fitting.min_by_key(|&at| size(&spare[at])).map(|at| spare.swap_remove(at))
        };
        let handle = spare.map_or_else(|| self.card.allocate(bytes, || Ok(self.client().empty(bytes))), Ok)?;
        Ok(Buffer { device: self.clone(), handle, is_working: true })
    }

    /// A copy of `values`.
    pub fn upload<T: Pod>(self: &Arc<Self>, values: &[T]) -> Result<Buffer<R>> {
        self.card.check_process()?;
        check_length(values.len())?;
        let (mut bytes, mut padded) = (bytemuck::cast_slice(values), [0; LEAST_BYTES]);
        if bytes.len() < LEAST_BYTES {
            padded[..bytes.len()].copy_from_slice(bytes);
            bytes = &padded;
        }
        let handle = self.card.allocate(bytes.len(), || self.card.driver.write(self.client(), bytes))?;
        Ok(Buffer { device: self.clone(), handle, is_working: false })
    }

    /// An order's positions, unless it is natural.
    pub fn positions(self: &Arc<Self>, order: &Order) -> Result<Option<ArrayArg<R>>> {
        let Some(positions) = order.positions() else { return Ok(None) };
        let is_same = |kept: &&(Order, Handle)| kept.0.positions().is_some_and(|kept| std::ptr::eq(kept, positions));
        if let Some((_, handle)) = lock(&self.orders).iter().find(is_same) {
            return Ok(Some(array(handle.clone())));
        }
        let buffer = self.upload(positions)?;
        let mut orders = lock(&self.orders);
        if orders.len() == ORDERS_KEPT {
            orders.remove(0);
        }
        orders.push((order.clone(), buffer.handle.clone()));
        Ok(Some(buffer.array()))
    }

    /// `array` if there is one. Otherwise a stand-in, which the kernel must be told not to read.
    pub fn or_unused(&self, given: Option<ArrayArg<R>>) -> ArrayArg<R> {
        given.unwrap_or_else(|| array(self.card.unused.clone()))
    }
}

impl<R: Runtime> Drop for Device<R> {
    fn drop(&mut self) {
        if self.card.check_process().is_ok() {
            lock(&self.orders).clear();
            // Nobody is left to be told of a failure.
            self.card.release().ok();
        }
    }
}

/// Refuses an array whose elements kernels cannot number.
pub fn check_length(length: usize) -> Result<()> {
    if length <= MOST_ELEMENTS {
        return Ok(());
    }
    Err(Error::Memory(format!(
        "a GPU takes arrays of up to {MOST_ELEMENTS} numbers, and the job needs one of {length}"
    )))
}

fn size(handle: &Handle) -> usize {
    handle.size_in_used() as usize
}

fn array<R: Runtime>(handle: Handle) -> ArrayArg<R> {
    // SAFETY: no kernel asks for the length of an array, and no buffer is shorter than this.
    unsafe { ArrayArg::from_raw_parts(handle, LEAST_BYTES / size_of::<f64>()) }
}

/// Memory on a device.
pub struct Buffer<R: Runtime> {
    pub device: Arc<Device<R>>,
    pub handle: Handle,
    /// Whether it is kept for the next job when dropped.
    is_working: bool,
}

impl<R: Runtime> Buffer<R> {
    /// The doubles that it can hold.
    pub fn capacity(&self) -> usize {
        size(&self.handle) / size_of::<f64>()
    }

    /// The buffer as an argument of a kernel.
    pub fn array(&self) -> ArrayArg<R> {
        array(self.handle.clone())
    }

    /// The same from a place on, which is a multiple of 32 doubles.
    pub fn array_from(&self, first: usize) -> ArrayArg<R> {
        array(self.handle.clone().offset_start((first * size_of::<f64>()) as u64))
    }

    /// Waits for the first `length` doubles, and hands them to `sink`.
    pub fn read(&self, length: usize, sink: Sink) -> Result<()> {
        self.device.card.check_process()?;
        if length == 0 {
            return Ok(());
        }
        let wanted = self.handle.clone().offset_end((size(&self.handle) - length * size_of::<f64>()) as u64);
        self.device.card.driver.read(self.device.client(), wanted, sink)
    }
}

impl<R: Runtime> Drop for Buffer<R> {
    fn drop(&mut self) {
        if self.is_working && self.device.card.check_process().is_ok() {
            lock(&self.device.card.spare).push(self.handle.clone());
        }
    }
}

/// The shape of every cube.
pub fn cube() -> CubeDim {
    CubeDim::new_1d(UNITS as u32)
}

/// `across` cubes, at least `count` times over, in no more than Vulkan allows along any axis.
pub fn grid(across: usize, count: usize) -> CubeCount {
    let layers = count.div_ceil(usize::from(u16::MAX)).max(1);
    CubeCount::Static(across as u32, count.div_ceil(layers).max(1) as u32, layers as u32)
}

/// At least `count` cubes.
pub fn cubes(count: usize) -> CubeCount {
    grid(1, count)
}

/// Cubes with at least `count` threads in all.
pub fn threads(count: usize) -> CubeCount {
    cubes(count.div_ceil(UNITS))
}

/// For primitives, which return no error.
pub trait OrRaise<T> {
    /// The value, or else the end of the job.
    fn or_raise(self) -> T;
}

impl<T> OrRaise<T> for Result<T> {
    fn or_raise(self) -> T {
        self.unwrap_or_else(|error| error.raise())
    }
}
