//! One worker of a queue. Dropping the worker gives its keys back to the queue.
//!
//! Items are made when the worker asks for them, so a worker that stops reading takes no more keys.
//! A key is marked as processing *before* its object is read, so a change that the item misses
//! brings another item. Under a Lease, a worker belongs to one term and ends when that term does.

use std::{
    future::pending,
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use super::{
    item::{Item, read_primary},
    running::Queue,
    state::{Delivery, Outcome, WorkerId},
    writes::{Awaited, Write},
};
use crate::{
    model::{Error, Reason},
    registry::Registry,
    upstream::{Candidate, Leases, Term},
};

/// How long a shutdown waits for the items that a Lease protects.
const DRAIN: Duration = Duration::from_secs(10);

/// What the workers of all queues share.
pub struct Host {
    pub registry: Arc<Registry>,
    pub leases: Arc<Leases>,
    /// Cancelled at shutdown, after which no item is handed out.
    pub draining: CancellationToken,
    /// Counts the workers, so that a shutdown can wait for them.
    pub workers: TaskTracker,
}

pub struct Worker {
    id: WorkerId,
    host: Arc<Host>,
    queue: Arc<Queue>,
    /// `None` if the queue has no Lease.
    candidate: Option<Candidate>,
    /// The term that this worker belongs to, once it has been elected.
    term: OnceLock<Term>,
    _counted: TaskTrackerToken,
}

impl Worker {
    pub(super) fn new(host: Arc<Host>, queue: Arc<Queue>, concurrency: usize) -> Self {
        let id = queue.shared.lock().state.join(concurrency);
        let candidate = queue.definition.lease.as_ref().map(|lease| host.leases.enter(lease));
        Self { id, candidate, term: OnceLock::new(), _counted: host.workers.token(), host, queue }
    }

    /// Fails if the apiserver refuses the queue's Lease in a way that a retry would not mend.
    pub(super) async fn admitted(&self) -> Result<(), Error> {
        let Some(candidate) = &self.candidate else { return Ok(()) };
        let admission = self.host.draining.run_until_cancelled(candidate.admitted()).await;
        admission.unwrap_or_else(|| Err(Error::shutting_down()))
    }

    /// Whether the primary's cache leaves out fields.
    pub fn is_partial(&self) -> bool {
        self.queue.primary.cache.scope.is_partial()
    }

    /// Waits for an item. If the future is dropped, none is lost.
    pub async fn next(&self) -> Item {
        self.elected().await;
        loop {
            let changed = self.queue.changed.notified();
            if let Some(item) = self.try_next() {
                return item;
            }
            let timer = self.queue.shared.lock().state.next_timer(self.id);
            match timer.filter(|_| self.may_work()) {
                Some(timer) => drop(timeout_at(timer, changed).await),
                None => changed.await,
            }
        }
    }

    /// Returns an item if one is ready.
    pub fn try_next(&self) -> Option<Item> {
        let queue = &self.queue;
        if !self.may_work() {
            return None;
        }
        loop {
            let delivery = queue.shared.lock().state.take(self.id, Instant::now())?;
            let was_present = queue.shared.lock().present.contains(&delivery.key);
            let Some(object) = read_primary(&queue.primary, &delivery.key, was_present) else {
                queue.change(|shared, now| shared.state.park(self.id, delivery.id, now));
                queue.parked_keys.notify_one();
                continue;
            };
            queue.queue_duration.observe(delivery.waited.as_secs_f64());
            match &object {
                Ok(object) => queue.shared.lock().present.insert(object.key().clone()),
                Err(_) => queue.shared.lock().present.remove(&delivery.key),
            };
            let Delivery { id, key, attempt, .. } = delivery;
            return Some(Item { id, key, attempt, object });
        }
    }

    /// Ends an item, if this worker holds it. Its key is withheld until the caches have `wrote`.
    pub fn done(&self, id: u64, outcome: &Outcome, wrote: Vec<Write>) {
        let queue = &self.queue;
        let awaited = Awaited::new(&self.host.registry, wrote);
        let withhold = !awaited.is_empty();
        let finished =
            queue.change(|shared, now| shared.state.finish(self.id, id, outcome, withhold, now));
        let Some((key, took)) = finished else { return };
        queue.work_duration.observe(took.as_secs_f64());
        if withhold {
            let queue = queue.clone();
            tokio::spawn(queue.stop.clone().run_until_cancelled_owned(async move {
                if let Err(cache) = awaited.wait().await {
                    tracing::warn!(
                        queue = queue.id.name,
                        "released {key}, though the cache of {} never reached what it `wrote`: \
                         check that the version is of that resource",
                        **cache
                    );
                }
                queue.change(|shared, now| shared.state.release(key, now));
            }));
        }
    }

    /// Waits until the worker's stream must end, and returns the reason.
    pub async fn ended(&self) -> Error {
        let deposed = async {
            match self.elected().await {
                Some((candidate, term)) => candidate.deposed(term).await,
                None => pending().await,
            }
        };
        let drained = async {
            self.host.draining.cancelled().await;
            if self.candidate.is_some() {
                timeout(DRAIN, self.finished()).await.ok();
            }
        };
        tokio::select! {
            error = deposed => error,
            () = drained => Error::shutting_down(),
            () = self.queue.stop.cancelled() => {
                let why = self.queue.why_stopped.get().map_or("the log says why", String::as_str);
                Reason::QueueStopped.because(format!("the queue has stopped ({why}): join again"))
            }
        }
    }

    /// Gives the keys back now, but keeps the Lease until `confirmed` says whether the client left
    /// on purpose. If it did not, its handlers may still be running, so the Lease is left to
    /// expire.
    pub async fn leave(mut self, confirmed: impl Future<Output = bool>) {
        let had_items = self.give_keys_back();
        let candidate = self.candidate.take();
        let left_on_purpose = confirmed.await;
        if had_items
            && !left_on_purpose
            && let Some(candidate) = candidate
        {
            candidate.abandon();
        }
    }

    /// Leaves the queue, and returns whether any items were unfinished.
    fn give_keys_back(&self) -> bool {
        self.queue.change(|shared, now| {
            shared.last_left = now;
            shared.state.leave(self.id, now) > 0
        })
    }

    /// Waits for this worker's term. Returns `None` at once if the queue has no Lease.
    async fn elected(&self) -> Option<(&Candidate, Term)> {
        let candidate = self.candidate.as_ref()?;
        if self.term.get().is_none() {
            let term = candidate.elected().await;
            if self.term.set(term).is_ok() {
                self.queue.work_in(term);
            }
        }
        Some((candidate, *self.term.get()?))
    }

    fn may_work(&self) -> bool {
        let leads =
            |candidate: &Candidate| self.term.get().is_some_and(|term| candidate.is_in(*term));
        !self.host.draining.is_cancelled()
            && self.candidate.as_ref().is_none_or(leads)
            && self.queue.shared.lock().synced
    }

    /// Waits until this worker has no item in flight.
    async fn finished(&self) {
        loop {
            let changed = self.queue.changed.notified();
            if self.queue.shared.lock().state.in_flight(self.id) == 0 {
                return;
            }
            changed.await;
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if self.give_keys_back()
            && let Some(candidate) = &self.candidate
        {
            candidate.abandon();
        }
    }
}
