//! Chooses between a namespace's cache on demand and the cluster-wide one.
//!
//! The wide one serves, and the narrow one goes idle, unless the narrow one has seen a change
//! that the wide one has not. So reads never go back in time.

use std::sync::Arc;

use super::{Entry, Route};
use crate::{
    cache::{Cause, Feed},
    scope::{Namespaces, Scope},
};

/// `entries` are of one resource, and those on demand of one version.
pub(super) fn route(entries: &[Arc<Entry>], namespace: &str) -> Route {
    let namespaces = match namespace {
        "" => Namespaces::All,
        namespace => Namespaces::Listed([namespace.to_owned()].into()),
    };
    let (wide, own) = (find(entries, &Namespaces::All), find(entries, &namespaces));
    let chosen = match (wide, own) {
        (Some(wide), Some(own)) if takes_over(&feed(wide), &feed(own)) => wide,
        (_, Some(own)) => own,
        // The cluster may forbid, or fail on, what it would serve for one namespace.
        (Some(wide), None) if !is_failing(&feed(wide)) => wide,
        _ => return Route::Start(Scope { namespaces, ..Scope::default() }),
    };
    chosen.touch();
    Route::Running(chosen.clone())
}

/// Whether `entry` must stay, because the cache that would serve in its place is behind it.
pub(super) fn leads(entry: &Entry, entries: &[Arc<Entry>]) -> bool {
    let is_wide = |entry: &Entry| entry.scope.namespaces == Namespaces::All;
    let own = feed(entry);
    (entries.iter())
        .filter(|other| other.on_demand && is_wide(other) != is_wide(entry))
        .map(|other| feed(other))
        .any(|other| {
            other.is_synced() && !is_failing(&other) && other.version < own.content_version
        })
}

fn find<'a>(entries: &'a [Arc<Entry>], namespaces: &Namespaces) -> Option<&'a Arc<Entry>> {
    entries.iter().find(|entry| entry.on_demand && entry.scope.namespaces == *namespaces)
}

/// A cache on demand has one.
fn feed(entry: &Entry) -> Feed {
    entry.cache.read().feeds("").next().map_or_else(Feed::starting, |(_, feed)| feed.clone())
}

fn is_failing(feed: &Feed) -> bool {
    feed.trouble.as_ref().is_some_and(|trouble| {
        trouble.cause == Cause::Forbidden || trouble.cause == Cause::Upstream && !feed.is_synced()
    })
}

fn takes_over(wide: &Feed, narrow: &Feed) -> bool {
    // One that has yet to sync will list afresh.
    let narrow_has_all = !narrow.is_synced() || narrow.version >= wide.content_version;
    let narrow_is_healthier =
        is_failing(wide) || wide.trouble.is_some() && narrow.trouble.is_none();
    wide.is_synced()
        && wide.version >= narrow.content_version
        && !(narrow_has_all && narrow_is_healthier)
}
