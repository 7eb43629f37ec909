//! ROCr, the runtime beneath HIP.

use std::{ffi::c_char, ptr::null};

use super::table::{Handle, output, table, text_in};
use crate::{
    error::Result,
    libraries::{Libraries, Library},
};

macro_rules! constants {
    ($($name:ident = $value:literal;)*) => {
        $(const $name: i32 = $value;)*
        /// For the test that compares them with AMD's headers.
        pub const CONSTANTS: &[(&str, i32)] = &[$((stringify!($name), $name)),*];
    };
}

constants! {
    HSA_AGENT_INFO_NAME = 0;
    HSA_AGENT_INFO_WAVEFRONT_SIZE = 6;
    HSA_AGENT_INFO_DEVICE = 17;
    HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT = 0xa002;
    HSA_AMD_AGENT_INFO_BDFID = 0xa006;
    HSA_AMD_AGENT_INFO_DOMAIN = 0xa00f;
    HSA_AMD_AGENT_INFO_DRIVER_UID = 0xa112;
    HSA_DEVICE_TYPE_GPU = 1;
    HSA_ISA_INFO_NAME = 1;
    HSA_PROFILE_FULL = 1;
    HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT = 0;
    HSA_EXECUTABLE_SYMBOL_INFO_TYPE = 0;
    HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH = 1;
    HSA_EXECUTABLE_SYMBOL_INFO_NAME = 2;
    HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE = 11;
    HSA_SYMBOL_KIND_KERNEL = 1;
}

type Visit = unsafe extern "C" fn(item: u64, list: *mut Vec<u64>) -> i32;
type VisitSymbol = unsafe extern "C" fn(executable: u64, symbol: u64, list: *mut Vec<u64>) -> i32;

table! {
    /// Agents, ISAs, executables and symbols are structs of one `u64`.
    Hsa, out_of_memory = [0x1008];
    init() = ["hsa_init"];
    visit_agents(visit: Visit, list: *mut Vec<u64>) = ["hsa_iterate_agents"];
    agent_info(agent: u64, key: i32, value: Handle) = ["hsa_agent_get_info"];
    visit_isas(agent: u64, visit: Visit, list: *mut Vec<u64>) = ["hsa_agent_iterate_isas"];
    isa_info(isa: u64, key: i32, value: Handle) = ["hsa_isa_get_info_alt"];
    create_reader(code: *const u8, bytes: usize, reader: *mut u64) = ["hsa_code_object_reader_create_from_memory"];
    destroy_reader(reader: u64) = ["hsa_code_object_reader_destroy"];
    create_executable(profile: i32, rounding: i32, options: *const c_char, executable: *mut u64)
        = ["hsa_executable_create_alt"];
    load_code(executable: u64, agent: u64, reader: u64, options: *const c_char, loaded: *mut u64)
        = ["hsa_executable_load_agent_code_object"];
    freeze(executable: u64, options: *const c_char) = ["hsa_executable_freeze"];
    visit_symbols(executable: u64, visit: VisitSymbol, list: *mut Vec<u64>) = ["hsa_executable_iterate_symbols"];
    symbol_info(symbol: u64, key: i32, value: Handle) = ["hsa_executable_symbol_get_info"];
    destroy_executable(executable: u64) = ["hsa_executable_destroy"];
}

unsafe extern "C" fn collect(item: u64, list: *mut Vec<u64>) -> i32 {
    // SAFETY: ROCr hands back the pointer that it was given.
    unsafe { (*list).push(item) };
    0
}

unsafe extern "C" fn collect_symbol(_executable: u64, symbol: u64, list: *mut Vec<u64>) -> i32 {
    // SAFETY: as for `collect`.
    unsafe { collect(symbol, list) }
}

/// Only ROCr makes one that is not null.
#[derive(Clone, Copy, Debug, Default)]
pub struct AgentHandle(u64);

