//! The wait between attempts to reach informerd. It stays short, since the peer is usually in
//! the same pod, and is jittered, since all clients lose their connections at the same moment.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(50);
const LONGEST: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(crate) struct Backoff {
    failures: u32,
}

impl Backoff {
    pub(crate) fn next_delay(&mut self) -> Duration {
        let ceiling = FIRST.saturating_mul(2u32.saturating_pow(self.failures)).min(LONGEST);
        self.failures = self.failures.saturating_add(1);
        ceiling.mul_f64(rand::random_range(0.5..=1.0))
    }

    /// Whether nothing has failed yet, so that an outage is logged once.
    pub(crate) fn is_fresh(&self) -> bool {
        self.failures == 0
    }
}
