//! Paces the time that is spent for one caller.
//!
//! The time of every poll of its futures is charged to a token bucket. While that is empty, the
//! futures take turns, one poll at a time and no faster than the bucket fills. So however many calls
//! a caller has open, it then keeps at most one thread from the others, and for one poll. A caller
//! that has the service to itself gets at least a whole core, and is never refused. It still takes
//! turns, or the next caller would wait behind all of its work even to be identified.

use std::{
    future::poll_fn,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::{Poll, ready},
    time::Duration,
};

use futures::future::{BoxFuture, Either};
use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep},
};
use tokio_util::task::TaskTracker;

use super::{Account, Share};
use crate::model::Error;

/// A caller may use its share of this much time at once.
const BURST: Duration = Duration::from_secs(1);
/// While a turn takes longer than this to come, new calls are refused.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// A poll is charged when it ends, and a long one gets a thread of its own. So without this limit,
/// hundreds could start before the first was paid for.
const MAX_RUNNING: usize = 4;

pub(super) struct Cpu {
    spent_nanos: AtomicU64,
    /// Counts the polls that are under way.
    running: TaskTracker,
    /// When the bucket will be full again.
    full_at: Mutex<Instant>,
    turn: Arc<Semaphore>,
    /// When the future that has the turn began to wait for it.
    waiting_since: Mutex<Instant>,
}

impl Default for Cpu {
    fn default() -> Self {
        let now = Instant::now();
        Self {
            spent_nanos: 0.into(),
            running: TaskTracker::new(),
            full_at: now.into(),
            turn: Semaphore::new(1).into(),
            waiting_since: now.into(),
        }
    }
}

impl Account {
    /// Runs `work` at once, and charges its time. That is the thread's own, so that a caller does not
    /// pay for a pause of the whole process.
    pub fn pay_for<T>(&self, work: impl FnOnce() -> T) -> T {
        let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        let started = now();
        let result = work();
        self.spend(now().saturating_sub(started));
        result
    }

    fn spend(&self, time: Duration) {
        self.cpu.spent_nanos.fetch_add(time.as_nanos() as u64, Relaxed);
        let millicores = self.limit(Share::Cpu).max(if self.is_alone() { 1000 } else { 1 });
        let now = Instant::now();
        let mut full_at = self.cpu.full_at.lock();
        // Work that is charged but can't be paced, such as an index's, must not run up a debt for ever.
        let refilled = now.max(*full_at) + time * 1000 / millicores as u32;
        *full_at = refilled.min(now + BURST + 2 * LONGEST_WAIT);
    }

    pub fn spent(&self) -> Duration {
        Duration::from_nanos(self.cpu.spent_nanos.load(Relaxed))
    }

    /// Refuses a new call that would wait long for its turns.
    pub fn check_cpu(&self) -> Result<(), Error> {
        let queued = self.has_line().then(|| self.cpu.waiting_since.lock().elapsed());
        if !self.is_alone() && self.debt() + queued.unwrap_or_default() > LONGEST_WAIT {
            return Err(self.refuse(Share::Cpu));
        }
        Ok(())
    }

    /// How long it is until the bucket has anything in it.
    fn debt(&self) -> Duration {
        self.cpu.full_at.lock().saturating_duration_since(Instant::now() + BURST)
    }

    fn must_wait(&self) -> bool {
        self.has_line() || self.cpu.running.len() >= MAX_RUNNING || !self.debt().is_zero()
    }

    fn has_line(&self) -> bool {
        self.cpu.turn.available_permits() == 0
    }

    async fn turn(self: Arc<Self>) -> Option<OwnedSemaphorePermit> {
        let since = Instant::now();
        let turn = self.cpu.turn.clone().acquire_owned().await.ok();
        *self.cpu.waiting_since.lock() = since;
        // Even a sleep of no time lasts until the timer's next millisecond.
        if !self.debt().is_zero() {
            sleep(self.debt()).await;
        }
        turn
    }
}

/// Runs `work` within the account's share of time. With no account it runs freely.
pub fn paced<F: Future>(
    account: Option<&Arc<Account>>,
    work: F,
) -> impl Future<Output = F::Output> {
    let Some(account) = account else { return Either::Left(work) };
    let mut work = Box::pin(work);
    let mut waiting: Option<BoxFuture<'static, _>> = None;
    Either::Right(poll_fn(move |cx| {
        if waiting.is_none() && account.must_wait() {
            waiting = Some(Box::pin(account.clone().turn()));
        }
        let _turn =
            ready!(waiting.as_mut().map_or(Poll::Ready(None), |turn| turn.as_mut().poll(cx)));
        waiting = None;
        let _running = account.cpu.running.token();
        account.pay_for(|| work.as_mut().poll(cx))
    }))
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;
    use crate::quota::Accounts;

    /// The clock is paused, so the work charges its own time: 100 tasks of 10 polls of 5 ms.
    async fn five_seconds_of_work(account: &Arc<Account>) -> Duration {
        let task = || async {
            for _ in 0..10 {
                account.spend(Duration::from_millis(5));
                tokio::task::yield_now().await;
            }
        };
        let started = Instant::now();
        join_all((0..100).map(|_| paced(Some(account), task()))).await;
        started.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn a_caller_gets_a_core_when_alone_and_its_share_beside_another() {
        let accounts = Accounts::default();
        let busy = accounts.of("busy");
        assert!((3..=4).contains(&five_seconds_of_work(&busy).await.as_secs()));
        sleep(BURST).await;

        let other = accounts.of("other");
        let meanwhile = async {
            sleep(Duration::from_secs(4)).await;
            let before = Instant::now();
            paced(Some(&other), async {}).await;
            (before.elapsed(), other.check_cpu().is_ok())
        };
        let (took, of_other) = tokio::join!(five_seconds_of_work(&busy), meanwhile);
        assert!(
            (8..=9).contains(&took.as_secs()),
            "half a core, after a burst of one second: {took:?}"
        );
        assert_eq!(of_other, (Duration::ZERO, true));
        assert_eq!(busy.spent().as_secs(), 10);

        busy.spend(Duration::from_secs(60));
        assert!(busy.check_cpu().unwrap_err().message.contains("limits.perCaller.cpu"));
        sleep(2 * LONGEST_WAIT).await;
        assert!(busy.check_cpu().is_ok());

        drop(other);
        sleep(Duration::from_secs(61)).await;
        accounts.forget_idle();
        assert!((3..=4).contains(&five_seconds_of_work(&busy).await.as_secs()));
    }
}
