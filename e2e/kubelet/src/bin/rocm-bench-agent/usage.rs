//! What a process costs while it has nothing to do.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use rocm_kubelet::Plugin;

/// The work that follows a start is over by then.
const SETTLE: Duration = Duration::from_secs(3);

pub struct Usage {
    pub resident_mib: f64,
    pub millicores: f64,
}

impl Usage {
    pub fn over(plugin: &Plugin, period: Duration) -> anyhow::Result<Self> {
        thread::sleep(SETTLE);
        let (since, before) = (Instant::now(), cpu_time(plugin)?);
        thread::sleep(period);
        let used = cpu_time(plugin)?.saturating_sub(before);
        let millicores = 1000.0 * used.div_duration_f64(since.elapsed());
        let status = fs::read_to_string(plugin.process().join("status"))?;
        let resident = status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
        Ok(Self {
            resident_mib: resident
                .context("the plugin has ended")?
                .trim()
                .parse::<f64>()?
                / 1024.0,
            millicores,
        })
    }
}

/// Of all its threads. `/proc` counts in steps of 10 ms, and an idle plugin uses only a few of those in a minute.
#[allow(unsafe_code)]
fn cpu_time(plugin: &Plugin) -> anyhow::Result<Duration> {
    let pid = plugin.pid().try_into()?;
    let (mut clock, mut time) = (0, libc::timespec::default());
    // SAFETY: each call writes only to the local that it is given.
    let is_read = unsafe {
        libc::clock_getcpuclockid(pid, &raw mut clock) == 0
            && libc::clock_gettime(clock, &raw mut time) == 0
    };
    ensure!(is_read, "the plugin has ended");
    Ok(Duration::new(
        time.tv_sec.try_into()?,
        time.tv_nsec.try_into()?,
    ))
}
