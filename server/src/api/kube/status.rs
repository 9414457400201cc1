//! informerd's own errors, as the `Status` objects that Kubernetes clients expect.

use http::{HeaderValue, Response, StatusCode, header};
use serde_json::{Value, json};

use crate::{net::Body, upstream::JSON};

pub fn object(code: StatusCode, message: &str) -> Value {
    let reason = match code {
        StatusCode::GONE => "Expired".to_owned(),
        _ => code.canonical_reason().unwrap_or_default().replace(' ', ""),
    };
    json!({
        "kind": "Status",
        "apiVersion": "v1",
        "metadata": {},
        "status": "Failure",
        "message": format!("informerd: {message}"),
        "reason": reason,
        "code": code.as_u16(),
    })
}

pub fn reply(code: StatusCode, message: &str) -> Response<Body> {
    let mut reply = Response::new(Body::new(format!("{}\n", object(code, message))));
    *reply.status_mut() = code;
    reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(JSON));
    reply
}

/// A reply after which client-go sends the request again, even if that is a write.
pub fn retry_later(code: StatusCode, message: &str) -> Response<Body> {
    let mut reply = reply(code, message);
    reply.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(1));
    reply
}
