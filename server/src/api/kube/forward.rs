//! Passes a request on to the apiserver, with the caller's own credentials. Both bodies are streamed.

use std::{pin::pin, time::Duration};

use bytes::Bytes;
use futures::stream;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri, Version, header};
use http_body_util::{BodyExt, StreamBody};
use hyper::{body::Incoming, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{Kube, Place, request::impersonates, status, watch::SHORTEST_WATCH};
use crate::{auth::Delegate, net::Body, upstream::JSON};

/// The timeout of a watch that is passed on only because the cache can't serve it yet.
const SHORT_WATCH: Duration = Duration::from_secs(10);

/// informerd's own error, and its name in the metric.
type Refusal = (Box<Response<Body>>, &'static str);

impl Kube {
    pub(super) async fn forward(
        &self,
        mut request: Request<Incoming>,
        caller: &Delegate,
        place: &Place,
    ) -> Result<Response<Body>, Refusal> {
        let refusal = |code, message: &str, name| (status::reply(code, message).into(), name);
        let path = request.uri().path_and_query().filter(|path| path.as_str().starts_with('/'));
        let Some(path) = path.cloned() else {
            return Err(refusal(StatusCode::BAD_REQUEST, "the request has no path", "no-path"));
        };
        if caller.impersonates() && impersonates(request.headers()) {
            let message = "its own kubeconfig impersonates a user, so a request can't name another";
            return Err(refusal(StatusCode::FORBIDDEN, message, "impersonation"));
        }
        let is_read = request.method() == Method::GET;
        let is_watch = is_read && is_watch(request.uri());
        let near = hyper::upgrade::on(&mut request);
        *request.uri_mut() = path.into();
        *request.version_mut() = Version::HTTP_11;
        remove_hop_by_hop(request.headers_mut());
        request.headers_mut().remove(header::HOST);
        // hyper has already told the client to go on.
        request.headers_mut().remove(header::EXPECT);

        let request = request.map(|body| body.map_err(Into::into).boxed_unsync());
        let mut reply = caller.forward(request).await.map_err(|error| {
            let message = format!("cannot reach the apiserver: {error}");
            // A write may have arrived, so its client must not be told to repeat it.
            let make = if is_read { status::retry_later } else { status::reply };
            (make(StatusCode::SERVICE_UNAVAILABLE, &message).into(), "unreachable")
        })?;
        if reply.status() == StatusCode::SWITCHING_PROTOCOLS {
            let far = hyper::upgrade::on(&mut reply);
            let place = place.clone();
            // A shutdown does not wait for it: an exec or a port-forward has no point at which to end.
            tokio::spawn(async move {
                let _held = place;
                splice(near, far).await;
            });
            return Ok(reply.map(|_| Body::empty()));
        }
        reply.headers_mut().remove(header::UPGRADE);
        remove_hop_by_hop(reply.headers_mut());
        if is_watch && reply.status() == StatusCode::OK {
            let is_json = reply.headers().get(header::CONTENT_TYPE).is_some_and(|it| it == JSON);
            return Ok(reply.map(|body| end_at_shutdown(body, is_json, self.stop.clone())));
        }
        Ok(reply.map(Body::new))
    }
}

/// Makes a watch end soon, so that its client comes back to the cache. `timeout` is the client's own.
pub fn shorten(request: &mut Request<Incoming>, timeout: Option<Duration>) {
    let seconds = timeout.map_or(SHORT_WATCH, |own| own.min(SHORT_WATCH)).as_secs();
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(parameters(request.uri()).filter(|(name, _)| name != "timeoutSeconds"))
        .append_pair("timeoutSeconds", &seconds.to_string())
        .finish();
    if let Ok(uri) = format!("{}?{query}", request.uri().path()).parse() {
        *request.uri_mut() = uri;
    }
}

fn parameters(uri: &Uri) -> form_urlencoded::Parse<'_> {
    form_urlencoded::parse(uri.query().unwrap_or("").as_bytes())
}

fn is_watch(uri: &Uri) -> bool {
    parameters(uri).any(|(name, value)| name == "watch" && matches!(&*value, "true" | "True" | "1"))
}

/// Removes the headers that are about one connection, but for those that ask for an upgrade.
fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed =
        listed.flat_map(|value| value.split(',')).map(|name| name.trim().to_ascii_lowercase());
    let listed: Vec<_> = listed.collect();
    let is_upgrade = listed.iter().any(|name| name == "upgrade");
    let fixed = [
        "connection",
        "keep-alive",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "transfer-encoding",
    ];
    for name in listed.iter().map(String::as_str).chain(fixed).filter(|name| *name != "upgrade") {
        headers.remove(name);
    }
    if is_upgrade && headers.contains_key(header::UPGRADE) {
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    } else {
        headers.remove(header::UPGRADE);
    }
}

/// Copies bytes both ways until both sides have closed.
async fn splice(near: OnUpgrade, far: OnUpgrade) {
    if let Ok((near, far)) = tokio::try_join!(near, far) {
        tokio::io::copy_bidirectional(&mut TokioIo::new(near), &mut TokioIo::new(far)).await.ok();
    }
}

/// Ends a watch cleanly at a shutdown, since a broken one makes client-go list again. JSON ends
/// after a whole event. client-go, which alone reads other formats, takes half an event as an end.
fn end_at_shutdown(body: Incoming, is_json: bool, stop: CancellationToken) -> Body {
    let may_end_at = Instant::now() + SHORTEST_WATCH;
    let frames = stream::unfold((body, false), move |(mut body, is_within_event)| {
        let stop = stop.clone();
        async move {
            let stopping = pin!(async {
                stop.cancelled().await;
                sleep_until(may_end_at).await;
            });
            let frame = tokio::select! {
                biased;
                () = stopping, if !is_within_event => return None,
                frame = body.frame() => frame?,
            };
            let data: Option<&Bytes> = frame.as_ref().ok().and_then(|frame| frame.data_ref());
            let is_within_event = is_json && data.is_some_and(|data| !data.ends_with(b"\n"));
            Some((frame, (body, is_within_event)))
        }
    });
    Body::new(StreamBody::new(frames))
}
