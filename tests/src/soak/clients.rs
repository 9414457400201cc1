//! The clients of one cache of one sidecar, their recordings, and the checks of those at rest.

use std::{iter, mem::take, ops::Range, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use informerd_proto::v1::{self, GetByIndexRequest, ListRequest, cache_client::CacheClient};
use rand::{SeedableRng, rngs::StdRng};
use tokio::{
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    task::JoinSet,
    time::{Instant, sleep},
};

use super::{
    Report,
    callers::Caller,
    consistent,
    dialer::Dialer,
    probe::Probe,
    reader,
    signs::{Link, Signs},
    subject::{COLORS, NAMESPACES, Subject, VALUES, observed},
    watcher::Watcher,
    worker::Worker,
    writer::{LastWrite, Marks},
};
use crate::{
    PATIENCE,
    history::{
        CacheStep, Gap, Object, QueueStep, Sign, Streams, Truth, Upset, Violation, WatchStep, Work,
        check_signs,
    },
    parse, within,
};

pub(super) const WATCHERS: usize = 3;
pub(super) const WORKERS: usize = 3;
pub(super) const RETRY: Duration = Duration::from_millis(300);

/// What a client needs to know of its cache.
#[derive(Clone)]
pub(super) struct Target {
    pub(super) subject: Subject,
    /// Whether the cache watches each namespace separately.
    pub(super) is_split: bool,
    pub(super) signs: Signs,
    pub(super) dialer: Dialer,
}

/// Where a live cache is.
#[derive(Clone, Copy)]
pub(super) struct Position {
    /// Its version in each namespace.
    versions: Marks,
    pub(super) relists: u64,
    /// How many faults may have made it start from a new list, which `relists` does not count.
    restarts: u64,
}

impl Position {
    /// The versions that the cache may have learned by a list, on its way to `later`.
    pub(super) fn gap_until(self, later: Self) -> Option<Gap> {
        let listed = (self.restarts, self.relists) != (later.restarts, later.relists);
        self.span_until(later).filter(|_| listed)
    }

    pub(super) fn span_until(self, later: Self) -> Option<Gap> {
        Some(Gap { from: self.versions.into_iter().min()?, to: later.versions.into_iter().max()? })
    }
}

/// One client's steps, and what the checker knows of that client.
pub(super) struct Recording {
    steps: UnboundedReceiver<WatchStep>,
    streams: Streams,
}

/// The workers of one worker process.
#[derive(Default)]
pub(super) struct Process {
    /// How many processes came before this one.
    number: usize,
    tasks: JoinSet<()>,
}

impl Process {
    fn workers(&self) -> Range<usize> {
        self.number * WORKERS..(self.number + 1) * WORKERS
    }
}

pub(super) struct Clients {
    pub(super) target: Target,
    pub(super) probe: Probe,
    tasks: JoinSet<()>,
    watchers: Vec<Recording>,
    reader: Recording,
    consistent_reads: UnboundedReceiver<consistent::Read>,
    workers: Process,
    queue_recorder: UnboundedSender<QueueStep>,
    queue_steps: UnboundedReceiver<QueueStep>,
    work: Work,
    cache_steps: UnboundedReceiver<CacheStep>,
    relists: u64,
    restarts: u64,
}

impl Clients {
    /// Waits for the cache to sync, and starts its clients.
    pub(super) async fn start(
        dialer: &Dialer,
        subject: Subject,
        is_split: bool,
        last_write: &LastWrite,
        rng: &mut StdRng,
    ) -> Self {
        let client = CacheClient::new(dialer.connect(Caller::Inspector, Link::Direct));
        let probe = Probe { client, subject };
        probe.reach(Marks::default()).await;
        let (signs, cache_steps) = unbounded_channel();
        let target = Target { subject, is_split, signs: Signs(signs), dialer: dialer.clone() };
        let (queue_recorder, queue_steps) = unbounded_channel();
        let (reads, reader) = Recording::new(is_split);
        let (consistent_recorder, consistent_reads) = unbounded_channel();
        let mut clients = Self {
            target: target.clone(),
            probe,
            tasks: JoinSet::new(),
            watchers: Vec::new(),
            reader,
            consistent_reads,
            workers: Process::default(),
            queue_recorder,
            queue_steps,
            work: Work::default(),
            cache_steps,
            relists: 0,
            restarts: 0,
        };
        clients.tasks.spawn(reader::run(target.clone(), reads));
        clients.tasks.spawn(consistent::run(target, last_write.clone(), consistent_recorder));
        let witness = clients.add_watcher(rng);
        clients.tasks.spawn(witness.witness());
        for _ in 0..WATCHERS {
            let watcher = clients.add_watcher(rng);
            clients.tasks.spawn(watcher.come_and_go());
        }
        clients.start_workers(rng);
        clients
    }

    fn add_watcher(&mut self, rng: &mut StdRng) -> Watcher {
        let (sender, recording) = Recording::new(self.target.is_split);
        self.watchers.push(recording);
        Watcher { target: self.target.clone(), rng: StdRng::from_rng(rng), recording: sender }
    }

    pub(super) fn start_workers(&mut self, rng: &mut StdRng) {
        for id in self.workers.workers() {
            let process = format!("process-{}", self.workers.number);
            let target = self.target.clone();
            let recording = self.queue_recorder.clone();
            let rng = StdRng::from_rng(rng);
            self.workers.tasks.spawn(Worker { id, process, target, rng, recording }.run());
        }
    }

    /// Starts a new worker process, and returns the old one, which runs until [`Self::crash`].
    pub(super) fn start_process(&mut self, rng: &mut StdRng) -> Process {
        let old = take(&mut self.workers);
        self.workers.number = old.number + 1;
        self.record(QueueStep::Started { first_worker: self.workers.workers().start });
        self.start_workers(rng);
        old
    }

    /// Ends a process's streams with no goodbye, whatever items they hold.
    pub(super) async fn crash(&self, mut process: Process) {
        process.tasks.shutdown().await;
        process.workers().for_each(|worker| self.record(QueueStep::Left { worker }));
    }

    /// A worker learns of a broken link later than the sidecar does. Ending them all before any can
    /// join again keeps that delay out of the recording.
    pub(super) async fn stop_workers(&mut self) {
        let tasks = take(&mut self.workers.tasks);
        self.crash(Process { number: self.workers.number, tasks }).await;
    }

    /// Stops every client, for good.
    pub(super) async fn stop(&mut self) {
        self.tasks.shutdown().await;
        self.stop_workers().await;
    }

    pub(super) fn record(&self, step: QueueStep) {
        _ = self.queue_recorder.send(step);
    }

    /// Records that an upset is about to begin.
    pub(super) fn begin(&mut self, upset: Upset) {
        self.target.signs.begin(upset);
        if !matches!(upset, Upset::Outage | Upset::ReviewOutage) {
            self.restarts += 1;
        }
        if matches!(upset, Upset::Replacement | Upset::CrdDeletion) {
            self.record(QueueStep::Replaced);
        }
    }

    /// Waits until the cache is of `api_version`, is live, and has the writes `marks`.
    pub(super) async fn position(&mut self, api_version: &str, marks: Marks) -> Position {
        let resource = format!("{api_version}/{}", self.target.subject.plural());
        let status = || self.probe.wait_for_status(&resource, |cache| cache.resource == resource);
        status().await;
        let versions = self.probe.reach(marks).await;
        let relists = status().await.relists;
        if relists != self.relists {
            self.target.signs.see(Sign::Relist, format!("from {} to {relists}", self.relists));
            self.relists = relists;
        }
        Position { versions, relists, restarts: self.restarts }
    }

    /// Checks each recording, and waits for it to catch up with the truth. No write may be in
    /// flight.
    pub(super) async fn check_recordings(
        &mut self,
        truth: &Truth,
        gap: Option<Gap>,
        report: &mut Report,
    ) -> Result<()> {
        for (index, watcher) in self.watchers.iter_mut().enumerate() {
            let checked = watcher.check(truth, gap, |steps| report.count_events(steps)).await;
            checked.with_context(|| format!("watcher {index}"))?;
        }
        let checked = self.reader.check(truth, gap, |steps| report.count_lists(steps)).await;
        checked.context("the reader")?;
        for read in drain(&mut self.consistent_reads) {
            let (filter, snapshot) = read.context("a consistent read was refused")?;
            snapshot.check(truth, &filter).context("a consistent read")?;
            report.coverage.consistent_reads += 1;
        }

        let check = |steps: &[QueueStep]| {
            report.count_items(steps);
            self.work.feed(truth, steps).map(|()| self.work.check_at_rest(truth, gap))
        };
        settle(&mut self.queue_steps, check).await.context("the queue")?;
        report.unfinished_items += take(&mut self.work.unfinished);

        // Every client has caught up by now, so none has a sign of this round left to record.
        let steps = drain(&mut self.cache_steps);
        report.count_signs(&steps);
        Ok(check_signs(&steps)?)
    }

    /// Checks `List` and the indexes. The cache has caught up, and no write may be in flight.
    pub(super) async fn check_reads(&self, api_version: &str, truth: &Truth) -> Result<()> {
        let resource = self.target.subject.plural();
        let cached_scope = self.target.is_split;
        let all = ListRequest { resource: resource.into(), cached_scope, ..Default::default() };
        let listed = within("List", self.list(all)).await?;
        for body in listed.iter().map(parse) {
            ensure!(body["apiVersion"] == api_version, "List has {}", body["apiVersion"]);
        }
        let listed: Vec<_> = listed.iter().map(observed).collect();
        truth.check_list(&listed, |_| true).context("List")?;

        let lookup = async |index: &str, value: String, wanted: &dyn Fn(&Object) -> bool| {
            let request = GetByIndexRequest {
                resource: resource.into(),
                cached_scope,
                index: index.into(),
                values: vec![value],
                ..Default::default()
            };
            let found = within("GetByIndex", self.get_by_index(request.clone())).await?;
            let found: Vec<_> = found.iter().map(observed).collect();
            truth.check_list(&found, wanted).with_context(|| format!("{request:?}"))
        };
        for namespace in NAMESPACES {
            lookup("namespace", namespace.into(), &|o| o.namespace() == namespace).await?;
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

    async fn list(&self, request: ListRequest) -> Result<Vec<v1::Object>> {
        let messages = self.probe.client.clone().list(request).await?.into_inner();
        Ok(messages.map_ok(|message| message.objects).try_concat().await?)
    }

    async fn get_by_index(&self, request: GetByIndexRequest) -> Result<Vec<v1::Object>> {
        let messages = self.probe.client.clone().get_by_index(request).await?.into_inner();
        Ok(messages.map_ok(|message| message.objects).try_concat().await?)
    }
}

impl Recording {
    pub(super) fn new(is_split: bool) -> (UnboundedSender<WatchStep>, Self) {
        let (sender, steps) = unbounded_channel();
        let streams = Streams::new(if is_split { &NAMESPACES } else { &[] });
        (sender, Self { steps, streams })
    }

    pub(super) async fn check(
        &mut self,
        truth: &Truth,
        gap: Option<Gap>,
        mut count: impl FnMut(&[WatchStep]),
    ) -> Result<(), Violation> {
        let check = |steps: &[WatchStep]| {
            count(steps);
            self.streams.feed(truth, gap, steps).map(|()| self.streams.check_at_rest(truth, gap))
        };
        settle(&mut self.steps, check).await
    }
}

/// Gives `check` each new part of a recording. An outer error from `check` is a violation at once.
/// An inner error names what the recording still lacks, and becomes a violation if that does not
/// come in time.
pub(super) async fn settle<T>(
    recording: &mut UnboundedReceiver<T>,
    mut check: impl FnMut(&[T]) -> Result<Result<(), Violation>, Violation>,
) -> Result<(), Violation> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match check(&drain(recording))? {
            Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(100)).await,
            verdict => return verdict,
        }
    }
}

fn drain<T>(recording: &mut UnboundedReceiver<T>) -> Vec<T> {
    iter::from_fn(|| recording.try_recv().ok()).collect()
}
