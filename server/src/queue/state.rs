//! Decides which key goes to which worker, and when. There is no I/O and no clock here: the time is
//! passed in.
//!
//! # Terms
//!
//! - A *key* names an object to reconcile. An *item* is one delivery of a key to a worker.
//! - A key is *dirty* when it needs another item. It is *due* once any delay for a retry or a
//!   requeue has passed.
//! - The *schedule* orders the keys that wait for a worker. A *ticket* is a key's place in it.
//! - An item is *in flight* until its worker finishes it or leaves.
//! - A key is *withheld* after its item, until the caches hold what that reconcile wrote.
//! - A key is *processing* while its item is in flight or it is withheld.
//! - A key is *parked* if its item could not be made, because a stale cache can't tell whether the
//!   object exists. It stays parked until it is dirty again.
//! - An *outside* key is one that is here only because a client enqueued it.
//!
//! # Invariants
//!
//! - A key has at most one ticket, however often it is added.
//! - A dirty key is in the schedule exactly when it is not processing. So a key is with one worker
//!   at a time, and a key that is added while it is processing gets one more item afterwards.
//! - A worker never has more items in flight than its concurrency.
//! - Only keys that are dirty, processing or parked have a `KeyState`. So memory grows with the
//!   number of keys, not of events.
//! - An operation on one key takes logarithmic time.

#[cfg(test)]
mod tests;

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

use super::{
    failures::{Failure, Failures},
    retry::Limiter,
    schedule::{Priority, Schedule, Ticket},
};
use crate::model::Key;

/// The most keys that a queue holds only because they were added from outside.
pub const MAX_OUTSIDE_KEYS: usize = 100_000;
const LAST_ERRORS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WorkerId(u64);

/// How an item ended.
#[derive(Clone, Debug)]
pub enum Outcome {
    Success,
    RequeueAfter(Duration),
    Retry(String),
    Terminal(String),
}

/// A key handed to a worker.
#[derive(Debug, PartialEq, Eq)]
pub struct Delivery {
    pub id: u64,
    pub key: Key,
    pub attempt: u32,
    /// For how long the key had been due.
    pub waited: Duration,
}

/// What has happened since the queue began.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    /// How often a key became dirty. An add of a key that is already due does not count.
    pub adds: u64,
    pub retries: u64,
    pub successes: u64,
    pub requeues: u64,
    /// Items that failed, including those that failed terminally.
    pub errors: u64,
    pub terminal_errors: u64,
}

/// A queue at one moment.
#[derive(Clone, Debug)]
pub struct Summary {
    pub workers: usize,
    /// The sum of the workers' concurrency.
    pub capacity: usize,
    pub depth: usize,
    pub in_flight: usize,
    pub delayed: usize,
    pub awaiting_writes: usize,
    /// The summed ages of the items in flight.
    pub unfinished_work: Duration,
    pub longest_running: Duration,
    pub last_errors: Vec<Failure>,
    pub totals: Totals,
}

#[derive(Default)]
pub struct QueueState {
    keys: HashMap<Key, KeyState>,
    schedule: Schedule,
    parked: HashMap<Key, Priority>,
    workers: HashMap<WorkerId, Worker>,
    failures: Failures,
    limiter: Limiter,
    /// The source of worker ids, item ids and tickets.
    serial: u64,
    withheld_keys: usize,
    outside_keys: usize,
    totals: Totals,
}

struct KeyState {
    dirty: Option<Ticket>,
    processing: bool,
    outside: bool,
    last_added: Instant,
}

struct Worker {
    concurrency: usize,
    items: HashMap<u64, InFlight>,
}

struct InFlight {
    key: Key,
    ticket: Ticket,
    since: Instant,
}

impl QueueState {
    /// Makes `key` dirty and due now. This cuts any delay short, and never lowers the key's
    /// priority.
    pub fn add(&mut self, key: Key, priority: Priority, now: Instant) {
        self.mark_dirty(key, priority, now, now);
    }

    /// Adds a key that a client enqueued. Returns false if there are too many outside keys.
    pub fn add_from_outside(&mut self, key: Key, now: Instant) -> bool {
        let new = !self.keys.contains_key(&key);
        if new && self.outside_keys >= MAX_OUTSIDE_KEYS {
            return false;
        }
        self.outside_keys += usize::from(new);
        let entry = self.mark_dirty(key, Priority::Live, now, now);
        entry.outside |= new;
        true
    }

