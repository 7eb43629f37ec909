//! The disassembler of the comgr that the process has loaded.

use std::ffi::{CStr, CString, c_char};
use std::sync::Mutex;

use crate::interpose::loaded_library;
use crate::memory::View;
use crate::{Error, lock};

type Read = extern "C" fn(u64, *mut u8, u64, &mut Exchange) -> u64;
type Print = extern "C" fn(*const c_char, &mut Exchange);
type Annotate = extern "C" fn(u64, &mut Exchange);
type Create = unsafe extern "C" fn(*const c_char, Read, Print, Annotate, &mut u64) -> u32;
type Disassemble = unsafe extern "C" fn(u64, u64, &mut Exchange, &mut u64) -> u32;

/// comgr does not promise that its disassemblers may run at once.
static COMGR: Mutex<()> = Mutex::new(());

/// What passes through comgr's callbacks.
struct Exchange {
    code: [u8; 20],
    text: String,
}

extern "C" fn read(_address: u64, to: *mut u8, room: u64, exchange: &mut Exchange) -> u64 {
    let count = exchange.code.len().min(room as usize);
    // SAFETY: no more than comgr has room for.
    unsafe { to.copy_from(exchange.code.as_ptr(), count) };
    count as u64
}

extern "C" fn print(text: *const c_char, exchange: &mut Exchange) {
    // SAFETY: comgr passes a C string.
    exchange.text = unsafe { CStr::from_ptr(text) }
        .to_string_lossy()
        .trim()
        .into();
}

extern "C" fn annotate(_address: u64, _: &mut Exchange) {}

pub struct Disassembler {
    handle: u64,
    disassemble: Disassemble,
}

impl Disassembler {
    pub fn new(gfx: &str) -> Result<Self, Error> {
        let failed = |error: &dyn std::fmt::Display| Error::Disassembler(error.to_string());
        let comgr = ["libamd_comgr.so.2", "libamd_comgr.so.3"]
            .into_iter()
            .find_map(loaded_library);
        let comgr = comgr.ok_or_else(|| failed(&"the process has not loaded comgr"))?;
        let isa =
            CString::new(format!("amdgcn-amd-amdhsa--{gfx}")).map_err(|error| failed(&error))?;
        let mut handle = 0;
        let _alone = lock(&COMGR);
        // SAFETY: the types are those in amd_comgr.h.
        unsafe {
            let create = comgr
                .get::<Create>("amd_comgr_create_disassembly_info")
                .map_err(|error| failed(&error))?;
            let disassemble = *comgr
                .get("amd_comgr_disassemble_instruction")
                .map_err(|error| failed(&error))?;
            match create(isa.as_ptr(), read, print, annotate, &mut handle) {
                0 => Ok(Self {
                    handle,
                    disassemble,
                }),
                _ => Err(failed(&format!("this comgr does not know {gfx}"))),
            }
        }
    }

    /// The text and length of the instruction at `address`.
    pub fn instruction(&self, memory: &mut View, address: u64) -> Result<(String, u64), Error> {
        let first: u32 = memory.read(address)?;
        // The last instruction of an allocation has nothing after it.
        let code = std::array::from_fn(|offset| memory.read(address + offset as u64).unwrap_or(0));
        let (mut exchange, mut length) = (
            Exchange {
                code,
                text: String::new(),
            },
            0,
        );
        let _alone = lock(&COMGR);
        // SAFETY: the handle came from the same library.
        match unsafe { (self.disassemble)(self.handle, address, &mut exchange, &mut length) } {
            0 => Ok((exchange.text, length)),
            _ => Err(Error::Instruction(format!(".long {first:#010x}"))),
        }
    }
}
