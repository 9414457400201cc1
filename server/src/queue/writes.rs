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
    cache::{Cause, Feed},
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

    /// Waits out any outage. Fails with a cache that was live, and still never got there.
    pub async fn wait(self) -> Result<(), Arc<Entry>> {
        let (mut deadline, mut result) = (Instant::now() + WRITE_TIMEOUT, Ok(()));
        for (entry, namespace, mut barrier) in self.0 {
            let mut changed = entry.cache.subscribe();
            let mut was_stale = false;
            while !barrier.is_passed(&entry.cache, &namespace) && !is_unreadable(&entry, &namespace)
            {
                let stale = is_stale(&entry, &namespace);
                if stale || was_stale {
                    deadline = Instant::now() + WRITE_TIMEOUT;
                } else if Instant::now() >= deadline {
                    result = Err(entry);
                    break;
                }
                was_stale = stale;
                timeout_at(deadline, changed.changed()).await.ok();
            }
            yield_now().await;
        }
        result
    }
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
                while !barrier.is_passed(&entry.cache, namespace) && !is_stale(&entry, namespace) {
                    changed.changed().await.ok();
                }
            }
        }
    };
    timeout(CHANGE_TIMEOUT, wait).await.ok();
}

fn is_stale(entry: &Entry, namespace: &str) -> bool {
    entry.cache.read().state(namespace).trouble.is_some()
}

/// Whether reads of the namespace fail, and will until a list or a watch that is yet to begin.
fn is_unreadable(entry: &Entry, namespace: &str) -> bool {
    let fails = |feed: &Feed| {
        let trouble = feed.trouble.as_ref();
        trouble.is_some_and(|t| t.is_refusal() || !feed.is_synced() && t.cause != Cause::Syncing)
    };
    entry.cache.read().feeds(namespace).all(|(_, feed)| fails(feed))
}
