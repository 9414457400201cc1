//! Workers that share a queue, come, go and misbehave.

use super::*;

#[tokio::test]
async fn workers_share_the_keys_and_none_gets_more_than_its_concurrency() {
    let world = World::new().await;
    for name in ["a", "b", "c", "d", "e"] {
        world.put(name, "1").await;
    }
    let mut pair = world.join(Join { concurrency: 2, ..world.definition() }).await;
    let (a, _b) = (pair.expect("a").await, pair.expect("b").await);
    let another_spelling = Some(world.source("v1/ConfigMap"));
    let mut single = world.join(Join { primary: another_spelling, ..world.definition() }).await;
    let c = single.expect("c").await;
    let status = world.status_is(|_| true).await;
    assert_eq!((status.workers, status.in_flight, status.depth), (2, 3, 2));

    single.succeed(&c);
    single.expect("d").await;
    pair.succeed(&a);
    pair.expect("e").await;
}

#[tokio::test]
async fn a_dead_workers_keys_go_to_another() {
    let world = World::new().await;
    world.put("a", "1").await;
    let (mut first, link) = world.join_by_relay(world.definition()).await;
    let lost = first.expect("a").await;
    let mut second = world.join(world.definition()).await;
    link.cut();
    let again = second.expect("a").await;
    assert!(again.id != lost.id && again.attempt == 2);
}

#[tokio::test]
async fn a_worker_whose_connection_goes_silent_gives_its_keys_back() {
    let world = World::new().await;
    world.put("a", "1").await;
    let relay = Relay::start(world.sidecar.address().parse().unwrap()).await;
    let mut silent = Worker::join(through(&relay), world.definition()).await.unwrap();
    silent.expect("a").await;
    let mut other = world.join(world.definition()).await;
    relay.mute();
    other.expect("a").await;
}

#[tokio::test]
async fn a_done_for_an_item_that_the_stream_does_not_hold_is_ignored() {
    let world = World::new().await;
    world.put("a", "1").await;
    let mut holder = world.join(world.definition()).await;
    let a = holder.expect("a").await;
    let mut other = world.join(world.definition()).await;
    other.finish(&a, failure("not mine"));
    world.put("b", "1").await;
    let b = other.reconcile(&["b"]).await.remove(0);
    other.finish(&b, failure("too late"));
    other.leave().await;
    let status = world.status_is(|queue| queue.workers == 1).await;
    assert_eq!((status.in_flight, status.retries, status.last_errors), (1, 0, vec![]));
}

#[tokio::test]
async fn large_objects_fit_default_limits_and_a_worker_that_stops_reading_blocks_no_one() {
    let world = World::new().await;
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let large = "x".repeat(700_000);
    for name in &names[1..] {
        world.api.create(&config_map(&world.ns, name, &large)).await;
    }
    // Go escapes each of these in six bytes.
    world.api.create(&config_map(&world.ns, "a", &"<".repeat(800_000))).await;
    let eager = Join { concurrency: 100, ..world.definition() };
    let narrow = Endpoint::from_shared(format!("http://{}", world.sidecar.address())).unwrap();
    let narrow = narrow.initial_stream_window_size(1 << 16).connect_lazy();
    let stalled = Worker::join(QueueClient::new(narrow), eager.clone()).await.unwrap();
    world.status_is(|queue| queue.in_flight > 0).await;

    // The stalled one has room for every key, and takes only what its connection can buffer.
    let mut reader = world.join(eager).await;
    let mut items = vec![reader.next().await];
    drop(stalled);
    while items.len() < names.len() {
        items.push(reader.next().await);
    }
    items.sort_by(|a, b| a.name.cmp(&b.name));
    assert!(value(&items[0]) == Ok("<".repeat(800_000)));
    assert!(items[1..].iter().all(|item| value(item).as_ref() == Ok(&large)));
}

#[tokio::test]
async fn an_idle_queue_is_retired_with_its_caches_and_a_busy_one_is_not() {
    let world = World::with_limits("idleTimeout: 1s").await;
    let primary = Some(world.source("serviceaccounts"));
    let mut busy = world.join(Join { queue: "busy".into(), primary, ..Join::default() }).await;
    world.join(world.definition()).await.leave().await;
    eventually("the queue and its cache to be retired", async || {
        let status = world.sidecar.status().await;
        (status.queues.len() == 1 && status.caches.len() == 1).then_some(())
    })
    .await;
    assert_status(&world.enqueue("a").await.unwrap_err(), Code::FailedPrecondition, QUEUE);
    world.put_child("child", json!({})).await;
    busy.expect("child").await;
}
