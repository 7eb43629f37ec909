//! What already hands out or uses the cluster's AMD GPUs.

use k8s_openapi::api::apps::v1::DaemonSet;
use kube::{ResourceExt, api::DynamicObject};
use rocm_contract::text::some_of;

use super::{
    Facts, Outcome, Read, Ruling,
    facts::{arguments, pod_spec},
    report::Answer,
};
use crate::output::count;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Program {
    DevicePlugin,
    Labeller,
    DraDriver,
}

/// AMD ships its labeller as a tag of its plugin's image. A mirror changes what comes before `rocm/`, or drops it.
fn program_of(set: &DaemonSet) -> Option<Program> {
    let name = set.name_any();
    let mut images = pod_spec(set)?.containers.iter().flat_map(|one| &one.image);
    images.find_map(|image| {
        let (path, last) = image.rsplit_once('/').unwrap_or(("", image));
        let (repository, tag) = last.split_once([':', '@']).unwrap_or((last, ""));
        let is_amds = path.ends_with("rocm") || name.contains("amd");
        match repository {
            // NVIDIA's images have the same names.
            _ if !is_amds => None,
            "k8s-device-plugin" if tag.starts_with("labeller") => Some(Program::Labeller),
            "k8s-device-plugin" => Some(Program::DevicePlugin),
            "k8s-node-labeller" => Some(Program::Labeller),
            "k8s-gpu-dra-driver" => Some(Program::DraDriver),
            _ => None,
        }
    })
}

fn full_name(object: &impl ResourceExt) -> String {
    format!(
        "{}/{}",
        object.namespace().unwrap_or_default(),
        object.name_any()
    )
}

/// The names of the DaemonSets that run `program` on some node, or may yet.
fn running(facts: &Facts, program: Program) -> Read<Option<String>> {
    let sets = facts.daemon_sets.as_ref()?.iter();
    let names: Vec<String> = sets
        .filter(|set| program_of(set) == Some(program))
        .map(full_name)
        .collect();
    Ok((!names.is_empty()).then(|| some_of(names)))
}

fn absent(what: &str) -> Answer {
    Outcome::Ok.because(format!("No DaemonSet runs AMD's {what}."))
}

pub(super) fn device_plugin(facts: &Facts) -> Ruling {
    let Some(names) = running(facts, Program::DevicePlugin)? else {
        return Ok(absent("device plugin"));
    };
    Ok(Outcome::Failed
        .because(format!("AMD's device plugin runs as {names}. It takes the same socket as the agent, and hands out GPUs that no one has tested."))
        .advise("Remove it as docs/migration.md describes. Running pods keep their GPUs."))
}

pub(super) fn dra_driver(facts: &Facts) -> Ruling {
    let Some(names) = running(facts, Program::DraDriver)? else {
        return Ok(absent("DRA driver"));
    };
    Ok(Outcome::Failed
        .because(format!("AMD's DRA driver runs as {names}. It hands out GPUs that no one has tested, so the agent serves none on its nodes."))
        .advise("Remove it with its DeviceClass. With agent.api=dra, the agent serves the same claims: see docs/dra.md."))
}

/// By default, the chart leaves AMD's labels alone where it finds AMD's GPU operator.
fn writes_amd_labels(facts: &Facts) -> Read<bool> {
    Ok(match facts.operator_spec()? {
        Some(spec) => !arguments(spec).any(|argument| argument == "--no-amd-labels"),
        None => facts.device_configs.as_ref()?.is_empty(),
    })
}

pub(super) fn labeller(facts: &Facts) -> Ruling {
    let Some(names) = running(facts, Program::Labeller)? else {
        return Ok(absent("node labeller"));
    };
    if !writes_amd_labels(facts)? {
        return Ok(Outcome::Ok.because(format!(
            "AMD's node labeller runs as {names}, and the operator leaves its labels alone."
        )));
    }
    // Before an install, the value can still be given.
    let outcome = if facts.is_installed()? {
        Outcome::Failed
    } else {
        Outcome::Warning
    };
    Ok(outcome
        .because(format!(
            "AMD's node labeller runs as {names}, and the operator writes the same labels."
        ))
        .advise("Remove the labeller, or set operator.amdLabels=false."))
}

pub(super) fn gpu_operator(facts: &Facts) -> Ruling {
    let configs = facts.device_configs.as_ref()?;
    if configs.is_empty() {
        return Ok(Outcome::Ok.because("AMD's GPU operator manages no node."));
    }
    let serving: Vec<String> = configs
        .iter()
        .filter(|config| serves_gpus(config))
        .map(full_name)
        .collect();
    if !serving.is_empty() {
        return Ok(Outcome::Failed
            .because(format!("AMD's GPU operator hands out GPUs itself, by the DeviceConfig {}.", some_of(serving)))
            .advise("Set devicePlugin.enableDevicePlugin and draDriver.enable to false there, as docs/migration.md describes."));
    }
    if writes_amd_labels(facts)? {
        return Ok(Outcome::Failed
            .because("Our operator and AMD's both manage the amd.com/gpu labels. A restarting kubelet kills a pod that requires one which has just been removed.")
            .advise("Give Helm --values examples/values-amd-operator.yaml, and keep enableNodeLabeller true in AMD's DeviceConfig."));
    }
    let has_labeller =
        |config: &&DynamicObject| config.data["spec"]["devicePlugin"]["enableNodeLabeller"] == true;
    let unlabelled: Vec<String> = configs
        .iter()
        .filter(|config| !has_labeller(config))
        .map(full_name)
        .collect();
    if !unlabelled.is_empty() {
        return Ok(Outcome::Warning
            .because(format!("AMD's GPU operator removes the amd.com/gpu labels, because its labeller is off in {}.", some_of(unlabelled)))
            .advise("If any pod selects nodes by them, set devicePlugin.enableNodeLabeller to true there."));
    }
    Ok(Outcome::Ok.because("AMD's GPU operator hands out no GPU, and its labels are left to it."))
}

/// The plugin is on unless it is turned off. Releases without that setting always run it.
fn serves_gpus(config: &DynamicObject) -> bool {
    let spec = &config.data["spec"];
    spec["devicePlugin"]["enableDevicePlugin"] != false || spec["draDriver"]["enable"] == true
}

pub(super) fn running_jobs(facts: &Facts) -> Ruling {
    Ok(match facts.gpu_pods.as_ref()? {
        0 => Outcome::Ok.because("No pod asks for an AMD GPU yet."),
        pods => Outcome::Warning
            .because(format!("The cluster has {} with AMD GPUs. Running pods go on, but in enforce mode no new one starts until you have approved its GPUs and its ROCm.", count(*pods, "pod")))
            .advise("Install with mode=audit first, as docs/migration.md describes."),
    })
}
