//! Bandwidths and launch latency.

use std::{path::Path, time::Duration};

use rocm_contract::results::Rates;
use rocm_gpu::{
    Gpu, Launch, Result,
    native::{Device, Memory, NativeGpu, Pinned},
};

use super::sample::{Timing, sample};

const PILOT_BYTES: usize = 256 << 10;
const HOST_BYTES: usize = 32 << 20;
/// Source and destination together overflow the largest GPU cache, which holds 256 MiB.
const DEVICE_BYTES: usize = 512 << 20;

/// A bandwidth is measured at its full size or not at all, so that two runs can always be compared.
///
/// One is left out if a single sample of it would take longer than `budget`.
pub fn measure_rates(gpu: &mut dyn Gpu, support: &Path, budget: Duration) -> Result<Rates> {
    // wgpu stages every copy, so a bandwidth measured through it would be wgpu's and not the GPU's.
    let Some(gpu) = NativeGpu::behind(gpu) else {
        return Ok(Rates::default());
    };
    let device = gpu.device;
    let empty = gpu.module(support)?.function("support_empty")?;
    let launch = warm_then_sample(device, || empty.launch(Launch::threads(1), None, &[]))?;
    let bandwidth = |bytes: usize, time: &dyn Fn(usize) -> Result<Timing>| -> Result<Option<u64>> {
        let forecast =
            Duration::from_nanos(time(PILOT_BYTES)?.median_ns) * (bytes / PILOT_BYTES) as u32;
        if forecast > budget || device.total_memory()? < 4 * bytes {
            return Ok(None);
        }
        Ok(Some(bytes as u64 * 1000 / time(bytes)?.median_ns))
    };
    let within_device = |bytes| {
        let (from, to) = (Memory::new(device, bytes)?, Memory::new(device, bytes)?);
        warm_then_sample(device, || to.copy_from(&from))
    };
    let upload = |bytes| {
        let (from, to) = (Pinned::zeroed(device, bytes)?, Memory::new(device, bytes)?);
        warm_then_sample(device, || to.write(&from))
    };
    let download = |bytes| {
        let (from, mut to) = (Memory::new(device, bytes)?, Pinned::zeroed(device, bytes)?);
        warm_then_sample(device, || from.read_into(&mut to))
    };
    Ok(Rates {
        gemm_mflops: None,
        // Each byte is read once and written once.
        memory_mbps: bandwidth(DEVICE_BYTES, &within_device)?.map(|copied| 2 * copied),
        upload_mbps: bandwidth(HOST_BYTES, &upload)?,
        download_mbps: bandwidth(HOST_BYTES, &download)?,
        launch_ns: Some(launch.median_ns),
    })
}

fn warm_then_sample(device: Device, mut work: impl FnMut() -> Result<()>) -> Result<Timing> {
    let mut finish = || work().and_then(|()| device.synchronize());
    finish()?;
    sample(|watch| watch.time(&mut finish))
}
