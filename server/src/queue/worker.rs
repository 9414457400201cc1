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

use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until, timeout, timeout_at},
};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use super::{
    definition::Definition,
    item::{Item, read_primary},
    processes::ProcessId,
    running::{Queue, Restart, Shared},
    state::{Delivery, Departure, Outcome, WorkerId, WorkerOptions},
    writes::{Awaited, ReportedWrite, Write},
};
use crate::{
    model::{Error, Reason},
    registry::Registry,
    upstream::{Candidate, Leases, Term},
};

/// How long a shutdown waits for the items that a Lease protects.
const DRAIN: Duration = Duration::from_secs(10);
/// How long a handler gets to end after its item has overrun.
const CANCEL_GRACE: Duration = Duration::from_secs(5);
/// How long the keys of a hung worker are kept after its stream has ended, so that it can cancel
/// its other handlers.
const HUNG_GRACE: Duration = Duration::from_secs(1);
/// A process whose stream broke, and which has not come back after this long, counts as gone.
const RECONNECT_GRACE: Duration = Duration::from_secs(10);
/// How often a worker whose queue has expressions looks for a failure of one.
const EXPRESSION_ERROR_PERIOD: Duration = Duration::from_secs(1);

/// What the workers of all queues share.
pub struct Host {
    pub registry: Arc<Registry>,
    pub leases: Arc<Leases>,
    /// Cancelled at shutdown, after which no item is handed out.
    pub draining: CancellationToken,
    /// Counts the workers, so that a shutdown can wait for them.
    pub workers: TaskTracker,
    /// Notified whenever a worker that stands by may be able to take over.
    pub turnover: Notify,
}

pub struct Worker {
    id: WorkerId,
    process: ProcessId,
    options: WorkerOptions,
    host: Arc<Host>,
    queue: Arc<Queue>,
    /// For each of the queue's sources, its place in this worker's join.
    places: Vec<String>,
    has_expressions: bool,
    /// `None` if the queue has no Lease.
    candidate: Option<Candidate>,
    /// The term that this worker belongs to, once it has been elected.
    term: OnceLock<Term>,
    /// How it goes when it is dropped.
    departure: Departure,
    _counted: TaskTrackerToken,
}

impl Worker {
    /// `definition` is the worker's own, which means the same as the queue's.
    pub(super) fn new(
        host: Arc<Host>,
        queue: Arc<Queue>,
        definition: &Definition,
        options: WorkerOptions,
    ) -> Self {
        let (id, process) = queue.change(|shared, now| {
            let (process, is_new) = shared.processes.join(&options.process);
            match (options.process.is_empty(), shared.state.workers()) {
                (false, _) if is_new => queue.restart(shared, Restart::Certain),
                (true, 0) => queue.restart(shared, Restart::Possible),
                _ => {}
            }
            (shared.state.join(options.clone(), now), process)
        });
        tracing::debug!(queue = queue.id.name, worker = options.process, "a worker has joined");
        Self {
            id,
            process,
            options,
            places: queue.definition.places_in(definition),
            has_expressions: definition.has_expressions(),
            candidate: queue.definition.lease.as_ref().map(|lease| host.leases.enter(lease)),
            term: OnceLock::new(),
            departure: Departure::Vanished,
            _counted: host.workers.token(),
            host,
            queue,
        }
    }

    /// Fails if the apiserver refuses the queue's Lease in a way that a retry would not mend.
    pub(super) async fn admitted(&self) -> Result<(), Error> {
        let Some(candidate) = &self.candidate else { return Ok(()) };
        let admission = self.host.draining.run_until_cancelled(candidate.admitted()).await;
        admission.unwrap_or_else(|| Err(Error::shutting_down()))
    }

    /// Whether the primary's cache leaves out fields.
    pub fn is_partial(&self) -> bool {
        self.queue.primary().is_some_and(|primary| primary.cache.scope.is_partial())
    }

    /// The place in this worker's join, and the resource, of the source that a trigger names.
    pub fn source(&self, number: usize) -> (String, String) {
        (self.places[number].clone(), self.queue.sources[number].resource())
    }

    /// Whether the worker is to be told when it leads. One that asks for nothing new gets the
    /// messages that it always did.
    pub fn hears_of_leading(&self) -> bool {
        let Definition { single_active, lease, .. } = &self.queue.definition;
        *single_active || lease.is_some() && !self.options.process.is_empty()
    }

