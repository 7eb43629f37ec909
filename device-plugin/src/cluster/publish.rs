//! Writing the spec of this node's contract, or of its history, whenever it differs from what the core has published.

use std::{
    fmt::Debug,
    sync::{Arc, Mutex},
    time::Duration,
};

use k8s_openapi::{api::core::v1::Node, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{
    Api, Client, Resource,
    api::{Patch, PatchParams, PostParams},
    core::DeserializeGuard,
};
use rocm_contract::{history::History, node::NodeReport, problems};
use rocm_crds::{ContractSpec, HistorySpec, RocmContract, RocmHistory};
use rocm_daemon::{
    call::{CallError, add, call},
    lock,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::agent::Latest;

/// Changes that come close together go out in one write.
const SETTLE: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(3);
/// The operator deletes the contract of a node that has no GPU, and the agent's pod goes soon after.
const LEAVING_TIME: Duration = Duration::from_mins(5);
pub(super) const MANAGER: &str = "rocm-device-plugin";

/// The spec of a resource that is named after this node.
pub trait Spec: PartialEq + Serialize {
    type Resource: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned;

    fn resource(&self, name: &str) -> Self::Resource;

    /// Whether the resource is to go with its Node. None if that never changes, and it is.
    fn is_owned(&self) -> Option<bool> {
        None
    }

    /// Whether it is one that the operator deletes.
    fn is_needless(&self) -> bool {
        false
    }
}

impl Spec for NodeReport {
    type Resource = RocmContract;

    fn resource(&self, name: &str) -> RocmContract {
        let report = self.clone();
        RocmContract::new(name, ContractSpec { report })
    }

    fn is_needless(&self) -> bool {
        self.devices.is_empty() && problems::of_gpus(self).next().is_none()
    }
}

impl Spec for History {
    type Resource = RocmHistory;

    fn resource(&self, name: &str) -> RocmHistory {
        let history = self.clone();
        RocmHistory::new(name, HistorySpec { history })
    }

    /// A node that is reinstalled loses its Node and its state together, and must still find its cordons.
    fn is_owned(&self) -> Option<bool> {
        Some(self.cordons.is_empty())
    }
}

/// The resource as the API server has it.
pub enum Stored<T> {
    Unknown,
    Absent,
    Present {
        generation: Option<i64>,
        /// None if it cannot be read.
        spec: Option<Arc<T>>,
    },
}

/// The last write that succeeded. The server may store less than it is given.
struct Written<T> {
    spec: Arc<T>,
    generation: Option<i64>,
}

#[derive(Default)]
pub struct Publisher {
    error: Mutex<Option<String>>,
}

impl Publisher {
    /// Why the last write failed, if it did.
    pub fn error(&self) -> Option<String> {
        lock(&self.error).clone()
    }

    pub(super) async fn run<T: Spec>(
        &self,
        client: &Client,
        node: &str,
        mut specs: Latest<T>,
        mut stored: watch::Receiver<Stored<T>>,
    ) {
        let (mut written, mut was_present) = (None, false);
        loop {
            let wanted = specs.borrow_and_update().clone();
            let (due, is_absent) = {
                let found = stored.borrow_and_update();
                was_present |= matches!(*found, Stored::Present { .. });
                let due = wanted.filter(|wanted| must_write(wanted, &found, written.as_ref()));
                (due, matches!(*found, Stored::Absent))
            };
            if is_absent && was_present && due.as_deref().is_some_and(T::is_needless) {
                was_present = false;
                let is_needed =
                    |spec: &Option<Arc<T>>| !spec.as_deref().is_some_and(T::is_needless);
                let _ = timeout(LEAVING_TIME, specs.wait_for(is_needed)).await;
                continue;
            }
            let mut error = None;
            if let Some(spec) = due {
                let outcome = if is_absent {
                    create(client, node, &*spec).await
                } else {
                    replace_spec(client, node, &*spec).await
                };
                match outcome {
                    Ok(generation) => written = Some(Written { spec, generation }),
                    Err(failure) => error = Some(failure.to_string()),
                }
            }
            lock(&self.error).clone_from(&error);
            if let Some(error) = error {
                tracing::warn!(error, "publishing the {}", T::Resource::kind(&()));
                sleep(RETRY).await;
                continue;
            }
            tokio::select! {
                _ = specs.changed() => {}
                _ = stored.changed() => {}
            }
            sleep(SETTLE).await;
        }
    }
}

fn must_write<T: Spec>(wanted: &Arc<T>, stored: &Stored<T>, written: Option<&Written<T>>) -> bool {
    let (generation, spec) = match stored {
        Stored::Unknown => return false,
        Stored::Absent => return true,
        Stored::Present { generation, spec } => (generation, spec),
    };
    match written {
        None => spec.as_ref() != Some(wanted),
        // The watch may not have shown that write yet, so what it shows proves nothing.
        Some(written) if written.spec != *wanted => true,
        Some(written) => written.generation < *generation && spec.as_ref() != Some(wanted),
    }
}

pub async fn owners(
    client: &Client,
    name: &str,
    is_owned: bool,
) -> Result<Vec<OwnerReference>, CallError> {
    if !is_owned {
        return Ok(Vec::new());
    }
    let nodes = Api::<Node>::all(client.clone());
    let node = call("reading this Node", nodes.get_metadata(name)).await?;
    Ok(vec![OwnerReference {
        api_version: "v1".to_owned(),
        kind: "Node".to_owned(),
        name: name.to_owned(),
        uid: node.metadata.uid.unwrap_or_default(),
        ..OwnerReference::default()
    }])
}

async fn create<T: Spec>(client: &Client, name: &str, spec: &T) -> Result<Option<i64>, CallError> {
    let owners = owners(client, name, spec.is_owned().unwrap_or(true)).await?;
    let mut resource = spec.resource(name);
    resource.meta_mut().owner_references = Some(owners);
    let parameters = PostParams {
        field_manager: Some(MANAGER.to_owned()),
        ..PostParams::default()
    };
    let api = Api::all(client.clone());
    let created = call("creating it", api.create(&parameters, &resource)).await?;
    Ok(created.meta().generation)
}

async fn replace_spec<T: Spec>(
    client: &Client,
    name: &str,
    spec: &T,
) -> Result<Option<i64>, CallError> {
    let mut operations = Vec::new();
    if let Some(is_owned) = spec.is_owned() {
        let owners = owners(client, name, is_owned).await?;
        operations.push(add(&["metadata", "ownerReferences"], json!(owners)));
    }
    operations.push(add(&["spec"], json!(spec)));
    let patch = Patch::<()>::Json(json_patch::Patch(operations));
    let parameters = PatchParams {
        field_manager: Some(MANAGER.to_owned()),
        ..PatchParams::default()
    };
    let api = Api::<DeserializeGuard<T::Resource>>::all(client.clone());
    let patched = call("updating it", api.patch(name, &parameters, &patch)).await?;
    Ok(patched.meta().generation)
}
