//! A running cache with its reflectors, which stop when it is dropped.

use std::{collections::BTreeMap, fmt, sync::Arc};

use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Registry;
use crate::{
    model::{FaultReason, Handle, Namespaces, Resource, Scope, Tracked},
    store::{Index, IndexBy, ReflectorStatus, Store, Transform, Writer},
    upstream::{Reflector, Target, Upstream},
};

/// It is not retired while anyone but the registry holds it.
pub struct Cache {
    pub resource: Arc<Resource>,
    pub scope: Scope,
    pub on_demand: bool,
    pub store: Arc<Store>,
    named: Mutex<BTreeMap<String, Handle<Index>>>,
    _stop: DropGuard,
}

/// The resource that a `namespaceSelector` watches.
pub(super) fn namespaces() -> Resource {
    Resource {
        version: "v1".into(),
        plural: "namespaces".into(),
        kind: "Namespace".into(),
        watchable: true,
        ..Resource::default()
    }
}

impl Cache {
    /// `directory` holds the namespaces that the scope selects, if it selects them.
    pub(super) fn start(
        registry: &Registry,
        resource: Arc<Resource>,
        scope: Scope,
        on_demand: bool,
        directory: Option<Handle<Self>>,
    ) -> Arc<Tracked<Self>> {
        let transform = Transform {
            api_version: resource.api_version(),
            kind: resource.kind.clone(),
            metadata_only: scope.metadata_only,
            drop: scope.drop.clone(),
            selected: scope.has_selectors(),
        };
        let store = Store::new(transform, registry.limits().log_bytes);
        let stop = registry.stop.child_token();
        let reflectors = ReflectorSet {
            upstream: registry.upstream.clone(),
            target: Arc::new(Target {
                resource: Resource::clone(&resource),
                label_selector: scope.labels.to_string(),
                field_selector: scope.fields.to_string(),
                metadata_only: scope.metadata_only,
                rediscover: registry.discovery_wanted.clone(),
                crd: Default::default(),
            }),
            store: store.clone(),
            stop: stop.clone(),
        };
        match (directory, &scope.namespaces) {
            (Some(directory), _) => {
                store.set_membership(ReflectorStatus::starting());
                tokio::spawn(stop.clone().run_until_cancelled_owned(reflectors.follow(directory)));
            }
            (None, Namespaces::Listed(names)) => {
                names.iter().for_each(|name| drop(reflectors.add(name)))
            }
            (None, _) => drop(reflectors.add("")),
        }
        let named = Mutex::default();
        Tracked::new(Self { resource, scope, on_demand, store, named, _stop: stop.drop_guard() })
    }

    pub fn named_indexes(&self) -> Vec<(String, IndexBy)> {
        self.named.lock().iter().map(|(name, index)| (name.clone(), index.by.clone())).collect()
    }

    pub(super) fn name_index(&self, name: &str, by: &IndexBy) {
        let index = self.store.index(by, usize::MAX);
        self.named.lock().extend(index.map(|index| (name.to_owned(), index)));
    }

    /// Tells this cache from any other, even one of the same resource and scope.
    pub fn id(&self) -> u64 {
        self.store.epoch
    }

    pub(super) fn is_unserved(&self) -> bool {
        self.store.read().freshness("").fault.is_some_and(|t| t.reason == FaultReason::NotServed)
    }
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

/// Starts the reflectors of one cache.
struct ReflectorSet {
    upstream: Arc<Upstream>,
    target: Arc<Target>,
    store: Arc<Store>,
    stop: CancellationToken,
}

impl ReflectorSet {
    fn add(&self, namespace: &str) -> (CancellationToken, JoinHandle<Writer>) {
        let writer = self.store.writer(namespace);
        let reflector = Reflector::new(self.upstream.clone(), self.target.clone(), writer);
        let stop = self.stop.child_token();
        (stop.clone(), tokio::spawn(reflector.run(stop)))
    }

    /// Keeps one reflector for each namespace in `directory`.
    async fn follow(self, directory: Handle<Cache>) {
        let mut changed = directory.store.subscribe();
        let mut running = BTreeMap::<String, _>::new();
        loop {
            let (wanted, status) = {
                let contents = directory.store.read();
                let names = contents.objects("").map(|object| object.key().name().to_owned());
                (
                    names.collect::<Vec<_>>(),
                    contents.reflectors("").next().map(|(_, status)| status.clone()),
                )
            };
            for name in &wanted {
                running.entry(name.clone()).or_insert_with(|| self.add(name));
            }
            let left: Vec<_> =
                running.extract_if(.., |name, _| wanted.binary_search(name).is_err()).collect();
            for (_, (stop, reflector)) in left {
                stop.cancel();
                reflector.await.map(Writer::leave).ok();
            }
            self.store.set_membership(status.unwrap_or_else(ReflectorStatus::starting));
            if changed.changed().await.is_err() {
                return;
            }
        }
    }
}
