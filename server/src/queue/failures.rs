//! The keys that have failed and not succeeded since, each with its count and its last error.
//!
//! A key with a terminal failure is not retried, so no success may ever come to clear it. Only the
//! latest `MAX_TERMINAL` such keys are therefore remembered. Forgetting a key restarts its count,
//! and changes nothing else.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    mem::take,
};

use crate::model::Key;

const MAX_ERROR_BYTES: usize = 1024;
pub const MAX_TERMINAL: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub key: Key,
    pub error: String,
    pub in_a_row: u32,
    /// How many of those failures, counting back from the last, were losses.
    pub losses: u32,
    pub terminal: bool,
}

impl Failure {
    /// Roughly the memory that it takes, with its places in [`Failures`].
    pub fn bytes(&self) -> usize {
        2 * size_of::<(Key, u64, u64, Self)>() + informerd_heap::allocation(self.error.capacity())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Retried,
    Terminal,
    /// The item's worker went away with it.
    Lost,
}

#[derive(Default)]
pub struct Failures {
    /// The serial number of each key's last failure. A later failure has a higher number.
    serials: HashMap<Key, u64>,
    by_age: BTreeMap<u64, Failure>,
    /// The serial numbers of the terminal failures.
    terminal: BTreeSet<u64>,
    last_serial: u64,
}

impl Failures {
    /// Records a failure, and returns it with its counts.
    pub fn record(&mut self, key: &Key, error: &str, kind: Kind) -> Failure {
        let (in_a_row, losses) = self.get(key).map_or((0, 0), |last| (last.in_a_row, last.losses));
        let failure = Failure {
            key: key.clone(),
            error: error[..error.floor_char_boundary(MAX_ERROR_BYTES)].to_owned(),
            in_a_row: in_a_row.saturating_add(1),
            losses: if kind == Kind::Lost { losses.saturating_add(1) } else { 0 },
            terminal: kind == Kind::Terminal,
        };
        self.insert(failure.clone());
        failure
    }

    pub fn insert(&mut self, failure: Failure) {
        self.forget(&failure.key);
        self.last_serial += 1;
        self.serials.insert(failure.key.clone(), self.last_serial);
        if failure.terminal {
            self.terminal.insert(self.last_serial);
        }
        self.by_age.insert(self.last_serial, failure);
        if self.terminal.len() > MAX_TERMINAL
            && let Some(oldest) = self.terminal.pop_first()
            && let Some(failure) = self.by_age.remove(&oldest)
        {
            self.serials.remove(&failure.key);
        }
    }

    /// Forgets all but the losses.
    pub fn keep_only_losses(&mut self) {
        for failure in take(self).by_age.into_values().filter(|failure| failure.losses > 0) {
            self.insert(Failure { in_a_row: failure.losses, ..failure });
        }
    }

    pub fn forget(&mut self, key: &Key) {
        if let Some(serial) = self.serials.remove(key) {
            self.by_age.remove(&serial);
            self.terminal.remove(&serial);
        }
    }

    fn get(&self, key: &Key) -> Option<&Failure> {
        self.by_age.get(self.serials.get(key)?)
    }

    pub fn in_a_row(&self, key: &Key) -> u32 {
        self.get(key).map_or(0, |failure| failure.in_a_row)
    }

    pub fn newest_first(&self) -> impl Iterator<Item = &Failure> {
        self.by_age.values().rev()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_error_is_cut_between_characters() {
        let mut failures = Failures::default();
        failures.record(&Key::new("", "a"), &"€".repeat(1000), Kind::Retried);
        assert_eq!(failures.newest_first().next().unwrap().error, "€".repeat(341));
    }

    #[test]
    fn only_the_latest_terminal_failures_are_kept() {
        let mut failures = Failures::default();
        let key = |n: usize| Key::new("", &n.to_string());
        failures.record(&key(0), "retried", Kind::Retried);
        for n in 1..=MAX_TERMINAL + 1 {
            failures.record(&key(n), "terminal", Kind::Terminal);
        }
        assert_eq!([0, 1, 2].map(|n| failures.in_a_row(&key(n))), [1, 0, 1]);
        assert_eq!(failures.serials.len(), MAX_TERMINAL + 1);
    }
}
