//! The GPUs' address space.
//!
//! Driver memory is one sparse file, in which an allocation's offset is its GPU address. The descriptors of
//! /dev/kfd and the render nodes are that file, so the runtime's own `mmap` calls work unaided.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, RawFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::{io, ptr};

use crate::link::Traffic;
use crate::{Error, lock};

/// GPU addresses lie below this. The file goes on past it, with room for doorbells.
pub const ADDRESS_LIMIT: u64 = 1 << 47;

/// ROCr takes VRAM in blocks of this size for what is smaller, and shares them out.
const SHARED_BLOCK: u64 = 2 << 20;

/// A range of GPU addresses, and where this process has it.
struct Region {
    address: u64,
    bytes: u64,
    host: u64,
    backing: Backing,
    /// How many allocations came before it.
    number: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Backing {
    /// The memory of the GPU with this ID.
    Vram(u32),
    /// System memory that the driver provides.
    System,
    /// The client's own pages, at this address.
    User(u64),
}

impl Region {
    fn holds(&self, address: u64, bytes: u64) -> bool {
        address >= self.address && address.saturating_add(bytes) <= self.address + self.bytes
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if !matches!(self.backing, Backing::User(_)) {
            // SAFETY: mapped by `allocate`, and no view is left.
            unsafe { libc::munmap(self.host as *mut _, self.bytes as usize) };
        }
    }
}

pub struct Memory {
    file: File,
    allocations: Mutex<BTreeMap<u64, Arc<Region>>>,
    allocated: AtomicU64,
    /// Ranges that the client shares at their own addresses, as start and end. They never overlap.
    shared: Mutex<BTreeMap<u64, u64>>,
}

impl Memory {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the name is a C string, and a new descriptor has no other owner.
        let file = match unsafe { libc::memfd_create(c"simulated-gpu".as_ptr(), libc::MFD_CLOEXEC) }
        {
            -1 => return Err(io::Error::last_os_error()),
            fd => unsafe { File::from_raw_fd(fd) },
        };
        file.set_len(2 * ADDRESS_LIMIT)?;
        Ok(Self {
            file,
            allocations: Mutex::default(),
            allocated: AtomicU64::new(0),
            shared: Mutex::default(),
        })
    }

    pub fn new_descriptor(&self) -> io::Result<RawFd> {
        Ok(self.file.try_clone()?.into_raw_fd())
    }

    pub fn allocate(&self, address: u64, bytes: u64, backing: Backing) -> io::Result<()> {
        let host = if let Backing::User(host) = backing {
            host
        } else {
            self.map(address, bytes)?
        };
        lock(&self.allocations).insert(
            address,
            Arc::new(Region {
                address,
                bytes,
                host,
                backing,
                number: self.allocated.fetch_add(1, Ordering::Relaxed),
            }),
        );
        Ok(())
    }

