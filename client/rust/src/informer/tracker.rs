//! Turns the batches of a reconnecting watch into changes, with no I/O.
//!
//! `known` holds the objects that the caller will know of once `changes` is drained, and those that
//! it chose to skip. A snapshot is compared with it as it arrives, but only a complete one proves
//! that an object is gone.

use std::collections::{BTreeMap, VecDeque};

use informerd_proto::v1;

use crate::{Batch, Change, DeleteReason, Event, EventType, Object, State, WatchOptions};

#[derive(Debug)]
pub(super) struct Tracker {
    phase: Phase,
    known: BTreeMap<(String, String), Known>,
    state: State,
    changes: VecDeque<Change>,
}

#[derive(Debug, PartialEq)]
enum Phase {
    /// The first snapshot is read and not reported. Without it, a later one could not show which
    /// of its objects are gone.
    Skipping,
    /// The informer began at the caller's token, so the caller knows objects that `known` lacks.
    Resumed,
    /// The caller was told to forget everything, so even unchanged objects are reported.
    Replacing,
    /// The differences from `known` are all that the caller needs.
    Comparing,
}

#[derive(Debug)]
struct Known {
    uid: String,
    version: String,
    /// The snapshot under way has not included this object yet.
    unseen: bool,
}

impl Tracker {
    pub(super) fn new(options: &WatchOptions) -> Self {
        let phase = match (options.resume_token.is_empty(), options.skip_initial) {
            (false, _) => Phase::Resumed,
            (true, true) => Phase::Skipping,
            (true, false) => Phase::Comparing,
        };
        let (known, state, changes) = Default::default();
        Self { phase, known, state, changes }
    }

    pub(super) fn pop(&mut self) -> Option<Change> {
        self.changes.pop_front()
    }

    pub(super) fn apply(&mut self, batch: Batch) {
        let (old, new) = (&self.state, &batch.state);
        if (old.stale, old.reason, &old.missing_namespaces)
            != (new.stale, new.reason, &new.missing_namespaces)
        {
            self.changes.push_back(Change::State(batch.state.clone()));
            self.state = batch.state;
        }
        for event in batch.events {
            let kind = event.kind;
            let reported = self.changes.len();
            self.event(event);
            if self.phase == Phase::Skipping {
                self.changes.truncate(reported);
            }
            if kind == EventType::Synced {
                self.changes.push_back(Change::Synced);
                if self.phase != Phase::Resumed {
                    self.phase = Phase::Comparing;
                }
            }
        }
    }

    fn event(&mut self, event: Event) {
        match (event.kind, event.object) {
            (EventType::Reset, _) => {
                self.known.values_mut().for_each(|known| known.unseen = true);
                if self.phase == Phase::Resumed {
                    self.phase = Phase::Replacing;
                    self.changes.push_back(Change::Reset);
                }
            }
            (EventType::Synced, _) => {
                for (key, known) in self.known.extract_if(.., |_, known| known.unseen) {
                    let reason = if self.state.missing_namespaces.contains(&key.0) {
                        DeleteReason::LeftScope
                    } else {
                        DeleteReason::Inferred
                    };
                    self.changes.push_back(deleted(key, known, reason));
                }
            }
            (EventType::Added | EventType::Modified, Some(object)) => {
                let now = Known {
                    uid: object.uid().into(),
                    version: object.resource_version().into(),
                    unseen: false,
                };
                let owed = self.phase == Phase::Replacing;
                let change = match self.known.insert(key(&object), now) {
                    Some(was) if was.uid != object.uid() => {
                        self.changes.push_back(deleted(key(&object), was, DeleteReason::Inferred));
                        Change::Added(object)
                    }
                    Some(was) if was.version == object.resource_version() && !owed => return,
                    None if event.kind == EventType::Added => Change::Added(object),
                    _ => Change::Updated { object, old: event.old_object },
                };
                self.changes.push_back(change);
            }
            (EventType::Deleted, Some(object)) => {
                self.known.remove(&key(&object));
                self.changes.push_back(Change::Deleted { object, reason: event.delete_reason });
            }
            (EventType::Resync, Some(object)) => self.changes.push_back(Change::Resynced(object)),
            // A type from a later version of the contract.
            _ => {}
        }
    }
}

fn key(object: &Object) -> (String, String) {
    (object.namespace().into(), object.name().into())
}

