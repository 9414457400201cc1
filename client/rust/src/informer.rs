//! A watch that outlives its connections. This file reconnects; [`tracker`] decides what the
//! events mean to a caller who has seen the earlier ones.

mod tracker;

use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use self::tracker::Tracker;
use crate::{
    Client, DeleteReason, Error, Object, Query, State, Watch, WatchOptions, backoff::Backoff,
};

/// What an [`Informer`] reports. Applied in order, the changes rebuild the matching objects.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
// A change is matched and consumed at once, so a box would cost more than it saves.
#[allow(clippy::large_enum_variant)]
pub enum Change {
    /// An object that the caller has not been told of.
    Added(Object),
    /// A new version of an object.
    Updated {
        /// The new version.
        object: Object,
        /// The previous one, with `with_old`, unless the change was found by a snapshot.
        old: Option<Object>,
    },
    /// An object is gone, or no longer matches.
    Deleted {
        /// Its last state; only its identity where a snapshot showed it missing.
        object: Object,
        /// Why the object left, which tells whether it may still exist.
        reason: DeleteReason,
    },
    /// An unchanged object again, with `resync_period`.
    Resynced(Object),
    /// The changes so far are complete: after the first snapshot, and after each reconnect.
    Synced,
    /// informerd lost or regained touch with the apiserver, or with a namespace.
    State(State),
    /// The informer has no stream, and keeps trying. This comes once for each outage; `Synced` ends
    /// the outage.
    Disconnected(Error),
    /// An informer that was given a `resume_token` can't resume, and does not know which objects
    /// the caller holds. Forget every object: those that still match come as `Added` or `Updated`
    /// before the next `Synced`. It comes at most once.
    Reset,
}

/// Reports every change to the objects of a query, across restarts of informerd. It keeps
/// their keys, UIDs and versions, never their bodies, and does nothing unless polled.
#[derive(Debug)]
pub struct Informer {
    client: Client,
    query: Query,
    tracker: Tracker,
    watch: Option<Watch>,
    backoff: Backoff,
    retry_at: Instant,
    synced: watch::Sender<bool>,
}

impl Informer {
    pub(crate) fn new(client: Client, query: Query, options: WatchOptions) -> Self {
        Self {
            client,
            query,
            tracker: Tracker::new(options),
            watch: None,
            backoff: Backoff::default(),
            retry_at: Instant::now(),
            synced: watch::Sender::new(false),
        }
    }

    /// The next change. It waits out [transient](Error::is_transient) errors and returns the
    /// others; a call after one tries again, with nothing lost. Cancel safe.
    pub async fn next(&mut self) -> Result<Change, Error> {
        loop {
            if let Some(change) = self.tracker.pop() {
                if change == Change::Synced {
                    self.synced.send_replace(true);
                    self.backoff = Backoff::default();
                }
                return Ok(change);
            }
            if let Err(error) = self.receive().await {
                let is_news = self.backoff.is_fresh();
                self.watch = None;
                self.retry_at = Instant::now() + self.backoff.next_delay();
                if !error.is_transient() {
                    return Err(error);
                } else if is_news {
                    tracing::warn!("{error}; the watch keeps trying");
                    return Ok(Change::Disconnected(error));
                }
            }
        }
    }

    /// Calls `handler` with each change, one at a time, until an error that is not transient.
    pub async fn run<F>(mut self, mut handler: impl FnMut(Change) -> F) -> Error
    where
        F: Future<Output = ()>,
    {
        loop {
            match self.next().await {
                Ok(change) => handler(change).await,
                Err(error) => return error,
            }
        }
    }

    /// Resolves to true once the first snapshot has been handled, or to false if the informer
    /// is dropped first. It does not borrow the informer, so another task can await it.
    pub fn synced(&self) -> impl Future<Output = bool> + Send + use<> {
        let mut synced = self.synced.subscribe();
        async move { synced.wait_for(|synced| *synced).await.is_ok() }
    }

    async fn receive(&mut self) -> Result<(), Error> {
        let watch = match &mut self.watch {
            Some(watch) => watch,
            None => {
                sleep_until(self.retry_at).await;
                self.watch.insert(self.client.watch(&self.query, self.tracker.restart()).await?)
            }
        };
        self.tracker.apply(watch.next().await?);
        Ok(())
    }
}
