//! Addresses the change log by resource version.
//!
//! A position means something in one store alone, but every store of a resource agrees on its
//! versions. A reflector's *run* is the entries that it has logged since its last list. They are the
//! apiserver's own events, all of them and in order, so a version names a point between two. A list
//! breaks the run: its entries are differences, which say neither when nor how often an object changed.

use informerd_syntax::version::{self, ResourceVersion};

use super::{Change, Contents, ReflectorStatus};

/// A reflector's run of events.
#[derive(Clone, Copy, Debug, Default)]
pub struct Run {
    /// Tells the run from the reflector's earlier ones.
    pub id: u64,
    /// Its first position in the log.
    start: u64,
    /// The lowest version after which it has every event. It never falls, because a restored etcd
    /// hands out the versions that it lost a second time.
    floor: u64,
}

/// The reflector that alone fills some namespace, at one moment.
#[derive(Clone, Copy)]
pub struct History<'a> {
    contents: &'a Contents,
    /// The namespace that the reflector watches.
    namespace: &'a str,
    pub run: Run,
    /// Every change up to this version is in the store, and none after it.
    pub version: u64,
}

impl ReflectorStatus {
    fn number(&self) -> Option<u64> {
        self.version.as_ref()?.number()
    }

    /// Starts a new run at position `start`, unless nothing can have happened since `before`.
    pub(super) fn break_run(&mut self, before: &Self, start: u64, has_changes: bool) {
        self.run = before.run;
        if has_changes || self.version != before.version {
            self.run.id = rand::random();
            self.run.start = start;
            self.raise_floor(before);
        }
    }

    /// Allows no resume from the version of `before`, which no longer names one state.
    pub(super) fn raise_floor(&mut self, before: &Self) {
        let after_before = before.number().map_or(0, |number| number.saturating_add(1));
        self.run.floor = self.run.floor.max(after_before).max(self.number().unwrap_or(0));
    }
}

impl Contents {
    /// Returns `None` unless one reflector holds all of `namespace`, and its versions are numbers.
    pub fn history(&self, namespace: &str) -> Option<History<'_>> {
        let (watched, status) = self.reflectors(namespace).next()?;
        let covers = watched.is_empty() || watched == namespace;
        let version = status.number().filter(|_| covers && status.is_synced())?;
        Some(History { contents: self, namespace: watched, run: status.run, version })
    }
}

impl History<'_> {
    /// The position from which the log has every event after `version`, and no earlier one.
    /// Returns `None` if the log does not reach back so far.
    pub fn position_after(&self, version: u64) -> Option<u64> {
        if version < self.run.floor {
            return None;
        }
        let log = &self.contents.log;
        let first = self.run.start.max(log.start());
        let mut position = log.end();
        for change in log.since(first)?.rev() {
            if self.version_of(change).is_some_and(|own| own <= version) {
                return Some(position);
            }
            position -= 1;
        }
        (first == self.run.start || log.newest_dropped() <= version).then_some(position)
    }

    /// The version that a reader is at after the entry at `position`, if it was at `before`.
    pub fn after(&self, before: Option<u64>, position: u64, change: &Change) -> Option<u64> {
        if !change.object().key().is_in(self.namespace) {
            return before;
        }
        self.version_of(change).filter(|_| position >= self.run.start)
    }

    /// Returns `None` for an entry of another reflector.
    fn version_of(&self, change: &Change) -> Option<u64> {
        let object = change.object();
        version::number(object.version()).filter(|_| object.key().is_in(self.namespace))
    }

    pub fn has_reached(&self, version: &ResourceVersion) -> bool {
        version.number().is_some_and(|number| number <= self.version)
    }
}
