//! Turns the batches of successive Watch streams into changes, with no I/O.
//!
//! `known` is what the caller will have been told once `changes` is drained. A snapshot is
//! compared with it as it arrives, but only a complete one proves that an object is gone.

use std::collections::{BTreeMap, VecDeque};

use informerd_proto::v1;

use crate::{Batch, Change, DeleteReason, Event, EventType, Object, State, WatchOptions};

#[derive(Debug)]
pub(super) struct Tracker {
    options: WatchOptions,
    known: BTreeMap<(String, String), Known>,
    state: State,
    changes: VecDeque<Change>,
}

#[derive(Debug)]
struct Known {
    uid: String,
    version: String,
    /// The snapshot under way has not shown it yet.
    doubted: bool,
}

impl Tracker {
    pub(super) fn new(options: WatchOptions) -> Self {
        Self { options, known: BTreeMap::new(), state: State::default(), changes: VecDeque::new() }
    }

    /// The options of the next stream.
    pub(super) fn restart(&mut self) -> &WatchOptions {
        if self.options.resume_token.is_empty() {
            self.doubt_all();
        }
        &self.options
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
        batch.events.into_iter().for_each(|event| self.event(event));
        if !batch.resume_token.is_empty() {
            self.options.resume_token = batch.resume_token;
        }
    }

    fn event(&mut self, event: Event) {
        match (event.kind, event.object) {
            (EventType::Reset, _) => {
                self.options.resume_token.clear();
                self.options.skip_initial = false;
                self.doubt_all();
            }
            (EventType::Synced, _) => {
                self.options.skip_initial = false;
                let gone = self.known.extract_if(.., |_, known| known.doubted);
                self.changes.extend(gone.map(|(key, known)| inferred_delete(key, known)));
                self.changes.push_back(Change::Synced);
            }
            (EventType::Added | EventType::Modified, Some(object)) => {
                let now = Known {
                    uid: object.uid().into(),
                    version: object.resource_version().into(),
                    doubted: false,
                };
                let change = match self.known.insert(key(&object), now) {
                    Some(was) if was.uid != object.uid() => {
                        self.changes.push_back(inferred_delete(key(&object), was));
                        Change::Added(object)
                    }
                    Some(was) if was.version == object.resource_version() => return,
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

    fn doubt_all(&mut self) {
        self.known.values_mut().for_each(|known| known.doubted = true);
    }
}

fn key(object: &Object) -> (String, String) {
    (object.namespace().into(), object.name().into())
}

fn inferred_delete((namespace, name): (String, String), known: Known) -> Change {
    let object = Object::new(v1::Object {
        namespace,
        name,
        uid: known.uid,
        resource_version: known.version,
        partial: true,
        ..Default::default()
    });
    Change::Deleted { object, reason: DeleteReason::Inferred }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Applies events written as `TYPE` or `TYPE name uid version`, and describes the changes.
    fn feed(tracker: &mut Tracker, events: &[&str], token: &str) -> Vec<String> {
        let events = events.iter().map(|text| {
            let words: Vec<String> = text.split(' ').map(String::from).collect();
            let object = words[1..].first_chunk().cloned().map(|[name, uid, resource_version]| {
                Object::new(v1::Object { name, uid, resource_version, ..Default::default() })
            });
            let kind = EventType::from_str_name(&words[0]).unwrap();
            Event { kind, object, old_object: None, delete_reason: DeleteReason::Observed }
        });
        let (events, resume_token) = (events.collect(), token.into());
        tracker.apply(Batch { events, resume_token, state: State::default() });
        let describe = |change| match change {
            Change::Added(object) => format!("add {}", object.uid()),
            Change::Updated { object, .. } => format!("update {}", object.uid()),
            Change::Deleted { object, reason } => format!("delete {} {reason:?}", object.uid()),
            other => format!("{other:?}"),
        };
        std::iter::from_fn(|| tracker.pop()).map(describe).collect()
    }

    fn synced_on(events: &[&str]) -> Tracker {
        let mut tracker = Tracker::new(WatchOptions::new());
        feed(&mut tracker, &[events, &["SYNCED"]].concat(), "t1");
        tracker
    }

    #[test]
    fn a_reset_becomes_the_true_differences() {
        let mut tracker =
            synced_on(&["ADDED a a1 1", "ADDED b b1 2", "ADDED c c1 3", "ADDED d d1 4"]);
        let snapshot =
            ["RESET", "ADDED a a1 1", "ADDED b b1 5", "ADDED c c2 6", "ADDED e e1 7", "SYNCED"];
        assert_eq!(
            feed(&mut tracker, &snapshot, "t2"),
            ["update b1", "delete c1 Inferred", "add c2", "add e1", "delete d1 Inferred", "Synced"]
        );
    }

    #[test]
    fn a_resume_deletes_nothing() {
        let mut tracker = synced_on(&["ADDED a a1 1", "ADDED b b1 2"]);
        assert_eq!(tracker.restart().resume_token, "t1");
        let replay = feed(&mut tracker, &["MODIFIED a a1 3", "SYNCED"], "t2");
        assert_eq!(replay, ["update a1", "Synced"]);
    }

    #[test]
    fn half_a_snapshot_is_corrected_by_the_next() {
        let mut tracker = synced_on(&["ADDED a a1 1"]);
        assert_eq!(feed(&mut tracker, &["RESET", "ADDED b b1 2"], ""), ["add b1"]);
        assert_eq!(tracker.restart().resume_token, "");
        let snapshot = feed(&mut tracker, &["ADDED a a1 1", "SYNCED"], "t2");
        assert_eq!(snapshot, ["delete b1 Inferred", "Synced"]);
    }

    #[test]
    fn only_the_first_snapshot_is_skipped() {
        let mut tracker = Tracker::new(WatchOptions::new().skip_initial(true));
        assert!(tracker.restart().skip_initial);
        let live = feed(&mut tracker, &["SYNCED", "MODIFIED a a1 2"], "t1");
        assert_eq!(live, ["Synced", "update a1"]);
        feed(&mut tracker, &["RESET"], "");
        assert!(!tracker.restart().skip_initial);
    }
}
