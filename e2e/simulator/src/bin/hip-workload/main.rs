//! A small HIP job, which runs on every GPU that it can see and checks the answers.
//!
//! It prints a line for each GPU, and exits with 1 if there is none or an answer is wrong. The work is a vector add
//! that hiprtc compiles, or with `--gemm` a matrix product in rocBLAS. With `--forever` it repeats once a second.

#![expect(unsafe_code, reason = "calls HIP")]

mod gemm;
mod hip;
mod vector_add;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, thread};

use self::hip::{Hip, Result};

/// Does the work once on the current GPU, and says whether the answer was right.
type Work = Box<dyn Fn() -> Result<bool>>;

fn run(use_gemm: bool, forever: bool) -> Result<bool> {
    let hip = Hip::load()?;
    let name = if use_gemm { "gemm" } else { "vector add" };
    let mut compiler = vector_add::Compiler::default();
    let mut jobs = Vec::new();
    for gpu in hip.gpus()? {
        hip.select(&gpu)?;
        let work = if use_gemm {
            gemm::prepare(hip)?
        } else {
            vector_add::prepare(hip, compiler.code_for(&gpu.target)?)?
        };
        jobs.push((gpu, work));
    }
    loop {
        let mut all_right = true;
        for (gpu, work) in &jobs {
            hip.select(gpu)?;
            let right = work()?;
            let answer = if right { "right" } else { "WRONG" };
            writeln!(io::stdout(), "{gpu} {name}: {answer}")?;
            all_right &= right;
        }
        if !(forever && all_right) {
            return Ok(all_right);
        }
        thread::sleep(Duration::from_secs(1));
    }
}

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let has = |flag: &str| arguments.iter().any(|argument| argument == flag);
    if arguments.iter().any(|a| a != "--gemm" && a != "--forever") {
        eprintln!("usage: hip-workload [--gemm] [--forever]");
        return ExitCode::from(2);
    }
    match run(has("--gemm"), has("--forever")) {
        Ok(right) => ExitCode::from(u8::from(!right)),
        Err(error) => {
            eprintln!("hip-workload: {error}");
            ExitCode::FAILURE
        }
    }
}
