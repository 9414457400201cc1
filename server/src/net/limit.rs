//! The layer that bounds calls: how many are open, how large, and until shutdown.
//!
//! A full server must still answer probes, and say what it is full of. So the health check and
//! `Status` are exempt from `maxStreams`: each has a few places of its own, for a short time.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::future::BoxFuture;
use http::{Request, Response};
use http_body_util::BodyExt;
use tokio::{sync::Semaphore, time::timeout};
use tokio_util::sync::CancellationToken;
use tonic::{Status, body::Body};
use tower::{Layer, Service};

use crate::error::{Error, Reason};

pub const MAX_REQUEST_BYTES: usize = 1 << 20;
/// A health request has only the name of a service, and anyone may send one.
pub const MAX_HEALTH_BYTES: usize = 1 << 10;
const MAX_EXEMPT: usize = 64;
const EXEMPT_TIMEOUT: Duration = Duration::from_secs(10);
const HEALTH_CHECK: &str = "/grpc.health.v1.Health/Check";
const STATUS: &str = "/informerd.v1.Cache/Status";

#[derive(Clone)]
pub struct Limits {
    most: usize,
    open: Arc<Semaphore>,
    health_checks: Arc<Semaphore>,
    statuses: Arc<Semaphore>,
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
            health_checks: Semaphore::new(MAX_EXEMPT).into(),
            statuses: Semaphore::new(MAX_EXEMPT).into(),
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
        let (limits, path) = (&self.limits, request.uri().path());
        let (places, exempt) = match path {
            HEALTH_CHECK => (&limits.health_checks, true),
            STATUS => (&limits.statuses, true),
            _ => (&limits.open, false),
        };
        let health = path.starts_with("/grpc.health.");
        let most_bytes = if health { MAX_HEALTH_BYTES } else { MAX_REQUEST_BYTES };
        let (most, stop) = (limits.most, limits.stop.clone());
        let permit = places.clone().try_acquire_owned().ok();
        let reply = permit.is_some().then(|| self.inner.call(request));
        Box::pin(async move {
            let refuse = |error: Error| Ok(Status::from(error).into_http());
            let Some(reply) = reply else { return refuse(full(exempt, most)) };
            let reply = stop.run_until_cancelled(reply);
            let reply = if exempt { timeout(EXEMPT_TIMEOUT, reply).await } else { Ok(reply.await) };
            let response = match reply {
                Ok(Some(response)) => response?,
                Ok(None) => return refuse(Error::shutting_down()),
                Err(_) => {
                    return refuse(Reason::InvalidRequest.because(format!(
                        "this call may take at most {EXEMPT_TIMEOUT:?}: send its whole request"
                    )));
                }
            };
            // OUT_OF_RANGE comes only from tonic, for a message that is too large.
            if response.headers().get(Status::GRPC_STATUS).is_some_and(|code| code == "11") {
                let message = format!("a request may have at most {most_bytes} bytes");
                return refuse(Reason::TooLarge.because(message));
            }
            // A reply that is left unread must not keep one of the few exempt places.
            let permit = permit.filter(|_| !exempt);
            Ok(response.map(|body| {
                Body::new(body.map_err(move |error| {
                    let _held = &permit;
                    error
                }))
            }))
        })
    }
}

fn full(exempt: bool, most: usize) -> Error {
    Reason::TooManyStreams.because(if exempt {
        format!("{MAX_EXEMPT} calls of this method are under way, which is the limit: call again")
    } else {
        format!("{most} calls are open, which is the limit: close some, or raise limits.maxStreams")
    })
}

#[cfg(test)]
mod tests {
    use std::{convert::Infallible, future::pending};

    use tonic::Code;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn unfinished_health_checks_are_few_and_brief_and_crowd_out_no_other_call() {
        // A request's body says whether it ever ends.
        let inner = tower::service_fn(|request: Request<bool>| async move {
            if !request.into_body() {
                pending::<()>().await;
            }
            Ok::<_, Infallible>(Response::new(Body::empty()))
        });
        let mut service = Limits::new(1, CancellationToken::new()).layer(inner);
        let mut call = |path: &'static str, ends: bool| {
            let reply = service.call(Request::post(path).body(ends).unwrap());
            async move {
                let Ok(response) = reply.await;
                Status::from_header_map(response.headers()).map_or(Code::Ok, |s| s.code())
            }
        };
        let unfinished: Vec<_> = (0..MAX_EXEMPT).map(|_| call(HEALTH_CHECK, false)).collect();
        assert_eq!(call(HEALTH_CHECK, true).await, Code::ResourceExhausted);
        assert_eq!(call(STATUS, true).await, Code::Ok);
        assert_eq!(call("/informerd.v1.Cache/Get", true).await, Code::Ok);
        for reply in unfinished {
            assert_eq!(reply.await, Code::InvalidArgument);
        }
        assert_eq!(call(HEALTH_CHECK, true).await, Code::Ok);
    }
}
