//! `single_active`: one worker process at a time, whatever the definitions.

use informerd_proto::v1::Write;

use super::*;

impl World {
    fn single(&self, worker_id: &str) -> Join {
        Join { single_active: true, ..self.process(worker_id) }
    }

    /// Who works, and who stands by.
    async fn line(&self, workers: u32) -> Vec<(String, bool)> {
        let details = self.status_is(|queue| queue.workers == workers).await.worker_details;
        details.into_iter().map(|worker| (worker.worker_id, worker.standing_by)).collect()
    }
}

#[tokio::test]
async fn a_changed_definition_takes_over_with_every_key_and_the_writes_that_are_awaited() {
    let world = World::new().await;
    let (a, gone) = (world.put("a", "1").await, world.put("gone", "1").await);
    world.put("z", "1").await;
    let mut old = world.join(Join { concurrency: 3, ..world.single("old") }).await;
    assert_eq!(
        old.accepted,
        Some(Accepted { single_active: true, item_timeout: false, expressions: false })
    );
    assert!(old.message().await.leading);
    let items = [old.next().await, old.next().await, old.next().await];

    let owns = vec![world.source("serviceaccounts")];
    let mut new = world.join(Join { owns, ..world.single("new") }).await;
    assert_eq!(world.line(2).await, [("old".into(), false), ("new".into(), true)]);
    world.api.delete(&gone).await;
    world.status_is(|queue| queue.sources[0].changes_seen == 1).await;
    world.proxy.hold("serviceaccounts");
    let child = world.put_child("child", controlled_by(&a)).await;
    let resource_version = child["metadata"]["resourceVersion"].as_str().unwrap().into();
    let (resource, namespace) = ("sa".into(), world.ns.clone());
    let wrote = vec![Write { resource, namespace, resource_version, gone_uid: String::new() }];
    old.finish(&items[0], Done { wrote, ..Done::default() });
    old.succeed(&items[2]);
    old.leave().await;

    assert!(new.message().await.leading);
    let items = new.reconcile(&["gone", "z"]).await;
    assert_eq!(value(&items[0]), Err(item::Absence::NotFound));
    assert_eq!(world.status_is(|_| true).await.awaiting_writes, 1);
    world.proxy.release("serviceaccounts");
    new.expect("a").await;
}

#[tokio::test]
async fn those_that_stand_by_take_over_in_order_also_from_and_for_a_worker_without_the_option() {
    let world = World::new().await;
    world.put("a", "1").await;
    let mut plain = world.join(world.definition()).await;
    plain.reconcile(&["a"]).await;
    let impatient = world.join(world.single("impatient")).await;
    let (mut second, link) = world.join_by_relay(world.single("second")).await;
    let mut third = world.join(world.single("third")).await;
    impatient.leave().await;
    plain.leave().await;
    second.reconcile(&["a"]).await;

    let same_process = world.join(world.single("second")).await;
    let mut rolled_back = world.join(world.definition()).await;
    let standing_by: Vec<_> = world.line(4).await.into_iter().map(|(_, waits)| waits).collect();
    assert_eq!(standing_by, [false, false, true, true]);
    same_process.leave().await;
    link.cut();
    third.reconcile(&["a"]).await;
    third.leave().await;
    rolled_back.expect("a").await;
}

#[tokio::test]
async fn a_standby_with_a_mistake_is_refused_at_once_and_a_shutdown_ends_the_others() {
    let mut world = World::new().await;
    let _active = world.join(world.single("active")).await;
    let wrong = Join { owns: vec![world.source("gizmos")], ..world.single("wrong") };
    let refusal = Worker::join(world.sidecar.queue(), wrong).await.err().unwrap();
    assert_status(&refusal, Code::FailedPrecondition, "gizmos");

    let mut standby = world.join(world.single("standby")).await;
    assert!(world.sidecar.terminate().await.success());
    assert_status(&standby.end().await, Code::Unavailable, "shutting down");
}