fn deleted((namespace, name): (String, String), known: Known, reason: DeleteReason) -> Change {
    let object = Object::new(v1::Object {
        namespace,
        name,
        uid: known.uid,
        resource_version: known.version,
        partial: true,
        ..Default::default()
    });
    Change::Deleted { object, reason }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Applies events written as `TYPE` or `TYPE name uid version`, and describes the changes.
    fn feed(tracker: &mut Tracker, events: &[&str]) -> Vec<String> {
        let events = events.iter().map(|text| {
            let words: Vec<String> = text.split(' ').map(String::from).collect();
            let object = words[1..].first_chunk().cloned().map(|[name, uid, resource_version]| {
                Object::new(v1::Object { name, uid, resource_version, ..Default::default() })
            });
            let kind = EventType::from_str_name(&words[0]).unwrap();
            Event { kind, object, old_object: None, delete_reason: DeleteReason::Observed }
        });
        let events = events.collect();
        tracker.apply(Batch { events, resume_token: String::new(), state: State::default() });
        let describe = |change| match change {
            Change::Added(object) => format!("add {}", object.uid()),
            Change::Updated { object, .. } => format!("update {}", object.uid()),
            Change::Deleted { object, reason } => format!("delete {} {reason:?}", object.uid()),
            other => format!("{other:?}"),
        };
        std::iter::from_fn(|| tracker.pop()).map(describe).collect()
    }

    fn synced_on(events: &[&str]) -> Tracker {
        let mut tracker = Tracker::new(&WatchOptions::new());
        feed(&mut tracker, &[events, &["SYNCED"]].concat());
        tracker
    }

    #[test]
    fn a_reset_becomes_the_true_differences() {
        let mut tracker =
            synced_on(&["ADDED a a1 1", "ADDED b b1 2", "ADDED c c1 3", "ADDED d d1 4"]);
        let snapshot =
            ["RESET", "ADDED a a1 1", "ADDED b b1 5", "ADDED c c2 6", "ADDED e e1 7", "SYNCED"];
        assert_eq!(
            feed(&mut tracker, &snapshot),
            ["update b1", "delete c1 Inferred", "add c2", "add e1", "delete d1 Inferred", "Synced"]
        );
    }

    #[test]
    fn a_resume_deletes_nothing() {
        let mut tracker = synced_on(&["ADDED a a1 1", "ADDED b b1 2"]);
        let replay = feed(&mut tracker, &["MODIFIED a a1 3", "SYNCED"]);
        assert_eq!(replay, ["update a1", "Synced"]);
    }

    #[test]
    fn half_a_snapshot_is_corrected_by_the_next() {
        let mut tracker = synced_on(&["ADDED a a1 1"]);
        assert_eq!(feed(&mut tracker, &["RESET", "ADDED b b1 2"]), ["add b1"]);
        let snapshot = feed(&mut tracker, &["RESET", "ADDED a a1 1", "SYNCED"]);
        assert_eq!(snapshot, ["delete b1 Inferred", "Synced"]);
    }

    #[test]
    fn only_the_first_snapshot_is_skipped() {
        let mut tracker = Tracker::new(&WatchOptions::new().skip_initial(true));
        assert!(feed(&mut tracker, &["ADDED z z1 1"]).is_empty());
        let first =
            ["RESET", "ADDED a a1 1", "ADDED b b1 2", "ADDED c c1 3", "SYNCED", "MODIFIED a a1 4"];
        assert_eq!(feed(&mut tracker, &first), ["Synced", "update a1"]);
        let second = ["RESET", "ADDED a a1 4", "ADDED b b1 2", "ADDED d d1 5", "SYNCED"];
        assert_eq!(feed(&mut tracker, &second), ["add d1", "delete c1 Inferred", "Synced"]);
    }

    #[test]
    fn a_caller_that_brought_a_token_is_told_of_the_first_reset() {
        let mut tracker = Tracker::new(&WatchOptions::new().resume_token("t0").skip_initial(true));
        let replay = feed(&mut tracker, &["MODIFIED a a1 2", "ADDED b b1 3", "SYNCED"]);
        assert_eq!(replay, ["update a1", "add b1", "Synced"]);
        let snapshot = ["RESET", "ADDED a a1 2", "ADDED c c1 1", "SYNCED"];
        assert_eq!(
            feed(&mut tracker, &snapshot),
            ["Reset", "update a1", "add c1", "delete b1 Inferred", "Synced"]
        );
        assert_eq!(feed(&mut tracker, &snapshot), ["Synced"]);
    }
}
