//! The real pool and pings against an HTTP/2 server in memory, on a paused clock.

use std::{convert::Infallible, sync::atomic::AtomicUsize};

use futures::{future::join_all, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::{body::Frame, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{
    io::{DuplexStream, copy_bidirectional, duplex},
    sync::watch,
    time::{sleep, timeout},
};

use super::*;
use crate::dial::Protocol;

/// The promise of docs/guarantees.md.
const PROMISED: Duration = Duration::from_secs(45);

#[derive(Clone, Copy, PartialEq)]
enum Wire {
    Up,
    /// The server says GOAWAY on the connections that are open, and finishes their replies.
    Draining,
    Silent,
    Closed,
}

impl Wire {
    fn is_up(self) -> bool {
        matches!(self, Self::Up | Self::Draining)
    }
}

struct Rig {
    pool: Pool,
    wire: watch::Sender<Wire>,
    dials: Arc<AtomicUsize>,
}

impl Rig {
    /// The server answers each request with a body that stays open and empty, like a quiet watch.
    fn new() -> Self {
        let (wire, state) = watch::channel(Wire::Up);
        let dials = Arc::new(AtomicUsize::new(0));
        let counter = dials.clone();
        let pool = Pool::new(move || {
            counter.fetch_add(1, Ordering::Relaxed);
            let state = state.clone();
            Box::pin(async move {
                sleep(Duration::from_millis(50)).await;
                if !state.borrow().is_up() {
                    return Err(Error::Unreachable("refused".into()));
                }
                let (client, near) = duplex(1 << 16);
                tokio::spawn(serve(near, state));
                Ok(Link { io: Box::new(client), protocol: Protocol::Http2 })
            })
        });
        Self { pool, wire, dials }
    }

    async fn watch(&self) -> Result<Reply, Error> {
        let request = Request::get("https://apiserver/watch").body(Bytes::new()).unwrap();
        self.pool.send(request).await.map(Response::into_body)
    }

    fn dials(&self) -> usize {
        self.dials.load(Ordering::Relaxed)
    }
}

async fn serve(mut near: DuplexStream, mut state: watch::Receiver<Wire>) {
    let (mut far, server) = duplex(1 << 16);
    let quiet = service_fn(async |_| {
        let body = StreamBody::new(stream::pending::<Result<Frame<Bytes>, Infallible>>());
        Ok::<_, Infallible>(Response::new(body))
    });
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder.max_concurrent_streams(100);
    let mut connection = Box::pin(builder.serve_connection(TokioIo::new(server), quiet));
    let mut orders = state.clone();
    let drains = *orders.borrow() != Wire::Draining;
    tokio::spawn(async move {
        tokio::select! {
            _ = &mut connection => return,
            _ = orders.wait_for(|wire| drains && *wire == Wire::Draining) => {}
        }
        connection.as_mut().graceful_shutdown();
        connection.await.ok();
    });
    tokio::select! {
        _ = copy_bidirectional(&mut near, &mut far) => {}
        _ = state.wait_for(|wire| !wire.is_up()) => {}
    }
    state.wait_for(|wire| *wire == Wire::Closed).await.ok();
}

#[tokio::test(start_paused = true)]
async fn a_quiet_link_lives_and_a_dead_one_is_noticed_in_time_as_silence() {
    assert!(DEAD_LINK <= PROMISED);
    // The link dies at different points of the cycle of pings.
    for quiet in [1, 14, 16, 29, 600] {
        let rig = Rig::new();
        let mut reply = rig.watch().await.unwrap();
        assert!(timeout(Duration::from_secs(quiet), reply.frame()).await.is_err());
        rig.wire.send_replace(Wire::Silent);
        let end = timeout(DEAD_LINK, reply.frame()).await.expect("noticed in time");
        assert!(matches!(end, Some(Err(Error::Silent))), "{end:?}");

        rig.wire.send_replace(Wire::Up);
        rig.watch().await.unwrap();
        assert_eq!(rig.dials(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_close_counts_as_silence_only_if_a_ping_went_unanswered() {
    for (silence, expected) in [(0, false), (20, true)] {
        let rig = Rig::new();
        let mut reply = rig.watch().await.unwrap();
        rig.wire.send_replace(Wire::Silent);
        sleep(Duration::from_secs(silence)).await;
        rig.wire.send_replace(Wire::Closed);
        let error = reply.frame().await.unwrap().unwrap_err();
        assert_eq!(matches!(error, Error::Silent), expected, "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn requests_share_their_dials_whether_those_fail_or_succeed() {
    let rig = Rig::new();
    let watches = || join_all((0..500).map(|_| rig.watch()));
    rig.wire.send_replace(Wire::Closed);
    let refused = watches().await;
    assert!(refused.iter().all(|it| it.as_ref().is_err_and(|why| why.to_string() == "refused")));
    assert_eq!(rig.dials(), 8);

    rig.wire.send_replace(Wire::Up);
    let open = watches().await;
    assert!(open.iter().all(Result::is_ok));
    assert_eq!(rig.dials(), 16);
    drop(open);
    assert!(watches().await.iter().all(Result::is_ok));
    assert_eq!(rig.dials(), 16);
}

#[tokio::test(start_paused = true)]
async fn after_a_goaway_new_requests_move_and_open_replies_stay() {
    let rig = Rig::new();
    let mut open = rig.watch().await.unwrap();
    rig.wire.send_replace(Wire::Draining);
    sleep(Duration::from_secs(1)).await;
    assert!(join_all((0..10).map(|_| rig.watch())).await.iter().all(Result::is_ok));
    assert_eq!(rig.dials(), 2);
    assert!(timeout(Duration::from_secs(600), open.frame()).await.is_err());
}
