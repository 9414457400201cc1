//! Frames the messages of a streaming reply.
//!
//! tonic would encode into a buffer for each stream, which stays as large as the largest message
//! and has left the CPU cache by the next. So a handler gives tonic an empty stream, and
//! [`install`] puts the true body in its place. The benchmark's CPU per delivery to 100 watchers is
//! 26.6 µs this way, and 30.0 µs with tonic's framing.

use std::{sync::Arc, time::Duration};

use bytes::{BufMut, Bytes};
use futures::{StreamExt, stream};
use http::HeaderMap;
use http_body::Frame;
use http_body_util::StreamBody;
use parking_lot::Mutex;
use prost::Message;
use tokio_util::sync::CancellationToken;
use tonic::{Response, Status, body::Body};

use crate::net::{Source, guard_against_stalls};

pub type Reply<T> = stream::Empty<Result<T, Status>>;

/// Carries the true body past tonic, as an extension of the response.
#[derive(Clone)]
struct TrueBody(Arc<Mutex<Body>>);

pub fn reply<S: Source<Message: Message>>(
    source: S,
    stall_timeout: Duration,
    stop: &CancellationToken,
) -> Response<Reply<S::Message>> {
    let frames = guard_against_stalls(source, stall_timeout, stop).map(|message| match message {
        Ok(Some(message)) => data(&message),
        Ok(None) => trailers(Status::ok("")),
        Err(error) => trailers(error.into()),
    });
    let body = Body::new(StreamBody::new(frames));
    let mut response = Response::new(stream::empty());
    response.extensions_mut().insert(TrueBody(Arc::new(Mutex::new(body))));
    response
}

pub fn install(mut response: http::Response<Body>) -> http::Response<Body> {
    if let Some(TrueBody(body)) = response.extensions_mut().remove() {
        std::mem::swap(response.body_mut(), &mut body.lock());
    }
    response
}

/// A gRPC message: a byte for "not compressed", the length, and the protobuf.
fn data(message: &impl Message) -> Result<Frame<Bytes>, Status> {
    let len = message.encoded_len();
    let mut bytes = Vec::with_capacity(5 + len);
    bytes.put_u8(0);
    bytes.put_u32(len.try_into().map_err(|_| Status::internal("a message is over 4 GiB"))?);
    message.encode(&mut bytes).map_err(|error| Status::internal(error.to_string()))?;
    Ok(Frame::data(bytes.into()))
}

pub fn trailers(status: Status) -> Result<Frame<Bytes>, Status> {
    let mut trailers = HeaderMap::new();
    status.add_header(&mut trailers).map(|()| Frame::trailers(trailers))
}
