//! Which changes become which keys.

use informerd_proto::v1::{GetRequest, Key, item::Absence};
use informerd_tests::{Action, unique};

use super::*;

impl World {
    fn owning(&self) -> Join {
        Join { owns: vec![self.source("serviceaccounts")], ..self.definition() }
    }

    fn watching(&self, to: To) -> Join {
        let mapping = Mapping {
            source: Some(self.source("serviceaccounts")),
            to: Some(to),
            ..Mapping::default()
        };
        Join { watches: vec![mapping], ..self.definition() }
    }
}

#[tokio::test]
async fn a_primary_comes_at_the_start_and_when_it_is_created_changed_or_deleted() {
    let world = World::new().await;
    world.put("old", "1").await;
    let mut worker = world.join(world.definition()).await;
    let first = worker.reconcile(&["old"]).await.remove(0);
    assert_eq!((&first.namespace, first.attempt, value(&first)), (&world.ns, 1, Ok("1".into())));

    for version in ["1", "2"] {
        world.put("new", version).await;
        assert_eq!(value(&worker.reconcile(&["new"]).await[0]), Ok(version.into()));
    }
    world.api.delete(&config_map(&world.ns, "new", "")).await;
    assert_eq!(value(&worker.expect("new").await), Err(Absence::NotFound));
}

#[tokio::test]
async fn selectors_and_changed_paths_decide_what_wakes_a_key() {
    let world = World::new().await;
    let primary = Source {
        label_selector: "!ignored".into(),
        field_selector: "metadata.name!=hidden".into(),
        changed: vec![".data".into()],
        ..world.source("cm")
    };
    let mut worker = world.join(Join { primary: Some(primary), ..world.definition() }).await;
    let a = world.put("a", "1").await;
    worker.reconcile(&["a"]).await;

    world.put("hidden", "1").await;
    world.api.patch(&a, &json!({"metadata": {"labels": {"noise": "1"}}})).await;
    world.put("later", "1").await;
    worker.reconcile(&["later"]).await;
    world.put("a", "2").await;
    worker.reconcile(&["a"]).await;
    world.api.patch(&a, &json!({"metadata": {"labels": {"ignored": "yes"}}})).await;
    assert_eq!(value(&worker.expect("a").await), Err(Absence::NotSelected));
}

#[tokio::test]
async fn an_owned_object_wakes_its_old_and_new_controller_and_no_other_owner() {
    let world = World::new().await;
    let (a, b) = (world.put("a", "1").await, world.put("b", "1").await);
    world.put_child("early", controlled_by(&a)).await;
    let mut worker = world.join(world.owning()).await;
    worker.reconcile(&["a", "b"]).await;

    let strangers =
        [("controller", json!(false)), ("kind", json!("Pod")), ("apiVersion", json!("x.test/v1"))];
    for (field, other) in strangers {
        let mut metadata = controlled_by(&a);
        metadata["ownerReferences"][0][field] = other;
        world.put_child(&field.to_lowercase(), metadata).await;
    }
    world.put_child("child", controlled_by(&b)).await;
    worker.reconcile(&["b"]).await;
    let child = world.put_child("child", controlled_by(&a)).await;
    worker.reconcile(&["a", "b"]).await;
    world.api.delete(&child).await;
    worker.reconcile(&["a"]).await;
}

#[tokio::test]
async fn a_cluster_scoped_primary_is_woken_by_the_namespaced_objects_that_it_owns() {
    let world = World::new().await;
    let name = unique("owner");
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name},
    });
    let role = world.api.create(&role).await;
    let field_selector = format!("metadata.name={name}");
    let primary = Source { resource: "clusterroles".into(), field_selector, ..Source::default() };
    let mut worker = world.join(Join { primary: Some(primary), ..world.owning() }).await;
    worker.reconcile(&[&name]).await;

    world.put_child("child", controlled_by(&role)).await;
    let item = worker.expect(&name).await;
    assert_eq!(item.namespace, "");
    assert!(matches!(item.primary, Some(item::Primary::Object(_))), "{item:?}");
    assert_status(
        &world.enqueue(&name).await.unwrap_err(),
        Code::InvalidArgument,
        "cluster-scoped",
    );
}

#[tokio::test]
async fn a_path_names_the_primaries_and_none_is_shown_from_outside_the_primarys_namespace() {
    let world = World::with_config("caches: [{resource: configmaps}]", &["--on-demand"]).await;
    let elsewhere = world.api.namespace("elsewhere").await;
    world.api.create(&config_map(&elsewhere, "b", "private")).await;
    let to =
        ByPath { name: ".metadata.labels.app".into(), namespace: ".metadata.labels.ns".into() };
    let mut worker = world.join(world.watching(To::ByPath(to))).await;

    world.put_child("child", json!({"labels": {"app": "a"}})).await;
    assert_eq!(worker.reconcile(&["a"]).await[0].namespace, world.ns);
    world.put_child("child", json!({"labels": {"app": "b", "ns": elsewhere}})).await;
    let items = worker.reconcile(&["a", "b"]).await;
    assert_eq!((&items[1].namespace, value(&items[1])), (&elsewhere, Err(Absence::OutOfScope)));
}

