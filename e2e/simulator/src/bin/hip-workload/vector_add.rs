//! A kernel that the job compiles for itself.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{null, null_mut};

use crate::Work;
use crate::hip::{self, Handle, Hip, Result, call};

const SOURCE: &CStr = cr#"
extern "C" __global__ void vector_add(const int* a, const int* b, int* sum) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    sum[i] = a[i] + b[i];
}"#;
const BLOCKS: u32 = 4;
const THREADS: u32 = 256;

/// Compiles once for each target.
#[derive(Default)]
pub struct Compiler {
    compiled: HashMap<String, Vec<u8>>,
}

impl Compiler {
    pub fn code_for(&mut self, target: &str) -> Result<&[u8]> {
        if !self.compiled.contains_key(target) {
            self.compiled.insert(target.to_owned(), compile(target)?);
        }
        Ok(&self.compiled[target])
    }
}

fn compile(target: &str) -> Result<Vec<u8>> {
    let hiprtc = hip::load("libhiprtc")?;
    let option = CString::new(format!("--offload-arch={target}"))?;
    let (mut program, mut size) = (null_mut(), 0);
    call!(hiprtc, "hiprtcCreateProgram"(&mut program => &mut Handle, SOURCE.as_ptr() => *const c_char,
        c"add.hip".as_ptr() => *const c_char, 0 => i32, null() => *const c_void, null() => *const c_void));
    call!(hiprtc, "hiprtcCompileProgram"(program => Handle, 1 => i32, &option.as_ptr() => &*const c_char));
    call!(hiprtc, "hiprtcGetCodeSize"(program => Handle, &mut size => &mut usize));
    let mut code = vec![0; size];
    call!(hiprtc, "hiprtcGetCode"(program => Handle, code.as_mut_ptr() => *mut u8));
    Ok(code)
}

pub fn prepare(hip: Hip, code: &[u8]) -> Result<Work> {
    let (mut module, mut kernel) = (null_mut(), null_mut());
    call!(hip.library, "hipModuleLoadData"(&mut module => &mut Handle, code.as_ptr() => *const u8));
    call!(hip.library, "hipModuleGetFunction"(&mut kernel => &mut Handle, module => Handle,
        c"vector_add".as_ptr() => *const c_char));
    let multiples =
        |factor| -> Vec<u32> { (1..=BLOCKS * THREADS).map(|index| factor * index).collect() };
    Ok(Box::new(move || {
        let expected = multiples(7);
        let sums = hip.compute([&multiples(3), &multiples(4)], expected.len(), |buffers| {
            call!(hip.library, "hipModuleLaunchKernel"(kernel => Handle, BLOCKS => u32, 1 => u32, 1 => u32,
                THREADS => u32, 1 => u32, 1 => u32, 0 => u32, null_mut() => Handle,
                &buffers.each_ref() => &[&Handle; 3], null_mut() => Handle));
            Ok(())
        })?;
        Ok(sums == expected)
    }))
}
