//! The few fields of `gpu_metrics` that tell of heat and of XGMI links. The offsets are those of the kernel's
//! `gpu_metrics_v1_N`, and a field that the firmware does not fill is all ones.

use rocm_contract::vitals::XgmiLinks;

/// In `indep_throttle_status`. The bits below are limits of power and current, which a busy GPU is meant to reach.
const THERMAL_BITS: u64 = 0xffff << 32;
const XGMI_PORTS: usize = 8;

#[derive(Debug, Default)]
pub(super) struct MetricsTable {
    pub throttled: Option<bool>,
    pub throttled_periods: Option<u64>,
    pub xgmi_links: Option<XgmiLinks>,
}

impl MetricsTable {
    /// A revision that is not known gives nothing.
    pub fn parse(bytes: &[u8]) -> Self {
        match bytes.get(2..4) {
            Some([1, 3]) => Self {
                throttled: field(bytes, 112, 8).map(|status| status & THERMAL_BITS != 0),
                ..Self::default()
            },
            Some([1, 6]) => Self {
                throttled_periods: thermal_residency(bytes, 36),
                ..Self::default()
            },
            Some([1, 7 | 8]) => Self {
                throttled: None,
                throttled_periods: thermal_residency(bytes, 44),
                xgmi_links: xgmi_links(bytes, 264),
            },
            _ => Self::default(),
        }
    }
}

fn field(bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    let field = bytes.get(offset..offset + size)?;
    let value = field
        .iter()
        .rfold(0, |value, byte| value << 8 | u64::from(*byte));
    field.iter().any(|byte| *byte != 0xff).then_some(value)
}

/// Five counters begin at `offset`: PROCHOT, power, and the heat of the socket, the regulators and the HBM.
fn thermal_residency(bytes: &[u8], offset: usize) -> Option<u64> {
    let counters = [0, 2, 3, 4].map(|at| field(bytes, offset + 4 * at, 4));
    counters.into_iter().flatten().reduce(u64::saturating_add)
}

fn xgmi_links(bytes: &[u8], offset: usize) -> Option<XgmiLinks> {
    let mut links = XgmiLinks::default();
    for port in 0..XGMI_PORTS {
        match field(bytes, offset + 2 * port, 2) {
            Some(0) => links.down += 1,
            Some(1) => links.up += 1,
            _ => {}
        }
    }
    (links != XgmiLinks::default()).then_some(links)
}
