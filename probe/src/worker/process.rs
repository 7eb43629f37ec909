//! The parent's side: starts a worker, asks with a deadline, and never waits for one to die.

use std::{
    env,
    fs::File,
    io::{self, BufRead, BufReader, ErrorKind, Write},
    os::{
        fd::OwnedFd,
        unix::{
            net::UnixStream,
            process::{CommandExt, ExitStatusExt},
        },
    },
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use rocm_gpu::{Backend, Error, Result};
use rustix::process::Signal;
use serde::{Serialize, de::DeserializeOwned};
use wait_timeout::ChildExt;

use super::{
    log::{Log, diagnosis, speaks_of_exhaustion},
    protocol::{Config, Request},
};

const POLL: Duration = Duration::from_millis(50);
/// A worker that has closed its socket is about to exit, unless it is stuck in the driver.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);
pub const SELECTORS: [&str; 4] = [
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
];

/// All that is needed to start a worker, again and again.
#[derive(Clone, Debug)]
pub struct Launcher {
    pub config: Config,
    /// The worker's `TMPDIR`, so that what a crashed compiler leaves is cleared away.
    pub scratch: PathBuf,
    /// The devices that the worker may see, as the runtime numbers them. `-1` is none, and absent is its default.
    pub visible: Option<String>,
    /// A locked file. The worker gets it as its standard output, so the lock outlasts the worker whatever becomes of the parent.
    pub lock: Option<Arc<File>>,
}

#[derive(Debug)]
pub struct Worker {
    child: Option<Child>,
    socket: BufReader<UnixStream>,
    log: Log,
}

impl Launcher {
    /// The same libraries, with every GPU hidden.
    #[must_use]
    pub fn without_gpus(&self) -> Self {
        let mut config = self.config.clone();
        config.expected.sysfs = None;
        Self {
            config,
            scratch: self.scratch.clone(),
            visible: Some("-1".into()),
            lock: None,
        }
    }

    pub fn start(&self) -> Result<Worker> {
        self.spawn()
            .map_err(|error| Error::Environment(format!("cannot start a worker: {error}")))
    }

    fn spawn(&self) -> io::Result<Worker> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(POLL))?;
        socket.set_write_timeout(Some(Duration::from_mins(1)))?;
        let (log, printed) = Log::new()?;
        let lock = match &self.lock {
            Some(file) => file.try_clone()?.into(),
            None => Stdio::null(),
        };
        let mut command = self.command()?;
        command
            .stdin(OwnedFd::from(theirs))
            .stdout(lock)
            .stderr(printed);
        let mut worker = Worker {
            child: Some(command.spawn()?),
            socket: BufReader::new(socket),
            log,
        };
        worker.send(&self.config);
        Ok(worker)
    }

    fn command(&self) -> io::Result<Command> {
        // The link works even where the program's path does not, as after a chroot.
        let program = if cfg!(target_os = "linux") {
            "/proc/self/exe".into()
        } else {
            env::current_exe()?
        };
        let mut command = Command::new(program);
        command
            .arg0("rocm-probe")
            .arg("worker")
            .env("TMPDIR", &self.scratch);
        command
            .env("AMD_COMGR_CACHE", "0")
            .env("CUDA_CACHE_DISABLE", "1")
            .env("MESA_SHADER_CACHE_DISABLE", "true");
        if let Some(install) = &self.config.libraries.install {
            // ROCm's libraries load one another by bare name.
            let inherited = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
            let others = env::split_paths(&inherited).filter(|path| !path.as_os_str().is_empty());
            let path = env::join_paths([install.folder.clone()].into_iter().chain(others))
                .map_err(io::Error::other)?;
            command.env("LD_LIBRARY_PATH", path);
        }
        if let Some(visible) = &self.visible {
            for name in SELECTORS {
                command.env_remove(name);
            }
            let is_cuda = self.config.libraries.backend == Backend::Cuda;
            command.env(
                if is_cuda {
                    "CUDA_VISIBLE_DEVICES"
                } else {
                    "ROCR_VISIBLE_DEVICES"
                },
                visible,
            );
        }
        Ok(command)
    }
}

impl Worker {
    /// Asks `stopped` about every 50 ms while it waits. After a crash, hang or stop the worker is of no more use.
    pub fn call<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        limit: Duration,
        stopped: &dyn Fn() -> bool,
    ) -> Result<T> {
        let start = Instant::now();
        let mut line = Vec::new();
        self.send(request);
        while !line.ends_with(b"\n") {
            if stopped() {
                return Err(Error::Stopped);
            }
            if start.elapsed() > limit {
                return Err(Error::Hung(limit.as_secs()));
            }
            self.log.drain();
            match self.socket.read_until(b'\n', &mut line) {
                Ok(1..) => {}
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {}
                Ok(0) | Err(_) => return Err(self.cause_of_death()),
            }
        }
        let printed = self.log.take();
        match serde_json::from_slice(&line) {
            // A library's code says little, and its words say the rest.
            Ok(Err(error @ Error::Call { .. })) if !printed.trim().is_empty() => {
                Err(Error::Reported(format!("{error}: {}", diagnosis(&printed))))
            }
            Ok(answer) => answer,
            Err(error) => Err(Error::Crashed(format!("unreadable answer: {error}"))),
        }
    }

    // A worker that cannot be written to is dead or stuck, and reading finds out which.
    fn send(&mut self, message: &impl Serialize) {
        let line = serde_json::to_string(message).unwrap_or_default() + "\n";
        let _ = self.socket.get_mut().write_all(line.as_bytes());
    }

    fn cause_of_death(&mut self) -> Error {
        let status = self
            .child
            .as_mut()
            .and_then(|child| child.wait_timeout(EXIT_PATIENCE).ok()?);
        let printed = self.log.take();
        let last_words = diagnosis(&printed);
        let ending = status.map_or("the worker stopped answering".into(), |status| {
            status.to_string()
        });
        let text = if last_words.is_empty() {
            ending
        } else {
            format!("{ending}: {last_words}")
        };
        // No library raises SIGKILL. The kernel does, when memory runs out.
        let killed = status.and_then(|status| status.signal()) == Some(Signal::KILL.as_raw());
        if killed || speaks_of_exhaustion(&printed) {
            Error::Exhausted(text)
        } else {
            Error::Crashed(text)
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            // A process stuck in the kernel driver ignores the signal, perhaps for ever.
            let _ = thread::Builder::new().spawn(move || child.wait());
        }
    }
}
