//! Spreads requests over as few connections as will do.
//!
//! hyper-util's pool does not fit. Until it knows that a server speaks HTTP/2 it dials once for
//! each request, and it then queues every request on one connection.

mod connection;
#[cfg(test)]
mod tests;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use connection::{Connection, Http1, Http2};
pub use connection::{DEAD_LINK, Reply};
use futures::future::BoxFuture;
use http::{Request, Response};
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};

use crate::{Error, dial::Link};

/// An apiserver allows as few as 100 streams a connection, and hyper would queue the next
/// behind watches that never end.
const STREAMS_PER_CONNECTION: usize = 64;
/// How often a request is sent again that a closing connection did not deliver.
const RESENDS: usize = 3;
/// An HTTP/1.1 connection has no pings, so one that has been idle for longer is not trusted.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_IDLE: usize = 25;

type Dial = Box<dyn Fn() -> BoxFuture<'static, Result<Link, Error>> + Send + Sync>;

pub struct Pool {
    dial: Dial,
    slots: Mutex<Vec<Arc<Slot>>>,
    /// HTTP/1.1 connections that have no request, each with the time when its last one ended.
    idle: Arc<Mutex<Vec<(Http1, Instant)>>>,
    /// The last connection was HTTP/1.1, so requests have no reason to wait for each other's.
    unshared: AtomicBool,
}

/// The place of one HTTP/2 connection.
struct Slot {
    /// Each open reply holds one permit.
    streams: Arc<Semaphore>,
    /// Locked during a dial, so that the slot's requests share it.
    state: tokio::sync::Mutex<SlotState>,
}

enum SlotState {
    Empty,
    Open(Http2),
    Failed(Error, Instant),
}

impl Pool {
    pub fn new(
        dial: impl Fn() -> BoxFuture<'static, Result<Link, Error>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            dial: Box::new(dial),
            slots: Mutex::default(),
            idle: Arc::default(),
            unshared: false.into(),
        }
    }

    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Reply>, Error> {
        let mut resends = 0;
        loop {
            let (slot, permit) = self.reserve();
            let mut connection = self.connection(&slot).await?;
            let failure = match connection.send(request.clone(), permit).await {
                Ok(response) => {
                    self.keep(connection);
                    return Ok(response);
                }
                Err(failure) => failure,
            };
            if !failure.undelivered || resends == RESENDS {
                return Err(failure.error);
            }
            resends += 1;
        }
    }

    /// Takes a stream in the first slot that has one free.
    fn reserve(&self) -> (Arc<Slot>, OwnedSemaphorePermit) {
        let mut slots = self.slots.lock();
        loop {
            for slot in slots.iter() {
                if let Ok(permit) = slot.streams.clone().try_acquire_owned() {
                    return (slot.clone(), permit);
                }
            }
            let streams = Arc::new(Semaphore::new(STREAMS_PER_CONNECTION));
            slots.push(Arc::new(Slot { streams, state: SlotState::Empty.into() }));
        }
    }

    async fn connection(&self, slot: &Slot) -> Result<Connection, Error> {
        let asked = Instant::now();
        let mut state = slot.state.lock().await;
        match &*state {
            SlotState::Open(shared) if shared.is_usable() => {
                return Ok(Connection::Http2(shared.clone()));
            }
            // The dial that this request waited for has failed.
            SlotState::Failed(error, at) if *at > asked => return Err(error.clone()),
            _ => {}
        }
        if self.unshared.load(Ordering::Relaxed) {
            drop(state);
            return match self.take_idle() {
                Some(idle) => Ok(Connection::Http1(idle)),
                None => self.open().await,
            };
        }
        let opened = self.open().await;
        *state = match &opened {
            Ok(Connection::Http2(shared)) => SlotState::Open(shared.clone()),
            Ok(Connection::Http1(_)) => SlotState::Empty,
            Err(error) => SlotState::Failed(error.clone(), Instant::now()),
        };
        opened
    }

    async fn open(&self) -> Result<Connection, Error> {
        let connection = Connection::start((self.dial)().await?).await?;
        self.unshared.store(matches!(connection, Connection::Http1(_)), Ordering::Relaxed);
        Ok(connection)
    }

    fn take_idle(&self) -> Option<Http1> {
        let mut idle = self.idle.lock();
        idle.retain(|(connection, since)| connection.is_usable() && since.elapsed() < IDLE_TIMEOUT);
        idle.pop().map(|(connection, _)| connection)
    }

    /// Makes an HTTP/1.1 connection idle once its reply has been read to the end.
    fn keep(&self, connection: Connection) {
        let Connection::Http1(mut connection) = connection else { return };
        let idle = self.idle.clone();
        tokio::spawn(async move {
            connection.finished().await;
            let mut idle = idle.lock();
            if connection.is_usable() && idle.len() < MAX_IDLE {
                idle.push((connection, Instant::now()));
            }
        });
    }
}
