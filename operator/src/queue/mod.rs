//! The work that is waiting: single nodes, and passes over the whole fleet.

mod nodes;
mod pass;

use std::{collections::BTreeSet, sync::Mutex, time::Duration};

use rocm_crds::ImageKey;
use rocm_daemon::lock;

pub use self::{
    nodes::{NodeQueue, NodeWorker},
    pass::Pass,
};

/// For what a revocation or a new pod waits on.
const SHORT_PAUSE: Duration = Duration::from_millis(20);
const PAUSE: Duration = Duration::from_millis(200);
const MAX_REQUESTED_IMAGES: usize = 64;

/// Each pass is the queue of the reconciler of that name.
pub struct Queue {
    pub nodes: NodeQueue,
    pub catalog: Pass,
    pub survey: Pass,
    pub representatives: Pass,
    pub pending_pods: Pass,
    pub reviews: Pass,
    pub chart_toolchains: Pass,
    pub images: Pass,
    pub gates: Pass,
    pub image_requests: Pass,
    pub requested_images: Mutex<BTreeSet<ImageKey>>,
}

impl Queue {
    pub fn new() -> (Self, NodeWorker) {
        let (nodes, worker) = NodeQueue::new();
        let queue = Self {
            nodes,
            catalog: Pass::new(SHORT_PAUSE),
            survey: Pass::new(PAUSE),
            representatives: Pass::new(PAUSE),
            pending_pods: Pass::new(PAUSE),
            reviews: Pass::new(PAUSE),
            chart_toolchains: Pass::new(PAUSE),
            images: Pass::new(SHORT_PAUSE),
            gates: Pass::new(SHORT_PAUSE),
            image_requests: Pass::new(SHORT_PAUSE),
            requested_images: Mutex::default(),
        };
        (queue, worker)
    }

    pub fn request_every_pass(&self) {
        self.catalog.request();
        self.survey.request();
        self.representatives.request();
        self.pending_pods.request();
        self.reviews.request();
        self.chart_toolchains.request();
        self.images.request();
        self.gates.request();
    }

    /// Those that do not fit are dropped, and asked for again by the next pod.
    pub fn request_lookups(&self, keys: Vec<ImageKey>) {
        let mut requested = lock(&self.requested_images);
        let room = MAX_REQUESTED_IMAGES.saturating_sub(requested.len());
        requested.extend(keys.into_iter().take(room));
        self.image_requests.request();
    }
}
