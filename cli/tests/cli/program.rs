//! The program itself: flags, requests, output streams and exit status.

mod incident;

use std::{
    fs,
    io::Write,
    path::Path,
    process::{Command, Stdio},
};

use rocm_contract::{node::ClosedGpus, verdict::Verdict};
use rocm_mock_api::MockApi;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fleet::{approval, fingerprint, mixed};

const PROGRAM: &str = env!("CARGO_BIN_EXE_kubectl-rocm");

pub struct Rig {
    pub home: TempDir,
    pub api: MockApi,
}

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Rig {
    pub fn new() -> Self {
        let api = MockApi::start();
        api.limit_pages_to(1);
        for (name, contract) in mixed().nodes {
            api.put(
                "rocmcontracts",
                json!({"metadata": {"name": name}, "spec": contract.report}),
            );
        }
        api.put(
            "rocmcontracts",
            json!({"metadata": {"name": "future"}, "spec": {"mode": "unheard-of"}}),
        );
        let matrix =
            json!({"metadata": {"name": "cluster"}, "spec": {}, "status": crate::matrix::sample()});
        api.put("portabilitymatrices", matrix);

        let home = TempDir::new().unwrap();
        let mut config = api.kubeconfig();
        let second = json!({"name": "second", "context": {"cluster": "mock", "user": "mock", "namespace": "second"}});
        config["contexts"].as_array_mut().unwrap().push(second);
        fs::write(home.path().join("config"), config.to_string()).unwrap();
        Self { home, api }
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .current_dir(self.home.path())
            .env("KUBECONFIG", self.home.path().join("config"))
            .stdin(Stdio::null());
        command
    }

    /// Standard output.
    #[track_caller]
    pub fn succeed(&self, arguments: &str) -> String {
        let ran = self.run(arguments);
        assert_eq!(ran.status, 0, "{arguments}: {}{}", ran.stdout, ran.stderr);
        ran.stdout
    }

    /// What the terminal shows when `answer` is typed, and whether the command succeeds.
    pub fn on_terminal(&self, arguments: &str, answer: &str) -> (String, bool) {
        let line = format!("'{PROGRAM}' {arguments}");
        let mut script = self.command("script");
        let mut child = script
            .args(["-qec", &line, "/dev/null"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut keyboard = child.stdin.take().unwrap();
        keyboard.write_all(answer.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let shown = String::from_utf8_lossy(&output.stdout).into_owned();
        (shown, output.status.success())
    }

    pub fn run(&self, arguments: &str) -> Ran {
        let output = self
            .command(PROGRAM)
            .args(arguments.split(' '))
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran {
            status: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

#[test]
fn the_command_line_is_well_formed() {
    kubectl_rocm::command().debug_assert();
}

#[test]
fn approving_twice_leaves_one_review_with_the_first_terms_and_the_second_reason() {
    let rig = Rig::new();
    let first = rig.run("approve node/good --reason first --expires 90d --waive gemm");
    assert!(
        first.stdout.contains("This opens 4 GPUs on 2 nodes")
            && first.stdout.ends_with(" created\n"),
        "{}",
        first.stderr
    );
    assert!(rig.api.list("rocmreviews")[0]["spec"]["expiresAt"].is_string());
    assert!(
        rig.run("approve good --reason second")
            .stdout
            .ends_with(" configured\n")
    );
    let [review] = &rig.api.list("rocmreviews")[..] else {
        panic!("one review")
    };
    let spec = &review["spec"];
    assert_eq!(
        (&spec["reason"], &spec["reviewer"]),
        (&json!("second"), &json!("mock"))
    );
    assert!(spec["expiresAt"].is_string() && spec["waivedCases"] == json!(["gemm"]));

    rig.run("approve good --reason third --expires never --unwaive gemm");
    let spec = &rig.api.list("rocmreviews")[0]["spec"];
    assert!(spec["expiresAt"].is_null() && spec["waivedCases"].is_null());
}

#[test]
fn a_dry_run_prints_only_the_manifest_and_writes_nothing() {
    let rig = Rig::new();
    for flag in ["--dry-run", "--dry-run=client", "--dry-run=server"] {
        let ran = rig.run(&format!(
            "revoke {flag} good --reason why --reviewer me -o yaml"
        ));
        let manifest: Value = serde_saphyr::from_str(&ran.stdout).unwrap();
        assert_eq!(
            (&manifest["kind"], &manifest["spec"]["decision"]),
            (&json!("RocmReview"), &json!("Revoked"))
        );
        assert_eq!(rocm_crds::read_review(&manifest["spec"]).1, None);
        assert!(ran.stderr.starts_with("Fingerprint:"));
    }
    assert_eq!(rig.api.list("rocmreviews"), [Value::Null; 0]);
}

#[test]
fn a_refusal_exits_1_and_wrong_usage_2_and_neither_writes() {
    let rig = Rig::new();
    for (arguments, status, words) in [
        ("approve radeon --reason why", 1, "--waive fp16,wmma"),
        ("approve nowhere --reason why", 2, "neither a node"),
        ("approve good --reason=", 2, "expected 1 to 4096 characters"),
        (
            "approve good --reason why --expires 2001-01-01",
            2,
            "not in the future",
        ),
        ("retest good nowhere", 2, "no node named nowhere"),
        ("retest good radeon --gpu gpu1", 2, "radeon has no GPU gpu1"),
        ("explain node/nowhere", 2, "there is no node nowhere"),
        ("explain service/x", 2, "no kind service"),
        (
            "explain pod job --context second",
            2,
            "no pod job in namespace second",
        ),
        (
            "explain pod/job -n third",
            2,
            "no pod job in namespace third",
        ),
        ("status --context absent", 2, "cannot find the cluster"),
    ] {
        let ran = rig.run(arguments);
        assert!(
            ran.status == status && ran.stderr.contains(words),
            "{arguments}: {}",
            ran.stderr
        );
    }
    let mut writes = rig
        .api
        .requests()
        .into_iter()
        .filter(rocm_mock_api::Request::is_write);
    assert!(writes.all(|request| request.plural == "selfsubjectreviews"));
}

#[test]
fn on_a_terminal_it_asks_and_anything_but_yes_writes_nothing() {
    let rig = Rig::new();
    for (answer, reviews) in [("\n", 0), ("y\n", 1)] {
        let (shown, succeeded) = rig.on_terminal("approve good --reason why", answer);
        assert!(shown.contains("Approve? [y/N]"));
        assert_eq!(
            (rig.api.list("rocmreviews").len(), succeeded),
            (reviews, reviews == 1)
        );
    }
}

#[test]
fn retest_and_acknowledge_set_a_new_value_each_time() {
    let rig = Rig::new();
    let annotate = |command: &str| {
        assert_eq!(rig.run(&format!("{command} node/faulty")).status, 0);
        rig.api.list("rocmcontracts")[0]["metadata"]["annotations"]
            [format!("rocmcontract.io/{command}")]
        .clone()
    };
    for command in ["retest", "acknowledge"] {
        assert_ne!(annotate(command), annotate(command));
    }
}

#[test]
fn every_reading_command_gives_json_and_survives_an_unreadable_contract() {
    let rig = Rig::new();
    let field = |arguments: &str, pointer: &str| {
        let ran = rig.run(&format!("{arguments} -o json"));
        serde_json::from_str::<Value>(&ran.stdout)
            .expect(&ran.stderr)
            .pointer(pointer)
            .cloned()
            .unwrap()
    };
    assert_eq!(field("matrix", "/claimAllowed"), false);
    assert_eq!(field("status", "/gpus"), 5);
    assert_eq!(
        field("diff good radeon", "/differences/0/field"),
        "fingerprint"
    );
    assert_eq!(field("explain node/radeon", "/findings/0/reason"), "Failed");
    rig.api.refuse("list", "rocmcontracts", 404);
    assert!(
        rig.run("status")
            .stderr
            .contains("is rocm-contract installed?")
    );
}

#[test]
fn kubectls_identity_flags_reach_the_server() {
    let rig = Rig::new();
    assert_eq!(
        rig.run("matrix --token abc --as someone --as-group team")
            .status,
        0
    );
    let headers = &rig.api.requests()[0].headers;
    assert_eq!(headers["authorization"], "Bearer abc");
    assert_eq!(headers["impersonate-user"], "someone");
    assert_eq!(headers["impersonate-group"], "team");
}

#[test]
fn a_server_that_never_answers_is_given_up_on() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let ran = Rig::new().run(&format!(
        "matrix --request-timeout 200ms --server http://{}",
        silent.local_addr().unwrap()
    ));
    assert!(
        ran.status == 2 && ran.stderr.contains("no answer from the API server"),
        "{}",
        ran.stderr
    );
}

#[test]
fn kubectl_is_given_completions() {
    let rig = Rig::new();
    let completer = rig.home.path().join("kubectl_complete-rocm");
    std::os::unix::fs::symlink(PROGRAM, &completer).unwrap();
    let complete = |words: &[&str]| {
        String::from_utf8(rig.command(&completer).args(words).output().unwrap().stdout).unwrap()
    };
    assert_eq!(complete(&["re"]), "revoke\nretest\n:4\n");
    assert_eq!(complete(&["approve", "--wa"]), "--waive\n:4\n");
    assert_eq!(complete(&["matrix", "-o", "h"]), "html\n:4\n");
    assert_eq!(complete(&["explain", "node/g"]), "node/good\n:4\n");
    assert!(
        complete(&["approve", "--context", "second", "rocmhip-"])
            .contains(&fingerprint(&mixed(), "good"))
    );
    assert!(rig.run("completion bash").stdout.contains("acknowledge"));
}

#[test]
fn retest_says_whose_errors_it_forgives() {
    let rig = Rig::new();
    let unhealthy = ClosedGpus {
        ids: vec!["gpu0".into()],
        reason: Verdict::Unhealthy,
        message: "500 uncorrectable errors".into(),
    };
    rig.api.merge(
        "rocmcontracts",
        "faulty",
        &json!({"spec": {"closed": [unhealthy]}}),
    );
    let retest = |flags: &str| {
        let said = rig.run(&format!("retest faulty{flags}")).stdout;
        let annotation = rig.api.get("rocmcontracts", "faulty")["metadata"]["annotations"]["rocmcontract.io/retest"].take();
        (
            said,
            rocm_contract::retest::RetestRequest::parse(annotation.as_str().unwrap()).gpus,
        )
    };
    let (said, named) = retest("");
    assert!(
        said.contains("No uncorrectable error is forgiven") && named.is_empty(),
        "{said}"
    );
    let (said, named) = retest(" --gpu gpu1");
    assert!(!said.contains("gpu0") && named == ["gpu1"], "{said}");
    let (said, named) = retest(" --gpu GPU0");
    assert!(
        said.contains("500 uncorrectable errors")
            && said.contains("are forgiven")
            && named == ["gpu0"],
        "{said}"
    );
}

#[test]
fn the_matrix_is_whole_when_its_resource_is_not() {
    let rig = Rig::new();
    rig.api.limit_pages_to(500);
    let mut review = approval(&mixed(), "good", &[]).unwrap().review;
    for number in 0..200 {
        review.combination.platform.driver_version = format!("7.{number}");
        review.fingerprint = review.combination.fingerprint();
        rig.api.put(
            "rocmreviews",
            json!({"metadata": {"name": review.fingerprint}, "spec": review}),
        );
    }
    rig.api.merge(
        "portabilitymatrices",
        "cluster",
        &json!({"status": {"omittedRows": 74}}),
    );
    let shown: Value = serde_json::from_str(&rig.run("matrix -o json").stdout).unwrap();
    assert_eq!(
        (
            shown["rows"].as_array().unwrap().len(),
            &shown["omittedRows"]
        ),
        (202, &json!(0))
    );
}
