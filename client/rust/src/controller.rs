//! The worker's side of a queue: join, run a handler for each item, report its outcome.
//!
//! informerd gives a key to another worker as soon as a stream ends, so no handler outlives
//! the stream that delivered its item.

mod item;
mod source;

use std::{collections::HashMap, error::Error as StdError, pin::pin, sync::Arc, time::Duration};

use informerd_proto::v1::{self, work_request::Message};
use tokio::{sync::mpsc, task::JoinSet, time};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;

pub use self::{
    item::{Item, Outcome},
    source::{Mapping, Source},
};
use crate::{Client, Error, backoff::Backoff, query::duration};

/// How long a stopping worker waits for informerd to confirm that it read the last outcomes.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

type HandlerResult = Result<Outcome, Box<dyn StdError + Send + Sync>>;

/// The definition of a work queue, and the loop that serves it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Controller {
    join: v1::Join,
}

impl Controller {
    /// A queue on which each change to `primary` enqueues that object's key. Processes that
    /// use the same `queue` name share its keys.
    pub fn new(queue: impl Into<String>, primary: Source) -> Self {
        let queue = queue.into();
        let primary = Some(primary.0);
        Self { join: v1::Join { queue, primary, ..Default::default() } }
    }

    /// A change to `source` enqueues its controlling owner.
    pub fn owns(mut self, source: Source) -> Self {
        self.join.owns.push(source.0);
        self
    }

    /// A change to `source` enqueues the keys that `mapping` gives.
    pub fn watches(mut self, source: Source, mapping: Mapping) -> Self {
        self.join.watches.push(v1::Mapping {
            source: Some(source.0),
            to: Some(mapping.into()),
            ..Default::default()
        });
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

    /// Runs `reconcile` on each item, in a task of its own. An error or a panic is a retry.
    ///
    /// When the connection or the lease is lost, the tasks are aborted and the queue is joined
    /// again. Once `shutdown` resolves, no new item starts, and the call returns when those in
    /// flight are done. It fails only on an error that is not [transient](Error::is_transient).
    pub async fn run<F>(
        &self,
        client: &Client,
        shutdown: impl Future,
        reconcile: impl Fn(Item) -> F + Send + Sync + 'static,
    ) -> Result<(), Error>
    where
        F: Future<Output = HandlerResult> + Send + 'static,
    {
        let reconcile = Arc::new(reconcile);
        let mut shutdown = pin!(shutdown);
        let mut backoff = Backoff::default();
        loop {
            let joined = tokio::select! {
                joined = Worker::join(client, &self.join) => joined,
                _ = &mut shutdown => return Ok(()),
            };
            let error = match joined {
                Err(error) => error,
                Ok(mut worker) => {
                    backoff = Backoff::default();
                    let error = tokio::select! {
                        biased;
                        _ = &mut shutdown => None,
                        error = worker.serve(&reconcile) => Some(error),
                    };
                    let Some(error) = error else {
                        worker.leave().await;
                        return Ok(());
                    };
                    worker.handlers.shutdown().await;
                    error
                }
            };
            if !error.is_transient() {
                return Err(error);
            }
            if backoff.is_fresh() {
                tracing::warn!("{error}; the worker keeps trying");
            }
            tokio::select! {
                () = time::sleep(backoff.next_delay()) => {}
                _ = &mut shutdown => return Ok(()),
            }
        }
    }
}

/// One Work stream and the handlers of its items.
struct Worker<'a> {
    client: &'a Client,
    // Unbounded, but it holds at most one message for each unfinished item.
    requests: mpsc::UnboundedSender<v1::WorkRequest>,
    responses: Streaming<v1::WorkResponse>,
    handlers: JoinSet<HandlerResult>,
    receipts: HashMap<tokio::task::Id, item::Receipt>,
}

impl<'a> Worker<'a> {
    async fn join(client: &'a Client, join: &v1::Join) -> Result<Self, Error> {
        let (requests, outbox) = mpsc::unbounded_channel();
        send(&requests, Message::Join(join.clone()));
        let request = client.authorized(UnboundedReceiverStream::new(outbox)).await?;
        let reply = client.queue().work(request).await;
        let responses = reply.map_err(|s| Error::from_status(&s, client.address()))?.into_inner();
        let (handlers, receipts) = Default::default();
        let mut worker = Self { client, requests, responses, handlers, receipts };
        // The first message is empty, and says that the join was accepted.
        worker.step().await?;
        Ok(worker)
    }

    /// Works until the stream ends. Cancel safe.
    async fn serve<F>(
        &mut self,
        reconcile: &Arc<impl Fn(Item) -> F + Send + Sync + 'static>,
    ) -> Error
    where
        F: Future<Output = HandlerResult> + Send + 'static,
    {
        loop {
            let items = match self.step().await {
                Ok(items) => items,
                Err(error) => return error,
            };
            for (item, receipt) in items.into_iter().map(Item::new) {
                let reconcile = reconcile.clone();
                let task = self.handlers.spawn(async move { reconcile(item).await });
                self.receipts.insert(task.id(), receipt);
            }
        }
    }

    /// Finishes the items in flight. Any that arrive meanwhile go back to the queue when the stream
    /// ends.
    async fn leave(mut self) {
        while !self.handlers.is_empty() {
            if self.step().await.is_err() {
                return self.handlers.shutdown().await;
            }
        }
        drop(self.requests);
        let closed = async { while let Ok(Some(_)) = self.responses.message().await {} };
        _ = time::timeout(FLUSH_TIMEOUT, closed).await;
    }

    /// Waits until new items come, and returns them; or until a handler ends, and reports its
    /// outcome.
    async fn step(&mut self) -> Result<Vec<v1::Item>, Error> {
        tokio::select! {
            message = self.responses.message() => match message {
                Ok(Some(message)) => Ok(message.items),
                Ok(None) => Err(Error::unreachable(self.client.address(), "the stream ended")),
                Err(status) => Err(Error::from_status(&status, self.client.address())),
            },
            Some(ended) = self.handlers.join_next_with_id() => {
                let (task, result) = ended.unwrap_or_else(|panic| (panic.id(), Err(panic.into())));
                if let Some(receipt) = self.receipts.remove(&task) {
                    send(&self.requests, Message::Done(receipt.done(result)));
                }
                Ok(Vec::new())
            }
        }
    }
}

/// Ignores a failure to send: the stream has then ended, and its response side has the cause.
fn send(requests: &mpsc::UnboundedSender<v1::WorkRequest>, message: Message) {
    _ = requests.send(v1::WorkRequest { message: Some(message) });
}
