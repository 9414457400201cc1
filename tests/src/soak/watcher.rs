//! A watcher that joins with a random filter, reads, stalls, leaves and resumes, and records
//! all that it is sent. It uses bare stubs, so that no library can smooth over a mistake.

use std::time::Duration;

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
use tonic::{Status, transport::Endpoint};

use super::{
    rig::{RETRY, is_explained},
    writer::{COLORS, NAMESPACES, RESOURCE, observed},
};
use crate::history::{Change, Event, Filter, WatchStep};

pub(super) struct Watcher {
    pub(super) endpoint: Endpoint,
    pub(super) rng: StdRng,
    pub(super) recording: UnboundedSender<WatchStep>,
}

impl Watcher {
    pub(super) async fn run(mut self) {
        loop {
            let mut request = self.join();
            for _ in 0..self.rng.random_range(1..=12) {
                match self.watch(&mut request).await {
                    Err(status) if is_explained(&status) => sleep(RETRY).await,
                    Err(status) => {
                        self.record(WatchStep::Refused(status.to_string()));
                        sleep(RETRY).await;
                    }
                    // Stay away long enough for the change log to drop the resume position.
                    Ok(()) if self.rng.random_bool(0.25) => sleep(self.seconds(5)).await,
                    Ok(()) => {}
                }
            }
        }
    }

    fn join(&mut self) -> WatchRequest {
        let mut pick = |choices: &[&str]| {
            choices.get(self.rng.random_range(0..2 * choices.len())).map(|&one| one.to_owned())
        };
        let (namespace, color) = (pick(&NAMESPACES), pick(&COLORS));
        let changed = self.rng.random_bool(0.25);
        let with_old = self.rng.random();
        let request = WatchRequest {
            resource: RESOURCE.into(),
            namespace: namespace.clone().unwrap_or_default(),
            label_selector: color
                .as_ref()
                .map(|color| format!("color={color}"))
                .unwrap_or_default(),
            changed: Vec::from_iter(changed.then(|| "metadata.annotations.value".into())),
            with_old,
            ..Default::default()
        };
        self.record(WatchStep::Joined(Filter { namespace, color, changed, with_old }));
        request
    }

    /// Watches on one connection for a random time, and keeps the last resume token in `request`.
    async fn watch(&mut self, request: &mut WatchRequest) -> Result<(), Status> {
        self.record(WatchStep::Opened { resumed: !request.resume_token.is_empty() });
        // With a small flow-control window, the sidecar soon notices that this reader has stalled.
        let channel = self.endpoint.clone().initial_stream_window_size(16 << 10).connect_lazy();
        let mut stream = CacheClient::new(channel).watch(request.clone()).await?.into_inner();
        let leave = Instant::now() + self.seconds(15);
        let mut stall = Instant::now() + self.seconds(30).saturating_sub(Duration::from_secs(2));
        loop {
            if Instant::now() >= stall {
                sleep(self.seconds(8)).await;
                stall += Duration::from_secs(60);
            }
            let Ok(message) = timeout_at(leave, stream.message()).await else { return Ok(()) };
            let message = message?.ok_or_else(|| Status::failed_precondition("the watch ended"))?;
            self.take(message, &mut request.resume_token);
        }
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

    fn record(&self, step: WatchStep) {
        _ = self.recording.send(step);
    }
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
