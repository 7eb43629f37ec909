//! What people have decided, and where each combination stands because of it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    authorship::Authorship,
    identity::{Combination, Platform, Toolchain},
    quorum::standing,
    results::Failure,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Decision {
    Approved,
    #[default]
    Revoked,
}

/// A person's decision on one combination.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    /// The combination's name. An approval whose fields give another fingerprint approves nothing.
    #[schemars(length(max = 24), regex(pattern = r"^rocmhip-[0-9a-f]{16}$"))]
    pub fingerprint: String,
    /// What was reviewed.
    pub combination: Combination,
    /// The name that the toolchain had when it was reviewed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub toolchain_name: Option<String>,
    /// Approved or Revoked. A revocation outweighs every approval until it is deleted.
    #[schemars(length(max = 8))]
    pub decision: Decision,
    /// Who decided, in the writer's own words. The writer is in authorship.
    #[schemars(length(min = 1, max = 253))]
    pub reviewer: String,
    /// The reason that the person gave.
    #[schemars(length(min = 1, max = 4096))]
    pub reason: String,
    /// When an approval ends. A revocation never does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    /// Cases whose failure closes no GPU.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(max = 128)))]
    pub waived_cases: Vec<String>,
    /// The suite version that was reviewed. A case added after it closes only a GPU that fails where others pass.
    #[schemars(range(min = 1))]
    pub suite_version: u32,
    /// The build of the compiler that was reviewed. Another build is another combination. Absent means any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128))]
    pub compiler_build: Option<String>,
    /// The digest of the acceptance record that was reviewed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128))]
    pub record_digest: Option<String>,
    /// Who wrote the review and who last changed it. Leave it out: the cluster fills it in.
    #[serde(default, skip_serializing_if = "Authorship::is_unknown")]
    pub authorship: Authorship,
}

impl Review {
    /// Whether the readable fields, which are what a person checks, are those of the fingerprint.
    pub fn is_consistent(&self) -> bool {
        self.fingerprint == self.combination.fingerprint()
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }
}

/// The live approvals of one combination, taken together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Approval {
    pub waived_cases: BTreeSet<String>,
    pub suite_version: u32,
    /// When too few of them are left.
    pub expires_at: Option<Timestamp>,
    pub toolchain_names: BTreeSet<String>,
    /// Absent if they cover any.
    pub compiler_builds: Option<BTreeSet<String>>,
}

impl Approval {
    /// Results from before builds were recorded have none, and stand.
    pub fn covers_build(&self, build: Option<&str>) -> bool {
        let both = self.compiler_builds.as_ref().zip(build);
        both.is_none_or(|(reviewed, build)| reviewed.contains(build))
    }

    pub fn excuses(&self, failure: &Failure) -> bool {
        let is_new_to_all = failure.since > self.suite_version && !failure.others_pass;
        is_new_to_all || self.waived_cases.contains(&failure.case)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Approved(Approval),
    /// These people have approved it, and more must.
    Waiting(BTreeSet<String>),
    Revoked,
    Expired,
    Unreviewed,
}

/// Where every reviewed combination stands at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Standings {
    reviewed: BTreeMap<String, (Combination, Standing)>,
    /// The compiler builds that approvals name for each toolchain, on any platform and even once they have ended.
    compiler_builds: BTreeMap<Toolchain, BTreeSet<String>>,
    /// How many people an approval takes.
    pub required: usize,
    /// The next expiry, at which these standings must be worked out again.
    pub valid_until: Option<Timestamp>,
}

impl Standings {
    pub fn at<'a>(
        now: Timestamp,
        required: usize,
        reviews: impl IntoIterator<Item = &'a Review>,
    ) -> Self {
        let mut by_fingerprint: BTreeMap<String, Vec<&Review>> = BTreeMap::new();
        let mut compiler_builds: BTreeMap<Toolchain, BTreeSet<String>> = BTreeMap::new();
        for review in reviews {
            if let (Decision::Approved, Some(build)) = (review.decision, &review.compiler_build) {
                let toolchain = review.combination.toolchain.clone();
                compiler_builds
                    .entry(toolchain)
                    .or_default()
                    .insert(build.clone());
            }
            // A revocation that contradicts itself revokes both of the things that it could mean.
            if review.decision == Decision::Revoked {
                by_fingerprint
                    .entry(review.fingerprint.clone())
                    .or_default()
                    .push(review);
            }
            if review.decision == Decision::Revoked || review.is_consistent() {
                by_fingerprint
                    .entry(review.combination.fingerprint())
                    .or_default()
                    .push(review);
            }
        }
        let expiries = by_fingerprint
            .values()
            .flatten()
            .filter_map(|review| review.expires_at);
        let valid_until = expiries.filter(|end| *end > now).min();
        let reviewed = by_fingerprint
            .into_iter()
            .map(|(fingerprint, reviews)| {
                let described = reviews
                    .iter()
                    .find(|review| review.is_consistent())
                    .unwrap_or(&reviews[0]);
                (
                    fingerprint,
                    (
                        described.combination.clone(),
                        standing(&reviews, required, now),
                    ),
                )
            })
            .collect();
        Self {
            reviewed,
            compiler_builds,
            required,
            valid_until,
        }
    }

    pub fn of(&self, fingerprint: &str) -> &Standing {
        self.reviewed
            .get(fingerprint)
            .map_or(&Standing::Unreviewed, |(_, standing)| standing)
    }

    pub fn approval(&self, fingerprint: &str) -> Option<&Approval> {
        match self.of(fingerprint) {
            Standing::Approved(approval) => Some(approval),
            _ => None,
        }
    }

    pub fn is_approved(&self, combination: &Combination) -> bool {
        self.approval(&combination.fingerprint()).is_some()
    }

    /// The name of `toolchain` with this `build` of its compiler, on a node that has `platforms`.
    ///
    /// A version does not tell every two compilers apart. The build that was approved first keeps the plain version,
    /// and so its fingerprint. Any other has its build added to the version, which makes it another combination.
    pub fn distinguish<'a>(
        &self,
        toolchain: &Toolchain,
        build: &str,
        platforms: impl IntoIterator<Item = &'a Platform>,
    ) -> Toolchain {
        let plain = toolchain.without_compiler_build(build);
        let exact = toolchain.with_compiler_build(build);
        let approval = |platform| self.approval(&Combination::new(platform, &plain).fingerprint());
        let approvals: Vec<&Approval> = platforms.into_iter().filter_map(approval).collect();
        let is_plain = if approvals.is_empty() {
            // Reviews on other platforms decide, so that one image has one name throughout the fleet.
            match self.compiler_builds.get(&plain) {
                Some(builds) => builds.contains(build),
                None => !self.compiler_builds.contains_key(&exact),
            }
        } else {
            approvals.iter().all(|one| one.covers_build(Some(build)))
        };
        if is_plain { plain } else { exact }
    }

    /// Every combination with a live approval, by fingerprint.
    pub fn approved(&self) -> impl Iterator<Item = (&str, &Combination, &Approval)> {
        self.reviewed
            .iter()
            .filter_map(|(fingerprint, (combination, standing))| match standing {
                Standing::Approved(approval) => Some((fingerprint.as_str(), combination, approval)),
                _ => None,
            })
    }
}
