//! Whether a node would give a pod the GPU and the image that it was judged by.

use rocm_contract::{image::Image, node::NodeReport, text::clip};
use rocm_crds::{demand::MAX_IMAGE_CHARS, pod::SlimPod};

use super::refusal::Refusal;

/// From Kubernetes 1.36 a DRA driver may meet a request for `amd.com/gpu` on a node whose device plugin offers none.
/// That is just where our agent has stood back for it.
pub fn check_driver(pod: &SlimPod, node: &str, report: &NodeReport) -> Result<(), Refusal> {
    let mut problems = report.problems.iter();
    if problems.any(|problem| problem.reason == "OtherDriver")
        && pod.gpu_containers().next().is_some()
    {
        return Err(Refusal::OtherDriver(node.to_owned()));
    }
    Ok(())
}

/// For a node with CRI-O, which looks for a short name in registries of the node's choosing. We take it for Docker Hub's.
pub fn check_names(pod: &SlimPod, node: &str) -> Result<(), Refusal> {
    match pod.gpu_containers().find(|one| is_ambiguous(&one.image)) {
        Some(container) => Err(Refusal::ShortName {
            image: clip(&container.image, MAX_IMAGE_CHARS),
            node: node.to_owned(),
        }),
        None => Ok(()),
    }
}

/// A digest is the same content in any registry.
fn is_ambiguous(name: &str) -> bool {
    let image = Image::parse(name);
    let first_part = name
        .split_once('/')
        .map(|(first, _)| first.to_ascii_lowercase());
    let names_docker_hub = matches!(first_part.as_deref(), Some("docker.io" | "index.docker.io"));
    image.digest.is_none() && image.registry() == "docker.io" && !names_docker_hub
}
