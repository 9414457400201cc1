//! What a change in the log is to one reader.

use super::{Filter, Projection, Shown, differs};
use crate::{
    cache::{Change, DeleteReason, Entry},
    path::Path,
};

pub enum Event {
    Added(Shown),
    Modified {
        old: Shown,
        new: Shown,
    },
    /// `old` is the version that the reader had.
    Deleted {
        old: Shown,
        last: Shown,
        reason: DeleteReason,
    },
    Resync(Shown),
    Synced,
    Reset,
}

impl Event {
    /// `None` if the reader does not care. `changed` is as in [`differs`].
    pub(super) fn of(
        Entry { change, text }: Entry,
        filter: &Filter,
        changed: &[Path],
    ) -> Option<Self> {
        let matching = |object: Shown| Some(object).filter(|object| filter.matches(object));
        match change {
            Change::Added(new) => matching(Shown::with_text(new, text)).map(Self::Added),
            Change::Deleted { old, last, reason } => {
                let (old, last) = (matching(Shown::new(old))?, Shown::with_text(last, text));
                Some(Self::Deleted { old, last, reason })
            }
            Change::Modified { old, new } => {
                let new = Shown::with_text(new, text);
                match (matching(Shown::new(old)), filter.matches(&new)) {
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
