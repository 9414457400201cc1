//! Counts how a roaming watcher's tokens fared away from the call that gave them.
//!
//! RESET is always a right answer to a token. These counts show that it was not the only answer.

use super::{Visit, WatchStep};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MoveCounts {
    /// Resumes on another replica that replayed at least one event, and had no RESET.
    pub exact: usize,
    /// Resumes on another replica that got RESET.
    pub reset: usize,
    /// Resumes from a List's token, on either replica, that had no RESET.
    pub from_lists: usize,
}

/// Follows one watcher's recording.
#[derive(Debug, Default)]
pub struct Moves {
    visit: Visit,
    /// The visit of the last SYNCED.
    synced: Visit,
    /// How many events the present resume has replayed. It is `None` outside a replay.
    replayed: Option<usize>,
}

impl Moves {
    pub fn feed(&mut self, steps: &[WatchStep], counts: &mut MoveCounts) {
        for step in steps {
            let has_moved = self.visit.replica != self.synced.replica;
            match step {
                WatchStep::Visited(visit) => self.visit = *visit,
                WatchStep::Opened { resumed } => self.replayed = resumed.then_some(0),
                WatchStep::Event(_) => self.replayed = self.replayed.map(|count| count + 1),
                WatchStep::Reset => {
                    let was_replaying = self.replayed.take().is_some();
                    counts.reset += usize::from(was_replaying && has_moved);
                }
                WatchStep::Synced => {
                    if let Some(replayed) = self.replayed.take() {
                        counts.exact += usize::from(has_moved && replayed > 0);
                        counts.from_lists += usize::from(self.synced.is_list);
                    }
                    self.synced = self.visit;
                }
                _ => {}
            }
        }
    }
}
