//! Keeps a reconcile from reading a cache that is older than what it already knows.
//!
//! A worker's read may go to any cache of a resource, so every one that is running must catch up.
//! One that starts later lists afresh. One that failed to sync, or whose CRD is deleted, answers
//! no read until it has listed afresh.

mod skipped;

use std::{collections::BTreeMap, mem::take, sync::Arc, time::Duration};

use informerd_syntax::version::ResourceVersion;
pub use skipped::{ReportedWrite, SkippedWrites};
use tokio::{
    task::yield_now,
    time::{Instant, timeout, timeout_at},
};

use crate::{
    model::{FaultReason, Handle, IndexBy, Resource, Tracked},
    read::{Barrier, Event},
    registry::{Cache, Registry},
    store::{Index, ReflectorStatus, Store},
};

/// A live watch has had a bookmark by then. If it is still behind, the apiserver is asked why.
const PROBE_AFTER: Duration = Duration::from_secs(90);
/// How long a key waits for a write that a probe has not shown to be real.
const WRITE_TIMEOUT: Duration = Duration::from_secs(300);
/// How often a wait that has lasted for `PROBE_AFTER` is looked at again.
const PROBE_PERIOD: Duration = Duration::from_secs(30);
/// How long another cache of the same resource may hold up a batch of changes.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(10);
/// A namespace of up to this many objects is scanned for a deleted UID. A larger one gets an index.
const MAX_SCANNED: usize = 256;

/// A write that a worker made.
pub struct Write {
    pub resource: Arc<Resource>,
    /// Empty for a cluster-scoped resource.
    pub namespace: String,
    pub barrier: Barrier,
}

/// Writes by resource.
#[derive(Clone)]
pub struct Awaited(Vec<Written>);

/// The writes to one resource by namespace, and the caches that are to hold them.
#[derive(Clone)]
struct Written {
    caches: Vec<Arc<Tracked<Cache>>>,
    barriers: BTreeMap<String, Vec<Barrier>>,
}

