//! Ends a streaming reply when its caller's token or permissions are revoked.

use std::{pin::Pin, sync::Arc};

use futures::{stream, task::AtomicWaker};
use http_body::Body as _;
use http_body_util::StreamBody;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::protocol::{Body, Protocol};
use crate::auth::Caller;

/// Wraps `body`, whose frames must hold whole messages. `until` is when the caller's token and
/// permissions must next be checked.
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
    Body::new(StreamBody::new(stream::poll_fn(move |cx| {
        // The closure owns the watchdog, so dropping the body aborts it.
        let _held = &watchdog;
        let (body, waker) = &*shared;
        waker.register(cx.waker());
        Pin::new(&mut *body.lock()).poll_frame(cx)
    })))
}
