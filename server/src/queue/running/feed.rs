//! Fills a queue with keys: from its sources' changes, and from passes.

use std::{future::pending, mem::take, time::Duration};

use futures::future::select_all;
use tokio::{task::yield_now, time::sleep};

use super::{KEY_BYTES, Queue, Restart};
use crate::{
    model::{Key, Pace, block_in_place_if_large, jittered},
    queue::{
        item::may_miss_objects,
        source::{MAX_NAMED_KEYS, Mapped, SourceMapper},
        trigger::Trigger,
        writes,
    },
    quota::Share,
    read::{Batch, Event, Projection, View},
    registry::Registry,
};

/// Keys added each time the lock is taken.
const CHUNK: usize = 512;
/// How often the keys that are parked are looked at.
const UNPARK_PERIOD: Duration = Duration::from_secs(1);

/// A queue whose primary is served.
struct Feed<'a> {
    queue: &'a Queue,
    primary: &'a View,
    registry: &'a Registry,
}

impl Queue {
    /// Fills the queue, starting with the keys that it has `inherited`. It returns only when the
    /// queue must start afresh, and says why.
    pub async fn run(&self, registry: &Registry, inherited: Vec<Key>) -> String {
        let Some(primary) = self.primary() else {
            // The mappings were not checked against the primary, and a new join does that.
            let view = self.wait_until_served(registry, &self.sources[0]).await;
            return format!("the cluster now serves {}", view.cache.resource);
        };
        let feed = Feed { queue: self, primary, registry };
        feed.add_all(inherited, &Trigger::Start).await;
        let sources = select_all(self.sources.iter().map(|source| Box::pin(feed.follow(source))));
        tokio::select! {
            (why, ..) = sources => why,
            never = feed.keep_passing() => never,
            never = feed.keep_unparking() => never,
        }
    }
}

