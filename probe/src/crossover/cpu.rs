//! The CPU's side.

use std::cmp::min_by_key;

use rocm_gpu::{Result, cpu};

use super::{
    product::Product,
    sample::{Timing, sample},
    threads,
};

/// The CPU's best time. Threads cost more than they give on small matrices, so those are also tried with fewer.
pub fn time_cpu(n: u32) -> Result<Timing> {
    let pool = threads::for_timing()?;
    // From inside the pool, no sample pays for a hand-over to it.
    pool.install(|| best_time(n, pool.current_num_threads()))
}

fn best_time(n: u32, most_threads: usize) -> Result<Timing> {
    let mut product = Product::new(n as usize);
    let mut time_with = |threads| {
        let mut c = vec![f32::NAN; product.a.len()];
        let mut multiply = || {
            cpu::multiply(n as usize, &product.a, &product.b, &mut c, threads);
            Ok(())
        };
        multiply()?;
        let timing = sample(|watch| watch.time(&mut multiply))?;
        product.check(&c).map(|()| timing)
    };
    let fewer = [1, 4, 16]
        .into_iter()
        .filter(|&threads| threads < most_threads && n <= 256 * threads as u32);
    let mut best = time_with(most_threads)?;
    for threads in fewer {
        best = min_by_key(best, time_with(threads)?, |timing| timing.median_ns);
    }
    Ok(best)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_cover_the_product_at_any_thread_count() {
        let mut product = Product::new(48);
        for threads in [1, 2, 3, 4, 7, 12, 16, 192] {
            let mut c = vec![f32::NAN; 48 * 48];
            cpu::multiply(48, &product.a, &product.b, &mut c, threads);
            product.check(&c).unwrap();
        }
    }
}
