//! The steps that every read takes: resolve, authorize, route, wait, and check freshness.

use std::{sync::Arc, time::Duration};

use informerd_expression::Expression;
use informerd_syntax::selector::{FieldSelector, LabelSelector};

use super::{
    access::require_read,
    decoded::DecodedObject,
    fresh::Barrier,
    indexes::index_by,
    projection::Projection,
    scan::Listing,
    view::View,
    watch::{Options, Watch},
};
use crate::{
    auth::Caller,
    model::{Deadline, Error, Freshness, Inputs, Key, Reason, Scope},
    quota::Account,
    registry::{CacheRequest, Registry, ResolvedName},
};

const MAX_VALUES: usize = 10_000;
/// The index whose values are keys. No index of the config file can have this name.
const KEY_INDEX: &str = "object:key";

/// What all kinds of read have in common.
#[derive(Clone)]
pub struct Query {
    /// The resource's name, spelled as for kubectl.
    pub resource: String,
    /// Empty means all.
    pub namespace: String,
    pub labels: LabelSelector,
    pub fields: FieldSelector,
    pub filter: Option<Expression>,
    pub projection: Projection,
    /// A cache that holds only a part of what is asked for will do.
    pub cached_scope: bool,
    /// A cache that is started for this request holds only what its selectors match.
    pub cache_selected: bool,
    /// A write that the answer must reflect.
    pub barrier: Option<Barrier>,
    /// The answer must reflect every write that the apiserver has made.
    pub consistent: bool,
    pub max_staleness: Option<Duration>,
}

impl Query {
    /// The query for going on with a watch or with pages. Conditions on freshness are on the start alone.
    pub(super) fn continued(self) -> Self {
        Self { barrier: None, consistent: false, max_staleness: None, ..self }
    }
}

/// The answer to a get.
pub struct Found {
    pub object: DecodedObject,
    pub freshness: Freshness,
    /// The cache leaves fields out of its objects.
    pub partial: bool,
}

/// What a read does, which decides the permission that it takes.
#[derive(Clone, Copy)]
pub(super) enum Verb<'a> {
    Get(&'a str),
    List,
    Lookup,
    Watch,
}

/// Answers the reads of one call.
#[derive(Clone)]
pub struct Reader {
    pub registry: Arc<Registry>,
    /// `None` outside shared mode, where every read is allowed.
    pub caller: Option<Caller>,
    pub deadline: Deadline,
}

impl Reader {
    pub fn account(&self) -> Option<&Arc<Account>> {
        self.caller.as_ref().map(|caller| &caller.account)
    }

    pub async fn get(&self, query: &Query, name: &str) -> Result<Found, Error> {
        if name.is_empty() || name.contains('/') {
            let message = "`name` must be an object's name, without its namespace or a slash";
            return Err(Reason::InvalidRequest.because(message));
        }
        let view = self.open(query, Verb::Get(name), &Inputs::default()).await?;
        let (object, freshness) = view.get(name)?;
        Ok(Found { object, freshness, partial: view.cache.scope.is_partial() })
    }

    pub async fn list(&self, query: &Query, limit: Option<usize>) -> Result<Listing, Error> {
        self.open_to_list(query, &Inputs::default()).await?.list_within_share(limit)
    }

    pub(super) async fn open_to_list(&self, query: &Query, inputs: &Inputs) -> Result<View, Error> {
        let view = self.open(query, Verb::List, inputs).await?;
        view.index_selectors(&self.registry, self.deadline).await;
        Ok(view)
    }

    /// Lists the objects that have any of `values` in the index of this name.
    pub async fn lookup(
        &self,
        query: &Query,
        index: &str,
        values: &[String],
        limit: Option<usize>,
    ) -> Result<Listing, Error> {
        if !(1..=MAX_VALUES).contains(&values.len()) {
            let message = format!("`values` must have 1 to {MAX_VALUES} values to look up");
            return Err(Reason::InvalidRequest.because(message));
        }
        if index == KEY_INDEX {
            let view = self.open(query, Verb::Lookup, &Inputs::default()).await?;
            return view.lookup_keys(values, limit)?.within_share(self.account());
        }
        let name = self.registry.resolve(&query.resource, self.deadline).await?;
        let by = index_by(&self.registry, &name.resource, index)?;
        let view = self.open(query, Verb::Lookup, &by.as_ref().into()).await?;
        let index = match by {
            Some(by) => Some(view.index(&self.registry, &by, self.deadline).await?),
            None => None,
        };
        // An index spans the cache, so its failures may name objects that a narrower caller may not see.
        let sees_all = self.caller.is_none() || query.namespace.is_empty();
        if let (Some(errors), Some(index), true) = (&view.filter.errors, &index, sees_all) {
            errors.adopt(index.expression_errors.report());
        }
        view.lookup(index.as_deref(), values, limit).await?.within_share(self.account())
    }

