//! What to write to a Lease, given what it holds: client-go's rules, with no I/O and no clock.
//!
//! No clocks are compared between machines. A Lease has expired when this process has seen it
//! unchanged for its `leaseDurationSeconds`. The timestamps in a Lease serve only to make each
//! renewal a change.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::LeaseSpec, apimachinery::pkg::apis::meta::v1::MicroTime};
use tokio::time::Instant;

/// How long others wait for a holder that has stopped renewing.
pub const LEASE_DURATION: Duration = Duration::from_secs(15);

pub struct Election {
    identity: String,
    /// The record last read, and since when it has been the same.
    observed: Option<(LeaseSpec, Instant)>,
}

impl Election {
    pub fn new(identity: String) -> Self {
        Self { identity, observed: None }
    }

    /// The record that takes or renews the Lease, or `None` while another process holds it.
    /// `current` is `None` if there is no Lease.
    pub fn claim(
        &mut self,
        current: Option<&LeaseSpec>,
        now: Instant,
        wall: Timestamp,
    ) -> Option<LeaseSpec> {
        if let Some(current) = current
            && self.observed.as_ref().is_none_or(|(observed, _)| observed != current)
        {
            self.observed = Some((current.clone(), now));
        }
        // The holder of a deleted Lease does not know yet, so its last record still counts.
        if let Some((observed, since)) = &self.observed {
            let seconds = observed.lease_duration_seconds.unwrap_or(0).max(0).unsigned_abs();
            let held = observed.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty());
            let expired = now - *since >= Duration::from_secs(seconds.into());
            if held && !self.holds(observed) && !expired {
                return None;
            }
        }
        let (acquire_time, transitions) = match current {
            None => (None, 0),
            Some(ours) if self.holds(ours) => (ours.acquire_time.clone(), transitions(ours)),
            Some(theirs) => (None, transitions(theirs).saturating_add(1)),
        };
        Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(LEASE_DURATION.as_secs() as i32),
            acquire_time: acquire_time.or(Some(MicroTime(wall))),
            renew_time: Some(MicroTime(wall)),
            lease_transitions: Some(transitions),
            ..LeaseSpec::default()
        })
    }

    /// The record that gives the Lease up, or `None` if this process does not hold it.
    pub fn release(&self, current: &LeaseSpec, wall: Timestamp) -> Option<LeaseSpec> {
        self.holds(current).then(|| LeaseSpec {
            holder_identity: Some(String::new()),
            // The apiserver refuses 0.
            lease_duration_seconds: Some(1),
            acquire_time: Some(MicroTime(wall)),
            renew_time: Some(MicroTime(wall)),
            lease_transitions: Some(transitions(current)),
            ..LeaseSpec::default()
        })
    }

    fn holds(&self, record: &LeaseSpec) -> bool {
        record.holder_identity.as_ref() == Some(&self.identity)
    }
}

/// How often the Lease has changed hands.
pub fn transitions(record: &LeaseSpec) -> i32 {
    record.lease_transitions.unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two elections, and a function that makes a claim so many seconds after the start.
    fn candidates() -> (Election, Election, impl Claim) {
        let start = Instant::now();
        let claim = move |election: &mut Election, current: Option<&LeaseSpec>, seconds| {
            let time = Duration::from_secs(seconds);
            election.claim(current, start + time, Timestamp::UNIX_EPOCH + time)
        };
        (Election::new("a".into()), Election::new("b".into()), claim)
    }

    trait Claim: Fn(&mut Election, Option<&LeaseSpec>, u64) -> Option<LeaseSpec> {}
    impl<F: Fn(&mut Election, Option<&LeaseSpec>, u64) -> Option<LeaseSpec>> Claim for F {}

    #[test]
    fn a_renewal_changes_only_the_renew_time() {
        let (mut a, _, claim) = candidates();
        let first = claim(&mut a, None, 0).unwrap();
        let second = claim(&mut a, Some(&first), 2).unwrap();
        assert_ne!(first, second);
        assert_eq!(first, LeaseSpec { renew_time: first.renew_time.clone(), ..second });
    }

    #[test]
    fn a_lease_expires_15_s_after_it_was_last_seen_to_change_whatever_its_times_say() {
        let (mut a, mut b, claim) = candidates();
        let first = claim(&mut a, None, 0).unwrap();
        let second = claim(&mut a, Some(&first), 2).unwrap();
        assert_eq!(claim(&mut b, Some(&first), 1000), None);
        assert_eq!(claim(&mut b, Some(&second), 1010), None);
        assert_eq!(claim(&mut b, Some(&second), 1024), None);
        let taken = claim(&mut b, Some(&second), 1025).unwrap();
        assert_eq!((taken.holder_identity.as_deref(), transitions(&taken)), (Some("b"), 1));
        assert_eq!(taken.acquire_time, taken.renew_time);
    }

    #[test]
    fn the_holders_own_duration_counts_even_after_the_lease_is_deleted() {
        let (mut a, mut b, claim) = candidates();
        let long =
            LeaseSpec { lease_duration_seconds: Some(60), ..claim(&mut a, None, 0).unwrap() };
        assert_eq!(claim(&mut b, Some(&long), 0), None);
        assert_eq!(claim(&mut b, None, 59), None);
        assert!(claim(&mut b, None, 60).is_some());
    }

    #[test]
    fn only_the_holder_releases_and_then_anyone_may_claim_at_once() {
        let (mut a, mut b, claim) = candidates();
        let held = claim(&mut a, None, 0).unwrap();
        assert_eq!(b.release(&held, Timestamp::UNIX_EPOCH), None);
        let released = a.release(&held, Timestamp::UNIX_EPOCH).unwrap();
        assert_eq!(claim(&mut b, Some(&released), 0).as_ref().map(transitions), Some(1));
    }
}
