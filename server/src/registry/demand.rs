//! Starts caches on demand, and retires them when they are idle or in the way.

use std::{cmp::Reverse, collections::HashMap, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    cache::Cache,
    request::CacheRequest,
    route::{Start, is_failing},
    table::{Running, Table},
};
use crate::{
    config::Limits,
    model::{Error, FaultReason, Handle, Reason, Scope},
    quota::{Account, Permit, Share},
};

#[derive(Default)]
pub struct OnDemand {
    /// When each wide cache, by resource and scope, was last seen to fail. It is not tried again unasked
    /// until `idleTimeout` has passed.
    wide_failed: HashMap<((String, String), Scope), Instant>,
}

impl OnDemand {
    pub fn start(
        &mut self,
        table: &Table,
        request: &CacheRequest,
        start: Start,
        limits: Limits,
    ) -> Result<Handle<Cache>, Error> {
        let wide_scope = request.wide_scope();
        let wide = (request.resource.group_and_plural(), wide_scope.clone());
        let namespace = match start {
            Start::Wider if !self.wide_failed.contains_key(&wide) => "",
            Start::Narrower => {
                if self.wide_failed.insert(wide, Instant::now()).is_none() {
                    let resource = &request.resource;
                    tracing::info!(
                        "caching {resource} by namespace, which needs no cluster-wide permission"
                    );
                }
                &request.namespace
            }
            _ => &request.namespace,
        };
        let permit = request.account.as_ref().map(|payer| take_share(table, payer)).transpose()?;
        make_room(table, limits.max_caches)?;
        let scope = Scope { namespaces: Scope::of_namespace(namespace).namespaces, ..wide_scope };
        let cache = table.get_or_start(&request.resource, &scope, true, None);
        *cache.permit.lock() = permit;
        Ok(cache.hold())
    }

    pub fn retire_idle(&mut self, table: &Table, idle_timeout: Duration) {
        self.wide_failed.retain(|_, at| at.elapsed() < idle_timeout);
        for cache in table.all().into_iter().filter(|cache| cache.on_demand) {
            cache.weigh();
            // A wide cache that has only ever failed would show as an error for no one's benefit.
            let name = (cache.resource.group_and_plural(), cache.scope.clone());
            let is_futile = self.wide_failed.contains_key(&name) && !cache.has_ever_synced();
            if cache.idle_for().is_some_and(|time| is_futile || time >= idle_timeout)
                && retire_unused(table, &cache)
            {
                tracing::info!("retired the idle cache of {}", **cache);
            }
        }
    }
}

/// Finds room for one more cache in a caller's shares. Its own unused caches make way.
fn take_share(table: &Table, account: &Arc<Account>) -> Result<Permit, Error> {
    if account.limit(Share::Memory) != Share::UNLIMITED {
        check_syncing(table, account)?;
    }
    table.all().iter().filter(|cache| cache.is_paid_by(account)).for_each(|cache| cache.weigh());
    let is_full = |running| running >= account.limit(Share::Caches) || !account.has_memory();
    evict(table, is_full, |cache| cache.is_paid_by(account));
    if !account.has_memory() {
        return Err(account.refuse(Share::Memory));
    }
    account.take(Share::Caches)
}

/// A cache's size is known only once it has synced. If a caller could start all of its share at once,
/// a limit on memory would stop none of them.
fn check_syncing(table: &Table, account: &Arc<Account>) -> Result<(), Error> {
    let is_syncing = |cache: &Running| {
        let fault = cache.store.read().freshness("").fault;
        cache.is_paid_by(account) && fault.is_some_and(|fault| fault.reason == FaultReason::Syncing)
    };
    if table.all().iter().any(is_syncing) {
        let message =
            "with a limit on memory, a caller's caches on demand start one at a time: call again";
        return Err(Reason::OverShare.because(message));
    }
    Ok(())
}

/// Among the caches on demand for which `counts` holds, it evicts the least recently used ones that no one holds,
/// for as long as the number that run `is_full`. Returns that number.
fn evict(table: &Table, is_full: impl Fn(usize) -> bool, counts: impl Fn(&Cache) -> bool) -> usize {
    let mut caches = table.all();
    caches.retain(|cache| cache.on_demand && counts(cache));
    let mut running = caches.len();
    caches.sort_by_cached_key(|cache| Reverse(cache.idle_for()));
    for cache in &caches {
        if is_full(running) && retire_unused(table, cache) {
            tracing::debug!("evicted the cache of {}", ***cache);
            running -= 1;
        }
    }
    running
}

fn make_room(table: &Table, most: usize) -> Result<(), Error> {
    let running = evict(table, |running| running >= most, |_| true);
    if running >= most {
        return Err(Reason::TooManyCaches.because(format!(
            "{running} caches on demand are in use, which is the limit: close some watches, let \
             informerd list and watch cluster-wide, or raise limits.maxCaches"
        )));
    }
    Ok(())
}

/// Retires a cache unless it is held, or a cache that would serve in its place is behind it.
fn retire_unused(table: &Table, cache: &Running) -> bool {
    let would_serve = |other: &&Running| {
        let works = other
            .store
            .read()
            .reflectors("")
            .all(|(_, status)| status.is_synced() && !is_failing(status));
        other.on_demand
            && other.id() != cache.id()
            && other.resource.version == cache.resource.version
            && (!other.scope.has_selectors() || other.scope.has_selectors_of(&cache.scope))
            && works
    };
    table.retire_if(cache.clone(), "was not in use", |all| {
        !cache.is_held() && !all.iter().filter(would_serve).any(|other| cache.is_ahead_of(other))
    })
}
