//! Sources whose CRD may not be installed.

use informerd_tests::unique;

use super::*;
use crate::fixture::{custom, remove_crd};

/// A CRD that is not installed, and an optional source of it.
fn absent(world: &World) -> (Value, Source) {
    let crd = Api::crd(&format!("{}.example.com", unique("optional")), "Monitor");
    let source =
        Source { optional: true, ..world.source(crd["metadata"]["name"].as_str().unwrap()) };
    (crd, source)
}

#[tokio::test]
async fn a_queue_runs_without_an_optional_source_and_follows_it_once_it_comes() {
    let world = World::new().await;
    let a = world.put("a", "1").await;
    let (crd, source) = absent(&world);
    let join = Join { owns: vec![source], ..world.process("same") };
    let mut worker = world.join(join.clone()).await;
    worker.reconcile(&["a"]).await;
    let status = world.status_is(|_| true).await;
    assert!(status.sources[1].absent && status.sources[1].hints[0].contains("does not serve"));

    world.api.install_crd(&crd).await;
    assert_eq!(triggers(&worker.reconcile(&["a"]).await[0]), ["RESYNC"]);
    assert!(!world.status_is(|_| true).await.sources[1].absent);
    world.join(join.clone()).await.leave().await;
    let mut child = custom(&crd, &world.ns, "child");
    child["metadata"]["ownerReferences"] = controlled_by(&a)["ownerReferences"].take();
    world.api.create(&child).await;
    assert_eq!(triggers(&worker.reconcile(&["a"]).await[0]), ["ADDED owns[0] child"]);

    remove_crd(&world.api, &crd).await;
    assert_eq!(triggers(&worker.reconcile(&["a"]).await[0]), ["DELETED owns[0] child"]);
    world.status_is(|queue| queue.sources[1].absent).await;
    world.join(Join { queue: "later".into(), ..join }).await.expect("a").await;
}

#[tokio::test]
async fn a_worker_of_an_optional_primary_waits_and_is_told_to_join_again_when_it_comes() {
    let world = World::new().await;
    let (crd, source) = absent(&world);
    let join = Join { primary: Some(source), ..world.definition() };
    let mut worker = world.join(join.clone()).await;
    let status = world.status_is(|_| true).await;
    assert!(!status.synced && status.sources[0].absent);
    assert_status(&world.enqueue("a").await.unwrap_err(), Code::FailedPrecondition, "absent");

    world.api.install_crd(&crd).await;
    world.api.create(&custom(&crd, &world.ns, "a")).await;
    assert_status(&worker.end().await, Code::Unavailable, "now serves");
    world.join(join).await.expect("a").await;
}