    pub fn join(&mut self, concurrency: usize) -> WorkerId {
        self.serial += 1;
        let id = WorkerId(self.serial);
        self.workers.insert(id, Worker { concurrency, items: HashMap::new() });
        id
    }

    /// Removes a worker, and puts the keys of its unfinished items back at their old places in the
    /// schedule. Returns how many there were.
    pub fn leave(&mut self, worker: WorkerId, now: Instant) -> usize {
        let items = self.workers.remove(&worker).map(|worker| worker.items).unwrap_or_default();
        let unfinished = items.len();
        for InFlight { key, ticket, .. } in items.into_values() {
            if let Some(entry) = self.keys.get_mut(&key) {
                let priority = entry.dirty.unwrap_or(ticket).priority.max(ticket.priority);
                entry.dirty = Some(Ticket { priority, ..ticket });
            }
            self.end_processing(key, now);
        }
        unfinished
    }

    /// Hands out the next key that is due, if the worker has room for it.
    pub fn take(&mut self, worker: WorkerId, now: Instant) -> Option<Delivery> {
        let worker = self.workers.get_mut(&worker).filter(|w| w.items.len() < w.concurrency)?;
        let (ticket, key) = self.schedule.pop(now)?;
        let entry = self.keys.get_mut(&key)?;
        entry.dirty = None;
        entry.processing = true;
        self.serial += 1;
        worker.items.insert(self.serial, InFlight { key: key.clone(), ticket, since: now });
        let attempt = self.failures.in_a_row(&key).saturating_add(1);
        Some(Delivery { id: self.serial, key, attempt, waited: now - ticket.due })
    }

    /// Takes back an item that was never sent. Its key waits for `unpark`, or for a change.
    pub fn park(&mut self, worker: WorkerId, id: u64, now: Instant) {
        let item = self.workers.get_mut(&worker).and_then(|worker| worker.items.remove(&id));
        let Some(InFlight { key, ticket, .. }) = item else { return };
        if let Some(entry) = self.keys.get_mut(&key).filter(|entry| entry.dirty.is_none()) {
            entry.processing = false;
            self.parked.insert(key, ticket.priority);
        } else {
            self.end_processing(key, now);
        }
    }

    pub fn parked_keys(&self) -> Vec<Key> {
        self.parked.keys().cloned().collect()
    }

    /// Makes `key` dirty and due now, if it is still parked.
    pub fn unpark(&mut self, key: Key, now: Instant) {
        if let Some(&priority) = self.parked.get(&key) {
            self.add(key, priority, now);
        }
    }

    /// Ends an item, and returns its key and how long it took. Returns `None` if the worker does
    /// not hold the item. With `withhold`, the key stays processing until `release`.
    pub fn finish(
        &mut self,
        worker: WorkerId,
        id: u64,
        outcome: &Outcome,
        withhold: bool,
        now: Instant,
    ) -> Option<(Key, Duration)> {
        let InFlight { key, ticket, since } = self.workers.get_mut(&worker)?.items.remove(&id)?;
        let is_dirty = self.keys.get(&key).is_some_and(|entry| entry.dirty.is_some());
        let wait = match outcome {
            Outcome::Success => {
                self.totals.successes += 1;
                self.failures.forget(&key);
                None
            }
            Outcome::RequeueAfter(wait) => {
                self.totals.requeues += 1;
                self.failures.forget(&key);
                Some(*wait)
            }
            Outcome::Retry(error) => {
                self.totals.errors += 1;
                self.totals.retries += 1;
                let in_a_row = self.failures.record(&key, error, false);
                // A dirty key gets its next item with no delay, so it takes no token of the
                // limiter's.
                (!is_dirty).then(|| self.limiter.wait(in_a_row, now))
            }
            Outcome::Terminal(error) => {
                self.totals.errors += 1;
                self.totals.terminal_errors += 1;
                self.failures.record(&key, error, true);
                None
            }
        };
        if let Some(wait) = wait.filter(|_| !is_dirty) {
            self.mark_dirty(key.clone(), ticket.priority, now + wait, now);
        }
        if withhold {
            self.withheld_keys += 1;
        } else {
            self.end_processing(key.clone(), now);
        }
        Some((key, now - since))
    }

