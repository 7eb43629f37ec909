//! The report: its contents, the checks on it, and its forms as text.

mod assemble;
mod devices;
mod health;
mod render;
mod require;
mod schema;
mod toolchains;

pub use self::{
    assemble::assemble,
    require::{Requirements, Unmet},
    schema::Report,
};
