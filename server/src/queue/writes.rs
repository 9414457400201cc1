//! Keeps a reconcile from reading a cache that is older than what it already knows.
//!
//! A worker's read may go to any cache of a resource, so every one that is running must catch up.
//! One that starts later lists afresh. One that failed to sync, or whose CRD is deleted, answers
//! no read until it has listed afresh.

use std::{collections::BTreeMap, mem::take, sync::Arc, time::Duration};

use tokio::{
    task::yield_now,
    time::{Instant, timeout, timeout_at},
};

use crate::{
    model::{FaultReason, Tracked},
    read::{Barrier, Event},
    registry::{Cache, Registry, ResolvedName},
    store::{ReflectorStatus, Store},
};

/// A live watch has had several bookmarks by then, so a version still ahead of it is not real.
const WRITE_TIMEOUT: Duration = Duration::from_secs(300);
/// How long another cache of the same resource may hold up a batch of changes.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(10);

/// A write that a worker made.
pub struct Write {
    pub resource: String,
    pub namespace: String,
    pub barrier: Barrier,
}

/// Writes by resource.
pub struct Awaited(Vec<Written>);

/// The writes to one resource by namespace, and the caches that are to hold them.
struct Written {
    caches: Vec<Arc<Tracked<Cache>>>,
    barriers: BTreeMap<String, Vec<Barrier>>,
}

