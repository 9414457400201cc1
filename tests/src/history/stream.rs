//! Checks what one watcher saw, across its connections.
//!
//! A watcher's *position* is the version up to which it has had every event. The true writes and
//! the watcher's filter determine the next event exactly. The one exception is a [`Gap`], whose
//! writes a cache learns by a relist and reports as differences, in any order. There each event
//! must be a real version, newer than the one that the watcher held, and the events must add up to
//! the state at the gap's end.

use std::{collections::BTreeMap, mem};

use super::{Change, Event, Filter, Gap, Rule, Truth, Violation, WatchStep, Write, truth::State};

/// What one watcher has been told so far.
#[derive(Debug, Default)]
pub struct Stream {
    filter: Filter,
    /// The objects that the watcher holds after its events so far.
    view: State,
    /// The snapshot under way.
    snapshot: Option<State>,
    awaits_synced: bool,
    /// The positions that the watcher may be at, in ascending order. There are several when its
    /// snapshot matches the cluster at several versions.
    positions: Vec<u64>,
    /// The last version that came for each key.
    latest: BTreeMap<String, u64>,
    replica: usize,
    /// Whether it has changed replicas since the last SYNCED. The new one may be behind, so its
    /// snapshot may be older than the watcher's position.
    has_moved: bool,
}

impl Stream {
    /// Checks the next steps. `gap` is where the cache relisted since the last rest, if it did.
    pub fn feed(
        &mut self,
        truth: &Truth,
        gap: Option<Gap>,
        steps: &[WatchStep],
    ) -> Result<(), Violation> {
        for (index, step) in steps.iter().enumerate() {
            self.step(truth, gap, step).map_err(|mut violation| {
                let comes_later = |missed: Event| {
                    steps[index..]
                        .iter()
                        .any(|step| matches!(step, WatchStep::Event(e) if *e == missed))
                };
                let at = self.positions.last().copied().unwrap_or_default();
                if violation.rule == Rule::Lost
                    && matches!(step, WatchStep::Event(_))
                    && self.first_between(truth, at, u64::MAX).is_some_and(comes_later)
                {
                    violation.rule = Rule::Reordered;
                }
                violation.detail += &format!("; at {step:?}, with {:?} and {gap:?}", self.filter);
                violation
            })?;
        }
        Ok(())
    }

    /// Checks that the watcher has every write. If so, the truth may forget them.
    pub fn check_at_rest(&mut self, truth: &Truth, gap: Option<Gap>) -> Result<(), Violation> {
        if self.awaits_synced || self.positions.is_empty() {
            return Rule::Protocol.broken("SYNCED never came");
        }
        self.positions = self.next_positions(|at| {
            self.check_complete(truth, gap, at, truth.version()).map(|()| truth.version())
        })?;
        Ok(())
    }

    fn step(&mut self, truth: &Truth, gap: Option<Gap>, step: &WatchStep) -> Result<(), Violation> {
        match (step, &mut self.snapshot) {
            (WatchStep::Joined(filter), _) => {
                *self = Self { filter: filter.clone(), ..Self::default() }
            }
            (WatchStep::Visited(visit), _) => {
                self.has_moved |= visit.replica != self.replica;
                self.replica = visit.replica;
            }
            (WatchStep::Opened { resumed: true }, None) => self.awaits_synced = true,
            (WatchStep::Opened { resumed: true }, Some(_)) => {
                return Rule::Protocol.broken("a token came during a snapshot");
            }
            (WatchStep::Opened { resumed: false } | WatchStep::Reset, _) => {
                self.snapshot = Some(State::new());
                self.awaits_synced = true;
            }
            (WatchStep::Refused(error), _) => return Rule::Protocol.broken(error),
            (WatchStep::Synced, _) => {
                if !mem::take(&mut self.awaits_synced) {
                    return Rule::Protocol.broken("a second SYNCED");
                }
                if let Some(snapshot) = self.snapshot.take() {
                    self.positions = self.positions_of(truth, &snapshot)?;
                    self.view = snapshot;
                    self.latest.clear();
                }
                self.has_moved = false;
            }
            (WatchStep::Version(_), Some(_)) => {}
            (WatchStep::Version(version), None) => {
                self.positions = self.next_positions(|at| {
                    self.check_complete(truth, gap, at, *version).map(|()| at)
                })?;
            }
            (WatchStep::Event(Event { change: Change::Added, object, .. }), Some(snapshot)) => {
                if snapshot.insert(object.key.clone(), object.clone()).is_some() {
                    return Rule::Repeated.broken("a snapshot has a key twice");
                }
            }
            (WatchStep::Event(_), Some(_)) => {
                return Rule::Protocol.broken("a change before SYNCED");
            }
            (WatchStep::Event(event), None) => {
                self.positions = self.next_positions(|at| self.advance(truth, gap, at, event))?;
                let Event { change, object, .. } = event;
                self.latest.insert(object.key.clone(), object.version);
                match change {
                    Change::Added | Change::Modified => {
                        self.view.insert(object.key.clone(), object.clone())
                    }
                    _ => self.view.remove(&object.key),
                };
            }
        }
        Ok(())
    }

    /// Applies `step` to each possible position, and returns the results where it succeeds. If it
    /// fails at all of them, returns the violation at the last one.
    fn next_positions(
        &self,
        step: impl Fn(u64) -> Result<u64, Violation>,
    ) -> Result<Vec<u64>, Violation> {
        let mut next: Vec<_> = self.positions.iter().filter_map(|&at| step(at).ok()).collect();
        next.dedup();
        match self.positions.last() {
            Some(&last) if next.is_empty() => step(last).map(|at| vec![at]),
            Some(_) => Ok(next),
            None => Rule::Protocol.broken("no snapshot came first"),
        }
    }

