//! Sums up an informer's connection and the state of its cache as one flag, and reports its changes.

use crate::{Change, callback::Callback};

#[derive(Debug, Default)]
pub(super) struct Staleness {
    pub(super) callback: Callback,
    has_synced: bool,
    /// The stream was lost, and no new one has caught up yet.
    disconnected: bool,
    cache_is_stale: bool,
    /// What the callback was last told.
    reported: bool,
}

impl Staleness {
    pub(super) fn observe(&mut self, change: &Change) {
        match change {
            Change::State(state) => self.cache_is_stale = state.stale,
            Change::Synced => {
                self.has_synced = true;
                self.disconnected = false;
            }
            _ => return,
        }
        self.report();
    }

    pub(super) fn disconnect(&mut self) {
        self.disconnected = true;
        self.report();
    }

    fn report(&mut self) {
        let stale = self.disconnected || self.cache_is_stale;
        if self.has_synced && stale != self.reported {
            self.reported = stale;
            self.callback.call(stale);
        }
    }
}
