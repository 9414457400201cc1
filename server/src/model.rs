//! Plain types that every layer shares. They do no I/O.

mod backoff;
mod blocking;
mod deadline;
mod error;
mod expression;
mod fault;
#[cfg(test)]
pub mod fuzzing;
mod index_by;
mod inputs;
mod key;
mod resource;
mod scope;
mod usage;

pub use backoff::{Backoff, jittered};
pub use blocking::{Pace, block_in_place_if_large};
pub use deadline::Deadline;
pub use error::{Error, Reason};
pub use expression::{
    ExpressionErrors, ExpressionReport, Extractor, evaluate, parse_expression, refuse_unwrapped,
};
pub use fault::{Fault, FaultReason, Freshness};
pub use index_by::IndexBy;
pub use inputs::Inputs;
pub use key::Key;
pub use resource::{Resource, api_root};
pub use scope::{Namespaces, Scope};
pub use usage::{Handle, Tracked};
