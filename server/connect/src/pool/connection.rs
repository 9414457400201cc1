//! One HTTP connection, and how its death is noticed and told apart from other failures.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, Uri, header};
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    sync::OwnedSemaphorePermit,
    time::Instant,
};

use crate::{
    Error,
    dial::{Io, Link, Protocol},
    error::{root_cause, sources},
};

/// A ping is sent after this much quiet, and then has as long for its answer.
const PING: Duration = Duration::from_secs(15);
/// The longest that a dead link goes unnoticed.
pub const DEAD_LINK: Duration = Duration::from_secs(45);
/// What the apiserver may send ahead of the readers, which is memory held meanwhile.
const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 4 << 20;

pub type Reply = BoxBody<Bytes, Error>;

pub enum Connection {
    Http1(Http1),
    Http2(Http2),
}

pub struct Http1 {
    sender: http1::SendRequest<Full<Bytes>>,
    protocol: Protocol,
    health: Arc<Health>,
}

#[derive(Clone)]
pub struct Http2 {
    sender: http2::SendRequest<Full<Bytes>>,
    health: Arc<Health>,
}

/// A request that got no reply.
pub struct Failure {
    pub error: Error,
    /// The server has not acted on the request, so it is safe to send again.
    pub undelivered: bool,
}

struct Health {
    last_read: Mutex<Instant>,
    /// The server has turned a request away, and the connection gets no more.
    closing: AtomicBool,
}

impl Connection {
    pub async fn start(Link { io, protocol }: Link) -> Result<Self, Error> {
        let health = Arc::new(Health { last_read: Instant::now().into(), closing: false.into() });
        let io = TokioIo::new(Timed { io, health: health.clone() });
        let failed = |error| health.diagnose(&error);
        if !matches!(protocol, Protocol::Http2) {
            let (sender, driver) = http1::handshake(io).await.map_err(failed)?;
            tokio::spawn(driver);
            return Ok(Self::Http1(Http1 { sender, protocol, health }));
        }
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder
            .timer(TokioTimer::new())
            .keep_alive_interval(PING)
            .keep_alive_timeout(PING)
            .keep_alive_while_idle(true)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW);
        let (sender, driver) = builder.handshake(io).await.map_err(failed)?;
        tokio::spawn(driver);
        Ok(Self::Http2(Http2 { sender, health }))
    }

    /// Sends a request that has a whole URL. The reply's body holds `permit`.
    pub async fn send(
        &mut self,
        request: Request<Bytes>,
        permit: OwnedSemaphorePermit,
    ) -> Result<Response<Reply>, Failure> {
        let mut request = request.map(Full::new);
        let (sent, health) = match self {
            Self::Http2(it) => (it.sender.try_send_request(request).await, it.health.clone()),
            Self::Http1(it) => {
                it.address(&mut request);
                (it.sender.try_send_request(request).await, it.health.clone())
            }
        };
        let response = sent.map_err(|mut failure| {
            let undelivered = failure.take_message().is_some() || is_turned_away(failure.error());
            health.closing.fetch_or(undelivered, Ordering::Relaxed);
            Failure { error: health.diagnose(failure.error()), undelivered }
        })?;
        let diagnose = move |error| {
            let _held = &permit;
            health.diagnose(&error)
        };
        Ok(response.map(|body| body.map_err(diagnose).boxed()))
    }
}

impl Http1 {
    pub fn is_usable(&self) -> bool {
        self.sender.is_ready()
    }

    /// Waits until the last reply has been read, or the connection has closed.
    pub async fn finished(&mut self) {
        self.sender.ready().await.ok();
    }

    /// HTTP/1.1 has the host in a header, and a whole URL only for a proxy.
    fn address<B>(&self, request: &mut Request<B>) {
        let uri = request.uri().clone();
        if let Some(host) = uri.authority().and_then(|it| HeaderValue::from_str(it.as_str()).ok()) {
            request.headers_mut().insert(header::HOST, host);
        }
        match &self.protocol {
            Protocol::Forwarded(headers) => request.headers_mut().extend(headers.clone()),
            _ => *request.uri_mut() = uri.path_and_query().cloned().map(Uri::from).unwrap_or(uri),
        }
    }
}

impl Http2 {
    pub fn is_usable(&self) -> bool {
        !self.sender.is_closed() && !self.health.closing.load(Ordering::Relaxed)
    }
}

impl Health {
    /// When a ping times out, hyper tells an open body only of a "broken pipe". A peer that has
    /// forgotten the connection answers the ping with a reset. In both cases the link died
    /// earlier, which shows in that nothing has been read since before the ping.
    fn diagnose(&self, error: &hyper::Error) -> Error {
        if error.is_timeout() || self.last_read.lock().elapsed() >= PING {
            return Error::Silent;
        }
        Error::Unreachable(root_cause(error))
    }
}

/// Whether the server has said, by a graceful GOAWAY or by REFUSED_STREAM, that it did not begin
/// on the request.
fn is_turned_away(error: &hyper::Error) -> bool {
    let Some(error) = sources(error).find_map(|it| it.downcast_ref::<h2::Error>()) else {
        return false;
    };
    match error.reason() {
        Some(h2::Reason::NO_ERROR) => error.is_remote() && error.is_go_away(),
        Some(h2::Reason::REFUSED_STREAM) => error.is_remote(),
        _ => false,
    }
}

/// A link that notes when it last delivered any bytes.
struct Timed {
    io: Box<dyn Io>,
    health: Arc<Health>,
}

impl AsyncRead for Timed {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = Pin::new(&mut self.io).poll_read(cx, buffer);
        if buffer.filled().len() > before {
            *self.health.last_read.lock() = Instant::now();
        }
        read
    }
}

impl AsyncWrite for Timed {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
