//! What has happened to each GPU, and whose results a fault puts in doubt.

use rocm_agent_core::{Event, Saved};
use rocm_contract::history::Kind;

use crate::{
    fixtures::{HIP, HOST, device, fail, gpu, id, pass},
    rig::Node,
};

fn start_pod(node: &mut Node, name: &str, bus: usize) {
    node.usage
        .pods
        .insert((format!("team/{name}"), device(&id(bus))));
    node.run_pod(&id(bus));
    node.wait(60);
}

fn run_to_its_end(node: &mut Node, name: &str, bus: usize) {
    start_pod(node, name, bus);
    node.end_pods();
    node.wait(60);
}

fn test(node: &mut Node, passes: bool) {
    node.retest(&[&id(1)]);
    node.probe(HOST, HIP, if passes { pass } else { fail });
}

#[test]
fn a_fault_puts_in_doubt_the_pods_since_the_last_pass_in_service() {
    let mut node = Node::proven(vec![gpu(1), gpu(2)]);
    run_to_its_end(&mut node, "cleared", 1);
    test(&mut node, true);
    run_to_its_end(&mut node, "first", 1);
    run_to_its_end(&mut node, "elsewhere", 2);
    node.restart();
    run_to_its_end(&mut node, "second", 1);
    node.cordon(1);
    test(&mut node, true);
    assert_eq!(node.report.in_doubt, []);
    test(&mut node, false);
    assert_eq!(node.report.in_doubt[0].pods, ["team/second", "team/first"]);

    node.uncordon(1);
    node.probe(HOST, HIP, pass);
    assert_eq!(node.report.in_doubt, []);
    let marks = node.history.cards[0].pods.iter().map(|one| one.in_doubt);
    assert_eq!(marks.collect::<Vec<_>>(), [false, true, true]);
}

#[test]
fn an_uncorrectable_error_puts_the_running_pod_in_doubt() {
    let mut node = Node::proven(vec![gpu(1)]);
    start_pod(&mut node, "train", 1);
    node.set_ras(&id(1), 1, true);
    assert_eq!(node.report.in_doubt[0].pods, ["team/train"]);
}

#[test]
fn peoples_actions_are_noted_with_their_names_and_outlive_the_state() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.cordon(1);
    node.wait(60);
    node.uncordon(1);
    node.probe(HOST, HIP, pass);
    let published = (*node.history).clone();
    let entries = published.cards[0].entries.iter();
    assert_eq!(
        entries
            .map(|one| (one.kind, one.by.as_deref()))
            .collect::<Vec<_>>(),
        [
            (Kind::Found, None),
            (Kind::Passed, None),
            (Kind::Cordoned, Some("alice")),
            (Kind::Uncordoned, Some("bob")),
            (Kind::Passed, None),
            (Kind::CordonEnded, None),
        ]
    );
    node.api_is_up = false;
    node.start(Saved::Absent);
    node.send(Event::History(Box::new(published.clone())));
    node.connect();
    assert_eq!(node.history.cards[0].entries, published.cards[0].entries);
}

#[test]
fn the_history_is_bounded_and_says_how_many_pods_it_has_dropped() {
    let mut node = Node::proven(vec![gpu(1)]);
    for _ in 0..40 {
        node.wait(60);
        test(&mut node, true);
    }
    for number in 0..100 {
        run_to_its_end(&mut node, &format!("pod-{number}"), 1);
    }
    test(&mut node, false);
    let card = &node.history.cards[0];
    assert_eq!(
        (card.entries.len(), card.pods.len(), card.pods_left_out),
        (24, 32, 68)
    );
    let bytes = serde_json::to_vec(&*node.history).unwrap().len();
    assert!(bytes < 10 << 10, "{bytes} bytes");
    for unique_id in 10..30 {
        node.gpus[0].unique_id = Some(unique_id);
        node.restart();
    }
    assert_eq!(node.history.cards.len(), 5);
}

#[test]
fn nothing_is_written_at_rest() {
    let mut node = Node::proven(vec![gpu(1), gpu(2), gpu(3)]);
    start_pod(&mut node, "train", 2);
    node.cordon(3);
    test(&mut node, false);
    node.wait(60);
    let writes = node.writes;
    for _ in 0..120 {
        node.wait(30);
        node.scan();
        node.sync_contract();
    }
    assert_eq!(node.writes, writes);
}
