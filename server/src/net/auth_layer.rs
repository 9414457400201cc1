//! Lets in only calls with a valid token, and lets a reply out only while the caller's rights hold.
//!
//! A handler finds the [`Caller`] in its request's extensions, and says what it requires. The
//! checks that follow are made here, so that no stream can be without them.

use std::{pin::Pin, sync::Arc};

use futures::{stream, task::AtomicWaker};
use http::{HeaderMap, Request, Response, header::AUTHORIZATION};
use http_body::Body as _;
use http_body_util::StreamBody;
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Status, body::Body};
use tower::ServiceExt;

use super::{Routed, stream::trailers};
use crate::{
    auth::{Caller, Reviewer},
    error::{Error, Reason},
};

/// Probes send no token, and it tells nothing of the cluster.
const OPEN_TO_ALL: &str = "/grpc.health.v1.Health/Check";

pub async fn pass(
    reviewer: Arc<Reviewer>,
    mut request: Request<Incoming>,
    routes: Routed,
) -> Response<Body> {
    if request.uri().path() == OPEN_TO_ALL {
        let Ok(response) = routes.oneshot(request).await;
        return response;
    }
    let checked = async {
        let caller = Caller::authenticate(reviewer, bearer(request.headers())?).await?;
        request.extensions_mut().insert(caller.clone());
        let Ok(response) = routes.oneshot(request).await;
        // The call may have waited for minutes.
        let until = caller.confirm().await?;
        Ok(response.map(|body| guard(body, caller, until)))
    };
    checked.await.unwrap_or_else(|error: Error| Status::from(error).into_http())
}

fn bearer(headers: &HeaderMap) -> Result<Arc<str>, Error> {
    let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    match header.and_then(|header| header.trim().split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim().into()),
        _ => Err(Reason::Unauthenticated
            .because("no token: send a ServiceAccount's as `authorization: Bearer TOKEN`")),
    }
}

/// A task beside the body swaps it for the refusal, since a reader that has stalled does not
/// poll it, and must still lose its keys and its Lease. Frames hold whole messages.
fn guard(body: Body, caller: Caller, until: Instant) -> Body {
    if body.is_end_stream() {
        return body;
    }
    let shared = Arc::new((Mutex::new(body), AtomicWaker::new()));
    let watched = Arc::downgrade(&shared);
    let watchdog = AbortOnDropHandle::new(tokio::spawn(async move {
        let end = trailers(caller.lapse(until).await.into());
        if let Some((body, reader)) = watched.upgrade().as_deref() {
            *body.lock() = Body::new(StreamBody::new(stream::iter([end])));
            reader.wake();
        }
    }));
    Body::new(StreamBody::new(stream::poll_fn(move |cx| {
        let (_held, (body, reader)) = (&watchdog, &*shared);
        reader.register(cx.waker());
        Pin::new(&mut *body.lock()).poll_frame(cx)
    })))
}
