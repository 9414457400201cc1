//! The caches, as `Status` shows them.

use futures::future::try_join_all;
use informerd_proto::v1::{self as pb, cache_status::Phase};

use super::encode;
use crate::{
    auth::{Caller, ResourceAttributes},
    model::{Error, FaultReason, Freshness, Namespaces, Scope},
    registry::{Cache, Pending, Registry},
    store::IndexStats,
    upstream::Upstream,
};

/// A caller is shown only what it may list whole.
pub async fn caches(
    registry: &Registry,
    caller: Option<&Caller>,
) -> Result<Vec<pb::CacheStatus>, Error> {
    let (mut caches, mut pending) = (registry.caches(), registry.pending());
    if let Some(caller) = caller {
        let verdicts =
            caches.iter().map(|cache| caller.may_list_all(&cache.resource, &cache.scope));
        let mut verdicts = try_join_all(verdicts).await?.into_iter();
        caches.retain(|_| verdicts.next() == Some(true));
        // Until its resource is known, no narrower permission can be asked for.
        if !pending.is_empty() && !caller.may(&ResourceAttributes::to_list_anything()).await? {
            pending.clear();
        }
    }
    let pending = pending.into_iter().map(|Pending { config, fault, .. }| {
        let state = Freshness { fault: Some(fault), ..Freshness::default() };
        let status = summary(config.resource, &config.scope, &state, false);
        pb::CacheStatus { optional: config.optional, ..status }
    });
    Ok(caches.iter().map(|cache| running(cache)).chain(pending).collect())
}

fn running(cache: &Cache) -> pb::CacheStatus {
    let named = cache.named_indexes();
    let optional = cache.is_optional();
    let index = |IndexStats { by, entries, failures, automatic }| {
        let name = named.iter().find(|(_, own)| *own == by).map(|(name, _)| name.clone());
        pb::IndexStatus {
            name: name.unwrap_or_else(|| by.to_string()),
            entries: entries as u64,
            failures,
            automatic,
        }
    };
    let contents = cache.store.read();
    let resource = cache.resource.to_string();
    let mut status = summary(resource, &cache.scope, &contents.freshness(""), contents.is_synced());
    if let Some(scope) = &mut status.scope {
        let names = contents.reflectors("").map(|(name, _)| name.to_owned());
        scope.namespaces = names.filter(|name| !name.is_empty()).collect();
    }
    pb::CacheStatus {
        objects: contents.count() as u64,
        bytes: contents.bytes() as u64,
        indexes: contents.indexes().map(index).collect(),
        watchers: contents.log.watchers() as u32,
        on_demand: cache.on_demand,
        optional,
        relists: cache.store.counters.relists.get(),
        index_bytes: contents.index_bytes() as u64,
        log_bytes: contents.log.bytes() as u64,
        ..status
    }
}

fn summary(resource: String, scope: &Scope, state: &Freshness, synced: bool) -> pb::CacheStatus {
    let phase = match state.fault {
        _ if !synced => Phase::Syncing,
        None => Phase::Live,
        Some(_) => Phase::Stale,
    };
    let (namespaces, namespace_selector) = match &scope.namespaces {
        Namespaces::All => Default::default(),
        Namespaces::Listed(names) => (names.iter().cloned().collect(), String::new()),
        Namespaces::Selected(labels) => (Vec::new(), labels.to_string()),
    };
    let error = state.fault.as_ref().filter(|fault| fault.reason != FaultReason::Syncing);
    pb::CacheStatus {
        resource,
        scope: Some(pb::Scope {
            namespaces,
            namespace_selector,
            label_selector: scope.labels.to_string(),
            field_selector: scope.fields.to_string(),
            metadata_only: scope.metadata_only,
            drop: scope.drop.iter().map(ToString::to_string).collect(),
        }),
        phase: phase.into(),
        last_error: error.map(|fault| fault.message.to_string()).unwrap_or_default(),
        state: Some(encode::state(state)),
        ..Default::default()
    }
}

pub fn cluster(upstream: &Upstream) -> pb::Cluster {
    pb::Cluster { server: upstream.server.clone(), context: upstream.context.clone() }
}

/// The cause quotes the file, so it is shown only to a caller who may list anything.
pub async fn config_error(registry: &Registry, caller: Option<&Caller>) -> Result<String, Error> {
    let Some(error) = registry.reloads().error else { return Ok(String::new()) };
    match caller {
        Some(caller) if !caller.may(&ResourceAttributes::to_list_anything()).await? => {
            Ok("the config file was refused: informerd's log says why".into())
        }
        _ => Ok(error),
    }
}
