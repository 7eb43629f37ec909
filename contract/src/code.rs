//! Whether GPU code that was built for some targets can run on a platform, as HIP's loader decides it.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    gfx::{self, TargetId},
    identity::Platform,
    overrides::Overrides,
};

/// The target of SPIR-V, which HIP compiles for whatever GPU it finds.
pub const PORTABLE: &str = "amdgcnspirv";

/// Each generic target, and the processors that load its code.
const GENERICS: &[(&str, &[&str])] = &[
    ("gfx9-generic", &["900", "902", "904", "906", "909", "90c"]),
    ("gfx9-4-generic", &["942", "950"]),
    ("gfx10-1-generic", &["1010", "1011", "1012", "1013"]),
    (
        "gfx10-3-generic",
        &["1030", "1031", "1032", "1033", "1034", "1035", "1036"],
    ),
    (
        "gfx11-generic",
        &[
            "1100", "1101", "1102", "1103", "1150", "1151", "1152", "1153",
        ],
    ),
    ("gfx12-generic", &["1200", "1201"]),
];

/// All of a platform that bears on which code it loads. A fleet has far fewer of these than platforms.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Loader<'a> {
    gfx: &'a str,
    sramecc: Option<bool>,
    is_integrated: bool,
}

impl<'a> Loader<'a> {
    pub fn of(platform: &'a Platform) -> Self {
        let device_id = u16::from_str_radix(platform.device_id.trim_start_matches("0x"), 16).ok();
        Self {
            gfx: &platform.gfx,
            sramecc: platform.sramecc,
            is_integrated: gfx::is_integrated(&platform.gfx, device_id),
        }
    }
}

/// Whether a process with these overrides finds code for the platform among `targets`, such as `gfx90a:xnack-`.
pub fn can_run(targets: &[String], platform: &Platform, overrides: &Overrides) -> bool {
    let loader = Loader::of(platform);
    processors(loader, overrides).iter().all(|processor| {
        let device = device_target(processor, loader, overrides);
        targets.iter().any(|target| {
            target == PORTABLE
                || TargetId::parse(target).is_some_and(|code| common(&code, &device).is_some())
        })
    })
}

/// The targets on which both of two pieces of code can run.
pub fn shared_targets(one: &BTreeSet<String>, other: &BTreeSet<String>) -> BTreeSet<String> {
    if one.contains(PORTABLE) {
        return other.clone();
    }
    if other.contains(PORTABLE) {
        return one.clone();
    }
    let others: Vec<TargetId> = other.iter().filter_map(|id| TargetId::parse(id)).collect();
    let mut shared = BTreeSet::new();
    for target in one.iter().filter_map(|id| TargetId::parse(id)) {
        let in_both = others.iter().filter_map(|other| common(&target, other));
        shared.extend(in_both.map(|target| target.to_string()));
    }
    shared
}

/// The target that holds exactly the devices of both, if there are any.
fn common<'a>(one: &TargetId<'a>, other: &TargetId<'a>) -> Option<TargetId<'a>> {
    let (narrow, wide) = if covers(one.processor, other.processor) {
        (other, one)
    } else if covers(other.processor, one.processor) {
        (one, other)
    } else {
        return None;
    };
    let mut both = TargetId {
        processor: narrow.processor,
        features: wide.features.clone(),
    };
    both.agrees_with(narrow).then(|| {
        both.features.extend(&narrow.features);
        both
    })
}

fn covers(wide: &str, processor: &str) -> bool {
    let number = processor.strip_prefix("gfx").unwrap_or_default();
    wide == processor
        || GENERICS
            .iter()
            .any(|(generic, members)| *generic == wide && members.contains(&number))
}

/// What the runtime may take the GPU for. An override for one of KFD's nodes may or may not be for this GPU.
fn processors(loader: Loader, overrides: &Overrides) -> Vec<String> {
    let for_all = overrides.gfx_version().and_then(overridden);
    let for_nodes = overrides.gfx_versions_of_nodes().filter_map(overridden);
    let usual = for_all.unwrap_or_else(|| loader.gfx.to_owned());
    for_nodes.chain([usual]).collect()
}

/// `gfx90a` for `9.0.10`.
fn overridden(version: &str) -> Option<String> {
    let number = |part: &str| part.parse::<u8>().ok().map(u32::from);
    let parts: Vec<u32> = version
        .trim()
        .split('.')
        .map(number)
        .collect::<Option<_>>()?;
    let [major, minor, stepping] = parts[..] else {
        return None;
    };
    Some(gfx::from_version(major * 10_000 + minor * 100 + stepping))
}

/// Without `HSA_XNACK` the driver's default holds. That is off on a discrete GPU, and not known on an APU.
fn device_target<'a>(processor: &'a str, loader: Loader, overrides: &Overrides) -> TargetId<'a> {
    let xnack = match overrides.xnack().as_deref() {
        Some("1") => Some(true),
        Some("0") => Some(false),
        _ if loader.is_integrated => None,
        _ => Some(false),
    };
    let mut features = BTreeMap::new();
    features.extend(xnack.map(|on| ("xnack", on)));
    features.extend(loader.sramecc.map(|on| ("sramecc", on)));
    TargetId {
        processor,
        features,
    }
}
