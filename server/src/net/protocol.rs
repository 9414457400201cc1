//! What the layers need to know of a front end's protocol.

use http::Response;
/// A boxed HTTP body. The type comes from tonic, but is not specific to gRPC.
pub use tonic::body::Body;

use crate::model::Error;

/// How the layers treat a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    /// A liveness check. It needs no token, and a full server still answers it.
    Probe,
    /// A question about the server itself. A full server still answers it.
    Status,
    Ordinary,
}

pub trait Protocol: Copy + Send + 'static {
    /// The kind of the call to this URL path.
    fn kind(self, path: &str) -> CallKind;

    /// The call's name in metrics. It is from a fixed set, so that no client can add series.
    fn method(self, path: &str) -> &'static str;

    /// The reply's code in metrics.
    fn code(self, reply: &Response<Body>) -> String;

    /// The reply that refuses a call.
    fn refusal(self, error: Error) -> Response<Body>;

    /// How many bytes of the message that starts in `frame` come in later frames. Those frames
    /// must be ready at once.
    fn missing_bytes(self, frame: &[u8]) -> usize;

    /// The body that replaces the rest of a reply which has already begun, and ends it with
    /// `error`.
    fn ending(self, error: Error) -> Body;
}
