//! Lists and watches one resource in one namespace, or in all, into a cache.
//!
//! - A list is published whole or not at all, and the first is a consistent read.
//! - The status is live only while a watch is open and has caught up.
//! - Objects are removed on an event, a complete list or proof that their CRD is deleted, and
//!   never on an error.
//!
//! [`plan`] decides what to do next; [`attempt`] does it.

mod attempt;
mod bookmark;
mod crd;
mod plan;
mod reply;
mod request;
#[cfg(test)]
mod tests;

use std::{
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

pub use bookmark::Bookmark;
pub use crd::Crd;
use futures::FutureExt;
use http::StatusCode;
use plan::{Failure, Step};
pub use request::{ListShape, Target};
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
    /// When a list last ended, or the apiserver last sent anything on a watch.
    heard: Instant,
    /// When this reflector last asked whether the CRD is gone.
    crd_checked: Instant,
    /// A proxy holds back a watch's headers until its first event. A failure resets this.
    headers_are_held: AtomicBool,
    /// The fault that was last logged, until it heals.
    reported: Option<FaultReason>,
}

impl Reflector {
    pub fn new(upstream: Arc<Upstream>, target: Arc<Target>, writer: Writer) -> Self {
        let subject = match writer.namespace() {
            "" => target.resource.to_string(),
            namespace => format!("{} in namespace {namespace}", target.resource),
        };
        Self {
            upstream,
            target,
            writer,
            subject,
            heard: Instant::now(),
            crd_checked: Instant::now(),
            headers_are_held: false.into(),
            reported: None,
        }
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
                self.headers_are_held.store(false, Ordering::Relaxed);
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

    /// Marks the status as stale because of `failure`. A failure that is followed by no wait is
    /// a part of normal work, such as a fall back to pages.
    async fn report(&mut self, failure: &Failure, waits: bool) {
        let mut since = Instant::now();
        let fault = match failure {
            Failure::Panic => {
                self.writer.store().counters.panics.inc();
                let message = format!("the loop for {} panicked; restarting", self.subject);
                Fault::new(FaultReason::Upstream, message)
            }
            Failure::Upstream(error)
                if !failure.is_expiry() && (waits || error.code().is_none()) =>
            {
                if matches!(error, Error::Silent) {
                    since =
                        since.checked_sub(DEAD_LINK).map_or(self.heard, |at| at.max(self.heard));
                }
                self.explain(error).await
            }
            _ => Fault::new(FaultReason::Syncing, format!("listing {}: {failure}", self.subject)),
        };
        self.set_fault(fault, since);
    }

    /// The fault that `error` amounts to. For a 404, that takes a look at the resource's CRD.
    async fn explain(&mut self, error: &Error) -> Fault {
        let mut fault = error.fault(&self.subject, &self.upstream.address);
        if error.code() == Some(StatusCode::NOT_FOUND) {
            self.set_reopening(Instant::now());
            if self.is_gone().await {
                let message =
                    format!("the cluster does not serve {}: its CRD is deleted", self.subject);
                fault = Fault::new(FaultReason::Gone, message);
            }
        }
        fault
    }

    /// Marks the status as stale, and logs why if that is news. `Gone` also removes the objects.
    fn set_fault(&mut self, fault: Fault, since: Instant) {
        let Fault { reason, message } = fault.clone();
        let news = match reason {
            FaultReason::Gone => self.writer.set_gone(fault, since),
            _ => self.writer.set_fault(fault, since),
        };
        if reason == FaultReason::Syncing {
            return tracing::debug!("{message}");
        }
        if matches!(reason, FaultReason::NotServed | FaultReason::Gone) {
            self.target.rediscover.notify_one();
        }
        self.writer.store().counters.errors.inc();
        if self.reported.replace(reason) != Some(reason) && news {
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
