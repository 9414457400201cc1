//! Checks that a cache's clients were disturbed only by a fault that may disturb them.
//!
//! A [`Sign`] is something that a client notices, such as a failed read. An [`Upset`] is a fault
//! that explains some kinds of sign. A client may notice an upset late, so an upset explains signs
//! from its start until the next rest. A fault that is no upset, such as a reload that leaves the
//! cache unchanged, explains nothing.

use super::{Rule, Violation};

/// One step of a cache's recording, in the order of real time.
#[derive(Clone, Debug)]
pub enum CacheStep {
    Began(Upset),
    /// A sign, with the details for a failure's message.
    Saw(Sign, String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upset {
    /// The link to the cluster fails, or leads to an apiserver that lags, throttles or lacks the
    /// resource.
    Outage,
    /// The sidecar is killed.
    Kill,
    /// A new cache takes over, because the scope or the resource's version changes.
    Replacement,
    /// A reload removes the cache, and another reload restores it.
    Removal,
    /// The resource's CRD is deleted, and created again.
    CrdDeletion,
    /// Any upstream fault of a shared service, which may then be unable to review its callers.
    ReviewOutage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sign {
    /// A watcher that never stalls or leaves got RESET.
    Reset,
    /// The count of relists in the cache's status changed.
    Relist,
    /// A worker's stream ended with QUEUE_STOPPED.
    QueueStopped,
    /// A call on a sound link failed, or an answer left a namespace out.
    Unavailable,
    NotServed,
    NotCached,
    /// A call was refused, or a stream ended, with REVIEW_FAILED.
    ReviewFailed,
}

impl Upset {
    fn explains(self, sign: Sign) -> bool {
        match sign {
            Sign::ReviewFailed => self == Self::ReviewOutage,
            _ if self == Self::ReviewOutage => false,
            Sign::Reset | Sign::Relist => true,
            Sign::QueueStopped => !matches!(self, Self::Outage | Self::Kill),
            // A cache that starts from nothing may start on an apiserver that lacks the resource.
            Sign::Unavailable | Sign::NotServed => {
                matches!(self, Self::Kill | Self::Removal | Self::CrdDeletion)
            }
            Sign::NotCached => self == Self::Removal,
        }
    }
}

/// Checks all the steps between two rests.
pub fn check_signs(steps: &[CacheStep]) -> Result<(), Violation> {
    let mut upsets = Vec::new();
    for step in steps {
        match step {
            CacheStep::Began(upset) => upsets.push(*upset),
            CacheStep::Saw(sign, _) if upsets.iter().any(|upset| upset.explains(*sign)) => {}
            CacheStep::Saw(sign, detail) => {
                return Rule::Disturbed.broken(format!("{sign:?} after {upsets:?}: {detail}"));
            }
        }
    }
    Ok(())
}
