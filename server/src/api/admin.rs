//! The admin listener: probes and metrics over plain HTTP. It shows no object.

mod metrics;

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use prometheus_client::encoding::prometheus_text;
use tokio_util::sync::CancellationToken;

use crate::{
    model::Fault,
    net::{CallMetrics, Connection, Connections, Stream},
    queue::Queues,
    registry::Registry,
};

const TEXT: &str = "text/plain; charset=utf-8";

pub struct Admin {
    registry: Arc<Registry>,
    queues: Arc<Queues>,
    calls: CallMetrics,
    connections: Arc<Connections>,
    /// Set once the configured caches have synced. It stays so, because a namespace
    /// that joins later must not take every replica out of service.
    ready: AtomicBool,
}

impl Admin {
    pub fn new(
        registry: Arc<Registry>,
        queues: Arc<Queues>,
        calls: CallMetrics,
        connections: Arc<Connections>,
    ) -> Arc<Self> {
        Arc::new(Self { registry, queues, calls, connections, ready: AtomicBool::new(false) })
    }

    /// Serves one connection until `stop`.
    pub async fn serve(
        self: Arc<Self>,
        io: Stream,
        connection: Arc<Connection>,
        stop: CancellationToken,
    ) {
        let service = service_fn(|request: http::Request<_>| {
            connection.note_request();
            std::future::ready(Ok::<_, Infallible>(self.answer(request.uri().path())))
        });
        // The timer drops a client that sends no request.
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .serve_connection(TokioIo::new(io), service);
        stop.run_until_cancelled(connection).await;
    }

    fn answer(&self, path: &str) -> Response<String> {
        let (code, content_type, body) = match path {
            "/livez" => (StatusCode::OK, TEXT, "ok\n".into()),
            "/readyz" => match self.unsynced() {
                lines if lines.is_empty() => (StatusCode::OK, TEXT, "ok\n".into()),
                lines => (StatusCode::SERVICE_UNAVAILABLE, TEXT, lines),
            },
            "/metrics" => match metrics::page(self) {
                Ok(page) => (StatusCode::OK, prometheus_text::CONTENT_TYPE, page),
                Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, TEXT, error.to_string()),
            },
            _ => (StatusCode::NOT_FOUND, TEXT, "try /livez, /readyz or /metrics\n".into()),
        };
        let mut response = Response::new(body);
        *response.status_mut() = code;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        response
    }

    /// A line for each configured cache that keeps the process from being ready.
    fn unsynced(&self) -> String {
        if self.ready.load(Ordering::Relaxed) {
            return String::new();
        }
        // In this order, a cache that starts meanwhile is seen twice rather than never.
        let mut pending = self.registry.pending();
        let mut caches = self.registry.caches();
        pending.retain(|cache| !cache.is_excused);
        caches.retain(|cache| !cache.on_demand);
        caches.retain(|cache| !(cache.is_optional() && cache.is_unserved()));
        let pending = pending.into_iter().map(|cache| (cache.config.resource, Some(cache.fault)));
        let running = caches.iter().filter_map(|cache| {
            let contents = cache.store.read();
            (!contents.is_synced()).then(|| (cache.to_string(), contents.freshness("").fault))
        });
        let line = |(cache, fault): (String, Option<Fault>)| {
            format!("{cache} has not synced: {}\n", fault.as_ref().map_or("", |t| &t.message))
        };
        let lines: String = pending.chain(running).map(line).collect();
        if lines.is_empty() {
            self.ready.store(true, Ordering::Relaxed);
        }
        lines
    }
}
