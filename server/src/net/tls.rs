//! TLS for the listeners, with a certificate that is reloaded when its files change.
//!
//! The files are read for each new connection. If the certificate and the key can't be used, as in
//! the middle of a rotation, the last good pair stays in use.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::{net::TcpStream, sync::Mutex};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// The protocols that a listener offers, in its order of preference.
type Protocols = &'static [&'static str];

pub struct Tls {
    /// The files of the certificate and the key, if they came from files.
    files: Option<(PathBuf, PathBuf)>,
    protocols: Protocols,
    current: Mutex<Current>,
}

struct Current {
    acceptor: TlsAcceptor,
    /// What the files held when last read, usable or not, so that each change is logged once.
    seen: Option<Pem>,
}

#[derive(Clone, PartialEq)]
struct Pem {
    cert: Vec<u8>,
    key: Vec<u8>,
}

impl Tls {
    pub const GRPC: Protocols = &["h2"];
    pub const HTTPS: Protocols = &["h2", "http/1.1"];

    /// Serves a PEM certificate that never changes.
    pub fn fixed(cert: String, key: String, protocols: Protocols) -> anyhow::Result<Self> {
        let acceptor = Pem { cert: cert.into(), key: key.into() }.acceptor(protocols)?;
        Ok(Self { files: None, protocols, current: Mutex::new(Current { acceptor, seen: None }) })
    }

    pub async fn load(cert: &Path, key: &Path, protocols: Protocols) -> anyhow::Result<Self> {
        let pem = Pem::read(cert, key).await?;
        let acceptor = pem.acceptor(protocols).map_err(|error| {
            anyhow!("cannot serve TLS with {} and {}: {error:#}", cert.display(), key.display())
        })?;
        let current = Mutex::new(Current { acceptor, seen: Some(pem) });
        Ok(Self { files: Some((cert.into(), key.into())), protocols, current })
    }

    pub async fn accept(&self, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let handshake = self.acceptor().await.accept(stream);
        tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await?
    }

    async fn acceptor(&self) -> TlsAcceptor {
        let mut current = self.current.lock().await;
        let Some((cert, key)) = &self.files else { return current.acceptor.clone() };
        let pem = Pem::read(cert, key).await;
        if pem.as_ref().ok() != current.seen.as_ref() {
            current.seen = pem.as_ref().ok().cloned();
            match pem.and_then(|pem| pem.acceptor(self.protocols)) {
                Ok(acceptor) => {
                    tracing::info!("loaded a new TLS certificate from {}", cert.display());
                    current.acceptor = acceptor;
                }
                Err(error) => tracing::warn!("keeping the previous TLS certificate: {error:#}"),
            }
        }
        current.acceptor.clone()
    }
}

impl Pem {
    async fn read(cert: &Path, key: &Path) -> anyhow::Result<Self> {
        let read = async |file: &Path| {
            tokio::fs::read(file)
                .await
                .map_err(|error| anyhow!("cannot read {}: {error}", file.display()))
        };
        Ok(Self { cert: read(cert).await?, key: read(key).await? })
    }

    fn acceptor(&self, protocols: Protocols) -> anyhow::Result<TlsAcceptor> {
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&self.cert).collect();
        let chain = chain.unwrap_or_default();
        ensure!(!chain.is_empty(), "--tls-cert holds no whole PEM certificate");
        // The parser's error is dropped, because it may quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(&self.key).ok();
        let key = key.context("--tls-key holds no unencrypted PEM private key")?;
        #[allow(
            deprecated,
            reason = "kube and tonic already link ring, and one provider is enough"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let mut config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .context("the key does not fit the certificate")?;
        config.alpn_protocols = protocols.iter().map(|&name| name.into()).collect();
        Ok(Arc::new(config).into())
    }
}
