//! Keeping this node's ResourceSlices as the core has them. A starting kubelet deletes them, so they are watched.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::ClusterResourceScope;
use kube::{
    Api, Client, Resource,
    api::{DeleteParams, ObjectMeta, PostParams},
    runtime::watcher,
};
use rocm_agent_core::{pool::Offer, slices::Device};
use rocm_contract::{dra::DRIVER, identity::short_digest, labels::label_text};
use rocm_daemon::{
    call::{CallError, call},
    lock,
    watch::{Change, follow},
};
use serde::{Deserialize, Deserializer, Serialize, de::IgnoredAny};
use tokio::{sync::watch, time::sleep};

use super::Driver;
use crate::cluster::owners;

const MAX_DEVICES: usize = 128;
/// Leaves room in a name for what follows the node's.
const MAX_NODE_NAME: usize = 220;
/// Changes that come close together go out in one write.
const SETTLE: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResourceSlice {
    api_version: String,
    kind: String,
    metadata: ObjectMeta,
    spec: Spec,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    driver: String,
    node_name: String,
    pool: PoolReference,
    #[serde(deserialize_with = "read_devices")]
    devices: Vec<Device>,
}

/// Another driver's device may have attributes of types that we do not know. It is read as an empty one, which equals
/// none of ours. `DeserializeGuard` would buffer the whole slice instead, which for 64 devices takes megabytes.
fn read_devices<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Device>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Listed {
        Readable(Device),
        Unreadable(IgnoredAny),
    }
    // The API server gives null for none.
    let listed = Option::<Vec<Listed>>::deserialize(deserializer)?.unwrap_or_default();
    let devices = listed.into_iter().map(|listed| match listed {
        Listed::Readable(device) => device,
        Listed::Unreadable(_) => Device::default(),
    });
    Ok(devices.collect())
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PoolReference {
    name: String,
    generation: i64,
    resource_slice_count: usize,
}

rocm_crds::dra_resource!(
    ResourceSlice,
    "ResourceSlice",
    "resourceslices",
    ClusterResourceScope
);

/// What is remembered of a slice that the API server has.
#[derive(Clone, Default)]
struct Stored {
    version: Option<String>,
    pool: PoolReference,
    /// Of its devices.
    digest: String,
}

/// By name. Absent until they have been listed, and while the watch fails.
type View = Option<BTreeMap<String, Stored>>;

fn digest(devices: &[Device]) -> String {
    let text = serde_json::to_string(devices).unwrap_or_default();
    short_digest("slice/v1", [text])
}

impl From<ResourceSlice> for Stored {
    fn from(slice: ResourceSlice) -> Self {
        Self {
            version: slice.metadata.resource_version,
            pool: slice.spec.pool,
            digest: digest(&slice.spec.devices),
        }
    }
}

pub async fn keep(driver: &Driver, client: &Client, node: &str) {
    let view = watch::Sender::new(None);
    let writer = Writer {
        client,
        node,
        view: &view,
        stored_as: BTreeMap::new(),
    };
    tokio::join!(
        follow_slices(driver, client, node, &view),
        writer.run(driver)
    );
}

async fn follow_slices(driver: &Driver, client: &Client, node: &str, view: &watch::Sender<View>) {
    let own = format!("spec.nodeName={node},spec.driver={DRIVER}");
    let slices = Api::<ResourceSlice>::all(client.clone());
    let (mut known, mut is_whole) = (BTreeMap::new(), false);
    follow(slices, watcher::Config::default().fields(&own), |change| {
        match change {
            Change::Applied(name, slice) => _ = known.insert(name, slice.into()),
            Change::Deleted(name) => _ = known.remove(&name),
            Change::Listing => is_whole = false,
            Change::Synced => is_whole = true,
            Change::Recovered => {}
            Change::Failed(error) => {
                is_whole = false;
                note(driver, Some(error.to_string()));
            }
        }
        view.send_replace(is_whole.then(|| known.clone()));
    })
    .await;
}

fn note(driver: &Driver, error: Option<String>) {
    lock(&driver.slices_await).clone_from(&error);
    driver.agent.set_problem("SlicesNotPublished", error);
}

struct Writer<'a> {
    client: &'a Client,
    node: &'a str,
    view: &'a watch::Sender<View>,
    /// By name: the digests of what was last written, and of what the server made of that.
    stored_as: BTreeMap<String, (String, String)>,
}

