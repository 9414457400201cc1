//! The keys that one object maps to.

use std::{collections::BTreeSet, sync::Arc};

use informerd_expression::Failure;
use informerd_syntax::{json::Value, path::Path, selector::LabelSelector};

use super::definition::{Mapping, SelectorIn, key};
use crate::{
    model::{Extractor, Key, Pace, Resource, block_in_place_if_large},
    read::{DecodedObject, Filter, Lookup, View},
    store::{Index, Object, selector_lookup},
};

const MAX_KEYS_OF_ONE_OBJECT: usize = 10_000;

impl Mapping {
    /// Whether an object's own fields name its keys, whose primaries therefore need not exist.
    pub(super) fn names_keys(&self) -> bool {
        matches!(self, Self::Owner | Self::Path { .. })
    }

    /// The keys that `object` names in its own fields.
    pub(super) fn named_by(
        &self,
        object: &DecodedObject,
        primary: &Resource,
    ) -> Result<Vec<Key>, Failure> {
        block_in_place_if_large(object.json_len(), || match self {
            Self::Owner => Ok(owner(object, primary).into_iter().collect()),
            Self::Path { name, namespace } => at_paths(object, name, namespace.as_ref(), primary),
            _ => Ok(Vec::new()),
        })
    }

    /// The keys of the matching primaries that are tied to any of `versions` of one object, by an
    /// index or by a selector. `index` is the primary's index for this mapping. A failure on the last
    /// version is counted in `source`.
    pub(super) async fn look_up(
        &self,
        source: &Filter,
        primary: &View,
        index: Option<&Index>,
        versions: &[&DecodedObject],
    ) -> Vec<Key> {
        let (Self::Index { all_namespaces, .. } | Self::Selector { all_namespaces, .. }) = self
        else {
            return Vec::new();
        };
        let own = versions.first().map_or("", |object| object.key().namespace());
        let anywhere = *all_namespaces || own.is_empty() || !primary.cache.resource.namespaced;
        let namespace = if anywhere { &primary.filter.namespace } else { own };
        let store = &primary.cache.store;
        let under = |values: Vec<String>| async move {
            let lookup = Lookup::new(index, values.iter().map(String::as_str));
            let found = lookup.find(&store.read(), namespace, usize::MAX);
            lookup.complete(found).await
        };
        match self {
            Self::Index { value, .. } => {
                let Some((new, old)) = versions.split_last() else { return Vec::new() };
                let of_old = old.iter().filter_map(|old| value.values(old.text()).ok());
                let values = of_old.chain(source.recorded(new, value.values(new.text()))).flatten();
                keys_of(primary, under(values.collect()).await, |_| true).await
            }
            Self::Selector { path, side: SelectorIn::Primary, .. } => {
                let values = versions.iter().flat_map(|object| selector_lookup(object));
                let selects_it = |holder: &DecodedObject| {
                    let selectors = selectors(path, holder);
                    versions.iter().any(|object| any_selects(&selectors, object))
                };
                keys_of(primary, under(values.collect()).await, selects_it).await
            }
            Self::Selector { path, side: SelectorIn::Source, .. } => {
                let mut selectors: Vec<_> =
                    versions.iter().flat_map(|object| selectors(path, object)).collect();
                selectors.dedup();
                let most = if selectors.is_empty() { 0 } else { usize::MAX };
                let all = store.read().objects(namespace).take(most).cloned().collect();
                keys_of(primary, all, |object| any_selects(&selectors, object)).await
            }
            _ => Vec::new(),
        }
    }
}

/// The keys of the `candidates` that pass `test` and the primary's own filter.
async fn keys_of(
    primary: &View,
    candidates: Vec<Arc<Object>>,
    test: impl Fn(&DecodedObject) -> bool,
) -> Vec<Key> {
    let mut keys = Vec::new();
    let mut pace = Pace::default();
    for object in candidates.into_iter().map(DecodedObject::new) {
        if test(&object) && primary.filter.matches(&object) {
            keys.push(object.key().clone());
        }
        pace.keep().await;
    }
    keys
}

fn selectors(path: &Path, object: &DecodedObject) -> Vec<LabelSelector> {
    path.select(object.text()).into_iter().filter_map(LabelSelector::from_json).collect()
}

fn any_selects(selectors: &[LabelSelector], object: &Object) -> bool {
    selectors.iter().any(|selector| selector.matches(|key| object.label(key)))
}

/// The namespace of a primary that `object` refers to by name alone.
fn default_namespace<'a>(object: &'a DecodedObject, primary: &Resource) -> &'a str {
    if primary.namespaced { object.key().namespace() } else { "" }
}

/// The object's references to owners that have the primary's group and kind, in any version.
pub(super) fn references<'a>(
    object: &'a DecodedObject,
    primary: &'a Resource,
) -> impl Iterator<Item = Value<'a>> {
    let metadata = Value::new(object.text()).get("metadata");
    let all = metadata.and_then(|metadata| metadata.get("ownerReferences"));
    all.into_iter().flat_map(Value::items).filter(|reference| {
        let field = |name| reference.get(name).and_then(Value::scalar).unwrap_or_default();
        let api_version = field("apiVersion");
        let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
        group == primary.group && field("kind") == primary.kind
    })
}

/// The key of the controlling owner, if that is a primary.
fn owner(object: &DecodedObject, primary: &Resource) -> Option<Key> {
    let controls =
        |reference: &Value| reference.get("controller").is_some_and(|c| c.text() == "true");
    let name = references(object, primary).find(controls)?.get("name")?.scalar()?;
    key(default_namespace(object, primary), &name).ok()
}

/// The keys that `object` has as `name` and `namespace`.
fn at_paths(
    object: &DecodedObject,
    name: &Extractor,
    namespace: Option<&Extractor>,
    primary: &Resource,
) -> Result<Vec<Key>, Failure> {
    let namespaces = namespace.map(|it| it.values(object.text())).transpose()?.unwrap_or_default();
    let mut keys =
        pair(&name.values(object.text())?, &namespaces, default_namespace(object, primary));
    keys.retain(|key| key.namespace().is_empty() != primary.namespaced);
    Ok(keys)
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
