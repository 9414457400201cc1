//! One HTTP/2 connection from a client.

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

/// A silent peer is pinged after this long, and dropped after as long again. Its keys and its
/// snapshots are then released.
const PING: Duration = Duration::from_secs(10);
/// What a stream may queue for a reader that is behind.
const SEND_BUFFER_BYTES: usize = 64 << 10;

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

/// Serves one connection, over `tls` if it is a TCP one. After `stop` it takes no new call, and
/// ends once its streams have.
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
    serve(io, service, stop).await;
}

async fn serve(
    io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    service: impl HttpService,
    stop: CancellationToken,
) {
    let connection = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(PING)
        .keep_alive_timeout(PING)
        .max_send_buf_size(SEND_BUFFER_BYTES)
        // A client would queue calls past this without a word. The limit layer refuses them.
        .max_concurrent_streams(None)
        .serve_connection(TokioIo::new(io), TowerToHyperService::new(service));
    let mut connection = pin!(connection);
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        connection.await.ok();
    }
}
