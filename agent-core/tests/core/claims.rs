//! Claims under DRA: the gate, the ledger, and a change of API.

use rocm_agent_core::{
    Event, Gpu, Grant, KfdProcess, Refusal, Request, Saved,
    claims::{Claim, ClaimedDevice, device_name},
    offers::Naming,
    pool::OtherDriver,
};
use rocm_contract::{
    node::Mode,
    review::{Decision, Review},
    verdict::Verdict,
};

use crate::{
    fixtures::{HIP, HOST, NEW_DRIVER, fail, gpu, id, pass},
    rig::Node,
};

fn started(gpus: Vec<Gpu>) -> Node {
    let mut node = Node::off(gpus);
    node.settings.offering.naming = Naming::Dra;
    node.start(Saved::Absent);
    node
}

fn proven() -> Node {
    let mut node = started(vec![gpu(1), gpu(2)]);
    node.probe(HOST, HIP, pass);
    node
}

fn name(bus: usize) -> String {
    device_name(&gpu(bus))
}

fn claim_on(uid: &str, device: String, is_admin: bool) -> Claim {
    Claim {
        uid: Some(uid.to_owned()),
        devices: [ClaimedDevice {
            name: device,
            is_admin,
        }]
        .into(),
        pods: [format!("team/{uid}")].into(),
    }
}

/// As the kubelet does, which records a claim once it is prepared. Its name is its UID.
fn prepare_claim(node: &mut Node, claim: Claim) -> Result<Grant, Refusal> {
    let name = claim.uid.clone().unwrap();
    let grant = node.ask(Request::Prepare(name.clone(), claim.clone()))?;
    node.usage.claims.insert(name, claim);
    Ok(grant)
}

fn prepare(node: &mut Node, uid: &str, bus: usize) -> Result<Grant, Refusal> {
    prepare_claim(node, claim_on(uid, name(bus), false))
}

fn unprepare(node: &mut Node, uid: &str) {
    node.send(Event::Unprepared {
        claim: uid.to_owned(),
        uid: uid.to_owned(),
    });
    node.usage.claims.remove(uid);
}

fn offered(node: &Node) -> Vec<String> {
    let offers = node.pool.offers.iter().flatten();
    let names: Vec<String> = offers.map(|offer| device_name(&offer.gpu)).collect();
    assert_eq!(node.report.claimable.as_ref(), Some(&names));
    names
}

fn revoke(node: &mut Node) {
    node.review(Review {
        decision: Decision::Revoked,
        ..node.reviews[0].clone()
    });
}

#[track_caller]
fn assert_closed(answer: Result<Grant, Refusal>, wanted: Verdict) {
    let refusal = answer.unwrap_err();
    assert!(
        matches!(refusal, Refusal::Closed { verdict, .. } if verdict == wanted),
        "{refusal}"
    );
}

#[test]
fn a_closed_gpu_is_in_no_slice_and_is_refused_to_every_claim() {
    let mut node = started(vec![gpu(1), gpu(2)]);
    assert!(offered(&node).is_empty());
    assert_closed(prepare(&mut node, "a", 1), Verdict::Untested);
    node.probe(HOST, HIP, pass);
    assert_eq!(offered(&node), [name(1), name(2)]);

    revoke(&mut node);
    assert!(offered(&node).is_empty());
    assert_closed(prepare(&mut node, "a", 1), Verdict::Revoked);
    let monitor = claim_on("monitor", name(1), true);
    assert_closed(prepare_claim(&mut node, monitor), Verdict::Revoked);
    let unknown = prepare(&mut node, "a", 9).unwrap_err();
    assert!(matches!(unknown, Refusal::UnknownDevice { .. }));
}

#[test]
fn a_gpu_that_has_recovered_is_back_in_its_slice_and_healthy_once_it_passes() {
    let mut node = proven();
    node.set_ras(&id(1), 1, true);
    assert_eq!(offered(&node), [name(2)]);
    assert!(node.pool.health[&name(1)].is_some());
    assert!(node.pool.health[&name(2)].is_none());

    node.set_ras(&id(1), 0, true);
    node.wait(10);
    assert_eq!(offered(&node), [name(2)]);
    node.probe(HOST, HIP, pass);
    assert_eq!(offered(&node), [name(1), name(2)]);
    assert!(node.pool.health[&name(1)].is_none());
}

