//! The changes that a reconnecting watch amounts to. [`tracker`] decides what its events mean to a
//! caller who has seen the earlier ones.

mod staleness;
mod tracker;

use tokio::sync::watch;

use self::{staleness::Staleness, tracker::Tracker};
use crate::{
    Client, DeleteReason, Error, ExpressionReport, Object, Query, ReconnectingWatch, State,
    WatchOptions, callback::Callback, watch::Step,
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
    watch: ReconnectingWatch,
    tracker: Tracker,
    staleness: Staleness,
    expressions: Option<ExpressionReport>,
    synced: watch::Sender<bool>,
}

impl Informer {
    pub(crate) fn new(client: &Client, query: Query, options: WatchOptions) -> Self {
        Self {
            tracker: Tracker::new(&options),
            // The tracker needs the first snapshot, even if it reports none of it.
            watch: client.reconnecting_watch(query, options.skip_initial(false)),
            staleness: Staleness::default(),
            expressions: None,
            synced: watch::Sender::new(false),
        }
    }

    /// Call this with `true` when changes may be late, because the informer has lost informerd or
    /// informerd has lost the apiserver, and with `false` once it has caught up. No call comes
    /// before the first snapshot is complete. [`next`](Self::next) makes the call, so it must not
    /// block.
    #[must_use]
    pub fn on_stale(mut self, callback: impl Fn(bool) + Send + Sync + 'static) -> Self {
        self.staleness.callback = Callback::new(callback);
        self
    }

    /// The next change. It waits out [transient](Error::is_transient) errors and returns the
    /// others; a call after one tries again, with nothing lost. Cancel safe.
    pub async fn next(&mut self) -> Result<Change, Error> {
        loop {
            if let Some(change) = self.tracker.pop() {
                self.staleness.observe(&change);
                if change == Change::Synced {
                    self.synced.send_replace(true);
                }
                return Ok(change);
            }
            match self.watch.step().await {
                Ok(Step::Batch(batch)) => {
                    self.expressions.clone_from(&batch.state.expressions);
                    self.tracker.apply(batch);
                }
                Ok(Step::Disconnected(error)) => {
                    self.staleness.disconnect();
                    return Ok(Change::Disconnected(error));
                }
                Err(error) => {
                    self.staleness.disconnect();
                    return Err(error);
                }
            }
        }
    }

    /// How the informer's CEL expressions have fared on its latest stream, if it has any.
    pub fn expressions(&self) -> Option<&ExpressionReport> {
        self.expressions.as_ref()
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
}
