//! Drift in what a node is: its GPUs, their firmware, and its toolchains.

use std::collections::{BTreeMap, BTreeSet};

use super::change::{Change, Changes, DriftReason};
use crate::{
    baseline::{AcceptedDevices, Baseline},
    group_ids,
    identity::{Combination, Field, HOST_TOOLCHAIN, Platform, Toolchain},
    node::{Model, NodeReport},
    review::Standings,
};

type Facts = (Platform, BTreeMap<String, String>);

fn facts(model: &Model) -> Facts {
    let blocks = model
        .firmware
        .iter()
        .map(|(block, version)| (block.clone(), version.to_string()));
    (
        model.platform.clone(),
        blocks
            .chain(model.vbios.clone().map(|vbios| ("vbios".to_owned(), vbios)))
            .collect(),
    )
}

pub(super) fn compare_devices(
    report: &NodeReport,
    accepted: &Baseline,
    standings: &Standings,
    changes: &mut Changes,
) -> Vec<AcceptedDevices> {
    let mut next: BTreeMap<String, Facts> = BTreeMap::new();
    for group in report.eligible() {
        next.extend(group.present().map(|id| (id.clone(), facts(&group.model))));
    }
    let on_node = |id: &String| {
        report
            .devices
            .iter()
            .any(|group| group.present().any(|present| present == id))
    };
    let mut lost = BTreeSet::new();
    for before in &accepted.devices {
        let repartitioned = before
            .ids
            .iter()
            .filter_map(|id| next.get(id))
            .any(|(platform, _)| platform.partition_mode != before.platform.partition_mode);
        for id in &before.ids {
            let change = match next.get(id) {
                Some(now) => device_change(before, now, report, standings),
                // A GPU's first partition keeps its PCI address; the others come and go with the mode.
                None if on_node(id) || (repartitioned && !id.contains(':')) => None,
                None => {
                    lost.insert(id);
                    Some(Change::new(DriftReason::DeviceLost, "present", "gone"))
                }
            };
            if let Some(change) = change {
                changes.push((id.clone(), change));
                next.insert(
                    id.clone(),
                    (before.platform.clone(), before.firmware.clone()),
                );
            }
        }
    }
    let known_unusable = accepted
        .acknowledged
        .iter()
        .flat_map(|last| &last.unusable_cards);
    let accounted_for: BTreeSet<&String> = known_unusable.chain(lost).collect();
    for problem in &report.problems {
        if let Some(card) = &problem.card
            && !accounted_for.contains(card)
        {
            let change = Change::new(DriftReason::DeviceLost, "on the PCI bus", &problem.reason);
            changes.push((card.clone(), change));
        }
    }
    group_ids(next)
        .into_iter()
        .map(|((platform, firmware), ids)| AcceptedDevices {
            ids,
            platform,
            firmware,
        })
        .collect()
}

fn device_change(
    before: &AcceptedDevices,
    (platform, firmware): &Facts,
    report: &NodeReport,
    standings: &Standings,
) -> Option<Change> {
    if *platform != before.platform {
        // Firmware comes with a driver, so approving the one accepts the other.
        let approved = report
            .toolchains
            .iter()
            .any(|named| standings.is_approved(&Combination::new(platform, &named.toolchain)));
        return (!approved).then(|| identity_change(before.platform.fields(), platform.fields()));
    }
    // A version that could not be read this time has not changed.
    let changed = || {
        before.firmware.iter().filter_map(|(block, old)| {
            Some((block, old, firmware.get(block).filter(|new| *new != old)?))
        })
    };
    let (old, new): (Vec<_>, Vec<_>) = changed()
        .map(|(block, old, new)| (format!("{block} {old}"), format!("{block} {new}")))
        .unzip();
    (!old.is_empty())
        .then(|| Change::new(DriftReason::FirmwareChanged, old.join(", "), new.join(", ")))
}

pub(super) fn compare_toolchains(
    report: &NodeReport,
    accepted: &Baseline,
    standings: &Standings,
    changes: &mut Changes,
) -> BTreeMap<String, Toolchain> {
    let mut next: BTreeMap<String, Toolchain> = report
        .toolchains
        .iter()
        .map(|named| (named.name.clone(), named.toolchain.clone()))
        .collect();
    let platforms = report.platforms();
    for (name, before) in &accepted.toolchains {
        let approved = |now| {
            platforms
                .iter()
                .all(|platform| standings.is_approved(&Combination::new(platform, now)))
        };
        let change = match next.get(name) {
            Some(now) if now == before || approved(now) => continue,
            Some(now) => identity_change(before.fields(), now.fields()),
            // Deleting a RocmToolchain is a decision. Losing the node's own install may not be.
            None if name == HOST_TOOLCHAIN => identity_change(before.fields(), Vec::new()),
            None => continue,
        };
        changes.push((format!("toolchain {name}"), change));
        next.insert(name.clone(), before.clone());
    }
    next
}

fn identity_change(before: Vec<Field>, after: Vec<Field>) -> Change {
    let after: BTreeMap<_, _> = after.into_iter().collect();
    let show = |name: &str, value: Option<&String>| {
        format!("{name} {}", value.map_or("none", String::as_str))
    };
    let (old, new): (Vec<_>, Vec<_>) = before
        .into_iter()
        .map(|(name, old)| {
            (
                show(name, old.as_ref()),
                show(name, after.get(name).and_then(Option::as_ref)),
            )
        })
        .filter(|(old, new)| old != new)
        .unzip();
    Change::new(DriftReason::IdentityChanged, old.join(", "), new.join(", "))
}
