//! Runs cases: compiles them once for each target, and drives a worker for each GPU.

mod answer;
mod batch;
mod builds;
mod check;
mod connection;
mod execute;
mod headroom;
mod judge;
mod link_findings;
mod links;
mod parallel;
mod shared;
pub mod soak;
mod summary;
mod sweep;

pub use self::{
    answer::{Answer, label_without_vendor_library},
    execute::{GpuRun, assemble, execute},
    link_findings::LinkFindings,
    links::{End, can_test_links, test_links},
    parallel::for_each_gpu,
    shared::{GpuUnderTest, Runner, Settings},
    summary::conformance,
    sweep::Timed,
};
