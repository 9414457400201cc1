#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod backoff;
mod client;
mod connection;
mod controller;
mod error;
mod informer;
mod object;
mod query;
mod watch;

pub use client::{Client, List, Lookup};
pub use connection::Config;
pub use controller::{Controller, Item, Mapping, Outcome, Source};
pub use error::{Error, ErrorKind};
pub use informer::{Change, Informer};
pub use informerd_proto::v1::{
    CacheStatus, IndexStatus, KeyError, QueueStatus, Scope, State, StatusResponse,
    cache_status::Phase,
    event::{DeleteReason, Type as EventType},
    item::Absence,
    state::Reason as StaleReason,
};
pub use object::Object;
pub use query::{Query, WatchOptions};
pub use watch::{Batch, Event, Watch};
