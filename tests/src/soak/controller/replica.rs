//! The controller's worker on one sidecar. It creates a child that the cache lacks, and undoes
//! edits. After some items it steps down, so that the Lease changes hands.

use std::time::Duration;

use futures::{StreamExt, stream::FuturesUnordered};
use informerd_proto::v1::{
    Done, Item, Join, Lease, ListRequest, Source, WorkRequest, Write, cache_client::CacheClient,
    queue_client::QueueClient, work_request::Message,
};
use rand::{RngExt, rngs::StdRng};
use serde_json::{Value, json};
use tokio::{
    sync::mpsc::{UnboundedSender, unbounded_channel},
    time::sleep,
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Status;

use super::{CHILDREN, CONCURRENCY, NAMESPACE, OWNERS, child, child_name, try_write};
use crate::{
    Api,
    history::LeaderStep,
    parse,
    soak::{
        clients::RETRY,
        dialer::Connection,
        signs::{is_transient, reason},
        worker::brief_backoff,
    },
};

/// A standby tries for the Lease at least every 4 s.
const TIME_AWAY: Duration = Duration::from_secs(5);

pub(super) struct Replica<'a> {
    pub(super) sidecar: usize,
    pub(super) connection: &'a Connection,
    pub(super) api: &'a Api,
    pub(super) recording: &'a UnboundedSender<LeaderStep>,
}

impl Replica<'_> {
    pub(super) async fn run(self, mut rng: StdRng) {
        loop {
            let Err(status) = self.work(rng.random_range(20..100)).await else {
                sleep(TIME_AWAY).await;
                continue;
            };
            self.record(LeaderStep::Left { sidecar: self.sidecar });
            if reason(&status) != "LEASE_LOST" {
                self.note(&status);
            }
            sleep(RETRY).await;
        }
    }

    /// Joins, and steps down once it has finished `quota` items.
    async fn work(&self, mut quota: u32) -> Result<(), Status> {
        let sidecar = self.sidecar;
        let (requests, outbox) = unbounded_channel();
        let send = |message| _ = requests.send(WorkRequest { message: Some(message) });
        send(Message::Join(self.join()));
        let mut client = QueueClient::new(self.connection.clone());
        let mut responses = client.work(UnboundedReceiverStream::new(outbox)).await?.into_inner();
        let mut held = FuturesUnordered::new();
        while quota > 0 {
            tokio::select! {
                message = responses.message() => {
                    let ended = || Status::failed_precondition("the Work stream ended");
                    let message = message?.ok_or_else(ended)?;
                    if message.leading {
                        self.record(LeaderStep::Led { sidecar });
                    }
                    for item in message.items {
                        self.record(LeaderStep::Took { sidecar, key: item.name.clone() });
                        held.push(self.handle(item));
                    }
                }
                Some(done) = held.next() => {
                    send(Message::Done(done));
                    quota -= 1;
                }
            }
        }
        drop(held);
        self.record(LeaderStep::Left { sidecar });
        drop(requests);
        while responses.message().await?.is_some() {}
        Ok(())
    }

    fn join(&self) -> Join {
        let source = |resource: &str| Source {
            resource: resource.into(),
            namespace: NAMESPACE.into(),
            ..Default::default()
        };
        Join {
            queue: OWNERS.into(),
            primary: Some(source(OWNERS)),
            owns: vec![source(CHILDREN)],
            concurrency: CONCURRENCY,
            lease: Some(Lease { namespace: NAMESPACE.into(), name: OWNERS.into() }),
            worker_id: format!("replica-{}", self.sidecar),
            backoff: Some(brief_backoff()),
            ..Default::default()
        }
    }

    async fn handle(&self, Item { id, name: key, .. }: Item) -> Done {
        let outcome = self.reconcile(&key).await;
        let wrote = outcome.unwrap_or_default();
        self.record(LeaderStep::Finished { key, wrote });
        let write = wrote.map(|version| Write {
            resource: CHILDREN.into(),
            namespace: NAMESPACE.into(),
            resource_version: version.to_string(),
            ..Default::default()
        });
        Done {
            id,
            error: outcome.err().map(Into::into),
            // Asking for the key again at once makes its next item race the write to the cache.
            requeue_after: wrote.map(|_| prost_types::Duration::default()),
            wrote: write.into_iter().collect(),
            ..Default::default()
        }
    }

    /// Returns the version of its write, if the child needed one.
    async fn reconcile(&self, key: &str) -> Result<Option<u64>, &'static str> {
        let read = self.read_child(key).await.inspect_err(|status| self.note(status));
        let (cached, version) = read.or(Err("the read failed"))?;
        self.record(LeaderStep::Read { key: key.into(), version });
        let wrote = match cached {
            None => {
                let path = Api::collection_path("v1/ServiceAccount", NAMESPACE);
                try_write(self.api, "POST", &path, &child(key)).await
            }
            Some(cached) if cached["metadata"]["labels"].is_object() => {
                let patch = json!({"metadata": {"labels": null}});
                try_write(self.api, "PATCH", &Api::object_path(&cached), &patch).await
            }
            Some(_) => return Ok(None),
        };
        wrote.map(Some).ok_or("the write failed")
    }

    /// Returns the cached child and its version or, if there is none, the version of the cache.
    async fn read_child(&self, key: &str) -> Result<(Option<Value>, u64), Status> {
        let request = ListRequest {
            resource: CHILDREN.into(),
            namespace: NAMESPACE.into(),
            field_selector: format!("metadata.name={}", child_name(key)),
            ..Default::default()
        };
        let mut messages =
            CacheClient::new(self.connection.clone()).list(request).await?.into_inner();
        let message = messages.message().await?.unwrap_or_default();
        let state = message.state.unwrap_or_default();
        let cached = message.objects.first();
        let version = cached.map_or(&state.resource_version, |child| &child.resource_version);
        Ok((cached.map(parse), version.parse().unwrap_or_default()))
    }

    /// Records an error, unless a fault can explain it.
    fn note(&self, status: &Status) {
        if !is_transient(status) {
            self.record(LeaderStep::Refused(status.to_string()));
        }
    }

    fn record(&self, step: LeaderStep) {
        _ = self.recording.send(step);
    }
}