    /// Waits until an expression of the queue has failed, and describes the first failure.
    pub async fn expression_error(&self) -> String {
        let Some(primary) = self.queue.primary().filter(|_| self.has_expressions) else {
            return pending().await;
        };
        loop {
            for (source, place) in self.queue.sources.iter().zip(&self.places) {
                if let Some(error) = source.expression_report(primary).and_then(|it| it.first_error)
                {
                    return format!("{place}: {error}");
                }
            }
            tokio::time::sleep(EXPRESSION_ERROR_PERIOD).await;
        }
    }

    /// Waits until the worker leads, which without a Lease it does from the start.
    pub async fn leading(&self) {
        self.elected().await;
    }

    /// Waits for an item. If the future is dropped, none is lost.
    pub async fn next(&self) -> Item {
        self.elected().await;
        self.wait_for(|| self.take()).await
    }

    /// Returns an item if one is ready.
    pub fn try_next(&self) -> Option<Item> {
        self.take().ok()
    }

    /// Waits until items have overrun, and returns their ids. Each id is returned once.
    pub async fn overrun(&self) -> Vec<u64> {
        if self.options.item_timeout.is_none() {
            return pending().await;
        }
        self.wait_for(|| self.queue.shared.lock().state.cancel(self.id, Instant::now())).await
    }

    /// Repeats `attempt` at each change of the queue, and at the time that its error gives.
    async fn wait_for<T>(&self, attempt: impl Fn() -> Result<T, Option<Instant>>) -> T {
        loop {
            let changed = self.queue.changed.notified();
            match attempt() {
                Ok(found) => return found,
                Err(Some(timer)) => drop(timeout_at(timer, changed).await),
                Err(None) => changed.await,
            }
        }
    }

    /// Returns an item or, if none is ready, when the next key is due. Finding no key and reading
    /// the next timer are one step, so that no key can fall due between them unnoticed.
    fn take(&self) -> Result<Item, Option<Instant>> {
        let queue = &self.queue;
        let primary = queue.primary().filter(|_| self.may_work()).ok_or(None)?;
        loop {
            let (Delivery { id, key, attempt, triggers, waited }, was_present) = {
                let shared = &mut *queue.shared.lock();
                if !shared.may_hand_out() {
                    return Err(None);
                }
                let delivery = shared.state.take(self.id, Instant::now())?;
                shared.processes.took_item(self.process);
                let was_present = shared.present.contains(&delivery.key);
                (delivery, was_present)
            };
            let (name, worker) = (&*queue.id.name, &*self.options.process);
            let Some(object) = read_primary(primary, &key, was_present) else {
                tracing::debug!(queue = name, key = key.as_str(), "held back: the cache is stale");
                queue.change(|shared, now| shared.state.park(self.id, id, now));
                queue.parked_keys.notify_one();
                continue;
            };
            queue.queue_duration.observe(waited.as_secs_f64());
            match &object {
                Ok(object) => queue.shared.lock().present.insert(object.key().clone()),
                Err(_) => queue.shared.lock().present.remove(&key),
            };
            let found = object.is_ok();
            tracing::debug!(queue = name, key = key.as_str(), worker, attempt, found, "sent");
            return Ok(Item { id, key, attempt, triggers, object });
        }
    }

    /// The reported writes that can be waited for.
    pub fn check_writes(&self, wrote: Vec<ReportedWrite>) -> Vec<Write> {
        let Queue { skipped_writes, id, .. } = &*self.queue;
        let check = |write| skipped_writes.check(&self.host.registry, &id.name, write);
        wrote.into_iter().filter_map(check).collect()
    }

    /// Ends an item, if this worker holds it. Its key is withheld until the caches have `wrote`.
    pub fn done(&self, id: u64, outcome: &Outcome, wrote: Vec<Write>) {
        let (queue, registry) = (&self.queue, &self.host.registry);
        let awaited = Awaited::new(registry, wrote);
        let withheld = !awaited.is_empty();
        let finished = queue.change(|shared, now| {
            let (key, took) = shared.state.finish(self.id, id, outcome, withheld, now)?;
            if withheld {
                queue.withhold(shared, key.clone(), awaited);
            }
            Some((key, took))
        });
        let Some((key, took)) = finished else { return };
        queue.work_duration.observe(took.as_secs_f64());
        // The error's text is left out, as it may quote an object.
        let outcome = match outcome {
            Outcome::Success => "success",
            Outcome::RequeueAfter(_) => "requeue",
            Outcome::Retry(_) => "error",
            Outcome::Terminal(_) => "terminal error",
        };
        let queue = &*queue.id.name;
        tracing::debug!(queue, key = key.as_str(), outcome, ?took, withheld, "done");
    }

