//! Readers that come in crowds, come in the middle of churn, read slowly, stop reading, or give up.

use std::time::Duration;

use futures::{
    TryStreamExt,
    future::{join, join_all},
};
use informerd_proto::v1::{cache_client::CacheClient, event::Type};
use informerd_tests::{Seen, Sidecar, Watcher, eventually, parse};
use rustix::process::Signal;
use tokio::{sync::watch, time::timeout};
use tonic::Code;

use crate::fixture::{
    CROWD, Space, assert_refused, crowded_space, limited, narrow_channel, noise, old_plane, proxied,
};

const LOG_BYTES: u64 = 32 << 10;

async fn narrow_watcher(space: &Space, sidecar: &Sidecar) -> Watcher {
    Watcher::open(CacheClient::new(narrow_channel(sidecar)), space.watch()).await.unwrap()
}

/// A space whose snapshot is larger than all the buffers on the way to a narrow reader.
async fn heavy_space() -> Space {
    let space = Space::new(old_plane().await).await;
    for i in 0..40 {
        space.put(&format!("heavy-{i}"), &noise(50_000)).await;
    }
    space
}

#[tokio::test]
async fn watchers_that_attach_during_churn_see_no_gap_and_no_repeat() {
    const WRITES: usize = 200;
    let (plane, space) = Space::shared().await;
    space.put("counter", "0").await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    space.assert_converged(&sidecar, &mut []).await;

    let (written, progress) = watch::channel(0);
    let write = async {
        for count in 1..=WRITES {
            // Before the write, so that the two race.
            written.send_replace(count);
            space.put("counter", &count.to_string()).await;
        }
    };
    let read = async |start| {
        progress.clone().wait_for(|&count| count >= start).await.unwrap();
        let mut watcher = sidecar.watch(space.watch()).await.unwrap();
        let mut counts: Vec<usize> = Vec::new();
        while counts.last() != Some(&WRITES) {
            let body = watcher.next().await.object.map(|object| parse(&object));
            counts.extend(
                body.map(|it| it["data"]["value"].as_str().unwrap().parse::<usize>().unwrap()),
            );
        }
        assert_eq!(counts, Vec::from_iter(counts[0]..=WRITES), "attached at {start}");
    };
    join(write, join_all((1..WRITES).step_by(11).map(read))).await;
}

#[tokio::test]
async fn a_reader_that_stops_delays_no_one_grows_no_log_and_converges_later() {
    let plane = old_plane().await;
    let space = Space::new(plane).await;
    let sidecar = limited(plane, &format!("logBytes: {LOG_BYTES}")).await;
    let mut stalled = narrow_watcher(&space, &sidecar).await;
    stalled.until_synced().await;
    let mut keen = space.watcher(&sidecar).await;

    space.put("brief", "1").await;
    keen.next().await;
    for _ in 0..100 {
        let written = space.put("churn", &noise(20_000)).await;
        assert!(parse(&keen.next().await.object.unwrap()) == written);
    }
    space.delete("brief").await;
    keen.next().await;
    let cache = sidecar.cache_status("configmaps").await;
    assert!(cache.log_bytes <= LOG_BYTES, "{cache:?}");

    let mut watchers = [stalled, keen];
    space.assert_converged(&sidecar, &mut watchers).await;
    assert_eq!(watchers.map(|watcher| watcher.resets), [1, 0]);
}

#[tokio::test]
async fn a_reader_that_stops_in_a_snapshot_is_made_to_let_go() {
    let space = heavy_space().await;
    let limits = format!("logBytes: {LOG_BYTES}, stallTimeout: 1s");
    let sidecar = limited(old_plane().await, &limits).await;
    let mut lister = CacheClient::new(narrow_channel(&sidecar));
    let mut listing = lister.list(space.list()).await.unwrap().into_inner();
    listing.message().await.unwrap();
    let mut stalled = narrow_watcher(&space, &sidecar).await;
    stalled.message().await.unwrap();
    for _ in 0..5 {
        space.put("churn", &noise(20_000)).await;
    }
    space.assert_converged(&sidecar, &mut []).await;

    // The log is trimmed as it is written. These are too small to push the reader off it.
    eventually("the log to shrink", async || {
        space.put("tick", &noise(8)).await;
        (sidecar.cache_status("configmaps").await.log_bytes <= LOG_BYTES).then_some(())
    })
    .await;
    let mut watchers = [stalled];
    space.assert_converged(&sidecar, &mut watchers).await;
    assert!(watchers[0].resets > 0);
    let rest: Result<Vec<_>, _> = listing.try_collect().await;
    assert_refused(rest, Code::Unavailable, &["stallTimeout"]);
}

#[tokio::test]
async fn a_snapshot_that_outlasts_the_log_is_followed_by_its_changes_and_no_reset() {
    let space = heavy_space().await;
    let sidecar = limited(old_plane().await, &format!("logBytes: {LOG_BYTES}")).await;
    let mut slow = narrow_watcher(&space, &sidecar).await;
    let mut churned = 0;
    while slow.message().await.unwrap().events.iter().all(|event| event.r#type() != Type::Synced) {
        space.put("churn", &noise(30_000)).await;
        churned += 30_000;
        assert_eq!(slow.resets, 0);
    }
    assert!(churned > 4 * LOG_BYTES, "the log turned over during the snapshot");
    let mut watchers = [slow];
    space.assert_converged(&sidecar, &mut watchers).await;
    assert_eq!(watchers[0].resets, 0);
}

#[tokio::test]
async fn fifty_readers_at_once_share_one_list_and_one_cache() {
    let space = crowded_space().await;
    let (proxy, sidecar) = proxied(old_plane().await).await;
    let mut readers = join_all((0..50).map(|_| narrow_watcher(&space, &sidecar))).await;
    for reader in &mut readers {
        reader.message().await.unwrap();
    }
    let caches = sidecar.status().await.caches;
    let counts: Vec<_> = caches.iter().map(|cache| (cache.objects, cache.watchers)).collect();
    assert_eq!(counts, [(CROWD as u64, 50)]);
    let first_page =
        |it: &&Seen| it.param("limit") == Some("500") && it.param("continue").is_none();
    assert_eq!(proxy.requests("configmaps").iter().filter(first_page).count(), 1);

    // The other 49 stay in the middle of their snapshots.
    space.assert_converged(&sidecar, &mut readers[49..]).await;
    drop(readers);
    eventually("the readers to be forgotten", async || {
        (sidecar.cache_status("configmaps").await.watchers == 0).then_some(())
    })
    .await;
}

#[tokio::test]
async fn calls_that_time_out_while_the_server_is_paused_do_not_end_their_channels_watch() {
    let (plane, space) = Space::shared().await;
    let mut sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let client = sidecar.cache();
    let mut watcher = Watcher::open(client.clone(), space.watch()).await.unwrap();
    watcher.until_synced().await;

    for calls in [30, 500] {
        sidecar.process().signal(Signal::STOP);
        let get = async |_| {
            timeout(Duration::from_millis(300), client.clone().get(space.get("a"))).await.is_err()
        };
        // A call or two may be answered before the signal takes effect.
        let timed_out = join_all((0..calls).map(get)).await.into_iter().filter(|it| *it).count();
        // This takes a round trip to the apiserver, in which the client sends its cancellations.
        space.put("a", &calls.to_string()).await;
        sidecar.process().signal(Signal::CONT);
        assert!(timed_out > 20, "h2 allows 20 by default, and only {timed_out} timed out");
        assert_eq!(watcher.next().await.object.unwrap().name, "a");
        assert_eq!(space.events(&mut watcher).await, [""; 0]);
    }
}
