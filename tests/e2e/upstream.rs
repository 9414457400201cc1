//! What the reflector does about each answer of the apiserver, seen through a proxy.

use std::time::Duration;

use informerd_proto::v1::{WatchRequest, state::Reason};
use informerd_tests::{Action, Proxy, Relay, Seen, Sidecar, Watcher, eventually, summary};

use crate::fixture::{CROWD, Space, by_index, crowded_space, list, old_plane, proxied, version};

const MAPS: &str = "configmaps";

/// A watch from a version, with no list before it.
fn resumes(request: &Seen) -> bool {
    request.is_for(MAPS) && request.is_watch() && !request.is_streaming_list()
}

/// A streaming list or a page; not the read of one object that checks for a restored etcd.
fn lists(proxy: &Proxy) -> Vec<Seen> {
    let mut requests = proxy.requests(MAPS);
    requests.retain(|request| !resumes(request) && request.param("limit") != Some("1"));
    requests
}

/// Ends the open watch with its held events unsent, and waits for the next.
async fn next_watch(proxy: &Proxy) -> Seen {
    let before = proxy.seen().len();
    proxy.end_watches(MAPS);
    let next = async || proxy.seen().into_iter().skip(before).find(resumes);
    let request = eventually("another watch", next).await;
    proxy.release(MAPS);
    request
}

/// A rule that answers 410 to the first request that is `chosen`.
fn expire_once(chosen: fn(&Seen) -> bool) -> impl FnMut(&Seen) -> Action {
    let mut expired = false;
    move |request| {
        let expires = chosen(request) && !std::mem::replace(&mut expired, true);
        if expires { Action::Fail(410) } else { Action::Forward }
    }
}

/// Makes the writes of `gap` unseen, as if the apiserver had forgotten them.
async fn during_a_gap(proxy: &Proxy, gap: impl Future<Output = ()>) {
    proxy.hold(MAPS);
    gap.await;
    proxy.intercept(expire_once(resumes));
    next_watch(proxy).await;
}

/// A proxied sidecar, and a watcher that has seen the ConfigMap `a`.
async fn watching() -> (Space, Proxy, Sidecar, Watcher) {
    let (plane, space) = Space::shared().await;
    let (proxy, sidecar) = proxied(plane).await;
    let mut watcher = space.watcher(&sidecar).await;
    space.put("a", "1").await;
    watcher.next().await;
    (space, proxy, sidecar, watcher)
}

#[tokio::test]
async fn a_watch_that_closes_cleanly_resumes_from_its_last_version() {
    let (space, proxy, _sidecar, mut watcher) = watching().await;
    let last = watcher.state.resource_version.clone();
    proxy.hold(MAPS);
    space.put("a", "2").await;
    assert_eq!(next_watch(&proxy).await.param("resourceVersion"), Some(&*last));
    assert_eq!(space.events(&mut watcher).await, ["MODIFIED a"]);
    assert_eq!(lists(&proxy).len(), 1);
}

#[tokio::test]
async fn a_delete_that_carries_an_old_version_repeats_no_event_after_a_reconnection() {
    let (plane, space) = Space::shared().await;
    let old = version(&space.put("a", "1").await);
    let (proxy, sidecar) = proxied(plane).await;
    proxy.intercept(move |_| {
        let old = old.clone();
        Action::Rewrite(Box::new(move |line| {
            let Ok(mut event) = serde_json::from_str::<serde_json::Value>(&line) else {
                return line;
            };
            if event["type"] == "DELETED" {
                event["object"]["metadata"]["resourceVersion"] = old.as_str().into();
            }
            format!("{event}\n")
        }))
    });
    let mut watcher = space.watcher(&sidecar).await;
    space.put("b", "1").await;
    let last = version(&space.put("b", "2").await);
    space.delete("a").await;
    assert_eq!(summary(&watcher.take(3).await), ["ADDED b", "MODIFIED b", "DELETED a OBSERVED"]);

    let resumed: u64 = next_watch(&proxy).await.param("resourceVersion").unwrap().parse().unwrap();
    assert!(resumed >= last.parse().unwrap());
    assert_eq!(space.events(&mut watcher).await, [""; 0]);
}

