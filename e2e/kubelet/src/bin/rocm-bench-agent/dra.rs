//! The agent as a DRA driver: what Prepare adds to its read of the claim, and what the agent costs at rest.

use std::{
    io::{Read, Write},
    net::TcpStream,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use rocm_contract::dra::DRIVER;
use rocm_device_plugin::wire::dra::Claim;
use rocm_kubelet::{Machine, Plugin, eventually};
use serde_json::{Value, json};

use super::{Options, PARTITIONS, median, start, usage::Usage};

const PREPARES: usize = 41;
/// So that what follows one Prepare is over before the next.
const PAUSE: Duration = Duration::from_millis(100);

/// Returns the rows of a table. The node's partitions have been tested and approved.
pub fn measure(
    options: &Options,
    machine: &Machine,
    hardware: &rocm_hardware::Node,
) -> anyhow::Result<String> {
    let manager = machine.start_dra(hardware)?;
    let mut command = machine.agent(&options.agent);
    command.args(["--node-name", &options.node_name]);
    command.args(["--listen=127.0.0.1:0", "--api=dra"]);
    let (_kubelet, plugin) = start(machine, &mut command)?;
    manager.register()?;
    let slice = eventually("a slice of every partition", || {
        let slice = published_slice().ok()?;
        (slice["spec"]["devices"].as_array()?.len() == PARTITIONS).then_some(slice)
    })
    .with_context(|| plugin.log())?;
    let claim = allocate(machine, &options.node_name, &slice["spec"]["devices"][0])?;

    let (mut reads, mut additions) = (Vec::new(), Vec::new());
    for _ in 0..PREPARES {
        let (read_before, began) = (time_spent_reading(&plugin)?, Instant::now());
        manager.call_prepare(&claim)?;
        let whole = began.elapsed();
        let read = time_spent_reading(&plugin)?.saturating_sub(read_before);
        reads.push(read);
        additions.push(whole.saturating_sub(read));
        manager.unprepare(&claim)?;
        std::thread::sleep(PAUSE);
    }
    let idle = Usage::over(&plugin, Duration::from_secs(options.idle_seconds))?;
    ensure!(published_slice()? == slice, "the slice was written again");

    let [read, added] = [reads, additions].map(|times| median(&times).as_secs_f64() * 1000.0);
    let verdict = |is_met| if is_met { "met" } else { "MISSED" };
    Ok(format!(
        "\n| Under DRA | Ours | Target |\n|---|---|---|\n\
         | Prepare, beyond the {read:.2} ms that its read of the claim takes | {added:.2} ms | 5 ms or less: {} |\n\
         | Idle memory | {:.2} MiB | under 18 MiB: {} |\n\
         | Idle CPU | {:.2} millicores | |\n",
        verdict(added <= 5.0),
        idle.resident_mib,
        verdict(idle.resident_mib < 18.0),
        idle.millicores,
    ))
}

fn published_slice() -> anyhow::Result<Value> {
    let slices = kubectl(&["get", "resourceslices"])?;
    let first = slices["items"].get(0);
    first.cloned().context("there is no ResourceSlice")
}

fn kubectl(arguments: &[&str]) -> anyhow::Result<Value> {
    let mut command = Command::new("kubectl");
    let output = command.args(arguments).arg("--output=json").output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "kubectl: {complaint}");
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// Does the scheduler's work, since the cluster has only an API server.
fn allocate(machine: &Machine, node: &str, device: &Value) -> anyhow::Result<Claim> {
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": DRIVER}});
    let claim = json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim",
        "metadata": {"name": "bench"}, "spec": {"devices": {"requests": [request]}}});
    machine.write("claim.json", &claim.to_string())?;
    let file = format!("--filename={}", machine.path("claim.json").display());
    kubectl(&["create", &file])?;
    let result =
        json!({"request": "gpu", "driver": DRIVER, "pool": node, "device": device["name"]});
    let status = json!({"status": {"allocation": {"devices": {"results": [result]}}}});
    let patch = format!("--patch={status}");
    let claim = kubectl(&[
        "patch",
        &file,
        "--subresource=status",
        "--type=merge",
        &patch,
    ])?;
    let uid = claim["metadata"]["uid"].as_str();
    Ok(Claim {
        namespace: "default".to_owned(),
        uid: uid.context("the claim has no UID")?.to_owned(),
        name: "bench".to_owned(),
    })
}

/// In all, by the agent's metrics.
fn time_spent_reading(plugin: &Plugin) -> anyhow::Result<Duration> {
    let line = plugin.logged("serving metrics on ")?;
    let mut stream = TcpStream::connect(line.rsplit(' ').next().unwrap_or_default())?;
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
    let mut page = String::new();
    stream.read_to_string(&mut page)?;
    let series = r#"rocm_agent_prepare_duration_seconds_sum{part="read"} "#;
    let sum = page.lines().find_map(|line| line.strip_prefix(series));
    Ok(Duration::from_secs_f64(sum.unwrap_or("0").parse()?))
}
