//! The queues by name. Each has one definition, and lasts for as long as it has workers and for
//! `idleTimeout` after that.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::{
    definition::{Definition, QueueId, key},
    running::{Queue, Report},
    state::MAX_OUTSIDE_KEYS,
    worker::{Host, Worker},
};
use crate::{
    auth::ResourceAttributes,
    model::{Deadline, Error, Key, Reason, Resource},
    registry::Registry,
    upstream::Leases,
};

/// How long a shutdown waits for the apiserver to take the Leases back.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);

type Running = BTreeMap<QueueId, Arc<Queue>>;

pub struct Queues {
    host: Arc<Host>,
    /// Other processes serve the same clients, so a queue without a Lease would run twice.
    replicated: bool,
    /// Held to add a worker and to retire a queue, so that no worker joins a retired one.
    running: Mutex<Running>,
    /// Locked after `running`.
    legacies: Mutex<BTreeMap<QueueId, Legacy>>,
}

/// What a queue that stopped with its cache leaves to the next one of its name. Without it, a
/// worker would never hear of an object that went between the two caches.
struct Legacy {
    primary: Resource,
    keys: Vec<Key>,
    left_at: Instant,
}

impl Queues {
    pub fn new(registry: Arc<Registry>, replicated: bool) -> Arc<Self> {
        let host = Host {
            leases: Leases::new(registry.upstream.clone()),
            registry,
            draining: Default::default(),
            workers: Default::default(),
        };
        Arc::new(Self {
            host: Arc::new(host),
            replicated,
            running: Mutex::default(),
            legacies: Mutex::default(),
        })
    }

    /// Adds a worker to a queue, which starts now if need be, once its sources have synced.
    pub async fn join(
        self: &Arc<Self>,
        id: QueueId,
        definition: Definition,
        concurrency: usize,
        deadline: Deadline,
    ) -> Result<Worker, Error> {
        definition.check()?;
        if self.replicated && definition.lease.is_none() {
            return Err(Reason::LeaseRequired.because(
                "this service has replicas, and each would run the queue: give the join a `lease`",
            ));
        }
        let mut opened = None;
        let worker = loop {
            {
                let mut running = self.running.lock();
                // Another join may have started it while this one opened its sources.
                let queue = self.find(&mut running, &id, &definition)?;
                if let Some(queue) = queue.or_else(|| Some(self.start(&mut running, opened?))) {
                    break Worker::new(self.host.clone(), queue, concurrency);
                }
            }
            opened = Some(Queue::open(&self.host.registry, &id, &definition, deadline).await?);
        };
        worker.admitted().await?;
        Ok(worker)
    }

    /// Adds a key from outside.
    pub fn enqueue(&self, id: &QueueId, namespace: &str, name: &str) -> Result<(), Error> {
        if self.host.draining.is_cancelled() {
            return Err(Error::shutting_down());
        }
        let queue = self.running.lock().get(id).cloned().ok_or_else(|| {
            let message =
                format!("there is no queue {:?} here: a worker must join it first", id.name);
            Reason::UnknownQueue.because(message)
        })?;
        let key = key(namespace, name)?;
        queue.definition.check_key(&key)?;
        if let Some(lease) = queue.definition.lease.as_ref().filter(|_| self.is_standby(&queue)) {
            let message = format!("this process does not hold the Lease {lease}: call its holder");
            return Err(Reason::NotLeader.because(message));
        }
        queue.add_from_outside(key).then_some(()).ok_or_else(|| {
            Reason::TooManyKeys.because(format!(
                "{MAX_OUTSIDE_KEYS} enqueued keys are waiting, which is the limit: let the workers \
                 catch up"
            ))
        })
    }

    /// What it takes to see or feed a queue. It is empty if there is no such queue.
    pub fn permissions(&self, id: &QueueId) -> Vec<ResourceAttributes> {
        self.running
            .lock()
            .get(id)
            .map(|queue| queue.definition.permissions.clone())
            .unwrap_or_default()
    }

    /// Every queue of every identity, by name.
    pub fn reports(&self) -> Vec<Report> {
        let queues: Vec<_> = self.running.lock().values().cloned().collect();
        queues.iter().map(|queue| queue.report(self.is_standby(queue))).collect()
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

    /// The queue to join, or `None` if one may be started.
    fn find(
        &self,
        running: &mut Running,
        id: &QueueId,
        definition: &Definition,
    ) -> Result<Option<Arc<Queue>>, Error> {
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
        let most = self.host.registry.limits().max_queues;
        match running.get(id).map(|queue| (queue, queue.definition.difference(definition))) {
            Some((queue, None)) => Ok(Some(queue.clone())),
            Some((queue, Some(field))) if queue.idle_for().is_none() => Err(Reason::QueueConflict
                .because(format!(
                    "the queue {:?} has workers that joined with another `{field}`: stop them, or \
                     use another name",
                    id.name
                ))),
            None if running.len() >= most => Err(Reason::TooManyQueues.because(format!(
                "{most} queues are running, which is the limit: wait for one to go idle, or raise \
                 limits.maxQueues"
            ))),
            _ => Ok(None),
        }
    }

    fn start(self: &Arc<Self>, running: &mut Running, queue: Arc<Queue>) -> Arc<Queue> {
        if let Some(replaced) = running.insert(queue.id.clone(), queue.clone()) {
            replaced.stop.cancel();
        }
        let legacy = self.legacies.lock().remove(&queue.id);
        let legacy = legacy
            .filter(|legacy| legacy.primary.is_version_of(queue.definition.primary.resource()));
        let inherited = legacy.map(|legacy| legacy.keys).unwrap_or_default();
        let queues = self.clone();
        let own = queue.clone();
        tokio::spawn(queue.stop.clone().run_until_cancelled_owned(async move {
            // After a panic the workers must hear of it, not wait on a queue that nothing feeds.
            let _stop = own.stop.clone().drop_guard();
            tokio::select! {
                () = own.run(&queues.host.registry, inherited) => {}
                why = own.cache_retired() => queues.stop(&own, why),
                () = queues.keep_until_idle(&own) => {}
            }
        }));
        queue
    }

    /// Stops a queue because one of its caches is retired. Its workers join again.
    fn stop(&self, queue: &Queue, why: &str) {
        let mut running = self.running.lock();
        if queue.stop.is_cancelled() {
            return;
        }
        running.remove(&queue.id);
        let idle_timeout = self.host.registry.limits().idle_timeout;
        let mut legacies = self.legacies.lock();
        legacies.retain(|_, legacy| legacy.left_at.elapsed() < idle_timeout);
        let primary = queue.definition.primary.resource().clone();
        legacies.insert(
            queue.id.clone(),
            Legacy { primary, keys: queue.known_keys(), left_at: Instant::now() },
        );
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
            let mut running = self.running.lock();
            if !queue.stop.is_cancelled() && queue.idle_for().is_some_and(|time| time >= idle) {
                running.remove(&queue.id);
                return tracing::info!(queue = queue.id.name, "retired an idle queue");
            }
        }
    }
}
