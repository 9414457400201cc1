//! Which caches run, and which of them serves a request.
//!
//! A *cache* is one resource at one version in one scope, with its store and its reflectors. It is
//! *configured* if the config file or `--cache` asks for it, and *on demand* if a request started
//! it. A cache is *held* while a call, a watch or a queue has a [`Handle`] on it. It is *retired*
//! when it leaves the registry: no new request finds it, its holders are told to move, and its
//! reflectors stop when the last of them has.
//!
//! - There is one cache for each resource, version and scope, however they were spelled.
//! - A name keeps its meaning for as long as a cache of that resource is in use.
//! - A held cache is retired only if its resource has changed, or the config no longer has it.
//! - Caches start and retire under the `lifecycle` lock alone. Finding one does not take it.
//!
//! `mapper` turns names into resources, and `discovery` keeps it current. `route` picks among the
//! caches in `table`. `configured` and `demand` start and retire the two kinds of cache.

mod cache;
mod configured;
mod demand;
mod discovery;
mod fields;
mod mapper;
mod progress;
mod reflector_set;
mod request;
mod route;
mod table;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use cache::Cache;
use configured::Configured;
pub use configured::Pending;
use demand::OnDemand;
pub use discovery::Discovery;
pub use fields::SelectableFields;
pub use mapper::ResolvedName;
use parking_lot::Mutex;
pub use request::{CacheRequest, MayStart};
use table::{Routed, Table};
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    config::{Config, Limits},
    model::{Deadline, Error, Handle, IndexBy, Reason, Resource, Tracked},
    quota::{Account, Accounts},
    store::LogBudget,
    upstream::Upstream,
};

/// How often a cache that a reload has replaced looks whether its successor is ready.
const HANDOVER_PERIOD: Duration = Duration::from_millis(200);

pub struct Registry {
    pub upstream: Arc<Upstream>,
    pub discovery: Discovery,
    pub selectable_fields: SelectableFields,
    pub accounts: Arc<Accounts>,
    on_demand: bool,
    table: Table,
    lifecycle: Mutex<Lifecycle>,
    limits: watch::Sender<Limits>,
    log_budget: Arc<LogBudget>,
    reloads: Mutex<Reloads>,
    handover_wanted: Notify,
}

#[derive(Default)]
struct Lifecycle {
    configured: Configured,
    on_demand: OnDemand,
}

/// How reading the config file again has gone.
#[derive(Clone, Default)]
pub struct Reloads {
    /// How many changed files have been applied.
    pub applied: u64,
    /// Why the file is refused as it stands.
    pub error: Option<String>,
}

