//! No object stops a cache: what kubectl can list is held, and reads as kubectl shows it.

use std::process::Command;

use informerd_proto::v1::{GetRequest, ListRequest};
use informerd_tests::{
    Action, Api, ControlPlane, Scratch, Seen, Sidecar, eventually, names, parse, summary, tool,
    unique,
};
use serde_json::{Value, json};

use crate::fixture::{
    Space, assert_mentions, bodies, by_index, get, list, old_plane, proxied, watch,
};

/// The output of `kubectl get RESOURCE` in a namespace.
fn kubectl_get(plane: &ControlPlane, space: &Space, resource: &str, output: &str) -> Vec<u8> {
    let home = Scratch::new();
    let mut kubectl = Command::new(tool("kubectl"));
    kubectl.env("HOME", home.path()).arg("--kubeconfig").arg(plane.kubeconfig());
    kubectl.args(["get", resource, "--show-managed-fields", "-n", &space.name, "-o", output]);
    let output = kubectl.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout
}

async fn post(space: &Space, type_name: &str, content_type: &str, body: Vec<u8>) {
    let path = Api::collection_path(type_name, &space.name);
    let request = http::Request::post(format!("{path}?fieldValidation=Ignore"));
    let request = request.header("content-type", content_type).body(body.into()).unwrap();
    let (head, body) = space.api.client().send(request).await.unwrap().into_parts();
    assert_eq!(head.status, 201, "{:?}", body.collect_bytes().await);
}

/// Has `create` make one object before the first sync and one after it, and checks that watches,
/// lists and Structs have both, as kubectl shows them.
async fn assert_held(
    plane: &ControlPlane,
    space: &Space,
    resource: &str,
    create: impl AsyncFn(&str),
) -> Sidecar {
    create("listed").await;
    let config =
        json!({"caches": [{"resource": resource, "namespaces": [space.name], "drop": []}]});
    let sidecar = Sidecar::with_config(&plane.kubeconfig(), &config.to_string(), &[]).await;
    let mut watcher = sidecar.watch(watch(resource, &space.name)).await.unwrap();
    watcher.until_synced().await;
    create("watched").await;
    assert_eq!(summary(&[watcher.next().await]), ["ADDED watched"]);

    let shown: Value =
        serde_json::from_slice(&kubectl_get(plane, space, resource, "json")).unwrap();
    assert_eq!(json!(bodies(watcher.objects.values())), shown["items"]);
    let listed = sidecar.list(list(resource, &space.name)).await.unwrap();
    assert_eq!(json!(bodies(&listed)), shown["items"]);
    for name in ["listed", "watched"] {
        let request = GetRequest { as_struct: true, ..get(resource, &space.name, name) };
        assert!(sidecar.get(request).await.unwrap().object.unwrap().value.is_some());
    }
    assert_eq!(sidecar.status().await.caches[0].relists, 0);
    sidecar
}

/// A length-delimited protobuf field.
fn field(number: usize, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let mut bytes = Vec::new();
    for mut varint in [number << 3 | 2, content.len()] {
        while varint >= 0x80 {
            bytes.push(varint as u8 | 0x80);
            varint >>= 7;
        }
        bytes.push(varint as u8);
    }
    [bytes, content].concat()
}

/// A pod in protobuf, with CSI volume attributes whose keys end in the middle of a letter.
fn pod_with_cut_keys(name: &str) -> Vec<u8> {
    let attribute = |key: &[u8], value: &[u8]| field(4, &[&field(1, &[key]), &field(2, &[value])]);
    let attributes = [attribute(b"k\xe4\xb8", b"first"), attribute(b"k\xe5\xb8", b"last")].concat();
    let csi = field(28, &[&field(1, &[b"example.com"]), &attributes]);
    let volume = field(1, &[&field(1, &[b"v"]), &field(2, &[&csi])]);
    let container = field(2, &[&field(1, &[b"c"]), &field(2, &[b"image"])]);
    let pod =
        [field(1, &[&field(1, &[name.as_bytes()])]), field(2, &[&volume, &container])].concat();
    let type_meta = field(1, &[&field(1, &[b"v1"]), &field(2, &[b"Pod"])]);
    [&b"k8s\0"[..], &type_meta, &field(2, &[&pod])].concat()
}

