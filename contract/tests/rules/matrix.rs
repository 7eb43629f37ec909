use rocm_contract::{
    evidence::summarize,
    matrix::{MAX_STORED_ROWS, Matrix, NodeView, build},
    node::NodeReport,
    review::Standings,
    verdict::Verdict,
};

use crate::fixtures::{approving, combination, node, tested};

fn matrix(nodes: &[NodeReport], assigned: &[String], standings: &Standings) -> Matrix {
    let names: Vec<String> = (0..nodes.len()).map(|at| format!("node-{at}")).collect();
    build(
        names.iter().zip(nodes).map(|(name, report)| NodeView {
            name,
            report,
            assigned: assigned.iter().map(String::as_str).collect(),
        }),
        standings,
    )
}

#[test]
fn the_claim_takes_two_combinations_that_are_both_reviewed_and_passing() {
    let (a, b) = (combination("gfx942", "6.3"), combination("gfx90a", "6.3"));
    let failing = NodeReport {
        evidence: summarize([&tested(0, &b, &["fma"])]),
        ..node(&b, 1)
    };
    let (one, both) = (
        approving(std::slice::from_ref(&a)),
        approving(&[a.clone(), b.clone()]),
    );
    let claim = |nodes: &[NodeReport], standings| matrix(nodes, &[], standings).claim_allowed;
    assert!(claim(&[node(&a, 1), node(&b, 1)], &both));
    assert!(
        claim(&[node(&a, 1), failing.clone(), node(&b, 1)], &both),
        "one faulty GPU is not the combination's fault"
    );
    assert!(!claim(&[node(&a, 1), node(&b, 1)], &one));
    assert!(
        !claim(&[node(&a, 1), node(&a, 8)], &both),
        "two nodes of one combination, and a review with no node"
    );
    assert_eq!(
        matrix(&[node(&a, 1), failing], &[], &both).claim_blockers[1],
        format!("{} on gfx90a is Failed", b.fingerprint())
    );
}

#[test]
fn untested_nodes_and_toolchains_have_their_place() {
    let own = combination("gfx942", "6.3");
    let bare = NodeReport {
        toolchains: Vec::new(),
        evidence: Vec::new(),
        ..node(&combination("gfx90a", ""), 2)
    };
    let untested = NodeReport {
        evidence: Vec::new(),
        ..node(&own, 4)
    };
    let nodes = [node(&own, 8), untested, bare, NodeReport::default()];
    let summary = |declared: &[String]| -> Vec<_> {
        let rows = matrix(&nodes, declared, &Standings::default())
            .rows
            .into_iter();
        rows.map(|row| {
            (
                row.platform.gfx,
                Vec::from_iter(row.toolchain_names).concat(),
                row.verdict,
                row.nodes,
                row.untested_gpus,
            )
        })
        .collect()
    };
    let row = |gfx: &str, name: &str, verdict, nodes, untested| {
        (gfx.to_owned(), name.to_owned(), verdict, nodes, untested)
    };
    let host = row("gfx942", "host", Verdict::Unreviewed, 2, 4);
    assert_eq!(
        summary(&[]),
        [row("gfx90a", "", Verdict::Untested, 1, 2), host.clone()]
    );
    let with_image = [
        row("gfx90a", "image", Verdict::Untested, 1, 2),
        host,
        row("gfx942", "image", Verdict::Untested, 2, 12),
    ];
    assert_eq!(summary(&["image".to_owned()]), with_image);
}

#[test]
fn the_matrix_is_whole_and_its_stored_copy_leaves_out_rows_without_nodes_first() {
    let reviewed: Vec<_> = (0..200)
        .map(|at| combination("gfx900", &at.to_string()))
        .collect();
    let found = matrix(
        &[node(&combination("gfx942", "6.3"), 1)],
        &[],
        &approving(&reviewed),
    );
    assert_eq!((found.rows.len(), found.omitted_rows), (201, 0));
    let found = found.for_storing();
    assert_eq!(
        (found.rows.len(), found.omitted_rows, found.rows[0].nodes),
        (MAX_STORED_ROWS, 201 - MAX_STORED_ROWS, 1)
    );
}

#[test]
fn a_toolchain_has_rows_only_on_the_platforms_of_the_nodes_that_it_selects() {
    let (instinct, radeon) = (combination("gfx942", "6.3"), combination("gfx1101", "6.3"));
    let (instinct, radeon) = (node(&instinct, 1), node(&radeon, 1));
    let view = |name, report, assigned| NodeView {
        name,
        report,
        assigned,
    };
    let nodes = [
        view("a", &instinct, vec![]),
        view("b", &radeon, vec!["desktop"]),
    ];
    let rows = build(nodes, &Standings::default()).rows;
    let untested = rows.iter().filter(|row| row.verdict == Verdict::Untested);
    let targets: Vec<&str> = untested.map(|row| row.platform.gfx.as_str()).collect();
    assert_eq!((rows.len(), targets), (3, vec!["gfx1101"]));
}
