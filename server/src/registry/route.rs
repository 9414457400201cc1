//! Which cache serves a request: a configured one that covers it, else one on demand.

use std::sync::Arc;

use super::{Entry, Named, Registry, demand};
use crate::{
    cache::Feed,
    error::{Error, Reason},
    path::Path,
    scope::{Namespaces, Scope},
    selector::{FieldFilter, FieldSelector, LabelSelector},
};

/// What a request needs of a cache.
#[derive(Clone, Debug)]
pub struct Need {
    pub resource: Named,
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
    Running(Arc<Entry>),
    /// A cache of this scope would be started on demand.
    Start(Scope),
}

/// How a cache falls short of a request, the least bad first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    Bodies,
    Selectors,
    SomeNamespaces,
    Namespace,
    /// No subset is safe to give: objects would be judged on what was dropped from them.
    Path(Path),
}

impl Need {
    /// The part of `fields` that the apiserver has not already applied for `scope`.
    pub fn field_filter(&self, scope: &Scope) -> Result<FieldFilter, Error> {
        let resource = &self.resource.resource;
        let fields = self.fields.without(&scope.fields);
        Ok(fields.bind(&resource.group, &resource.plural, resource.namespaced)?)
    }

    /// Whether every object that the selectors match is in `scope`, given its namespace.
    pub fn is_within_selectors(&self, scope: &Scope) -> bool {
        self.labels.implies(&scope.labels) && self.fields.implies(&scope.fields)
    }

    fn gap(&self, entry: &Entry) -> Result<Option<Gap>, Error> {
        let filter = self.field_filter(&entry.scope)?;
        if let Some(path) = self.paths.iter().chain(filter.paths()).find(|path| !entry.holds(path))
        {
            return Ok(Some(Gap::Path(path.clone())));
        }
        let outside = || {
            let contents = entry.cache.read();
            contents.feeds(&self.namespace).next().is_none()
                && contents.membership().is_none_or(Feed::is_synced)
        };
        Ok(match &entry.scope.namespaces {
            Namespaces::All => None,
            _ if self.namespace.is_empty() => Some(Gap::SomeNamespaces),
            _ => outside().then_some(Gap::Namespace),
        }
        .or((!self.is_within_selectors(&entry.scope)).then_some(Gap::Selectors))
        .or((self.bodies && entry.scope.metadata_only).then_some(Gap::Bodies)))
    }

    /// Refuses what no cache could serve.
    pub fn check(&self) -> Result<(), Error> {
        let (resource, namespace) = (&self.resource.resource, &self.namespace);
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
    pub fn route(&self, need: &Need) -> Result<Route, Error> {
        need.check()?;
        let Named { resource, versioned } = &need.resource;
        let mut entries = self.entries_of(resource);
        let other_version = |entry: &Arc<Entry>| entry.resource.version != resource.version;
        entries.retain(|entry| !other_version(entry) || !(*versioned || entry.on_demand));
        entries
            .retain(|entry| need.namespaces.as_ref().is_none_or(|n| *n == entry.scope.namespaces));
        entries.sort_by_key(other_version);

        let mut nearest: Option<(Gap, &Arc<Entry>)> = None;
        for entry in entries.iter().filter(|entry| !entry.on_demand) {
            match need.gap(entry)? {
                None => return Ok(Route::Running(entry.clone())),
                Some(gap) if nearest.as_ref().is_none_or(|(least, _)| gap < *least) => {
                    nearest = Some((gap, entry));
                }
                Some(_) => {}
            }
        }
        let secret = resource.group.is_empty() && resource.plural == "secrets";
        // A cache on demand would hold namespaces that the caller may not read.
        let on_demand = self.on_demand && !secret && need.namespaces.is_none();
        match nearest {
            Some((gap, entry)) if need.cached_scope && !matches!(gap, Gap::Path(_)) => {
                Ok(Route::Running(entry.clone()))
            }
            _ if on_demand => Ok(demand::route(&entries, &need.namespace)),
            Some((gap, entry)) => Err(too_wide(need, entry, &gap)),
            None => Err(match self.pending_trouble(&need.resource) {
                Some(trouble) => Reason::NotCached.because(trouble.message),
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

fn too_wide(need: &Need, entry: &Entry, gap: &Gap) -> Error {
    let (labels, fields) = (entry.scope.labels.to_string(), entry.scope.fields.to_string());
    let (lack, mend) = match gap {
        Gap::Path(path) => {
            return Reason::OutOfScope.because(format!(
                "the cache of {} does not keep {path}, which this request depends on: change its \
                 `drop` or `metadataOnly`",
                entry.resource
            ));
        }
        Gap::Bodies => ("holds metadata only".into(), "ask for `keys_only` or for `fields` of it"),
        Gap::Selectors => (
            format!("holds only what matches the labels {labels:?} and the fields {fields:?}"),
            "add those selectors",
        ),
        Gap::SomeNamespaces => ("holds only some namespaces".into(), "name one"),
        Gap::Namespace => {
            (format!("does not hold namespace {}", need.namespace), "configure it to")
        }
    };
    Reason::OutOfScope.because(format!(
        "the cache of {} {lack}: {mend}, or set `cached_scope` to read what it has",
        entry.resource
    ))
}
