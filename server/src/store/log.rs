//! The change log of a store: its latest changes, which all its watchers share.
//!
//! # Terms
//!
//! - An *entry* is one change to one object, with the versions before and after it.
//! - A *position* numbers an entry, counting from the first that the log ever had.
//! - A [*cursor*](cursor) is a watcher's position. It is all that the log knows of the watcher.
//! - The log's *size* is the memory that it keeps alive beyond what the store itself holds.
//! - Its *share* is its part of the [budget] that all logs have together.
//! - A cursor *holds* the log to ask that its unread entries be kept in spite of the budget.
//!
//! # Invariants
//!
//! - Entries are added only at the end and dropped only at the start. So a watcher either finds
//!   every entry from its cursor on, or learns that it has fallen off the log.
//! - No writer ever waits for a watcher to read.
//! - After a trim the log is within its share, with two exceptions. The newest entry stays,
//!   whatever its size. And for cursors that hold it, the log may pass its share by twice the size
//!   of the store, however many they are.
//! - The first lists are not recorded unless someone is already watching. Every change after them
//!   is, because a watcher may come from another replica to resume.

mod budget;
mod cursor;

use std::{collections::VecDeque, sync::Arc};

pub use budget::LogBudget;
pub(super) use cursor::Addresses;
use cursor::Cursors;
pub use cursor::{Cursor, Route, Term};
use informerd_syntax::version;

use crate::store::Object;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeleteReason {
    /// The apiserver sent the deletion.
    Observed,
    /// The deletion was missed, and a later list or event shows that the object is gone.
    Inferred,
    /// The object still exists, but no longer matches one reader's selectors.
    LeftSelector,
    /// The object is no longer within the cache's selectors or namespaces. It may still exist.
    LeftScope,
}

#[derive(Clone, Debug)]
pub enum Change {
    Added(Arc<Object>),
    Modified {
        old: Arc<Object>,
        new: Arc<Object>,
    },
    /// `last` is the final state where the apiserver gave one, and else `old` again.
    Deleted {
        old: Arc<Object>,
        last: Arc<Object>,
        reason: DeleteReason,
    },
}

impl Change {
    /// The version that was stored before the change.
    pub fn before(&self) -> Option<&Arc<Object>> {
        match self {
            Self::Added(_) => None,
            Self::Modified { old, .. } | Self::Deleted { old, .. } => Some(old),
        }
    }

    /// The version that is stored after the change.
    pub fn after(&self) -> Option<&Arc<Object>> {
        match self {
            Self::Added(new) | Self::Modified { new, .. } => Some(new),
            Self::Deleted { .. } => None,
        }
    }

    /// The version that an event shows.
    pub fn object(&self) -> &Arc<Object> {
        match self {
            Self::Added(new) | Self::Modified { new, .. } | Self::Deleted { last: new, .. } => new,
        }
    }
}

struct Entry {
    change: Change,
    /// The memory that dropping the entry frees.
    bytes: usize,
}

pub struct Log {
    entries: VecDeque<Entry>,
    /// The position of the first entry.
    start: u64,
    bytes: usize,
    budget: Arc<LogBudget>,
    /// The highest version among the entries that were dropped.
    newest_dropped: u64,
    /// Until this is set, entries are dropped as they come.
    recording: bool,
    pub(super) cursors: Cursors,
}

impl Log {
    pub(super) fn new(budget: Arc<LogBudget>) -> Self {
        Self {
            entries: VecDeque::new(),
            start: 0,
            bytes: 0,
            budget,
            newest_dropped: 0,
            recording: false,
            cursors: Cursors::default(),
        }
    }

    pub(super) fn start_recording(&mut self) {
        self.recording = true;
    }

    pub(super) fn start(&self) -> u64 {
        self.start
    }

    pub(super) fn newest_dropped(&self) -> u64 {
        self.newest_dropped
    }

    /// The position after the last entry.
    pub fn end(&self) -> u64 {
        self.start + self.entries.len() as u64
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The changes from `position` on. Returns `None` if some of them have been dropped, or if
    /// `position` is past the end.
    pub fn since(&self, position: u64) -> Option<impl DoubleEndedIterator<Item = &Change>> {
        let entries = || self.entries.range((position - self.start) as usize..);
        (self.start..=self.end()).contains(&position).then(|| entries().map(|entry| &entry.change))
    }

    pub fn watchers(&self) -> usize {
        self.cursors.count()
    }

    /// How many entries the slowest watcher is behind.
    pub fn lag(&self) -> u64 {
        self.cursors.behind().map(|(position, _)| self.end() - position).max().unwrap_or(0)
    }

    /// Adds an entry. `bytes` is the memory that left the store with the change.
    pub(super) fn push(&mut self, change: Change, bytes: usize) {
        if self.recording {
            // The deque may have room for twice its entries.
            let bytes = bytes + 2 * size_of::<Entry>();
            self.bytes += bytes;
            self.budget.charge(bytes);
            self.entries.push_back(Entry { change, bytes });
        } else {
            self.pass(&change);
        }
    }

    /// Moves the start of the log past `change`.
    fn pass(&mut self, change: &Change) {
        self.start += 1;
        let version = version::number(change.object().version());
        self.newest_dropped = self.newest_dropped.max(version.unwrap_or(0));
    }

    /// Drops the oldest entries until the log is within `share`, as far as holds allow.
    fn trim(&mut self, share: usize, store_bytes: usize) {
        // A cursor that has already fallen off the log holds nothing.
        let holds = |&(position, holding): &(u64, bool)| holding && position >= self.start;
        let held_from = self.cursors.behind().filter(holds).map(|(position, _)| position).min();
        while self.entries.len() > 1 {
            let oldest_is_held = held_from.is_some_and(|position| position <= self.start);
            let extra = if oldest_is_held { 2 * store_bytes } else { 0 };
            if self.bytes <= share.saturating_add(extra) {
                break;
            }
            let Some(Entry { change, bytes }) = self.entries.pop_front() else { break };
            self.bytes -= bytes;
            self.budget.refund(bytes);
            self.pass(&change);
        }
        if self.entries.capacity() > 4 * self.entries.len() {
            self.entries.shrink_to(2 * self.entries.len());
        }
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.budget.refund(self.bytes);
    }
}
