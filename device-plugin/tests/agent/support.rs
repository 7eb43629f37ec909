use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    path::{Path, PathBuf},
    process::Command,
};

use jiff::Timestamp;
use rocm_hardware::Node;
use rocm_kubelet::{Kubelet, List, Machine, Plugin, eventually};
use rocm_mock_api::{MockApi, until};
use serde_json::{Value, json};

pub const NODE: &str = "test";
pub const CONTRACTS: &str = "rocmcontracts";
pub const REVIEWS: &str = "rocmreviews";
pub const AGENT: &str = env!("CARGO_BIN_EXE_rocm-device-plugin");
pub const GPU: &str = "amd.com/gpu";
/// The GPUs of the profile mi300x, and the first two of the other servers.
pub const FIRST: &str = "0000:05:00.0";
pub const SECOND: &str = "0000:25:00.0";
pub const BOTH: [&str; 2] = [FIRST, SECOND];
pub const KFD: &str = "sys/class/kfd/kfd";
pub const STATE: &str = "var/lib/rocm-contract";

pub fn profile(name: &str) -> Node {
    Node::profile(name).unwrap()
}

/// A program of another package. A test of the whole workspace has built it already.
pub fn sibling(program: &str) -> PathBuf {
    let path = Path::new(AGENT).with_file_name(program);
    if !path.exists() {
        let mut build = Command::new(env!("CARGO"));
        build.args(["build", "--workspace", "--all-features", "--bin", program]);
        assert!(build.status().unwrap().success());
    }
    path
}

/// A node with its kubelet.
pub struct Rig {
    pub kubelet: Kubelet,
    pub machine: Machine,
}

impl Rig {
    pub fn on(machine: Machine) -> Self {
        Self {
            kubelet: machine.start_kubelet().unwrap(),
            machine,
        }
    }

    pub fn new(profile_name: &str) -> Self {
        Self::on(Machine::with(&profile(profile_name)).unwrap())
    }

    pub fn with_rocm(profile_name: &str) -> Self {
        let rig = Self::new(profile_name);
        rig.install_rocm();
        rig
    }

    pub fn install_rocm(&self) {
        self.machine
            .install_rocm(&sibling("rocm-stand-in-probe"))
            .unwrap();
    }

    /// An agent to which the kubelet has yet to speak.
    pub fn command(&self, flags: &str) -> Command {
        self.kubelet.forget_plugins();
        let mut command = self.machine.agent(Path::new(AGENT));
        command
            .args(["--pulse=1", "--listen=127.0.0.1:0"])
            .args(flags.split_whitespace());
        command
    }

    pub fn agent(&self, flags: &str) -> Plugin {
        Plugin::start(self.command(flags).arg("--standalone")).unwrap()
    }

    pub fn first_list(&self) -> List {
        self.kubelet.first_list(GPU).unwrap()
    }

    pub fn offers(&self, ids: &[&str]) -> List {
        self.kubelet
            .wait_for(GPU, |list| list.healthy() == ids)
            .unwrap()
    }

    pub fn card(&self, address: &str) -> PathBuf {
        self.machine.path("sys/bus/pci/devices").join(address)
    }

    pub fn set_errors(&self, address: &str, count: u32) {
        let file = format!("sys/bus/pci/devices/{address}/ras/umc_err_count");
        self.machine
            .write(&file, &format!("ue: {count}\nce: 0\n"))
            .unwrap();
    }

    /// Gives a process memory on the GPU of that KFD node.
    pub fn hold(&self, kfd_node: u32) {
        let gpu_id = fs::read_to_string(
            self.machine
                .path(&format!("{KFD}/topology/nodes/{kfd_node}/gpu_id")),
        )
        .unwrap();
        self.machine
            .write(
                &format!("{KFD}/proc/4242/vram_{}", gpu_id.trim()),
                "1048576\n",
            )
            .unwrap();
    }

    /// Puts a pipe that nobody writes to in the file's place, so that whoever opens it hangs.
    pub fn make_stuck(&self, on_node: &str) {
        let pipe = self.machine.path("pipe");
        assert!(
            Command::new("mkfifo")
                .arg(&pipe)
                .status()
                .unwrap()
                .success()
        );
        fs::rename(pipe, self.machine.path(on_node)).unwrap();
    }

