//! A card's PCIe link and its errors.

use rocm_contract::vitals::{Aer, PcieLink};

use super::number_of;
use crate::{
    PciAddress,
    files::NodePath,
    pci::{AMD_VENDOR, hex},
};

/// A GPU that is at least this busy has no reason to slow its link down.
const LOAD_PERCENT: u32 = 50;
/// A function with no link of its own reads as 63 or 255 lanes.
const WIDEST: u32 = 32;

/// The PCI devices from a GPU up to the port that its card is plugged into.
pub(super) struct Path<'a> {
    gpu: NodePath<'a>,
    /// Those of the card's own switch, from the GPU outwards. The GPU's link only reaches that switch.
    switch_ports: Vec<NodePath<'a>>,
    slot: Option<NodePath<'a>>,
}

impl<'a> Path<'a> {
    pub fn of(gpu: &NodePath<'a>) -> Self {
        let root = NodePath::root(gpu.files);
        let real = root.resolve(&gpu.path).unwrap_or_else(|| gpu.clone());
        let ancestors = real.path.ancestors().skip(1).map(|path| root.join(path));
        let mut ports = ancestors
            .take_while(|port| port.name().parse::<PciAddress>().is_ok())
            .peekable();
        // AMD's root ports have the vendor ID of its CPUs.
        let is_on_card = |port: &NodePath| {
            port.join("vendor").text().and_then(|id| hex(&id)) == Some(AMD_VENDOR)
        };
        Self {
            gpu: gpu.clone(),
            switch_ports: std::iter::from_fn(|| ports.next_if(is_on_card)).collect(),
            slot: ports.next(),
        }
    }

    /// Newer kernels wake a GPU to answer this.
    pub fn link(&self, narrows_when_idle: bool) -> Option<PcieLink> {
        let edge = self.switch_ports.last().unwrap_or(&self.gpu);
        let lesser = |read: fn(&NodePath, &str) -> Option<u32>, file| {
            let own = read(edge, file)?;
            let of_slot = self.slot.as_ref().and_then(|slot| read(slot, file));
            Some(own.min(of_slot.unwrap_or(own)))
        };
        let (width, speed) = (
            width(edge, "current_link_width")?,
            speed(edge, "current_link_speed")?,
        );
        Some(PcieLink {
            width,
            speed,
            max_width: lesser(self::width, "max_link_width")?,
            max_speed: lesser(self::speed, "max_link_speed")?,
            under_load: self.gpu.join("gpu_busy_percent").number() >= Some(LOAD_PERCENT),
            narrows_when_idle,
        })
    }

    /// The kernel answers from its own memory. Absent where the firmware keeps AER to itself.
    pub fn errors(&self) -> Option<Aer> {
        let total = |kind: &str, key: &str| {
            let devices = self
                .switch_ports
                .iter()
                .chain(&self.slot)
                .chain([&self.gpu]);
            let count = |device: &NodePath| {
                number_of::<u64>(&device.join(format!("aer_dev_{kind}")).text()?, key)
            };
            devices.filter_map(count).reduce(u64::saturating_add)
        };
        let corrected = total("correctable", "TOTAL_ERR_COR");
        let others = [
            total("nonfatal", "TOTAL_ERR_NONFATAL"),
            total("fatal", "TOTAL_ERR_FATAL"),
        ];
        let uncorrected = others.into_iter().flatten().reduce(u64::saturating_add);
        corrected.or(uncorrected).map(|_| Aer {
            corrected: corrected.unwrap_or(0),
            uncorrected: uncorrected.unwrap_or(0),
        })
    }
}

fn width(device: &NodePath, file: &str) -> Option<u32> {
    let lanes = device.join(file).number();
    lanes.filter(|lanes| (1..=WIDEST).contains(lanes))
}

/// In MT/s, from `16.0 GT/s PCIe`, or `8 GT/s` on older kernels.
fn speed(device: &NodePath, file: &str) -> Option<u32> {
    let text = device.join(file).text()?;
    let number = text.split_once(" GT/s")?.0;
    let (whole, tenths) = number.split_once('.').unwrap_or((number, "0"));
    let (whole, tenths): (u8, u8) = (whole.parse().ok()?, tenths.parse().ok()?);
    Some(u32::from(whole) * 1000 + u32::from(tenths) * 100)
}
