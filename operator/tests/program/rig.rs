//! A mock cluster, and operators that run against it.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
};

use k8s_openapi::ByteString;
use rocm_contract::{identity::Combination, node::NodeReport, review::Decision};
use rocm_mock_api::{MockApi, Request, until};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixtures::approval;

pub const NAME: &str = "rocm-contract";
pub const MUTATING: &str = "mutatingwebhookconfigurations";
pub const VALIDATING: &str = "validatingwebhookconfigurations";

/// A cluster as the chart leaves it.
pub struct Cluster {
    pub api: MockApi,
    home: TempDir,
}

impl Cluster {
    pub fn new() -> Self {
        let (api, home) = (MockApi::start(), TempDir::new().unwrap());
        fs::write(home.path().join("config"), api.kubeconfig().to_string()).unwrap();
        api.put("secrets", json!({"metadata": {"name": NAME}}));
        for kind in [MUTATING, VALIDATING] {
            api.put(
                kind,
                json!({"metadata": {"name": NAME}, "webhooks": [{"clientConfig": {}}]}),
            );
        }
        Self { api, home }
    }

    pub fn add_node(&self, name: &str, report: &NodeReport) {
        self.api.put("nodes", json!({"metadata": {"name": name}}));
        self.api.put(
            "rocmcontracts",
            json!({"metadata": {"name": name}, "spec": report}),
        );
    }

    pub fn review(&self, combination: &Combination, decision: Decision) {
        let mut review = approval(combination);
        review.decision = decision;
        let name = format!("{}-{decision:?}", review.fingerprint);
        self.api.put(
            "rocmreviews",
            json!({"metadata": {"name": name}, "spec": review}),
        );
    }

    #[track_caller]
    pub fn until(&self, plural: &str, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        until(
            &format!("{plural}/{name}"),
            || self.api.get(plural, name),
            holds,
        )
    }

    pub fn writes_to(&self, plural: &str) -> Vec<Request> {
        let mut requests = self.api.requests();
        requests.retain(|request| request.is_write() && request.plural == plural);
        requests
    }

    pub fn start_operator(&self, flags: &[&str]) -> Operator {
        let mut child = Command::new(env!("CARGO_BIN_EXE_rocm-operator"))
            .env_clear()
            .env("KUBECONFIG", self.home.path().join("config"))
            .args([
                "--namespace=ns",
                "--log-json",
                "--listen=127.0.0.1:0",
                "--webhook-listen=127.0.0.1:0",
            ])
            .args(flags)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let log = Arc::<Mutex<Vec<String>>>::default();
        let writer = log.clone();
        std::thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                writer.lock().unwrap().push(line);
            }
        });
        Operator {
            child,
            log,
            api: self.api.clone(),
        }
    }
}

pub struct Operator {
    pub child: Child,
    log: Arc<Mutex<Vec<String>>>,
    api: MockApi,
}

impl Drop for Operator {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The body of the answer to a GET, or to a POST of `body`.
fn request(config: kube::Config, path: &str, body: Option<&Value>) -> kube::Result<String> {
    let request = axum::http::Request::builder()
        .method(if body.is_some() { "POST" } else { "GET" })
        .uri(path)
        .header("content-type", "application/json")
        .body(body.map(Value::to_string).unwrap_or_default().into_bytes());
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let config = rocm_daemon::client::failing_promptly(config);
    runtime.block_on(async {
        kube::Client::try_from(config)?
            .request_text(request.unwrap())
            .await
    })
}

impl Operator {
    /// By SIGTERM, so that it gives up the lease.
    pub fn stop(&mut self) {
        let pid = self.child.id().to_string();
        assert!(Command::new("kill").arg(pid).status().unwrap().success());
        assert!(self.child.wait().unwrap().success());
    }

    /// Waits for a line of the log that has `text`.
    #[track_caller]
    pub fn until_logged(&self, text: &str) -> Value {
        let has_text = |line: &String| line.contains(text);
        let log = until(
            text,
            || self.log.lock().unwrap().clone(),
            |log| log.iter().any(has_text),
        );
        serde_json::from_str(&log.into_iter().find(has_text).unwrap()).unwrap()
    }

    fn config(&self, scheme: &str, serving: &str) -> kube::Config {
        let address = self.until_logged(serving)["fields"]["address"].take();
        kube::Config::new(
            format!("{scheme}://{}", address.as_str().unwrap())
                .parse()
                .unwrap(),
        )
    }

    #[track_caller]
    pub fn until_ready(&self, wanted: bool) {
        let is_ready = || request(self.config("http", "serving metrics"), "/readyz", None).is_ok();
        until("readiness", is_ready, |now| *now == wanted);
    }

    pub fn metrics(&self) -> String {
        request(self.config("http", "serving metrics"), "/metrics", None).unwrap()
    }

    #[track_caller]
    pub fn until_metric(&self, line: &str) -> String {
        until(
            line,
            || self.metrics(),
            |text| text.lines().any(|found| found == line),
        )
    }

    /// Asks the webhook as the API server would, trusting only the bundle that is in its configuration.
    pub fn admit(&self, path: &str, object: &Value) -> Value {
        let mut config = self.config("https", "serving the webhook");
        let bundle =
            self.api.get(VALIDATING, NAME)["webhooks"][0]["clientConfig"]["caBundle"].take();
        let bundle: ByteString = serde_json::from_value(bundle).unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, bundle.0).unwrap();
        config.root_cert_file = Some(file.path().to_owned());
        config.tls_server_name = Some(format!("{NAME}.ns.svc"));
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
            "uid": "1",
            "kind": {"group": "", "version": "v1", "kind": "Any"},
            "resource": {"group": "", "version": "v1", "resource": "any"},
            "namespace": object["metadata"]["namespace"].as_str().unwrap_or("team"),
            "operation": "CREATE",
            "userInfo": {},
            "object": object,
        }});
        let answer = request(config, path, Some(&review)).unwrap();
        serde_json::from_str::<Value>(&answer).unwrap()["response"].take()
    }
}

pub fn patched(mut object: Value, response: &Value) -> Value {
    let ByteString(bytes) = serde_json::from_value(response["patch"].clone()).unwrap();
    let patch: json_patch::Patch = serde_json::from_slice(&bytes).unwrap();
    json_patch::patch(&mut object, &patch).unwrap();
    object
}

pub fn gpu_pod(name: &str) -> Value {
    json!({
        "metadata": {"name": name, "namespace": "team", "labels": {"rocmcontract.io/toolchain": "host"}},
        "spec": {"containers": [{"name": "job", "image": "localhost/job", "resources": {"limits": {"amd.com/gpu": "1"}}}]},
    })
}
