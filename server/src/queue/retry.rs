//! How long a failed key waits. By default this is client-go's controller rate limiter.
//!
//! The wait is the longer of the key's own backoff and its turn at a token bucket that the
//! whole queue shares.

use std::time::Duration;

use tokio::time::Instant;

const FIRST_WAIT: Duration = Duration::from_millis(5);
const LONGEST_WAIT: Duration = Duration::from_secs(1000);
const TOKEN_INTERVAL: Duration = Duration::from_millis(100);
const BURST: u32 = 100;
/// A key that may be crashing its worker waits for longer than one that returned an error, so that
/// the other keys get their turn. The longest wait is that of a kubelet's own backoff.
const AFTER_LOSSES: Backoff =
    Backoff { initial: Duration::from_secs(2), max: Duration::from_secs(300) };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    pub initial: Duration,
    pub max: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { initial: FIRST_WAIT, max: LONGEST_WAIT }
    }
}

impl Backoff {
    fn after(self, failures: u32) -> Duration {
        let factor = 2u32.saturating_pow(failures.saturating_sub(1));
        self.initial.saturating_mul(factor).min(self.max)
    }

    /// The wait of a key that was lost with its worker `losses` times in a row. One loss may be
    /// chance, and costs no wait. The waits are spread, so that the keys which were in flight
    /// beside a deadly one do not come back together with it.
    pub fn after_losses(self, losses: u32) -> Duration {
        if losses < 2 {
            return Duration::ZERO;
        }
        AFTER_LOSSES.after(losses - 1).min(self.max).mul_f64(rand::random_range(0.5..=1.0))
    }
}

#[derive(Default)]
pub struct Limiter {
    /// When the bucket will be full again. Each token taken moves it one interval on.
    full_at: Option<Instant>,
}

impl Limiter {
    /// Takes a token for a key that has now failed `failures` times in a row.
    pub fn wait(&mut self, backoff: Backoff, failures: u32, now: Instant) -> Duration {
        let full_at = self.full_at.map_or(now, |at| at.max(now)) + TOKEN_INTERVAL;
        // The bucket's debt is capped. A change can cut a retry's wait short, so keys that keep
        // changing and failing would otherwise add to the debt without limit.
        let full_at = full_at.min(now + TOKEN_INTERVAL * BURST + LONGEST_WAIT);
        self.full_at = Some(full_at);
        backoff.after(failures).max((full_at - now).saturating_sub(TOKEN_INTERVAL * BURST))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_doubles_from_5_ms_to_1000_s() {
        let wait = |failures| {
            Limiter::default().wait(Backoff::default(), failures, Instant::now()).as_millis()
        };
        let waits = [1, 2, 3, 18, 19, u32::MAX].map(wait);
        assert_eq!(waits, [5, 10, 20, 655_360, 1_000_000, 1_000_000]);
    }

    #[test]
    fn a_lost_key_waits_from_its_second_loss_and_no_longer_than_the_queues_maximum() {
        let brief = Backoff { max: Duration::from_secs(1), ..Backoff::default() };
        for (backoff, losses, most) in [
            (Backoff::default(), 1, 0),
            (Backoff::default(), 2, 2),
            (Backoff::default(), 4, 8),
            (Backoff::default(), u32::MAX, 300),
            (brief, 4, 1),
        ] {
            let most = Duration::from_secs(most);
            assert!((most / 2..=most).contains(&backoff.after_losses(losses)), "{losses}");
        }
    }

    #[test]
    fn after_a_burst_of_100_retries_go_at_10_a_second_until_the_bucket_refills() {
        let mut limiter = Limiter::default();
        let now = Instant::now();
        let waits: Vec<_> =
            (0..103).map(|_| limiter.wait(Backoff::default(), 1, now).as_millis()).collect();
        assert_eq!(waits[..100], [5; 100]);
        assert_eq!(waits[100..], [100, 200, 300]);
        assert_eq!(
            limiter.wait(Backoff::default(), 1, now + Duration::from_millis(400)),
            FIRST_WAIT
        );
    }

    #[test]
    fn a_storm_of_failures_never_delays_a_retry_past_the_longest_wait() {
        let mut limiter = Limiter::default();
        let now = Instant::now();
        assert_eq!(
            (0..20_000).map(|_| limiter.wait(Backoff::default(), 1, now)).max(),
            Some(LONGEST_WAIT)
        );
    }
}
