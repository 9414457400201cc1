//! Opens the caches and indexes of a queue's sources, at the join or, for an optional source, once
//! the cluster serves it.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::future::try_join_all;
use parking_lot::Mutex;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{Queue, Shared};
use crate::{
    model::{Deadline, Error, Reason, jittered},
    queue::{
        definition::{Definition, QueueId, Source},
        source::SourceMapper,
        state::QueueState,
    },
    quota::Share,
    read::View,
    registry::{Registry, ResolvedName},
};

/// How often discovery is asked for an optional source that is absent.
const ABSENT_PERIOD: Duration = Duration::from_secs(10);

impl Queue {
    /// Waits for the caches and indexes that the definition needs.
    pub async fn open(
        registry: &Registry,
        id: &QueueId,
        definition: &Definition,
        deadline: Deadline,
    ) -> Result<Arc<Self>, Error> {
        let mut views = open_views(registry, definition, deadline).await?;
        let primary = views[0].clone();
        if primary.is_err() {
            views[1..].fill(Err("the primary is absent".into()));
        }
        let mut sources = Vec::new();
        for (number, ((place, source), view)) in definition.sources().zip(views).enumerate() {
            let mut index = None;
            if let (Ok(primary), Some(by)) = (&primary, source.mapping.index()) {
                let built = primary.index(registry, &by, deadline).await;
                index = Some(built.map_err(|error| error.within(&place))?);
            }
            sources.push(SourceMapper::new((number, place), source.clone(), view, index));
        }
        // From 1 ms to 17 minutes.
        let histogram = || Histogram::new(exponential_buckets(0.001, 4.0, 11));
        Ok(Arc::new(Self {
            id: id.clone(),
            definition: definition.clone(),
            shared: Mutex::new(Shared {
                state: QueueState::new(definition.debounce, definition.backoff),
                processes: Default::default(),
                present: HashSet::new(),
                last_left: Instant::now(),
                lost_term: false,
                synced: false,
                named: 0,
                syncing_sources: sources.iter().filter_map(|source| source.view.get()).count(),
                wanted_pass: None,
                is_passing: false,
                withheld: HashMap::new(),
                term: None,
                forgot_keys: false,
            }),
            sources,
            skipped_writes: Default::default(),
            changed: Notify::new(),
            parked_keys: Notify::new(),
            stop: CancellationToken::new(),
            why_stopped: OnceLock::new(),
            queue_duration: histogram(),
            work_duration: histogram(),
            pass_wanted: Notify::new(),
            keys_permit: definition.account().map(|account| account.gauge(Share::Keys)),
        }))
    }

    /// Waits until an absent source can be opened. `Status` shows why it cannot.
    pub(super) async fn wait_until_served(
        &self,
        registry: &Registry,
        mapper: &SourceMapper,
    ) -> View {
        let (queue, source) = (&*self.id.name, &*mapper.place);
        let resource = &*mapper.source.spelling;
        tracing::info!(queue, source, resource, "running without an optional source");
        loop {
            sleep(jittered(ABSENT_PERIOD)).await;
            match self.open_late(registry, &mapper.source).await {
                Ok(view) => {
                    tracing::info!(queue, source, resource, "an optional source has come");
                    return view;
                }
                Err(error) => mapper.observed.lock().why_absent = error.message,
            }
        }
    }

    async fn open_late(&self, registry: &Registry, absent: &Source) -> Result<View, Error> {
        let deadline = Deadline::new(None);
        let ResolvedName { resource, versioned } =
            registry.resolve(&absent.spelling, deadline).await?;
        if !self.definition.permissions.is_empty() && !resource.is_version_of(absent.resource()) {
            return Err(Reason::CallerForbidden.because(format!(
                "the name means {resource}, for which no permission was checked: join again"
            )));
        }
        let mut source = absent.clone();
        source.request.resource = resource;
        source.request.versioned = versioned;
        if self.primary().is_some() {
            self.definition.check_source(&source)?;
        }
        View::open(registry, &self.definition.request(&source), deadline).await
    }
}

/// A view for each source or, for an optional one that is absent, the reason.
async fn open_views(
    registry: &Registry,
    definition: &Definition,
    deadline: Deadline,
) -> Result<Vec<Result<View, String>>, Error> {
    let excuse = |place: &str, source: &Source, error: Error| {
        let is_absent = source.optional && error.reason == Reason::NotServed;
        if is_absent { Ok(error.message) } else { Err(error.within(place)) }
    };
    // One source that can have no cache must not start those of the others.
    for (place, source) in definition.sources().filter(|(_, source)| source.is_resolved) {
        if let Err(error) = registry.find(&definition.request(source)) {
            excuse(&place, source, error)?;
        }
    }
    try_join_all(definition.sources().map(|(place, source)| async move {
        if !source.is_resolved {
            return Ok(Err(registry.explain(&source.spelling)));
        }
        match View::open(registry, &definition.request(source), deadline).await {
            Ok(view) => Ok(Ok(view)),
            Err(error) => excuse(&place, source, error).map(Err),
        }
    }))
    .await
}
