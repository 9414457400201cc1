//! One queue: its state under a lock, and the sources that fill it.
//!
//! A *pass* enqueues every known key. There is one at the start, for each new worker process, on
//! taking over from another leader, at each resync, and after a source has missed changes.

mod feed;
mod open;

use std::{
    collections::{HashMap, HashSet},
    mem::take,
    sync::{Arc, OnceLock},
    time::Duration,
};

use informerd_heap::table_bytes;
use parking_lot::Mutex;
use prometheus_client::metrics::histogram::Histogram;
use tokio::{sync::Notify, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{
    definition::{Definition, QueueId},
    failures::Failure,
    hints,
    processes::Processes,
    source::{SourceMapper, SourceReport},
    state::{QueueState, Summary},
    writes::{Awaited, SkippedWrites},
};
use crate::{
    auth::ResourceAttributes,
    model::{Key, Resource},
    quota::Permit,
    read::View,
    upstream::Term,
};

/// How long a standby keeps a key. By then the leader has dealt with it, or has been replaced.
const STANDBY_MEMORY: Duration = Duration::from_secs(300);
/// What a key takes, with its text and its places in a queue's tables. 745,000 took 174 MiB.
const KEY_BYTES: usize = 240;

pub struct Queue {
    pub id: QueueId,
    pub definition: Definition,
    /// In the order of [`Definition::sources`], and so the primary first.
    pub sources: Vec<SourceMapper>,
    pub shared: Mutex<Shared>,
    pub skipped_writes: SkippedWrites,
    /// Notified whenever a worker may have something new to do.
    pub changed: Notify,
    /// Has a permit while there may be keys parked.
    pub parked_keys: Notify,
    pub stop: CancellationToken,
    /// What its workers are told when it has stopped.
    pub why_stopped: OnceLock<String>,
    pub queue_duration: Histogram,
    pub work_duration: Histogram,
    pass_wanted: Notify,
    /// The queue's keys, as a part of its caller's share.
    keys_permit: Option<Permit>,
}

pub struct Shared {
    pub state: QueueState,
    pub processes: Processes,
    /// Keys whose last item had an object: those whose deletion a worker must hear of.
    pub present: HashSet<Key>,
    pub last_left: Instant,
    /// The last term ran out under the workers, who did not give it up.
    pub lost_term: bool,
    /// Every source has synced, and every key has been enqueued once.
    synced: bool,
    syncing_sources: usize,
    /// How many keys the sources name.
    named: usize,
    /// The pass for a restart that has yet to begin.
    wanted_pass: Option<Restart>,
    is_passing: bool,
    withheld: HashMap<Key, Awaited>,
    /// The last term in which this queue worked.
    term: Option<Term>,
    forgot_keys: bool,
}

/// Why every key is to come again. The later variant does all that the earlier one does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Restart {
    /// The code may be the same, so failure counts are kept.
    Possible,
    /// A new process has come, which starts with no failures.
    Certain,
}

/// What a queue leaves to the next one of its name. Without it, a worker would never hear of an
/// object that went between the two.
pub struct Legacy {
    primary: Resource,
    namespace: String,
    keys: Vec<Key>,
    losses: Vec<Failure>,
    withheld: HashMap<Key, Awaited>,
    pub left_at: Instant,
}

/// A queue as `Status` and the metrics show it.
pub struct Report {
    pub id: QueueId,
    pub permissions: Vec<ResourceAttributes>,
    pub summary: Summary,
    /// The memory of its keys and errors. A key's text is counted with the object that has it.
    pub bytes: usize,
    pub synced: bool,
    pub standby: bool,
    /// Seconds from a key's being due to its item.
    pub queue_duration: Histogram,
    /// Seconds from an item to its `done`.
    pub work_duration: Histogram,
}

/// What `Status` adds to a [`Report`]. It takes more work to make.
pub struct Diagnosis {
    pub definition: Definition,
    pub sources: Vec<SourceReport>,
    pub hints: Vec<String>,
}

impl Shared {
    /// No item flows during a pass for a restart, or its key would come twice.
    pub fn may_hand_out(&self) -> bool {
        self.synced && self.wanted_pass.is_none() && !self.is_passing
    }
}

impl Queue {
    /// `None` if the primary is optional and the cluster does not serve it.
    pub fn primary(&self) -> Option<&View> {
        self.sources[0].view.get()
    }

    /// Changes the state, and wakes the workers.
    pub fn change<T>(&self, change: impl FnOnce(&mut Shared, Instant) -> T) -> T {
        let mut shared = self.shared.lock();
        let result = change(&mut shared, Instant::now());
        self.count_keys(&shared);
        drop(shared);
        self.changed.notify_waiters();
        result
    }

