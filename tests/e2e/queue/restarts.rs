//! Worker processes that restart, crash and hang.

use informerd_proto::v1::Backoff;

use super::*;

#[tokio::test]
async fn a_new_process_gets_every_key_afresh_and_one_that_reconnects_gets_none() {
    let world = World::new().await;
    for name in ["a", "b", "c"] {
        world.put(name, "1").await;
    }
    let hour = duration(Duration::from_secs(3600));
    let backoff = Some(Backoff { initial: hour, max: hour });
    let process = |id| Join { backoff, ..world.process(id) };
    let mut first = world.join(process("first")).await;
    for done in [Done::default(), failure("later"), Done { terminal: true, ..failure("never") }] {
        let item = first.next().await;
        first.finish(&item, done);
    }
    first.leave().await;

    let mut first = world.join(process("first")).await;
    world.put("d", "1").await;
    first.reconcile(&["d"]).await;
    first.leave().await;
    let errors = world.status_is(|_| true).await.last_errors;
    assert_eq!(errors.iter().map(|error| error.terminal).collect::<Vec<_>>(), [true, false]);

    let items = world.join(process("second")).await.reconcile(&["a", "b", "c", "d"]).await;
    assert!(items.iter().all(|item| item.attempt == 1 && triggers(item).contains(&"START".into())));
}

#[tokio::test]
async fn a_worker_with_no_id_gets_every_key_only_when_it_finds_no_workers() {
    let world = World::new().await;
    world.put("a", "1").await;
    let mut first = world.join(world.definition()).await;
    assert_eq!(first.accepted, None);
    first.reconcile(&["a"]).await;
    let mut second = world.join(world.definition()).await;
    first.leave().await;
    world.put("b", "1").await;
    second.reconcile(&["b"]).await;
    second.leave().await;
    world.join(world.definition()).await.reconcile(&["a", "b"]).await;
}

#[tokio::test]
async fn the_keys_that_an_old_process_took_in_a_rolling_update_reach_the_new_one() {
    for crashes in [false, true] {
        let world = World::new().await;
        world.put("a", "1").await;
        world.put("b", "1").await;
        let (mut old, link) = world.join_by_relay(world.process("old")).await;
        old.reconcile(&["a", "b"]).await;

        // Each takes one of the two keys that the new process's join has enqueued.
        let mut new = world.join(world.process("new")).await;
        let (taken, seen) = (old.next().await, new.next().await);
        old.succeed(&taken);
        new.succeed(&seen);
        world.status_is(|queue| queue.in_flight == 0).await;
        if crashes {
            link.cut();
        } else {
            old.leave().await;
        }
        new.reconcile(&["a", "b"]).await;
    }
}

#[tokio::test]
async fn a_key_that_kills_each_process_backs_off_and_lets_the_others_run() {
    let world = World::new().await;
    let names: Vec<_> = (0..10).map(|n| n.to_string()).collect();
    for name in &names {
        world.put(name, "1").await;
    }
    for restart in 0..3 {
        let (mut worker, link) = world.join_by_relay(world.process(&restart.to_string())).await;
        let mut done = Vec::new();
        let deadly = loop {
            let item = worker.next().await;
            if item.name == "2" {
                break item;
            }
            worker.succeed(&item);
            done.push(item.name);
        };
        assert_eq!(deadly.attempt, restart + 1);
        match restart {
            0 => assert_eq!(done, names[..2]),
            1 => assert_eq!(done, names[3..]),
            _ => assert!(!done.is_empty()),
        }
        link.cut();
        let status = world.status_is(|queue| queue.workers == 0).await;
        let error = &status.last_errors[0];
        assert_eq!((&*error.name, error.losses), ("2", restart + 1));
    }
    let others: Vec<_> = names.iter().map(String::as_str).filter(|name| *name != "2").collect();
    let mut mended = world.join(Join { concurrency: 10, ..world.process("mended") }).await;
    mended.reconcile(&others).await;
    mended.reconcile(&["2"]).await;
    world.status_is(|queue| queue.last_errors.is_empty()).await;
}

#[tokio::test]
async fn an_item_that_overruns_is_cancelled_and_a_worker_that_keeps_it_loses_its_stream() {
    let world = World::new().await;
    world.put("a", "1").await;
    let item_timeout = duration(Duration::from_millis(200));
    let mut slow = world.join(Join { item_timeout, ..world.definition() }).await;
    assert_eq!(slow.accepted, Some(Accepted { item_timeout: true, ..Default::default() }));
    let item = slow.expect("a").await;
    assert_eq!(slow.message().await.cancel, [item.id]);
    slow.succeed(&item);

    let item = slow.expect("a").await;
    assert_eq!((item.attempt, triggers(&item)), (2, vec!["START".into(), "RETRY".into()]));
    let mut other = world.join(world.definition()).await;
    assert_eq!(slow.message().await.cancel, [item.id]);
    tokio::select! {
        biased;
        end = slow.end() => assert_status(&end, Code::Aborted, "item_timeout"),
        early = other.next() => panic!("{early:?} is with two workers"),
    }
    assert_eq!(other.expect("a").await.attempt, 3);
}
