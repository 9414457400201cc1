//! How long to wait before doing something again.
//!
//! It starts and doubles as client-go's reflector does. That one adds up to as much again at
//! random, and so settles at 30 to 60 s; this one settles at 24 to 36 s.

use std::time::Duration;

use tokio::time::Instant;

const FIRST: Duration = Duration::from_millis(800);
const LONGEST: Duration = Duration::from_secs(30);
/// So long without a failure, and the next one counts as the first.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Backoff {
    /// When the last failure was, and its wait before jitter.
    last: Option<(Instant, Duration)>,
}

impl Backoff {
    /// The wait after a failure that ended now: doubling, give or take a fifth.
    pub fn after_failure(&mut self) -> Duration {
        let recent = self.last.filter(|(at, _)| at.elapsed() < FORGOTTEN_AFTER);
        let wait = recent.map_or(FIRST, |(_, wait)| (wait * 2).min(LONGEST));
        self.last = Some((Instant::now(), wait));
        wait.mul_f64(rand::random_range(0.8..1.2))
    }
}

/// A resync's period and up to a tenth more, so that those which started together drift apart.
pub fn jittered(period: Duration) -> Duration {
    period.mul_f64(rand::random_range(1.0..1.1))
}
