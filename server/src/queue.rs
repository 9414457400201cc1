//! Work queues: changes become keys, and keys go to workers.
//!
//! A `definition` names the sources. Each `source` turns its events into keys, and `state` decides
//! which key goes next. `running` joins the two into one queue. A `worker` hands keys out as items,
//! and `writes` holds a key back until the caches have seen what its last reconcile wrote.

pub mod access;
mod definition;
mod failures;
mod item;
mod queues;
mod retry;
mod running;
mod schedule;
mod source;
mod state;
mod worker;
mod writes;

pub use definition::{Definition, Mapping, QueueId, Source, key};
pub use failures::Failure;
pub use item::{Absence, Item};
pub use queues::Queues;
pub use running::Report;
pub use state::Outcome;
pub use worker::Worker;
pub use writes::Write;
