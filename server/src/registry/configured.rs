//! Keeps the configured caches in step with the config and with the cluster's resources.
//!
//! Each pass starts what the config wants and is not running. A cache that it no longer wants is
//! retired once the caches that came to replace it have synced, so no read fails in between.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    mem::take,
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use super::{
    mapper::RestMapper,
    table::{Running, Table},
};
use crate::{
    config::CacheConfig,
    model::{Error, Fault, FaultReason, Namespaces, Reason, Resource, Scope},
};

/// How long a successor that has synced gets to draw level with the cache that it replaces. With
/// other selectors it may never hold the same objects.
const CATCH_UP: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Configured {
    wanted: Vec<Wanted>,
    /// When the successors of each unwanted cache were first seen to have synced, by its id.
    succeeded: HashMap<u64, Instant>,
    /// The resources, by group and plural, whose last cache a reload has removed.
    removed: HashSet<(String, String)>,
}

/// One entry of the config.
struct Wanted {
    config: CacheConfig,
    /// When the config first had this resource and scope.
    since: Instant,
    /// What the name last meant.
    resource: Option<Arc<Resource>>,
    /// While the name means nothing, the resources of which it may be a misspelling.
    near: Vec<Arc<Resource>>,
    /// Its caches, or why they can't start.
    state: Result<Started, Fault>,
}

struct Started {
    cache: Running,
    /// The cache of the namespaces that its scope selects.
    directory: Option<Running>,
}

/// A configured cache that could not start yet.
pub struct Pending {
    pub config: CacheConfig,
    pub fault: Fault,
    /// It is optional and discovery does not list its resource, which is no error.
    pub is_excused: bool,
}

impl Configured {
    /// Replaces the config. Nothing starts or retires until the next pass.
    pub fn set(&mut self, caches: Vec<CacheConfig>) {
        let mut before = take(&mut self.wanted);
        for config in caches {
            let is_same = |old: &Wanted| {
                old.config.resource == config.resource && old.config.scope == config.scope
            };
            self.wanted.push(match before.iter().position(is_same) {
                Some(index) => Wanted { config, ..before.swap_remove(index) },
                None => Wanted {
                    config,
                    since: Instant::now(),
                    resource: None,
                    near: Vec::new(),
                    state: Err(super::discovery::under_way()),
                },
            });
        }
    }

    /// Starts the caches that are missing, and gives all their indexes. `outage` is why `mapper`
    /// may lack a resource that the cluster has.
    pub fn start(&mut self, table: &Table, mapper: &RestMapper, outage: Option<&Fault>) {
        self.wanted.iter_mut().for_each(|wanted| wanted.start(table, mapper, outage));
        // Entries that differ only in their spelling or their indexes share a cache.
        let mut settings = HashMap::new();
        for Wanted { config, state, .. } in &self.wanted {
            let Ok(Started { cache, .. }) = state else { continue };
            let (_, indexes, optional) =
                settings.entry(cache.id()).or_insert((cache, BTreeMap::new(), true));
            indexes.extend(config.indexes.clone());
            *optional &= config.optional;
        }
        for (cache, indexes, optional) in settings.into_values() {
            cache.configure(&indexes, optional);
        }
    }

    /// Retires the unwanted caches that can go now, and says whether that was all of them.
    pub fn retire_unwanted(&mut self, table: &Table) -> bool {
        let started = self.wanted.iter().filter_map(|wanted| wanted.state.as_ref().ok());
        let wanted: HashSet<_> = started
            .flat_map(|started| started.directory.iter().chain([&started.cache]))
            .map(|cache| cache.id())
            .collect();
        let mut unwanted = table.all();
        unwanted.retain(|cache| !cache.on_demand && !wanted.contains(&cache.id()));
        self.succeeded.retain(|id, _| unwanted.iter().any(|cache| cache.id() == *id));
        unwanted.retain(|cache| !self.retire(table, cache));
        unwanted.is_empty()
    }

