//! An HTTP proxy in front of the real apiserver, to inject faults that the apiserver itself can't
//! be made to produce.
//!
//! The sidecar speaks HTTP/1.1 to it. It records every request, and forwards each with
//! the sidecar's own credentials unless a rule says otherwise.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    io,
    net::SocketAddr,
    sync::Arc,
    time::Instant,
};

use bytes::Bytes;
use http::{HeaderMap, Request, Response, header};
use http_body_util::{BodyExt, Full, StreamBody, combinators::BoxBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::json;
use tokio::{
    net::TcpListener,
    sync::{broadcast, mpsc, watch},
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;
use tokio_stream::{StreamExt, wrappers::ReceiverStream};
use tokio_util::{either::Either, task::AbortOnDropHandle};

use crate::ControlPlane;

/// A request from the sidecar.
#[derive(Clone, Debug)]
pub struct Seen {
    pub at: Instant,
    pub method: String,
    pub path: String,
    /// Values are still percent-encoded.
    pub query: BTreeMap<String, String>,
    pub headers: HeaderMap,
}

impl Seen {
    pub fn param(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    /// Whether the request lists or watches a resource, given as `PLURAL` or `NAMESPACE/PLURAL`.
    pub fn is_for(&self, plural: &str) -> bool {
        self.method == "GET" && self.path.ends_with(&format!("/{plural}"))
    }

    /// Whether the request is a watch, with or without a streaming list.
    pub fn is_watch(&self) -> bool {
        matches!(self.param("watch"), Some("true" | "1"))
    }

    pub fn is_streaming_list(&self) -> bool {
        self.param("sendInitialEvents") == Some("true")
    }
}

/// What to do with a request.
pub enum Action {
    Forward,
    /// Answer with this code and a `Status`, without asking the apiserver.
    Fail(u16),
    /// Close the connection without an answer.
    HangUp,
    /// Answer 429, with this many seconds as `Retry-After`.
    Throttle(u32),
    /// Answer 404, as the apiserver does when it has no object of this name.
    Absent(String),
    /// Forward, and hold back the reply's headers until its first line or its end.
    HoldHeaders,
    /// Forward, and replace each line of the reply, its newline included. A watch event is
    /// one line, and so is a whole list.
    Rewrite(Rewrite),
}

type Rewrite = Box<dyn FnMut(String) -> String + Send>;
type Rule = Box<dyn FnMut(&Seen) -> Action + Send>;
type Body = BoxBody<Bytes, io::Error>;

struct Shared {
    client: kube::Client,
    rule: Mutex<Rule>,
    seen: Mutex<Vec<Seen>>,
    held: watch::Sender<BTreeSet<String>>,
    /// Orders for the open watches of a resource: bytes to send, or `None` to end the watches.
    orders: broadcast::Sender<(String, Option<Bytes>)>,
}

/// Dropping it closes every connection.
pub struct Proxy {
    address: SocketAddr,
    is_tls: bool,
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn start(plane: &ControlPlane) -> Self {
        Self::launch(plane, None).await
    }

    /// As [`Self::start`], with the apiserver's own certificate. `--kube-listen` requires TLS.
    pub async fn with_tls(plane: &ControlPlane) -> Self {
        Self::launch(plane, Some(acceptor(plane).expect("read the apiserver's keys"))).await
    }

    async fn launch(plane: &ControlPlane, tls: Option<TlsAcceptor>) -> Self {
        let is_tls = tls.is_some();
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("listen on loopback");
        let address = listener.local_addr().unwrap();
        let shared = Arc::new(Shared {
            client: plane.client(None),
            rule: Mutex::new(Box::new(|_| Action::Forward)),
            seen: Mutex::default(),
            held: watch::Sender::default(),
            orders: broadcast::Sender::new(64),
        });
        let task = AbortOnDropHandle::new(tokio::spawn(serve(listener, tls, shared.clone())));
        Self { address, is_tls, shared, _task: task }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The URL for a kubeconfig.
    pub fn url(&self) -> String {
        format!("{}://{}", if self.is_tls { "https" } else { "http" }, self.address)
    }

    /// Sets the rule that chooses an [`Action`] for each later request. It replaces the previous
    /// rule.
    pub fn intercept(&self, rule: impl FnMut(&Seen) -> Action + Send + 'static) {
        *self.shared.rule.lock() = Box::new(rule);
    }

    /// Forwards every later request.
    pub fn heal(&self) {
        self.intercept(|_| Action::Forward);
    }

    /// Every request so far.
    pub fn seen(&self) -> Vec<Seen> {
        self.shared.seen.lock().clone()
    }

    /// The lists and watches of the resource `plural` so far.
    pub fn requests(&self, plural: &str) -> Vec<Seen> {
        self.seen().into_iter().filter(|request| request.is_for(plural)).collect()
    }

    /// Delays all events on watches of the resource `plural`, also on those opened later, until
    /// [`Self::release`].
    pub fn hold(&self, plural: &str) {
        self.shared.held.send_modify(|held| held.extend([plural.to_owned()]));
    }

    pub fn release(&self, plural: &str) {
        self.shared.held.send_modify(|held| held.retain(|other| other != plural));
    }

    /// Sends `bytes` between two events on the open watches of the resource `plural`.
    pub fn inject(&self, plural: &str, bytes: impl Into<Bytes>) {
        let _ = self.shared.orders.send((plural.to_owned(), Some(bytes.into())));
    }

    /// Ends the open watches of the resource `plural` cleanly, as their timeout would. Held events
    /// are lost.
    pub fn end_watches(&self, plural: &str) {
        let _ = self.shared.orders.send((plural.to_owned(), None));
    }
}

fn acceptor(plane: &ControlPlane) -> anyhow::Result<TlsAcceptor> {
    let cert = CertificateDer::from_pem_file(plane.dir().join("tls.crt"))?;
    let key = PrivateKeyDer::from_pem_file(plane.dir().join("tls.key"))?;
    #[allow(deprecated, reason = "kube and tonic already link ring, and one provider is enough")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![cert], key)?;
    Ok(Arc::new(config).into())
}

async fn serve(listener: TcpListener, tls: Option<TlsAcceptor>, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let _ = stream.set_nodelay(true);
        let shared = shared.clone();
        let service = hyper::service::service_fn(move |request| handle(shared.clone(), request));
        let server = hyper::server::conn::http1::Builder::new();
        let tls = tls.clone();
        connections.spawn(async move {
            let stream = match tls {
                Some(tls) => Either::Left(tls.accept(stream).await.ok()?),
                None => Either::Right(stream),
            };
            server.serve_connection(TokioIo::new(stream), service).await.ok()
        });
        while connections.try_join_next().is_some() {}
    }
}

async fn handle(shared: Arc<Shared>, request: Request<Incoming>) -> io::Result<Response<Body>> {
    let (mut head, body) = request.into_parts();
    let query = head.uri.query().unwrap_or("").split('&').filter_map(|pair| pair.split_once('='));
    let seen = Seen {
        at: Instant::now(),
        method: head.method.to_string(),
        path: head.uri.path().to_owned(),
        query: query.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
        headers: head.headers.clone(),
    };
    // A reply to a request that is still being sent would reset the connection.
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    // Subscribe before the request is recorded, so that it gets any order that a test gives on
    // seeing it.
    let orders = shared.orders.subscribe();
    let action = (shared.rule.lock())(&seen);
    shared.seen.lock().push(seen.clone());
    let holds_headers = matches!(action, Action::HoldHeaders);
    let rewrite = match action {
        Action::Forward | Action::HoldHeaders => None,
        Action::Rewrite(rewrite) => Some(rewrite),
        Action::Fail(code) => return Ok(failure(code, None, None)),
        Action::HangUp => return Err(io::ErrorKind::ConnectionAborted.into()),
        Action::Throttle(seconds) => return Ok(failure(429, Some(seconds), None)),
        Action::Absent(name) => return Ok(failure(404, None, Some(name))),
    };

    head.headers.remove(header::HOST);
    head.headers.remove(header::ACCEPT_ENCODING);
    let response = shared.client.send(Request::from_parts(head, body.into())).await;
    let (mut head, upstream) = response.map_err(io::Error::other)?.into_parts();
    head.headers.remove(header::CONTENT_LENGTH);
    let (sender, mut receiver) = mpsc::channel(1);
    tokio::spawn(forward(shared, seen, upstream, rewrite, orders, sender));
    let first = if holds_headers { receiver.recv().await } else { None };
    let frames = tokio_stream::iter(first).chain(ReceiverStream::new(receiver));
    Ok(Response::from_parts(head, BodyExt::boxed(StreamBody::new(frames))))
}

/// Copies a reply line by line, until either side ends it.
async fn forward(
    shared: Arc<Shared>,
    seen: Seen,
    mut upstream: kube::client::Body,
    mut rewrite: Option<Rewrite>,
    mut orders: broadcast::Receiver<(String, Option<Bytes>)>,
    sender: mpsc::Sender<io::Result<Frame<Bytes>>>,
) {
    let send = |bytes: Bytes| sender.send(Ok(Frame::data(bytes)));
    let watches = |plural: &str| seen.is_watch() && seen.is_for(plural);
    let copy = async {
        let mut held = shared.held.subscribe();
        let mut line = Vec::new();
        while let Some(frame) = upstream.frame().await {
            let data = frame.map_err(io::Error::other)?.into_data().unwrap_or_default();
            for piece in data.split_inclusive(|&byte| byte == b'\n') {
                line.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    let _ = held.wait_for(|held| !held.iter().any(|plural| watches(plural))).await;
                    let mut bytes = std::mem::take(&mut line);
                    if let Some(rewrite) = &mut rewrite {
                        bytes = rewrite(String::from_utf8(bytes).map_err(io::Error::other)?).into();
                    }
                    let _ = send(bytes.into()).await;
                }
            }
        }
        let _ = send(line.into()).await;
        Ok(())
    };
    let obey = async {
        while let Ok((plural, order)) = orders.recv().await {
            match order {
                _ if !watches(&plural) => {}
                Some(bytes) => drop(send(bytes).await),
                None => break,
            }
        }
    };
    tokio::select! {
        biased;
        () = sender.closed() => {}
        () = obey => {}
        end = copy => if let Err(error) = end {
            let _ = sender.send(Err(error)).await;
        },
    }
}

fn failure(code: u16, retry_after: Option<u32>, name: Option<String>) -> Response<Body> {
    let reason = match code {
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "NotFound",
        410 => "Expired",
        429 => "TooManyRequests",
        _ => "InternalError",
    };
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
        "code": code, "reason": reason, "message": format!("the proxy answered {code}"),
        "details": name.map(|name| json!({"name": name})),
    });
    let body = Full::from(status.to_string()).map_err(|never: Infallible| match never {}).boxed();
    let response = Response::builder().header(header::CONTENT_TYPE, "application/json");
    let mut response = response.status(code).body(body).unwrap();
    response.headers_mut().extend(retry_after.map(|wait| (header::RETRY_AFTER, wait.into())));
    response
}
