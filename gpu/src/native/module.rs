//! Loaded code, and launches of its kernels.

use std::{
    ffi::{CString, c_void},
    os::unix::ffi::OsStrExt,
    path::Path,
    ptr::{null_mut, without_provenance_mut},
};

use super::{
    device::Device,
    runtime::{INVALID_IMAGE, NO_BINARY_FOR_GPU},
    stream::Stream,
    table::{Handle, output},
};
use crate::{
    error::{Error, Result},
    kernel::Launch,
};

#[derive(Debug)]
pub struct Module {
    device: Device,
    handle: Handle,
    /// HIP may read the image again when a kernel is first used.
    _image: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
pub struct Function<'a> {
    module: &'a Module,
    handle: Handle,
}

// SAFETY, for each call in this file: handles are live, and what a pointer names outlives the call.
impl Module {
    pub fn from_memory(device: Device, image: Vec<u8>) -> Result<Self> {
        let handle = output(|out| unsafe { device.runtime.load_module(out, image.as_ptr()) });
        let handle = handle.map_err(|error| match error {
            Error::Call {
                function,
                code: code @ (INVALID_IMAGE | NO_BINARY_FOR_GPU),
            } => Error::CodeRejected { function, code },
            other => other,
        })?;
        Ok(Self {
            device,
            handle,
            _image: image,
        })
    }

    pub fn from_file(device: Device, path: &Path) -> Result<Self> {
        let path = CString::new(path.as_os_str().as_bytes()).unwrap_or_default();
        let handle = output(|out| unsafe { device.runtime.load_module_file(out, path.as_ptr()) })?;
        Ok(Self {
            device,
            handle,
            _image: Vec::new(),
        })
    }

    pub fn function(&self, name: &str) -> Result<Function<'_>> {
        let name = CString::new(name).unwrap_or_default();
        let handle = output(|out| unsafe {
            self.device
                .runtime
                .function(out, self.handle, name.as_ptr())
        })?;
        Ok(Function {
            module: self,
            handle,
        })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        let _ = unsafe { self.device.runtime.unload_module(self.handle) };
    }
}

impl Function<'_> {
    /// Queues the kernel. Each argument is the low bytes of one word, and there must be one for each parameter.
    pub fn launch(self, launch: Launch, stream: Option<&Stream>, arguments: &[u64]) -> Result<()> {
        let mut pointers: Vec<_> = arguments
            .iter()
            .map(|word| std::ptr::from_ref(word).cast_mut().cast())
            .collect();
        self.queue(launch, stream, pointers.as_mut_ptr(), null_mut())
    }

    /// Queues the kernel with its arguments laid out as the kernel reads them.
    pub fn launch_packed(self, launch: Launch, arguments: &mut [u8]) -> Result<()> {
        let mut size = arguments.len();
        let [buffer_key, size_key] = [1, 2].map(without_provenance_mut);
        let end = without_provenance_mut(if self.module.device.is_hip { 3 } else { 0 });
        let mut extra = [
            buffer_key,
            arguments.as_mut_ptr().cast(),
            size_key,
            (&raw mut size).cast(),
            end,
        ];
        self.queue(launch, None, null_mut(), extra.as_mut_ptr())
    }

    fn queue(
        self,
        Launch {
            grid: [gx, gy, gz],
            block: [bx, by, bz],
            shared_bytes,
        }: Launch,
        stream: Option<&Stream>,
        parameters: *mut *mut c_void,
        extra: *mut *mut c_void,
    ) -> Result<()> {
        let stream = stream.map_or(null_mut(), |stream| stream.handle);
        let runtime = self.module.device.runtime;
        unsafe {
            runtime.launch(
                self.handle,
                gx,
                gy,
                gz,
                bx,
                by,
                bz,
                shared_bytes,
                stream,
                parameters,
                extra,
            )
        }
    }
}
