//! A TCP relay that misbehaves on command, to put between a sidecar and the apiserver.
//!
//! It passes TLS through unopened, so the sidecar speaks HTTP/2 as it does in a cluster.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::watch,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Copy, Default)]
struct Link {
    /// New connections are closed at once.
    refusing: bool,
    muted: bool,
    /// Faults are counted, so that a connection also notices one that healed before its task next
    /// ran.
    cuts: u64,
    mutes: u64,
    delay: Duration,
    chunk: Option<usize>,
    /// Where new connections go instead of the first address.
    redirect: Option<SocketAddr>,
}

/// Forwards connections to one address. Dropping it closes them all.
pub struct Relay {
    address: SocketAddr,
    link: watch::Sender<Link>,
    accepted: Arc<AtomicUsize>,
    _task: AbortOnDropHandle<()>,
}

impl Relay {
    pub async fn start(upstream: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("listen on loopback");
        let address = listener.local_addr().unwrap();
        let (link, faults) = watch::channel(Link::default());
        let accepted = Arc::new(AtomicUsize::new(0));
        let counter = accepted.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                counter.fetch_add(1, Ordering::Relaxed);
                connections.spawn(relay(client, upstream, faults.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { address, link, accepted, _task: AbortOnDropHandle::new(task) }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The `https://` URL for a kubeconfig.
    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// How many connections have been made to it so far.
    pub fn connections(&self) -> usize {
        self.accepted.load(Ordering::Relaxed)
    }

    /// Closes each new connection until [`Self::heal`], and leaves the open ones as they are.
    pub fn refuse(&self) {
        self.link.send_modify(|link| link.refusing = true);
    }

    /// Closes every connection, and each new one until [`Self::heal`].
    pub fn cut(&self) {
        self.link.send_modify(|link| {
            link.refusing = true;
            link.cuts += 1;
        });
    }

    /// Stops forwarding and closes nothing, as a firewall that has lost its state does. The
    /// connections that are open now, or opened before [`Self::heal`], stay silent for good.
    pub fn mute(&self) {
        self.link.send_modify(|link| {
            link.muted = true;
            link.mutes += 1;
        });
    }

    /// Holds up each read, in both directions, for `delay`.
    pub fn delay(&self, delay: Duration) {
        self.link.send_modify(|link| link.delay = delay);
    }

    /// Forwards in writes of 1 to `most` bytes.
    pub fn rechunk(&self, most: usize) {
        self.link.send_modify(|link| link.chunk = Some(most));
    }

    /// Closes every connection, and forwards the later ones to `upstream`, as a load balancer does
    /// when it drops a backend. [`Self::heal`] does not undo it.
    pub fn redirect(&self, upstream: SocketAddr) {
        self.link.send_modify(|link| {
            link.redirect = Some(upstream);
            link.cuts += 1;
        });
    }

    /// Ends every fault.
    pub fn heal(&self) {
        self.link.send_modify(|link| {
            let Link { cuts, mutes, redirect, .. } = *link;
            *link = Link { cuts, mutes, redirect, ..Link::default() };
        });
    }
}

async fn relay(
    mut client: TcpStream,
    upstream: SocketAddr,
    faults: watch::Receiver<Link>,
) -> io::Result<()> {
    let start = *faults.borrow();
    if start.refusing {
        return Ok(());
    }
    let mut server = TcpStream::connect(start.redirect.unwrap_or(upstream)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let mut changes = faults.clone();
    let faulty = |link: &Link| link.muted || link.cuts > start.cuts || link.mutes > start.mutes;
    tokio::select! {
        biased;
        _ = changes.wait_for(faulty) => {}
        end = pump(from_client, to_server, &faults) => return end,
        end = pump(from_server, to_client, &faults) => return end,
    }
    // Muted sockets stay open until the next cut.
    let _ = changes.wait_for(|link| link.cuts > start.cuts).await;
    Ok(())
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    faults: &watch::Receiver<Link>,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let read = from.read(&mut buffer).await?;
        if read == 0 {
            return Ok(());
        }
        let link = *faults.borrow();
        if !link.delay.is_zero() {
            tokio::time::sleep(link.delay).await;
        }
        let mut rest = &buffer[..read];
        while !rest.is_empty() {
            let size = link.chunk.map_or(read, |most| rand::random_range(1..=most));
            let (piece, tail) = rest.split_at(size.min(rest.len()));
            to.write_all(piece).await?;
            rest = tail;
        }
    }
}
