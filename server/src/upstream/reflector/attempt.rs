//! Carries out one step: reads the apiserver's replies into the cache.

use std::{pin::pin, sync::atomic::Ordering, time::Duration};

use informerd_syntax::{
    frames::{Event, Events, Items, ListMeta, parse_object},
    meta::ParsedMeta,
    version::ResourceVersion,
};
use kube::client::Body;
use tokio::time::{Instant, sleep, timeout};

use super::{
    Reflector,
    plan::{Failure, Floor, Listing, Outcome, Reached, Step, is_throttling},
    reply::Reply,
    request::Opened,
};
use crate::{
    model::{Backoff, Fault, FaultReason, block_in_place_if_large},
    store::List,
    upstream::{DEAD_LINK, Error},
};

/// A streaming list that is silent for so long will not end.
const STREAM_SILENCE: Duration = Duration::from_secs(10);
/// A reconnection that takes longer than this is a loss of contact.
const RECONNECT_GRACE: Duration = Duration::from_secs(1);
/// A reopened watch that is silent for so long has no more to replay, and no 410 to give.
const REPLAY_SILENCE: Duration = Duration::from_millis(250);
/// A watch that ends sooner than this has not shown that watching works.
const BRIEF_WATCH: Duration = Duration::from_secs(1);
/// How often a long list logs its progress.
const PROGRESS_EVERY: Duration = Duration::from_secs(5);

/// A watch that is being read.
struct Watch {
    reply: Reply,
    events: Events,
    longest_silence: Duration,
    /// `Some` while it replays what was missed, with the apiserver's version if a probe gave it.
    replays_to: Option<Option<ResourceVersion>>,
    /// It has carried a list or an event.
    fruitful: bool,
}

/// A list that is under way.
struct Staged {
    list: List,
    started: Instant,
    /// When its progress was last logged.
    reported: Instant,
}

impl Reflector {
    pub(super) async fn attempt(&mut self, step: Step) -> Outcome {
        // Where lists have no version, a watch can't be resumed, so each one follows a list.
        let cached = self.writer.version().filter(|version| !version.is_empty());
        let opened = match (step, cached) {
            (Step::List { by, from }, cached) => {
                self.list(by, cached.filter(|_| from == Floor::Cached)).await
            }
            (_, Some(version)) => self.reopen(&version, step == Step::Watch).await,
            (_, None) => self.list(Listing::Pages, None).await,
        };
        let mut watch = match opened {
            Ok(watch) => watch,
            Err(outcome) => return outcome,
        };
        let opened_at = Instant::now();
        let failure = self.follow(&mut watch).await.err().map(Failure::from);
        let lasted = opened_at.elapsed() >= BRIEF_WATCH;
        let failure = failure.or((!lasted && !watch.fruitful).then_some(Failure::ClosedAtOnce));
        let opened = watch.reply.has_headers();
        let reached = if opened { Reached::OpenWatch } else { Reached::WatchRequest };
        Outcome { reached, lasted, failure }
    }

    /// Lists, and opens the watch after the list. The list is published as live if the watch
    /// opens, and as stale if it fails. But a first list is dropped if the watch is refused, so
    /// that a cache never syncs for someone who may list but not watch.
    async fn list(
        &mut self,
        by: Listing,
        floor: Option<ResourceVersion>,
    ) -> Result<Watch, Outcome> {
        let started = Instant::now();
        let mut staged = Staged { list: List::default(), started, reported: started };
        let listed = match by {
            Listing::Stream => self.stream(floor.as_ref(), &mut staged).await,
            Listing::Pages => self.pages(floor.as_ref(), &mut staged).await.map(|at| (at, None)),
        };
        let (version, watch) =
            listed.map_err(|failure| Outcome::failed(Reached::Start, failure))?;
        let relisted = self.writer.version().is_some();
        self.note_crd(relisted).await;
        let watch = match watch {
            Some(watch) => Ok(watch),
            None => self.open_watch(&version).await.map(|opened| self.watch(opened)),
        };
        let is_refusal = |error: &Error| {
            matches!(error.reason(), FaultReason::Forbidden | FaultReason::NotServed)
        };
        match watch {
            Err(error) if !relisted && is_refusal(&error) => {
                Err(Outcome::failed(Reached::Start, error.into()))
            }
            watch => {
                self.publish(staged, version, watch.is_ok());
                watch.map_err(|error| Outcome::failed(Reached::WatchRequest, error.into()))
            }
        }
    }

