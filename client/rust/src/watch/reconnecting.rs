//! A raw watch that outlives its connections, and the position from which it resumes.

use std::mem;

use tokio::time::{Instant, sleep_until};

use crate::{
    Batch, Client, DeleteReason, Error, Event, EventType, Query, Watch, WatchOptions,
    backoff::Backoff, confirm::ExpressionWarning, escape::Escaped,
};

/// A watch that reconnects and resumes. It keeps nothing but its resume token.
///
/// SYNCED comes again after each reconnect. Where it can't resume, RESET comes first: forget every
/// object, and those that still match come again before SYNCED.
#[derive(Debug)]
pub struct ReconnectingWatch {
    client: Client,
    query: Query,
    position: Position,
    watch: Option<Watch>,
    /// Kept between streams, so that a failure is logged once.
    warning: ExpressionWarning,
    backoff: Backoff,
    retry_at: Instant,
}

/// What a [`ReconnectingWatch`] has to tell an informer.
pub(crate) enum Step {
    Batch(Batch),
    /// An outage has begun. It lasts until the next SYNCED.
    Disconnected(Error),
}

impl ReconnectingWatch {
    pub(crate) fn new(client: Client, query: Query, options: WatchOptions) -> Self {
        Self {
            client,
            query,
            position: Position::new(options),
            watch: None,
            warning: ExpressionWarning::default(),
            backoff: Backoff::default(),
            retry_at: Instant::now(),
        }
    }

    /// The next batch. It waits out [transient](Error::is_transient) errors and returns the
    /// others; a call after one tries again, with nothing lost. Cancel safe.
    pub async fn next(&mut self) -> Result<Batch, Error> {
        loop {
            if let Step::Batch(batch) = self.step().await? {
                return Ok(batch);
            }
        }
    }

    pub(crate) async fn step(&mut self) -> Result<Step, Error> {
        loop {
            let error = match self.receive().await {
                Ok(batch) => return Ok(Step::Batch(batch)),
                Err(error) => error,
            };
            let is_news = self.backoff.is_fresh();
            if let Some(watch) = self.watch.take() {
                self.warning = watch.warning;
            }
            self.retry_at = Instant::now() + self.backoff.next_delay();
            if !error.is_transient() {
                return Err(error);
            }
            if is_news {
                tracing::warn!("{}; the watch keeps trying", Escaped(&error));
                return Ok(Step::Disconnected(error));
            }
        }
    }

    async fn receive(&mut self) -> Result<Batch, Error> {
        let watch = match &mut self.watch {
            Some(watch) => watch,
            None => {
                sleep_until(self.retry_at).await;
                let watch = self.client.watch(&self.query, self.position.restart()).await?;
                self.watch.insert(Watch { warning: mem::take(&mut self.warning), ..watch })
            }
        };
        let mut batch = watch.next().await?;
        self.position.advance(&mut batch);
        if batch.events.iter().any(|event| event.kind == EventType::Synced) {
            self.backoff = Backoff::default();
            // The start is over. A later stream must be able to open while the apiserver is away.
            self.query.request.consistent = false;
        }
        Ok(batch)
    }
}

/// How far the caller has read.
#[derive(Debug)]
struct Position {
    /// The options of the next stream, with the latest token.
    options: WatchOptions,
    has_events: bool,
    /// The stream starts with a snapshot that replaces events which the caller has read. informerd
    /// does not know of those, so it sends no RESET.
    owes_reset: bool,
}

impl Position {
    fn new(options: WatchOptions) -> Self {
        Self { options, has_events: false, owes_reset: false }
    }

    /// The options of the next stream.
    fn restart(&mut self) -> &WatchOptions {
        self.owes_reset = self.has_events && self.options.resume_token.is_empty();
        &self.options
    }

    /// Moves past `batch`, after putting a RESET at its start if one is owed.
    fn advance(&mut self, batch: &mut Batch) {
        if self.owes_reset {
            self.owes_reset = false;
            let reset = Event {
                kind: EventType::Reset,
                object: None,
                old_object: None,
                delete_reason: DeleteReason::Unspecified,
            };
            batch.events.insert(0, reset);
        }
        if !batch.events.is_empty() {
            self.has_events = true;
            self.options.skip_initial = false;
        }
        if batch.events.iter().any(|event| event.kind == EventType::Reset) {
            self.options.resume_token.clear();
        }
        if !batch.resume_token.is_empty() {
            self.options.resume_token.clone_from(&batch.resume_token);
        }
    }
}
