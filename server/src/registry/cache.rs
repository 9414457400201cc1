//! One running cache. Its reflectors stop when it is dropped.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{progress::Progress, reflector_set::ReflectorSet};
use crate::{
    model::{FaultReason, Handle, IndexBy, Namespaces, Resource, Scope},
    quota::{Account, Permit},
    store::{Contents, Index, LogBudget, Store, Transform},
    upstream::{Target, Upstream},
};

/// What all caches of the process share.
pub struct Context {
    pub upstream: Arc<Upstream>,
    pub log_budget: Arc<LogBudget>,
    pub rediscover: Arc<Notify>,
    pub stop: CancellationToken,
}

pub struct Cache {
    pub resource: Arc<Resource>,
    pub scope: Scope,
    pub on_demand: bool,
    pub store: Arc<Store>,
    /// Its first lists are consistent reads from this time on.
    pub started: Instant,
    pub target: Arc<Target>,
    pub progress: Arc<Progress>,
    /// Its place in the share of the caller who started it on demand.
    pub(super) permit: Mutex<Option<Permit>>,
    settings: Mutex<Settings>,
    retired: CancellationToken,
    why_retired: OnceLock<String>,
    _stop: DropGuard,
}

/// The parts of a cache's config that can change while it runs.
#[derive(Default)]
struct Settings {
    indexes: BTreeMap<String, Handle<Index>>,
    optional: bool,
}

impl Cache {
    /// `directory` is the cache of the namespaces that the scope selects, if it selects them.
    pub(super) fn start(
        context: &Context,
        resource: Arc<Resource>,
        scope: Scope,
        on_demand: bool,
        directory: Option<Handle<Self>>,
    ) -> Self {
        let in_any_namespace = Scope { namespaces: Namespaces::All, ..scope.clone() };
        let transform = Transform {
            source: format!("{} {resource} {in_any_namespace}", context.upstream.cluster_id),
            api_version: resource.api_version(),
            kind: resource.kind.clone(),
            metadata_only: scope.metadata_only,
            drop: scope.drop.clone(),
            selected: scope.has_selectors(),
        };
        let store = Store::new(transform, context.log_budget.clone());
        let stop = context.stop.child_token();
        let started = Instant::now();
        let reflectors = ReflectorSet {
            upstream: context.upstream.clone(),
            target: Arc::new(Target {
                resource: Resource::clone(&resource),
                label_selector: scope.labels.to_string(),
                field_selector: scope.fields.to_string(),
                metadata_only: scope.metadata_only,
                rediscover: context.rediscover.clone(),
                ..Target::default()
            }),
            store: store.clone(),
            stop: stop.clone(),
        };
        let target = reflectors.target.clone();
        match (directory, &scope.namespaces) {
            (Some(directory), _) => reflectors.follow(directory.store.clone(), directory),
            (None, Namespaces::Listed(names)) => {
                names.iter().for_each(|name| drop(reflectors.add(name)))
            }
            (None, _) => drop(reflectors.add("")),
        }
        let progress =
            Progress::new(context.upstream.clone(), target.clone(), store.clone(), &scope);
        Self {
            resource,
            scope,
            on_demand,
            progress,
            store,
            started,
            target,
            permit: Mutex::default(),
            settings: Mutex::default(),
            retired: CancellationToken::new(),
            why_retired: OnceLock::new(),
            _stop: stop.drop_guard(),
        }
    }

    /// Tells this cache from any other, even one of the same resource and scope.
    pub fn id(&self) -> u64 {
        self.store.epoch
    }

    pub fn named_indexes(&self) -> Vec<(String, IndexBy)> {
        let settings = self.settings.lock();
        settings.indexes.iter().map(|(name, index)| (name.clone(), index.by.clone())).collect()
    }

    pub(super) fn is_paid_by(&self, account: &Arc<Account>) -> bool {
        self.permit.lock().as_ref().is_some_and(|permit| Arc::ptr_eq(&permit.account, account))
    }

    /// Counts its objects, as they are now, against the memory of the caller who started it.
    pub(super) fn weigh(&self) {
        let bytes = self.store.read().bytes();
        self.permit.lock().iter().for_each(|permit| permit.set_bytes(bytes));
    }

    pub fn is_optional(&self) -> bool {
        self.settings.lock().optional
    }

    /// An index that loses its name stays until it is idle, as any other does.
    pub(super) fn configure(&self, indexes: &BTreeMap<String, IndexBy>, optional: bool) {
        let build = |(name, by): (&String, _)| {
            Some((name.clone(), self.store.index(by, usize::MAX, None)?))
        };
        let indexes = indexes.iter().filter_map(build).collect();
        *self.settings.lock() = Settings { indexes, optional };
    }

    /// Cancelled when the cache leaves the registry. Its holders should then open another.
    pub fn retired(&self) -> &CancellationToken {
        &self.retired
    }

    /// A sentence for the holders of a retired cache.
    pub fn why_retired(&self) -> &str {
        self.why_retired.get().map_or("", String::as_str)
    }

    pub(super) fn mark_retired(&self, why: &str) {
        self.permit.lock().take();
        self.why_retired.get_or_init(|| format!("the cache of {self} {why}"));
        self.retired.cancel();
    }

    /// Whether any of its reflectors has completed a list, even if the CRD has gone since.
    pub(super) fn has_ever_synced(&self) -> bool {
        self.store.read().reflectors("").any(|(_, status)| status.version.is_some())
    }

    /// Whether the apiserver answers 404 to any of its reflectors.
    pub fn is_unserved(&self) -> bool {
        let contents = self.store.read();
        let mut faults = contents.reflectors("").filter_map(|(_, status)| status.fault.as_ref());
        faults.any(|fault| matches!(fault.reason, FaultReason::NotServed | FaultReason::Gone))
    }

    /// Whether a read that moved from this cache to `other` could go back in time: in some
    /// namespace that both hold, this one has a change that `other` has yet to see.
    pub(super) fn is_ahead_of(&self, other: &Self) -> bool {
        let own = self.store.read();
        let theirs = other.store.read();
        theirs.reflectors("").any(|(their_namespace, their_status)| {
            own.reflectors(their_namespace).any(|(own_namespace, own_status)| {
                // The empty namespace means all, so the other one is what they have in common.
                let namespace = own_namespace.max(their_namespace);
                // Versions alone would count changes in namespaces that `other` does not hold.
                their_status.version < own_status.content_version
                    && !versions(&own, namespace).eq(versions(&theirs, namespace))
            })
        })
    }
}

fn versions<'a>(
    contents: &'a Contents,
    namespace: &'a str,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    contents.objects(namespace).map(|object| (object.key().as_str(), object.version()))
}

impl fmt::Display for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.scope.namespaces {
            Namespaces::Listed(names) => {
                let names: Vec<_> = names.iter().map(String::as_str).collect();
                write!(f, "{} in {}", self.resource, names.join(", "))
            }
            Namespaces::Selected(labels) => {
                write!(f, "{} in namespaces with {labels}", self.resource)
            }
            Namespaces::All => self.resource.fmt(f),
        }
    }
}
