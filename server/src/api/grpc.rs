//! The gRPC front end: proto to and from the rest, and nothing else sees proto types.

mod cache;
mod encode;
mod errors;
mod gate;
mod limit;
pub mod listen;
pub mod meter;
mod queue;
mod request;
mod status;
mod stream;
pub mod tls;
mod unix;

use std::{
    convert::Infallible,
    sync::{Arc, LazyLock},
    time::Instant,
};

use http::{Request, Response};
use hyper::body::Incoming;
use informerd_proto::v1::{cache_server::CacheServer, queue_server::QueueServer};
use meter::Meter;
use tokio_util::sync::CancellationToken;
use tonic::{body::Body, service::Routes};
use tower::{Layer, ServiceExt, util::MapResponse};

use crate::{auth::Reviewer, queue::Queues, registry::Registry};

/// Decoded on first use: its descriptors take memory, and most processes are never asked.
static REFLECTION: LazyLock<Routes> = LazyLock::new(|| {
    const VALID: &str = "the descriptors were compiled in";
    let builder = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(informerd_proto::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    Routes::new(builder().build_v1().expect(VALID))
        .add_service(builder().build_v1alpha().expect(VALID))
});

type Routed = limit::Limited<MapResponse<Routes, fn(Response<Body>) -> Response<Body>>>;

/// Every service. A call passes the meter, the gate and the limits, in that order, so that
/// strangers use up no limit.
#[derive(Clone)]
pub struct Service {
    pub meter: Option<Meter>,
    pub reviewer: Option<Arc<Reviewer>>,
    routes: Routed,
}

impl Service {
    async fn call(self, request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
        let metered = self.meter.map(|meter| (meter, meter::method(request.uri()), Instant::now()));
        let response = match self.reviewer {
            // Boxed, or every call's task would have room for it.
            Some(reviewer) => Box::pin(gate::pass(reviewer, request, self.routes)).await,
            None => self.routes.oneshot(request).await?,
        };
        if let Some((meter, method, started)) = metered {
            meter.record(method, response.headers(), started.elapsed());
        }
        Ok(response)
    }
}

/// When `stop` is cancelled, calls and streams end with UNAVAILABLE.
pub async fn service(
    registry: Arc<Registry>,
    queues: Arc<Queues>,
    stop: CancellationToken,
) -> Service {
    let limits = limit::Limits::new(registry.limits.max_streams, stop.clone());
    let queue =
        QueueServer::new(queue::Service { registry: registry.clone(), queues: queues.clone() })
            .max_decoding_message_size(limit::MAX_REQUEST_BYTES);
    let cache = CacheServer::new(cache::Service { registry, queues, stop })
        .max_decoding_message_size(limit::MAX_REQUEST_BYTES);

    // Health is liveness: it stays green while the apiserver is away, as stale reads go on.
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<CacheServer<cache::Service>>().await;
    reporter.set_serving::<QueueServer<queue::Service>>().await;
    let health = health.max_decoding_message_size(limit::MAX_HEALTH_BYTES);
    let routes = Routes::new(cache).add_service(queue).add_service(health).into_axum_router();
    let reflection = tower::service_fn(|request| REFLECTION.clone().oneshot(request));
    let routes = Routes::from(routes.fallback_service(reflection)).prepare();
    let routes = limits.layer(MapResponse::new(routes, stream::install as fn(_) -> _));
    Service { meter: None, reviewer: None, routes }
}
