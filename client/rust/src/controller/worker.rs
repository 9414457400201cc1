//! One run of a controller: join, run a handler for each item, report its outcome, and join again.
//!
//! informerd gives a key to another worker as soon as a stream ends, so the handlers of a stream's
//! items are aborted when it does.

use std::{
    pin::{Pin, pin},
    sync::Arc,
    time::Duration,
};

use informerd_proto::v1;
use tokio::time::{self, Instant};

use super::{
    Controller, HandlerResult, Item, handlers::Handlers, leadership::Leadership, stream::Stream,
};
use crate::{Client, Error, backoff::Backoff, confirm::ExpressionWarning, escape::Escaped};

/// How long a stop waits for the answer to a join that is under way.
const JOIN_GRACE: Duration = Duration::from_secs(1);
/// How long the news of a lost lead waits for the aborted handlers to end.
const LEADERSHIP_GRACE: Duration = Duration::from_secs(1);
/// How long a worker with an item timeout waits for aborted handlers before it joins again.
const HANDLER_GRACE: Duration = Duration::from_secs(5);

pub(super) struct Worker<'a, R> {
    client: &'a Client,
    join: v1::Join,
    reconcile: Arc<R>,
    handlers: Handlers,
    leadership: Leadership<'a>,
    warning: ExpressionWarning,
    backoff: Backoff,
}

impl<'a, R, F> Worker<'a, R>
where
    R: Fn(Item) -> F + Send + Sync + 'static,
    F: Future<Output = HandlerResult> + Send + 'static,
{
    pub(super) fn new(controller: &'a Controller, client: &'a Client, reconcile: R) -> Self {
        let worker_id = format!("{:016x}", rand::random::<u64>());
        Self {
            client,
            join: v1::Join { worker_id, ..controller.join.clone() },
            reconcile: Arc::new(reconcile),
            handlers: Handlers::default(),
            leadership: Leadership::new(controller),
            warning: ExpressionWarning::default(),
            backoff: Backoff::default(),
        }
    }

    pub(super) async fn run(mut self, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
        let mut shutdown = pin!(shutdown);
        loop {
            let Err(error) = self.serve_stream(shutdown.as_mut()).await else { return Ok(()) };
            if !error.is_transient() {
                return Err(error);
            }
            if self.backoff.is_fresh() {
                tracing::warn!("{}; the worker keeps trying", Escaped(&error));
            }
            tokio::select! {
                biased;
                () = &mut shutdown => return Ok(()),
                () = time::sleep(self.backoff.next_delay()) => {}
            }
        }
    }

    /// Joins, and works until `shutdown` resolves or the stream fails.
    async fn serve_stream(
        &mut self,
        mut shutdown: Pin<&mut impl Future<Output = ()>>,
    ) -> Result<(), Error> {
        let join = self.join.clone();
        let mut opening = pin!(Stream::open(self.client, &join));
        let (mut stream, first) = tokio::select! {
            opened = &mut opening => opened?,
            () = &mut shutdown => {
                // Items may be on their way, and a cut stream would count them as lost.
                if let Ok(Ok((stream, _))) = time::timeout(JOIN_GRACE, opening).await {
                    stream.close().await;
                }
                return Ok(());
            }
        };
        self.backoff = Backoff::default();
        let result = tokio::select! {
            biased;
            () = &mut shutdown => Ok(()),
            error = self.work(&mut stream, first) => Err(error),
        };
        if result.is_ok() {
            self.leave(stream).await;
        }
        self.abandon_handlers().await;
        result
    }

    /// Starts a handler for each item, until the stream ends. Cancel safe.
    async fn work(&mut self, stream: &mut Stream<'_>, first: v1::WorkResponse) -> Error {
        let mut message = first;
        loop {
            self.warning.log(&message.expression_error);
            // An older server never says that a worker leads, but only a leader gets items.
            if message.leading || !message.items.is_empty() {
                self.leadership.set(true);
            }
            for item in message.items {
                self.start(stream, item);
            }
            message = match self.step(stream).await {
                Ok(message) => message,
                Err(error) => return error,
            };
        }
    }

    fn start(&mut self, stream: &Stream<'_>, item: v1::Item) {
        let (item, receipt) = Item::new(item);
        if self.handlers.still_holds(&receipt) {
            let error = "an earlier handler for this key is still running";
            return stream.send(receipt.done(Err(error.into())));
        }
        let reconcile = self.reconcile.clone();
        self.handlers.spawn(receipt, async move { reconcile(item).await });
    }

    /// Finishes the items in flight. Any that arrive meanwhile go back to the queue when the stream
    /// ends.
    async fn leave(&mut self, mut stream: Stream<'_>) {
        while !self.handlers.is_idle() {
            if self.step(&mut stream).await.is_err() {
                return;
            }
        }
        // The next worker leads as soon as the stream is closed.
        self.leadership.set(false);
        stream.close().await;
    }

    /// Waits until a message comes, and returns it once its cancellations are applied. If a handler
    /// ends first, it reports the outcome and returns an empty message.
    async fn step(&mut self, stream: &mut Stream<'_>) -> Result<v1::WorkResponse, Error> {
        tokio::select! {
            message = stream.receive() => {
                let message = message?;
                for &item_id in &message.cancel {
                    self.handlers.time_out(item_id);
                }
                Ok(message)
            }
            done = self.handlers.next_done() => {
                stream.send(done);
                Ok(v1::WorkResponse::default())
            }
        }
    }

    /// Aborts the handlers of a stream that has ended, and waits for them.
    async fn abandon_handlers(&mut self) {
        let deadline = Instant::now() + HANDLER_GRACE;
        self.handlers.abandon();
        _ = time::timeout(LEADERSHIP_GRACE, self.handlers.ended()).await;
        self.leadership.set(false);
        if self.join.item_timeout.is_none() {
            self.handlers.ended().await;
        } else if time::timeout_at(deadline, self.handlers.ended()).await.is_err() {
            tracing::warn!("a cancelled handler is still running; its key fails until it ends");
        }
    }
}