impl Awaited {
    pub fn new(registry: &Registry, writes: Vec<Write>) -> Self {
        let mut by_resource = BTreeMap::new();
        for Write { resource, namespace, barrier } in writes {
            // What discovery has not found has no cache.
            let Some(ResolvedName { resource, .. }) = registry.known(&resource) else { continue };
            let namespace = if resource.namespaced { namespace } else { String::new() };
            let name = (resource.group.clone(), resource.plural.clone());
            let written = by_resource.entry(name).or_insert_with(|| Written {
                caches: registry.caches_of(&resource),
                barriers: BTreeMap::new(),
            });
            written.barriers.entry(namespace).or_default().push(barrier);
        }
        by_resource.retain(|_, written| !written.caches.is_empty());
        for barriers in by_resource.values_mut().flat_map(|written| written.barriers.values_mut()) {
            *barriers = Barrier::merge(take(barriers));
        }
        Self(by_resource.into_values().collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fails with a cache that was live, and still never got there.
    pub async fn wait(self) -> Result<(), Arc<Tracked<Cache>>> {
        let (mut deadline, mut result) = (Instant::now() + WRITE_TIMEOUT, Ok(()));
        for Written { caches, barriers } in self.0 {
            for cache in caches {
                for (namespace, barriers) in &barriers {
                    for barrier in barriers {
                        if !reach(&cache.store, namespace, barrier.clone(), &mut deadline).await {
                            result = Err(cache.clone());
                        }
                        yield_now().await;
                    }
                }
            }
        }
        result
    }
}

/// Waits until no read of `cache` can miss the write. An outage moves `deadline` past its end.
async fn reach(store: &Store, namespace: &str, mut write: Barrier, deadline: &mut Instant) -> bool {
    let (mut changed, mut was_stale) = (store.subscribe(), false);
    while !write.is_passed(store, namespace) && !is_unreadable(store, namespace) {
        let stale = is_stale(store, namespace);
        if stale || was_stale {
            *deadline = Instant::now() + WRITE_TIMEOUT;
        } else if Instant::now() >= *deadline {
            return false;
        }
        was_stale = stale;
        timeout_at(*deadline, changed.changed()).await.ok();
    }
    true
}

/// Gives the other live caches of `own`'s resource time to see `events`, since the reconcile
/// that they wake may read from one of those. One with selectors may never see them.
pub async fn let_other_caches_catch_up(registry: &Registry, own: &Cache, events: &[Event]) {
    let mut others = registry.caches_of(&own.resource);
    others.retain(|cache| cache.id() != own.id() && !cache.scope.has_selectors());
    if others.is_empty() {
        return;
    }
    let mut barriers = Vec::new();
    for event in events {
        if let Event::Added(new) | Event::Modified { new, .. } | Event::Deleted { last: new, .. } =
            event
            && let Ok(Some(barrier)) = Barrier::parse(new.version(), "")
        {
            barriers.push((new.key().namespace(), barrier));
        }
    }
    let wait = async {
        for cache in others {
            let mut changed = cache.store.subscribe();
            for (namespace, barrier) in &mut barriers {
                while !barrier.is_passed(&cache.store, namespace)
                    && !is_stale(&cache.store, namespace)
                {
                    changed.changed().await.ok();
                }
            }
        }
    };
    timeout(CHANGE_TIMEOUT, wait).await.ok();
}

fn is_stale(store: &Store, namespace: &str) -> bool {
    store.read().freshness(namespace).fault.is_some()
}

/// Whether reads of the namespace fail, and will until a list that is yet to begin. A throttled
/// list may be half done. A reflector that is forbidden or not served after its sync is in an
/// outage: items and reads still use it.
fn is_unreadable(store: &Store, namespace: &str) -> bool {
    let fails = |status: &ReflectorStatus| match status.fault.as_ref().map(|fault| fault.reason) {
        None | Some(FaultReason::Syncing | FaultReason::Throttled) => false,
        Some(_) => !status.is_synced(),
    };
    store.read().reflectors(namespace).all(|(_, status)| fails(status))
}

#[cfg(test)]
mod tests {
    use informerd_syntax::version::ResourceVersion;
    use tokio::{task::JoinHandle, time::sleep};

    use super::*;
    use crate::{
        model::Fault,
        store::{Transform, Writer},
    };

    /// A cache that has not synced, and a wait for its version 10.
    fn waiting() -> (Writer, JoinHandle<bool>) {
        let store = Store::new(Transform::default(), 1);
        let writer = store.writer("");
        let wait = tokio::spawn(async move {
            let write = Barrier::parse("10", "").unwrap().unwrap();
            reach(&store, "ns", write, &mut (Instant::now() + WRITE_TIMEOUT)).await
        });
        (writer, wait)
    }

    fn fail(writer: &Writer, cause: FaultReason) {
        writer.set_fault(Fault::new(cause, "down"), Instant::now());
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_is_awaited_through_a_first_sync_until_a_bookmark_shows_it() {
        let (writer, wait) = waiting();
        sleep(3 * WRITE_TIMEOUT).await;
        writer.replace(Default::default(), ResourceVersion::new("9"));
        sleep(WRITE_TIMEOUT / 2).await;
        assert!(!wait.is_finished());
        writer.bookmark(ResourceVersion::new("10"));
        assert!(wait.await.unwrap());
    }

    #[tokio::test(start_paused = true)]
    async fn a_version_is_given_up_on_only_after_five_minutes_in_touch() {
        let (writer, wait) = waiting();
        writer.replace(Default::default(), ResourceVersion::new("9"));
        fail(&writer, FaultReason::Unreachable);
        sleep(7 * WRITE_TIMEOUT / 2).await;
        writer.set_live();
        let healed = Instant::now();
        assert!(!wait.await.unwrap());
        assert_eq!(healed.elapsed(), WRITE_TIMEOUT);
    }

    #[tokio::test(start_paused = true)]
    async fn a_cache_that_never_synced_holds_nothing_back() {
        for cause in [FaultReason::Forbidden, FaultReason::NotServed] {
            let (writer, wait) = waiting();
            fail(&writer, cause);
            assert!(timeout(WRITE_TIMEOUT / 2, wait).await.unwrap().unwrap());
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_cache_whose_crd_is_deleted_holds_nothing_back() {
        let (writer, wait) = waiting();
        writer.replace(Default::default(), ResourceVersion::new("9"));
        writer.set_gone(Fault::new(FaultReason::Gone, "deleted"), Instant::now());
        assert!(timeout(WRITE_TIMEOUT / 2, wait).await.unwrap().unwrap());
    }

    #[tokio::test(start_paused = true)]
    async fn a_synced_cache_that_is_forbidden_or_not_served_is_awaited_as_in_an_outage() {
        for cause in [FaultReason::Forbidden, FaultReason::NotServed] {
            let (writer, wait) = waiting();
            writer.replace(Default::default(), ResourceVersion::new("9"));
            fail(&writer, cause);
            sleep(3 * WRITE_TIMEOUT).await;
            assert!(!wait.is_finished());
            writer.replace(Default::default(), ResourceVersion::new("10"));
            assert!(wait.await.unwrap());
        }
    }
}
