//! wgpu's device, buffers and pipelines. wgpu panics on any error of the device, which the parent sees as a crash.

use pollster::block_on;
use wgpu::{BindGroup, Buffer, BufferBinding, BufferUsages, ComputePipeline};

use crate::{
    error::{Error, Result},
    target::Backend,
};

pub(super) struct Device {
    pub info: wgpu::AdapterInfo,
    handle: wgpu::Device,
    pub queue: wgpu::Queue,
}

pub(super) struct Program(ComputePipeline, BindGroup);

pub(super) fn open(backend: Backend) -> Result<Device> {
    let backends = if backend == Backend::Metal {
        wgpu::Backends::METAL
    } else {
        wgpu::Backends::VULKAN
    };
    let flags = wgpu::InstanceFlags::empty();
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends,
        flags,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let options = wgpu::RequestAdapterOptions {
        power_preference: wgpu::PowerPreference::HighPerformance,
        ..Default::default()
    };
    let adapter = block_on(instance.request_adapter(&options))
        .map_err(|_| Error::Absent(format!("{} finds no device", backend.name())))?;
    let (device, queue) = block_on(adapter.request_device(&wgpu::DeviceDescriptor::default()))
        .map_err(|error| {
            Error::Absent(format!("{} cannot open the GPU: {error}", backend.name()))
        })?;
    Ok(Device {
        info: adapter.get_info(),
        handle: device,
        queue,
    })
}

fn lost(error: impl std::fmt::Display) -> Error {
    Error::Crashed(error.to_string())
}

impl Device {
    pub fn storage(&self, bytes: usize) -> Buffer {
        self.buffer(bytes, BufferUsages::STORAGE | BufferUsages::COPY_SRC)
    }

    pub fn storage_holding(&self, bytes: &[u8]) -> Buffer {
        let buffer = self.storage(bytes.len());
        self.queue.write_buffer(&buffer, 0, bytes);
        buffer
    }

    fn buffer(&self, bytes: usize, usage: BufferUsages) -> Buffer {
        let usage = usage | BufferUsages::COPY_DST;
        self.handle.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: bytes as u64,
            usage,
            mapped_at_creation: false,
        })
    }

    pub fn program(&self, source: &str, bindings: Vec<BufferBinding>) -> Program {
        let module = self
            .handle
            .create_shader_module(wgpu::ShaderModuleDescriptor {
                label: None,
                source: wgpu::ShaderSource::Wgsl(source.into()),
            });
        let pipeline = self
            .handle
            .create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: None,
                layout: None,
                module: &module,
                entry_point: None,
                compilation_options: wgpu::PipelineCompilationOptions::default(),
                cache: None,
            });
        let entry = |(binding, buffer)| wgpu::BindGroupEntry {
            binding,
            resource: wgpu::BindingResource::Buffer(buffer),
        };
        let entries: Vec<_> = (0..).zip(bindings).map(entry).collect();
        let layout = pipeline.get_bind_group_layout(0);
        let group = self.handle.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &layout,
            entries: &entries,
        });
        Program(pipeline, group)
    }

    pub fn dispatch(&self, Program(pipeline, group): &Program, [x, y, z]: [u32; 3]) -> Result<()> {
        self.submit(|encoder| {
            let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor::default());
            pass.set_pipeline(pipeline);
            pass.set_bind_group(0, group, &[]);
            pass.dispatch_workgroups(x, y, z);
        })
    }

    pub fn read(&self, buffer: &Buffer, into: &mut [u8]) -> Result<()> {
        let staging = self.buffer(into.len(), BufferUsages::MAP_READ);
        self.submit(|encoder| {
            encoder.copy_buffer_to_buffer(buffer, 0, &staging, 0, buffer.size());
            encoder.map_buffer_on_submit(&staging, wgpu::MapMode::Read, .., drop);
        })?;
        into.copy_from_slice(&staging.get_mapped_range(..).map_err(lost)?);
        Ok(())
    }

    /// Runs the queued writes and what `record` adds, and waits for them.
    pub fn submit(&self, record: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<()> {
        let mut encoder = self
            .handle
            .create_command_encoder(&wgpu::CommandEncoderDescriptor::default());
        record(&mut encoder);
        self.queue.submit([encoder.finish()]);
        self.handle
            .poll(wgpu::PollType::wait_indefinitely())
            .map(drop)
            .map_err(lost)
    }
}
