//! Serves one HTTP/2 connection from a client.
//!
//! A client's calls share its connection, so whatever closes the connection ends its watches too.
//! h2 closes a connection that passes any of its flood limits. Two of those count calls that have
//! arrived but are not yet handled, which an ordinary client piles up whenever this process is
//! paused or short of CPU. They are raised to [`MAX_BACKLOG`]. The others count protocol errors,
//! oversized headers and needless empty frames, and keep their defaults.

#[cfg(test)]
mod tests;

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use http::{Request, Response};
use hyper::{body::Incoming, server::conn::http2};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::{either::Either, sync::CancellationToken};
use tower::Service;

use super::{listener::Stream, protocol::Body, tls::Tls};

/// A silent client is pinged after this long, and dropped if it has not answered after as long
/// again. Its keys and its snapshots are then released.
const PING: Duration = Duration::from_secs(10);
/// How much a stream may buffer for a reader that is behind.
const SEND_BUFFER_BYTES: usize = 64 << 10;
/// How many calls may wait on a connection before the server has looked at them, even if the client
/// has cancelled them all. More cancelled calls than this count as a rapid-reset flood.
const MAX_BACKLOG: u32 = 4096;
/// h2 charges up to 256 bytes for each small DATA frame that is unread, against a budget of half
/// the connection's window. This window has room for one such frame for each call of the backlog.
const CONNECTION_WINDOW_BYTES: u32 = 2 * 256 * MAX_BACKLOG;
/// hyper's default, which has room for any token.
const MAX_HEADER_BYTES: u32 = 16 << 10;

/// A front end's routes, inside its layers.
pub trait HttpService:
    Service<Request<Incoming>, Response = Response<Body>, Error = Infallible, Future: Send>
    + Clone
    + Send
    + 'static
{
}

impl<S> HttpService for S where
    S: Service<Request<Incoming>, Response = Response<Body>, Error = Infallible, Future: Send>
        + Clone
        + Send
        + 'static
{
}

/// Serves one connection, over `tls` if it is a TCP one. After `stop` the connection takes no new
/// call, and closes once its streams have ended.
pub async fn serve_http2(
    io: Stream,
    tls: Option<Arc<Tls>>,
    service: impl HttpService,
    stop: CancellationToken,
) {
    let io = match (io, tls) {
        (Either::Left(io), Some(tls)) => match Box::pin(tls.accept(io)).await {
            Ok(io) => Either::Left(Box::new(io)),
            Err(error) => return tracing::debug!("a TLS handshake failed: {error}"),
        },
        (io, _) => Either::Right(io),
    };
    serve(io, service, MAX_HEADER_BYTES, stop).await;
}

pub(super) async fn serve(
    io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    service: impl HttpService,
    max_header_bytes: u32,
    stop: CancellationToken,
) {
    let connection = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(PING)
        .keep_alive_timeout(PING)
        .max_header_list_size(max_header_bytes)
        .max_send_buf_size(SEND_BUFFER_BYTES)
        .max_pending_accept_reset_streams(MAX_BACKLOG as usize)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        // A client would silently queue the calls past such a limit. The limit layer refuses them
        // with an error instead.
        .max_concurrent_streams(None)
        .serve_connection(TokioIo::new(io), TowerToHyperService::new(service));
    let mut connection = pin!(connection);
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        connection.await.ok();
    }
}
