//! The operator's metrics. Every replica reports the same facts about the cluster, so queries take the `max`.

use rocm_daemon::metrics::{Counter, Definition, Latency, Scrape};
use tracing::Instrument;

use crate::rules::admission::Decision;

pub(crate) const GPUS: Definition = Definition::gauge(
    "rocm_contract_gpus",
    &["node"],
    "Eligible GPUs of a node that has any.",
);
pub(crate) const OFFERED: Definition = Definition::gauge(
    "rocm_contract_gpus_offered",
    &["node"],
    "GPUs that new pods may be given.",
);
pub(crate) const CLOSED: Definition = Definition::gauge(
    "rocm_contract_gpus_closed",
    &["node", "reason"],
    "GPUs that new pods are not given.",
);
pub(crate) const FAILING: Definition = Definition::gauge(
    "rocm_contract_gpus_failing",
    &["node", "toolchain"],
    "GPUs with a failed case that no review excuses.",
);
pub(crate) const DRIFT: Definition = Definition::gauge(
    "rocm_contract_drift",
    &["node", "reason", "change"],
    "1 for each reason for which a node has drifted, with its first change.",
);
pub(crate) const REVOKED_PODS: Definition = Definition::gauge(
    "rocm_contract_pods_on_revoked",
    &["node"],
    "GPU pods still running on a revoked combination.",
);
pub(crate) const COMBINATION: Definition = Definition::gauge(
    "rocm_combination_nodes",
    &["fingerprint", "gfx", "toolchain", "verdict"],
    "Nodes in a row of the portability matrix.",
);
pub(crate) const CLAIM: Definition = Definition::gauge(
    "rocm_portability_claim_allowed",
    &[],
    "1 if at least two combinations are approved and passing. It is a report, and blocks nothing.",
);
pub(crate) const EXPIRY: Definition = Definition::gauge(
    "rocm_review_expiry_timestamp_seconds",
    &["fingerprint"],
    "When a combination's approval ends.",
);
pub(crate) const REMAINING: Definition = Definition::gauge(
    "rocm_review_remaining_seconds",
    &["fingerprint"],
    "The time left until a combination's approval ends.",
);
pub(crate) const UNREADABLE: Definition = Definition::gauge(
    "rocm_operator_unreadable_objects",
    &["kind"],
    "Resources that are ignored because they cannot be read.",
);
pub(crate) const LEADER: Definition =
    Definition::gauge("rocm_operator_leader", &[], "1 on the replica that writes.");
const WRITES: Definition = Definition::counter(
    "rocm_operator_writes_total",
    &["object", "result"],
    "Writes to the API server, not counting the lease: ok, conflict or error.",
);
const ADMISSIONS: Definition = Definition::counter(
    "rocm_operator_admissions_total",
    &["decision"],
    "The webhook's decisions: admitted, steered, gated, warned, refused or would_refuse.",
);
pub(crate) const PROBE_PODS: Definition =
    Definition::gauge("rocm_operator_probe_pods", &[], "Probe pods that exist.");

pub(crate) const GATED_PODS: Definition = Definition::gauge(
    "rocm_operator_gated_pods",
    &["reason"],
    "Pods behind our scheduling gate: reading, or refused.",
);
pub(crate) const STRANDED_PODS: Definition = Definition::gauge(
    "rocm_operator_stranded_pods",
    &[],
    "Pending GPU pods that accept no node whose platform is approved for them.",
);
const IMAGE_READS: Definition = Definition::counter(
    "rocm_operator_image_reads_total",
    &["result"],
    "Readings of an image's layers: ok or error.",
);

pub(crate) const PROBLEM: Definition = Definition::gauge(
    "rocm_contract_problem",
    &["node", "reason"],
    "1 for each kind of problem that the agent of a node with GPUs reports.",
);
pub(crate) const WATCH_UP: Definition = Definition::gauge(
    "rocm_operator_watch_up",
    &["watch"],
    "1 while this replica's watch of a kind of resource works, else 0.",
);
const RECONCILE_SECONDS: Definition = Definition::histogram(
    "rocm_operator_reconcile_duration_seconds",
    &["reconciler"],
    "How long a reconcile took, its writes included.",
);
const ADMISSION_SECONDS: Definition = Definition::histogram(
    "rocm_operator_admission_duration_seconds",
    &["path"],
    "How long the webhook took to answer.",
);

pub const ALL: [Definition; 22] = [
    GPUS,
    OFFERED,
    CLOSED,
    FAILING,
    DRIFT,
    PROBLEM,
    REVOKED_PODS,
    COMBINATION,
    CLAIM,
    EXPIRY,
    REMAINING,
    UNREADABLE,
    LEADER,
    WATCH_UP,
    WRITES,
    RECONCILE_SECONDS,
    ADMISSIONS,
    ADMISSION_SECONDS,
    PROBE_PODS,
    GATED_PODS,
    STRANDED_PODS,
    IMAGE_READS,
];

/// The metrics that add up what this replica does.
pub(crate) struct Instruments {
    pub writes: Counter,
    admissions: Counter,
    image_reads: Counter,
    pub admission_latency: Latency,
    reconcile_latency: Latency,
}

impl Default for Instruments {
    fn default() -> Self {
        let admissions = Counter::new(&ADMISSIONS);
        for decision in Decision::ALL {
            admissions.add(&[decision.label()], 0);
        }
        Self {
            writes: Counter::new(&WRITES),
            admissions,
            image_reads: Counter::new(&IMAGE_READS),
            admission_latency: Latency::new(&ADMISSION_SECONDS),
            reconcile_latency: Latency::new(&RECONCILE_SECONDS),
        }
    }
}

impl Instruments {
    pub fn count_admission(&self, decision: Decision) {
        self.admissions.add(&[decision.label()], 1);
    }

    pub fn count_image_read(&self, is_ok: bool) {
        self.image_reads
            .add(&[if is_ok { "ok" } else { "error" }], 1);
    }

    /// Runs one reconcile in a span, and times it.
    pub async fn reconcile<T>(
        &self,
        reconciler: &'static str,
        node: Option<&str>,
        work: impl Future<Output = T>,
    ) -> T {
        let _timer = self.reconcile_latency.start(&[reconciler]);
        work.instrument(tracing::info_span!("reconcile", reconciler, node))
            .await
    }

    pub fn show(&self, scrape: &mut Scrape) {
        scrape.include_counter(&self.writes);
        scrape.include_counter(&self.admissions);
        scrape.include_counter(&self.image_reads);
        scrape.include_latency(&self.admission_latency);
        scrape.include_latency(&self.reconcile_latency);
    }
}