impl Registry {
    /// Everything that it starts runs until `stop`.
    pub fn start(
        upstream: Arc<Upstream>,
        config: Config,
        on_demand: bool,
        stop: CancellationToken,
    ) -> Arc<Self> {
        let limits = watch::Sender::new(config.limits);
        let log_budget = LogBudget::new(config.limits.log_bytes);
        let discovery = Discovery::new(upstream.clone());
        let accounts = Arc::new(Accounts::default());
        accounts.configure(&config);
        let mut lifecycle = Lifecycle::default();
        lifecycle.configured.set(config.caches);
        let registry = Arc::new(Self {
            table: Table::new(cache::Context {
                upstream: upstream.clone(),
                log_budget: log_budget.clone(),
                rediscover: discovery.wanted.clone(),
                stop: stop.clone(),
            }),
            selectable_fields: SelectableFields::new(upstream.clone()),
            upstream,
            discovery,
            accounts,
            on_demand,
            lifecycle: lifecycle.into(),
            limits,
            log_budget,
            reloads: Mutex::default(),
            handover_wanted: Notify::new(),
        });
        let own = registry.clone();
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            tokio::join!(own.follow_discovery(), own.hand_over(), own.evict_idle());
        }));
        registry
    }

    /// Makes the caches, their indexes and the limits follow a changed config.
    pub fn reload(&self, config: Config) {
        self.limits.send_replace(config.limits);
        self.accounts.configure(&config);
        self.log_budget.set_limit(config.limits.log_bytes);
        let configured = &mut self.lifecycle.lock().configured;
        configured.set(config.caches);
        configured.start(&self.table, &self.discovery.mapper(), Some(&discovery::under_way()));
        self.discovery.wanted.notify_one();
        self.handover_wanted.notify_one();
        self.reloads.lock().applied += 1;
    }

    pub fn set_config_error(&self, error: Option<String>) {
        self.reloads.lock().error = error;
    }

    pub fn reloads(&self) -> Reloads {
        self.reloads.lock().clone()
    }

    pub fn limits(&self) -> Limits {
        *self.limits.borrow()
    }

    pub fn follow_limits(&self) -> watch::Receiver<Limits> {
        self.limits.subscribe()
    }

    /// Every running cache, by resource.
    pub fn caches(&self) -> Vec<Arc<Tracked<Cache>>> {
        let mut all = self.table.all();
        all.sort_by_cached_key(|cache| cache.resource.to_string());
        all
    }

    /// The running caches of any version of a resource.
    pub fn caches_of(&self, resource: &Resource) -> Vec<Arc<Tracked<Cache>>> {
        self.table.of(resource)
    }

    /// The configured caches that could not start yet.
    pub fn pending(&self) -> Vec<Pending> {
        self.lifecycle.lock().configured.pending()
    }

    /// The indexes that the config file names, in any cache of the resource.
    pub fn named_indexes(&self, resource: &Resource) -> BTreeMap<String, IndexBy> {
        self.caches_of(resource).iter().rev().flat_map(|cache| cache.named_indexes()).collect()
    }

    /// The resource that `spelling` names. It starts no cache.
    pub async fn resolve(&self, spelling: &str, deadline: Deadline) -> Result<ResolvedName, Error> {
        self.discovery.resolve(spelling, deadline).await
    }

    /// Likewise, from the latest discovery and without waiting for another.
    pub fn known(&self, spelling: &str) -> Option<ResolvedName> {
        self.discovery.mapper().find(spelling)
    }

    /// Why the latest discovery does not know `spelling`.
    pub fn explain(&self, spelling: &str) -> String {
        self.discovery.mapper().explain(spelling).message.to_string()
    }

    /// The running cache that would serve a request, or `None` if one would be started.
    pub fn find(&self, request: &CacheRequest) -> Result<Option<Handle<Cache>>, Error> {
        match self.table.route(request, self.on_demand)? {
            Routed::To(cache) => Ok(Some(cache)),
            Routed::Start(_) if request.may_start != MayStart::Nothing => Ok(None),
            Routed::Start(_) | Routed::Nowhere => Err(self.not_cached(&request.resource)),
        }
    }

    /// The cache for a request, started now if need be. It may not have synced.
    pub fn open(&self, request: &CacheRequest) -> Result<Handle<Cache>, Error> {
        loop {
            if let Some(cache) = self.find(request)? {
                return Ok(cache);
            }
            let mut lifecycle = self.lifecycle.lock();
            // Another request may have started the cache while this one waited for the lock.
            if let Routed::Start(start) = self.table.route(request, self.on_demand)? {
                self.check_memory(Reason::TooManyCaches, "no cache is started on demand")?;
                return lifecycle.on_demand.start(&self.table, request, start, self.limits());
            }
        }
    }

    /// Says by how much the caches are past `limits.memory`, if they are.
    pub fn memory_in_excess(&self) -> Option<String> {
        let limit = self.limits().memory?;
        let (mut used, mut logs) = (0, 0);
        for cache in self.table.all().iter() {
            let contents = cache.store.read();
            used += contents.total_bytes();
            logs += contents.log.bytes();
        }
        (used > limit).then(|| {
            format!(
                "the caches take {used} bytes, {logs} of them in change logs, and limits.memory is \
                 {limit}"
            )
        })
    }

    /// Fails for `reason` if the caches are past `limits.memory`. `so` says what follows from that.
    pub fn check_memory(&self, reason: Reason, so: &str) -> Result<(), Error> {
        let Some(excess) = self.memory_in_excess() else { return Ok(()) };
        Err(reason.because(format!(
            "{excess}, so {so}: wait for a cache to go idle, narrow one, lower limits.logBytes, or \
             raise limits.memory"
        )))
    }

    /// Whether a cache on demand is held by calls alone, and so can soon make room for another.
    /// With a `payer`, only its own caches count.
    pub fn will_have_room(&self, payer: Option<&Arc<Account>>) -> bool {
        let is_brief = |cache: &Arc<Tracked<Cache>>| {
            cache.is_held()
                && cache.store.read().log.watchers() == 0
                && payer.is_none_or(|payer| cache.is_paid_by(payer))
        };
        self.memory_in_excess().is_none()
            && self.table.all().iter().any(|cache| cache.on_demand && is_brief(cache))
    }

    fn not_cached(&self, resource: &Resource) -> Error {
        match self.lifecycle.lock().configured.excuse(resource) {
            Some(error) => error,
            None if resource.is_secrets() => Reason::SecretNotNamed.because(
                "informerd caches Secrets only if it is told to: start it with `--cache secrets`, \
                 or list them in its config file. Add `--on-demand` to keep serving other kinds",
            ),
            None => Reason::NotCached.because(format!(
                "{resource} is not cached here: start informerd with `--cache {resource}`, or \
                 with --on-demand"
            )),
        }
    }

    /// Runs discovery whenever it is wanted, and makes the caches follow what it finds.
    async fn follow_discovery(&self) {
        let mut pace = discovery::Pace::default();
        loop {
            let reply = self.discovery.ask().await;
            let retry_after = reply.retry_after();
            let is_unsettled = {
                let configured = &mut self.lifecycle.lock().configured;
                let round = self.discovery.next_round(reply, &self.table.in_use());
                let mapper = round.mapper.clone();
                let has_failed = round.fault.is_some();
                // In this order no request finds a resource without its configured cache, and no
                // holder of a retired cache finds the old resource again.
                configured.start(&self.table, &mapper, round.fault.as_ref());
                self.discovery.publish(round);
                self.table.retire_outdated(&mapper);
                has_failed || !configured.pending().is_empty()
            };
            self.handover_wanted.notify_one();
            pace.wait(&self.discovery, retry_after, is_unsettled).await;
        }
    }

    /// Retires the configured caches that are no longer wanted, as their successors get ready.
    async fn hand_over(&self) {
        loop {
            self.handover_wanted.notified().await;
            while !self.lifecycle.lock().configured.retire_unwanted(&self.table) {
                sleep(HANDOVER_PERIOD).await;
            }
        }
    }

    /// Retires idle caches and indexes, frees what the logs no longer need, and gives free
    /// memory back to the system.
    async fn evict_idle(&self) {
        let mut limits = self.follow_limits();
        loop {
            let period = self.limits().idle_timeout / 4;
            let period = period.clamp(Duration::from_millis(100), Duration::from_secs(10));
            timeout(period, limits.changed()).await.ok();
            let idle_timeout = self.limits().idle_timeout;
            self.lifecycle.lock().on_demand.retire_idle(&self.table, idle_timeout);
            self.accounts.forget_idle();
            let running = self.table.all();
            let log_budget = self.log_budget.clone();
            // Freeing a large index takes a while.
            let tidy = tokio::task::spawn_blocking(move || {
                log_budget.enforce();
                for cache in running {
                    cache.store.retire_indexes(idle_timeout);
                    cache.store.tidy();
                }
                informerd_heap::release_free_pages();
            });
            tidy.await.ok();
        }
    }
}
