//! Why a text is refused, and the limits that bound the time and memory that reading it takes.

use super::tool::Tool;

/// The most output that is read from one file or program.
pub const MAX_BYTES: usize = 16 << 20;
pub(super) const MAX_READINGS: usize = 64;
/// Counted over all the outputs in one text.
pub(super) const MAX_DEVICES: usize = 1024;
/// Lines and JSON values together. amd-smi prints a few hundred for each device.
pub(super) const MAX_ITEMS: usize = 500_000;
/// A heading is part of every key below it.
pub(super) const MAX_KEY_BYTES: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("it is empty")]
    Empty,
    #[error(
        "it is not recognised as the output of rocminfo, rocm-smi, amd-smi, hipcc --version or hipconfig --full"
    )]
    Unknown,
    #[error("the output of {tool} is cut off: {sign}")]
    CutOff { tool: Tool, sign: &'static str },
    #[error("the JSON that starts on line {line} is cut off or damaged: {cause}")]
    BadJson { line: usize, cause: String },
    #[error(
        "the summary table of {tool} shortens or omits what is needed; save the output of `{instead}`"
    )]
    SummaryTable { tool: Tool, instead: &'static str },
    #[error("it is larger than the limit of 16 MiB")]
    TooLarge,
    #[error(
        "it holds more than {MAX_READINGS} outputs or {MAX_DEVICES} devices; give one node's output at a time"
    )]
    TooMany,
    #[error("it holds more than the limit of {MAX_ITEMS} lines and JSON values")]
    TooManyItems,
    #[error("the output of {0} has a key of more than the limit of {MAX_KEY_BYTES} bytes")]
    LongKey(Tool),
}
