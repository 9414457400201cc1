//! The change log of a store: its latest changes, which all its watchers share.
//!
//! # Terms
//!
//! - An *entry* is one change to one object, with the versions before and after it.
//! - A *position* numbers an entry, counting from the first that the log ever had.
//! - A *cursor* is a watcher's position. It is all that the log knows of the watcher.
//! - The *budget* is how many bytes the log may keep alive beyond what the store itself holds.
//! - A cursor *holds* the log to ask that its unread entries be kept in spite of the budget.
//! - An entry is *hot* while it also has its object's JSON uncompressed. That saves each watcher
//!   that is keeping up from decompressing the object.
//!
//! # Invariants
//!
//! - Entries are added only at the end and dropped only at the start. So a watcher either finds
//!   every entry from its cursor on, or learns that it has fallen off the log.
//! - No writer ever waits for a watcher to read.
//! - After a trim the log is within its budget, with two exceptions. The newest entry stays,
//!   whatever its size. And for cursors that hold it, the log may pass its budget by twice the size
//!   of the store, however many they are.
//! - Only the newest entries are hot, and their text is at most [`HOT_BYTES`] in all.
//! - Nothing is recorded before the first cursor is made, so a store that no one watches has no
//!   log.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use crate::store::Object;

/// How much of the newest text stays uncompressed, for the watchers that are keeping up.
const HOT_BYTES: usize = 256 << 10;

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

    /// The bytes that only the log keeps alive. A new version does not count, because it is either
    /// in the store or the `old` of a later change.
    fn size(&self) -> usize {
        let objects = match self {
            Self::Added(_) => 0,
            Self::Deleted { old, last, .. } if !Arc::ptr_eq(old, last) => old.size() + last.size(),
            Self::Modified { old, .. } | Self::Deleted { old, .. } => old.size(),
        };
        // The deque may have room for twice its entries.
        objects + 2 * size_of::<LogEntry>()
    }
}

#[derive(Clone)]
pub struct LogEntry {
    pub change: Change,
    /// The JSON of the change's object, while the entry is hot.
    pub text: Option<Arc<str>>,
}

pub struct Log {
    entries: VecDeque<LogEntry>,
    /// The position of the first entry.
    start: u64,
    bytes: usize,
    pub(super) budget: usize,
    /// No entry before this position is hot.
    hot_start: u64,
    hot_bytes: usize,
    /// False until the first cursor is made. Before that, no one has a position to resume from.
    recording: bool,
    /// The watchers own their cursors, so a watcher that has gone leaves a dead reference.
    cursors: Vec<Weak<Cursor>>,
}

/// The position of the next entry that a watcher will read.
pub struct Cursor {
    position: AtomicU64,
    holding: AtomicBool,
}

impl Cursor {
    pub fn position(&self) -> u64 {
        self.position.load(Relaxed)
    }

    pub fn move_to(&self, position: u64) {
        self.position.store(position, Relaxed);
    }

    /// Starts or stops holding the log. A watcher holds it while its snapshot is being sent, and
    /// until it has caught up.
    ///
    /// A watcher that reads faster than the objects change falls behind by less than the size of
    /// its snapshot. So twice the size of the store is enough for it not to fall off the log.
    pub fn hold(&self, holding: bool) {
        self.holding.store(holding, Relaxed);
    }
}

impl Log {
    pub(super) fn new(budget: usize) -> Self {
        Self {
            entries: VecDeque::new(),
            start: 0,
            bytes: 0,
            budget,
            hot_start: 0,
            hot_bytes: 0,
            recording: false,
            cursors: Vec::new(),
        }
    }

    /// The position after the last entry.
    pub fn end(&self) -> u64 {
        self.start + self.entries.len() as u64
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The entries from `position` on. Returns `None` if some of them have been dropped, or if
    /// `position` is past the end.
    pub fn since(&self, position: u64) -> Option<impl Iterator<Item = &LogEntry>> {
        (self.start..=self.end())
            .contains(&position)
            .then(|| self.entries.range((position - self.start) as usize..))
    }

    pub fn watchers(&self) -> usize {
        self.cursors().count()
    }

    /// How many entries the slowest watcher is behind.
    pub fn lag(&self) -> u64 {
        self.cursors().map(|cursor| self.end().saturating_sub(cursor.position())).max().unwrap_or(0)
    }

    fn cursors(&self) -> impl Iterator<Item = Arc<Cursor>> {
        self.cursors.iter().filter_map(Weak::upgrade)
    }

    pub(super) fn cursor(&mut self) -> Arc<Cursor> {
        self.recording = true;
        let cursor = Arc::new(Cursor { position: self.end().into(), holding: false.into() });
        self.cursors.retain(|cursor| cursor.upgrade().is_some());
        self.cursors.push(Arc::downgrade(&cursor));
        cursor
    }

    /// Adds an entry. `text` is the JSON of the change's object, if the writer has it at hand.
    pub(super) fn push(&mut self, change: Change, text: Option<&Arc<str>>) {
        if !self.recording {
            return;
        }
        let is_watched = self.cursors().next().is_some();
        let text = text.filter(|text| is_watched && text.len() <= HOT_BYTES);
        let entry = LogEntry { change, text: text.cloned() };
        self.bytes += entry.change.size();
        self.hot_bytes += entry.text.as_ref().map_or(0, |text| text.len());
        self.entries.push_back(entry);
        while self.hot_bytes > HOT_BYTES {
            self.cool();
        }
    }

    /// Drops the text of the oldest entry that may be hot.
    fn cool(&mut self) {
        let text = self.entries[(self.hot_start - self.start) as usize].text.take();
        self.hot_bytes -= text.map_or(0, |text| text.len());
        self.hot_start += 1;
    }

    /// Drops the oldest entries until the log is within its budget, as far as holds allow.
    pub(super) fn trim(&mut self, store_bytes: usize) {
        if self.bytes <= self.budget {
            return;
        }
        // A cursor that has already fallen off the log holds nothing.
        let held_from = (self.cursors().filter(|cursor| cursor.holding.load(Relaxed)))
            .map(|cursor| cursor.position())
            .filter(|position| *position >= self.start)
            .min();
        while self.entries.len() > 1 {
            let oldest_is_held = held_from.is_some_and(|position| position <= self.start);
            let extra = if oldest_is_held { 2 * store_bytes } else { 0 };
            if self.bytes <= self.budget.saturating_add(extra) {
                break;
            }
            if self.hot_start == self.start {
                self.cool();
            }
            self.bytes -= self.entries.pop_front().map_or(0, |entry| entry.change.size());
            self.start += 1;
        }
    }
}