impl Writer<'_> {
    async fn run(mut self, driver: &Driver) {
        let (mut pools, mut views) = (driver.agent.pools(), self.view.subscribe());
        loop {
            let pool = pools.borrow_and_update().clone();
            let stored = views.borrow_and_update().clone();
            if let Some((pool, stored)) = pool.as_ref().zip(stored) {
                let outcome = match &pool.offers {
                    Some(offers) => self.write(offers, &stored).await,
                    None => self.withdraw(&stored).await,
                };
                if let Err(error) = outcome {
                    tracing::warn!(%error, "publishing the ResourceSlices");
                    // After a conflict the watch brings what was missed.
                    if !matches!(error.code(), Some(404 | 409)) {
                        note(driver, Some(error.to_string()));
                    }
                    sleep(RETRY).await;
                    continue;
                }
                note(driver, None);
            }
            let offers = pool.as_ref().map(|pool| &pool.offers);
            tokio::select! {
                _ = pools.wait_for(|new| new.as_ref().map(|new| &new.offers) != offers) => {}
                _ = views.changed() => {}
            }
            sleep(SETTLE).await;
        }
    }

    fn prefix(&self) -> String {
        format!("{}-rocm-contract-", label_text(self.node, MAX_NODE_NAME))
    }

    /// Only a pool's highest generation counts, so all slices are written with a new one. Any others of this node and
    /// driver are what an earlier driver has left.
    async fn write(
        &mut self,
        offers: &[Offer],
        stored: &BTreeMap<String, Stored>,
    ) -> Result<(), CallError> {
        let mut parts: Vec<&[Offer]> = offers.chunks(MAX_DEVICES).collect();
        if parts.is_empty() {
            parts.push(&[]);
        }
        let numbered = parts.into_iter().enumerate().map(|(number, part)| {
            let devices = part.iter().map(Device::from).collect();
            (format!("{}{number}", self.prefix()), devices)
        });
        let wanted: BTreeMap<String, Vec<Device>> = numbered.collect();
        let generations = stored.values().map(|slice| slice.pool.generation);
        let mut pool = PoolReference {
            name: self.node.to_owned(),
            generation: generations.max().unwrap_or(0),
            resource_slice_count: wanted.len(),
        };
        let is_stored = |(name, devices): (&String, &Vec<Device>)| {
            let wanted = digest(devices);
            let last = self.stored_as.get(name).filter(|(sent, _)| *sent == wanted);
            let expected = last.map_or(&wanted, |(_, stored)| stored);
            stored
                .get(name)
                .is_some_and(|slice| slice.pool == pool && slice.digest == *expected)
        };
        let others = stored.keys().filter(|name| !wanted.contains_key(*name));
        let others: Vec<&String> = others.collect();
        if !wanted.iter().all(is_stored) {
            pool.generation = pool.generation.saturating_add(1);
            for (name, devices) in wanted {
                let version = stored.get(&name).and_then(|slice| slice.version.clone());
                self.put(name, version, pool.clone(), devices).await?;
            }
        }
        self.delete(others).await
    }

    /// Any others may be those of a driver that runs beside this one.
    async fn withdraw(&self, stored: &BTreeMap<String, Stored>) -> Result<(), CallError> {
        let prefix = self.prefix();
        let own = stored.keys().filter(|name| name.starts_with(&prefix));
        self.delete(own.collect()).await
    }

    async fn put(
        &mut self,
        name: String,
        version: Option<String>,
        pool: PoolReference,
        devices: Vec<Device>,
    ) -> Result<(), CallError> {
        let (sent, exists) = (digest(&devices), version.is_some());
        let slice = ResourceSlice {
            api_version: ResourceSlice::api_version(&()).into_owned(),
            kind: ResourceSlice::kind(&()).into_owned(),
            metadata: ObjectMeta {
                name: Some(name.clone()),
                resource_version: version,
                owner_references: Some(owners(self.client, self.node, true).await?),
                ..ObjectMeta::default()
            },
            spec: Spec {
                driver: DRIVER.to_owned(),
                node_name: self.node.to_owned(),
                pool,
                devices,
            },
        };
        let (slices, parameters) = (Api::all(self.client.clone()), PostParams::default());
        let written = if exists {
            call(
                "updating a slice",
                slices.replace(&name, &parameters, &slice),
            )
            .await?
        } else {
            call("creating a slice", slices.create(&parameters, &slice)).await?
        };
        let written = Stored::from(written);
        self.stored_as
            .insert(name.clone(), (sent, written.digest.clone()));
        // The watch may not have shown this write by the next pass.
        self.view.send_modify(|view| {
            if let Some(known) = view {
                known.insert(name, written);
            }
        });
        Ok(())
    }

    async fn delete(&self, names: Vec<&String>) -> Result<(), CallError> {
        let slices = Api::<ResourceSlice>::all(self.client.clone());
        for name in names {
            let parameters = DeleteParams::default();
            call("deleting a slice", slices.delete(name, &parameters)).await?;
        }
        Ok(())
    }
}
