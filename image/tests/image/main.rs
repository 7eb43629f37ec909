//! The reader, on images that the tests build and on registries that they start.
#![allow(clippy::unwrap_used)]

mod code;
mod damage;
mod layers;
mod logins;
mod registries;
mod support;
mod targets;
mod toolchains;
