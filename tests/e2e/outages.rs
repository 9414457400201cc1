//! The real apiserver goes silent, goes down, forgets its history, or goes back in time.

use std::{fs, process::Command, time::SystemTime};

use informerd_proto::v1::{GetRequest, cache_status::Phase, state::Reason};
use informerd_tests::{ControlPlane, Etcd, Relay, Sidecar, eventually, free_address, within};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tonic::Code;

use crate::fixture::{Space, assert_refused};

#[tokio::test]
async fn a_silent_link_is_noticed_and_dated_back_and_the_watch_resumes_with_no_relist() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let relay = Relay::start(plane.address()).await;
    let sidecar = Sidecar::start(&plane.kubeconfig_via(&relay.url()), &[]).await;
    let mut watcher = space.watcher(&sidecar).await;

    // Only a ping can notice this: the watch's own timeout is minutes away.
    relay.mute();
    relay.refuse();
    let muted = SystemTime::now();
    watcher.until("a stale state", |seen| seen.state.stale).await;
    assert_eq!(watcher.state.reason(), Reason::Unreachable);

    // The first reconnection fails too, and must not move the time of the loss.
    let refused = async || (relay.connections() > 1).then_some(());
    eventually("a reconnection", refused).await;
    let state = sidecar.get(space.get("a")).await.unwrap().state.unwrap();
    let last_contact = SystemTime::try_from(state.last_contact.unwrap()).unwrap();
    let late_by = last_contact.duration_since(muted).unwrap_or_default();
    assert!(state.stale && late_by.as_secs() < 5, "{state:?} is late by {late_by:?}");
    let fresh = GetRequest { max_staleness: Some("10s".parse().unwrap()), ..space.get("a") };
    assert_refused(sidecar.get(fresh).await, Code::Unavailable, &["max_staleness"]);

    relay.heal();
    space.put("a", "2").await;
    assert_eq!(space.events(&mut watcher).await, ["MODIFIED a"]);
    assert_eq!(sidecar.cache_status("configmaps").await.relists, 0);
}

#[tokio::test]
async fn reads_go_on_marked_stale_through_an_outage_and_a_sidecar_started_in_it_waits() {
    let mut plane = ControlPlane::start(Etcd::Current).await;
    let space = Space::new(&plane).await;
    space.put("a", "1").await;
    let admin = free_address().to_string();
    let sidecar = Sidecar::start(&plane.kubeconfig(), &["--admin-listen", &admin]).await;
    let mut watcher = space.watcher(&sidecar).await;
    let fresh = GetRequest { max_staleness: Some("0.5s".parse().unwrap()), ..space.get("a") };
    sidecar.get(fresh.clone()).await.unwrap();

    plane.stop_apiserver();
    let latecomer = Sidecar::start(&plane.kubeconfig(), &["--cache", "configmaps"]).await;
    let events =
        watcher.until("UNREACHABLE", |seen| seen.state.reason() == Reason::Unreachable).await;
    assert!(events.is_empty() && watcher.state.stale);
    let reply = sidecar.get(space.get("a")).await.unwrap();
    assert!(reply.object.is_some() && reply.state.unwrap().stale);
    let cache = sidecar.cache_status("configmaps").await;
    assert!(cache.phase() == Phase::Stale && !cache.last_error.is_empty(), "{cache:?}");
    let refusal = eventually("staleness", async || sidecar.get(fresh.clone()).await.err()).await;
    assert_refused::<()>(Err(refusal), Code::Unavailable, &["max_staleness"]);
    assert_eq!(status_line(&admin, "/livez").await, "HTTP/1.1 200 OK");

    plane.start_apiserver().await;
    space.put("b", "1").await;
    assert_eq!(space.events(&mut watcher).await, ["ADDED b"]);
    watcher.until("a fresh state", |seen| !seen.state.stale).await;
    sidecar.get(fresh).await.unwrap();
    space.assert_converged(&latecomer, &mut []).await;
}

async fn status_line(address: &str, path: &str) -> String {
    let mut stream = TcpStream::connect(address).await.unwrap();
    let request = format!("GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut reply = String::new();
    within(path, stream.read_to_string(&mut reply)).await.unwrap();
    reply.lines().next().unwrap_or_default().to_owned()
}

#[tokio::test]
async fn an_expired_version_costs_one_relist_and_watchers_get_only_the_differences() {
    let mut plane = ControlPlane::start(Etcd::Current).await;
    let space = Space::new(&plane).await;
    for name in ["changed", "deleted", "untouched"] {
        space.put(name, "1").await;
    }
    let relay = Relay::start(plane.address()).await;
    let sidecar = Sidecar::start(&plane.kubeconfig_via(&relay.url()), &[]).await;
    let mut watchers = Vec::new();
    for _ in 0..3 {
        watchers.push(space.watcher(&sidecar).await);
    }
    // A watch that ends at once and empty is itself a reason to relist.
    space.events(&mut watchers[0]).await;

    relay.cut();
    space.put("changed", "2").await;
    space.put("changed", "3").await;
    space.put("created", "1").await;
    space.delete("deleted").await;
    plane.restart_apiserver().await;
    relay.heal();

    for watcher in &mut watchers {
        let mut events = space.events(watcher).await;
        events.sort();
        assert_eq!(events, ["ADDED created", "DELETED deleted INFERRED", "MODIFIED changed"]);
    }
    assert_eq!(sidecar.cache_status("configmaps").await.relists, 1);
    space.assert_converged(&sidecar, &mut watchers).await;
}

#[tokio::test]
async fn watchers_converge_on_an_etcd_restored_from_an_older_copy() {
    let mut plane = ControlPlane::start(Etcd::Current).await;
    let space = Space::new(&plane).await;
    space.put("changed", "old").await;
    space.put("deleted", "old").await;
    let (data, copy) = (plane.etcd_data_dir(), plane.dir().join("copy"));
    plane.stop_etcd();
    assert!(Command::new("cp").arg("-R").args([&data, &copy]).status().unwrap().success());
    plane.start_etcd().await;

    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let mut watchers = [space.watcher(&sidecar).await];
    space.delete("deleted").await;
    space.put("created", "new").await;
    // Far enough ahead that the restored store does not overtake the cache unseen.
    for round in 0..100 {
        space.put("changed", &round.to_string()).await;
    }
    space.assert_converged(&sidecar, &mut watchers).await;

    plane.stop_apiserver();
    plane.stop_etcd();
    fs::remove_dir_all(&data).unwrap();
    fs::rename(copy, data).unwrap();
    plane.start_etcd().await;
    plane.start_apiserver().await;

    space.assert_converged(&sidecar, &mut watchers).await;
    assert_eq!(watchers[0].names(), ["changed", "deleted"]);
    space.put("later", "1").await;
    assert_eq!(space.events(&mut watchers[0]).await, ["ADDED later"]);
}
