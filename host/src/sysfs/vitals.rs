//! A GPU's links and throttling, read so that one which sleeps is not woken.

use rocm_contract::vitals::Vitals;

use super::{
    folder_of,
    health::{is_asleep, sensors},
    metrics_table::MetricsTable,
    pcie,
};
use crate::{Device, Files};

const INSTINCT_TARGETS: [&str; 4] = ["gfx908", "gfx90a", "gfx94", "gfx95"];

/// All but the RAS counters, the bad pages, the XGMI peers and the resets, which have readers of their own.
pub fn vitals(root: &(impl Files + ?Sized), device: &Device) -> Vitals {
    let Some(folder) = folder_of(&root, device) else {
        return Vitals::default();
    };
    let path = pcie::Path::of(&folder);
    let aer = path.errors();
    // An APU has no link of its own and shares its limits with the CPU. A virtual function sees neither.
    if is_asleep(root, device) || device.integrated || device.gpu.virtual_function {
        return Vitals {
            aer,
            ..Vitals::default()
        };
    }
    let is_instinct = INSTINCT_TARGETS
        .iter()
        .any(|prefix| device.gfx.starts_with(prefix));
    // Some Radeons' firmware always sets a thermal bit, so their temperatures are gone by.
    let table = is_instinct
        .then(|| {
            folder
                .files
                .read_as_hex(&folder.path.join("gpu_metrics"))
                .ok()
        })
        .and_then(|text| hex::decode(text?).ok())
        .map(|bytes| MetricsTable::parse(&bytes))
        .unwrap_or_default();
    let is_at_limit = || Some(sensors(root, device).thermal_margin_millicelsius? <= 0);
    let throttled = match table.throttled_periods {
        Some(_) => None,
        None => table.throttled.or_else(is_at_limit),
    };
    Vitals {
        pcie: path.link(!is_instinct),
        aer,
        xgmi_links: table.xgmi_links,
        throttled,
        throttled_periods: table.throttled_periods,
        ..Vitals::default()
    }
}

/// The driver read it from the board as it loaded. Only server cards have one.
pub fn serial_number(root: &(impl Files + ?Sized), device: &Device) -> Option<String> {
    folder_of(&root, device)?.join("serial_number").text()
}
