//! The crossover's CPU side beside OpenBLAS, at the same thread counts: `cargo bench -p rocm-gpu`.
#![allow(
    unsafe_code,
    clippy::cast_precision_loss,
    clippy::many_single_char_names
)]

use std::{
    ffi::{CStr, c_char},
    thread,
    time::{Duration, Instant},
};

use libloading::Library;
use rocm_gpu::cpu;

type Sgemm = unsafe extern "C" fn(
    i32,
    i32,
    i32,
    i32,
    i32,
    i32,
    f32,
    *const f32,
    i32,
    *const f32,
    i32,
    f32,
    *mut f32,
    i32,
);

const COLUMN_MAJOR: i32 = 102;
const NO_TRANSPOSE: i32 = 111;
/// The libraries take turns, and each keeps its best round.
const ROUNDS: usize = 3;

/// The median rate over a fifth of a second, in GFLOP/s.
fn rate(n: usize, mut multiply: impl FnMut()) -> f64 {
    // Each library's idle threads spin for a while, and would slow the other.
    thread::sleep(Duration::from_millis(200));
    let (start, mut times) = (Instant::now(), Vec::new());
    while start.elapsed() < Duration::from_millis(200) {
        let before = Instant::now();
        multiply();
        times.push(before.elapsed());
    }
    times.sort_unstable();
    2.0 * n.pow(3) as f64 / times[times.len() / 2].as_secs_f64() / 1e9
}

/// Small whole numbers, whose products every order of summing gives exactly.
fn matrix(n: usize, modulus: usize) -> Vec<f32> {
    (0..n * n).map(|at| (at % modulus) as f32).collect()
}

fn main() -> anyhow::Result<()> {
    // `cargo test --all-targets` runs this too, unoptimised.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let cores = thread::available_parallelism()?.get();
    // SAFETY: these are the signatures of OpenBLAS's cblas.h, and each matrix has n x n elements.
    unsafe {
        let openblas = Library::new("libopenblas.so.0")?;
        let sgemm = openblas.get::<Sgemm>("cblas_sgemm")?;
        let set_threads = openblas.get::<unsafe extern "C" fn(i32)>("openblas_set_num_threads")?;
        let config =
            openblas.get::<unsafe extern "C" fn() -> *const c_char>("openblas_get_config")?;
        println!("{}", CStr::from_ptr(config()).to_string_lossy());
        println!("threads      n  ours GFLOP/s  OpenBLAS GFLOP/s  ratio");
        for threads in std::collections::BTreeSet::from([1, cores.div_ceil(4), cores]) {
            set_threads(threads.try_into()?);
            for n in [256, 512, 1024, 2048] {
                let (left, right, size) = (matrix(n, 7), matrix(n, 11), i32::try_from(n)?);
                let (mut c, mut d) = (vec![f32::NAN; n * n], vec![f32::NAN; n * n]);
                let (a, b) = (left.as_ptr(), right.as_ptr());
                let (mut ours, mut theirs) = (0.0_f64, 0.0_f64);
                for _ in 0..ROUNDS {
                    ours = ours.max(rayon::scope(|_| {
                        rate(n, || {
                            cpu::multiply(n, &left, &right, &mut c, threads);
                        })
                    }));
                    theirs = theirs.max(rate(n, || {
                        let plain = NO_TRANSPOSE;
                        sgemm(
                            COLUMN_MAJOR,
                            plain,
                            plain,
                            size,
                            size,
                            size,
                            1.0,
                            a,
                            size,
                            b,
                            size,
                            0.0,
                            d.as_mut_ptr(),
                            size,
                        );
                    }));
                }
                anyhow::ensure!(c == d, "the two products differ at n = {n}");
                println!(
                    "{threads:>7} {n:>6} {ours:>13.1} {theirs:>17.1} {:>6.2}",
                    ours / theirs
                );
            }
        }
    }
    Ok(())
}
