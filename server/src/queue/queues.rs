//! The queues by name. Each has one definition, and lasts for as long as it has workers and for
//! `idleTimeout` after that.

mod standby;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use standby::{Line, Standby};
use tokio::time::{sleep, timeout};

use super::{
    definition::{Definition, QueueId, key},
    running::{Diagnosis, Legacy, Queue, Report},
    state::{MAX_OUTSIDE_KEYS, WorkerOptions},
    worker::{Host, Worker},
};
use crate::{
    auth::ResourceAttributes,
    model::{Deadline, Error, Reason},
    quota::{Account, Share, paced},
    registry::Registry,
    upstream::Leases,
};

/// How long a shutdown waits for the apiserver to take the Leases back.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Queues {
    host: Arc<Host>,
    /// Other processes serve the same clients, so a queue without a Lease would run twice.
    replicated: bool,
    /// Held to add a worker or a key, and to retire a queue, so that none goes to a retired one.
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    running: BTreeMap<QueueId, Arc<Queue>>,
    /// No line is empty.
    lines: BTreeMap<QueueId, Line>,
    /// What the queues that stopped with their caches have left.
    legacies: BTreeMap<QueueId, Legacy>,
}

/// The result of a join that was accepted.
pub enum Joined {
    Working(Worker),
    StandingBy(Standby),
}

/// Where a join can go at this moment.
enum Seat {
    In(Arc<Queue>),
    /// A queue with its definition may start, in place of any that has no workers.
    InNewQueue,
    /// It must stand by.
    Taken,
}

impl Queues {
    pub fn new(registry: Arc<Registry>, replicated: bool) -> Arc<Self> {
        let host = Host {
            leases: Leases::new(registry.upstream.clone()),
            registry,
            draining: Default::default(),
            workers: Default::default(),
            turnover: Default::default(),
        };
        Arc::new(Self { host: Arc::new(host), replicated, table: Mutex::default() })
    }

    /// Adds a worker to a queue, which starts now if need be, once its sources have synced.
    pub async fn join(
        self: &Arc<Self>,
        id: QueueId,
        definition: Definition,
        options: WorkerOptions,
        deadline: Deadline,
    ) -> Result<Joined, Error> {
        definition.check()?;
        if self.replicated && definition.lease.is_none() {
            return Err(Reason::LeaseRequired.because(
                "this service has replicas, and each would run the queue: give the join a `lease`",
            ));
        }
        let mut opened = None;
        let worker_of = |queue| Worker::new(self.host.clone(), queue, &definition, options.clone());
        let worker = loop {
            {
                let table = &mut *self.table.lock();
                // Another join may have started the queue while this one opened its sources.
                match (self.seat(table, &id, &definition, &options, None)?, opened) {
                    (Seat::In(queue), _) => break worker_of(queue),
                    (Seat::InNewQueue, Some(queue)) => break worker_of(self.start(table, queue)),
                    (Seat::Taken, Some(queue)) => {
                        let standby = Standby::new(self.clone(), table, queue, options.clone());
                        return Ok(Joined::StandingBy(standby));
                    }
                    (_, None) => {}
                }
            }
            opened = Some(Queue::open(&self.host.registry, &id, &definition, deadline).await?);
        };
        worker.admitted().await?;
        Ok(Joined::Working(worker))
    }

