//! Turns an exact watch of a cache into the apiserver's events.
//!
//! A client resumes from the last version that it saw, so it can't be sent what a relist infers. It
//! gets an ERROR event with 410 instead, and lists again. No other ERROR is ever sent, since some
//! clients die of one. Every other end is a clean one between events, after which the client watches
//! again and gets whatever answer is due then.

use std::{convert::Infallible, time::Duration};

use bytes::Bytes;
use futures::{Stream, StreamExt};
use http::StatusCode;
use http_body::Frame;
use http_body_util::StreamBody;
use informerd_syntax::version::{self, ResourceVersion};
use tokio::time::{Instant, sleep_until};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    encode::{self, Encoder},
    status,
};
use crate::{
    model::Error,
    net::{Body, Paced, Source, guard_against_stalls},
    quota::Pacer,
    read::{Batch, Event, Watch},
    store::DeleteReason,
};

const BOOKMARK_PERIOD: Duration = Duration::from_secs(30);
/// The apiserver sends a bookmark this long before a watch's timeout.
const LAST_BOOKMARK: Duration = Duration::from_secs(2);
/// client-go lists again if a watch ends within a second and with no event.
pub const SHORTEST_WATCH: Duration = Duration::from_millis(1100);
/// A watch ends if its cache has been stale for this long. The next one is passed on.
const LONGEST_STALE: Duration = Duration::from_secs(10);

pub struct Settings {
    /// The client's version, or `None` if the watch starts with a snapshot.
    pub after: Option<u64>,
    pub bookmarks: bool,
    /// The end of the snapshot is marked with a bookmark.
    pub marks_snapshot_end: bool,
    pub ends_at: Instant,
    pub stall_timeout: Duration,
}

struct Events {
    watch: Watch,
    encoder: Encoder,
    settings: Settings,
    /// The version from which the client would resume. It is `None` during the snapshot.
    version: Option<u64>,
    bookmark_at: Instant,
    may_end_at: Instant,
    /// Finishes when the watch must end. As a task, it runs even while the client does not read.
    end: AbortOnDropHandle<()>,
    has_ended: bool,
}

/// The watch's events in batches, each event a line. They end at the timeout, or when `end` does.
pub fn events<F: Future<Output = ()> + Send + 'static>(
    watch: Watch,
    encoder: Encoder,
    settings: Settings,
    end: F,
) -> impl Stream<Item = Vec<Bytes>> + Send + use<F> {
    let Settings { after, ends_at, stall_timeout, .. } = settings;
    let end = async move { tokio::time::timeout_at(ends_at, end).await.unwrap_or_default() };
    let account = watch.view().account.clone();
    let events = Events {
        watch,
        encoder,
        settings,
        version: after,
        bookmark_at: next_bookmark(ends_at),
        may_end_at: ends_at.min(Instant::now() + SHORTEST_WATCH),
        end: AbortOnDropHandle::new(tokio::spawn(end)),
        has_ended: false,
    };
    guard_against_stalls(
        Paced(events, Pacer::new(account.as_ref())),
        stall_timeout,
        &CancellationToken::new(),
    )
    .filter_map(|lines| std::future::ready(lines.ok().flatten()))
}

pub fn body(events: impl Stream<Item = Vec<Bytes>> + Send + 'static) -> Body {
    Body::new(StreamBody::new(events.map(|lines| {
        // A large event comes alone, and is not copied.
        let piece = if let [only] = &lines[..] { only.clone() } else { lines.concat().into() };
        Ok::<_, Infallible>(Frame::data(piece))
    })))
}

fn next_bookmark(ends_at: Instant) -> Instant {
    let now = Instant::now();
    let last = ends_at.checked_sub(LAST_BOOKMARK).filter(|last| *last > now);
    last.into_iter().fold(now + BOOKMARK_PERIOD, Instant::min)
}

impl Source for Events {
    type Message = Vec<Bytes>;

    async fn next(&mut self) -> Result<Option<Vec<Bytes>>, Error> {
        while !self.has_ended {
            let is_bookmark_due = self.bookmark_at <= Instant::now();
            if is_bookmark_due {
                self.watch.request_heartbeat();
            }
            let batch = tokio::select! {
                biased;
                _ = &mut self.end => break,
                batch = self.watch.next() => batch,
                () = sleep_until(self.bookmark_at), if !is_bookmark_due => continue,
            };
            let lines = self.lines(batch, is_bookmark_due);
            if !lines.is_empty() {
                return Ok(Some(lines));
            }
        }
        sleep_until(self.may_end_at).await;
        Ok(None)
    }

    fn release(&mut self) {
        self.watch.release();
    }
}

impl Events {
    fn lines(&mut self, Batch { events, state, .. }: Batch, is_bookmark_due: bool) -> Vec<Bytes> {
        let reached = state.version.as_ref().and_then(ResourceVersion::number);
        let mut lines: Vec<_> =
            events.iter().filter_map(|event| self.line(event, reached)).collect();
        self.has_ended |= state.lost_at.is_some_and(|lost_at| lost_at.elapsed() > LONGEST_STALE);
        if is_bookmark_due {
            self.bookmark_at = next_bookmark(self.settings.ends_at);
            // The cache's version is lower than the client's while the client is behind in the log,
            // and if it came from a cache that is ahead.
            if let Some((reached, version)) = reached.zip(self.version)
                && reached >= version
                && self.settings.bookmarks
                && !self.has_ended
            {
                lines.push(self.encoder.bookmark(reached, false));
            }
        }
        lines
    }

    /// `reached` is the version of the batch, which is that of the snapshot until the end of that.
    fn line(&mut self, event: &Event, reached: Option<u64>) -> Option<Bytes> {
        let (kind, object) = match event {
            Event::Added(new) => ("ADDED", new),
            Event::Modified { new, .. } => ("MODIFIED", new),
            Event::Deleted { last, .. } => ("DELETED", last),
            Event::Synced if self.version.is_none() => {
                self.version = reached;
                let end = reached.filter(|_| self.settings.marks_snapshot_end);
                return end.map(|version| self.encoder.bookmark(version, true));
            }
            Event::Synced | Event::Resync(_) => return None,
            Event::Reset => {
                self.has_ended = true;
                self.may_end_at = Instant::now();
                let message = "too old resource version: the cache has listed again, or its log no \
                               longer has the events that this watch has not read";
                let status = status::object(StatusCode::GONE, message);
                return Some(encode::event("ERROR", &status.to_string()));
            }
        };
        if self.version.is_some() {
            let version = version::number(object.version());
            if version <= self.settings.after {
                return None;
            }
            self.version = version;
        }
        Some(match event {
            Event::Deleted { old, reason: DeleteReason::LeftSelector, .. } => {
                self.encoder.left_selector(old, object.version())
            }
            _ => self.encoder.event(kind, object),
        })
    }
}
