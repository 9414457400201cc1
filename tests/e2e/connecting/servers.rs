//! What may stand between a client and the apiserver: a proxy, and a front end that ends TLS.
//! Each leads to one fixed address, whatever it is asked for.

use std::{io, net::SocketAddr, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::lab::Pki;

pub struct Server {
    pub address: SocketAddr,
    _task: AbortOnDropHandle<()>,
}

impl Server {
    async fn start<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(serve(client));
            }
        });
        Self { address, _task: AbortOnDropHandle::new(task) }
    }

    /// Ends TLS as `localhost`, with no HTTP/2. It may demand a valid client certificate.
    #[allow(deprecated, reason = "ring is the only provider that is linked")]
    pub async fn front(pki: &Pki, upstream: SocketAddr, demands_certificate: bool) -> Self {
        let certificate = |name| CertificateDer::from_pem_file(pki.certificate(name)).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(certificate("ca")).unwrap();
        let verifier = match demands_certificate {
            true => WebPkiClientVerifier::builder(roots.into()).build().unwrap(),
            false => WebPkiClientVerifier::no_client_auth(),
        };
        let key = PrivateKeyDer::from_pem_file(pki.key("localhost")).unwrap();
        let builder = ServerConfig::builder().with_client_cert_verifier(verifier);
        let config = builder.with_single_cert(vec![certificate("localhost")], key).unwrap();
        let acceptor = TlsAcceptor::from(Arc::new(config));
        Self::start(move |client| {
            let handshake = acceptor.accept(client);
            async move {
                let mut client = handshake.await?;
                copy_bidirectional(&mut client, &mut TcpStream::connect(upstream).await?).await?;
                Ok(())
            }
        })
        .await
    }

    /// A proxy for SOCKS5, CONNECT and plain requests. It demands `login`, unless that is empty.
    pub async fn proxy(upstream: SocketAddr, login: &'static str) -> Self {
        Self::start(move |client| async move {
            let mut client = BufReader::new(client);
            let mut server = TcpStream::connect(upstream).await?;
            match client.fill_buf().await?.first() {
                Some(5) => socks(&mut client, login).await?,
                _ => http(&mut client, &mut server, login).await?,
            }
            copy_bidirectional(&mut client, &mut server).await.map(drop)
        })
        .await
    }

    pub fn front_url(&self) -> String {
        format!("https://localhost:{}", self.address.port())
    }
}

type Client = BufReader<TcpStream>;

async fn http(client: &mut Client, server: &mut TcpStream, login: &str) -> io::Result<()> {
    let mut head = String::new();
    while client.read_line(&mut head).await? > 2 {}
    if !head.contains(&BASE64_STANDARD.encode(login)) {
        client.write_all(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n").await?;
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    if head.starts_with("GET http://") {
        return server.write_all(head.as_bytes()).await;
    }
    assert!(head.starts_with("CONNECT "), "not a request for a proxy");
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await
}

async fn socks(client: &mut Client, login: &str) -> io::Result<()> {
    client.read_u8().await?;
    let _methods = counted(client).await?;
    client.write_all(&[5, if login.is_empty() { 0 } else { 2 }]).await?;
    if !login.is_empty() {
        client.read_u8().await?;
        let given = [counted(client).await?, counted(client).await?].join(&b':');
        let is_wrong = given != login.as_bytes();
        client.write_all(&[1, is_wrong.into()]).await?;
        if is_wrong {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
    }
    // The last of the request's first four bytes says whether an IPv4 address or a name follows.
    match client.read_u32().await? & 0xff {
        1 => drop(client.read_u32().await?),
        _ => drop(counted(client).await?),
    }
    let _port = client.read_u16().await?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await
}

/// Reads a length, and then that many bytes.
async fn counted(client: &mut Client) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}
