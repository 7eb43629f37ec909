//! A GPU reached through wgpu.

use std::time::Instant;

use wgpu::BufferBinding;

use super::{
    device::{self, Device},
    gemm::ShaderGemm,
};
use crate::{
    error::{Error, Result},
    interface::{Gemm, Gpu, Identity, Provider, Readings},
    kernel::{Code, Kernel, KernelOutput, Parameter},
    target::{Backend, BadTarget},
};

struct PortableGpu {
    backend: Backend,
    device: Device,
    gemm_shader: Option<String>,
}

pub fn find(backend: Backend) -> Result<Box<dyn Gpu>> {
    Ok(Box::new(PortableGpu {
        backend,
        device: device::open(backend)?,
        gemm_shader: None,
    }))
}

fn shader<'a>(code: &'a Code) -> Result<&'a str> {
    match code {
        Code::Shader(source) => Ok(source),
        Code::Object { .. } => Err(Error::Environment("wgpu runs only shaders".into())),
    }
}

impl Gpu for PortableGpu {
    fn identity(&self) -> Result<Identity> {
        let vendor = match self.device.info.vendor {
            _ if self.device.info.device_type == wgpu::DeviceType::Cpu => "software",
            0x1002 => "amd",
            0x10de => "nvidia",
            0x8086 => "intel",
            _ => "other",
        };
        Ok(Identity {
            target: self
                .backend
                .name()
                .parse()
                .map_err(|error: BadTarget| Error::Wrong(error.to_string()))?,
            vendor: vendor.into(),
            adapter: self.device.info.name.clone(),
            runtime: format!("{} through wgpu", self.backend.name()),
            multiprocessors: 0,
            memory_bytes: 0,
        })
    }

    fn open(&mut self) -> Result<()> {
        self.device.submit(|_| ())
    }

    fn run(&mut self, kernel: &Kernel) -> Result<KernelOutput> {
        let device = &self.device;
        let memory = device.storage_holding(kernel.memory);
        let place = |parameter: &Parameter| match parameter {
            Parameter::Buffer(range) => Ok((memory.clone(), range.clone())),
            Parameter::Scalar(bytes) => Ok((device.storage_holding(bytes), 0..bytes.len())),
            Parameter::Workspace(_) | Parameter::PassNumber => {
                Err(Error::Wrong("shaders take only buffers and scalars".into()))
            }
        };
        let places = kernel
            .parameters
            .iter()
            .map(place)
            .collect::<Result<Vec<_>>>()?;
        let bindings = places.iter().map(|(buffer, range)| BufferBinding {
            buffer,
            offset: range.start as u64,
            size: wgpu::BufferSize::new(range.len() as u64),
        });
        let start = Instant::now();
        let program = device.program(shader(&kernel.code)?, bindings.collect());
        let compiled = Instant::now();
        device.dispatch(&program, kernel.launch.grid)?;
        let mut after = vec![0; kernel.memory.len()];
        device.read(&memory, &mut after)?;
        Ok(KernelOutput {
            memory: after,
            compile_time: compiled - start,
            launch_and_read_time: compiled.elapsed(),
        })
    }

    fn load_provider(&mut self, _provider: Provider, own_kernel: Code) -> Result<()> {
        self.gemm_shader = Some(shader(&own_kernel)?.to_owned());
        Ok(())
    }

    fn gemm(&self, n: usize, a: &[f32], b: &[f32]) -> Result<Box<dyn Gemm + '_>> {
        let source = self
            .gemm_shader
            .as_ref()
            .ok_or_else(|| Error::Environment("no provider is loaded".into()))?;
        Ok(Box::new(ShaderGemm::new(&self.device, source, n, a, b)))
    }

    fn readings(&self) -> Readings {
        let driver = format!(
            "{} {}",
            self.device.info.driver, self.device.info.driver_info
        );
        Readings {
            driver: Some(driver.trim().to_owned()).filter(|text| !text.is_empty()),
            ..Readings::default()
        }
    }
}
