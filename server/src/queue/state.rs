//! Decides which key goes to which worker, and when. There is no I/O and no clock here: the time is
//! passed in.
//!
//! # Terms
//!
//! - A *key* names an object to reconcile. An *item* is one delivery of a key to a worker.
//! - A key is *dirty* when it needs another item. It is *due* once any delay for a retry, a requeue
//!   or a debounce has passed.
//! - The *schedule* orders the keys that wait for a worker. A *ticket* is a key's place in it.
//! - An item is *in flight* until its worker finishes it or leaves.
//! - An item is *lost* if its worker went away with it unannounced. The key may be what killed it.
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

mod summary;
#[cfg(test)]
mod tests;
mod workers;

use std::{collections::HashMap, mem::take, time::Duration};

pub use summary::{KeyInFlight, Summary, Totals, WorkerReport};
use tokio::time::Instant;
pub use workers::{Delivery, Departure, Outcome, WorkerId, WorkerOptions};

use super::{
    failures::{Failure, Failures},
    retry::{Backoff, Limiter},
    schedule::{Priority, Schedule, Ticket},
    trigger::{Trigger, Triggers},
};
use crate::model::Key;

/// The most keys that a queue holds only because they were added from outside.
pub const MAX_OUTSIDE_KEYS: usize = 100_000;
/// A key that never stops changing still comes after this many times the debounce.
const MAX_DEBOUNCES: u32 = 5;

#[derive(Default)]
pub struct QueueState {
    debounce: Option<Duration>,
    backoff: Backoff,
    keys: HashMap<Key, KeyState>,
    schedule: Schedule,
    parked: HashMap<Key, Priority>,
    workers: workers::Workers,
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
    triggers: Triggers,
    processing: bool,
    outside: bool,
    last_added: Instant,
    /// The time of the first change that the key's debounce is waiting out.
    debounced_since: Option<Instant>,
    /// The end of the backoff of a key that was lost. No change makes it due sooner.
    not_before: Option<Instant>,
}

impl QueueState {
    pub fn new(debounce: Option<Duration>, backoff: Backoff) -> Self {
        Self { debounce, backoff, ..Self::default() }
    }

    /// Makes `key` dirty. It is due now, or after the debounce if `trigger` is a change. This cuts
    /// the delay of a retry or a requeue short, and never lowers the key's priority.
    pub fn add(&mut self, key: Key, trigger: Trigger, now: Instant) {
        let debounce = self.debounce.filter(|_| matches!(trigger, Trigger::Change { .. }));
        let priority = trigger.priority();
        let entry = self.entry(&key, now);
        entry.triggers.push(trigger);
        let due = match (debounce, entry.dirty, entry.debounced_since) {
            (None, ..) => {
                entry.debounced_since = None;
                now
            }
            // The key is about to come for another reason.
            (Some(wait), Some(ticket), None) if ticket.due <= now + wait => ticket.due,
            (Some(wait), ..) => {
                let since = *entry.debounced_since.get_or_insert(now);
                (now + wait).min(since + wait * MAX_DEBOUNCES)
            }
        };
        self.mark_dirty(key, priority, due.max(now), now);
    }

    /// Adds a key that a client enqueued, which cuts any delay short. Returns false if there are
    /// too many outside keys.
    pub fn add_from_outside(&mut self, key: Key, now: Instant) -> bool {
        let new = !self.keys.contains_key(&key);
        if new && self.outside_keys >= MAX_OUTSIDE_KEYS {
            return false;
        }
        self.outside_keys += usize::from(new);
        let entry = self.entry(&key, now);
        entry.outside |= new;
        entry.not_before = None;
        self.add(key, Trigger::Enqueue, now);
        true
    }