    /// Counts the queue's keys against its caller's shares. A key that a source names counts twice
    /// even before it waits, since the next pass can't be refused.
    fn count_keys(&self, shared: &Shared) {
        let Some(permit) = &self.keys_permit else { return };
        let keys = shared.named + shared.state.keys().len().max(shared.named);
        permit.set(keys);
        permit.set_bytes(keys * KEY_BYTES);
    }

    /// Asks for a pass. Before the first one there is no need.
    pub fn restart(&self, shared: &mut Shared, restart: Restart) {
        if shared.synced {
            shared.wanted_pass = shared.wanted_pass.max(Some(restart));
            self.pass_wanted.notify_one();
        }
    }

    /// Notes that a worker works in `term`. There is a pass if another process may have led since
    /// the last term, as its timers died with it, or if the worker may have restarted meanwhile.
    pub fn work_in(&self, term: Term, worker_is_named: bool) {
        let shared = &mut *self.shared.lock();
        let last = shared.term.replace(term).filter(|last| !last.is(term));
        // Taking back a Lease that this process gave up is one transition.
        let follows =
            |last: Term| matches!(term.transitions.checked_sub(last.transitions), Some(0 | 1));
        let is_broken = last
            .is_some_and(|last| take(&mut shared.lost_term) || !follows(last) || !worker_is_named);
        if take(&mut shared.forgot_keys) || is_broken {
            self.restart(shared, Restart::Possible);
        }
    }

    /// Keeps a key that the state withholds until the caches have `writes`, and then releases it.
    pub fn withhold(self: &Arc<Self>, shared: &mut Shared, key: Key, writes: Awaited) {
        shared.withheld.insert(key.clone(), writes.clone());
        let own = self.clone();
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(async move {
            let queue = &*own.id.name;
            match writes.wait().await {
                Ok(()) => tracing::debug!(queue, key = key.as_str(), "the caches hold its writes"),
                Err(cache) => tracing::warn!(
                    queue,
                    key = key.as_str(),
                    "released the key, though the cache of {} lacks what it `wrote`: the apiserver \
                     does not have that write either",
                    **cache
                ),
            }
            own.change(|shared, now| {
                shared.withheld.remove(&key);
                shared.state.release(key, now);
            });
        }));
    }

    pub fn legacy(&self) -> Legacy {
        let mut keys: Vec<_> = self.sources.iter().flat_map(SourceMapper::named_keys).collect();
        let shared = self.shared.lock();
        keys.extend(shared.present.iter().chain(shared.state.keys()).cloned());
        Legacy {
            primary: self.definition.primary.resource().clone(),
            namespace: self.definition.primary.request.namespace.clone(),
            keys,
            losses: shared.state.losses(),
            withheld: shared.withheld.clone(),
            left_at: Instant::now(),
        }
    }

    /// Takes over what a queue with the same primaries has left, and returns its keys.
    pub fn inherit(self: &Arc<Self>, legacy: Legacy) -> Vec<Key> {
        let primary = &self.definition.primary;
        if !legacy.primary.is_version_of(primary.resource())
            || legacy.namespace != primary.request.namespace
        {
            return Vec::new();
        }
        let shared = &mut *self.shared.lock();
        shared.state.inherit_losses(legacy.losses);
        for (key, writes) in legacy.withheld {
            shared.state.inherit_withheld(&key, Instant::now());
            self.withhold(shared, key, writes);
        }
        legacy.keys
    }

    /// Keeps a standby from piling up the names of all objects that ever were.
    pub fn forget_old_keys(&self) {
        if let Some(cutoff) = Instant::now().checked_sub(STANDBY_MEMORY) {
            let shared = &mut *self.shared.lock();
            shared.forgot_keys |= shared.state.expire(cutoff);
        }
    }

    /// `None` while it has workers.
    pub fn idle_for(&self) -> Option<Duration> {
        let shared = self.shared.lock();
        (shared.state.workers() == 0).then(|| shared.last_left.elapsed())
    }

    pub fn report(&self, standby: bool) -> Report {
        let named: usize = self.sources.iter().map(SourceMapper::named_count).sum();
        let mut shared = self.shared.lock();
        Report {
            bytes: shared.state.bytes()
                + table_bytes::<Key>(shared.present.capacity())
                + table_bytes::<(Key, usize)>(named),
            id: self.id.clone(),
            permissions: self.definition.permissions.clone(),
            summary: shared.state.summary(Instant::now()),
            synced: shared.synced,
            standby,
            queue_duration: self.queue_duration.clone(),
            work_duration: self.work_duration.clone(),
        }
    }

    pub fn diagnose(&self) -> Diagnosis {
        let mut hints = self.skipped_writes.hints();
        if self.idle_for().is_some() {
            hints.push("it has no workers: its keys wait until one joins".into());
        }
        let sources = self.sources.iter().map(|source| hints::report(source, self.primary()));
        Diagnosis { definition: self.definition.clone(), sources: sources.collect(), hints }
    }
}
