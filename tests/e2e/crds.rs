//! Custom resources whose definitions come and go.

use informerd_proto::v1::state::Reason;
use informerd_tests::{
    Api, ControlPlane, Etcd, Sidecar, eventually, names, parse, summary, unique,
};
use serde_json::{Value, json};
use tonic::Code;

use crate::fixture::{
    Space, assert_mentions, assert_refused, custom, get, list, remove_crd, watch,
};

fn object(space: &Space, kind: &str, name: &str) -> Value {
    let metadata = json!({"namespace": space.name, "name": name});
    json!({"apiVersion": "crds.example.com/v1", "kind": kind, "metadata": metadata})
}

#[tokio::test]
async fn a_cache_follows_its_crd_through_install_removal_and_reinstall() {
    let (plane, space) = Space::shared().await;
    let flags = ["--cache", "comets.crds.example.com", "--cache", "namespaces"];
    let sidecar = Sidecar::start(&plane.kubeconfig(), &flags).await;
    let not_served = Code::FailedPrecondition;
    assert_refused(sidecar.list(list("comets", "")).await, not_served, &["comets"]);
    sidecar.get(get("namespaces", "", "default")).await.expect("other caches are served");
    eventually("Status to say so", async || {
        (!sidecar.cache_status("comets").await.last_error.is_empty()).then_some(())
    })
    .await;

    let crd = Api::crd("crds.example.com", "Comet");
    space.api.install_crd(&crd).await;
    space.api.create(&object(&space, "Comet", "first")).await;
    let mut watcher =
        eventually("it to be served", async || sidecar.watch(watch("comets", "")).await.ok()).await;
    watcher.until_synced().await;
    watcher.until("the first", |seen| seen.names() == ["first"]).await;

    space.api.delete(&crd).await;
    let events = watcher
        .until("NOT_SERVED", |seen| {
            seen.state.reason() == Reason::NotServed && seen.objects.is_empty()
        })
        .await;
    assert_mentions(summary(&events).join(", "), &["DELETED first"]);
    assert_refused(sidecar.get(get("comets", &space.name, "first")).await, not_served, &["comets"]);

    space.api.install_crd(&crd).await;
    space.api.create(&object(&space, "Comet", "second")).await;
    let events = watcher.until("the second", |seen| seen.names() == ["second"]).await;
    assert_eq!(summary(&events), ["ADDED second"]);
    let log = sidecar.log();
    let complaints = log.lines().filter(|line| line.contains("WARN") || line.contains("ERROR"));
    assert!((1..=4).contains(&complaints.count()), "it complains once for each absence");
}

#[tokio::test]
async fn a_crd_installed_after_discovery_is_found_on_demand() {
    let (plane, space) = Space::shared().await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let request = list("meteors", &space.name);
    assert_refused(sidecar.list(request.clone()).await, Code::FailedPrecondition, &["meteors"]);

    space.api.install_crd(&Api::crd("crds.example.com", "Meteor")).await;
    space.api.create(&object(&space, "Meteor", "a")).await;
    let found = eventually("discovery", async || sidecar.list(request.clone()).await.ok()).await;
    assert_eq!(names(&found), ["a"]);
}

#[tokio::test]
async fn every_call_follows_a_crd_that_returns_with_another_scope() {
    let (plane, space) = Space::shared().await;
    let mut crd = Api::crd(&format!("{}.example.com", unique("scope")), "Quasar");
    space.api.install_crd(&crd).await;
    space.api.create(&custom(&crd, &space.name, "old")).await;
    let name = crd["metadata"]["name"].as_str().unwrap().to_owned();
    let configured = Sidecar::start(&plane.kubeconfig(), &["--cache", &name]).await;
    let on_demand = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let mut watchers = Vec::new();
    for sidecar in [&configured, &on_demand] {
        let mut watcher = sidecar.watch(watch(&name, "")).await.unwrap();
        watcher.until_synced().await;
        watchers.push(watcher);
    }
    // This one has the old scope from discovery, and no cache to tell it otherwise.
    let uncached = Sidecar::start(&plane.kubeconfig(), &[]).await;
    uncached.get(get("namespaces", "", "default")).await.unwrap();
    let namespaced = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let mut in_namespace = namespaced.watch(watch(&name, &space.name)).await.unwrap();

    remove_crd(&space.api, &crd).await;
    crd["spec"]["scope"] = json!("Cluster");
    space.api.install_crd(&crd).await;
    space.api.create(&custom(&crd, "", "new")).await;

    uncached.get(get(&name, "", "new")).await.expect("the first call sees the new scope");
    for sidecar in [&configured, &on_demand] {
        eventually("Get", async || sidecar.get(get(&name, "", "new")).await.ok()).await;
        assert_eq!(names(&sidecar.list(list(&name, "")).await.unwrap()), ["new"]);
        let refused = sidecar.list(list(&name, &space.name)).await;
        assert_refused(refused, Code::InvalidArgument, &["cluster-scoped"]);
        assert_eq!(sidecar.status().await.caches.len(), 1);
    }
    space.api.create(&custom(&crd, "", "newer")).await;
    for watcher in &mut watchers {
        watcher.until("the new objects", |seen| seen.names() == ["new", "newer"]).await;
    }
    let end =
        eventually("the watch of a namespace to end", async || in_namespace.message().await.err());
    assert_refused::<()>(
        Err(end.await),
        Code::InvalidArgument,
        &["scope has changed", "cluster-scoped"],
    );
}

