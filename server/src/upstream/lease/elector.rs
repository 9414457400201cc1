//! The requests for one Lease: take it, renew it, give it up.
//!
//! Only this task starts or extends a term, and only after the apiserver has accepted a write.

use std::{sync::Arc, time::Duration};

use http::{Method, StatusCode};
use informerd_syntax::meta::Unreadable;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use serde_json::json;
use tokio::{
    sync::watch,
    time::{Instant, timeout, timeout_at},
};
use tracing::{info, warn};

use super::{
    LeaseState, Leases, Term,
    election::{Election, LEASE_DURATION, transitions},
};
use crate::{
    model::{Error, Key, Reason},
    upstream,
    upstream::Upstream,
};

/// How long a term lasts after a successful renewal was sent.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
/// This is short enough that one hung attempt leaves time for another within the term.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct LeaderElector {
    upstream: Arc<Upstream>,
    name: Key,
    election: Election,
    state: watch::Sender<LeaseState>,
    /// The Lease as last written, which saves a read before the next renewal.
    written: Option<Lease>,
    /// The term that the log last told of.
    logged: Option<Term>,
    /// The error last logged.
    last_error: Option<String>,
}

impl LeaderElector {
    pub(super) fn new(leases: &Leases, name: Key, state: watch::Sender<LeaseState>) -> Self {
        let election = Election::new(leases.identity.clone());
        Self {
            upstream: leases.upstream.clone(),
            name,
            election,
            state,
            written: None,
            logged: None,
            last_error: None,
        }
    }

    /// Takes and renews the Lease while it has candidates, and then gives it up.
    pub async fn run(mut self, leases: Arc<Leases>) {
        let mut changes = self.state.subscribe();
        loop {
            while self.state.borrow().candidates > 0 {
                let started = Instant::now();
                self.attempt().await;
                let leading = self.state.borrow().term().is_some();
                let periods = if leading { 1.0 } else { 1.0 + rand::random::<f64>() };
                // The wait ends early if the last candidate leaves, or a new one needs an attempt.
                let interrupted = changes.wait_for(|s| s.candidates == 0 || s.admission.is_none());
                let _ = timeout_at(started + RETRY_PERIOD.mul_f64(periods), interrupted).await;
            }
            self.give_up().await;
            let mut states = leases.states.lock();
            if self.state.borrow().candidates == 0 {
                states.remove(&self.name);
                return;
            }
        }
    }

    /// Tries once to take or renew the Lease, and tells the candidates the result.
    async fn attempt(&mut self) {
        let sent = Instant::now();
        let result = timeout(ATTEMPT_TIMEOUT, self.claim()).await;
        let admission = match &result {
            Ok(Err(upstream::Error::Status { code, message, .. })) => {
                self.check_refusal(*code, message).await
            }
            _ => Ok(()),
        };
        let mut failure = None;
        // A failed request says nothing about who holds the Lease, so the term runs on to its end.
        let mut term = self.state.borrow().term();
        match result {
            Ok(Ok(held)) => {
                term = held.map(|transitions| {
                    let renewed = term.filter(|term| term.transitions == transitions);
                    let began = renewed.map_or(sent, |term| term.began);
                    Term { began, transitions, until: sent + RENEW_DEADLINE }
                });
            }
            // Another process wrote first. The next read shows who holds the Lease.
            Ok(Err(error)) if error.code() == Some(StatusCode::CONFLICT) => {}
            Ok(Err(upstream::Error::Status { message, .. })) => failure = Some(message),
            Ok(Err(error)) => failure = Some(error.to_string()),
            Err(_) => failure = Some("the apiserver did not answer in time".into()),
        }
        if let Some(error) = failure.as_ref().filter(|_| failure != self.last_error) {
            warn!(lease = %self.name, error, "cannot take or renew the Lease");
        }
        self.last_error = failure;
        self.log_term(term);
        self.state.send_modify(|state| {
            if state.candidates > 0 {
                state.term = term;
                state.admission = Some(admission);
            }
        });
    }