    fn watch(&self, Opened { reply, longest_silence }: Opened) -> Watch {
        let events = Events::new(self.target.embeds_raw_json());
        Watch { reply, events, longest_silence, replays_to: None, fruitful: false }
    }

    fn publish(&mut self, staged: Staged, version: ResourceVersion, live: bool) {
        let objects = staged.list.count();
        let verb = if self.writer.version().is_none() { "synced" } else { "relisted" };
        if live {
            self.writer.replace(staged.list, version);
            self.set_live();
        } else {
            let message = format!("opening the watch on {}", self.subject);
            let fault = Fault::new(FaultReason::Syncing, message);
            self.writer.replace_as_stale(staged.list, version, fault, staged.started);
        }
        self.heard = Instant::now();
        tracing::info!(objects, "{verb} {} in {:.1?}", self.subject, staged.started.elapsed());
        if !self.target.resource.group.is_empty() {
            // The resource may have been replaced by one of another scope or kind.
            self.target.rediscover.notify_one();
        }
    }

    /// Stages a streaming list. Returns its version, and its watch if that can go on being used.
    async fn stream(
        &self,
        floor: Option<&ResourceVersion>,
        staged: &mut Staged,
    ) -> Result<(ResourceVersion, Option<Watch>), Failure> {
        let mut watch = Watch { fruitful: true, ..self.watch(self.open_stream(floor).await?) };
        loop {
            while let Some(line) = watch.events.pop() {
                let end = block_in_place_if_large(line.len(), || match Event::parse(&line)? {
                    Event::Added(parsed) => {
                        self.stage(&parsed, staged);
                        Ok(None)
                    }
                    Event::Bookmark { version, ends_initial_events: true } => Ok(Some(version)),
                    // The server is past the list, and did not say where it ended.
                    _ => Err(Failure::NoEnd),
                })?;
                self.target.streams_lists.store(true, Ordering::Relaxed);
                if let Some(version) = end {
                    // Its long timeout suits a list, but would hide a dead link with no pings.
                    let watch = self.upstream.is_pinged().then_some(watch);
                    return Ok((ResourceVersion::new(&version), watch));
                }
            }
            let chunk = timeout(STREAM_SILENCE, watch.reply.chunk()).await;
            watch.events.push(&chunk.unwrap_or(Ok(None))?.ok_or(Failure::NoEnd)?)?;
        }
    }