impl Feed<'_> {
    /// Adds the keys of one source's changes until its cache is retired, and says why that was.
    async fn follow(&self, source: &SourceMapper) -> String {
        let is_late = source.view.get().is_none();
        let view = match source.view.get() {
            Some(view) => view,
            None => {
                let view = self.queue.wait_until_served(self.registry, source).await;
                source.view.get_or_init(|| view)
            }
        };
        view.cache.retired().run_until_cancelled(self.map_events(source, view, is_late)).await;
        view.cache.why_retired().to_owned()
    }

    /// It never returns. A source that `is_late` was not waited for before the first pass.
    async fn map_events(&self, source: &SourceMapper, view: &View, is_late: bool) {
        let mut watch = source.watch(view);
        let mut is_awaited = !is_late;
        let names_keys = source.source.mapping.names_keys();
        let mut batch = Mapped {
            queue: &self.queue.id.name,
            primary: self.primary,
            filter: &view.filter,
            in_snapshot: true,
            room: 0,
            keys: Vec::new(),
        };
        // The keys that the source named before a RESET, whose objects may have gone since.
        let mut named_before = Vec::new();
        loop {
            let Batch { events, .. } = watch.next().await;
            writes::let_other_caches_catch_up(self.registry, &view.cache, &events).await;
            let mut pace = Pace::default();
            for event in &events {
                match event {
                    Event::Reset => {
                        batch.in_snapshot = true;
                        named_before.extend(source.reset());
                        self.count_named();
                    }
                    Event::Synced => {
                        batch.in_snapshot = false;
                        if take(&mut is_awaited) {
                            self.source_synced(take(&mut named_before)).await;
                        } else {
                            self.pass(take(&mut named_before), &Trigger::Resync).await;
                        }
                    }
                    event => {
                        if names_keys {
                            batch.room = self.room();
                        }
                        source.map(event, &mut batch).await;
                        if names_keys {
                            self.count_named();
                        }
                    }
                }
                if batch.keys.len() >= CHUNK {
                    self.add(take(&mut batch.keys)).await;
                }
                pace.keep().await;
            }
            self.add(take(&mut batch.keys)).await;
            yield_now().await;
        }
    }

    fn count_named(&self) {
        let named = self.queue.sources.iter().map(SourceMapper::named_count).sum();
        let shared = &mut *self.queue.shared.lock();
        shared.named = named;
        self.queue.count_keys(shared);
    }

    /// How many more keys the sources may name. Keys that no object names any longer count for as
    /// long as they wait, or objects that kept changing their names would pile them up.
    fn room(&self) -> usize {
        let primaries = self.primary.cache.store.read().count();
        let shared = self.queue.shared.lock();
        let waiting = shared.state.keys().len().saturating_sub(primaries);
        let room = MAX_NAMED_KEYS.saturating_sub(shared.named.max(waiting));
        let Some(account) = self.queue.definition.account() else { return room };
        let left = account.left(Share::Keys).min(account.left(Share::Memory) / KEY_BYTES);
        room.min(left / 2)
    }

    async fn add_all(&self, keys: Vec<Key>, trigger: &Trigger) {
        self.add(keys.into_iter().map(|key| (key, trigger.clone()))).await;
    }

    async fn add(&self, keys: impl IntoIterator<Item = (Key, Trigger)>) {
        let mut keys = keys.into_iter();
        loop {
            let chunk: Vec<_> = keys.by_ref().take(CHUNK).collect();
            if chunk.is_empty() {
                return;
            }
            chunk.iter().for_each(|(key, trigger)| self.log(key, trigger));
            self.queue.change(|shared, now| {
                chunk.into_iter().for_each(|(key, trigger)| shared.state.add(key, trigger, now));
            });
            yield_now().await;
        }
    }

    fn log(&self, key: &Key, trigger: &Trigger) {
        let (source, object) = match trigger {
            Trigger::Change { source, object, .. } => {
                (Some(&*self.queue.sources[*source].place), Some(object.as_str()))
            }
            _ => (None, None),
        };
        let (queue, cause) = (&*self.queue.id.name, trigger.cause());
        tracing::debug!(queue, key = key.as_str(), cause, source, object, "enqueued");
    }

    /// Lets items flow once each source that was there at the start has called this.
    async fn source_synced(&self, keys: Vec<Key>) {
        self.add_all(keys, &Trigger::Start).await;
        let is_last = self.queue.change(|shared, _| {
            shared.syncing_sources -= 1;
            shared.syncing_sources == 0
        });
        if is_last {
            self.restart(Restart::Possible).await;
            self.queue.change(|shared, _| shared.synced = true);
        }
    }

    async fn restart(&self, restart: Restart) {
        let forget_failures = restart == Restart::Certain;
        let keys = self.queue.change(|shared, now| shared.state.restart(forget_failures, now));
        self.pass(keys, &Trigger::Start).await;
    }

    /// Enqueues every known key, and `keys`.
    async fn pass(&self, mut keys: Vec<Key>, trigger: &Trigger) {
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
        keys.extend(self.queue.shared.lock().present.iter().cloned());
        keys.extend(self.queue.sources.iter().flat_map(SourceMapper::named_keys));
        keys.extend(self.queue.definition.fixed_keys().cloned());
        block_in_place_if_large(keys.len() * 128, || keys.sort());
        keys.dedup();
        self.add_all(keys, trigger).await;
    }

    /// Makes the passes for restarts and for `resync_period`.
    async fn keep_passing<Never>(&self) -> Never {
        loop {
            let resync = async {
                match self.queue.definition.resync_period {
                    Some(period) => sleep(jittered(period)).await,
                    None => pending().await,
                }
            };
            tokio::select! {
                () = resync => self.pass(Vec::new(), &Trigger::Resync).await,
                () = self.queue.pass_wanted.notified() => {}
            }
            let wanted = self.queue.change(|shared, _| {
                shared.is_passing = shared.wanted_pass.is_some();
                shared.wanted_pass.take()
            });
            if let Some(restart) = wanted {
                self.restart(restart).await;
                self.queue.change(|shared, _| shared.is_passing = false);
            }
        }
    }

    /// Brings back the keys that are parked, once the primary's cache can tell if they exist.
    async fn keep_unparking<Never>(&self) -> Never {
        let (queue, store) = (self.queue, &self.primary.cache.store);
        loop {
            queue.parked_keys.notified().await;
            let mut keys = queue.shared.lock().state.parked_keys();
            if !keys.is_empty() {
                queue.parked_keys.notify_one();
            }
            block_in_place_if_large(keys.len() * 128, || {
                keys.retain(|key| !may_miss_objects(&store.read(), key.namespace()));
            });
            sleep(UNPARK_PERIOD).await;
            queue.change(|shared, now| {
                keys.into_iter().for_each(|key| shared.state.unpark(key, now));
            });
        }
    }
}
