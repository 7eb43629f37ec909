//! Drives the local cluster as a user would, through `e2e/run`.
//!
//! The three nodes have three platforms, so a test that keeps to one [`Node`] runs beside two others. A test that
//! changes what they share takes the [`WholeCluster`].

mod device_list;
mod node;
mod user;
mod whole;

use std::{
    io::Write,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::Value;

pub use self::{device_list::DeviceListWatcher, node::Node, user::User, whole::WholeCluster};

pub const REGISTRY: &str = "10.200.0.1:5000";
/// It serves the same images. Only one test uses it, and so may stop it.
pub const SPARE_REGISTRY: &str = "10.200.0.1:5001";
const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
/// Far more than anything takes on an idle machine: no test here is a measurement.
const PATIENCE: Duration = Duration::from_secs(150);

/// Runs `script` on the host, in the repository. Both results hold standard output and then standard error.
pub fn on_host(script: &str, input: &str) -> Result<String, String> {
    let mut child = Command::new("bash")
        .args(["-e", "-o", "pipefail", "-c", script])
        .current_dir(REPOSITORY)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("bash starts");
    child
        .stdin
        .take()
        .expect("stdin is piped")
        .write_all(input.as_bytes())
        .expect("the script reads its input");
    let output = child.wait_with_output().expect("the script ends");
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
        .trim()
        .to_owned();
    if output.status.success() {
        Ok(text)
    } else {
        Err(text)
    }
}

fn through_run(options: &str, script: &str, input: &str) -> Result<String, String> {
    on_host(
        &format!(
            "e2e/run {options} bash -e -o pipefail -c '{}'",
            script.replace('\'', r"'\''")
        ),
        input,
    )
}

pub fn attempt(script: &str) -> Result<String, String> {
    through_run("", script, "")
}

#[track_caller]
pub fn run(script: &str) -> String {
    match attempt(script) {
        Ok(output) => output,
        Err(output) => panic!("{script}\n{output}"),
    }
}

/// Pushes an image that is built on busybox or a ROCm version, with code for `gfx` if that is not empty.
#[track_caller]
pub fn push(name: &str, base: &str, gfx: &str) -> String {
    on_host(&format!("e2e/cluster push {name} {base} {gfx}"), "").expect("the image is pushed");
    format!("{REGISTRY}/{name}")
}

pub fn apply(manifest: &Value, flags: &str) -> Result<String, String> {
    through_run(
        "",
        &format!("kubectl apply {flags} -f -"),
        &manifest.to_string(),
    )
}

/// `kubectl get WHAT`, or null if there is no such thing.
pub fn get(what: &str) -> Value {
    attempt(&format!("kubectl get {what} -o json"))
        .ok()
        .and_then(|text| serde_json::from_str(&text).ok())
        .unwrap_or_default()
}

/// The object at an API path, or null. It is for polling, since kubectl takes ten times the CPU to start.
pub(crate) fn fetch(path: &str) -> Value {
    let tls = "--cacert ca.crt --cert admin.crt --key admin.key";
    let reply = attempt(&format!(
        "cd $ROCM_E2E_CLUSTER/pki; curl -sf -m 10 {tls} https://10.200.0.1:6443{path}"
    ));
    reply
        .ok()
        .and_then(|text| serde_json::from_str(&text).ok())
        .unwrap_or_default()
}

/// The series that Prometheus gives for `expression` now.
pub fn query(expression: &str) -> Vec<Value> {
    let reply = through_run(
        "",
        "curl -sS localhost:9090/api/v1/query --data-urlencode query@-",
        expression,
    )
    .expect("Prometheus answers");
    let reply: Value = serde_json::from_str(&reply).expect("Prometheus answers in JSON");
    reply["data"]["result"]
        .as_array()
        .unwrap_or_else(|| panic!("{expression}: {reply}"))
        .clone()
}

/// Waits until what `look` sees satisfies `holds`, and returns that.
#[track_caller]
pub fn until<T: std::fmt::Debug>(
    what: &str,
    mut look: impl FnMut() -> T,
    holds: impl Fn(&T) -> bool,
) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let seen = look();
        if holds(&seen) {
            return seen;
        }
        assert!(
            Instant::now() < deadline,
            "gave up waiting for {what}; last saw {seen:?}"
        );
        std::thread::sleep(Duration::from_millis(700));
    }
}

/// Waits until `script` prints `text`, whatever its exit status.
#[track_caller]
pub fn until_prints(script: &str, text: &str) -> String {
    let look = || attempt(script).unwrap_or_else(|output| output);
    until(&format!("`{script}` to print {text:?}"), look, |output| {
        output.contains(text)
    })
}

#[track_caller]
pub fn assert_refused(outcome: Result<String, String>, text: &str) {
    let message = outcome.expect_err("it should have been refused");
    assert!(
        message.contains(text),
        "the refusal lacks {text:?}: {message}"
    );
}

/// Reads a command's JSON output.
#[track_caller]
pub fn parse(text: &str) -> Value {
    serde_json::from_str(text).expect(text)
}