    fn map(&self, offset: u64, bytes: u64) -> io::Result<u64> {
        let (access, fd) = (libc::PROT_READ | libc::PROT_WRITE, self.file.as_raw_fd());
        // SAFETY: a new mapping, where the kernel chooses.
        match unsafe {
            libc::mmap(
                ptr::null_mut(),
                bytes as usize,
                access,
                libc::MAP_SHARED,
                fd,
                offset as i64,
            )
        } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            host => Ok(host as u64),
        }
    }

    pub fn free(&self, address: u64) -> Option<()> {
        let region = lock(&self.allocations).remove(&address)?;
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: only gives the file's pages back.
        unsafe {
            libc::fallocate(
                self.file.as_raw_fd(),
                mode,
                address as i64,
                region.bytes as i64,
            )
        };
        Some(())
    }

    /// Lets the GPUs use a range of the client's own addresses.
    pub fn share(&self, mut start: u64, mut end: u64) {
        let mut shared = lock(&self.shared);
        while let Some((&from, &to)) = shared
            .range(..=end)
            .next_back()
            .filter(|(_, to)| **to >= start)
        {
            shared.remove(&from);
            (start, end) = (start.min(from), end.max(to));
        }
        shared.insert(start, end);
    }

    pub fn vram_used(&self, gpu_id: u32) -> u64 {
        let allocations = lock(&self.allocations);
        allocations
            .values()
            .filter(|region| region.backing == Backing::Vram(gpu_id))
            .map(|region| region.bytes)
            .sum()
    }

    /// The address of the byte at `offset` in a GPU's VRAM, if that is in use.
    ///
    /// Allocations lie end to end, the newest first, so the offsets in the one being tested are those of the VRAM.
    pub fn vram_address(&self, gpu_id: u32, mut offset: u64) -> Option<u64> {
        let allocations = lock(&self.allocations);
        let mut regions: Vec<_> = allocations
            .values()
            .filter(|region| region.backing == Backing::Vram(gpu_id) && region.bytes > SHARED_BLOCK)
            .collect();
        regions.sort_by_key(|region| region.number);
        for region in regions.into_iter().rev() {
            if offset < region.bytes {
                return Some(region.address + offset);
            }
            offset -= region.bytes;
        }
        None
    }

    fn find(&self, address: u64, bytes: u64) -> Option<Arc<Region>> {
        let allocated = lock(&self.allocations)
            .range(..=address)
            .next_back()
            .map(|(_, region)| Arc::clone(region));
        allocated
            .filter(|region| region.holds(address, bytes))
            .or_else(|| {
                let (&start, &end) = lock(&self.shared).range(..=address).next_back()?;
                let region = Region {
                    address: start,
                    bytes: end - start,
                    host: start,
                    backing: Backing::User(start),
                    number: 0,
                };
                region.holds(address, bytes).then(|| Arc::new(region))
            })
    }

    pub fn view(&self) -> View<'_> {
        View {
            memory: self,
            recent: Vec::new(),
            traffic: None,
        }
    }
}

/// One packet's access to memory. It keeps what it has touched mapped, and finds that again without a lock.
pub struct View<'a> {
    memory: &'a Memory,
    recent: Vec<Arc<Region>>,
    /// Set for a kernel or a copy, whose data may cross a link.
    pub traffic: Option<Traffic>,
}

impl View<'_> {
    /// The host address of `bytes` bytes, valid while this view lives.
    #[inline]
    pub fn translate(&mut self, address: u64, bytes: u64) -> Result<*mut u8, Error> {
        let region = match self
            .recent
            .iter()
            .find(|region| region.holds(address, bytes))
        {
            Some(region) => region,
            None => self.miss(address, bytes)?,
        };
        Ok((address - region.address + region.host) as *mut u8)
    }

    /// The same for the data of a kernel or a copy, which a lossy link may spoil.
    #[inline]
    pub fn translate_data(&mut self, address: u64, bytes: u64) -> Result<*mut u8, Error> {
        let place = self.translate(address, bytes)?;
        let Some(traffic) = self.traffic.as_mut().filter(|one| one.is_new(address)) else {
            return Ok(place);
        };
        let region = self.memory.find(address, bytes);
        let region = region.ok_or(Error::Access("global", address))?;
        let range = region.address..region.address + region.bytes;
        // SAFETY: translated for that many bytes.
        unsafe { traffic.first_access(range, region.backing, place, bytes as usize) }
    }

    #[cold]
    fn miss(&mut self, address: u64, bytes: u64) -> Result<&Arc<Region>, Error> {
        self.recent.insert(
            0,
            self.memory
                .find(address, bytes)
                .ok_or(Error::Access("global", address))?,
        );
        Ok(&self.recent[0])
    }

    /// Reads an integer, or a structure of them.
    pub fn read<T: Copy>(&mut self, address: u64) -> Result<T, Error> {
        // SAFETY: translated for its whole size.
        Ok(unsafe {
            self.translate(address, size_of::<T>() as u64)?
                .cast::<T>()
                .read_unaligned()
        })
    }

    pub fn write<T: Copy>(&mut self, address: u64, value: T) -> Result<(), Error> {
        // SAFETY: translated for its whole size.
        unsafe {
            self.translate(address, size_of::<T>() as u64)?
                .cast::<T>()
                .write_unaligned(value);
        };
        Ok(())
    }

    pub fn copy(&mut self, from: u64, to: u64, bytes: u64) -> Result<(), Error> {
        // SAFETY: both ranges are translated for their whole size.
        unsafe {
            ptr::copy(
                self.translate_data(from, bytes)?,
                self.translate_data(to, bytes)?,
                bytes as usize,
            );
        };
        Ok(())
    }
}
