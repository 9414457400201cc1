//! How watches start and end.

use futures::{SinkExt, StreamExt};
use informerd_tests::{
    Action, HttpClient, KubeSidecar, Proxy, Scratch, eventually, outcome, within,
};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{Message, client::IntoClientRequest};

use super::{maps, next, number, served_watch};
use crate::fixture::{Space, noise};

const FROM_ANY: &str = "watch=1&resourceVersion=0";

async fn proxied() -> (Space, Proxy, KubeSidecar) {
    let (plane, space) = Space::shared().await;
    let proxy = Proxy::with_tls(plane).await;
    let kube = KubeSidecar::start_with(plane, &plane.kubeconfig_via(&proxy.url()), &[]).await;
    (space, proxy, kube)
}

#[tokio::test]
async fn a_relist_ends_a_watch_with_410_and_the_next_one_is_passed_on_for_a_short_time() {
    let (space, proxy, kube) = proxied().await;
    let seen = number(&space.put("a", "").await);
    let mut watch = served_watch(&kube.client, &maps(&space, FROM_ANY)).await;
    assert_eq!(next(&mut watch).await, "ADDED a");

    proxy.hold("configmaps");
    space.delete("a").await;
    let expired = json!({"type": "ERROR", "object": {"kind": "Status", "code": 410}});
    proxy.inject("configmaps", format!("{expired}\n"));
    eventually("the relist to begin", async || {
        let requests = proxy.requests("configmaps");
        (requests.iter().filter(|seen| seen.is_streaming_list()).count() > 1).then_some(())
    })
    .await;
    proxy.release("configmaps");
    assert_eq!(next(&mut watch).await, "ERROR 410");
    assert_eq!(next(&mut watch).await, "end");

    for (query, timeout) in
        [("timeoutSeconds=300", "300"), ("timeoutSeconds=300&allowWatchBookmarks=true", "10")]
    {
        let mut watch = kube
            .client
            .watch(&maps(&space, &format!("watch=1&resourceVersion={seen}&{query}")))
            .await;
        assert_eq!(watch.outcome(), "before-log");
        assert_eq!(next(&mut watch).await, "DELETED a");
        assert_eq!(
            proxy.requests("configmaps").pop().unwrap().param("timeoutSeconds"),
            Some(timeout)
        );
    }
}

#[tokio::test]
async fn a_watch_from_the_future_gets_nothing_up_to_its_version() {
    let (space, proxy, kube) = proxied().await;
    served_watch(&kube.client, &maps(&space, FROM_ANY)).await;
    proxy.hold("configmaps");
    space.put("a", "").await;
    let version = number(&space.put("b", "").await);
    space.put("c", "").await;
    let path = maps(&space, &format!("watch=1&resourceVersion={version}"));
    let mut watch = served_watch(&kube.client, &path).await;
    proxy.release("configmaps");
    assert_eq!(next(&mut watch).await, "ADDED c");
}

#[tokio::test]
async fn bookmarks_come_only_if_asked_for_and_are_never_below_the_clients_version() {
    let (plane, space) = Space::shared().await;
    let kube = KubeSidecar::start(plane, &[]).await;
    served_watch(&kube.client, &maps(&space, FROM_ANY)).await;
    let version = number(&space.put("a", "").await);
    let bookmarks = async |from: u64, asked: bool| {
        let query =
            format!("watch=1&timeoutSeconds=3&resourceVersion={from}&allowWatchBookmarks={asked}");
        let mut watch = served_watch(&kube.client, &maps(&space, &query)).await;
        let mut versions = Vec::new();
        while let Some(event) = watch.next().await {
            assert_eq!(event["type"], "BOOKMARK");
            versions.push(number(&event["object"]));
        }
        versions
    };
    let (asked, unasked, future) = tokio::join!(
        eventually("a bookmark", async || bookmarks(version, true).await.pop()),
        bookmarks(version, false),
        bookmarks(1 << 40, true),
    );
    assert!(asked >= version);
    assert_eq!((unasked, future), (vec![], vec![]));
}

#[tokio::test]
async fn a_shutdown_ends_served_and_passed_on_watches_cleanly() {
    let (plane, space) = Space::shared().await;
    let mut kube = KubeSidecar::start(plane, &[]).await;
    space.put("a", "").await;
    let mut watches = Vec::new();
    for http2 in [true, false] {
        let client = HttpClient { http2, ..kube.client.clone() };
        watches.push(served_watch(&client, &maps(&space, FROM_ANY)).await);
        watches.push(client.watch(&maps(&space, &format!("{FROM_ANY}&unknown=1"))).await);
    }
    for watch in &mut watches {
        assert_eq!(next(watch).await, "ADDED a");
    }
    // A younger watch would be kept open for the rest of its first second.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    assert!(kube.sidecar.terminate().await.success());
    for watch in &mut watches {
        assert_eq!(next(watch).await, "end");
    }
}