    /// Prepares for a worker process that may run other code, and returns the keys that it must see
    /// besides those in the caches. The backoff of a lost key starts again, or it would have run
    /// out while the process was restarting, and the key would kill it before any other had run.
    pub fn restart(&mut self, forget_failures: bool, now: Instant) -> Vec<Key> {
        let failed = self.failures.newest_first().map(|failure| &failure.key);
        let keys = self.keys.keys().chain(failed).cloned().collect();
        if forget_failures {
            self.failures.keep_only_losses();
            self.limiter = Limiter::default();
        }
        for Failure { key, losses, .. } in self.losses() {
            let wait = self.backoff.after_losses(losses);
            if !wait.is_zero() {
                self.entry(&key, now).not_before = Some(now + wait);
                self.mark_dirty(key, Priority::Background, now, now);
            }
        }
        keys
    }

    /// The keys whose last item was lost.
    pub fn losses(&self) -> Vec<Failure> {
        self.failures.newest_first().filter(|failure| failure.losses > 0).cloned().collect()
    }

    /// Takes over the losses of the queue that this one replaces.
    pub fn inherit_losses(&mut self, losses: Vec<Failure>) {
        losses.into_iter().rev().for_each(|loss| self.failures.insert(loss));
    }

    /// Withholds a key of a new queue, which the queue that it replaces was withholding.
    pub fn inherit_withheld(&mut self, key: &Key, now: Instant) {
        self.entry(key, now).processing = true;
        self.withheld_keys += 1;
    }

    pub fn parked_keys(&self) -> Vec<Key> {
        self.parked.keys().cloned().collect()
    }

    /// Makes `key` dirty and due now, if it is still parked.
    pub fn unpark(&mut self, key: Key, now: Instant) {
        if let Some(&priority) = self.parked.get(&key) {
            self.mark_dirty(key, priority, now, now);
        }
    }

    /// Stops withholding a key. Call it once for each time that the key was withheld.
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
            self.schedule.remove(ticket, key);
            self.failures.forget(key);
            self.outside_keys -= usize::from(entry.outside);
            false
        });
        self.keys.len() < before
    }

    /// Every key that is dirty, processing or parked.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &Key> {
        self.keys.keys()
    }

    /// The state of `key`, which the caller must leave dirty, processing or parked.
    fn entry(&mut self, key: &Key, now: Instant) -> &mut KeyState {
        self.keys.entry(key.clone()).or_insert_with(|| KeyState {
            dirty: None,
            triggers: Triggers::default(),
            processing: false,
            outside: false,
            last_added: now,
            debounced_since: None,
            not_before: None,
        })
    }

    /// Gives `key` a new ticket, unless it is already due at this priority or a higher one, and is
    /// to stay due.
    fn mark_dirty(&mut self, key: Key, priority: Priority, due: Instant, now: Instant) {
        let priority = self.parked.remove(&key).map_or(priority, |parked| parked.max(priority));
        let serial = self.next_serial();
        let entry = self.entry(&key, now);
        entry.last_added = now;
        let due = entry.not_before.map_or(due, |not_before| not_before.max(due));
        let old = entry.dirty;
        if old.is_some_and(|old| old.due <= now && due <= now && old.priority >= priority) {
            return;
        }
        let priority = old.map_or(priority, |old| old.priority.max(priority));
        let ticket = Ticket { due, serial, priority };
        entry.dirty = Some(ticket);
        if !entry.processing {
            if let Some(old) = old {
                self.schedule.remove(old, &key);
            }
            self.schedule.insert(ticket, key, now);
        }
        self.totals.adds += u64::from(old.is_none_or(|old| old.due > now && due <= now));
    }

    /// Starts the processing of the next key that is due.
    fn pop(&mut self, now: Instant) -> Option<(Ticket, Key, Triggers)> {
        let (ticket, key) = self.schedule.pop(now)?;
        let entry = self.keys.get_mut(&key)?;
        entry.dirty = None;
        entry.debounced_since = None;
        entry.not_before = None;
        entry.processing = true;
        Some((ticket, key, take(&mut entry.triggers)))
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

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}
