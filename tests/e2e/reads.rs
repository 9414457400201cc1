//! Get, List and GetByIndex: names of resources, the two ways to sync, order and indexes.

use futures::future::join_all;
use informerd_proto::v1::{ListRequest, cache_status::Phase};
use informerd_tests::{Api, ControlPlane, Seen, Sidecar, config_map, eventually, names, parse};
use serde_json::json;

use crate::fixture::{
    CROWD, Space, bodies, by_index, crowded_space, get, limited, list, old_plane, proxied, watch,
};

#[tokio::test]
async fn every_spelling_of_a_builtin_resource_reads_one_cache() {
    let (plane, space) = Space::shared().await;
    let labels = json!({"app": "web"});
    let pod = json!({"containers": [{"name": "web", "image": "nginx"}]});
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": space.name, "name": "web"},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    });
    let deployment = space.api.create(&deployment).await;
    let map = space.put("web", "1").await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;

    let deployments = "deployments deployment deploy Deployment DEPLOY deployments.apps deploy.apps \
        deployments.v1.apps Deployment.v1.apps apps/v1/deployments apps/v1/Deployment";
    let maps = "configmaps cm ConfigMap v1/configmaps v1/ConfigMap";
    for (spellings, expected) in [(deployments, deployment), (maps, map)] {
        for spelling in spellings.split_whitespace() {
            let reply = sidecar.get(get(spelling, &space.name, "web")).await.expect(spelling);
            assert_eq!(parse(&reply.object.unwrap()), expected, "{spelling}");
        }
    }
    let mut caches: Vec<_> =
        sidecar.status().await.caches.into_iter().map(|c| c.resource).collect();
    caches.sort();
    assert_eq!(caches, ["apps/v1/deployments", "v1/configmaps"]);
}

#[tokio::test]
async fn an_ambiguous_name_means_what_it_does_to_kubectl() {
    let (plane, space) = Space::shared().await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    for (spelling, meant) in [
        ("events", "v1/events"),
        ("events.events.k8s.io", "events.k8s.io/v1/events"),
        ("hpa", "autoscaling/v2/horizontalpodautoscalers"),
        ("horizontalpodautoscalers.v1.autoscaling", "autoscaling/v1/horizontalpodautoscalers"),
    ] {
        let cached = async || sidecar.status().await.caches.iter().any(|c| c.resource == meant);
        assert!(!cached().await, "{meant} was cached before {spelling}");
        sidecar.list(list(spelling, &space.name)).await.expect(spelling);
        assert!(cached().await, "{spelling} is not {meant}");
    }
}

#[tokio::test]
async fn many_clients_under_many_spellings_cost_the_apiserver_one_watch() {
    let (plane, space) = Space::shared().await;
    let mut crd = Api::crd("reads.example.com", "Gizmo");
    crd["spec"]["names"]["shortNames"] = json!(["gz"]);
    space.api.install_crd(&crd).await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;

    let spellings = ["gizmos", "gizmo", "gz", "Gizmo", "gizmos.reads.example.com"]
        .into_iter()
        .chain(["gizmos.v1.reads.example.com", "reads.example.com/v1/gizmos"]);
    let opening = spellings.cycle().take(21).map(|name| sidecar.watch(watch(name, "")));
    let mut watchers = join_all(opening).await;
    // The cluster-wide cache covers this one too.
    watchers.push(sidecar.watch(watch("gz", &space.name)).await);
    let metadata = json!({"namespace": space.name, "name": "one"});
    let gizmo =
        json!({"apiVersion": "reads.example.com/v1", "kind": "Gizmo", "metadata": metadata});
    space.api.create(&gizmo).await;
    for watcher in &mut watchers {
        watcher.as_mut().unwrap().until("the gizmo", |seen| seen.names() == ["one"]).await;
    }

    assert_eq!(space.api.open_watches("gizmos").await, 1);
    assert_eq!(sidecar.cache_status("gizmos").await.watchers, 22);
}

#[tokio::test]
async fn a_named_cache_syncs_before_anyone_asks() {
    let plane = ControlPlane::shared().await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &["--cache", "ns"]).await;
    let cache = eventually("the cache to sync", async || {
        sidecar.status().await.caches.pop().filter(|cache| cache.phase() == Phase::Live)
    })
    .await;
    assert_eq!(
        (&*cache.resource, cache.on_demand, &*cache.last_error),
        ("v1/namespaces", false, "")
    );
    assert!(cache.objects > 0 && cache.bytes > 0, "{cache:?}");
    let reply = sidecar.get(get("namespaces", "", "default")).await.unwrap();
    assert_eq!(reply.object.unwrap().namespace, "");
    let state = reply.state.unwrap();
    assert!(!state.stale && state.last_contact.is_some() && !state.resource_version.is_empty());
}

#[tokio::test]
async fn a_current_etcd_syncs_by_one_streaming_list() {
    let (plane, space) = Space::shared().await;
    space.put("before", "1").await;
    let (proxy, sidecar) = proxied(plane).await;
    let mut watchers = [space.watcher(&sidecar).await];
    let requests = proxy.requests("configmaps");
    assert!(requests.iter().all(Seen::is_watch), "no pages: {requests:?}");
    assert!(requests[0].is_streaming_list());
    assert_eq!(requests[0].param("resourceVersionMatch"), Some("NotOlderThan"));
    assert_eq!(requests[0].param("allowWatchBookmarks"), Some("true"));
    assert_eq!(requests[0].param("resourceVersion").unwrap_or(""), "", "a consistent read");

    space.put("after", "1").await;
    space.assert_converged(&sidecar, &mut watchers).await;
}

