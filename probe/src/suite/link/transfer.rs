//! Sends fresh data one way over a link, and checks every byte that arrives.

use std::{
    ops::Range,
    path::Path,
    time::{Duration, Instant},
};

use rocm_gpu::{
    Error, Launch, Result,
    native::{Device, Memory, Module, Pinned},
};
use serde::{Deserialize, Serialize};

use crate::suite::harness::Random;

/// A round has this many transfers, so that a link which spoils only some is caught too.
const TRANSFERS: usize = 16;
/// The size of one transfer in each round. The first use of a size may pay for a queue that the runtime makes.
const SMALL_ROUNDS: [usize; 3] = [4 << 10, 32 << 10, 32 << 10];
/// These show a link's bandwidth, and are left out where they would take long. Eight GPUs have 112 routes to test.
const LARGE_ROUNDS: [usize; 2] = [256 << 10, 2 << 20];
const LEAST_MBPS_FOR_LARGE_ROUNDS: u64 = 500;
/// What one thread of `link_copy` moves.
const THREAD_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Way {
    Copy,
    Kernel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    Host,
    /// By its ordinal in the worker.
    Gpu(i32),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Route {
    pub way: Way,
    pub from: Place,
    pub to: Place,
}

/// Returns the bandwidth in MB/s, or none if the route is for kernels and its GPUs cannot reach each other's memory.
pub fn carry(device: Device, support: &Path, route: Route, seed: u32) -> Result<Option<u64>> {
    let carried = rounds(device, support, route, seed);
    let restored = device.make_current();
    carried.and_then(|mbps| restored.map(|()| mbps))
}

fn rounds(device: Device, support: &Path, route: Route, seed: u32) -> Result<Option<u64>> {
    let Some(link) = Link::open(device, support, route)? else {
        return Ok(None);
    };
    let mut random = Random::named(&format!("{route:?} {seed}"));
    let mut round = |transfer_bytes: usize| -> Result<u64> {
        let words: Vec<u64> = random.bits(TRANSFERS * transfer_bytes / 8);
        let sent: &[u8] = bytemuck::cast_slice(&words);
        let (arrived, time) = link.send(sent)?;
        compare(sent, &arrived)?;
        Ok((sent.len() as f64 / time.as_secs_f64() / 1e6) as u64)
    };
    let mut mbps = 0;
    for transfer_bytes in SMALL_ROUNDS {
        mbps = mbps.max(round(transfer_bytes)?);
    }
    if mbps >= LEAST_MBPS_FOR_LARGE_ROUNDS {
        for transfer_bytes in LARGE_ROUNDS {
            mbps = mbps.max(round(transfer_bytes)?);
        }
    }
    Ok(Some(mbps))
}

fn compare(sent: &[u8], arrived: &[u8]) -> Result<()> {
    if sent == arrived {
        return Ok(());
    }
    let mut wrong = (0..sent.len()).filter(|&at| sent[at] != arrived[at]);
    let first = wrong.next().unwrap_or_default();
    Err(Error::Wrong(format!(
        "{} of {} bytes arrived wrong; the first, at {first:#x}, is {:#04x} and was sent as {:#04x}",
        wrong.count() + 1,
        sent.len(),
        arrived[first],
        sent[first]
    )))
}

struct Link {
    device: Device,
    route: Route,
    /// The GPUs at its ends, each with its copy of the support kernels.
    gpus: Vec<(i32, Module)>,
}

impl Link {
    fn open(device: Device, support: &Path, route: Route) -> Result<Option<Self>> {
        let ordinals = match (route.from, route.to) {
            (Place::Gpu(from), Place::Gpu(to)) if from != to => {
                let is_direct = device.open_peer(from, to)? && device.open_peer(to, from)?;
                // Without direct access the runtime copies through the host, and jobs rely on that too.
                if !is_direct && route.way == Way::Kernel {
                    return Ok(None);
                }
                vec![from, to]
            }
            (Place::Gpu(only), _) | (_, Place::Gpu(only)) => vec![only],
            (Place::Host, Place::Host) => return Ok(None),
        };
        let mut gpus = Vec::new();
        for ordinal in ordinals {
            device.select(ordinal)?;
            gpus.push((ordinal, Module::from_file(device, support)?));
        }
        Ok(Some(Self {
            device,
            route,
            gpus,
        }))
    }

    /// Returns what arrived, and how long the transfers took. The ends take turns: one pushes, and the other pulls.
    fn send(&self, data: &[u8]) -> Result<(Vec<u8>, Duration)> {
        let from = Buffer::holding(self.device, self.route.from, data)?;
        let mut to = Buffer::holding(self.device, self.route.to, &vec![0; data.len()])?;
        let transfer_bytes = data.len() / TRANSFERS;
        let start = Instant::now();
        for (turn, (ordinal, module)) in self.gpus.iter().enumerate() {
            self.device.select(*ordinal)?;
            for transfer in (turn..TRANSFERS).step_by(self.gpus.len()) {
                let range = transfer * transfer_bytes..(transfer + 1) * transfer_bytes;
                match self.route.way {
                    Way::Copy => to.copy_from(self.device, &from, range)?,
                    Way::Kernel => to.copy_by_kernel(module, &from, range)?,
                }
            }
            self.device.synchronize()?;
        }
        let time = start.elapsed();
        Ok((to.read()?, time))
    }
}

enum Buffer {
    Host(Pinned),
    Gpu(Memory),
}

impl Buffer {
    fn holding(device: Device, place: Place, data: &[u8]) -> Result<Self> {
        match place {
            Place::Host => {
                let mut pinned = Pinned::zeroed(device, data.len())?;
                pinned.copy_from_slice(data);
                Ok(Self::Host(pinned))
            }
            Place::Gpu(ordinal) => {
                device.select(ordinal)?;
                Memory::holding(device, data).map(Self::Gpu)
            }
        }
    }

    fn address(&self) -> u64 {
        match self {
            Self::Host(pinned) => pinned.as_ptr().expose_provenance() as u64,
            Self::Gpu(memory) => memory.address(),
        }
    }

    fn read(&self) -> Result<Vec<u8>> {
        match self {
            Self::Host(pinned) => Ok(pinned.to_vec()),
            Self::Gpu(memory) => memory.read(),
        }
    }

    fn copy_from(&mut self, device: Device, from: &Self, range: Range<usize>) -> Result<()> {
        let at = range.start;
        match (self, from) {
            (Self::Gpu(to), Self::Gpu(from)) => to.copy_range(at, from, range),
            (Self::Gpu(to), Self::Host(from)) => device.upload_at(to, at, &from[range]),
            (Self::Host(to), Self::Gpu(from)) => device.download_at(from, at, &mut to[range]),
            (Self::Host(_), Self::Host(_)) => Err(Error::Environment("a link has a GPU".into())),
        }
    }

    fn copy_by_kernel(&mut self, module: &Module, from: &Self, range: Range<usize>) -> Result<()> {
        let arguments = [from, self].map(|buffer| buffer.address() + range.start as u64);
        let launch = Launch::threads(range.len() / THREAD_BYTES);
        module
            .function("link_copy")?
            .launch(launch, None, &arguments)
    }
}
