//! Cases that check the runtime's calls. A bad call is bad only in a way that its documentation allows.

mod devices;
mod errors;
pub(super) mod helpers;
mod memory;
mod modules;
mod rocr;
mod streams;

use super::harness::Case;

pub const CASES: &[&[Case]] = &[
    devices::CASES,
    memory::CASES,
    streams::CASES,
    modules::CASES,
    errors::CASES,
    rocr::CASES,
];
