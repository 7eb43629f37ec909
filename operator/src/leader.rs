//! Leader election on a Lease, by client-go's rules, so that one replica writes.
//!
//! The lease changes hands only by a write that names the version which was read. A leader stops by its own clock when
//! it has not renewed, well before another may take over. The election crates for kube do neither.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Api, Client};
use rocm_daemon::{
    call::{CallError, call},
    lock,
};

use crate::api::post_params;

/// Another replica takes the lease when it has seen no renewal for this long.
const LEASE_SECONDS: u16 = 15;
/// A renewal makes its replica the leader for this long.
const TERM: Duration = Duration::from_secs(10);
const BETWEEN_TRIES: Duration = Duration::from_secs(2);
const RESIGN_DEADLINE: Duration = Duration::from_secs(3);

/// Until when this replica leads.
#[derive(Default)]
pub struct Leadership(Mutex<Option<Instant>>);

impl Leadership {
    pub fn is_held(&self) -> bool {
        lock(&self.0).is_some_and(|end| Instant::now() < end)
    }

    /// Returns whether it was held until now.
    fn set_end(&self, end: Option<Instant>) -> bool {
        let old_end = std::mem::replace(&mut *lock(&self.0), end);
        old_end.is_some_and(|old_end| Instant::now() < old_end)
    }
}

pub struct Candidate {
    leases: Api<Lease>,
    name: String,
    identity: String,
    /// The lease as it was last seen, and since when. Its own times come from another clock.
    seen: Option<(LeaseSpec, Instant)>,
}

impl Candidate {
    pub fn new(client: Client, namespace: &str, name: &str) -> Self {
        let pod = std::env::var("HOSTNAME").unwrap_or_default();
        Self {
            leases: Api::namespaced(client, namespace),
            name: name.to_owned(),
            identity: format!("{pod}_{}", Timestamp::now().as_nanosecond()),
            seen: None,
        }
    }

    /// Seeks and renews the lease for ever, and calls `take_over` each time that this replica begins to lead.
    pub async fn campaign(&mut self, leadership: &Leadership, take_over: impl Fn()) {
        loop {
            let began = Instant::now();
            match self.acquire_or_renew().await {
                Ok(true) => {
                    if !leadership.set_end(Some(began + TERM)) {
                        tracing::info!("leading");
                        take_over();
                    }
                }
                Ok(false) => _ = leadership.set_end(None),
                Err(error) if error.code() == Some(409) => {}
                Err(error) => tracing::warn!(%error, "seeking the lease"),
            }
            tokio::time::sleep(BETWEEN_TRIES).await;
        }
    }

    /// Gives the lease up, so that another replica can lead at once.
    pub async fn resign(&self, leadership: &Leadership) {
        leadership.set_end(None);
        let release = async {
            let mut lease = self.leases.get(&self.name).await?;
            if lease.spec.take_if(|spec| self.is_holder(spec)).is_some() {
                self.leases
                    .replace(&self.name, &post_params(), &lease)
                    .await?;
            }
            Ok::<(), kube::Error>(())
        };
        if !matches!(
            tokio::time::timeout(RESIGN_DEADLINE, release).await,
            Ok(Ok(()))
        ) {
            tracing::warn!("the lease could not be given up, and will run out instead");
        }
    }

    async fn acquire_or_renew(&mut self) -> Result<bool, CallError> {
        let stored = call("reading the lease", self.leases.get_opt(&self.name)).await?;
        let exists = stored.is_some();
        let mut lease = stored.unwrap_or_default();
        let spec = lease.spec.take().unwrap_or_default();
        if !self.may_take(&spec) {
            return Ok(false);
        }
        lease.metadata.name = Some(self.name.clone());
        lease.spec = Some(self.renewed(spec));
        let parameters = post_params();
        if exists {
            call(
                "renewing the lease",
                self.leases.replace(&self.name, &parameters, &lease),
            )
            .await?;
        } else {
            call(
                "creating the lease",
                self.leases.create(&parameters, &lease),
            )
            .await?;
        }
        Ok(true)
    }

    fn is_holder(&self, spec: &LeaseSpec) -> bool {
        spec.holder_identity.as_ref() == Some(&self.identity)
    }

    fn may_take(&mut self, spec: &LeaseSpec) -> bool {
        self.seen.take_if(|(seen, _)| seen != spec);
        let (_, since) = self
            .seen
            .get_or_insert_with(|| (spec.clone(), Instant::now()));
        let has_run_out = since.elapsed() > Duration::from_secs(LEASE_SECONDS.into());
        let is_free = spec.holder_identity.as_ref().is_none_or(String::is_empty);
        is_free || has_run_out || self.is_holder(spec)
    }

    fn renewed(&self, mut spec: LeaseSpec) -> LeaseSpec {
        let now = Some(MicroTime(Timestamp::now()));
        if !self.is_holder(&spec) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.unwrap_or(0).saturating_add(1));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = Some(LEASE_SECONDS.into());
        spec
    }
}
