//! Chooses the short watch that shows a cache to have missed nothing.
//!
//! A watch with the cache's own scope will usually do. But the apiserver sends it no bookmark at the
//! version of a change that it has replayed, even one that the scope hides. So if that change is the
//! last in all of etcd, the watch stays silent. In a cluster as quiet as that, the watch is made
//! wider than the cache, so that it sees the change itself.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use http::StatusCode;
use informerd_syntax::{
    json::Value,
    meta::ParsedMeta,
    selector::{FieldFilter, LabelSelector},
    version::ResourceVersion,
};

use crate::{
    model::{Key, Resource, Scope},
    store::Store,
    upstream::{Bookmark, Target, Upstream},
};

/// A cache is at most a minute behind. The cluster is quiet if that is no more revisions than this,
/// or if there has been none since the last prompt. A wider watch then has little to replay.
const QUIET_REVISIONS: u64 = 256;

pub struct Witness {
    /// The watches to choose from, the widest first. The last has the cache's own scope.
    watches: Vec<ShortWatch>,
    /// How many of them the apiserver has forbidden.
    forbidden: AtomicUsize,
    /// etcd's revision at the last prompt.
    last_current: AtomicU64,
    labels: LabelSelector,
    /// The cache's field selector, if the wider watches go without it.
    fields: FieldFilter,
}

struct ShortWatch {
    target: Target,
    in_all_namespaces: bool,
}

impl Witness {
    pub fn new(resource: &Resource, scope: &Scope) -> Self {
        let watch = |labels: String, fields: String, metadata_only, in_all_namespaces| ShortWatch {
            target: Target {
                resource: resource.clone(),
                label_selector: labels,
                field_selector: fields,
                metadata_only,
                ..Target::default()
            },
            in_all_namespaces,
        };
        // To apply a field selector here takes bodies, which a cache of metadata must never download.
        let fields = scope.fields.bind(&resource.group, &resource.plural, resource.namespaced);
        let fields = fields.ok().filter(|_| !scope.metadata_only);
        let kept_fields = if fields.is_some() { String::new() } else { scope.fields.to_string() };
        let fields = fields.unwrap_or_default();
        let metadata_only = fields.paths().next().is_none();
        let wider =
            |everywhere| watch(String::new(), kept_fields.clone(), metadata_only, everywhere);
        // Not even the metadata of a Secret outside the scope is read.
        let mut watches =
            if resource.is_secrets() { Vec::new() } else { vec![wider(true), wider(false)] };
        watches.push(watch(scope.labels.to_string(), scope.fields.to_string(), true, false));
        Self {
            watches,
            forbidden: 0.into(),
            last_current: 0.into(),
            labels: scope.labels.clone(),
            fields,
        }
    }

    /// A bookmark for the reflector of `watched`, which is at `from` while etcd is at `current`.
    pub async fn bookmark(
        &self,
        upstream: &Upstream,
        store: &Store,
        watched: &str,
        [from, until, current]: [u64; 3],
    ) -> Option<Bookmark> {
        let own = self.watches.len() - 1;
        let stands_still = self.last_current.swap(current, Relaxed) == current;
        let is_quiet = stands_still || current.saturating_sub(from) <= QUIET_REVISIONS;
        let first = if is_quiet { self.forbidden.load(Relaxed) } else { own };
        let [from, until] = [from, until].map(ResourceVersion::from);
        for (place, watch) in self.watches.iter().enumerate().skip(first) {
            let namespace = if watch.in_all_namespaces { "" } else { watched };
            // Whether each object that the watch has shown is within the scope since then.
            let mut within = HashMap::new();
            let concerns = |object: &ParsedMeta<'_>, deleted: bool| {
                let key = Key::new(&object.metadata.namespace, &object.metadata.name);
                if place == own || !key.is_in(watched) {
                    return place == own;
                }
                let is_within = !deleted && self.matches(object);
                let is_stored = store.read().get(&key).is_some();
                let was_within = within.insert(key, is_within).unwrap_or(is_stored);
                is_within || was_within
            };
            match watch.target.next_bookmark(upstream, namespace, &from, &until, concerns).await {
                Err(error) if place < own && error.code() == Some(StatusCode::FORBIDDEN) => {
                    self.forbidden.fetch_max(place + 1, Relaxed);
                }
                result => return result.ok(),
            }
        }
        None
    }

    fn matches(&self, object: &ParsedMeta<'_>) -> bool {
        let metadata = &object.metadata;
        let labels = Value::new(metadata.labels.map_or("{}", |labels| labels.get()));
        // No legal label needs an escape.
        self.labels.matches(|key| Some(labels.get(key)?.text().trim_matches('"')))
            && self.fields.matches(&metadata.namespace, &metadata.name, || &object.text)
    }
}
