//! How long calls take until their reply begins, by method and code.

use std::time::Duration;

use http::{HeaderMap, Uri};
use prometheus_client::{
    encoding::EncodeLabelSet,
    metrics::{
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
};
use tonic::{Code, Status};

const METHODS: [&str; 7] = ["Get", "List", "GetByIndex", "Watch", "Status", "Work", "Enqueue"];

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct Labels {
    method: &'static str,
    code: String,
}

#[derive(Clone)]
pub struct Meter(pub Family<Labels, Histogram>);

impl Default for Meter {
    fn default() -> Self {
        // 100 µs to 26 s.
        Self(Family::new_with_constructor(|| Histogram::new(exponential_buckets(1e-4, 4.0, 10))))
    }
}

impl Meter {
    pub(super) fn record(&self, method: &'static str, reply: &HeaderMap, took: Duration) {
        let code =
            reply.get(Status::GRPC_STATUS).map_or(Code::Ok, |c| Code::from_bytes(c.as_bytes()));
        let labels = Labels { method, code: format!("{code:?}") };
        self.0.get_or_create(&labels).observe(took.as_secs_f64());
    }
}

/// From a fixed set, so that no client can add series.
pub(super) fn method(uri: &Uri) -> &'static str {
    let name = uri.path().strip_prefix("/informerd.v1.").and_then(|path| path.split_once('/'));
    name.and_then(|(_, name)| METHODS.into_iter().find(|known| *known == name)).unwrap_or("other")
}
