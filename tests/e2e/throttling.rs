//! The reflector asks no more of a troubled apiserver than it must.

use std::time::Duration;

use informerd_proto::v1::{ListRequest, state::Reason};
use informerd_tests::{Action, Api, Proxy, Seen, Sidecar, eventually, names, unique};
use serde_json::json;
use tonic::Code;

use crate::fixture::{CROWD, Space, assert_refused, crowded_space, old_plane, proxied};

const MAPS: &str = "configmaps";

fn is_page(request: &Seen) -> bool {
    request.is_for(MAPS) && request.param("limit") == Some("500")
}

fn is_plain_watch(request: &Seen) -> bool {
    request.is_for(MAPS) && request.is_watch() && !request.is_streaming_list()
}

/// A rule that applies `action` to the first `times` requests that are `chosen`.
fn at_first(
    mut times: u32,
    chosen: fn(&Seen) -> bool,
    action: fn() -> Action,
) -> impl FnMut(&Seen) -> Action {
    move |request| {
        if times == 0 || !chosen(request) {
            return Action::Forward;
        }
        times -= 1;
        action()
    }
}

#[tokio::test]
async fn a_throttled_page_alone_is_repeated_and_no_sooner_than_told() {
    let space = crowded_space().await;
    let (proxy, sidecar) = proxied(old_plane().await).await;
    proxy.intercept(at_first(2, |it| it.param("continue").is_some(), || Action::Throttle(2)));
    let request = ListRequest { keys_only: true, ..space.list() };
    let objects = eventually("a sync", async || sidecar.list(request.clone()).await.ok()).await;
    assert_eq!(objects.len(), CROWD);

    let pages: Vec<_> = proxy.seen().into_iter().filter(is_page).collect();
    assert_eq!(pages.len(), 4);
    for pair in pages[1..].windows(2) {
        assert_eq!(pair[0].query, pair[1].query);
        assert!(pair[1].at - pair[0].at >= Duration::from_secs(2), "{pair:?}");
    }
    assert_eq!(sidecar.log().matches("throttling v1/configmaps").count(), 1);
}

#[tokio::test]
async fn a_complete_list_is_served_as_stale_while_the_watch_after_it_fails() {
    let plane = old_plane().await;
    for (code, reason) in [(429, Reason::Throttled), (500, Reason::UpstreamError)] {
        let space = Space::new(plane).await;
        space.put("a", "1").await;
        let (proxy, sidecar) = proxied(plane).await;
        proxy.intercept(
            move |it| if is_plain_watch(it) { Action::Fail(code) } else { Action::Forward },
        );
        let mut watcher = space.watcher(&sidecar).await;
        assert!(watcher.state.stale && watcher.names() == ["a"]);
        watcher.until("the reason", |seen| seen.state.reason() == reason).await;
        let watches = || proxy.seen().into_iter().filter(is_plain_watch).count();
        eventually("a second watch", async || (watches() >= 2).then_some(())).await;

        space.put("b", "1").await;
        proxy.heal();
        assert_eq!(space.events(&mut watcher).await, ["ADDED b"]);
        watcher.until("a live state", |seen| !seen.state.stale).await;
        assert_eq!(proxy.seen().into_iter().filter(is_page).count(), 1);
        let probed = proxy.seen().iter().any(|request| request.param("limit") == Some("1"));
        assert_eq!(probed, code != 429, "only the throttled request is repeated");
    }
}

#[tokio::test]
async fn a_first_list_is_not_served_when_the_watch_after_it_is_forbidden() {
    let plane = old_plane().await;
    let space = Space::new(plane).await;
    let (proxy, sidecar) = proxied(plane).await;
    proxy.intercept(|it| if is_plain_watch(it) { Action::Fail(403) } else { Action::Forward });
    assert_refused(sidecar.list(space.list()).await, Code::PermissionDenied, &["watch"]);
    assert_eq!(sidecar.cache_status(MAPS).await.state.unwrap().resource_version, "");
}

#[tokio::test]
async fn a_quiet_resource_syncs_behind_a_proxy_that_holds_a_watchs_headers() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let (proxy, sidecar) = proxied(plane).await;
    proxy.intercept(|it| if is_plain_watch(it) { Action::HoldHeaders } else { Action::Forward });
    assert_eq!(names(&sidecar.list(space.list()).await.unwrap()), ["a"]);
    let mut watcher = space.watcher(&sidecar).await;
    assert!(!watcher.state.stale);
    let mut watches = proxy.seen().into_iter().filter(is_plain_watch);
    assert!(watches.any(|watch| watch.param("timeoutSeconds") == Some("1")));

    space.put("a", "2").await;
    assert_eq!(space.events(&mut watcher).await, ["MODIFIED a"]);
}

#[tokio::test]
async fn a_probe_with_a_field_selector_does_not_make_the_apiserver_read_every_object() {
    const OBJECTS: usize = 20;
    let plane = old_plane().await;
    let space = Space::new(plane).await;
    let group = format!("{}.example.com", unique("probes"));
    space.api.install_crd(&Api::crd(&group, "Haystack")).await;
    for _ in 0..OBJECTS {
        let metadata = json!({"namespace": space.name, "name": unique("hay")});
        let version = format!("{group}/v1");
        let object = json!({"apiVersion": version, "kind": "Haystack", "metadata": metadata});
        space.api.create(&object).await;
    }
    let fields = format!("metadata.namespace!={}", space.name);
    let config =
        json!({"caches": [{"resource": format!("haystacks.{group}"), "fieldSelector": fields}]});
    let proxy = Proxy::start(plane).await;
    let kubeconfig = plane.kubeconfig_via(&proxy.url());
    let _sidecar = Sidecar::with_config(&kubeconfig, &config.to_string(), &[]).await;
    let fetched_by_watch = async |count: usize| {
        let watches = || {
            let requests = proxy.requests("haystacks");
            requests.iter().filter(|it| it.is_watch() && !it.is_streaming_list()).count()
        };
        eventually("a watch", async || (watches() >= count).then_some(())).await;
        let metric = "apiserver_storage_list_fetched_objects_total";
        space.api.metric(metric, &[("group", &group)]).await
    };
    let before = fetched_by_watch(1).await;
    assert!(before >= OBJECTS as f64, "the first list was read from etcd");

    // A watch that ends with no event would be a reason to relist.
    let object = json!({"metadata": {"resourceVersion": "1"}});
    proxy.inject("haystacks", format!("{}\n", json!({"type": "BOOKMARK", "object": object})));
    proxy.end_watches("haystacks");
    assert_eq!(fetched_by_watch(2).await, before);
    assert!(proxy.requests("haystacks").iter().any(|request| request.param("limit") == Some("1")));
}
