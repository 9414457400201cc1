//! The running caches, by resource.
//!
//! A handle is taken under the map's read lock, and a cache is removed under its write lock. So no
//! request can get a cache between its being found unused and its removal.

use std::sync::Arc;

use dashmap::DashMap;

use super::{
    cache::{Cache, Context},
    mapper::{InUse, RestMapper},
    request::CacheRequest,
    route::{Candidate, Route, Start, route},
};
use crate::model::{Error, Handle, Resource, Scope, Tracked};

pub type Running = Arc<Tracked<Cache>>;

pub struct Table {
    context: Context,
    /// By group and plural, in the order in which they started.
    caches: DashMap<(String, String), Vec<Running>>,
}

/// A [`Route`] with its cache.
pub enum Routed {
    To(Handle<Cache>),
    Start(Start),
    Nowhere,
}

impl Table {
    pub fn new(context: Context) -> Self {
        Self { context, caches: DashMap::new() }
    }

    pub fn all(&self) -> Vec<Running> {
        self.caches.iter().flat_map(|caches| caches.value().clone()).collect()
    }

    /// The caches of any version of a resource.
    pub fn of(&self, resource: &Resource) -> Vec<Running> {
        self.caches
            .get(&resource.group_and_plural())
            .map(|caches| caches.clone())
            .unwrap_or_default()
    }

    pub fn route(&self, request: &CacheRequest, on_demand: bool) -> Result<Routed, Error> {
        let guard = self.caches.get(&request.resource.group_and_plural());
        let caches = guard.as_deref().map_or(&[][..], Vec::as_slice);
        let candidates: Vec<_> =
            caches.iter().map(|cache| candidate(cache, &request.namespace)).collect();
        Ok(match route(request, &candidates, on_demand)? {
            Route::To { index, counts_as_use } => {
                if counts_as_use {
                    caches[index].touch();
                }
                Routed::To(caches[index].hold())
            }
            Route::Start(start) => Routed::Start(start),
            Route::Nowhere => Routed::Nowhere,
        })
    }

    /// The cache of this resource and scope, started now if there is none.
    pub fn get_or_start(
        &self,
        resource: &Arc<Resource>,
        scope: &Scope,
        on_demand: bool,
        directory: Option<Handle<Cache>>,
    ) -> Running {
        let mut caches = self.caches.entry(resource.group_and_plural()).or_default();
        let is_same = |cache: &&Running| {
            cache.resource.is_like(resource)
                && cache.scope == *scope
                && cache.on_demand == on_demand
        };
        caches.iter().find(is_same).cloned().unwrap_or_else(|| {
            let cache =
                Cache::start(&self.context, resource.clone(), scope.clone(), on_demand, directory);
            caches.push_mut(Tracked::new(cache)).clone()
        })
    }

    /// Retires `cache` if `may_go` allows it, given the caches of its resource, and says whether it
    /// did. `why` completes the sentence "the cache of pods ...".
    pub fn retire_if(
        &self,
        cache: Running,
        why: &str,
        may_go: impl FnOnce(&[Running]) -> bool,
    ) -> bool {
        let key = cache.resource.group_and_plural();
        let Some(mut caches) = self.caches.get_mut(&key) else { return false };
        if !may_go(&caches) {
            return false;
        }
        caches.retain(|other| other.id() != cache.id());
        drop(caches);
        self.caches.remove_if(&key, |_, caches| caches.is_empty());
        cache.mark_retired(why);
        // Freeing a large cache takes a while.
        tokio::task::spawn_blocking(move || drop(cache));
        true
    }

    /// Retires the caches whose resource `mapper` lacks, or describes differently.
    pub fn retire_outdated(&self, mapper: &RestMapper) {
        for cache in self.all().into_iter().filter(|cache| !mapper.serves(&cache.resource)) {
            let why = match mapper.successor(&cache.resource) {
                Some(new) if new.version == cache.resource.version => {
                    "is replaced, since its kind or scope has changed".into()
                }
                Some(new) => format!("is no longer served: reads go to {new}"),
                None => "is no longer served".to_owned(),
            };
            tracing::warn!("the cache of {} {why}", **cache);
            self.retire_if(cache, &why, |_| true);
        }
    }

    /// The resources whose names must keep their meaning. A cache on demand that has never
    /// synced has given no answer, and so does not count.
    pub fn in_use(&self) -> Vec<InUse> {
        let counts = |cache: &Running| !cache.on_demand || cache.has_ever_synced();
        let in_use = |cache: Running| InUse {
            resource: cache.resource.clone(),
            is_unserved: cache.is_unserved(),
        };
        self.all().into_iter().filter(counts).map(in_use).collect()
    }
}

fn candidate<'a>(cache: &'a Running, namespace: &str) -> Candidate<'a> {
    let contents = cache.store.read();
    let members_are_known = contents.membership().is_none_or(|status| status.is_synced());
    let reflector = contents.reflectors(namespace).next().map(|(_, status)| status.clone());
    Candidate {
        version: &cache.resource.version,
        scope: &cache.scope,
        on_demand: cache.on_demand,
        is_held: cache.is_held(),
        lacks_namespace: reflector.is_none() && members_are_known,
        reflector,
    }
}
