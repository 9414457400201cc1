//! Lists and watches one resource in one namespace, or in all, into a cache.
//!
//! - A list is published whole or not at all, and the first is a consistent read.
//! - The status is live only while a watch is open and has caught up.
//! - Objects are removed on an event, a complete list or a resource confirmed gone, and never
//!   on an error.
//!
//! [`plan`] decides what to do next; [`attempt`] does it.

mod attempt;
mod plan;
mod request;
#[cfg(test)]
mod tests;

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use http::StatusCode;
use plan::{Failure, Step};
pub use request::Target;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    model::{Backoff, Fault, FaultReason},
    store::Writer,
    upstream::{DEAD_LINK, Error, Upstream},
};

pub struct Reflector {
    upstream: Arc<Upstream>,
    target: Arc<Target>,
    writer: Writer,
    /// The resource and namespace, for messages.
    subject: String,
    /// When the apiserver last sent anything on a watch.
    heard: Instant,
    /// The fault that was last logged, until it heals.
    reported: Option<FaultReason>,
}

impl Reflector {
    pub fn new(upstream: Arc<Upstream>, target: Arc<Target>, writer: Writer) -> Self {
        let subject = match writer.namespace() {
            "" => target.resource.to_string(),
            namespace => format!("{} in namespace {namespace}", target.resource),
        };
        Self { upstream, target, writer, subject, heard: Instant::now(), reported: None }
    }

    /// Runs until `stop`, whatever happens, and then hands back the writer.
    pub async fn run(mut self, stop: CancellationToken) -> Writer {
        stop.run_until_cancelled(self.reflect()).await;
        self.writer
    }

    async fn reflect(&mut self) {
        let mut backoff = Backoff::default();
        let mut step = Step::START;
        loop {
            let attempt = AssertUnwindSafe(self.attempt(step)).catch_unwind().await;
            let outcome = attempt.unwrap_or(plan::Outcome::PANICKED);
            let next = plan::next(step, &outcome);
            if let Some(failure) = &outcome.failure {
                self.report(failure, next.wait).await;
            }
            if next.wait {
                self.set_reopening(Instant::now());
                let told = outcome.failure.and_then(|failure| failure.retry_after());
                sleep(backoff.after_failure().max(told.unwrap_or_default())).await;
            }
            step = next.step;
        }
    }

    /// Marks the status as stale, and logs why if that is news. A failure that is followed by
    /// no wait is a part of normal work, such as a fall back to pages.
    async fn report(&mut self, failure: &Failure, waits: bool) {
        let (subject, counters) = (&self.subject, &self.writer.store().counters);
        let mut since = Instant::now();
        let fault = match failure {
            Failure::Panic => {
                counters.panics.inc();
                Fault::new(
                    FaultReason::Upstream,
                    format!("the loop for {subject} panicked; restarting"),
                )
            }
            Failure::Upstream(error)
                if !failure.is_expiry() && (waits || error.code().is_none()) =>
            {
                if matches!(error, Error::Silent) {
                    since =
                        since.checked_sub(DEAD_LINK).map_or(self.heard, |at| at.max(self.heard));
                }
                if error.code() == Some(StatusCode::NOT_FOUND)
                    && self.upstream.is_gone(&self.target.resource).await.unwrap_or(false)
                {
                    self.writer.clear();
                }
                error.fault(subject, &self.upstream.address)
            }
            _ => Fault::new(FaultReason::Syncing, format!("listing {subject}: {failure}")),
        };
        let (cause, message) = (fault.reason, fault.message.clone());
        let news = self.writer.set_fault(fault, since);
        if cause == FaultReason::Syncing {
            return tracing::debug!("{message}");
        }
        counters.errors.inc();
        if self.reported.replace(cause) != Some(cause) && news {
            tracing::warn!("{message}");
        }
    }

    /// Marks the status as stale, unless it is already for a better reason.
    fn set_reopening(&self, since: Instant) {
        if self.writer.is_live() {
            let message = format!("reopening the watch on {}", self.subject);
            self.writer.set_fault(Fault::new(FaultReason::Syncing, message), since);
        }
    }

    fn set_live(&mut self) {
        if self.writer.set_live() && self.reported.is_some() {
            tracing::info!("{} is live again", self.subject);
        }
        self.reported = None;
    }
}
