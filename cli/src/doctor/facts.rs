//! All that `doctor` has read of a cluster, with the reason for each part that it could not read.

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    core::v1::{Node, Pod, PodSpec},
};
use kube::{ResourceExt, api::DynamicObject};
use rocm_crds::RocmToolchain;

use super::Right;
use crate::{cluster::Cluster, explain::Trial};

pub type Read<T> = Result<T, Unread>;

/// Why something is not known.
#[derive(Clone, Debug)]
pub struct Unread(pub String);

impl From<&Self> for Unread {
    fn from(unread: &Self) -> Self {
        unread.clone()
    }
}

#[derive(Clone, Debug)]
pub struct Facts {
    /// The API server's, such as `v1.33.2-gke.100`.
    pub version: String,
    /// Where rocm-contract is installed, or is to be.
    pub namespace: String,
    pub api_groups: Read<Vec<String>>,
    pub denied_rights: Read<Vec<Right>>,
    pub nodes: Read<Vec<Node>>,
    pub daemon_sets: Read<Vec<DaemonSet>>,
    /// The settings of AMD's GPU operator.
    pub device_configs: Read<Vec<DynamicObject>>,
    /// How many pods ask for an AMD GPU. They are counted only before an install.
    pub gpu_pods: Read<usize>,
    pub trials: Read<Trials>,
    pub install: Read<Option<Install>>,
}

/// What admission said of pods like ours, created as dry runs.
#[derive(Clone, Debug, Default)]
pub struct Trials {
    /// The namespace that stood in for ours, if ours does not exist yet.
    pub stand_in: Option<String>,
    pub agent: Trial,
    pub operator: Trial,
}

#[derive(Clone, Debug)]
pub struct Install {
    pub operator: Option<Deployment>,
    pub agent_pods: Read<Vec<Pod>>,
    pub cluster: Read<Cluster>,
    pub toolchains: Read<Vec<RocmToolchain>>,
    pub webhook: Read<Webhook>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Webhook {
    NotConfigured,
    Answered,
    Silent,
}

pub fn is_ours(object: &impl ResourceExt, component: &str) -> bool {
    let label = |key: &str| object.labels().get(key).map(String::as_str);
    label("app.kubernetes.io/name") == Some("rocm-contract")
        && label("app.kubernetes.io/component") == Some(component)
}

pub(super) fn pod_spec(set: &DaemonSet) -> Option<&PodSpec> {
    set.spec.as_ref()?.template.spec.as_ref()
}

pub(super) fn arguments(spec: &PodSpec) -> impl Iterator<Item = &String> {
    let containers = spec.containers.iter();
    containers.flat_map(|container| container.args.iter().flatten())
}

impl Facts {
    pub(super) fn is_installed(&self) -> Read<bool> {
        Ok(self.install.as_ref()?.is_some())
    }

    pub(super) fn has_api_group(&self, name: &str) -> Read<bool> {
        Ok(self.api_groups.as_ref()?.iter().any(|group| group == name))
    }

    pub(super) fn agent_spec(&self) -> Read<Option<&PodSpec>> {
        let mut sets = self.daemon_sets.as_ref()?.iter();
        Ok(sets.find(|set| is_ours(*set, "agent")).and_then(pod_spec))
    }

    pub(super) fn operator_spec(&self) -> Read<Option<&PodSpec>> {
        let install = self.install.as_ref()?.as_ref();
        let operator = install.and_then(|install| install.operator.as_ref());
        Ok(operator.and_then(|operator| operator.spec.as_ref()?.template.spec.as_ref()))
    }
}
