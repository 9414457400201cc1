//! Decides whether the cache's state of a key is one that the apiserver had between two lists.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
};

use anyhow::Result;
use informerd_client::Object;
use serde::Deserialize;

use crate::{exact::Exact, output::key};

#[derive(Default)]
pub struct Snapshot {
    /// The version of the whole list.
    pub version: String,
    pub objects: BTreeMap<String, Version>,
}

pub struct Version {
    uid: String,
    pub version: String,
    /// A hash of the body. `None` if the cache holds only a part of the object.
    body: Option<u64>,
}

impl Snapshot {
    pub fn add_cached(&mut self, object: &Object) -> Result<()> {
        let body = (!object.is_partial()).then(|| digest(object.json())).transpose()?;
        let uid = object.uid().into();
        let version = object.resource_version().into();
        self.objects.insert(key(object.namespace(), object.name()), Version { uid, version, body });
        Ok(())
    }

    pub fn add_listed(&mut self, json: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct Listed {
            metadata: Metadata,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Metadata {
            namespace: String,
            name: String,
            uid: String,
            resource_version: String,
        }

        let Metadata { namespace, name, uid, resource_version: version } =
            serde_json::from_str::<Listed>(json)?.metadata;
        let body = Some(digest(json)?);
        self.objects.insert(key(&namespace, &name), Version { uid, version, body });
        Ok(())
    }
}

fn digest(json: &str) -> Result<u64> {
    let mut fields: BTreeMap<String, Exact> = serde_json::from_str(json)?;
    // The apiserver leaves these two fields out of the items of a built-in resource's list.
    fields.retain(|name, _| name != "apiVersion" && name != "kind");
    let mut hasher = DefaultHasher::new();
    serde_json::to_vec(&fields)?.hash(&mut hasher);
    Ok(hasher.finish())
}

pub fn keys(snapshots: [&Snapshot; 3]) -> Vec<String> {
    let keys: BTreeSet<_> = snapshots.iter().flat_map(|s| s.objects.keys()).collect();
    keys.into_iter().cloned().collect()
}

/// What is wrong with `key` in a cache that was read after `first` and before `last`.
pub fn difference(
    key: &str,
    first: &Snapshot,
    cache: &Snapshot,
    last: &Snapshot,
) -> Option<&'static str> {
    let (before, after) = (first.objects.get(key), last.objects.get(key));
    let Some(cached) = cache.objects.get(key) else {
        let existed_throughout = before.zip(after).is_some_and(|(a, b)| a.uid == b.uid);
        return existed_throughout.then_some("missing from the cache");
    };
    let mut listed = [after, before].into_iter().flatten();
    if let Some(same) = listed.find(|v| v.uid == cached.uid && v.version == cached.version) {
        return cached.body.filter(|&body| Some(body) != same.body).map(|_| "another body");
    }
    let superseded_by = after.map_or(&last.version, |after| &after.version);
    if order(&first.version) < order(&cached.version)
        && order(&cached.version) < order(superseded_by)
    {
        return None;
    }
    Some(match after {
        None => "not on the apiserver",
        Some(after) if after.uid != cached.uid => "another UID",
        Some(_) => "another version",
    })
}

/// A sort key for resource versions, which are decimal numbers of any length.
fn order(version: &str) -> (usize, &str) {
    (version.len(), version)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A UID, a version and a body.
    type State = Option<(&'static str, u32, u64)>;

    /// The lists are at versions 10 and 100.
    fn verdict(before: State, cached: State, after: State) -> Option<&'static str> {
        let snapshot = |at: u32, state: State| {
            let objects = state.map(|(uid, version, body)| {
                let (uid, version) = (uid.into(), version.to_string());
                ("key".into(), Version { uid, version, body: Some(body) })
            });
            Snapshot { version: at.to_string(), objects: objects.into_iter().collect() }
        };
        difference("key", &snapshot(10, before), &snapshot(0, cached), &snapshot(100, after))
    }

    #[test]
    fn a_change_in_flight_is_no_difference() {
        let (old, between, new) = (Some(("a", 5, 1)), Some(("a", 20, 2)), Some(("a", 30, 3)));
        for cached in [old, between, new] {
            assert_eq!(verdict(old, cached, new), None);
        }
        assert_eq!(verdict(None, None, new), None);
        assert_eq!(verdict(None, between, None), None);
        assert_eq!(verdict(old, None, Some(("b", 30, 3))), None);
    }

    #[test]
    fn a_state_that_the_apiserver_did_not_have_is_named() {
        let truth = Some(("a", 5, 1));
        assert_eq!(verdict(truth, None, truth), Some("missing from the cache"));
        assert_eq!(verdict(None, truth, None), Some("not on the apiserver"));
        assert_eq!(verdict(truth, Some(("a", 4, 1)), truth), Some("another version"));
        assert_eq!(verdict(truth, Some(("a", 20, 1)), truth), Some("another version"));
        assert_eq!(verdict(truth, Some(("b", 4, 1)), truth), Some("another UID"));
        assert_eq!(verdict(truth, Some(("a", 5, 2)), truth), Some("another body"));
    }
}
