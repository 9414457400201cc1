//! Caps the connections of the listeners, and closes those that never speak.
//!
//! A connection is *idle* while it has no call that counts against `limits.maxStreams`. At the cap a
//! new connection takes the place of an idle one, so those that only hold a socket keep no one out.

use std::{
    collections::HashMap,
    future::pending,
    iter,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use http::Request;
use hyper::body::Incoming;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::ServiceExt;

use super::HttpService;
use crate::{auth::ShownTokens, config::Limits};

/// A connection is closed if it has sent no request this long after it was accepted.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// The default cap is twice `limits.maxStreams`, and at least this.
const DEFAULT_CAP: usize = 8192;
const ADMIN_CAP: usize = 64;
/// One search of all connections finds this fraction of the idle ones, for the evictions to come.
const SHORTLIST_FRACTION: usize = 64;

/// An idle connection's last request, and its id. The lowest goes first: those that have never
/// spoken, oldest first, and then the one that has been silent for longest.
type Rank = (Option<Instant>, u64);

pub struct Connections {
    cap: Box<dyn Fn() -> usize + Send + Sync>,
    open: Mutex<HashMap<u64, Arc<Connection>>>,
    /// The next connections to evict, the first last.
    shortlist: Mutex<Vec<Rank>>,
    accepted: AtomicU64,
}

/// One client's connection. Each of its requests has it among its extensions.
#[derive(Default)]
pub struct Connection {
    pub tokens: Arc<ShownTokens>,
    pub(super) calls: TaskTracker,
    pub(super) probes: TaskTracker,
    last_request: Mutex<Option<Instant>>,
    evicted: CancellationToken,
    closed: CancellationToken,
}

/// A connection's place under the cap.
pub(super) struct Slot {
    all: Arc<Connections>,
    id: u64,
    pub connection: Arc<Connection>,
}

/// Raises the process's limit on open files as far as it may, and returns it.
fn max_files() -> usize {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |files| files as usize)
}

impl Connections {
    /// Those of gRPC and of the Kubernetes API. They may take five eighths of the files, which leaves
    /// enough for the probes and for the connections to the apiserver.
    pub fn of_callers(limits: watch::Receiver<Limits>) -> Arc<Self> {
        let most = max_files() / 8 * 5;
        Self::new(move || {
            let Limits { max_connections, max_streams, .. } = *limits.borrow();
            max_connections.unwrap_or(DEFAULT_CAP.max(2 * max_streams)).min(most)
        })
    }

    /// Those of the admin listener, which are always idle.
    pub fn of_admin() -> Arc<Self> {
        let most = ADMIN_CAP.min(max_files() / 8);
        Self::new(move || most)
    }

    fn new(cap: impl Fn() -> usize + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            cap: Box::new(cap),
            open: Mutex::default(),
            shortlist: Mutex::default(),
            accepted: 0.into(),
        })
    }

    pub fn count(&self) -> usize {
        self.open.lock().len()
    }

    /// Returns `None` if the cap is reached and no connection is idle.
    pub(super) async fn admit(self: &Arc<Self>) -> Option<Slot> {
        if self.count() >= (self.cap)() {
            let evicted = self.longest_idle()?;
            evicted.evicted.cancel();
            evicted.closed.cancelled().await;
        }
        let id = self.accepted.fetch_add(1, Relaxed);
        let connection = Arc::new(Connection::default());
        self.open.lock().insert(id, connection.clone());
        Some(Slot { all: self.clone(), id, connection })
    }

    fn longest_idle(&self) -> Option<Arc<Connection>> {
        let open = self.open.lock();
        let mut shortlist = self.shortlist.lock();
        let take_from = |shortlist: &mut Vec<Rank>| {
            let still_idle =
                |rank: Rank| open.get(&rank.1).filter(|it| it.rank(rank.1) == Some(rank));
            iter::from_fn(|| shortlist.pop()).find_map(still_idle).cloned()
        };
        take_from(&mut shortlist).or_else(|| {
            let mut idle: Vec<_> = open.iter().filter_map(|(id, it)| it.rank(*id)).collect();
            idle.sort_unstable();
            idle.truncate(idle.len().div_ceil(SHORTLIST_FRACTION));
            *shortlist = idle.into_iter().rev().collect();
            take_from(&mut shortlist)
        })
    }
}

impl Connection {
    pub fn of<B>(request: &Request<B>) -> Arc<Self> {
        request.extensions().get().cloned().unwrap_or_default()
    }

    /// `None` unless it is idle.
    fn rank(&self, id: u64) -> Option<Rank> {
        let is_idle = self.calls.is_empty() && !self.evicted.is_cancelled();
        is_idle.then(|| (*self.last_request.lock(), id))
    }

    pub fn note_request(&self) {
        *self.last_request.lock() = Some(Instant::now());
    }

    /// `service`, for the requests of this connection.
    pub fn attach(self: Arc<Self>, service: impl HttpService) -> impl HttpService {
        service.map_request(move |mut request: Request<Incoming>| {
            self.note_request();
            request.extensions_mut().insert(self.clone());
            request
        })
    }
}

impl Slot {
    /// Runs `serve`, which owns the socket, until it ends or the connection is to be closed.
    pub async fn run(self, serve: impl Future<Output = ()>) {
        let silent = async {
            sleep(FIRST_REQUEST_TIMEOUT).await;
            if self.connection.last_request.lock().is_some() {
                pending().await
            }
        };
        tokio::select! {
            biased;
            () = serve => {}
            () = self.connection.evicted.cancelled() => {}
            () = silent => {}
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.all.open.lock().remove(&self.id);
        self.connection.closed.cancel();
    }
}
