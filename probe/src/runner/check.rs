//! Runs a user's command on one GPU, as the case `check.NAME`.

use std::{
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use rocm_gpu::{Error, Result};
use rustix::process::{Pid, Signal, kill_process_group};
use wait_timeout::ChildExt;

use super::shared::GpuUnderTest;
use crate::{
    suite::harness::{Outcome, Status, nanoseconds},
    worker::{Log, SELECTORS, diagnosis, speaks_of_exhaustion},
};

const POLL: Duration = Duration::from_millis(20);

/// A command that cannot be started is inconclusive, so that a slip in its name closes no GPU.
pub fn run(gpu: &GpuUnderTest, command: &[String], limit: Duration) -> Result<Outcome> {
    let start = Instant::now();
    let (mut child, mut log) = spawn(gpu, command).map_err(|error| {
        Error::Environment(format!("cannot start the check {command:?}: {error}"))
    })?;
    let ended = wait(&mut child, &mut log, gpu, limit);
    // Whatever it left running must not keep the GPU.
    let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    let _ = thread::Builder::new().spawn(move || child.wait());

    let (status, printed) = (ended?, log.take());
    let text = format!("{status}: {}", diagnosis(&printed));
    let text = text.trim_end_matches([':', ' ']).to_owned();
    if status.success() {
        Ok(Outcome {
            launch_read_ns: nanoseconds(start.elapsed()),
            ..Outcome::new(Status::Pass, "")
        })
    } else if status.signal() == Some(Signal::KILL.as_raw()) || speaks_of_exhaustion(&printed) {
        Err(Error::Exhausted(text))
    } else {
        Err(Error::Reported(text))
    }
}

fn spawn(gpu: &GpuUnderTest, command: &[String]) -> std::io::Result<(Child, Log)> {
    let (program, arguments) = command
        .split_first()
        .ok_or(std::io::ErrorKind::InvalidInput)?;
    let (log, printed) = Log::new()?;
    // As its standard input, which is empty, the lock lasts as long as the command does.
    let lock = match &gpu.lock {
        Some(file) => file.try_clone()?.into(),
        None => Stdio::null(),
    };
    let mut command = Command::new(program);
    command
        .args(arguments)
        .process_group(0)
        .stdin(lock)
        .stdout(printed.try_clone()?)
        .stderr(printed);
    if let Some(sysfs) = &gpu.sysfs {
        for name in SELECTORS {
            command.env_remove(name);
        }
        command
            .env("ROCR_VISIBLE_DEVICES", sysfs.ordinal.to_string())
            .env("ROCM_CONTRACT_DEVICE_IDS", &sysfs.id);
    }
    Ok((command.spawn()?, log))
}

fn wait(
    child: &mut Child,
    log: &mut Log,
    gpu: &GpuUnderTest,
    limit: Duration,
) -> Result<ExitStatus> {
    let start = Instant::now();
    loop {
        log.drain();
        match child.wait_timeout(POLL) {
            Ok(Some(status)) => return Ok(status),
            _ if gpu.stopped() => return Err(Error::Stopped),
            Ok(None) if start.elapsed() > limit => return Err(Error::Hung(limit.as_secs())),
            Ok(None) => {}
            Err(error) => return Err(Error::Environment(format!("waiting for a check: {error}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_program_or_a_lack_of_memory_is_inconclusive_and_a_crash_is_not() {
        let error = |command: &[&str]| {
            let command: Vec<String> = command.iter().map(|word| (*word).to_owned()).collect();
            run(&GpuUnderTest::default(), &command, Duration::from_mins(5)).unwrap_err()
        };
        assert!(error(&["no-such-program"]).is_inconclusive());
        assert!(error(&[]).is_inconclusive());
        assert!(error(&["sh", "-c", "kill -KILL $$"]).is_inconclusive());
        assert!(error(&["sh", "-c", "echo HIP out of memory; exit 1"]).is_inconclusive());
        assert!(!error(&["sh", "-c", "kill -TERM $$"]).is_inconclusive());
    }
}
