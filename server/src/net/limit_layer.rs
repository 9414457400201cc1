//! The layer that bounds how many calls are open, and at shutdown ends those with no reply yet.
//!
//! A full server must still answer probes, and report its status. So probes and status calls are
//! exempt from `maxStreams`. Each of the two kinds has a small limit of its own, and a timeout.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::future::BoxFuture;
use http::{Request, Response};
use http_body_util::BodyExt;
use tokio::{sync::watch, time::timeout};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};
use tower::{Layer, Service};

use super::{Body, CallKind, Connection, Protocol};
use crate::{
    auth::Caller,
    config::Limits,
    model::{Error, Reason},
    quota::{Account, Permit, Share, paced},
};

/// How many probes one connection may have open. Anyone may send one, so a limit for all connections
/// would let anyone keep out the kubelet's.
const MAX_PROBES: usize = 64;
const MAX_STATUSES: usize = 64;
const EXEMPT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct LimitLayer<P> {
    protocol: P,
    calls: Arc<Calls>,
}

/// The calls that are open on all listeners, by kind.
pub struct Calls {
    limits: watch::Receiver<Limits>,
    ordinary: TaskTracker,
    statuses: TaskTracker,
    stop: CancellationToken,
}

/// A call's place within the limits. Dropping it frees the place.
pub struct Place {
    _call: TaskTrackerToken,
    _permit: Option<Permit>,
    _on_connection: Option<TaskTrackerToken>,
}

#[derive(Clone)]
pub struct Limited<S, P> {
    inner: S,
    layer: LimitLayer<P>,
}

impl<P> LimitLayer<P> {
    pub fn new(protocol: P, calls: Arc<Calls>) -> Self {
        Self { protocol, calls }
    }
}

impl Calls {
    pub fn new(limits: watch::Receiver<Limits>, stop: CancellationToken) -> Arc<Self> {
        Arc::new(Self { limits, ordinary: TaskTracker::new(), statuses: TaskTracker::new(), stop })
    }

    /// Takes a place within the limits for `kind`, and within the share of any `account`.
    pub fn admit(
        &self,
        kind: CallKind,
        connection: &Connection,
        account: Option<&Arc<Account>>,
    ) -> Result<Place, Error> {
        let (open, limit) = match kind {
            CallKind::Probe => (&connection.probes, MAX_PROBES),
            CallKind::Status => (&self.statuses, MAX_STATUSES),
            CallKind::Ordinary => (&self.ordinary, self.limits.borrow().max_streams),
        };
        let is_ordinary = kind == CallKind::Ordinary;
        let call = open.token();
        if open.len() > limit {
            return Err(Reason::TooManyStreams.because(if is_ordinary {
                format!("{limit} calls are open, which is the limit: close some, or raise limits.maxStreams")
            } else {
                format!("{limit} calls of this method are under way, which is the limit: call again")
            }));
        }
        let share = if is_ordinary { Share::Streams } else { Share::StatusCalls };
        account.filter(|_| is_ordinary).map(|account| account.check_cpu()).transpose()?;
        Ok(Place {
            _call: call,
            _permit: account.map(|account| account.take(share)).transpose()?,
            _on_connection: is_ordinary.then(|| connection.calls.token()),
        })
    }
}

impl<S, P: Protocol> Layer<S> for LimitLayer<P> {
    type Service = Limited<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        Limited { inner, layer: self.clone() }
    }
}

impl<S, P, B> Service<Request<B>> for Limited<S, P>
where
    S: Service<Request<B>, Response = Response<Body>, Future: Send + 'static>,
    P: Protocol,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let LimitLayer { protocol, calls } = self.layer.clone();
        let kind = protocol.kind(request.uri().path());
        let account = request.extensions().get().map(|caller: &Caller| caller.account.clone());
        let place = calls.admit(kind, &Connection::of(&request), account.as_ref());
        let admitted = place.map(|place| (place, self.inner.call(request)));
        Box::pin(async move {
            let (place, reply) = match admitted {
                Ok(admitted) => admitted,
                Err(full) => return Ok(protocol.refusal(full)),
            };
            let exempt = kind != CallKind::Ordinary;
            let reply =
                calls.stop.run_until_cancelled(paced(account.as_ref().filter(|_| !exempt), reply));
            let reply = if exempt { timeout(EXEMPT_TIMEOUT, reply).await } else { Ok(reply.await) };
            let response = match reply {
                Ok(Some(response)) => response?,
                Ok(None) => return Ok(protocol.refusal(Error::shutting_down())),
                Err(_) => {
                    return Ok(protocol.refusal(Reason::InvalidRequest.because(format!(
                        "this call may take at most {EXEMPT_TIMEOUT:?}: send its whole request"
                    ))));
                }
            };
            // A reply that is left unread must not keep one of the few exempt places.
            if exempt {
                return Ok(response);
            }
            Ok(keep_place(response, place))
        })
    }
}

/// Makes the reply's body own `place`, so that the place is freed when the body is dropped.
pub fn keep_place(reply: Response<Body>, place: impl Send + 'static) -> Response<Body> {
    reply.map(|body| {
        Body::new(body.map_err(move |error| {
            let _held = &place;
            error
        }))
    })
}
