//! Frees what a streaming reply holds when its client stops reading.
//!
//! The stream of such a client is not polled, so the stream can't free anything itself. Between
//! messages its source is kept in a shared slot, so that a watchdog task can release the source.

use std::{sync::Arc, time::Duration};

use futures::{Stream, stream};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{model::Error, quota::Pacer};

/// Flow control can make a slow reader look stalled. So each stall doubles the time allowed for
/// the next, up to this many times.
const DOUBLINGS: u32 = 4;

/// Makes the messages of a streaming reply, one each time that the client has room for more.
pub trait Source: Send + 'static {
    type Message;

    /// Returns `None` at the end.
    fn next(&mut self) -> impl Future<Output = Result<Option<Self::Message>, Error>> + Send;

    /// Frees any snapshot, because the reader has taken nothing for a long time.
    fn release(&mut self);
}

/// A source that works within its caller's share of time.
pub struct Paced<S>(pub S, pub Pacer);

impl<S: Source> Source for Paced<S> {
    type Message = S::Message;

    fn next(&mut self) -> impl Future<Output = Result<Option<S::Message>, Error>> + Send {
        self.1.run(self.0.next())
    }

    fn release(&mut self) {
        self.0.release();
    }
}

/// A source that is not being asked for a message.
struct IdleSource<S> {
    source: Box<S>,
    /// When the source gave its last message. `None` before the first, and after a release.
    since: Option<Instant>,
}

type Slot<S> = Arc<Mutex<Option<IdleSource<S>>>>;

/// Streams the results of `source`, up to and including its `Ok(None)` or its error. After `stop`
/// the next result is an error, so a reply that was cut short never looks whole.
pub fn guard_against_stalls<S: Source>(
    source: S,
    stall_timeout: Duration,
    stop: &CancellationToken,
) -> impl Stream<Item = Result<Option<S::Message>, Error>> + use<S> {
    let slot = Arc::new(Mutex::new(Some(IdleSource { source: Box::new(source), since: None })));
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
            *slot.lock() = Some(IdleSource { source, since: Some(Instant::now()) });
        }
        Some((message, (slot, stopped, watchdog)))
    };
    stream::unfold((slot, stopped, watchdog), next)
}

/// The watchdog: releases the source whenever it has been idle for too long.
async fn release_stalled<S: Source>(slot: Slot<S>, stall_timeout: Duration) {
    let mut stalls = 0;
    loop {
        let mut wait = stall_timeout.saturating_mul(1 << stalls);
        if let Some(idle) = &mut *slot.lock()
            && let Some(idle_for) = idle.since.map(|since| since.elapsed())
        {
            if idle_for < wait {
                wait -= idle_for;
            } else {
                idle.source.release();
                idle.since = None;
                stalls = DOUBLINGS.min(stalls + 1);
            }
        }
        sleep(wait).await;
    }
}

#[cfg(test)]
mod tests {
    use std::{future::pending, pin::pin};

    use futures::StreamExt;
    use tokio::time::timeout;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const STALL_TIMEOUT: Duration = Duration::from_secs(30);

    /// The moments at which a source was released.
    type Releases = Arc<Mutex<Vec<Instant>>>;

    /// Gives so many messages at once, and then waits for ever.
    struct Messages(usize, Releases);

    impl Source for Messages {
        type Message = ();

        async fn next(&mut self) -> Result<Option<()>, Error> {
            if self.0 == 0 {
                pending::<()>().await;
            }
            self.0 -= 1;
            Ok(Some(()))
        }

        fn release(&mut self) {
            self.1.lock().push(Instant::now());
        }
    }

    fn guarded(
        messages: usize,
        stop: &CancellationToken,
    ) -> (impl Stream<Item = Result<Option<()>, Error>> + use<>, Releases) {
        let releases = Releases::default();
        let source = Messages(messages, releases.clone());
        (guard_against_stalls(source, STALL_TIMEOUT, stop), releases)
    }

    #[tokio::test(start_paused = true)]
    async fn each_stall_is_released_once_after_a_timeout_that_doubles_four_times() {
        let (stream, releases) = guarded(usize::MAX, &CancellationToken::new());
        let mut stream = pin!(stream);
        for factor in [1, 2, 4, 8, 16, 16] {
            // The stall starts between two of the watchdog's checks.
            sleep(7 * SECOND).await;
            stream.next().await;
            let stalled_at = Instant::now();
            sleep(100 * STALL_TIMEOUT).await;
            assert_eq!(releases.lock().split_off(0), [stalled_at + factor * STALL_TIMEOUT]);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_reader_that_is_slow_or_waits_for_a_message_has_not_stalled() {
        let (stream, releases) = guarded(10, &CancellationToken::new());
        let mut stream = pin!(stream);
        for _ in 0..10 {
            stream.next().await;
            sleep(STALL_TIMEOUT - SECOND).await;
        }
        assert!(timeout(100 * STALL_TIMEOUT, stream.next()).await.is_err());
        assert_eq!(*releases.lock(), []);
    }

    #[tokio::test(start_paused = true)]
    async fn a_shutdown_ends_the_stream_with_an_error_even_if_a_message_is_ready() {
        let stop = CancellationToken::new();
        let mut stream = pin!(guarded(usize::MAX, &stop).0);
        stream.next().await;
        stop.cancel();
        let reason = stream.next().await.unwrap().unwrap_err().reason;
        assert_eq!(reason, Error::shutting_down().reason);
        assert!(stream.next().await.is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn dropping_the_stream_frees_its_source() {
        let (stream, releases) = guarded(usize::MAX, &CancellationToken::new());
        let held_by_source = Arc::downgrade(&releases);
        drop(releases);
        sleep(SECOND).await;
        assert!(held_by_source.upgrade().is_some());
        drop(stream);
        sleep(SECOND).await;
        assert!(held_by_source.upgrade().is_none());
    }
}
