//! `rocminfo`: the HSA runtime's agents.

use rocm_host::pci::hex;

use super::{
    error::{MAX_DEVICES, ParseError},
    facts::DeviceFacts,
    fields::{Fields, key_and_value, normal_form},
    reading::Reading,
    tool::Tool,
};

const FAILURES: [&str; 5] = [
    "is not loaded",
    "not live",
    "unable to open",
    "hsa api call failure",
    "hsa_status_error",
];

pub(super) fn starts(line: &str) -> bool {
    line.starts_with("rock module")
        || line.starts_with("wsl environment detected")
        || line.starts_with("unable to open /dev/kfd")
        || line.starts_with("hsa api call failure")
        || matches!(line, "hsa system attributes" | "hsa agents")
        || agent_number(line).is_some()
}

pub(super) fn ends(line: &str) -> bool {
    line == "*** done ***"
}

pub(super) fn is_failure(line: &str) -> bool {
    FAILURES.iter().any(|words| line.contains(words))
}

fn agent_number(line: &str) -> Option<usize> {
    line.strip_prefix("agent ")?.parse().ok()
}

pub(super) fn parse(lines: &[&str]) -> Result<Reading, ParseError> {
    let cut_off = |sign| ParseError::CutOff {
        tool: Tool::Rocminfo,
        sign,
    };
    let mut reading = Reading::new(Tool::Rocminfo);
    let mut agents: Vec<Fields> = Vec::new();
    let mut in_coarse_pool = false;
    for (position, line) in lines.iter().enumerate() {
        let normal = normal_form(line);
        if is_failure(&normal) {
            // What follows says why, or what to do about it.
            let is_explanation = |line: &&&str| {
                ["group", "order for", "HSA_STATUS"]
                    .iter()
                    .any(|w| line.contains(w))
            };
            let explanation = lines[position + 1..]
                .iter()
                .take(4)
                .take_while(is_explanation);
            let words: Vec<&str> = [line]
                .into_iter()
                .chain(explanation)
                .map(|line| line.trim())
                .collect();
            return Ok(Reading {
                failure: Some(words.join(" ")),
                ..reading
            });
        } else if ends(&normal) {
            reading.devices = agents
                .iter()
                .filter(|agent| is_gpu(agent))
                .map(device)
                .collect();
            return if agents.is_empty() {
                Err(cut_off("it has an end but no agents"))
            } else {
                Ok(reading)
            };
        } else if normal.starts_with("rock module version ") {
            reading.driver_version = line.split_whitespace().nth(3).map(str::to_owned);
        } else if let Some(number) = agent_number(&normal) {
            if number != agents.len() + 1 {
                return Err(cut_off("an agent is missing before one that is there"));
            } else if number > MAX_DEVICES {
                return Err(ParseError::TooMany);
            }
            agents.push(Fields::default());
        } else if let (Some(agent), Some((key, value))) = (agents.last_mut(), key_and_value(line)) {
            match key.as_str() {
                "segment" => in_coarse_pool = normal.contains("coarse grained"),
                "size" if in_coarse_pool => agent.add("coarse pool".to_owned(), value),
                "name" if normal.contains("amdgcn-") => agent.add("isa".to_owned(), &normal),
                _ => agent.add(key, value),
            }
        }
    }
    Err(cut_off("it does not end with \"*** Done ***\""))
}

fn is_gpu(agent: &Fields) -> bool {
    agent
        .text(&["device type"])
        .is_some_and(|kind| kind.eq_ignore_ascii_case("gpu"))
}

fn device(agent: &Fields) -> DeviceFacts {
    let isa = agent.text(&["isa"]).unwrap_or_default();
    let properties = agent.text(&["memory properties"]).unwrap_or_default();
    DeviceFacts {
        tools: vec![Tool::Rocminfo],
        gfx: agent.gfx(&["name"]),
        name: agent.product_name(&["marketing name"]),
        device_id: agent.number(&["chip id"]),
        sramecc: isa
            .split_once(":sramecc")
            .map(|(_, setting)| setting.starts_with('+')),
        compute_units: agent.number(&["compute unit"]),
        wavefront_size: agent.number(&["wavefront size"]),
        vram_bytes: agent
            .number::<u64>(&["coarse pool"])
            .and_then(|kib| kib.checked_mul(1024)),
        says_apu: agent
            .has("memory properties")
            .then(|| properties.to_lowercase().contains("apu")),
        pci_location: agent.number(&["bdfid"]).filter(|&location| location != 0),
        kfd_node: agent.number(&["internal node id", "node"]),
        unique_id: agent
            .text(&["uuid"])
            .and_then(|uuid| hex(uuid.get(4..)?))
            .filter(|&id| id != 0),
        ..DeviceFacts::default()
    }
}
