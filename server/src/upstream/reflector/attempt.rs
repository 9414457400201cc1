//! Carries out one step: reads the apiserver's replies into the cache.

use std::{pin::pin, time::Duration};

use bytes::Bytes;
use http_body_util::BodyExt;
use informerd_syntax::{
    frames::{Event, Events, Items, ListMeta, named},
    meta::ParsedMeta,
    version::ResourceVersion,
};
use kube::client::Body;
use tokio::time::{Instant, timeout};

use super::{
    Reflector,
    plan::{Failure, Floor, Listing, Outcome, Step},
    request::Opened,
};
use crate::{
    model::{Fault, FaultReason, block_in_place_if_large},
    store::List,
    upstream::{DEAD_LINK, Error},
};

/// A streaming list that is silent for so long will not end.
const STREAM_SILENCE: Duration = Duration::from_secs(10);
/// A reconnection that takes longer than this is a loss of contact.
const RECONNECT_GRACE: Duration = Duration::from_secs(1);
/// A reopened watch that is silent for so long has no more to replay, and no 410 to give.
const REPLAY_SILENCE: Duration = Duration::from_millis(250);
const BRIEF_WATCH: Duration = Duration::from_secs(1);
const PROGRESS_EVERY: Duration = Duration::from_secs(5);
/// Other tasks get the thread after this much has been read.
const TURN_BYTES: usize = 128 << 10;

/// A reply that is being read.
struct Reply {
    body: Body,
    turn: usize,
}

impl Reply {
    fn new(body: Body) -> Self {
        Self { body, turn: 0 }
    }

    /// `None` at the end.
    async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        if self.turn > TURN_BYTES {
            self.turn = 0;
            tokio::task::yield_now().await;
        }
        let frame = self.body.frame().await.transpose()?;
        let chunk = frame.map(|frame| frame.into_data().unwrap_or_default());
        self.turn += chunk.as_ref().map_or(0, Bytes::len);
        Ok(chunk)
    }
}

struct Watch {
    reply: Reply,
    events: Events,
    longest_silence: Duration,
    /// While it replays what was missed: the apiserver's version when it was opened.
    replays_to: Option<Option<ResourceVersion>>,
    /// It has carried a list or an event.
    fruitful: bool,
}

impl From<Opened> for Watch {
    fn from(Opened { body, longest_silence }: Opened) -> Self {
        let (reply, events) = (Reply::new(body), Events::default());
        Self { reply, events, longest_silence, replays_to: None, fruitful: false }
    }
}

/// A list that is under way.
struct Staged {
    list: List,
    started: Instant,
    reported: Instant,
}

impl Reflector {
    pub(super) async fn attempt(&mut self, step: Step) -> Outcome {
        let cached = self.writer.version();
        let opened = match (step, cached) {
            (Step::Watch, Some(version)) => self.reopen(&version).await,
            (Step::Watch, None) => self.list(Listing::Stream, None).await,
            (Step::List { by, from }, cached) => {
                self.list(by, cached.filter(|_| from == Floor::Cached)).await
            }
        };
        let mut watch = match opened {
            Ok(watch) => watch,
            Err(failure) => {
                return Outcome { watched: false, lasted: false, failure: Some(failure) };
            }
        };
        let opened_at = Instant::now();
        let failure = self.follow(&mut watch).await.err().map(Failure::from);
        let lasted = opened_at.elapsed() >= BRIEF_WATCH;
        let failure = failure.or((!lasted && !watch.fruitful).then_some(Failure::ClosedAtOnce));
        Outcome { watched: true, lasted, failure }
    }

    /// Publishes a list once the watch after it is open, so that a cache never looks synced
    /// to someone who may list but not watch.
    async fn list(
        &mut self,
        by: Listing,
        floor: Option<ResourceVersion>,
    ) -> Result<Watch, Failure> {
        let now = Instant::now();
        let mut staged = Staged { list: List::default(), started: now, reported: now };
        let (version, watch) = match by {
            Listing::Stream => self.stream(floor.as_ref(), &mut staged).await?,
            Listing::Pages => (self.pages(floor.as_ref(), &mut staged).await?, None),
        };
        let watch = match watch {
            Some(watch) => watch,
            None => self.open_watch(&version).await?.into(),
        };
        let (objects, first) = (staged.list.count(), self.writer.version().is_none());
        self.writer.replace(staged.list, version);
        self.set_live();
        let (verb, took) = (if first { "synced" } else { "relisted" }, staged.started.elapsed());
        tracing::info!(objects, "{verb} {} in {took:.1?}", self.subject);
        Ok(watch)
    }

