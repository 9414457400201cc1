//! Watch: the snapshot, live events, resume tokens and RESET.

use informerd_proto::v1::{WatchRequest, event::Type};
use informerd_tests::{Sidecar, parse, summary};

use crate::fixture::{Space, crowded_space, limited, noise, old_plane, version};

#[tokio::test]
async fn a_watch_sends_a_snapshot_then_every_change_in_order() {
    let (plane, space) = Space::shared().await;
    space.put("b", "1").await;
    space.put("a", "1").await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let mut watcher = sidecar.watch(space.watch()).await.unwrap();
    assert_eq!(summary(&watcher.until_synced().await), ["ADDED a", "ADDED b", "SYNCED"]);

    let written = [space.put("c", "1").await, space.put("a", "2").await, space.put("a", "3").await];
    space.delete("b").await;
    let events = watcher.take(4).await;
    assert_eq!(summary(&events), ["ADDED c", "MODIFIED a", "MODIFIED a", "DELETED b OBSERVED"]);
    for (event, written) in events.iter().zip(written) {
        assert_eq!(parse(event.object.as_ref().unwrap()), written);
        assert_eq!(event.old_object, None);
    }
    assert_eq!(parse(events[3].object.as_ref().unwrap())["data"]["value"], "1");
}

#[tokio::test]
async fn a_resumed_watch_gets_exactly_what_it_missed() {
    let (plane, space) = Space::shared().await;
    space.put("kept", "1").await;
    space.put("changed", "1").await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let (mut away, mut present) = (space.watcher(&sidecar).await, space.watcher(&sidecar).await);
    space.put("changed", "2").await;
    space.put("brief", "1").await;
    space.delete("brief").await;
    present.take(3).await;

    away.resume(sidecar.cache()).await.unwrap();
    let missed = ["MODIFIED changed", "ADDED brief", "DELETED brief OBSERVED", "SYNCED"];
    assert_eq!(summary(&away.until_synced().await), missed);
    away.resume(sidecar.cache()).await.unwrap();
    assert_eq!(summary(&away.until_synced().await), ["SYNCED"]);
    space.put("later", "1").await;
    assert_eq!(space.events(&mut away).await, ["ADDED later"]);
}

#[tokio::test]
async fn a_token_from_before_a_restart_and_a_change_gets_a_reset() {
    let (plane, space) = Space::shared().await;
    space.put("kept", "1").await;
    space.put("lost", "1").await;
    let mut sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let mut watcher = space.watcher(&sidecar).await;
    sidecar.kill();
    space.delete("lost").await;
    sidecar.restart().await;

    watcher.resume(sidecar.cache()).await.unwrap();
    assert_eq!(summary(&watcher.until_synced().await), ["RESET", "ADDED kept", "SYNCED"]);
}

#[tokio::test]
async fn a_token_from_another_filter_gets_a_reset_and_a_snapshot_despite_skip_initial() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    space.put("b", "1").await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let request = WatchRequest {
        resume_token: space.watcher(&sidecar).await.token,
        label_selector: "name=b".into(),
        skip_initial: true,
        ..space.watch()
    };
    let mut watcher = sidecar.watch(request).await.unwrap();
    assert_eq!(summary(&watcher.until_synced().await), ["RESET", "ADDED b", "SYNCED"]);
}

#[tokio::test]
async fn a_token_older_than_the_log_gets_a_reset() {
    let (plane, space) = Space::shared().await;
    let sidecar = limited(plane, "logBytes: 16Ki").await;
    let mut watcher = space.watcher(&sidecar).await;
    for _ in 0..10 {
        space.put("a", &noise(10_000)).await;
    }
    space.assert_converged(&sidecar, &mut []).await;

    watcher.resume(sidecar.cache()).await.unwrap();
    assert_eq!(summary(&watcher.until_synced().await), ["RESET", "ADDED a", "SYNCED"]);
}

#[tokio::test]
async fn no_token_is_sent_during_a_snapshot() {
    let space = crowded_space().await;
    let sidecar = Sidecar::start(&old_plane().await.kubeconfig(), &[]).await;
    let mut watcher = sidecar.watch(space.watch()).await.unwrap();
    for count in 1.. {
        let message = watcher.message().await.unwrap();
        let synced = message.events.iter().any(|event| event.r#type() == Type::Synced);
        assert_eq!(!message.resume_token.is_empty(), synced, "in message {count}");
        if synced {
            assert!(count > 1, "the snapshot takes several messages");
            break;
        }
    }
}

#[tokio::test]
async fn a_watch_that_matches_nothing_still_gets_tokens_and_state() {
    let (plane, space) = Space::shared().await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let request = WatchRequest { label_selector: "name=none".into(), ..space.watch() };
    let mut watcher = sidecar.watch(request).await.unwrap();
    watcher.until_synced().await;
    let first = watcher.token.clone();

    let written: u64 = version(&space.put("other", "1").await).parse().unwrap();
    let events = watcher
        .until("a heartbeat", |seen| seen.state.resource_version.parse::<u64>().unwrap() >= written)
        .await;
    assert_eq!(events, []);
    assert_ne!(watcher.token, first);
}
