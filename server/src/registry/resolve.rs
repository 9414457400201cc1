//! Keeps the mapper current, and looks names up in it.
//!
//! A miss is only believed from a discovery that began after the request did, on a ready
//! apiserver. So a CRD is found as soon as it is served, and an outage is never "not served".

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Registry, ResolvedName, mapper::RestMapper};
use crate::model::{Backoff, Deadline, Error, Fault, FaultReason, Reason, Resource};

/// However many names miss, discovery runs at most this often.
const MIN_INTERVAL: Duration = Duration::from_secs(1);
const MAX_NAME_BYTES: usize = 512;

/// The outcome of the latest discovery.
pub(super) struct Round {
    mapper: Arc<RestMapper>,
    began: Option<Instant>,
    fault: Option<Fault>,
}

impl Round {
    pub fn first(fault: Fault) -> Self {
        Self { mapper: Arc::default(), began: None, fault: Some(fault) }
    }
}

impl Registry {
    /// The resource that `spelling` names. It starts no cache.
    pub async fn resolve(&self, spelling: &str, deadline: Deadline) -> Result<ResolvedName, Error> {
        if spelling.is_empty() || spelling.len() > MAX_NAME_BYTES {
            return Err(Reason::InvalidRequest.because(format!(
                "`resource` must name one, such as \"pods\", in at most {MAX_NAME_BYTES} bytes"
            )));
        }
        let asked = Instant::now();
        let mut rounds = self.discovery.subscribe();
        loop {
            let fault = {
                let round = rounds.borrow_and_update();
                if let Some(named) = round.mapper.find(spelling) {
                    return Ok(named);
                }
                match (&round.fault, round.began > Some(asked)) {
                    (None, true) => {
                        return Err(Reason::NotServed.because(round.mapper.explain(spelling)));
                    }
                    (None, false) => Fault::new(FaultReason::Syncing, "discovery is under way"),
                    (Some(fault), true) if fault.is_refusal() => return Err(fault.into()),
                    (Some(fault), _) => fault.clone(),
                }
            };
            self.discovery_wanted.notify_one();
            if timeout_at(deadline.for_sync(fault.reason), rounds.changed()).await.is_err() {
                return Err((&fault).into());
            }
        }
    }

    /// The same from the latest discovery, without waiting for another.
    pub fn known(&self, spelling: &str) -> Option<ResolvedName> {
        self.discovery.borrow().mapper.find(spelling)
    }

    pub(super) async fn keep_discovering(&self) {
        let mut backoff = Backoff::default();
        loop {
            let told = self.discover().await;
            sleep(MIN_INTERVAL.max(told.unwrap_or_default())).await;
            let wanted = self.discovery_wanted.notified();
            if self.discovery.borrow().fault.is_some() || !self.pending.lock().is_empty() {
                timeout(backoff.after_failure().saturating_sub(MIN_INTERVAL), wanted).await.ok();
            } else {
                wanted.await;
            }
        }
    }

    /// One round. Returns how long the apiserver asked us to wait.
    async fn discover(&self) -> Option<Duration> {
        let began = Some(Instant::now());
        let ready = self.upstream.ready().await;
        let (mut mapper, before) = {
            let round = self.discovery.borrow();
            (round.mapper.clone(), round.fault.as_ref().map(|fault| fault.reason))
        };
        let result = self.upstream.discover().await.and_then(|found| {
            mapper = Arc::new(mapper.updated(found, ready.is_ok()));
            ready
        });
        let error = result.err();
        let fault = error.as_ref().map(|error| error.fault("discovery", &self.upstream.address));
        if let Some(fault) = fault.as_ref().filter(|fault| Some(fault.reason) != before) {
            tracing::warn!("{}", fault.message);
        }
        // Before the mapper is published, so that no request finds its resource without it.
        self.start_pending(&mapper, fault.as_ref());
        self.follow_versions(&mapper);
        self.discovery.send_replace(Round { mapper, began, fault });
        error?.retry_after()
    }

    fn start_pending(&self, mapper: &RestMapper, outage: Option<&Fault>) {
        self.pending.lock().retain_mut(|pending| {
            let spelling = &pending.config.resource;
            let why = match (mapper.find(spelling), outage) {
                (Some(named), _) => match self.start_configured(&pending.config, &named.resource) {
                    Ok(()) => return false,
                    Err(why) => why,
                },
                (None, None) => mapper.explain(spelling),
                (None, Some(outage)) => {
                    pending.fault = outage.clone();
                    return true;
                }
            };
            let fault = Fault::new(FaultReason::NotServed, why);
            if pending.fault != fault {
                tracing::warn!("the cache of {spelling} is waiting: {}", fault.message);
            }
            pending.fault = fault;
            true
        });
    }

    /// Why a configured cache of this resource is not running, if one is not.
    pub(super) fn pending_fault(&self, resource: &Arc<Resource>) -> Option<Fault> {
        let mapper = self.discovery.borrow().mapper.clone();
        let same = |spelling: &str| mapper.find(spelling).is_some_and(|n| n.resource == *resource);
        let pending = self.pending.lock();
        pending.iter().find(|p| same(&p.config.resource)).map(|pending| pending.fault.clone())
    }
}
