//! Sockets, and what wraps every call on them, whatever its protocol.
//!
//! A front end describes itself as a [`Protocol`], and stacks the three tower layers over its
//! routes: metrics, then authentication, then limits. In that order, a call without a valid token
//! uses up no limit.

mod auth_layer;
mod connections;
mod http1;
mod http2;
mod limit_layer;
mod listener;
mod metrics_layer;
mod protocol;
mod revocation;
mod stall;
mod tls;
mod unix;

pub use auth_layer::AuthLayer;
pub use connections::{Connection, Connections};
pub use http1::serve_https;
pub use http2::{HttpService, serve_http2};
pub use limit_layer::{Calls, LimitLayer, Place, keep_place};
pub use listener::{Address, Listener, Stream};
pub use metrics_layer::{CallMetrics, KubeLabels, MetricsLayer};
pub use protocol::{Body, CallKind, Protocol};
pub use stall::{Paced, Source, guard_against_stalls};
pub use tls::Tls;
