//! What the transfers between GPUs amount to, for each link and for each GPU.

use std::collections::{BTreeMap, BTreeSet};

use rocm_contract::{
    probe::LinkReport,
    results::{Coverage, Failure},
    text::some_of,
};
use rocm_gpu::Error;

use crate::{
    machine::SysfsGpu,
    suite::{
        harness::{Body, Case, Outcome, Status},
        link::Way,
    },
};

/// One case, one way over one link.
#[derive(Debug)]
pub struct Crossing {
    pub case: &'static Case,
    pub from: SysfsGpu,
    pub to: SysfsGpu,
    /// The bandwidth in MB/s, which is absent if the case cannot run between these two, or else what went wrong.
    pub result: Result<Option<u64>, String>,
}

#[derive(Debug, Default)]
pub struct LinkFindings {
    pub crossings: Vec<Crossing>,
    /// Why the test ended early, if it did.
    pub interruption: Option<Error>,
}

impl Crossing {
    fn touches(&self, chip: &str) -> bool {
        self.from.chip == chip || self.to.chip == chip
    }

    fn failure(&self) -> Option<String> {
        let what = self.result.as_ref().err()?;
        Some(format!(
            "from {} to {}: {what}",
            self.from.chip, self.to.chip
        ))
    }

    fn mbps(&self) -> Option<u64> {
        *self.result.as_ref().ok()?
    }
}

impl LinkFindings {
    /// The crossings of each link that has failed, or has been through all of `cases` in both directions.
    fn concluded(&self, cases: &[&Case]) -> Vec<Vec<&Crossing>> {
        let mut by_link: BTreeMap<BTreeSet<&String>, Vec<&Crossing>> = BTreeMap::new();
        for crossing in &self.crossings {
            let ends = [&crossing.from.chip, &crossing.to.chip].into();
            by_link.entry(ends).or_default().push(crossing);
        }
        let whole = 2 * cases.iter().filter(|case| case.is_peer_link()).count();
        let is_concluded = |link: &Vec<&Crossing>| {
            link.len() == whole || link.iter().any(|one| one.result.is_err())
        };
        by_link.into_values().filter(is_concluded).collect()
    }

    /// `agents_id` gives the name under which a device was requested.
    pub fn reports(
        &self,
        cases: &[&Case],
        agents_id: impl Fn(&SysfsGpu) -> String,
    ) -> Vec<LinkReport> {
        let report = |link: Vec<&Crossing>| {
            let failure = |one: &&Crossing| {
                Some(Failure {
                    case: one.case.name.into(),
                    since: one.case.since,
                    others_pass: false,
                    detail: one.failure()?,
                })
            };
            let mut failures: Vec<Failure> = link.iter().filter_map(failure).collect();
            failures.dedup_by(|next, first| next.case == first.case);
            let copies = link
                .iter()
                .filter(|one| matches!(one.case.body, Body::PeerLink(Way::Copy)));
            LinkReport {
                ends: [&link[0].from, &link[0].to].map(&agents_id),
                failures,
                mbps: copies.filter_map(|one| one.mbps()).min(),
            }
        };
        self.concluded(cases).into_iter().map(report).collect()
    }

    /// `coverage` with the links of `gpu` counted. `all` are the GPUs that the run knows of.
    pub fn cover(
        &self,
        coverage: Coverage,
        gpu: &SysfsGpu,
        all: &[SysfsGpu],
        cases: &[&Case],
    ) -> Coverage {
        let chips = all.iter().map(|other| &other.chip);
        let others: BTreeSet<&String> = chips.filter(|chip| **chip != gpu.chip).collect();
        let concluded = self.concluded(cases);
        let own = concluded.iter().filter(|link| link[0].touches(&gpu.chip));
        Coverage {
            links_tested: own.count() as u32,
            links_total: others.len() as u32,
            ..coverage
        }
    }

    /// How `case` went on all the links of `gpu`. None if it crossed none.
    pub fn outcome(&self, case: &Case, gpu: &SysfsGpu) -> Option<Outcome> {
        let is_own = |one: &&Crossing| one.case.name == case.name && one.touches(&gpu.chip);
        let own: Vec<&Crossing> = self.crossings.iter().filter(is_own).collect();
        if let Some(first) = own.iter().find_map(|one| one.failure()) {
            let failed = own.iter().filter(|one| one.result.is_err());
            let ends = failed.flat_map(|one| [&one.from.chip, &one.to.chip]);
            let peers: BTreeSet<&String> = ends.filter(|chip| **chip != gpu.chip).collect();
            let detail = format!("bad link to {}; {first}", some_of(peers));
            return Some(Outcome::failed(detail));
        }
        let rates = || own.iter().filter_map(|one| one.mbps());
        match rates().min().zip(rates().max()) {
            _ if own.is_empty() => None,
            Some((least, most)) => Some(Outcome::new(
                Status::Pass,
                format!("{least} to {most} MB/s over {} routes", rates().count()),
            )),
            None => Some(Outcome::new(
                Status::Unsupported,
                "its kernels can reach no other GPU's memory",
            )),
        }
    }
}
