//! Maps the events of one source to keys.
//!
//! A watch that falls off the change log is not told which objects were deleted. The queue then
//! enqueues every primary, but that leaves out the keys whose primary does not exist. So the mapper
//! counts how many of the source's objects name each key, and those keys are enqueued too. The
//! counts take memory for each key, not for each object.

use std::{
    collections::{BTreeSet, HashMap, hash_map},
    mem::take,
};

use informerd_syntax::{json::Value, path::Path};
use parking_lot::Mutex;
use tokio::task::coop::consume_budget;

use super::definition::{Mapping, Source, key};
use crate::{
    model::{Handle, Key, Resource, block_in_place_if_large},
    read::{DecodedObject, Event, Options, View, Watch, differs, indexed},
    store::{Index, MAX_VALUE_BYTES},
};

const MAX_KEYS_OF_ONE_OBJECT: usize = 10_000;

pub struct SourceMapper {
    source: Source,
    pub view: View,
    /// The primary's index that the mapping looks in.
    index: Option<Handle<Index>>,
    /// How many of the source's objects name each key.
    named: Mutex<HashMap<Key, usize>>,
}

impl SourceMapper {
    pub fn new(source: Source, view: View, index: Option<Handle<Index>>) -> Self {
        Self { source, view, index, named: Mutex::default() }
    }

    /// The keys that this source's objects name now.
    pub fn named_keys(&self) -> Vec<Key> {
        self.named.lock().keys().cloned().collect()
    }

    /// Starts the watch whose events are to be given to [`Self::add_keys`].
    pub fn watch(&self) -> Watch {
        // The watch does not apply `changed`: an update that it hides can still change which keys
        // an object names. Only mappings that count those keys need the first snapshot.
        let counts_keys = matches!(self.source.mapping, Mapping::Owner | Mapping::Path { .. });
        Watch::new(self.view.clone(), Options { skip_initial: !counts_keys, ..Options::default() })
    }

    /// Forgets the counts, because a new snapshot follows, and returns the keys that they had.
    pub fn reset(&self) -> Vec<Key> {
        take(&mut *self.named.lock()).into_keys().collect()
    }

    /// Adds to `keys` the keys that `event` should enqueue. An object of a snapshot is counted but
    /// adds no key, since the queue enqueues every known key at the end of a snapshot.
    pub async fn add_keys(
        &self,
        primary: &View,
        event: &Event,
        in_snapshot: bool,
        keys: &mut Vec<Key>,
    ) {
        match event {
            Event::Reset | Event::Synced => {}
            Event::Added(new) | Event::Resync(new) => {
                self.map(primary, None, Some(new), !in_snapshot, keys).await;
            }
            Event::Modified { old, new } => {
                let enqueue = differs(&self.source.changed, old, new);
                self.map(primary, Some(old), Some(new), enqueue, keys).await;
            }
            Event::Deleted { old, last, .. } => {
                // The final state can name a key that no stored version did.
                self.map(primary, Some(old), Some(last), true, keys).await;
                self.map(primary, Some(last), None, false, keys).await;
            }
        }
    }

    /// Updates the counts, as `new` has replaced `old`. With `enqueue`, also adds the keys of both.
    async fn map(
        &self,
        primary: &View,
        old: Option<&DecodedObject>,
        new: Option<&DecodedObject>,
        enqueue: bool,
        keys: &mut Vec<Key>,
    ) {
        let resource = &primary.cache.resource;
        let mut count = |names: &dyn Fn(&DecodedObject) -> Vec<Key>| {
            let names = |object: &DecodedObject| {
                block_in_place_if_large(object.json_len(), || names(object))
            };
            let old = old.map(names).unwrap_or_default();
            let new = new.map(names).unwrap_or_default();
            self.recount(&old, &new);
            if enqueue {
                keys.extend(old.into_iter().chain(new));
            }
        };
        match &self.source.mapping {
            Mapping::Owner => count(&|object| owner(object, resource).into_iter().collect()),
            Mapping::Path { name, namespace } => {
                count(&|object| at_paths(object, name, namespace.as_ref(), resource));
            }
            _ if !enqueue => {}
            Mapping::Itself => keys.extend(new.or(old).map(|object| object.key().clone())),
            Mapping::Fixed(key) => keys.push(key.clone()),
            Mapping::Index { value, all_namespaces, .. } => {
                let values = old.into_iter().chain(new).flat_map(|object| scalars(value, object));
                let own_namespace = new.or(old).map_or("", |object| object.key().namespace());
                let anywhere = *all_namespaces || own_namespace.is_empty() || !resource.namespaced;
                let namespace = if anywhere { &primary.filter.namespace } else { own_namespace };
                self.look_up(primary, namespace, values.collect(), keys).await;
            }
        }
    }

