//! An item says NOT_FOUND only on proof, also while the resource is not served.

use informerd_proto::v1::state::Reason;
use informerd_tests::{Action, Etcd, summary};

use super::*;
use crate::{
    absence::{Widgets, until_not_served},
    fixture::{get, watch},
};

async fn join(sidecar: &Sidecar, resource: &str, namespace: &str) -> Worker {
    let primary =
        Source { resource: resource.into(), namespace: namespace.into(), ..Source::default() };
    let join = Join { queue: QUEUE.into(), primary: Some(primary), ..Join::default() };
    Worker::join(sidecar.queue(), join).await.expect("join")
}

fn has_object(item: &Item) -> bool {
    matches!(item.primary, Some(item::Primary::Object(_)))
}

#[tokio::test]
async fn an_apiserver_that_lacks_a_resource_deletes_none_of_its_objects() {
    let plane = ControlPlane::start(Etcd::Current).await;
    let peer = plane.start_peer(&["--runtime-config=resource.k8s.io/v1=false"]).await;
    let create = async |name: &str| {
        let (version, metadata) = ("resource.k8s.io/v1", json!({"name": name}));
        let class = json!({"apiVersion": version, "kind": "DeviceClass", "metadata": metadata});
        plane.api().create(&class).await
    };
    create("old").await;
    let relay = Relay::start(plane.address()).await;
    let sidecar = Sidecar::start(&plane.kubeconfig_via(&relay.url()), &[]).await;
    let mut watcher = sidecar.watch(watch("deviceclasses", "")).await.unwrap();
    watcher.until_synced().await;
    let mut worker = join(&sidecar, "deviceclasses", "").await;
    worker.reconcile(&["old"]).await;

    relay.redirect(peer.address());
    assert_eq!(until_not_served(&mut watcher).await, [""; 0]);
    let reply = sidecar.get(get("deviceclasses", "", "old")).await.unwrap();
    assert!(reply.object.is_some() && reply.state.unwrap().stale);
    create("new").await;
    enqueue(&sidecar, "", "new").await.unwrap();
    enqueue(&sidecar, "", "old").await.unwrap();
    assert!(has_object(&worker.reconcile(&["old"]).await[0]));

    relay.redirect(plane.address());
    assert!(has_object(&worker.expect("new").await));
    let events = watcher.until("a live state", |seen| seen.names().len() == 2).await;
    assert_eq!(summary(&events), ["ADDED new"]);
}

#[tokio::test]
async fn an_outage_after_a_crds_deletion_puts_every_absence_in_doubt_again() {
    let (plane, widgets) = Widgets::install().await;
    let (resource, namespace) = (&widgets.name, &widgets.space.name);
    let relay = Relay::start(plane.address()).await;
    let sidecar = Sidecar::start(&plane.kubeconfig_via(&relay.url()), &[]).await;
    let mut watcher = widgets.watcher(&sidecar).await;
    let mut worker = join(&sidecar, resource, namespace).await;
    worker.reconcile(&["a"]).await;

    widgets.uninstall().await;
    let not_found = Some(item::Primary::Absent(item::Absence::NotFound.into()));
    assert_eq!(worker.reconcile(&["a"]).await[0].primary, not_found);
    until_not_served(&mut watcher).await;
    enqueue(&sidecar, namespace, "unseen").await.unwrap();
    assert_eq!(worker.reconcile(&["unseen"]).await[0].primary, not_found);

    relay.cut();
    watcher.until("UNREACHABLE", |seen| seen.state.reason() == Reason::Unreachable).await;
    widgets.space.api.install_crd(&widgets.crd).await;
    widgets.create("b").await;
    enqueue(&sidecar, namespace, "b").await.unwrap();
    let mut request = tonic::Request::new(get(resource, namespace, "b"));
    request.set_timeout(Duration::from_secs(2));
    let code = sidecar.cache().get(request).await.unwrap_err().code();
    assert_ne!(code, Code::NotFound);

    relay.heal();
    assert!(has_object(&worker.expect("b").await));
}

#[tokio::test]
async fn a_key_in_a_namespace_whose_first_list_fails_waits_for_that_list() {
    let plane = ControlPlane::shared().await;
    let api = plane.api();
    let (early, late) = (api.namespace("early").await, api.namespace("late").await);
    let proxy = Proxy::start(plane).await;
    let failing = format!("{late}/configmaps");
    proxy.intercept(
        move |seen| if seen.is_for(&failing) { Action::Fail(500) } else { Action::Forward },
    );
    let config = format!("caches: [{{resource: configmaps, namespaces: [{early}, {late}]}}]");
    let sidecar = Sidecar::with_config(&plane.kubeconfig_via(&proxy.url()), &config, &[]).await;
    let primary = Source { resource: "configmaps".into(), cached_scope: true, ..Source::default() };
    let join = Join { queue: QUEUE.into(), primary: Some(primary), ..Join::default() };
    let mut worker = Worker::join(sidecar.queue(), join).await.unwrap();

    enqueue(&sidecar, &late, "waits").await.unwrap();
    status_is(&sidecar, |queue| queue.delayed == 1).await;
    proxy.heal();
    assert_eq!(value(&worker.expect("waits").await), Err(item::Absence::NotFound));
}