#[tokio::test]
async fn an_old_etcd_syncs_by_pages() {
    let space = crowded_space().await;
    let (proxy, sidecar) = proxied(old_plane().await).await;
    assert_eq!(sidecar.list(space.list()).await.unwrap().len(), CROWD);
    space.assert_converged(&sidecar, &mut []).await;

    let requests = proxy.requests("configmaps");
    assert!(requests[0].is_streaming_list(), "it tries streaming first");
    let pages: Vec<_> = requests.iter().filter(|r| r.param("limit") == Some("500")).collect();
    let continued: Vec<_> = pages.iter().map(|page| page.param("continue").is_some()).collect();
    assert_eq!(continued, [false, true]);
    assert_eq!(pages[0].param("resourceVersion").unwrap_or(""), "", "a consistent read");
}

#[tokio::test]
async fn a_list_has_the_order_of_the_apiserver() {
    let (plane, space) = Space::shared().await;
    // `-` sorts before `/`, so the longer namespace comes first.
    let longer = format!("{}-a", space.name);
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": longer}});
    space.api.create(&namespace).await;
    space.api.install_crd(&Api::crd("reads.example.com", "Rung")).await;
    for namespace in [&space.name, &longer] {
        for name in ["b", "a.b", "a", "a-b", "a10", "a9"] {
            let metadata = json!({"namespace": namespace, "name": name});
            let kind = "Rung";
            let rung =
                json!({"apiVersion": "reads.example.com/v1", "kind": kind, "metadata": metadata});
            space.api.create(&rung).await;
        }
    }
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    for namespace in ["", &space.name] {
        let ours = sidecar.list(list("rungs", namespace)).await.unwrap();
        assert_eq!(bodies(&ours), space.api.list("reads.example.com/v1/Rung", namespace).await);
    }
}

#[tokio::test]
async fn an_empty_list_is_one_message_and_a_cut_one_says_so() {
    let (plane, space) = Space::shared().await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let only_message = async |limit| {
        let request = ListRequest { limit, ..space.list() };
        let mut stream = sidecar.cache().list(request).await.unwrap().into_inner();
        let message = stream.message().await.unwrap().unwrap();
        assert_eq!(stream.message().await.unwrap(), None);
        assert!(message.state.is_some_and(|state| !state.resource_version.is_empty()));
        (message.objects.len(), message.truncated)
    };
    assert_eq!(only_message(0).await, (0, false));

    space.put("a", "1").await;
    space.put("b", "1").await;
    space.assert_converged(&sidecar, &mut []).await;
    assert_eq!(only_message(1).await, (1, true));
    assert_eq!(only_message(2).await, (2, false));
}

#[tokio::test]
async fn the_owner_and_label_indexes_follow_changes() {
    let (plane, space) = Space::shared().await;
    let child = |name: &str, tier: &str, owners: &[&str]| {
        let owner = |uid| json!({"apiVersion": "v1", "kind": "Pod", "name": uid, "uid": uid});
        let mut child = config_map(&space.name, name, "");
        child["metadata"]["labels"] = json!({"example.com/tier": tier});
        child["metadata"]["ownerReferences"] = owners.iter().map(owner).collect();
        child
    };
    space.api.apply(&child("a", "web", &["x"])).await;
    space.api.apply(&child("b", "db", &["x", "y"])).await;
    space.api.apply(&child("c", "", &[])).await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let find = async |index: &str, values: &[&str]| {
        let found = sidecar.get_by_index(by_index("cm", &space.name, index, values)).await;
        names(&found.unwrap()).join(" ")
    };
    assert_eq!(find("owner", &["y"]).await, "b");
    assert_eq!(find("owner", &["y", "x", "x"]).await, "a b");
    assert_eq!(find("label:example.com/tier", &["web"]).await, "a");
    assert_eq!(find("label:example.com/tier", &[""]).await, "c");
    assert_eq!(find("label:absent", &[""]).await, "");
    assert_eq!(find("namespace", &[&space.name]).await, "a b c");
    assert_eq!(find("namespace", &["default"]).await, "");

    let mut watcher = space.watcher(&sidecar).await;
    space.api.apply(&child("a", "db", &["y"])).await;
    space.delete("b").await;
    watcher.take(2).await;
    assert_eq!(find("owner", &["x"]).await, "");
    assert_eq!(find("owner", &["y"]).await, "a");
    assert_eq!(find("label:example.com/tier", &["web"]).await, "");
    assert_eq!(find("label:example.com/tier", &["db"]).await, "a");
}

#[tokio::test]
async fn an_idle_cache_is_retired_and_a_watched_one_is_not() {
    let (plane, space) = Space::shared().await;
    space.api.install_crd(&Api::crd("reads.example.com", "Idler")).await;
    let sidecar = limited(plane, "idleTimeout: 1s").await;
    let mut watcher = space.watcher(&sidecar).await;
    sidecar.list(list("idlers", "")).await.unwrap();
    eventually("the idle cache and its watch to go", async || {
        let caches = sidecar.status().await.caches.len();
        (caches == 1 && space.api.open_watches("idlers").await == 0).then_some(())
    })
    .await;
    space.put("a", "1").await;
    assert_eq!(space.events(&mut watcher).await, ["ADDED a"]);
    assert_eq!(sidecar.list(list("idlers", "")).await.unwrap(), []);
}
