//! What a request needs of a cache.

use std::sync::Arc;

use informerd_expression::Expression;
use informerd_syntax::{
    path::Path,
    selector::{FieldFilter, FieldSelector, LabelSelector},
};

use crate::{
    model::{Error, Inputs, Namespaces, Reason, Resource, Scope},
    quota::Account,
};

#[derive(Clone, Debug, Default)]
pub struct CacheRequest {
    pub resource: Arc<Resource>,
    /// The version was spelled out, so no other will do.
    pub versioned: bool,
    /// Empty means all.
    pub namespace: String,
    pub labels: LabelSelector,
    pub fields: FieldSelector,
    pub filter: Option<Expression>,
    /// The reply has more of the objects than their metadata.
    pub bodies: bool,
    /// What the answer depends on, beside the paths of `fields`. That includes `filter`.
    pub inputs: Inputs,
    /// Paths that the reply shows. They may lack dropped parts, but not be dropped themselves.
    pub shown: Vec<Path>,
    /// A cache that holds only a part will do.
    pub cached_scope: bool,
    /// A cache that is started for this request holds only what its selectors match.
    pub cache_selected: bool,
    /// Only a cache of exactly these namespaces will do, since the caller may read no others.
    pub namespaces: Option<Namespaces>,
    pub may_start: MayStart,
    /// Whose share the request's caches, indexes and snapshots count against. `None` in a sidecar.
    pub account: Option<Arc<Account>>,
}

/// Which caches a request may start on demand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MayStart {
    /// That of its namespace or, after a few of those, the cluster-wide one.
    #[default]
    Any,
    /// Only that of its own namespace, or of all if it names none.
    NoWider,
    Nothing,
}

impl CacheRequest {
    /// The part of `fields` that the apiserver has not already applied for `scope`.
    pub fn field_filter(&self, scope: &Scope) -> Result<FieldFilter, Error> {
        let resource = &self.resource;
        let fields = self.fields.without(&scope.fields);
        Ok(fields.bind(&resource.group, &resource.plural, resource.namespaced)?)
    }

    /// The scope of the cluster-wide cache that this request would start on demand.
    pub fn wide_scope(&self) -> Scope {
        if !self.cache_selected {
            return Scope::default();
        }
        Scope {
            labels: self.labels.clone(),
            fields: self.fields.without_paths(),
            ..Scope::default()
        }
    }

    /// Whether every object that the selectors match is in `scope`, given its namespace.
    pub fn is_within_selectors(&self, scope: &Scope) -> bool {
        self.labels.implies(&scope.labels) && self.fields.implies(&scope.fields)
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
