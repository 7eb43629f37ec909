//! One node, with the reviews of its platform and a namespace of its name.

use std::sync::{Mutex, MutexGuard, PoisonError, RwLockReadGuard};

use serde_json::{Value, json};

use crate::{
    apply, attempt, fetch, on_host, query, run, through_run, until, until_prints, whole::CLUSTER,
};

/// Each node's name, gfx target, eligible GPUs and lock.
static NODES: [(&str, &str, u64, Mutex<()>); 3] = [
    ("mi300x", "gfx942", 2, Mutex::new(())),
    ("mi210", "gfx90a", 4, Mutex::new(())),
    ("radeon", "gfx1101", 1, Mutex::new(())),
];

pub struct Node {
    pub name: &'static str,
    pub gfx: &'static str,
    pub gpus: u64,
    locks: Option<(RwLockReadGuard<'static, ()>, MutexGuard<'static, ()>)>,
}

fn entry(name: &str) -> &'static (&'static str, &'static str, u64, Mutex<()>) {
    NODES
        .iter()
        .find(|(other, ..)| *other == name)
        .expect("the cluster has this node")
}

impl Node {
    /// The node as `make up` leaves it: tested, unreviewed, idle and without drift.
    pub fn take(name: &str) -> Self {
        let own = entry(name).3.lock().unwrap_or_else(PoisonError::into_inner);
        let mut node = Self::unlocked(name);
        node.locks = Some((CLUSTER.read().unwrap_or_else(PoisonError::into_inner), own));
        node.reset();
        node
    }

    pub(crate) fn unlocked(name: &str) -> Self {
        let (name, gfx, gpus, _) = entry(name);
        Self {
            name,
            gfx,
            gpus: *gpus,
            locks: None,
        }
    }

    pub(crate) fn reset(&self) -> &'static str {
        let Self { name, gfx, .. } = self;
        run(&format!(
            "ip link set {name} up
             kubectl create namespace {name} 2>/dev/null && kubectl label namespace {name} pod-security.kubernetes.io/enforce=baseline && e2e/cluster login {name}
             kubectl label namespace {name} rocmcontract.io/policy-
             kubectl uncordon {name}
             kubectl -n {name} delete daemonsets,jobs,pods --all
             kubectl get rocmreviews,rocmtoolchains -o json | jq '.items |= map(select(
                 [.spec.combination.platform.gfx, .spec.nodeSelector[\"rocmcontract.io/gfx\"]] | index(\"{gfx}\")))' |
                 kubectl delete -f - 2>/dev/null || true"
        ));
        self.shell(&format!(
            "rm -f /sys/simulator/faults/*; ln -sfn releases/6.3.3 /opt/rocm; e2e/rig/hardware {name}"
        ));
        let is_plain = |spec: &Value| {
            spec["driver"]["version"] == "6.10.5"
                && spec["toolchains"]
                    .as_array()
                    .is_some_and(|all| all.len() == 1 && all[0]["hipVersion"] == "6.3.42134")
        };
        let contract = self.until("the original hardware", |contract| {
            is_plain(&contract["spec"]) && contract["status"]["summary"]["gpus"] == self.gpus
        });
        for cordon in contract["spec"]["cordons"].as_array().into_iter().flatten() {
            run(&format!(
                "kubectl rocm uncordon {name} --gpu {} --timeout 150s",
                cordon["address"]
            ));
        }
        let closed = contract["spec"]["closed"].to_string();
        if contract["spec"]["faults"].is_array()
            || contract["spec"]["links"]["failed"].is_array()
            || closed.contains("Failed")
            || closed.contains("Unhealthy")
        {
            self.retest();
        }
        let contract = self.until("every GPU to be unreviewed", |contract| {
            let closed = &contract["spec"]["closed"];
            closed[0]["reason"] == "Unreviewed"
                && closed[1].is_null()
                && contract["status"]["observedGeneration"] == contract["metadata"]["generation"]
        });
        if !contract["status"]["drift"].is_null() {
            run(&format!("kubectl rocm acknowledge {name}"));
            self.until("drift to clear", |contract| {
                contract["status"]["drift"].is_null()
            });
        }
        // The scheduler learns of closed GPUs seconds after the contract does. Until then it would send a pod here for
        // the kubelet to fail, and the last test's count would pass for this one's.
        self.until_allocatable(0);
        // A probe that is left from the last test would meet this one's faults.
        let probes = || self.attempt("pgrep -f 'qualif[y] --dir'");
        until("the last probe to end", probes, Result::is_err).ok();
        name
    }

    pub fn attempt(&self, script: &str) -> Result<String, String> {
        through_run(&format!("--node {}", self.name), script, "")
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        self.attempt(script)
            .unwrap_or_else(|output| panic!("on {}: {script}\n{output}", self.name))
    }

    pub fn contract(&self) -> Value {
        fetch(&format!(
            "/apis/rocmcontract.io/v1alpha1/rocmcontracts/{}",
            self.name
        ))
    }

    pub fn labels(&self) -> Value {
        fetch(&format!("/api/v1/nodes/{}", self.name))["metadata"]["labels"].take()
    }

    /// Returns all the labels that the node then has.
    #[track_caller]
    pub fn until_label(&self, key: &str, value: &str) -> Value {
        until(
            &format!("{key}={value} on {}", self.name),
            || self.labels(),
            |labels| labels[key] == value,
        )
    }

    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let seen = until(
            &format!("{what} on {}", self.name),
            || self.contract().to_string(),
            |text| holds(&serde_json::from_str(text).unwrap_or_default()),
        );
        serde_json::from_str(&seen).unwrap_or_default()
    }