    pub(super) async fn watch(&self, query: &Query, options: Options) -> Result<Watch, Error> {
        let mut inputs = options.inputs.clone();
        inputs.add(&options.changed);
        let view = self.open(query, Verb::Watch, &inputs).await?;
        view.index_selectors(&self.registry, self.deadline).await;
        if let Some(token) = options.token {
            view.reach_token(token, &options.changed, self.deadline.shortened()).await;
        }
        Ok(Watch::new(view, options))
    }

    /// A view that is as fresh as was asked, of a cache that keeps `inputs`. The caller is
    /// authorized before any cache starts.
    pub(super) async fn open(
        &self,
        query: &Query,
        verb: Verb<'_>,
        inputs: &Inputs,
    ) -> Result<View, Error> {
        let attempt = || self.try_open(query, verb, inputs);
        self.registry.discovery.retry_if_outdated(&[&query.resource], self.deadline, attempt).await
    }

    async fn try_open(
        &self,
        query: &Query,
        verb: Verb<'_>,
        inputs: &Inputs,
    ) -> Result<View, Error> {
        let ResolvedName { resource, versioned } =
            self.registry.resolve(&query.resource, self.deadline).await?;
        if matches!(verb, Verb::Get(_)) && resource.namespaced && query.namespace.is_empty() {
            let message = format!("{resource} is namespaced: give `namespace`");
            return Err(Reason::InvalidRequest.because(message));
        }
        let mut request = CacheRequest {
            resource,
            versioned,
            namespace: query.namespace.clone(),
            labels: query.labels.clone(),
            fields: query.fields.clone(),
            bodies: query.projection.needs_bodies(),
            filter: query.filter.clone(),
            inputs: inputs.clone(),
            shown: match &query.projection {
                Projection::Fields(paths, _) => paths.clone(),
                Projection::Whole | Projection::Keys => Vec::new(),
            },
            cached_scope: query.cached_scope,
            cache_selected: query.cache_selected,
            account: self.account().cloned(),
            ..CacheRequest::default()
        };
        request.inputs.add(query.filter.as_ref());
        self.authorize(query, verb, &mut request).await?;
        let mut view = View::open(&self.registry, &request, self.deadline).await?;
        if let Some(mut barrier) = query.barrier.clone() {
            if let Verb::Get(name) = verb {
                barrier = barrier.at(Key::new(&query.namespace, name));
            }
            view.catch_up(barrier, self.deadline).await?;
        }
        if query.consistent {
            view.make_consistent(self.deadline).await?;
        }
        if let Some(most) = query.max_staleness {
            view.check_staleness(most)?;
        }
        Ok(view)
    }

    async fn authorize(
        &self,
        query: &Query,
        verb: Verb<'_>,
        request: &mut CacheRequest,
    ) -> Result<(), Error> {
        let Some(caller) = &self.caller else { return Ok(()) };
        // The apiserver lets a permission for one name cover a list or a watch of that name. That
        // does not extend to a wait for a UID, which could be any object's.
        let fields = request.field_filter(&Scope::default())?;
        let about_others = query.barrier.as_ref().is_some_and(Barrier::awaits_uid);
        let selected = fields.name().filter(|_| !about_others).unwrap_or_default();
        let (verb, name) = match verb {
            Verb::Get(name) => ("get", name),
            Verb::List => ("list", selected),
            Verb::Lookup => ("list", ""),
            Verb::Watch => ("watch", selected),
        };
        require_read(caller, &self.registry, request, &[verb], name).await
    }
}