#[tokio::test]
async fn an_open_watch_moves_to_the_next_version_unless_it_named_the_old_one() {
    let (plane, space) = Space::shared().await;
    let group = format!("{}.example.com", unique("version"));
    let mut crd = Api::crd(&group, "Pulsar");
    space.api.install_crd(&crd).await;
    space.api.create(&custom(&crd, &space.name, "a")).await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let mut any = sidecar.watch(watch(&format!("pulsars.{group}"), &space.name)).await.unwrap();
    let mut pinned =
        sidecar.watch(watch(&format!("{group}/v1/pulsars"), &space.name)).await.unwrap();

    let mut v2 = crd["spec"]["versions"][0].clone();
    v2["name"] = json!("v2");
    v2["storage"] = json!(false);
    crd["spec"]["versions"][0]["served"] = json!(false);
    crd["spec"]["versions"].as_array_mut().unwrap().insert(0, v2);
    space.api.install_crd(&crd).await;

    let is_v2 = |object| parse(object)["apiVersion"] == format!("{group}/v2");
    any.until("the object at v2", |seen| seen.resets == 1 && !seen.objects.is_empty()).await;
    assert!(any.objects.values().all(is_v2) && !any.state.stale);
    pinned.until("NOT_SERVED", |seen| seen.state.reason() == Reason::NotServed).await;
    assert_eq!(pinned.names(), ["a"]);

    crd["spec"]["versions"][1]["served"] = json!(true);
    space.api.install_crd(&crd).await;
    space.api.create(&custom(&crd, &space.name, "b")).await;
    for watcher in [&mut any, &mut pinned] {
        watcher.until("the next object", |seen| seen.names() == ["a", "b"]).await;
    }
}

#[tokio::test]
async fn a_name_in_use_keeps_its_meaning_when_another_group_takes_it_too() {
    let (plane, space) = Space::shared().await;
    let (first, second) =
        (Api::crd("z.nebulas.example.com", "Nebula"), Api::crd("a.nebulas.example.com", "Nebula"));
    space.api.install_crd(&first).await;
    space.api.create(&custom(&first, &space.name, "mine")).await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let _watcher = sidecar.watch(watch("nebulas", &space.name)).await.unwrap();

    space.api.install_crd(&second).await;
    space.api.create(&custom(&second, &space.name, "theirs")).await;
    // This is the first that the sidecar hears of the second group.
    sidecar.get(get("nebulas.a.nebulas.example.com", &space.name, "theirs")).await.unwrap();

    for name in ["nebulas", "Nebula"] {
        sidecar.get(get(name, &space.name, "mine")).await.unwrap();
    }
    assert_mentions(
        sidecar.log(),
        &["nebulas is now ambiguous", "a.nebulas.example.com/v1/nebulas"],
    );
}

#[tokio::test]
async fn an_aggregated_api_that_is_down_is_unavailable_and_not_missing() {
    // Its discovery fails for every client, so it needs a control plane of its own.
    let plane = ControlPlane::start(Etcd::Current).await;
    let service = json!({
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": "v1.meters.example.com"},
        "spec": {
            "group": "meters.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
            "service": {"namespace": "default", "name": "nonesuch"}, "insecureSkipTLSVerify": true,
        },
    });
    plane.api().create(&service).await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let read = async |name| sidecar.get(get(name, "default", "a")).await;

    eventually("discovery to list the group", async || {
        read("meters").await.err().filter(|status| status.code() == Code::Unavailable)
    })
    .await;
    for name in ["meters", "meters.meters.example.com", "meters.example.com/v1/meters"] {
        assert_refused(read(name).await, Code::Unavailable, &["meters.example.com", "apiservices"]);
    }
    assert_refused(read("meters.other.example.com").await, Code::FailedPrecondition, &["CRD"]);
    assert_refused(read("configmaps").await, Code::NotFound, &[]);
}
