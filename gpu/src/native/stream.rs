//! Streams and events.

use super::{
    device::Device,
    memory::{Memory, Pinned},
    table::{Handle, output},
};
use crate::error::Result;

const NON_BLOCKING: u32 = 1;

/// A stream that does not wait for the default one.
#[derive(Debug)]
pub struct Stream {
    device: Device,
    pub(super) handle: Handle,
}

#[derive(Debug)]
pub struct Event {
    device: Device,
    handle: Handle,
}

// SAFETY, for each call in this file: every handle is live until its owner is dropped.
impl Stream {
    pub fn new(device: Device) -> Result<Self> {
        Ok(Self {
            device,
            handle: output(|out| unsafe { device.runtime.create_stream(out, NON_BLOCKING) })?,
        })
    }

    pub fn synchronize(&self) -> Result<()> {
        unsafe { self.device.runtime.synchronize_stream(self.handle) }
    }

    /// Queues a copy up, one across and one down, and then waits, so that no copy outlives the buffers.
    pub fn round_trip(
        &self,
        from: &Pinned,
        through: [&Memory; 2],
        back: &mut Pinned,
    ) -> Result<()> {
        let [first, second] = through;
        let bytes = from.len();
        assert!([first.bytes, second.bytes, back.len()] == [bytes; 3]);
        let runtime = self.device.runtime;
        let mut queue = || unsafe {
            runtime.upload_async(first.address, from.as_ptr(), bytes, self.handle)?;
            runtime.copy_async(second.address, first.address, bytes, self.handle)?;
            runtime.download_async(back.as_mut_ptr(), second.address, bytes, self.handle)
        };
        let queued = queue();
        queued.and(self.synchronize())
    }

    pub fn fill(&self, memory: &Memory, word: u32) -> Result<()> {
        let runtime = self.device.runtime;
        unsafe { runtime.fill_32_async(memory.address, word, memory.bytes / 4, self.handle) }
    }

    /// Fails while the stream has work left.
    pub fn query(&self) -> Result<()> {
        unsafe { self.device.runtime.query_stream(self.handle) }
    }

    /// An event that happens when the work queued so far is done.
    pub fn record(&self) -> Result<Event> {
        let runtime = self.device.runtime;
        let event = Event {
            device: self.device,
            handle: output(|out| unsafe { runtime.create_event(out, 0) })?,
        };
        unsafe { runtime.record_event(event.handle, self.handle) }?;
        Ok(event)
    }

    pub fn wait_for(&self, event: &Event) -> Result<()> {
        unsafe {
            self.device
                .runtime
                .wait_for_event(self.handle, event.handle, 0)
        }
    }
}

impl Event {
    pub fn synchronize(&self) -> Result<()> {
        unsafe { self.device.runtime.synchronize_event(self.handle) }
    }

    pub fn milliseconds_since(&self, start: &Self) -> Result<f32> {
        output(|out| unsafe { self.device.runtime.elapsed(out, start.handle, self.handle) })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let _ = unsafe { self.device.runtime.destroy_stream(self.handle) };
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        let _ = unsafe { self.device.runtime.destroy_event(self.handle) };
    }
}
