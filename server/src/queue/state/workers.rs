//! The life of an item: a worker takes it, and then finishes it, overruns with it or leaves with it.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

use super::QueueState;
use crate::{
    model::Key,
    queue::{
        failures::Kind,
        schedule::{Priority, Ticket},
        trigger::{Trigger, Triggers},
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkerId(u64);

/// The parts of a join that are one worker's own.
#[derive(Clone, Debug, Default)]
pub struct WorkerOptions {
    /// The join's `worker_id`, which names the worker's process. It may be empty.
    pub process: String,
    pub concurrency: usize,
    pub item_timeout: Option<Duration>,
}

/// How an item ended.
#[derive(Clone, Debug)]
pub enum Outcome {
    Success,
    RequeueAfter(Duration),
    Retry(String),
    Terminal(String),
}

/// How a worker went, which decides whether its unfinished items count as lost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Departure {
    /// It said goodbye. No item is lost.
    Stopped,
    /// informerd ended its stream, through no fault of the worker's. No item is lost.
    Dismissed,
    /// It did not let go of an item that had overrun. The items that had overrun are lost.
    Hung,
    /// Its stream broke. Every item is lost.
    Vanished,
}

/// A key handed to a worker.
#[derive(Debug, PartialEq, Eq)]
pub struct Delivery {
    pub id: u64,
    pub key: Key,
    pub attempt: u32,
    pub triggers: Triggers,
    /// For how long the key had been due.
    pub waited: Duration,
}

pub(super) type Workers = BTreeMap<WorkerId, Worker>;

pub(super) struct Worker {
    pub options: WorkerOptions,
    pub joined: Instant,
    /// By id, and so oldest first.
    pub items: BTreeMap<u64, InFlight>,
    /// The worker has been told to cancel the items up to this id.
    cancelled_up_to: u64,
}

pub(super) struct InFlight {
    pub key: Key,
    pub since: Instant,
    ticket: Ticket,
    triggers: Triggers,
}

impl Worker {
    fn has_room(&self) -> bool {
        self.items.len() < self.options.concurrency
    }

    fn deadline(&self, item: &InFlight) -> Option<Instant> {
        Some(item.since + self.options.item_timeout?)
    }

    /// The oldest item that the worker has not been told to cancel, and when it overruns.
    fn next_to_cancel(&self) -> Option<(u64, Instant)> {
        let (id, item) = self.items.range(self.cancelled_up_to + 1..).next()?;
        Some((*id, self.deadline(item)?))
    }

    /// The error of an item that has overrun, if this one has.
    fn overrun(&self, item: &InFlight, now: Instant) -> Option<String> {
        let timeout = self.options.item_timeout.filter(|timeout| item.since + *timeout <= now)?;
        Some(format!("it overran the `item_timeout` of {timeout:?}"))
    }
}

impl QueueState {
    pub fn join(&mut self, options: WorkerOptions, now: Instant) -> WorkerId {
        let id = WorkerId(self.next_serial());
        let worker = Worker { options, joined: now, items: BTreeMap::new(), cancelled_up_to: 0 };
        self.workers.insert(id, worker);
        id
    }

    /// Removes a worker, and returns the keys of its unfinished items. A lost one goes to the back
    /// of the schedule, and any other to its old place.
    pub fn leave(&mut self, worker: WorkerId, how: Departure, now: Instant) -> Vec<Key> {
        let Some(mut worker) = self.workers.remove(&worker) else { return Vec::new() };
        let mut unfinished = Vec::new();
        for mut item in std::mem::take(&mut worker.items).into_values() {
            let loss = match how {
                Departure::Stopped | Departure::Dismissed => None,
                Departure::Hung => worker.overrun(&item, now).map(|why| why + ", and did not stop"),
                Departure::Vanished => Some("its worker went away without finishing it".into()),
            };
            let serial = self.next_serial();
            let Some(entry) = self.keys.get_mut(&item.key) else { continue };
            entry.dirty = Some(if let Some(error) = loss {
                self.totals.losses += 1;
                item.triggers.push(Trigger::Retry);
                let losses = self.failures.record(&item.key, &error, Kind::Lost).losses;
                let due = now + self.backoff.after_losses(losses);
                entry.not_before = Some(due);
                Ticket { due, serial, priority: Priority::Background }
            } else {
                let priority = entry.dirty.unwrap_or(item.ticket).priority;
                Ticket { priority: priority.max(item.ticket.priority), ..item.ticket }
            });
            entry.debounced_since = None;
            entry.triggers.prepend(item.triggers);
            self.end_processing(item.key.clone(), now);
            unfinished.push(item.key);
        }
        unfinished
    }

    /// Hands out the next key that is due, if the worker has room for it. Otherwise returns when
    /// that may next succeed if nothing else happens.
    pub fn take(&mut self, worker: WorkerId, now: Instant) -> Result<Delivery, Option<Instant>> {
        if !self.workers.get(&worker).is_some_and(Worker::has_room) {
            return Err(None);
        }
        let (ticket, key, triggers) = self.pop(now).ok_or_else(|| self.schedule.next_timer())?;
        let id = self.next_serial();
        let item = InFlight { key: key.clone(), since: now, ticket, triggers: triggers.clone() };
        self.workers.get_mut(&worker).ok_or(None)?.items.insert(id, item);
        let attempt = self.failures.in_a_row(&key).saturating_add(1);
        Ok(Delivery { id, key, attempt, triggers, waited: now - ticket.due })
    }

    /// Takes back an item that was never sent. Its key waits for `unpark`, or for a change.
    pub fn park(&mut self, worker: WorkerId, id: u64, now: Instant) {
        let item = self.workers.get_mut(&worker).and_then(|worker| worker.items.remove(&id));
        let Some(InFlight { key, ticket, triggers, .. }) = item else { return };
        let entry = self.entry(&key, now);
        entry.triggers.prepend(triggers);
        if entry.dirty.is_none() {
            entry.processing = false;
            self.parked.insert(key, ticket.priority);
        } else {
            self.end_processing(key, now);
        }
    }

    /// Returns the ids of the items that have newly overrun. If there are none, returns when the
    /// next one will.
    pub fn cancel(&mut self, worker: WorkerId, now: Instant) -> Result<Vec<u64>, Option<Instant>> {
        let worker = self.workers.get_mut(&worker).ok_or(None)?;
        let mut ids = Vec::new();
        while let Some((id, _)) = worker.next_to_cancel().filter(|(_, at)| *at <= now) {
            worker.cancelled_up_to = id;
            ids.push(id);
        }
        if ids.is_empty() { Err(worker.next_to_cancel().map(|(_, at)| at)) } else { Ok(ids) }
    }

    /// The worker's oldest item, and when it overruns.
    pub fn first_deadline(&self, worker: WorkerId) -> Option<(Key, Instant)> {
        let worker = self.workers.get(&worker)?;
        let item = worker.items.values().next()?;
        Some((item.key.clone(), worker.deadline(item)?))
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
        let worker = self.workers.get_mut(&worker)?;
        let item = worker.items.remove(&id)?;
        // A handler that was cancelled may have stopped half way, whatever it reports.
        let overrun = worker.overrun(&item, now).map(Outcome::Retry);
        let InFlight { key, since, ticket, mut triggers } = item;
        let is_dirty = self.keys.get(&key).is_some_and(|entry| entry.dirty.is_some());
        let wait = match overrun.as_ref().unwrap_or(outcome) {
            Outcome::Success => {
                self.totals.successes += 1;
                self.failures.forget(&key);
                None
            }
            Outcome::RequeueAfter(wait) => {
                self.totals.requeues += 1;
                self.failures.forget(&key);
                if !is_dirty {
                    self.entry(&key, now).triggers.push(Trigger::Requeue);
                }
                Some(*wait)
            }
            Outcome::Retry(error) => {
                self.totals.errors += 1;
                self.totals.retries += 1;
                triggers.push(Trigger::Retry);
                self.entry(&key, now).triggers.prepend(triggers);
                let in_a_row = self.failures.record(&key, error, Kind::Retried).in_a_row;
                // A dirty key gets its next item with no delay, so it takes no token of the
                // limiter's.
                (!is_dirty).then(|| self.limiter.wait(self.backoff, in_a_row, now))
            }
            Outcome::Terminal(error) => {
                self.totals.errors += 1;
                self.totals.terminal_errors += 1;
                self.failures.record(&key, error, Kind::Terminal);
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

    pub fn in_flight(&self, worker: WorkerId) -> usize {
        self.workers.get(&worker).map_or(0, |worker| worker.items.len())
    }

    pub fn workers(&self) -> usize {
        self.workers.len()
    }
}
