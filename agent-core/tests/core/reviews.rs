//! Reviews that end or go unheard, and a label that is out of date.

use jiff::SignedDuration;
use rocm_agent_core::{Event, Watched};
use rocm_contract::verdict::Verdict::{Approved, Expired, LabelHeld, Withheld};

use crate::{
    fixtures::{DRIVER, HIP, HOST, NEW_DRIVER, NEW_HIP, approval, gpu, id, pass, platform},
    rig::Node,
};

fn refused(watched: Watched) -> Event {
    Event::Watch(watched, Err("forbidden".into()))
}

#[test]
fn an_approval_ends_on_time_with_no_api_server() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.reviews[0].expires_at = Some(node.now.wall + SignedDuration::from_secs(45));
    node.sync_reviews();
    node.api_is_up = false;
    node.restart();
    node.wait(44);
    assert_eq!(node.verdicts(), [Approved]);
    node.wait(1);
    assert_eq!(node.verdicts(), [Expired]);
}

#[test]
fn allocate_sees_an_expiry_that_a_jump_of_the_clock_has_brought() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.reviews[0].expires_at = Some(node.now.wall + SignedDuration::from_hours(1));
    node.sync_reviews();
    node.now.wall += SignedDuration::from_hours(2);
    assert!(node.allocate(&id(1)).is_err());
    node.now.wall -= SignedDuration::from_hours(2);
    assert!(node.allocate(&id(1)).is_ok());
}

#[test]
fn reviews_that_cannot_be_watched_show_at_once_and_close_the_node_after_30_seconds() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.send(refused(Watched::Reviews));
    assert_eq!(
        (node.problems(), node.waiting_for()),
        (vec!["ReviewsStale"], vec!["the list of reviews"])
    );
    node.wait(29);
    node.send(refused(Watched::Reviews));
    assert_eq!(node.verdicts(), [Approved]);
    node.wait(1);
    assert!(node.allocate(&id(1)).is_err());
    node.send(refused(Watched::Contract));
    assert_eq!(node.verdicts(), [Withheld]);

    node.send(Event::Watch(Watched::Reviews, Ok(())));
    assert_eq!(
        (node.verdicts(), node.waiting_for()),
        (vec![Approved], vec!["the contract"])
    );
}

#[test]
fn with_no_api_server_the_saved_reviews_serve_for_ten_minutes() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.api_is_up = false;
    node.restart();
    node.wait(599);
    assert_eq!(node.verdicts(), [Approved]);
    node.wait(1);
    assert_eq!(node.verdicts(), [Withheld]);
    node.connect();
    assert_eq!(node.verdicts(), [Approved]);
}

#[test]
fn with_no_operator_an_old_platform_label_draws_no_pod_to_a_toolchain_that_is_not_approved() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.change_status(|status| status.platform_label = Some(platform(DRIVER).id()));
    node.review(approval(&platform(DRIVER), NEW_HIP));
    node.review(approval(&platform(NEW_DRIVER), HIP));
    node.gpus[0].model.platform = platform(NEW_DRIVER);
    node.restart();
    node.probe(HOST, HIP, pass);
    assert_eq!(node.verdicts(), [LabelHeld]);

    node.review(approval(&platform(NEW_DRIVER), NEW_HIP));
    assert_eq!(node.verdicts(), [Approved]);
    node.reviews.pop();
    node.sync_reviews();
    node.change_status(|status| status.platform_label = Some(platform(NEW_DRIVER).id()));
    assert_eq!(node.verdicts(), [Approved]);
    node.change_status(|status| status.held_label_misleads = true);
    assert_eq!(node.verdicts(), [LabelHeld]);
}