    /// Stages a list in pages, and returns its version.
    async fn pages(
        &mut self,
        floor: Option<&ResourceVersion>,
        staged: &mut Staged,
    ) -> Result<ResourceVersion, Failure> {
        let mut token = String::new();
        loop {
            let page = self.open_page_when_allowed(floor, &token).await?;
            let meta = self.read_list(page, |parsed| self.stage(parsed, staged)).await?;
            if meta.r#continue.is_empty() {
                return Ok(ResourceVersion::new(&meta.resource_version));
            }
            token = meta.r#continue;
        }
    }

    /// Repeats a page's request while it is throttled, so that the pages before it are kept. Each
    /// page has a backoff of its own, since the list must end before its continue token expires.
    async fn open_page_when_allowed(
        &mut self,
        floor: Option<&ResourceVersion>,
        token: &str,
    ) -> Result<Body, Error> {
        let mut backoff = Backoff::default();
        let mut throttled = false;
        loop {
            match self.open_page(floor, token).await {
                Err(error) if is_throttling(&error) => {
                    throttled = true;
                    let fault = error.fault(&self.subject, &self.upstream.address);
                    self.set_fault(
                        Fault { reason: FaultReason::Throttled, ..fault },
                        Instant::now(),
                    );
                    sleep(backoff.after_failure().max(error.retry_after().unwrap_or_default()))
                        .await;
                }
                Ok(page) if throttled => {
                    self.set_listing();
                    return Ok(page);
                }
                result => return result,
            }
        }
    }

    /// Says that a list is under way, and so that whatever held it up is over.
    fn set_listing(&self) {
        let listing = Fault::new(FaultReason::Syncing, format!("listing {}", self.subject));
        self.writer.set_fault(listing, Instant::now());
    }

    fn stage(&self, parsed: &ParsedMeta<'_>, staged: &mut Staged) {
        if staged.list.count() == 0 {
            self.set_listing();
        }
        self.writer.stage(parsed, &mut staged.list);
        if staged.reported.elapsed() >= PROGRESS_EVERY {
            staged.reported = Instant::now();
            tracing::info!(objects = staged.list.count(), "still listing {}", self.subject);
        }
    }

    /// Opens a watch from the cache's version, with a probe before it if `probes`.
    async fn reopen(&self, version: &ResourceVersion, probes: bool) -> Result<Watch, Outcome> {
        let started = Instant::now();
        let mut opening = pin!(async {
            let present = if probes { self.probe(version).await } else { Ok(None) };
            let present = present.map_err(|failure| Outcome::failed(Reached::Start, failure))?;
            self.note_crd(false).await;
            match self.open_watch(version).await {
                Ok(opened) => Ok(Watch { replays_to: Some(present), ..self.watch(opened) }),
                Err(error) => Err(Outcome::failed(Reached::WatchRequest, error.into())),
            }
        });
        if let Ok(opened) = timeout(RECONNECT_GRACE, &mut opening).await {
            return opened;
        }
        self.set_reopening(started);
        opening.await
    }

    /// The apiserver's own version, if it will say. A watch from a version in the future is
    /// accepted and stays silent, which is what a restored etcd would bring about. So this fails
    /// if the apiserver is behind `cached`.
    async fn probe(&self, cached: &ResourceVersion) -> Result<Option<ResourceVersion>, Failure> {
        let list = async { self.read_list(self.open_probe().await?, |_| {}).await };
        let present = match list.await {
            Ok(list) => ResourceVersion::new(&list.resource_version),
            Err(error) if is_throttling(&error) => return Err(error.into()),
            Err(error) => match error.reason() {
                FaultReason::Upstream | FaultReason::Forbidden => return Ok(None),
                _ => return Err(error.into()),
            },
        };
        if present < *cached { Err(Failure::WentBack) } else { Ok(Some(present)) }
    }

    /// Applies events until the watch ends.
    async fn follow(&mut self, watch: &mut Watch) -> Result<(), Error> {
        loop {
            self.heard = Instant::now();
            while let Some(line) = watch.events.pop() {
                block_in_place_if_large(line.len(), || {
                    Event::parse(&line).map(|event| self.apply(event))
                })?;
                watch.fruitful = true;
            }
            if self.writer.store().has_a_batch() {
                // Watchers get their events first.
                tokio::task::yield_now().await;
                self.writer.store().compress_recent();
            }
            let behind = |present: &Option<_>| self.writer.version() < *present;
            if watch.fruitful && watch.replays_to.take_if(|present| !behind(present)).is_some() {
                self.set_live();
            }
            let replaying = watch.replays_to.is_some();
            let silence = if replaying { REPLAY_SILENCE } else { watch.longest_silence };
            match timeout(silence, watch.reply.chunk()).await {
                Ok(chunk) => match chunk? {
                    Some(chunk) => watch.events.push(&chunk)?,
                    None => return Ok(()),
                },
                Err(_) if replaying => {
                    watch.replays_to = None;
                    self.set_live();
                }
                Err(_) => return Err(Error::Silent),
            }
        }
    }

    fn apply(&self, event: Event<'_>) {
        match event {
            Event::Added(parsed) | Event::Modified(parsed) => self.writer.apply(&parsed, false),
            Event::Deleted(parsed) => self.writer.apply(&parsed, true),
            Event::Bookmark { version, .. } => self.writer.bookmark(ResourceVersion::new(&version)),
        }
    }

    /// Passes each item of one page to `each`.
    async fn read_list(
        &self,
        body: Body,
        mut each: impl FnMut(&ParsedMeta<'_>),
    ) -> Result<ListMeta, Error> {
        let mut reply = Reply::new(body);
        let mut items = Items::new(self.target.embeds_raw_json());
        while let Some(chunk) =
            timeout(DEAD_LINK, reply.chunk()).await.map_err(|_| Error::Silent)??
        {
            items.push(&chunk)?;
            while let Some(item) = items.pop()? {
                block_in_place_if_large(item.len(), || {
                    parse_object(&item).map(|parsed| each(&parsed))
                })?;
            }
        }
        Ok(items.finish()?)
    }
}
