//! Pending pods follow reviews, and running pods keep the labels that they need.

use jiff::Timestamp;
use rocm_contract::{
    identity::Combination,
    labels::{Labels, PLATFORM, is_later_approval},
    node::Mode,
    steering::Catalog,
};
use rocm_crds::{Images, pod::SlimPod};
use rocm_operator::rules::{
    admission::{Request, Stage, decide},
    labelling::{Situation, relabel},
    pending::{Awaited, Queue},
    policy::{Policy, UnknownImages},
    status::Notice,
    workload::Workload,
};
use serde_json::{Value, json};

use crate::{
    admission::declared,
    fixtures::{approving, combination, day, node},
};

fn under(driver: &str, name: &str) -> Combination {
    let mut own = combination("gfx942", name);
    driver.clone_into(&mut own.platform.driver_version);
    own
}

/// One node, and images `a` and `b` that are approved under driver 1.
struct World {
    driver: &'static str,
    approved: Vec<Combination>,
    labels: Labels,
    now: Timestamp,
    pending: Vec<Workload>,
    running: Vec<Workload>,
}

fn unread() -> Images {
    Images {
        is_off: true,
        ..Images::default()
    }
}

fn manifest(image: &str) -> Value {
    let container =
        json!({"name": "job", "image": image, "resources": {"limits": {"amd.com/gpu": "1"}}});
    json!({"metadata": {}, "spec": {"containers": [container]}})
}

fn parse(pod: &Value) -> SlimPod {
    serde_json::from_value(pod.clone()).expect("a pod")
}

fn workload(pod: &Value) -> Workload {
    Workload::of(&parse(pod)).expect("it has a GPU")
}

impl World {
    fn new() -> Self {
        let mut world = Self {
            driver: "1",
            approved: vec![under("1", "a"), under("1", "b")],
            labels: Labels::new(),
            now: day(0),
            pending: Vec::new(),
            running: Vec::new(),
        };
        world.settle();
        world
    }

    fn catalog(&self) -> Catalog {
        let report = node(&under(self.driver, "a"), 1);
        let toolchains = ["a", "b"].map(declared).into();
        Catalog::new(toolchains, approving(&self.approved), [&report])
    }

    /// The pod as the webhook leaves it at `stage`, unless that refuses it.
    fn admit(&self, stage: Stage, mut pod: Value) -> Option<Value> {
        let request = Request {
            pod: &parse(&pod),
            stage,
            node: None,
            now: self.now,
        };
        let policy = Policy {
            mode: Mode::Enforce,
            unknown_images: UnknownImages::Deny,
        };
        let answer = decide(request, &self.catalog(), &unread(), policy);
        json_patch::patch(&mut pod, &answer.patch).expect("the patch applies");
        answer.refusal.is_none().then_some(pod)
    }

    fn steered(&self, image: &str) -> Value {
        let pod = self.admit(Stage::Create, manifest(image));
        pod.expect("it is admitted")
    }

    fn queue(&mut self, image: &str) -> Workload {
        self.pending.push(workload(&self.steered(image)));
        self.settle();
        self.pending[self.pending.len() - 1].clone()
    }

    fn survey(&self) -> (Awaited, Vec<Notice>) {
        let (catalog, images) = (self.catalog(), unread());
        let mut queue = Queue::new(&catalog, &images, self.now);
        let notices = self.pending.iter().filter_map(|pod| queue.add(pod));
        let notices = notices.collect();
        (queue.awaited, notices)
    }

    /// Writes the node's labels, and returns those that are held.
    fn settle(&mut self) -> Vec<String> {
        let situation = Situation {
            awaited: &self.survey().0,
            is_reviewed: true,
            has_lost_gpus: false,
        };
        let report = node(&under(self.driver, "a"), 1);
        let running = Vec::from_iter(&self.running);
        let relabelling = relabel(&self.labels, &report, situation, false, &running);
        for (key, value) in relabelling.changes {
            self.labels.remove(&key);
            self.labels.extend(value.map(|value| (key, value)));
        }
        for pod in &self.running {
            assert!(self.takes(pod), "a restarting kubelet would kill a job");
        }
        relabelling.held
    }

    fn takes(&self, pod: &Workload) -> bool {
        pod.requirements.admit_labels(&self.labels)
    }

    fn later_labels(&self) -> usize {
        let keys = self.labels.keys();
        keys.filter(|key| is_later_approval(key)).count()
    }

    /// The driver is upgraded to 2, and approved for `a`.
    fn upgrade(&mut self) {
        self.driver = "2";
        self.approved.push(under("2", "a"));
        self.settle();
    }
}

