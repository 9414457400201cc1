//! The order in which waiting keys come up.
//!
//! Each priority has a line. In a line the namespaces take turns, and the keys of one namespace go
//! first in, first out. A key that is not yet due is a *timer*, and joins its priority's line when
//! it is due. Live keys go first, but at most `LIVE_STREAK` of them in a row overtake a background
//! key.

use std::collections::{BTreeMap, HashMap};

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
    live: Line,
    background: Line,
    timers: BTreeMap<Ticket, Key>,
    /// How many live keys in a row have overtaken a background key.
    streak: u32,
}

impl Schedule {
    pub fn insert(&mut self, ticket: Ticket, key: Key, now: Instant) {
        if ticket.due > now {
            self.timers.insert(ticket, key);
        } else {
            self.line(ticket).insert(ticket, key);
        }
    }

    pub fn remove(&mut self, ticket: Ticket, key: &Key) {
        if self.timers.remove(&ticket).is_none() {
            self.line(ticket).remove(ticket, key.namespace());
        }
    }

    /// Takes the next key that is due.
    pub fn pop(&mut self, now: Instant) -> Option<(Ticket, Key)> {
        self.advance(now);
        if self.live.is_empty() || (self.streak >= LIVE_STREAK && !self.background.is_empty()) {
            let next = self.background.pop()?;
            self.streak = 0;
            return Some(next);
        }
        self.streak = if self.background.is_empty() { 0 } else { self.streak + 1 };
        self.live.pop()
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first_key_value().map(|(ticket, _)| ticket.due)
    }

    /// How many keys are due, and how many are not yet.
    pub fn count(&mut self, now: Instant) -> (usize, usize) {
        self.advance(now);
        (self.live.len + self.background.len, self.timers.len())
    }

    /// Moves the timers that are due to their lines.
    fn advance(&mut self, now: Instant) {
        while let Some(timer) = self.timers.first_entry().filter(|timer| timer.key().due <= now) {
            let (ticket, key) = timer.remove_entry();
            self.line(ticket).insert(ticket, key);
        }
    }

    fn line(&mut self, ticket: Ticket) -> &mut Line {
        match ticket.priority {
            Priority::Live => &mut self.live,
            Priority::Background => &mut self.background,
        }
    }
}

/// The keys of one priority that are due.
#[derive(Default)]
struct Line {
    /// The namespaces that have keys.
    lanes: HashMap<String, Lane>,
    /// The same namespaces, by the number of their next turn.
    turns: BTreeMap<u64, String>,
    last_turn: u64,
    len: usize,
}

struct Lane {
    turn: u64,
    keys: BTreeMap<Ticket, Key>,
}

impl Line {
    fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn insert(&mut self, ticket: Ticket, key: Key) {
        self.len += 1;
        let lane = self.lanes.entry(key.namespace().to_owned()).or_insert_with(|| {
            self.last_turn += 1;
            self.turns.insert(self.last_turn, key.namespace().to_owned());
            Lane { turn: self.last_turn, keys: BTreeMap::new() }
        });
        lane.keys.insert(ticket, key);
    }

    fn remove(&mut self, ticket: Ticket, namespace: &str) -> Option<Key> {
        let lane = self.lanes.get_mut(namespace)?;
        let key = lane.keys.remove(&ticket)?;
        self.len -= 1;
        if lane.keys.is_empty() {
            self.turns.remove(&lane.turn);
            self.lanes.remove(namespace);
        }
        Some(key)
    }

    /// Takes the first key of the namespace whose turn it is. That namespace then goes last.
    fn pop(&mut self) -> Option<(Ticket, Key)> {
        let (_, namespace) = self.turns.pop_first()?;
        let lane = self.lanes.get_mut(&namespace)?;
        self.last_turn += 1;
        lane.turn = self.last_turn;
        self.turns.insert(lane.turn, namespace.clone());
        let ticket = *lane.keys.keys().next()?;
        Some((ticket, self.remove(ticket, &namespace)?))
    }
}
