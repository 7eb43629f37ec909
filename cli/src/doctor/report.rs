//! What `doctor` tells, and whether that is reason to stop.

use std::fmt;

use serde::Serialize;

use super::{Ruling, Unread};
use crate::output::one_line;

const OUTCOME_WIDTH: usize = 11;

#[derive(Debug, Serialize)]
pub struct Report {
    /// Null if that could not be read.
    pub installed: Option<bool>,
    pub namespace: String,
    pub checks: Vec<Check>,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub result: Outcome,
    pub message: String,
    /// What to change, and commands that change it or show more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Ok,
    Warning,
    Unchecked,
    Failed,
}

/// A check before it has its name.
pub struct Answer(Check);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unwell {
    #[error("these checks failed: {0}")]
    Failed(String),
    #[error("these checks could not be made: {0}")]
    Unchecked(String),
}

impl Outcome {
    pub(super) fn because(self, message: impl Into<String>) -> Answer {
        Answer(Check {
            name: "",
            result: self,
            message: message.into(),
            advice: None,
            next: Vec::new(),
        })
    }

    fn word(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warning => "warning",
            Self::Unchecked => "unchecked",
            Self::Failed => "FAILED",
        }
    }
}

impl Answer {
    pub fn advise(mut self, advice: impl Into<String>) -> Self {
        self.0.advice = Some(advice.into());
        self
    }

    pub fn then(mut self, command: impl Into<String>) -> Self {
        self.0.next.push(command.into());
        self
    }
}

impl Check {
    pub(super) fn new(name: &'static str, ruling: Ruling) -> Self {
        let Answer(check) = ruling.unwrap_or_else(|Unread(why)| Outcome::Unchecked.because(why));
        Self { name, ..check }
    }
}

impl Report {
    fn names(&self, outcome: Outcome) -> Vec<&str> {
        let checks = self.checks.iter().filter(|check| check.result == outcome);
        checks.map(|check| check.name).collect()
    }

    pub fn conclusion(&self) -> Result<(), Unwell> {
        let (failed, unchecked) = (self.names(Outcome::Failed), self.names(Outcome::Unchecked));
        if !failed.is_empty() {
            Err(Unwell::Failed(failed.join(", ")))
        } else if !unchecked.is_empty() {
            Err(Unwell::Unchecked(unchecked.join(", ")))
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = one_line(&self.namespace);
        match self.installed {
            Some(true) => writeln!(
                f,
                "rocm-contract is installed in the namespace {namespace}.\n"
            ),
            Some(false) => writeln!(
                f,
                "rocm-contract is not installed. These checks are for the namespace {namespace}.\n"
            ),
            None => writeln!(f, "It is not known whether rocm-contract is installed.\n"),
        }?;
        let name_width = self.checks.iter().map(|check| check.name.len()).max();
        let name_width = name_width.unwrap_or_default() + 2;
        let indent = " ".repeat(OUTCOME_WIDTH + name_width);
        for check in &self.checks {
            let (word, name, message) = (check.result.word(), check.name, one_line(&check.message));
            writeln!(f, "{word:OUTCOME_WIDTH$}{name:name_width$}{message}")?;
            if let Some(advice) = &check.advice {
                writeln!(f, "{indent}{}", one_line(advice))?;
            }
            for command in &check.next {
                writeln!(f, "{indent}$ {}", one_line(command))?;
            }
        }
        Ok(())
    }
}
