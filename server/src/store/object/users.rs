//! Counts a part that objects share, such as a label set, once and in the right place.
//!
//! The part belongs to the store while a stored object uses it. When the last such object leaves,
//! the part belongs to the log entry that records that. No later entry can use the part unless it
//! has been in the store again, so dropping that entry frees it.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// An object enters the store, or leaves it.
#[derive(Clone, Copy)]
pub enum Move {
    In,
    Out,
}

/// How many stored objects use a part. It changes only under the store's write lock.
#[derive(Default)]
pub(super) struct Users(AtomicU32);

impl Users {
    /// Counts the move of one user. Returns whether the part moves with it.
    pub fn record(&self, direction: Move) -> bool {
        match direction {
            Move::In => self.0.fetch_add(1, Relaxed) == 0,
            Move::Out => self.0.fetch_sub(1, Relaxed) == 1,
        }
    }
}
