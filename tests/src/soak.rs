//! Random writers, watchers, workers and faults on a real control plane, under the checker in
//! [`crate::history`]. docs/soak.md has the method.
//!
//! A run is a series of rounds. At the end of each the writers stop, and every recording is checked
//! and dropped. The seed fixes what each participant chooses, though not how their steps
//! interleave.

mod faults;
mod report;
mod rig;
mod watcher;
mod worker;
mod writer;

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::time::sleep;

pub use self::{faults::Fault, report::Report};
use self::{
    faults::{FaultDeck, Upstream},
    rig::SidecarRig,
    writer::Writers,
};
use crate::{ControlPlane, Etcd, Relay, history::Gap};

/// What to run.
pub struct Plan {
    pub seed: u64,
    /// No round starts after this much time, unless some kind of fault has not run yet.
    pub duration: Duration,
    /// The kinds of fault to draw from.
    pub faults: Vec<Fault>,
    pub etcd: Etcd,
}

/// Runs a plan, and prints a line for each round. The error is the first violation.
pub async fn run(plan: &Plan) -> Result<Report> {
    println!("seed {}", plan.seed);
    let mut rng = StdRng::seed_from_u64(plan.seed);
    let plane = ControlPlane::start(plan.etcd).await;
    let relay = Relay::start(plane.address()).await;
    let kubeconfig = plane.kubeconfig_via(&relay.url());
    let writers = Writers::new(plane.api()).await;
    let (local, upstream) = plan.faults.iter().partition(|fault| fault.is_local());
    let mut soak = Soak {
        rigs: [
            SidecarRig::start("steady", &kubeconfig, &mut rng).await,
            SidecarRig::start("killed", &kubeconfig, &mut rng).await,
        ],
        upstream: Upstream { plane, relay },
        upstream_faults: FaultDeck::new(upstream, &mut rng),
        local_faults: FaultDeck::new(local, &mut rng),
        report: Report::new(plan.seed),
    };

    let started = Instant::now();
    while started.elapsed() < plan.duration || soak.report.faults.len() < plan.faults.len() {
        let fault = soak.upstream_faults.draw();
        let round = soak.round(fault, &writers, &mut rng).await;
        round.with_context(|| format!("seed {}, in a round with {fault:?}", plan.seed))?;
        let rss = soak.rigs.each_mut().map(SidecarRig::rss_bytes);
        soak.report.end_round(started.elapsed(), fault, rss);
    }
    Ok(soak.report)
}

struct Soak {
    /// The first sidecar is never killed, so that a leak has time to show.
    rigs: [SidecarRig; 2],
    upstream: Upstream,
    upstream_faults: FaultDeck,
    local_faults: FaultDeck,
    report: Report,
}

impl Soak {
    async fn round(&mut self, fault: Fault, writers: &Writers, rng: &mut StdRng) -> Result<()> {
        let over = Cell::new(false);
        let churn = writers.churn(rng.random(), &over);
        let faults = async {
            let gaps = self.run_faults(fault, writers, rng).await;
            over.set(true);
            gaps
        };
        let ((), gaps) = tokio::join!(churn, faults);

        writers.mark_all().await;
        let listed = writers.list().await;
        let mut truth = writers.take_truth();
        truth.check_list(&listed, |_| true).context("the apiserver's list")?;
        for (rig, gap) in self.rigs.iter_mut().zip(gaps) {
            let checked = rig.check_at_rest(&truth, gap, &mut self.report).await;
            checked.with_context(|| rig.describe())?;
        }
        self.report.writes = writers.count();
        truth.forget();
        writers.restore_truth(truth);
        Ok(())
    }

    /// Injects one upstream fault, with local faults before, during and after it. Returns, for each
    /// sidecar, the range of versions that it may have learned by a relist. Outside that range,
    /// watchers must see every single write.
    async fn run_faults(
        &mut self,
        fault: Fault,
        writers: &Writers,
        rng: &mut StdRng,
    ) -> [Option<Gap>; 2] {
        let Self { rigs, upstream, local_faults, report, .. } = self;
        let outage = Duration::from_millis(rng.random_range(200..3000));
        let steady = rigs[0].probe();
        let mut local_fault = async |rigs: &mut [SidecarRig; 2]| {
            sleep(Duration::from_millis(rng.random_range(500..3500))).await;
            let fault = local_faults.draw();
            let rig = if fault == Fault::KillSidecar { 1 } else { rng.random_range(0..2) };
            rigs[rig].inject(fault, rng).await;
            report.count(fault);
        };

        local_fault(rigs).await;
        let before = [rigs[0].position(0).await, rigs[1].position(0).await];
        let recovered = Cell::new(false);
        let inject = async {
            upstream.inject(fault, outage, writers).await;
            // Only a watch that was made after the fault can deliver this write.
            let proof = writers.mark().await;
            steady.wait_for_version(proof).await;
            recovered.set(true);
            proof
        };
        let meanwhile = async {
            while !recovered.get() {
                local_fault(rigs).await;
                sleep(Duration::from_secs(2)).await;
            }
        };
        let (proof, ()) = tokio::join!(inject, meanwhile);
        let after = [rigs[0].position(proof).await, rigs[1].position(proof).await];
        local_fault(rigs).await;

        report.count(fault);
        report.relists += after[0].relists - before[0].relists;
        [0, 1].map(|rig| {
            let (before, after) = (before[rig], after[rig]);
            let listed = (before.kills, before.relists) != (after.kills, after.relists);
            listed.then_some(Gap { from: before.version, to: after.version })
        })
    }
}
