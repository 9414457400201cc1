//! Caches on demand, at any number of namespaces.

use futures::future::join_all;
use informerd_proto::v1::{GetRequest, ListRequest};
use informerd_tests::{ControlPlane, Sidecar, eventually, names};
use serde_json::{Value, json};
use tonic::Code;

use crate::fixture::{Space, assert_refused, get, limited, list, watch};

/// An object of a resource that other tests do not fill, since a wide cache lists all of it.
fn template(namespace: &str, name: &str, round: u32) -> Value {
    let metadata =
        json!({"namespace": namespace, "name": name, "labels": {"round": round.to_string()}});
    json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata,
           "template": {"spec": {"containers": [{"name": "a", "image": "a"}]}}})
}

/// The namespaces of each cache, where "" is a wide one.
async fn scopes(sidecar: &Sidecar) -> Vec<String> {
    let caches = sidecar.status().await.caches;
    caches.into_iter().map(|cache| cache.scope.unwrap().namespaces.concat()).collect()
}

#[tokio::test]
async fn the_default_flags_serve_reads_in_a_thousand_namespaces() {
    let (plane, space) = Space::shared().await;
    space.api.create(&template(&space.name, "a", 0)).await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let client = sidecar.cache();
    let read = |n| {
        let mut client = client.clone();
        async move { client.get(get("podtemplates", &format!("vacant-{n}"), "a")).await }
    };
    for reply in join_all((0..1000).map(read)).await {
        assert_refused(reply, Code::NotFound, &[]);
    }
    sidecar.get(get("podtemplates", &space.name, "a")).await.unwrap();
    let scopes = scopes(&sidecar).await;
    assert!(scopes.len() == 5 && scopes.contains(&String::new()), "{scopes:?}");
}

#[tokio::test]
async fn with_roles_alone_caches_stay_narrow_and_those_that_no_one_holds_make_room() {
    const MOST: usize = 8;
    let plane = ControlPlane::shared().await;
    let api = plane.api();
    let user = api.user().await;
    let rules =
        json!([{"apiGroups": [""], "resources": ["podtemplates"], "verbs": ["list", "watch"]}]);
    let mut namespaces = Vec::new();
    for _ in 0..3 * MOST {
        let namespace = api.namespace("tenant").await;
        api.grant(&user, &namespace, &rules).await;
        api.create(&template(&namespace, "a", 0)).await;
        namespaces.push(namespace);
    }
    let kubeconfig = plane.kubeconfig_for(&plane.url(), json!({"token": user.token}));
    let config = format!("limits: {{maxCaches: {MOST}}}");
    let sidecar = Sidecar::with_config(&kubeconfig, &config, &["--on-demand"]).await;
    let mut watcher = sidecar.watch(watch("podtemplates", &namespaces[0])).await.unwrap();
    let read =
        async |namespace: &String| sidecar.get(get("podtemplates", namespace, "a")).await.unwrap();

    for namespace in &namespaces {
        read(namespace).await;
    }
    // All at once, they take turns.
    join_all(namespaces.iter().map(read)).await;

    assert!(scopes(&sidecar).await.len() <= MOST);
    let is_narrow = async || scopes(&sidecar).await.iter().all(|scope| !scope.is_empty());
    eventually("only narrow caches", async || is_narrow().await.then_some(())).await;
    assert_eq!(sidecar.log().matches("may not read").count(), 1, "the wide cache is tried once");
    api.create(&template(&namespaces[0], "b", 0)).await;
    watcher.until("the change", |seen| seen.names() == ["a", "b"]).await;
    assert_eq!(watcher.resets, 0);
}

#[tokio::test]
async fn a_wide_cache_retires_beside_a_watched_namespace_while_others_change() {
    let (plane, space) = Space::shared().await;
    let elsewhere = space.api.namespace("elsewhere").await;
    space.api.create(&template(&space.name, "a", 0)).await;
    let sidecar = limited(plane, "idleTimeout: 2s").await;
    let _watcher = sidecar.watch(watch("podtemplates", &space.name)).await.unwrap();
    sidecar.list(list("podtemplates", "")).await.unwrap();

    let mut round = 0;
    eventually("the wide cache to retire", async || {
        round += 1;
        space.api.apply(&template(&elsewhere, "busy", round)).await;
        assert_eq!(names(&sidecar.list(list("podtemplates", &space.name)).await.unwrap()), ["a"]);
        (scopes(&sidecar).await == [&*space.name]).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_request_can_have_only_what_it_selects_downloaded() {
    let (plane, space) = Space::shared().await;
    for (name, round) in [("a", 1), ("b", 1), ("c", 1), ("d", 2)] {
        space.api.create(&template(&space.name, name, round)).await;
    }
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let whole = list("podtemplates", &space.name);
    let selected = ListRequest {
        label_selector: "round=1".into(),
        field_selector: "metadata.name!=b,.metadata.name!=c".into(),
        cache_selected: true,
        ..whole.clone()
    };
    assert_eq!(names(&sidecar.list(selected.clone()).await.unwrap()), ["a"]);
    let cache = sidecar.cache_status("podtemplates").await;
    assert_eq!((cache.objects, &*cache.scope.unwrap().field_selector), (2, "metadata.name!=b"));

    let unselected = GetRequest {
        label_selector: selected.label_selector,
        field_selector: selected.field_selector,
        cache_selected: true,
        ..get("podtemplates", &space.name, "d")
    };
    assert_refused(sidecar.get(unselected).await, Code::NotFound, &[]);
    assert_eq!(scopes(&sidecar).await.len(), 1);
    assert_eq!(names(&sidecar.list(whole).await.unwrap()), ["a", "b", "c", "d"]);
}