    fn retire(&mut self, table: &Table, old: &Running) -> bool {
        if self.wanted.iter().any(|wanted| wanted.may_be_typo_of(old)) {
            return false;
        }
        let is_of_resource = |wanted: &&Wanted| {
            wanted.resource.as_ref().is_some_and(|own| own.is_version_of(&old.resource))
        };
        let mut successors = Vec::new();
        for wanted in self.wanted.iter().filter(is_of_resource) {
            match &wanted.state {
                Ok(Started { cache, .. }) if cache.store.read().is_synced() => {
                    successors.push(cache)
                }
                // An entry that was failing before the old cache started did not come to replace it.
                _ if wanted.since < old.started && wanted.config.scope != old.scope => {}
                // An old cache that never worked has nothing to hand over.
                _ if !old.has_ever_synced() => {}
                _ => return false,
            }
        }
        let is_replaced = self.wanted.iter().any(|wanted| is_of_resource(&wanted));
        let why = if is_replaced {
            "was changed in the config file"
        } else {
            "was removed from the config file"
        };
        let had_time =
            self.succeeded.entry(old.id()).or_insert_with(Instant::now).elapsed() >= CATCH_UP;
        let is_level =
            |_: &[Running]| had_time || !successors.iter().any(|new| old.is_ahead_of(new));
        if !table.retire_if(old.clone(), why, is_level) {
            return false;
        }
        tracing::info!("{}", old.why_retired());
        if !is_replaced {
            self.removed.insert(old.resource.group_and_plural());
        }
        true
    }

    pub fn pending(&self) -> Vec<Pending> {
        let pending = |wanted: &Wanted| {
            let fault = wanted.state.as_ref().err()?.clone();
            Some(Pending {
                config: wanted.config.clone(),
                is_excused: wanted.is_excused(&fault),
                fault,
            })
        };
        self.wanted.iter().filter_map(pending).collect()
    }

    /// Why a resource that the config has, or had, has no cache.
    pub fn excuse(&self, resource: &Resource) -> Option<Error> {
        let mut entries = self.wanted.iter().filter(|wanted| {
            wanted.resource.as_ref().is_some_and(|own| own.is_version_of(resource))
        });
        let message = match entries.next() {
            Some(first) => [first]
                .into_iter()
                .chain(entries)
                .find_map(|wanted| wanted.state.as_ref().err())?
                .message
                .to_string(),
            None if self.removed.contains(&resource.group_and_plural()) => {
                format!("{resource} is not cached here since it was removed from the config file")
            }
            None => return None,
        };
        Some(Reason::NotCached.because(message))
    }
}

impl Wanted {
    fn start(&mut self, table: &Table, mapper: &RestMapper, outage: Option<&Fault>) {
        let spelling = &self.config.resource;
        // A version that is spelled out and no longer served gives way to one that is.
        let successor = || mapper.successor(self.resource.as_ref()?).cloned();
        self.resource = mapper.find(spelling).map(|name| name.resource).or_else(successor);
        self.near = if self.resource.is_none() { mapper.near(spelling) } else { Vec::new() };
        let state = match (&self.resource, outage) {
            (Some(resource), _) => (self.config.check_against(resource))
                .map(|()| start(table, resource, &self.config.scope))
                .map_err(|why| Fault::new(FaultReason::NotServed, why)),
            (None, None) => Err(mapper.explain(spelling)),
            (None, Some(outage)) => {
                // Discovery has logged the outage.
                self.state = Err(outage.clone());
                return;
            }
        };
        match &state {
            Err(fault) if self.state.as_ref().err() == Some(fault) => {}
            Err(fault) if self.is_excused(fault) => {
                tracing::info!("the optional cache of {spelling} is waiting: {}", fault.message)
            }
            Err(fault) => tracing::warn!("the cache of {spelling} is waiting: {}", fault.message),
            Ok(_) => {}
        }
        self.state = state;
    }

    /// Whether this may be the entry of `old`, with a typo that an edit has put in its name.
    fn may_be_typo_of(&self, old: &Running) -> bool {
        self.since > old.started
            && self.config.scope == old.scope
            && self.near.iter().any(|near| near.is_version_of(&old.resource))
    }

    fn is_excused(&self, fault: &Fault) -> bool {
        let is_absent = self.resource.is_none()
            && matches!(fault.reason, FaultReason::NotServed | FaultReason::Upstream);
        self.config.optional && is_absent
    }
}

fn start(table: &Table, resource: &Arc<Resource>, scope: &Scope) -> Started {
    let directory = match &scope.namespaces {
        Namespaces::Selected(labels) => {
            let scope = Scope { labels: labels.clone(), metadata_only: true, ..Scope::default() };
            Some(table.get_or_start(&Resource::namespaces().into(), &scope, false, None))
        }
        _ => None,
    };
    let cache =
        table.get_or_start(resource, scope, false, directory.as_ref().map(|cache| cache.hold()));
    Started { cache, directory }
}
