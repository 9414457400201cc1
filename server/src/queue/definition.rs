//! The definition of a queue, and the checks that refuse one which could never work.
//!
//! The *primary* is the resource that a controller reconciles, and a key names one of its objects.
//! A *source* is a set of objects whose changes become keys. The primary is itself a source.

use std::{collections::BTreeSet, iter, sync::Arc, time::Duration};

use informerd_syntax::path::Path;

use super::retry::Backoff;
use crate::{
    auth::ResourceAttributes,
    model::{Error, Extractor, IndexBy, Key, Reason, Resource},
    quota::Account,
    read::Changed,
    registry::CacheRequest,
};

const MAX_KEY_BYTES: usize = 1024;
const CLUSTER_SCOPED: &str = "is cluster-scoped: leave `namespace` empty";

/// Each identity has its own queue names. The identity is empty without authentication.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueId {
    pub identity: String,
    pub name: String,
}

#[derive(Clone, Debug)]
pub struct Definition {
    pub primary: Source,
    pub owns: Vec<Source>,
    pub watches: Vec<Source>,
    pub resync_period: Option<Duration>,
    pub lease: Option<Key>,
    pub single_active: bool,
    pub debounce: Option<Duration>,
    pub backoff: Backoff,
    /// The permissions needed to join the queue, to enqueue in it or to see its status. There are
    /// none without authentication.
    pub permissions: Vec<ResourceAttributes>,
}

/// Objects whose changes become keys.
#[derive(Clone, Debug)]
pub struct Source {
    /// The resource's name, as the join spells it.
    pub spelling: String,
    pub optional: bool,
    /// The cluster served the resource at the join. If not, `request` has only a guess of it.
    pub is_resolved: bool,
    pub request: CacheRequest,
    pub changed: Changed,
    pub mapping: Mapping,
}

/// How an object of a source maps to keys.
#[derive(Clone, Debug, PartialEq)]
pub enum Mapping {
    /// To its own key.
    Itself,
    /// To the key of its controlling owner.
    Owner,
    /// To the keys that are written in its fields.
    Path { name: Extractor, namespace: Option<Extractor> },
    /// To the primaries that an index has under the object's `value`. An `index` of `None` stands
    /// for the index `namespace`.
    Index { index: Option<IndexBy>, value: Extractor, all_namespaces: bool },
    /// To the primaries that select the object, or that it selects, by the selector at `path`.
    Selector { path: Path, side: SelectorIn, all_namespaces: bool },
    /// To one key, whatever the object.
    Fixed(Key),
}

/// Which of two objects holds the selector that ties them together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SelectorIn {
    Primary,
    Source,
}

impl Mapping {
    /// The index that the mapping needs on the primary.
    pub fn index(&self) -> Option<IndexBy> {
        match self {
            Self::Index { index, .. } => index.clone(),
            Self::Selector { path, side: SelectorIn::Primary, .. } => {
                Some(IndexBy::Selector(path.clone()))
            }
            _ => None,
        }
    }
}

/// Makes a key of text from a client or from an object's fields. Fails if no object could have it.
pub fn key(namespace: &str, name: &str) -> Result<Key, Error> {
    let illegal = [name, namespace].iter().any(|text| text.contains(['/', '\0']));
    if name.is_empty() || illegal || namespace.len() + name.len() > MAX_KEY_BYTES {
        return Err(Reason::InvalidRequest.because(format!(
            "a key needs a `name`; that and `namespace` may have no slash or NUL, and at most \
             {MAX_KEY_BYTES} bytes together"
        )));
    }
    Ok(Key::new(namespace, name))
}

impl Definition {
    /// Every source, the primary first, each with the name of its field in the join request.
    pub fn sources(&self) -> impl Iterator<Item = (String, &Source)> {
        let owns = self.owns.iter().enumerate().map(|(n, s)| (format!("owns[{n}]"), s));
        let watches = self.watches.iter().enumerate().map(|(n, s)| (format!("watches[{n}]"), s));
        iter::once(("primary".to_owned(), &self.primary)).chain(owns).chain(watches)
    }

