//! Counters and links: which readings close a GPU, which are warnings, and which are nothing.

use rocm_agent_core::{Event, RasReading, VitalsReading};
use rocm_contract::{
    verdict::Verdict::{Approved, Unhealthy},
    vitals::{BadPages, PcieLink, Vitals},
};

use crate::{
    fixtures::{HIP, HOST, gpu, id, pass},
    rig::Node,
};

fn count(node: &mut Node, change: impl FnOnce(&mut RasReading)) {
    change(node.ras.entry(id(1)).or_default());
    node.wait(10);
    node.send(Event::Ras(node.ras.clone()));
}

fn read(node: &mut Node, times: usize, vitals: &Vitals) {
    for _ in 0..times {
        node.wait(30);
        let reading = VitalsReading {
            vitals: vitals.clone(),
            kernel_log: Vec::new(),
        };
        node.send(Event::Vitals([(id(1), reading)].into()));
    }
}

fn link(width: u32, speed: u32, under_load: bool) -> Vitals {
    let link = PcieLink {
        width,
        max_width: 16,
        speed,
        max_speed: 32_000,
        under_load,
        narrows_when_idle: false,
    };
    Vitals {
        pcie: Some(link),
        ..Vitals::default()
    }
}

fn pages(retired: u32, unretirable: u32) -> BadPages {
    BadPages {
        retired,
        pending: 0,
        unretirable,
        threshold: Some(128),
    }
}

fn warnings(node: &Node) -> Vec<&str> {
    let all = node.report.warnings.iter();
    all.map(|warning| warning.message.as_str()).collect()
}

#[test]
fn deferred_errors_and_retired_pages_warn_and_close_nothing() {
    let mut node = Node::proven(vec![gpu(1)]);
    count(&mut node, |ras| {
        (ras.errors.deferred, ras.bad_pages) = (3, Some(pages(127, 0)));
    });
    assert_eq!(warnings(&node), ["deferred errors: 3", "bad pages: 127"]);
    assert_eq!((node.verdicts(), node.problems()), (vec![Approved], vec![]));
}

#[test]
fn a_page_that_cannot_be_retired_or_too_many_close_the_gpu_until_it_is_named_in_a_retest() {
    for bad in [pages(0, 1), pages(128, 0)] {
        let mut node = Node::proven(vec![gpu(1)]);
        count(&mut node, |ras| ras.bad_pages = Some(bad));
        assert_eq!(node.verdicts(), [Unhealthy]);
        node.retest(&[&id(1)]);
        node.probe(HOST, HIP, pass);
        assert_eq!(node.verdicts(), [Approved]);
        count(&mut node, |ras| {
            ras.bad_pages = Some(pages(bad.retired, bad.unretirable + 1));
        });
        assert_eq!(node.verdicts(), [Unhealthy]);
    }
}

#[test]
fn corrected_errors_warn_by_their_rate_and_a_rising_count_is_seldom_written() {
    let mut node = Node::proven(vec![gpu(1)]);
    read(&mut node, 1, &Vitals::default());
    for _ in 0..200 {
        node.wait(60);
        count(&mut node, |ras| ras.errors.corrected += 1);
    }
    assert_eq!(warnings(&node), [""; 0]);
    count(&mut node, |ras| ras.errors.corrected += 100);
    assert_eq!(
        warnings(&node),
        ["corrected errors: 100 or more in an hour"]
    );
    let writes = node.writes;
    for _ in 0..100 {
        count(&mut node, |ras| ras.errors.corrected += 5);
    }
    assert_eq!(node.writes, writes);
    node.wait(3700);
    count(&mut node, |_| {});
    assert_eq!(warnings(&node), [""; 0]);
}

#[test]
fn a_link_may_slow_down_while_idle_and_not_under_load() {
    let mut node = Node::proven(vec![gpu(1)]);
    read(&mut node, 5, &link(16, 2500, false));
    read(&mut node, 2, &link(16, 8000, true));
    assert_eq!(warnings(&node), [""; 0]);
    read(&mut node, 1, &link(16, 8000, true));
    read(&mut node, 5, &link(16, 2500, false));
    assert_eq!(
        warnings(&node),
        ["PCIe link at x16 of x16, 8 of 32 GT/s under load"]
    );
    read(&mut node, 1, &link(16, 32_000, true));
    assert_eq!(warnings(&node), [""; 0]);

    read(&mut node, 1, &link(1, 2500, false));
    node.restart();
    assert_eq!(warnings(&node), ["PCIe link at x1 of x16"]);
    assert_eq!(node.verdicts(), [Approved]);
}

#[test]
fn heat_warns_after_three_readings_and_for_an_hour() {
    let mut node = Node::proven(vec![gpu(1)]);
    let after = |periods| Vitals {
        throttled_periods: Some(periods),
        ..Vitals::default()
    };
    for periods in [500, 501, 502] {
        read(&mut node, 2, &after(periods));
    }
    assert_eq!(warnings(&node), [""; 0]);
    read(&mut node, 10, &after(503));
    assert_eq!(warnings(&node), ["slowed down by heat"]);
    read(&mut node, 120, &after(503));
    assert_eq!(warnings(&node), [""; 0]);
}

#[test]
fn a_gpu_that_sleeps_keeps_its_counts_and_is_not_unreadable() {
    for (errors, verdict) in [(0, Approved), (1, Unhealthy)] {
        let mut node = Node::proven(vec![gpu(1)]);
        node.set_ras(&id(1), errors, true);
        for _ in 0..30 {
            count(&mut node, |ras| {
                *ras = RasReading {
                    is_asleep: true,
                    ..RasReading::default()
                };
            });
        }
        assert_eq!((node.verdicts(), node.problems()), (vec![verdict], vec![]));
    }
}
