//! A seeded random sequence of faults. It is long, so `make chaos` runs it and `make test` does not.

use std::collections::{BTreeMap, BTreeSet};

use rocm_cluster_tests::{
    DeviceListWatcher, Node, WholeCluster, apply, attempt, run, until, until_prints,
};
use serde_json::json;

use crate::BUSYBOX;

/// The GPUs of mi210, whose render minors count from 128.
const GPUS: [&str; 4] = [
    "0000:05:00.0",
    "0000:25:00.0",
    "0000:45:00.0",
    "0000:65:00.0",
];

type Event = (&'static str, fn(&mut World));

const EVENTS: [Event; 16] = [
    ("the agent dies", |world| world.node.kill_agent()),
    ("the kubelet dies", |world| world.node.kill_kubelet()),
    ("the operators die", |_| {
        _ = attempt("pkill -KILL -x rocm-operator");
    }),
    ("the API server dies", |_| restart_api_server()),
    ("the Node is recreated", |world| world.recreate_node()),
    ("a revocation comes or goes", |world| {
        world.toggle_revocation();
    }),
    ("the driver changes", |world| world.toggle_driver()),
    ("a GPU computes wrongly, or is repaired", |world| {
        world.toggle_wrong_answers();
    }),
    ("a GPU has an uncorrectable error", |world| {
        world.uncorrectable_error();
    }),
    ("an error counter cannot be read", |world| {
        world.unreadable_counter();
    }),
    (
        "a revocation comes or goes among hundreds of reviews",
        |world| world.flood_of_reviews(),
    ),
    (
        "a revocation comes or goes while it cannot be watched",
        |world| world.forbidden_watch(),
    ),
    (
        "a revocation comes or goes while the node is cut off",
        |world| world.cut_off(),
    ),
    ("a toolchain's image is absent", |world| {
        world.absent_image();
    }),
    ("the node is cordoned for a while", |world| world.cordon()),
    ("the webhook's Secret is emptied", |_| empty_secret()),
];

fn setting(name: &str, default: u64) -> u64 {
    let given = std::env::var(name).ok().filter(|text| !text.is_empty());
    given.map_or(default, |text| text.parse().expect("a number"))
}

/// For a command that an earlier event may still be getting in the way of.
fn persist(script: &str) {
    until(script, || attempt(script), Result::is_ok).ok();
}

fn restart_api_server() {
    run("kill -KILL $(cat /run/apiserver.pid)");
    until_prints("kubectl get --raw /readyz", "ok");
}

fn empty_secret() {
    let secret = "kubectl -n rocm-contract get secret rocm-contract -o jsonpath={.data}";
    WholeCluster::until_settled();
    let before = run(secret);
    run(r#"kubectl -n rocm-contract patch secret rocm-contract -p '{"data": null}'"#);
    until(
        "the authority to be put back",
        || run(secret) == before,
        |is_back| *is_back,
    );
}

/// The node, and what has been done to it.
struct World<'a> {
    node: &'a Node,
    fingerprint: String,
    watcher: DeviceListWatcher,
    /// GPUs that the job does not hold, by their place in [`GPUS`].
    wrong_gpu: usize,
    erring_gpu: usize,
    is_revoked: bool,
    has_new_driver: bool,
    /// Each GPU that is closed for a fault of its own.
    faulty: BTreeSet<&'static str>,
    /// Each GPU that is closed, with the length of its history when that was last checked.
    closed_at: BTreeMap<&'static str, usize>,
}

impl World<'_> {
    /// Waits until just the right GPUs are offered. One that had to stay closed must not have been in any list meanwhile.
    #[track_caller]
    fn settle(&mut self) {
        let may_open =
            |id: &&str| !(self.is_revoked || self.has_new_driver || self.faulty.contains(id));
        let open: BTreeSet<&str> = GPUS.into_iter().filter(may_open).collect();
        until(
            &format!("{open:?} to be offered"),
            || self.watcher.offered(&GPUS),
            |offered| *offered == open,
        );
        self.node.until_allocatable(open.len() as u64);
        for id in GPUS {
            let (history, since) = (self.watcher.history(id), self.closed_at.remove(id));
            if !open.contains(id) {
                let meanwhile = &history[since.unwrap_or(history.len() - 1)..];
                assert!(
                    !meanwhile.contains(&true),
                    "{id} opened for a moment: {meanwhile:?}"
                );
                self.closed_at.insert(id, history.len());
            }
        }
    }

    fn until_problem(&self, reason: &str, is_there: bool) {
        self.node
            .until(&format!("{reason} to be {is_there}"), |contract| {
                contract["spec"]["problems"].to_string().contains(reason) == is_there
            });
    }

    fn recreate_node(&self) {
        // Only the webhook can give the new Node its labels in time.
        let any_pod = self.node.pod("any", BUSYBOX, 1);
        until(
            "the webhook",
            || apply(&any_pod, "--dry-run=server"),
            Result::is_ok,
        )
        .ok();
        WholeCluster::until_settled();
        self.node.recreate();
    }

    fn toggle_revocation(&mut self) {
        self.is_revoked = !self.is_revoked;
        let fingerprint = &self.fingerprint;
        persist(&if self.is_revoked {
            format!("kubectl rocm revoke {fingerprint} --reason test --yes")
        } else {
            format!("kubectl delete rocmreview {fingerprint}-revoked")
        });
    }

    fn toggle_driver(&mut self) {
        self.has_new_driver = !self.has_new_driver;
        let version = if self.has_new_driver {
            "6.12.12"
        } else {
            "6.10.5"
        };
        self.node.shell(&format!(
            "e2e/rig/hardware mi210 --driver-version {version}"
        ));
        self.node.until("the driver", |contract| {
            contract["spec"]["driver"]["version"] == version
        });
    }

    /// A GPU's own faults are judged against what it has passed, which was under the first driver.
    fn restore_driver(&mut self) {
        if self.has_new_driver {
            self.toggle_driver();
            self.settle();
        }
    }

    /// The wrong answers end at once, so only the agent's memory of them keeps the GPU closed.
    fn toggle_wrong_answers(&mut self) {
        self.restore_driver();
        let id = GPUS[self.wrong_gpu];
        let goes_wrong = !self.faulty.remove(id);
        if goes_wrong {
            self.node.set_fault(
                128 + u32::try_from(self.wrong_gpu).expect("one of four"),
                "wrong",
            );
            self.faulty.insert(id);
        }
        persist(&format!("kubectl rocm retest mi210 --gpu {id}"));
        self.node.until("the test's result", |contract| {
            contract["spec"]["faults"].to_string().contains(id) == goes_wrong
        });
        self.node.clear_faults();
    }

    fn write_counter(&self, text: &str) {
        let id = GPUS[self.erring_gpu];
        self.node.shell(&format!(
            "printf '{text}' >/sys/bus/pci/devices/{id}/ras/umc_err_count"
        ));
    }

    /// The GPU stays closed through a restart at which its counter cannot be read.
    fn uncorrectable_error(&mut self) {
        self.restore_driver();
        self.write_counter(r"ue: 7\nce: 0\n");
        self.faulty.insert(GPUS[self.erring_gpu]);
        self.node.until_closed("Unhealthy");
        self.settle();
        self.write_counter("Query currently inaccessible");
        self.node.kill_agent();
        self.until_problem("HealthUnreadable", true);
        self.settle();
        self.write_counter(r"ue: 0\nce: 0\n");
        self.faulty.remove(GPUS[self.erring_gpu]);
        self.node.until("the fault to end", |contract| {
            !contract["spec"]["closed"].to_string().contains("Unhealthy")
        });
    }

    fn unreadable_counter(&self) {
        self.write_counter("Query currently inaccessible");
        until_prints("kubectl rocm status", "HealthUnreadable");
        self.write_counter(r"ue: 0\nce: 0\n");
        self.until_problem("HealthUnreadable", false);
    }

    fn flood_of_reviews(&mut self) {
        let combination = json!({
            "platform": {"gfx": "gfx900", "deviceId": "0x0", "computeUnits": 1, "driverVersion": "0"},
            "toolchain": {"hipVersion": "0"},
        });
        let review = |number: u64| {
            json!({
                "apiVersion": "rocmcontract.io/v1alpha1",
                "kind": "RocmReview",
                "metadata": {"name": format!("flood-{number}"), "labels": {"flood": "yes"}},
                "spec": {"fingerprint": format!("rocmhip-{number:016x}"), "combination": combination,
                    "decision": "Revoked", "reviewer": "test", "reason": "test", "suiteVersion": 1},
            })
        };
        let reviews: Vec<_> = (0..300).map(review).collect();
        apply(
            &json!({"apiVersion": "v1", "kind": "List", "items": reviews}),
            "--server-side",
        )
        .expect("the reviews are valid");
        self.toggle_revocation();
        run(
            "kubectl delete --raw '/apis/rocmcontract.io/v1alpha1/rocmreviews?labelSelector=flood'",
        );
    }

    fn forbidden_watch(&mut self) {
        let allow = |verbs: &str| {
            run(&format!(
                "kubectl get clusterrole rocm-contract-agent -o json |
                     jq '(.rules[] | select(.resources == [\"rocmreviews\"]).verbs) = {verbs}' | kubectl replace -f -"
            ))
        };
        allow(r#"["list"]"#);
        restart_api_server();
        self.until_problem("ReviewsStale", true);
        self.toggle_revocation();
        self.settle();
        allow(r#"["list", "watch"]"#);
        self.until_problem("ReviewsStale", false);
    }

    fn cut_off(&mut self) {
        run("ip link set mi210 down");
        self.toggle_revocation();
        run("ip link set mi210 up");
    }

    fn absent_image(&mut self) {
        let name = self.node.declare(
            "absent",
            json!({"image": "localhost/absent:1", "imagePullPolicy": "Never"}),
        );
        until_prints(&format!("kubectl get rocmtoolchain {name}"), "mi210: ");
        self.settle();
        run(&format!("kubectl delete rocmtoolchain {name}"));
    }

    fn cordon(&mut self) {
        run("kubectl cordon mi210");
        self.node.until("the cordon", |contract| {
            contract["status"]["cordoned"] == true
        });
        self.settle();
        run("kubectl uncordon mi210");
    }
}

#[test]
#[ignore = "needs the local cluster, and takes long"]
fn random_events_kill_no_job_and_open_no_closed_gpu() {
    let cluster = WholeCluster::take();
    let node = &cluster.mi210;
    node.open();
    let job_lives = node.start_job(BUSYBOX);
    let held = node.exec("job", "echo $ROCM_CONTRACT_DEVICE_IDS");
    let idle: Vec<usize> = (0..GPUS.len()).filter(|at| GPUS[*at] != held).collect();
    let mut world = World {
        node,
        fingerprint: node.contract()["status"]["summary"]["fingerprint"].to_string(),
        watcher: DeviceListWatcher::start(node.name),
        wrong_gpu: idle[0],
        erring_gpu: idle[1],
        is_revoked: false,
        has_new_driver: false,
        faulty: BTreeSet::new(),
        closed_at: BTreeMap::new(),
    };
    world.settle();

    // Events are drawn without replacement, so that each has its turn in every sixteen steps.
    let (mut random, mut undrawn) = (setting("SEED", 1), Vec::new());
    for step in 0..setting("STEPS", 48) {
        if undrawn.is_empty() {
            undrawn.extend(EVENTS);
        }
        random = random
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        let (name, happen) = undrawn.swap_remove((random >> 33) as usize % undrawn.len());
        println!("step {step}: {name}");
        happen(&mut world);
        world.settle();
        node.until("drift to match the node", |contract| {
            contract["status"]["drift"]
                .to_string()
                .contains("IdentityChanged")
                == world.has_new_driver
        });
        job_lives();
        assert_eq!(node.labels()["rocmcontract.io/gfx"], "gfx90a");
    }
}
