//! Random writers, watchers, workers and faults on a real control plane, under the checker in
//! [`crate::history`]. docs/soak.md has the method.
//!
//! A run is a series of rounds. At the end of each the writers stop, and every recording is checked
//! and dropped. The seed fixes what each participant chooses, though not how their steps
//! interleave.

mod callers;
mod clients;
mod config;
mod consistent;
mod controller;
mod coverage;
mod dialer;
mod faults;
mod http_watcher;
mod probe;
mod reader;
mod report;
mod rig;
mod roamer;
mod roaming;
mod rotation;
mod schedule;
mod shares;
mod signs;
mod subject;
mod throttle;
mod upstream;
mod watcher;
mod worker;
mod writer;

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use futures::future::{join_all, try_join_all};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;
use tokio::time::sleep;

use self::{
    callers::Accounts,
    clients::Position,
    controller::Controller,
    faults::FaultDeck,
    rig::{Cluster, SidecarRig},
    roaming::RoamingClients,
    schedule::{LocalFaults, Phase},
    subject::{NAMESPACE_LABEL, NAMESPACES, Subject},
    upstream::Upstream,
    writer::{Marks, Writers},
};
pub use self::{coverage::Coverage, faults::Fault, report::Report, schedule::Schedule};
use crate::{
    ControlPlane, Etcd, PATIENCE, Relay,
    history::{Gap, QueueStep},
};

/// How long the writers run in a round that has no fault.
const CALM_ROUND: Duration = Duration::from_secs(4);

/// How both informerds run. The code calls each a sidecar in either mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Mode {
    /// With no TLS and no tokens.
    Sidecar,
    /// As a shared service, with TLS, `--auth` and several callers.
    Shared,
}

impl Mode {
    /// Every kind of fault that the mode has.
    pub fn faults(self) -> Vec<Fault> {
        let all = Fault::value_variants().iter().copied();
        all.filter(|&fault| self == Self::Shared || !fault.needs_shared_mode()).collect()
    }
}

/// What to run. Rounds go on until `duration` has passed, there have been `count` faults, and each
/// kind of fault has come.
pub struct Plan {
    pub seed: u64,
    pub duration: Duration,
    pub count: usize,
    /// The kinds of fault to draw from.
    pub faults: Vec<Fault>,
    pub etcd: Etcd,
    pub mode: Mode,
    pub schedule: Schedule,
}

impl Plan {
    fn is_done(&self, elapsed: Duration, report: &Report) -> bool {
        elapsed >= self.duration
            && report.fault_count() >= self.count
            && self.faults.iter().all(|fault| report.faults.contains_key(fault))
    }
}

