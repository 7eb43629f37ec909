//! The crossover: from what size an FP32 GEMM is faster on the GPU than on the CPU. Workers take the timings.

mod cpu;
mod gpu;
mod label;
mod measurement;
mod product;
mod rates;
mod sample;
mod threads;

pub use self::{
    cpu::time_cpu,
    gpu::time_gpu,
    label::{answer_is_clear, label, peak_mflops},
    measurement::{GpuTimes, Measurement, SIZES},
    product::{FULL_REFERENCE_LIMIT, error_limit},
    rates::measure_rates,
    sample::{LEAST_SAMPLES, Timing},
    threads::cpu_threads,
};
