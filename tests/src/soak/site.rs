//! One sidecar with its watchers and workers, the faults that hit it alone, and its checks.

use std::{error::Error, iter, path::Path, time::Duration};

use anyhow::{Context, Result};
use informerd_proto::v1::{
    GetByIndexRequest, ListRequest, StatusRequest, cache_client::CacheClient, cache_status::Phase,
};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::{
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    task::JoinSet,
    time::{Instant, sleep},
};
use tonic::{
    Code, Status,
    transport::{Channel, Endpoint},
};

use super::{
    Fault, Report, faults,
    watcher::Watcher,
    worker::Worker,
    writer::{COLORS, NAMESPACES, RESOURCE, VALUES, observed},
};
use crate::{
    PATIENCE, Relay, Sidecar, eventually,
    history::{Act, Gap, Object, Seen, Stream, Truth, Violation, Work},
};

const WATCHERS: usize = 4;
const WORKERS: usize = 3;
pub(super) const RETRY: Duration = Duration::from_millis(300);

/// The log holds a few seconds of writes, so that absent and stalled readers fall off it.
const CONFIG: &str = "
caches: [{resource: podtemplates}]
limits: {logBytes: 65536, stallTimeout: 2s}
";

/// Whether a fault explains an error: the sidecar is not ready, or the connection broke.
pub(super) fn is_explained(status: &Status) -> bool {
    let cut_short = matches!(status.code(), Code::Unknown | Code::Internal | Code::Cancelled);
    status.code() == Code::Unavailable
        || status.source().is_some()
        || (cut_short && status.details().is_empty())
}

pub(super) struct Site {
    name: &'static str,
    sidecar: Sidecar,
    kills: u64,
    /// Watchers and workers connect through it; checks do not.
    relay: Relay,
    endpoint: Endpoint,
    _watchers: JoinSet<()>,
    streams: Vec<(UnboundedReceiver<Seen>, Stream)>,
    workers: JoinSet<()>,
    recorder: UnboundedSender<Act>,
    acts: UnboundedReceiver<Act>,
    work: Work,
}

/// How far a live cache has come, and how often it has listed.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub(super) version: u64,
    pub(super) relists: u64,
    pub(super) kills: u64,
}

/// Asks a sidecar for its status while the site is busy.
pub(super) struct Probe(CacheClient<Channel>);

impl Probe {
    /// Waits until the cache is live at `version` or later. Returns its version and relists.
    pub(super) async fn reach(&self, version: u64) -> (u64, u64) {
        eventually("the cache to catch up", async || {
            let status = self.0.clone().status(StatusRequest {}).await.ok()?;
            let cache = status.into_inner().caches.pop().filter(|c| c.phase() == Phase::Live)?;
            let at = cache.state?.resource_version.parse().ok()?;
            (at >= version).then_some((at, cache.relists))
        })
        .await
    }
}

impl Site {
    pub(super) async fn start(name: &'static str, kubeconfig: &Path, rng: &mut StdRng) -> Self {
        let sidecar = Sidecar::with_config(kubeconfig, CONFIG, &[]).await;
        let relay = Relay::start(sidecar.address().parse().expect("a TCP address")).await;
        let endpoint = Endpoint::from_shared(format!("http://{}", relay.address())).unwrap();
        let mut watchers = JoinSet::new();
        let streams = iter::repeat_with(|| {
            let (recording, steps) = unbounded_channel();
            let (endpoint, rng) = (endpoint.clone(), StdRng::from_rng(rng));
            watchers.spawn(Watcher { endpoint, rng, recording }.run());
            (steps, Stream::default())
        });
        let streams = streams.take(WATCHERS).collect();
        let (recorder, acts) = unbounded_channel();
        let mut site = Self {
            name,
            sidecar,
            kills: 0,
            relay,
            endpoint,
            _watchers: watchers,
            streams,
            workers: JoinSet::new(),
            recorder,
            acts,
            work: Work::default(),
        };
        site.start_workers(rng);
        site
    }

