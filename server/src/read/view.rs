//! Get, list, index lookup and watch over a cache, through one filter and one projection.
//!
//! An answer comes only from a synced cache. It is NOT_FOUND only if that cache would hold
//! the object, and a subset only if the request said that one would do.

mod event;
mod filter;
mod fresh;
mod scan;
mod shown;
mod token;
mod watch;

use std::sync::Arc;

pub use event::Event;
pub use filter::{Filter, differs};
pub use fresh::Barrier;
pub use scan::{Listing, Page};
pub use shown::{Projection, Shown};
pub use token::Token;
use tokio::time::timeout_at;
pub use watch::{Batch, Options, Watch};

use crate::{
    cache::{Cause, Contents, Index, IndexBy, MAX_VALUE_BYTES, State, Trouble},
    error::{Error, Reason},
    object::{Key, Object},
    path::Path,
    patience::Patience,
    registry::{Entry, Need, Registry},
    selector::LabelSelector,
    upstream::Resource,
};

/// A synced cache as one request sees it. It keeps the cache running.
#[derive(Clone)]
pub struct View {
    pub entry: Arc<Entry>,
    pub filter: Arc<Filter>,
    cached_scope: bool,
    /// The cache's selectors leave out nothing that the request's match.
    within_selectors: bool,
}

/// Parses the name of an index. `None` is `namespace`, which the store's order provides.
pub fn index_by(
    registry: &Registry,
    resource: &Resource,
    name: &str,
) -> Result<Option<IndexBy>, Error> {
    if let Some(key) = name.strip_prefix("label:") {
        // As a selector, a key asks whether the label exists.
        if LabelSelector::parse(key)?.to_string() != key
            || key.is_empty()
            || key.contains(['=', '!', ',', ' ', '<', '>'])
        {
            return Err(
                Reason::UnknownIndex.because("`label:` must be followed by one label's key")
            );
        }
        return Ok(Some(IndexBy::Label(key.to_owned())));
    }
    match name {
        "namespace" => Ok(None),
        "owner" => Ok(Some(IndexBy::owner())),
        path if path.contains(['.', '[', '{']) => Ok(Some(IndexBy::Path(Path::parse(path)?))),
        name => {
            let mut named = registry.named_indexes(resource);
            named.remove(name).map(Some).ok_or_else(|| {
                let names: String = named.keys().map(|name| format!("{name}, ")).collect();
                Reason::UnknownIndex.because(format!(
                    "{resource} has no index {name:?}: use {names}namespace, owner, label:KEY or a \
                     path such as .spec.nodeName"
                ))
            })
        }
    }
}

impl View {
    /// Finds or starts the cache for `need`, and waits until it can answer.
    pub async fn open(registry: &Registry, need: &Need, patience: Patience) -> Result<Self, Error> {
        // The route is found anew each time, since it depends on how the caches are doing.
        let entry = loop {
            let entry = registry.open(need)?;
            let mut changed = entry.cache.subscribe();
            let Some((trouble, is_final)) = obstacle(&entry.cache.read(), &need.namespace) else {
                break entry;
            };
            if is_final && Arc::ptr_eq(&entry, &registry.open(need)?)
                || !is_final
                    && timeout_at(patience.for_sync(trouble.cause), changed.changed())
                        .await
                        .is_err()
            {
                let state = entry.cache.read().state(&need.namespace);
                return Err(Error::from(&trouble).with_state(state));
            }
        };
        let fields = need.field_filter(&entry.scope)?;
        for field in fields.unverified() {
            let namespace = (entry.cache.read().feeds(&need.namespace))
                .find(|(_, feed)| feed.is_synced())
                .map_or_else(|| need.namespace.clone(), |(name, _)| name.to_owned());
            registry.check_field(&entry, &namespace, field, patience).await?;
        }
        let filter =
            Filter { namespace: need.namespace.clone(), labels: need.labels.clone(), fields };
        let view = Self {
            filter: filter.into(),
            cached_scope: need.cached_scope,
            within_selectors: need.is_within_selectors(&entry.scope),
            entry,
        };
        view.read(|_| ())?;
        Ok(view)
    }

    /// Reads one moment of the cache, unless the namespace has left it meanwhile.
    fn read<T>(&self, read: impl FnOnce(&Contents) -> T) -> Result<(T, State), Error> {
        let contents = self.entry.cache.read();
        let state = contents.state(&self.filter.namespace);
        if !state.missing.is_empty() && !self.cached_scope {
            return Err(self.unknown(
                "is not held by the cache now",
                &self.filter.namespace,
                state,
            ));
        }
        Ok((read(&contents), state))
    }

    fn unknown(&self, why: &str, what: &str, state: State) -> Error {
        Reason::OutOfScope
            .because(format!("{} {what:?} {why}", self.entry.resource))
            .with_state(state)
    }

