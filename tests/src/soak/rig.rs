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
    history::{Gap, Object, QueueStep, Stream, Truth, Violation, WatchStep, Work},
};

const WATCHERS: usize = 4;
const WORKERS: usize = 3;
pub(super) const RETRY: Duration = Duration::from_millis(300);

/// The log holds a few seconds of writes, so that absent and stalled watchers get RESET.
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

pub(super) struct SidecarRig {
    name: &'static str,
    sidecar: Sidecar,
    kills: u64,
    /// Watchers and workers connect through this relay; checks do not.
    relay: Relay,
    endpoint: Endpoint,
    _watchers: JoinSet<()>,
    streams: Vec<(UnboundedReceiver<WatchStep>, Stream)>,
    workers: JoinSet<()>,
    recorder: UnboundedSender<QueueStep>,
    queue_steps: UnboundedReceiver<QueueStep>,
    work: Work,
}

/// A live cache's version, how often it has relisted, and how often its sidecar was killed.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub(super) version: u64,
    pub(super) relists: u64,
    pub(super) kills: u64,
}

/// Asks a sidecar for its status without borrowing its [`SidecarRig`].
pub(super) struct Probe(CacheClient<Channel>);

impl Probe {
    /// Waits until the cache is live at `version` or later. Returns its version and relists.
    pub(super) async fn wait_for_version(&self, version: u64) -> (u64, u64) {
        eventually("the cache to catch up", async || {
            let status = self.0.clone().status(StatusRequest {}).await.ok()?;
            let cache = status.into_inner().caches.pop().filter(|c| c.phase() == Phase::Live)?;
            let at = cache.state?.resource_version.parse().ok()?;
            (at >= version).then_some((at, cache.relists))
        })
        .await
    }
}

impl SidecarRig {
    pub(super) async fn start(name: &'static str, kubeconfig: &Path, rng: &mut StdRng) -> Self {
        let sidecar = Sidecar::with_config(kubeconfig, CONFIG, &[]).await;
        let relay = Relay::start(sidecar.address().parse().expect("a TCP address")).await;
        let endpoint = Endpoint::from_shared(format!("http://{}", relay.address())).unwrap();
        let mut watchers = JoinSet::new();
        let streams = iter::repeat_with(|| {
            let (recording, steps) = unbounded_channel();
            let endpoint = endpoint.clone();
            let rng = StdRng::from_rng(rng);
            watchers.spawn(Watcher { endpoint, rng, recording }.run());
            (steps, Stream::default())
        });
        let streams = streams.take(WATCHERS).collect();
        let (recorder, queue_steps) = unbounded_channel();
        let mut rig = Self {
            name,
            sidecar,
            kills: 0,
            relay,
            endpoint,
            _watchers: watchers,
            streams,
            workers: JoinSet::new(),
            recorder,
            queue_steps,
            work: Work::default(),
        };
        rig.start_workers(rng);
        rig
    }

    pub(super) async fn inject(&mut self, fault: Fault, rng: &mut StdRng) {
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
        (0..WORKERS).for_each(|worker| _ = self.recorder.send(QueueStep::Left { worker }));
        sleep(outage).await;
        if fault == Fault::KillSidecar {
            self.kills += 1;
            _ = self.recorder.send(QueueStep::Restarted);
            self.sidecar.restart().await;
        }
        self.relay.heal();
        self.start_workers(rng);
    }

    fn start_workers(&mut self, rng: &mut StdRng) {
        for id in 0..WORKERS {
            let endpoint = self.endpoint.clone();
            let recording = self.recorder.clone();
            self.workers
                .spawn(Worker { id, endpoint, rng: StdRng::from_rng(rng), recording }.run());
        }
    }

    pub(super) fn probe(&self) -> Probe {
        Probe(self.sidecar.cache())
    }

    pub(super) async fn position(&self, at_least: u64) -> Position {
        let (version, relists) = self.probe().wait_for_version(at_least).await;
        Position { version, relists, kills: self.kills }
    }

    /// Checks the sidecar's reads, then each recording, waiting for it to catch up with the truth.
    /// No write may be in flight.
    pub(super) async fn check_at_rest(
        &mut self,
        truth: &Truth,
        gap: Option<Gap>,
        report: &mut Report,
    ) -> Result<()> {
        self.position(truth.version()).await;
        self.check_reads(truth).await?;
        for (index, (recording, stream)) in self.streams.iter_mut().enumerate() {
            let check = |steps: &[WatchStep]| {
                report.count_steps(steps);
                stream.feed(truth, gap, steps).map(|()| stream.check_at_rest(truth, gap))
            };
            settle(recording, check).await.with_context(|| format!("watcher {index}"))?;
        }
        let check = |queue_steps: &[QueueStep]| {
            report.items +=
                queue_steps.iter().filter(|step| matches!(step, QueueStep::Took { .. })).count();
            self.work.feed(truth, queue_steps).map(|()| self.work.check_at_rest(truth, gap))
        };
        settle(&mut self.queue_steps, check).await.context("the queue")
    }

    async fn check_reads(&self, truth: &Truth) -> Result<()> {
        let all = ListRequest { resource: RESOURCE.into(), ..Default::default() };
        let listed: Vec<_> = self.sidecar.list(all).await?.iter().map(observed).collect();
        truth.check_list(&listed, |_| true).context("List")?;

        let lookup = async |index: &str, value: String, wanted: &dyn Fn(&Object) -> bool| {
            let request = GetByIndexRequest {
                resource: RESOURCE.into(),
                index: index.into(),
                values: vec![value],
                ..Default::default()
            };
            let found = self.sidecar.get_by_index(request.clone()).await?;
            let found: Vec<_> = found.iter().map(observed).collect();
            truth.check_list(&found, wanted).with_context(|| format!("{request:?}"))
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

    /// The sidecar's name and the end of its log, for a failure's message.
    pub(super) fn describe(&self) -> String {
        let log = self.sidecar.log();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(20)..].join("\n");
        format!("the {} sidecar, whose log ends:\n{tail}", self.name)
    }
}

/// Gives `check` each new part of a recording. An outer error from `check` is a violation at once.
/// An inner error names what the recording still lacks, and becomes a violation if that does not
/// come in time.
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
