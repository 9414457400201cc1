//! Random writers, watchers, workers and faults on a real control plane, under the checker in
//! [`crate::history`]. docs/soak.md has the method.
//!
//! A run is a series of rounds. Each ends at rest, where every recording is checked and dropped.
//! The seed fixes what each participant chooses, though not how their steps interleave.

mod faults;
mod report;
mod site;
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
    faults::{Deck, Upstream},
    site::Site,
    writer::Writers,
};
use crate::{ControlPlane, Etcd, Relay, history::Gap};

/// What to run.
pub struct Plan {
    pub seed: u64,
    /// No round starts after this, unless a kind of fault has not had its turn.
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
        sites: [
            Site::start("steady", &kubeconfig, &mut rng).await,
            Site::start("killed", &kubeconfig, &mut rng).await,
        ],
        upstream: Upstream { plane, relay },
        upstream_faults: Deck::new(upstream, &mut rng),
        local_faults: Deck::new(local, &mut rng),
        report: Report::new(plan.seed),
    };

    let started = Instant::now();
    while started.elapsed() < plan.duration || soak.report.faults.len() < plan.faults.len() {
        let fault = soak.upstream_faults.draw();
        let round = soak.round(fault, &writers, &mut rng).await;
        round.with_context(|| format!("seed {}, in a round with {fault:?}", plan.seed))?;
        let rss = soak.sites.each_mut().map(Site::rss_bytes);
        soak.report.end_round(started.elapsed(), fault, rss);
    }
    Ok(soak.report)
}

struct Soak {
    /// The first is never killed, so that a leak has time to show.
    sites: [Site; 2],
    upstream: Upstream,
    upstream_faults: Deck,
    local_faults: Deck,
    report: Report,
}

impl Soak {
    async fn round(&mut self, fault: Fault, writers: &Writers, rng: &mut StdRng) -> Result<()> {
        let over = Cell::new(false);
        let churn = writers.churn(rng.random(), &over);
        let trouble = async {
            let gaps = self.trouble(fault, writers, rng).await;
            over.set(true);
            gaps
        };
        let ((), gaps) = tokio::join!(churn, trouble);

        writers.mark_all().await;
        let listed = writers.list().await;
        let mut truth = writers.take_truth();
        truth.agrees(&listed, |_| true).context("the apiserver's list")?;
        for (site, gap) in self.sites.iter_mut().zip(gaps) {
            let checked = site.rest(&truth, gap, &mut self.report).await;
            checked.with_context(|| site.describe())?;
        }
        self.report.writes = writers.count();
        truth.forget();
        writers.restore_truth(truth);
        Ok(())
    }

    /// One fault upstream, with local ones before, during and after it. It returns where each
    /// sidecar may have relisted; everywhere else, watchers are held to every single write.
    async fn trouble(
        &mut self,
        fault: Fault,
        writers: &Writers,
        rng: &mut StdRng,
    ) -> [Option<Gap>; 2] {
        let Self { sites, upstream, local_faults, report, .. } = self;
        let (outage, steady) =
            (Duration::from_millis(rng.random_range(200..3000)), sites[0].probe());
        let mut local_fault = async |sites: &mut [Site; 2]| {
            sleep(Duration::from_millis(rng.random_range(500..3500))).await;
            let fault = local_faults.draw();
            let site = if fault == Fault::KillSidecar { 1 } else { rng.random_range(0..2) };
            sites[site].suffer(fault, rng).await;
            report.count(fault);
        };

        local_fault(sites).await;
        let before = [sites[0].position(0).await, sites[1].position(0).await];
        let recovered = Cell::new(false);
        let suffer = async {
            upstream.suffer(fault, outage, writers).await;
            // Only a watch that was made after the fault can deliver this write.
            let proof = writers.mark().await;
            steady.reach(proof).await;
            recovered.set(true);
            proof
        };
        let meanwhile = async {
            while !recovered.get() {
                local_fault(sites).await;
                sleep(Duration::from_secs(2)).await;
            }
        };
        let (proof, ()) = tokio::join!(suffer, meanwhile);
        let after = [sites[0].position(proof).await, sites[1].position(proof).await];
        local_fault(sites).await;

        report.count(fault);
        report.relists += after[0].relists - before[0].relists;
        [0, 1].map(|site| {
            let (before, after) = (before[site], after[site]);
            let listed = (before.kills, before.relists) != (after.kills, after.relists);
            listed.then_some(Gap { from: before.version, to: after.version })
        })
    }
}
