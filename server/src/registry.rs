//! Which caches run: it starts the configured ones as discovery finds their resources,
//! starts others on demand, and retires what is idle.
//!
//! There is one cache for each resource, version and scope, however it was spelled.

mod cache;
mod demand;
mod fields;
mod mapper;
mod resolve;
mod route;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use cache::Cache;
use dashmap::DashMap;
pub use mapper::ResolvedName;
use parking_lot::Mutex;
pub use route::CacheRequest;
use route::Route;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    config::{CacheConfig, Config, Limits},
    model::{Error, Fault, FaultReason, Handle, Namespaces, Reason, Resource, Scope, Tracked},
    store::IndexBy,
    upstream::Upstream,
};

pub struct Registry {
    pub upstream: Arc<Upstream>,
    limits: watch::Sender<Limits>,
    on_demand: bool,
    stop: CancellationToken,
    /// By group and plural, in the order in which they started.
    caches: DashMap<(String, String), Vec<Arc<Tracked<Cache>>>>,
    /// Held to start a cache on demand, so that the cap is exact.
    starting: Mutex<()>,
    pending: Mutex<Vec<Pending>>,
    discovery: watch::Sender<resolve::Round>,
    discovery_wanted: Arc<Notify>,
    fields: fields::SelectableFields,
}

/// A configured cache that could not start yet.
#[derive(Clone)]
pub struct Pending {
    pub config: CacheConfig,
    pub fault: Fault,
}

fn slot(resource: &Resource) -> (String, String) {
    (resource.group.clone(), resource.plural.clone())
}

