//! A contract must stay under 8 KiB for 8 GPUs, of which the operator's status takes about 3.

use rocm_contract::verdict::Verdict;

use crate::{
    fixtures::{HIP, HOST, case, found, gpu, id, results, timed},
    rig::Node,
};

fn eight_gpus() -> Node {
    let blocks = [
        "asd", "mec", "mec2", "rlc", "rlc_srlc", "sdma", "smc", "sos", "ta_ras", "ta_xgmi", "vcn",
    ];
    let described = |bus| {
        let mut gpu = gpu(bus);
        gpu.model.product = Some("AMD Instinct MI300X OAM".into());
        gpu.model.vbios = Some("113-M3000100-102".into());
        gpu.model.vram_bytes = Some(192 << 30);
        gpu.model.firmware = blocks.map(|block| (block.to_owned(), 0x0044_3f00)).into();
        gpu
    };
    let mut node = Node::new((0..8).map(described).collect());
    node.probe(HOST, HIP, |_| found(timed(results(0))));
    node.retest(&[&id(3)]);
    node
}

#[test]
fn the_spec_stays_under_5_kib_when_one_gpu_fails_every_case() {
    let mut node = eight_gpus();
    node.probe(HOST, HIP, |_| found(results(133)));
    let bytes = serde_json::to_vec(&*node.report).unwrap().len();
    assert!(bytes < 5 << 10, "{bytes} bytes");
    let failed = id(3);
    let evidence = node.report.evidence_of(&failed).next().unwrap();
    assert_eq!(evidence.conformance.score(), "0/133");
    let (_, message) = node.objection(&failed).unwrap();
    assert!(message.ends_with("and 130 more"), "{message}");
}

#[test]
fn the_spec_stays_under_5_kib_when_every_link_is_bad() {
    let mut node = eight_gpus();
    node.probe(HOST, HIP, |_| found(timed(results(0))));
    let pairs = (0..8).flat_map(|one| (0..one).map(move |other| [id(one), id(other)].into()));
    node.lossy_links = pairs.collect();
    node.retest(&[]);
    node.probe(HOST, HIP, |_| found(timed(results(0))));
    let failed = &node.report.links.as_ref().unwrap().failed;
    assert_eq!(failed.iter().flat_map(|one| &one.peers).count(), 28);
    let bytes = serde_json::to_vec(&*node.report).unwrap().len();
    assert!(bytes < 5 << 10, "{bytes} bytes");
}

#[test]
fn a_shortened_list_of_failures_gives_the_operator_the_agents_verdict() {
    let table = [
        (0, Verdict::Failed),
        (40, Verdict::Failed),
        (99, Verdict::Failed),
        (100, Verdict::Approved),
    ];
    for (waived, verdict) in table {
        let mut node = Node::new(vec![gpu(1)]);
        node.reviews[0].waived_cases = (0..waived).map(case).collect();
        node.sync_reviews();
        node.probe(HOST, HIP, |_| found(results(100)));
        let verdicts = (node.verdicts(), node.verdicts_elsewhere());
        assert_eq!(verdicts, (vec![verdict], vec![verdict]), "{waived} waived");
    }
}
