//! The per-pod gate: on which platforms and nodes a pod's toolchains are approved.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    evidence::{Evidence, Outcome},
    identity::{Combination, HOST_TOOLCHAIN, Platform, Toolchain, set_name},
    labels::platform_label,
    node::NodeReport,
    overrides::Overrides,
    review::{Approval, Standing, Standings},
    tested::Tested,
    text::some_of,
    toolchains::{Declared, Need, Versions},
    verdict::{is_toolchains_fault, passes},
};

/// All that admission asks of a node. Even a large fleet has few kinds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeKind {
    pub platforms: BTreeSet<Platform>,
    /// The node's own install.
    pub host: Option<Toolchain>,
}

impl NodeKind {
    /// A node with no eligible GPU has none.
    pub fn of(report: &NodeReport) -> Option<Self> {
        let platforms: BTreeSet<Platform> = report.platforms().into_iter().cloned().collect();
        let host = report
            .toolchains
            .iter()
            .find(|named| named.name == HOST_TOOLCHAIN);
        (!platforms.is_empty()).then(|| Self {
            platforms,
            host: host.map(|named| named.toolchain.clone()),
        })
    }

    fn host_fingerprints(&self) -> BTreeSet<String> {
        let with_host =
            |platform| Some(Combination::new(platform, self.host.as_ref()?).fingerprint());
        self.platforms.iter().filter_map(with_host).collect()
    }
}

/// Whether a node's change from one report to another, or from or to none, can change the catalog.
pub fn bears_on_catalog(before: Option<&NodeReport>, after: Option<&NodeReport>) -> bool {
    let evidence = before
        .into_iter()
        .chain(after)
        .flat_map(|report| &report.evidence);
    let mut outcomes = evidence.map(|found| found.outcome);
    outcomes.any(|outcome| outcome == Outcome::Failed)
        || before.and_then(NodeKind::of) != after.and_then(NodeKind::of)
        || Tested::of(before) != Tested::of(after)
}

/// A node's failures that close no GPU, since the GPU passes the same combination under a reviewed name.
fn toolchains_failures<'a>(
    report: &'a NodeReport,
    standings: &Standings,
) -> impl Iterator<Item = &'a Evidence> {
    report.evidence.iter().filter(move |found| {
        let is_toolchains =
            |id: &String| is_toolchains_fault(found, id, &report.evidence, standings);
        let standing = standings.of(&found.fingerprint);
        matches!(standing, Standing::Approved(_))
            && !passes(&found.conformance, standing)
            && found.ids.iter().any(is_toolchains)
    })
}

/// What the cluster knows that bears on admission.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Catalog {
    pub toolchains: Vec<Declared>,
    pub standings: Standings,
    /// The platforms behind each value of the platform label that a node has now.
    node_platforms: BTreeMap<String, BTreeSet<Platform>>,
    node_kinds: BTreeSet<NodeKind>,
    tested: Tested,
    /// By name, the platforms on which a toolchain fails although its versions are approved.
    failing: BTreeMap<String, BTreeSet<Platform>>,
    /// The label value of each approved platform. Hashing them would be most of the cost of admitting a pod.
    platform_ids: BTreeMap<Platform, String>,
}

