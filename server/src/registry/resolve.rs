//! Keeps the catalog current, and looks names up in it.
//!
//! A miss is only believed from a discovery that began after the request did, on a ready
//! apiserver. So a CRD is found as soon as it is served, and an outage is never "not served".

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Named, Registry, catalog::Catalog};
use crate::{
    backoff::Backoff,
    cache::{Cause, Trouble},
    error::{Error, Reason},
    patience::Patience,
};

/// However many names miss, discovery runs at most this often.
const MIN_INTERVAL: Duration = Duration::from_secs(1);
const MAX_NAME_BYTES: usize = 512;

/// The outcome of the latest discovery.
pub(super) struct Round {
    catalog: Arc<Catalog>,
    began: Option<Instant>,
    trouble: Option<Trouble>,
}

impl Round {
    pub fn first(trouble: Trouble) -> Self {
        Self { catalog: Arc::default(), began: None, trouble: Some(trouble) }
    }
}

impl Registry {
    /// The resource that `spelling` names. It starts no cache.
    pub async fn resolve(&self, spelling: &str, patience: Patience) -> Result<Named, Error> {
        if spelling.is_empty() || spelling.len() > MAX_NAME_BYTES {
            return Err(Reason::InvalidRequest.because(format!(
                "`resource` must name one, such as \"pods\", in at most {MAX_NAME_BYTES} bytes"
            )));
        }
        let asked = Instant::now();
        let mut rounds = self.discovery.subscribe();
        loop {
            let trouble = {
                let round = rounds.borrow_and_update();
                if let Some(named) = round.catalog.find(spelling) {
                    return Ok(named);
                }
                match (&round.trouble, round.began > Some(asked)) {
                    (None, true) => {
                        return Err(Reason::NotServed.because(round.catalog.explain(spelling)));
                    }
                    (None, false) => Trouble::new(Cause::Syncing, "discovery is under way"),
                    (Some(trouble), true) if trouble.is_refusal() => return Err(trouble.into()),
                    (Some(trouble), _) => trouble.clone(),
                }
            };
            self.discovery_wanted.notify_one();
            if timeout_at(patience.for_sync(trouble.cause), rounds.changed()).await.is_err() {
                return Err((&trouble).into());
            }
        }
    }

    /// The same from the latest discovery, without waiting for another.
    pub fn known(&self, spelling: &str) -> Option<Named> {
        self.discovery.borrow().catalog.find(spelling)
    }

    pub(super) async fn keep_discovering(&self) {
        let mut backoff = Backoff::default();
        loop {
            let told = self.discover().await;
            sleep(MIN_INTERVAL.max(told.unwrap_or_default())).await;
            let wanted = self.discovery_wanted.notified();
            if self.discovery.borrow().trouble.is_some() || !self.pending.lock().is_empty() {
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
        let (mut catalog, before) = {
            let round = self.discovery.borrow();
            (round.catalog.clone(), round.trouble.as_ref().map(|trouble| trouble.cause))
        };
        let result = self.upstream.discover().await.and_then(|found| {
            catalog = Arc::new(catalog.updated(found, ready.is_ok()));
            ready
        });
        let error = result.err();
        let trouble =
            error.as_ref().map(|error| error.trouble("discovery", &self.upstream.address));
        if let Some(trouble) = trouble.as_ref().filter(|trouble| Some(trouble.cause) != before) {
            tracing::warn!("{}", trouble.message);
        }
        // Before the catalog is published, so that no request finds its resource without it.
        self.start_pending(&catalog, trouble.as_ref());
        self.follow_versions(&catalog);
        self.discovery.send_replace(Round { catalog, began, trouble });
        error?.retry_after()
    }

    fn start_pending(&self, catalog: &Catalog, outage: Option<&Trouble>) {
        self.pending.lock().retain_mut(|pending| {
            let spelling = &pending.config.resource;
            let why = match (catalog.find(spelling), outage) {
                (Some(named), _) => match self.start_configured(&pending.config, &named.resource) {
                    Ok(()) => return false,
                    Err(why) => why,
                },
                (None, None) => catalog.explain(spelling),
                (None, Some(outage)) => {
                    pending.trouble = outage.clone();
                    return true;
                }
            };
            let trouble = Trouble::new(Cause::NotServed, why);
            if pending.trouble != trouble {
                tracing::warn!("the cache of {spelling} is waiting: {}", trouble.message);
            }
            pending.trouble = trouble;
            true
        });
    }

    /// Why a configured cache of this resource is not running, if one is not.
    pub(super) fn pending_trouble(&self, named: &Named) -> Option<Trouble> {
        let catalog = self.discovery.borrow().catalog.clone();
        let same =
            |spelling: &str| catalog.find(spelling).is_some_and(|n| n.resource == named.resource);
        let pending = self.pending.lock();
        pending.iter().find(|p| same(&p.config.resource)).map(|pending| pending.trouble.clone())
    }
}
