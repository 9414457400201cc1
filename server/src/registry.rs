//! Which caches run: it starts the configured ones as discovery finds their resources,
//! starts others on demand, and retires what is idle.
//!
//! There is one cache for each resource, version and scope, however it was spelled.

mod catalog;
mod demand;
mod entry;
mod fields;
mod resolve;
mod route;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use catalog::Named;
use dashmap::DashMap;
pub use entry::Entry;
use parking_lot::Mutex;
pub use route::{Need, Route};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    cache::{Cause, IndexBy, Trouble},
    config::{CacheConfig, Config, Limits},
    error::{Error, Reason},
    scope::{Namespaces, Scope},
    upstream::{Resource, Upstream},
};

pub struct Registry {
    pub upstream: Arc<Upstream>,
    pub limits: Limits,
    on_demand: bool,
    stop: CancellationToken,
    /// By group and plural, in the order in which they started.
    caches: DashMap<(String, String), Vec<Arc<Entry>>>,
    /// Held to start a cache on demand, so that the cap is exact.
    starting: Mutex<()>,
    pending: Mutex<Vec<Pending>>,
    discovery: watch::Sender<resolve::Round>,
    discovery_wanted: Notify,
    fields: fields::Verdicts,
}

/// A configured cache that could not start yet.
#[derive(Clone)]
pub struct Pending {
    pub config: CacheConfig,
    pub trouble: Trouble,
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
        let trouble = Trouble::new(Cause::Syncing, "discovery is under way");
        let pending = |config| Pending { config, trouble: trouble.clone() };
        let registry = Arc::new(Self {
            upstream,
            limits: config.limits,
            on_demand,
            stop: stop.clone(),
            caches: DashMap::new(),
            starting: Mutex::default(),
            pending: Mutex::new(config.caches.into_iter().map(pending).collect()),
            discovery: watch::Sender::new(resolve::Round::first(trouble)),
            discovery_wanted: Notify::new(),
            fields: fields::Verdicts::default(),
        });
        let own = registry.clone();
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            tokio::join!(own.keep_discovering(), own.keep_tidy());
        }));
        registry
    }

    pub fn entries(&self) -> Vec<Arc<Entry>> {
        let mut all: Vec<_> = self.caches.iter().flat_map(|slot| slot.value().clone()).collect();
        all.sort_by_cached_key(|entry| entry.resource.to_string());
        all
    }

    /// The running caches of any version of a resource.
    pub fn entries_of(&self, resource: &Resource) -> Vec<Arc<Entry>> {
        self.caches.get(&slot(resource)).map(|slot| slot.clone()).unwrap_or_default()
    }

    /// False once its resource has moved to another version.
    pub fn runs(&self, entry: &Arc<Entry>) -> bool {
        self.entries_of(&entry.resource).iter().any(|running| Arc::ptr_eq(running, entry))
    }

    pub fn pending(&self) -> Vec<Pending> {
        self.pending.lock().clone()
    }

    /// What a name from the config file indexes, in any cache of the resource.
    pub fn named_indexes(&self, resource: &Resource) -> BTreeMap<String, IndexBy> {
        let entries = self.entries_of(resource);
        entries.iter().rev().flat_map(|entry| entry.named_indexes()).collect()
    }

    /// The cache for a request, started now if need be. It may not have synced.
    pub fn open(&self, need: &Need) -> Result<Arc<Entry>, Error> {
        let scope = match self.route(need)? {
            Route::Running(entry) => return Ok(entry),
            Route::Start(scope) => scope,
        };
        let _starting = self.starting.lock();
        if let Route::Running(entry) = self.route(need)? {
            return Ok(entry);
        }
        let running = self.entries().iter().filter(|entry| entry.on_demand).count();
        if running >= self.limits.max_caches {
            return Err(Reason::TooManyCaches.because(format!(
                "{running} caches are running on demand, which is the limit: wait for one to go \
                 idle, read cluster-wide, or raise limits.maxCaches"
            )));
        }
        Ok(self.entry(&need.resource.resource, &scope, true))
    }

    fn entry(&self, resource: &Arc<Resource>, scope: &Scope, on_demand: bool) -> Arc<Entry> {
        let directory = match &scope.namespaces {
            Namespaces::Selected(labels) => {
                let scope =
                    Scope { labels: labels.clone(), metadata_only: true, ..Scope::default() };
                Some(self.entry(&Arc::new(entry::namespaces()), &scope, false))
            }
            _ => None,
        };
        let mut slot = self.caches.entry(slot(resource)).or_default();
        let same = |entry: &&Arc<Entry>| {
            entry.resource.version == resource.version
                && entry.scope == *scope
                && entry.on_demand == on_demand
        };
        slot.iter().find(same).cloned().unwrap_or_else(|| {
            let entry = Entry::start(self, resource.clone(), scope.clone(), on_demand, directory);
            slot.push(entry.clone());
            entry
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
        let entry = self.entry(resource, scope, false);
        indexes
            .iter()
            .for_each(|(name, path)| entry.name_index(name, &IndexBy::Path(path.clone())));
        Ok(())
    }

    /// Replaces each cache whose version is no longer served, where another version is.
    /// Its open watches stay on it, and their state says that it is not served.
    fn follow_versions(&self, catalog: &catalog::Catalog) {
        for old in self.entries().into_iter().filter(|entry| entry.is_unserved()) {
            let Some(resource) = catalog.successor(&old.resource) else { continue };
            tracing::warn!("{} is no longer served: reads go to {resource}", old.resource);
            if !old.on_demand {
                let new = self.entry(resource, &old.scope, false);
                old.named_indexes().iter().for_each(|(name, by)| new.name_index(name, by));
            }
            if let Some(mut slot) = self.caches.get_mut(&slot(resource)) {
                slot.retain(|entry| !Arc::ptr_eq(entry, &old));
            }
        }
    }

    async fn keep_tidy(&self) {
        let idle = self.limits.idle_timeout;
        loop {
            tokio::time::sleep(
                (idle / 4).clamp(Duration::from_millis(100), Duration::from_secs(10)),
            )
            .await;
            let mut retired = Vec::new();
            self.caches.retain(|_, slot| {
                let all = slot.clone();
                let idle = |entry: &mut Arc<Entry>| {
                    // The slot and the copy of it hold one reference each.
                    entry.is_idle(Arc::strong_count(entry) > 2, idle) && !demand::leads(entry, &all)
                };
                retired.extend(slot.extract_if(.., idle));
                !slot.is_empty()
            });
            for entry in &retired {
                tracing::info!("retired the idle cache of {entry}");
            }
            let running = self.entries();
            if running.iter().any(|entry| entry.is_unserved()) {
                self.discovery_wanted.notify_one();
            }
            // Freeing a large cache or index takes a while.
            let tidy = tokio::task::spawn_blocking(move || {
                drop(retired);
                for entry in running {
                    entry.cache.retire_indexes(idle);
                    entry.cache.pack_recent();
                    entry.cache.trim_log();
                }
            });
            tidy.await.ok();
        }
    }
}
