//! Decides the resource of each kind: a built-in one, one that a CRD defines, or a guess.

use std::{cmp::Reverse, collections::HashMap};

use anyhow::{anyhow, ensure};
use informerd_syntax::manifest::json::Members;
use kube::core::{ApiResource, GroupVersionKind};
use serde::Deserialize;

use super::{
    builtin::{self, BuiltIn},
    read::{Manifest, is_word},
};

/// A resource, at all its versions.
#[derive(Default)]
pub struct Definition {
    pub group: String,
    pub names: Names,
    pub namespaced: bool,
    /// The preferred one is first.
    pub versions: Vec<Version>,
    /// Its versions differ in nothing but `apiVersion`, as those of a CRD with no webhook do.
    pub has_one_schema: bool,
    pub is_guessed: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Names {
    pub kind: String,
    pub plural: String,
    pub singular: Option<String>,
    pub short_names: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Version {
    pub name: String,
    served: Option<bool>,
    selectable_fields: Option<Vec<SelectableField>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SelectableField {
    json_path: String,
}

/// Every resource, in the order in which they claim a name that they share.
#[derive(Default)]
pub struct Resources {
    pub all: Vec<Definition>,
    /// Positions in `all`, by group and kind.
    positions: HashMap<(String, String), usize>,
}

impl Resources {
    pub fn new(manifests: &[Manifest]) -> anyhow::Result<Self> {
        let mut resources = Self::default();
        for built_in in builtin::all() {
            resources.add(built_in.into())?;
        }
        let crds = manifests.iter().filter(|manifest| {
            manifest.group == "apiextensions.k8s.io" && manifest.kind == "CustomResourceDefinition"
        });
        for crd in crds {
            let added = Definition::from_crd(&crd.json).and_then(|defined| resources.add(defined));
            added.map_err(|why| anyhow!("{}: {why}", crd.place))?;
        }
        for manifest in manifests {
            resources.admit(manifest).map_err(|why| anyhow!("{}: {why}", manifest.place))?;
        }
        Ok(resources)
    }

    pub fn position(&self, group: &str, kind: &str) -> Option<usize> {
        self.positions.get(&(group.to_owned(), kind.to_owned())).copied()
    }

    /// Adds a resource unless it is there already, and returns its position.
    fn add(&mut self, new: Definition) -> anyhow::Result<usize> {
        let Names { kind, plural, .. } = &new.names;
        let same = self.all.iter().position(|old| {
            old.group == new.group && (old.names.kind == *kind || old.names.plural == *plural)
        });
        if let Some(position) = same {
            let old = &self.all[position].names;
            let is_miscased = old.kind != *kind && old.kind.eq_ignore_ascii_case(kind);
            ensure!(!is_miscased, "there is no kind {kind}: did you mean {}?", old.kind);
            ensure!(
                old.kind == *kind && old.plural == *plural,
                "the kind {kind} as `{plural}` clashes with {} as `{}`",
                old.kind,
                old.plural
            );
            return Ok(position);
        }
        self.positions.insert((new.group.clone(), kind.clone()), self.all.len());
        self.all.push(new);
        Ok(self.all.len() - 1)
    }

    /// Makes sure that the object's kind is served, at the object's version.
    fn admit(&mut self, manifest: &Manifest) -> anyhow::Result<()> {
        let position = match self.position(&manifest.group, &manifest.kind) {
            Some(position) => position,
            None => self.add(Definition::guess(&manifest.group, &manifest.kind))?,
        };
        let definition = &mut self.all[position];
        if definition.version(&manifest.version).is_none() {
            definition.versions.push(Version::named(&manifest.version));
        }
        if definition.is_guessed {
            definition.namespaced |= !manifest.namespace.is_empty();
            sort_by_priority(&mut definition.versions);
        }
        Ok(())
    }
}

impl Definition {
    /// The plural follows the rules of English, as most do.
    fn guess(group: &str, kind: &str) -> Self {
        let plural = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "", kind)).plural;
        let names = Names { kind: kind.into(), plural, ..Names::default() };
        Self { group: group.into(), names, is_guessed: true, ..Self::default() }
    }

    fn from_crd(json: &str) -> anyhow::Result<Self> {
        let crd = Members::of(json);
        let spec = crd.child("spec");
        let group = spec.text("group");
        ensure!(is_word(&group), "the CRD needs a `spec.group`");
        let names = serde_json::from_str::<Names>(spec.get("names").unwrap_or_default()).ok();
        let names = (names.filter(|names| is_word(&names.kind) && is_word(&names.plural)))
            .ok_or_else(|| anyhow!("the CRD needs `spec.names`, with a `kind` and a `plural`"))?;
        let scope = spec.text("scope");
        ensure!(
            matches!(&*scope, "Namespaced" | "Cluster"),
            "the CRD's `spec.scope` must be `Namespaced` or `Cluster`"
        );
        let versions = serde_json::from_str::<Vec<Version>>(spec.get("versions").unwrap_or("[]"));
        let mut versions = (versions.ok().filter(|all| all.iter().all(|it| is_word(&it.name))))
            .ok_or_else(|| anyhow!("the CRD's `spec.versions` must be a list of named versions"))?;
        versions.retain(|version| version.served != Some(false));
        sort_by_priority(&mut versions);
        Ok(Self {
            group,
            names,
            namespaced: scope == "Namespaced",
            versions,
            has_one_schema: spec.child("conversion").text("strategy") != "Webhook",
            is_guessed: false,
        })
    }

    pub fn version(&self, name: &str) -> Option<&Version> {
        self.versions.iter().find(|version| version.name == name)
    }

    pub fn api_version(&self, version: &str) -> String {
        if self.group.is_empty() { version.into() } else { format!("{}/{version}", self.group) }
    }
}

impl From<BuiltIn> for Definition {
    fn from(built_in: BuiltIn) -> Self {
        let Self { group, mut names, .. } = Self::guess(built_in.group, built_in.kind);
        names.short_names = Some(built_in.short_names.into_iter().map(String::from).collect());
        let versions = built_in.versions.into_iter().map(Version::named).collect();
        Self { group, names, namespaced: built_in.namespaced, versions, ..Self::default() }
    }
}

impl Version {
    fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Whether its CRD lets a field selector name `field`.
    pub fn can_select(&self, field: &str) -> bool {
        let mut fields = self.selectable_fields.iter().flatten();
        fields.any(|own| own.json_path.strip_prefix('.') == Some(field))
    }
}

/// Puts `v2` before `v1`, and both before `v3beta1`.
fn sort_by_priority(versions: &mut [Version]) {
    versions.sort_by_key(|version| Reverse(kube::core::Version::parse(&version.name).priority()));
}
