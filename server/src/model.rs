//! Plain types that every layer shares. They do no I/O.

mod backoff;
mod blocking;
mod deadline;
mod error;
mod fault;
mod index_by;
mod key;
mod resource;
mod scope;
mod usage;

pub use backoff::{Backoff, jittered};
pub use blocking::block_in_place_if_large;
pub use deadline::Deadline;
pub use error::{Error, Reason};
pub use fault::{Fault, FaultReason, Freshness};
pub use index_by::IndexBy;
pub use key::Key;
pub use resource::{Resource, api_root};
pub use scope::{Namespaces, Scope};
pub use usage::{Handle, Tracked};
