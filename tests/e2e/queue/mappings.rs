//! Mappings by several paths and by selector, and what an item says of the change behind it.

use informerd_proto::v1::BySelector;

use super::*;

impl World {
    /// Creates or changes a Service that selects `app`, or with `None` nothing.
    async fn put_service(&self, name: &str, app: Option<&str>) -> Value {
        let selector = app.map(|app| json!({"app": app}));
        let spec = json!({"clusterIP": "None", "selector": selector});
        let metadata = json!({"namespace": self.ns, "name": name});
        let service =
            json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec});
        self.api.apply(&service).await
    }

    fn by_selector(&self, resource: &str, by: BySelector) -> Vec<Mapping> {
        vec![Mapping { source: Some(self.source(resource)), to: None, by_selector: Some(by) }]
    }
}

#[tokio::test]
async fn one_index_over_several_paths_finds_a_primary_by_any_of_them() {
    let world = World::new().await;
    let mut primary = config_map(&world.ns, "a", "first");
    primary["data"]["other"] = "second".into();
    world.api.apply(&primary).await;
    world.put("b", "second").await;
    let watches = vec![by_index(world.source("sa"), ".data.value, .data.other")];
    let mut worker = world.join(Join { watches, concurrency: 2, ..world.definition() }).await;
    worker.reconcile(&["a", "b"]).await;

    world.put_child("first", json!({})).await;
    let item = worker.reconcile(&["a"]).await.remove(0);
    let expected = Trigger {
        cause: "ADDED".into(),
        source: "watches[0]".into(),
        resource: "v1/serviceaccounts".into(),
        namespace: world.ns.clone(),
        name: "first".into(),
    };
    assert_eq!(item.triggers, [expected]);
    world.put_child("second", json!({})).await;
    worker.reconcile(&["a", "b"]).await;

    let lookup = crate::fixture::by_index("cm", &world.ns, "data.other,data.value", &["second"]);
    assert_eq!(world.sidecar.get_by_index(lookup).await.unwrap().len(), 2);
    assert_eq!(world.sidecar.cache_status("configmaps").await.indexes.len(), 1);
}

#[tokio::test]
async fn a_change_wakes_the_primaries_that_select_it_before_or_after() {
    let world = World::new().await;
    for (name, app) in [("web", Some("web")), ("db", Some("db")), ("manual", None)] {
        world.put_service(name, app).await;
    }
    let by = BySelector { in_primary: "spec.selector".into(), ..BySelector::default() };
    let (primary, watches) = (Some(world.source("services")), world.by_selector("sa", by));
    let mut worker = world.join(Join { primary, watches, ..world.definition() }).await;
    worker.reconcile(&["db", "manual", "web"]).await;

    world.put_child("unlabelled", json!({})).await;
    world.put_child("pod", json!({"labels": {"app": "web", "more": "x"}})).await;
    worker.reconcile(&["web"]).await;
    let pod = world.put_child("pod", json!({"labels": {"app": "db"}})).await;
    worker.reconcile(&["db", "web"]).await;
    world.api.delete(&pod).await;
    assert_eq!(triggers(&worker.expect("db").await), ["DELETED watches[0] pod"]);
}

#[tokio::test]
async fn a_change_wakes_the_primaries_that_its_selector_object_selects() {
    let world = World::new().await;
    for name in ["db", "other", "web"] {
        world.put_child(name, json!({"labels": {"app": name}})).await;
    }
    let by = BySelector { in_source: "spec.podSelector".into(), ..BySelector::default() };
    let (primary, watches) = (Some(world.source("sa")), world.by_selector("networkpolicies", by));
    let mut worker = world.join(Join { primary, watches, ..world.definition() }).await;
    worker.reconcile(&["db", "other", "web"]).await;

    let select = async |selector: Value| {
        let policy = json!({
            "apiVersion": "networking.k8s.io/v1",
            "kind": "NetworkPolicy",
            "metadata": {"namespace": world.ns, "name": "policy"},
            "spec": {"podSelector": selector},
        });
        world.api.apply(&policy).await
    };
    select(json!({"matchLabels": {"app": "web"}})).await;
    worker.reconcile(&["web"]).await;
    select(json!({"matchExpressions": [{"key": "app", "operator": "In", "values": ["db"]}]})).await;
    worker.reconcile(&["db", "web"]).await;
    select(json!({})).await;
    worker.reconcile(&["db", "other", "web"]).await;
}

#[tokio::test]
async fn gaining_a_deletion_timestamp_is_a_change_whatever_changed_says() {
    let world = World::new().await;
    let mut object = config_map(&world.ns, "a", "1");
    object["metadata"]["finalizers"] = json!(["example.com/cleanup"]);
    world.api.create(&object).await;
    let primary = Some(Source { changed: vec!["data".into()], ..world.source("configmaps") });
    let mut worker = world.join(Join { primary, ..world.definition() }).await;
    worker.reconcile(&["a"]).await;
    world.api.delete(&object).await;
    assert_eq!(triggers(&worker.expect("a").await), ["MODIFIED primary a"]);
}

#[tokio::test]
async fn a_trigger_names_the_source_by_its_place_in_the_workers_own_join() {
    let world = World::new().await;
    let mut owns = vec![world.source("sa"), world.source("services")];
    let first = world.join(Join { owns: owns.clone(), ..world.definition() }).await;
    owns.reverse();
    let mut second = world.join(Join { owns, ..world.definition() }).await;
    first.leave().await;
    let a = world.put("a", "1").await;
    second.reconcile(&["a"]).await;
    world.put_child("child", controlled_by(&a)).await;
    assert_eq!(triggers(&second.expect("a").await), ["ADDED owns[1] child"]);
}

#[tokio::test]
async fn a_debounce_delays_changes_and_not_a_key_that_is_enqueued() {
    let world = World::new().await;
    let debounce = duration(Duration::from_secs(3600));
    let mut worker = world.join(Join { debounce, ..world.definition() }).await;
    world.status_is(|queue| queue.synced).await;
    world.put("a", "1").await;
    world.put("a", "2").await;
    let status =
        world.status_is(|queue| queue.sources[0].keys_made == 2 && queue.delayed == 1).await;
    assert_eq!(status.in_flight, 0);
    world.enqueue("a").await.unwrap();
    assert_eq!(
        triggers(&worker.next().await),
        ["ADDED primary a", "MODIFIED primary a", "ENQUEUE"]
    );
}

#[tokio::test]
async fn one_namespaces_backlog_does_not_hold_up_another() {
    let world = World::new().await;
    let mut worker = world.join(world.definition()).await;
    for name in ["a", "b", "c", "d"] {
        world.enqueue(name).await.unwrap();
    }
    enqueue(&world.sidecar, "small", "only").await.unwrap();
    for name in ["a", "b", "only", "c"] {
        worker.reconcile(&[name]).await;
    }
}
