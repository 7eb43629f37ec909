//! `kubectl rocm image`, with a mock registry and a mock API server.

use std::{fs, process::Command};

use rocm_contract::{
    identity::Toolchain,
    image::Image,
    toolchains::{Build, Declared},
};
use rocm_image::{
    Binary, ImageToolchain, Report,
    testing::{Layer, MockRegistry, TestImage, gpu_binary},
};
use rocm_mock_api::MockApi;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fleet::{approved, cluster, fingerprint, node};

const HIP: &str = "6.3.42134";

fn trainer(prefix: &str) -> TestImage {
    let layer = Layer::default().rocm(prefix, HIP, "a");
    TestImage::of(&[layer.program("train", gpu_binary(&["gfx90a"]))])
}

/// The output on success, and otherwise the error.
fn run(home: &TempDir, arguments: &str) -> Result<String, String> {
    let output = Command::new(env!("CARGO_BIN_EXE_kubectl-rocm"))
        .arg("image")
        .args(arguments.split(' '))
        .current_dir(home)
        .env_clear()
        .envs(["HOME", "DOCKER_CONFIG", "PATH"].map(|name| (name, home.path())))
        .env("KUBECONFIG", home.path().join("kubeconfig"))
        .output()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    if output.status.success() {
        Ok(text)
    } else {
        Err(text)
    }
}

fn with_cluster() -> (TempDir, MockApi) {
    let (home, api) = (TempDir::new().unwrap(), MockApi::start());
    fs::write(home.path().join("kubeconfig"), api.kubeconfig().to_string()).unwrap();
    for gfx in ["gfx90a", "gfx942"] {
        api.put(
            "rocmcontracts",
            json!({"metadata": {"name": gfx}, "spec": node(gfx, &[&[]])}),
        );
    }
    (home, api)
}

#[test]
fn an_archive_is_read_with_no_cluster() {
    let (home, image) = (TempDir::new().unwrap(), trainer("opt/rocm"));
    fs::write(home.path().join("app.tar"), image.archive("app:1")).unwrap();
    let json = run(&home, "oci-archive:app.tar:app:1 -o json").unwrap();
    let report: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(report["digest"], image.digest);
    assert_eq!(report["toolchain"]["hipVersion"], HIP);
    assert_eq!(report["toolchain"]["path"], "/opt/rocm");
    assert_eq!(
        report["binaries"],
        json!([{"path": "/train", "targets": ["gfx90a"], "required": true}])
    );
    assert_eq!(report["targets"], json!(["gfx90a"]));
    assert_eq!(report.get("platforms"), None);
    let text = run(&home, "oci-archive:app.tar").unwrap();
    assert!(text.contains("HIP 6.3.42134, in /opt/rocm"), "{text}");
    assert!(
        run(&home, "oci-archive:absent.tar")
            .unwrap_err()
            .contains("cannot read absent.tar")
    );
}

