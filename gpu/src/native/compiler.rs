//! hiprtc and NVRTC.

use std::{
    ffi::{CString, c_char},
    ptr::null,
};

use super::table::{Handle, output, table, text_in};
use crate::{
    error::{Error, Result},
    libraries::{Libraries, Library},
    target::Target,
};

table! {
    Compiler, out_of_memory = [1, 1];
    version(major: *mut i32, minor: *mut i32) = ["hiprtcVersion", "nvrtcVersion"];
    create(
        program: *mut Handle, source: *const c_char, name: *const c_char,
        header_count: i32, headers: *const *const c_char, header_names: *const *const c_char
    ) = ["hiprtcCreateProgram", "nvrtcCreateProgram"];
    destroy(program: *mut Handle) = ["hiprtcDestroyProgram", "nvrtcDestroyProgram"];
    build(program: Handle, count: i32, options: *const *const c_char) = ["hiprtcCompileProgram", "nvrtcCompileProgram"];
    log_size(program: Handle, bytes: *mut usize) = ["hiprtcGetProgramLogSize", "nvrtcGetProgramLogSize"];
    log(program: Handle, text: *mut u8) = ["hiprtcGetProgramLog", "nvrtcGetProgramLog"];
    code_size(program: Handle, bytes: *mut usize) = ["hiprtcGetCodeSize", "nvrtcGetCUBINSize"];
    code(program: Handle, code: *mut u8) = ["hiprtcGetCode", "nvrtcGetCUBIN"];
}

/// A code object, or the log of a compiler that refused.
pub type Compiled = std::result::Result<Vec<u8>, String>;

impl Compiler {
    pub fn load(libraries: &Libraries) -> Result<&'static Self> {
        Ok(Self::bind(
            libraries.load(Library::Compiler)?,
            libraries.is_hip(),
        ))
    }

    pub fn compile(&self, source: &str, target: &Target) -> Result<Compiled> {
        let text = |text: &str| CString::new(text).unwrap_or_default();
        let source = text(source);
        let options: Vec<CString> = self
            .options(target)?
            .iter()
            .map(|option| text(option))
            .collect();
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        // SAFETY: the strings outlive the program, and each buffer has the size that the compiler asked for.
        unsafe {
            let mut program = output(|out| {
                self.create(out, source.as_ptr(), c"suite".as_ptr(), 0, null(), null())
            })?;
            let compiled = match self.build(program, pointers.len() as i32, pointers.as_ptr()) {
                Ok(()) => {
                    let mut code = vec![0; output(|out| self.code_size(program, out))?];
                    self.code(program, code.as_mut_ptr())?;
                    Ok(code)
                }
                Err(error @ Error::Call { .. }) => {
                    let mut log = vec![0; output(|out| self.log_size(program, out))? + 1];
                    // Some releases call an empty log an error.
                    let _ = self.log(program, log.as_mut_ptr());
                    Err(format!("{}\n{error}", text_in(&log)))
                }
                Err(error) => return Err(error),
            };
            self.destroy(&raw mut program)?;
            Ok(compiled)
        }
    }

    fn options(&self, target: &Target) -> Result<Vec<String>> {
        let mut options = vec!["-std=c++17".into()];
        if self.vendor == 0 {
            options.extend([
                "-O3".into(),
                format!("--offload-arch={}", target.full_name()),
            ]);
            return Ok(options);
        }
        options.push(format!("--gpu-architecture={}", target.full_name()));
        let (mut major, mut minor) = (0, 0);
        // SAFETY: both point to integers.
        unsafe { self.version(&raw mut major, &raw mut minor) }?;
        // A cached result would say nothing about today's compiler.
        if (major, minor) >= (12, 9) {
            options.push("--no-cache".into());
        }
        Ok(options)
    }
}
