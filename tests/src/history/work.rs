//! Checks what the workers of one queue did, from one recording in the order of real time.
//!
//! A worker records an item after receiving it, and records the item's end before the sidecar can
//! know of it. So two workers that overlap in the recording really did overlap.

use std::collections::{BTreeMap, BTreeSet};

use super::{Gap, Object, Rule, Truth, Violation};

/// One step of a queue's recording.
#[derive(Clone, Debug)]
pub enum QueueStep {
    /// An item came, with its object or as not found.
    Took { worker: usize, key: String, object: Option<Object> },
    /// The worker reports success or failure.
    Finished { key: String, succeeded: bool },
    /// The worker's stream is over, and its items unfinished.
    Left { worker: usize },
    /// A new worker process is about to join, and the earlier ones end before the next rest. Its
    /// workers have this number and higher ones.
    Started { first_worker: usize },
    /// The queue was lost, with all that it knew: its sidecar was killed, or its cache removed.
    Restarted,
    /// The queue's cache is about to be replaced. Each key must come again, even if its object is
    /// deleted meanwhile.
    Replaced,
    /// The versions of an upstream fault. They may reach the cache in a burst that the change log
    /// can't hold, which to the queue is like a relist.
    Outage(Option<Gap>),
    /// An error that no fault explains.
    Refused(String),
}

/// What a queue has handed out so far.
#[derive(Debug, Default)]
pub struct Work {
    keys: BTreeMap<String, Key>,
    /// The keys that have had an item since the last rest.
    taken: BTreeSet<String>,
    /// The keys that must come again because the cache was replaced, and have not come yet.
    owed: BTreeSet<String>,
    /// Whether the queue has been restarted or replaced since the last rest.
    restarted: bool,
    outage: Option<Gap>,
    /// The newest worker process, if it has started since the last rest.
    newcomer: Option<Process>,
    /// How many items their workers have left unfinished.
    pub unfinished: usize,
}

#[derive(Debug)]
struct Process {
    first_worker: usize,
    seen: BTreeSet<String>,
}

#[derive(Debug, Default)]
struct Key {
    holder: Option<usize>,
    /// The object's version in the key's last item, or `None` if that item said NOT_FOUND.
    saw: Option<u64>,
    newest: u64,
    succeeded: bool,
}

impl Work {
    pub fn feed(&mut self, truth: &Truth, queue_steps: &[QueueStep]) -> Result<(), Violation> {
        queue_steps.iter().try_for_each(|step| self.step(truth, step))
    }

    fn step(&mut self, truth: &Truth, step: &QueueStep) -> Result<(), Violation> {
        match step {
            QueueStep::Took { worker, key, object } => {
                let state = self.keys.entry(key.clone()).or_default();
                if let Some(holder) = state.holder.replace(*worker) {
                    return Rule::SharedKey.broken(format!("worker {holder} held it at {step:?}"));
                }
                if let Some(object) = object {
                    if object.key != *key || !truth.had(object) {
                        return Rule::Invented.broken(format!("no write explains {step:?}"));
                    }
                    if object.version < state.newest {
                        return Rule::WentBack.broken(format!("{step:?} after {}", state.newest));
                    }
                    state.newest = object.version;
                }
                (state.saw, state.succeeded) = (object.as_ref().map(|o| o.version), false);
                self.taken.insert(key.clone());
                self.owed.remove(key);
                // A queue that starts while two processes run can't tell which is the newer one.
                if let Some(newcomer) = &mut self.newcomer
                    && (*worker >= newcomer.first_worker || self.restarted)
                {
                    newcomer.seen.insert(key.clone());
                }
            }
            QueueStep::Finished { key, succeeded } => {
                let state = self.keys.entry(key.clone()).or_default();
                (state.holder, state.succeeded) = (None, *succeeded);
            }
            QueueStep::Left { worker } => {
                let held = self.keys.values_mut().filter(|state| state.holder == Some(*worker));
                for state in held {
                    state.holder = None;
                    self.unfinished += 1;
                }
            }
            &QueueStep::Started { first_worker } => {
                self.newcomer = Some(Process { first_worker, seen: BTreeSet::new() });
            }
            QueueStep::Restarted => {
                *self = Self { restarted: true, unfinished: self.unfinished, ..Self::default() }
            }
            QueueStep::Replaced => {
                let present = self.keys.iter().filter(|(_, state)| state.saw.is_some());
                self.owed.extend(present.map(|(key, _)| key.clone()));
                self.restarted = true;
            }
            &QueueStep::Outage(span) => self.outage = span,
            QueueStep::Refused(error) => return Rule::Protocol.broken(error),
        }
        Ok(())
    }

    /// Checks that each key's last item saw the object's current state, and succeeded.
    pub fn check_at_rest(&mut self, truth: &Truth, gap: Option<Gap>) -> Result<(), Violation> {
        let present = truth.at(u64::MAX);
        for key in present.keys().chain(self.keys.keys()) {
            let due = present.get(key).map(|object| object.version);
            let last = self.keys.get(key);
            if !last.is_some_and(|last| last.succeeded && last.saw == due) {
                return Rule::Unreconciled.broken(format!("{key} is at {due:?}; last: {last:?}"));
            }
        }
        if let Some(key) = self.owed.first() {
            return Rule::Unreconciled.broken(format!("{key} did not come again from a new cache"));
        }
        if let Some(newcomer) = &self.newcomer
            && let Some(key) = present.keys().find(|key| !newcomer.seen.contains(*key))
        {
            return Rule::Unseen.broken(format!("{key} did not come to {newcomer:?}"));
        }
        // An object can come and go unseen only in a gap or an outage, or between one queue and the next.
        let (from, to) = self.outage.or(gap).map_or((0, 0), |gap| (gap.from, gap.to));
        let mut seen = truth.between(0, from).chain(truth.between(to, u64::MAX));
        let ignored = seen.find(|write| !self.taken.contains(&write.object.key));
        if let Some(write) = ignored.filter(|_| !self.restarted) {
            return Rule::Unreconciled.broken(format!("no item followed {write:?}"));
        }
        (self.taken, self.restarted, self.newcomer, self.outage) = Default::default();
        Ok(())
    }
}
