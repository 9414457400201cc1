//! The gRPC front end. It translates proto messages to and from the layers below, none of which
//! sees a proto type.

mod cache;
mod encode;
mod errors;
mod events;
mod listing;
mod protocol;
mod query;
mod queue;
mod request;
mod size;
mod status;
mod stream;
mod structs;

use std::sync::{Arc, LazyLock};

use informerd_proto::v1::{
    cache_server::CacheServer, query_server::QueryServer, queue_server::QueueServer,
};
use protocol::Grpc;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tower::{ServiceBuilder, ServiceExt};

use crate::{
    auth::Reviewer,
    net::{AuthLayer, CallMetrics, Calls, HttpService, LimitLayer, MetricsLayer},
    queue::Queues,
    registry::Registry,
};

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

/// Every gRPC service. When `stop` is cancelled, calls and streams end with UNAVAILABLE.
pub async fn service(
    registry: Arc<Registry>,
    queues: Arc<Queues>,
    reviewer: Option<Arc<Reviewer>>,
    metrics: Option<CallMetrics>,
    calls: Arc<Calls>,
    stop: CancellationToken,
) -> impl HttpService {
    let queue = queue::Service { registry: registry.clone(), queues: queues.clone() };
    let queue = QueueServer::new(queue).max_decoding_message_size(size::MAX_REQUEST_BYTES);
    let query = query::Service {
        registry: registry.clone(),
        snapshots: Arc::default(),
        stop: stop.clone(),
    };
    let query = QueryServer::new(query).max_decoding_message_size(size::MAX_REQUEST_BYTES);
    let cache = CacheServer::new(cache::Service { registry, queues, stop })
        .max_decoding_message_size(size::MAX_REQUEST_BYTES);

    // Health is liveness: it stays green while the apiserver is away, as stale reads go on.
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<CacheServer<cache::Service>>().await;
    reporter.set_serving::<QueryServer<query::Service>>().await;
    reporter.set_serving::<QueueServer<queue::Service>>().await;
    let health = health.max_decoding_message_size(size::MAX_HEALTH_BYTES);

    let routes = Routes::new(cache)
        .add_service(query)
        .add_service(queue)
        .add_service(health)
        .into_axum_router();
    let reflection = tower::service_fn(|request| REFLECTION.clone().oneshot(request));
    ServiceBuilder::new()
        .option_layer(metrics.map(|metrics| MetricsLayer { protocol: Grpc, metrics }))
        .option_layer(reviewer.map(|reviewer| AuthLayer { protocol: Grpc, reviewer }))
        .layer(LimitLayer::new(Grpc, calls))
        .map_request(queue::check_outlines)
        .map_response(size::explain_refusal)
        .map_response(stream::install)
        .service(Routes::from(routes.fallback_service(reflection)).prepare())
}
