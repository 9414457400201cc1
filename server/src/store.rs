//! The store, indexes and change log of one resource. It knows neither HTTP nor gRPC.
//!
//! - All three change together under one lock, with the state of each upstream watch. What
//!   one [`Store::read`] sees is therefore one moment, at one position in the log.
//! - Each namespace (or all at once) has one [`Writer`], so a writer can prepare a change
//!   outside the lock, and nothing is parsed or compressed under it.
//! - A list is published whole, as its differences from what was there.

mod index;
mod log;
mod object;
mod recent;
mod status;
#[cfg(test)]
mod tests;
mod transform;
mod writer;

use std::{collections::BTreeMap, sync::Arc};

pub use index::{Index, IndexBy, IndexStats, MAX_VALUE_BYTES};
pub use log::{Change, Cursor, DeleteReason, Log, LogEntry};
use object::Compressor;
pub use object::Object;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
pub use status::ReflectorStatus;
use tokio::sync::watch;
pub use transform::Transform;
pub use writer::{List, Writer};

use crate::model::Key;

pub struct Store {
    /// Tells this instance's log positions from those of any other.
    pub epoch: u64,
    pub counters: Counters,
    transform: Transform,
    compressor: Compressor,
    /// Locked before `contents`.
    recent: Mutex<recent::Recent>,
    contents: RwLock<Contents>,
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

/// One moment of a cache. Throughout, an empty namespace means all.
pub struct Contents {
    objects: BTreeMap<Key, Arc<Object>>,
    bytes: usize,
    indexes: Vec<index::Table>,
    pub log: Log,
    reflectors: BTreeMap<String, ReflectorStatus>,
    /// The watch that decides which namespaces belong, if one does.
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
            changed: watch::Sender::new(()),
        })
    }

    /// Blocks the writers while it is held.
    pub fn read(&self) -> RwLockReadGuard<'_, Contents> {
        self.contents.read()
    }

    /// Adds a watcher, which stays one until it drops the cursor.
    pub fn cursor(&self) -> Arc<Cursor> {
        self.contents.write().log.cursor()
    }

    /// Wakes after each change to the objects or the state.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Records how the watch on the namespaces themselves is doing.
    pub fn set_membership(&self, status: ReflectorStatus) {
        self.write(|contents| contents.membership = Some(status));
    }

    /// Frees what only a finished reader was keeping in the log.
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
