//! Whether the user may create what the chart holds.

use std::fmt;

use super::{Facts, Outcome, Ruling};
use crate::output::joined;

const ADMISSION: &str = "admissionregistration.k8s.io";
const RBAC: &str = "rbac.authorization.k8s.io";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Right {
    pub verb: &'static str,
    pub group: &'static str,
    pub resource: &'static str,
    pub is_namespaced: bool,
}

const fn in_cluster(verb: &'static str, group: &'static str, resource: &'static str) -> Right {
    Right {
        verb,
        group,
        resource,
        is_namespaced: false,
    }
}

const fn in_namespace(group: &'static str, resource: &'static str) -> Right {
    Right {
        verb: "create",
        group,
        resource,
        is_namespaced: true,
    }
}

/// For the chart with its default values.
pub const NEEDED_RIGHTS: &[Right] = &[
    in_cluster(
        "create",
        "apiextensions.k8s.io",
        "customresourcedefinitions",
    ),
    in_cluster("create", ADMISSION, "mutatingwebhookconfigurations"),
    in_cluster("create", ADMISSION, "validatingwebhookconfigurations"),
    in_cluster("create", ADMISSION, "validatingadmissionpolicies"),
    in_cluster("create", ADMISSION, "validatingadmissionpolicybindings"),
    in_cluster("create", RBAC, "clusterroles"),
    in_cluster("create", RBAC, "clusterrolebindings"),
    // Without these two, no one may grant a right that they do not hold.
    in_cluster("escalate", RBAC, "clusterroles"),
    in_cluster("bind", RBAC, "clusterroles"),
    in_namespace(RBAC, "roles"),
    in_namespace(RBAC, "rolebindings"),
    in_namespace("apps", "daemonsets"),
    in_namespace("apps", "deployments"),
    in_namespace("policy", "poddisruptionbudgets"),
    in_namespace("", "pods"),
    in_namespace("", "resourcequotas"),
    in_namespace("", "secrets"),
    in_namespace("", "serviceaccounts"),
    in_namespace("", "services"),
];

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)
    }
}

pub(super) fn rights(facts: &Facts) -> Ruling {
    let denied = facts.denied_rights.as_ref()?;
    if denied.is_empty() {
        return Ok(Outcome::Ok.because("You may create everything that the chart holds."));
    }
    // An install that is there runs whatever this user may do.
    let outcome = match facts.install {
        Ok(Some(_)) => Outcome::Warning,
        _ => Outcome::Failed,
    };
    Ok(outcome
        .because(format!("You may not {}.", joined(denied)))
        .advise("Have a cluster administrator install and upgrade the chart."))
}