/// Runs a plan, and prints a line for each round. The error is the first violation.
pub async fn run(plan: &Plan) -> Result<Report> {
    for fault in &plan.faults {
        ensure!(plan.mode.faults().contains(fault), "{fault:?} needs shared mode");
    }
    println!("seed {}", plan.seed);
    let mut rng = StdRng::seed_from_u64(plan.seed);
    let plane = ControlPlane::start(plan.etcd).await;
    let relay = Relay::start(plane.address()).await;
    let kubeconfig = plane.kubeconfig_via(&relay.url());
    for name in NAMESPACES {
        let metadata = json!({"name": name, "labels": {NAMESPACE_LABEL: ""}});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        plane.api().create(&namespace).await;
    }
    let writers = [
        Writers::new(plane.api(), Subject::PodTemplates).await,
        Writers::new(plane.api(), Subject::Widgets).await,
    ];
    let accounts = match plan.mode {
        Mode::Sidecar => None,
        Mode::Shared => Some(Accounts::create(&plane.api()).await),
    };
    let cluster = Cluster { plane: &plane, kubeconfig: &kubeconfig, accounts: accounts.as_ref() };
    let rigs = [
        SidecarRig::start("steady", &cluster, Subject::Widgets, &writers, &mut rng).await,
        SidecarRig::start("killed", &cluster, Subject::PodTemplates, &writers, &mut rng).await,
    ];
    // They have a generator of their own, so their number does not change a seed's faults.
    let mut roaming_rng = StdRng::seed_from_u64(!plan.seed);
    let roaming = Subject::ALL.map(|subject| {
        let last_write = &writers[subject as usize].last_write;
        RoamingClients::start(&rigs, subject, last_write, &mut roaming_rng)
    });
    let connections = rigs.each_ref().map(|rig| rig.dialer.operator());
    let controller = Controller::new(plane.api(), connections).await;
    let steady = rigs[0].clients.each_ref().map(|clients| clients.probe.clone());
    let (local, upstream) = plan.faults.iter().partition(|fault| fault.is_local());
    let mut soak = Soak {
        rigs,
        roaming,
        upstream: Upstream { plane, relay, steady, rng: StdRng::from_rng(&mut rng) },
        upstream_faults: FaultDeck::new(upstream, &mut rng),
        local_faults: LocalFaults::new(plan.schedule, local, &mut rng),
        report: Report::new(plan.seed),
    };

    let violation = controller.run(StdRng::from_rng(&mut rng));
    let rounds = async {
        let started = Instant::now();
        while !plan.is_done(started.elapsed(), &soak.report) {
            let fault = soak.upstream_faults.draw();
            let round = soak.round(Some(fault), &writers, &mut rng).await;
            round.with_context(|| format!("seed {}, in a round with {fault:?}", plan.seed))?;
            controller.catch_up().await;
            let rss = soak.rigs.each_mut().map(SidecarRig::rss_bytes);
            soak.report.end_round(started.elapsed(), fault, rss);
        }
        let covered = soak.complete_coverage(plan.mode, &writers, &mut rng).await;
        covered.with_context(|| format!("seed {}, after the last fault", plan.seed))?;
        anyhow::Ok(controller.exercised().await)
    };
    let exercised = tokio::select! {
        exercised = rounds => exercised?,
        violation = violation => {
            let logs = describe(&soak.rigs, "the controller");
            return Err(violation).context(logs).context(format!("seed {}", plan.seed));
        }
    };
    soak.report.controller = exercised;
    drop(soak.roaming);
    let finished = try_join_all(soak.rigs.iter_mut().map(SidecarRig::finish)).await;
    finished.with_context(|| format!("seed {}, after the clients stopped", plan.seed))?;
    Ok(soak.report)
}

struct Soak {
    /// The first sidecar, the steady one, is never killed, so that a leak has time to show.
    rigs: [SidecarRig; 2],
    /// For each subject, the clients that move between the sidecars.
    roaming: [RoamingClients; 2],
    upstream: Upstream,
    upstream_faults: FaultDeck,
    local_faults: LocalFaults,
    report: Report,
}

/// A value for each cache: by sidecar, and then by subject.
type PerCache<T> = [[T; 2]; 2];

impl Soak {
    /// Adds rounds with no fault until every kind of answer in [`Coverage`] has been checked. The
    /// faults nearly always leave time for all of them, but nothing makes that certain.
    async fn complete_coverage(
        &mut self,
        mode: Mode,
        writers: &[Writers; 2],
        rng: &mut StdRng,
    ) -> Result<()> {
        let started = Instant::now();
        while let Some(what) = self.report.coverage.missing(mode) {
            ensure!(started.elapsed() < PATIENCE, "the run has checked no {what}");
            println!("no {what} yet, so a round with no fault follows");
            for rig in &mut self.rigs {
                rig.restore_scopes().await;
            }
            self.round(None, writers, rng).await?;
        }
        Ok(())
    }

