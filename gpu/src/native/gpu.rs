//! A GPU reached through HIP or CUDA.

use std::{
    any::Any,
    collections::{HashMap, hash_map::Entry},
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::{
    blas::Blas,
    device::{Attribute, Device},
    gemm::{DeviceGemm, Multiplier},
    memory::Memory,
    module::Module,
    stream::Stream,
};
use crate::{
    error::{Error, Result},
    interface::{Gemm, Gpu, Identity, Provider, Readings},
    kernel::{Code, Kernel, KernelOutput, Parameter},
    libraries::Libraries,
    target::Target,
};

pub struct NativeGpu {
    pub device: Device,
    pub target: Target,
    libraries: Libraries,
    modules: HashMap<PathBuf, Module>,
    multiplier: Option<Multiplier>,
}

impl NativeGpu {
    pub fn find(libraries: &Libraries) -> Result<Self> {
        let device = Device::find(libraries)?;
        Ok(Self {
            device,
            target: device.target()?,
            libraries: libraries.clone(),
            modules: HashMap::new(),
            multiplier: None,
        })
    }

    /// Absent for a GPU of another back end.
    pub fn behind(gpu: &mut dyn Gpu) -> Option<&mut Self> {
        (gpu as &mut dyn Any).downcast_mut()
    }

    /// Each file is loaded once.
    pub fn module(&mut self, file: &Path) -> Result<&Module> {
        Ok(match self.modules.entry(file.into()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(load(self.device, file)?),
        })
    }
}

fn load(device: Device, file: &Path) -> Result<Module> {
    let image = fs::read(file)
        .map_err(|error| Error::Environment(format!("cannot read compiled code: {error}")))?;
    Module::from_memory(device, image)
}

fn object<'a>(code: &'a Code) -> Result<(&'a Path, &'a str)> {
    match code {
        Code::Object { file, symbol } => Ok((file, symbol)),
        Code::Shader(_) => Err(Error::Environment("HIP and CUDA run no shaders".into())),
    }
}

impl Gpu for NativeGpu {
    fn identity(&self) -> Result<Identity> {
        let (stack, vendor) = if self.device.is_hip {
            ("HIP", "amd")
        } else {
            ("CUDA", "nvidia")
        };
        Ok(Identity {
            target: self.target.clone(),
            vendor: vendor.into(),
            adapter: self.device.name()?,
            runtime: format!("{stack} {}", self.device.version()?),
            multiprocessors: self.device.attribute(Attribute::MULTIPROCESSORS)?,
            memory_bytes: self.device.total_memory()? as u64,
        })
    }

    fn open(&mut self) -> Result<()> {
        // HIP compiles its own copy kernels with the first stream. That must not count against a case's deadline.
        self.device.make_current()?;
        Stream::new(self.device)?;
        self.libraries.check_loaded()
    }

    fn run(&mut self, kernel: &Kernel) -> Result<KernelOutput> {
        let device = self.device;
        let (file, symbol) = object(&kernel.code)?;
        let function = self.module(file)?.function(symbol)?;
        let memory = Memory::holding(device, kernel.memory)?;
        let mut workspaces = Vec::new();
        let mut arguments = Vec::new();
        for parameter in kernel.parameters {
            arguments.push(match parameter {
                Parameter::Buffer(range) => memory.address + range.start as u64,
                Parameter::Scalar(bytes) => bytes
                    .iter()
                    .rev()
                    .fold(0, |word, &byte| word << 8 | u64::from(byte)),
                Parameter::Workspace(bytes) => {
                    workspaces.push_mut(Memory::new(device, *bytes)?).address
                }
                Parameter::PassNumber => 0,
            });
        }
        let pass_argument = kernel
            .parameters
            .iter()
            .position(|parameter| *parameter == Parameter::PassNumber);
        let start = Instant::now();
        for pass in 0..kernel.passes {
            if let Some(position) = pass_argument {
                arguments[position] = pass.into();
            }
            function.launch(kernel.launch, None, &arguments)?;
        }
        device.synchronize()?;
        Ok(KernelOutput {
            memory: memory.read()?,
            compile_time: Duration::ZERO,
            launch_and_read_time: start.elapsed(),
        })
    }

    fn load_provider(&mut self, provider: Provider, own_kernel: Code) -> Result<()> {
        self.multiplier = Some(if provider == Provider::Tiled {
            let (file, symbol) = object(&own_kernel)?;
            Multiplier::Tiled {
                module: load(self.device, file)?,
                symbol: symbol.to_owned(),
            }
        } else {
            Multiplier::Library(Blas::load(&self.libraries)?)
        });
        Ok(())
    }

    fn gemm(&self, n: usize, a: &[f32], b: &[f32]) -> Result<Box<dyn Gemm + '_>> {
        let multiplier = self
            .multiplier
            .as_ref()
            .ok_or_else(|| Error::Environment("no provider is loaded".into()))?;
        Ok(Box::new(DeviceGemm::new(self.device, multiplier, n, a, b)?))
    }

    fn readings(&self) -> Readings {
        self.device.readings(&self.libraries)
    }
}
