//! When the local faults come, and at which sidecar.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use futures::future::join_all;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use tokio::time::sleep;

use super::{Fault, Report, faults::FaultDeck, rig::SidecarRig};

/// The most kinds of local fault that one sidecar meets in a round of a dense schedule.
const MOST_KINDS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Schedule {
    /// One local fault at a time, some seconds apart.
    Sparse,
    /// Each sidecar has its own series of local faults, with short pauses.
    Dense,
}

/// A part of a round.
#[derive(Clone, Copy)]
pub(super) enum Phase<'a> {
    /// Before or after the upstream fault.
    Healthy,
    /// From the start of the upstream fault until the flag is set.
    Upstream { recovered: &'a Cell<bool> },
}

impl Phase<'_> {
    /// Whether another local fault follows, after `count` of them.
    fn goes_on(self, count: usize) -> bool {
        match self {
            Self::Healthy => count == 0,
            Self::Upstream { recovered } => !recovered.get(),
        }
    }
}

pub(super) enum LocalFaults {
    Sparse(Box<Series>),
    Dense(Box<[Series; 2]>),
}

/// Local faults that come one after another.
pub(super) struct Series {
    deck: FaultDeck,
    /// In a dense schedule, the kinds that this round has.
    hand: Vec<Fault>,
    rng: StdRng,
}

impl LocalFaults {
    pub(super) fn new(schedule: Schedule, kinds: Vec<Fault>, rng: &mut StdRng) -> Self {
        let mut series = |kinds| Series {
            deck: FaultDeck::new(kinds, rng),
            hand: Vec::new(),
            rng: StdRng::from_rng(rng),
        };
        match schedule {
            Schedule::Sparse => Self::Sparse(series(kinds).into()),
            Schedule::Dense => {
                let gentle = kinds.iter().copied().filter(|kind| !kind.empties_a_cache());
                Self::Dense([series(gentle.collect()), series(kinds)].into())
            }
        }
    }

    /// A fault excuses some disturbances until its round ends. If every round had every kind, few
    /// disturbances would ever count. So a dense round repeats a few kinds.
    pub(super) fn begin_round(&mut self) {
        let Self::Dense(both) = self else { return };
        for series in both.iter_mut().filter(|series| !series.deck.is_empty()) {
            let kinds = series.rng.random_range(1..=MOST_KINDS);
            series.hand = (0..kinds).map(|_| series.deck.draw()).collect();
        }
    }

    /// Injects the local faults of one phase, and returns when the last has ended.
    pub(super) async fn run(
        &mut self,
        phase: Phase<'_>,
        rigs: &mut [SidecarRig; 2],
        report: &mut Report,
    ) {
        match self {
            Self::Sparse(series) => series.run_sparse(phase, rigs, report).await,
            Self::Dense(both) => {
                let report = RefCell::new(report);
                let pairs = both.iter_mut().zip(rigs);
                join_all(pairs.map(|(series, rig)| series.run_dense(phase, rig, &report))).await;
            }
        }
    }
}

impl Series {
    async fn run_sparse(
        &mut self,
        phase: Phase<'_>,
        rigs: &mut [SidecarRig; 2],
        report: &mut Report,
    ) {
        for _ in (0..).take_while(|&count| phase.goes_on(count)) {
            sleep(Duration::from_millis(self.rng.random_range(500..3500))).await;
            let fault = self.deck.draw();
            let rig = if fault.empties_a_cache() { 1 } else { self.rng.random_range(0..2) };
            rigs[rig].inject(fault).await;
            report.count(fault);
            if matches!(phase, Phase::Upstream { .. }) {
                sleep(Duration::from_secs(2)).await;
            }
        }
    }

    async fn run_dense(
        &mut self,
        phase: Phase<'_>,
        rig: &mut SidecarRig,
        report: &RefCell<&mut Report>,
    ) {
        // A healthy phase has two faults.
        for _ in (0..).take_while(|&count| phase.goes_on(count / 2)) {
            let Some(&fault) = self.hand.choose(&mut self.rng) else { return };
            sleep(Duration::from_millis(self.rng.random_range(200..1500))).await;
            rig.inject(fault).await;
            report.borrow_mut().count(fault);
        }
    }
}