    /// A term that has run out counts as lost, even if the next one follows at once.
    fn log_term(&mut self, term: Option<Term>) {
        let before = std::mem::replace(&mut self.logged, term);
        if before.map(|term| term.began) == term.map(|term| term.began) {
            return;
        }
        if before.is_some() {
            warn!(lease = %self.name, "lost the Lease");
        }
        if term.is_some() {
            info!(lease = %self.name, "took the Lease");
        }
    }

    /// Fails if the apiserver's refusal is one that trying again would not mend.
    async fn check_refusal(&self, code: StatusCode, message: &str) -> Result<(), Error> {
        let reason = match code.as_u16() {
            403 => Reason::Forbidden,
            400 | 404 | 422 => Reason::LeaseRefused,
            _ => return Ok(()),
        };
        // An apiserver that is starting refuses requests until it has loaded its roles.
        match timeout(RETRY_PERIOD, self.upstream.ready()).await {
            Ok(Ok(())) => Err(reason.because(format!(
                "informerd must be able to get, create and update the Lease {}: {message}",
                self.name
            ))),
            _ => Ok(()),
        }
    }

    /// Sends a request about the Lease. A POST goes to its collection.
    async fn send(&self, method: Method, lease: Option<&Lease>) -> Result<Lease, upstream::Error> {
        let mut path =
            format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", self.name.namespace());
        if method != Method::POST {
            path = format!("{path}/{}", self.name.name());
        }
        let body = lease.map(|lease| json!(lease));
        let reply = self.upstream.request(method, &path, body.as_ref()).await?;
        Ok(serde_json::from_slice(&reply).map_err(Unreadable::from)?)
    }

    /// Returns `None` if there is no Lease.
    async fn read(&self) -> Result<Option<Lease>, upstream::Error> {
        match self.send(Method::GET, None).await {
            Err(error) if error.code() == Some(StatusCode::NOT_FOUND) => Ok(None),
            reply => reply.map(Some),
        }
    }

    /// Takes or renews the Lease and returns its transitions, or `None` if another process holds
    /// it.
    async fn claim(&mut self) -> Result<Option<i32>, upstream::Error> {
        if let Some(written) = self.written.take()
            && let Ok(held) = self.claim_from(Some(written)).await
        {
            return Ok(held);
        }
        let current = self.read().await?;
        self.claim_from(current).await
    }

    async fn claim_from(&mut self, current: Option<Lease>) -> Result<Option<i32>, upstream::Error> {
        let record = current.as_ref().map(|lease| lease.spec.clone().unwrap_or_default());
        let Some(claim) = self.election.claim(record.as_ref(), Instant::now(), Timestamp::now())
        else {
            return Ok(None);
        };
        let held = transitions(&claim);
        self.written = Some(self.write(current, claim).await?);
        Ok(Some(held))
    }

    /// Writes `record`. The request has the resourceVersion of `current`, so it fails if the Lease
    /// has changed since.
    async fn write(
        &self,
        current: Option<Lease>,
        record: LeaseSpec,
    ) -> Result<Lease, upstream::Error> {
        let method = if current.is_some() { Method::PUT } else { Method::POST };
        let mut lease = Lease { spec: Some(record), ..current.unwrap_or_default() };
        lease.metadata.name = Some(self.name.name().to_owned());
        self.send(method, Some(&lease)).await
    }

    async fn give_up(&mut self) {
        self.written = None;
        let has_run_out = self.logged.take().is_some_and(|term| term.until <= Instant::now());
        if has_run_out {
            warn!(lease = %self.name, "lost the Lease: it was not renewed in time");
        }
        if self.state.borrow().abandoned.is_some_and(|at| at.elapsed() < LEASE_DURATION) {
            return info!(lease = %self.name, "leaving the Lease to expire: items were unfinished");
        }
        let release = async {
            let current = self.read().await?;
            let record = current.as_ref().and_then(|lease| lease.spec.as_ref());
            if let Some(record) = record.and_then(|r| self.election.release(r, Timestamp::now())) {
                self.write(current, record).await?;
                if !has_run_out {
                    info!(lease = %self.name, "gave up the Lease");
                }
            }
            Ok::<_, upstream::Error>(())
        };
        let released = matches!(timeout(ATTEMPT_TIMEOUT, release).await, Ok(Ok(())));
        if !released && self.last_error.is_none() {
            warn!(lease = %self.name, "cannot give up the Lease; it will expire");
        }
    }
}
