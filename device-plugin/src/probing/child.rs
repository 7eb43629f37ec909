//! Running `rocm-probe` against the node's own ROCm install, as a child rooted in the node's file system.

use std::{
    ffi::OsString,
    fs, io,
    os::{fd::AsRawFd, unix::process::CommandExt},
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    time::Duration,
};

use rocm_contract::text::clip;
use rocm_host::installs;
use rustix::fs::{StatVfsMountFlags, statvfs};
use tokio::{
    io::AsyncReadExt,
    process::{ChildStderr, Command},
    time::timeout,
};

use super::selinux;
use crate::{blocking::blocking, options::Options};

const KEPT_OUTPUT: u64 = 4096;
/// A worker that will not die keeps the probe's error output open.
const OUTPUT_DEADLINE: Duration = Duration::from_secs(1);
const ARGUMENT_CHECK_DEADLINE: Duration = Duration::from_secs(30);
/// What a command line that is refused exits with.
const USAGE_ERROR: i32 = 2;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("starting the probe")]
    Start(#[source] io::Error),
    #[error("waiting for the probe")]
    Wait(#[source] io::Error),
    #[error("the probe did not end within {0:?}")]
    Deadline(Duration),
    #[error("the probe ended with {0}: {1}")]
    Ended(ExitStatus, String),
}

fn own_probe(options: &Options) -> io::Result<PathBuf> {
    match &options.probe_binary {
        Some(path) => Ok(path.clone()),
        None => Ok(std::env::current_exe()?.with_file_name("rocm-probe")),
    }
}

/// The node's path of the copy of `rocm-probe` that probes run.
pub fn installed_probe(options: &Options) -> PathBuf {
    options.state_dir.join("bin/rocm-probe")
}

/// Copies `rocm-probe` onto the node, where a rooted child and a probe pod can both run it.
pub fn install_probe(options: &Options) -> io::Result<()> {
    let source = own_probe(options)?;
    let on_node = installed_probe(options);
    let (target, staged) = (
        options.on_host(&on_node),
        options.on_host(on_node.with_extension("new")),
    );
    fs::create_dir_all(options.on_host(options.state_dir.join("bin")))?;
    // By rename, since an earlier copy may be running.
    fs::copy(&source, &staged).map_err(|error| {
        io::Error::new(
            error.kind(),
            format!("copying {}: {error}", source.display()),
        )
    })?;
    selinux::share_with_containers(options, &staged);
    fs::rename(staged, target)
}

/// Why the probe refuses the arguments that the agent is to give it, if it does.
pub async fn refusal_of_arguments(options: &Options) -> Option<Error> {
    let mut command = Command::new(own_probe(options).ok()?);
    command
        .arg("qualify")
        .args(&options.probe_arg)
        .arg("--help");
    let error = finish(command, ARGUMENT_CHECK_DEADLINE).await.err()?;
    matches!(error, Error::Ended(status, _) if status.code() == Some(USAGE_ERROR)).then_some(error)
}

/// Runs the probe on `folder`, a path of the node's. Its `soaks` come on top of the deadline.
pub async fn run(options: &Options, folder: &Path, soaks: Duration) -> Result<(), Error> {
    let installed = options.on_host(installed_probe(options));
    let is_noexec = blocking(move || is_on_noexec_mount(&installed)).await;
    let probe = if is_noexec {
        own_probe(options).map_err(Error::Start)?
    } else {
        installed_probe(options)
    };
    let mut command = if options.host_root == Path::new("/") {
        Command::new(probe)
    } else {
        let mut helper = Command::new("/proc/self/exe");
        helper
            .arg("rooted")
            .arg(&options.host_root)
            .args(is_noexec.then_some("--outside"))
            .arg("--")
            .arg(probe);
        helper
    };
    command.args(["qualify", "--dir"]).arg(folder);
    if let Some(named) = installs::named_paths(options.rocm_path.as_deref()).first() {
        command.arg("--rocm-path").arg(&named.path);
    }
    // The node's root is read-only here, and only what the fingerprint names may steer the runtime.
    command
        .args(&options.probe_arg)
        .env_clear()
        .env("TMPDIR", folder)
        .env("HOME", folder);
    command.envs(installs::overrides_in_env().variables());
    finish(command, options.probe_deadline.unsigned_abs() + soaks).await
}

fn is_on_noexec_mount(path: &Path) -> bool {
    statvfs(path).is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::NOEXEC))
}

async fn finish(mut command: Command, deadline: Duration) -> Result<(), Error> {
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    // Starting a program waits for the disk that it is on.
    let started = blocking(move || command.spawn()).await;
    let mut child = started.map_err(Error::Start)?;
    let output = tokio::spawn(first_output(child.stderr.take()));
    let waited = timeout(deadline, child.wait()).await;
    let status = waited
        .map_err(|_| Error::Deadline(deadline))?
        .map_err(Error::Wait)?;
    if status.success() {
        return Ok(());
    }
    let output = timeout(OUTPUT_DEADLINE, output)
        .await
        .ok()
        .and_then(Result::ok);
    let text = clip(&String::from_utf8_lossy(&output.unwrap_or_default()), 200);
    Err(Error::Ended(status, text))
}

/// Reads to the end, so that the child never blocks, and keeps the beginning.
async fn first_output(stderr: Option<ChildStderr>) -> Vec<u8> {
    let mut output = Vec::new();
    if let Some(mut stderr) = stderr {
        let _ = (&mut stderr)
            .take(KEPT_OUTPUT)
            .read_to_end(&mut output)
            .await;
        let _ = tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await;
    }
    output
}

/// Becomes `command` with `root` as its root. Returns only what went wrong.
pub fn exec_rooted(root: &Path, is_outside: bool, command: &[OsString]) -> io::Error {
    let Some((program, arguments)) = command.split_first() else {
        return io::ErrorKind::InvalidInput.into();
    };
    // A file that is open can still be run once its path is out of reach.
    let opened = match is_outside.then(|| fs::File::open(program)).transpose() {
        Ok(opened) => opened,
        Err(error) => return error,
    };
    let path = match &opened {
        Some(file) => format!("/proc/self/fd/{}", file.as_raw_fd()).into(),
        None => program.clone(),
    };
    match std::os::unix::fs::chroot(root) {
        Ok(()) => std::process::Command::new(path)
            .arg0(program)
            .args(arguments)
            .current_dir("/")
            .exec(),
        Err(error) => error,
    }
}
