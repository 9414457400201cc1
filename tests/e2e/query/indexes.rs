//! Indexes by path: built on first use, kept current, capped and retired.

use informerd_proto::v1::{GetByIndexRequest, ListRequest};
use informerd_tests::{config_map, eventually};
use serde_json::{Value, json};
use tonic::Code;

use super::{Setup, joined, labelled, meta};
use crate::fixture::assert_refused;

fn pod(name: &str, node: &str, images: &[&str]) -> Value {
    let container = |(i, image)| json!({"name": format!("c{i}"), "image": image});
    let containers: Vec<_> = images.iter().enumerate().map(container).collect();
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app.kubernetes.io/name": name}},
        "spec": {
            "nodeName": node,
            "containers": containers,
            "hostNetwork": node == "n2",
            "terminationGracePeriodSeconds": images.len(),
        },
    })
}

async fn index_names(s: &Setup) -> Vec<String> {
    let indexes = s.sidecar.cache_status(s.resource).await.indexes;
    indexes.into_iter().map(|index| index.name).collect()
}

#[tokio::test]
async fn a_path_index_finds_each_object_once_by_any_of_its_values() {
    let s = Setup::start("pods", "  indexes: {node: .spec.nodeName}").await;
    let a = s.create(pod("a", "n1", &["nginx", "envoy", "nginx"])).await;
    s.create(pod("b", "n2", &["redis"])).await;
    let c = s.create(pod("c", "n1", &["envoy"])).await;
    let images = ".spec.containers[*].image";

    for (index, values, expected) in [
        ("node", &["n1"][..], "a c"),
        ("spec.nodeName", &["n2", "n1", "n2"], "a b c"),
        ("{.spec.nodeName}", &["n"], ""),
        (images, &["nginx", "envoy"], "a c"),
        (r#".spec.containers[?(@.name=="c1")].image"#, &["envoy"], "a"),
        (".metadata.labels['app.kubernetes.io/name']", &["b"], "b"),
        (".spec.terminationGracePeriodSeconds", &["3"], "a"),
        (".spec.hostNetwork", &["true"], "b"),
    ] {
        assert_eq!(s.lookup(index, values).await, expected, "{index} {values:?}");
    }

    s.api.delete(&a).await;
    let mut containers = c["spec"]["containers"].clone();
    containers[0]["image"] = "redis".into();
    s.patch(&c, json!({"spec": {"containers": containers}})).await;
    assert_eq!(s.lookup(images, &["nginx", "envoy"]).await, "");
    assert_eq!(s.lookup(images, &["redis"]).await, "b c");
    assert_eq!(s.lookup("node", &["n1"]).await, "c");
}

#[tokio::test]
async fn a_lookup_by_key_finds_each_object_once_and_builds_no_index() {
    let s = Setup::start("pods", "").await;
    for name in ["a", "b", "c"] {
        s.create(pod(name, "n1", &["nginx"])).await;
    }
    let before = index_names(&s).await;
    let keys = ["c", "a", "absent", "c"].map(|name| format!("{}/{name}", s.namespace));
    let keys = keys.each_ref().map(String::as_str);
    assert_eq!(s.lookup("object:key", &keys).await, "a c");
    assert_eq!(s.lookup("object:key", &["b", "", "/"]).await, "");

    let label_selector = "app.kubernetes.io/name=c".into();
    let selected = GetByIndexRequest { label_selector, ..s.index("object:key", &keys) };
    assert_eq!(joined(s.sidecar.get_by_index(selected).await), "c");
    assert_eq!(index_names(&s).await, before);
}

#[tokio::test]
async fn a_bad_lookup_is_refused_and_builds_nothing() {
    let s = Setup::start("configmaps", "  indexes: {size: .data.size}").await;
    let before = index_names(&s).await;
    for (index, values, cause) in [
        ("sise", &["1"][..], "size"),
        ("data", &["1"], "data"),
        (".data[", &["1"], "path"),
        ("label:", &["1"], "label"),
        ("", &["1"], "index"),
        (".data.other", &[], "value"),
    ] {
        assert_refused(
            s.sidecar.get_by_index(s.index(index, values)).await,
            Code::InvalidArgument,
            &[cause],
        );
    }
    assert_eq!(index_names(&s).await, before);
}

#[tokio::test]
async fn indexes_built_during_writes_miss_none_of_them() {
    let s = Setup::start("configmaps", "").await;
    let keys = ["a", "b", "c", "d", "e", "f"];
    let write = async |n: usize| {
        let mut object = config_map(&s.namespace, &format!("o{:02}", n % 20), "");
        object["data"] = keys.iter().map(|key| (*key, (n % 3).to_string())).collect();
        s.api.apply(&object).await
    };
    let mut last = Value::Null;
    for (round, key) in keys.iter().enumerate() {
        let writes = futures::future::join_all((round * 10..round * 10 + 9).map(write));
        let path = format!(".data.{key}");
        tokio::join!(writes, s.lookup(&path, &["0"]));
        last = write(round * 10 + 9).await;
    }
    s.cached(last).await;

    let all = s.api.list("v1/ConfigMap", &s.namespace).await;
    for (key, value) in keys.iter().flat_map(|key| ["0", "1", "2"].map(|value| (key, value))) {
        let expected: Vec<_> =
            all.iter().filter(|o| o["data"][key] == value).map(|o| meta(o, "name")).collect();
        assert_eq!(s.lookup(&format!(".data.{key}"), &[value]).await, expected.join(" "));
    }
}

#[tokio::test]
async fn indexes_are_capped_and_spellings_of_a_path_share_one() {
    let s = Setup::start("configmaps", "limits: {maxIndexes: 2}").await;
    s.create(labelled("x", json!({}), json!({"a": "1", "b": "1", "c": "1"}))).await;
    for index in [".data.a", ".data.b", "{.data['a']}", "data.b"] {
        assert_eq!(s.lookup(index, &["1"]).await, "x");
    }
    let third = s.sidecar.get_by_index(s.index(".data.c", &["1"])).await;
    assert_refused(third, Code::ResourceExhausted, &["maxIndexes"]);

    let scan = ListRequest { field_selector: ".data.c=1".into(), ..s.list() };
    assert_eq!(joined(s.sidecar.list(scan).await), "x");
    assert_eq!(index_names(&s).await, [".data.a", ".data.b"]);
}

/// That selectors use an index shows in their keeping it from being retired.
#[tokio::test]
async fn an_index_is_retired_unless_it_is_named_or_a_selector_uses_it() {
    let config = "  indexes: {named: .data.named}\nlimits: {idleTimeout: 6s}";
    let s = Setup::start("configmaps", config).await;
    let data = json!({"named": "1", "used": "1", "idle": "1"});
    let object = s.create(labelled("x", json!({"app": "1"}), data)).await;
    for index in ["named", "label:app", ".data.used", ".data.idle"] {
        assert_eq!(s.lookup(index, &["1"]).await, "x");
    }

    let left = eventually("the idle index to be retired", async || {
        let by_label = ListRequest { label_selector: "app in (1,2)".into(), ..s.list() };
        let by_path = ListRequest { field_selector: ".data.used=1".into(), ..s.list() };
        for request in [by_label, by_path] {
            assert_eq!(joined(s.sidecar.list(request).await), "x");
        }
        Some(index_names(&s).await).filter(|names| !names.contains(&".data.idle".to_owned()))
    })
    .await;
    assert_eq!(left, ["named", "label:app", ".data.used"]);

    s.patch(&object, json!({"data": {"idle": "2"}})).await;
    let again = GetByIndexRequest { keys_only: true, ..s.index(".data.idle", &["2"]) };
    assert_eq!(joined(s.sidecar.get_by_index(again).await), "x");
}
