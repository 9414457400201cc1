//! The clients of one resource that move between the sidecars, and the checks of those at rest.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Context, Result};
use rand::{SeedableRng, rngs::StdRng};
use tokio::{
    sync::mpsc::{UnboundedReceiver, unbounded_channel},
    task::JoinSet,
};

use super::{
    Report,
    callers::Caller,
    clients::{Recording, settle},
    http_watcher::HttpWatcher,
    rig::SidecarRig,
    roamer::Roamer,
    subject::Subject,
    watcher::Watcher,
    writer::LastWrite,
};
use crate::history::{Gap, HttpStep, Moves, Reflector, Truth, WatchStep};

pub(super) const ROAMERS: usize = 2;
/// The timeouts of each HTTP watcher, in seconds. Short watches make many reconnects, and get a
/// bookmark 2 s before their end. Long ones are still open when their cache lists again.
pub(super) const HTTP_TIMEOUTS: [Range<u64>; 4] = [3..5, 3..6, 3..8, 10..25];

#[derive(Default)]
pub(super) struct RoamingClients {
    tasks: JoinSet<()>,
    roamers: Vec<(Recording, Moves)>,
    http_watchers: Vec<(UnboundedReceiver<HttpStep>, Reflector)>,
    over_share: Arc<AtomicUsize>,
}

impl RoamingClients {
    pub(super) fn start(
        rigs: &[SidecarRig; 2],
        subject: Subject,
        last_write: &LastWrite,
        rng: &mut StdRng,
    ) -> Self {
        let mut clients = Self::default();
        for _ in 0..ROAMERS {
            let targets = rigs.each_ref().map(|rig| rig.clients[subject as usize].target.clone());
            // One of the two caches promises order only within a namespace.
            let (sender, recording) = Recording::new(true);
            let rng = StdRng::from_rng(rng);
            let watcher = Watcher { target: targets[0].clone(), rng, recording: sender };
            let over_share = clients.over_share.clone();
            clients.tasks.spawn(Roamer { watcher, targets, over_share }.run());
            clients.roamers.push((recording, Moves::default()));
        }
        for (index, timeouts) in HTTP_TIMEOUTS.into_iter().enumerate() {
            // One account is used on both listeners.
            let caller = if index == 0 { Caller::Roamer } else { Caller::Reflector };
            let listeners = rigs.each_ref().map(|rig| rig.http_client(caller));
            let (sender, steps) = unbounded_channel();
            let rng = StdRng::from_rng(rng);
            let watcher = HttpWatcher::new(subject, listeners, last_write.clone(), rng, sender);
            clients.tasks.spawn(watcher.run(timeouts));
            clients.http_watchers.push((steps, Reflector::default()));
        }
        clients
    }

    /// Checks each recording, and waits for it to catch up with the truth. `gaps` are those of the
    /// two caches. No write may be in flight.
    pub(super) async fn check_recordings(
        &mut self,
        truth: &Truth,
        gaps: [Option<Gap>; 2],
        report: &mut Report,
    ) -> Result<()> {
        let gap = gaps.into_iter().flatten().reduce(Gap::span);
        for (index, (recording, moves)) in self.roamers.iter_mut().enumerate() {
            let count = |steps: &[WatchStep]| {
                report.count_events(steps);
                moves.feed(steps, &mut report.coverage.moves);
            };
            recording.check(truth, gap, count).await.with_context(|| format!("roamer {index}"))?;
        }
        for (index, (steps, reflector)) in self.http_watchers.iter_mut().enumerate() {
            let check = |steps: &[HttpStep]| {
                reflector.feed(truth, steps, &mut report.coverage.http)?;
                Ok(reflector.check_at_rest(truth))
            };
            settle(steps, check).await.with_context(|| format!("HTTP watcher {index}"))?;
        }
        report.coverage.over_share += self.over_share.swap(0, Ordering::Relaxed);
        Ok(())
    }
}