    /// Waits until the kubelet has told the scheduler that `count` of `amd.com/gpu` are healthy.
    #[track_caller]
    pub fn until_allocatable(&self, count: u64) {
        let look = || {
            fetch(&format!("/api/v1/nodes/{}", self.name))["status"]["allocatable"]["amd.com/gpu"]
                .take()
        };
        until(
            &format!("{count} allocatable GPUs on {}", self.name),
            look,
            |now| now.as_str() == Some(&count.to_string()),
        );
    }

    /// Waits until GPUs are closed for `reason`, and returns their entry in the contract.
    #[track_caller]
    pub fn until_closed(&self, reason: &str) -> Value {
        let find = |contract: &Value| {
            contract["spec"]["closed"]
                .as_array()?
                .iter()
                .find(|closed| closed["reason"] == reason)
                .cloned()
        };
        find(&self.until(&format!("a GPU to be {reason}"), |contract| {
            find(contract).is_some()
        }))
        .unwrap_or_default()
    }

    #[track_caller]
    pub fn until_event(&self, text: &str) {
        until_prints(
            &format!("kubectl events --for rocmcontract/{}", self.name),
            text,
        );
    }

    /// Waits until `alert` fires for this node with the further label `matchers`, or until it does not.
    #[track_caller]
    pub fn until_alert(&self, alert: &str, matchers: &str, fires: bool) -> Vec<Value> {
        let series = format!(
            r#"ALERTS{{alertname="{alert}", alertstate="firing", node="{}", {matchers}}}"#,
            self.name
        );
        until(
            &format!("{series} to be {fires}"),
            || query(&series),
            |found| found.is_empty() != fires,
        )
    }

    /// Approves the node's platform with its main toolchain, or with one that `flags` names.
    #[track_caller]
    pub fn approve(&self, flags: &str) {
        run(&format!(
            "kubectl rocm approve node/{} --reason test --yes {flags}",
            self.name
        ));
    }

    /// Approves the host toolchain and waits until every GPU can be scheduled.
    #[track_caller]
    pub fn open(&self) {
        self.approve("");
        self.until_allocatable(self.gpus);
    }

    pub fn retest(&self) {
        run(&format!("kubectl rocm retest {}", self.name));
    }

    pub fn retest_gpu(&self, id: &str) {
        run(&format!("kubectl rocm retest {} --gpu {id}", self.name));
    }

    /// Tells the simulator how the GPU with this render minor is to misbehave.
    pub fn set_fault(&self, minor: u32, fault: &str) {
        self.shell(&format!(
            "echo '{fault}' >/sys/simulator/faults/renderD{minor}"
        ));
    }

