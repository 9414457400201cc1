//! The keys that have failed and not succeeded since, each with its count and its last error.
//!
//! A key with a terminal failure is not retried, so no success may ever come to clear it. Only the
//! latest `MAX_TERMINAL` such keys are therefore remembered. Forgetting a key restarts its count,
//! and changes nothing else.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::model::Key;

const MAX_ERROR_BYTES: usize = 1024;
pub const MAX_TERMINAL: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub key: Key,
    pub error: String,
    pub in_a_row: u32,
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
    /// Records a failure, and returns how many times in a row the key has now failed.
    pub fn record(&mut self, key: &Key, error: &str, terminal: bool) -> u32 {
        let in_a_row = self.in_a_row(key).saturating_add(1);
        self.forget(key);
        self.last_serial += 1;
        let error = error[..error.floor_char_boundary(MAX_ERROR_BYTES)].to_owned();
        self.serials.insert(key.clone(), self.last_serial);
        self.by_age.insert(self.last_serial, Failure { key: key.clone(), error, in_a_row });
        if terminal {
            self.terminal.insert(self.last_serial);
        }
        if self.terminal.len() > MAX_TERMINAL
            && let Some(oldest) = self.terminal.pop_first()
            && let Some(failure) = self.by_age.remove(&oldest)
        {
            self.serials.remove(&failure.key);
        }
        in_a_row
    }

    pub fn forget(&mut self, key: &Key) {
        if let Some(serial) = self.serials.remove(key) {
            self.by_age.remove(&serial);
            self.terminal.remove(&serial);
        }
    }

    pub fn in_a_row(&self, key: &Key) -> u32 {
        let failure = self.serials.get(key).and_then(|serial| self.by_age.get(serial));
        failure.map_or(0, |failure| failure.in_a_row)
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
        failures.record(&Key::new("", "a"), &"€".repeat(1000), false);
        assert_eq!(failures.newest_first().next().unwrap().error, "€".repeat(341));
    }

    #[test]
    fn only_the_latest_terminal_failures_are_kept() {
        let mut failures = Failures::default();
        let key = |n: usize| Key::new("", &n.to_string());
        failures.record(&key(0), "retried", false);
        for n in 1..=MAX_TERMINAL + 1 {
            failures.record(&key(n), "terminal", true);
        }
        assert_eq!([0, 1, 2].map(|n| failures.in_a_row(&key(n))), [1, 0, 1]);
        assert_eq!(failures.serials.len(), MAX_TERMINAL + 1);
    }
}
