//! Requests that are passed on, and the limits on all requests.

use bytes::Bytes;
use http::Request;
use informerd_tests::{
    Action, HttpClient, KubeSidecar, Proxy, Relay, Scratch, config_map, eventually, free_address,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tonic::Code;

use super::{maps, served_watch};
use crate::fixture::{Space, assert_mentions, assert_refused, noise};

#[tokio::test]
async fn a_write_arrives_once_and_as_it_was_sent() {
    let (plane, space) = Space::shared().await;
    let proxy = Proxy::with_tls(plane).await;
    let kube = KubeSidecar::start_with(plane, &plane.kubeconfig_via(&proxy.url()), &[]).await;
    let create = async |name: &str, http2| {
        let request = Request::post(maps(&space, "")).header("content-type", "application/json");
        let body = config_map(&space.name, name, &noise(300_000)).to_string();
        let client = HttpClient { http2, ..kube.client.clone() };
        client.send(request.header("user-agent", "my-controller/1"), body.into()).await
    };
    for (name, http2) in [("a", true), ("b", false)] {
        let reply = create(name, http2).await;
        assert_eq!((reply.status, reply.outcome()), (201, "write".into()));
        let created = reply.json();
        assert_eq!(created["metadata"]["managedFields"][0]["manager"], "my-controller");
        assert_eq!(space.api.get(&created).await, created);
    }
    for code in [307, 429, 503] {
        proxy.intercept(
            move |seen| if seen.method == "POST" { Action::Fail(code) } else { Action::Forward },
        );
        assert_eq!(create("c", true).await.status, code);
    }
    assert_eq!(proxy.seen().iter().filter(|seen| seen.method == "POST").count(), 5);
}

#[tokio::test]
async fn the_apiserver_answers_a_request_whose_body_has_not_ended() {
    let (plane, space) = Space::shared().await;
    let kube = KubeSidecar::start(plane, &[]).await;
    let mut stream = HttpClient { http2: false, ..kube.client }.connect().await.unwrap();
    let head = format!(
        "POST {} HTTP/1.1\r\nHost: a\r\nContent-Length: 1000000000\r\n\r\n{{",
        maps(&space, "")
    );
    stream.write_all(head.as_bytes()).await.unwrap();
    let mut start = [0; 12];
    informerd_tests::within("a reply", stream.read_exact(&mut start)).await.unwrap();
    assert_eq!(&start, b"HTTP/1.1 403");
}

#[tokio::test]
async fn without_an_apiserver_nothing_is_served_and_only_a_read_is_told_to_retry() {
    let (plane, space) = Space::shared().await;
    let relay = Relay::start(plane.address()).await;
    let kube = KubeSidecar::start_with(plane, &plane.kubeconfig_via(&relay.url()), &[]).await;
    served_watch(&kube.client, &maps(&space, "watch=1&resourceVersion=0")).await;
    relay.refuse();
    relay.cut();
    let path = maps(&space, "resourceVersion=0");
    for (request, retries) in [(Request::get(&path), true), (Request::delete(&path), false)] {
        let reply = kube.client.send(request, Bytes::new()).await;
        assert_eq!((reply.status, reply.outcome()), (503, "refused: unreachable".into()));
        assert_eq!(reply.headers.contains_key("retry-after"), retries);
        assert_mentions(
            reply.json()["message"].to_string(),
            &["informerd", "cannot reach the apiserver"],
        );
    }
    relay.heal();
    assert_eq!(kube.client.get(&path).await.status, 200);
}

#[tokio::test]
async fn both_listeners_share_max_streams_and_the_metric_counts_each_outcome() {
    let (plane, space) = Space::shared().await;
    let dir = Scratch::new();
    let config =
        dir.write("config.yaml", "{caches: [{resource: configmaps}], limits: {maxStreams: 2}}");
    let admin = free_address().to_string();
    let flags = ["--config", config.to_str().unwrap(), "--admin-listen", &admin];
    let kube = KubeSidecar::start(plane, &flags).await;
    kube.sidecar.list(space.list()).await.unwrap();
    let _served = served_watch(&kube.client, &maps(&space, "watch=1&resourceVersion=0")).await;
    let passed_on = eventually("a free place", async || {
        Some(kube.client.watch(&maps(&space, "watch=1&unknown=1")).await)
            .filter(|it| it.status == 200)
    })
    .await;
    let refused = kube.client.get("/version").await;
    assert_eq!((refused.status, refused.outcome()), (429, "refused: max-streams".into()));
    assert_mentions(refused.json()["message"].to_string(), &["limits.maxStreams"]);
    assert_refused(kube.sidecar.list(space.list()).await, Code::ResourceExhausted, &["maxStreams"]);
    drop(passed_on);
    eventually("the place to be freed", async || {
        (kube.client.get("/version").await.status == 200).then_some(())
    })
    .await;

    let mut stream = tokio::net::TcpStream::connect(&admin).await.unwrap();
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await.unwrap();
    let mut page = String::new();
    stream.read_to_string(&mut page).await.unwrap();
    assert_mentions(
        page,
        &[
            r#"informerd_kube_requests_total{outcome="served",reason="watch"} 1"#,
            r#"informerd_kube_requests_total{outcome="passed-on",reason="parameters"} 1"#,
            r#"informerd_kube_requests_total{outcome="refused",reason="max-streams"}"#,
        ],
    );
}
