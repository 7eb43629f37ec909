//! The kernel driver's side of /dev/kfd, for one process.

mod abi;
mod events;
mod topology;

use std::collections::{BTreeMap, HashMap};
use std::ffi::{c_ulong, c_void};
use std::os::fd::RawFd;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;
use std::{io, slice};

pub use topology::Gpu;

use crate::gfx::{LDS_APERTURE, SCRATCH_APERTURE};
use crate::lock;
use crate::memory::{ADDRESS_LIMIT, Backing, Memory};
use crate::queue::{self, Engine, Queue, Ring};

/// The GPU's clock runs at 100 MHz.
pub const NANOSECONDS_PER_TICK: u64 = 10;
const INTERFACE_VERSION: [u32; 2] = [1, 14];
/// One page of doorbells serves all the queues, since the simulator watches their write pointers.
const QUEUE_LIMIT: u32 = 1024;

static DRIVER: OnceLock<Driver> = OnceLock::new();

pub struct Driver {
    pub gpus: Vec<Gpu>,
    pub memory: Memory,
    pub events: events::Events,
    queues: Mutex<BTreeMap<u32, Queue>>,
    /// The render minor that each descriptor was last opened as.
    render_nodes: Mutex<HashMap<RawFd, u32>>,
}

/// The command number of a KFD ioctl. The console shares the letter K, but its requests carry no size.
pub fn command(request: c_ulong) -> Option<u8> {
    let [number, letter, size, _] = (request as u32).to_le_bytes();
    (letter == b'K' && size != 0).then_some(number)
}

fn errno(code: i32) -> io::Error {
    io::Error::from_raw_os_error(code)
}

fn nanoseconds() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: writes only to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_RAW, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn gpu_clock() -> u64 {
    nanoseconds() / NANOSECONDS_PER_TICK
}

