//! The addresses to listen on, and their sockets.

use std::{
    fmt,
    fs::{self, Permissions},
    io,
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use rustix::{fs::Mode, process::umask};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream, lookup_host};
use tokio_util::{either::Either, sync::CancellationToken, task::TaskTracker};

use super::{Connection, Connections, unix};

const SOCKET_MODE: u32 = 0o660;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Tcp(String),
    Unix(PathBuf),
}

impl Address {
    /// Whether only this machine, or this pod, can reach the address.
    pub async fn is_local(&self) -> io::Result<bool> {
        let Self::Tcp(address) = self else { return Ok(true) };
        Ok(lookup_host(address).await?.all(|address| address.ip().to_canonical().is_loopback()))
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let unix_path = text.strip_prefix("unix://").or(text.strip_prefix("unix:"));
        match (unix_path, text.rsplit_once(':')) {
            (Some(path), _) if !path.is_empty() => Ok(Self::Unix(path.into())),
            (None, Some((host, port))) if port.parse::<u16>().is_ok() && !host.contains('/') => {
                Ok(Self::Tcp(if host.is_empty() { format!("0.0.0.0:{port}") } else { text.into() }))
            }
            _ => Err("expected host:port or unix:///path"),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => f.write_str(address),
            Self::Unix(path) => write!(f, "unix://{}", path.display()),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address} ({cause}): {}", match cause.kind() {
    io::ErrorKind::AddrInUse => format!("stop what is using it, or choose another address with {flag}"),
    _ => format!("check the address given to {flag}"),
})]
pub struct BindError {
    flag: &'static str,
    address: Address,
    cause: io::Error,
}

pub type Stream = Either<TcpStream, unix::Stream>;

pub struct Listener {
    /// The address that is bound. If port 0 was asked for, it has the port that the system chose.
    pub address: Address,
    socket: Either<TcpListener, UnixListener>,
}

impl Listener {
    /// `flag` is the command-line flag that gave the address. An error names it.
    pub async fn bind(flag: &'static str, address: &Address) -> Result<Self, BindError> {
        let bind = async {
            Ok(match address {
                Address::Tcp(address) => {
                    let socket = TcpListener::bind(address).await?;
                    let address = Address::Tcp(socket.local_addr()?.to_string());
                    Self { address, socket: Either::Left(socket) }
                }
                Address::Unix(path) => {
                    Self { address: address.clone(), socket: Either::Right(bind_unix(path).await?) }
                }
            })
        };
        bind.await.map_err(|cause| BindError { flag, address: address.clone(), cause })
    }

    /// Accepts connections until `stop`, and runs `connection` for each in a task of its own.
    pub async fn serve<F>(
        self,
        connections: Arc<Connections>,
        connection: impl Fn(Stream, Arc<Connection>) -> F,
        stop: CancellationToken,
        tasks: TaskTracker,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        while let Some(accepted) = stop.run_until_cancelled(self.accept()).await {
            match accepted {
                Ok(io) => {
                    let Some(slot) = connections.admit().await else {
                        tracing::debug!("closed a new connection: limits.maxConnections are busy");
                        continue;
                    };
                    // Boxed, or the task would have room for it twice.
                    let serve = Box::pin(connection(io, slot.connection.clone()));
                    tasks.spawn(slot.run(serve));
                }
                Err(error) => {
                    // The process has most likely run out of file descriptors. Some may be free
                    // soon.
                    tracing::warn!("cannot accept a connection on {}: {error}", self.address);
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }

    async fn accept(&self) -> io::Result<Stream> {
        match &self.socket {
            Either::Left(socket) => {
                let (stream, _) = socket.accept().await?;
                stream.set_nodelay(true).ok();
                Ok(Either::Left(stream))
            }
            Either::Right(socket) => {
                Ok(Either::Right(unix::Stream::new(socket.accept().await?.0)?))
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Address::Unix(path) = &self.address {
            fs::remove_file(path).ok();
        }
    }
}

/// Binds `path`. A socket that a killed process left there is replaced, but no other file is.
async fn bind_unix(path: &Path) -> io::Result<UnixListener> {
    let refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
    if fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket())
        && UnixStream::connect(path).await.is_err_and(refused)
    {
        fs::remove_file(path)?;
    }
    // The socket has its mode from the start, since clients take "permission denied" as final.
    let usual = umask(Mode::from_raw_mode(0o777 & !SOCKET_MODE));
    let socket = UnixListener::bind(path);
    umask(usual);
    let socket = socket?;
    // A folder's default ACL overrides the umask.
    fs::set_permissions(path, Permissions::from_mode(SOCKET_MODE))?;
    Ok(socket)
}
