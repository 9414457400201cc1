//! Connections that only hold a socket keep no one out.

use informerd_tests::{HttpClient, eventually, free_address};
use tokio::{io::AsyncReadExt, net::TcpStream};

use super::*;
use crate::operations::{fetch, sample};

async fn closed(mut stream: impl AsyncReadExt + Unpin) {
    within("the connection to be closed", stream.read_to_end(&mut Vec::new())).await.ok();
}

#[tokio::test]
async fn a_connection_that_finishes_tls_and_sends_no_request_is_closed() {
    let plane = ControlPlane::shared().await;
    let api = plane.api();
    let ns = api.namespace("silent").await;
    let kube = free_address();
    let flags = ["--kube-listen", &kube.to_string()];
    let service = service(&plane.kubeconfig(), &config_maps_in(&[&ns]), &flags).await;
    let client = Client::granted(&api, &service, &[&ns], &may(&["watch"])).await;
    let mut watcher = client.watch(watch(&ns)).await.unwrap();
    watcher.until_synced().await;

    let mut silent = Vec::new();
    for (address, http2) in
        [(service.address().parse().unwrap(), true), (kube, true), (kube, false)]
    {
        silent.push(
            HttpClient { address, http2, ..HttpClient::admin(plane) }.connect().await.unwrap(),
        );
    }
    for stream in silent {
        closed(stream).await;
    }
    api.create(&informerd_tests::config_map(&ns, "later", "1")).await;
    watcher.take(1).await;
}

#[tokio::test]
async fn at_the_cap_idle_connections_make_way_for_callers_and_for_probes() {
    let plane = ControlPlane::shared().await;
    let api = plane.api();
    let ns = api.namespace("capped").await;
    let admin = free_address();
    let flags = ["--on-demand", "--admin-listen", &admin.to_string()];
    let service = service(&plane.kubeconfig(), "limits: {maxConnections: 3}", &flags).await;
    let user = api.user().await;
    api.grant(&user, &ns, &may(&["watch"])).await;
    let connect = async || Client::of(&api, &user, &service).await.watch(watch(&ns)).await;
    let mut busy = vec![connect().await.unwrap()];

    let mut idle = Vec::new();
    for _ in 0..70 {
        idle.push(TcpStream::connect(service.address()).await.unwrap());
        idle.push(TcpStream::connect(admin).await.unwrap());
    }
    assert_eq!(fetch(admin, "/livez").await.0, 200);
    for _ in 0..2 {
        busy.push(connect().await.unwrap());
    }
    assert_eq!(sample(&fetch(admin, "/metrics").await.1, "informerd_connections "), Some(3.0));

    assert!(connect().await.is_err(), "no connection is idle");
    api.create(&informerd_tests::config_map(&ns, "later", "1")).await;
    for watcher in &mut busy {
        watcher.until("the object", |watcher| watcher.names() == ["later"]).await;
    }
    busy.pop();
    eventually("a free place", async || connect().await.ok()).await;
}
