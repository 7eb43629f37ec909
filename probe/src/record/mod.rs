//! The acceptance record: what a reviewer or a hardware vendor signs off.

mod build;
mod json;
mod privacy;
mod schema;
mod verify;

pub use self::{
    schema::{Cpu, Record, VendorAbsent},
    verify::{Violation, verify},
};
