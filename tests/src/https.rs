//! A raw client of the Kubernetes API, for the apiserver and for informerd's listener alike.

use std::{
    io::BufRead,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, Request, Response, header, request::Builder};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::Incoming,
    client::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::{ControlPlane, Scratch, Sidecar, api::parse_json, free_address, within};

/// Sends each request on a connection of its own.
#[derive(Clone)]
pub struct HttpClient {
    pub address: SocketAddr,
    pub ca_file: PathBuf,
    /// The whole `Authorization` header.
    pub authorization: Option<String>,
    pub http2: bool,
}

/// A reply that has been read to its end.
#[derive(Debug)]
pub struct HttpReply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// The events of a watch. It reads only when asked to.
pub struct HttpWatch {
    pub status: u16,
    pub headers: HeaderMap,
    body: Incoming,
    unread: BytesMut,
}

/// A sidecar that also serves the Kubernetes API.
pub struct KubeSidecar {
    pub sidecar: Sidecar,
    /// It has the admin's token.
    pub client: HttpClient,
    /// Its `--kube-dir`.
    pub dir: Scratch,
}

impl KubeSidecar {
    pub async fn start(plane: &ControlPlane, flags: &[&str]) -> Self {
        Self::start_with(plane, &plane.kubeconfig(), flags).await
    }

    /// As [`Self::start`], with other credentials or another way to the apiserver.
    pub async fn start_with(plane: &ControlPlane, kubeconfig: &Path, flags: &[&str]) -> Self {
        let dir = Scratch::new();
        let address = free_address();
        let own =
            ["--kube-listen", &address.to_string(), "--kube-dir", dir.path().to_str().unwrap()];
        let sidecar = Sidecar::start(kubeconfig, &[&own, flags].concat()).await;
        let ca_file = dir.path().join("ca.crt");
        Self { sidecar, client: HttpClient { address, ca_file, ..HttpClient::admin(plane) }, dir }
    }
}

impl HttpClient {
    /// An admin's client of the apiserver, over HTTP/2.
    pub fn admin(plane: &ControlPlane) -> Self {
        let authorization = Some(format!("Bearer {}", plane.admin_token()));
        Self { address: plane.address(), ca_file: plane.ca_file(), authorization, http2: true }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { authorization: Some(format!("Bearer {token}")), ..self.clone() }
    }

    pub async fn connect(&self) -> anyhow::Result<TlsStream<TcpStream>> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_file_iter(&self.ca_file)?.flatten());
        #[allow(
            deprecated,
            reason = "kube and tonic already link ring, and one provider is enough"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let mut config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec![if self.http2 { "h2" } else { "http/1.1" }.into()];
        let stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        Ok(TlsConnector::from(Arc::new(config)).connect(self.address.ip().into(), stream).await?)
    }

    /// Sends a request whose URI is a path, and returns when its reply begins.
    pub async fn try_open(
        &self,
        mut request: Builder,
        body: Bytes,
    ) -> anyhow::Result<Response<Incoming>> {
        if let Some(authorization) = &self.authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        let mut request = request.body(Full::new(body))?;
        let io = TokioIo::new(self.connect().await?);
        if self.http2 {
            *request.uri_mut() = format!("https://{}{}", self.address, request.uri()).parse()?;
            let (mut sender, connection) = http2::handshake(TokioExecutor::new(), io).await?;
            tokio::spawn(connection);
            return Ok(sender.send_request(request).await?);
        }
        request.headers_mut().insert(header::HOST, self.address.to_string().parse()?);
        let (mut sender, connection) = http1::handshake(io).await?;
        tokio::spawn(connection.with_upgrades());
        Ok(sender.send_request(request).await?)
    }

    pub async fn try_send(&self, request: Builder, body: Bytes) -> anyhow::Result<HttpReply> {
        let (head, body) = self.try_open(request, body).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        Ok(HttpReply { status: head.status.as_u16(), headers: head.headers, body })
    }

    pub async fn send(&self, request: Builder, body: Bytes) -> HttpReply {
        within("a reply", self.try_send(request, body)).await.expect("send a request")
    }

    pub async fn get(&self, path: &str) -> HttpReply {
        self.send(Request::get(path), Bytes::new()).await
    }

    pub async fn try_watch(&self, request: Builder) -> anyhow::Result<HttpWatch> {
        let (head, body) = self.try_open(request, Bytes::new()).await?.into_parts();
        Ok(HttpWatch {
            status: head.status.as_u16(),
            headers: head.headers,
            body,
            unread: BytesMut::new(),
        })
    }

    pub async fn watch(&self, path: &str) -> HttpWatch {
        within(path, self.try_watch(Request::get(path))).await.expect("open a watch")
    }
}

impl HttpReply {
    pub fn json(&self) -> Value {
        parse_json(str::from_utf8(&self.body).expect("JSON is UTF-8"))
    }

    pub fn outcome(&self) -> String {
        outcome(&self.headers)
    }
}

impl HttpWatch {
    /// The next event, or `None` after a clean end. Cancelling it loses nothing.
    pub async fn try_next(&mut self) -> anyhow::Result<Option<Value>> {
        loop {
            // Unlike a loop over the bytes, this search is fast in a dev build too.
            let length = (&self.unread[..]).skip_until(b'\n')?;
            if self.unread[..length].ends_with(b"\n") {
                let line = self.unread.split_to(length);
                return Ok(Some(parse_json(str::from_utf8(&line)?)));
            }
            let Some(frame) = self.body.frame().await else {
                anyhow::ensure!(self.unread.is_empty(), "the watch ended within an event");
                return Ok(None);
            };
            self.unread.extend_from_slice(&frame?.into_data().unwrap_or_default());
        }
    }

    /// As [`Self::try_next`], and panics if the stream breaks.
    pub async fn next(&mut self) -> Option<Value> {
        within("an event", self.try_next()).await.expect("read an event")
    }

    pub fn outcome(&self) -> String {
        outcome(&self.headers)
    }
}

/// A `Cache-Status` header in short: `served`, `refused: max-streams`, or the reason for passing on.
pub fn outcome(headers: &HeaderMap) -> String {
    let header = headers.get("cache-status").expect("a Cache-Status header").to_str().unwrap();
    match header.split_once("; detail=").expect("a detail") {
        ("informerd; hit", _) => "served".to_owned(),
        ("informerd; fwd=bypass", reason) => reason.to_owned(),
        ("informerd", reason) => format!("refused: {reason}"),
        _ => panic!("unexpected Cache-Status: {header}"),
    }
}
