//! What is worked out from the whole cache, too slowly to do for each node or pod. One reconciler keeps each part.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use rocm_contract::{matrix::Matrix, new_cases::NewCases, performance::Peers, steering::Catalog};
use rocm_crds::{ImageKey, ProbeOutcome};
use rocm_daemon::lock;

use crate::rules::{images::Lookup, pending::Awaited};

/// The nodes that probe each one-per-platform toolchain, by its name.
pub type Representatives = BTreeMap<String, BTreeSet<String>>;

#[derive(Default)]
pub struct Derived {
    pub catalog: Latest<Catalog>,
    pub peers: Latest<Peers>,
    pub new_cases: Latest<Vec<NewCases>>,
    /// With every row, whatever the resource can hold.
    pub matrix: Latest<Matrix>,
    pub representatives: Latest<Representatives>,
    pub awaited: Latest<Awaited>,
    /// How many pending pods no node can take until someone acts.
    pub stranded_pods: Latest<usize>,
    /// By node: a probe pod that the API server would not create.
    pub refused_probes: Mutex<BTreeMap<String, ProbeOutcome>>,
    /// The leader's, for each image that is in use.
    pub lookups: Mutex<BTreeMap<ImageKey, Lookup>>,
}

/// A value that is replaced whole, and absent until it has first been worked out.
#[derive(Default)]
pub struct Latest<T>(Mutex<Option<Arc<T>>>);

impl<T> Latest<T> {
    pub fn get(&self) -> Option<Arc<T>> {
        lock(&self.0).clone()
    }

    /// Returns the value before.
    pub fn replace(&self, value: Arc<T>) -> Option<Arc<T>> {
        lock(&self.0).replace(value)
    }

    pub fn clear(&self) {
        *lock(&self.0) = None;
    }
}
