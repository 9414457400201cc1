//! Turns a change in the log into the event, if any, that it is for one reader.

use std::sync::Arc;

use informerd_expression::Failure;

use super::{Changed, DecodedObject, Filter, Fingerprint, Projection};
use crate::store::{Change, DeleteReason};

/// Which changes a reader gets. Readers with equal sieves share the verdicts that read a body.
pub(super) struct Sieve {
    pub filter: Arc<Filter>,
    changed: Changed,
    filter_fingerprint: Fingerprint,
    changed_fingerprint: Fingerprint,
}

pub enum Event {
    Added(DecodedObject),
    Modified {
        old: DecodedObject,
        new: DecodedObject,
    },
    /// `old` is the version that the reader had, and `last` is the last version that is known.
    Deleted {
        old: DecodedObject,
        last: DecodedObject,
        reason: DeleteReason,
    },
    Resync(DecodedObject),
    Synced,
    Reset,
}

impl Sieve {
    pub fn new(filter: Arc<Filter>, changed: Changed) -> Self {
        Self {
            filter_fingerprint: Fingerprint::of(format!("{filter:?}")),
            changed_fingerprint: Fingerprint::of(("changed", &changed)),
            filter,
            changed,
        }
    }

    /// About how many bytes [`Self::event`] reads. It may read both versions.
    pub fn cost(&self, change: &Change) -> usize {
        let object = change.object();
        2 * (self.filter.cost(object) + self.changed.passes() * object.json_len())
    }

    /// Returns `None` if the filter hides the change, or if it is an update that does not count
    /// as a change.
    pub fn event(&self, change: Change) -> Option<Event> {
        let decoded = DecodedObject::of_change;
        // A failure on the old version was counted when that was new.
        let matching = |old| Some(decoded(old)).filter(|old| self.test(old) == Ok(true));
        match change {
            Change::Added(new) => {
                Some(decoded(new)).filter(|new| self.matches(new)).map(Event::Added)
            }
            Change::Deleted { old, last, reason } => {
                Some(Event::Deleted { old: matching(old)?, last: decoded(last), reason })
            }
            Change::Modified { old, new } => {
                let new = decoded(new);
                match (matching(old), self.matches(&new)) {
                    (None, matches) => matches.then_some(Event::Added(new)),
                    (Some(old), false) => {
                        Some(Event::Deleted { old, last: new, reason: DeleteReason::LeftSelector })
                    }
                    (Some(old), true) => {
                        self.differs(&old, &new).then_some(Event::Modified { old, new })
                    }
                }
            }
        }
    }

    fn matches(&self, object: &DecodedObject) -> bool {
        self.filter.recorded(object, self.test(object)).unwrap_or(false)
    }

    fn test(&self, object: &DecodedObject) -> Result<bool, Failure> {
        let test = || self.filter.test(object);
        if self.filter.passes() > 0 { object.shared(self.filter_fingerprint, test) } else { test() }
    }

    /// A version has one version before it, so `new` can keep the verdict for the pair.
    fn differs(&self, old: &DecodedObject, new: &DecodedObject) -> bool {
        if self.changed.passes() == 0 {
            return true;
        }
        let verdict = new.shared(self.changed_fingerprint, || self.changed.test(old, new));
        self.filter.recorded(new, verdict).unwrap_or(true)
    }
}

impl Event {
    /// Roughly the bytes that the event takes in a reply.
    pub(super) fn weight(&self, projection: &Projection, with_old: bool) -> usize {
        match self {
            Self::Added(object) | Self::Resync(object) => projection.weight(object),
            Self::Modified { old, new } | Self::Deleted { old, last: new, .. } => {
                projection.weight(new) + if with_old { projection.weight(old) } else { 0 }
            }
            Self::Synced | Self::Reset => 0,
        }
    }
}
