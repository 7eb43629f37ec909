//! Who wrote a review, as the API server authenticated them.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Who wrote the review and who last changed it. The cluster fills this in, and refuses anything untrue.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Authorship {
    /// The user who created the review, at its creationTimestamp. Absent if it was created before that was recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_by: Option<String>,
    /// The user who last changed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed_by: Option<String>,
    /// When it was last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed_at: Option<Timestamp>,
}

impl Authorship {
    /// That of a review which `user` creates.
    pub fn created(user: &str) -> Self {
        Self {
            created_by: Some(user.to_owned()),
            ..Self::default()
        }
    }

    /// That of this review once `user` has changed it.
    #[must_use]
    pub fn changed(&self, user: &str, now: Timestamp) -> Self {
        Self {
            created_by: self.created_by.clone(),
            changed_by: Some(user.to_owned()),
            changed_at: Some(Timestamp::from_second(now.as_second()).unwrap_or(now)),
        }
    }

    /// The one person for whom the review counts. Whoever changed it last has chosen all of its terms.
    pub fn person(&self) -> Option<&str> {
        self.changed_by.as_deref().or(self.created_by.as_deref())
    }

    pub fn is_unknown(&self) -> bool {
        *self == Self::default()
    }
}
