//! As much of a Kubernetes API server as the tests need, with faults on demand.
//!
//! It stores any JSON under any plural and name, and knows lists in pages, watches, patches and preconditions.
//! It has no schemas, no admission and no controllers, and keeps namespaces only as a field.

mod request;
mod server;
mod store;

use std::{
    fmt::Debug,
    net::{SocketAddr, TcpListener},
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

pub use self::request::Request;
use self::server::{Fault, Scripted, Server};

/// Far more than anything takes on an idle machine: no test is a measurement.
const PATIENCE: Duration = Duration::from_secs(90);

/// A server on a loopback port and a thread of its own, which lasts as long as the test's process.
#[derive(Clone)]
pub struct MockApi {
    address: SocketAddr,
    server: Arc<Server>,
}

impl MockApi {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let api = Self {
            address: listener.local_addr().expect("a bound port"),
            server: Arc::default(),
        };
        let server = api.server.clone();
        std::thread::spawn(move || server.serve(listener).expect("the mock API server runs"));
        api
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn config(&self) -> kube::Config {
        kube::Config::new(self.url().parse().expect("a URL"))
    }

    /// It must be called inside a tokio runtime.
    pub fn client(&self) -> kube::Client {
        self.config().try_into().expect("a client")
    }

    /// The content of a kubeconfig file for this server.
    pub fn kubeconfig(&self) -> Value {
        json!({
            "current-context": "mock",
            "contexts": [{"name": "mock", "context": {"cluster": "mock", "user": "mock"}}],
            "clusters": [{"name": "mock", "cluster": {"server": self.url()}}],
            "users": [{"name": "mock", "user": {}}],
        })
    }

    /// Creates the object, or replaces the one of its name.
    pub fn put(&self, plural: &str, object: Value) {
        self.server.store().put(plural, object);
    }

    /// Applies a merge patch to an object that exists.
    pub fn merge(&self, plural: &str, name: &str, patch: &Value) {
        let mut store = self.server.store();
        let mut object = store.get(plural, name).expect("the object exists").clone();
        json_patch::merge(&mut object, patch);
        store.put(plural, object);
    }

    /// The object, or null.
    pub fn get(&self, plural: &str, name: &str) -> Value {
        let store = self.server.store();
        store.get(plural, name).cloned().unwrap_or_default()
    }

    /// In the order of their names.
    pub fn list(&self, plural: &str) -> Vec<Value> {
        self.server.store().all(plural).cloned().collect()
    }

    pub fn delete(&self, plural: &str, name: &str) {
        self.server.store().delete(plural, name);
    }

    /// Answers such requests with an HTTP status. Verbs are RBAC's, and `*` is any. Open watches end.
    pub fn refuse(&self, verb: &str, plural: &str, code: u16) {
        self.server.add_fault(verb, plural, Fault::Refuse(code));
    }

    /// Never answers such requests, and lets open watches fall silent, as over a connection that has died.
    pub fn ignore(&self, verb: &str, plural: &str) {
        self.server.add_fault(verb, plural, Fault::Ignore);
    }

    /// From now on gives this answer to a `request` such as `GET /apis`.
    pub fn script(&self, request: &str, code: u16, warnings: &[&str], body: Value) {
        self.server.script(Scripted {
            request: request.to_owned(),
            code,
            warnings: warnings.iter().map(ToString::to_string).collect(),
            body,
        });
    }

    /// Ends every fault.
    pub fn allow_all(&self) {
        self.server.clear_faults();
    }

    /// Gives at most this many items a page, whatever limit is asked for.
    pub fn limit_pages_to(&self, items: usize) {
        self.server.store().largest_page = Some(items);
    }

    /// Every request so far, refused ones too.
    pub fn requests(&self) -> Vec<Request> {
        self.server.requests()
    }
}

/// Blocks until what `look` sees satisfies `holds`, and returns that.
#[track_caller]
pub fn until<T: Debug>(what: &str, mut look: impl FnMut() -> T, holds: impl Fn(&T) -> bool) -> T {
    let began = Instant::now();
    loop {
        let seen = look();
        if holds(&seen) {
            return seen;
        }
        assert!(
            began.elapsed() < PATIENCE,
            "gave up waiting for {what}; last saw {seen:?}"
        );
        std::thread::sleep(Duration::from_millis(30));
    }
}
