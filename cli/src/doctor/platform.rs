//! The version and the kind of the cluster, and the values that such a cluster needs.

use std::fmt;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::{
    Facts, Outcome, Read, Ruling, Unread,
    nodes::{USUAL_KUBELET_FOLDER, agents_kubelet_folder},
};

const OLDEST: (u32, u32) = (1, 30);
const OLDEST_WITH_DRA: (u32, u32) = (1, 34);

fn major_and_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.trim_start_matches('v').split(['.', '-', '+']);
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

pub(super) fn version(facts: &Facts) -> Ruling {
    let version = &facts.version;
    let Some(numbers) = major_and_minor(version) else {
        return Err(Unread(format!("The version {version:?} cannot be read.")));
    };
    Ok(if numbers < OLDEST {
        Outcome::Failed
            .because(format!(
                "Kubernetes {version} lacks the admission policies that the chart uses."
            ))
            .advise("Upgrade the cluster to 1.30 or later.")
    } else if numbers < OLDEST_WITH_DRA {
        Outcome::Ok.because(format!(
            "Kubernetes {version} is new enough, except for agent.api=dra, which needs 1.34."
        ))
    } else {
        Outcome::Ok.because(format!("Kubernetes {version} is new enough."))
    })
}

#[derive(Clone, Copy)]
enum Kind {
    Gke,
    Eks,
    Aks,
    OpenShift,
    K0s,
    Talos,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gke => "GKE",
            Self::Eks => "EKS",
            Self::Aks => "AKS",
            Self::OpenShift => "OpenShift",
            Self::K0s => "k0s",
            Self::Talos => "Talos",
        })
    }
}

fn kind_of_node(node: &Node) -> Option<Kind> {
    let system = node
        .status
        .as_ref()
        .and_then(|status| status.node_info.as_ref());
    if node.labels().contains_key("kubernetes.azure.com/cluster") {
        Some(Kind::Aks)
    } else if system?.kubelet_version.contains("+k0s") {
        Some(Kind::K0s)
    } else {
        system?.os_image.starts_with("Talos").then_some(Kind::Talos)
    }
}

fn kind_of(facts: &Facts) -> Read<Option<Kind>> {
    for (mark, kind) in [
        ("-gke.", Kind::Gke),
        ("-eks-", Kind::Eks),
        ("+k0s", Kind::K0s),
    ] {
        if facts.version.contains(mark) {
            return Ok(Some(kind));
        }
    }
    if facts.has_api_group("security.openshift.io")? {
        return Ok(Some(Kind::OpenShift));
    }
    Ok(facts.nodes.as_ref()?.iter().find_map(kind_of_node))
}

/// EKS's control plane reaches the pods to which Amazon's own network plugin gives addresses.
fn may_have_overlay(facts: &Facts) -> Read<bool> {
    let sets = facts.daemon_sets.as_ref()?;
    let runs = |name: &str| {
        let mut named = sets.iter().filter(|set| set.name_any() == name);
        named.any(|set| {
            set.status
                .as_ref()
                .is_some_and(|status| status.desired_number_scheduled > 0)
        })
    };
    Ok(!runs("aws-node")
        && ["calico-node", "cilium", "kube-flannel-ds"]
            .into_iter()
            .any(runs))
}

fn uses_host_network(facts: &Facts) -> Read<bool> {
    Ok(facts
        .operator_spec()?
        .is_some_and(|spec| spec.host_network == Some(true)))
}

pub(super) fn platform(facts: &Facts) -> Ruling {
    let Some(kind) = kind_of(facts)? else {
        return Ok(Outcome::Ok
            .because("This is no kind of cluster that is known to need values of its own."));
    };
    Ok(match kind {
        Kind::K0s if agents_kubelet_folder(facts)? == USUAL_KUBELET_FOLDER => Outcome::Warning
            .because("This is k0s, which keeps the kubelet's files in a folder of its own.")
            .advise("Give Helm --values examples/values-k0s.yaml."),
        Kind::Eks if may_have_overlay(facts)? && !uses_host_network(facts)? => Outcome::Warning
            .because("This is EKS without Amazon's network plugin. If its pods are on an overlay network, the API server cannot reach the webhook there.")
            .advise("In that case, give Helm --values examples/values-eks-overlay.yaml."),
        Kind::OpenShift => Outcome::Warning
            .because("This is OpenShift, whose SELinux policy may keep the pods that test GPUs from opening them.")
            .advise("Turn the SELinux boolean container_use_devices on for the GPU nodes."),
        _ => Outcome::Ok.because(format!("This is {kind}, and it needs no further values. docs/platforms.md has notes on it.")),
    })
}

pub(super) fn schedulers(facts: &Facts) -> Ruling {
    let (mut found, mut advice) = (Vec::new(), Vec::new());
    if facts.has_api_group("kueue.x-k8s.io")? {
        found.push("Kueue chooses a job's nodes without knowing where its ROCm is approved, so a job can hold quota and stay pending.");
        advice.push(
            "Give each ResourceFlavor and each job a gfx target, as examples/kueue.yaml does.",
        );
    }
    if facts.has_api_group("karpenter.sh")? {
        found.push("Karpenter keeps a node whose GPUs are never offered, and you pay for it.");
        advice.push(
            "Pin the node image, and approve a new one before you roll it out, as docs/platforms.md describes.",
        );
    }
    if found.is_empty() {
        return Ok(Outcome::Ok.because("Neither Kueue nor Karpenter is installed."));
    }
    Ok(Outcome::Warning
        .because(found.join(" "))
        .advise(advice.join(" ")))
}
