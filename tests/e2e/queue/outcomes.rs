//! When a key comes, and comes again.

use std::time::Instant;

use informerd_proto::v1::KeyError;

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn a_key_that_changes_while_it_is_with_a_worker_comes_again_once_with_the_latest_object() {
    let world = World::new().await;
    let mut worker = world.join(Join { concurrency: 5, ..world.definition() }).await;
    world.put("a", "1").await;
    let first = worker.expect("a").await;
    for version in ["2", "3", "4"] {
        world.put("a", version).await;
    }
    world.put("later", "1").await;
    worker.reconcile(&["later"]).await;

    worker.succeed(&first);
    assert_eq!(value(&worker.reconcile(&["a"]).await[0]), Ok("4".into()));
    world.put("later", "2").await;
    worker.reconcile(&["later"]).await;
}

#[tokio::test]
async fn a_failed_key_is_retried_with_backoff_and_its_error_shows_until_it_succeeds() {
    let world = World::new().await;
    let mut worker = world.join(world.definition()).await;
    world.put("a", "1").await;
    let mut item = worker.expect("a").await;
    for (attempt, error) in (1..=6).zip(["", "x", "x", "x", "x", "the last"]) {
        assert_eq!(item.attempt, attempt);
        let failed = Instant::now();
        worker.finish(&item, failure(error));
        item = worker.expect("a").await;
        assert!(failed.elapsed() >= Duration::from_millis(5 << (attempt - 1)));
    }
    let status = world.status_is(|_| true).await;
    let (namespace, name, error) = (world.ns.clone(), "a".into(), "the last".into());
    assert_eq!(
        status.last_errors,
        [KeyError { namespace, name, error, failures: 6, ..KeyError::default() }]
    );
    assert_eq!((status.retries, status.in_flight, status.workers, status.synced), (6, 1, 1, true));

    worker.succeed(&item);
    world.status_is(|queue| queue.last_errors.is_empty()).await;
    world.put("a", "2").await;
    assert_eq!(worker.expect("a").await.attempt, 1);
}

#[tokio::test]
async fn a_terminal_error_is_not_retried_until_the_next_change() {
    let world = World::new().await;
    let mut worker = world.join(world.definition()).await;
    world.put("a", "1").await;
    let item = worker.expect("a").await;
    worker.finish(&item, Done { terminal: true, ..failure(&"long ".repeat(1000)) });
    let status = world.status_is(|queue| !queue.last_errors.is_empty()).await;
    assert_eq!((status.depth, status.delayed, status.in_flight, status.retries), (0, 0, 0, 0));
    assert_eq!(status.last_errors[0].error.len(), 1024);
    world.put("a", "2").await;
    assert_eq!(worker.expect("a").await.attempt, 2);
}

#[tokio::test]
async fn requeue_after_brings_a_key_back_on_time_or_sooner_on_a_change() {
    let world = World::new().await;
    let mut worker = world.join(world.definition()).await;
    world.put("a", "1").await;
    let item = worker.expect("a").await;
    let (asked, wait) = (Instant::now(), Duration::from_millis(300));
    worker.finish(&item, requeue_after(wait));
    let item = worker.expect("a").await;
    assert!(asked.elapsed() >= wait && item.attempt == 1);

    let for_ever = prost_types::Duration { seconds: i64::MAX, nanos: i32::MAX };
    worker.finish(&item, Done { requeue_after: Some(for_ever), ..Done::default() });
    world.status_is(|queue| queue.delayed == 1).await;
    world.put("a", "2").await;
    let item = worker.expect("a").await;
    let overdue = prost_types::Duration { seconds: -1, nanos: 0 };
    worker.finish(&item, Done { requeue_after: Some(overdue), ..Done::default() });
    worker.expect("a").await;
}

#[tokio::test]
async fn a_resync_brings_every_primary_again_with_no_call_upstream() {
    let world = World::new().await;
    world.put("a", "1").await;
    world.put("b", "1").await;
    let resync_period = duration(Duration::from_secs(1));
    let mut worker = world.join(Join { resync_period, ..world.definition() }).await;
    worker.reconcile(&["a", "b"]).await;
    let requests = world.proxy.requests("configmaps").len();
    worker.reconcile(&["a", "b"]).await;
    worker.reconcile(&["a", "b"]).await;
    assert_eq!(world.proxy.requests("configmaps").len(), requests);
}

#[tokio::test]
async fn live_changes_and_keys_from_outside_go_before_initial_keys() {
    let world = World::new().await;
    for name in ["a", "b", "c"] {
        world.put(name, "1").await;
    }
    let mut worker = world.join(world.definition()).await;
    let first = worker.expect("a").await;
    world.put("live", "1").await;
    world.status_is(|queue| queue.depth == 3).await;
    world.enqueue("outside").await.unwrap();

    worker.succeed(&first);
    for name in ["live", "outside", "b", "c"] {
        worker.reconcile(&[name]).await;
    }
}

#[tokio::test]
async fn timers_failure_counts_and_changes_outlast_a_reconnect() {
    let world = World::new().await;
    world.put("failing", "1").await;
    world.put("sleeping", "1").await;
    let join = Join { worker_id: "same".into(), ..world.definition() };
    let mut worker = world.join(Join { concurrency: 2, ..join.clone() }).await;
    let (failing, sleeping) = (worker.expect("failing").await, worker.expect("sleeping").await);
    worker.finish(&sleeping, requeue_after(HOUR));
    worker.finish(&failing, failure("no"));
    worker.leave().await;
    world.put("meanwhile", "1").await;

    let mut worker = world.join(join).await;
    assert_eq!(worker.reconcile(&["failing", "meanwhile"]).await[0].attempt, 2);
    world.status_is(|queue| (queue.delayed, queue.depth, queue.in_flight) == (1, 0, 0)).await;
}

#[tokio::test]
async fn after_a_restart_every_key_comes_again() {
    let mut world = World::new().await;
    world.put("a", "1").await;
    world.put("b", "1").await;
    let mut worker = world.join(world.definition()).await;
    worker.reconcile(&["a", "b"]).await;
    assert!(world.sidecar.terminate().await.success());
    assert_status(&worker.end().await, Code::Unavailable, "shutting down");

    world.sidecar.restart().await;
    world.join(world.definition()).await.reconcile(&["a", "b"]).await;
}
