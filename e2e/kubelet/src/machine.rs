//! A node in a temporary folder, and plugins that run on it.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    time::Instant,
};

use anyhow::{Context, ensure};
use tempfile::TempDir;

use crate::{Kubelet, eventually};

/// Runs in the plugin's own namespaces. The node gets a shell, and a plugin with fixed paths finds only the node's
/// files there. It then waits for a line, so that none of this counts towards the plugin's start.
const ENTER: &str = r#"
    mount --rbind /usr "$0/usr" && mount --bind "$0/sys" /sys && mount --bind "$0/var/lib" /var/lib &&
    echo && read -r _ && exec "$@" >&2
"#;

pub struct Machine(TempDir);

impl Machine {
    /// A node with no driver, no ROCm and no device files.
    pub fn empty() -> io::Result<Self> {
        let machine = Self(TempDir::new()?);
        for folder in ["sys", "usr", "var/lib"] {
            fs::create_dir_all(machine.path(folder))?;
        }
        for link in ["bin", "lib", "lib64"] {
            symlink(format!("usr/{link}"), machine.path(link))?;
        }
        Ok(machine)
    }

    pub fn with(hardware: &rocm_hardware::Node) -> anyhow::Result<Self> {
        let machine = Self::empty()?;
        hardware.write(machine.root())?;
        Ok(machine)
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, on_node: &str) -> PathBuf {
        self.root().join(on_node)
    }

    /// Puts a file on the node at one stroke.
    pub fn write(&self, on_node: &str, text: &str) -> io::Result<()> {
        let (path, staged) = (self.path(on_node), self.path("staged"));
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        fs::write(&staged, text)?;
        fs::rename(staged, path)
    }

    pub fn start_kubelet(&self) -> io::Result<Kubelet> {
        Kubelet::start(&self.path("var/lib/kubelet"))
    }

    /// A command that runs `program` on this node, for [`Plugin::start`].
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new("unshare");
        command
            .args(["--user", "--map-root-user", "--mount", "sh", "-c", ENTER])
            .arg(self.root())
            .arg(program);
        for variable in [
            "CUBECL_ROCM_PATH",
            "ROCM_PATH",
            "HIP_PATH",
            "HSA_OVERRIDE_GFX_VERSION",
            "HSA_XNACK",
        ] {
            command.env_remove(variable);
        }
        command
    }

    /// The same for our agent, which is given the node as its chart gives it, and the stand-in probe.
    pub fn agent(&self, program: &Path) -> Command {
        let mut command = self.command(program);
        command
            .arg("--host-root")
            .arg(self.root())
            .arg("--probe-binary")
            .arg(self.path(crate::stand_in::PROGRAM));
        command
    }
}

/// A running plugin. Dropping it kills it.
pub struct Plugin {
    child: Child,
    log: tempfile::NamedTempFile,
    pub started_at: Instant,
}

impl Plugin {
    /// Starts a command that prints a line when it is prepared and then waits for one, as [`Machine::command`] does.
    pub fn start(command: &mut Command) -> anyhow::Result<Self> {
        let log = tempfile::NamedTempFile::new()?;
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(&log)?)
            .env("NO_COLOR", "1");
        let child = command
            .spawn()
            .with_context(|| format!("starting {command:?}"))?;
        let mut plugin = Self {
            child,
            log,
            started_at: Instant::now(),
        };
        let (mut input, mut output) = plugin
            .child
            .stdin
            .take()
            .zip(plugin.child.stdout.take())
            .context("no pipes")?;
        ensure!(
            output.read(&mut [0])? == 1,
            "entering the node: {}",
            plugin.log()
        );
        plugin.started_at = Instant::now();
        input.write_all(b"\n")?;
        Ok(plugin)
    }

    /// The process's folder under `/proc`.
    pub fn process(&self) -> PathBuf {
        format!("/proc/{}", self.pid()).into()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// Waits for a line of the log that holds `text`.
    pub fn logged(&self, text: &str) -> anyhow::Result<String> {
        let line = || {
            self.log()
                .lines()
                .find(|line| line.contains(text))
                .map(str::to_owned)
        };
        eventually(&format!("{text:?} in the log"), line)
    }

    pub fn wait(&mut self) -> anyhow::Result<ExitStatus> {
        eventually("the plugin to end", || self.child.try_wait().ok()?)
    }

    /// Sends SIGTERM, and waits.
    pub fn stop(mut self) -> anyhow::Result<ExitStatus> {
        Command::new("sh")
            .args(["-c", "kill $0", &self.child.id().to_string()])
            .status()?;
        self.wait()
    }
}

impl Drop for Plugin {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}
