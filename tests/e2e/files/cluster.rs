//! Holds files to what the real apiserver and kubectl do.

use std::collections::BTreeSet;

use informerd_proto::v1::cache_client::CacheClient;
use informerd_tests::{Api, ControlPlane, Scratch, Sidecar, tool, unique, within};
use serde_json::{Value, json};
use tokio::process::Command;
use tonic::Code;

use super::{Served, objects};
use crate::fixture::{self, Space, custom};

/// What kubectl prints for the words of `line`.
async fn kubectl(plane: &ControlPlane, line: &str) -> Vec<u8> {
    let home = Scratch::new();
    let mut command = Command::new(tool("kubectl"));
    command.env("HOME", home.path()).arg("--kubeconfig").arg(plane.kubeconfig());
    let output = within("kubectl", command.args(line.split_whitespace()).output()).await.unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[tokio::test]
async fn a_dump_answers_as_the_live_cache_does() {
    let (plane, space) = Space::shared().await;
    let (api, ns) = (&space.api, &space.name);
    let group = format!("{}.example.com", unique("dump"));
    let crd = Api::crd(&group, "Sample");
    api.install_crd(&crd).await;
    let mut sample = custom(&crd, ns, "odd");
    // kubectl writes most of these strings into YAML with no quotes.
    let words = ["12e4567", "oN", "tRUe", "nULL", "no", "0o17", "1_000", "1:20", "infinity", "="];
    let texts = ["a\n\n b \n", "\t\u{0}\u{2028}🦀", "2001-01-01", "", &"long line ".repeat(30)];
    let numbers = json!([i64::MAX, i64::MIN, 0.1, 1e-9, 1.5e300]);
    sample["spec"] = json!({"words": words, "texts": texts, "numbers": numbers, "80": {"y": []}});
    api.create(&sample).await;
    let owner = space.put("owner", "x").await;
    space.put("other", "y").await;
    let uid = owner["metadata"]["uid"].as_str().unwrap();
    for (name, kind) in [("a", "ClusterIP"), ("b", "ExternalName")] {
        let owners =
            json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid}]);
        let metadata = json!({"namespace": ns, "name": name, "ownerReferences": owners});
        let spec = match kind {
            "ClusterIP" => json!({"clusterIP": "None"}),
            _ => json!({"type": kind, "externalName": "example.com"}),
        };
        let service =
            json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec});
        api.create(&service).await;
    }

    let live = Sidecar::start(&plane.kubeconfig(), &[]).await;
    for format in ["json", "yaml"] {
        let get = format!("get -n {ns} -o {format} --show-managed-fields");
        let dir = Scratch::new();
        let dump = kubectl(plane, &format!("{get} cm,svc,samples.{group}")).await;
        dir.write(&format!("objects.{format}"), dump);
        let dump = kubectl(plane, &format!("{get} crd samples.{group}")).await;
        dir.write(&format!("crd.{format}"), dump);
        let served = Served::start(dir.path(), &[]).await;
        for (query, count) in [
            (format!("list samples.{group}"), 1),
            ("list cm -l name".into(), 2),
            ("list cm -l name,name!=owner --fields .data".into(), 1),
            ("list svc --field-selector spec.type=ExternalName".into(), 1),
            ("list cm --field-selector .data.value=x".into(), 1),
            ("index cm label:name other".into(), 1),
            (format!("index svc owner {uid}"), 2),
        ] {
            let line = format!("{query} -n {ns}");
            let expected = objects(live.address(), &line).await;
            assert_eq!(expected.len(), count, "{line}");
            assert_eq!(served.objects(&line).await, expected, "{format}: {line}");
        }
    }
}