impl Registry {
    /// Everything that it starts runs until `stop`.
    pub fn start(
        upstream: Arc<Upstream>,
        config: Config,
        on_demand: bool,
        stop: CancellationToken,
    ) -> Arc<Self> {
        let fault = Fault::new(FaultReason::Syncing, "discovery is under way");
        let pending = |config| Pending { config, fault: fault.clone() };
        let registry = Arc::new(Self {
            upstream,
            limits: watch::Sender::new(config.limits),
            on_demand,
            stop: stop.clone(),
            caches: DashMap::new(),
            starting: Mutex::default(),
            pending: Mutex::new(config.caches.into_iter().map(pending).collect()),
            discovery: watch::Sender::new(resolve::Round::first(fault)),
            discovery_wanted: Arc::default(),
            fields: fields::SelectableFields::default(),
        });
        let own = registry.clone();
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            tokio::join!(own.keep_discovering(), own.evict_idle());
        }));
        registry
    }

    pub fn caches(&self) -> Vec<Arc<Tracked<Cache>>> {
        let mut all: Vec<_> = self.caches.iter().flat_map(|slot| slot.value().clone()).collect();
        all.sort_by_cached_key(|cache| cache.resource.to_string());
        all
    }

    /// The running caches of any version of a resource.
    pub fn caches_of(&self, resource: &Resource) -> Vec<Arc<Tracked<Cache>>> {
        self.caches.get(&slot(resource)).map(|slot| slot.clone()).unwrap_or_default()
    }

    /// False once its resource has moved to another version.
    pub fn runs(&self, cache: &Cache) -> bool {
        self.caches_of(&cache.resource).iter().any(|running| running.id() == cache.id())
    }

    pub fn limits(&self) -> Limits {
        *self.limits.borrow()
    }

    pub fn follow_limits(&self) -> watch::Receiver<Limits> {
        self.limits.subscribe()
    }

    /// The running cache that would serve a request, or `None` if one would be started.
    pub fn find(&self, request: &CacheRequest) -> Result<Option<Handle<Cache>>, Error> {
        Ok(match self.route(request)? {
            Route::Running(cache) => Some(cache.hold()),
            Route::Start(_) => None,
        })
    }

    pub fn pending(&self) -> Vec<Pending> {
        self.pending.lock().clone()
    }

    /// What a name from the config file indexes, in any cache of the resource.
    pub fn named_indexes(&self, resource: &Resource) -> BTreeMap<String, IndexBy> {
        let caches = self.caches_of(resource);
        caches.iter().rev().flat_map(|cache| cache.named_indexes()).collect()
    }

    /// The cache for a request, started now if need be. It may not have synced.
    pub fn open(&self, request: &CacheRequest) -> Result<Handle<Cache>, Error> {
        let scope = match self.route(request)? {
            Route::Running(cache) => return Ok(cache.hold()),
            Route::Start(scope) => scope,
        };
        let _starting = self.starting.lock();
        if let Route::Running(cache) = self.route(request)? {
            return Ok(cache.hold());
        }
        let running = self.caches().iter().filter(|cache| cache.on_demand).count();
        if running >= self.limits().max_caches {
            return Err(Reason::TooManyCaches.because(format!(
                "{running} caches are running on demand, which is the limit: wait for one to go \
                 idle, read cluster-wide, or raise limits.maxCaches"
            )));
        }
        Ok(self.entry(&request.resource, &scope, true).hold())
    }

    fn entry(
        &self,
        resource: &Arc<Resource>,
        scope: &Scope,
        on_demand: bool,
    ) -> Arc<Tracked<Cache>> {
        let directory = match &scope.namespaces {
            Namespaces::Selected(labels) => {
                let scope =
                    Scope { labels: labels.clone(), metadata_only: true, ..Scope::default() };
                Some(self.entry(&Arc::new(cache::namespaces()), &scope, false).hold())
            }
            _ => None,
        };
        let mut slot = self.caches.entry(slot(resource)).or_default();
        let same = |cache: &&Arc<Tracked<Cache>>| {
            cache.resource.version == resource.version
                && cache.scope == *scope
                && cache.on_demand == on_demand
        };
        slot.iter().find(same).cloned().unwrap_or_else(|| {
            let cache = Cache::start(self, resource.clone(), scope.clone(), on_demand, directory);
            slot.push(cache.clone());
            cache
        })
    }

    /// Starts a configured cache, unless the cluster's resource rules it out.
    fn start_configured(
        &self,
        config: &CacheConfig,
        resource: &Arc<Resource>,
    ) -> Result<(), String> {
        let CacheConfig { scope, indexes, .. } = config;
        if !resource.watchable {
            return Err(format!("{resource} cannot be listed and watched"));
        }
        if !resource.namespaced && scope.namespaces != Namespaces::All {
            return Err(format!("{resource} is cluster-scoped: give its cache no namespaces"));
        }
        (scope.fields.bind(&resource.group, &resource.plural, resource.namespaced))
            .map_err(|error| error.to_string())?;
        let cache = self.entry(resource, scope, false);
        indexes
            .iter()
            .for_each(|(name, path)| cache.name_index(name, &IndexBy::Path(path.clone())));
        Ok(())
    }

    /// Replaces each cache whose version is no longer served, where another version is.
    /// Its open watches stay on it, and their state says that it is not served.
    fn follow_versions(&self, mapper: &mapper::RestMapper) {
        for old in self.caches().into_iter().filter(|cache| cache.is_unserved()) {
            let Some(resource) = mapper.successor(&old.resource) else { continue };
            tracing::warn!("{} is no longer served: reads go to {resource}", old.resource);
            if !old.on_demand {
                let new = self.entry(resource, &old.scope, false);
                old.named_indexes().iter().for_each(|(name, by)| new.name_index(name, by));
            }
            if let Some(mut slot) = self.caches.get_mut(&slot(resource)) {
                slot.retain(|cache| !Arc::ptr_eq(cache, &old));
            }
        }
    }

    async fn evict_idle(&self) {
        let idle = self.limits().idle_timeout;
        loop {
            tokio::time::sleep(
                (idle / 4).clamp(Duration::from_millis(100), Duration::from_secs(10)),
            )
            .await;
            let mut retired = Vec::new();
            self.caches.retain(|_, slot| {
                let all = slot.clone();
                let idle = |cache: &mut Arc<Tracked<Cache>>| {
                    cache.on_demand
                        && cache.idle_for().is_some_and(|time| time >= idle)
                        && !demand::leads(cache, &all)
                };
                retired.extend(slot.extract_if(.., idle));
                !slot.is_empty()
            });
            for cache in &retired {
                tracing::info!("retired the idle cache of {}", ***cache);
            }
            let running = self.caches();
            if running.iter().any(|cache| cache.is_unserved()) {
                self.discovery_wanted.notify_one();
            }
            // Freeing a large cache or index takes a while.
            let tidy = tokio::task::spawn_blocking(move || {
                drop(retired);
                for cache in running {
                    cache.store.retire_indexes(idle);
                    cache.store.compress_recent();
                    cache.store.trim_log();
                }
            });
            tidy.await.ok();
        }
    }
}
