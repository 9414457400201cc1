//! A running cache with its reflectors, which stop when it is dropped.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{task::JoinHandle, time::Instant};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Registry;
use crate::{
    cache::{Cache, Cause, Feed, Index, IndexBy, Shape, Writer},
    path::Path,
    reflector::{Reflector, Target},
    scope::{Namespaces, Scope},
    upstream::{Resource, Upstream},
};

/// It is not retired while anyone but the registry holds it.
pub struct Entry {
    pub resource: Arc<Resource>,
    pub scope: Scope,
    pub on_demand: bool,
    pub cache: Arc<Cache>,
    named: Mutex<BTreeMap<String, Arc<Index>>>,
    last_used: Mutex<Instant>,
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

impl Entry {
    /// `directory` holds the namespaces that the scope selects, if it selects them.
    pub(super) fn start(
        registry: &Registry,
        resource: Arc<Resource>,
        scope: Scope,
        on_demand: bool,
        directory: Option<Arc<Self>>,
    ) -> Arc<Self> {
        let shape = Shape {
            api_version: resource.api_version(),
            kind: resource.kind.clone(),
            metadata_only: scope.metadata_only,
            drop: scope.drop.clone(),
            selected: scope.has_selectors(),
        };
        let cache = Cache::new(shape, registry.limits.log_bytes);
        let stop = registry.stop.child_token();
        let crew = Crew {
            upstream: registry.upstream.clone(),
            target: Arc::new(Target {
                resource: Resource::clone(&resource),
                label_selector: scope.labels.to_string(),
                field_selector: scope.fields.to_string(),
                metadata_only: scope.metadata_only,
            }),
            cache: cache.clone(),
            stop: stop.clone(),
        };
        match (directory, &scope.namespaces) {
            (Some(directory), _) => {
                cache.set_membership(Feed::starting());
                tokio::spawn(stop.clone().run_until_cancelled_owned(crew.follow(directory)));
            }
            (None, Namespaces::Listed(names)) => names.iter().for_each(|name| drop(crew.add(name))),
            (None, _) => drop(crew.add("")),
        }
        let (named, last_used) = (Mutex::default(), Mutex::new(Instant::now()));
        Arc::new(Self {
            resource,
            scope,
            on_demand,
            cache,
            named,
            last_used,
            _stop: stop.drop_guard(),
        })
    }

    pub fn named_indexes(&self) -> Vec<(String, IndexBy)> {
        self.named.lock().iter().map(|(name, index)| (name.clone(), index.by.clone())).collect()
    }

    pub(super) fn name_index(&self, name: &str, by: &IndexBy) {
        let index = self.cache.index(by, usize::MAX);
        self.named.lock().extend(index.map(|index| (name.to_owned(), index)));
    }

    /// Whether its objects have all that `path` could select.
    pub fn holds(&self, path: &Path) -> bool {
        (path.is_in_head() || !self.scope.metadata_only)
            && !self.scope.drop.iter().any(|dropped| dropped.overlaps(path))
    }

    /// Whether its objects may lack fields.
    pub fn is_partial(&self) -> bool {
        self.scope.metadata_only || !self.scope.drop.is_empty()
    }

    pub(super) fn is_unserved(&self) -> bool {
        self.cache.read().state("").trouble.is_some_and(|t| t.cause == Cause::NotServed)
    }

    pub(super) fn touch(&self) {
        *self.last_used.lock() = Instant::now();
    }

    pub(super) fn is_idle(&self, held: bool, after: Duration) -> bool {
        if held {
            self.touch();
        }
        self.on_demand && !held && self.last_used.lock().elapsed() >= after
    }
}

impl fmt::Display for Entry {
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
struct Crew {
    upstream: Arc<Upstream>,
    target: Arc<Target>,
    cache: Arc<Cache>,
    stop: CancellationToken,
}

impl Crew {
    fn add(&self, namespace: &str) -> (CancellationToken, JoinHandle<Writer>) {
        let writer = self.cache.writer(namespace);
        let reflector = Reflector::new(self.upstream.clone(), self.target.clone(), writer);
        let stop = self.stop.child_token();
        (stop.clone(), tokio::spawn(reflector.run(stop)))
    }

    /// Keeps one reflector for each namespace in `directory`.
    async fn follow(self, directory: Arc<Entry>) {
        let mut changed = directory.cache.subscribe();
        let mut running = BTreeMap::<String, _>::new();
        loop {
            let (wanted, feed) = {
                let contents = directory.cache.read();
                let names = contents.objects("").map(|object| object.key().name().to_owned());
                (names.collect::<Vec<_>>(), contents.feeds("").next().map(|(_, feed)| feed.clone()))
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
            self.cache.set_membership(feed.unwrap_or_else(Feed::starting));
            if changed.changed().await.is_err() {
                return;
            }
        }
    }
}
