//! The program itself, against a mock API server.
#![allow(clippy::unwrap_used)]

#[path = "../../../contract/tests/rules/fixtures.rs"]
#[expect(dead_code, reason = "the tests of the rules use the rest")]
mod fixtures;

mod claims;
mod images;
mod incident;
mod leader;
mod probe_pods;
mod rig;
mod webhook;
mod writes;
