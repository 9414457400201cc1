//! Checks a controller that runs on several sidecars under one Lease, from one recording in the
//! order of real time.
//!
//! Each sidecar has one worker, and each key names an owner with one child. A *term* lasts from
//! when a worker is told that it leads until its stream is over.

use std::collections::{BTreeMap, BTreeSet};

use super::{Rule, Violation};

/// One step of the controller's recording.
#[derive(Clone, Debug)]
pub enum LeaderStep {
    /// The sidecar's worker was told that it leads.
    Led { sidecar: usize },
    /// An item came.
    Took { sidecar: usize, key: String },
    /// A reconcile read the child at this version, or found none in a cache of this version.
    Read { key: String, version: u64 },
    /// The worker reports an item as done, with the version of its write to the child.
    Finished { key: String, wrote: Option<u64> },
    /// The worker's stream is over, and its reconciles are cancelled.
    Left { sidecar: usize },
    /// Someone else changed or deleted the key's child.
    Edited { key: String, version: u64 },
    /// An error that no fault explains.
    Refused(String),
}

/// How often each rule was put to the test.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Exercised {
    pub child_edits: usize,
    pub reads_after_writes: usize,
    /// Terms that followed a term of another sidecar.
    pub handovers: usize,
}

/// What the controller has done so far.
#[derive(Debug, Default)]
pub struct Leadership {
    term: Option<Term>,
    last_leader: Option<usize>,
    /// For each key, the version of the last edit of its child.
    edited: BTreeMap<String, u64>,
    /// For each key, the newest version that a reconcile has read.
    read: BTreeMap<String, u64>,
    pub exercised: Exercised,
}

#[derive(Debug, Default)]
struct Term {
    sidecar: usize,
    held: BTreeSet<String>,
    /// The reported writes that no read has followed yet. They bind only this term: a sidecar does
    /// not know another's writes, and a `done` may be lost with its stream.
    wrote: BTreeMap<String, u64>,
}

impl Leadership {
    pub fn feed(&mut self, steps: &[LeaderStep]) -> Result<(), Violation> {
        steps.iter().try_for_each(|step| self.step(step))
    }

    fn step(&mut self, step: &LeaderStep) -> Result<(), Violation> {
        match (step, &mut self.term) {
            (&LeaderStep::Led { sidecar }, None) => {
                self.term = Some(Term { sidecar, ..Term::default() });
                if self.last_leader.replace(sidecar).is_some_and(|last| last != sidecar) {
                    self.exercised.handovers += 1;
                }
            }
            (LeaderStep::Took { sidecar, key }, Some(term)) if term.sidecar == *sidecar => {
                if !term.held.insert(key.clone()) {
                    return Rule::SharedKey.broken(format!("{step:?} in {term:?}"));
                }
            }
            (LeaderStep::Read { key, version }, Some(term)) => {
                if let Some(wrote) = term.wrote.remove(key) {
                    if *version < wrote {
                        return Rule::StaleRead.broken(format!("{step:?} after writing {wrote}"));
                    }
                    self.exercised.reads_after_writes += 1;
                }
                let newest = self.read.entry(key.clone()).or_default();
                *newest = (*newest).max(*version);
            }
            (LeaderStep::Finished { key, wrote }, Some(term)) => {
                term.held.remove(key);
                term.wrote.extend(wrote.map(|version| (key.clone(), version)));
            }
            (LeaderStep::Left { sidecar }, term) => {
                term.take_if(|term| term.sidecar == *sidecar);
            }
            (LeaderStep::Edited { key, version }, _) => {
                self.edited.insert(key.clone(), *version);
                self.exercised.child_edits += 1;
            }
            (LeaderStep::Refused(error), _) => return Rule::Protocol.broken(error),
            (_, term) => return Rule::OutOfTerm.broken(format!("{step:?} in {term:?}")),
        }
        Ok(())
    }

    pub fn has_leader(&self) -> bool {
        self.term.is_some()
    }

    /// Checks that a reconcile of each owner has seen the last edit of its child.
    pub fn check_at_rest(&self) -> Result<(), Violation> {
        for (key, edited) in &self.edited {
            let read = self.read.get(key);
            if read < Some(edited) {
                let detail = format!("the child of {key} was edited at {edited}; read: {read:?}");
                return Rule::Unreconciled.broken(detail);
            }
        }
        Ok(())
    }
}
