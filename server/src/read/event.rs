//! Turns a change in the log into the event, if any, that it is for one reader.

use informerd_syntax::path::Path;

use super::{DecodedObject, Filter, Projection, differs};
use crate::store::{Change, DeleteReason, LogEntry};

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

impl Event {
    /// Returns `None` if the filter hides the change, or if it is an update that leaves the paths
    /// in `changed` as they were.
    pub(super) fn of(
        LogEntry { change, text }: LogEntry,
        filter: &Filter,
        changed: &[Path],
    ) -> Option<Self> {
        let matching = |object: DecodedObject| Some(object).filter(|object| filter.matches(object));
        match change {
            Change::Added(new) => matching(DecodedObject::with_text(new, text)).map(Self::Added),
            Change::Deleted { old, last, reason } => {
                let old = matching(DecodedObject::new(old))?;
                let last = DecodedObject::with_text(last, text);
                Some(Self::Deleted { old, last, reason })
            }
            Change::Modified { old, new } => {
                let new = DecodedObject::with_text(new, text);
                match (matching(DecodedObject::new(old)), filter.matches(&new)) {
                    (None, matches) => matches.then_some(Self::Added(new)),
                    (Some(old), false) => {
                        Some(Self::Deleted { old, last: new, reason: DeleteReason::LeftSelector })
                    }
                    (Some(old), true) => {
                        differs(changed, &old, &new).then_some(Self::Modified { old, new })
                    }
                }
            }
        }
    }

    /// Roughly the most bytes that the event can take in a reply.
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
