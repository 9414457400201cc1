//! Checks what clients saw against what writers did, with no I/O and no clock.
//!
//! [`Truth`] is built from the apiserver's own answers, so it does not depend on a sidecar.
//! [`Streams`] checks one watcher's recording against it, and [`Work`] one queue's.
//! [`Reflector`] checks a client of the Kubernetes API, and [`Snapshot`] a list with a version.
//! [`check_signs`] checks that a fault explains each disturbance that a client noticed.
//!
//! They are fed only *at rest*: when writing has stopped and every write has been acknowledged.
//! Once every recording has passed, the writes can be forgotten, so a long run needs no more memory
//! than a short one.
//!
//! [`Leadership`] checks a controller with `owns`, `wrote` and a Lease. Its recording has the
//! writes in it, so it needs no [`Truth`].

mod leadership;
mod moves;
mod recording;
mod reflector;
mod signs;
mod snapshot;
mod stream;
mod streams;
#[cfg(test)]
mod tests;
mod truth;
mod work;

use std::fmt;

pub use leadership::{Exercised, LeaderStep, Leadership};
pub use moves::{MoveCounts, Moves};
pub use recording::{Change, Event, Filter, Visit, WatchStep};
pub use reflector::{HttpCounts, HttpStep, Reflector};
pub use signs::{CacheStep, Sign, Upset, check_signs};
pub use snapshot::Snapshot;
use stream::Stream;
pub use streams::Streams;
pub use truth::{Gap, Object, Truth, Write};
pub use work::{QueueStep, Work};

/// A broken guarantee.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub rule: Rule,
    pub detail: String,
}

/// The ways in which a history can be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// A change never came, or `state` or a bookmark reported its version before its event came.
    Lost,
    /// A change came twice, or after a later one of its key.
    Repeated,
    /// A change came after a later one.
    Reordered,
    /// An object, or a delete, that the apiserver never had.
    Invented,
    /// The right object, with the wrong type or delete reason.
    WrongType,
    /// The old object is not the one that the change replaced.
    WrongOld,
    /// The watch's selectors or `changed` should have kept the event out.
    Unfiltered,
    /// A snapshot matches no state that the cluster was in, or only one older than the watcher
    /// knew. Or a list is not the state at its own version.
    TornSnapshot,
    /// SYNCED or the end of initial events is missing or out of place, a valid call was refused, or
    /// a cache sent an ERROR other than 410.
    Protocol,
    /// At rest, a list differs from what was written.
    Diverged,
    /// A key was with two workers at once.
    SharedKey,
    /// An item is older than an earlier item of its key, or a bookmark than its client's version.
    WentBack,
    /// No successful reconcile saw a key's last change, or no reconcile saw that of its child.
    Unreconciled,
    /// A new worker process never got a key.
    Unseen,
    /// A reconcile read a cache that lacked the write which its key's last item had reported. Or a
    /// list is older than its request allowed.
    StaleRead,
    /// A sidecar led while another did, or handed out an item while it did not lead.
    OutOfTerm,
    /// A read failed, or a watch or a queue started again, with no fault that may cause it.
    Disturbed,
}

impl Rule {
    fn broken<T>(self, detail: impl fmt::Display) -> Result<T, Violation> {
        Err(Violation { rule: self, detail: detail.to_string() })
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.rule, self.detail)
    }
}

impl std::error::Error for Violation {}
