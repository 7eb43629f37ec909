//! How much VRAM a case may take.

use std::{fs, time::Instant};

use rocm_gpu::{Error, Result};

use super::region::{Region, Step};
use crate::suite::harness::Context;

/// Left for the runtime's own needs, such as code and scratch.
const SPARE: u64 = 256 << 20;
/// A job may want more at any moment, so beside one a case takes no more than the runtime itself does.
const BESIDE_A_JOB: u64 = 64 << 20;
/// An APU's allocations are the host's memory, which no cgroup counts. This is four times the largest cache.
const ON_AN_APU: u64 = 1 << 30;
/// More than this in use, or a 32nd of a larger memory, is not the probe's own.
const OWN_USE: u64 = 2 << 30;

/// In bytes a second. Even an APU with one channel of memory is several times faster.
const SLOWEST_GPU: f64 = 4e9;
const TRIES: usize = 5;
/// What is tested of a device that is slower than that, on which all of it would take hours.
const SAMPLE: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allowance {
    pub bytes: u64,
    /// What sets it.
    pub bound: &'static str,
}

#[derive(Clone, Copy, Debug)]
struct Circumstances {
    free: u64,
    total: u64,
    limit: Option<u64>,
    shares_chip: bool,
    /// On an APU, the memory that the host has available.
    host_available: Option<u64>,
}

impl Allowance {
    /// By the memory that there is, and who else needs it. `held` is what the soak has taken already.
    pub fn by_room(context: &Context, held: u64) -> Result<Self> {
        let (free, total) = context.device.memory_info()?;
        let is_apu = context
            .expected
            .sysfs
            .as_ref()
            .is_some_and(|gpu| gpu.integrated);
        let whole = Self::under(Circumstances {
            free: free as u64 + held,
            total: total as u64,
            limit: context.options.vram_limit,
            shares_chip: context.options.shares_chip,
            host_available: is_apu.then(host_available).transpose()?,
        });
        Ok(Self {
            bytes: whole.bytes.saturating_sub(held),
            ..whole
        })
    }

    fn under(now: Circumstances) -> Self {
        let mut allowance = Self {
            bytes: now.free.saturating_sub(SPARE),
            bound: "all that is free",
        };
        // An APU's free and total memory may each count another pool.
        let is_in_use = now.host_available.is_none()
            && now.total.saturating_sub(now.free) > OWN_USE.max(now.total / 32);
        if now.shares_chip || is_in_use {
            allowance = allowance.at_most(BESIDE_A_JOB, "a job holds memory on this GPU");
        }
        if let Some(available) = now.host_available {
            allowance = allowance.at_most(
                ON_AN_APU.min(available / 8),
                "an APU shares the host's memory",
            );
        }
        allowance.at_most(now.limit.unwrap_or(u64::MAX), "--vram-limit")
    }

    /// Less, if the device is too slow to take `steps` steps over it. The case's kernel must be the pattern's.
    pub fn by_speed(self, context: &Context, steps: u32) -> Result<Self> {
        if self.bytes <= SAMPLE {
            return Ok(self);
        }
        let Speed(speed) = *context.kept.get_or_make(|| Speed::measure(context))?;
        if speed >= SLOWEST_GPU {
            return Ok(self);
        }
        // Whoever names a limit gets as much of it as is safely within the timeout.
        let seconds = context.options.safe_time().as_secs_f64();
        let in_time = context
            .options
            .vram_limit
            .map_or(0.0, |_| speed * seconds / f64::from(steps));
        Ok(self.at_most(
            SAMPLE.max(in_time as u64),
            "the device is too slow for more",
        ))
    }

    fn at_most(self, bytes: u64, bound: &'static str) -> Self {
        if bytes < self.bytes {
            Self { bytes, bound }
        } else {
            self
        }
    }
}

/// In bytes a second.
#[derive(Clone, Copy, Debug)]
struct Speed(f64);

impl Speed {
    /// The best of a few writes of the sample, since one may be held up by loading the kernel or by a busy host.
    fn measure(context: &Context) -> Result<Self> {
        let sample = Region::up_to(context, SAMPLE)?;
        let mut best = 0_f64;
        for _ in 0..TRIES {
            let start = Instant::now();
            sample.step(context, Step::Write)?;
            best = best.max(SAMPLE as f64 / start.elapsed().as_secs_f64());
        }
        Ok(Self(best))
    }
}

fn host_available() -> Result<u64> {
    let text = fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let kib = text.lines().find_map(|line| {
        let figure = line.strip_prefix("MemAvailable:")?.strip_suffix("kB")?;
        figure.trim().parse::<u64>().ok()
    });
    kib.map(|kib| kib << 10).ok_or_else(|| {
        Error::Environment("/proc/meminfo does not say how much memory is available".into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;
    const IDLE: Circumstances = Circumstances {
        free: 191 * GIB,
        total: 192 * GIB,
        limit: None,
        shares_chip: false,
        host_available: None,
    };

    #[test]
    fn the_tightest_bound_holds() {
        for (now, bytes) in [
            (IDLE, 191 * GIB - SPARE),
            (
                Circumstances {
                    limit: Some(GIB),
                    ..IDLE
                },
                GIB,
            ),
            (
                Circumstances {
                    limit: Some(999 * GIB),
                    ..IDLE
                },
                191 * GIB - SPARE,
            ),
            (
                Circumstances {
                    shares_chip: true,
                    limit: Some(GIB),
                    ..IDLE
                },
                BESIDE_A_JOB,
            ),
            (
                Circumstances {
                    free: 180 * GIB,
                    ..IDLE
                },
                BESIDE_A_JOB,
            ),
            (
                Circumstances {
                    free: SPARE / 2,
                    ..IDLE
                },
                0,
            ),
            (
                Circumstances {
                    host_available: Some(500 * GIB),
                    free: 100 * GIB,
                    ..IDLE
                },
                GIB,
            ),
            (
                Circumstances {
                    host_available: Some(GIB),
                    ..IDLE
                },
                GIB / 8,
            ),
        ] {
            assert_eq!(Allowance::under(now).bytes, bytes, "{now:?}");
        }
    }
}
