//! The order in which waiting keys come up.
//!
//! Each priority has a line that is first in, first out. A key that is not yet due is a *timer*,
//! and joins its priority's line when it is due. Live keys go first, but at most `LIVE_STREAK` of
//! them in a row overtake a background key.

use std::collections::BTreeMap;

use tokio::time::Instant;

use crate::model::Key;

pub const LIVE_STREAK: u32 = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// The first snapshot, a resync, or a recovery from missed changes.
    Background,
    /// A change as it happens.
    Live,
}

/// A key's place in the schedule. No two have the same `serial`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    pub due: Instant,
    pub serial: u64,
    pub priority: Priority,
}

#[derive(Default)]
pub struct Schedule {
    live: BTreeMap<Ticket, Key>,
    background: BTreeMap<Ticket, Key>,
    timers: BTreeMap<Ticket, Key>,
    /// How many live keys in a row have overtaken a background key.
    streak: u32,
}

impl Schedule {
    pub fn insert(&mut self, ticket: Ticket, key: Key, now: Instant) {
        let line = if ticket.due > now { &mut self.timers } else { self.line(ticket) };
        line.insert(ticket, key);
    }

    pub fn remove(&mut self, ticket: Ticket) {
        if self.timers.remove(&ticket).is_none() {
            self.line(ticket).remove(&ticket);
        }
    }

    /// Takes the next key that is due.
    pub fn pop(&mut self, now: Instant) -> Option<(Ticket, Key)> {
        self.advance(now);
        if self.live.is_empty() || (self.streak >= LIVE_STREAK && !self.background.is_empty()) {
            let next = self.background.pop_first()?;
            self.streak = 0;
            return Some(next);
        }
        self.streak = if self.background.is_empty() { 0 } else { self.streak + 1 };
        self.live.pop_first()
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first_key_value().map(|(ticket, _)| ticket.due)
    }

    /// How many keys are due, and how many are not yet.
    pub fn count(&mut self, now: Instant) -> (usize, usize) {
        self.advance(now);
        (self.live.len() + self.background.len(), self.timers.len())
    }

    /// Moves the timers that are due to their lines.
    fn advance(&mut self, now: Instant) {
        while let Some(timer) = self.timers.first_entry().filter(|timer| timer.key().due <= now) {
            let (ticket, key) = timer.remove_entry();
            self.line(ticket).insert(ticket, key);
        }
    }

    fn line(&mut self, ticket: Ticket) -> &mut BTreeMap<Ticket, Key> {
        match ticket.priority {
            Priority::Live => &mut self.live,
            Priority::Background => &mut self.background,
        }
    }
}
