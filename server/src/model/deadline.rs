//! How long a request waits. Every wait ends, and in time for the caller to be told why.

use std::time::Duration;

use tokio::time::Instant;

use super::fault::FaultReason;

/// The waits of a call that has no timeout: for what should be quick, and for a first list.
const SHORT: Duration = Duration::from_secs(3);
const LONG: Duration = Duration::from_secs(30);
/// The longest wait, whatever the call's timeout.
const LONGEST: Duration = Duration::from_secs(600);
/// The part of a call's timeout that is left for the error to reach the caller.
const MARGIN: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    pub started: Instant,
    /// When the caller's timeout, less the margin, runs out.
    at: Option<Instant>,
}

impl Deadline {
    /// The deadline of a request that starts now, whose caller may have set a timeout.
    pub fn new(timeout: Option<Duration>) -> Self {
        let started = Instant::now();
        let usable = |timeout: Duration| (timeout - (timeout / 5).min(MARGIN)).min(LONGEST);
        Self { started, at: timeout.map(|timeout| started + usable(timeout)) }
    }

    /// When to stop waiting for a sync that a fault of this reason is holding up.
    pub fn for_sync(self, reason: FaultReason) -> Instant {
        let hopeless = matches!(reason, FaultReason::Unreachable | FaultReason::Unauthorized);
        self.at.unwrap_or(self.started + if hopeless { SHORT } else { LONG })
    }

    /// When to stop a wait for a write, if the wait starts now.
    pub fn for_write(self) -> Instant {
        self.at.unwrap_or_else(|| Instant::now() + SHORT)
    }

    /// The same request's deadline for a wait of `timeout` from now.
    pub fn renewed(self, timeout: Duration) -> Self {
        Self { at: Some(Instant::now() + timeout), ..self }
    }

    /// The deadline for a wait that starts now, and that the call can do without.
    pub fn shortened(self) -> Self {
        Self { at: Some(self.for_discovery()), ..self }
    }

    /// When to stop a wait for a discovery that could only overturn a refusal.
    pub fn for_discovery(self) -> Instant {
        self.for_write().min(Instant::now() + SHORT)
    }
}
