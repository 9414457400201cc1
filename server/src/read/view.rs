//! A synced cache as one request sees it.
//!
//! An answer comes only from a synced cache. It is NOT_FOUND only if that cache would hold
//! the object, and a subset only if the request said that one would do.

use std::sync::Arc;

use informerd_syntax::token::Token;

use super::{
    decoded::DecodedObject,
    filter::Filter,
    resume::list_digest,
    scan::{Listing, Scan},
    wait::wait_for_cache,
};
use crate::{
    model::{Deadline, Error, ExpressionErrors, Freshness, Handle, Key, Reason},
    quota::Account,
    registry::{Cache, CacheRequest, Registry},
    store::{Contents, Object},
};

/// A synced cache as one request sees it. It keeps the cache running.
#[derive(Clone)]
pub struct View {
    pub cache: Handle<Cache>,
    pub filter: Arc<Filter>,
    pub account: Option<Arc<Account>>,
    cached_scope: bool,
    /// The cache's selectors leave out nothing that the request's selectors match.
    within_selectors: bool,
    /// The cache has caught up with the apiserver since the request came.
    pub(super) is_consistent: bool,
}

impl View {
    /// Finds or starts the cache for `request`, and waits until it can answer.
    pub async fn open(
        registry: &Registry,
        request: &CacheRequest,
        deadline: Deadline,
    ) -> Result<Self, Error> {
        let cache = wait_for_cache(registry, request, deadline).await?;
        let fields = request.field_filter(&cache.scope)?;
        for field in fields.unverified() {
            let namespace = (cache.store.read().reflectors(&request.namespace))
                .find(|(_, status)| status.is_synced())
                .map_or_else(|| request.namespace.clone(), |(name, _)| name.to_owned());
            registry.selectable_fields.check(&cache, &namespace, field, deadline).await?;
        }
        let errors = || ExpressionErrors::new(&cache.store.counters.expression_errors);
        let filter = Filter {
            namespace: request.namespace.clone(),
            labels: request.labels.clone(),
            fields,
            expression: request.filter.clone(),
            errors: (!request.inputs.expressions.is_empty()).then(errors),
        };
        let view = Self {
            filter: filter.into(),
            account: request.account.clone(),
            cached_scope: request.cached_scope,
            within_selectors: request.is_within_selectors(&cache.scope),
            is_consistent: false,
            cache,
        };
        view.read(|_| ())?;
        Ok(view)
    }

    /// Reads one moment of the cache, unless the namespace has left it meanwhile.
    pub(super) fn read<T>(
        &self,
        read: impl FnOnce(&Contents) -> T,
    ) -> Result<(T, Freshness), Error> {
        let contents = self.cache.store.read();
        let state = contents.freshness(&self.filter.namespace);
        let state = Freshness {
            consistent: self.is_consistent,
            expressions: self.filter.report(),
            ..state
        };
        if !state.missing.is_empty() && !self.cached_scope {
            return Err(self.unknown(
                "is not held by the cache now",
                &self.filter.namespace,
                state,
            ));
        }
        Ok((read(&contents), state))
    }

    pub(super) fn listing(
        &self,
        candidates: Vec<Arc<Object>>,
        limit: Option<usize>,
        state: Freshness,
    ) -> Listing {
        let partial = self.cache.scope.is_partial();
        Listing::new(Scan::new(candidates), self.filter.clone(), limit, state, partial)
    }

    fn unknown(&self, why: &str, what: &str, state: Freshness) -> Error {
        Reason::OutOfScope
            .because(format!("{} {what:?} {why}", self.cache.resource))
            .with_freshness(state)
    }

    /// The object of this name in the view's namespace.
    pub fn get(&self, name: &str) -> Result<(DecodedObject, Freshness), Error> {
        let key = Key::new(&self.filter.namespace, name);
        // A slash would reach into a namespace from a view of none.
        let (object, state) =
            self.read(|contents| contents.get(&key).filter(|_| key.name() == name).cloned())?;
        let object = object.map(DecodedObject::new);
        let matches = object.as_ref().is_some_and(|object| self.filter.matches(object));
        let state = Freshness { expressions: self.filter.report(), ..state };
        let why = match object {
            Some(object) if matches => return Ok((object, state)),
            Some(_) if state.first_error().is_some() => {
                "does not match, because `filter` fails on it"
            }
            Some(_) if self.filter.expression.is_some() => {
                "does not match the selectors or `filter`"
            }
            Some(_) => "does not match the selectors",
            None if self.within_selectors && state.missing.is_empty() => "not found",
            None => {
                let why = "may exist outside the cache's scope: ask the apiserver";
                return Err(self.unknown(why, &key.to_string(), state));
            }
        };
        let message = format!("{} \"{key}\" {why}", self.cache.resource);
        Err(Reason::ObjectNotFound.because(message).with_freshness(state))
    }

    /// Whether a list has so few objects to look at that the apiserver would answer it cheaply too.
    pub fn is_small(&self) -> bool {
        self.filter.has_few_candidates(&self.cache.store.read())
    }

    /// A snapshot of the matching objects.
    pub fn list(&self, limit: Option<usize>) -> Result<Listing, Error> {
        let store = &self.cache.store;
        let filter = list_digest(store, &self.filter);
        let ((objects, token), state) = self.read(|contents| {
            let version = contents.history(&self.filter.namespace).map(|history| history.version);
            let token = Token { epoch: store.epoch, filter, position: contents.log.end(), version };
            (self.filter.candidates(contents, limit), token)
        })?;
        let mut listing = self.listing(objects, limit, state);
        listing.token = Some(token);
        Ok(listing)
    }

    /// Likewise, within the caller's share of snapshots.
    pub fn list_within_share(&self, limit: Option<usize>) -> Result<Listing, Error> {
        self.list(limit)?.within_share(self.account.as_ref())
    }

    /// A snapshot of the matching objects that have any of these keys.
    pub fn lookup_keys(&self, keys: &[String], limit: Option<usize>) -> Result<Listing, Error> {
        // A key is stored as it is written, so its namespace need not be split off.
        let keys: Vec<_> = keys.iter().map(|key| Key::new("", key)).collect();
        let (objects, state) = self
            .read(|contents| keys.iter().filter_map(|key| contents.get(key)).cloned().collect())?;
        Ok(self.listing(objects, limit, state))
    }
}
