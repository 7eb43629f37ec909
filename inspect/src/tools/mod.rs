//! The output of `rocminfo`, `rocm-smi`, `amd-smi`, `hipcc --version` and `hipconfig --full`, as people save it.

mod amd_smi;
mod error;
mod facts;
mod fields;
mod hipcc;
mod json;
mod merge;
mod output;
mod reading;
mod rocm_smi;
mod rocminfo;
mod run;
mod split;
mod tool;

pub use self::{
    error::{MAX_BYTES, ParseError},
    facts::DeviceFacts,
    merge::{Disagreement, match_devices, merge},
    output::{Output, ReadError},
    reading::Reading,
    run::run_all,
    split::parse,
    tool::Tool,
};
