//! A worker that holds each item for a random time, fails some, and now and then drops its
//! stream with items unfinished. It records an item's end before it tells the sidecar.

use std::time::Duration;

use informerd_proto::v1::{
    Backoff, Done, Join, Source, WorkRequest,
    item::{Absence, Primary},
    queue_client::QueueClient,
    work_request::Message,
};
use rand::{RngExt, rngs::StdRng};
use tokio::{
    sync::mpsc::{self, UnboundedSender},
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Status;

use super::{
    callers::Caller,
    clients::{RETRY, Target},
    signs::Link,
    subject::observed,
};
use crate::history::QueueStep;

pub(super) struct Worker {
    pub(super) id: usize,
    /// The `worker_id` of its joins.
    pub(super) process: String,
    pub(super) target: Target,
    pub(super) rng: StdRng,
    pub(super) recording: UnboundedSender<QueueStep>,
}

impl Worker {
    pub(super) async fn run(mut self) {
        loop {
            if let Err(status) = self.work().await {
                self.record(QueueStep::Left { worker: self.id });
                if !self.target.signs.note(&status, Link::Relayed) {
                    self.record(QueueStep::Refused(status.to_string()));
                }
                sleep(RETRY).await;
            }
        }
    }

    async fn work(&mut self) -> Result<(), Status> {
        let (requests, outbox) = mpsc::unbounded_channel();
        let send = |message| _ = requests.send(WorkRequest { message: Some(message) });
        let resource = self.target.subject.plural();
        let cached_scope = self.target.is_split;
        send(Message::Join(Join {
            queue: resource.into(),
            primary: Some(Source { resource: resource.into(), cached_scope, ..Default::default() }),
            concurrency: self.rng.random_range(1..=4),
            worker_id: self.process.clone(),
            backoff: Some(brief_backoff()),
            ..Default::default()
        }));
        let mut client =
            QueueClient::new(self.target.dialer.connect(Caller::Worker, Link::Relayed));
        let mut responses = client.work(UnboundedReceiverStream::new(outbox)).await?.into_inner();
        let leave = Instant::now() + Duration::from_millis(self.rng.random_range(0..20_000));
        let mut held = JoinSet::new();
        loop {
            tokio::select! {
                message = responses.message() => {
                    let ended = || Status::failed_precondition("the Work stream ended");
                    for item in message?.ok_or_else(ended)?.items {
                        let key = format!("{}/{}", item.namespace, item.name);
                        let object = match item.primary {
                            Some(Primary::Object(object)) => Some(observed(&object)),
                            Some(Primary::Absent(why)) if why == Absence::NotFound as i32 => None,
                            other => return Err(Status::failed_precondition(format!("{other:?}"))),
                        };
                        self.record(QueueStep::Took { worker: self.id, key: key.clone(), object });
                        let hold = sleep(Duration::from_millis(self.rng.random_range(0..200)));
                        held.spawn(async move {
                            hold.await;
                            (item.id, key)
                        });
                    }
                }
                Some(Ok((id, key))) = held.join_next() => {
                    let succeeded = self.rng.random_bool(0.9);
                    self.record(QueueStep::Finished { key, succeeded });
                    let error = (!succeeded).then(|| "failed on purpose".into());
                    send(Message::Done(Done { id, error, ..Default::default() }));
                }
                () = sleep_until(leave) => {
                    self.record(QueueStep::Left { worker: self.id });
                    return Ok(());
                }
            }
        }
    }

    fn record(&self, step: QueueStep) {
        _ = self.recording.send(step);
    }
}

/// Keeps a key that fails or is lost several times in a row from holding up the run.
pub(super) fn brief_backoff() -> Backoff {
    Backoff { initial: None, max: Some(prost_types::Duration { seconds: 1, nanos: 0 }) }
}
