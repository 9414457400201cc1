//! Which cache serves a request: a configured one that covers it, else one on demand.

use std::sync::Arc;

use informerd_syntax::{
    path::Path,
    selector::{FieldFilter, FieldSelector, LabelSelector},
};

use super::{Cache, Registry, demand};
use crate::{
    model::{Error, Namespaces, Reason, Resource, Scope, Tracked},
    store::ReflectorStatus,
};

/// What a request needs of a cache.
#[derive(Clone, Debug)]
pub struct CacheRequest {
    pub resource: Arc<Resource>,
    /// The version was spelled out, so no other will do.
    pub versioned: bool,
    /// Empty means all.
    pub namespace: String,
    pub labels: LabelSelector,
    pub fields: FieldSelector,
    /// The reply has more of the objects than their metadata.
    pub bodies: bool,
    /// Paths that the answer depends on, beside those of `fields`.
    pub paths: Vec<Path>,
    /// A cache that holds only a part will do.
    pub cached_scope: bool,
    /// Only a cache of exactly these namespaces will do, since the caller may read no others.
    pub namespaces: Option<Namespaces>,
}

pub enum Route {
    Running(Arc<Tracked<Cache>>),
    /// A cache of this scope would be started on demand.
    Start(Scope),
}

/// How a cache falls short of a request, the least bad first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum CoverageGap {
    Bodies,
    Selectors,
    SomeNamespaces,
    Namespace,
    /// No subset is safe to give: objects would be judged on what was dropped from them.
    Path(Path),
}

impl CacheRequest {
    /// The part of `fields` that the apiserver has not already applied for `scope`.
    pub fn field_filter(&self, scope: &Scope) -> Result<FieldFilter, Error> {
        let resource = &self.resource;
        let fields = self.fields.without(&scope.fields);
        Ok(fields.bind(&resource.group, &resource.plural, resource.namespaced)?)
    }

    /// Whether every object that the selectors match is in `scope`, given its namespace.
    pub fn is_within_selectors(&self, scope: &Scope) -> bool {
        self.labels.implies(&scope.labels) && self.fields.implies(&scope.fields)
    }

    fn gap(&self, cache: &Cache) -> Result<Option<CoverageGap>, Error> {
        let filter = self.field_filter(&cache.scope)?;
        if let Some(path) =
            self.paths.iter().chain(filter.paths()).find(|path| !cache.scope.keeps(path))
        {
            return Ok(Some(CoverageGap::Path(path.clone())));
        }
        let outside = || {
            let contents = cache.store.read();
            contents.reflectors(&self.namespace).next().is_none()
                && contents.membership().is_none_or(ReflectorStatus::is_synced)
        };
        Ok(match &cache.scope.namespaces {
            Namespaces::All => None,
            _ if self.namespace.is_empty() => Some(CoverageGap::SomeNamespaces),
            _ => outside().then_some(CoverageGap::Namespace),
        }
        .or((!self.is_within_selectors(&cache.scope)).then_some(CoverageGap::Selectors))
        .or((self.bodies && cache.scope.metadata_only).then_some(CoverageGap::Bodies)))
    }

    /// Refuses what no cache could serve.
    pub fn check(&self) -> Result<(), Error> {
        let (resource, namespace) = (&self.resource, &self.namespace);
        let legal = |b: u8| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-';
        if namespace.len() > 63 || !namespace.bytes().all(legal) {
            let message = "`namespace` may have at most 63 lower-case letters, digits and dashes";
            return Err(Reason::InvalidRequest.because(message));
        }
        if !resource.namespaced && !namespace.is_empty() {
            let message = format!("{resource} is cluster-scoped: leave `namespace` empty");
            return Err(Reason::ClusterScoped.because(message));
        }
        if !resource.watchable {
            let message = format!("{resource} cannot be watched, nor cached: ask the apiserver");
            return Err(Reason::NotWatchable.because(message));
        }
        self.field_filter(&Scope::default()).map(drop)
    }
}

impl Registry {
    /// Where a request would go. It starts nothing.
    pub(super) fn route(&self, request: &CacheRequest) -> Result<Route, Error> {
        request.check()?;
        let CacheRequest { resource, versioned, .. } = request;
        let mut caches = self.caches_of(resource);
        let other_version =
            |cache: &Arc<Tracked<Cache>>| cache.resource.version != resource.version;
        caches.retain(|cache| !other_version(cache) || !(*versioned || cache.on_demand));
        caches.retain(|cache| {
            request.namespaces.as_ref().is_none_or(|n| *n == cache.scope.namespaces)
        });
        caches.sort_by_key(other_version);

        let mut nearest: Option<(CoverageGap, &Arc<Tracked<Cache>>)> = None;
        for cache in caches.iter().filter(|cache| !cache.on_demand) {
            match request.gap(cache)? {
                None => return Ok(Route::Running(cache.clone())),
                Some(gap) if nearest.as_ref().is_none_or(|(least, _)| gap < *least) => {
                    nearest = Some((gap, cache));
                }
                Some(_) => {}
            }
        }
        let secret = resource.group.is_empty() && resource.plural == "secrets";
        // A cache on demand would hold namespaces that the caller may not read.
        let on_demand = self.on_demand && !secret && request.namespaces.is_none();
        match nearest {
            Some((gap, cache)) if request.cached_scope && !matches!(gap, CoverageGap::Path(_)) => {
                Ok(Route::Running(cache.clone()))
            }
            _ if on_demand => Ok(demand::route(&caches, &request.namespace)),
            Some((gap, cache)) => Err(too_wide(request, cache, &gap)),
            None => Err(match self.pending_fault(&request.resource) {
                Some(fault) => Reason::NotCached.because(fault.message),
                None if secret => Reason::SecretNotNamed.because(
                    "Secrets are cached only when the operator names them: start informerd with \
                     `--cache secrets`, or list them in its config file",
                ),
                None => Reason::NotCached.because(format!(
                    "{resource} is not cached here: start informerd with `--cache {resource}`, or \
                     with --on-demand"
                )),
            }),
        }
    }
}

fn too_wide(request: &CacheRequest, cache: &Cache, gap: &CoverageGap) -> Error {
    let (labels, fields) = (cache.scope.labels.to_string(), cache.scope.fields.to_string());
    let (lack, mend) = match gap {
        CoverageGap::Path(path) => {
            return Reason::OutOfScope.because(format!(
                "the cache of {} does not keep {path}, which this request depends on: change its \
                 `drop` or `metadataOnly`",
                cache.resource
            ));
        }
        CoverageGap::Bodies => {
            ("holds metadata only".into(), "ask for `keys_only` or for `fields` of it")
        }
        CoverageGap::Selectors => (
            format!("holds only what matches the labels {labels:?} and the fields {fields:?}"),
            "add those selectors",
        ),
        CoverageGap::SomeNamespaces => ("holds only some namespaces".into(), "name one"),
        CoverageGap::Namespace => {
            (format!("does not hold namespace {}", request.namespace), "configure it to")
        }
    };
    Reason::OutOfScope.because(format!(
        "the cache of {} {lack}: {mend}, or set `cached_scope` to read what it has",
        cache.resource
    ))
}
