//! What enqueued a key. An item carries its first few triggers, to explain why it came.

use super::schedule::Priority;
use crate::model::Key;

pub const MAX_TRIGGERS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// `source` is the source's place among the definition's sources.
    Change {
        kind: ChangeKind,
        source: usize,
        object: Key,
    },
    /// The queue, a worker's process or a leader is new.
    Start,
    Resync,
    Retry,
    Requeue,
    Enqueue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

impl Trigger {
    /// Its name in the API and in the log.
    pub fn cause(&self) -> &'static str {
        match self {
            Self::Change { kind: ChangeKind::Added, .. } => "ADDED",
            Self::Change { kind: ChangeKind::Modified, .. } => "MODIFIED",
            Self::Change { kind: ChangeKind::Deleted, .. } => "DELETED",
            Self::Start => "START",
            Self::Resync => "RESYNC",
            Self::Retry => "RETRY",
            Self::Requeue => "REQUEUE",
            Self::Enqueue => "ENQUEUE",
        }
    }

    pub(super) fn priority(&self) -> Priority {
        match self {
            Self::Change { .. } | Self::Enqueue => Priority::Live,
            _ => Priority::Background,
        }
    }
}

/// The first distinct triggers of a key, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Triggers {
    pub first: Vec<Trigger>,
    pub more: bool,
}

impl Triggers {
    pub fn push(&mut self, trigger: Trigger) {
        if self.first.contains(&trigger) {
            return;
        }
        self.more |= self.first.len() == MAX_TRIGGERS;
        if self.first.len() < MAX_TRIGGERS {
            // Most keys have one trigger, and `push` alone would make room for four.
            self.first.reserve_exact(1);
            self.first.push(trigger);
        }
    }

    /// Puts the triggers of an item that did not succeed before those that have come since.
    pub fn prepend(&mut self, mut earlier: Self) {
        self.first.drain(..).for_each(|trigger| earlier.push(trigger));
        earlier.more |= self.more;
        *self = earlier;
    }
}
