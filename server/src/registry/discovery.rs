//! Keeps the name mapper current, and looks names up in it.
//!
//! A *round* is one reading of the apiserver's discovery. A miss is believed only from a round that
//! began after the request did, on a ready apiserver. So a CRD is found as soon as it is served,
//! and an outage is never "not served". A hit is believed until something speaks against it.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout, timeout_at},
};

use super::mapper::{InUse, ResolvedName, RestMapper};
use crate::{
    model::{Backoff, Deadline, Error, Fault, FaultReason, Reason},
    upstream::{self, Found, Upstream},
};

/// However often it is wanted, discovery runs at most this often.
const MIN_INTERVAL: Duration = Duration::from_secs(1);
const MAX_NAME_BYTES: usize = 512;

pub struct Discovery {
    upstream: Arc<Upstream>,
    latest: watch::Sender<Round>,
    /// Asks for another round.
    pub(super) wanted: Arc<Notify>,
}

pub(super) struct Round {
    pub mapper: Arc<RestMapper>,
    /// Why the mapper may be out of date.
    pub fault: Option<Fault>,
    began: Option<Instant>,
}

/// What the apiserver answered in one round.
pub(super) struct Reply {
    began: Instant,
    found: Option<Found>,
    /// With `found`, it means that the apiserver was not ready, and may have left resources out.
    error: Option<upstream::Error>,
}

impl Reply {
    pub fn retry_after(&self) -> Option<Duration> {
        self.error.as_ref()?.retry_after()
    }
}

pub(super) fn under_way() -> Fault {
    Fault::new(FaultReason::Syncing, "discovery is under way")
}

impl Discovery {
    pub(super) fn new(upstream: Arc<Upstream>) -> Self {
        let first = Round { mapper: Arc::default(), fault: Some(under_way()), began: None };
        Self { upstream, latest: watch::Sender::new(first), wanted: Arc::default() }
    }

    pub(super) fn mapper(&self) -> Arc<RestMapper> {
        self.latest.borrow().mapper.clone()
    }

    pub(super) async fn resolve(
        &self,
        spelling: &str,
        deadline: Deadline,
    ) -> Result<ResolvedName, Error> {
        if spelling.is_empty() || spelling.len() > MAX_NAME_BYTES {
            return Err(Reason::InvalidRequest.because(format!(
                "`resource` must name one, such as \"pods\", in at most {MAX_NAME_BYTES} bytes"
            )));
        }
        let asked = Instant::now();
        let mut rounds = self.latest.subscribe();
        loop {
            let fault = {
                let round = rounds.borrow_and_update();
                if let Some(name) = round.mapper.find(spelling) {
                    return Ok(name);
                }
                match (&round.fault, round.began > Some(asked)) {
                    (None, true) => return Err((&round.mapper.explain(spelling)).into()),
                    (None, false) => under_way(),
                    (Some(fault), true) if fault.is_refusal() => return Err(fault.into()),
                    (Some(fault), _) => fault.clone(),
                }
            };
            self.wanted.notify_one();
            if timeout_at(deadline.for_sync(fault.reason), rounds.changed()).await.is_err() {
                return Err((&fault).into());
            }
        }
    }

    /// Runs `attempt`, which resolves `spellings`. If it fails as it would after one of those
    /// resources had changed, and a new round shows that one has, it runs once more.
    pub async fn retry_if_outdated<T, F: Future<Output = Result<T, Error>>>(
        &self,
        spellings: &[&str],
        deadline: Deadline,
        attempt: impl Fn() -> F,
    ) -> Result<T, Error> {
        use Reason::{ClusterScoped, InvalidRequest, NotCached, NotServed, NotWatchable};
        let before = self.mapper();
        let error = match attempt().await {
            Err(error)
                if matches!(
                    error.reason,
                    NotServed | NotWatchable | NotCached | ClusterScoped | InvalidRequest
                ) =>
            {
                error
            }
            result => return result,
        };
        let meanings = |mapper: &RestMapper| -> Vec<_> {
            spellings.iter().map(|spelling| Some(mapper.find(spelling)?.resource)).collect()
        };
        let before = meanings(&before);
        // The core group's resources never change, and a miss has had its new round already.
        let may_have_changed = before.iter().flatten().any(|resource| !resource.group.is_empty());
        if !may_have_changed {
            return Err(error);
        }
        if error.reason != NotCached {
            // Boxed, or the task of every call would have room for it.
            Box::pin(self.refresh(deadline)).await;
        }
        if meanings(&self.mapper()) == before { Err(error) } else { attempt().await }
    }

    /// Waits briefly for a round that begins from now on. In an outage it does not wait.
    async fn refresh(&self, deadline: Deadline) {
        let asked = Some(Instant::now());
        let mut rounds = self.latest.subscribe();
        self.wanted.notify_one();
        let ended = rounds.wait_for(|round| round.began > asked || round.fault.is_some());
        timeout_at(deadline.for_discovery(), ended).await.ok();
    }

    pub(super) async fn ask(&self) -> Reply {
        let began = Instant::now();
        let ready = self.upstream.ready().await;
        match self.upstream.discover().await {
            Ok(found) => Reply { began, found: Some(found), error: ready.err() },
            Err(error) => Reply { began, found: None, error: Some(error) },
        }
    }

    /// The round that `reply` makes of the latest one. It logs what is news.
    pub(super) fn next_round(&self, reply: Reply, in_use: &[InUse]) -> Round {
        let latest = self.latest.borrow();
        let fault = reply.error.map(|error| error.fault("discovery", &self.upstream.address));
        if let Some(fault) = &fault
            && latest.fault.as_ref().is_none_or(|known| known.reason != fault.reason)
        {
            tracing::warn!("{}", fault.message);
        }
        let mut mapper = latest.mapper.clone();
        if let Some(found) = reply.found {
            mapper = Arc::new(mapper.updated(found, fault.is_none(), in_use));
            for warning in mapper.ambiguities_since(&latest.mapper, in_use) {
                tracing::warn!("{warning}");
            }
        }
        Round { mapper, fault, began: Some(reply.began) }
    }

    pub(super) fn publish(&self, round: Round) {
        self.latest.send_replace(round);
    }
}

/// Spaces the rounds out.
#[derive(Default)]
pub(super) struct Pace(Backoff);

impl Pace {
    /// Waits until the next round is due: when it is wanted or, if the last one left something
    /// `unsettled`, after a backoff.
    pub async fn wait(
        &mut self,
        discovery: &Discovery,
        retry_after: Option<Duration>,
        unsettled: bool,
    ) {
        sleep(MIN_INTERVAL.max(retry_after.unwrap_or_default())).await;
        let wanted = discovery.wanted.notified();
        if unsettled {
            timeout(self.0.after_failure().saturating_sub(MIN_INTERVAL), wanted).await.ok();
        } else {
            wanted.await;
        }
    }
}
