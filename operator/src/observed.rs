//! What the operator shows of itself: its readiness, and the cluster's state as metrics.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::Ordering,
};

use jiff::Timestamp;
use kube::ResourceExt;
use rocm_contract::{
    identity::Combination,
    matrix::Matrix,
    node::NodeReport,
    problems,
    review::{Standing, Standings},
    text::clip,
    verdict::{Verdict, passes},
};
use rocm_crds::HELD_ANNOTATION;
use rocm_daemon::{admin::Observed, metrics::Scrape};

use crate::{
    cache::{Cache, CachedContract},
    context::Context,
    metrics,
    rules::workload::Workload,
    watch_health::Watch,
};

const MAX_NAME: usize = 63;

impl Observed for Context {
    fn waiting_for(&self) -> Vec<String> {
        // Taking the lock is what lets the liveness probe find a deadlock.
        drop(self.cache());
        let watches = self.watches.blocking_admission();
        let mut missing: Vec<String> = watches
            .map(|watch| format!("the watch of {}", watch.name()))
            .collect();
        if missing.is_empty() && self.derived.catalog.get().is_none() {
            missing.push("the catalog".to_owned());
        }
        if self.options.webhook_listen.is_some() && !self.serves_webhook.load(Ordering::Relaxed) {
            missing.push("the webhook's certificate".to_owned());
        }
        missing
    }

    fn measure(&self, scrape: &mut Scrape) {
        scrape.count(&metrics::LEADER, &[], self.leadership.is_held().into());
        for watch in Watch::ALL {
            scrape.count(
                &metrics::WATCH_UP,
                &[watch.name()],
                self.watches.is_live(watch).into(),
            );
        }
        self.instruments.show(scrape);
        // These come after every list is whole. Part of one would make alerts resolve and fire again.
        let (Some(catalog), Some(matrix)) = (self.derived.catalog.get(), self.derived.matrix.get())
        else {
            return;
        };
        measure_reviews(&catalog.standings, &matrix, scrape);
        if let Some(count) = self.derived.stranded_pods.get() {
            scrape.count(&metrics::STRANDED_PODS, &[], *count);
        }
        let cache = self.cache();
        measure_cache(&cache, scrape);
        for (node, contract) in &cache.contracts {
            measure_trouble(node, contract, scrape);
            if contract.report.gpu_count() > 0 {
                measure_gpus(node, &contract.report, &catalog.standings, scrape);
            }
            let pods = cache.workloads.on(node);
            let on_revoked =
                pods.filter(|pod| runs_on_revoked(pod, &contract.report, &catalog.standings));
            if let count @ 1.. = on_revoked.count() {
                scrape.count(&metrics::REVOKED_PODS, &[node], count);
            }
        }
    }
}

fn measure_cache(cache: &Cache, scrape: &mut Scrape) {
    scrape.count(&metrics::PROBE_PODS, &[], cache.probe_pods.len());
    let gated = cache.gated.values();
    let refused = gated
        .filter(|gated| gated.pod.annotations().contains_key(HELD_ANNOTATION))
        .count();
    scrape.count(&metrics::GATED_PODS, &["refused"], refused);
    scrape.count(
        &metrics::GATED_PODS,
        &["reading"],
        cache.gated.len() - refused,
    );
    for (kind, count) in [
        ("RocmReview", cache.reviews.unreadable.len()),
        ("RocmContract", cache.unreadable_contracts.len()),
        ("RocmToolchain", cache.unreadable_toolchains.len()),
    ] {
        scrape.count(&metrics::UNREADABLE, &[kind], count);
    }
}

fn measure_reviews(standings: &Standings, matrix: &Matrix, scrape: &mut Scrape) {
    for (fingerprint, _, approval) in standings.approved() {
        if let Some(end) = approval.expires_at {
            scrape.set(
                &metrics::EXPIRY,
                &[fingerprint],
                end.as_duration().as_secs_f64(),
            );
            let remaining = end.duration_since(Timestamp::now());
            scrape.set(&metrics::REMAINING, &[fingerprint], remaining.as_secs_f64());
        }
    }
    scrape.count(&metrics::CLAIM, &[], matrix.claim_allowed.into());
    for row in &matrix.rows {
        let Some(fingerprint) = &row.fingerprint else {
            continue;
        };
        let toolchain = clip(
            row.toolchain_names.first().map_or("", String::as_str),
            MAX_NAME,
        );
        let labels = [
            fingerprint,
            &row.platform.gfx,
            &toolchain,
            &row.verdict.to_string(),
        ];
        scrape.count(
            &metrics::COMBINATION,
            &labels.map(String::as_str),
            row.nodes,
        );
    }
}

fn measure_trouble(node: &str, contract: &CachedContract, scrape: &mut Scrape) {
    let mut drift: Vec<_> = contract
        .status
        .iter()
        .flat_map(|status| &status.drift)
        .collect();
    drift.dedup_by_key(|drift| drift.reason);
    for drift in drift {
        let (reason, change) = (drift.reason.to_string(), clip(&drift.to_string(), 200));
        scrape.count(&metrics::DRIFT, &[node, &reason, &change], 1);
    }
    let reasons =
        problems::alerting(&contract.report).map(|problem| clip(&problem.reason, MAX_NAME));
    for reason in reasons.collect::<BTreeSet<_>>() {
        scrape.count(&metrics::PROBLEM, &[node, &reason], 1);
    }
}

fn measure_gpus(node: &str, report: &NodeReport, standings: &Standings, scrape: &mut Scrape) {
    scrape.count(&metrics::GPUS, &[node], report.gpu_count());
    scrape.count(&metrics::OFFERED, &[node], report.offered.len());
    let mut closed: BTreeMap<Verdict, usize> = BTreeMap::new();
    for gpus in &report.closed {
        *closed.entry(gpus.reason).or_default() += gpus.ids.len();
    }
    for (reason, count) in closed {
        scrape.count(&metrics::CLOSED, &[node, &reason.to_string()], count);
    }
    let mut failing: BTreeMap<String, usize> = BTreeMap::new();
    for found in &report.evidence {
        if !passes(&found.conformance, standings.of(&found.fingerprint)) {
            *failing
                .entry(clip(&found.toolchain_name, MAX_NAME))
                .or_default() += found.ids.len();
        }
    }
    for (toolchain, count) in failing {
        scrape.count(&metrics::FAILING, &[node, &toolchain], count);
    }
}

/// A pod that was not steered could be using any of the node's toolchains.
fn runs_on_revoked(pod: &Workload, report: &NodeReport, standings: &Standings) -> bool {
    let is_revoked =
        |combination: &Combination| *standings.of(&combination.fingerprint()) == Standing::Revoked;
    let may_use = |name: &String| pod.toolchains.is_empty() || pod.toolchains.contains(name);
    let mut combinations = report.combinations();
    pod.uses_gpu()
        && combinations.any(|(named, combination)| may_use(&named.name) && is_revoked(&combination))
}
