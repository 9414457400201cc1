//! The objects of one cache, with their indexes and their change log. A store knows neither HTTP
//! nor gRPC.
//!
//! - The objects, the indexes, the log and the status of each reflector change together, under one
//!   lock. So one [`Store::read`] sees one moment, at one position in the log.
//! - Each namespace has one [`Writer`], or else one writer has all namespaces. So a writer can
//!   prepare a change before it takes the lock, and nothing is parsed or compressed under the lock.
//! - A list is published in one step, as its differences from the stored objects.

mod history;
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

pub use history::Run;
pub use index::{Found, Groups, Index, IndexStats, MAX_VALUE_BYTES, selector_lookup, values_of};
use informerd_heap::shared_allocation;
use informerd_syntax::token::Token;
pub use log::{Change, Cursor, DeleteReason, Log, LogBudget, Route, Term};
pub use object::Object;
use object::{Compressor, Move};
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
    pub transform: Transform,
    compressor: Compressor,
    log_budget: Arc<LogBudget>,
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
    pub expression_errors: Counter,
}

pub type Counter = prometheus_client::metrics::counter::Counter;

/// A store at one moment. In all its methods, an empty namespace means all namespaces.
pub struct Contents {
    objects: BTreeMap<Key, Arc<Object>>,
    /// The memory of the objects, with their keys and the anchors and label sets that they use.
    bytes: usize,
    indexes: Vec<index::Table>,
    pub log: Log,
    reflectors: status::Reflectors,
    /// The status of the watch on Namespaces, if a selector decides which of them are cached.
    membership: Option<ReflectorStatus>,
}

impl Store {
    pub fn new(transform: Transform, log_budget: Arc<LogBudget>) -> Arc<Self> {
        let store = Arc::new(Self {
            epoch: rand::random_range(..=Token::MAX_EPOCH),
            counters: Counters::default(),
            transform,
            compressor: Compressor::default(),
            log_budget: log_budget.clone(),
            recent: Mutex::default(),
            contents: RwLock::new(Contents {
                objects: BTreeMap::new(),
                bytes: 0,
                indexes: Vec::new(),
                log: Log::new(log_budget),
                reflectors: Default::default(),
                membership: None,
            }),
            waiters: Mutex::default(),
            changed: watch::Sender::new(()),
        });
        store.log_budget.register(&store);
        store
    }

    /// Locks the contents for reading. The writers wait until the guard is dropped.
    pub fn read(&self) -> RwLockReadGuard<'_, Contents> {
        self.contents.read()
    }

    /// Returns a receiver that wakes after each change to the objects or to a reflector's status.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Records the status of the watch that decides which namespaces are cached.
    pub fn set_membership(&self, status: ReflectorStatus) {
        self.write(|contents| {
            contents.membership = Some(status);
            contents.log.cursors.wake_all();
        });
    }

    /// Compresses the objects that wait for that, and frees what no object uses any longer.
    pub fn tidy(&self) {
        self.compress_recent();
        self.compressor.prune();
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

    /// The memory of the objects, the indexes and the log.
    pub fn total_bytes(&self) -> usize {
        self.bytes + self.index_bytes() + self.log.bytes()
    }

    /// Makes `change` to the objects, and adds it to the log with the memory that it takes out.
    fn apply(&mut self, change: Change) {
        let object = change.object();
        let key = object.key();
        // A key and its place in the map, whose nodes are about half full.
        let key_bytes = shared_allocation(key.as_str().len()) + 2 * size_of::<(Key, Arc<Object>)>();
        let (entering, leaving) = match &change {
            Change::Added(new) => (key_bytes + new.record(Move::In), 0),
            Change::Modified { old, new } => (new.record(Move::In), old.record(Move::Out)),
            Change::Deleted { old, last, .. } if Arc::ptr_eq(old, last) => {
                (0, key_bytes + old.record(Move::Out))
            }
            // The last version passes through, so that the parts which it alone uses are counted.
            Change::Deleted { old, last, .. } => {
                (last.record(Move::In), key_bytes + old.record(Move::Out) + last.record(Move::Out))
            }
        };
        self.bytes = self.bytes + entering - leaving;
        match change.after() {
            Some(new) => self.objects.insert(key.clone(), new.clone()),
            None => self.objects.remove(key),
        };
        self.log.push(change, leaving);
    }
}
