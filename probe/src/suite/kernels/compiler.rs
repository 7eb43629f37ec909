//! Wrong programs, which a sound compiler refuses.

use crate::suite::harness::Case;

pub const CASES: &[Case] = &[Case::invalid(
    "compiler.host-call",
    "A kernel that calls a host function is refused",
    "__attribute__((host)) int on_host();
    KERNEL(int* out) { *out = on_host(); }",
)];
