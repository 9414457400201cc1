//! Which caches a request starts, and which may answer it.

use informerd_tests::{Action, Api, HttpClient, KubeSidecar, Proxy, Scratch, eventually, unique};
use serde_json::json;

use super::{maps, next, served, served_watch};
use crate::fixture::{Space, old_plane};

const WATCH: &str = "watch=1&resourceVersion=0";

#[tokio::test]
async fn only_an_allowed_watch_with_no_selector_starts_a_cache_and_never_a_wider_one() {
    let (plane, space) = Space::shared().await;
    let kube = KubeSidecar::start(plane, &[]).await;
    let stranger = kube.client.with_token(&space.api.user().await.token);
    for (client, path, outcome) in [
        (&kube.client, maps(&space, "resourceVersion=0"), "not-cached"),
        (&kube.client, maps(&space, &format!("{WATCH}&labelSelector=a")), "not-cached"),
        (
            &kube.client,
            format!("/api/v1/pods?{WATCH}&fieldSelector=spec.nodeName%3Dn"),
            "not-cached",
        ),
        (&kube.client, format!("/api/v1/secrets?{WATCH}"), "not-cached"),
        (&stranger, maps(&space, WATCH), "not-authorized"),
    ] {
        assert_eq!(client.watch(&path).await.outcome(), outcome, "{path}");
    }
    assert_eq!(kube.sidecar.status().await.caches, []);

    for n in 0..6 {
        served_watch(&kube.client, &format!("/api/v1/namespaces/ns-{n}/pods?{WATCH}")).await;
    }
    served(&kube.client, "/api/v1/namespaces/ns-5/pods?resourceVersion=0&labelSelector=a").await;
    assert_eq!(kube.client.get("/api/v1/pods?resourceVersion=0").await.outcome(), "not-cached");
}

#[tokio::test]
async fn a_cache_answers_only_what_it_holds_whole() {
    let (plane, space) = Space::shared().await;
    let dir = Scratch::new();
    let config = json!({"caches": [
        {"resource": "pods", "drop": [".metadata.managedFields"]},
        {"resource": "secrets", "metadataOnly": true},
        {"resource": "configmaps", "namespaces": [space.name, "default"], "labelSelector": "name"},
    ]});
    let config = dir.write("config.yaml", config.to_string());
    let kube = KubeSidecar::start(plane, &["--config", config.to_str().unwrap()]).await;
    let metadata = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
    for (path, accept, outcome) in [
        ("/api/v1/secrets?resourceVersion=0".into(), metadata, "served"),
        (maps(&space, "resourceVersion=0&labelSelector=name%3Da"), "*/*", "served"),
        ("/api/v1/pods?resourceVersion=0".into(), "*/*", "partial-cache"),
        ("/api/v1/secrets?resourceVersion=0".into(), "*/*", "not-cached"),
        (maps(&space, "resourceVersion=0"), "*/*", "not-cached"),
        ("/api/v1/configmaps?resourceVersion=0&labelSelector=name".into(), "*/*", "not-cached"),
    ] {
        eventually(&format!("{path} to be {outcome}"), async || {
            let request = http::Request::get(&path).header("accept", accept);
            (kube.client.send(request, Default::default()).await.outcome() == outcome).then_some(())
        })
        .await;
    }

    // The apiserver reports an object that leaves the cache's selector as the listener must.
    let from = super::number(&space.put("a", "").await);
    let path = maps(&space, &format!("watch=1&resourceVersion={from}&labelSelector=name%3Da"));
    let mut direct = HttpClient::admin(plane).watch(&path).await;
    let mut cached = served_watch(&kube.client, &path).await;
    let object = informerd_tests::config_map(&space.name, "a", "");
    space.api.patch(&object, &json!({"metadata": {"labels": null}})).await;
    assert_eq!(cached.next().await, direct.next().await);
}

/// The test control plane has no aggregated API, so the proxy hides a CRD to make one.
#[tokio::test]
async fn a_resource_that_has_no_crd_starts_no_cache() {
    let (plane, space) = Space::shared().await;
    let group = unique("aggregated") + ".example.com";
    space.api.install_crd(&Api::crd(&group, "Thing")).await;
    let proxy = Proxy::with_tls(plane).await;
    proxy.intercept(|seen| match seen.path.split_once("/customresourcedefinitions/") {
        Some((_, name)) => Action::Absent(name.into()),
        None => Action::Forward,
    });
    let kube = KubeSidecar::start_with(plane, &plane.kubeconfig_via(&proxy.url()), &[]).await;
    let path = format!("/apis/{group}/v1/things?{WATCH}");
    eventually("discovery to know the resource", async || {
        (kube.client.watch(&path).await.outcome() == "not-built-in-or-crd").then_some(())
    })
    .await;
    assert_eq!(kube.sidecar.status().await.caches, []);
}

#[tokio::test]
async fn an_apiserver_without_streaming_lists_refuses_them_itself() {
    let plane = old_plane().await;
    let space = Space::new(plane).await;
    space.put("a", "").await;
    let kube = KubeSidecar::start(plane, &[]).await;
    assert_eq!(next(&mut served_watch(&kube.client, &maps(&space, WATCH)).await).await, "ADDED a");
    let streaming = format!(
        "{WATCH}&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true"
    );
    assert_eq!(kube.client.watch(&maps(&space, &streaming)).await.outcome(), "unsupported");
}
