//! Frees what a streaming reply holds when its client stops reading.
//!
//! The stream of such a client is not polled, so it could never do that itself. Between messages
//! its source is therefore kept in a shared slot, where a watchdog task can reach it.

use std::{sync::Arc, time::Duration};

use futures::{Stream, stream};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::model::Error;

/// Flow control can make a slow reader look stalled. So each stall doubles the time allowed for
/// the next, up to this many times.
const DOUBLINGS: u32 = 4;

/// Makes the messages of a streaming reply, one for each time that the client has room.
pub trait Source: Send + 'static {
    type Message;

    /// Returns `None` at the end.
    fn next(&mut self) -> impl Future<Output = Result<Option<Self::Message>, Error>> + Send;

    /// Frees any snapshot, because the reader has taken nothing for a long time.
    fn release(&mut self);
}

/// A source that is not being asked for a message.
struct Parked<S> {
    source: Box<S>,
    /// When it gave its last message. `None` before the first, and after a release.
    since: Option<Instant>,
}

type Slot<S> = Arc<Mutex<Option<Parked<S>>>>;

/// The results of `source`, up to and including its `Ok(None)` or its error. After `stop` the
/// next result is an error, so a reply that was cut short never looks whole.
pub fn guard_against_stalls<S: Source>(
    source: S,
    stall_timeout: Duration,
    stop: &CancellationToken,
) -> impl Stream<Item = Result<Option<S::Message>, Error>> + use<S> {
    let slot = Arc::new(Mutex::new(Some(Parked { source: Box::new(source), since: None })));
    let watchdog =
        AbortOnDropHandle::new(tokio::spawn(release_stalled(slot.clone(), stall_timeout)));
    let stopped = Box::pin(stop.clone().cancelled_owned());
    let next = async |(slot, mut stopped, watchdog): (Slot<S>, _, _)| {
        let mut source = slot.lock().take()?.source;
        let message = tokio::select! {
            biased;
            () = &mut stopped => Err(Error::shutting_down()),
            message = source.next() => message,
        };
        if matches!(message, Ok(Some(_))) {
            *slot.lock() = Some(Parked { source, since: Some(Instant::now()) });
        }
        Some((message, (slot, stopped, watchdog)))
    };
    stream::unfold((slot, stopped, watchdog), next)
}

async fn release_stalled<S: Source>(slot: Slot<S>, stall_timeout: Duration) {
    let mut stalls = 0;
    loop {
        let mut wait = stall_timeout.saturating_mul(1 << stalls);
        if let Some(parked) = &mut *slot.lock()
            && let Some(parked_for) = parked.since.map(|since| since.elapsed())
        {
            if parked_for < wait {
                wait -= parked_for;
            } else {
                parked.source.release();
                parked.since = None;
                stalls = DOUBLINGS.min(stalls + 1);
            }
        }
        sleep(wait).await;
    }
}