    /// Waits until the worker's stream must end, and returns the reason.
    pub async fn ended(&self) -> Error {
        let deposed = async {
            let Some((candidate, term)) = self.elected().await else { return pending().await };
            let error = candidate.deposed(term).await;
            self.queue.shared.lock().lost_term = true;
            error
        };
        let drained = async {
            self.host.draining.cancelled().await;
            if self.candidate.is_some() {
                timeout(DRAIN, self.finished()).await.ok();
            }
        };
        tokio::select! {
            error = deposed => error,
            error = self.hung() => error,
            () = drained => Error::shutting_down(),
            () = self.queue.stop.cancelled() => {
                let why = self.queue.why_stopped.get().map_or("the log says why", String::as_str);
                Reason::QueueStopped.because(format!("the queue has stopped ({why}): join again"))
            }
        }
    }

    /// Waits until the worker has kept an item for `CANCEL_GRACE` after it overran.
    async fn hung(&self) -> Error {
        let Some(limit) = self.options.item_timeout else { return pending().await };
        loop {
            let oldest = self.queue.shared.lock().state.first_deadline(self.id);
            match oldest.map(|(key, deadline)| (key, deadline + CANCEL_GRACE)) {
                Some((key, end)) if end <= Instant::now() => {
                    return Reason::ItemOverdue.because(format!(
                        "the item for {:?} is still not done {CANCEL_GRACE:?} after its \
                         `item_timeout` of {limit:?}: cancel the handlers, and join again",
                        key.as_str()
                    ));
                }
                Some((_, end)) => sleep_until(end).await,
                // An item that is sent from now on has a later deadline.
                None => sleep(limit + CANCEL_GRACE).await,
            }
        }
    }

    /// Leaves after the client has closed its side, and has heard the answer.
    pub fn stop(mut self) {
        self.departure = Departure::Stopped;
    }

    /// Leaves for the `reason` that [`Self::ended`] gave. `end_stream` tells the client.
    pub async fn dismiss(mut self, reason: Reason, end_stream: impl FnOnce()) {
        if reason == Reason::ItemOverdue {
            self.departure = Departure::Hung;
            end_stream();
            sleep(HUNG_GRACE).await;
        } else {
            self.departure = Departure::Dismissed;
            drop(self);
            end_stream();
        }
    }

    /// Waits for this worker's term. Returns `None` at once if the queue has no Lease.
    async fn elected(&self) -> Option<(&Candidate, Term)> {
        let candidate = self.candidate.as_ref()?;
        if self.term.get().is_none() {
            let term = candidate.elected().await;
            if self.term.set(term).is_ok() {
                self.queue.work_in(term, !self.options.process.is_empty());
            }
        }
        Some((candidate, *self.term.get()?))
    }

    fn may_work(&self) -> bool {
        let leads =
            |candidate: &Candidate| self.term.get().is_some_and(|term| candidate.is_in(*term));
        !self.host.draining.is_cancelled() && self.candidate.as_ref().is_none_or(leads)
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
        let Self { id, process, departure, .. } = *self;
        let (unfinished, left_keys_unseen) = self.queue.change(|shared, now| {
            shared.last_left = now;
            shared.processes.leave(process);
            if departure == Departure::Stopped {
                restart_if_gone(&self.queue, shared, process);
            }
            (shared.state.leave(id, departure, now), shared.processes.left_keys_unseen(process))
        });
        let (queue, worker) = (&*self.queue.id.name, &*self.options.process);
        tracing::debug!(queue, worker, ?departure, "a worker has left");
        for key in &unfinished {
            tracing::debug!(queue, key = key.as_str(), worker, ?departure, "left unfinished");
        }
        // Unless it stopped on purpose its handlers may still run, so the Lease is left to expire.
        if let Some(candidate) = &self.candidate
            && !unfinished.is_empty()
            && departure != Departure::Stopped
        {
            candidate.abandon();
        }
        if left_keys_unseen {
            let queue = self.queue.clone();
            tokio::spawn(queue.stop.clone().run_until_cancelled_owned(async move {
                sleep(RECONNECT_GRACE).await;
                restart_if_gone(&queue, &mut queue.shared.lock(), process);
            }));
        }
        self.host.turnover.notify_waiters();
    }
}

/// Has every key come again if `process` is gone, and took keys that a newer process has not seen.
fn restart_if_gone(queue: &Queue, shared: &mut Shared, process: ProcessId) {
    if shared.processes.left_keys_unseen(process) {
        shared.processes.forget(process);
        queue.restart(shared, Restart::Certain);
    }
}
