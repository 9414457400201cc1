//! What a run did and checked, and whether memory stayed flat.

use std::{collections::BTreeMap, fmt, time::Duration};

use anyhow::{Result, ensure};

use super::{Coverage, Fault};
use crate::history::{CacheStep, Change, Exercised, QueueStep, Sign, WatchStep};

/// Fewer samples can't tell growth from warming up.
const LEAST_ROUNDS: usize = 15;
const ALLOWED_GROWTH: f64 = 1.05;

#[derive(Debug, Default)]
pub struct Report {
    pub seed: u64,
    pub faults: BTreeMap<Fault, usize>,
    pub writes: u64,
    /// Watch events checked, those of snapshots included.
    pub events: usize,
    pub inferred_deletes: usize,
    pub resumes: usize,
    pub resets: usize,
    /// Lists checked while the faults ran.
    pub lists: usize,
    /// What clients noticed of the faults.
    pub signs: BTreeMap<Sign, usize>,
    /// Work items checked.
    pub items: usize,
    /// Items that their workers left unfinished.
    pub unfinished_items: usize,
    /// Worker processes that replaced another.
    pub new_processes: usize,
    pub controller: Exercised,
    pub coverage: Coverage,
    /// Relists by the sidecar that is never killed.
    pub relists: u64,
    /// The RSS of that sidecar, at the end of each round.
    rss_bytes: Vec<u64>,
}

impl Report {
    pub(super) fn new(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    pub(super) fn count(&mut self, fault: Fault) {
        *self.faults.entry(fault).or_default() += 1;
    }

    pub(super) fn fault_count(&self) -> usize {
        self.faults.values().sum()
    }

    pub(super) fn count_events(&mut self, steps: &[WatchStep]) {
        for step in steps {
            match step {
                WatchStep::Event(event) => {
                    self.events += 1;
                    self.inferred_deletes += usize::from(event.change == Change::Inferred);
                }
                WatchStep::Opened { resumed: true } => self.resumes += 1,
                WatchStep::Reset => self.resets += 1,
                _ => {}
            }
        }
    }

    pub(super) fn count_lists(&mut self, steps: &[WatchStep]) {
        self.lists += steps.iter().filter(|step| matches!(step, WatchStep::Synced)).count();
    }

    pub(super) fn count_items(&mut self, steps: &[QueueStep]) {
        for step in steps {
            match step {
                QueueStep::Took { .. } => self.items += 1,
                QueueStep::Started { .. } => self.new_processes += 1,
                _ => {}
            }
        }
    }

    pub(super) fn count_signs(&mut self, steps: &[CacheStep]) {
        for step in steps {
            if let CacheStep::Saw(sign, _) = step {
                *self.signs.entry(*sign).or_default() += 1;
            }
        }
    }

    pub(super) fn end_round(&mut self, elapsed: Duration, fault: Fault, rss_bytes: [u64; 2]) {
        self.rss_bytes.push(rss_bytes[0]);
        let [steady, killed] = rss_bytes.map(mib);
        println!(
            "{:>5} s  {:<16}  {:>4} faults  {:>7} events  {:>6} items  RSS {steady:.1} MiB steady, {killed:.1} killed",
            elapsed.as_secs(),
            format!("{fault:?}"),
            self.fault_count(),
            self.events,
            self.items,
        );
    }

    /// Compares the median RSS of the last third of the run with that of the middle third. The
    /// first third is left out: the log, the indexes and the allocator are still filling up.
    pub fn memory(&self) -> Result<String> {
        let rounds = self.rss_bytes.len();
        if rounds < LEAST_ROUNDS {
            return Ok(format!(
                "memory not judged: that takes {LEAST_ROUNDS} rounds, not {rounds}"
            ));
        }
        let [middle, last] = [1, 2].map(|third| {
            let mut samples = self.rss_bytes[rounds * third / 3..rounds * (third + 1) / 3].to_vec();
            samples.sort_unstable();
            mib(samples[samples.len() / 2])
        });
        let figures = format!("{middle:.1} MiB in the middle third, {last:.1} MiB in the last");
        ensure!(last <= middle * ALLOWED_GROWTH, "memory grows: {figures}");
        Ok(format!("memory is flat: {figures}"))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, faults, writes, events, lists, items, signs, .. } = self;
        let Self { inferred_deletes, resumes, resets, relists, .. } = self;
        writeln!(f, "no violation in {} rounds with seed {seed}", self.rss_bytes.len())?;
        writeln!(f, "{} faults: {faults:?}", self.fault_count())?;
        writeln!(
            f,
            "{writes} writes, {events} events, {lists} lists and {items} work items checked"
        )?;
        match (self.unfinished_items, self.new_processes) {
            (0, _) | (_, 0) => writeln!(f, "crashes and restarts of workers were NOT exercised")?,
            (items, new) => {
                writeln!(f, "{items} items left unfinished, {new} new worker processes")?
            }
        }
        let Exercised { child_edits, reads_after_writes, handovers } = self.controller;
        writeln!(
            f,
            "{child_edits} edits of children, {reads_after_writes} reads after a reported write, \
             {handovers} handovers of the Lease"
        )?;
        writeln!(f, "{}", self.coverage)?;
        writeln!(f, "signs that a fault explains: {signs:?}")?;
        write!(
            f,
            "{resumes} tries to resume, {resets} resets, {inferred_deletes} inferred deletes, \
             {relists} relists of the steady sidecar"
        )
    }
}

fn mib(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(mib_in_round: impl Fn(u64) -> u64) -> Result<String> {
        let rss_bytes = (0..30).map(|round| mib_in_round(round) << 20).collect();
        Report { rss_bytes, ..Report::default() }.memory()
    }

    #[test]
    fn steady_growth_fails_and_warming_up_or_a_spike_does_not() {
        assert!(verdict(|round| 40 + round / 2).is_err());
        assert!(verdict(|round| 30 + round.min(10)).unwrap().contains("flat"));
        assert!(verdict(|round| if round == 25 { 90 } else { 40 }).unwrap().contains("flat"));
    }
}
