//! Watchers, which record all that they are sent. They use bare stubs, so that no library can
//! smooth over a mistake.

use std::{convert::Infallible, time::Duration};

use informerd_proto::v1::{
    self, WatchRequest, WatchResponse,
    cache_client::CacheClient,
    event::{DeleteReason, Type},
};
use rand::{RngExt, rngs::StdRng};
use tokio::{
    sync::mpsc::UnboundedSender,
    time::{Instant, sleep, timeout_at},
};
use tonic::{Status, Streaming};

use super::{
    callers::Caller,
    clients::{RETRY, Target},
    dialer::Connection,
    signs::{Link, require_every_namespace},
    subject::{observed, random_selection},
};
use crate::history::{Change, Event, Filter, Sign, WatchStep};

/// The most seconds on one connection, of a watcher that keeps to one sidecar.
const LONGEST_STAY: u64 = 15;

pub(super) struct Watcher {
    pub(super) target: Target,
    pub(super) rng: StdRng,
    pub(super) recording: UnboundedSender<WatchStep>,
}

impl Watcher {
    /// Joins with a random filter, reads, stalls, leaves and resumes, again and again.
    pub(super) async fn come_and_go(mut self) {
        loop {
            let filter = self.random_filter();
            let mut request = self.join(filter);
            for _ in 0..self.rng.random_range(1..=12) {
                match self.watch_a_while(Caller::Watcher, &mut request, LONGEST_STAY).await {
                    Err(status) => self.fail(&status, Link::Relayed).await,
                    // Stay away long enough for the change log to drop the resume position.
                    Ok(()) if self.rng.random_bool(0.25) => sleep(self.seconds(5)).await,
                    Ok(()) => {}
                }
            }
        }
    }

    /// Watches everything on a link that no fault touches, and never stalls or leaves. So a RESET
    /// or an error is a sign that the cache was disturbed.
    pub(super) async fn witness(self) {
        let mut request = self.join(Filter { with_old: true, ..Filter::default() });
        loop {
            let Err(status) = self.watch_until_error(&mut request).await;
            self.fail(&status, Link::Direct).await;
        }
    }

    pub(super) fn random_filter(&mut self) -> Filter {
        let selection = random_selection(&mut self.rng);
        Filter { changed: self.rng.random_bool(0.25), with_old: self.rng.random(), ..selection }
    }

    pub(super) fn join(&self, filter: Filter) -> WatchRequest {
        self.record(WatchStep::Joined(filter.clone()));
        WatchRequest {
            resource: self.target.subject.plural().into(),
            cached_scope: self.target.is_split && filter.namespace.is_none(),
            namespace: filter.namespace.unwrap_or_default(),
            label_selector: filter.color.map(|color| format!("color={color}")).unwrap_or_default(),
            changed: Vec::from_iter(filter.changed.then(|| "metadata.annotations.value".into())),
            with_old: filter.with_old,
            ..Default::default()
        }
    }

    /// Watches on one connection for up to `longest` seconds, and keeps the last resume token in
    /// `request`.
    pub(super) async fn watch_a_while(
        &mut self,
        caller: Caller,
        request: &mut WatchRequest,
        longest: u64,
    ) -> Result<(), Status> {
        let mut stream = self.open(self.target.dialer.connect_narrow(caller), request).await?;
        let leave = Instant::now() + self.seconds(longest);
        let mut stall = Instant::now() + self.seconds(30).saturating_sub(Duration::from_secs(2));
        loop {
            if Instant::now() >= stall {
                sleep(self.seconds(8)).await;
                stall += Duration::from_secs(60);
            }
            let Ok(message) = timeout_at(leave, next(&mut stream)).await else { return Ok(()) };
            self.take(message?, &mut request.resume_token);
        }
    }

    async fn watch_until_error(&self, request: &mut WatchRequest) -> Result<Infallible, Status> {
        let mut stream = self.open(self.target.dialer.operator(), request).await?;
        loop {
            let message = next(&mut stream).await?;
            if message.events.iter().any(|event| event.r#type() == Type::Reset) {
                self.target.signs.see(Sign::Reset, format!("{:?}", message.state));
            }
            self.take(message, &mut request.resume_token);
        }
    }

    async fn open(
        &self,
        connection: Connection,
        request: &WatchRequest,
    ) -> Result<Streaming<WatchResponse>, Status> {
        self.record(WatchStep::Opened { resumed: !request.resume_token.is_empty() });
        Ok(CacheClient::new(connection).watch(request.clone()).await?.into_inner())
    }

    pub(super) async fn fail(&self, status: &Status, link: Link) {
        if !self.target.signs.note(status, link) {
            self.record(WatchStep::Refused(status.to_string()));
        }
        sleep(RETRY).await;
    }

    fn take(&self, message: WatchResponse, token: &mut String) {
        for event in &message.events {
            if event.r#type() == Type::Reset {
                token.clear();
            }
            self.record(step(event));
        }
        if !message.resume_token.is_empty() {
            *token = message.resume_token;
        }
        let version = message.state.unwrap_or_default().resource_version;
        self.record(WatchStep::Version(version.parse().unwrap_or_default()));
    }

    fn seconds(&mut self, most: u64) -> Duration {
        Duration::from_millis(self.rng.random_range(0..most * 1000))
    }

    pub(super) fn record(&self, step: WatchStep) {
        _ = self.recording.send(step);
    }
}

async fn next(stream: &mut Streaming<WatchResponse>) -> Result<WatchResponse, Status> {
    let message = stream.message().await?;
    let message = message.ok_or_else(|| Status::failed_precondition("the watch ended"))?;
    require_every_namespace(message.state.as_ref())?;
    Ok(message)
}

fn step(event: &v1::Event) -> WatchStep {
    let change = match (event.r#type(), event.delete_reason()) {
        (Type::Synced, _) => return WatchStep::Synced,
        (Type::Reset, _) => return WatchStep::Reset,
        (Type::Added, DeleteReason::Unspecified) => Change::Added,
        (Type::Modified, DeleteReason::Unspecified) => Change::Modified,
        (Type::Deleted, DeleteReason::Observed) => Change::Deleted,
        (Type::Deleted, DeleteReason::Inferred) => Change::Inferred,
        (Type::Deleted, DeleteReason::LeftSelector) => Change::LeftSelector,
        other => return WatchStep::Refused(format!("an event that nothing asked for: {other:?}")),
    };
    let Some(object) = event.object.as_ref().map(observed) else {
        return WatchStep::Refused(format!("{change:?} with no object"));
    };
    WatchStep::Event(Event { change, object, old: event.old_object.as_ref().map(observed) })
}
