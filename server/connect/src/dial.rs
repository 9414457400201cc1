//! Opens one link to the apiserver: TCP, then any proxy's tunnel, then TLS.

use std::{future, io, sync::Arc, time::Duration};

use futures::{TryFutureExt, future::BoxFuture};
use http::{HeaderMap, Uri, header};
use hyper_util::{
    client::legacy::connect::{
        HttpConnector,
        proxy::{SocksV5, Tunnel},
    },
    rt::TokioIo,
};
use rustls::{ClientConfig, pki_types::ServerName};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::timeout,
};
use tokio_rustls::{TlsConnector, client::TlsStream};
use tower::{BoxError, ServiceExt};

use crate::{Error, Url, credentials::basic, error::root_cause, tls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// After two unanswered probes at this interval, a link has been dead for [`crate::DEAD_LINK`].
const KEEPALIVE: Duration = Duration::from_secs(15);

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

type Opening = BoxFuture<'static, Result<Box<dyn Io>, BoxError>>;

/// An open link, and what its far end speaks.
pub struct Link {
    pub io: Box<dyn Io>,
    pub protocol: Protocol,
}

#[derive(Clone)]
pub enum Protocol {
    Http2,
    Http1,
    /// HTTP/1.1 to a proxy that forwards plain requests. They have whole URLs, and these headers.
    Forwarded(HeaderMap),
}

#[derive(Clone)]
pub struct Dialer {
    pub server: Url,
    pub proxy: Option<Url>,
    /// The name that a certificate must have, in place of the host's.
    pub server_name: Option<String>,
    pub tls: ClientConfig,
    /// Offers only HTTP/1.1. That has no pings, so TCP's keepalive finds a dead link instead.
    pub http1_only: bool,
}

impl Dialer {
    pub async fn dial(self: Arc<Self>) -> Result<Link, Error> {
        let why = match timeout(CONNECT_TIMEOUT, self.open()).await {
            Ok(Ok(link)) => return Ok(link),
            Ok(Err(error)) => root_cause(&*error),
            Err(_) => "connecting timed out".to_owned(),
        };
        Err(Error::Unreachable(match &self.proxy {
            Some(proxy) => format!("through the proxy {}: {why}", proxy.authority()),
            None => why,
        }))
    }

    async fn open(&self) -> Result<Link, BoxError> {
        let first_hop = self.proxy.as_ref().unwrap_or(&self.server);
        let mut io = tcp(first_hop.socket()?, self.http1_only).await?;
        if let Some(proxy) = &self.proxy {
            if proxy.is_https() {
                // As in Go, the cluster's TLS settings hold for the proxy too.
                io = Box::new(self.handshake(io, proxy, &["http/1.1"]).await?);
            }
            if !self.server.is_https() && !is_socks(proxy) {
                return Ok(Link { io, protocol: Protocol::Forwarded(login_headers(proxy)?) });
            }
            io = tunnel(io, proxy, self.server.socket()?)?.await?;
        }
        if !self.server.is_https() {
            return Ok(Link { io, protocol: Protocol::Http1 });
        }
        let protocols: &[_] = if self.http1_only { &["http/1.1"] } else { &["h2", "http/1.1"] };
        let stream = self.handshake(io, &self.server, protocols).await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        let protocol = if is_http2 { Protocol::Http2 } else { Protocol::Http1 };
        Ok(Link { io: Box::new(stream), protocol })
    }

    async fn handshake(
        &self,
        io: Box<dyn Io>,
        peer: &Url,
        protocols: &[&str],
    ) -> Result<TlsStream<Box<dyn Io>>, BoxError> {
        let name = ServerName::try_from(self.server_name.as_ref().unwrap_or(&peer.host).clone())?;
        let mut config = self.tls.clone();
        config.alpn_protocols = protocols.iter().map(|&name| name.into()).collect();
        let handshake = TlsConnector::from(Arc::new(config)).connect(name, io);
        Ok(handshake.await.map_err(|error| tls::explain(&error))?)
    }
}

fn is_socks(proxy: &Url) -> bool {
    proxy.scheme.starts_with("socks")
}

fn login_headers(proxy: &Url) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    if let Some((user, password)) = &proxy.login {
        headers.insert(header::PROXY_AUTHORIZATION, basic(user, password)?);
    }
    Ok(headers)
}

/// Asks the proxy at the far end of `io` to connect it to `target`. The proxy resolves the name.
fn tunnel(io: Box<dyn Io>, proxy: &Url, target: Uri) -> Result<Opening, BoxError> {
    let mut io = Some(TokioIo::new(io));
    let opened = tower::service_fn(move |_: Uri| {
        future::ready(io.take().ok_or(io::Error::from(io::ErrorKind::NotConnected)))
    });
    if is_socks(proxy) {
        let mut socks = SocksV5::new(proxy.socket()?, opened);
        if let Some((user, password)) = proxy.login.clone() {
            socks = socks.with_auth(user, password);
        }
        return Ok(Box::pin(socks.oneshot(target).map_ok(TokioIo::into_inner).err_into()));
    }
    let connect = Tunnel::new(proxy.socket()?, opened).with_headers(login_headers(proxy)?);
    Ok(Box::pin(connect.oneshot(target).map_ok(TokioIo::into_inner).err_into()))
}

fn tcp(peer: Uri, keep_alive: bool) -> Opening {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    if keep_alive {
        connector.set_keepalive(Some(KEEPALIVE));
        connector.set_keepalive_interval(Some(KEEPALIVE));
        connector.set_keepalive_retries(Some(2));
    }
    let connecting = connector.oneshot(peer).err_into::<BoxError>();
    Box::pin(connecting.map_ok(|stream| Box::new(stream.into_inner()) as Box<dyn Io>))
}
