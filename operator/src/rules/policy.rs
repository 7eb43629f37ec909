//! How strict the per-pod gate is in a namespace.

use rocm_contract::node::Mode;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum UnknownImages {
    /// Admit it onto approved GPUs with a warning, and believe its label
    Warn,
    /// Refuse the pod
    Deny,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    pub mode: Mode,
    pub unknown_images: UnknownImages,
}

impl Policy {
    /// In a namespace with this value of the policy label. The chart's selectors read the label in the same way.
    #[must_use]
    pub fn under_label(self, label: Option<&str>) -> Self {
        match label {
            Some("warn") => Self {
                mode: Mode::Audit,
                ..self
            },
            Some("enforce") => Self {
                mode: Mode::Enforce,
                unknown_images: UnknownImages::Deny,
            },
            _ => self,
        }
    }
}
