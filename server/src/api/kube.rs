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
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use crate::{
    auth::Delegates,
    net::{Body, CallKind, CallMetrics, Calls, HttpService, KubeLabels, keep_place},
    registry::Registry,
};

pub struct Kube {
    registry: Arc<Registry>,
    delegates: Arc<Delegates>,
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

/// A request's place within `limits.maxStreams`. Its reply keeps it, as does an upgraded connection.
type Place = Arc<TaskTrackerToken>;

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
    async fn handle(&self, request: Request<Incoming>) -> Response<Body> {
        let place = match self.calls.admit(CallKind::Ordinary) {
            Ok(place) => Arc::new(place),
            Err(full) => {
                let reply = status::retry_later(StatusCode::TOO_MANY_REQUESTS, &full.message);
                return self.record(reply, Outcome::Refused("max-streams"));
            }
        };
        let (reply, outcome) = self.route(request, &place).await;
        self.record(keep_place(reply, place), outcome)
    }

    async fn route(
        &self,
        mut request: Request<Incoming>,
        place: &Place,
    ) -> (Response<Body>, Outcome) {
        let caller = self.delegates.of(request.headers_mut());
        let bypass = match Read::parse(&request) {
            Ok(read) => match Box::pin(self.answer(&read, &caller, &mut request, place)).await {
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
        match self.forward(request, &caller, place).await {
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