    fn recount(&self, old: &[Key], new: &[Key]) {
        let mut named = self.named.lock();
        for key in new {
            *named.entry(key.clone()).or_default() += 1;
        }
        for key in old {
            if let hash_map::Entry::Occupied(mut count) = named.entry(key.clone()) {
                *count.get_mut() -= 1;
                if *count.get() == 0 {
                    count.remove();
                }
            }
        }
    }

    /// Adds the keys of the matching primaries that the index has under any of `values`.
    async fn look_up(
        &self,
        primary: &View,
        namespace: &str,
        values: BTreeSet<String>,
        keys: &mut Vec<Key>,
    ) {
        // No index holds a longer value, and one would fail the whole lookup.
        let values = values.iter().filter(|value| value.len() <= MAX_VALUE_BYTES);
        let values: Vec<_> = values.map(String::as_str).collect();
        let found = indexed(&primary.cache.store.read(), self.index.as_deref(), &values, namespace);
        for object in found.into_iter().map(DecodedObject::new) {
            keys.extend(primary.filter.matches(&object).then(|| object.key().clone()));
            consume_budget().await;
        }
    }
}

fn scalars(path: &Path, object: &DecodedObject) -> Vec<String> {
    path.select(object.text()).into_iter().filter_map(Value::scalar).map(String::from).collect()
}

/// The namespace of a primary that `object` refers to by name alone.
fn default_namespace<'a>(object: &'a DecodedObject, primary: &Resource) -> &'a str {
    if primary.namespaced { object.key().namespace() } else { "" }
}

/// The key of the controlling owner, if it has the primary's group and kind, in any version.
fn owner(object: &DecodedObject, primary: &Resource) -> Option<Key> {
    let references = Value::new(object.text()).get("metadata")?.get("ownerReferences")?;
    let controls =
        |reference: &Value| reference.get("controller").is_some_and(|c| c.text() == "true");
    let controller = references.items().find(controls)?;
    let field = |name| controller.get(name)?.scalar();
    let api_version = field("apiVersion")?;
    let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
    if group != primary.group || field("kind")? != primary.kind {
        return None;
    }
    key(default_namespace(object, primary), &field("name")?).ok()
}

/// The keys that `object` has at the paths `name` and `namespace`.
fn at_paths(
    object: &DecodedObject,
    name: &Path,
    namespace: Option<&Path>,
    primary: &Resource,
) -> Vec<Key> {
    let namespaces = namespace.map(|path| scalars(path, object)).unwrap_or_default();
    let mut keys = pair(&scalars(name, object), &namespaces, default_namespace(object, primary));
    keys.retain(|key| key.namespace().is_empty() != primary.namespaced);
    keys
}

/// Pairs each name with its namespace. If the two lists differ in length, some references have no
/// namespace, and it is not known which. Each name is then paired with every namespace.
fn pair(names: &[String], namespaces: &[String], default: &str) -> Vec<Key> {
    let namespaces = namespaces.iter().map(|name| if name.is_empty() { default } else { name });
    let pairs: Vec<_> = if names.len() == namespaces.len() {
        namespaces.zip(names).take(MAX_KEYS_OF_ONE_OBJECT).collect()
    } else {
        let all: BTreeSet<_> = namespaces.chain([default]).collect();
        let each = all.into_iter().flat_map(|space| names.iter().map(move |name| (space, name)));
        each.take(MAX_KEYS_OF_ONE_OBJECT).collect()
    };
    pairs.into_iter().filter_map(|(namespace, name)| key(namespace, name).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_pair_with_namespaces_and_no_possible_key_is_left_out() {
        let words = |text: &str| text.split_terminator(',').map(String::from).collect::<Vec<_>>();
        for (names, namespaces, expected) in [
            ("a,b", "", "own/a,own/b"),
            ("a,b", "x,y", "x/a,y/b"),
            ("a,b", ",y", "own/a,y/b"),
            ("a,b", "x", "own/a,own/b,x/a,x/b"),
            ("a/b,,c", "", "own/c"),
            ("", "x", ""),
        ] {
            let keys = pair(&words(names), &words(namespaces), "own");
            assert_eq!(keys.iter().map(Key::to_string).collect::<Vec<_>>(), words(expected));
        }
    }
}
