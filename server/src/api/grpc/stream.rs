//! Frames the messages of a streaming reply.
//!
//! tonic would encode into a buffer for each stream, which stays as large as the largest message.
//! Each watcher of a 1 MB object would then keep 1 MiB, and no two could share an encoding. So a
//! handler gives tonic an empty stream, and [`install`] puts the true body in its place.

use std::sync::Arc;

use bytes::{BufMut, Bytes};
use futures::{StreamExt, stream};
use http::HeaderMap;
use http_body::Frame;
use http_body_util::StreamBody;
use parking_lot::Mutex;
use prost::Message;
use tokio_util::sync::CancellationToken;
use tonic::{Response, Status, body::Body};

use crate::{
    net::{Paced, Source, guard_against_stalls},
    quota::Pacer,
    read::Reader,
};

pub const PREFIX_BYTES: usize = 5;

pub type Reply<T> = stream::Empty<Result<T, Status>>;

/// Carries the true body past tonic, as an extension of the response.
#[derive(Clone)]
struct TrueBody(Arc<Mutex<Body>>);

/// The bytes of one gRPC message, in one piece or several.
pub struct Frames(pub Vec<Bytes>);

impl Frames {
    pub fn of(message: &impl Message) -> Self {
        let len = message.encoded_len();
        let mut bytes = prefix(len, len);
        message.encode(&mut bytes).expect("a Vec grows as needed");
        Self(vec![bytes.into()])
    }
}

/// Streams the messages of `source`, which must each be a `T`.
pub fn reply<T>(
    source: impl Source<Message = Frames>,
    reader: &Reader,
    stop: &CancellationToken,
) -> Response<Reply<T>> {
    let source = Paced(source, Pacer::new(reader.account()));
    let stall_timeout = reader.registry.limits().stall_timeout;
    let frames = guard_against_stalls(source, stall_timeout, stop).flat_map(|message| {
        let (pieces, end) = match message {
            Ok(Some(Frames(pieces))) => (pieces, None),
            Ok(None) => (Vec::new(), Some(trailers(Status::ok("")))),
            Err(error) => (Vec::new(), Some(trailers(error.into()))),
        };
        stream::iter(pieces.into_iter().map(|piece| Ok(Frame::data(piece))).chain(end))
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

/// Starts a message of `len` bytes, in a buffer with room for `capacity` of them. The prefix is a
/// byte for "not compressed", and the length. An object has at most 64 MiB, so the length fits.
pub fn prefix(len: usize, capacity: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(PREFIX_BYTES + capacity);
    bytes.put_u8(0);
    bytes.put_u32(len as u32);
    bytes
}

/// How many bytes of the message that starts in `piece` are yet to come.
pub fn missing_bytes(piece: &[u8]) -> usize {
    let Some(([_, len @ ..], body)) = piece.split_first_chunk::<PREFIX_BYTES>() else { return 0 };
    (u32::from_be_bytes(*len) as usize).saturating_sub(body.len())
}

pub fn trailers(status: Status) -> Result<Frame<Bytes>, Status> {
    let mut trailers = HeaderMap::new();
    status.add_header(&mut trailers).map(|()| Frame::trailers(trailers))
}
