//! The API server: reviews and the contract's status come in, and the contract's spec and the history go out.

mod no_gpu;
mod publish;

use std::sync::Arc;

use kube::{Api, Client, ResourceExt, core::DeserializeGuard, runtime::watcher};
use rocm_agent_core::{
    ContractStatus, ContractView, Core, Event, ProbeEnd, ToolchainImage, Watched,
};
use rocm_contract::{cordon, history::History, node::NodeReport};
use rocm_crds::{ACKNOWLEDGE_ANNOTATION, Assignment, RETEST_ANNOTATION, RocmContract, RocmHistory};
use rocm_daemon::{
    NO_GPU_LABEL,
    reviews::{ReviewUpdate, follow_reviews},
    watch::{Change, follow},
};
use tokio::sync::watch;

use self::publish::Stored;
pub use self::publish::{Publisher, owners};
use crate::{agent::Agent, records};

/// Follows the reviews and keeps the contract and the history, for ever.
pub async fn serve(agent: Arc<Agent>, publisher: Arc<Publisher>, client: Client, node: String) {
    let stored = watch::Sender::new(Stored::Unknown);
    let no_gpu_label = watch::Sender::new(None);
    let stored_history = watch::Sender::new(Stored::Unknown);
    let (history, history_publisher) = (watch::Sender::default(), Publisher::default());
    let reviews = follow_reviews(client.clone(), |update| {
        agent.send(match update {
            ReviewUpdate::Changed(all) => Event::Reviews(all.by_name.values().cloned().collect()),
            ReviewUpdate::Failed(error) => Event::Watch(Watched::Reviews, Err(error.to_string())),
            ReviewUpdate::Recovered => Event::Watch(Watched::Reviews, Ok(())),
        });
    });
    let is_read = |stored: &Stored<History>| !matches!(stored, Stored::Unknown);
    let contract = async {
        // People's requests name GPUs, which mean nothing before the first scan.
        let _ = agent.reports().wait_for(Option::is_some).await;
        // Reading the contract lets GPUs open, and only the history may still know of a cordon.
        if agent.inspect(Core::has_lost_state) {
            let _ = stored_history.subscribe().wait_for(is_read).await;
        }
        follow_contract(&agent, client.clone(), &node, &stored, &no_gpu_label).await;
    };
    let histories = async {
        let _ = stored_history.subscribe().wait_for(is_read).await;
        let publishing = async {
            // A node that has never had a GPU has no history to keep.
            let has_any = |latest: &Option<Arc<History>>| {
                latest
                    .as_deref()
                    .is_some_and(|latest| *latest != History::default())
            };
            let _ = history.subscribe().wait_for(has_any).await;
            let (wanted, found) = (history.subscribe(), stored_history.subscribe());
            history_publisher.run(&client, &node, wanted, found).await;
        };
        tokio::join!(records::attach_to_histories(&agent, &history), publishing);
    };
    tokio::select! {
        () = reviews => {}
        () = contract => {}
        () = follow_history(&agent, client.clone(), &node, &stored_history) => {}
        () = histories => {}
        () = no_gpu::keep_label(&agent, client.clone(), &node, no_gpu_label.subscribe()) => {}
        () = publisher.run(&client, &node, agent.reports(), stored.subscribe()) => {}
    }
}

/// The core hears of the contract before the publisher does, so that nothing is overwritten before it is recalled.
async fn follow_contract(
    agent: &Agent,
    client: Client,
    node: &str,
    stored: &watch::Sender<Stored<NodeReport>>,
    no_gpu_label: &watch::Sender<Option<String>>,
) {
    let contracts = Api::<DeserializeGuard<RocmContract>>::all(client);
    follow(contracts, only(node), |change| {
        let (view, found) = match change {
            Change::Applied(_, DeserializeGuard(Ok(contract))) => {
                no_gpu_label.send_replace(contract.labels().get(NO_GPU_LABEL).cloned());
                let generation = contract.metadata.generation;
                let spec = Some(Arc::new(contract.spec.report.clone()));
                (
                    Some(Box::new(view(contract))),
                    Stored::Present { generation, spec },
                )
            }
            Change::Applied(_, DeserializeGuard(Err(invalid))) => {
                let generation = invalid.metadata.generation;
                (
                    None,
                    Stored::Present {
                        generation,
                        spec: None,
                    },
                )
            }
            Change::Deleted(_) => {
                no_gpu_label.send_replace(None);
                (None, Stored::Absent)
            }
            Change::Synced if matches!(*stored.borrow(), Stored::Unknown) => (None, Stored::Absent),
            Change::Synced | Change::Listing => return,
            Change::Failed(error) => {
                return agent.send(Event::Watch(Watched::Contract, Err(error.to_string())));
            }
            Change::Recovered => return agent.send(Event::Watch(Watched::Contract, Ok(()))),
        };
        agent.send(Event::Contract(view));
        stored.send_replace(found);
    })
    .await;
}

fn only(node: &str) -> watcher::Config {
    watcher::Config::default().fields(&format!("metadata.name={node}"))
}

async fn follow_history(
    agent: &Agent,
    client: Client,
    node: &str,
    stored: &watch::Sender<Stored<History>>,
) {
    let _ = agent.reports().wait_for(Option::is_some).await;
    let histories = Api::<DeserializeGuard<RocmHistory>>::all(client);
    follow(histories, only(node), |change| {
        let is_first = matches!(*stored.borrow(), Stored::Unknown);
        let found = match change {
            Change::Applied(_, resource) => {
                let generation = kube::Resource::meta(&resource).generation;
                let spec = resource.0.ok().map(|resource| resource.spec.history);
                if let Some(published) = spec.as_ref().filter(|_| is_first) {
                    agent.send(Event::History(Box::new(published.clone())));
                }
                let spec = spec.map(Arc::new);
                Stored::Present { generation, spec }
            }
            Change::Deleted(_) => Stored::Absent,
            Change::Synced if is_first => Stored::Absent,
            Change::Synced | Change::Listing | Change::Failed(_) | Change::Recovered => return,
        };
        stored.send_replace(found);
    })
    .await;
}

fn view(contract: RocmContract) -> ContractView {
    let mut annotations = contract.metadata.annotations.unwrap_or_default();
    let image = |assignment: Assignment| ToolchainImage {
        name: assignment.name,
        revision: assignment.revision,
        default: assignment.default,
        standby: assignment.standby,
    };
    let status = contract.status.map(|status| ContractStatus {
        images: status.toolchains.into_iter().map(image).collect(),
        accepted: status.accepted,
        platform_label: status.platform_label,
        held_label_misleads: status.held_label_misleads,
        cordoned: status.cordoned,
        new_cases: status.new_cases,
        probe: status.probe.map(|outcome| {
            let end = ProbeEnd {
                failure: outcome.failure,
                image_digest: outcome.image_digest,
            };
            (outcome.id, end)
        }),
    });
    ContractView {
        spec: contract.spec.report,
        status,
        retest: annotations.remove(RETEST_ANNOTATION),
        acknowledgement: annotations.remove(ACKNOWLEDGE_ANNOTATION),
        cordon_orders: annotations
            .into_iter()
            .filter_map(|(key, order)| Some((cordon::address_in(&key)?, order)))
            .collect(),
    }
}
