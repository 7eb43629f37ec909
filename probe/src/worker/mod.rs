//! GPU libraries crash, hang and call `exit`, so they are loaded only in child processes.
//!
//! A worker is this program run again with a socket as its standard input. It reads a [`Config`], then answers one
//! [`Request`] at a time, each a line of JSON. It ends the moment that the socket closes.

mod log;
mod process;
mod protocol;
mod serve;

pub use self::{
    log::{Log, diagnosis, speaks_of_exhaustion},
    process::{Launcher, SELECTORS, Worker},
    protocol::{Config, Request},
    serve::serve,
};
