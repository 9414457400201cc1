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

const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
/// Short enough that one hung attempt leaves time for another.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct LeaderElector {
    upstream: Arc<Upstream>,
    name: Key,
    election: Election,
    state: watch::Sender<LeaseState>,
    /// The Lease as last written, which saves a read before the next renewal.
    written: Option<Lease>,
    /// The error last logged.
    fault: Option<String>,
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
            fault: None,
        }
    }

    pub async fn run(mut self, leases: Arc<Leases>) {
        let mut changes = self.state.subscribe();
        loop {
            while self.state.borrow().candidates > 0 {
                let started = Instant::now();
                self.attempt().await;
                let leading = self.state.borrow().term().is_some();
                let periods = if leading { 1.0 } else { 1.0 + rand::random::<f64>() };
                let hurry = changes.wait_for(|s| s.candidates == 0 || s.verdict.is_none());
                let _ = timeout_at(started + RETRY_PERIOD.mul_f64(periods), hurry).await;
            }
            self.give_up().await;
            let mut states = leases.states.lock();
            if self.state.borrow().candidates == 0 {
                states.remove(&self.name);
                return;
            }
        }
    }

    async fn attempt(&mut self) {
        let sent = Instant::now();
        let result = timeout(ATTEMPT_TIMEOUT, self.claim()).await;
        let verdict = match &result {
            Ok(Err(upstream::Error::Status { code, message, .. })) => {
                self.judge(*code, message).await
            }
            _ => Ok(()),
        };
        let mut fault = None;
        let was = self.state.borrow().term;
        // Fault says nothing about who holds the Lease, so the term runs on to its end.
        let mut term = self.state.borrow().term();
        match result {
            Ok(Ok(held)) => {
                let began = |now| term.filter(|t| t.transitions == now).map_or(sent, |t| t.began);
                let until = sent + RENEW_DEADLINE;
                term =
                    held.map(|transitions| Term { began: began(transitions), transitions, until });
            }
            // Another wrote first. The next read says who.
            Ok(Err(error)) if error.code() == Some(StatusCode::CONFLICT) => {}
            Ok(Err(upstream::Error::Status { message, .. })) => fault = Some(message),
            Ok(Err(error)) => fault = Some(error.to_string()),
            Err(_) => fault = Some("the apiserver did not answer in time".into()),
        }
        if let Some(error) = fault.as_ref().filter(|_| fault != self.fault) {
            warn!(lease = %self.name, error, "cannot take or renew the Lease");
        }
        self.fault = fault;
        match (was, term) {
            (None, Some(_)) => info!(lease = %self.name, "took the Lease"),
            (Some(_), None) => warn!(lease = %self.name, "lost the Lease"),
            _ => {}
        }
        self.state.send_modify(|state| {
            if state.candidates > 0 {
                (state.term, state.verdict) = (term, Some(verdict));
            }
        });
    }

    /// Fails if trying again would not help.
    async fn judge(&self, code: StatusCode, message: &str) -> Result<(), Error> {
        let reason = match code.as_u16() {
            403 => Reason::Forbidden,
            400 | 404 | 422 => Reason::LeaseRefused,
            _ => return Ok(()),
        };
        // An apiserver that is starting refuses what it has not loaded the roles for.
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

    /// Takes or renews the Lease and returns its transitions, or `None` if it is another's.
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

    /// Succeeds only if the Lease is still `current`, whose version goes with the write.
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
        if self.state.borrow().abandoned.is_some_and(|at| at.elapsed() < LEASE_DURATION) {
            return info!(lease = %self.name, "leaving the Lease to expire: items were unfinished");
        }
        let release = async {
            let current = self.read().await?;
            let record = current.as_ref().and_then(|lease| lease.spec.as_ref());
            if let Some(record) = record.and_then(|r| self.election.release(r, Timestamp::now())) {
                self.write(current, record).await?;
                info!(lease = %self.name, "gave up the Lease");
            }
            Ok::<_, upstream::Error>(())
        };
        if !matches!(timeout(ATTEMPT_TIMEOUT, release).await, Ok(Ok(()))) && self.fault.is_none() {
            warn!(lease = %self.name, "cannot give up the Lease; it will expire");
        }
    }
}
