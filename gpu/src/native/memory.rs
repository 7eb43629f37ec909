//! Memory that the runtime allocates.

use std::ops::{Deref, DerefMut, Range};

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::{device::Device, table::output};
use crate::error::Result;

/// Memory on the device.
#[derive(Debug)]
pub struct Memory {
    device: Device,
    pub(super) address: u64,
    pub(super) bytes: usize,
}

/// Either end of [`Memory::copy_by_kind`].
#[derive(Clone, Copy, Debug)]
pub enum Source<'a> {
    Host(&'a [u8]),
    Device(&'a Memory),
}

#[derive(Debug)]
pub enum Destination<'a> {
    Host(&'a mut [u8]),
    Device(&'a Memory),
}

// SAFETY, for each call below: no length exceeds the allocation's or the slice's, and the copies are synchronous.
impl Memory {
    pub fn new(device: Device, bytes: usize) -> Result<Self> {
        Ok(Self {
            device,
            address: output(|out| unsafe { device.runtime.allocate(out, bytes) })?,
            bytes,
        })
    }

    pub fn holding<T: Pod>(device: Device, values: &[T]) -> Result<Self> {
        let memory = Self::new(device, size_of_val(values))?;
        memory.write(values)?;
        // An upload may return once it is staged, and other streams do not wait for it.
        device.synchronize()?;
        Ok(memory)
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The address at which `range` starts.
    pub(super) fn start_of(&self, range: &Range<usize>) -> u64 {
        assert!(range.start <= range.end && range.end <= self.bytes);
        self.address + range.start as u64
    }

    /// As dropping it does, but says how it went.
    pub fn free(self) -> Result<()> {
        let memory = std::mem::ManuallyDrop::new(self);
        unsafe { memory.device.runtime.free(memory.address) }
    }

    pub fn write<T: Pod>(&self, values: &[T]) -> Result<()> {
        let bytes: &[u8] = cast_slice(values);
        unsafe {
            self.device
                .runtime
                .upload(self.address, bytes.as_ptr(), bytes.len().min(self.bytes))
        }
    }

    /// Writes `values` to the bytes from `at`.
    pub fn write_at<T: Pod>(&self, at: usize, values: &[T]) -> Result<()> {
        let bytes: &[u8] = cast_slice(values);
        let to = self.start_of(&(at..at + bytes.len()));
        unsafe { self.device.runtime.upload(to, bytes.as_ptr(), bytes.len()) }
    }

    pub fn read_range(&self, range: Range<usize>) -> Result<Vec<u8>> {
        let (from, mut bytes) = (self.start_of(&range), vec![0; range.len()]);
        unsafe {
            self.device
                .runtime
                .download(bytes.as_mut_ptr(), from, range.len())
        }?;
        Ok(bytes)
    }

    pub fn read_into<T: Pod>(&self, values: &mut [T]) -> Result<()> {
        let bytes: &mut [u8] = cast_slice_mut(values);
        unsafe {
            self.device.runtime.download(
                bytes.as_mut_ptr(),
                self.address,
                bytes.len().min(self.bytes),
            )
        }
    }

    pub fn read<T: Pod>(&self) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); self.bytes / size_of::<T>()];
        self.read_into(&mut values)?;
        Ok(values)
    }

    pub fn copy_from(&self, other: &Self) -> Result<()> {
        self.copy_range(0, other, 0..self.bytes.min(other.bytes))
    }

    /// Copies `range` of `other` to the bytes from `at`.
    pub fn copy_range(&self, at: usize, other: &Self, range: Range<usize>) -> Result<()> {
        let to = self.start_of(&(at..at + range.len()));
        unsafe {
            self.device
                .runtime
                .copy(to, other.start_of(&range), range.len())
        }
    }

    /// `hipMemcpyPeer`, given the ordinal of each end's device. The caller waits for both.
    pub fn copy_from_peer(&self, own: i32, other: &Self, peer: i32) -> Result<()> {
        let bytes = self.bytes.min(other.bytes);
        unsafe {
            self.device
                .runtime
                .copy_peer(self.address, own, other.address, peer, bytes)
        }
    }

    /// `hipMemcpy`, either told the direction or left to infer it.
    pub fn copy_by_kind(device: Device, to: Destination, from: Source, infer: bool) -> Result<()> {
        const INFERRED: i32 = 4;
        let (to, room, to_device) = match to {
            Destination::Host(bytes) => (
                bytes.as_mut_ptr().expose_provenance() as u64,
                bytes.len(),
                false,
            ),
            Destination::Device(memory) => (memory.address, memory.bytes, true),
        };
        let (from, bytes, from_device) = match from {
            Source::Host(bytes) => (
                bytes.as_ptr().expose_provenance() as u64,
                bytes.len(),
                false,
            ),
            Source::Device(memory) => (memory.address, memory.bytes, true),
        };
        let kind = match (from_device, to_device) {
            _ if infer => INFERRED,
            (false, false) => 0,
            (false, true) => 1,
            (true, false) => 2,
            (true, true) => 3,
        };
        unsafe { device.runtime.copy_by_kind(to, from, bytes.min(room), kind) }
    }

    pub fn fill(&self, word: u32) -> Result<()> {
        self.fill_words(0..self.bytes, word)
    }

    /// `range` counts bytes.
    pub fn fill_words(&self, range: Range<usize>, word: u32) -> Result<()> {
        unsafe {
            self.device
                .runtime
                .fill_32(self.start_of(&range), word, range.len() / 4)
        }
    }

    pub fn fill_bytes(&self, range: Range<usize>, byte: u8) -> Result<()> {
        unsafe {
            self.device
                .runtime
                .fill_8(self.start_of(&range), byte, range.len())
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: it is freed once.
        let _ = unsafe { self.device.runtime.free(self.address) };
    }
}

/// Page-locked memory on the host, which the device can copy without staging.
#[derive(Debug)]
pub struct Pinned {
    device: Device,
    start: *mut u8,
    bytes: usize,
}

impl Pinned {
    pub fn zeroed(device: Device, bytes: usize) -> Result<Self> {
        // SAFETY: on success the runtime has allocated `bytes` bytes at `start`.
        unsafe {
            let start = output(|out| device.runtime.allocate_pinned(out, bytes, 0))?;
            start.write_bytes(0, bytes);
            Ok(Self {
                device,
                start,
                bytes,
            })
        }
    }
}

impl Deref for Pinned {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: `self` owns that many initialised bytes.
        unsafe { std::slice::from_raw_parts(self.start, self.bytes) }
    }
}

impl DerefMut for Pinned {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: `self` owns that many initialised bytes.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.bytes) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: it is freed once, and freeing waits for copies in flight.
        let _ = unsafe { self.device.runtime.free_pinned(self.start) };
    }
}
