//! The objects of the files, by resource, as they are served.

use std::{cmp::Reverse, collections::BTreeSet};

use anyhow::{anyhow, ensure};
use informerd_syntax::version::{ResourceVersion, sort_key};

use super::{
    builtin,
    complete::{FIRST_VERSION, Uids, complete},
    read::Manifest,
    resources::{Definition, Resources},
};

pub struct Catalog {
    pub collections: Vec<Collection>,
}

/// One resource. Each of its versions serves all of its objects.
pub struct Collection {
    pub definition: Definition,
    /// They are complete, and in the order of their namespaces and names.
    pub objects: Vec<Manifest>,
    /// The highest of the objects' resourceVersions.
    pub resource_version: ResourceVersion,
}

impl Catalog {
    pub fn new(mut manifests: Vec<Manifest>) -> anyhow::Result<Self> {
        let resources = Resources::new(&manifests)?;
        let mut positions = Vec::new();
        for manifest in &mut manifests {
            let position = resources.position(&manifest.group, &manifest.kind);
            let position = position.expect("every kind in the files has a resource");
            if !resources.all[position].namespaced {
                manifest.namespace.clear();
            } else if manifest.namespace.is_empty() {
                manifest.namespace = "default".into();
            }
            positions.push(position);
        }
        let uids = Uids::new(&manifests);
        let mut collections: Vec<_> = resources.all.into_iter().map(Collection::new).collect();
        for (mut manifest, position) in manifests.into_iter().zip(positions) {
            let json = complete(&manifest, &uids);
            manifest.json =
                json.map_err(|why| anyhow!("{}: {why}", manifest.place))?.as_str().into();
            collections[position].add(manifest);
        }
        collections.iter_mut().try_for_each(Collection::sort)?;
        collections.iter().for_each(Collection::warn);
        Ok(Self { collections })
    }

    pub fn count(&self) -> usize {
        self.collections.iter().map(|collection| collection.objects.len()).sum()
    }
}

impl Collection {
    fn new(definition: Definition) -> Self {
        let resource_version = ResourceVersion::new(FIRST_VERSION);
        Self { definition, objects: Vec::new(), resource_version }
    }

    fn add(&mut self, object: Manifest) {
        let version = ResourceVersion::new(&object.resource_version);
        if version > self.resource_version {
            self.resource_version = version;
        }
        self.objects.push(object);
    }

    /// Puts the objects in order, and keeps one copy of each. Dumps may overlap, so of copies from
    /// a cluster the newest is kept. Other copies must be the same.
    fn sort(&mut self) -> anyhow::Result<()> {
        self.objects.sort_by(|a, b| order(a).cmp(&order(b)));
        for [first, second] in self.objects.array_windows() {
            let are_from_a_cluster = !second.resource_version.is_empty();
            ensure!(
                key(first) != key(second)
                    || are_from_a_cluster
                    || is_same_json(&first.json, &second.json),
                "{}: the {} {:?} is also at {}, and differs; remove one",
                second.place,
                second.kind,
                format!("{}/{}", second.namespace, second.name).trim_start_matches('/'),
                first.place
            );
        }
        self.objects.dedup_by(|a, b| key(a) == key(b));
        Ok(())
    }

    /// Logs where a reader may not get the objects that it expects.
    fn warn(&self) {
        let Self { definition, objects, .. } = self;
        let Some(Manifest { place, kind, version, .. }) = objects.first() else { return };
        let plural = &definition.names.plural;
        if definition.is_guessed {
            let name = format!("{}/{plural}", definition.api_version(version));
            let scope = if definition.namespaced { "namespaced" } else { "cluster-scoped" };
            let built_in = builtin::all().find(|built_in| built_in.kind == kind).map(|built_in| {
                let definition = Definition::from(built_in);
                let api_version = definition.api_version(&definition.versions[0].name);
                format!("; the built-in {kind} has `apiVersion: {api_version}`")
            });
            let hint = built_in.unwrap_or_default();
            tracing::warn!(
                "{place}: {kind} has no CRD in the files; guessing {name}, {scope}{hint}"
            );
        }
        let versions: BTreeSet<_> = objects.iter().map(|object| &*object.version).collect();
        let is_preferred = |version: &&str| *version == definition.versions[0].name;
        if !definition.has_one_schema && !versions.iter().all(is_preferred) {
            let versions = Vec::from_iter(versions).join(", ");
            tracing::warn!("{plural} are not converted: each is served as written ({versions})");
        }
    }
}

/// By key, and then the newest first.
fn order(object: &Manifest) -> impl Ord {
    (key(object), Reverse(sort_key(&object.resource_version)))
}

fn key(object: &Manifest) -> (&str, &str) {
    (&object.namespace, &object.name)
}

/// Whether they differ in no more than the order of keys and the spelling of strings.
fn is_same_json(a: &str, b: &str) -> bool {
    let parse = |json| serde_json::from_str::<serde_json::Value>(json).ok();
    a == b || parse(a).is_some_and(|a| Some(a) == parse(b))
}