    /// Adds a key from outside.
    pub fn enqueue(&self, id: &QueueId, namespace: &str, name: &str) -> Result<(), Error> {
        if self.host.draining.is_cancelled() {
            return Err(Error::shutting_down());
        }
        let table = self.table.lock();
        let queue = table.running.get(id).ok_or_else(|| {
            let message =
                format!("there is no queue {:?} here: a worker must join it first", id.name);
            Reason::UnknownQueue.because(message)
        })?;
        let key = key(namespace, name)?;
        if queue.primary().is_none() {
            let primary = queue.definition.primary.name();
            return Err(Reason::NotServed.because(format!("the primary {primary:?} is absent")));
        }
        queue.definition.check_key(&key)?;
        if let Some(lease) = queue.definition.lease.as_ref().filter(|_| self.is_standby(queue)) {
            let message = format!("this process does not hold the Lease {lease}: call its holder");
            return Err(Reason::NotLeader.because(message));
        }
        check_keys(queue.definition.account())?;
        tracing::debug!(queue = id.name, key = key.as_str(), cause = "ENQUEUE", "enqueued");
        queue
            .change(|shared, now| shared.state.add_from_outside(key, now))
            .then_some(())
            .ok_or_else(|| {
                Reason::TooManyKeys.because(format!(
                "{MAX_OUTSIDE_KEYS} enqueued keys are waiting, which is the limit: let the workers \
                 catch up"
            ))
            })
    }

    /// What it takes to see or feed a queue. It is empty if there is no such queue.
    pub fn permissions(&self, id: &QueueId) -> Vec<ResourceAttributes> {
        self.get(id).map(|queue| queue.definition.permissions.clone()).unwrap_or_default()
    }

    fn get(&self, id: &QueueId) -> Option<Arc<Queue>> {
        self.table.lock().running.get(id).cloned()
    }

    /// Every queue of every identity, by name.
    pub fn reports(&self) -> Vec<Report> {
        let queues: Vec<_> = self.table.lock().running.values().cloned().collect();
        let report = |queue: Arc<Queue>| {
            let mut report = queue.report(self.is_standby(&queue));
            let table = self.table.lock();
            report
                .summary
                .workers
                .extend(table.lines.get(&queue.id).into_iter().flat_map(Line::reports));
            report
        };
        queues.into_iter().map(report).collect()
    }

    /// Returns `None` if the queue that `report` is about has gone, or now needs other permissions.
    pub fn diagnose(&self, report: &Report) -> Option<Diagnosis> {
        let queue = self.get(&report.id)?;
        (queue.definition.permissions == report.permissions).then(|| queue.diagnose())
    }

    /// Hands out no more items, and waits until the workers have ended and the Leases are dealt
    /// with. Reads must go on meanwhile, for the handlers that are finishing.
    pub async fn drain(&self) {
        self.host.draining.cancel();
        self.host.workers.close();
        self.host.workers.wait().await;
        timeout(RELEASE_TIMEOUT, self.host.leases.ended()).await.ok();
    }

    fn is_standby(&self, queue: &Queue) -> bool {
        queue.definition.lease.as_ref().is_some_and(|lease| !self.host.leases.holds(lease))
    }

    /// `place` is the serial number of a worker that already stands by.
    fn seat(
        &self,
        Table { running, lines, .. }: &mut Table,
        id: &QueueId,
        definition: &Definition,
        options: &WorkerOptions,
        place: Option<u64>,
    ) -> Result<Seat, Error> {
        if self.host.draining.is_cancelled() {
            return Err(Error::shutting_down());
        }
        running.retain(|_, queue| !queue.stop.is_cancelled());
        // The process campaigns as one, so two identities would both lead.
        let rival = |queue: &Arc<Queue>| {
            queue.id.identity != id.identity
                && queue.definition.lease == definition.lease
                && queue.idle_for().is_none()
        };
        if let Some(lease) = definition.lease.as_ref().filter(|_| running.values().any(rival)) {
            let message = format!("another identity's workers use the Lease {lease}: join again");
            return Err(Reason::NotLeader.because(message));
        }
        let queue = running.get(id);
        let difference = queue.and_then(|queue| queue.definition.difference(definition));
        let most = self.host.registry.limits().max_queues;
        match queue {
            Some(queue) if queue.idle_for().is_none() => {
                let is_exclusive = definition.single_active || queue.definition.single_active;
                let is_at_work = queue.shared.lock().processes.has_stream(&options.process);
                match difference {
                    None if !is_exclusive || is_at_work => Ok(Seat::In(queue.clone())),
                    Some(field) if !is_exclusive => Err(Reason::QueueConflict.because(format!(
                        "the queue {:?} has workers that joined with another `{field}`: stop them, \
                         or join with `single_active` to take over when they stop",
                        id.name
                    ))),
                    _ => Ok(Seat::Taken),
                }
            }
            _ if lines.get(id).is_some_and(|line| line.first() != place) => Ok(Seat::Taken),
            Some(queue) if difference.is_none() => Ok(Seat::In(queue.clone())),
            None if running.len() >= most => Err(Reason::TooManyQueues.because(format!(
                "{most} queues are running, which is the limit: wait for one to go idle, or raise \
                 limits.maxQueues"
            ))),
            None => check_share(running, id, definition.account()).map(|()| Seat::InNewQueue),
            Some(_) => Ok(Seat::InNewQueue),
        }
    }