#[tokio::test]
async fn an_index_finds_the_primaries_that_name_the_changed_object() {
    let world = World::new().await;
    for (name, account) in [("a", "shared"), ("b", "shared"), ("c", "own")] {
        world.put(name, account).await;
    }
    let elsewhere = world.api.namespace("elsewhere").await;
    world.api.create(&config_map(&elsewhere, "far", "shared")).await;
    let label_selector = format!("test={}", world.ns);
    for (ns, name) in [(&world.ns, "a"), (&world.ns, "b"), (&world.ns, "c"), (&elsewhere, "far")] {
        let labels = json!({"metadata": {"labels": {"test": world.ns}}});
        world.api.patch(&config_map(ns, name, ""), &labels).await;
    }
    let primary = Source { namespace: String::new(), label_selector, ..world.source("cm") };
    let mut workers = Vec::new();
    for all_namespaces in [false, true] {
        let to = ByIndex { index: ".data.value".into(), all_namespaces, ..ByIndex::default() };
        let (queue, primary) = (all_namespaces.to_string(), Some(primary.clone()));
        let mut worker =
            world.join(Join { queue, primary, ..world.watching(To::ByIndex(to)) }).await;
        worker.reconcile(&["a", "b", "c", "far"]).await;
        workers.push(worker);
    }

    world.put_child("shared", json!({})).await;
    workers[0].reconcile(&["a", "b"]).await;
    workers[1].reconcile(&["a", "b", "far"]).await;
    world.put_child("own", json!({})).await;
    for worker in &mut workers {
        worker.reconcile(&["c"]).await;
    }
}

#[tokio::test]
async fn a_fixed_key_comes_at_the_start_and_for_every_selected_change() {
    let world = World::new().await;
    let mut join = world.watching(To::Key(Key { namespace: String::new(), name: "all".into() }));
    join.watches[0].source.as_mut().unwrap().label_selector = "counts".into();
    let mut worker = world.join(join).await;
    worker.reconcile(&["all"]).await;
    world.put_child("child", json!({"labels": {"counts": "yes"}})).await;
    worker.reconcile(&["all"]).await;
    enqueue(&world.sidecar, "", "all").await.unwrap();
    worker.reconcile(&["all"]).await;
}

#[tokio::test]
async fn a_metadata_only_cache_serves_as_primary_and_as_owned() {
    let config = "caches: [{resource: cm, namespaces: [NAMESPACE], metadataOnly: true},
                           {resource: sa, namespaces: [NAMESPACE], metadataOnly: true}]";
    let world = World::with_config(config, &[]).await;
    let primary = Some(Source { cached_scope: true, ..world.source("cm") });
    let mut worker = world.join(Join { primary, ..world.owning() }).await;
    let a = world.put("a", "1").await;
    worker.reconcile(&["a"]).await;
    world.put_child("child", controlled_by(&a)).await;
    let item = worker.expect("a").await;
    assert!(matches!(&item.primary, Some(item::Primary::Object(a)) if a.partial), "{item:?}");
}

#[tokio::test]
async fn a_relist_wakes_only_the_keys_that_changed_during_the_gap() {
    let world = World::new().await;
    let deleted = world.put("deleted", "1").await;
    world.put("changed", "1").await;
    world.put("a-bystander", "1").await;
    let mut worker = world.join(world.definition()).await;
    worker.reconcile(&["a-bystander", "changed", "deleted"]).await;

    let changes = async {
        world.api.delete(&deleted).await;
        world.put("changed", "2").await;
    };
    world.during_a_gap("configmaps", changes).await;
    let items = worker.reconcile(&["changed", "deleted"]).await;
    assert_eq!([value(&items[0]), value(&items[1])], [Ok("2".into()), Err(Absence::NotFound)]);
    world.status_is(|queue| queue.depth + queue.in_flight == 0).await;
}

/// The differences that a relist finds enter the log together, so a tiny one overflows. That
/// the bystander comes again shows that the queue did fall off it.
#[tokio::test]
async fn no_delete_is_lost_when_the_queue_falls_off_the_log() {
    let world = World::with_limits("logBytes: 1").await;
    let mut primaries = Vec::new();
    let mut children = Vec::new();
    for name in ["a", "b", "c"] {
        primaries.push(world.put(name, "1").await);
        children
            .push(world.put_child(name, json!({"labels": {"app": format!("no-{name}")}})).await);
    }
    world.put("bystander", "1").await;
    let to = ByPath { name: ".metadata.labels.app".into(), ..ByPath::default() };
    let mut worker = world.join(world.watching(To::ByPath(to))).await;
    worker.reconcile(&["a", "b", "c", "bystander", "no-a", "no-b", "no-c"]).await;

    let delete = async |objects: &[Value]| {
        for object in objects {
            world.api.delete(object).await;
        }
    };
    world.during_a_gap("serviceaccounts", delete(&children)).await;
    worker.reconcile(&["a", "b", "c", "bystander", "no-a", "no-b", "no-c"]).await;
    world.during_a_gap("configmaps", delete(&primaries)).await;
    worker.reconcile(&["a", "b", "c", "bystander"]).await;
}

