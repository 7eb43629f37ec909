//! The DRA driver: its sockets, its ResourceSlices and its claims' CDI specs.
//!
//! A node that has gone back to the device plugin API keeps the sockets while it has claims, since their pods could
//! not end without them.

mod allocation;
pub mod checkpoint;
mod registration;
mod service;
mod slices;
mod sockets;
pub mod specs;

use std::sync::{Arc, Mutex};

use kube::Client;
use rocm_daemon::{
    lock,
    metrics::{Counter, Definition, Latency},
};

use self::specs::Specs;
use crate::{agent::Agent, hardware::Hardware};

pub const PREPARES: Definition = Definition::counter(
    "rocm_agent_prepares_total",
    &["outcome"],
    "Resource claims that were granted or refused their GPUs.",
);
pub const PREPARE_SECONDS: Definition = Definition::histogram(
    "rocm_agent_prepare_duration_seconds",
    &["part"],
    "How long Prepare took for one claim: to read it from the API server, and in total.",
);

pub struct Driver {
    agent: Arc<Agent>,
    hardware: Arc<Hardware>,
    specs: Specs,
    /// Absent while the driver is not served.
    is_registered: Mutex<Option<bool>>,
    /// What the ResourceSlices wait for, if they are not as they should be.
    slices_await: Mutex<Option<String>>,
    pub prepares: Counter,
    pub prepare_latency: Latency,
}

impl Driver {
    pub fn new(agent: Arc<Agent>, hardware: Arc<Hardware>) -> Arc<Self> {
        let prepares = Counter::new(&PREPARES);
        prepares.add(&["granted"], 0);
        prepares.add(&["refused"], 0);
        let first_write = agent.options.is_dra().then(|| "a first write".to_owned());
        Arc::new(Self {
            specs: Specs::new(agent.clone()),
            agent,
            hardware,
            is_registered: Mutex::default(),
            slices_await: Mutex::new(first_write),
            prepares,
            prepare_latency: Latency::new(&PREPARE_SECONDS),
        })
    }

    /// Whether the kubelet has registered the driver, if that is served.
    pub fn registration(&self) -> Option<bool> {
        *lock(&self.is_registered)
    }

    pub fn waiting_for(&self) -> Vec<String> {
        let mut missing = Vec::new();
        if self.registration() == Some(false) {
            missing.push("the kubelet to register the DRA driver".to_owned());
        }
        if let Some(what) = &*lock(&self.slices_await) {
            missing.push(format!("its ResourceSlices ({what})"));
        }
        missing
    }
}

pub async fn serve(driver: Arc<Driver>, client: Client, node: String) {
    let slices = async {
        if driver.agent.options.is_dra() {
            slices::keep(&driver, &client, &node).await;
        }
    };
    let sockets = sockets::keep(&driver, &client, &node);
    tokio::join!(Box::pin(slices), Box::pin(sockets), driver.specs.keep());
}
