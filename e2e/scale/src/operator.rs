//! The operator under measurement, as a child process.

use std::{
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::Context;
use tokio::process::{Child, Command};

use crate::{api::Api, fleet};

pub const WEBHOOK: &str = "127.0.0.1:8443";
const ADMIN: &str = "127.0.0.1:8080";

pub struct Operator {
    child: Child,
    admin: Api,
    pub started_at: Instant,
    pub ready_at: Instant,
}

impl Operator {
    /// Returns when it is ready. `e2e/bench-scale` has put a certificate in /run/certificate.
    pub async fn start(programs: &Path) -> anyhow::Result<Self> {
        let started_at = Instant::now();
        let child = Command::new(programs.join("rocm-operator"))
            .args([
                "--namespace=default",
                "--log-level=warn",
                "--certificate-dir=/run/certificate",
                "--listen",
                ADMIN,
                "--webhook-listen",
                WEBHOOK,
            ])
            .args(["--toolchain", &fleet::toolchain().to_string()])
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        let admin = Api::local(&format!("http://{ADMIN}"))?;
        admin
            .until_text("/readyz", Duration::from_millis(20), |_| true)
            .await?;
        Ok(Self {
            child,
            admin,
            started_at,
            ready_at: Instant::now(),
        })
    }

    pub async fn until_leading(&self) -> anyhow::Result<()> {
        self.admin
            .until_text("/metrics", Duration::from_secs(1), |metrics| {
                metrics.contains("\nrocm_operator_leader 1")
            })
            .await
    }

    /// How long after it was ready it had written `count` of `object`.
    pub async fn until_written(&self, object: &str, count: usize) -> anyhow::Result<Duration> {
        let series = format!(r#"rocm_operator_writes_total{{object="{object}",result="ok"}} "#);
        let has_count = |metrics: &str| {
            let written = metrics.lines().find_map(|line| line.strip_prefix(&series));
            written.and_then(|written| written.parse().ok()) >= Some(count)
        };
        let pace = Duration::from_millis(100);
        self.admin.until_text("/metrics", pace, has_count).await?;
        Ok(self.ready_at.elapsed())
    }

    pub async fn writes(&self) -> anyhow::Result<u64> {
        let metrics = self.admin.text("/metrics").await?;
        let counts = metrics
            .lines()
            .filter(|line| line.starts_with("rocm_operator_writes_total"));
        counts
            .map(|line| Ok(line.rsplit(' ').next().unwrap_or_default().parse::<u64>()?))
            .sum()
    }

    /// Waits until three seconds pass with no write, and returns the count so far.
    pub async fn until_quiet(&self) -> anyhow::Result<u64> {
        loop {
            let before = self.writes().await?;
            tokio::time::sleep(Duration::from_secs(3)).await;
            if self.writes().await? == before {
                return Ok(before);
            }
        }
    }

    pub fn peak_memory_mib(&self) -> anyhow::Result<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid()?))?;
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .context("no VmHWM")?;
        Ok(peak
            .trim()
            .trim_end_matches(" kB")
            .parse::<u64>()?
            .div_ceil(1024))
    }

    fn pid(&self) -> anyhow::Result<u32> {
        self.child.id().context("the operator has ended")
    }

    /// By SIGTERM, so that it gives up the lease.
    pub async fn stop(mut self) -> anyhow::Result<()> {
        Command::new("kill")
            .arg(self.pid()?.to_string())
            .status()
            .await?;
        anyhow::ensure!(
            self.child.wait().await?.success(),
            "the operator did not stop cleanly"
        );
        Ok(())
    }
}
