//! How a case is declared, and how its output is judged.

mod arena;
mod case;
mod context;
mod element;
mod feature;
pub mod fp8;
mod kept;
mod outcome;
mod plan;
mod random;
mod shaders;
mod tolerance;

pub use self::{
    arena::Arena,
    case::{Body, Case, Expectation, Setup},
    context::{Check, Context, Drive, Expected, Options, StatedVersion},
    element::Element,
    feature::Feature,
    kept::Kept,
    outcome::{Checked, Covered, Outcome, Status, nanoseconds, size},
    plan::Plan,
    random::{Random, mix},
    shaders::shader,
    tolerance::Tolerance,
};
