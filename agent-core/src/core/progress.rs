//! How far a person's last request for a test has come.

use rocm_contract::{
    group_ids,
    retest::{GpuProgress, Progress, RetestRequest, Stage, describe_soak},
    verdict::Verdict,
};

use super::Core;
use crate::{gpu::Gpu, schedule, soaks};

impl Core {
    pub(super) fn progress(&self) -> Option<Progress> {
        let retest = self.state.retest.as_ref()?;
        let stage = |gpu: Gpu| {
            let stage = if retest.may_be_old {
                let why = "the agent lost its state after this request was made; ask again";
                (Stage::Inconclusive, why.to_owned())
            } else {
                self.stage_under_way(&gpu)
                    .unwrap_or_else(|| self.result(&gpu))
            };
            (gpu.id, stage)
        };
        let covered = self.covered_by(&RetestRequest::parse(&retest.token));
        let groups = group_ids(covered.into_iter().map(stage)).into_iter();
        let progress = |((stage, message), ids)| GpuProgress {
            ids,
            stage,
            message,
        };
        Some(Progress {
            request: retest.token.clone(),
            gpus: groups.map(progress).collect(),
        })
    }

    fn stage_under_way(&self, gpu: &Gpu) -> Option<(Stage, String)> {
        let mut jobs = self.probes.jobs.values().filter(|job| !job.has_reported);
        if let Some(job) = jobs.find(|job| job.gpus.contains(gpu) && !job.stopped.contains(&gpu.id))
        {
            let soak = job
                .soaks
                .get(&gpu.id)
                .map(|soak| describe_soak(soak.seconds));
            let soak = soak.map_or(String::new(), |time| format!(", with a soak of {time}"));
            return Some((
                Stage::Testing,
                format!("under toolchain {}{soak}", job.target.name),
            ));
        }
        let backlogs = self.probes.backlogs.iter();
        let owed = backlogs.filter(|backlog| backlog.gpus.iter().any(|(own, _)| own.id == gpu.id));
        let stages = owed.map(|backlog| {
            let toolchain = &backlog.target.name;
            let backoff = self.probes.backoffs.get(&backlog.target);
            let busy = self.ledger.busy(&self.state.gpus);
            match backoff.and_then(|backoff| backoff.reasons.get(&gpu.id)) {
                Some(why) => (
                    Stage::Inconclusive,
                    format!("under toolchain {toolchain}: {why}"),
                ),
                None if busy.iter().any(|busy| busy.address == gpu.address) => {
                    (Stage::Waiting, "the GPU is in use".to_owned())
                }
                None => (
                    Stage::Waiting,
                    format!("for a probe of toolchain {toolchain}"),
                ),
            }
        });
        stages.min_by_key(|(stage, _)| stage.is_over())
    }

    fn result(&self, gpu: &Gpu) -> (Stage, String) {
        let (state, chip) = (&self.state, gpu.chip());
        let status = self.gate.gpus.get(&gpu.id);
        let has_failed = status.filter(|status| {
            status.computes_wrongly
                || matches!(status.ruling.verdict, Verdict::Failed | Verdict::Unhealthy)
        });
        let bad_links = state
            .links
            .iter()
            .filter(|link| link.counts && link.touches(&chip));
        let is_tested = !schedule::targets(state).is_empty() && soaks::owed(state, gpu).is_none();
        if let Some(status) = has_failed {
            let results = state.results.iter().filter(|result| result.describes(gpu));
            let mut failures =
                results.flat_map(|result| &result.evidence.tested.conformance.failures);
            let message = match failures.find(|failure| !failure.detail.is_empty()) {
                Some(first) => format!(
                    "{}; {}: {}",
                    status.ruling.message, first.case, first.detail
                ),
                None => status.ruling.message.clone(),
            };
            (Stage::Failed, message)
        } else if !is_tested {
            (
                Stage::Inconclusive,
                "the node has no toolchain to test it with".to_owned(),
            )
        } else if bad_links.clone().any(|link| link.awaits_test) {
            (
                Stage::Waiting,
                "for the other end of its bad link".to_owned(),
            )
        } else if bad_links.count() > 0 {
            (Stage::Failed, "a link to another GPU is bad".to_owned())
        } else {
            let message = status.map(|status| status.ruling.message.clone());
            (Stage::Passed, message.unwrap_or_default())
        }
    }
}
