//! What `explain` and `status` tell: findings, each with the commands that would change it.

use std::fmt;

use rocm_contract::text::some_of;
use serde::Serialize;

use crate::output::one_line;

pub const OUR_PODS: &str = "kubectl get pods -A -o wide -l app.kubernetes.io/name=rocm-contract";

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub subject: String,
    pub summary: String,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// The kind of finding, in CamelCase.
    pub reason: String,
    /// The GPUs or nodes that it concerns.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub about: Vec<String>,
    pub message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
    /// Commands that would change it, or show more.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<String>,
}

impl Finding {
    pub fn new(reason: impl fmt::Display, message: impl Into<String>) -> Self {
        Self {
            reason: reason.to_string(),
            message: message.into(),
            ..Self::default()
        }
    }

    #[must_use]
    pub fn about(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            about: names.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Whether the two differ in no more than their commands.
    pub fn says_the_same_as(&self, other: &Self) -> bool {
        (&self.reason, &self.about, &self.message, &self.details)
            == (&other.reason, &other.about, &other.message, &other.details)
    }

    #[must_use]
    pub fn then(mut self, command: impl Into<String>) -> Self {
        self.next.push(command.into());
        self
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let about = match self.about.len() {
            0 => String::new(),
            // As many as a server has GPUs are all named.
            1..=8 => format!(": {}", self.about.join(", ")),
            _ => format!(": {}", some_of(&self.about)),
        };
        writeln!(f, "{}", one_line(&format!("{}{about}", self.reason)))?;
        for line in [&self.message].into_iter().chain(&self.details) {
            writeln!(f, "  {}", one_line(line))?;
        }
        self.next
            .iter()
            .try_for_each(|command| writeln!(f, "  $ {}", one_line(command)))
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{}",
            one_line(&format!("{}: {}", self.subject, self.summary))
        )?;
        self.findings
            .iter()
            .try_for_each(|finding| write!(f, "\n{finding}"))
    }
}
