//! How long a failed key waits: client-go's default controller rate limiter.
//!
//! The wait is the longer of the key's own backoff and its turn at a token bucket that the
//! whole queue shares.

use std::time::Duration;

use tokio::time::Instant;

const FIRST_WAIT: Duration = Duration::from_millis(5);
const LONGEST_WAIT: Duration = Duration::from_secs(1000);
const TOKEN_INTERVAL: Duration = Duration::from_millis(100);
const BURST: u32 = 100;

#[derive(Default)]
pub struct Limiter {
    /// When the bucket will be full again. Each token taken moves it one interval on.
    full_at: Option<Instant>,
}

impl Limiter {
    /// Takes a token for a key that has now failed `failures` times in a row.
    pub fn wait(&mut self, failures: u32, now: Instant) -> Duration {
        let factor = 2u32.saturating_pow(failures.saturating_sub(1));
        let backoff = FIRST_WAIT.saturating_mul(factor).min(LONGEST_WAIT);
        let full_at = self.full_at.map_or(now, |at| at.max(now)) + TOKEN_INTERVAL;
        // The bucket's debt is capped. A change can cut a retry's wait short, so keys that keep
        // changing and failing would otherwise add to the debt without limit.
        let full_at = full_at.min(now + TOKEN_INTERVAL * BURST + LONGEST_WAIT);
        self.full_at = Some(full_at);
        backoff.max((full_at - now).saturating_sub(TOKEN_INTERVAL * BURST))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_doubles_from_5_ms_to_1000_s() {
        let wait = |failures| Limiter::default().wait(failures, Instant::now()).as_millis();
        let waits = [1, 2, 3, 18, 19, u32::MAX].map(wait);
        assert_eq!(waits, [5, 10, 20, 655_360, 1_000_000, 1_000_000]);
    }

    #[test]
    fn after_a_burst_of_100_retries_go_at_10_a_second_until_the_bucket_refills() {
        let mut limiter = Limiter::default();
        let now = Instant::now();
        let waits: Vec<_> = (0..103).map(|_| limiter.wait(1, now).as_millis()).collect();
        assert_eq!(waits[..100], [5; 100]);
        assert_eq!(waits[100..], [100, 200, 300]);
        assert_eq!(limiter.wait(1, now + Duration::from_millis(400)), FIRST_WAIT);
    }

    #[test]
    fn a_storm_of_failures_never_delays_a_retry_past_the_longest_wait() {
        let mut limiter = Limiter::default();
        let now = Instant::now();
        assert_eq!((0..20_000).map(|_| limiter.wait(1, now)).max(), Some(LONGEST_WAIT));
    }
}
