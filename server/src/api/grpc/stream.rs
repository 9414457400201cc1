//! Replies that stream.
//!
//! The stream of a reader that has stalled is not polled, so it could never let go of what it
//! holds. Between messages its source therefore rests where a task beside it can reach it.
//!
//! tonic would encode into a buffer for each stream, which stays as large as the largest message
//! and has left the processor's caches by the next. So a handler gives it an empty stream, and
//! [`install`] puts the true body in its place.

use std::{sync::Arc, time::Duration};

use bytes::{BufMut, Bytes};
use futures::stream;
use http::HeaderMap;
use http_body::Frame;
use http_body_util::StreamBody;
use parking_lot::Mutex;
use prost::Message;
use tokio::time::{Instant, sleep};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tonic::{Response, Status, body::Body};

use crate::error::Error;

/// Flow control can make a slow reader look stalled, so the wait doubles each time, this often.
const DOUBLINGS: u32 = 4;

pub trait Source: Send + 'static {
    type Message: Message;

    /// `None` at the end.
    fn next(&mut self) -> impl Future<Output = Result<Option<Self::Message>, Error>> + Send;

    /// The reader has taken nothing for a long time.
    fn release(&mut self);
}

pub type Reply<T> = stream::Empty<Result<T, Status>>;

/// A response's extension.
#[derive(Clone)]
struct TrueBody(Arc<Mutex<Body>>);

/// A source that is not being asked for a message, and when it gave the last. There is no time
/// before the first, or after a release.
type Rest<S> = Arc<Mutex<Option<(Box<S>, Option<Instant>)>>>;

/// It ends with OK only where its source says so, so a reply that was cut never looks whole.
pub fn reply<S: Source>(
    source: S,
    stall: Duration,
    stop: &CancellationToken,
) -> Response<Reply<S::Message>> {
    let rest = Arc::new(Mutex::new(Some((Box::new(source), None))));
    let watchdog = AbortOnDropHandle::new(tokio::spawn(notice_stalls(rest.clone(), stall)));
    let stopped = Box::pin(stop.clone().cancelled_owned());
    let next = async |(rest, mut stopped, watchdog): (Rest<S>, _, _)| {
        let (mut source, _) = rest.lock().take()?;
        let message = tokio::select! {
            biased;
            () = &mut stopped => Err(Error::shutting_down()),
            message = source.next() => message,
        };
        let frame = match message {
            Ok(Some(message)) => {
                *rest.lock() = Some((source, Some(Instant::now())));
                data(&message)
            }
            Ok(None) => trailers(Status::ok("")),
            Err(error) => trailers(error.into()),
        };
        Some((frame, (rest, stopped, watchdog)))
    };
    let body = Body::new(StreamBody::new(stream::unfold((rest, stopped, watchdog), next)));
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

async fn notice_stalls<S: Source>(rest: Rest<S>, stall: Duration) {
    let mut stalls = 0;
    loop {
        let mut wait = stall.saturating_mul(1 << stalls);
        if let Some((source, since @ Some(_))) = &mut *rest.lock() {
            let rested = since.map_or(Duration::ZERO, |since| since.elapsed());
            if rested < wait {
                wait -= rested;
            } else {
                source.release();
                (*since, stalls) = (None, DOUBLINGS.min(stalls + 1));
            }
        }
        sleep(wait).await;
    }
}