    /// The first field in which `other` differs in meaning. Spelling and order do not count.
    pub(super) fn difference(&self, other: &Self) -> Option<&'static str> {
        let within =
            |a: &[Source], b: &[Source]| a.iter().all(|a| b.iter().any(|b| a.means_the_same(b)));
        let alike = |a, b| within(a, b) && within(b, a);
        let fields = [
            ("primary", self.primary.means_the_same(&other.primary)),
            ("owns", alike(&self.owns, &other.owns)),
            ("watches", alike(&self.watches, &other.watches)),
            ("resync_period", self.resync_period == other.resync_period),
            ("lease", self.lease == other.lease),
            ("single_active", self.single_active == other.single_active),
            ("debounce", self.debounce == other.debounce),
            ("backoff", self.backoff == other.backoff),
        ];
        fields.into_iter().find(|(_, same)| !same).map(|(field, _)| field)
    }

    /// For each of this definition's sources, its place in `other`, which means the same but may
    /// list them in another order.
    pub(super) fn places_in(&self, other: &Self) -> Vec<String> {
        let place = |(own, source): (String, &Source)| {
            let same = other.sources().filter(|(_, theirs)| theirs.means_the_same(source));
            same.map(|(place, _)| place).min_by_key(|place| *place != own).unwrap_or(own)
        };
        self.sources().map(place).collect()
    }

    /// Refuses a mapping whose keys could not be the primary's.
    pub(super) fn check(&self) -> Result<(), Error> {
        for (place, source) in self.sources() {
            if self.primary.is_resolved && source.is_resolved {
                self.check_source(source).map_err(|error| error.within(&place))?;
            }
        }
        Ok(())
    }

    pub(super) fn check_source(&self, source: &Source) -> Result<(), Error> {
        let primary = self.primary.resource();
        let lacks_namespace = primary.namespaced && !source.resource().namespaced;
        let problem = match &source.mapping {
            Mapping::Owner if lacks_namespace => {
                "is namespaced, so it cannot own a cluster-scoped object: use `watches`"
            }
            Mapping::Path { namespace: None, .. } if lacks_namespace => {
                "is namespaced, and this source is not: give `by_path` a `namespace`"
            }
            Mapping::Path { namespace: Some(_), .. } if !primary.namespaced => CLUSTER_SCOPED,
            Mapping::Fixed(key) if !primary.namespaced && !key.namespace().is_empty() => {
                CLUSTER_SCOPED
            }
            _ => return Ok(()),
        };
        Err(Reason::InvalidRequest.because(format!("{primary} {problem}")))
    }

    /// Refuses a key that is neither a fixed one nor one that a primary could have.
    pub(super) fn check_key(&self, key: &Key) -> Result<(), Error> {
        let primary = self.primary.resource();
        match (primary.namespaced, key.namespace()) {
            _ if self.fixed_keys().any(|fixed| fixed == key) => Ok(()),
            (true, "") => Err(Reason::InvalidRequest
                .because(format!("{primary} is namespaced: give `namespace`"))),
            (true, _) | (false, "") => Ok(()),
            (false, _) => Err(Reason::ClusterScoped.because(format!("{primary} {CLUSTER_SCOPED}"))),
        }
    }

    /// Whose share the queue counts against. `None` in a sidecar.
    pub fn account(&self) -> Option<&Arc<Account>> {
        self.primary.request.account.as_ref()
    }

    pub fn has_expressions(&self) -> bool {
        self.sources().any(|(_, source)| !self.request(source).inputs.expressions.is_empty())
    }

    pub(super) fn fixed_keys(&self) -> impl Iterator<Item = &Key> {
        self.watches.iter().filter_map(|source| match &source.mapping {
            Mapping::Fixed(key) => Some(key),
            _ => None,
        })
    }

    /// The request for the cache of `source`. It names every path that this queue reads in the
    /// source's objects, so that a cache which drops one of them is not chosen.
    pub(super) fn request(&self, source: &Source) -> CacheRequest {
        let mut request = source.request.clone();
        request.inputs.add(&source.changed);
        request.inputs.add(source.request.filter.as_ref());
        match &source.mapping {
            Mapping::Itself => {
                request.bodies = true;
                for index in self.watches.iter().filter_map(|source| source.mapping.index()) {
                    request.inputs.add(&index);
                }
            }
            Mapping::Owner => request.inputs.add(&Path::of(&["metadata", "ownerReferences"])),
            Mapping::Path { name, namespace } => {
                request.inputs.add(name);
                request.inputs.add(namespace.as_ref());
            }
            Mapping::Index { value, .. } => request.inputs.add(value),
            Mapping::Selector { path, side: SelectorIn::Source, .. } => request.inputs.add(path),
            Mapping::Selector { .. } | Mapping::Fixed(_) => {}
        }
        request
    }
}

impl Source {
    pub fn resource(&self) -> &Resource {
        &self.request.resource
    }

    /// The resource's full name, if it is known.
    pub fn name(&self) -> String {
        if self.is_resolved { self.resource().to_string() } else { self.spelling.clone() }
    }

    fn means_the_same(&self, other: &Self) -> bool {
        fn meaning(source: &Source) -> impl PartialEq {
            let CacheRequest {
                namespace, labels, fields, filter, cached_scope, namespaces, ..
            } = &source.request;
            let changed: BTreeSet<_> = source.changed.paths.iter().collect();
            let scope = (namespace, namespaces, labels, fields, filter, cached_scope);
            (scope, changed, &source.changed.when, source.optional, &source.mapping)
        }
        // Two joins with no version may be resolved on either side of a change of the served one.
        let any_version = !self.request.versioned && !other.request.versioned;
        let same_resource = if self.is_resolved && other.is_resolved {
            self.resource().is_version_of(other.resource())
                && (any_version || self.resource().version == other.resource().version)
        } else {
            self.spelling.eq_ignore_ascii_case(&other.spelling)
        };
        same_resource && meaning(self) == meaning(other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(plural: &str, version: &str, versioned: bool) -> Source {
        let resource =
            Resource { plural: plural.into(), version: version.into(), ..Resource::default() };
        Source {
            spelling: plural.into(),
            optional: false,
            is_resolved: true,
            request: CacheRequest { resource: resource.into(), versioned, ..Default::default() },
            changed: Changed::default(),
            mapping: Mapping::Itself,
        }
    }

    #[test]
    fn sources_differ_in_their_version_only_if_one_of_them_names_it() {
        let old = source("widgets", "v1", false);
        assert!(old.means_the_same(&source("widgets", "v2", false)));
        assert!(old.means_the_same(&source("widgets", "v1", true)));
        assert!(!old.means_the_same(&source("widgets", "v2", true)));
        assert!(!old.means_the_same(&source("gadgets", "v1", false)));
    }
}
