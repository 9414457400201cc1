//! Chooses between a namespace's cache on demand and the cluster-wide one.
//!
//! The wide one serves, and the narrow one goes idle, unless the narrow one has seen a change
//! that the wide one has not. So reads never go back in time.

use std::sync::Arc;

use super::{Cache, Route};
use crate::{
    model::{FaultReason, Namespaces, Scope, Tracked},
    store::ReflectorStatus,
};

/// `caches` are of one resource, and those on demand of one version.
pub(super) fn route(caches: &[Arc<Tracked<Cache>>], namespace: &str) -> Route {
    let namespaces = match namespace {
        "" => Namespaces::All,
        namespace => Namespaces::Listed([namespace.to_owned()].into()),
    };
    let (wide, own) = (find(caches, &Namespaces::All), find(caches, &namespaces));
    let chosen = match (wide, own) {
        (Some(wide), Some(own)) if takes_over(&status(wide), &status(own)) => wide,
        (_, Some(own)) => own,
        // The cluster may forbid, or fail on, what it would serve for one namespace.
        (Some(wide), None) if !is_failing(&status(wide)) => wide,
        _ => return Route::Start(Scope { namespaces, ..Scope::default() }),
    };
    chosen.touch();
    Route::Running(chosen.clone())
}

/// Whether `cache` must stay, because the cache that would serve in its place is behind it.
pub(super) fn leads(cache: &Cache, caches: &[Arc<Tracked<Cache>>]) -> bool {
    let is_wide = |cache: &Cache| cache.scope.namespaces == Namespaces::All;
    let own = status(cache);
    (caches.iter())
        .filter(|other| other.on_demand && is_wide(other) != is_wide(cache))
        .map(|other| status(other))
        .any(|other| {
            other.is_synced() && !is_failing(&other) && other.version < own.content_version
        })
}

fn find<'a>(
    caches: &'a [Arc<Tracked<Cache>>],
    namespaces: &Namespaces,
) -> Option<&'a Arc<Tracked<Cache>>> {
    caches.iter().find(|cache| cache.on_demand && cache.scope.namespaces == *namespaces)
}

/// A cache on demand has one.
fn status(cache: &Cache) -> ReflectorStatus {
    cache
        .store
        .read()
        .reflectors("")
        .next()
        .map_or_else(ReflectorStatus::starting, |(_, status)| status.clone())
}

fn is_failing(status: &ReflectorStatus) -> bool {
    status.fault.as_ref().is_some_and(|fault| {
        fault.reason == FaultReason::Forbidden
            || fault.reason == FaultReason::Upstream && !status.is_synced()
    })
}

fn takes_over(wide: &ReflectorStatus, narrow: &ReflectorStatus) -> bool {
    // One that has yet to sync will list afresh.
    let narrow_has_all = !narrow.is_synced() || narrow.version >= wide.content_version;
    let narrow_is_healthier = is_failing(wide) || wide.fault.is_some() && narrow.fault.is_none();
    wide.is_synced()
        && wide.version >= narrow.content_version
        && !(narrow_has_all && narrow_is_healthier)
}
