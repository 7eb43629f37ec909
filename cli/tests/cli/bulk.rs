//! Many combinations in one command.

use serde_json::{Value, json};

use crate::{
    fleet::{add_toolchain, node},
    program::Rig,
};

/// The usual nodes, and `pool`, whose GPUs pass two toolchains. All but `good` have the label `new`.
fn fleet() -> Rig {
    let rig = Rig::new();
    let mut report = node("gfx942", &[&[], &[]]);
    add_toolchain(&mut report, "torch", "7.0.51831", &[&[], &[]]);
    rig.api.put(
        "rocmcontracts",
        json!({"metadata": {"name": "pool"}, "spec": report}),
    );
    for (name, age) in [("good", "old"), ("pool", "new"), ("radeon", "new")] {
        let metadata = json!({"name": name, "labels": {"age": age, "name": name}});
        rig.api.put("nodes", json!({"metadata": metadata}));
    }
    rig
}

fn reviews(rig: &Rig) -> usize {
    rig.api.list("rocmreviews").len()
}

#[test]
fn what_is_named_is_approved_whole_or_not_at_all() {
    let rig = fleet();
    assert_eq!(
        (
            rig.run("approve good radeon --reason a").status,
            reviews(&rig)
        ),
        (1, 0)
    );
    assert_eq!(
        (
            rig.run("approve good absent --reason a").status,
            reviews(&rig)
        ),
        (2, 0)
    );
    let said = rig.succeed("approve Good,node/faulty pool --reason a");
    assert!(said.contains("This opens 5 GPUs on 3 nodes"), "{said}");
    assert_eq!(reviews(&rig), 2);
}

#[test]
fn a_selector_approves_what_it_can_and_names_the_rest() {
    let rig = fleet();
    let ran = rig.run("approve -l age=new --reason a");
    assert!(
        ran.stdout.contains("This opens 2 GPUs on 1 node (pool)")
            && ran.stdout.contains("Left out: no GPU passes"),
        "{}",
        ran.stdout
    );
    assert_eq!((ran.status, reviews(&rig)), (1, 2));
    for (flags, cause) in [
        ("-l age=none", "no node matches age=none"),
        (
            "-l age=old --toolchain torch",
            "has a GPU under toolchain torch",
        ),
        ("--selector=", "expected 1 to"),
        ("-l age=new good", "cannot be used with"),
    ] {
        let ran = rig.run(&format!("approve {flags} --reason a"));
        assert!(
            ran.status == 2 && ran.stderr.contains(cause),
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn a_waiver_goes_only_to_the_combinations_that_fail_its_case() {
    let rig = fleet();
    let list = rig.succeed("approve -l age=new --reason a --waive fp16,wmma -o json");
    let list: Value = serde_json::from_str(&list).unwrap();
    let waivers = |item: &Value| item["spec"]["waivedCases"].clone();
    let waivers: Vec<Value> = list["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(waivers)
        .collect();
    assert_eq!(waivers, [json!(["fp16", "wmma"]), Value::Null, Value::Null]);
    let mistyped = rig.succeed("approve pool radeon --reason a --waive typo");
    assert!(
        mistyped.contains("None of these fails typo") && mistyped.contains("Waived:"),
        "{mistyped}"
    );
    assert!(
        rig.run("approve pool radeon --reason a --unwaive typo")
            .stderr
            .contains("typo is not waived")
    );
}

#[test]
fn many_combinations_are_never_closed_unasked() {
    let rig = fleet();
    rig.succeed("approve -l name=pool --reason a");
    let ran = rig.run("revoke -l name=pool --reason a");
    // Neither revocation would close these GPUs alone.
    assert!(
        ran.stdout.contains("This closes 2 GPUs on 1 node"),
        "{}",
        ran.stdout
    );
    assert!(ran.status == 1 && ran.stderr.contains("add --yes") && reviews(&rig) == 2);

    let (shown, succeeded) = rig.on_terminal("revoke -l name=pool --reason a", "n\n");
    assert!(
        shown.contains("Revoke 2 combinations? [y/N]") && !succeeded && reviews(&rig) == 2,
        "{shown}"
    );
    rig.succeed("revoke -l name=pool --reason a --yes");
    assert_eq!(reviews(&rig), 4);

    rig.succeed("approve good --reason a --waive gemm");
    let narrower = rig.run("approve -l age=old --reason a --unwaive gemm");
    assert!(narrower.stderr.contains("add --yes"), "{}", narrower.stderr);
}
