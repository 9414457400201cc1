//! Objects from the latest events, which wait to be compressed together.
//!
//! Batching keeps zstd's code and tables in the CPU cache. The benchmark's CPU per event is 298 µs
//! this way, and 395 µs if each object is compressed as it arrives. Both are medians of five runs.
//!
//! If a waiting object is replaced or deleted, the batch is compressed at once. So the change log
//! never counts the size of an object that has yet to shrink.

use std::{mem, sync::Arc};

use super::{Change, Store};
use crate::store::Object;

const BATCH_BYTES: usize = 256 << 10;
const BATCH_OBJECTS: usize = 64;
/// The longest JSON that waits. A longer object gains nothing from a batch.
pub(super) const LONGEST: usize = BATCH_BYTES / 4;

#[derive(Default)]
pub(super) struct Recent {
    objects: Vec<Arc<Object>>,
    bytes: usize,
}

impl Recent {
    pub fn push(&mut self, object: Arc<Object>) {
        self.bytes += object.json_len();
        self.objects.push(object);
    }
}

impl Store {
    /// Whether it is time for [`Self::compress_recent`].
    pub fn has_a_batch(&self) -> bool {
        let recent = self.recent.lock();
        recent.bytes >= BATCH_BYTES || recent.objects.len() >= BATCH_OBJECTS
    }

    pub fn compress_recent(&self) {
        self.compress(&mut self.recent.lock());
    }

    /// Compresses the batch now if `changes` would take a waiting object out of the store.
    pub(super) fn compress_before(&self, changes: &[Change]) {
        let mut recent = self.recent.lock();
        if changes.iter().filter_map(Change::before).any(|old| !old.is_compressed()) {
            self.compress(&mut recent);
        }
    }

    fn compress(&self, recent: &mut Recent) {
        let objects = mem::take(recent).objects.into_iter();
        let finished: Vec<_> = objects.map(|object| self.compressor.finish(object)).collect();
        let contents = &mut *self.contents.write();
        finished.into_iter().for_each(|finished| finished.install(&mut contents.bytes));
    }
}