/// A GPU as ROCr describes it.
#[derive(Clone, Debug, Default)]
pub struct Agent {
    pub handle: AgentHandle,
    pub name: String,
    pub wave_size: u32,
    pub compute_units: u32,
    /// Such as `0000:c1:00`. The function is left out, since partitions reuse its bits.
    pub pci_slot: String,
    /// KFD's number for the device, which tells partitions apart. Older releases do not give it.
    pub gpu_id: Option<u32>,
}

// SAFETY, for each call below: handles come from ROCr, and each key's value fits the buffer given for it.
impl Hsa {
    pub fn load(libraries: &Libraries) -> Result<&'static Self> {
        let hsa = Self::bind(libraries.load(Library::Hsa)?, true);
        unsafe { hsa.init() }?;
        Ok(hsa)
    }

    pub fn gpus(&self) -> Result<Vec<Agent>> {
        let mut gpus = Vec::new();
        for handle in output(|list| unsafe { self.visit_agents(collect, list) })? {
            let number =
                |key| output(|out: *mut u32| unsafe { self.agent_info(handle, key, out.cast()) });
            if number(HSA_AGENT_INFO_DEVICE)?.cast_signed() != HSA_DEVICE_TYPE_GPU {
                continue;
            }
            let mut name = [0_u8; 65];
            unsafe { self.agent_info(handle, HSA_AGENT_INFO_NAME, name.as_mut_ptr().cast()) }?;
            let (domain, location) = (
                number(HSA_AMD_AGENT_INFO_DOMAIN)?,
                number(HSA_AMD_AGENT_INFO_BDFID)?,
            );
            gpus.push(Agent {
                handle: AgentHandle(handle),
                name: text_in(&name),
                wave_size: number(HSA_AGENT_INFO_WAVEFRONT_SIZE)?,
                compute_units: number(HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT)?,
                pci_slot: format!(
                    "{domain:04x}:{:02x}:{:02x}",
                    location >> 8 & 0xff,
                    location >> 3 & 0x1f
                ),
                gpu_id: number(HSA_AMD_AGENT_INFO_DRIVER_UID).ok(),
            });
        }
        Ok(gpus)
    }

    pub fn isa_names(&self, agent: &Agent) -> Result<Vec<String>> {
        let name = |isa| {
            let mut name = [0_u8; 1024];
            unsafe { self.isa_info(isa, HSA_ISA_INFO_NAME, name.as_mut_ptr().cast()) }
                .map(|()| text_in(&name))
        };
        output(|list| unsafe { self.visit_isas(agent.handle.0, collect, list) })?
            .into_iter()
            .map(name)
            .collect()
    }

    /// Loads `code` for `agent`, and lists its kernels with the size of their arguments.
    pub fn kernels(&self, agent: &Agent, code: &[u8]) -> Result<Vec<(String, u32)>> {
        let mut kernels = Vec::new();
        unsafe {
            let reader = output(|out| self.create_reader(code.as_ptr(), code.len(), out))?;
            let rounding = HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT;
            let executable =
                output(|out| self.create_executable(HSA_PROFILE_FULL, rounding, null(), out))?;
            output(|out| self.load_code(executable, agent.handle.0, reader, null(), out))?;
            self.freeze(executable, null())?;
            for symbol in output(|list| self.visit_symbols(executable, collect_symbol, list))? {
                let number =
                    |key| output(|out: *mut u32| self.symbol_info(symbol, key, out.cast()));
                if number(HSA_EXECUTABLE_SYMBOL_INFO_TYPE)?.cast_signed() == HSA_SYMBOL_KIND_KERNEL
                {
                    let mut name =
                        vec![0_u8; number(HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH)? as usize + 1];
                    self.symbol_info(
                        symbol,
                        HSA_EXECUTABLE_SYMBOL_INFO_NAME,
                        name.as_mut_ptr().cast(),
                    )?;
                    kernels.push((
                        text_in(&name),
                        number(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE)?,
                    ));
                }
            }
            self.destroy_executable(executable)?;
            self.destroy_reader(reader)?;
        }
        Ok(kernels)
    }
}
