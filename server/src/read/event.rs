//! What a change in the log is to one reader.

use informerd_syntax::path::Path;

use super::{DecodedObject, Filter, Projection, differs};
use crate::store::{Change, DeleteReason, LogEntry};

pub enum Event {
    Added(DecodedObject),
    Modified {
        old: DecodedObject,
        new: DecodedObject,
    },
    /// `old` is the version that the reader had.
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
    /// `None` if the reader does not care. `changed` is as in [`differs`].
    pub(super) fn of(
        LogEntry { change, text }: LogEntry,
        filter: &Filter,
        changed: &[Path],
    ) -> Option<Self> {
        let matching = |object: DecodedObject| Some(object).filter(|object| filter.matches(object));
        match change {
            Change::Added(new) => matching(DecodedObject::with_text(new, text)).map(Self::Added),
            Change::Deleted { old, last, reason } => {
                let (old, last) =
                    (matching(DecodedObject::new(old))?, DecodedObject::with_text(last, text));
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

    /// About the most bytes that it takes in a reply.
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