impl Catalog {
    pub fn new<'a>(
        toolchains: Vec<Declared>,
        standings: Standings,
        nodes: impl IntoIterator<Item = &'a NodeReport>,
    ) -> Self {
        let (mut kinds, mut tested) = (BTreeSet::new(), Tested::default());
        let mut failing: BTreeMap<String, BTreeSet<Platform>> = BTreeMap::new();
        for report in nodes {
            kinds.extend(NodeKind::of(report));
            tested.add(report);
            for found in toolchains_failures(report, &standings) {
                let platforms = failing.entry(found.toolchain_name.clone()).or_default();
                platforms.insert(found.combination.platform.clone());
            }
        }
        let labelled = |kind: &NodeKind| {
            let label = platform_label(&kind.platforms.iter().collect())?;
            Some((label, kind.platforms.clone()))
        };
        let approved = standings
            .approved()
            .map(|(_, combination, _)| &combination.platform);
        Self {
            platform_ids: approved
                .map(|platform| (platform.clone(), platform.id()))
                .collect(),
            toolchains,
            standings,
            node_platforms: kinds.iter().filter_map(labelled).collect(),
            node_kinds: kinds,
            tested,
            failing,
        }
    }

    fn approved_platforms(&self, need: &Need) -> BTreeSet<&Platform> {
        let mut platforms = self.reviewed_platforms(need);
        platforms.retain(|platform| !self.fails_on(need, platform));
        platforms
    }

    fn fails_on(&self, need: &Need, platform: &Platform) -> bool {
        self.failing
            .get(need.name)
            .is_some_and(|platforms| platforms.contains(platform))
    }

    /// The platforms on which the reviews approve `need`, whether or not such a node exists.
    fn reviewed_platforms(&self, need: &Need) -> BTreeSet<&Platform> {
        let approved = self.standings.approved();
        match &need.versions {
            Versions::OneOf(versions) => {
                let versions = need.as_run(versions);
                approved
                    .filter(|(_, combination, _)| self.speaks_for(combination, &versions))
                    .map(|(_, combination, _)| &combination.platform)
                    .collect()
            }
            Versions::OfTheNode => {
                // A review has one name, while an image and a node's install can have the same fingerprint.
                let installs: Vec<&Toolchain> = self
                    .node_kinds
                    .iter()
                    .filter_map(|kind| kind.host.as_ref())
                    .collect();
                let installs = need.as_run(&installs);
                let is_a_nodes = |toolchain: &Toolchain, approval: &Approval| {
                    let is_unchanged = need.overrides.applied_to(toolchain.clone()) == *toolchain;
                    installs.contains(toolchain)
                        || (is_unchanged && approval.toolchain_names.contains(HOST_TOOLCHAIN))
                };
                approved
                    .filter(|(_, combination, approval)| {
                        is_a_nodes(&combination.toolchain, approval)
                    })
                    .map(|(_, combination, _)| &combination.platform)
                    .collect()
            }
        }
    }

    /// Of the versions that an image may hold, the newest that is approved or revoked on a platform decides there.
    fn speaks_for(&self, approved: &Combination, versions: &[Toolchain]) -> bool {
        let Some(at) = versions.iter().position(|one| *one == approved.toolchain) else {
            return false;
        };
        let newer = &versions[..at];
        !newer
            .iter()
            .any(|one| self.is_revoked(&approved.platform, one))
    }

    fn is_revoked(&self, platform: &Platform, toolchain: &Toolchain) -> bool {
        let fingerprint = Combination::new(platform, toolchain).fingerprint();
        *self.standings.of(&fingerprint) == Standing::Revoked
    }

    /// The values of the platform label on which all of `needs` are approved, each with its platforms.
    pub fn allowed(&self, needs: &BTreeSet<Need>) -> BTreeMap<String, BTreeSet<&Platform>> {
        let approved = needs
            .iter()
            .map(|need| self.approved_platforms(need))
            .reduce(|a, b| &a & &b)
            .unwrap_or_default();
        let alone = approved.iter().map(|platform| {
            (
                self.platform_ids[*platform].clone(),
                BTreeSet::from([*platform]),
            )
        });
        let sets = self
            .node_platforms
            .iter()
            .filter(|(_, set)| set.len() > 1 && set.iter().all(|one| approved.contains(one)))
            .map(|(label, set)| (label.clone(), set.iter().collect()));
        alone.chain(sets).collect()
    }

    /// Every value of the platform label that a node has or a review has approved, each with its platforms.
    pub fn known_platforms(&self) -> BTreeMap<String, BTreeSet<&Platform>> {
        let reviewed = self.platform_ids.iter();
        let reviewed = reviewed.map(|(platform, id)| (id.clone(), BTreeSet::from([platform])));
        reviewed.chain(self.present_platforms()).collect()
    }

    /// Every value of the platform label that a node's contract gives, each with its platforms.
    pub fn present_platforms(&self) -> BTreeMap<String, BTreeSet<&Platform>> {
        let present = self.node_platforms.iter();
        present
            .map(|(label, set)| (label.clone(), set.iter().collect()))
            .collect()
    }

    /// The values of the fingerprint label on the nodes whose own install is approved.
    pub fn approved_hosts(&self) -> Vec<String> {
        let is_approved = |fingerprint: &String| self.standings.approval(fingerprint).is_some();
        let hosts = self.node_kinds.iter().map(NodeKind::host_fingerprints);
        let approved = hosts.filter(|fingerprints| fingerprints.iter().all(is_approved));
        approved
            .filter_map(|fingerprints| set_name(&fingerprints))
            .collect()
    }

    /// What someone must do before `needs` can run on this very node, if anything.
    pub fn missing_on(&self, node: &NodeKind, needs: &BTreeSet<Need>) -> Option<String> {
        let mut steps = Vec::new();
        for need in needs {
            let versions = match (&need.versions, &node.host) {
                (Versions::OfTheNode, None) => {
                    return Some("the node has no ROCm of its own".to_owned());
                }
                (Versions::OfTheNode, Some(host)) => Versions::OneOf(vec![host]),
                (versions, _) => versions.clone(),
            };
            let there = Need {
                versions,
                ..need.clone()
            };
            steps.extend(self.steps(&there, &node.platforms));
        }
        (!steps.is_empty()).then(|| some_of(steps))
    }

    /// What someone must do before `needs` can run on a node of this cluster that the pod would accept.
    pub fn missing_reviews(
        &self,
        needs: &BTreeSet<Need>,
        acceptable: impl Fn(&str, &BTreeSet<&Platform>) -> bool,
    ) -> String {
        let platforms: BTreeSet<&Platform> = self
            .node_platforms
            .iter()
            .filter(|(label, set)| acceptable(label, &set.iter().collect()))
            .flat_map(|(_, set)| set)
            .collect();
        let mut steps: Vec<String> = needs
            .iter()
            .flat_map(|need| self.steps(need, platforms.iter().copied()))
            .collect();
        if steps.is_empty() {
            return "no node has a platform that the pod accepts; see kubectl rocm matrix"
                .to_owned();
        }
        steps.dedup();
        some_of(steps)
    }

    fn steps<'a>(
        &self,
        need: &Need,
        platforms: impl IntoIterator<Item = &'a Platform>,
    ) -> Vec<String> {
        let approved = self.approved_platforms(need);
        platforms
            .into_iter()
            .filter(|platform| !approved.contains(platform))
            .map(|platform| self.step(need, platform))
            .collect()
    }

    fn is_probed(&self, versions: &Toolchain) -> bool {
        let mut observed = self.toolchains.iter().flat_map(|one| &one.observed);
        observed.any(|seen| seen.toolchain == *versions)
    }

    fn step(&self, need: &Need, platform: &Platform) -> String {
        let (name, gfx) = (need.name, &platform.gfx);
        if self.fails_on(need, platform) {
            return format!("toolchain {name} fails its tests on {gfx} (see kubectl rocm matrix)");
        }
        let Versions::OneOf(versions) = &need.versions else {
            return format!("toolchain host is not approved on {gfx} (see kubectl rocm matrix)");
        };
        let versions = need.as_run(versions);
        let fingerprint = |toolchain| Combination::new(platform, toolchain).fingerprint();
        let revoked = versions.iter().find(|one| self.is_revoked(platform, one));
        match (revoked, versions.first()) {
            (Some(revoked), _) => format!(
                "toolchain {name} on {gfx} ({}) is revoked (see kubectl get rocmreviews)",
                fingerprint(revoked)
            ),
            (None, Some(newest))
                if need.overrides != Overrides::default() && !self.is_probed(newest) =>
            {
                format!(
                    "toolchain {name} with the pod's {} on {gfx} needs a review \
                 (declare a RocmToolchain with that env, and once it has passed, kubectl rocm approve {} --reason TEXT)",
                    some_of(need.overrides.variables().map(|(variable, _)| variable)),
                    fingerprint(newest)
                )
            }
            (None, Some(newest)) => format!(
                "toolchain {name} on {gfx} {}",
                self.review_needed(&fingerprint(newest))
            ),
            (None, None) => {
                format!("toolchain {name} has not been probed yet (see kubectl get rocmtoolchains)")
            }
        }
    }

    /// It suggests `approve` only in a form that the command would accept.
    fn review_needed(&self, fingerprint: &str) -> String {
        let approve = format!("kubectl rocm approve {fingerprint} --reason TEXT");
        match (
            self.standings.of(fingerprint),
            self.tested.best(fingerprint),
        ) {
            (Standing::Waiting(_), _) => format!("needs a review by another person ({approve})"),
            (Standing::Expired, _) => {
                format!("needs a review, since its approval has ended ({approve} --expires WHEN)")
            }
            (_, Some(Outcome::Passed)) => format!("needs a review ({approve})"),
            (_, Some(Outcome::Failed)) => format!(
                "needs a review, but every GPU fails {fingerprint} (see kubectl rocm matrix)"
            ),
            (_, None) => format!(
                "needs a review, but no GPU has been tested under {fingerprint} (see kubectl get rocmtoolchains)"
            ),
        }
    }
}

/// Whether a node labelled `label` may take pods although its platforms are now `actual`: it may if every
/// toolchain that would be steered to the label is approved on them too.
pub fn label_is_safe(standings: &Standings, label: &str, actual: &BTreeSet<&Platform>) -> bool {
    // The members of a set that no node has any more are unknown, so any approved platform might be one.
    let is_behind_label = |platform: &Platform| label.starts_with("set-") || platform.id() == label;
    let is_approved_here = |toolchain: &Toolchain| {
        actual
            .iter()
            .all(|platform| standings.is_approved(&Combination::new(platform, toolchain)))
    };
    standings
        .approved()
        .filter(|(_, reviewed, _)| is_behind_label(&reviewed.platform))
        .all(|(_, reviewed, _)| is_approved_here(&reviewed.toolchain))
}
