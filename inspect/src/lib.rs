//! What `rocm-probe inspect` and `snapshot` do: read a node, and report on it. No GPU library is loaded.
//!
//! [`node`] reads a node's files or a [`snapshot`] of them, [`tools`] reads what AMD's programs print, and
//! [`report`] joins the two.
#![forbid(unsafe_code)]

pub mod node;
pub mod report;
pub mod snapshot;
pub mod tools;