impl Awaited {
    pub fn new(registry: &Registry, writes: Vec<Write>) -> Self {
        let mut by_resource = BTreeMap::new();
        for Write { resource, namespace, barrier } in writes {
            let written = by_resource.entry(resource.group_and_plural()).or_insert_with(|| {
                // Another client's selectors would keep the key waiting for a bookmark.
                let mut caches = registry.caches_of(&resource);
                caches.retain(|cache| !(cache.on_demand && cache.scope.has_selectors()));
                Written { caches, barriers: BTreeMap::new() }
            });
            written.barriers.entry(namespace).or_default().push(barrier);
        }
        by_resource.retain(|_, written| !written.caches.is_empty() && !registry.upstream.is_static);
        for barriers in by_resource.values_mut().flat_map(|written| written.barriers.values_mut()) {
            *barriers = Barrier::merge(take(barriers));
        }
        Self(by_resource.into_values().collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fails with a cache that will never hold one of the writes, because that write was not made.
    pub async fn wait(self) -> Result<(), Arc<Tracked<Cache>>> {
        let reported = Instant::now();
        let mut in_touch_since = reported;
        let mut result = Ok(());
        for Written { caches, barriers } in self.0 {
            for cache in caches {
                for (namespace, barriers) in &barriers {
                    let _held = index_uids(&cache.store, namespace, barriers).await;
                    let Cache { store, progress, .. } = &**cache;
                    let probe = || progress.current_version(namespace, reported);
                    for write in barriers {
                        let wait =
                            reach(store, namespace, write.clone(), probe, &mut in_touch_since);
                        if !progress.prompt_during(namespace, write.version(), wait).await {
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

/// Builds the index of UIDs, if the barriers would otherwise scan a large namespace.
async fn index_uids(
    store: &Arc<Store>,
    namespace: &str,
    barriers: &[Barrier],
) -> Option<Handle<Index>> {
    let is_large = || store.read().objects(namespace).nth(MAX_SCANNED).is_some();
    if !barriers.iter().any(Barrier::awaits_uid) || !is_large() {
        return None;
    }
    let index = store.index(&IndexBy::Uid, usize::MAX, None)?;
    index.built().await;
    Some(index)
}

/// Waits until no read of `store` can miss the write. Returns false if the write was never made.
///
/// `probe` gives the apiserver's version at some time after the write was reported. No real write
/// is past that version, and a cache that has reached it holds every real write. Time in an outage
/// does not count, so an outage moves `in_touch_since` to its end.
async fn reach<F: Future<Output = Option<ResourceVersion>>>(
    store: &Store,
    namespace: &str,
    mut write: Barrier,
    probe: impl Fn() -> F,
    in_touch_since: &mut Instant,
) -> bool {
    let is_behind = |version: &ResourceVersion| {
        store.read().reflectors(namespace).any(|(_, status)| status.is_behind(version))
    };
    let mut was_stale = false;
    while let Some(obstacle) = write.obstacle(store, namespace) {
        if is_unreadable(store, namespace) {
            break;
        }
        let stale = is_stale(store, namespace);
        if stale || was_stale {
            *in_touch_since = Instant::now();
        }
        was_stale = stale;
        let waited = in_touch_since.elapsed();
        if waited >= PROBE_AFTER
            && let Some(current) = probe().await
        {
            let overdue = match write.version().filter(|version| is_behind(version)) {
                Some(version) => (*version <= current).then_some(version),
                // A delete has no version of its own. Either it was never made, or it is on its way.
                None => (waited >= WRITE_TIMEOUT && is_behind(&current)).then_some(&current),
            };
            match overdue {
                Some(version) => store.set_overdue(namespace, version, *in_touch_since),
                None if waited >= WRITE_TIMEOUT => return false,
                None => {}
            }
        }
        let look_again = (*in_touch_since + PROBE_AFTER).max(Instant::now() + PROBE_PERIOD);
        timeout_at(look_again, obstacle.woken()).await.ok();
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
            for (namespace, barrier) in &mut barriers {
                while let Some(obstacle) = barrier.obstacle(&cache.store, namespace)
                    && !is_stale(&cache.store, namespace)
                {
                    obstacle.woken().await;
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
    use std::future::ready;

    use informerd_syntax::meta::ParsedMeta;
    use tokio::{task::JoinHandle, time::sleep};

    use super::*;
    use crate::{
        model::Fault,
        store::{LogBudget, Transform, Writer},
    };

    /// A cache that has not synced, and a wait for its version 10, which the apiserver never had.
    fn waiting() -> (Writer, JoinHandle<bool>) {
        waiting_for("10", "", Some("9"))
    }

    /// `current` is the apiserver's answer to a probe.
    fn waiting_for(
        version: &str,
        gone_uid: &str,
        current: Option<&'static str>,
    ) -> (Writer, JoinHandle<bool>) {
        let store = Store::new(Transform::default(), LogBudget::new(1));
        let writer = store.writer("");
        let write = Barrier::parse(version, gone_uid).unwrap().unwrap();
        let wait = tokio::spawn(async move {
            let probe = || ready(current.map(ResourceVersion::new));
            reach(&store, "ns", write, probe, &mut Instant::now()).await
        });
        (writer, wait)
    }

    #[tokio::test(start_paused = true)]
    async fn a_real_write_is_awaited_for_as_long_as_it_takes_and_the_cache_says_stale() {
        let (writer, wait) = waiting_for("10", "", Some("12"));
        writer.replace(Default::default(), ResourceVersion::new("9"));
        sleep(PROBE_AFTER / 2).await;
        assert!(!is_stale(writer.store(), "ns"));
        sleep(PROBE_AFTER).await;
        assert!(is_stale(writer.store(), "ns"));
        sleep(10 * WRITE_TIMEOUT).await;
        assert!(!wait.is_finished());
        writer.bookmark(ResourceVersion::new("10"));
        assert!(wait.await.unwrap());
        assert!(!is_stale(writer.store(), "ns"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_is_awaited_while_the_apiserver_cannot_say_whether_it_is_real() {
        let (writer, wait) = waiting_for("10", "", None);
        writer.replace(Default::default(), ResourceVersion::new("9"));
        assert!(timeout(10 * WRITE_TIMEOUT, wait).await.is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn a_delete_is_given_up_on_only_once_the_cache_is_as_new_as_the_apiserver_was() {
        let (writer, wait) = waiting_for("9", "u", Some("12"));
        let object =
            r#"{"metadata":{"namespace":"ns","name":"a","uid":"u","resourceVersion":"9"}}"#;
        writer.replace(Default::default(), ResourceVersion::new("8"));
        writer.apply(&ParsedMeta::parse(object).unwrap(), false);
        sleep(10 * WRITE_TIMEOUT).await;
        assert!(!wait.is_finished() && is_stale(writer.store(), "ns"));
        writer.bookmark(ResourceVersion::new("12"));
        assert!(!wait.await.unwrap());
    }

    #[tokio::test]
    async fn a_delete_in_a_large_namespace_is_found_through_an_index_that_callers_never_see() {
        let store = Store::new(Transform::default(), LogBudget::new(1));
        let writer = store.writer("");
        writer.replace(Default::default(), ResourceVersion::new("1"));
        let apply = |n: usize, deleted| {
            let metadata =
                serde_json::json!({"namespace": "ns", "name": n, "uid": format!("u{n}")});
            let object = serde_json::json!({"metadata": metadata}).to_string();
            writer.apply(&ParsedMeta::parse(&object).unwrap(), deleted);
        };
        let mut delete = [Barrier::parse("", "u7").unwrap().unwrap()];
        (0..MAX_SCANNED).for_each(|n| apply(n, false));
        assert!(index_uids(&store, "ns", &delete).await.is_none());
        apply(MAX_SCANNED, false);
        let _held = index_uids(&store, "ns", &delete).await.unwrap();
        assert_eq!(store.read().lookup(&IndexBy::Uid, &["u7"], "ns", 9).unwrap().objects.len(), 1);
        assert_eq!(store.read().indexes().count(), 0);

        let obstacle = delete[0].obstacle(&store, "ns").unwrap();
        apply(7, true);
        obstacle.woken().await;
        assert!(delete[0].obstacle(&store, "ns").is_none());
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
