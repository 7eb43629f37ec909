//! The GPU's side.

use rocm_gpu::{Gemm, Gpu, Result};

use super::{measurement::GpuTimes, product::Product, sample::sample, threads};

/// Poisons C before every product and checks each one that is downloaded, so that undone work is never timed.
pub fn time_gpu(gpu: &dyn Gpu, n: u32) -> Result<GpuTimes> {
    threads::start_for_checks()?;
    let mut product = Product::new(n as usize);
    let gemm = &mut *gpu.gemm(product.n, &product.a, &product.b)?;
    gemm.poison()?;
    round_trip(gemm)?;
    product.check(gemm.result())?;
    let with_copies = sample(|watch| {
        gemm.poison()?;
        watch.time(|| round_trip(gemm))?;
        product.check(gemm.result())
    })?;
    let resident = sample(|watch| {
        gemm.poison()?;
        watch.time(|| gemm.multiply())
    })?;
    gemm.download()?;
    product.check(gemm.result())?;
    Ok(GpuTimes {
        with_copies,
        resident,
        max_abs_error: product.max_abs_error,
    })
}

fn round_trip(gemm: &mut dyn Gemm) -> Result<()> {
    gemm.upload()?;
    gemm.multiply()?;
    gemm.download()
}
