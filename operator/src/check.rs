//! `helm test`: whether the API server reaches the webhook, the agents are ready, and the fleet is in order.

use std::time::Duration;

use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{ConfigMap, Node},
};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, ObjectMeta, PostParams},
};
use rocm_crds::{PortabilityMatrix, RocmContract};
use rocm_daemon::{
    NO_GPU_LABEL,
    call::{CallError, call},
};
use tokio::time::{Instant, sleep};

use crate::{
    options::Options,
    rules::fleet::{self, Trouble},
    webhook::test::{ANSWERED, LABEL},
};

const PAUSE: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_mins(1);
/// A toolchain's image may have to be pulled first. Helm gives up after five minutes.
const PROBE_PATIENCE: Duration = Duration::from_mins(4);

#[derive(Debug, thiserror::Error)]
pub enum CheckError {
    #[error(transparent)]
    Api(#[from] CallError),
    #[error(
        "the API server could not call the webhook; if the operator is ready, let the control plane reach its \
         webhook.port, or set operator.hostNetwork ({0})"
    )]
    WebhookUnreachable(CallError),
    #[error(
        "the API server did not call the webhook; is its MutatingWebhookConfiguration missing?"
    )]
    WebhookNotCalled,
    #[error("{ready} of {wanted} agents are ready; see kubectl describe daemonset {name}")]
    AgentsNotReady {
        ready: i32,
        wanted: i32,
        name: String,
    },
    #[error("no agent has written a contract")]
    NoContract,
    #[error(transparent)]
    Fleet(#[from] Trouble),
}

pub async fn run(client: Client, options: &Options) -> Result<(), CheckError> {
    let started = Instant::now();
    loop {
        let Err(error) = check(&client, options).await else {
            return Ok(());
        };
        let patience = match error {
            CheckError::Fleet(Trouble::NotProbedYet(_)) => PROBE_PATIENCE,
            _ => PATIENCE,
        };
        if started.elapsed() > patience {
            return Err(error);
        }
        tracing::info!("not yet: {error}");
        sleep(PAUSE).await;
    }
}

async fn check(client: &Client, options: &Options) -> Result<(), CheckError> {
    if options.check_webhook {
        check_webhook(client, options).await?;
    }
    let all = ListParams::default();
    let contracts = Api::<RocmContract>::all(client.clone());
    let contracts = call("listing contracts", contracts.list(&all)).await?;
    let matrices = Api::<PortabilityMatrix>::all(client.clone());
    let matrices = call("listing matrices", matrices.list(&all)).await?;
    let counted_nodes = matrices
        .iter()
        .find_map(|matrix| Some(matrix.status.as_ref()?.nodes));
    if contracts.items.is_empty() && !has_node_without_gpus(client).await? {
        return Err(CheckError::NoContract);
    }
    fleet::judge(&contracts.items, counted_nodes)?;
    // Last, since a contract says more of why its agent is not ready. An agent that never started has none.
    check_agents(client, options).await?;
    tracing::info!(contracts = contracts.items.len(), "all is up to date");
    Ok(())
}

/// It goes through the API server, since a firewall may stop that and let pods through.
async fn check_webhook(client: &Client, options: &Options) -> Result<(), CheckError> {
    let question = ConfigMap {
        metadata: ObjectMeta {
            name: Some(format!("{}-webhook-test", options.name)),
            labels: Some([(LABEL.to_owned(), "asked".to_owned())].into()),
            ..ObjectMeta::default()
        },
        ..ConfigMap::default()
    };
    let dry_run = PostParams {
        dry_run: true,
        ..PostParams::default()
    };
    let api = Api::<ConfigMap>::namespaced(client.clone(), &options.namespace);
    match call("creating a ConfigMap", api.create(&dry_run, &question)).await {
        Ok(answer) if answer.labels().get(LABEL).is_some_and(|is| is == ANSWERED) => Ok(()),
        Ok(_) => Err(CheckError::WebhookNotCalled),
        Err(error) if error.code() == Some(500) => Err(CheckError::WebhookUnreachable(error)),
        Err(error) => Err(error.into()),
    }
}

async fn check_agents(client: &Client, options: &Options) -> Result<(), CheckError> {
    let name = format!("{}-agent", options.name);
    let api = Api::<DaemonSet>::namespaced(client.clone(), &options.namespace);
    let agents = call("reading the agents' DaemonSet", api.get(&name)).await?;
    let status = agents.status.unwrap_or_default();
    let (ready, wanted) = (status.number_ready, status.desired_number_scheduled);
    if ready < wanted {
        return Err(CheckError::AgentsNotReady {
            ready,
            wanted,
            name,
        });
    }
    Ok(())
}

/// Then agents have run, and the pools with GPUs may simply be empty.
async fn has_node_without_gpus(client: &Client) -> Result<bool, CallError> {
    let labelled = ListParams::default().labels(NO_GPU_LABEL).limit(1);
    let nodes = Api::<Node>::all(client.clone());
    let found = call("listing nodes", nodes.list_metadata(&labelled)).await?;
    Ok(!found.items.is_empty())
}
