//! One queue: its state under a lock, and the sources that fill it.
//!
//! Every known key is enqueued at the start, at each resync, on taking over from another leader,
//! and after a source has missed changes.

use std::{
    collections::HashSet,
    future::pending,
    mem::take,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::{
    TryFutureExt,
    future::{join_all, select_all, try_join_all},
};
use parking_lot::Mutex;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use tokio::{
    sync::Notify,
    task::yield_now,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{
    definition::{Definition, Mapping, QueueId},
    item::may_miss_objects,
    schedule::Priority,
    source::SourceMapper,
    state::{QueueState, Summary},
    writes,
};
use crate::{
    auth::ResourceAttributes,
    model::{Deadline, Error, Key, block_in_place_if_large, jittered},
    read::{Batch, Event, Projection, View},
    registry::Registry,
    upstream::Term,
};

/// Keys added each time the lock is taken.
const CHUNK: usize = 512;
/// How long a standby keeps a key. By then the leader has dealt with it, or has been replaced.
const STANDBY_MEMORY: Duration = Duration::from_secs(300);
/// How often the keys that are parked are looked at.
const UNPARK_PERIOD: Duration = Duration::from_secs(1);

pub struct Queue {
    pub id: QueueId,
    pub definition: Definition,
    pub primary: View,
    pub shared: Mutex<Shared>,
    /// Notified whenever a worker may have something new to do.
    pub changed: Notify,
    /// Has a permit while there may be keys parked.
    pub parked_keys: Notify,
    pub stop: CancellationToken,
    /// What its workers are told when it has stopped.
    pub why_stopped: OnceLock<String>,
    pub queue_duration: Histogram,
    pub work_duration: Histogram,
    sources: Vec<SourceMapper>,
    enqueue_all_wanted: Notify,
}

pub struct Shared {
    pub state: QueueState,
    /// Every source has synced, and every key has been enqueued once.
    pub synced: bool,
    /// Keys whose last item had an object: those whose deletion a worker must hear of.
    pub present: HashSet<Key>,
    pub last_left: Instant,
    syncing_sources: usize,
    /// The `leaseTransitions` of the last term in which this queue worked.
    transitions: Option<i32>,
    forgot_keys: bool,
}

/// A queue as `Status` and the metrics show it.
pub struct Report {
    pub id: QueueId,
    pub permissions: Vec<ResourceAttributes>,
    pub summary: Summary,
    pub synced: bool,
    pub standby: bool,
    /// Seconds from a key's being due to its item.
    pub queue_duration: Histogram,
    /// Seconds from an item to its `done`.
    pub work_duration: Histogram,
}

impl Queue {
    /// Waits for the caches and indexes that the definition needs.
    pub async fn open(
        registry: &Registry,
        id: &QueueId,
        definition: &Definition,
        deadline: Deadline,
    ) -> Result<Arc<Self>, Error> {
        let needs: Vec<_> =
            definition.sources().map(|(at, s)| (at, definition.request(s))).collect();
        // One source that can have no cache must not start those of the others.
        for (place, request) in &needs {
            registry.find(request).map_err(|error| error.within(place))?;
        }
        let views = try_join_all(needs.iter().map(|(place, request)| {
            View::open(registry, request, deadline).map_err(|error| error.within(place))
        }));
        let views = views.await?;
        let primary = views[0].clone();
        let mut sources = Vec::new();
        for ((place, source), view) in definition.sources().zip(views) {
            let mut index = None;
            if let Mapping::Index { index: Some(by), .. } = &source.mapping {
                let built = primary.index(by, registry.limits().max_indexes, deadline).await;
                index = Some(built.map_err(|error| error.within(&place))?);
            }
            sources.push(SourceMapper::new(source.clone(), view, index));
        }
        // From 1 ms to 17 minutes.
        let histogram = || Histogram::new(exponential_buckets(0.001, 4.0, 11));
        Ok(Arc::new(Self {
            id: id.clone(),
            definition: definition.clone(),
            primary,
            shared: Mutex::new(Shared {
                state: QueueState::default(),
                synced: false,
                present: HashSet::new(),
                last_left: Instant::now(),
                syncing_sources: sources.len(),
                transitions: None,
                forgot_keys: false,
            }),
            changed: Notify::new(),
            parked_keys: Notify::new(),
            stop: CancellationToken::new(),
            why_stopped: OnceLock::new(),
            queue_duration: histogram(),
            work_duration: histogram(),
            sources,
            enqueue_all_wanted: Notify::new(),
        }))
    }

    /// Waits until the cache of some source is retired, and says why it was.
    pub async fn cache_retired(&self) -> &str {
        let caches = self.sources.iter().map(|source| &source.view.cache);
        let (_, index, _) =
            select_all(caches.map(|cache| Box::pin(cache.retired().cancelled()))).await;
        self.sources[index].view.cache.why_retired()
    }

    /// The keys that a queue in this one's place must hand out, in case their objects have gone.
    pub fn known_keys(&self) -> Vec<Key> {
        let mut keys: Vec<_> = self.sources.iter().flat_map(SourceMapper::named_keys).collect();
        let shared = self.shared.lock();
        keys.extend(shared.present.iter().chain(shared.state.keys()).cloned());
        keys
    }

    /// Fills the queue, starting with the keys that it has `inherited`. It never returns.
    pub async fn run(&self, registry: &Registry, inherited: Vec<Key>) {
        self.add(inherited, Priority::Background).await;
        let sources = join_all(self.sources.iter().map(|source| self.follow(source, registry)));
        tokio::join!(sources, self.keep_resyncing(), self.keep_unparking());
    }

    /// Adds the keys of one source's changes. It never returns.
    async fn follow(&self, source: &SourceMapper, registry: &Registry) {
        let mut watch = source.watch();
        let mut has_synced = false;
        let mut in_snapshot = true;
        // The keys that the source named before a RESET, whose objects may have gone since.
        let mut named_before = Vec::new();
        loop {
            let Batch { events, .. } = watch.next().await;
            writes::let_other_caches_catch_up(registry, &source.view.cache, &events).await;
            let mut keys = Vec::new();
            for event in &events {
                match event {
                    Event::Reset => {
                        in_snapshot = true;
                        named_before.extend(source.reset());
                    }
                    Event::Synced if has_synced => {
                        in_snapshot = false;
                        self.enqueue_all(take(&mut named_before)).await;
                    }
                    Event::Synced => {
                        in_snapshot = false;
                        has_synced = true;
                        self.source_synced(take(&mut named_before)).await;
                    }
                    event => source.add_keys(&self.primary, event, in_snapshot, &mut keys).await,
                }
            }
            self.add(keys, Priority::Live).await;
            yield_now().await;
        }
    }

    async fn add(&self, keys: Vec<Key>, priority: Priority) {
        for chunk in keys.chunks(CHUNK) {
            self.change(|shared, now| {
                chunk.iter().for_each(|key| shared.state.add(key.clone(), priority, now));
            });
            yield_now().await;
        }
    }

    pub fn add_from_outside(&self, key: Key) -> bool {
        self.change(|shared, now| shared.state.add_from_outside(key, now))
    }

    /// Changes the state, and wakes the workers.
    pub fn change<T>(&self, change: impl FnOnce(&mut Shared, Instant) -> T) -> T {
        let result = change(&mut self.shared.lock(), Instant::now());
        self.changed.notify_waiters();
        result
    }

    /// Lets items flow once each source has called this.
    async fn source_synced(&self, keys: Vec<Key>) {
        self.add(keys, Priority::Background).await;
        let last = self.change(|shared, _| {
            shared.syncing_sources -= 1;
            shared.syncing_sources == 0
        });
        if last {
            self.enqueue_all(Vec::new()).await;
            self.change(|shared, _| shared.synced = true);
        }
    }

    /// Enqueues every known key, and `keys`.
    async fn enqueue_all(&self, mut keys: Vec<Key>) {
        // It fails only while the primary's namespace is outside the cache, and so is empty.
        if let Ok(mut primaries) = self.primary.list(None) {
            loop {
                let page = primaries.next(&Projection::Keys).await;
                keys.extend(page.objects.iter().map(|object| object.key().clone()));
                if page.last {
                    break;
                }
            }
        }
        keys.extend(self.shared.lock().present.iter().cloned());
        keys.extend(self.sources.iter().flat_map(SourceMapper::named_keys));
        keys.extend(self.definition.fixed_keys().cloned());
        block_in_place_if_large(keys.len() * 128, || keys.sort());
        keys.dedup();
        self.add(keys, Priority::Background).await;
    }

    /// Enqueues every key if another process may have led since the last term, as its timers died
    /// with it.
    pub fn work_in(&self, term: Term) {
        let mut shared = self.shared.lock();
        // Taking back a Lease that this process gave up is one transition.
        let follows = |last: i32| matches!(term.transitions.checked_sub(last), Some(0 | 1));
        let unbroken = shared.transitions.replace(term.transitions).is_none_or(follows);
        if take(&mut shared.forgot_keys) || !unbroken {
            self.enqueue_all_wanted.notify_one();
        }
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
        let mut shared = self.shared.lock();
        Report {
            id: self.id.clone(),
            permissions: self.definition.permissions.clone(),
            summary: shared.state.summary(Instant::now()),
            synced: shared.synced,
            standby,
            queue_duration: self.queue_duration.clone(),
            work_duration: self.work_duration.clone(),
        }
    }

    /// Brings back the keys that are parked, once the primary's cache can tell if they exist.
    async fn keep_unparking(&self) {
        let store = &self.primary.cache.store;
        loop {
            self.parked_keys.notified().await;
            let mut keys = self.shared.lock().state.parked_keys();
            if !keys.is_empty() {
                self.parked_keys.notify_one();
            }
            block_in_place_if_large(keys.len() * 128, || {
                keys.retain(|key| !may_miss_objects(&store.read(), key.namespace()));
            });
            sleep(UNPARK_PERIOD).await;
            self.change(|shared, now| {
                keys.into_iter().for_each(|key| shared.state.unpark(key, now));
            });
        }
    }

    async fn keep_resyncing(&self) {
        loop {
            let resync = async {
                match self.definition.resync_period {
                    Some(period) => sleep(jittered(period)).await,
                    None => pending().await,
                }
            };
            tokio::select! {
                () = resync => {}
                () = self.enqueue_all_wanted.notified() => {}
            }
            self.enqueue_all(Vec::new()).await;
        }
    }
}
