//! The definition of a work queue. [`worker`] has the loop that serves it.

mod handlers;
mod item;
mod leadership;
mod source;
mod stream;
mod worker;

use std::{error::Error as StdError, time::Duration};

use informerd_proto::v1;

use self::worker::Worker;
pub use self::{
    item::{Item, Outcome},
    source::{Mapping, Source},
};
use crate::{Client, Error, callback::Callback, query::duration};

type HandlerResult = Result<Outcome, Box<dyn StdError + Send + Sync>>;

/// The definition of a work queue, and the loop that serves it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Controller {
    join: v1::Join,
    on_leading: Callback,
}

impl Controller {
    /// A queue on which each change to `primary` enqueues that object's key. Processes that
    /// use the same `queue` name share its keys.
    pub fn new(queue: impl Into<String>, primary: Source) -> Self {
        let queue = queue.into();
        let primary = Some(primary.0);
        let join = v1::Join { queue, primary, ..Default::default() };
        Self { join, on_leading: Callback::default() }
    }

    /// A change to `source` enqueues its controlling owner.
    pub fn owns(mut self, source: Source) -> Self {
        self.join.owns.push(source.0);
        self
    }

    /// A change to `source` enqueues the keys that `mapping` gives.
    pub fn watches(mut self, source: Source, mapping: Mapping) -> Self {
        self.join.watches.push(mapping.with_source(source));
        self
    }

    /// How many handlers run at once, each on its own key; 1 by default.
    pub fn concurrency(mut self, concurrency: u32) -> Self {
        self.join.concurrency = concurrency;
        self
    }

    /// Enqueue every primary this often.
    pub fn resync_period(mut self, period: Duration) -> Self {
        self.join.resync_period = Some(duration(period));
        self
    }

    /// Get items only while informerd holds this Lease.
    pub fn lease(mut self, namespace: impl Into<String>, name: impl Into<String>) -> Self {
        self.join.lease = Some(v1::Lease { namespace: namespace.into(), name: name.into() });
        self
    }

    /// Let one process work at a time, while the others stand by. Their definitions may differ, so
    /// this is how to roll out a changed one.
    pub fn single_active(mut self, enabled: bool) -> Self {
        self.join.single_active = enabled;
        self
    }

    /// Call this with `true` when the controller starts leading, and with `false` when it stops.
    /// Only a controller with [`single_active`](Self::single_active) or a [`lease`](Self::lease)
    /// leads. The controller's loop makes the call, so it must not block.
    pub fn on_leading(mut self, callback: impl Fn(bool) + Send + Sync + 'static) -> Self {
        self.on_leading = Callback::new(callback);
        self
    }

    /// Abort a handler that runs for longer than this, and count a failure; zero means no limit.
    pub fn item_timeout(mut self, timeout: Duration) -> Self {
        self.join.item_timeout = (!timeout.is_zero()).then(|| duration(timeout));
        self
    }

    /// Hold a changed key back until it has had no change for this long, but for no more than five
    /// times this long.
    pub fn debounce(mut self, quiet: Duration) -> Self {
        self.join.debounce = Some(duration(quiet));
        self
    }

    /// A failed key first waits `initial`, and twice as long after each further failure, up to
    /// `max`. Zero keeps a default: 5 ms and 1,000 s.
    pub fn backoff(mut self, initial: Duration, max: Duration) -> Self {
        let initial = Some(duration(initial));
        self.join.backoff = Some(v1::Backoff { initial, max: Some(duration(max)) });
        self
    }

    /// Runs `reconcile` on each item, in a task of its own. An error or a panic is a retry.
    ///
    /// Each call gets every key once, and a reconnect within a call repeats nothing. When the
    /// connection or the lease is lost, the tasks are aborted and the queue is joined again. Once
    /// `shutdown` resolves, no new item starts, and the call returns when those in flight are done.
    ///
    /// It fails only on an error that is not [transient](Error::is_transient). The reason is
    /// `SERVER_TOO_OLD` if informerd would ignore `single_active`, `item_timeout` or a source's
    /// expressions.
    pub async fn run<F>(
        &self,
        client: &Client,
        shutdown: impl Future,
        reconcile: impl Fn(Item) -> F + Send + Sync + 'static,
    ) -> Result<(), Error>
    where
        F: Future<Output = HandlerResult> + Send + 'static,
    {
        let shutdown = async { _ = shutdown.await };
        Worker::new(self, client, reconcile).run(shutdown).await
    }
}
