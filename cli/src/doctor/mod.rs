//! `doctor`: what rocm-contract needs of a cluster. Each rule is a function of the [`Facts`] that were read.

mod admission;
mod facts;
mod install;
mod neighbours;
mod nodes;
mod platform;
mod report;
mod rights;

use self::report::Answer;
pub use self::{
    admission::{trial_pods, trial_review},
    facts::{Facts, Install, Read, Trials, Unread, Webhook, is_ours},
    report::{Check, Outcome, Report, Unwell},
    rights::{NEEDED_RIGHTS, Right},
};

/// A rule that needs something which could not be read passes that on, and so cannot call it fine.
type Ruling = Read<Answer>;
type Rule = fn(&Facts) -> Ruling;
type InstallRule = fn(&Facts, &Install) -> Ruling;

const RULES: [(&str, Rule); 13] = [
    ("version", platform::version),
    ("rights", rights::rights),
    ("pod-security", admission::pod_security),
    ("priority-classes", admission::priority_classes),
    ("platform", platform::platform),
    ("kubelet-folder", nodes::kubelet_folder),
    ("container-runtime", nodes::container_runtime),
    ("gpu-nodes", nodes::gpu_nodes),
    ("amd-device-plugin", neighbours::device_plugin),
    ("amd-labeller", neighbours::labeller),
    ("amd-operator", neighbours::gpu_operator),
    ("amd-dra-driver", neighbours::dra_driver),
    ("schedulers", platform::schedulers),
];
const INSTALL_RULES: [(&str, InstallRule); 5] = [
    ("operator", install::operator),
    ("webhook", admission::webhook),
    ("agents", install::agents),
    ("probes", install::probes),
    ("node-problems", install::node_problems),
];

pub fn examine(facts: &Facts) -> Report {
    let mut checks = Vec::from(RULES.map(|(name, rule)| Check::new(name, rule(facts))));
    match &facts.install {
        Ok(None) => checks.push(Check::new("running-jobs", neighbours::running_jobs(facts))),
        Ok(Some(install)) => {
            checks.extend(INSTALL_RULES.map(|(name, rule)| Check::new(name, rule(facts, install))));
        }
        Err(why) => {
            checks.extend(INSTALL_RULES.map(|(name, _)| Check::new(name, Err(why.clone()))));
        }
    }
    Report {
        installed: facts.install.as_ref().ok().map(Option::is_some),
        namespace: facts.namespace.clone(),
        checks,
    }
}
