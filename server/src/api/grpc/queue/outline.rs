//! Refuses a worker's message that has too many parts, before it is decoded.
//!
//! An empty source takes two bytes on the wire and hundreds in memory, so a message within the limit
//! on size could take over 100 MiB. Its outline, in which a part has no content, takes nothing.

#[cfg(test)]
mod fuzz;

use bytes::BytesMut;
use futures::stream;
use http::Request;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use prost::Message;
use tonic::{Status, body::Body};

use super::parse::at_most;
use crate::{
    api::grpc::{
        size::MAX_REQUEST_BYTES,
        stream::{PREFIX_BYTES, missing_bytes},
    },
    model::Error,
};

const WORK: &str = "/informerd.v1.Queue/Work";
const MAX_SOURCES: usize = 32;
const MAX_WRITES: usize = 4096;

#[derive(Message)]
struct WorkRequest {
    #[prost(message, optional, tag = "1")]
    join: Option<Join>,
    #[prost(message, optional, tag = "2")]
    done: Option<Done>,
}

#[derive(Message)]
struct Join {
    #[prost(message, repeated, tag = "3")]
    owns: Vec<()>,
    #[prost(message, repeated, tag = "4")]
    watches: Vec<()>,
}

#[derive(Message)]
struct Done {
    #[prost(message, repeated, tag = "5")]
    wrote: Vec<()>,
}

/// A message that is malformed is counted as far as it can be read, and is then tonic's to refuse.
fn check(message: &[u8]) -> Result<(), Error> {
    let mut outline = WorkRequest::default();
    outline.merge(message).ok();
    let sources = outline.join.map_or(0, |join| 1 + join.owns.len() + join.watches.len());
    at_most(MAX_SOURCES, "sources", sources)?;
    at_most(MAX_WRITES, "entries in `wrote`", outline.done.map_or(0, |done| done.wrote.len()))
}

/// Makes the body of a call of `Work` pass on each message only once it has been checked.
pub fn check_outlines<B>(request: Request<B>) -> Request<Body>
where
    B: http_body::Body<Data = bytes::Bytes, Error: Into<tower::BoxError>> + Send + 'static,
{
    let request = request.map(Body::new);
    if request.uri().path() != WORK {
        return request;
    }
    let next = async |(mut body, mut buffer): (Body, BytesMut)| {
        let bytes = next_message(&mut body, &mut buffer).await?;
        Ok::<_, Status>((!bytes.is_empty()).then(|| (Frame::data(bytes.freeze()), (body, buffer))))
    };
    request
        .map(|body| Body::new(StreamBody::new(stream::try_unfold((body, BytesMut::new()), next))))
}

/// Returns a whole message, or else what there is of one that is too large or cut short.
async fn next_message(body: &mut Body, buffer: &mut BytesMut) -> Result<BytesMut, Status> {
    loop {
        if let Some(prefix) = buffer.get(..PREFIX_BYTES) {
            let len = missing_bytes(prefix);
            if len > MAX_REQUEST_BYTES {
                return Ok(buffer.split());
            }
            if let Some(message) = buffer.get(PREFIX_BYTES..PREFIX_BYTES + len) {
                check(message)?;
                return Ok(buffer.split_to(PREFIX_BYTES + len));
            }
        }
        match body.frame().await.transpose()? {
            Some(frame) => buffer.extend_from_slice(&frame.into_data().unwrap_or_default()),
            None => return Ok(buffer.split()),
        }
    }
}
