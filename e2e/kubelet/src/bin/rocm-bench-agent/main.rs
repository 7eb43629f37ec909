//! Measures the agent, and a peer beside it, on 64 generated partitions. `e2e/bench-agent` gives it a cluster.

mod dra;
mod placement;
mod usage;

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
    process::Command,
    time::Duration,
};

use anyhow::{Context, ensure};
use clap::Parser;
use rocm_kubelet::{Kubelet, Machine, Plugin, eventually};

use self::{placement::Answer, usage::Usage};

const RESOURCE: &str = "amd.com/gpu";
const PARTITIONS: usize = 64;
const STARTS: usize = 21;

/// Compares the agent with another device plugin, over the same sysfs and mock kubelet.
#[derive(Parser)]
struct Options {
    /// rocm-device-plugin
    #[arg(long)]
    agent: PathBuf,
    /// A plugin that takes the flags and paths of AMD's
    #[arg(long)]
    peer: Option<PathBuf>,
    /// A Node of the cluster that KUBECONFIG names
    #[arg(long)]
    node_name: String,
    /// How long each plugin is watched at rest
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..))]
    idle_seconds: u64,
}

struct Figures {
    starts: Vec<Duration>,
    answers: Vec<Answer>,
    idle: Usage,
}

fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let hardware = rocm_hardware::Node::profile("mi300x8-cpx").context("no such profile")?;
    let machine = Machine::with(&hardware)?;
    machine.install_rocm(&std::env::current_exe()?.with_file_name("rocm-stand-in-probe"))?;
    let mut commands = vec![machine.agent(&options.agent)];
    commands[0].args(["--node-name", &options.node_name, "--listen=127.0.0.1:0"]);
    commands.extend(options.peer.as_deref().map(|peer| machine.command(peer)));
    let requests = placement::Requests::of(machine.root());

    let mut figures = Vec::new();
    for command in &mut commands {
        let (kubelet, plugin) = start(&machine, command.args(["-logtostderr=true", "-pulse=10"]))?;
        // The agent's memory is taken after a whole life: every partition probed, published and approved.
        if figures.is_empty() {
            approve(&options.node_name).with_context(|| plugin.log())?;
        }
        kubelet
            .wait_for(RESOURCE, |list| list.healthy().len() == PARTITIONS)
            .with_context(|| plugin.log())?;
        let idle = Usage::over(&plugin, Duration::from_secs(options.idle_seconds))?;
        figures.push(Figures {
            starts: Vec::new(),
            answers: requests.put_to(&kubelet)?,
            idle,
        });
        plugin.stop()?;
    }
    // Starts alternate, so that both meet the same load.
    for _ in 0..STARTS {
        for (command, figures) in commands.iter_mut().zip(&mut figures) {
            let (kubelet, plugin) = start(&machine, command)?;
            let list = kubelet.first_list(RESOURCE).with_context(|| plugin.log())?;
            ensure!(
                list.healthy().len() == PARTITIONS,
                "the first list has {} healthy devices",
                list.healthy().len()
            );
            figures.starts.push(list.received_at - plugin.started_at);
        }
    }
    let under_dra = dra::measure(&options, &machine, &hardware)?;
    let load = fs::read_to_string("/proc/loadavg")?;
    let tables = table(&figures[0], figures.get(1), &load) + &under_dra;
    Ok(io::stdout().write_all(tables.as_bytes())?)
}

fn start(machine: &Machine, command: &mut Command) -> anyhow::Result<(Kubelet, Plugin)> {
    Ok((machine.start_kubelet()?, Plugin::start(command)?))
}

fn approve(node: &str) -> anyhow::Result<()> {
    let mut approve = Command::new("kubectl-rocm");
    approve.args(["approve", &format!("node/{node}"), "--reason", "benchmark"]);
    eventually("evidence to approve", || {
        approve.output().ok()?.status.success().then_some(())
    })
}

fn median(times: &[Duration]) -> Duration {
    let mut times = times.to_vec();
    times.sort();
    times[times.len() / 2]
}

fn table(ours: &Figures, peer: Option<&Figures>, load: &str) -> String {
    let milliseconds = |time: Duration| time.as_secs_f64() * 1000.0;
    let start = |of: &Figures| milliseconds(median(&of.starts));
    let slowest = |of: &Figures| {
        milliseconds(
            of.answers
                .iter()
                .map(|answer| answer.time)
                .max()
                .unwrap_or_default(),
        )
    };
    let row = |name: &str,
               unit: &str,
               read: &dyn Fn(&Figures) -> f64,
               target: &str,
               is_met: Option<bool>| {
        let beside = |peer| format!("{:.2} {unit} | {:.4}", read(peer), read(ours) / read(peer));
        let verdict = is_met.map_or(
            "needs a peer",
            |is_met| if is_met { "met" } else { "MISSED" },
        );
        let beside = peer.map_or("| ".to_owned(), beside);
        format!(
            "| {name} | {:.2} {unit} | {beside} | {target}: {verdict} |",
            read(ours)
        )
    };
    let quarter = peer.map(|peer| start(ours) <= start(peer) / 4.0);
    let mut lines = vec![
        "| On 64 partitions | Ours | Peer | Ratio | Target |\n|---|---|---|---|---|".to_owned(),
        row(
            "Start to first device list",
            "ms",
            &start,
            "a quarter or less",
            quarter,
        ),
        row(
            "Slowest preferred allocation",
            "ms",
            &slowest,
            "under 1 ms",
            Some(slowest(ours) < 1.0),
        ),
        row(
            "Idle memory",
            "MiB",
            &|of| of.idle.resident_mib,
            "15 MiB or less",
            Some(ours.idle.resident_mib <= 15.0),
        ),
        row(
            "Idle CPU",
            "millicores",
            &|of| of.idle.millicores,
            "twice the peer's or less",
            peer.map(|peer| ours.idle.millicores <= 2.0 * peer.idle.millicores),
        ),
        String::new(),
    ];
    if let Some(peer) = peer {
        let pairs = || ours.answers.iter().zip(&peer.answers);
        let worse = pairs().filter(|(ours, peer)| ours.cost > peer.cost).count();
        let better = pairs().filter(|(ours, peer)| ours.cost < peer.cost).count();
        lines.push(format!(
            "By AMD's weights, {worse} of our {} sets are worse and {better} better.",
            pairs().count()
        ));
    }
    let slowest_call = ours
        .answers
        .iter()
        .map(|answer| answer.slowest_call)
        .max()
        .unwrap_or_default();
    lines.push(format!(
        "Times are medians. Our slowest single call took {:.2} ms.",
        milliseconds(slowest_call)
    ));
    lines.push(format!(
        "Load average at the end: {}\n",
        load.split(' ').take(3).collect::<Vec<_>>().join(" ")
    ));
    lines.join("\n")
}
