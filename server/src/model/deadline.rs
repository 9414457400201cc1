//! How long a request waits. Every wait ends, and in time to say why.

use std::time::Duration;

use tokio::time::Instant;

use crate::model::FaultReason;

const SHORT: Duration = Duration::from_secs(3);
const LONG: Duration = Duration::from_secs(30);
const LONGEST: Duration = Duration::from_secs(600);
/// Left of a caller's deadline, for the error to reach it.
const MARGIN: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    started: Instant,
    deadline: Option<Instant>,
}

impl Deadline {
    /// Of a request that starts now, whose caller may have set a timeout.
    pub fn new(timeout: Option<Duration>) -> Self {
        let started = Instant::now();
        let usable = |timeout: Duration| (timeout - (timeout / 5).min(MARGIN)).min(LONGEST);
        Self { started, deadline: timeout.map(|timeout| started + usable(timeout)) }
    }

    /// When to stop waiting for a sync that `cause` is holding up.
    pub fn for_sync(self, cause: FaultReason) -> Instant {
        let hopeless = matches!(cause, FaultReason::Unreachable | FaultReason::Unauthorized);
        self.deadline.unwrap_or(self.started + if hopeless { SHORT } else { LONG })
    }

    /// When to stop a wait for a write that starts now.
    pub fn for_write(self) -> Instant {
        self.deadline.unwrap_or_else(|| Instant::now() + SHORT)
    }
}
