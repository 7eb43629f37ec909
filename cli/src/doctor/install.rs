//! Whether an install works: its operator, an agent on each GPU node, and the probes that test GPUs.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use rocm_contract::{node::NodeReport, problems, text::some_of};

use super::{Facts, Install, Outcome, Ruling, Unread, nodes::with_gpus};
use crate::{incident::agents::containers, output::count};

/// The problem that an agent reports while its probes end with no result.
const PROBE_FAILING: &str = "ProbeFailing";

fn describe_pods(facts: &Facts, component: &str) -> String {
    format!(
        "kubectl describe pods -n {} -l app.kubernetes.io/component={component}",
        facts.namespace
    )
}

#[expect(clippy::unnecessary_wraps, reason = "every rule has this signature")]
pub(super) fn operator(facts: &Facts, install: &Install) -> Ruling {
    let Some(operator) = &install.operator else {
        return Ok(Outcome::Failed
            .because("The operator's Deployment is missing.")
            .advise("Upgrade the chart, which creates it again."));
    };
    let wanted = operator
        .spec
        .as_ref()
        .and_then(|spec| spec.replicas)
        .unwrap_or(1);
    let ready = operator
        .status
        .as_ref()
        .and_then(|status| status.ready_replicas)
        .unwrap_or(0);
    let message = format!("The operator has {ready} of {wanted} replicas ready.");
    let outcome = match ready {
        0 => Outcome::Failed,
        _ if ready < wanted => Outcome::Warning,
        _ => return Ok(Outcome::Ok.because(message)),
    };
    Ok(outcome
        .because(message)
        .then(describe_pods(facts, "operator")))
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|one| one.type_ == "Ready" && one.status == "True")
}

/// A node's name with what its agent waits for, such as `ImagePullBackOff`.
fn waiting(node: &str, pod: &Pod) -> String {
    let mut states = containers(pod).flat_map(|container| &container.state);
    match states.find_map(|state| state.waiting.as_ref()?.reason.as_ref()) {
        Some(reason) => format!("{node} ({reason})"),
        None => node.to_owned(),
    }
}

pub(super) fn agents(facts: &Facts, install: &Install) -> Ruling {
    let pods = install.agent_pods.as_ref()?.iter();
    let by_node: BTreeMap<&str, &Pod> = pods
        .filter_map(|pod| Some((pod.spec.as_ref()?.node_name.as_deref()?, pod)))
        .collect();
    let gpu_nodes = with_gpus(facts)?.into_iter().map(ResourceExt::name_any);
    let bare: Vec<String> = gpu_nodes
        .filter(|node| !by_node.contains_key(node.as_str()))
        .collect();
    if !bare.is_empty() {
        return Ok(Outcome::Failed
            .because(format!("No agent runs on these GPU nodes, so no pod gets their GPUs: {}.", some_of(bare)))
            .advise("See that agent.nodeSelector, agent.affinity and agent.tolerations take them in, that they lack the label rocmcontract.io/no-gpu, and that the agent's pods can be created.")
            .then(format!("kubectl events -n {} --for daemonset/rocm-contract-agent", facts.namespace)));
    }
    let unready = by_node.iter().filter(|(_, pod)| !is_ready(pod));
    let unready: Vec<String> = unready.map(|(node, pod)| waiting(node, pod)).collect();
    if !unready.is_empty() {
        return Ok(Outcome::Failed
            .because(format!("The agent is not ready on {}.", some_of(unready)))
            .then(describe_pods(facts, "agent")));
    }
    if by_node.is_empty() {
        return Ok(Outcome::Warning
            .because("No agent runs on any node.")
            .then(format!("kubectl get daemonsets -n {}", facts.namespace)));
    }
    Ok(Outcome::Ok.because(format!(
        "The agent is ready on {}.",
        count(by_node.len(), "node")
    )))
}

/// Why a node's probes learn nothing.
fn probe_trouble(report: &NodeReport) -> Option<&String> {
    let failing = report
        .problems
        .iter()
        .find(|one| one.reason == PROBE_FAILING);
    let inconclusive = report.inconclusive.first().map(|one| &one.reason);
    failing.map(|one| &one.message).or(inconclusive)
}