    fn start(self: &Arc<Self>, table: &mut Table, queue: Arc<Queue>) -> Arc<Queue> {
        let mut legacy = table.legacies.remove(&queue.id);
        if let Some(replaced) = table.running.insert(queue.id.clone(), queue.clone()) {
            replaced.stop.cancel();
            legacy = Some(replaced.legacy());
        }
        let inherited = legacy.map(|legacy| queue.inherit(legacy)).unwrap_or_default();
        let queues = self.clone();
        let own = queue.clone();
        tokio::spawn(queue.stop.clone().run_until_cancelled_owned(async move {
            // After a panic the workers must hear of it, not wait on a queue that nothing feeds.
            let _stop = own.stop.clone().drop_guard();
            tokio::select! {
                why = paced(own.definition.account(), own.run(&queues.host.registry, inherited)) => queues.stop(&own, &why),
                () = queues.keep_until_idle(&own) => {}
            }
        }));
        queue
    }

    /// Stops a queue that must start afresh. Its workers join again.
    fn stop(&self, queue: &Queue, why: &str) {
        let mut table = self.table.lock();
        if queue.stop.is_cancelled() {
            return;
        }
        table.running.remove(&queue.id);
        let idle_timeout = self.host.registry.limits().idle_timeout;
        table.legacies.retain(|_, legacy| legacy.left_at.elapsed() < idle_timeout);
        table.legacies.insert(queue.id.clone(), queue.legacy());
        tracing::info!(queue = queue.id.name, "stopped a queue, since {why}");
        queue.why_stopped.get_or_init(|| why.to_owned());
        queue.stop.cancel();
    }

    async fn keep_until_idle(&self, queue: &Queue) {
        loop {
            let idle = self.host.registry.limits().idle_timeout;
            sleep((idle / 4).clamp(Duration::from_millis(100), Duration::from_secs(30))).await;
            if self.is_standby(queue) {
                queue.forget_old_keys();
            }
            let mut table = self.table.lock();
            if !queue.stop.is_cancelled() && queue.idle_for().is_some_and(|time| time >= idle) {
                table.running.remove(&queue.id);
                return tracing::info!(queue = queue.id.name, "retired an idle queue");
            }
        }
    }
}

/// Refuses one more queue to a caller that has used up its share of queues or of keys.
fn check_share(
    running: &BTreeMap<QueueId, Arc<Queue>>,
    id: &QueueId,
    account: Option<&Arc<Account>>,
) -> Result<(), Error> {
    let own = running.keys().filter(|other| other.identity == id.identity).count();
    match account.filter(|account| own >= account.limit(Share::Queues)) {
        Some(account) => Err(account.refuse(Share::Queues)),
        None => check_keys(account),
    }
}

fn check_keys(account: Option<&Arc<Account>>) -> Result<(), Error> {
    let full = account.filter(|account| account.left(Share::Keys) == 0);
    full.map_or(Ok(()), |account| Err(account.refuse(Share::Keys)))
}
