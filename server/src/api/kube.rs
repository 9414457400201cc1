//! The Kubernetes API front end, for programs that know nothing of informerd.
//!
//! It has one rule: answer only what provably equals the apiserver's answer, and pass everything else
//! on. That includes every invalid or forbidden request, so the errors are the apiserver's own.
//!
//! [`request`] recognises the lists and watches that a cache might serve. [`answer`] takes every other
//! check, all before the first byte. Either may give a [`Bypass`], which sends the request to [`forward`].

mod accept;
mod answer;
mod bypass;
mod encode;
mod forward;
mod list;
mod pages;
mod request;
mod shapes;
mod status;
mod watch;
mod websocket;

use std::{convert::Infallible, sync::Arc};

use bypass::Bypass;
use dashmap::DashMap;
use http::{HeaderValue, Request, Response, StatusCode};
use hyper::body::Incoming;
use pages::Pages;
use request::Read;
use shapes::Shapes;
use tokio::time::Instant;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    auth::{Delegate, Delegates},
    model::{Error, Reason},
    net::{
        self, Body, CallKind, CallMetrics, Calls, Connection, HttpService, KubeLabels, keep_place,
    },
    quota::{ANONYMOUS, paced},
    registry::Registry,
};

pub struct Kube {
    registry: Arc<Registry>,
    delegates: Arc<Delegates>,
    /// Each caller is held to its share.
    is_shared: bool,
    calls: Arc<Calls>,
    metrics: Option<CallMetrics>,
    shapes: Shapes,
    pages: Arc<Pages>,
    /// When each cache, by its id, last failed to catch up with the apiserver.
    lagging: DashMap<u64, Instant>,
    stop: CancellationToken,
    /// Upgraded connections, which a shutdown waits for.
    tasks: TaskTracker,
}

/// A request's place within the limits. Its reply keeps it, as does an upgraded connection.
type Place = Arc<net::Place>;

enum Outcome {
    /// The cache answered a request of this kind.
    Served(&'static str),
    PassedOn(Bypass),
    /// informerd answered with an error of its own.
    Refused(&'static str),
}

pub fn service(
    registry: Arc<Registry>,
    delegates: Arc<Delegates>,
    is_shared: bool,
    calls: Arc<Calls>,
    metrics: Option<CallMetrics>,
    stop: CancellationToken,
    tasks: TaskTracker,
) -> impl HttpService {
    let kube = Arc::new(Kube {
        shapes: Shapes::new(registry.upstream.clone()),
        pages: Arc::default(),
        lagging: DashMap::new(),
        registry,
        delegates,
        is_shared,
        calls,
        metrics,
        stop,
        tasks,
    });
    tower::service_fn(move |request| {
        let kube = kube.clone();
        async move { Ok::<_, Infallible>(kube.handle(request).await) }
    })
}

impl Kube {
    async fn handle(&self, mut request: Request<Incoming>) -> Response<Body> {
        let mut caller = self.delegates.of(request.headers_mut());
        let place = match self.admit(&mut caller, &Connection::of(&request)).await {
            Ok(place) => Arc::new(place),
            Err(full) => {
                let reply = status::retry_later(StatusCode::TOO_MANY_REQUESTS, &full.message);
                let why =
                    if full.reason == Reason::OverShare { "over-share" } else { "max-streams" };
                return self.record(reply, Outcome::Refused(why));
            }
        };
        let (reply, outcome) = self.route(request, &caller, &place).await;
        self.record(keep_place(reply, place), outcome)
    }

    /// Takes a place for a request. In a shared service it first finds the caller's account, and the
    /// question about a new token counts against the share of the anonymous.
    async fn admit(
        &self,
        caller: &mut Delegate,
        connection: &Connection,
    ) -> Result<net::Place, Error> {
        let admit = |account| self.calls.admit(CallKind::Ordinary, connection, account);
        if !self.is_shared {
            return admit(None);
        }
        let accounts = &self.registry.accounts;
        let mut username = caller.known_username();
        if username.is_none() {
            let _place =
                self.calls.admit(CallKind::Ordinary, connection, Some(&accounts.of(ANONYMOUS)))?;
            username = Box::pin(caller.username()).await;
        }
        caller.account = Some(accounts.of(username.as_deref().unwrap_or(ANONYMOUS)));
        admit(caller.account.as_ref())
    }

    async fn route(
        &self,
        mut request: Request<Incoming>,
        caller: &Delegate,
        place: &Place,
    ) -> (Response<Body>, Outcome) {
        let bypass = match Read::parse(&request) {
            Ok(read) => match paced(
                caller.account.as_ref(),
                Box::pin(self.answer(&read, caller, &mut request, place)),
            )
            .await
            {
                Ok(reply) if reply.status() == StatusCode::GONE => {
                    return (reply, Outcome::Refused("expired-continue"));
                }
                Ok(reply) => return (reply, Outcome::Served(read.kind())),
                Err(bypass) => {
                    if bypass.is_temporary() && read.is_resumed_with_bookmarks() {
                        forward::shorten(&mut request, read.timeout);
                    }
                    bypass
                }
            },
            Err(bypass) => bypass,
        };
        match self.forward(request, caller, place).await {
            Ok(reply) => (reply, Outcome::PassedOn(bypass)),
            Err((reply, why)) => (*reply, Outcome::Refused(why)),
        }
    }

    /// Counts the outcome, and states it in a `Cache-Status` header as RFC 9211 defines that.
    fn record(&self, mut reply: Response<Body>, outcome: Outcome) -> Response<Body> {
        let (outcome, parameter, reason) = match outcome {
            Outcome::Served(kind) => ("served", "; hit", kind),
            Outcome::PassedOn(bypass) => ("passed-on", "; fwd=bypass", bypass.name()),
            Outcome::Refused(why) => ("refused", "", why),
        };
        if let Some(metrics) = &self.metrics {
            metrics.kube_requests.get_or_create(&KubeLabels { outcome, reason }).inc();
        }
        if let Ok(value) = HeaderValue::try_from(format!("informerd{parameter}; detail={reason}")) {
            reply.headers_mut().append("cache-status", value);
        }
        reply
    }
}
