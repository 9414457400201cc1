//! The gRPC front end: proto to and from the rest, and nothing else sees proto types.

mod cache;
mod encode;
mod errors;
mod limit;
pub mod listen;
mod queue;
mod request;
mod status;
mod stream;

use std::sync::Arc;

use informerd_proto::v1::{cache_server::CacheServer, queue_server::QueueServer};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tower::Layer;

use crate::{queue::Queues, registry::Registry};

/// Every service, behind the limits.
pub type Service = limit::Limited<Routes>;

/// When `stop` is cancelled, calls and streams end with UNAVAILABLE.
pub async fn service(
    registry: Arc<Registry>,
    queues: Arc<Queues>,
    stop: CancellationToken,
) -> Result<Service, tonic_reflection::server::Error> {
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
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(informerd_proto::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    let routes = Routes::new(cache)
        .add_service(queue)
        .add_service(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?);
    Ok(limits.layer(routes.prepare()))
}
