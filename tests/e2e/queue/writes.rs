//! A reconcile never runs on a cache that is older than its own last write.

use informerd_proto::v1::{GetRequest, ListRequest, Write};
use informerd_tests::Action;

use super::*;

fn wrote(object: &Value) -> Write {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    Write {
        resource: format!("{}/{}", text(&object["apiVersion"]), text(&object["kind"])),
        namespace: text(&object["metadata"]["namespace"]),
        resource_version: text(&object["metadata"]["resourceVersion"]),
        gone_uid: String::new(),
    }
}

impl World {
    async fn sees_child(&self) -> bool {
        let (resource, namespace, name) = ("sa".into(), self.ns.clone(), "child".into());
        match self.sidecar.get(GetRequest { resource, namespace, name, ..Default::default() }).await
        {
            Ok(_) => true,
            Err(status) if status.code() == Code::NotFound => false,
            Err(status) => panic!("{status}"),
        }
    }

    /// Changes the primary `a`, and shows that its key is withheld while other keys flow.
    async fn assert_withheld(&self, worker: &mut Worker, version: &str) {
        self.put("a", version).await;
        self.put("other", version).await;
        worker.reconcile(&["other"]).await;
        assert_eq!(self.status_is(|_| true).await.awaiting_writes, 1);
    }
}

#[tokio::test]
async fn a_child_is_neither_created_nor_deleted_twice_while_its_watch_is_delayed() {
    let world = World::new().await;
    let owns = vec![world.source("serviceaccounts")];
    let mut worker = world.join(Join { owns, ..world.definition() }).await;
    let a = world.put("a", "1").await;
    let item = worker.expect("a").await;

    world.proxy.hold("serviceaccounts");
    let child = world.put_child("child", controlled_by(&a)).await;
    worker.finish(&item, Done { wrote: vec![wrote(&child)], ..Done::default() });
    world.assert_withheld(&mut worker, "2").await;
    assert!(!world.sees_child().await);
    world.proxy.release("serviceaccounts");
    let item = worker.expect("a").await;
    assert!(world.sees_child().await);

    world.proxy.hold("serviceaccounts");
    world.api.delete(&child).await;
    let gone_uid = child["metadata"]["uid"].as_str().unwrap().into();
    worker.finish(
        &item,
        Done { wrote: vec![Write { gone_uid, ..wrote(&child) }], ..Done::default() },
    );
    world.assert_withheld(&mut worker, "3").await;
    world.proxy.release("serviceaccounts");
    worker.expect("a").await;
    assert!(!world.sees_child().await);
}

#[tokio::test]
async fn a_retry_waits_for_a_cache_that_is_no_source_of_the_queue_and_a_relist_ends_the_wait() {
    let world = World::new().await;
    assert!(!world.sees_child().await);
    let mut worker = world.join(world.definition()).await;
    world.put("a", "1").await;
    let item = worker.expect("a").await;
    let write_and_fail = async {
        let child = world.put_child("child", json!({})).await;
        worker.finish(&item, Done { wrote: vec![wrote(&child)], ..failure("halfway") });
        world.assert_withheld(&mut worker, "2").await;
    };
    world.during_a_gap("serviceaccounts", write_and_fail).await;
    assert_eq!(worker.expect("a").await.attempt, 2);
    assert!(world.sees_child().await);
}

#[tokio::test]
async fn a_write_that_no_cache_covers_holds_nothing_back_and_starts_no_cache() {
    let world = World::new().await;
    let mut worker = world.join(world.definition()).await;
    world.put("a", "1").await;
    let item = worker.expect("a").await;
    let elsewhere = world.api.namespace("elsewhere").await;
    let far = wrote(&world.api.create(&config_map(&elsewhere, "far", "1")).await);
    let child = wrote(&world.put_child("child", json!({})).await);
    let unserved = Write { resource: "autoscaling/v1/Scale".into(), ..child.clone() };
    worker
        .finish(&item, Done { wrote: vec![far, child, unserved], ..requeue_after(Duration::ZERO) });
    worker.expect("a").await;
    assert_eq!(world.sidecar.status().await.caches.len(), 1);
}

