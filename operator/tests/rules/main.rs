#[path = "../../../contract/tests/rules/fixtures.rs"]
mod fixtures;

mod admission;
mod authority;
mod contents;
mod fleet;
mod images;
mod labelling;
mod no_gpu;
mod node;
mod pending;
mod probing;
mod reviews;
mod status;
mod terms;
