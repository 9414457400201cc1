//! Ends a streaming reply when its caller's token or permissions are revoked.

use std::{
    collections::VecDeque,
    pin::Pin,
    sync::Arc,
    task::{Poll, ready},
};

use futures::{stream, task::AtomicWaker};
use http_body::Body as _;
use http_body_util::StreamBody;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::protocol::{Body, Protocol};
use crate::auth::Caller;

/// Wraps `body`. `until` is when the caller's token and permissions must next be checked.
///
/// A watchdog task swaps the body for the refusal. The body could not do that itself: a reader
/// that has stalled does not poll it, and must still lose its keys and its Lease.
pub fn end_on_revocation(
    body: Body,
    protocol: impl Protocol,
    caller: Caller,
    until: Instant,
) -> Body {
    if body.is_end_stream() {
        return body;
    }
    let shared = Arc::new((Mutex::new(body), AtomicWaker::new()));
    let weak = Arc::downgrade(&shared);
    let watchdog = AbortOnDropHandle::new(tokio::spawn(async move {
        let refusal = caller.revoked(until).await;
        if let Some((body, waker)) = weak.upgrade().as_deref() {
            *body.lock() = protocol.ending(refusal);
            waker.wake();
        }
    }));
    // The frames of a message are taken together, so that the refusal never cuts one short.
    let mut rest_of_message = VecDeque::new();
    Body::new(StreamBody::new(stream::poll_fn(move |cx| {
        // The closure owns the watchdog, so dropping the body aborts it.
        let _held = &watchdog;
        if let Some(frame) = rest_of_message.pop_front() {
            return Poll::Ready(Some(Ok(frame)));
        }
        let (body, waker) = &*shared;
        waker.register(cx.waker());
        let mut body = body.lock();
        let first = ready!(Pin::new(&mut *body).poll_frame(cx));
        let data = first.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
        let mut missing = data.map_or(0, |data| protocol.missing_bytes(data));
        while missing > 0
            && let Poll::Ready(Some(Ok(frame))) = Pin::new(&mut *body).poll_frame(cx)
        {
            missing = frame.data_ref().map_or(0, |data| missing.saturating_sub(data.len()));
            rest_of_message.push_back(frame);
        }
        Poll::Ready(first)
    })))
}
