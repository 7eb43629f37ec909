//! `doctor`: reads what its rules need. A request that fails leaves the others to go on.

use std::{
    fmt::Display,
    io::{self, Write},
};

use anyhow::Result;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use kube::ResourceExt;

use crate::{
    api::ApiServer,
    connection::Connection,
    doctor::{
        Facts, Install, NEEDED_RIGHTS, Read, Right, Trials, Unread, Webhook, examine, is_ours,
        trial_pods, trial_review,
    },
    output::Output,
};

const USUAL_NAMESPACE: &str = "rocm-contract";
const OPERATOR: &str = "app.kubernetes.io/name=rocm-contract,app.kubernetes.io/component=operator";
/// With no label of its own, it has the Pod Security level that a new namespace would get.
const STAND_IN: &str = "default";
const LEVEL_LABEL: &str = "pod-security.kubernetes.io/enforce";

pub async fn run(connection: &Connection, output: &Output) -> Result<String> {
    let api = ApiServer::connect(connection).await?;
    let namespace = connection.named_namespace().unwrap_or(USUAL_NAMESPACE);
    let report = examine(&Box::pin(read_facts(&api, namespace)).await?);
    let text = output.format.render(&report, || report.to_string())?;
    // The exit status stands even if the reader has closed the pipe.
    let written = io::stdout().write_all(text.as_bytes());
    report.conclusion()?;
    written?;
    Ok(String::new())
}

fn unread(error: impl Display) -> Unread {
    Unread(error.to_string())
}

async fn read_facts(api: &ApiServer, intended_namespace: &str) -> Result<Facts> {
    let version = api.version().await?;
    let (api_groups, nodes, daemon_sets, operators) = tokio::join!(
        api.api_groups(),
        api.list(""),
        api.list::<DaemonSet>(""),
        api.list::<Deployment>(OPERATOR),
    );
    let (daemon_sets, operators) = (daemon_sets.map_err(unread), operators.map_err(unread));
    let agent = daemon_sets
        .iter()
        .flatten()
        .find(|set| is_ours(*set, "agent"));
    let operator = operators.iter().flatten().next();
    let installed_in = operator
        .and_then(ResourceExt::namespace)
        .or_else(|| agent?.namespace());

    let install = match (&operators, &installed_in) {
        (Err(why), _) => Err(why.clone()),
        (Ok(_), None) => Ok(None),
        (Ok(_), Some(_)) => Ok(Some(Box::pin(read_install(api, operator)).await)),
    };
    let gpu_pods = match &install {
        Ok(None) => count_gpu_pods(api).await,
        _ => Err(unread("pods are counted only before an install")),
    };
    // Someone who may not list a kind is refused whether or not the cluster has it.
    let device_configs = match &api_groups {
        Ok(groups) if !groups.iter().any(|group| group == "amd.com") => Ok(Vec::new()),
        _ => api.device_configs().await.map_err(unread),
    };
    let namespace = installed_in.unwrap_or_else(|| intended_namespace.to_owned());
    Ok(Facts {
        version,
        api_groups: api_groups.map_err(unread),
        denied_rights: denied_rights(api, &namespace).await,
        nodes: nodes.map_err(unread),
        trials: Box::pin(try_pods(api, &namespace, agent, operator)).await,
        daemon_sets,
        device_configs,
        gpu_pods,
        install,
        namespace,
    })
}

async fn count_gpu_pods(api: &ApiServer) -> Read<usize> {
    let pods = api.unfinished_pods().await.map_err(unread)?;
    Ok(pods
        .iter()
        .filter(|pod| pod.gpu_containers().next().is_some())
        .count())
}

async fn denied_rights(api: &ApiServer, namespace: &str) -> Read<Vec<Right>> {
    let mut denied = Vec::new();
    for right in NEEDED_RIGHTS {
        if !api.has_right(*right, namespace).await.map_err(unread)? {
            denied.push(*right);
        }
    }
    Ok(denied)
}

async fn try_pods(
    api: &ApiServer,
    namespace: &str,
    agent: Option<&DaemonSet>,
    operator: Option<&Deployment>,
) -> Read<Trials> {
    let stand_in = stand_in_for(api, namespace).await?;
    let pods = trial_pods(stand_in.unwrap_or(namespace), agent, operator);
    let [agent, operator] = pods.map_err(unread)?;
    Ok(Trials {
        stand_in: stand_in.map(str::to_owned),
        agent: api.try_pod(&agent).await.map_err(unread)?,
        operator: api.try_pod(&operator).await.map_err(unread)?,
    })
}

/// Not even a dry run can create a pod in a namespace that does not exist.
async fn stand_in_for(api: &ApiServer, namespace: &str) -> Read<Option<&'static str>> {
    if api
        .namespace_named(namespace)
        .await
        .map_err(unread)?
        .is_some()
    {
        return Ok(None);
    }
    match api.namespace_named(STAND_IN).await.map_err(unread)? {
        Some(other) if !other.labels().contains_key(LEVEL_LABEL) => Ok(Some(STAND_IN)),
        _ => Err(unread(format!(
            "The namespace {namespace} does not exist. Create it, and run this again."
        ))),
    }
}

async fn read_install(api: &ApiServer, operator: Option<&Deployment>) -> Install {
    let (agent_pods, cluster, toolchains, webhook) = tokio::join!(
        api.our_pods("agent", None),
        api.cluster(),
        api.toolchains(),
        call_webhook(api),
    );
    Install {
        operator: operator.cloned(),
        agent_pods: agent_pods.map_err(unread),
        cluster: cluster.map_err(unread),
        toolchains: toolchains.map_err(unread),
        webhook,
    }
}

async fn call_webhook(api: &ApiServer) -> Read<Webhook> {
    if !api.has_webhook().await.map_err(unread)? {
        return Ok(Webhook::NotConfigured);
    }
    let review = serde_json::from_value(trial_review()).map_err(unread)?;
    let admitted = api.try_review(&review).await.map_err(unread)?;
    let has_author = admitted.data["spec"]["authorship"]["createdBy"].is_string();
    Ok(if has_author {
        Webhook::Answered
    } else {
        Webhook::Silent
    })
}