#[tokio::test]
async fn throttling_is_waited_out_as_told_and_reported_once() {
    let (space, proxy, sidecar, mut watcher) = watching().await;
    let before = proxy.requests(MAPS).len();
    proxy.intercept(|_| Action::Throttle(3));
    proxy.end_watches(MAPS);
    watcher.until("THROTTLED", |seen| seen.state.reason() == Reason::Throttled).await;
    space.put("a", "2").await;
    let refused = eventually("three tries", async || {
        Some(proxy.requests(MAPS).split_off(before)).filter(|tries| tries.len() >= 3)
    })
    .await;
    for pair in refused.windows(2) {
        assert!(pair[1].at - pair[0].at >= Duration::from_secs(3), "{pair:?}");
    }
    assert!(sidecar.cache_status(MAPS).await.last_error.contains("429"));

    proxy.heal();
    assert_eq!(space.events(&mut watcher).await, ["MODIFIED a"]);
    watcher.until("a fresh state", |seen| !seen.state.stale).await;
    assert_eq!(lists(&proxy).len(), 1);
    assert_eq!(sidecar.log().matches("throttling v1/configmaps").count(), 1);
}

#[tokio::test]
async fn a_quiet_watch_resumes_from_its_bookmark_after_a_cut() {
    let (plane, quiet) = Space::shared().await;
    let proxy = Proxy::start(plane).await;
    let relay = Relay::start(proxy.address()).await;
    let kubeconfig = plane.kubeconfig_via(&format!("http://{}", relay.address()));
    let sidecar = Sidecar::start(&kubeconfig, &[]).await;
    let mut watcher = quiet.watcher(&sidecar).await;

    let number = |version: &str| version.parse::<u64>().unwrap();
    let elsewhere = number(&version(&Space::new(plane).await.put("churn", "1").await));
    let bookmarked = |seen: &Watcher| number(&seen.state.resource_version) >= elsewhere;
    // Over HTTP/1.1 a watch lasts 30 s, and a bookmark comes just before its end.
    assert_eq!(watcher.until("a bookmark", bookmarked).await, []);
    let before = proxy.seen().len();
    relay.cut();
    relay.heal();

    quiet.put("a", "1").await;
    assert_eq!(quiet.events(&mut watcher).await, ["ADDED a"]);
    let resumed = proxy.seen().into_iter().skip(before).find(resumes).unwrap();
    assert!(number(resumed.param("resourceVersion").unwrap()) >= elsewhere, "{resumed:?}");
    assert_eq!(lists(&proxy).len(), 1);
}

#[tokio::test]
async fn a_delete_during_a_gap_is_inferred_once_and_leaves_the_indexes() {
    let (space, proxy, sidecar, mut watcher) = watching().await;
    space.put("kept", "1").await;
    space.assert_converged(&sidecar, std::slice::from_mut(&mut watcher)).await;
    let last = watcher.state.resource_version.clone();

    during_a_gap(&proxy, space.delete("a")).await;
    assert_eq!(space.events(&mut watcher).await, ["DELETED a INFERRED"]);
    let indexed = sidecar.get_by_index(by_index(MAPS, &space.name, "label:name", &["a"])).await;
    assert_eq!(indexed.unwrap(), []);
    let relist = &lists(&proxy)[1];
    assert_eq!(relist.param("resourceVersionMatch"), Some("NotOlderThan"));
    assert_eq!(relist.param("resourceVersion"), Some(&*last));
}

#[tokio::test]
async fn an_object_recreated_during_a_gap_is_deleted_then_added() {
    let (space, proxy, _sidecar, mut watcher) = watching().await;
    let old = watcher.objects.values().next().cloned().unwrap();
    during_a_gap(&proxy, async {
        space.delete("a").await;
        space.put("a", "1").await;
    })
    .await;
    let events = watcher.take(2).await;
    assert_eq!(summary(&events), ["DELETED a INFERRED", "ADDED a"]);
    assert_eq!(events[0].object.as_ref(), Some(&old));
    assert_ne!(events[1].object.as_ref().unwrap().uid, old.uid);
}