#[tokio::test]
async fn a_join_waits_for_every_source_to_sync() {
    let world = World::new().await;
    world.put("a", "1").await;
    world.proxy.hold("serviceaccounts");
    let joining = tokio::spawn(Worker::join(world.sidecar.queue(), world.owning()));
    eventually("one cache to sync", async || {
        let caches = world.sidecar.status().await.caches;
        (caches.len() == 2 && caches.iter().any(|cache| cache.objects == 1)).then_some(())
    })
    .await;
    assert!(world.sidecar.status().await.queues.is_empty() && !joining.is_finished());
    world.proxy.release("serviceaccounts");
    joining.await.unwrap().unwrap().expect("a").await;
}

#[tokio::test]
async fn a_cache_with_upstream_selectors_never_says_that_a_primary_does_not_exist() {
    let config = "caches: [{resource: cm, namespaces: [NAMESPACE], labelSelector: '!ignored'}]";
    let world = World::with_config(config, &[]).await;
    let primary = Some(Source { label_selector: "!ignored".into(), ..world.source("cm") });
    let mut worker = world.join(Join { primary, ..world.definition() }).await;
    let a = world.put("a", "1").await;
    worker.reconcile(&["a"]).await;
    world.api.patch(&a, &json!({"metadata": {"labels": {"ignored": "yes"}}})).await;
    assert_eq!(value(&worker.expect("a").await), Err(Absence::OutOfScope));
}

#[tokio::test]
async fn reads_and_queues_follow_a_crd_that_drops_the_cached_version() {
    let mut crd = Api::crd("versions.example.com", "Nova");
    ControlPlane::shared().await.api().install_crd(&crd).await;
    let config = "{caches: [{resource: novas}], limits: {idleTimeout: 4s}}";
    let world = World::with_config(config, &[]).await;
    let metadata = json!({"namespace": world.ns, "name": "a"});
    let nova =
        json!({"apiVersion": "versions.example.com/v1", "kind": "Nova", "metadata": metadata});
    world.api.create(&nova).await;
    let join = Join { primary: Some(world.source("novas")), ..world.definition() };
    let mut worker = world.join(join.clone()).await;
    worker.reconcile(&["a"]).await;

    let mut v2 = crd["spec"]["versions"][0].clone();
    (v2["name"], v2["storage"]) = (json!("v2"), json!(false));
    crd["spec"]["versions"][0]["served"] = json!(false);
    crd["spec"]["versions"].as_array_mut().unwrap().insert(0, v2);
    world.api.install_crd(&crd).await;

    assert_eq!(worker.end().await.code(), Code::Unavailable);
    world.join(join).await.expect("a").await;
    let listed = world.sidecar.list(crate::fixture::list("novas", &world.ns)).await.unwrap();
    assert_eq!(parse(&listed[0])["apiVersion"], "versions.example.com/v2");
}

#[tokio::test]
async fn a_stale_primary_cache_calls_no_unseen_owner_not_found() {
    let world = World::new().await;
    world.put("known", "1").await;
    let mut worker = world.join(world.owning()).await;
    worker.reconcile(&["known"]).await;
    world.proxy.intercept(|seen| {
        if seen.is_for("configmaps") { Action::Fail(503) } else { Action::Forward }
    });
    let (resource, namespace, name) = ("cm".into(), world.ns.clone(), "known".into());
    let get = GetRequest { resource, namespace, name, ..Default::default() };
    eventually("a stale cache", async || {
        world.proxy.end_watches("configmaps");
        world.sidecar.get(get.clone()).await.unwrap().state.unwrap().stale.then_some(())
    })
    .await;

    let owner = world.put("owner", "1").await;
    world.put_child("child", controlled_by(&owner)).await;
    world.enqueue("never").await.unwrap();
    world.status_is(|queue| queue.delayed == 2).await;
    world.enqueue("known").await.unwrap();
    worker.reconcile(&["known"]).await;

    world.proxy.heal();
    let items = worker.reconcile(&["owner", "never"]).await;
    assert_eq!([value(&items[0]), value(&items[1])], [Ok("1".into()), Err(Absence::NotFound)]);
}

#[tokio::test]
async fn a_value_too_long_for_an_index_hides_no_other_value() {
    let world = World::new().await;
    world.put("a", "short").await;
    let (index, value) = (".data.value".into(), ".metadata.annotations.target".into());
    let by = ByIndex { index, value, ..ByIndex::default() };
    let mut worker = world.join(world.watching(To::ByIndex(by))).await;
    worker.reconcile(&["a"]).await;
    for target in ["short".to_owned(), "x".repeat(5000)] {
        world.put_child("child", json!({"annotations": {"target": target}})).await;
        worker.reconcile(&["a"]).await;
    }
}
