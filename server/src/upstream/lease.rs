//! Leader election on coordination.k8s.io Leases, compatible with client-go's.
//!
//! A *candidate* is a worker that needs a Lease. Each Lease has one *elector*, a task that takes
//! and renews it for as long as it has candidates. A *term* is an unbroken stretch of holding the
//! Lease.
//!
//! A term carries its own end, which is 10 s after the last successful renewal was *sent*.
//! Candidates check that end against the clock. So neither a hung request nor a frozen process can
//! make a term outlast the Lease.

mod election;
mod elector;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};
use tokio_util::task::TaskTracker;

use self::elector::LeaderElector;
use crate::{
    model::{Error, Key, Reason},
    upstream::Upstream,
};

/// An unbroken stretch of holding a Lease.
#[derive(Clone, Copy, Debug)]
pub struct Term {
    /// When the term began, which tells it from other terms.
    began: Instant,
    /// The Lease's `leaseTransitions`.
    pub transitions: i32,
    /// When the term ends, unless the Lease is renewed.
    until: Instant,
}

impl Term {
    pub fn is(self, other: Self) -> bool {
        self.began == other.began
    }
}

/// What the elector and the candidates of one Lease share.
#[derive(Default)]
struct LeaseState {
    candidates: usize,
    term: Option<Term>,
    /// `None` before the first attempt. An error if the latest attempt was refused for good.
    admission: Option<Result<(), Error>>,
    /// When a candidate last left with work that may still be running.
    abandoned: Option<Instant>,
}

impl LeaseState {
    /// The current term, unless it has run out.
    fn term(&self) -> Option<Term> {
        self.term.filter(|term| Instant::now() < term.until)
    }
}

/// The electors of this process, which has one identity in all of them.
pub struct Leases {
    upstream: Arc<Upstream>,
    identity: String,
    states: Mutex<HashMap<Key, watch::Sender<LeaseState>>>,
    electors: TaskTracker,
}

impl Leases {
    pub fn new(upstream: Arc<Upstream>) -> Arc<Self> {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "informerd".into());
        let identity = format!("{host}_{:016x}", rand::random::<u64>());
        Arc::new(Self {
            upstream,
            identity,
            states: Mutex::default(),
            electors: TaskTracker::new(),
        })
    }

    /// Adds a candidate for `lease`, and starts its elector if none is running.
    pub fn enter(self: &Arc<Self>, lease: &Key) -> Candidate {
        let mut states = self.states.lock();
        if let Some(state) = states.get(lease) {
            state.send_modify(|state| state.candidates += 1);
            return Candidate { lease: lease.clone(), state: state.clone() };
        }
        let state = watch::Sender::new(LeaseState { candidates: 1, ..LeaseState::default() });
        let elector = LeaderElector::new(self, lease.clone(), state.clone());
        self.electors.spawn(elector.run(self.clone()));
        states.insert(lease.clone(), state.clone());
        Candidate { lease: lease.clone(), state }
    }

    pub fn holds(&self, lease: &Key) -> bool {
        self.states.lock().get(lease).is_some_and(|state| state.borrow().term().is_some())
    }

    /// Waits until every elector has lost its candidates, and has given up or abandoned its Lease.
    pub async fn ended(&self) {
        self.electors.close();
        self.electors.wait().await;
    }
}

/// Keeps a Lease's elector running. When the last candidate is dropped, the Lease is given up.
pub struct Candidate {
    lease: Key,
    state: watch::Sender<LeaseState>,
}

impl Candidate {
    /// Waits for the elector's first attempt, and fails if the apiserver refused it for good. It is
    /// no failure if another process holds the Lease, or if the apiserver is down.
    pub async fn admitted(&self) -> Result<(), Error> {
        self.wait_for(|state| state.admission.clone()).await
    }

    /// Whether `term` holds at this instant.
    pub fn is_in(&self, term: Term) -> bool {
        self.end_of(term).is_some()
    }

    pub async fn elected(&self) -> Term {
        self.wait_for(LeaseState::term).await
    }

    /// Waits for the end of `term`.
    pub async fn deposed(&self, term: Term) -> Error {
        let mut changes = self.state.subscribe();
        while let Some(end) = self.end_of(term) {
            tokio::select! {
                _ = changes.changed() => {}
                () = sleep_until(end) => {}
            }
        }
        let lease = &self.lease;
        Reason::LeaseLost
            .because(format!("lost the Lease {lease}: cancel the handlers, and join again"))
    }

    /// Notes that work may outlive this candidate, so the Lease must expire, not be given up.
    pub fn abandon(&self) {
        self.state.send_modify(|state| state.abandoned = Some(Instant::now()));
    }

    fn end_of(&self, term: Term) -> Option<Instant> {
        let current = self.state.borrow().term()?;
        current.is(term).then_some(current.until)
    }

    async fn wait_for<T>(&self, find: impl Fn(&LeaseState) -> Option<T>) -> T {
        let mut changes = self.state.subscribe();
        loop {
            if let Some(found) = find(&changes.borrow_and_update()) {
                return found;
            }
            // `changed` cannot fail while `self` holds a sender.
            let _ = changes.changed().await;
        }
    }
}

impl Drop for Candidate {
    fn drop(&mut self) {
        self.state.send_modify(|state| {
            state.candidates -= 1;
            // The term ends under the same lock, so that no new candidate can work in a term whose
            // Lease is being given up.
            if state.candidates == 0 {
                state.term = None;
                state.admission = None;
            }
        });
    }
}
