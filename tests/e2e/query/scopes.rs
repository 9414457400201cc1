//! Caches that hold a part of a resource. None gives a silent subset or a false NOT_FOUND.

use informerd_proto::v1::{GetRequest, ListRequest, ListResponse, WatchRequest};
use informerd_tests::{
    Action, Api, ControlPlane, Proxy, Sidecar, config_map, eventually, names, parse, summary,
    unique,
};
use serde_json::{Value, json};
use tonic::Code::{FailedPrecondition, InvalidArgument, NotFound};

use super::{Setup, joined, labelled, meta, relabel, strings, synced};
use crate::fixture::{assert_refused, get, list, watch};

/// The first message of a List of whatever the cache holds.
async fn held(sidecar: &Sidecar, request: ListRequest) -> ListResponse {
    let request = ListRequest { cached_scope: true, ..request };
    sidecar.cache().list(request).await.unwrap().into_inner().message().await.unwrap().unwrap()
}

#[tokio::test]
async fn listed_namespaces_read_as_one_cache_and_need_only_roles() {
    let plane = ControlPlane::shared().await;
    let api = plane.api();
    // In the apiserver's order `x-b/` comes before `x/`.
    let second = api.namespace("listed").await;
    let (first, outside) = (api.namespace(&second).await, api.namespace("outside").await);
    let user = api.user().await;
    let rules =
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]}]);
    for namespace in [&first, &second] {
        api.grant(&user, namespace, &rules).await;
    }
    for (namespace, name) in [(&first, "z"), (&second, "a"), (&outside, "o")] {
        api.create(&config_map(namespace, name, "")).await;
    }
    let kubeconfig = plane.kubeconfig_for(&plane.url(), json!({"token": user.token}));
    let config = format!("caches: [{{resource: configmaps, namespaces: [{second}, {first}]}}]");
    let sidecar = Sidecar::with_config(&kubeconfig, &config, &[]).await;

    assert_eq!(names(&held(&sidecar, list("cm", "")).await.objects), ["z", "a"]);
    assert_eq!(joined(sidecar.list(list("cm", &second)).await), "a");
    assert_refused(sidecar.get(get("cm", &first, "a")).await, NotFound, &["a"]);

    assert_refused(sidecar.list(list("cm", "")).await, FailedPrecondition, &["cached_scope"]);
    assert_refused(
        sidecar.watch(watch("cm", "")).await.map(drop),
        FailedPrecondition,
        &["cached_scope"],
    );
    assert_refused(sidecar.list(list("cm", &outside)).await, FailedPrecondition, &[&outside]);
    for cached_scope in [false, true] {
        let request = GetRequest { cached_scope, ..get("cm", &outside, "o") };
        assert_refused(sidecar.get(request).await, FailedPrecondition, &[&outside]);
    }
    let ListResponse { objects, state, .. } = held(&sidecar, list("cm", &outside)).await;
    assert_eq!((objects, state.unwrap().missing_namespaces), (vec![], vec![outside.clone()]));

    let mut watcher =
        synced(&sidecar, WatchRequest { cached_scope: true, ..watch("cm", "") }).await;
    api.create(&config_map(&outside, "unseen", "")).await;
    let mut version = String::new();
    for namespace in [&first, &second] {
        version = meta(&api.create(&config_map(namespace, "new", "")).await, "resourceVersion");
        assert_eq!(summary(&watcher.take(1).await), ["ADDED new"]);
    }
    let fresh = |namespace| ListRequest {
        min_resource_version: version.clone(),
        cached_scope: true,
        ..list("cm", namespace)
    };
    assert_eq!(joined(sidecar.list(fresh(&second)).await), "a new");
    assert_refused(sidecar.list(fresh("")).await, InvalidArgument, &["namespace"]);
    assert_eq!(sidecar.status().await.caches.len(), 1);
}

/// Removes an empty namespace, as the namespace controller would.
async fn finalize(api: &Api, namespace: &Value) {
    let mut terminating = api.delete(namespace).await;
    terminating["spec"]["finalizers"] = json!([]);
    api.request("PUT", &format!("{}/finalize", Api::object_path(namespace)), &terminating).await;
}

