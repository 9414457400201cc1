//! How large a request may be.

use http::Response;
use tonic::{Status, body::Body};

use crate::model::Reason;

pub const MAX_REQUEST_BYTES: usize = 1 << 20;
/// A health request has only the name of a service, and anyone may send one.
pub const MAX_HEALTH_BYTES: usize = 1 << 10;

/// Replaces tonic's refusal of a message that is too large, which is the only OUT_OF_RANGE, with
/// one that names the limits and has an `ErrorInfo`.
pub fn explain_refusal(response: Response<Body>) -> Response<Body> {
    if response.headers().get(Status::GRPC_STATUS).is_none_or(|code| code != "11") {
        return response;
    }
    let message = format!(
        "a request may have at most {MAX_REQUEST_BYTES} bytes, and a health check {MAX_HEALTH_BYTES} bytes"
    );
    Status::from(Reason::TooLarge.because(message)).into_http()
}
