//! The worker processes that a queue knows, so that it can tell a restart from a reconnect.
//!
//! A new process may run new code, so it is to see every key. In a rolling update the old process
//! takes some of those keys before it goes, so they must all come once more when it has gone.

use std::collections::BTreeMap;

/// How many processes with no stream are remembered. One that is forgotten gets every key again.
const MAX_ABSENT: usize = 256;

/// A later process has a higher id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProcessId(u64);

#[derive(Default)]
pub struct Processes {
    known: BTreeMap<ProcessId, Process>,
    last_id: ProcessId,
    /// The latest process that has a name.
    newest: ProcessId,
}

struct Process {
    /// The `worker_id` of its joins. Each stream without one counts as a process.
    name: String,
    streams: usize,
    /// It has taken an item since a newer process joined.
    took_from_newer: bool,
}

impl Processes {
    /// Counts a stream of the process with this name. Also returns whether the process is new.
    pub fn join(&mut self, name: &str) -> (ProcessId, bool) {
        let is_same = |process: &Process| !name.is_empty() && process.name == name;
        if let Some((id, process)) = self.known.iter_mut().find(|(_, process)| is_same(process)) {
            process.streams += 1;
            return (*id, false);
        }
        let absent = self.known.iter().filter(|(_, process)| process.streams == 0);
        let absent: Vec<_> = absent.map(|(id, _)| *id).collect();
        // If the new process finds none at work, one that returns later has missed what it did.
        let kept = if absent.len() == self.known.len() { 0 } else { MAX_ABSENT };
        for id in absent.iter().rev().skip(kept) {
            self.known.remove(id);
        }
        self.last_id.0 += 1;
        if !name.is_empty() {
            self.newest = self.last_id;
        }
        let process = Process { name: name.to_owned(), streams: 1, took_from_newer: false };
        self.known.insert(self.last_id, process);
        (self.last_id, true)
    }

    pub fn has_stream(&self, name: &str) -> bool {
        !name.is_empty() && self.known.values().any(|each| each.name == name && each.streams > 0)
    }

    pub fn took_item(&mut self, id: ProcessId) {
        self.known.entry(id).and_modify(|process| process.took_from_newer |= id < self.newest);
    }

    pub fn leave(&mut self, id: ProcessId) {
        self.known.entry(id).and_modify(|process| process.streams -= 1);
    }

    /// Whether the process has no stream, and has taken keys that a newer one is yet to see.
    pub fn left_keys_unseen(&self, id: ProcessId) -> bool {
        self.known.get(&id).is_some_and(|process| process.streams == 0 && process.took_from_newer)
    }

    pub fn forget(&mut self, id: ProcessId) {
        self.known.remove(&id);
    }
}