#[test]
fn the_gpu_of_a_force_deleted_pod_goes_to_no_second_claim_even_after_the_state_is_lost() {
    let mut node = proven();
    let first = prepare(&mut node, "a", 1).unwrap();
    assert_eq!(prepare(&mut node, "a", 1).unwrap(), first);
    let held = Err(Refusal::HeldByClaim {
        gpu: id(1),
        claim: "a".into(),
    });
    assert_eq!(prepare(&mut node, "b", 1), held);
    let namesake = Request::Prepare("a".into(), claim_on("other", name(1), false));
    assert_eq!(node.ask(namesake), held);

    node.restart();
    assert_eq!(prepare(&mut node, "b", 1), held);
    node.start(Saved::Unreadable("cut off".into()));
    assert_eq!(node.job(HOST).unwrap().gpus, [gpu(2)]);
    assert!(prepare(&mut node, "b", 1).is_err());
    assert_eq!(node.pool.claims["a"].len(), 1);
}

#[test]
fn unprepare_frees_a_gpu_at_once_though_the_kubelets_record_lags() {
    let mut node = proven();
    prepare(&mut node, "a", 1).unwrap();
    let lagging = node.usage.claims.clone();
    unprepare(&mut node, "a");
    unprepare(&mut node, "a");
    node.usage.claims = lagging;
    prepare(&mut node, "other", 2).unwrap();
    prepare(&mut node, "b", 1).unwrap();
    assert!(node.pool.claims.keys().eq(["b", "other"]));
}

#[test]
fn a_claim_that_the_kubelet_has_forgotten_frees_its_gpu_unless_its_record_is_in_doubt() {
    let mut node = proven();
    prepare(&mut node, "a", 1).unwrap();
    node.usage.claims.clear();
    node.usage.doubt = Some("unreadable".into());
    node.wait(60);
    assert!(prepare(&mut node, "b", 1).is_err() && !node.pool.has_every_claim);
    node.usage.doubt = None;
    node.wait(60);
    prepare(&mut node, "b", 1).unwrap();
}

#[test]
fn a_monitor_keeps_a_gpu_from_neither_a_job_nor_a_probe() {
    let mut node = proven();
    prepare_claim(&mut node, claim_on("monitor", name(1), true)).unwrap();
    node.retest(&[]);
    assert_eq!(node.job(HOST).unwrap().gpus.len(), 2);
    node.probe(HOST, HIP, pass);
    prepare(&mut node, "a", 1).unwrap();
    prepare_claim(&mut node, claim_on("second", name(1), true)).unwrap();
}

#[test]
fn a_claims_containers_start_again_after_a_revocation_and_not_after_a_fault() {
    let mut node = proven();
    prepare(&mut node, "a", 1).unwrap();
    revoke(&mut node);
    assert_eq!(node.pool.claims["a"].len(), 1);
    assert!(node.pool.health[&name(1)].is_none());
    // Its pod may only have been waiting for another claim.
    assert_closed(prepare(&mut node, "a", 1), Verdict::Revoked);
    node.usage.processes.push(KfdProcess {
        kfd_id: gpu(1).kfd_id.unwrap(),
        is_from_pod: true,
    });
    node.wait(10);
    prepare(&mut node, "a", 1).unwrap();

    node.set_ras(&id(1), 1, true);
    assert!(node.pool.claims["a"].is_empty());
    assert_closed(prepare(&mut node, "a", 1), Verdict::Unhealthy);
}

#[test]
fn after_a_reboot_into_a_new_driver_a_claim_waits_and_lets_its_gpu_be_tested() {
    let mut node = proven();
    prepare(&mut node, "a", 1).unwrap();
    for gpu in &mut node.gpus {
        gpu.model.platform.driver_version = NEW_DRIVER.into();
    }
    node.restart();
    node.probe(HOST, HIP, pass);
    assert_closed(prepare(&mut node, "a", 1), Verdict::Untested);
    node.probe(HOST, HIP, pass);
    assert_closed(prepare(&mut node, "a", 1), Verdict::Unreviewed);
    node.review(crate::fixtures::approval(&node.gpus[0].model.platform, HIP));
    prepare(&mut node, "a", 1).unwrap();
}

