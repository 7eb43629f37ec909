//! Taking one physical GPU out of service: a person's order, and the cordon that the agent makes of it.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    signed::{self, sign},
    text::clip,
    verdict::{Ruling, Verdict},
};

/// A contract has one such annotation for each GPU, with the last order for it.
const KEY_PREFIX: &str = "rocmcontract.io/cordon.";
pub const MAX_REASON: usize = 200;

/// The annotation for the GPU at a PCI address. A key cannot hold a colon.
pub fn key(address: &str) -> String {
    format!("{KEY_PREFIX}{}", address.replace(':', "-"))
}

pub fn address_in(key: &str) -> Option<String> {
    Some(key.strip_prefix(KEY_PREFIX)?.replace('-', ":"))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Cordon,
    Uncordon,
}

/// In an annotation it reads `TIME cordon REASON by=USER`, or the same with `uncordon`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    pub action: Action,
    pub reason: String,
    pub by: String,
}

impl Order {
    /// Whatever is not plainly an uncordon is a cordon.
    pub fn parse(annotation: &str) -> Self {
        let (request, by) = signed::split(annotation);
        let mut words = request.splitn(3, ' ').skip(1);
        let (action, reason) = match (words.next(), words.next().unwrap_or_default()) {
            (Some("uncordon"), reason) => (Action::Uncordon, reason),
            (Some("cordon"), reason) => (Action::Cordon, reason),
            _ => (Action::Cordon, request),
        };
        Self {
            action,
            reason: clip(reason, MAX_REASON),
            by: by.unwrap_or_else(|| "an unknown user".to_owned()),
        }
    }

    /// The time makes the value a new one.
    pub fn annotation(&self, now: Timestamp) -> String {
        let action = match self.action {
            Action::Cordon => "cordon",
            Action::Uncordon => "uncordon",
        };
        sign(&format!("{now} {action} {}", self.reason), &self.by)
    }
}

/// A physical GPU that a person has taken out of service.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Cordon {
    /// The PCI address. A card that is put in the GPU's place is cordoned too.
    pub address: String,
    /// The unique ID of the card that was cordoned, in hexadecimal. The cordon follows it to any other address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unique_id: Option<String>,
    /// The IDs of the devices that it closes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ids: Vec<String>,
    /// The authenticated user who cordoned it.
    pub by: String,
    /// The reason that the person gave.
    pub reason: String,
    /// When the agent applied the cordon.
    pub at: Timestamp,
    /// The user who has uncordoned it. The cordon ends when the GPU has passed a test.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uncordoned_by: Option<String>,
}

impl Cordon {
    pub fn ruling(&self) -> Ruling {
        let Self { by, reason, .. } = self;
        let message = match &self.uncordoned_by {
            Some(user) => format!("uncordoned by {user}, and closed until it has passed a test"),
            None => format!("cordoned by {by} at {:.0}: {reason}", self.at),
        };
        Ruling::new(Verdict::Cordoned, message)
    }
}
