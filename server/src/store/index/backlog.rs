//! Keeps a caller's heavy index from delaying a cache's changes, or from filling the memory.
//!
//! An index that a caller pays for is *heavy* once it has proved slow or large, and stays so. The
//! writers then only note in its *backlog* which keys have changed. A task of its own works off the
//! backlog, within the caller's shares of time and memory. The objects of the backlog are
//! *unindexed*: a lookup has to test them itself, so its answer is as exact as ever.
//!
//! An index that is not heavy stays with the writers whatever its caller has left. So no caller can
//! spoil a common index, such as `owner`, by being the first to ask for it.

use std::{
    mem,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::sleep};

use super::{Edits, Index, Step, Table};
use crate::{
    model::{Key, Pace, block_in_place_if_large},
    quota::paced,
    store::{Object, Store},
};

/// The time that an index may take for each object, on average.
const TIME_ALLOWED: Duration = Duration::from_micros(50);
/// By how much it may get ahead of that, so that a few large objects do not make it heavy.
const TIME_TOLERATED: Duration = Duration::from_millis(20);
/// Likewise for memory. An index of UIDs takes about half of this for each object.
const BYTES_ALLOWED: usize = 256;
const BYTES_TOLERATED: usize = 1 << 20;
/// How often a backlog that waits for memory is looked at.
const MEMORY_PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Weight {
    excess_time: Mutex<Duration>,
    is_heavy: AtomicBool,
    pub has_backlog: Notify,
}

impl Weight {
    pub fn is_heavy(&self) -> bool {
        self.is_heavy.load(Relaxed)
    }

    /// Records the time that one object took.
    pub fn add_time(&self, time: Duration) {
        let mut excess = self.excess_time.lock();
        *excess = (*excess + time).saturating_sub(TIME_ALLOWED);
        self.is_heavy.fetch_or(*excess > TIME_TOLERATED, Relaxed);
    }

    /// Records the size of the index, and of its cache.
    pub fn set_size(&self, bytes: usize, objects: usize) {
        self.is_heavy.fetch_or(bytes > BYTES_TOLERATED + objects * BYTES_ALLOWED, Relaxed);
    }
}

/// Works off the backlog in rounds, until the store is dropped. The index counts as built after the
/// first round.
pub(super) async fn work_off(store: Weak<Store>, index: &Index) {
    let mut is_logged = false;
    loop {
        let payer = index.payer();
        if index.weight.is_heavy() && !mem::replace(&mut is_logged, true) {
            tracing::info!(
                index = ?index.by.to_string(),
                caller = ?payer.as_ref().map_or("", |payer| &payer.username),
                "an index is heavy, and is now kept up within its caller's shares"
            );
        }
        paced(payer.as_ref(), round(&store, index)).await;
        index.built.set(()).ok();
        let lacks_memory = payer.is_some_and(|payer| !payer.has_memory());
        if lacks_memory && index.weight.is_heavy() {
            sleep(MEMORY_PERIOD).await;
        } else {
            index.weight.has_backlog.notified().await;
        }
    }
}

/// Goes through the keys that are in the backlog now. Returns `None` if the index has gone.
async fn round(store: &Weak<Store>, index: &Index) -> Option<()> {
    let keys: Vec<_> = store.upgrade()?.read().table(&index.by)?.backlog.keys().cloned().collect();
    let mut pace = Pace::default();
    for key in keys {
        store.upgrade()?.catch_up(index, &key)?;
        pace.keep().await;
    }
    Some(())
}

impl Store {
    /// Removes the pairs of a key's outdated version. If the payer has the memory, it also inserts
    /// those of the stored version, and the key leaves the backlog.
    fn catch_up(&self, index: &Index, key: &Key) -> Option<()> {
        let contents = self.read();
        let outdated = contents.table(&index.by)?.backlog.get(key)?.clone();
        let stored = contents.get(key).cloned();
        drop(contents);
        let has_memory = index.payer().is_none_or(|payer| payer.has_memory());
        if !has_memory && outdated.is_none() && stored.is_some() {
            return Some(());
        }
        let values = |object: &Option<Arc<Object>>, is_new| {
            let Some(object) = object else { return Vec::new() };
            block_in_place_if_large(object.json_len(), || index.values_of_stored(object, is_new))
        };
        let mut edits = Edits::default();
        edits.push(Step::Remove, key, &values(&outdated, false));
        let new = stored.filter(|_| has_memory);
        let new_values = values(&new, true);

        let contents = &mut *self.contents.write();
        let is_current = contents.get(key).map(Arc::as_ptr) == new.as_ref().map(Arc::as_ptr);
        let table = contents.indexes.iter_mut().find(|table| table.is_of(index))?;
        table.backlog.remove(key);
        if is_current {
            edits.push(Step::Insert, key, &new_values);
        } else {
            table.defer(key, None);
        }
        table.apply(&edits, contents.objects.len());
        Some(())
    }
}

impl Table {
    /// Puts `key` in the backlog, unless it is there. `indexed` is the version whose pairs the table
    /// may have.
    pub(super) fn defer(&mut self, key: &Key, indexed: Option<&Arc<Object>>) {
        self.backlog.entry(key.clone()).or_insert_with(|| indexed.cloned());
        self.index.weight.has_backlog.notify_one();
    }
}