#[test]
fn dockers_logins_and_helpers_are_used() {
    let (home, registry) = (TempDir::new().unwrap(), MockRegistry::start());
    let arguments = registry.push("app:1", &trainer("opt/rocm")) + " --plain-http";
    let config = home.path().join("config.json");
    let stored = registry.require_password("user", "word");
    assert!(run(&home, &arguments).unwrap_err().contains("no login for"));
    fs::write(&config, stored).unwrap();
    run(&home, &arguments).unwrap();

    fs::write(&config, r#"{"credsStore": "vault"}"#).unwrap();
    assert!(
        run(&home, &arguments)
            .unwrap_err()
            .contains("cannot run docker-credential-vault")
    );
    // A script of our own could still be open for writing in a child that another test has forked.
    std::os::unix::fs::symlink("/bin/sh", home.path().join("docker-credential-vault")).unwrap();
    let answer = r#"{"Username": "user", "Secret": "word"}"#;
    let script = format!(
        "read host; [ $host = {} ] && echo '{answer}'",
        registry.host()
    );
    fs::write(home.path().join("get"), script).unwrap();
    run(&home, &arguments).unwrap();
}

#[test]
fn a_cluster_adds_its_platforms_and_one_that_fails_only_a_warning() {
    let ((home, api), registry) = (with_cluster(), MockRegistry::start());
    let name = registry.push("app:1", &trainer("opt/rocm"));
    let text = run(&home, &format!("{name} --plain-http")).unwrap();
    for step in [
        &format!("kubectl rocm image {name} --declare NAME"),
        "build /train for gfx942",
    ] {
        assert!(text.contains(step), "{text}");
    }
    api.refuse("list", "rocmcontracts", 403);
    let text = run(&home, &format!("{name} --plain-http")).unwrap();
    assert!(
        text.contains("Digest:") && text.contains("warning: the platforms are left out"),
        "{text}"
    );
}

#[test]
fn declaring_pins_the_digest_and_replaces_no_image_unasked() {
    let ((home, api), registry) = (with_cluster(), MockRegistry::start());
    let declare = |image: &TestImage, flags: &str| {
        let name = registry.push("app:1", image);
        run(&home, &format!("{name} --plain-http --declare {flags}"))
    };
    let spec = || api.get("rocmtoolchains", "six")["spec"].clone();
    let (first, second) = (trainer("opt/rocm"), trainer("srv/env"));
    let text = declare(&first, "six --pull-secret login").unwrap();
    assert!(
        text.contains("/six created") && text.contains("--toolchain six"),
        "{text}"
    );
    let pinned = format!("{}/app:1@{}", registry.host(), first.digest);
    assert_eq!(spec()["image"], pinned);
    assert!(declare(&first, "six").unwrap().contains("/six configured"));

    assert!(declare(&second, "six").unwrap_err().contains("--replace"));
    assert_eq!(spec()["image"], pinned);
    declare(&second, "six --replace").unwrap();
    assert_eq!(
        spec()["env"],
        json!([{"name": "ROCM_PATH", "value": "/srv/env"}])
    );
    assert_eq!(spec()["imagePullSecrets"], json!([{"name": "login"}]));

    assert!(
        declare(&first, "host")
            .unwrap_err()
            .contains("node's own ROCm")
    );
    assert!(
        declare(&TestImage::of(&[]), "empty")
            .unwrap_err()
            .contains("has no ROCm")
    );
    assert!(
        run(&home, "oci-archive:app.tar --declare seven")
            .unwrap_err()
            .contains("push the image")
    );
    assert_eq!(api.list("rocmtoolchains").len(), 1);
}

#[test]
fn each_platform_says_whether_the_image_is_approved_there() {
    let fleet = cluster([
        ("old", node("gfx90a", &[&[]])),
        ("new", node("gfx942", &[&[]])),
    ]);
    let fleet = approved(&fleet, "old");
    let declared = Declared {
        name: "six".into(),
        image: Image::parse("base:1"),
        workload_images: vec![],
        observed: vec![],
        builds: vec![Build {
            image_digest: "base".into(),
            content: "same".into(),
            probed: Some(Toolchain {
                hip_version: HIP.into(),
                ..Toolchain::default()
            }),
        }],
        is_being_read: false,
    };
    let on_platforms = |content: Option<&str>| {
        let toolchain = |content: &str| ImageToolchain {
            content: content.into(),
            ..ImageToolchain::default()
        };
        let report = Report {
            toolchain: content.map(toolchain),
            binaries: vec![Binary {
                path: "/extra.so".into(),
                targets: vec!["gfx942".into()],
                required: false,
            }],
            ..Report::default()
        };
        kubectl_rocm::image::standing(&fleet, vec![declared.clone()], "app:1", &report).platforms
    };
    let verdicts = |content| {
        on_platforms(content)
            .iter()
            .map(|row| row.approved)
            .collect::<Vec<_>>()
    };
    assert_eq!(verdicts(Some("same")), [true, false]);
    assert_eq!(verdicts(Some("other")), [false, false]);
    assert_eq!(verdicts(None), [true, false]);
    let [old, new] = &on_platforms(Some("same"))[..] else {
        panic!("two platforms")
    };
    assert!(old.can_run && old.next_step.is_none() && old.gaps == ["/extra.so"]);
    let command = format!("kubectl rocm approve {}", fingerprint(&fleet, "new"));
    assert!(
        new.next_step.as_ref().unwrap().contains(&command),
        "{new:?}"
    );
}
