//! A stand-in for the apiserver that answers some requests with 429, and forwards the others.
//!
//! The real apiserver can't be made to throttle chosen requests. This is a [`Proxy`] behind TLS
//! with the apiserver's certificate, so that a relay can move a running sidecar to it.

use std::{io, net::SocketAddr, sync::Arc};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::ring,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};
use tokio_util::task::AbortOnDropHandle;

use crate::{Action, ControlPlane, Proxy};

pub(super) struct Throttle {
    proxy: Proxy,
    address: SocketAddr,
    _task: AbortOnDropHandle<()>,
}

impl Throttle {
    pub(super) async fn start(plane: &ControlPlane) -> Self {
        let proxy = Proxy::start(plane).await;
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("listen on loopback");
        let address = listener.local_addr().unwrap();
        let acceptor = acceptor(plane).expect("load the apiserver's certificate");
        let target = proxy.address();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(forward(acceptor.clone(), client, target));
            }
        });
        Self { proxy, address, _task: AbortOnDropHandle::new(task) }
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Answers this share of the later requests with 429.
    pub(super) fn refuse(&self, share: f64, seed: u64) {
        let mut rng = StdRng::seed_from_u64(seed);
        self.proxy.intercept(move |_| match rng.random_bool(share) {
            true => Action::Throttle(1),
            false => Action::Forward,
        });
    }
}

fn acceptor(plane: &ControlPlane) -> anyhow::Result<TlsAcceptor> {
    let certificate = CertificateDer::from_pem_file(plane.dir().join("tls.crt"))?;
    let key = PrivateKeyDer::from_pem_file(plane.dir().join("tls.key"))?;
    #[allow(deprecated, reason = "the server and kube use ring too")]
    let provider = ring::default_provider();
    let config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)?;
    Ok(Arc::new(config).into())
}

async fn forward(acceptor: TlsAcceptor, client: TcpStream, target: SocketAddr) -> io::Result<()> {
    let mut client = acceptor.accept(client).await?;
    let mut server = TcpStream::connect(target).await?;
    copy_bidirectional(&mut client, &mut server).await.map(drop)
}
