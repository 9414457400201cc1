//! A queue's state at one moment, for `Status` and the metrics.

use std::time::Duration;

use informerd_heap::table_bytes;
use tokio::time::Instant;

use super::{KeyState, Priority, QueueState, Ticket, WorkerOptions};
use crate::{model::Key, queue::failures::Failure};

const LAST_ERRORS: usize = 10;
const OLDEST_KEYS: usize = 20;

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
    pub losses: u64,
}

#[derive(Clone, Debug)]
pub struct Summary {
    /// In the order in which they joined.
    pub workers: Vec<WorkerReport>,
    /// The sum of the workers' concurrency.
    pub capacity: usize,
    pub depth: usize,
    pub in_flight: usize,
    pub delayed: usize,
    pub awaiting_writes: usize,
    /// The summed ages of the items in flight.
    pub unfinished_work: Duration,
    /// The keys that have been in flight for longest, oldest first.
    pub oldest_keys: Vec<KeyInFlight>,
    pub last_errors: Vec<Failure>,
    pub totals: Totals,
}

#[derive(Clone, Debug)]
pub struct WorkerReport {
    pub options: WorkerOptions,
    pub in_flight: usize,
    pub age: Duration,
    pub standing_by: bool,
}

#[derive(Clone, Debug)]
pub struct KeyInFlight {
    pub key: Key,
    pub process: String,
    pub age: Duration,
    pub attempt: u32,
}

impl QueueState {
    /// Roughly the memory that the state takes. The nodes of its trees are about half full.
    pub fn bytes(&self) -> usize {
        table_bytes::<(Key, KeyState)>(self.keys.capacity())
            + table_bytes::<(Key, Priority)>(self.parked.capacity())
            + 2 * size_of::<(Ticket, Key)>() * self.keys.len()
            + self.failures.newest_first().map(Failure::bytes).sum::<usize>()
    }

    pub fn summary(&mut self, now: Instant) -> Summary {
        let (depth, delayed) = self.schedule.count(now);
        let workers = self.workers.values();
        let mut items: Vec<_> = (workers.clone())
            .flat_map(|worker| worker.items.values().map(move |item| (worker, item)))
            .collect();
        items.sort_by_key(|(_, item)| item.since);
        let oldest_keys = items.iter().take(OLDEST_KEYS).map(|(worker, item)| KeyInFlight {
            key: item.key.clone(),
            process: worker.options.process.clone(),
            age: now - item.since,
            attempt: self.failures.in_a_row(&item.key).saturating_add(1),
        });
        let reports = workers.clone().map(|worker| WorkerReport {
            options: worker.options.clone(),
            in_flight: worker.items.len(),
            age: now - worker.joined,
            standing_by: false,
        });
        Summary {
            workers: reports.collect(),
            capacity: workers.map(|worker| worker.options.concurrency).sum(),
            depth,
            in_flight: items.len(),
            delayed: delayed + self.parked.len(),
            awaiting_writes: self.withheld_keys,
            unfinished_work: items.iter().map(|(_, item)| now - item.since).sum(),
            oldest_keys: oldest_keys.collect(),
            last_errors: self.failures.newest_first().take(LAST_ERRORS).cloned().collect(),
            totals: self.totals,
        }
    }
}
