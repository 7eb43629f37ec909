//! Clusters to ask about.

use jiff::Timestamp;
use kubectl_rocm::{
    Cluster,
    cluster::Contract,
    review::{self, Effects, Plan, Proposal, Refusal, Signature, Terms},
    select,
};
use proptest::test_runner::{Config, RngSeed};
use rocm_contract::{
    evidence::{Evidence, Outcome},
    group_ids,
    identity::{Combination, Platform, Toolchain},
    node::{ClosedGpus, DeviceGroup, Mode, Model, NamedToolchain, NodeReport},
    results::{Conformance, Failure},
    verdict::{Verdict, node_rulings},
};

pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        ..Config::default()
    }
}

pub fn now() -> Timestamp {
    "2030-01-01T00:00:00Z".parse().unwrap()
}

/// A node under the host toolchain, with one GPU for each list of failing cases.
pub fn node(gfx: &str, gpus: &[&[&str]]) -> NodeReport {
    let platform = Platform {
        gfx: gfx.into(),
        device_id: "0x740f".into(),
        compute_units: 104,
        driver_version: "6.10.5".into(),
        ..Platform::default()
    };
    let ids = (0..gpus.len()).map(|index| format!("gpu{index}")).collect();
    let devices = vec![DeviceGroup {
        model: Model {
            platform,
            eligible: true,
            ..Model::default()
        },
        ids,
        lost: vec![],
    }];
    let mut report = NodeReport {
        devices,
        ..NodeReport::default()
    };
    add_toolchain(&mut report, "host", "6.3.42134", gpus);
    report
}

pub fn add_toolchain(report: &mut NodeReport, name: &str, hip: &str, gpus: &[&[&str]]) {
    let toolchain = Toolchain {
        hip_version: hip.into(),
        ..Toolchain::default()
    };
    let combination = Combination::new(&report.devices[0].model.platform, &toolchain);
    for (cases, ids) in group_ids(
        gpus.iter()
            .enumerate()
            .map(|(index, cases)| (format!("gpu{index}"), cases)),
    ) {
        let failure = |case: &&str| Failure {
            case: (*case).into(),
            since: 1,
            others_pass: false,
            detail: "3 of 64 wrong".into(),
        };
        report.evidence.push(Evidence {
            fingerprint: combination.fingerprint(),
            toolchain_name: name.into(),
            combination: combination.clone(),
            record_digest: Some(format!("record-of-{}", ids[0])),
            ids,
            outcome: if cases.is_empty() {
                Outcome::Passed
            } else {
                Outcome::Failed
            },
            conformance: Conformance {
                suite_version: 2,
                passed: 10 - u32::try_from(cases.len()).unwrap(),
                failures: cases.iter().map(failure).collect(),
                unlisted_failures: 0,
                compiler_build: None,
                digest: cases.concat(),
                features: vec!["bf16".into()],
            },
            tested_at: now(),
            ..Evidence::default()
        });
    }
    report.toolchains.push(NamedToolchain {
        name: name.into(),
        toolchain,
        default: false,
    });
}

pub fn cluster(nodes: impl IntoIterator<Item = (&'static str, NodeReport)>) -> Cluster {
    let mut cluster = Cluster::empty(now());
    cluster
        .nodes
        .extend(nodes.into_iter().map(|(name, report)| {
            (
                name.into(),
                Contract {
                    report,
                    ..<_>::default()
                },
            )
        }));
    settle(&mut cluster);
    cluster
}

/// Two gfx90a nodes, one with a faulty GPU, and a gfx1101 node whose compiler gets a case wrong.
pub fn mixed() -> Cluster {
    cluster([
        ("good", node("gfx90a", &[&[], &[]])),
        ("faulty", node("gfx90a", &[&[], &["gemm"]])),
        ("radeon", node("gfx1101", &[&["fp16", "wmma"]])),
    ])
}

/// Does what the agents would: offers and closes GPUs under the reviews.
pub fn settle(cluster: &mut Cluster) {
    let standings = cluster.standings();
    for Contract { report, .. } in cluster.nodes.values_mut() {
        let rulings = node_rulings(report, &standings)
            .into_iter()
            .map(|(id, ruling)| (id.to_owned(), ruling));
        let (open, shut): (Vec<_>, Vec<_>) =
            rulings.partition(|(_, ruling)| ruling.verdict == Verdict::Approved);
        let closure = |(ruling, ids): (rocm_contract::verdict::Ruling, _)| ClosedGpus {
            ids,
            reason: ruling.verdict,
            message: ruling.message,
        };
        report.offered = open.into_iter().map(|(id, _)| id).collect();
        report.closed = group_ids(shut).into_iter().map(closure).collect();
        if report.mode == Mode::Audit {
            report.would_close = std::mem::take(&mut report.closed);
            report.offered.extend(
                report
                    .would_close
                    .iter()
                    .flat_map(|closure| closure.ids.clone()),
            );
        }
    }
}

pub fn fingerprint(cluster: &Cluster, target: &str) -> String {
    select::combination(cluster, target, None)
        .unwrap()
        .fingerprint
}

pub fn signature() -> Signature {
    Signature {
        user: None,
        reviewer: "reviewer".into(),
        reason: "canary passed".into(),
    }
}

pub fn waiving(cases: &[&str]) -> Terms {
    Terms {
        waive: cases.iter().map(|&case| case.into()).collect(),
        ..Terms::default()
    }
}

pub fn approval_on(cluster: &Cluster, target: &str, terms: &Terms) -> Result<Proposal, Refusal> {
    let selected = select::combination(cluster, target, None).unwrap();
    review::approve(cluster, &selected, &signature(), terms)
}

pub fn effects(cluster: &Cluster, proposal: &Proposal) -> Effects {
    Effects::of(cluster, std::slice::from_ref(proposal))
}

pub fn summary(cluster: &Cluster, proposal: &Proposal) -> String {
    let plan = Plan {
        proposals: vec![proposal.clone()],
        ..Plan::default()
    };
    review::summary(cluster, &plan, &effects(cluster, proposal))
}

pub fn approval(cluster: &Cluster, target: &str, waived: &[&str]) -> Result<Proposal, Refusal> {
    approval_on(cluster, target, &waiving(waived))
}

pub fn revocation(cluster: &Cluster, target: &str) -> Proposal {
    let selected = select::combination(cluster, target, None).unwrap();
    review::revoke(cluster, &selected, &signature())
}

/// The cluster once the review is stored and the agents have seen it.
pub fn after(cluster: &Cluster, proposal: &Proposal) -> Cluster {
    let mut cluster = cluster.clone();
    cluster.add_review(
        &proposal.name,
        &serde_json::to_value(proposal.resource().spec).unwrap(),
    );
    settle(&mut cluster);
    cluster
}

pub fn approved(cluster: &Cluster, target: &str) -> Cluster {
    after(cluster, &approval(cluster, target, &[]).unwrap())
}
