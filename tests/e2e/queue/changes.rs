//! Queues on resources that change, and under a config that is reloaded.

use informerd_proto::v1::item::Absence;
use informerd_tests::unique;

use super::*;
use crate::fixture::{custom, remove_crd};

fn of(resource: &str) -> Join {
    let primary = Source { resource: resource.into(), ..Source::default() };
    Join { queue: QUEUE.into(), primary: Some(primary), ..Join::default() }
}

fn has_object(item: &Item) -> bool {
    matches!(item.primary, Some(item::Primary::Object(_)))
}

#[tokio::test]
async fn a_queue_follows_a_crd_that_returns_cluster_scoped() {
    let world = World::new().await;
    let mut crd = Api::crd(&format!("{}.example.com", unique("rescoped")), "Meteorite");
    let join = of(crd["metadata"]["name"].as_str().unwrap());
    world.api.install_crd(&crd).await;
    let mut worker = world.join(join.clone()).await;

    remove_crd(&world.api, &crd).await;
    crd["spec"]["scope"] = json!("Cluster");
    world.api.install_crd(&crd).await;
    world.api.create(&custom(&crd, "", "new")).await;

    // The old queue may see the object first, and must not call it absent.
    let end = loop {
        match within("the end", worker.responses.message()).await {
            Ok(reply) => assert!(reply.unwrap().items.iter().all(has_object)),
            Err(end) => break end,
        }
    };
    assert_status(&end, Code::Unavailable, "scope has changed");
    assert!(has_object(&world.join(join).await.expect("new").await));
}

#[tokio::test]
async fn a_queue_joins_on_an_uncached_crd_that_has_dropped_the_version_that_discovery_knew() {
    let api = ControlPlane::shared().await.api();
    let mut crd = Api::crd(&format!("{}.example.com", unique("graduated")), "Asteroid");
    let v1 = crd["spec"]["versions"][0].clone();
    crd["spec"]["versions"][0]["name"] = json!("v1alpha1");
    api.install_crd(&crd).await;
    let world = World::new().await;
    world.sidecar.list(crate::fixture::list("configmaps", &world.ns)).await.unwrap();

    crd["spec"]["versions"][0]["served"] = json!(false);
    crd["spec"]["versions"][0]["storage"] = json!(false);
    crd["spec"]["versions"].as_array_mut().unwrap().insert(0, v1);
    api.install_crd(&crd).await;
    api.create(&custom(&crd, &world.ns, "a")).await;

    let mut worker = world.join(of(crd["metadata"]["name"].as_str().unwrap())).await;
    assert!(has_object(&worker.expect("a").await));
}

const ONE: &str = "{resource: configmaps, namespaces: [NAMESPACE]}";

#[tokio::test]
async fn a_reload_that_leaves_its_cache_alone_does_not_disturb_a_queue() {
    let world = World::with_config(&format!("caches: [{ONE}]"), &[]).await;
    world.put("a", "1").await;
    let mut worker = world.join(world.definition()).await;
    worker.reconcile(&["a"]).await;

    let config = format!("caches: [{{resource: limitranges}}, {ONE}]");
    world.sidecar.rewrite_config(&config.replace("NAMESPACE", &world.ns));
    eventually("the reload", async || {
        (world.sidecar.status().await.caches.len() == 2).then_some(())
    })
    .await;
    world.put("b", "1").await;
    worker.reconcile(&["b"]).await;
}

#[tokio::test]
async fn a_delete_is_not_lost_while_a_queue_moves_to_a_changed_cache() {
    let world = World::with_config(&format!("caches: [{ONE}]"), &[]).await;
    let doomed = world.put("doomed", "1").await;
    world.put("kept", "1").await;
    let mut worker = world.join(world.definition()).await;
    worker.reconcile(&["doomed", "kept"]).await;

    let config = format!("caches: [{{resource: configmaps, namespaces: [{}, default]}}]", world.ns);
    world.sidecar.rewrite_config(&config);
    assert_status(&worker.end().await, Code::Unavailable, "changed in the config file");
    world.api.delete(&doomed).await;
    let get = crate::fixture::get("configmaps", &world.ns, "doomed");
    eventually("the delete", async || world.sidecar.get(get.clone()).await.err()).await;

    let items = world.join(world.definition()).await.reconcile(&["doomed", "kept"]).await;
    assert_eq!(
        items.iter().map(value).collect::<Vec<_>>(),
        [Err(Absence::NotFound), Ok("1".into())]
    );
}

#[tokio::test]
async fn a_queue_on_demand_outlasts_the_absence_of_its_crd() {
    let world = World::new().await;
    let crd = Api::crd(&format!("{}.example.com", unique("absent")), "Eclipse");
    let name = crd["metadata"]["name"].as_str().unwrap();
    world.api.install_crd(&crd).await;
    let mut worker = world.join(of(name)).await;

    remove_crd(&world.api, &crd).await;
    let list = async |name| world.sidecar.list(crate::fixture::list(name, "")).await;
    eventually("the CRD to be found gone", async || list(name).await.err()).await;
    // An unknown name waits for a discovery, which no longer lists the CRD.
    list("nonesuch").await.unwrap_err();

    world.api.install_crd(&crd).await;
    world.api.create(&custom(&crd, &world.ns, "a")).await;
    assert!(has_object(&worker.expect("a").await));
}
