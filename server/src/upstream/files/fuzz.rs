//! What holds for any file of objects. libFuzzer covers its YAML and JSON, and this their meaning.

use std::fs;

use informerd_syntax::meta::ParsedMeta;
use proptest::prelude::*;

use super::{
    catalog::Catalog,
    read::{Manifest, Reader},
};
use crate::model::fuzzing::{damaged, seeded};

const FILES: &[&str] = &[
    "apiVersion: v1
kind: Secret
metadata: {generateName: a, labels: {a: b}, ownerReferences: [{kind: Namespace, name: shop}]}
stringData: {a: b}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop, namespace: x, uid: u}}
",
    r#"{"apiVersion": "v1", "kind": "PodList", "items": [
{"metadata": {"name": "a", "namespace": "shop", "resourceVersion": "7"}, "spec": {"a": 1.0}},
{"metadata": {"name": "a", "namespace": "shop", "resourceVersion": "10"}}]}"#,
    "- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: a}
  spec: {group: a.b, scope: Cluster, names: {kind: Ab, plural: abs}, versions: [{name: v1}]}
- {apiVersion: a.b/v2beta1, kind: Ab, metadata: {name: a}}
- {apiVersion: c/v1, kind: Key, metadata: {name: a}}
",
];
const PIECES: &[&str] = &[
    "null",
    "[]",
    "{}",
    "1",
    "''",
    "a",
    "name",
    "kind",
    "items",
    "metadata",
    "List",
    "Pod",
    "/",
    ",",
    "\n",
    "\\n",
    "\\ud800",
    "\"\\e\"",
    "v99999999999",
    "v1alpha",
    "v1, served: false",
    "&x ",
    "*x",
];

/// The objects that would be served.
fn load(text: &str) -> anyhow::Result<Vec<Manifest>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let mut reader = Reader::default();
    reader.read(file.path(), false)?;
    let collections = Catalog::new(reader.manifests)?.collections;
    Ok(collections.into_iter().flat_map(|collection| collection.objects).collect())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_file_is_refused_in_one_line_or_is_served_as_it_was_filed(text in damaged(FILES, PIECES)) {
        let objects = match load(&text) {
            Ok(objects) => objects,
            Err(error) => {
                prop_assert!(!FILES.contains(&&*text), "{error}");
                prop_assert!(!error.to_string().contains(char::is_control), "{error:?}");
                return Ok(());
            }
        };
        for Manifest { json, namespace, name, .. } in &objects {
            // A watch event is one line.
            prop_assert!(!json.contains('\n'));
            let cached = ParsedMeta::parse(json).unwrap().metadata;
            prop_assert_eq!((&cached.namespace, &cached.name), (namespace, name));
            prop_assert!(!cached.uid.is_empty() && !cached.resource_version.is_empty());
        }
        // A dump of what is served is served unchanged.
        let dump = |objects: &[Manifest]| {
            let mut lines = Vec::from_iter(objects.iter().map(|object| &*object.json));
            lines.sort_unstable();
            lines.join("\n")
        };
        prop_assert_eq!(dump(&load(&dump(&objects)).unwrap()), dump(&objects));
    }
}
