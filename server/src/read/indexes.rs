//! Finds and builds the indexes that a request uses, within the limits.

use tokio::time::timeout_at;

use super::View;
use crate::{
    model::{Deadline, Error, FaultReason, Handle, IndexBy, Reason, Resource},
    quota::Share,
    registry::{Cache, Registry},
    store::Index,
};

/// Parses the name of an index. `None` is `namespace`, which the store's order provides.
pub fn index_by(
    registry: &Registry,
    resource: &Resource,
    name: &str,
) -> Result<Option<IndexBy>, Error> {
    match name {
        "namespace" => Ok(None),
        _ if name == "owner"
            || name.starts_with("label:")
            || name.contains(['.', '[', '{', '(']) =>
        {
            IndexBy::parse(name).map(Some)
        }
        name => {
            let mut named = registry.named_indexes(resource);
            named.remove(name).map(Some).ok_or_else(|| {
                let names: String = named.keys().map(|name| format!("{name}, ")).collect();
                Reason::UnknownIndex.because(format!(
                    "{resource} has no index {name:?}: use {names}namespace, owner, label:KEY, \
                     cel(EXPRESSION) or a path such as .spec.nodeName"
                ))
            })
        }
    }
}

impl View {
    /// An index of the cache, built. It is kept while the handle is.
    pub async fn index(
        &self,
        registry: &Registry,
        by: &IndexBy,
        deadline: Deadline,
    ) -> Result<Handle<Index>, Error> {
        let index = self.find_or_add_index(registry, by)?;
        match timeout_at(deadline.for_sync(FaultReason::Syncing), index.built()).await {
            Ok(()) => Ok(index),
            Err(_) => {
                Err(Reason::NotSynced.because(format!("the index {by} is being built: call again")))
            }
        }
    }

    fn find_or_add_index(&self, registry: &Registry, by: &IndexBy) -> Result<Handle<Index>, Error> {
        let Cache { store, resource, .. } = &*self.cache;
        let exists = store.read().has_index(by);
        if !exists {
            registry.check_memory(Reason::TooManyIndexes, "no index is added")?;
            if let Some(account) = self.account.as_ref().filter(|account| !account.has_memory()) {
                return Err(account.refuse(Share::Memory));
            }
        }
        let mut permit = None;
        if let Some(account) = self.account.as_ref().filter(|_| !store.read().has_wanted_index(by))
        {
            permit = account.try_take(Share::Indexes, store.epoch);
            if permit.is_none() {
                let automatic = exists.then(|| store.automatic_index(by, None)).flatten();
                return automatic.ok_or_else(|| account.refuse(Share::Indexes));
            }
        }
        let most = registry.limits().max_indexes;
        store.index(by, most + self.cache.named_indexes().len(), permit).ok_or_else(|| {
            Reason::TooManyIndexes.because(format!(
                "the cache of {resource} has {most} indexes, which is the limit: wait for one to go \
                 idle, or raise limits.maxIndexes"
            ))
        })
    }

    /// Builds automatic indexes for the filter's equalities, until one of them leaves few objects to
    /// scan. If there is no room or no time for that, the request scans.
    pub async fn index_selectors(&self, registry: &Registry, deadline: Deadline) {
        let store = &self.cache.store;
        for (by, _) in self.filter.equalities() {
            if self.filter.has_few_candidates(&store.read()) {
                return;
            }
            self.index_automatically(&by, registry, deadline).await;
        }
    }

    /// Adds an automatic index, if there is room for it.
    pub(super) async fn index_automatically(
        &self,
        by: &IndexBy,
        registry: &Registry,
        deadline: Deadline,
    ) {
        let store = &self.cache.store;
        let is_new = !store.read().has_index(by);
        let payer = self.account.as_ref().filter(|_| is_new);
        let permit = (payer.filter(|account| account.has_memory()))
            .and_then(|account| account.try_take(Share::AutomaticIndexes, store.epoch));
        if is_new && registry.memory_in_excess().is_some() || payer.is_some() && permit.is_none() {
            return;
        }
        let Some(index) = store.automatic_index(by, permit) else { return };
        // A build reads every object, as a scan of all namespaces would. A scan of one is faster.
        if self.filter.namespace().is_empty() {
            timeout_at(deadline.for_sync(FaultReason::Syncing), index.built()).await.ok();
        }
    }
}
