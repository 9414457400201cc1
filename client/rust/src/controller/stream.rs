//! One Work stream: its join, its messages and its clean end.

use std::{sync::Arc, time::Duration};

use informerd_proto::v1::{self, work_request::Message};
use tokio::{sync::mpsc, time};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;

use crate::{Client, Error, rotation::RotationTask};

/// How long a stopping worker waits for informerd to confirm that it read the last outcomes.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Stream<'a> {
    client: &'a Client,
    // Unbounded, but it holds at most one message for each unfinished item.
    requests: mpsc::UnboundedSender<v1::WorkRequest>,
    responses: Streaming<v1::WorkResponse>,
    _rotation: Option<Arc<RotationTask>>,
}

impl<'a> Stream<'a> {
    /// Returns the stream and its first message, once informerd has accepted all of `join`.
    pub(super) async fn open(
        client: &'a Client,
        join: &v1::Join,
    ) -> Result<(Self, v1::WorkResponse), Error> {
        let rotation = client.follow_token().await?;
        let (requests, outbox) = mpsc::unbounded_channel();
        _ = requests.send(v1::WorkRequest { message: Some(Message::Join(join.clone())) });
        let request = client.authorized(UnboundedReceiverStream::new(outbox)).await?;
        let reply = client.queue().work(request).await;
        let responses = reply.map_err(|s| Error::from_status(&s, client.address()))?.into_inner();
        let mut stream = Self { client, requests, responses, _rotation: rotation };
        let first = stream.receive().await?;
        let ignored = ignored_options(join, first.accepted.unwrap_or_default()).join(" and ");
        if ignored.is_empty() {
            return Ok((stream, first));
        }
        stream.close().await;
        Err(Error::server_too_old(client.address(), &ignored))
    }

    /// The next message. Cancel safe.
    pub(super) async fn receive(&mut self) -> Result<v1::WorkResponse, Error> {
        match self.responses.message().await {
            Ok(Some(message)) => Ok(message),
            Ok(None) => Err(Error::unreachable(self.client.address(), "the stream ended")),
            Err(status) => Err(Error::from_status(&status, self.client.address())),
        }
    }

    /// Ignores a failure to send: the stream has then ended, and `receive` has the cause.
    pub(super) fn send(&self, done: v1::Done) {
        _ = self.requests.send(v1::WorkRequest { message: Some(Message::Done(done)) });
    }

    /// Closes this side and reads to the end, so that informerd can tell a stop from a crash.
    pub(super) async fn close(mut self) {
        drop(self.requests);
        let closed = async { while let Ok(Some(_)) = self.responses.message().await {} };
        _ = time::timeout(FLUSH_TIMEOUT, closed).await;
    }
}

/// The options of `join` that an older server ignores, and that it is not safe to run without.
fn ignored_options(join: &v1::Join, accepted: v1::Accepted) -> Vec<&'static str> {
    let mut ignored = Vec::new();
    if join.single_active && !accepted.single_active {
        ignored.push("single_active");
    }
    if join.item_timeout.is_some() && !accepted.item_timeout {
        ignored.push("item_timeout");
    }
    if !accepted.expressions {
        let mapped = join.watches.iter().filter_map(|mapping| mapping.source.as_ref());
        let sources: Vec<_> = join.primary.iter().chain(&join.owns).chain(mapped).collect();
        if sources.iter().any(|source| !source.filter.is_empty()) {
            ignored.push("filter");
        }
        if sources.iter().any(|source| !source.changed_when.is_empty()) {
            ignored.push("changed_when");
        }
    }
    ignored
}