impl Driver {
    pub fn running() -> Option<&'static Self> {
        DRIVER.get()
    }

    pub fn start() -> io::Result<&'static Self> {
        let (gpus, memory) = (topology::gpus()?, Memory::new()?);
        let (events, queues, render_nodes) = Default::default();
        Ok(DRIVER.get_or_init(|| Self {
            gpus,
            memory,
            events,
            queues,
            render_nodes,
        }))
    }

    pub fn open(&self) -> io::Result<RawFd> {
        self.memory.new_descriptor()
    }

    pub fn open_render_node(&self, minor: u32) -> io::Result<RawFd> {
        let fd = self.open()?;
        lock(&self.render_nodes).insert(fd, minor);
        Ok(fd)
    }

    pub fn gpu_opened_as(&self, fd: RawFd) -> Option<&Gpu> {
        let minor = *lock(&self.render_nodes).get(&fd)?;
        self.gpus.iter().find(|gpu| gpu.render_minor == minor)
    }

    fn gpu(&self, id: u32) -> io::Result<&Gpu> {
        self.gpus
            .iter()
            .find(|gpu| gpu.id == id)
            .ok_or_else(|| errno(libc::EINVAL))
    }

    /// # Safety
    /// `argument` is the structure of `command`, and the pointers in it are valid.
    pub unsafe fn ioctl(&'static self, command: u8, argument: *mut c_void) -> io::Result<()> {
        macro_rules! argument {
            ($type:ty) => {
                // SAFETY: the caller's promise.
                *unsafe { &mut *argument.cast::<$type>() }
            };
        }
        match command {
            0x01 => argument!([u32; 2]) = INTERFACE_VERSION,
            0x02 => self.create_queue(&mut argument!(abi::CreateQueue))?,
            0x03 => lock(&self.queues)
                .remove(&argument!(u32))
                .ok_or_else(|| errno(libc::EINVAL))?
                .stop(),
            0x05 => {
                let now = nanoseconds();
                let gpu = now / NANOSECONDS_PER_TICK;
                argument!(abi::ClockCounters) = abi::ClockCounters {
                    gpu,
                    cpu: now,
                    system: now,
                    system_frequency: 1_000_000_000,
                };
            }
            0x08 => self.create_event(&mut argument!(abi::CreateEvent))?,
            0x09 => self.events.destroy(argument!(u32)),
            0x0a => self.events.set(argument!(u32), true),
            0x0b => self.events.set(argument!(u32), false),
            0x0c => {
                let wait = &mut argument!(abi::WaitEvents);
                // SAFETY: the caller's promise.
                let awaited =
                    unsafe { slice::from_raw_parts_mut(wait.events, wait.count as usize) };
                let timeout = Duration::from_millis(wait.timeout_ms.into());
                queue::wake_all();
                wait.timed_out =
                    (!self.events.wait(awaited, wait.wait_for_all != 0, timeout)).into();
            }
            // Image tiling: no tables, as from gfx9 on, and one pipe.
            0x12 => {
                let config = &mut argument!(abi::TileConfig);
                (config.table_lengths, config.address_config) = ([0; 2], 0);
            }
            0x14 => {
                let request = &mut argument!(abi::GetApertures);
                // SAFETY: the caller's promise.
                unsafe { self.apertures(request) };
            }
            0x16 => self.allocate(&mut argument!(abi::Allocate))?,
            0x17 => self
                .memory
                .free(argument!(u64))
                .ok_or_else(|| errno(libc::EINVAL))?,
            // Map and unmap: every GPU sees every allocation.
            0x18 | 0x19 => argument!(abi::MapMemory).done = argument!(abi::MapMemory).gpus,
            0x1a => {
                let mask = &argument!(abi::CuMask);
                // SAFETY: the caller's promise.
                let words = unsafe { slice::from_raw_parts(mask.words, mask.bits as usize / 32) };
                lock(&self.queues)
                    .get(&mask.queue_id)
                    .ok_or_else(|| errno(libc::EINVAL))?
                    .set_cu_mask(words);
            }
            0x20 => {
                let range = &argument!(abi::SharedRange);
                self.memory
                    .share(range.address, range.address + range.bytes);
            }
            // XNACK is off, and a request to turn it on is refused.
            0x21 if argument!(i32) > 0 => return Err(errno(libc::EPERM)),
            0x21 => argument!(i32) = 0,
            0x23 => {
                argument!(abi::AvailableMemory).bytes =
                    self.available(argument!(abi::AvailableMemory).gpu_id)?;
            }
            // Cache policy, queue priority, scratch base, trap handler, address space, GWS and debugger
            // support: none changes what a kernel computes here.
            0x04 | 0x07 | 0x11 | 0x13 | 0x15 | 0x1e | 0x25 => {}
            _ => return Err(errno(libc::EINVAL)),
        }
        Ok(())
    }

    unsafe fn apertures(&self, request: &mut abi::GetApertures) {
        let room = request.count as usize;
        for (index, gpu) in self.gpus.iter().take(room).enumerate() {
            let apertures = abi::Apertures {
                lds: [LDS_APERTURE, LDS_APERTURE | 0xffff_ffff],
                scratch: [SCRATCH_APERTURE, SCRATCH_APERTURE | 0xffff_ffff],
                global: [0x1_0000, ADDRESS_LIMIT - 1],
                gpu_id: gpu.id,
            };
            // SAFETY: inside the room that the caller gave.
            unsafe { request.apertures.add(index).write(apertures) };
        }
        request.count = if room == 0 {
            self.gpus.len()
        } else {
            self.gpus.len().min(room)
        } as u32;
    }

    fn available(&self, gpu_id: u32) -> io::Result<u64> {
        Ok(self
            .gpu(gpu_id)?
            .vram_bytes
            .saturating_sub(self.memory.vram_used(gpu_id)))
    }

    fn allocate(&self, request: &mut abi::Allocate) -> io::Result<()> {
        let backing = if request.flags & abi::Allocate::USER_POINTER != 0 {
            Backing::User(request.offset)
        } else if request.flags & abi::Allocate::VRAM == 0 {
            Backing::System
        } else if request.bytes <= self.available(request.gpu_id)? {
            Backing::Vram(request.gpu_id)
        } else {
            return Err(errno(libc::ENOMEM));
        };
        (request.handle, request.offset) = (request.address, request.address);
        self.memory
            .allocate(request.address, request.bytes, backing)
    }

    fn create_event(&self, request: &mut abi::CreateEvent) -> io::Result<()> {
        let id = self
            .events
            .create(request.auto_reset != 0)
            .ok_or_else(|| errno(libc::ENOSPC))?;
        (request.event_id, request.slot, request.trigger_data) = (id, id, id);
        request.page_offset = ADDRESS_LIMIT + (1 << 20);
        Ok(())
    }

    fn create_queue(&'static self, request: &mut abi::CreateQueue) -> io::Result<()> {
        let engine = match request.kind {
            2 => Engine::Compute,
            1 | 3 => Engine::Copy,
            _ => return Err(errno(libc::EINVAL)),
        };
        let ring = Ring {
            address: request.ring,
            bytes: request.ring_bytes.into(),
            read_pointer: request.read_pointer,
            write_pointer: request.write_pointer,
        };
        let mut queues = lock(&self.queues);
        let id = (0..QUEUE_LIMIT)
            .find(|id| !queues.contains_key(id))
            .ok_or_else(|| errno(libc::ENOMEM))?;
        queues.insert(
            id,
            Queue::start(self, self.gpu(request.gpu_id)?, engine, ring)?,
        );
        (request.queue_id, request.doorbell_offset) = (id, ADDRESS_LIMIT + 8 * u64::from(id));
        Ok(())
    }
}