    async fn stream(
        &self,
        floor: Option<&ResourceVersion>,
        staged: &mut Staged,
    ) -> Result<(ResourceVersion, Option<Watch>), Failure> {
        let mut watch = Watch { fruitful: true, ..self.open_stream(floor).await?.into() };
        loop {
            while let Some(line) = watch.events.pop()? {
                let end = block_in_place_if_large(line.len(), || match Event::parse(line)? {
                    Event::Added(parsed) => {
                        self.stage(&parsed, staged);
                        Ok(None)
                    }
                    Event::Bookmark { version, ends_initial_events: true } => Ok(Some(version)),
                    // The server is past the list, and did not say where it ended.
                    _ => Err(Failure::NoEnd),
                })?;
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

    async fn pages(
        &self,
        floor: Option<&ResourceVersion>,
        staged: &mut Staged,
    ) -> Result<ResourceVersion, Error> {
        let mut token = String::new();
        loop {
            let page = self.open_page(floor, &token).await?;
            let meta = read_list(page, |parsed| self.stage(parsed, staged)).await?;
            if meta.r#continue.is_empty() {
                return Ok(ResourceVersion::new(&meta.resource_version));
            }
            token = meta.r#continue;
        }
    }

    fn stage(&self, parsed: &ParsedMeta<'_>, staged: &mut Staged) {
        if staged.list.count() == 0 {
            // Whatever kept the list from starting is over.
            let listing = Fault::new(FaultReason::Syncing, format!("listing {}", self.subject));
            self.writer.set_fault(listing, Instant::now());
        }
        self.writer.stage(parsed, &mut staged.list);
        if staged.reported.elapsed() >= PROGRESS_EVERY {
            staged.reported = Instant::now();
            tracing::info!(objects = staged.list.count(), "still listing {}", self.subject);
        }
    }

    /// A watch from a version in the future is accepted and stays silent, which is what a
    /// restored etcd would bring about. So the apiserver's own version is checked first.
    async fn reopen(&self, version: &ResourceVersion) -> Result<Watch, Failure> {
        let mut opening = pin!(async {
            let present = match async { read_list(self.open_probe().await?, |_| {}).await }.await {
                Ok(list) => Some(ResourceVersion::new(&list.resource_version)),
                Err(error)
                    if matches!(error.reason(), FaultReason::Upstream | FaultReason::Forbidden) =>
                {
                    None
                }
                Err(error) => return Err(error.into()),
            };
            if present.as_ref().is_some_and(|present| present < version) {
                return Err(Failure::WentBack);
            }
            Ok(Watch { replays_to: Some(present), ..self.open_watch(version).await?.into() })
        });
        let started = Instant::now();
        if let Ok(opened) = timeout(RECONNECT_GRACE, &mut opening).await {
            return opened;
        }
        self.set_reopening(started);
        opening.await
    }

    /// Applies events until the watch ends.
    async fn follow(&mut self, watch: &mut Watch) -> Result<(), Error> {
        loop {
            self.heard = Instant::now();
            while let Some(line) = watch.events.pop()? {
                block_in_place_if_large(line.len(), || {
                    Event::parse(line).map(|event| self.apply(event))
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
            let deadline = if replaying { REPLAY_SILENCE } else { watch.longest_silence };
            match timeout(deadline, watch.reply.chunk()).await {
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
}

async fn read_list(body: Body, mut each: impl FnMut(&ParsedMeta<'_>)) -> Result<ListMeta, Error> {
    let (mut reply, mut items) = (Reply::new(body), Items::default());
    while let Some(chunk) = timeout(DEAD_LINK, reply.chunk()).await.map_err(|_| Error::Silent)?? {
        items.push(&chunk)?;
        while let Some(item) = items.pop()? {
            block_in_place_if_large(item.len(), || {
                named(ParsedMeta::parse(item)?).map(|parsed| each(&parsed))
            })?;
        }
    }
    Ok(items.finish()?)
}