/// The queue reads a cluster-wide cache, and the worker's Get goes to the namespace's own.
#[tokio::test]
async fn a_key_waits_for_every_cache_that_its_worker_could_read() {
    let config = "caches: [{resource: sa, namespaces: [NAMESPACE]}, {resource: sa}]";
    let world = World::with_config(config, &["--on-demand"]).await;
    assert!(!world.sees_child().await);
    let label_selector = format!("test={}", world.ns);
    let owned = Source { resource: "sa".into(), label_selector, ..Source::default() };
    let mut worker = world.join(Join { owns: vec![owned], ..world.definition() }).await;
    let a = world.put("a", "1").await;
    worker.reconcile(&["a"]).await;
    let narrow_watch = format!("{}/serviceaccounts", world.ns);
    let wide_cache_holds = async |version: &Value| {
        let min_resource_version = version.as_str().unwrap().into();
        let (resource, limit) = ("sa".into(), 1);
        let request = ListRequest { resource, limit, min_resource_version, ..Default::default() };
        eventually("the wide cache", async || world.sidecar.list(request.clone()).await.ok()).await;
    };

    world.proxy.hold(&narrow_watch);
    let mut metadata = controlled_by(&a);
    metadata["labels"] = json!({"test": world.ns});
    let child = world.put_child("child", metadata).await;
    wide_cache_holds(&child["metadata"]["resourceVersion"]).await;
    world.put("other", "1").await;
    worker.reconcile(&["other"]).await;
    world.proxy.release(&narrow_watch);
    let item = worker.expect("a").await;
    assert!(world.sees_child().await);

    world.proxy.hold(&narrow_watch);
    let sibling = world.put_child("sibling", json!({})).await;
    wide_cache_holds(&sibling["metadata"]["resourceVersion"]).await;
    worker.finish(&item, Done { wrote: vec![wrote(&sibling)], ..Done::default() });
    world.assert_withheld(&mut worker, "2").await;
    world.proxy.release(&narrow_watch);
    worker.expect("a").await;
}

/// It takes a minute and a half, which is how long a live watch may go without a bookmark.
#[tokio::test]
async fn a_watch_that_is_open_but_stuck_holds_the_key_and_makes_its_cache_stale() {
    let world = World::new().await;
    // These watches open and end on time, as those of a stuck apiserver do, but carry nothing.
    world.proxy.intercept(|request| {
        if request.is_streaming_list() {
            Action::Fail(400)
        } else if request.is_for("serviceaccounts") && request.is_watch() {
            Action::Rewrite(Box::new(|_| String::new()))
        } else {
            Action::Forward
        }
    });
    let owns = vec![world.source("serviceaccounts")];
    let mut worker = world.join(Join { owns, ..world.definition() }).await;
    let a = world.put("a", "1").await;
    let item = worker.expect("a").await;
    let child = world.put_child("child", controlled_by(&a)).await;
    worker.finish(&item, Done { wrote: vec![wrote(&child)], ..Done::default() });

    tokio::time::sleep(Duration::from_secs(60)).await;
    let stuck = |queue: &QueueStatus| queue.sources[1].hints.concat().contains("may be stuck");
    world.status_is(stuck).await;
    assert!(world.sidecar.cache_status("serviceaccounts").await.state.unwrap().stale);
    world.assert_withheld(&mut worker, "2").await;
    world.proxy.heal();
    world.proxy.end_watches("serviceaccounts");
    worker.expect("a").await;
    assert!(world.sees_child().await);
    assert!(!world.sidecar.cache_status("serviceaccounts").await.state.unwrap().stale);
}

#[tokio::test]
async fn a_cache_of_another_clients_selection_is_not_waited_for() {
    let world = World::new().await;
    let selection = informerd_proto::v1::ListRequest {
        label_selector: "other".into(),
        cache_selected: true,
        ..crate::fixture::list("serviceaccounts", &world.ns)
    };
    world.sidecar.list(selection).await.unwrap();
    world.proxy.hold("serviceaccounts");
    let mut worker = world.join(world.definition()).await;
    let a = world.put("a", "1").await;
    let item = worker.expect("a").await;
    let child = world.put_child("child", controlled_by(&a)).await;
    worker.finish(&item, Done { wrote: vec![wrote(&child)], ..requeue_after(Duration::ZERO) });
    worker.expect("a").await;
}

#[tokio::test]
async fn a_write_outside_a_caches_selector_is_awaited_without_that_caches_own_bookmarks() {
    let config = "caches: [{resource: serviceaccounts, labelSelector: never}]";
    let world = World::with_config(config, &["--on-demand"]).await;
    let request = ListRequest {
        resource: "serviceaccounts".into(),
        label_selector: "never".into(),
        ..Default::default()
    };
    world.sidecar.list(request).await.unwrap();
    let watches =
        || world.proxy.requests("serviceaccounts").iter().filter(|it| it.is_watch()).count();
    let before = watches();
    // The reflector's watch gets nothing from now on. That of a prompt lasts for 3 s.
    world.proxy.intercept(|seen| match seen.param("timeoutSeconds") {
        Some(seconds) if seconds != "3" && seen.is_for("serviceaccounts") => {
            Action::Rewrite(Box::new(|_| "\n".into()))
        }
        _ => Action::Forward,
    });
    world.proxy.end_watches("serviceaccounts");
    eventually("the watch to open again", async || (watches() > before).then_some(())).await;

    let mut worker = world.join(world.definition()).await;
    world.put("a", "1").await;
    let item = worker.expect("a").await;
    let child = world.put_child("child", json!({})).await;
    worker.finish(&item, Done { wrote: vec![wrote(&child)], ..Done::default() });
    world.put("a", "2").await;
    worker.expect("a").await;
}