    pub(super) async fn suffer(&mut self, fault: Fault, rng: &mut StdRng) {
        let outage = Duration::from_millis(rng.random_range(0..1000));
        if fault == Fault::SlowClients {
            faults::slow(&self.relay);
            sleep(outage).await;
            return self.relay.heal();
        }
        match fault {
            Fault::KillSidecar => self.sidecar.kill(),
            _ => self.relay.cut(),
        }
        // A worker learns of a broken link later than the sidecar does. Ending them all before
        // any can join again keeps that delay out of the recording.
        self.workers.shutdown().await;
        (0..WORKERS).for_each(|worker| _ = self.recorder.send(Act::Left { worker }));
        sleep(outage).await;
        if fault == Fault::KillSidecar {
            self.kills += 1;
            _ = self.recorder.send(Act::Restarted);
            self.sidecar.restart().await;
        }
        self.relay.heal();
        self.start_workers(rng);
    }

    fn start_workers(&mut self, rng: &mut StdRng) {
        for id in 0..WORKERS {
            let (endpoint, recording) = (self.endpoint.clone(), self.recorder.clone());
            self.workers
                .spawn(Worker { id, endpoint, rng: StdRng::from_rng(rng), recording }.run());
        }
    }

    pub(super) fn probe(&self) -> Probe {
        Probe(self.sidecar.cache())
    }

    pub(super) async fn position(&self, at_least: u64) -> Position {
        let (version, relists) = self.probe().reach(at_least).await;
        Position { version, relists, kills: self.kills }
    }

    /// With no write in flight: checks reads, and each recording until it is complete.
    pub(super) async fn rest(
        &mut self,
        truth: &Truth,
        gap: Option<Gap>,
        report: &mut Report,
    ) -> Result<()> {
        self.position(truth.version()).await;
        self.check_reads(truth).await?;
        for (index, (recording, stream)) in self.streams.iter_mut().enumerate() {
            let check = |steps: &[Seen]| {
                report.count_steps(steps);
                stream.feed(truth, gap, steps).map(|()| stream.rest(truth, gap))
            };
            settle(recording, check).await.with_context(|| format!("watcher {index}"))?;
        }
        let check = |acts: &[Act]| {
            report.items += acts.iter().filter(|act| matches!(act, Act::Took { .. })).count();
            self.work.feed(truth, acts).map(|()| self.work.rest(truth, gap))
        };
        settle(&mut self.acts, check).await.context("the queue")
    }

    async fn check_reads(&self, truth: &Truth) -> Result<()> {
        let all = ListRequest { resource: RESOURCE.into(), ..Default::default() };
        let listed: Vec<_> = self.sidecar.list(all).await?.iter().map(observed).collect();
        truth.agrees(&listed, |_| true).context("List")?;

        let lookup = async |index: &str, value: String, wanted: &dyn Fn(&Object) -> bool| {
            let (resource, index, values) = (RESOURCE.into(), index.into(), vec![value]);
            let request = GetByIndexRequest { resource, index, values, ..Default::default() };
            let found = self.sidecar.get_by_index(request.clone()).await?;
            let found: Vec<_> = found.iter().map(observed).collect();
            truth.agrees(&found, wanted).with_context(|| format!("{request:?}"))
        };
        for namespace in NAMESPACES {
            lookup("namespace", namespace.into(), &|o| o.key.starts_with(namespace)).await?;
        }
        for color in COLORS {
            lookup("label:color", color.into(), &|o| o.color == color).await?;
        }
        for value in 0..VALUES {
            lookup("owner", format!("owner-{value}"), &|o| o.value == value).await?;
            lookup(".template.spec.nodeName", format!("node-{value}"), &|o| o.value == value)
                .await?;
        }
        Ok(())
    }

    pub(super) fn rss_bytes(&mut self) -> u64 {
        self.sidecar.process().rss_bytes()
    }

    /// Its name and the end of its log, for a failure.
    pub(super) fn describe(&self) -> String {
        let log = self.sidecar.log();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(20)..].join("\n");
        format!("the {} sidecar, whose log ends:\n{tail}", self.name)
    }
}

/// Gives `check` each new part of a recording. Its outer error is a violation at once; its inner
/// one says what has yet to come, and is a violation if that never does.
async fn settle<T>(
    recording: &mut UnboundedReceiver<T>,
    mut check: impl FnMut(&[T]) -> Result<Result<(), Violation>, Violation>,
) -> Result<(), Violation> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let steps: Vec<_> = iter::from_fn(|| recording.try_recv().ok()).collect();
        match check(&steps)? {
            Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(100)).await,
            verdict => return verdict,
        }
    }
}
