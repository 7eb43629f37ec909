//! `rocm-smi`, whose text and JSON have the same keys.

use std::collections::BTreeMap;

use rocm_host::pci;

use super::{
    error::{MAX_DEVICES, ParseError},
    facts::DeviceFacts,
    fields::{Fields, key_and_value, normal_form},
    reading::Reading,
    tool::Tool,
};

pub(super) fn starts(line: &str) -> bool {
    line.contains("rocm system management interface") || line.starts_with("gpu[")
}

pub(super) fn ends(line: &str) -> bool {
    line.contains("end of rocm smi log")
}

pub(super) fn parse(lines: &[&str]) -> Result<Reading, ParseError> {
    let cut_off = |sign| ParseError::CutOff {
        tool: Tool::RocmSmi,
        sign,
    };
    let mut cards: BTreeMap<u32, Fields> = BTreeMap::new();
    let mut system = Fields::default();
    let says = |words: &str| lines.iter().find(|line| normal_form(line).contains(words));
    for (key, value) in lines.iter().filter_map(|line| key_and_value(line)) {
        match key
            .strip_prefix("gpu[")
            .and_then(|rest| rest.strip_suffix(']')?.parse().ok())
        {
            Some(_) if cards.len() > MAX_DEVICES => return Err(ParseError::TooMany),
            Some(index) => {
                let card = cards.entry(index).or_default();
                if let Some((key, value)) = key_and_value(value) {
                    card.add(key, value);
                }
            }
            None => system.add(key, value),
        }
    }
    if cards.is_empty() {
        if let Some(words) = says("no amd gpus").or_else(|| says("error")) {
            return Ok(Reading::failed(Tool::RocmSmi, words.trim()));
        } else if says("concise").is_some() {
            let instead = "rocm-smi --showallinfo --showmeminfo all";
            return Err(ParseError::SummaryTable {
                tool: Tool::RocmSmi,
                instead,
            });
        }
    }
    if !lines.last().is_some_and(|line| ends(&normal_form(line))) {
        return Err(cut_off("it does not end with \"End of ROCm SMI Log\""));
    } else if says("rocm system management interface").is_none() {
        return Err(cut_off(
            "it does not start with \"ROCm System Management Interface\"",
        ));
    }
    Ok(reading(&cards, &system))
}

pub(super) fn reading(cards: &BTreeMap<u32, Fields>, system: &Fields) -> Reading {
    Reading {
        devices: cards
            .iter()
            .map(|(&index, card)| device(index, card))
            .collect(),
        driver_version: system.string(&["driver version"]),
        ..Reading::new(Tool::RocmSmi)
    }
}

fn device(index: u32, card: &Fields) -> DeviceFacts {
    let address = card.address(&["pci bus"]);
    let vram_bytes = card.number(&["vram total memory (b)"]);
    // Versions that print a subsystem ID give the device ID as the model. Older ones give the subsystem's.
    let model = || {
        card.hex(&["card model"])
            .filter(|_| card.has("subsystem id"))
    };
    let series = || {
        let id = card
            .text(&["card series"])
            .filter(|series| series.to_lowercase().starts_with("0x"));
        id.and_then(pci::hex).filter(|&id| id != pci::AMD_VENDOR)
    };
    DeviceFacts {
        tools: vec![Tool::RocmSmi],
        index: Some(index),
        gfx: card.gfx(&["gfx version"]),
        name: card.product_name(&["card series", "device name"]),
        device_id: card
            .hex(&["device id", "gpu id"])
            .or_else(model)
            .or_else(series),
        revision: card.hex(&["device rev"]),
        vram_bytes,
        dedicated_bytes: vram_bytes,
        gtt_bytes: card.number(&["gtt total memory (b)"]),
        pci_domain: address.map(|address| address.domain),
        pci_location: address.map(|address| address.location),
        partition_mode: card
            .partition_mode(&["compute partition"], &["memory partition", "nps mode"]),
        numa_node: card
            .number(&["(topology) numa affinity"])
            .filter(|&node| node != u32::MAX),
        kfd_node: card.number(&["node id"]),
        gpu_id: card.number(&["guid"]),
        unique_id: card.hex(&["unique id"]).filter(|&id| id != 0),
        vbios: card.string(&["vbios version"]),
        ..DeviceFacts::default()
    }
}