    /// Stops withholding a key. Call it once for each `finish` that withheld one.
    pub fn release(&mut self, key: Key, now: Instant) {
        self.withheld_keys -= 1;
        self.end_processing(key, now);
    }

    /// Drops the keys that have been due, and not added again, since before `cutoff`.
    /// Returns whether there were any. It takes linear time.
    pub fn expire(&mut self, cutoff: Instant) -> bool {
        let before = self.keys.len();
        self.keys.retain(|key, entry| {
            let Some(ticket) = entry.dirty.filter(|ticket| ticket.due < cutoff) else {
                return true;
            };
            if entry.processing || entry.last_added >= cutoff {
                return true;
            }
            self.schedule.remove(ticket);
            self.failures.forget(key);
            self.outside_keys -= usize::from(entry.outside);
            false
        });
        self.keys.len() < before
    }

    /// When `take` may next succeed for this worker if nothing else happens.
    pub fn next_timer(&self, worker: WorkerId) -> Option<Instant> {
        self.workers.get(&worker).filter(|w| w.items.len() < w.concurrency)?;
        self.schedule.next_timer()
    }

    pub fn in_flight(&self, worker: WorkerId) -> usize {
        self.workers.get(&worker).map_or(0, |worker| worker.items.len())
    }

    /// Every key that is dirty, processing or parked.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.keys.keys()
    }

    pub fn workers(&self) -> usize {
        self.workers.len()
    }

    pub fn summary(&mut self, now: Instant) -> Summary {
        let (depth, delayed) = self.schedule.count(now);
        let ages = || self.workers.values().flat_map(|w| w.items.values()).map(|i| now - i.since);
        Summary {
            workers: self.workers.len(),
            capacity: self.workers.values().map(|worker| worker.concurrency).sum(),
            depth,
            in_flight: ages().count(),
            delayed: delayed + self.parked.len(),
            awaiting_writes: self.withheld_keys,
            unfinished_work: ages().sum(),
            longest_running: ages().max().unwrap_or_default(),
            last_errors: self.failures.newest_first().take(LAST_ERRORS).cloned().collect(),
            totals: self.totals,
        }
    }

    /// Gives `key` a new ticket, unless it is already due at this priority or a higher one.
    fn mark_dirty(
        &mut self,
        key: Key,
        priority: Priority,
        due: Instant,
        now: Instant,
    ) -> &mut KeyState {
        let priority = self.parked.remove(&key).map_or(priority, |parked| parked.max(priority));
        let fresh = KeyState { dirty: None, processing: false, outside: false, last_added: now };
        let entry = self.keys.entry(key.clone()).or_insert(fresh);
        entry.last_added = now;
        let already_due = entry.dirty.filter(|ticket| ticket.due <= now);
        if already_due.is_some_and(|ticket| ticket.priority >= priority) {
            return entry;
        }
        self.totals.adds += u64::from(already_due.is_none());
        self.serial += 1;
        let priority = entry.dirty.map_or(priority, |old| old.priority.max(priority));
        let ticket = Ticket { due, serial: self.serial, priority };
        let replaced = entry.dirty.replace(ticket);
        if !entry.processing {
            if let Some(replaced) = replaced {
                self.schedule.remove(replaced);
            }
            self.schedule.insert(ticket, key, now);
        }
        entry
    }

    /// Ends the processing of `key`. A dirty key joins the schedule, and any other is forgotten.
    fn end_processing(&mut self, key: Key, now: Instant) {
        let Some(entry) = self.keys.get_mut(&key) else { return };
        entry.processing = false;
        if let Some(ticket) = entry.dirty {
            return self.schedule.insert(ticket, key, now);
        }
        self.outside_keys -= usize::from(entry.outside);
        self.keys.remove(&key);
        // The map would otherwise keep the capacity that the first snapshot needed.
        if self.keys.capacity() > 8 * self.keys.len().max(64) {
            self.keys.shrink_to(2 * self.keys.len());
        }
    }
}
