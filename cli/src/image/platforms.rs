//! For each platform, the two things that admission asks: whether the image has code for it, and is approved on it.

use std::collections::{BTreeMap, BTreeSet};

use rocm_contract::{
    code::can_run,
    contents::Contents,
    identity::Platform,
    steering::{Catalog, NodeKind},
    toolchains::{Declared, Need, by_content},
};
use rocm_image::Report;
use serde::Serialize;

use super::declare::ARCHIVE_PREFIX;
use crate::cluster::Cluster;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    /// The declared toolchain that loads the same runtime and compiler.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toolchain_name: Option<String>,
    pub platforms: Vec<OnPlatform>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OnPlatform {
    pub platform_id: String,
    pub gfx: String,
    pub nodes: usize,
    pub can_run: bool,
    pub approved: bool,
    /// What would let the image run here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_step: Option<String>,
    /// Files that have no code for this platform, but that a job may never load.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
}

pub fn standing(
    cluster: &Cluster,
    toolchains: Vec<Declared>,
    image: &str,
    report: &Report,
) -> Standing {
    let reports = || cluster.nodes.values().map(|contract| &contract.report);
    let catalog = Catalog::new(toolchains, cluster.standings(), reports());
    let need = by_content(&catalog.toolchains, &report.digest, &Contents::from(report));
    let mut nodes: BTreeMap<&Platform, usize> = BTreeMap::new();
    for platform in reports().flat_map(|node| node.platforms()) {
        *nodes.entry(platform).or_default() += 1;
    }
    let overrides = report.overrides([]);
    let row = |(platform, nodes): (&Platform, usize)| {
        let runs = |targets: &[String]| can_run(targets, platform, &overrides);
        let can_run = report.targets.as_deref().is_none_or(runs);
        let review = missing_review(&catalog, need.as_ref(), platform, image, report);
        let lacking = report
            .binaries
            .iter()
            .filter(|binary| !runs(&binary.targets));
        let (required, optional): (Vec<_>, Vec<_>) = lacking.partition(|binary| binary.required);
        let rebuild = || match required.first() {
            Some(binary) => format!("build {} for {}", binary.path, platform.gfx),
            None => format!("install rocBLAS's data for {}", platform.gfx),
        };
        OnPlatform {
            platform_id: platform.id(),
            gfx: platform.gfx.clone(),
            nodes,
            can_run,
            approved: review.is_none(),
            next_step: if can_run { review } else { Some(rebuild()) },
            gaps: optional.iter().map(|binary| binary.path.clone()).collect(),
        }
    };
    Standing {
        platforms: nodes.into_iter().map(row).collect(),
        toolchain_name: need.as_ref().map(|need| need.name.to_owned()),
    }
}

fn missing_review(
    catalog: &Catalog,
    need: Option<&Need>,
    platform: &Platform,
    image: &str,
    report: &Report,
) -> Option<String> {
    if let Some(need) = need {
        let node = NodeKind {
            platforms: BTreeSet::from([platform.clone()]),
            host: None,
        };
        return catalog.missing_on(&node, &BTreeSet::from([need.clone()]));
    }
    if !report.has_rocm() {
        let mut approved = catalog.standings.approved();
        let is_open = approved.any(|(_, combination, _)| combination.platform == *platform);
        return (!is_open)
            .then(|| "approve any toolchain on it (see kubectl rocm matrix)".to_owned());
    }
    Some(if report.toolchain.is_none() {
        "build the image on a ROCm that states its version".to_owned()
    } else if image.starts_with(ARCHIVE_PREFIX) {
        "push the image, then kubectl rocm image REF --declare NAME".to_owned()
    } else {
        format!("kubectl rocm image {image} --declare NAME")
    })
}
