#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod backoff;
mod callback;
mod client;
mod confirm;
mod connection;
mod controller;
mod count;
mod error;
mod escape;
mod finalizer;
mod informer;
mod object;
mod page;
mod query;
mod rotation;
mod selector;
pub mod testing;
mod watch;

pub use client::{Client, List, Lookup};
pub use connection::Config;
pub use controller::{Controller, Item, Mapping, Outcome, Source};
pub use count::{Count, LiveCount};
pub use error::{Error, ErrorKind};
pub use finalizer::Finalizer;
pub use informer::{Change, Informer};
pub use informerd_proto::v1::{
    CacheStatus, ExpressionReport, Group, IndexStatus, KeyError, KeyInFlight, QueueStatus, Scope,
    SourceStatus, State, StatusResponse, Trigger, WorkerStatus,
    cache_status::Phase,
    event::{DeleteReason, Type as EventType},
    item::Absence,
    state::Reason as StaleReason,
};
pub use object::Object;
pub use page::{Page, PageOptions};
pub use query::{Query, WatchOptions, path_index};
pub use selector::selector_text;
pub use watch::{Batch, Event, ReconnectingWatch, Watch};
