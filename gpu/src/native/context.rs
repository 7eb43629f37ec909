//! The stack of contexts that the driver interfaces keep for each thread.

use super::{
    device::Device,
    table::{Handle, output},
};
use crate::error::Result;

/// A context's identity. The primary one lasts as long as the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PrimaryContext(Handle);

// SAFETY, for each call below: it takes a context that the runtime gave, or a pointer to a local.
impl PrimaryContext {
    /// Puts the device's on the stack.
    pub fn push(device: Device) -> Result<Self> {
        let handle = output(|out| unsafe { device.runtime.retain_context(out, 0) })?;
        unsafe { device.runtime.push_context(handle) }?;
        Ok(Self(handle))
    }

    pub fn current(device: Device) -> Result<Self> {
        output(|out| unsafe { device.runtime.current_context(out) }).map(Self)
    }

    pub fn pop(device: Device) -> Result<Self> {
        output(|out| unsafe { device.runtime.pop_context(out) }).map(Self)
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }
}
