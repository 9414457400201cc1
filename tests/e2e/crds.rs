//! Custom resources whose definitions come and go.

use informerd_proto::v1::state::Reason;
use informerd_tests::{Api, Sidecar, eventually, names, summary};
use serde_json::{Value, json};
use tonic::Code;

use crate::fixture::{Space, assert_mentions, assert_refused, get, list, watch};

fn object(space: &Space, kind: &str, name: &str) -> Value {
    let metadata = json!({"namespace": space.name, "name": name});
    json!({"apiVersion": "crds.example.com/v1", "kind": kind, "metadata": metadata})
}

#[tokio::test]
async fn a_cache_follows_its_crd_through_install_removal_and_reinstall() {
    let (plane, space) = Space::shared().await;
    let flags = ["--cache", "comets.crds.example.com", "--cache", "namespaces"];
    let sidecar = Sidecar::start(&plane.kubeconfig(), &flags).await;
    let not_served = Code::FailedPrecondition;
    assert_refused(sidecar.list(list("comets", "")).await, not_served, &["comets"]);
    sidecar.get(get("namespaces", "", "default")).await.expect("other caches are served");
    eventually("Status to say so", async || {
        (!sidecar.cache_status("comets").await.last_error.is_empty()).then_some(())
    })
    .await;

    let crd = Api::crd("crds.example.com", "Comet");
    space.api.install_crd(&crd).await;
    space.api.create(&object(&space, "Comet", "first")).await;
    let mut watcher =
        eventually("it to be served", async || sidecar.watch(watch("comets", "")).await.ok()).await;
    watcher.until_synced().await;
    watcher.until("the first", |seen| seen.names() == ["first"]).await;

    space.api.delete(&crd).await;
    let events = watcher
        .until("NOT_SERVED", |seen| {
            seen.state.reason() == Reason::NotServed && seen.objects.is_empty()
        })
        .await;
    assert_mentions(summary(&events).join(", "), &["DELETED first"]);
    assert_refused(sidecar.get(get("comets", &space.name, "first")).await, not_served, &["comets"]);

    space.api.install_crd(&crd).await;
    space.api.create(&object(&space, "Comet", "second")).await;
    let events = watcher.until("the second", |seen| seen.names() == ["second"]).await;
    assert_eq!(summary(&events), ["ADDED second"]);
    let log = sidecar.log();
    let complaints = log.lines().filter(|line| line.contains("WARN") || line.contains("ERROR"));
    assert!((1..=4).contains(&complaints.count()), "it complains once for each absence");
}

#[tokio::test]
async fn a_crd_installed_after_discovery_is_found_on_demand() {
    let (plane, space) = Space::shared().await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let request = list("meteors", &space.name);
    assert_refused(sidecar.list(request.clone()).await, Code::FailedPrecondition, &["meteors"]);

    space.api.install_crd(&Api::crd("crds.example.com", "Meteor")).await;
    space.api.create(&object(&space, "Meteor", "a")).await;
    let found = eventually("discovery", async || sidecar.list(request.clone()).await.ok()).await;
    assert_eq!(names(&found), ["a"]);
}
