//! The first device that the runtime shows, which is the one that the worker was started for.

use super::{
    nvml,
    runtime::{ARCH_NAME_OFFSET, ARCH_NAME_OFFSET_R0600, Runtime},
    table::{output, text_in},
};
use crate::{
    error::{Error, Result},
    interface::Readings,
    libraries::Libraries,
    target::Target,
};

#[derive(Clone, Copy, Debug)]
pub struct Device {
    pub(super) runtime: &'static Runtime,
    pub is_hip: bool,
}

/// A device attribute: its name in HIP's header, HIP's number and CUDA's.
#[derive(Clone, Copy, Debug)]
pub struct Attribute(pub &'static str, pub i32, i32);

impl Attribute {
    pub const MAX_THREADS: Self = Self("hipDeviceAttributeMaxThreadsPerBlock", 56, 1);
    pub const MULTIPROCESSORS: Self = Self("hipDeviceAttributeMultiprocessorCount", 63, 16);
    pub const SHARED_BYTES: Self = Self("hipDeviceAttributeMaxSharedMemoryPerBlock", 74, 8);
    pub const WAVE_SIZE: Self = Self("hipDeviceAttributeWarpSize", 87, 10);
    pub const MAJOR: Self = Self("hipDeviceAttributeComputeCapabilityMajor", 23, 75);
    pub const MINOR: Self = Self("hipDeviceAttributeComputeCapabilityMinor", 61, 76);
    pub const HOST_ATOMICS: Self = Self("hipDeviceAttributeHostNativeAtomicSupported", 15, 86);
    pub const ALL: [Self; 7] = [
        Self::HOST_ATOMICS,
        Self::MAX_THREADS,
        Self::MULTIPROCESSORS,
        Self::SHARED_BYTES,
        Self::WAVE_SIZE,
        Self::MAJOR,
        Self::MINOR,
    ];
}

// SAFETY, for each call below: it takes plain values, and pointers to locals of the size that it writes.
impl Device {
    pub fn find(libraries: &Libraries) -> Result<Self> {
        let device = Self {
            runtime: Runtime::load(libraries)?,
            is_hip: libraries.is_hip(),
        };
        match device.init().and_then(|()| device.count()) {
            Ok(1..) => Ok(device),
            Ok(_) => Err(Error::Absent("the runtime shows no device".into())),
            Err(error) => Err(Error::Absent(format!(
                "the runtime cannot open the GPU: {error}"
            ))),
        }
    }

    pub fn init(self) -> Result<()> {
        unsafe { self.runtime.init(0) }
    }

    /// The runtime's own number for the device at this position.
    pub fn at_ordinal(self, ordinal: i32) -> Result<i32> {
        output(|out| unsafe { self.runtime.device(out, ordinal) })
    }

    /// Makes that device the one that later calls of this thread act on. HIP only.
    pub fn select(self, ordinal: i32) -> Result<()> {
        unsafe { self.runtime.select_device(ordinal) }
    }

    pub fn selected(self) -> Result<i32> {
        // Not zero, which a call that writes nothing would pass for.
        let mut current = -1;
        unsafe { self.runtime.selected_device(&raw mut current) }?;
        Ok(current)
    }

    /// The error that the runtime remembers, which it then forgets. HIP only.
    pub fn take_last_error(self) -> Result<()> {
        unsafe { self.runtime.last_error() }
    }

    pub fn peek_at_last_error(self) -> Result<()> {
        unsafe { self.runtime.peek_at_last_error() }
    }

    /// The free and the total bytes.
    pub fn memory_info(self) -> Result<(usize, usize)> {
        let (mut free, mut total) = (0, 0);
        unsafe { self.runtime.memory_info(&raw mut free, &raw mut total) }?;
        Ok((free, total))
    }

    /// Frees an address just past the first page, which no allocation can have.
    pub fn free_unallocated(self) -> Result<()> {
        unsafe { self.runtime.free(0x1000) }
    }

    pub fn make_current(self) -> Result<()> {
        let runtime = self.runtime;
        if self.is_hip {
            return self.select(0);
        }
        unsafe { runtime.set_context(output(|out| runtime.retain_context(out, 0))?) }
    }

    pub fn count(self) -> Result<i32> {
        output(|out| unsafe { self.runtime.device_count(out) })
    }

    /// Such as `6.3.42134` for HIP, or `13.0` for CUDA.
    pub fn version(self) -> Result<String> {
        let number = self.version_number()?;
        Ok(if self.is_hip {
            format!(
                "{}.{}.{}",
                number / 10_000_000,
                number / 100_000 % 100,
                number % 100_000
            )
        } else {
            format!("{}.{}", number / 1000, number % 1000 / 10)
        })
    }

    pub fn version_number(self) -> Result<i32> {
        output(|out| unsafe { self.runtime.version(out) })
    }

    pub fn name(self) -> Result<String> {
        let mut name = [0; 257];
        unsafe { self.runtime.device_name(name.as_mut_ptr(), 256, 0) }?;
        Ok(text_in(&name))
    }

    /// Such as `0000:c1:00.0`.
    pub fn bus_id(self) -> Result<String> {
        let mut text = [0; 33];
        unsafe { self.runtime.bus_id(text.as_mut_ptr(), 32, 0) }?;
        Ok(text_in(&text).to_lowercase())
    }

    pub fn total_memory(self) -> Result<usize> {
        output(|out| unsafe { self.runtime.total_memory(out, 0) })
    }

    pub fn attribute(self, Attribute(_, hip, cuda): Attribute) -> Result<u32> {
        output(|out| unsafe {
            self.runtime
                .attribute(out, if self.is_hip { hip } else { cuda }, 0)
        })
        .map(i32::cast_unsigned)
    }

    pub fn target(self) -> Result<Target> {
        let name = if self.is_hip {
            self.arch_name()?
        } else {
            format!(
                "sm_{}{}",
                self.attribute(Attribute::MAJOR)?,
                self.attribute(Attribute::MINOR)?
            )
        };
        name.parse()
            .map_err(|error| Error::Wrong(format!("the runtime's {error}")))
    }

    fn arch_name(self) -> Result<String> {
        // Several times the size of either layout, in case a release adds fields.
        let mut properties = [0_u64; 1024];
        let offset = match unsafe { self.runtime.properties_r0600(properties.as_mut_ptr(), 0) } {
            // ROCm 5, which Debian 13 ships.
            Err(Error::MissingFunction(_)) => {
                unsafe { self.runtime.properties(properties.as_mut_ptr(), 0) }
                    .map(|()| ARCH_NAME_OFFSET)
            }
            result => result.map(|()| ARCH_NAME_OFFSET_R0600),
        }?;
        Ok(text_in(&bytemuck::cast_slice(&properties)[offset..]))
    }

    /// Empty for an AMD GPU, whose readings are in sysfs and need no library.
    pub fn readings(self, libraries: &Libraries) -> Readings {
        self.bus_id()
            .and_then(|id| nvml::read(libraries, &id))
            .unwrap_or_default()
    }

    pub fn synchronize(self) -> Result<()> {
        unsafe { self.runtime.synchronize() }
    }
}
