//! The resource claims that hold devices on this node, and the names by which claims know them.
//!
//! None is saved. The kubelet keeps its own record of them, which no damage to the agent's state can touch.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use rocm_contract::dra::DRIVER;

use crate::{gpu::Gpu, ledger::ALLOCATION_GRACE, offers::DeviceId};

/// A claim, as far as it concerns this driver.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    /// The kubelet's pod-resources API does not give it.
    pub uid: Option<String>,
    pub devices: BTreeSet<ClaimedDevice>,
    /// As `NAMESPACE/NAME`.
    pub pods: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClaimedDevice {
    pub name: String,
    /// It is had with `adminAccess`, as by a monitor, which keeps it from neither a job nor a probe.
    pub is_admin: bool,
}

/// By `NAMESPACE/NAME`.
pub type Claims = BTreeMap<String, Claim>;

impl Claim {
    /// Those of `gpus` that no other claim may have.
    pub(crate) fn exclusive<'a>(&'a self, gpus: &'a [Gpu]) -> impl Iterator<Item = &'a Gpu> {
        let devices = self.devices.iter().filter(|device| !device.is_admin);
        devices.filter_map(|device| named(gpus, &device.name))
    }
}

/// The mode, such as `cpx_nps4`, of a device that is less than a whole GPU.
pub(crate) fn split_mode(gpu: &Gpu) -> Option<&str> {
    match gpu.model.platform.partition_mode.as_deref() {
        Some(mode) if !mode.starts_with("spx") => Some(mode),
        _ => (gpu.partition > 0).then_some("partition"),
    }
}

/// A DNS label such as `gpu-0000-05-00-0-cpx-nps4-3`. No reboot and no other partitioning gives it to another device.
pub fn device_name(gpu: &Gpu) -> String {
    let name = match split_mode(gpu) {
        Some(mode) => format!("gpu-{}-{mode:.24}-{}", gpu.address, gpu.partition),
        None => format!("gpu-{}", gpu.address),
    };
    let is_foreign = |c: char| !c.is_ascii_lowercase() && !c.is_ascii_digit();
    name.replace(is_foreign, "-")
}

/// Claims that were allocated under AMD's driver know a device as `gpu-CARD-RENDER`.
pub(crate) fn named<'a>(gpus: &'a [Gpu], name: &str) -> Option<&'a Gpu> {
    let mut parts = name.strip_prefix("gpu-")?.split('-');
    let (first, second) = (parts.next()?, parts.next()?);
    if parts.next().is_none() {
        let numbers = (first.parse().ok(), second.parse().ok()?);
        let mut present = gpus.iter().filter(|gpu| !gpu.lost);
        return present.find(|gpu| (gpu.card, gpu.render_minor) == numbers);
    }
    let mut on_bus = gpus
        .iter()
        .filter(|gpu| gpu.address.split(':').nth(1) == Some(second));
    on_bus.find(|gpu| device_name(gpu) == name)
}

/// How the ledger knows a GPU that a claim holds.
pub(crate) fn held_as(gpu: &Gpu) -> DeviceId {
    DeviceId {
        resource: DRIVER.to_owned(),
        id: gpu.id.clone(),
    }
}

/// The claims that have been prepared, and not yet unprepared.
#[derive(Debug, Default)]
pub(crate) struct Prepared {
    pub claims: Claims,
    /// When each was prepared or unprepared, for as long as the kubelet's record may lag behind that.
    changed_at: BTreeMap<String, Duration>,
}

impl Prepared {
    pub fn add(&mut self, name: &str, claim: Claim, now: Duration) {
        self.claims.insert(name.to_owned(), claim);
        self.changed_at.insert(name.to_owned(), now);
    }

    pub fn remove(&mut self, name: &str, uid: &str, now: Duration) {
        let known = self.claims.get(name).and_then(|claim| claim.uid.as_ref());
        if known.is_none_or(|known| known == uid) {
            self.claims.remove(name);
            self.changed_at.insert(name.to_owned(), now);
        }
    }

    /// Takes in the kubelet's record, as it was at `asked_at` or later.
    pub fn follow(&mut self, listed: Claims, is_whole: bool, asked_at: Duration) {
        self.changed_at
            .retain(|_, at| *at + ALLOCATION_GRACE > asked_at);
        let is_recent = |name: &String| self.changed_at.contains_key(name);
        if is_whole {
            self.claims
                .retain(|name, _| listed.contains_key(name) || is_recent(name));
        }
        for (name, mut claim) in listed.into_iter().filter(|(name, _)| !is_recent(name)) {
            if let Some(known) = self.claims.remove(&name) {
                claim.uid = claim.uid.or(known.uid);
                // The kubelet names no pod whose claim only an init container uses.
                if claim.pods.is_empty() {
                    claim.pods = known.pods;
                }
            }
            self.claims.insert(name, claim);
        }
    }
}
