//! What a watcher records, and the event that it should get for each write.

use super::{Object, Write};

/// What a watch asked for.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub namespace: Option<String>,
    pub color: Option<String>,
    /// Whether the watch sets `changed`, to the path of [`Object::value`].
    pub changed: bool,
    pub with_old: bool,
}

/// One step of a watcher's recording.
#[derive(Clone, Debug)]
pub enum WatchStep {
    /// The watcher starts afresh, as a new reader.
    Joined(Filter),
    /// A watcher that moves between replicas is about to call one.
    Visited(Visit),
    /// The watcher opens a stream: it resumes with a token, or else gets a snapshot.
    Opened {
        resumed: bool,
    },
    Event(Event),
    Synced,
    Reset,
    /// The `state.resource_version` of a message, after its events.
    Version(u64),
    /// An error that no fault explains.
    Refused(String),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Visit {
    pub replica: usize,
    /// Whether the call is a List, whose token the next watch brings.
    pub is_list: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub change: Change,
    pub object: Object,
    pub old: Option<Object>,
}

/// An event's type, with the reason of a delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Added,
    Modified,
    Deleted,
    Inferred,
    LeftSelector,
}

impl Filter {
    pub(super) fn matches(&self, object: &Object) -> bool {
        self.namespace.as_deref().is_none_or(|wanted| object.namespace() == wanted)
            && self.color.as_ref().is_none_or(|wanted| object.color == *wanted)
    }

    /// Whether this watch can't tell the two versions apart.
    pub(super) fn same(&self, a: &Object, b: &Object) -> bool {
        if self.changed { a.uid == b.uid && a.value == b.value } else { a == b }
    }

    /// The event that this watch should get for `write`, if any.
    pub(super) fn event(&self, write: &Write) -> Option<Event> {
        let held = write.old.as_ref().filter(|old| self.matches(old));
        let (change, old) = match held {
            None if write.deleted || !self.matches(&write.object) => return None,
            None => (Change::Added, None),
            Some(_) if write.deleted => (Change::Deleted, None),
            Some(_) if !self.matches(&write.object) => (Change::LeftSelector, held),
            Some(old) if self.same(old, &write.object) => return None,
            Some(_) => (Change::Modified, held),
        };
        let old = old.filter(|_| self.with_old).cloned();
        Some(Event { change, object: write.object.clone(), old })
    }
}