    /// The object of this name in the view's namespace.
    pub fn get(&self, name: &str) -> Result<(Shown, State), Error> {
        let key = Key::new(&self.filter.namespace, name);
        // A slash would reach into a namespace from a view of none.
        let (object, state) =
            self.read(|contents| contents.get(&key).filter(|_| key.name() == name).cloned())?;
        let why = match object.map(Shown::new) {
            Some(object) if self.filter.matches(&object) => return Ok((object, state)),
            Some(_) => "does not match the selectors",
            None if self.within_selectors && state.missing.is_empty() => "not found",
            None => {
                let why = "may exist outside the cache's scope: ask the apiserver";
                return Err(self.unknown(why, &key.to_string(), state));
            }
        };
        let message = format!("{} \"{key}\" {why}", self.entry.resource);
        Err(Reason::ObjectNotFound.because(message).with_state(state))
    }

    /// A snapshot of the matching objects.
    pub fn list(&self, limit: Option<usize>) -> Result<Listing, Error> {
        let (objects, state) = self.read(|contents| self.filter.candidates(contents, limit))?;
        Ok(Listing::new(objects, self.filter.clone(), limit, state))
    }

    /// An index of the cache, built. It is kept while the handle is.
    pub async fn index(
        &self,
        by: &IndexBy,
        most: usize,
        patience: Patience,
    ) -> Result<Arc<Index>, Error> {
        let Entry { cache, resource, .. } = &*self.entry;
        let index = cache.index(by, most + self.entry.named_indexes().len()).ok_or_else(|| {
            Reason::TooManyIndexes.because(format!(
                "the cache of {resource} has {most} indexes, which is the limit: wait for one to go \
                 idle, or raise limits.maxIndexes"
            ))
        })?;
        match timeout_at(patience.for_sync(Cause::Syncing), index.built()).await {
            Ok(()) => Ok(index),
            Err(_) => {
                Err(Reason::NotSynced.because(format!("the index {by} is being built: call again")))
            }
        }
    }

    /// A snapshot of the matching objects with any of `values` in an index, or if there is
    /// none, in any of those namespaces.
    pub fn lookup(
        &self,
        index: Option<&Index>,
        values: &[String],
        limit: Option<usize>,
    ) -> Result<Listing, Error> {
        if values.iter().any(|value| value.len() > MAX_VALUE_BYTES) {
            let message = format!("a value in an index has at most {MAX_VALUE_BYTES} bytes");
            return Err(Reason::TooLarge.because(message));
        }
        let mut values: Vec<_> = values.iter().map(String::as_str).collect();
        values.sort_unstable();
        values.dedup();
        let namespace = &*self.filter.namespace;
        let (objects, state) =
            self.read(|contents| indexed(contents, index, &values, namespace))?;
        Ok(Listing::new(objects, self.filter.clone(), limit, state))
    }
}

/// The objects of `namespace` with any of `values`, unfiltered. No index means `namespace`.
pub fn indexed(
    contents: &Contents,
    index: Option<&Index>,
    values: &[&str],
    namespace: &str,
) -> Vec<Arc<Object>> {
    match index {
        Some(index) => contents.lookup(&index.by, values, namespace).unwrap_or_default(),
        None => in_namespaces(contents, values, namespace),
    }
}

fn in_namespaces(contents: &Contents, names: &[&str], only: &str) -> Vec<Arc<Object>> {
    (names.iter().filter(|name| only.is_empty() || only == **name))
        .flat_map(|name| contents.objects(name).take_while(|o| o.key().namespace() == *name))
        .cloned()
        .collect()
}

/// What keeps the cache from answering for `namespace`, and whether waiting is of no use.
///
/// Of several namespaces, one that fails is left out and named in the state; one that is
/// listing is waited for.
fn obstacle(contents: &Contents, namespace: &str) -> Option<(Trouble, bool)> {
    let feeds = || contents.feeds(namespace).map(|(_, feed)| feed);
    let membership = contents.membership().filter(|feed| !feed.is_synced());
    let mut unusable = (feeds().chain(membership))
        .filter_map(|feed| feed.trouble.as_ref().filter(|t| t.is_refusal() || !feed.is_synced()));
    let any_usable = || {
        feeds()
            .any(|feed| feed.is_synced() && !feed.trouble.as_ref().is_some_and(Trouble::is_refusal))
    };
    let listing = |trouble: &&Trouble| matches!(trouble.cause, Cause::Syncing | Cause::Throttled);
    let trouble = if membership.is_none() && any_usable() {
        unusable.find(listing)
    } else {
        unusable.min_by_key(|trouble| trouble.cause)
    };
    trouble.map(|trouble| (trouble.clone(), trouble.is_refusal()))
}