#[tokio::test]
async fn yaml_means_what_it_does_to_kubectl() {
    let (plane, space) = Space::shared().await;
    let group = format!("{}.example.com", unique("yaml"));
    space.api.install_crd(&Api::crd(&group, "Sample")).await;
    let text = format!("apiVersion: {group}/v1\nkind: Sample\nmetadata: {{name: a}}\n")
        + r#"spec:
  booleans: [yes, No, on, OFF, y, "yes", oN, !!str true]
  numbers: [0644, 0o17, 0x1F, 0b11, 089, 1_000, +1, -0, 1.0, .5, 1e3, 9007199254740993]
  strings: [12e4567, 1:20, 2001-01-01, 1.2.3, 100m, infinity, -v, 0x, !!binary aGk=]
  nothing: [~, null, nULL]
  keys: {9000: a, on: b, 1.5: c, twice: 1, twice: 2}
  base: &base {a: 1, b: 2}
  merged: {a: 0, <<: *base, b: 3}
  folded: >-
    one
    two
  loose: [
    a
  ]
"#;
    let dir = Scratch::new();
    let file = dir.write("sample.yaml", text);
    let create = format!("create -n {} -o json -f {}", space.name, file.display());
    let created: Value = serde_json::from_slice(&kubectl(plane, &create).await).unwrap();
    let served = Served::start(&file, &[]).await;
    assert_eq!(served.objects("list samples").await[0]["spec"], created["spec"]);
}

#[tokio::test]
async fn the_built_in_resources_are_those_that_discovery_has() {
    // Other tests add CRDs and aggregated APIs, but not under k8s.io.
    let api = ControlPlane::shared().await.api();
    let get = async |path: &str| api.request("GET", path, &Value::Null).await;
    let array = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut versions = vec!["v1".to_owned()];
    for group in array(&get("/apis").await["groups"]) {
        let name = text(&group["name"]);
        if name.ends_with(".k8s.io") || !name.contains('.') {
            versions.extend(array(&group["versions"]).iter().map(|it| text(&it["groupVersion"])));
        }
    }
    let mut resources = Vec::new();
    for version in versions {
        let root = if version == "v1" { "/api" } else { "/apis" };
        let mut own = array(&get(&format!("{root}/{version}")).await["resources"]);
        own.retain(|resource| array(&resource["verbs"]).contains(&json!("list")));
        resources.extend(own.into_iter().map(|resource| (version.clone(), resource)));
    }
    assert!(resources.len() > 50, "{resources:?}");

    // One object of each, named for its version. A CRD must be valid, so there is none of those.
    let mut file = String::new();
    for (version, resource) in &resources {
        let metadata = json!({"name": version.replace('/', ".")});
        let object = json!({"apiVersion": version, "kind": resource["kind"], "metadata": metadata});
        if resource["kind"] != "CustomResourceDefinition" {
            file += &object.to_string();
        }
    }
    let dir = Scratch::new();
    let config =
        dir.write("config.yaml", "{caches: [{resource: secrets}], limits: {maxCaches: 99}}");
    let served = Served::text(file, &["--on-demand", "--config", config.to_str().unwrap()]).await;
    assert!(!served.log().contains("guessing"), "{}", served.log());

    let mut client = CacheClient::connect(served.address.clone()).await.unwrap();
    let mut claimed = BTreeSet::new();
    for (version, resource) in &resources {
        let plural = text(&resource["name"]);
        let mut spellings = vec![format!("{version}/{plural}")];
        // A bare name means the first resource that has it.
        let mut names = vec![plural, text(&resource["singularName"])];
        names.extend(array(&resource["shortNames"]).iter().map(text));
        spellings.extend(names.into_iter().filter(|name| claimed.insert(name.clone())));
        let namespace = if resource["namespaced"] == true { "default" } else { "" };
        for spelling in spellings {
            let request = fixture::get(&spelling, namespace, &version.replace('/', "."));
            let code = within("Get", client.get(request)).await.err().map(|error| error.code());
            let is_crd = resource["kind"] == "CustomResourceDefinition";
            assert_eq!(code, is_crd.then_some(Code::NotFound), "{spelling}");
        }
    }
}
