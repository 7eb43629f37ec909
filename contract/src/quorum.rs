//! Where a combination stands when its approval takes a number of people. No one can widen it alone.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::review::{Approval, Decision, Review, Standing};

/// `reviews` are all of one combination.
pub(crate) fn standing(reviews: &[&Review], required: usize, now: Timestamp) -> Standing {
    if reviews.iter().any(|one| one.decision == Decision::Revoked) {
        return Standing::Revoked;
    }
    let live: Vec<&Review> = reviews
        .iter()
        .copied()
        .filter(|review| !review.has_expired(now))
        .collect();
    if live.is_empty() {
        return Standing::Expired;
    }
    let quorum = Quorum::of(live, required);
    match quorum.approval() {
        Some(approval) => Standing::Approved(approval),
        None => Standing::Waiting(quorum.people()),
    }
}

/// The live approvals that count, by person.
struct Quorum<'a> {
    by_person: BTreeMap<Option<&'a str>, Vec<&'a Review>>,
    required: usize,
}

impl<'a> Quorum<'a> {
    fn of(live: Vec<&'a Review>, required: usize) -> Self {
        let mut by_person: BTreeMap<Option<&str>, Vec<&Review>> = BTreeMap::new();
        for review in live {
            let person = review.authorship.person();
            by_person.entry(person).or_default().push(review);
        }
        // A review by an unknown writer could be by any of the others.
        if required > 1 {
            by_person.remove(&None);
        }
        Self {
            by_person,
            required: required.max(1),
        }
    }

    fn people(&self) -> BTreeSet<String> {
        let known = self.by_person.keys().flatten();
        known.map(ToString::to_string).collect()
    }

    fn reviews(&self) -> impl Iterator<Item = &'a Review> {
        self.by_person.values().flatten().copied()
    }

    /// Whether enough people have a review that `says` so.
    fn agrees(&self, says: impl Fn(&Review) -> bool) -> bool {
        let everyone = self.by_person.values();
        let in_favour = everyone.filter(|own| own.iter().any(|review| says(review)));
        in_favour.count() >= self.required
    }

    fn approval(&self) -> Option<Approval> {
        // Too few people agree on no build at all.
        let compiler_builds = self.compiler_builds();
        if compiler_builds.as_ref().is_some_and(BTreeSet::is_empty) {
            return None;
        }
        let waivers = self.reviews().flat_map(|review| &review.waived_cases);
        let is_agreed = |case: &&String| self.agrees(|review| review.waived_cases.contains(case));
        let names = self.reviews().map(|review| review.toolchain_name.clone());
        Some(Approval {
            waived_cases: waivers.filter(is_agreed).cloned().collect(),
            suite_version: self.reviews().map(|review| review.suite_version).max()?,
            expires_at: self.end(),
            toolchain_names: names.flatten().collect(),
            compiler_builds,
        })
    }

    /// Absent if enough people name none, and so cover any.
    fn compiler_builds(&self) -> Option<BTreeSet<String>> {
        if self.agrees(|review| review.compiler_build.is_none()) {
            return None;
        }
        let named = self.reviews().flat_map(|review| &review.compiler_build);
        let is_agreed = |build: &&String| {
            self.agrees(|review| review.compiler_build.iter().all(|own| own == *build))
        };
        Some(named.filter(is_agreed).cloned().collect())
    }

    /// The first expiry that leaves too few people.
    fn end(&self) -> Option<Timestamp> {
        let ends = self.reviews().filter_map(|review| review.expires_at);
        ends.filter(|end| !self.agrees(|review| !review.has_expired(*end)))
            .min()
    }
}
