//! The problems in the GPUs' counters and links, by the rules that the agent goes by.

use rocm_contract::{
    node::Problem,
    vitals::{Trends, warnings},
};
use rocm_host::PciAddress;

use crate::{node::NodeFacts, tools::Reading};

pub fn of_node(facts: &NodeFacts) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (address, health) in &facts.health {
        let vitals = &health.vitals;
        let mut report = |reason: &str, message: &str| {
            problems.push(Problem::new(reason, format!("{address}: {message}")));
        };
        if let count @ 1.. = vitals.errors.unwrap_or_default().uncorrectable {
            report(
                "GpuUnhealthy",
                &format!("RAS counts {count} uncorrectable errors"),
            );
        }
        if let Some(fault) = vitals.bad_pages.unwrap_or_default().fault() {
            report("GpuUnhealthy", &fault);
        }
        let (trends, most) = (
            Trends::of_one_reading(vitals),
            most_xgmi_peers(facts, *address),
        );
        for warning in warnings(&address.to_string(), vitals, trends, most) {
            report(&warning.reason.to_string(), &warning.message);
        }
    }
    problems
}

/// Among the GPUs of the same model as that at `address`.
fn most_xgmi_peers(facts: &NodeFacts, address: PciAddress) -> u32 {
    let gpus = || facts.node.devices.iter().map(|device| &device.gpu);
    let own = gpus().find(|gpu| gpu.pci_address == address);
    let alike = gpus().filter(|gpu| own.is_some_and(|own| own.device_id == gpu.device_id));
    let peers = alike.filter_map(|gpu| facts.health.get(&gpu.pci_address)?.vitals.xgmi_peers);
    peers.max().unwrap_or(0)
}

pub fn of_tools(readings: &[Reading]) -> Vec<Problem> {
    let mut problems = Vec::new();
    for reading in readings {
        for (at, device) in reading.devices.iter().enumerate() {
            if device.has_too_many_bad_pages == Some(true) {
                let address = device.pci_address();
                let name = address.map_or(format!("device {at}"), |address| address.to_string());
                let tool = reading.tool;
                let message =
                    format!("{name}: {tool} says that its bad pages exceed the threshold");
                problems.push(Problem::new("GpuUnhealthy", message));
            }
        }
    }
    problems
}
