//! All that needs CubeCL.

mod backend;
mod device;
mod drivers;
pub mod held;
mod kernels;
mod level;
mod pointwise;
mod product;
mod schedule;
mod storage;
mod triangle;

use std::sync::{Arc, Mutex, PoisonError};

use cubecl::prelude::Runtime;
use splitgauss::Result;
use splitgauss::backend::Backend;

use backend::Gpu;
use device::{Card, Device};
use drivers::Driver;

/// The cards of one runtime that this process has opened. CubeCL never closes one.
type Cards<R> = Mutex<Vec<&'static Card<R>>>;

#[cfg(feature = "cuda")]
pub fn cuda(index: usize) -> Result<Arc<dyn Backend>> {
    static CARDS: Cards<cubecl::cuda::CudaRuntime> = Mutex::new(Vec::new());
    let name = if index == 0 { "cuda".into() } else { format!("cuda:{index}") };
    open(&CARDS, name, || drivers::cuda::Cuda::find(index))
}

#[cfg(feature = "vulkan")]
pub fn vulkan() -> Result<Arc<dyn Backend>> {
    static CARDS: Cards<cubecl::wgpu::WgpuRuntime> = Mutex::new(Vec::new());
    open(&CARDS, "vulkan".into(), drivers::vulkan::Vulkan::find)
}

fn open<R: Runtime, D: Driver<R> + 'static>(
    cards: &Cards<R>,
    name: String,
    find: impl FnOnce() -> Result<D>,
) -> Result<Arc<dyn Backend>> {
    let mut cards = cards.lock().unwrap_or_else(PoisonError::into_inner);
    let card = match cards.iter().find(|card| card.name == name) {
        Some(&card) => card,
        None => {
            let card = &*Box::leak(Box::new(Card::new(name, find()?)?));
            cards.push(card);
            card
        }
    };
    card.check_process()?;
    Ok(Arc::new(Gpu(Device::new(card))))
}
