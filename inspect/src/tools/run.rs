//! Runs AMD's tools for `--tools`. They hang when a GPU does, so each has a deadline.

use std::{
    env,
    io::{self, Seek},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process_group};
use wait_timeout::ChildExt;

use super::{
    error::{MAX_BYTES, ParseError},
    output::{Output, ReadError, text_of},
    reading::Reading,
    split::parse,
    tool::Tool,
};

/// How often the size of a program's output is looked at.
const POLL: Duration = Duration::from_millis(50);
const COMMANDS: [(Tool, &str); 5] = [
    (Tool::Rocminfo, ""),
    (Tool::AmdSmi, "static --json"),
    (
        Tool::RocmSmi,
        "--showid --showproductname --showbus --showuniqueid --showvbios --showdriverversion --showmeminfo all --json",
    ),
    (Tool::Hipcc, "--version"),
    (Tool::Hipconfig, "--full"),
];

#[derive(Debug, thiserror::Error)]
enum RunError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("it printed more than 16 MiB and was stopped")]
    TooMuchOutput,
    #[error("it timed out after {} s and was stopped", .0.as_secs())]
    TimedOut(Duration),
    #[error("{0} ({1})")]
    Complained(String, ExitStatus),
    #[error("its output cannot be used: {0} ({1})")]
    Unusable(ParseError, ExitStatus),
}

/// Runs the tools side by side. One that is not installed gives an output with no readings.
pub fn run_all(install: Option<&Path>, deadline: Duration) -> Vec<Output> {
    let mut folders: Vec<PathBuf> =
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    folders.extend(install.map(|install| install.join("bin")));
    let output = |tool: Tool, arguments: &str| {
        let Some(program) = folders
            .iter()
            .map(|folder| folder.join(tool.name()))
            .find(|path| path.is_file())
        else {
            return Output {
                origin: tool.to_string(),
                readings: Vec::new(),
            };
        };
        let readings = run(&program, arguments, deadline);
        Output {
            origin: program.display().to_string(),
            readings: readings
                .unwrap_or_else(|error| vec![Reading::failed(tool, error.to_string())]),
        }
    };
    thread::scope(|scope| {
        let runs = COMMANDS.map(|(tool, arguments)| scope.spawn(move || output(tool, arguments)));
        runs.into_iter().filter_map(|run| run.join().ok()).collect()
    })
}

fn run(program: &Path, arguments: &str, deadline: Duration) -> Result<Vec<Reading>, RunError> {
    // Files, unlike pipes, never leave us waiting for a grandchild.
    let (mut stdout, mut stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut child = Command::new(program)
        .args(arguments.split_whitespace())
        .stdin(Stdio::null())
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?)
        .process_group(0)
        .spawn()?;
    let started = Instant::now();
    let status = loop {
        if let Some(status) = child.wait_timeout(POLL)? {
            break status;
        }
        let too_much = stdout.metadata()?.len().max(stderr.metadata()?.len()) > MAX_BYTES as u64;
        if too_much || started.elapsed() > deadline {
            // It is not waited for: a process that is stuck in the driver outlives even this signal.
            kill_process_group(Pid::from_child(&child), Signal::KILL).map_err(io::Error::from)?;
            return Err(if too_much {
                RunError::TooMuchOutput
            } else {
                RunError::TimedOut(deadline)
            });
        }
    };
    stdout.rewind()?;
    stderr.rewind()?;
    let complaints = text_of(stderr)?;
    let last_words = complaints
        .lines()
        .map(str::trim)
        .rfind(|line| !line.is_empty());
    match (parse(&text_of(stdout)?), last_words) {
        (Ok(mut readings), words) => {
            for reading in readings.iter_mut().filter(|_| !status.success()) {
                reading
                    .failure
                    .get_or_insert_with(|| format!("{} ({status})", words.unwrap_or("it failed")));
            }
            Ok(readings)
        }
        (Err(ParseError::Empty | ParseError::Unknown), Some(words)) => {
            Err(RunError::Complained(words.to_owned(), status))
        }
        (Err(error), _) => Err(RunError::Unusable(error, status)),
    }
}
