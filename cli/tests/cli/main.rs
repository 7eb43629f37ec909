//! The commands as plain functions over resources, and the program against a mock API server.
#![allow(clippy::unwrap_used)]

mod bulk;
mod completion;
mod doctor;
mod explain;
mod fleet;
mod image;
mod import;
mod matrix;
mod overview;
mod people;
mod program;
mod review;
mod workload;
