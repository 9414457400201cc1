//! The connections for requests that are passed on from others.
//!
//! They are HTTP/1.1. An upgrade needs that, and the apiserver closes an HTTP/2 connection after an
//! unauthenticated request, with the other callers' requests on it. A request is sent again only if
//! none of it was written, and no redirect is followed.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures::{TryFutureExt, future::BoxFuture};
use http::Uri;
use http_body_util::combinators::UnsyncBoxBody;
use hyper_util::{
    client::legacy::{
        Client,
        connect::{Connected, Connection},
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use tower::{BoxError, Service};

use crate::{
    Error,
    dial::{Dialer, Io},
};

/// Well under the 90 s after which the apiserver closes an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_IDLE: usize = 64;

pub type ForwardedBody = UnsyncBoxBody<Bytes, BoxError>;
pub type Forwarder = Client<Connector, ForwardedBody>;

pub fn forwarder(dialer: &Dialer) -> Forwarder {
    Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .pool_max_idle_per_host(MAX_IDLE)
        .build(Connector(Arc::new(Dialer { http1_only: true, ..dialer.clone() })))
}

#[derive(Clone)]
pub struct Connector(Arc<Dialer>);

impl Service<Uri> for Connector {
    type Response = TokioIo<Box<dyn Io>>;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Self::Response, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        Box::pin(self.0.clone().dial().map_ok(|link| TokioIo::new(link.io)))
    }
}

impl Connection for Box<dyn Io> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}
