//! The requests for one Lease: take it, renew it, give it up.
//!
//! Only this task starts or extends a term, and only after the apiserver has accepted a write.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::{Api, api::PostParams};
use tokio::{
    sync::watch,
    time::{Instant, timeout, timeout_at},
};
use tracing::{info, warn};

use super::{
    Leases, Standing, Term,
    election::{Election, LEASE_DURATION, transitions},
};
use crate::{
    error::{Error, Reason},
    object::Key,
    upstream::Upstream,
};

const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
/// Short enough that one hung attempt leaves time for another.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Campaign {
    upstream: Arc<Upstream>,
    name: Key,
    election: Election,
    standing: watch::Sender<Standing>,
    /// The Lease as last written, which saves a read before the next renewal.
    written: Option<Lease>,
    /// The error last logged.
    trouble: Option<String>,
}

impl Campaign {
    pub(super) fn new(leases: &Leases, name: Key, standing: watch::Sender<Standing>) -> Self {
        let election = Election::new(leases.identity.clone());
        Self {
            upstream: leases.upstream.clone(),
            name,
            election,
            standing,
            written: None,
            trouble: None,
        }
    }

    pub async fn run(mut self, leases: Arc<Leases>) {
        let mut changes = self.standing.subscribe();
        loop {
            while self.standing.borrow().candidates > 0 {
                let started = Instant::now();
                self.attempt().await;
                let leading = self.standing.borrow().term().is_some();
                let periods = if leading { 1.0 } else { 1.0 + rand::random::<f64>() };
                let hurry = changes.wait_for(|s| s.candidates == 0 || s.verdict.is_none());
                let _ = timeout_at(started + RETRY_PERIOD.mul_f64(periods), hurry).await;
            }
            self.give_up().await;
            let mut standings = leases.standings.lock();
            if self.standing.borrow().candidates == 0 {
                standings.remove(&self.name);
                return;
            }
        }
    }

    async fn attempt(&mut self) {
        let sent = Instant::now();
        let result = timeout(ATTEMPT_TIMEOUT, self.claim()).await;
        let verdict = match &result {
            Ok(Err(kube::Error::Api(status))) => self.judge(status).await,
            _ => Ok(()),
        };
        let mut trouble = None;
        let was = self.standing.borrow().term;
        // Trouble says nothing about who holds the Lease, so the term runs on to its end.
        let mut term = self.standing.borrow().term();
        match result {
            Ok(Ok(held)) => {
                let began = |now| term.filter(|t| t.transitions == now).map_or(sent, |t| t.began);
                let until = sent + RENEW_DEADLINE;
                term =
                    held.map(|transitions| Term { began: began(transitions), transitions, until });
            }
            // Another wrote first. The next read says who.
            Ok(Err(kube::Error::Api(status))) if status.code == 409 => {}
            Ok(Err(kube::Error::Api(status))) => trouble = Some(status.message),
            Ok(Err(error)) => trouble = Some(error.to_string()),
            Err(_) => trouble = Some("the apiserver did not answer in time".into()),
        }
        if let Some(error) = trouble.as_ref().filter(|_| trouble != self.trouble) {
            warn!(lease = %self.name, error, "cannot take or renew the Lease");
        }
        self.trouble = trouble;
        match (was, term) {
            (None, Some(_)) => info!(lease = %self.name, "took the Lease"),
            (Some(_), None) => warn!(lease = %self.name, "lost the Lease"),
            _ => {}
        }
        self.standing.send_modify(|standing| {
            if standing.candidates > 0 {
                (standing.term, standing.verdict) = (term, Some(verdict));
            }
        });
    }

    /// Fails if trying again would not help.
    async fn judge(&self, status: &kube::core::Status) -> Result<(), Error> {
        let reason = match status.code {
            403 => Reason::Forbidden,
            400 | 404 | 422 => Reason::LeaseRefused,
            _ => return Ok(()),
        };
        // An apiserver that is starting refuses what it has not loaded the roles for.
        match timeout(RETRY_PERIOD, self.upstream.ready()).await {
            Ok(Ok(())) => Err(reason.because(format!(
                "informerd must be able to get, create and update the Lease {}: {}",
                self.name, status.message
            ))),
            _ => Ok(()),
        }
    }

    fn api(&self) -> Api<Lease> {
        Api::namespaced(self.upstream.client(), self.name.namespace())
    }

    /// Takes or renews the Lease and returns its transitions, or `None` if it is another's.
    async fn claim(&mut self) -> kube::Result<Option<i32>> {
        if let Some(written) = self.written.take()
            && let Ok(held) = self.claim_from(Some(written)).await
        {
            return Ok(held);
        }
        let current = self.api().get_opt(self.name.name()).await?;
        self.claim_from(current).await
    }

    async fn claim_from(&mut self, current: Option<Lease>) -> kube::Result<Option<i32>> {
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
    async fn write(&self, current: Option<Lease>, record: LeaseSpec) -> kube::Result<Lease> {
        let (name, params) = (self.name.name(), PostParams::default());
        let exists = current.is_some();
        let mut lease = Lease { spec: Some(record), ..current.unwrap_or_default() };
        if exists {
            return self.api().replace(name, &params, &lease).await;
        }
        lease.metadata.name = Some(name.to_owned());
        self.api().create(&params, &lease).await
    }

    async fn give_up(&mut self) {
        self.written = None;
        if self.standing.borrow().abandoned.is_some_and(|at| at.elapsed() < LEASE_DURATION) {
            return info!(lease = %self.name, "leaving the Lease to expire: items were unfinished");
        }
        let release = async {
            let current = self.api().get_opt(self.name.name()).await?;
            let record = current.as_ref().and_then(|lease| lease.spec.as_ref());
            if let Some(record) = record.and_then(|r| self.election.release(r, Timestamp::now())) {
                self.write(current, record).await?;
                info!(lease = %self.name, "gave up the Lease");
            }
            kube::Result::<()>::Ok(())
        };
        if !matches!(timeout(ATTEMPT_TIMEOUT, release).await, Ok(Ok(()))) && self.trouble.is_none()
        {
            warn!(lease = %self.name, "cannot give up the Lease; it will expire");
        }
    }
}
