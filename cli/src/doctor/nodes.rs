//! What the API server tells of nodes: which have AMD GPUs, and where their kubelets keep their files.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Node, PodSpec};
use kube::ResourceExt;
use rocm_contract::text::some_of;
use rocm_crds::pod::is_gpu_resource;

use super::{Facts, Outcome, Read, Ruling, facts::pod_spec};
use crate::output::count;

pub(super) const USUAL_KUBELET_FOLDER: &str = "/var/lib/kubelet";
const NFD: &str = "feature.node.kubernetes.io/";
/// By the rule that AMD ships, or by AMD's vendor ID under the PCI class of a display controller or an accelerator.
const NFD_FEATURES: [&str; 5] = [
    "amd-gpu",
    "amd-vgpu",
    "pci-0300_1002.present",
    "pci-0380_1002.present",
    "pci-1200_1002.present",
];

fn has_gpu(node: &Node) -> bool {
    let is_of_gpu = |key: &String| {
        let feature = key.strip_prefix(NFD);
        feature.is_some_and(|feature| NFD_FEATURES.contains(&feature))
            || ["rocmcontract.io/gfx", "amd.com/gpu.device-id"]
                .iter()
                .any(|start| key.starts_with(start))
    };
    let mut capacity = node
        .status
        .iter()
        .flat_map(|status| status.capacity.iter().flatten());
    node.labels().keys().any(is_of_gpu)
        || capacity.any(|(name, number)| is_gpu_resource(name) && number.0 != "0")
}

/// The nodes that are known to have an AMD GPU.
pub(super) fn with_gpus(facts: &Facts) -> Read<Vec<&Node>> {
    Ok(facts
        .nodes
        .as_ref()?
        .iter()
        .filter(|node| has_gpu(node))
        .collect())
}

fn can_run_agent(node: &Node) -> bool {
    let has = |key: &str, value: &str| node.labels().get(key).is_some_and(|found| found == value);
    has("kubernetes.io/os", "linux") && has("kubernetes.io/arch", "amd64")
}

pub(super) fn gpu_nodes(facts: &Facts) -> Ruling {
    let nodes = with_gpus(facts)?;
    let unfit = nodes.iter().filter(|node| !can_run_agent(node));
    let unfit: Vec<String> = unfit.map(|node| node.name_any()).collect();
    if !unfit.is_empty() {
        return Ok(Outcome::Failed.because(format!(
            "The agent needs Linux on amd64, which these GPU nodes lack: {}.",
            some_of(unfit)
        )));
    }
    if !nodes.is_empty() {
        return Ok(Outcome::Ok.because(format!(
            "AMD GPUs are known on {}.",
            count(nodes.len(), "node")
        )));
    }
    Ok(Outcome::Warning
        .because("No node has a label or a resource that shows an AMD GPU.")
        .advise("The agent finds GPUs by itself, so this is usual before it has run. Each GPU node needs the amdgpu driver."))
}

/// CSI drivers and exporters mount these folders, which move with the kubelet's `--root-dir`.
fn kubelet_folders(spec: &PodSpec) -> impl Iterator<Item = &str> {
    let volumes = spec.volumes.iter().flatten();
    volumes.filter_map(|volume| {
        let (parent, last) = volume
            .host_path
            .as_ref()?
            .path
            .trim_end_matches('/')
            .rsplit_once('/')?;
        matches!(last, "pod-resources" | "plugins_registry").then_some(parent)
    })
}

/// The one that the agent has, or would have by default.
pub(super) fn agents_kubelet_folder(facts: &Facts) -> Read<&str> {
    let installed = facts
        .agent_spec()?
        .and_then(|spec| kubelet_folders(spec).next());
    Ok(installed.unwrap_or(USUAL_KUBELET_FOLDER))
}

pub(super) fn kubelet_folder(facts: &Facts) -> Ruling {
    let ours = agents_kubelet_folder(facts)?;
    let specs = facts.daemon_sets.as_ref()?.iter().filter_map(pod_spec);
    let others: BTreeSet<&str> = specs
        .flat_map(kubelet_folders)
        .filter(|folder| *folder != ours)
        .collect();
    if others.is_empty() {
        return Ok(Outcome::Ok.because(format!(
            "No DaemonSet looks for the kubelet's files elsewhere than in {ours}."
        )));
    }
    Ok(Outcome::Warning
        .because(format!(
            "The agent looks for the kubelet's files in {ours}, and other DaemonSets in {}.",
            some_of(others)
        ))
        .advise("Set agent.kubeletPath to the --root-dir of the GPU nodes' kubelets."))
}

pub(super) fn container_runtime(facts: &Facts) -> Ruling {
    let has_cri_o = |node: &&Node| {
        let mut system = node.status.iter().flat_map(|status| &status.node_info);
        system.any(|system| system.container_runtime_version.starts_with("cri-o:"))
    };
    let nodes = facts.nodes.as_ref()?.iter().filter(has_cri_o).count();
    if nodes == 0 {
        return Ok(Outcome::Ok.because("No node runs CRI-O, which would need full image names."));
    }
    Ok(Outcome::Warning
        .because(format!("CRI-O runs on {}. It may not take a short image name to mean Docker Hub, as the operator does.", count(nodes, "node")))
        .advise("Write images' names in full, such as docker.io/rocm/pytorch, in GPU pods and in toolchains."))
}
