//! informerd's address and the client's credentials. The CA is read for each new connection and
//! the token for each call, so both may rotate. A token never travels over plaintext TCP.

use std::{
    env, fs, io, mem,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use hyper_util::rt::TokioIo;
use rustls::pki_types::{CertificateDer, ServerName, pem::PemObject};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, UnixStream},
};
use tokio_rustls::TlsConnector;
use tonic::{
    metadata::AsciiMetadataValue,
    transport::{Channel, Endpoint, Uri},
};

use crate::{Error, ErrorKind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(20);
/// The connection's flow-control window. It is far above a stream's, so that watches nobody reads
/// do not starve the other calls.
const CONNECTION_WINDOW: u32 = 1 << 30;

/// How to reach informerd.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// `host:port` or `unix:///path`.
    pub address: String,
    /// PEM certificates to trust. It turns TLS on.
    pub ca_file: Option<PathBuf>,
    /// The name that informerd's certificate must have, where that is not the host of `address`, as
    /// through a port-forward. It needs `ca_file`.
    pub tls_server_name: Option<String>,
    /// A bearer token. It needs TLS or a Unix socket.
    pub token_file: Option<PathBuf>,
    /// How long a call keeps trying while informerd does not answer; 30 s by default.
    /// Informers and controllers keep trying for ever.
    pub wait: Duration,
}

impl Config {
    /// Plaintext to `address`, with no token.
    pub fn new(address: impl Into<String>) -> Self {
        let wait = Duration::from_secs(30);
        Self {
            address: address.into(),
            ca_file: None,
            tls_server_name: None,
            token_file: None,
            wait,
        }
    }

    /// From `INFORMERD_ADDRESS` (else `127.0.0.1:7411`), `INFORMERD_CA_FILE` and
    /// `INFORMERD_TOKEN_FILE`. An empty variable counts as unset.
    pub fn from_env() -> Self {
        let var = |name| env::var_os(name).filter(|value| !value.is_empty());
        let address = var("INFORMERD_ADDRESS").unwrap_or(informerd_proto::DEFAULT_ADDRESS.into());
        Self {
            ca_file: var("INFORMERD_CA_FILE").map(PathBuf::from),
            token_file: var("INFORMERD_TOKEN_FILE").map(PathBuf::from),
            ..Self::new(address.to_string_lossy())
        }
    }

    /// A channel that connects on first use, and again after it broke.
    pub(crate) fn channel(&self) -> Result<Channel, Error> {
        let dialer = Arc::new(Dialer::new(self)?);
        Ok(Endpoint::from_static("http://localhost")
            .origin(dialer.origin.clone())
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .connect_with_connector_lazy(tower::service_fn(move |_| {
                let dialer = dialer.clone();
                async move { dialer.dial().await.map(TokioIo::new) }
            })))
    }
}

/// A token file. While it is unusable, as during a rotation, the last good token is sent.
#[derive(Debug)]
pub(crate) struct TokenFile {
    path: PathBuf,
    /// The last good token, and whether the file has been unusable since, so that a failure is
    /// logged only once.
    last: Mutex<Option<(AsciiMetadataValue, bool)>>,
}

impl TokenFile {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, last: Mutex::default() }
    }

    pub(crate) async fn authorization(&self) -> Result<AsciiMetadataValue, Error> {
        let read = self.read().await;
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        match (read, &mut *last) {
            (Ok(token), last) => Ok(last.insert((token, false)).0.clone()),
            (Err(error), None) => Err(error),
            (Err(error), Some((token, failing))) => {
                if !mem::replace(failing, true) {
                    tracing::warn!("{error}; using what it held before");
                }
                Ok(token.clone())
            }
        }
    }

    async fn read(&self) -> Result<AsciiMetadataValue, Error> {
        let path = &self.path;
        let unusable = |why: String| invalid(format!("token file {}: {why}", path.display()));
        let text = tokio::fs::read_to_string(path).await.map_err(|e| unusable(e.to_string()))?;
        if text.trim().is_empty() {
            return Err(unusable("it is empty".into()));
        }
        let mut value = AsciiMetadataValue::try_from(format!("Bearer {}", text.trim()))
            .map_err(|_| unusable("it must hold one line of text".into()))?;
        value.set_sensitive(true);
        Ok(value)
    }
}

trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

struct Dialer {
    address: String,
    origin: Uri,
    tls: Option<(PathBuf, ServerName<'static>)>,
}

impl Dialer {
    fn new(config: &Config) -> Result<Self, Error> {
        let address = config.address.clone();
        let malformed =
            || invalid(format!("the address {address:?} is neither host:port nor unix:///path"));
        let authority = match address.strip_prefix("unix://") {
            Some("") => return Err(malformed()),
            Some(_) => "localhost:0",
            None if config.token_file.is_some() && config.ca_file.is_none() => {
                return Err(invalid(format!(
                    "a token is never sent over plaintext TCP: give a CA file for {address}"
                )));
            }
            None => &address,
        };
        let scheme = if config.ca_file.is_some() { "https" } else { "http" };
        let origin = Uri::builder().scheme(scheme).authority(authority).path_and_query("/").build();
        let origin = origin.ok().filter(|uri| uri.port().is_some()).ok_or_else(malformed)?;
        let host = origin.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let tls = match &config.ca_file {
            None if config.tls_server_name.is_some() => {
                return Err(invalid("a TLS server name needs a CA file".into()));
            }
            None => None,
            Some(path) => {
                trust(path)?;
                let name = match &config.tls_server_name {
                    None => ServerName::try_from(host).map_err(|_| malformed())?,
                    Some(name) => ServerName::try_from(name.clone()).map_err(|_| {
                        invalid(format!("the TLS server name {name:?} is not a host's name"))
                    })?,
                };
                Some((path.clone(), name))
            }
        };
        Ok(Self { address, origin, tls })
    }

    async fn dial(&self) -> io::Result<Box<dyn Io>> {
        let stream: Box<dyn Io> = match self.address.strip_prefix("unix://") {
            Some(path) => Box::new(UnixStream::connect(path).await?),
            None => {
                let stream = TcpStream::connect(&self.address).await?;
                stream.set_nodelay(true)?;
                Box::new(stream)
            }
        };
        let Some((ca_file, name)) = &self.tls else { return Ok(stream) };
        let connector = trust(ca_file).map_err(io::Error::other)?;
        Ok(Box::new(connector.connect(name.clone(), stream).await?))
    }
}

fn trust(ca_file: &Path) -> Result<TlsConnector, Error> {
    let unusable = |why: String| invalid(format!("CA file {}: {why}", ca_file.display()));
    let pem = fs::read(ca_file).map_err(|error| unusable(error.to_string()))?;
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&pem).flatten());
    if roots.is_empty() {
        return Err(unusable("it holds no PEM certificate".into()));
    }
    // Use the application's crypto provider, else ring. ring lacks post-quantum key exchange, but
    // so does informerd. Left to choose, rustls panics in a program that links two providers.
    #[allow(deprecated)]
    let provider = rustls::crypto::CryptoProvider::get_default()
        .cloned()
        .unwrap_or_else(|| Arc::new(rustls::crypto::ring::default_provider()));
    let mut config = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| unusable(error.to_string()))?
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(config).into())
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::Config, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(config: &Config) -> String {
        Dialer::new(config).err().map(|error| error.to_string()).unwrap_or_default()
    }

    #[test]
    fn an_address_is_host_and_port_or_a_socket() {
        for good in ["127.0.0.1:7411", "[::1]:7411", "informerd.infra:443", "unix:///run/i.sock"] {
            assert_eq!(refusal(&Config::new(good)), "");
        }
        for bad in ["", "localhost", "http://localhost:7411", "unix://", "/run/i.sock", "a:99999"] {
            assert!(refusal(&Config::new(bad)).contains("neither host:port"), "{bad}");
        }
    }

    #[test]
    fn a_token_needs_tls_or_a_socket() {
        let with_token = |at| Config { token_file: Some("token".into()), ..Config::new(at) };
        assert!(refusal(&with_token("127.0.0.1:7411")).contains("plaintext"));
        assert_eq!(refusal(&with_token("unix:///run/i.sock")), "");
    }

    #[test]
    fn a_ca_file_without_certificates_is_refused_at_once() {
        let config = Config { ca_file: Some("Cargo.toml".into()), ..Config::new("localhost:1") };
        assert_eq!(refusal(&config), "CA file Cargo.toml: it holds no PEM certificate");
    }
}