#[tokio::test]
async fn a_relist_from_a_version_that_is_too_large_becomes_a_consistent_read() {
    let (space, proxy, _sidecar, mut watcher) = watching().await;
    let mut expire = expire_once(resumes);
    proxy.intercept(move |request| {
        match request.param("resourceVersionMatch").and(request.param("resourceVersion")) {
            Some(_) => Action::Fail(504),
            None => expire(request),
        }
    });
    proxy.hold(MAPS);
    space.put("a", "2").await;
    next_watch(&proxy).await;
    assert_eq!(space.events(&mut watcher).await, ["MODIFIED a"]);
    let floors: Vec<_> =
        lists(&proxy).iter().map(|l| l.param("resourceVersion").is_some()).collect();
    assert_eq!(floors, [false, true, false]);
}

#[tokio::test]
async fn an_expired_continue_token_starts_the_list_afresh_with_no_false_delete() {
    let space = crowded_space().await;
    let (proxy, sidecar) = proxied(old_plane().await).await;
    let continues = |request: &Seen| request.param("continue").is_some();
    proxy.intercept(expire_once(continues));
    let request = WatchRequest { keys_only: true, ..space.watch() };
    let mut watcher = sidecar.watch(request).await.unwrap();
    assert_eq!(watcher.until_synced().await.len(), CROWD + 1, "no half list");

    proxy.intercept(expire_once(continues));
    proxy.inject(MAPS, "{\"type\":\"ERROR\",\"object\":{\"kind\":\"Status\",\"code\":410}}\n");
    eventually("a relist", async || (sidecar.cache_status(MAPS).await.relists == 1).then_some(()))
        .await;
    let continued = lists(&proxy).iter().filter(|page| continues(page)).count();
    assert_eq!(continued, 4);
    watcher.resume(sidecar.cache()).await.unwrap();
    assert_eq!(summary(&watcher.until_synced().await), ["SYNCED"]);
}

#[tokio::test]
async fn a_streaming_list_that_never_ends_falls_back_to_pages() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let (proxy, sidecar) = proxied(plane).await;
    proxy.intercept(|_| {
        let withhold =
            |line: String| if line.contains("initial-events-end") { "".into() } else { line };
        Action::Rewrite(Box::new(withhold))
    });
    space.assert_converged(&sidecar, &mut []).await;
    let streamed: Vec<_> = lists(&proxy).iter().map(Seen::is_streaming_list).collect();
    assert_eq!(streamed, [true, false]);
}

/// The change that `damage` took the place of still arrives, by a relist.
async fn assert_survives(damage: Vec<u8>, reported: &str) {
    let (space, proxy, sidecar, mut watcher) = watching().await;
    proxy.hold(MAPS);
    space.put("a", "2").await;
    proxy.inject(MAPS, damage);
    eventually("a relist", async || (lists(&proxy).len() == 2).then_some(())).await;
    proxy.release(MAPS);
    assert_eq!(space.events(&mut watcher).await, ["MODIFIED a"]);
    let log = sidecar.log();
    assert!(
        log.contains(reported) && !log.contains("private"),
        "the log has the cause and no body"
    );
}

#[tokio::test]
async fn an_unreadable_event_is_reported_and_made_good_by_a_relist() {
    let cut_short = b"{\"type\":\"MODIFIED\",\"object\":{\"data\":{\"value\":\"private\n";
    assert_survives(cut_short.to_vec(), "unreadable").await;
}

#[tokio::test]
async fn a_line_past_the_limit_is_reported_and_made_good_by_a_relist() {
    assert_survives(b"private ".repeat(9 << 20), "longer than 64 MiB").await;
}

#[tokio::test]
async fn a_failing_resource_leaves_the_others_served() {
    let (space, proxy, sidecar, mut watcher) = watching().await;
    sidecar.list(list("services", &space.name)).await.unwrap();
    proxy.intercept(|it| if it.is_for("services") { Action::Fail(500) } else { Action::Forward });
    proxy.end_watches("services");
    eventually("the failure to show", async || {
        sidecar.cache_status("services").await.last_error.contains("500").then_some(())
    })
    .await;
    space.put("a", "2").await;
    assert_eq!(space.events(&mut watcher).await, ["MODIFIED a"]);
    assert!(!watcher.state.stale);
}
