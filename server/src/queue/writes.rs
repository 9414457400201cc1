//! Keeps a reconcile from reading a cache that is older than what it already knows.
//!
//! A worker's read may go to any cache of a resource, so every one that is running must catch up.
//! One that starts later lists afresh, and one that the apiserver refuses answers no read.

use std::{sync::Arc, time::Duration};

use tokio::{
    task::yield_now,
    time::{Instant, timeout, timeout_at},
};

use crate::{
    cache::{Cache, Cause, Feed},
    query::{Barrier, Event},
    registry::{Entry, Registry},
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

/// Writes, each with a cache that is to hold it.
pub struct Awaited(Vec<(Arc<Entry>, String, Barrier)>);

impl Awaited {
    pub fn new(registry: &Registry, writes: Vec<Write>) -> Self {
        let mut awaited = Vec::new();
        for Write { resource, namespace, barrier } in writes {
            // What discovery has not found has no cache.
            let Some(named) = registry.known(&resource) else { continue };
            let namespace = if named.resource.namespaced { namespace } else { String::new() };
            let entries = registry.entries_of(&named.resource).into_iter();
            awaited.extend(entries.map(|entry| (entry, namespace.clone(), barrier.clone())));
        }
        Self(awaited)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fails with a cache that was live, and still never got there.
    pub async fn wait(self) -> Result<(), Arc<Entry>> {
        let (mut deadline, mut result) = (Instant::now() + WRITE_TIMEOUT, Ok(()));
        for (entry, namespace, barrier) in self.0 {
            if !reach(&entry.cache, &namespace, barrier, &mut deadline).await {
                result = Err(entry);
            }
            yield_now().await;
        }
        result
    }
}

/// Waits until no read of `cache` can miss the write. An outage moves `deadline` past its end.
async fn reach(cache: &Cache, namespace: &str, mut write: Barrier, deadline: &mut Instant) -> bool {
    let (mut changed, mut was_stale) = (cache.subscribe(), false);
    while !write.is_passed(cache, namespace) && !is_unreadable(cache, namespace) {
        let stale = is_stale(cache, namespace);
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
pub async fn let_other_caches_catch_up(registry: &Registry, own: &Arc<Entry>, events: &[Event]) {
    let mut others = registry.entries_of(&own.resource);
    others.retain(|entry| !Arc::ptr_eq(entry, own) && !entry.scope.has_selectors());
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
        for entry in others {
            let mut changed = entry.cache.subscribe();
            for (namespace, barrier) in &mut barriers {
                while !barrier.is_passed(&entry.cache, namespace)
                    && !is_stale(&entry.cache, namespace)
                {
                    changed.changed().await.ok();
                }
            }
        }
    };
    timeout(CHANGE_TIMEOUT, wait).await.ok();
}

fn is_stale(cache: &Cache, namespace: &str) -> bool {
    cache.read().state(namespace).trouble.is_some()
}

/// Whether reads of the namespace fail, and will until a list or a watch that is yet to begin.
fn is_unreadable(cache: &Cache, namespace: &str) -> bool {
    let fails = |feed: &Feed| {
        let trouble = feed.trouble.as_ref();
        trouble.is_some_and(|t| t.is_refusal() || !feed.is_synced() && t.cause != Cause::Syncing)
    };
    cache.read().feeds(namespace).all(|(_, feed)| fails(feed))
}

#[cfg(test)]
mod tests {
    use tokio::{task::JoinHandle, time::sleep};

    use super::*;
    use crate::{
        cache::{Shape, Trouble, Writer},
        version::ResourceVersion,
    };

    /// A cache that has not synced, and a wait for its version 10.
    fn waiting() -> (Writer, JoinHandle<bool>) {
        let cache = Cache::new(Shape::default(), 1);
        let writer = cache.writer("");
        let wait = tokio::spawn(async move {
            let write = Barrier::parse("10", "").unwrap().unwrap();
            reach(&cache, "ns", write, &mut (Instant::now() + WRITE_TIMEOUT)).await
        });
        (writer, wait)
    }

    fn fail(writer: &Writer, cause: Cause) {
        writer.set_trouble(Trouble::new(cause, "down"), Instant::now());
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_is_awaited_through_a_first_sync_until_a_bookmark_shows_it() {
        let (writer, wait) = waiting();
        sleep(3 * WRITE_TIMEOUT).await;
        writer.replace(Vec::new(), ResourceVersion::new("9"));
        sleep(WRITE_TIMEOUT / 2).await;
        assert!(!wait.is_finished());
        writer.bookmark(ResourceVersion::new("10"));
        assert!(wait.await.unwrap());
    }

    #[tokio::test(start_paused = true)]
    async fn a_version_is_given_up_on_only_after_five_minutes_in_touch() {
        let (writer, wait) = waiting();
        writer.replace(Vec::new(), ResourceVersion::new("9"));
        fail(&writer, Cause::Unreachable);
        sleep(7 * WRITE_TIMEOUT / 2).await;
        writer.set_live();
        let healed = Instant::now();
        assert!(!wait.await.unwrap());
        assert_eq!(healed.elapsed(), WRITE_TIMEOUT);
    }

    #[tokio::test(start_paused = true)]
    async fn a_cache_that_the_apiserver_refuses_holds_nothing_back() {
        let (writer, wait) = waiting();
        writer.replace(Vec::new(), ResourceVersion::new("9"));
        fail(&writer, Cause::Forbidden);
        assert!(timeout(WRITE_TIMEOUT / 2, wait).await.unwrap().unwrap());
    }
}
