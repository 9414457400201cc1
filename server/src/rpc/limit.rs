//! The layer that bounds calls: how many are open, how large, and until shutdown.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use futures::future::BoxFuture;
use http::{Request, Response};
use http_body_util::BodyExt;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tonic::{Status, body::Body};
use tower::{Layer, Service};

use crate::error::{Error, Reason};

pub const MAX_REQUEST_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Limits {
    most: usize,
    open: Arc<Semaphore>,
    stop: Arc<CancellationToken>,
}

#[derive(Clone)]
pub struct Limited<S> {
    inner: S,
    limits: Limits,
}

impl Limits {
    pub fn new(most: usize, stop: CancellationToken) -> Self {
        Self {
            most,
            open: Semaphore::new(most.min(Semaphore::MAX_PERMITS)).into(),
            stop: stop.into(),
        }
    }
}

impl<S> Layer<S> for Limits {
    type Service = Limited<S>;

    fn layer(&self, inner: S) -> Limited<S> {
        Limited { inner, limits: self.clone() }
    }
}

impl<S, B> Service<Request<B>> for Limited<S>
where
    S: Service<Request<B>, Response = Response<Body>, Future: Send + 'static>,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let Limits { most, open, stop } = self.limits.clone();
        // A full server must still answer probes, and say what it is full of.
        let exempt = matches!(
            request.uri().path(),
            "/grpc.health.v1.Health/Check" | "/informerd.v1.Cache/Status"
        );
        let permit = open.try_acquire_owned().ok();
        let reply = (exempt || permit.is_some()).then(|| self.inner.call(request));
        Box::pin(async move {
            let refuse = |error: Error| Ok(Status::from(error).into_http());
            let Some(reply) = reply else {
                return refuse(Reason::TooManyStreams.because(format!(
                    "{most} calls are open, which is the limit: close some, or raise limits.maxStreams"
                )));
            };
            let Some(response) = stop.run_until_cancelled(reply).await else {
                return refuse(Error::shutting_down());
            };
            let response = response?;
            // OUT_OF_RANGE comes only from tonic, for a message that is too large.
            if response.headers().get(Status::GRPC_STATUS).is_some_and(|code| code == "11") {
                let message = format!("a request may have at most {MAX_REQUEST_BYTES} bytes");
                return refuse(Reason::TooLarge.because(message));
            }
            Ok(response.map(|body| {
                Body::new(body.map_err(move |error| {
                    let _held = &permit;
                    error
                }))
            }))
        })
    }
}
