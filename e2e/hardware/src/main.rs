//! Writes a simulated node's sysfs tree.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use rocm_hardware::{Node, Partition};

/// Writes a simulated node's files under ROOT, and prints the device nodes that it needs as PATH MAJOR MINOR.
///
/// Run it again on the same ROOT to change the driver or the partition mode of a live node.
#[derive(Parser)]
struct Arguments {
    /// A machine (mi300x, mi210, radeon, mi300x8-cpx, mi210x8), or a gfx target for a node with one such GPU
    #[arg(value_parser = profile)]
    profile: Node,
    root: PathBuf,
    /// The amdgpu module's version, or "in-tree" for the kernel's own driver, which has none
    #[arg(long)]
    driver_version: Option<String>,
    /// The compute partition mode of the boards that have one
    #[arg(long, ignore_case = true)]
    partition: Option<Partition>,
    /// The PCI address of a slot that holds another card of the same model
    #[arg(long, value_name = "ADDRESS")]
    replaced: Option<String>,
}

fn profile(name: &str) -> Result<Node, String> {
    Node::profile(name)
        .ok_or_else(|| format!("the profiles are {}", Node::profile_names().join(", ")))
}

fn run(arguments: Arguments) -> Result<(), Box<dyn std::error::Error>> {
    let mut node = arguments.profile;
    if let Some(version) = arguments.driver_version {
        node.driver_version = (version != "in-tree").then_some(version);
    }
    node.partition = arguments.partition.unwrap_or(node.partition);
    if let Some(address) = arguments.replaced {
        let card = node
            .cards
            .iter_mut()
            .find(|card| card.pci_address() == address);
        card.ok_or("the profile has no card at that address")?
            .unique_id += 1;
    }
    node.write(&arguments.root)?;
    Ok(node
        .device_nodes()
        .iter()
        .try_for_each(|device| writeln!(io::stdout(), "{device}"))?)
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("rocm-hardware: {error}");
            ExitCode::from(2)
        }
    }
}
