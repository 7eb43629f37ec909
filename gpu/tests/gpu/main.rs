//! What can be checked with no GPU: our declarations, and the targets of code objects.
#![allow(clippy::unwrap_used)]

mod code_objects;
mod declarations;