    /// The versions at which the cluster's matching objects were exactly `snapshot`. None is before
    /// the watcher's position, unless it has moved.
    fn positions_of(&self, truth: &Truth, snapshot: &State) -> Result<Vec<u64>, Violation> {
        let known = self.positions.first().filter(|_| !self.has_moved);
        let earliest = known.map_or(truth.base(), |&at| at.max(truth.base()));
        let mut state = truth.at(earliest);
        let fits =
            |state: &State| state.values().filter(|o| self.filter.matches(o)).eq(snapshot.values());
        let mut positions = Vec::from_iter(fits(&state).then_some(earliest));
        for write in truth.between(earliest, u64::MAX) {
            write.apply(&mut state);
            positions.extend(fits(&state).then_some(write.object.version));
        }
        if positions.is_empty() {
            let versions: Vec<_> = snapshot.values().map(|o| (&o.key, o.version)).collect();
            return Rule::TornSnapshot.broken(format!("no state since {earliest} is {versions:?}"));
        }
        Ok(positions)
    }

    /// The position after `event`, if it may come at position `at`.
    fn advance(
        &self,
        truth: &Truth,
        gap: Option<Gap>,
        at: u64,
        event: &Event,
    ) -> Result<u64, Violation> {
        let version = event.object.version;
        let inferred = event.change == Change::Inferred;
        let covers =
            |gap: &Gap| at < gap.to && version <= gap.to && (inferred || version > gap.from);
        if let Some(gap) = gap.filter(covers) {
            self.check_complete(truth, None, at, gap.from)?;
            return self.check_in_gap(truth, gap, at, event).map(|()| at);
        }
        if inferred {
            return Rule::Invented.broken("a delete was inferred with no relist");
        }
        let due = match truth.write_of(&event.object).map(|write| self.filter.event(write)) {
            Some(None) => return Rule::Unfiltered.broken("the watch should not see this write"),
            _ if version <= at => return Rule::Repeated.broken(format!("it was already at {at}")),
            None => return Rule::Invented.broken("no write produced this object"),
            Some(Some(due)) => due,
        };
        self.check_complete(truth, gap, at, version - 1)?;
        if due.change != event.change {
            return Rule::WrongType.broken(format!("expected {due:?}"));
        }
        if due.old != event.old {
            return Rule::WrongOld.broken(format!("expected {due:?}"));
        }
        Ok(version)
    }

    /// Checks an event in a gap.
    fn check_in_gap(
        &self,
        truth: &Truth,
        gap: Gap,
        at: u64,
        event: &Event,
    ) -> Result<(), Violation> {
        let Event { change, object, old } = event;
        let held = self.view.get(&object.key);
        let deletes_it = |write: &Write| write.deleted && write.object.uid == object.uid;
        if *change == Change::Inferred {
            let last_known = truth.had(object) && held.is_some_and(|h| self.filter.same(h, object));
            return match last_known && truth.between(gap.from, gap.to).any(deletes_it) {
                true => Ok(()),
                false => {
                    Rule::Invented.broken(format!("no such delete; the watcher held {held:?}"))
                }
            };
        }
        let Some(write) = truth.write_of(object) else {
            return Rule::Invented.broken("no write produced this object");
        };
        if object.version <= self.latest.get(&object.key).map_or(at, |&latest| latest.max(at)) {
            return Rule::Repeated.broken("the watcher had this version or a later one");
        }
        // What the watcher should see if this write had replaced the version that it holds.
        let due = self.filter.event(&Write { old: held.cloned(), ..write.clone() });
        let Some(due) = due else {
            return Rule::Unfiltered.broken(format!("the watcher held {held:?}"));
        };
        if due.change != *change || held.is_some_and(|held| held.uid != object.uid) {
            return Rule::WrongType.broken(format!("the watcher held {held:?}"));
        }
        match (old, &due.old) {
            (None, None) => Ok(()),
            (Some(old), Some(due)) if truth.had(old) && self.filter.same(old, due) => Ok(()),
            _ => Rule::WrongOld.broken(format!("the watcher held {held:?}")),
        }
    }

    /// Checks that a watcher at position `at` misses nothing up to `version`.
    fn check_complete(
        &self,
        truth: &Truth,
        gap: Option<Gap>,
        at: u64,
        version: u64,
    ) -> Result<(), Violation> {
        let Some(gap) = gap.filter(|gap| at < gap.to && gap.from < version) else {
            let missed = self.first_between(truth, at, version);
            return missed.map_or(Ok(()), |event| Rule::Lost.broken(format!("missed {event:?}")));
        };
        self.check_complete(truth, None, at, gap.from)?;
        if version < gap.to {
            return Ok(());
        }
        let mut due = truth.at(gap.to);
        due.retain(|_, object| self.filter.matches(object));
        for key in due.keys().chain(self.view.keys()) {
            let (due, held) = (due.get(key), self.view.get(key));
            if !due.zip(held).is_some_and(|(due, held)| self.filter.same(due, held)) {
                return Rule::Lost.broken(format!("a relist left {held:?} in place of {due:?}"));
            }
        }
        self.check_complete(truth, None, gap.to, version)
    }

    fn first_between(&self, truth: &Truth, from: u64, to: u64) -> Option<Event> {
        truth.between(from, to).find_map(|write| self.filter.event(write))
    }
}
