//! Who is told of a faulty GPU: remediation tools, through the Node, and the owners of the pods that ran on it.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Resource, ResourceExt};
use rocm_contract::{
    history::Doubt,
    node::NodeReport,
    text::{clip, some_of},
};
use rocm_crds::{ContractStatus, pod::SlimPod};

use super::status::Notice;

/// As with the node problem detector's conditions, True means trouble.
pub const NODE_CONDITION: &str = "RocmGpuFault";
const MAX_MESSAGE: usize = 300;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeCondition {
    Sound,
    Faulty { reason: Box<str>, message: Box<str> },
}

/// It counts only what is wrong with a card itself. A failure of the combination, or a lack of a review, could have a
/// whole fleet drained. A cordoned GPU is already in a person's hands.
pub fn node_condition(report: &NodeReport) -> NodeCondition {
    let is_in_service = |id: &String| report.cordons.iter().all(|cordon| !cordon.ids.contains(id));
    let faults = || {
        let all = report.faults.iter();
        all.filter(|fault| fault.ids.iter().any(is_in_service))
    };
    let isolated = report.links.iter().flat_map(|links| &links.isolated);
    let cut_off = isolated
        .filter(|id| is_in_service(id))
        .map(|id| format!("{id}: all its links to other GPUs are bad"));
    let causes: Vec<String> = faults()
        .map(|fault| format!("{}: {}", fault.address, fault.cause))
        .chain(cut_off)
        .collect();
    if causes.is_empty() {
        return NodeCondition::Sound;
    }
    let is_of_hardware = faults().any(|fault| fault.failed_toolchain.is_none());
    NodeCondition::Faulty {
        reason: if is_of_hardware {
            "GpuUnhealthy"
        } else {
            "WrongAnswers"
        }
        .into(),
        message: clip(&some_of(causes), MAX_MESSAGE).into(),
    }
}

pub fn doubt_key(doubt: &Doubt) -> String {
    format!("{}@{}", doubt.address, doubt.failed_at)
}

pub fn untold_doubts(report: &NodeReport, before: Option<&ContractStatus>) -> Vec<Doubt> {
    let is_told =
        |doubt: &Doubt| before.is_some_and(|status| status.doubts_told.contains(&doubt_key(doubt)));
    let untold = report.in_doubt.iter().filter(|doubt| !is_told(doubt));
    untold.cloned().collect()
}

/// The Event for a pod in doubt, and what it is about: the pod and its controller.
///
/// None for another pod that has taken its name.
pub fn doubt_notice(
    node: &str,
    doubt: &Doubt,
    pod: &SlimPod,
) -> Option<(Vec<ObjectReference>, Notice)> {
    let is_later = pod
        .creation_timestamp()
        .is_some_and(|created| created.0 > doubt.failed_at);
    if pod.node_name() != Some(node) || is_later {
        return None;
    }
    let controllers = pod
        .owner_references()
        .iter()
        .filter(|owner| owner.controller == Some(true));
    let mut subjects = vec![ObjectReference {
        resource_version: None,
        ..pod.object_ref(&())
    }];
    subjects.extend(controllers.map(|owner| ObjectReference {
        api_version: Some(owner.api_version.clone()),
        kind: Some(owner.kind.clone()),
        namespace: pod.namespace(),
        name: Some(owner.name.clone()),
        uid: Some(owner.uid.clone()),
        ..ObjectReference::default()
    }));
    let message = format!(
        "pod {} ran on GPU {} of node {node}, which was found faulty at {} and had passed no test since; its results may be wrong",
        pod.name_any(),
        doubt.address,
        doubt.failed_at,
    );
    let notice = Notice {
        is_warning: true,
        reason: "ResultsInDoubt".to_owned(),
        message,
    };
    Some((subjects, notice))
}
