//! Adds to a manifest what an apiserver would on creating it, the same at every start.
//!
//! What the object has already is kept, and no default is put in a `spec`.

use std::collections::HashMap;

use anyhow::{anyhow, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use informerd_syntax::{
    json::Value,
    manifest::json::{Members, array, quote},
    selector::is_built_in,
};
use ring::digest::{SHA256, digest};

use super::read::Manifest;

/// The resourceVersion of an object that has none.
pub const FIRST_VERSION: &str = "1";
const CREATED: &str = "1970-01-01T00:00:00Z";

/// The uid of every object in the files, by its [`identity`].
pub struct Uids(HashMap<String, String>);

impl Uids {
    /// The manifests must have their final namespaces.
    pub fn new(manifests: &[Manifest]) -> Self {
        let entry = |Manifest { group, kind, namespace, name, uid, .. }: &Manifest| {
            let identity = identity(group, kind, namespace, name);
            let uid = if uid.is_empty() { derive_uid(&identity) } else { uid.clone() };
            (identity, uid)
        };
        Self(manifests.iter().map(entry).collect())
    }

    /// The uid of the object that a reference in `namespace` can mean. It need not exist.
    fn of(&self, group: &str, kind: &str, namespace: &str, name: &str) -> String {
        let [near, cluster_scoped] =
            [namespace, ""].map(|scope| identity(group, kind, scope, name));
        let known = self.0.get(&near).or_else(|| self.0.get(&cluster_scoped));
        known.cloned().unwrap_or_else(|| derive_uid(&near))
    }
}

fn identity(group: &str, kind: &str, namespace: &str, name: &str) -> String {
    [group, kind, namespace, name].join("/")
}

/// A UUID of version 8, which is for those that are made in a way of one's own.
fn derive_uid(identity: &str) -> String {
    let hash = digest(&SHA256, identity.as_bytes());
    let hex: String = hash.as_ref()[..15].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{}-{}-8{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..])
}

/// The JSON to serve.
pub fn complete(manifest: &Manifest, uids: &Uids) -> anyhow::Result<String> {
    let mut object = Members::of(&manifest.json);
    let metadata = metadata(manifest, &object, uids);
    object.set("metadata", metadata);
    if manifest.group.is_empty() && manifest.kind == "Secret" {
        object.fill("type", "Opaque");
        if object.get("stringData").is_some() {
            object.set("data", secret_data(&object)?);
        }
        object.remove("stringData");
    }
    Ok(object.to_json())
}

fn metadata(manifest: &Manifest, object: &Members<'_>, uids: &Uids) -> String {
    let Manifest { group, kind, namespace, name, .. } = manifest;
    let mut metadata = object.child("metadata");
    metadata.fill("name", name);
    if namespace.is_empty() {
        metadata.remove("namespace");
    } else {
        metadata.fill("namespace", namespace);
    }
    metadata.fill("uid", &uids.of(group, kind, namespace, name));
    if manifest.resource_version.is_empty() {
        metadata.fill("resourceVersion", FIRST_VERSION);
        metadata.fill("creationTimestamp", CREATED);
        let has_generations = !is_built_in(group) || object.get("spec").is_some();
        if has_generations && metadata.get("generation").is_none() {
            metadata.set("generation", "1");
        }
    }
    if let Some(owners) = metadata.get("ownerReferences").filter(|json| json.starts_with('[')) {
        let owners = Value::new(owners).items().map(|it| owner(it.text(), namespace, uids));
        metadata.set("ownerReferences", array(&owners.collect::<Vec<_>>()));
    }
    if group.is_empty() && kind == "Namespace" {
        let mut labels = metadata.child("labels");
        labels.fill("kubernetes.io/metadata.name", name);
        metadata.set("labels", labels.to_json());
    }
    metadata.to_json()
}

/// An owner reference, with the owner's uid if it had none.
fn owner(json: &str, namespace: &str, uids: &Uids) -> String {
    let mut owner = Members::of(json);
    let api_version = owner.text("apiVersion");
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    owner.fill("uid", &uids.of(group, &owner.text("kind"), namespace, &owner.text("name")));
    owner.to_json()
}

/// A Secret's `data`, with its `stringData` encoded into it.
fn secret_data(secret: &Members<'_>) -> anyhow::Result<String> {
    let is_object = |json| Value::new(json).is_object();
    ensure!(secret.get("stringData").is_some_and(is_object), "`stringData` must be a mapping");
    let mut data = secret.child("data");
    for (key, json) in secret.child("stringData").iter() {
        let text: Option<String> = serde_json::from_str(json).map_err(|_| {
            anyhow!("the value of {key:?} in `stringData` must be a string; quote it")
        })?;
        data.set(key.to_owned(), quote(&BASE64_STANDARD.encode(text.unwrap_or_default())));
    }
    Ok(data.to_json())
}
