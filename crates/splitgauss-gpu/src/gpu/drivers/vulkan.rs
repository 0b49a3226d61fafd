//! Any Vulkan device with doubles, Mesa's software one included.

use cubecl::future::block_on;
use cubecl::prelude::{ComputeClient, Runtime};
use cubecl::wgpu::{MemoryConfiguration, RuntimeOptions, WgpuDevice, WgpuRuntime, init_setup};
use splitgauss::{Error, Result};
use wgpu::{Backends, Features, Instance, InstanceDescriptor, PowerPreference, RequestAdapterOptions};

use super::Driver;

pub struct Vulkan {
    /// Vulkan tells of no free memory, only of the largest buffer.
    largest_buffer: usize,
}

impl Vulkan {
    /// The best device. Only one call in a process may succeed.
    pub fn find() -> Result<Self> {
        let backends = Backends::VULKAN;
        let instance =
            Instance::new(InstanceDescriptor { backends, ..InstanceDescriptor::new_without_display_handle() });
        let wanted = RequestAdapterOptions { power_preference: PowerPreference::HighPerformance, ..Default::default() };
        let adapter = block_on(instance.request_adapter(&wanted))
            .map_err(|_| Error::Device("there is no Vulkan device: no driver offers one".into()))?;
        if !adapter.features().contains(Features::SHADER_F64 | Features::SHADER_INT64) {
            return Err(Error::Device(format!("the Vulkan device {} has no doubles", adapter.get_info().name)));
        }
        let options = RuntimeOptions { memory_config: MemoryConfiguration::ExclusivePages, ..Default::default() };
        let limits = init_setup::<cubecl::wgpu::Vulkan>(&WgpuDevice::DefaultDevice, options).device.limits();
        Ok(Self { largest_buffer: limits.max_storage_buffer_binding_size.min(limits.max_buffer_size) as usize })
    }
}

impl Driver<WgpuRuntime> for Vulkan {
    fn client(&self) -> ComputeClient<WgpuRuntime> {
        WgpuRuntime::client(&WgpuDevice::DefaultDevice)
    }

    fn total_bytes(&self) -> usize {
        self.largest_buffer
    }

    fn free_bytes(&self) -> Result<usize> {
        Ok(self.largest_buffer)
    }
}
