//! Keeps count of the time that is spent for one caller, in a token bucket.
//!
//! A caller that has the service to itself gets at least a whole core, and is never refused.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use tokio::time::Instant;

use super::{Account, Share};
use crate::model::Error;

/// A caller may use its share of this much time at once.
pub(super) const BURST: Duration = Duration::from_secs(1);
/// While a turn takes longer than this to come, new calls are refused.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Cpu {
    spent_nanos: AtomicU64,
    /// When the bucket will be full again.
    full_at: Mutex<Instant>,
}

impl Default for Cpu {
    fn default() -> Self {
        Self { spent_nanos: 0.into(), full_at: Instant::now().into() }
    }
}

impl Account {
    /// Runs `work` at once, and charges and returns its time. That is the thread's own, so that a
    /// caller does not pay for a pause of the whole process.
    pub fn pay_for<T>(&self, work: impl FnOnce() -> T) -> (T, Duration) {
        let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        let started = now();
        let result = work();
        let time = now().saturating_sub(started);
        self.spend(time);
        (result, time)
    }

    pub(super) fn spend(&self, time: Duration) {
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
        if !self.is_alone() && self.debt() + self.line.wait() > LONGEST_WAIT {
            return Err(self.refuse(Share::Cpu));
        }
        Ok(())
    }

    /// How long it is until the bucket has anything in it.
    pub(super) fn debt(&self) -> Duration {
        self.cpu.full_at.lock().saturating_duration_since(Instant::now() + BURST)
    }
}
