//! Reaching one GPU's memory from another, and moving parts of a buffer to and from the host.

use super::{device::Device, memory::Memory, table::output};
use crate::error::{Error, Result};

const PEER_ACCESS_ALREADY_ENABLED: i32 = 704;

impl Device {
    /// Selects the device `own`, and lets its kernels use `peer`'s memory. Returns whether they can. HIP only.
    pub fn open_peer(self, own: i32, peer: i32) -> Result<bool> {
        self.select(own)?;
        // SAFETY: it takes plain values, and a pointer to a local.
        if output(|out| unsafe { self.runtime.can_access_peer(out, own, peer) })? == 0 {
            return Ok(false);
        }
        // SAFETY: it takes plain values.
        match unsafe { self.runtime.enable_peer_access(peer, 0) } {
            Ok(())
            | Err(Error::Call {
                code: PEER_ACCESS_ALREADY_ENABLED,
                ..
            }) => Ok(true),
            Err(error) => Err(error),
        }
    }

    pub fn upload_at(self, memory: &Memory, at: usize, bytes: &[u8]) -> Result<()> {
        let to = memory.start_of(&(at..at + bytes.len()));
        // SAFETY: the range lies in the allocation, and the copy is synchronous.
        unsafe { self.runtime.upload(to, bytes.as_ptr(), bytes.len()) }
    }

    pub fn download_at(self, memory: &Memory, at: usize, bytes: &mut [u8]) -> Result<()> {
        let from = memory.start_of(&(at..at + bytes.len()));
        // SAFETY: the range lies in the allocation, and the copy is synchronous.
        unsafe { self.runtime.download(bytes.as_mut_ptr(), from, bytes.len()) }
    }
}