#[test]
fn a_queued_pod_starts_when_the_new_platform_is_approved_for_its_own_toolchain() {
    let mut world = World::new();
    let (a, b) = (world.queue("a"), world.queue("b"));
    assert_eq!((world.later_labels(), world.survey().1), (0, Vec::new()));

    world.driver = "2";
    world.settle();
    assert!(!world.takes(&a) && !world.takes(&b));
    let told = world.survey().1;
    assert_eq!((told.len(), told[0].reason.as_str()), (2, "PlatformsGone"));
    assert!(told[0].message.contains(&under("2", "a").fingerprint()));

    world.upgrade();
    assert!(world.takes(&a) && !world.takes(&b));
    assert_eq!(world.survey().1.len(), 1);
    world.approved.pop();
    world.settle();
    assert!(!world.takes(&a), "the end of the approval takes the label");
}

#[test]
fn a_running_pod_keeps_its_label_and_that_draws_no_later_pod() {
    let mut world = World::new();
    world.queue("a");
    world.upgrade();
    world.running = std::mem::take(&mut world.pending);
    assert_eq!(world.settle(), [""; 0]);

    world.approved.pop();
    world.now = day(1);
    let later = world.queue("a");
    assert!(!world.takes(&later) && world.later_labels() == 1);

    world.upgrade();
    assert!(world.takes(&later));
    world.pending.clear();
    world.running.clear();
    world.settle();
    assert_eq!(world.later_labels(), 0);
}

#[test]
fn a_held_label_that_would_draw_a_waiting_pod_holds_the_platform_too() {
    let mut world = World::new();
    let first = world.queue("a");
    world.upgrade();
    world.running.push(first);
    world.driver = "3";
    assert_eq!(world.settle(), [PLATFORM]);
    assert_eq!(world.labels[PLATFORM], under("2", "a").platform.id());
    world.pending.clear();
    assert_eq!(world.settle(), [""; 0]);
}

#[test]
fn labels_that_no_pod_needs_go_together_with_the_last_that_one_does() {
    let mut world = World::new();
    world.queue("a");
    world.queue("b");
    world.approved.push(under("2", "b"));
    world.upgrade();
    for expected in [2, 2, 0] {
        world.settle();
        assert_eq!(world.later_labels(), expected);
        world.pending.pop();
    }
}

#[test]
fn a_pod_cannot_borrow_the_label_of_another_toolchain() {
    let mut world = World::new();
    let mut borrower = world.steered("a");
    borrower["spec"]["containers"][0]["image"] = json!("b");
    assert_eq!(world.admit(Stage::Confirm, borrower.clone()), None);
    let steered = world.admit(Stage::Create, borrower.clone());

    // It is stored as it was written where the policy is warn.
    world.pending.push(workload(&borrower));
    world.approved.push(under("2", "b"));
    world.driver = "2";
    world.settle();
    assert_eq!(world.later_labels(), 0);

    world.approved.pop();
    world.driver = "1";
    world.queue("a");
    world.upgrade();
    assert!(!world.takes(&workload(&steered.expect("it is steered again"))));
}

#[test]
fn a_time_that_no_steering_gave_sets_no_label() {
    for second in [-5, i64::MAX] {
        let mut world = World::new();
        let pod = world.steered("a").to_string();
        let own = format!("\"{}\"", world.now.as_second());
        let forged = pod.replace(&own, &format!("\"{second}\""));
        assert_ne!(forged, pod);
        let forged = serde_json::from_str(&forged).expect("it is JSON");
        world.pending.push(workload(&forged));
        world.upgrade();
        assert_eq!(world.later_labels(), 0);
    }
}

#[test]
fn a_pod_that_an_earlier_release_steered_is_told_to_be_created_again() {
    let mut world = World::new();
    let mut pod = manifest("a");
    pod["spec"]["nodeSelector"] = json!({PLATFORM: under("1", "a").platform.id()});
    world.pending = vec![workload(&pod), workload(&manifest("a"))];
    assert_eq!(world.survey().1, []);
    world.upgrade();
    let told = world.survey().1;
    assert!(told.len() == 1 && told[0].message.contains("create the pod again"));
}

#[test]
fn the_label_of_a_demand_stays_the_same_between_releases() {
    let pod = workload(&World::new().steered("a"));
    let labels: Vec<_> = pod.requirements.later_approvals().collect();
    assert_eq!(labels[0].0, "rocmcontract.io/approved.150968f6f8c519ec");
}