    pub fn clear_faults(&self) {
        self.shell("rm -f /sys/simulator/faults/*");
    }

    /// Waits until a probe has a worker process on the node.
    #[track_caller]
    pub fn until_probing(&self) {
        until(
            "a probe's worker",
            || self.attempt("pgrep -f 'worke[r]'"),
            Result::is_ok,
        )
        .ok();
    }

    /// Waits for a line among the agent's metrics, which can be read while the API server cannot.
    #[track_caller]
    pub fn until_agent_says(&self, line: &str) {
        let metrics = || {
            self.attempt(
                "nsenter -t $(pgrep -f '^rocm-device-plugin ') -n curl -s localhost:8080/metrics",
            )
        };
        until(line, metrics, |text| {
            text.as_ref().is_ok_and(|text| text.contains(line))
        })
        .ok();
    }

    /// Kills the agent's process, and waits until the kubelet reads the device list of the next.
    #[track_caller]
    pub fn kill_agent(&self) {
        let agent = || self.attempt("pgrep -f '^rocm-device-plugin '");
        let old = until("the agent", agent, Result::is_ok);
        self.shell("pkill -KILL -f '^rocm-device-plugin '");
        until("a new agent", agent, |new| new.is_ok() && *new != old).ok();
        self.until_agent_says(r#"rocm_agent_kubelet_connected{resource="amd.com/gpu"} 1"#);
    }

    /// Deletes the Node, registers it again with the kubelet's own labels and status, and restarts the kubelet.
    ///
    /// Left to itself, a kubelet on a busy machine may judge its pods before it has registered, against no Node at all.
    #[track_caller]
    pub fn recreate(&self) {
        let name = self.name;
        let mut old = fetch(&format!("/api/v1/nodes/{name}"));
        let mut labels = old["metadata"]["labels"].take();
        if let Some(labels) = labels.as_object_mut() {
            labels.retain(|key, _| key.contains("kubernetes.io/"));
        }
        let node = json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": labels},
            "status": old["status"],
        });
        run(&format!("kubectl delete node {name}"));
        run(&format!("echo '{node}' | kubectl create -f -"));
        self.kill_kubelet();
    }

    /// Kills the kubelet, and waits until the next has admitted its pods again and the agent has registered with it.
    #[track_caller]
    pub fn kill_kubelet(&self) {
        let socket = || {
            self.attempt("stat -c %y /var/lib/kubelet/device-plugins/{kubelet.sock,amd.com_gpu}")
        };
        let old = socket().unwrap_or_default();
        self.shell("kill -KILL $(cat /run/kubelet.pid)");
        until("new sockets", socket, |new| {
            new.as_ref()
                .is_ok_and(|new| new.lines().all(|line| !old.contains(line)))
        })
        .ok();
        // Admission is in order, so a pod that starts now was judged after those that were running.
        let name = format!("after-restart-{}", run("date +%s%N"));
        let mut pod = self.pod(&name, "localhost/busybox:e2e", 0);
        // The kubelet refuses even a limit of 0 while no GPU is healthy.
        pod["spec"]["containers"][0]["resources"].take();
        self.start(&pod);
    }

    /// Gives the node a ROCm image under a name that no other node's tests use, and returns the name. No registry has it.
    pub fn rocm_image(&self, version: &str, tag: &str) -> String {
        on_host(
            &format!("e2e/cluster load-rocm {} {version}", self.name),
            "",
        )
        .expect("the image loads");
        let image = format!("localhost/{}/rocm:{tag}", self.name);
        self.shell(&format!(
            "ctr -n k8s.io images tag --force localhost/rocm:{version} {image}"
        ));
        image
    }

    /// Lets this node's namespace run any image.
    pub fn only_warn(&self) {
        run(&format!(
            "kubectl label namespace {} rocmcontract.io/policy=warn",
            self.name
        ));
    }

    /// Declares the toolchain `NODE-suffix` for this node alone, and returns its name.
    #[track_caller]
    pub fn declare(&self, suffix: &str, mut spec: Value) -> String {
        let name = format!("{}-{suffix}", self.name);
        spec["nodeSelector"] = json!({"rocmcontract.io/gfx": self.gfx});
        let toolchain = json!({"apiVersion": "rocmcontract.io/v1alpha1", "kind": "RocmToolchain", "metadata": {"name": name}, "spec": spec});
        apply(&toolchain, "").expect("the toolchain is valid");
        name
    }

    /// Waits until every GPU has evidence for `toolchain` with this HIP version, and the cluster knows the version.
    #[track_caller]
    pub fn until_probed(&self, toolchain: &str, hip: &str) {
        self.until(&format!("evidence for {toolchain}"), |contract| {
            let evidence = contract["spec"]["evidence"]
                .as_array()
                .into_iter()
                .flatten();
            let own = evidence.filter(|found| {
                found["toolchainName"] == toolchain
                    && found["combination"]["toolchain"]["hipVersion"] == hip
            });
            let done = own.filter(|found| found["imageDigest"].is_string());
            done.filter_map(|found| found["ids"].as_array())
                .map(|ids| ids.len() as u64)
                .sum::<u64>()
                == self.gpus
        });
        until_prints(&format!("kubectl get rocmtoolchain {toolchain}"), hip);
    }

    /// A pod for this node that idles on `gpus` GPUs.
    pub fn pod(&self, name: &str, image: &str, gpus: u64) -> Value {
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": self.name}, "spec": {
            "nodeSelector": {"rocmcontract.io/gfx": self.gfx},
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": false,
            "imagePullSecrets": [{"name": "registry"}],
            "containers": [{"name": "job", "image": image, "command": ["sleep", "inf"], "resources": {"limits": {"amd.com/gpu": gpus}}}],
        }})
    }

    /// Creates `pod`, waits until it runs, and returns its container's ID.
    #[track_caller]
    pub fn start(&self, pod: &Value) -> String {
        let name = pod["metadata"]["name"].as_str().unwrap_or_default();
        // After a restart of the API server, a kubelet may go by its Node's old labels for a minute, and turn away a
        // pod that the scheduler has sent by the new ones. A Job would create that pod again.
        let is_turned_away = || {
            until("the pod to be admitted", || apply(pod, ""), Result::is_ok).ok();
            let status = self.until_started(name);
            let is_turned_away = status["reason"] == "NodeAffinity";
            if is_turned_away {
                self.delete_pod(name);
            }
            is_turned_away
        };
        until("the kubelet to take the pod", is_turned_away, |is| !is);
        self.until_running(name)
    }

    /// The status of `pod`, once it runs or has failed.
    #[track_caller]
    fn until_started(&self, pod: &str) -> Value {
        let look =
            || fetch(&format!("/api/v1/namespaces/{}/pods/{pod}", self.name))["status"].take();
        until(&format!("{pod} to run"), look, |status| {
            status["phase"] == "Running" || status["phase"] == "Failed"
        })
    }

    #[track_caller]
    pub fn until_running(&self, pod: &str) -> String {
        let status = self.until_started(pod);
        assert_eq!(status["phase"], "Running", "{status}");
        status["containerStatuses"][0]["containerID"].to_string()
    }

    /// Starts a job on one GPU, and returns a check that it is still the same running container.
    pub fn start_job(&self, image: &str) -> impl Fn() {
        self.start_as_job(&self.pod("job", image, 1))
    }

    /// The same for a `pod` that is named `job`.
    pub fn start_as_job<'a>(&'a self, pod: &Value) -> impl Fn() + use<'a> {
        let container = self.start(pod);
        move || {
            assert_eq!(
                self.until_running("job"),
                container,
                "the job was restarted"
            );
            until(
                "the job to answer",
                || attempt(&format!("kubectl -n {} exec job -- true", self.name)),
                Result::is_ok,
            )
            .ok();
        }
    }

    #[track_caller]
    pub fn exec(&self, pod: &str, script: &str) -> String {
        run(&format!(
            "kubectl -n {} exec {pod} -- sh -c '{script}'",
            self.name
        ))
    }

    pub fn delete_pod(&self, pod: &str) {
        run(&format!("kubectl -n {} delete pod {pod}", self.name));
    }
}
