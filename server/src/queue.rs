//! Work queues: changes become keys, and keys go to workers.
//!
//! A `definition` names the sources. Each `source` turns its events into keys, and `state` decides
//! which key goes next. `running` joins the two into one queue, and `queues` decides who may work
//! on it. A `worker` hands keys out as items, and `writes` holds a key back until the caches have
//! seen what its last reconcile wrote. `hints` looks for mistakes in a definition.

pub mod access;
mod definition;
mod failures;
mod hints;
mod item;
mod mapping;
mod processes;
mod queues;
mod retry;
mod running;
mod schedule;
mod source;
mod state;
mod trigger;
mod worker;
mod writes;

pub use definition::{Definition, Mapping, QueueId, SelectorIn, Source, key};
pub use failures::Failure;
pub use item::{Absence, Item};
pub use queues::{Joined, Queues};
pub use retry::Backoff;
pub use running::{Diagnosis, Report};
pub use source::SourceReport;
pub use state::{KeyInFlight, Outcome, WorkerOptions, WorkerReport};
pub use trigger::Trigger;
pub use worker::Worker;
pub use writes::ReportedWrite;