#[tokio::test]
async fn a_pod_with_invalid_utf_8_is_held_from_a_stream_and_from_pages() {
    for plane in [ControlPlane::shared().await, old_plane().await] {
        let space = Space::new(plane).await;
        let protobuf = "application/vnd.kubernetes.protobuf";
        let create =
            async |name: &str| post(&space, "v1/Pod", protobuf, pod_with_cut_keys(name)).await;
        let sidecar = assert_held(plane, &space, "pods", create).await;
        let index = ".spec.volumes[*].csi.volumeAttributes['k\u{fffd}\u{fffd}']";
        let found = sidecar.get_by_index(by_index("pods", &space.name, index, &["last"])).await;
        assert_eq!(names(&found.unwrap()), ["listed", "watched"]);
    }
}

#[tokio::test]
async fn raw_json_with_lone_surrogates_invalid_bytes_or_repeated_keys_reads_as_in_kubectl() {
    let plane = ControlPlane::shared().await;
    for (data, value) in [
        (&br#"{"k":"a\ud800","\udc00":"\ud83e\udd80"}"#[..], "a\u{fffd}"),
        (b"{\"k\":\"a\xf0\x9f\xa6\"}", "a\u{fffd}\u{fffd}\u{fffd}"),
        (br#"{"k":"first","K":"other","k":"last"}"#, "last"),
    ] {
        let space = Space::new(plane).await;
        let create = async |name: &str| {
            let start = format!(r#"{{"metadata":{{"name":"{name}"}},"revision":1,"data":"#);
            let body = [start.as_bytes(), data, b"}"].concat();
            post(&space, "apps/v1/ControllerRevision", "application/json", body).await;
        };
        let resource = "controllerrevisions";
        let sidecar = assert_held(plane, &space, resource, create).await;
        let field_selector = format!(".data.k={value}");
        let selected = sidecar.list(ListRequest { field_selector, ..list(resource, &space.name) });
        assert_eq!(names(&selected.await.unwrap()), ["listed", "watched"]);
    }
}

#[tokio::test]
async fn custom_resources_that_look_like_lists_events_or_errors_are_held() {
    for plane in [ControlPlane::shared().await, old_plane().await] {
        let space = Space::new(plane).await;
        let group = format!("{}.example.com", unique("odd"));
        let mut crd = Api::crd(&group, "PlayList");
        crd["spec"]["names"]["listKind"] = "Status".into();
        space.api.install_crd(&crd).await;
        let create = async |name: &str| {
            let object = json!({
                "apiVersion": format!("{group}/v1"), "kind": "PlayList",
                "metadata": {"namespace": space.name, "name": name, "labels": null},
                "Metadata": {"name": "decoy"}, "Items": [{}],
                "type": "ERROR", "object": {"code": 410}, "status": "Failure",
            });
            space.api.create(&object).await;
        };
        assert_held(plane, &space, &format!("playlists.{group}"), create).await;
    }
}

/// The apiserver's own watch of etcd can't decode such an object, so it comes only in a list.
#[tokio::test]
async fn a_custom_resource_with_items_of_its_own_is_listed() {
    let plane = old_plane().await;
    let space = Space::new(plane).await;
    let group = format!("{}.example.com", unique("odd"));
    space.api.install_crd(&Api::crd(&group, "Bag")).await;
    let bag = json!({
        "apiVersion": format!("{group}/v1"), "kind": "Bag",
        "metadata": {"namespace": space.name, "name": "bag"},
        "items": {"items": [{"metadata": {"name": "inner"}}]},
    });
    let created = space.api.create(&bag).await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let request = list(&format!("bags.{group}"), &space.name);
    let objects = eventually("a sync", async || sidecar.list(request.clone()).await.ok()).await;
    assert_eq!(names(&objects), ["bag"]);
    assert_eq!(parse(&objects[0])["items"], created["items"]);
}

#[tokio::test]
async fn an_object_as_deep_as_the_apiserver_allows_is_held() {
    const DEPTH: usize = 9900;
    let (plane, space) = Space::shared().await;
    let data = format!(r#"{{"k":1,"deep":{}{},"k":2}}"#, "[".repeat(DEPTH), "]".repeat(DEPTH));
    let body = format!(r#"{{"metadata":{{"name":"deep"}},"revision":1,"data":{data}}}"#);
    post(&space, "apps/v1/ControllerRevision", "application/json", body.into()).await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let request = ListRequest {
        field_selector: ".data.k=2".into(),
        as_struct: true,
        ..list("controllerrevisions", &space.name)
    };
    let objects = sidecar.list(request).await.unwrap();
    assert!(objects[0].json.contains(&"[".repeat(DEPTH)), "it is too deep for a Struct");
}

#[tokio::test]
async fn a_filters_escapes_select_what_they_do_in_kubectl() {
    let (plane, space) = Space::shared().await;
    for (name, value) in [("eight", "8"), ("plain", "atb"), ("tab", "a\tb"), ("utf", "é\"")] {
        let container = json!({"name": "c", "image": "i", "env": [{"name": name, "value": value}]});
        let metadata = json!({"namespace": space.name, "name": name});
        let spec = json!({"containers": [container]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        space.api.create(&pod).await;
    }
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    for literal in [r#""a\tb""#, r#""\u0038""#, r"'\070'", r#"'\xc3\xa9"'"#] {
        let path = format!(".spec.containers[*].env[?(@.value=={literal})].name");
        let shown = kubectl_get(plane, &space, "pods", &format!("jsonpath={{.items[*]{path}}}"));
        let request =
            ListRequest { field_selector: format!("{path}!="), ..list("pods", &space.name) };
        let selected = sidecar.list(request).await.unwrap();
        assert_eq!(names(&selected), [str::from_utf8(&shown).unwrap()], "{literal}");
    }
}

/// A rule by which ConfigMaps come in pages, and `rewrite` changes each line of a page or a watch.
/// Only an aggregated API would send what these tests make of them.
fn rewriting(rewrite: fn(String) -> String) -> impl FnMut(&Seen) -> Action {
    move |request| match request.is_for("configmaps") {
        true if request.is_streaming_list() => Action::Fail(422),
        true => Action::Rewrite(Box::new(rewrite)),
        false => Action::Forward,
    }
}

#[tokio::test]
async fn items_with_missing_or_odd_metadata_are_held() {
    let (plane, space) = Space::shared().await;
    space.put("usual", "1").await;
    let (proxy, sidecar) = proxied(plane).await;
    proxy.intercept(rewriting(|line| {
        let odd = r#""warnings":[{"metadata":{"name":"no-item"}}],"items":[
            {"metadata":null,"items":[{"metadata":{"name":"no-item"}}]},
            {"kind":null,"metadata":{"name":"nulls","uid":null,"labels":{"name":null}}},
            {"metadata":{"name":"first","name":"repeats","labels":[1],"labels":{"name":"x"}}},
            {"metadata":{"name":"unasked","namespace":"another"}},"#;
        line.replacen(r#""items":["#, odd, 1)
    }));
    let objects = sidecar.list(space.list()).await.unwrap();
    assert_eq!(names(&objects), ["", "nulls", "repeats", "usual"]);
    assert!(objects.iter().all(|object| parse(object)["kind"] == "ConfigMap"));
    let labelled =
        sidecar.list(ListRequest { label_selector: "name".into(), ..space.list() }).await;
    assert_eq!(names(&labelled.unwrap()), ["repeats", "usual"]);
    let by_name = by_index("configmaps", &space.name, ".metadata.name", &["repeats"]);
    assert_eq!(names(&sidecar.get_by_index(by_name).await.unwrap()), ["repeats"]);
}

#[tokio::test]
async fn an_api_without_versions_is_listed_again_before_each_watch() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let (proxy, sidecar) = proxied(plane).await;
    proxy.intercept(rewriting(|line| line.replace("\"resourceVersion\"", "\"other\"")));
    let mut watcher = space.watcher(&sidecar).await;
    space.put("b", "1").await;
    assert_eq!(summary(&[watcher.next().await]), ["ADDED b"]);

    proxy.hold("configmaps");
    space.delete("a").await;
    proxy.end_watches("configmaps");
    assert_eq!(summary(&[watcher.next().await]), ["DELETED a INFERRED"]);
}

#[tokio::test]
async fn an_item_that_cannot_be_read_is_named_and_not_quoted() {
    let (plane, space) = Space::shared().await;
    space.put("broken", "private").await;
    let (proxy, sidecar) = proxied(plane).await;
    proxy.intercept(rewriting(|line| line.replace("\"private\"", "private")));
    let refusal = sidecar.list(space.list()).await.unwrap_err();
    let named = format!("\"{}/broken\"", space.name);
    assert_mentions(refusal.message(), &[&named, "malformed JSON"]);
    eventually("the log to name it", async || sidecar.log().contains(&named).then_some(())).await;
    assert!(!sidecar.log().contains("private") && !refusal.message().contains("private"));
}
