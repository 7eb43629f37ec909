//! `status`: reads the whole install.

use anyhow::Result;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};

use crate::{
    api::ApiServer,
    connection::Connection,
    finding::Finding,
    output::Output,
    status::{Component, pending, status, workloads},
};

pub async fn run(connection: &Connection, output: &Output) -> Result<String> {
    let api = ApiServer::connect(connection).await?;
    let labels = |component| {
        format!("app.kubernetes.io/name=rocm-contract,app.kubernetes.io/component={component}")
    };
    let (operator, agent) = (labels("operator"), labels("agent"));
    let (cluster, toolchains, images, pods, operators, agents) = tokio::join!(
        api.cluster(),
        api.toolchains(),
        api.images(),
        api.unfinished_pods(),
        api.list::<Deployment>(&operator),
        api.list::<DaemonSet>(&agent),
    );
    // Someone who may read contracts may not be allowed to see the workloads, and still gets the rest.
    let components = vec![
        Component::of_deployments(operators),
        Component::of_daemon_sets(agents),
    ];
    let (mut cluster, toolchains) = (cluster?, toolchains?);
    if let Ok(agents) = api.our_pods("agent", None).await {
        crate::incident::agents::discount_absent(&mut cluster, &agents);
    }
    let mut found = status(&cluster, &toolchains, components);
    found.findings.extend(match (images, pods) {
        (Ok(images), Ok(pods)) => [pending::waiting, workloads::refused]
            .iter()
            .flat_map(|find| find(&cluster, &toolchains, &images, &pods))
            .collect(),
        (Err(error), _) | (_, Err(error)) => {
            vec![Finding::new("Unknown", error.to_string()).about(["workloads"])]
        }
    });
    output.format.render(&found, || found.to_string())
}
