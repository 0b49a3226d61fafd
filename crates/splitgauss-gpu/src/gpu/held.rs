//! Draws in a buffer of their own.

use std::any::Any;

use cubecl::prelude::Runtime;
use splitgauss::runtime::{self, memory};
use splitgauss::{Gaussian, Result, Stream};

use super::device::Buffer;
use super::storage::{DeviceBlock, read_into};
use crate::{CudaAddress, DeviceDraws};

struct Held<R: Runtime> {
    buffer: Buffer<R>,
    length: usize,
    address: Option<CudaAddress>,
    runtime: runtime::Runtime,
}

/// The draws, if the Gaussian is on a device of this runtime.
pub fn sample<R: Runtime>(
    gaussian: &Gaussian,
    count: usize,
    stream: Stream,
    start: u64,
) -> Result<Option<Box<dyn DeviceDraws>>> {
    let (n, options) = (gaussian.size(), gaussian.options());
    let witness = options.backend.block(1, 1)?;
    let Some(device) = (&*witness as &dyn Any).downcast_ref().map(DeviceBlock::<R>::device) else { return Ok(None) };
    let (mean, length) = (gaussian.mean()?, count.saturating_mul(n));
    let (buffer, mean, mut done) = (device.empty(length)?, device.upload(mean)?, 0);
    gaussian.sample_blocks(count as u64, stream, start, |block, columns, order| {
        block.storage::<DeviceBlock<R>>().collect(0..columns, order, Some(&mean), (&buffer, done * n));
        done += columns;
        Ok(())
    })?;
    let address = device.card.driver.finish(device.client(), buffer.handle.clone())?;
    Ok(Some(Box::new(Held { buffer, length, address, runtime: options.runtime.clone() })))
}

impl<R: Runtime> DeviceDraws for Held<R> {
    fn to_host(&self) -> Result<Vec<f64>> {
        memory::ensure_fits(8.0 * self.length as f64, "holding the draws")?;
        let mut draws = memory::zeroed(self.length);
        self.runtime.run(|_| read_into(&self.buffer, &mut draws)).map(|()| draws)
    }

    fn address(&self) -> Option<CudaAddress> {
        self.address
    }
}

impl<R: Runtime> Drop for Held<R> {
    fn drop(&mut self) {
        let card = self.buffer.device.card;
        if card.check_process().is_ok() {
            card.driver.wait_for_others();
        }
    }
}