pub(super) fn probes(_: &Facts, install: &Install) -> Ruling {
    let contracts = install.cluster.as_ref()?.nodes.iter();
    let reports: BTreeMap<&String, &NodeReport> = contracts
        .map(|(name, contract)| (name, &contract.report))
        .filter(|(_, report)| report.gpu_count() > 0)
        .collect();
    let mut troubled = reports
        .iter()
        .filter_map(|(name, report)| Some((*name, probe_trouble(report)?)));
    if let Some((node, why)) = troubled.next() {
        let others = troubled.map(|(name, _)| name);
        let nodes = some_of([node].into_iter().chain(others));
        return Ok(Outcome::Failed
            .because(format!(
                "Tests of GPUs end with no result on {nodes}. On {node}: {why}"
            ))
            .then(format!("kubectl rocm explain node/{node}")));
    }
    let toolchains = install.toolchains.as_ref()?;
    for toolchain in toolchains {
        if let Some(problem) = toolchain
            .status
            .as_ref()
            .and_then(|status| status.problem.as_ref())
        {
            return Ok(Outcome::Failed
                .because(format!(
                    "GPUs cannot be tested in the image {}: {problem}",
                    toolchain.spec.image
                ))
                .then(format!(
                    "kubectl describe rocmtoolchain {}",
                    toolchain.name_any()
                )));
        }
    }
    let untested = reports
        .iter()
        .filter(|(_, report)| report.evidence.is_empty());
    let untested: Vec<(&String, &NodeReport)> =
        untested.map(|(name, report)| (*name, *report)).collect();
    let without_rocm = untested
        .iter()
        .filter(|(_, report)| report.toolchains.is_empty());
    let without_rocm: Vec<&String> = without_rocm.map(|(name, _)| *name).collect();
    if toolchains.is_empty() && !without_rocm.is_empty() {
        return Ok(Outcome::Failed
            .because(format!(
                "There is no ROCm to test GPUs with on {}, and no toolchain image is declared.",
                some_of(without_rocm)
            ))
            .advise("Set defaultToolchain.enabled=true, or declare an image of your own.")
            .then("kubectl rocm image IMAGE --declare NAME"));
    }
    if let Some((node, _)) = untested.first() {
        let nodes = some_of(untested.iter().map(|(name, _)| name));
        return Ok(Outcome::Unchecked
            .because(format!("No test has finished yet on {nodes}."))
            .advise("A node must first pull the toolchain's image, and a GPU is tested only while it is idle. Try again later.")
            .then(format!("kubectl rocm explain node/{node}")));
    }
    if reports.is_empty() {
        return Err(Unread(
            "No agent has reported a GPU yet, so no test has run.".to_owned(),
        ));
    }
    Ok(Outcome::Ok.because(format!(
        "Tests of GPUs have run on {}.",
        count(reports.len(), "node")
    )))
}

pub(super) fn node_problems(_: &Facts, install: &Install) -> Ruling {
    let cluster = install.cluster.as_ref()?;
    let mut found = BTreeSet::new();
    for (node, contract) in &cluster.nodes {
        let problems =
            problems::alerting(&contract.report).filter(|one| one.reason != PROBE_FAILING);
        found.extend(problems.map(|problem| (node, &problem.reason)));
    }
    if let Some((node, _)) = found.first() {
        let listed = some_of(
            found
                .iter()
                .map(|(node, reason)| format!("{reason} on {node}")),
        );
        return Ok(Outcome::Failed
            .because(format!("Agents report problems: {listed}."))
            .advise("docs/troubleshooting.md has the steps for each.")
            .then(format!("kubectl rocm explain node/{node}")));
    }
    if let Some((node, why)) = cluster.unreadable_contracts.first_key_value() {
        return Err(Unread(format!(
            "The contract of {node} cannot be read: {why}"
        )));
    }
    Ok(Outcome::Ok.because("No agent reports a problem with its node."))
}