#[tokio::test]
async fn a_cache_that_is_out_of_touch_ends_its_watches_and_serves_no_more() {
    let (space, proxy, kube) = proxied().await;
    let mut watch = served_watch(&kube.client, &maps(&space, FROM_ANY)).await;
    // informerd's own lists and watches fail. The caller's have neither parameter, and go through.
    proxy.intercept(|seen| match seen.param("allowWatchBookmarks").or(seen.param("limit")) {
        Some(_) => Action::Fail(500),
        None => Action::Forward,
    });
    proxy.end_watches("configmaps");
    assert_eq!(next(&mut watch).await, "end");
    space.put("a", "").await;
    let mut watch = kube.client.watch(&maps(&space, "watch=1")).await;
    assert_eq!((watch.outcome(), next(&mut watch).await), ("stale".into(), "ADDED a".into()));
    assert_eq!(kube.client.get(&maps(&space, "resourceVersion=0")).await.outcome(), "stale");
}

#[tokio::test]
async fn a_reader_that_falls_off_the_log_gets_410_after_an_unbroken_run_of_events() {
    let (plane, space) = Space::shared().await;
    let dir = Scratch::new();
    let config = dir.write("config.yaml", "limits: {logBytes: 1}");
    let kube =
        KubeSidecar::start(plane, &["--on-demand", "--config", config.to_str().unwrap()]).await;
    let mut watch = served_watch(&kube.client, &maps(&space, FROM_ANY)).await;
    // The client's HTTP/2 window takes 2 MiB.
    let mut written = Vec::new();
    for _ in 0..10 {
        written.push(number(&space.put("a", &noise(500_000)).await));
    }
    space.assert_converged(&kube.sidecar, &mut []).await;
    space.delete("a").await;
    let mut written = written.into_iter();
    let error = loop {
        let event = watch.next().await.unwrap();
        if event["type"] == "ERROR" {
            break event;
        }
        assert_eq!(Some(number(&event["object"])), written.next());
    };
    assert_eq!(
        (&error["object"]["code"], &error["object"]["reason"]),
        (&json!(410), &json!("Expired"))
    );
}

#[tokio::test]
async fn a_websocket_gets_the_apiservers_frames_whether_it_is_served_or_spliced() {
    let (plane, space) = Space::shared().await;
    let kube = KubeSidecar::start(plane, &[]).await;
    served_watch(&kube.client, &maps(&space, FROM_ANY)).await;
    let from = number(&space.put("first", "").await);
    let connect = async |client: &HttpClient, query: &str| {
        let path = maps(&space, &format!("watch=true&resourceVersion={from}&{query}"));
        let mut request = format!("wss://{}{path}", client.address).into_client_request().unwrap();
        let headers = request.headers_mut();
        headers.insert("authorization", client.authorization.as_ref().unwrap().parse().unwrap());
        headers.insert("origin", "https://localhost".parse().unwrap());
        let stream = HttpClient { http2: false, ..client.clone() }.connect().await.unwrap();
        tokio_tungstenite::client_async(request, stream).await.unwrap()
    };
    let (direct, _) = connect(&HttpClient::admin(plane), "").await;
    let (served, reply) = connect(&kube.client, "").await;
    assert_eq!(outcome(reply.headers()), "served");
    let (spliced, reply) = connect(&kube.client, "unknown=1").await;
    assert_eq!(outcome(reply.headers()), "parameters");

    space.put("a", "1").await;
    space.delete("a").await;
    let mut all = Vec::new();
    for mut socket in [direct, served, spliced] {
        let mut frames: Vec<Value> = Vec::new();
        for _ in 0..2 {
            let frame = within("a frame", socket.next()).await.unwrap().unwrap();
            assert!(frame.is_text());
            frames.push(serde_json::from_str(frame.to_text().unwrap()).unwrap());
        }
        socket.send(Message::Ping("hello".into())).await.unwrap();
        assert_eq!(
            within("a pong", socket.next()).await.unwrap().unwrap(),
            Message::Pong("hello".into())
        );
        all.push(frames);
    }
    assert_eq!((&all[1], &all[2]), (&all[0], &all[0]));
    eventually("the closed socket's watch to end", async || {
        (kube.sidecar.cache_status("configmaps").await.watchers == 0).then_some(())
    })
    .await;
    let (mut brief, _) = connect(&kube.client, "timeoutSeconds=1&labelSelector=absent").await;
    assert!(within("the end", brief.next()).await.unwrap().unwrap().is_close());
}
