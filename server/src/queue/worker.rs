//! One worker's place in a queue. Dropping it gives its keys back.
//!
//! Items are made when the worker asks for them, so one that stops reading takes no more. A key
//! is marked in flight *before* its object is read, so a change that the item misses brings
//! another. Under a Lease a worker belongs to one term, and ends with it.

use std::{
    future::pending,
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{
    Outcome, Queues, Write,
    lease::{Candidate, Term},
    running::Queue,
    state::WorkerId,
    writes::Awaited,
};
use crate::{
    cache::{Cause, Contents},
    error::{Error, Reason},
    object::Key,
    query::{Shown, View},
};

/// How long a shutdown waits for the items that a Lease protects.
const DRAIN: Duration = Duration::from_secs(10);

pub struct Item {
    pub id: u64,
    pub key: Key,
    pub attempt: u32,
    pub object: Result<Shown, Absence>,
}

pub enum Absence {
    NotFound,
    NotSelected,
    OutOfScope,
}

pub struct Worker {
    id: WorkerId,
    queues: Arc<Queues>,
    queue: Arc<Queue>,
    candidate: Option<Candidate>,
    term: OnceLock<Term>,
    _counted: TaskTrackerToken,
}

impl Worker {
    pub(super) fn new(queues: Arc<Queues>, queue: Arc<Queue>, concurrency: usize) -> Self {
        let id = queue.shared.lock().state.join(concurrency);
        let candidate = queue.definition.lease.as_ref().map(|lease| queues.leases.enter(lease));
        Self {
            id,
            candidate,
            term: OnceLock::new(),
            _counted: queues.workers.token(),
            queues,
            queue,
        }
    }

    /// Fails if the queue's Lease can never be had.
    pub(super) async fn admitted(&self) -> Result<(), Error> {
        let Some(candidate) = &self.candidate else { return Ok(()) };
        let verdict = self.queues.draining.run_until_cancelled(candidate.admitted()).await;
        verdict.unwrap_or_else(|| Err(Error::shutting_down()))
    }

    /// Whether the primary's cache leaves out fields.
    pub fn is_partial(&self) -> bool {
        self.queue.primary.entry.is_partial()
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

    pub fn try_next(&self) -> Option<Item> {
        let queue = &self.queue;
        self.may_work().then_some(())?;
        loop {
            let delivery = queue.shared.lock().state.take(self.id, Instant::now())?;
            let was_present = queue.shared.lock().present.contains(&delivery.key);
            let Some(object) = read(&queue.primary, &delivery.key, was_present) else {
                queue.change(|shared, now| shared.state.set_aside(self.id, delivery.id, now));
                queue.keys_aside.notify_one();
                continue;
            };
            queue.queue_duration.observe(delivery.waited.as_secs_f64());
            match &object {
                Ok(object) => queue.shared.lock().present.insert(object.key().clone()),
                Err(_) => queue.shared.lock().present.remove(&delivery.key),
            };
            let (id, attempt) = (delivery.id, delivery.attempt);
            return Some(Item { id, key: delivery.key, attempt, object });
        }
    }

    /// Ends an item, unless this worker does not hold it.
    pub fn done(&self, id: u64, outcome: &Outcome, wrote: Vec<Write>) {
        let (queue, awaited) = (&self.queue, Awaited::new(&self.queues.registry, wrote));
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
                        "released {key}, though the cache of {cache} never reached what it `wrote`: \
                         check that the version is of that resource"
                    );
                }
                queue.change(|shared, now| shared.state.release(key, now));
            }));
        }
    }

    /// Waits until the worker must go, and says why.
    pub async fn ended(&self) -> Error {
        let deposed = async {
            match self.elected().await {
                Some((candidate, term)) => candidate.deposed(term).await,
                None => pending().await,
            }
        };
        let drained = async {
            self.queues.draining.cancelled().await;
            if self.candidate.is_some() {
                timeout(DRAIN, self.finished()).await.ok();
            }
        };
        tokio::select! {
            error = deposed => error,
            () = drained => Error::shutting_down(),
            () = self.queue.stop.cancelled() => {
                Reason::QueueStopped.because("the queue has stopped; the log says why: join again")
            }
        }
    }

    /// Gives the keys back now. The Lease stays until `confirmed` says whether the worker went
    /// of its own accord, in which case it is running none of them.
    pub async fn leave(mut self, confirmed: impl Future<Output = bool>) {
        let (unfinished, candidate) = (self.give_keys_back(), self.candidate.take());
        if !confirmed.await
            && unfinished
            && let Some(candidate) = candidate
        {
            candidate.abandon();
        }
    }

    /// Whether there were any.
    fn give_keys_back(&self) -> bool {
        self.queue.change(|shared, now| {
            shared.last_left = now;
            shared.state.leave(self.id, now) > 0
        })
    }

    /// Waits for this worker's term, if it needs one.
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
        !self.queues.draining.is_cancelled()
            && self.candidate.as_ref().is_none_or(leads)
            && self.queue.shared.lock().synced
    }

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

/// Says "not found" only where the cache would hold the object whatever its labels and fields.
/// `None` if the cache is stale and did not see the object go: it may have been created since.
fn read(primary: &View, key: &Key, was_present: bool) -> Option<Result<Shown, Absence>> {
    let (entry, namespace) = (&primary.entry, key.namespace());
    if entry.resource.namespaced && namespace.is_empty() {
        return Some(Err(Absence::NotFound));
    }
    if !key.is_in(&primary.filter.namespace) {
        return Some(Err(Absence::OutOfScope));
    }
    let (object, covered, unsure) = {
        let contents = entry.cache.read();
        let unsure = !was_present && may_miss_objects(&contents, namespace);
        (contents.get(key).cloned(), contents.state(namespace).missing.is_empty(), unsure)
    };
    Some(match object.map(Shown::new) {
        Some(object) if primary.filter.matches(&object) => Ok(object),
        Some(_) => Err(Absence::NotSelected),
        None if !covered || entry.scope.has_selectors() => Err(Absence::OutOfScope),
        None if unsure => return None,
        None => Err(Absence::NotFound),
    })
}

/// Whether the namespace's watch is down. A resource that is confirmed gone has been emptied,
/// and has no objects to miss.
pub(super) fn may_miss_objects(contents: &Contents, namespace: &str) -> bool {
    contents.state(namespace).trouble.is_some_and(|trouble| {
        trouble.cause != Cause::NotServed || contents.objects(namespace).next().is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        cache::{Cache, Shape, Trouble},
        version::ResourceVersion,
    };

    #[test]
    fn an_absence_is_in_doubt_during_an_outage_but_not_once_the_resource_is_gone() {
        let cache = Cache::new(Shape::default(), 1);
        let writer = cache.writer("");
        writer.replace(Default::default(), ResourceVersion::new("1"));
        assert!(!may_miss_objects(&cache.read(), "ns"));
        for cause in [Cause::Syncing, Cause::Unreachable, Cause::Forbidden, Cause::NotServed] {
            writer.set_trouble(Trouble::new(cause, "down"), Instant::now());
            assert_eq!(may_miss_objects(&cache.read(), "ns"), cause != Cause::NotServed);
        }
    }
}
