//! The node agent's decisions. [`Core::handle`] takes an [`Event`] and the time, and returns [`Effect`]s.
//!
//! Nothing here reads a file, a socket or a clock. `core/` holds the state and routes each event. Every other
//! module is one set of rules that knows nothing of the core.
#![forbid(unsafe_code)]

mod bad_links;
pub mod claims;
mod compilers;
mod cordons;
mod core;
mod effect;
mod event;
mod faults;
mod gate;
mod gpu;
mod health;
mod intake;
pub mod inventory;
mod jobs;
mod journal;
mod ledger;
mod link_summary;
mod links;
mod migration;
pub mod offers;
pub mod placement;
pub mod pool;
mod recall;
mod results;
mod schedule;
mod settings;
pub mod slices;
mod soaks;
mod state;
mod trends;

pub use self::{
    bad_links::BadLinks,
    core::Core,
    effect::{Effect, Grant, ProbeJob, Refusal, Runner},
    event::{
        ContractStatus, ContractView, Event, KfdProcess, Now, ProbeEnd, ProbeEvent, RasReading,
        Request, RequestId, Saved, Scan, Usage, VitalsReading, Watched,
    },
    gpu::Gpu,
    settings::Settings,
    state::{STATE_VERSION, State, ToolchainImage},
};
