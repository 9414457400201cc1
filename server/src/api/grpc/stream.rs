//! Turns a source of messages into a streaming reply.

use std::{future::ready, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use http::HeaderMap;
use http_body::Frame;
use prost::Message;
use tokio_util::sync::CancellationToken;
use tonic::{Response, Status};

use crate::net::{Source, guard_against_stalls};

pub type Reply<T> = BoxStream<'static, Result<T, Status>>;

/// tonic puts only whole messages in each frame of the reply's body. The guard for revoked streams
/// relies on that, as it ends a reply between two frames.
pub fn reply<S: Source<Message: Message>>(
    source: S,
    stall_timeout: Duration,
    stop: &CancellationToken,
) -> Response<Reply<S::Message>> {
    let messages = guard_against_stalls(source, stall_timeout, stop)
        .filter_map(|result| ready(result.map_err(Status::from).transpose()));
    Response::new(messages.boxed())
}

/// The frame that ends a reply with `status`.
pub fn trailers(status: Status) -> Result<Frame<Bytes>, Status> {
    let mut trailers = HeaderMap::new();
    status.add_header(&mut trailers).map(|()| Frame::trailers(trailers))
}