    pub fn change_driver(&self) {
        self.machine
            .write("sys/module/amdgpu/version", "6.12.12\n")
            .unwrap();
    }

    pub fn probe_did(&self, event: &str, gpu: &str) {
        eventually(&format!("{event} {gpu}"), || {
            (self.machine.probe_events(event, gpu) > 0).then_some(())
        })
        .unwrap();
    }
}

/// A node called `test`, with ROCm, and an API server that has its Node.
pub struct Cluster {
    pub rig: Rig,
    pub api: MockApi,
}

impl Cluster {
    pub fn new() -> Self {
        Self::on("mi300x")
    }

    pub fn on(profile_name: &str) -> Self {
        let (rig, api) = (Rig::with_rocm(profile_name), MockApi::start());
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE}});
        api.put("nodes", node);
        rig.machine
            .write("kubeconfig", &api.kubeconfig().to_string())
            .unwrap();
        Self { rig, api }
    }

    /// With a running agent, and both GPUs passed and approved.
    pub fn open(flags: &str) -> (Self, Plugin) {
        let cluster = Self::new();
        let agent = cluster.agent(flags);
        cluster.review("approval", "Approved", None);
        cluster.rig.offers(&BOTH);
        (cluster, agent)
    }

    pub fn agent(&self, flags: &str) -> Plugin {
        self.join(&mut self.rig.command(flags))
    }

    /// Starts an agent's `command` as this cluster's node.
    pub fn join(&self, command: &mut Command) -> Plugin {
        for proxy in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            command.env_remove(proxy);
        }
        command.args(["--node-name", NODE]);
        Plugin::start(command.env("KUBECONFIG", self.rig.machine.path("kubeconfig"))).unwrap()
    }

    /// Waits until the contract's spec is one that `holds` accepts.
    #[track_caller]
    pub fn spec(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        until(what, || self.api.get(CONTRACTS, NODE)["spec"].take(), holds)
    }

    /// Of the combination that the contract has evidence for.
    pub fn review(&self, name: &str, decision: &str, expires_at: Option<Timestamp>) {
        let evidence =
            self.spec("evidence", |spec| spec["evidence"].is_array())["evidence"][0].take();
        let spec = json!({
            "fingerprint": evidence["fingerprint"], "combination": evidence["combination"], "decision": decision,
            "reviewer": "admin", "reason": "test", "suiteVersion": 1, "expiresAt": expires_at,
        });
        let review = json!({"apiVersion": "rocmcontract.io/v1alpha1", "kind": "RocmReview", "metadata": {"name": name}, "spec": spec});
        self.api.put(REVIEWS, review);
    }

    pub fn retest(&self, value: &str) {
        let patch = json!({"metadata": {"annotations": {"rocmcontract.io/retest": value}}});
        self.api.merge(CONTRACTS, NODE, &patch);
    }

    /// From now on the API server never answers.
    pub fn cut_off(&self) {
        self.api.ignore("*", CONTRACTS);
        self.api.ignore("*", REVIEWS);
    }
}

/// Waits until the page at `path` of the agent's own port holds `text`.
pub fn serves(agent: &Plugin, path: &str, text: &str) {
    serves_any(agent, path, &[text]);
}

fn serves_any(agent: &Plugin, path: &str, texts: &[&str]) {
    let line = agent.logged("serving metrics on ").unwrap();
    let page = || {
        let (mut stream, mut page) = (
            TcpStream::connect(line.rsplit(' ').next().unwrap()).unwrap(),
            String::new(),
        );
        stream
            .write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())
            .unwrap();
        stream.read_to_string(&mut page).unwrap();
        page
    };
    let holds = |page: String| texts.iter().any(|text| page.contains(text));
    assert!(
        eventually(texts[0], || holds(page()).then_some(())).is_ok(),
        "none of {texts:?} in {}",
        page()
    );
}

/// Waits until the metrics give `gpu` this verdict.
pub fn judges(agent: &Plugin, gpu: &str, verdict: &str) {
    let line = |node| {
        format!(r#"rocm_agent_gpu_offered{{gpu="{gpu}",node="{node}",verdict="{verdict}"}}"#)
    };
    // An agent with no cluster has no name for its node.
    serves_any(agent, "/metrics", &[&line(NODE), &line("")]);
}
