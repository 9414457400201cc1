//! Serves one TLS connection from a client that may speak HTTP/1.1 or HTTP/2.

use std::{pin::pin, sync::Arc, time::Duration};

use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio_util::{either::Either, sync::CancellationToken};

use super::{HttpService, Stream, Tls, http2};

/// How long a connection may go without a whole request's headers. The apiserver keeps an idle
/// connection as long, and clients expect that.
const IDLE_TIMEOUT: Duration = Duration::from_secs(90);
/// The apiserver's limit on a request's URL and headers.
const MAX_HEADER_BYTES: u32 = 1 << 20;

/// After `stop` the connection takes no new request, and closes once its replies have ended.
pub async fn serve_https(
    io: Stream,
    tls: Arc<Tls>,
    service: impl HttpService,
    stop: CancellationToken,
) {
    let Either::Left(io) = io else { return };
    let io = match Box::pin(tls.accept(io)).await {
        Ok(io) => Box::new(io),
        Err(error) => return tracing::debug!("a TLS handshake failed: {error}"),
    };
    if io.get_ref().1.alpn_protocol() == Some(b"h2") {
        return http2::serve(io, service, MAX_HEADER_BYTES, stop).await;
    }
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .serve_connection(TokioIo::new(io), TowerToHyperService::new(service))
        .with_upgrades();
    let mut connection = pin!(connection);
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        connection.await.ok();
    }
}
