//! The objects of one cache, with their indexes and their change log. A store knows neither HTTP
//! nor gRPC.
//!
//! - The objects, the indexes, the log and the status of each reflector change together, under one
//!   lock. So one [`Store::read`] sees one moment, at one position in the log.
//! - Each namespace has one [`Writer`], or else one writer has all namespaces. So a writer can
//!   prepare a change before it takes the lock, and nothing is parsed or compressed under the lock.
//! - A list is published in one step, as its differences from the stored objects.

mod index;
mod log;
mod object;
mod recent;
mod status;
#[cfg(test)]
mod tests;
mod transform;
mod waiters;
mod writer;

use std::{collections::BTreeMap, sync::Arc};

pub use index::{Index, IndexStats, MAX_VALUE_BYTES, selector_lookup};
pub use log::{Change, Cursor, DeleteReason, Log, LogEntry};
use object::Compressor;
pub use object::Object;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
pub use status::ReflectorStatus;
use tokio::sync::watch;
pub use transform::Transform;
pub use waiters::{Milestone, Wakeup};
pub use writer::{List, Writer};

use crate::model::Key;

pub struct Store {
    /// A random number for resume tokens, which tells this store's log from that of any other.
    pub epoch: u64,
    pub counters: Counters,
    transform: Transform,
    compressor: Compressor,
    /// Whoever needs both locks takes this one before `contents`.
    recent: Mutex<recent::Recent>,
    contents: RwLock<Contents>,
    /// Whoever needs both locks takes this one after `contents`.
    waiters: Mutex<waiters::Waiters>,
    changed: watch::Sender<()>,
}

/// What has happened to a cache, for `Status` and metrics.
#[derive(Default)]
pub struct Counters {
    pub relists: Counter,
    pub errors: Counter,
    pub panics: Counter,
    pub resets: Counter,
}

pub type Counter = prometheus_client::metrics::counter::Counter;

/// A store at one moment. In all its methods, an empty namespace means all namespaces.
pub struct Contents {
    objects: BTreeMap<Key, Arc<Object>>,
    /// The sum of the objects' sizes in memory.
    bytes: usize,
    indexes: Vec<index::Table>,
    pub log: Log,
    /// The status of each reflector, by its namespace.
    reflectors: BTreeMap<String, ReflectorStatus>,
    /// The status of the watch on Namespaces, if a selector decides which of them are cached.
    membership: Option<ReflectorStatus>,
}

impl Store {
    pub fn new(transform: Transform, log_bytes: usize) -> Arc<Self> {
        Arc::new(Self {
            epoch: rand::random(),
            counters: Counters::default(),
            transform,
            compressor: Compressor::default(),
            recent: Mutex::default(),
            contents: RwLock::new(Contents {
                objects: BTreeMap::new(),
                bytes: 0,
                indexes: Vec::new(),
                log: Log::new(log_bytes),
                reflectors: BTreeMap::new(),
                membership: None,
            }),
            waiters: Mutex::default(),
            changed: watch::Sender::new(()),
        })
    }

    /// Locks the contents for reading. The writers wait until the guard is dropped.
    pub fn read(&self) -> RwLockReadGuard<'_, Contents> {
        self.contents.read()
    }

    /// Returns a cursor at the end of the log. It counts as a watcher until it is dropped.
    pub fn cursor(&self) -> Arc<Cursor> {
        self.contents.write().log.cursor()
    }

    /// Returns a receiver that wakes after each change to the objects or to a reflector's status.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Records the status of the watch that decides which namespaces are cached.
    pub fn set_membership(&self, status: ReflectorStatus) {
        self.write(|contents| contents.membership = Some(status));
    }

    pub fn set_log_budget(&self, bytes: usize) {
        self.contents.write().log.budget = bytes;
    }

    /// Trims the log without a write. That frees the entries which a cursor has stopped holding.
    pub fn trim_log(&self) {
        let contents = &mut *self.contents.write();
        contents.log.trim(contents.bytes);
    }

    fn write<T>(&self, change: impl FnOnce(&mut Contents) -> T) -> T {
        let result = change(&mut self.contents.write());
        self.changed.send_replace(());
        result
    }
}

impl Contents {
    pub fn get(&self, key: &Key) -> Option<&Arc<Object>> {
        self.objects.get(key)
    }

    /// The objects of a namespace, in the apiserver's order.
    pub fn objects<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Arc<Object>> {
        (self.objects.range(Key::new(namespace, "")..))
            .take_while(move |(key, _)| key.is_in(namespace))
            .map(|(_, object)| object)
    }

    pub fn count(&self) -> usize {
        self.objects.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