#[tokio::test]
async fn a_namespace_selector_follows_namespaces_and_relists_no_other() {
    let plane = ControlPlane::shared().await;
    let (api, proxy, team) = (plane.api(), Proxy::start(plane).await, unique("team"));
    let namespace = |name: &str, team: &str| {
        let metadata = json!({"name": name, "labels": {"team": team}});
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    };
    let (steady, moving) = (unique("steady"), unique("moving"));
    api.create(&namespace(&steady, &team)).await;
    api.create(&config_map(&steady, "s", "")).await;
    let mover = api.create(&namespace(&moving, "other")).await;
    let m = api.create(&config_map(&moving, "m", "")).await;
    let config = format!("caches: [{{resource: configmaps, namespaceSelector: team={team}}}]");
    let sidecar = Sidecar::with_config(&plane.kubeconfig_via(&proxy.url()), &config, &[]).await;
    let members = async || sidecar.cache_status("configmaps").await.scope.unwrap().namespaces;

    let mut watcher =
        synced(&sidecar, WatchRequest { cached_scope: true, ..watch("cm", "") }).await;
    assert_eq!(watcher.names(), ["s"]);
    assert_refused(sidecar.list(list("cm", "")).await, FailedPrecondition, &["cached_scope"]);
    assert_refused(sidecar.get(get("cm", &moving, "m")).await, FailedPrecondition, &[&moving]);

    api.patch(&mover, &relabel(json!({"team": team}))).await;
    assert_eq!(summary(&watcher.take(1).await), ["ADDED m"]);
    assert_eq!(joined(sidecar.list(list("cm", &moving)).await), "m");
    assert_eq!(members().await, [&*moving, &*steady]);

    api.patch(&mover, &relabel(json!({"team": null}))).await;
    assert_eq!(summary(&watcher.take(1).await), ["DELETED m LEFT_SCOPE"]);
    assert_refused(sidecar.get(get("cm", &moving, "m")).await, FailedPrecondition, &[&moving]);

    api.patch(&mover, &relabel(json!({"team": team}))).await;
    assert_eq!(summary(&watcher.take(1).await), ["ADDED m"]);
    api.delete(&m).await;
    assert_eq!(summary(&watcher.take(1).await), ["DELETED m OBSERVED"]);
    finalize(&api, &mover).await;
    eventually("the namespace to leave", async || (members().await == [&*steady]).then_some(()))
        .await;

    api.create(&namespace(&moving, &team)).await;
    api.create(&config_map(&moving, "reborn", "")).await;
    assert_eq!(summary(&watcher.take(1).await), ["ADDED reborn"]);
    assert_eq!(names(&held(&sidecar, list("cm", "")).await.objects), ["reborn", "s"]);

    let requests = proxy.requests("configmaps");
    assert!(requests.iter().all(|seen| seen.path.contains("/namespaces/")));
    let lists =
        requests.iter().filter(|seen| seen.path.contains(&steady) && seen.is_streaming_list());
    assert_eq!(lists.count(), 1);
}

#[tokio::test]
async fn upstream_selectors_serve_only_requests_that_include_them() {
    let config = "  labelSelector: app\n  fieldSelector: metadata.name!=hidden";
    let s = Setup::start("configmaps", config).await;
    for (name, labels) in [("bare", json!({})), ("hidden", json!({"app": "web"}))] {
        let object = s.api.create(&config_map(&s.namespace, name, "")).await;
        s.api.patch(&object, &relabel(labels)).await;
    }
    let db = s.create(labelled("db", json!({"app": "db"}), json!({}))).await;
    let web = s.create(labelled("web", json!({"app": "web"}), json!({}))).await;
    assert_eq!(s.sidecar.cache_status("configmaps").await.objects, 2);

    let shown = "metadata.name!=hidden";
    let select = |labels: &str, fields: &str| ListRequest {
        label_selector: labels.into(),
        field_selector: fields.into(),
        ..s.list()
    };
    assert_eq!(joined(s.sidecar.list(select("app", shown)).await), "db web");
    assert_eq!(joined(s.sidecar.list(select("app=web", shown)).await), "web");
    assert_eq!(joined(s.sidecar.list(select("app", "metadata.name=db")).await), "db");
    for (labels, fields) in [("", ""), ("app", ""), ("", shown), ("app!=db", shown)] {
        assert_refused(
            s.sidecar.list(select(labels, fields)).await,
            FailedPrecondition,
            &["cached_scope"],
        );
    }
    assert_eq!(names(&held(&s.sidecar, select("app!=db", "")).await.objects), ["web"]);

    let loosely = |name| GetRequest { cached_scope: true, ..s.get(name) };
    assert_eq!(parse(&s.sidecar.get(loosely("db")).await.unwrap().object.unwrap()), db);
    assert_refused(s.sidecar.get(loosely("bare")).await, FailedPrecondition, &["may exist"]);
    let covered =
        GetRequest { label_selector: "app".into(), field_selector: shown.into(), ..s.get("bare") };
    assert_refused(s.sidecar.get(covered).await, NotFound, &["bare"]);

    let mut watcher = synced(&s.sidecar, WatchRequest { cached_scope: true, ..s.watch() }).await;
    s.api.patch(&web, &relabel(json!({"app": null}))).await;
    s.api.delete(&db).await;
    assert_eq!(
        summary(&watcher.take(2).await),
        ["DELETED web LEFT_SCOPE", "DELETED db LEFT_SCOPE"]
    );
}

