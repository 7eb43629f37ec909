//! The reviews that `approve` or `revoke` would write, the evidence for them, and what they would open or close.

mod decide;
mod effects;
mod expiry;
mod notes;
mod own;
mod plan;
mod proposal;
mod refusal;
mod summary;
mod terms;

pub use self::{
    decide::{Signature, approve, revoke},
    effects::Effects,
    expiry::Expiry,
    plan::Plan,
    proposal::{Proposal, resource},
    refusal::Refusal,
    summary::summary,
    terms::{Terms, TermsError},
};
