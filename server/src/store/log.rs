//! The change log: one ring for all watchers, bounded in bytes. A watcher is a position in it.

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
    Observed,
    Inferred,
    LeftSelector,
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
    /// The version that was stored before.
    pub fn before(&self) -> Option<&Arc<Object>> {
        match self {
            Self::Added(_) => None,
            Self::Modified { old, .. } | Self::Deleted { old, .. } => Some(old),
        }
    }

    /// The version that is stored afterwards.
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

    /// What only the log keeps alive. A new version is in the store, or is a later `old`.
    fn size(&self) -> usize {
        2 * size_of::<LogEntry>()
            + match self {
                Self::Added(_) => 0,
                Self::Deleted { old, last, .. } if !Arc::ptr_eq(old, last) => {
                    old.size() + last.size()
                }
                Self::Modified { old, .. } | Self::Deleted { old, .. } => old.size(),
            }
    }
}

#[derive(Clone)]
pub struct LogEntry {
    pub change: Change,
    /// The JSON of the change's object, while it is recent.
    pub text: Option<Arc<str>>,
}

pub struct Log {
    entries: VecDeque<LogEntry>,
    /// The position of the first entry.
    start: u64,
    bytes: usize,
    budget: usize,
    /// No entry before this position has text.
    hot_start: u64,
    hot_bytes: usize,
    /// Until the first reader there is no position that anyone could resume from.
    recording: bool,
    /// The watchers own their cursors, so a watcher that has gone leaves a dead reference.
    cursors: Vec<Weak<Cursor>>,
}

/// A watcher's position: that of the next entry it will read.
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

    /// Keeps the log from here on past its budget, or lets it go. A watcher holds it while
    /// a snapshot is sent, and until it has caught up.
    ///
    /// One that outpaces the changes falls behind by less than the snapshot's own size, so
    /// the log may grow by twice the store's and no more, however many hold it.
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

    /// The entries from `position` on, unless some are gone or it was never handed out.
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

    pub(super) fn push(&mut self, change: Change, text: Option<&Arc<str>>) {
        if !self.recording {
            return;
        }
        let text = text.filter(|text| text.len() <= HOT_BYTES && self.cursors().next().is_some());
        let entry = LogEntry { change, text: text.cloned() };
        self.bytes += entry.change.size();
        self.hot_bytes += entry.text.as_ref().map_or(0, |text| text.len());
        self.entries.push_back(entry);
        while self.hot_bytes > HOT_BYTES {
            self.cool();
        }
    }

    fn cool(&mut self) {
        let text = self.entries[(self.hot_start - self.start) as usize].text.take();
        self.hot_bytes -= text.map_or(0, |text| text.len());
        self.hot_start += 1;
    }

    /// Drops the oldest entries down to the budget. The newest stays, whatever its size.
    pub(super) fn trim(&mut self, store_bytes: usize) {
        if self.bytes <= self.budget {
            return;
        }
        let held = (self.cursors().filter(|cursor| cursor.holding.load(Relaxed)))
            .map(|cursor| cursor.position())
            .filter(|position| *position >= self.start)
            .min();
        while self.entries.len() > 1 {
            let extra = if held.is_some_and(|held| held <= self.start) { store_bytes } else { 0 };
            if self.bytes <= self.budget.saturating_add(2 * extra) {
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