fn secret(name: &str) -> Value {
    // The data is "confidential".
    let data = json!({"key": "Y29uZmlkZW50aWFs"});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data})
}

#[tokio::test]
async fn a_metadata_only_cache_downloads_no_body_and_answers_nothing_that_needs_one() {
    let mut s = Setup::start("secrets", "  metadataOnly: true").await;
    s.create(secret("listed")).await;
    let (sender, downloaded) = std::sync::mpsc::channel();
    s.proxy.intercept(move |_| {
        let sender = sender.clone();
        Action::Rewrite(Box::new(move |line| {
            sender.send(line.clone()).ok();
            line
        }))
    });
    s.sidecar.restart().await;
    s.sidecar.list(ListRequest { cached_scope: true, ..s.list() }).await.unwrap();
    let watched = s.create(secret("watched")).await;

    let downloaded: String = downloaded.try_iter().collect();
    assert!(downloaded.contains("\"listed\"") && downloaded.contains("\"watched\""));
    assert!(!downloaded.contains(watched["data"]["key"].as_str().unwrap()));

    let keys = ListRequest { keys_only: true, ..s.list() };
    assert_eq!(joined(s.sidecar.list(keys.clone()).await), "listed watched");
    let metadata = GetRequest { fields: strings(&["metadata"]), ..s.get("watched") };
    let all_it_has = GetRequest { cached_scope: true, ..s.get("watched") };
    for request in [metadata, all_it_has] {
        let object = s.sidecar.get(request).await.unwrap().object.unwrap();
        let expected =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": watched["metadata"]});
        assert_eq!((parse(&object), object.partial), (expected, true));
    }

    assert_refused(s.sidecar.get(s.get("watched")).await, FailedPrecondition, &["metadata"]);
    for cached_scope in [false, true] {
        let by_type =
            ListRequest { field_selector: "type=Opaque".into(), cached_scope, ..keys.clone() };
        assert_refused(s.sidecar.list(by_type).await, FailedPrecondition, &[".type"]);
    }
}

#[tokio::test]
async fn dropped_paths_are_gone_and_nothing_may_depend_on_them() {
    let s = Setup::start("configmaps", "  drop: [metadata.managedFields, .data.big]").await;
    let mut expected = s.create(labelled("x", json!({}), json!({"big": "1", "small": "2"}))).await;
    expected["metadata"].as_object_mut().unwrap().remove("managedFields").unwrap();
    expected["data"] = json!({"small": "2"});
    let object = s.sidecar.get(s.get("x")).await.unwrap().object.unwrap();
    assert_eq!((parse(&object), object.partial), (expected, true));
    assert_eq!(s.lookup(".data.small", &["2"]).await, "x");

    let select = ListRequest { field_selector: ".data.big=1".into(), ..s.list() };
    let changed = WatchRequest { changed: strings(&[".data.big"]), ..s.watch() };
    for result in [
        s.sidecar.list(select).await.map(drop),
        s.sidecar.get_by_index(s.index(".data.big", &["1"])).await.map(drop),
        s.sidecar.watch(changed).await.map(drop),
    ] {
        assert_refused(result, FailedPrecondition, &[".data.big"]);
    }
}
