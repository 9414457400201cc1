//! The layer that measures how long calls take until their reply begins, by method and code.

use std::{
    task::{Context, Poll},
    time::Instant,
};

use futures::future::BoxFuture;
use http::{Request, Response};
use prometheus_client::{
    encoding::EncodeLabelSet,
    metrics::{
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
};
use tower::{Layer, Service};

use super::protocol::{Body, Protocol};

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct Labels {
    method: &'static str,
    code: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct KubeLabels {
    pub outcome: &'static str,
    pub reason: &'static str,
}

/// What the front ends record and the admin listener shows. Clones share the same series.
#[derive(Clone)]
pub struct CallMetrics {
    pub durations: Family<Labels, Histogram>,
    pub kube_requests: Family<KubeLabels, Counter>,
}

impl Default for CallMetrics {
    fn default() -> Self {
        // The buckets run from 100 µs to 26 s.
        let histogram = || Histogram::new(exponential_buckets(1e-4, 4.0, 10));
        Self {
            durations: Family::new_with_constructor(histogram),
            kube_requests: Family::default(),
        }
    }
}

#[derive(Clone)]
pub struct MetricsLayer<P> {
    pub protocol: P,
    pub metrics: CallMetrics,
}

#[derive(Clone)]
pub struct Measured<S, P> {
    inner: S,
    layer: MetricsLayer<P>,
}

impl<S, P: Protocol> Layer<S> for MetricsLayer<P> {
    type Service = Measured<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        Measured { inner, layer: self.clone() }
    }
}

impl<S, P, B> Service<Request<B>> for Measured<S, P>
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
        let MetricsLayer { protocol, metrics } = self.layer.clone();
        let method = protocol.method(request.uri().path());
        let started = Instant::now();
        let reply = self.inner.call(request);
        Box::pin(async move {
            let reply = reply.await?;
            let labels = Labels { method, code: protocol.code(&reply) };
            metrics.durations.get_or_create(&labels).observe(started.elapsed().as_secs_f64());
            Ok(reply)
        })
    }
}