    async fn round(
        &mut self,
        fault: Option<Fault>,
        writers: &[Writers; 2],
        rng: &mut StdRng,
    ) -> Result<()> {
        let over = Cell::new(false);
        let churn = join_all(writers.iter().map(|writers| writers.churn(rng.random(), &over)));
        let faults = async {
            let gaps = match fault {
                Some(fault) => self.run_faults(fault, writers).await,
                None => {
                    sleep(CALM_ROUND).await;
                    PerCache::default()
                }
            };
            over.set(true);
            gaps
        };
        let (_, gaps) = tokio::join!(churn, faults);

        let marks = [writers[0].mark_all().await, writers[1].mark_all().await];
        positions(&mut self.rigs, writers, marks).await;
        for (subject, writers) in Subject::ALL.into_iter().zip(writers) {
            let listed = writers.list().await;
            let api_version = writers.api_version();
            let mut truth = writers.take_truth();
            truth.check_list(&listed, |_| true).context("the apiserver's list")?;
            let gaps = gaps.map(|gaps| gaps[subject as usize]);
            // These come first, because they add to the signs of both caches.
            let roaming = &mut self.roaming[subject as usize];
            let checked = roaming.check_recordings(&truth, gaps, &mut self.report).await;
            checked.with_context(|| describe(&self.rigs, &format!("{subject:?}")))?;
            for (rig, gap) in self.rigs.iter_mut().zip(gaps) {
                rig.check_at_rest(subject, &api_version, &truth, gap, &mut self.report).await?;
            }
            truth.forget();
            writers.restore_truth(truth);
        }
        for rig in &self.rigs {
            rig.check_shares().await?;
        }
        self.report.writes = writers.iter().map(Writers::count).sum();
        Ok(())
    }

    /// Injects one upstream fault, with local faults before, during and after it. Returns, for each
    /// cache, the range of versions that it may have learned by a relist. Outside that range,
    /// watchers must see every single write.
    async fn run_faults(&mut self, fault: Fault, writers: &[Writers; 2]) -> PerCache<Option<Gap>> {
        let Self { rigs, upstream, local_faults, report, .. } = self;
        local_faults.begin_round();
        local_faults.run(Phase::Healthy, rigs, report).await;
        let before = positions(rigs, writers, Default::default()).await;
        for rig in rigs.iter_mut() {
            rig.begin_upstream(fault);
        }
        let recovered = Cell::new(false);
        let inject = async {
            upstream.inject(fault, writers).await;
            // Only a watch that was made after the fault can deliver these writes.
            let proofs = [writers[0].mark().await, writers[1].mark().await];
            for (probe, proof) in upstream.steady.iter().zip(proofs) {
                probe.reach(proof).await;
            }
            recovered.set(true);
            proofs
        };
        let meanwhile = local_faults.run(Phase::Upstream { recovered: &recovered }, rigs, report);
        let (proofs, ()) = tokio::join!(inject, meanwhile);
        let after = positions(rigs, writers, proofs).await;
        local_faults.run(Phase::Healthy, rigs, report).await;

        rigs.iter_mut().for_each(SidecarRig::restore_share);

        report.count(fault);
        for (before, after) in before[0].iter().zip(after[0]) {
            // A cache that was replaced counts from zero again.
            report.relists += after.relists.saturating_sub(before.relists);
        }
        for (rig, (before, after)) in rigs.iter().zip(before.iter().zip(after)) {
            for (clients, (before, after)) in rig.clients.iter().zip(before.iter().zip(after)) {
                clients.record(QueueStep::Outage(before.span_until(after)));
            }
        }
        let gap = |rig: usize, subject: usize| before[rig][subject].gap_until(after[rig][subject]);
        [0, 1].map(|rig| [gap(rig, 0), gap(rig, 1)])
    }
}

/// Names a part of the run that both sidecars serve, and quotes the ends of their logs.
fn describe(rigs: &[SidecarRig; 2], part: &str) -> String {
    rigs.each_ref().map(|rig| rig.describe(part)).join("\n")
}

/// Waits until every cache is live and has the `marks` of its subject.
async fn positions(
    rigs: &mut [SidecarRig; 2],
    writers: &[Writers; 2],
    marks: [Marks; 2],
) -> PerCache<Position> {
    let mut position = async |rig: usize, subject: usize| {
        rigs[rig].clients[subject].position(&writers[subject].api_version(), marks[subject]).await
    };
    [[position(0, 0).await, position(0, 1).await], [position(1, 0).await, position(1, 1).await]]
}
