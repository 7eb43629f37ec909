//! What was read of a node, saved for a bug report.

mod archive;
mod privacy;
mod recorder;

pub use self::archive::{Archive, SnapshotError};
pub(crate) use self::recorder::Recorder;
