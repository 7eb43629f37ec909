//! What a process costs while it has nothing to do.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use anyhow::Context;
use rocm_kubelet::Plugin;

/// The work that follows a start is over by then.
const SETTLE: Duration = Duration::from_secs(3);
/// The unit of `/proc/PID/stat`.
const TICK_MILLISECONDS: f64 = 10.0;

pub struct Usage {
    pub resident_mib: f64,
    pub millicores: f64,
}

impl Usage {
    pub fn over(plugin: &Plugin, period: Duration) -> anyhow::Result<Self> {
        thread::sleep(SETTLE);
        let (since, ticks_before) = (Instant::now(), ticks(plugin)?);
        thread::sleep(period);
        let millicores =
            (ticks(plugin)? - ticks_before) * TICK_MILLISECONDS / since.elapsed().as_secs_f64();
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

/// User and system time, of the process and of its children that have ended.
fn ticks(plugin: &Plugin) -> anyhow::Result<f64> {
    let stat = fs::read_to_string(plugin.process().join("stat"))?;
    let after_name = stat.rsplit(") ").next().unwrap_or_default();
    Ok(after_name
        .split(' ')
        .skip(11)
        .take(4)
        .map(str::parse::<f64>)
        .sum::<Result<_, _>>()?)
}