#[test]
fn prepare_waits_for_a_probe_and_is_refused_if_that_found_a_failure() {
    let mut node = proven();
    node.wait(8 * 24 * 3600);
    node.probes_linger = true;
    let job = node.job(HOST).unwrap();
    let request = node.request(Request::Prepare("a".into(), claim_on("a", name(1), false)));
    assert!(node.reply(request).is_none());
    let report = node.report_of(&job, HIP, fail);
    node.finish(&job, report);
    assert_closed(node.reply(request).unwrap(), Verdict::Failed);
}

#[test]
fn a_node_changes_its_api_in_either_direction_and_gives_no_gpu_twice() {
    let mut node = Node::proven(vec![gpu(1), gpu(2)]);
    assert!(!node.pool.is_served && node.report.claimable.is_none());
    node.run_pod(&id(1));
    node.settings.offering.naming = Naming::Dra;
    node.restart();
    assert_eq!(offered(&node), [name(2)]);
    assert_closed(prepare(&mut node, "a", 1), Verdict::Withheld);
    let leftovers = &node.resources["amd.com/gpu"];
    assert!(leftovers.len() == 1 && !leftovers[0].healthy);
    node.start_container(&id(1)).unwrap();
    assert!(node.allocate(&id(2)).is_err());
    prepare(&mut node, "a", 2).unwrap();
    node.end_pods();
    assert_eq!(offered(&node), [name(1), name(2)]);
    assert!(!node.resources.contains_key("amd.com/gpu"));

    node.settings.offering.naming = Naming::Single;
    node.restart();
    assert_eq!(node.verdicts(), [Verdict::Approved, Verdict::Withheld]);
    assert!(node.pool.is_served && node.pool.offers.is_none());
    assert!(node.allocate(&id(2)).is_err());
    assert_eq!(prepare(&mut node, "b", 1), Err(Refusal::NoClaimsServed));
    unprepare(&mut node, "a");
    node.wait(10);
    assert_eq!(node.verdicts(), [Verdict::Approved; 2]);
    assert!(!node.pool.is_served);
}

#[test]
fn a_claim_from_amds_driver_holds_the_gpu_that_its_name_means() {
    let mut node = proven();
    let old = claim_on("old", "gpu-2-130".into(), false);
    node.usage.claims.insert("old".into(), old.clone());
    node.restart();
    let refusal = prepare(&mut node, "a", 2).unwrap_err();
    assert!(matches!(refusal, Refusal::HeldByClaim { .. }));
    assert_eq!(prepare_claim(&mut node, old).unwrap().gpus[0].id, id(2));
}

#[test]
fn beside_another_driver_nothing_is_served_or_tested_in_either_mode() {
    for mode in [Mode::Enforce, Mode::Audit] {
        let mut node = proven();
        node.settings.mode = mode;
        node.restart();
        node.send(Event::OtherDriver(Some(OtherDriver::Dra("a.sock".into()))));
        assert!(node.pool.offers.is_none() && !node.pool.is_served);
        assert_closed(prepare(&mut node, "a", 1), Verdict::Withheld);
        assert_eq!(node.problems(), ["OtherDriver"]);
        assert_eq!(node.waiting_for(), ["the other GPU driver to go"]);
        node.wait(8 * 24 * 3600);
        assert!(node.job(HOST).is_none());
        node.send(Event::OtherDriver(None));
        assert!(offered(&node).len() == 2 && node.job(HOST).is_some());
    }
}

#[test]
fn only_one_end_of_a_bad_link_is_offered_until_it_is_taken() {
    let mut node = started(vec![gpu(1), gpu(2), gpu(3)]);
    node.lossy_links.insert([id(1), id(2)].into());
    node.probe(HOST, HIP, pass);
    assert_eq!(offered(&node), [name(1), name(3)]);
    let mut both = claim_on("a", name(1), false);
    both.devices.extend(claim_on("a", name(2), false).devices);
    let refusal = prepare_claim(&mut node, both).unwrap_err();
    assert!(matches!(refusal, Refusal::BadLink(..)));
    prepare(&mut node, "b", 1).unwrap();
    assert_eq!(offered(&node).len(), 3);
}

#[test]
fn the_history_names_a_claims_pod() {
    let mut node = proven();
    prepare(&mut node, "a", 1).unwrap();
    let history = serde_json::to_string(&node.history.cards[0]).unwrap();
    assert!(history.contains("team/a"), "{history}");
}
