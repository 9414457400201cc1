//! A 404 proves nothing about a resource's objects. Only the deletion of its CRD does.

use informerd_proto::v1::state::Reason;
use informerd_tests::{
    Action, Api, ControlPlane, Proxy, Relay, Seen, Sidecar, Watcher, eventually, summary, unique,
};
use serde_json::{Value, json};

use crate::fixture::{Space, watch};

/// A CRD of Widgets in a group of its own, with the Widget `a` in one namespace.
pub struct Widgets {
    pub space: Space,
    pub crd: Value,
    group: String,
    /// The CRD's name, which also names the resource.
    pub name: String,
}

impl Widgets {
    pub async fn install() -> (&'static ControlPlane, Self) {
        let (plane, space) = Space::shared().await;
        let group = format!("{}.example.com", unique("absence"));
        let crd = Api::crd(&group, "Widget");
        let widgets = Self { space, crd, name: format!("widgets.{group}"), group };
        widgets.space.api.install_crd(&widgets.crd).await;
        widgets.create("a").await;
        (plane, widgets)
    }

    pub async fn create(&self, name: &str) {
        let metadata = json!({"namespace": self.space.name, "name": name});
        let version = format!("{}/v1", self.group);
        let widget = json!({"apiVersion": version, "kind": "Widget", "metadata": metadata});
        self.space.api.create(&widget).await;
    }

    pub async fn watcher(&self, sidecar: &Sidecar) -> Watcher {
        let request = watch(&self.name, &self.space.name);
        let open = async || sidecar.watch(request.clone()).await.ok();
        let mut watcher = eventually("discovery", open).await;
        watcher.until_synced().await;
        watcher
    }

    /// Deletes the CRD, and waits until the apiserver has removed it.
    pub async fn uninstall(&self) {
        let (api, path) = (&self.space.api, Api::object_path(&self.crd));
        api.delete(&self.crd).await;
        eventually("the CRD to go", async || {
            matches!(api.try_request("GET", &path, &Value::Null).await, Ok((404, _))).then_some(())
        })
        .await;
    }
}

/// The events up to the state NOT_SERVED.
pub async fn until_not_served(watcher: &mut Watcher) -> Vec<String> {
    summary(&watcher.until("NOT_SERVED", |seen| seen.state.reason() == Reason::NotServed).await)
}

fn reads_a_crd(request: &Seen) -> bool {
    request.path.contains("/customresourcedefinitions/")
}

#[tokio::test]
async fn a_crd_that_is_deleted_in_an_outage_takes_its_objects_only_with_the_right_to_read_it() {
    let (plane, widgets) = Widgets::install().await;
    let relay = Relay::start(plane.address()).await;
    let list =
        json!({"apiGroups": [widgets.group], "resources": ["widgets"], "verbs": ["list", "watch"]});
    let get = json!({
        "apiGroups": ["apiextensions.k8s.io"], "resources": ["customresourcedefinitions"],
        "resourceNames": [widgets.name], "verbs": ["get"],
    });
    let mut cases = Vec::new();
    for (rules, events) in [(json!([list, get]), &["DELETED a INFERRED"][..]), (json!([list]), &[])]
    {
        let user = widgets.space.api.user().await;
        widgets.space.api.grant(&user, "", &rules).await;
        let kubeconfig = plane.kubeconfig_for(&relay.url(), json!({"token": user.token}));
        let sidecar = Sidecar::start(&kubeconfig, &[]).await;
        cases.push((widgets.watcher(&sidecar).await, sidecar, events));
    }

    relay.cut();
    widgets.uninstall().await;
    let path = format!("/apis/{}/v1/widgets", widgets.group);
    eventually("a 404", async || {
        let reply = widgets.space.api.try_request("GET", &path, &Value::Null).await;
        matches!(reply, Ok((404, _))).then_some(())
    })
    .await;
    relay.heal();
    for (mut watcher, sidecar, expected) in cases {
        let mut events = until_not_served(&mut watcher).await;
        if events.len() < expected.len() {
            events = summary(&watcher.take(expected.len()).await);
        }
        assert_eq!(events, expected);
        assert_eq!(sidecar.cache_status("widgets").await.objects, 1 - expected.len() as u64);
        assert!(
            !sidecar.log().contains("customresourcedefinitions"),
            "it is quiet about the right"
        );
    }
}

#[tokio::test]
async fn a_crd_that_serves_no_version_keeps_its_objects() {
    let (plane, widgets) = Widgets::install().await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let mut watcher = widgets.watcher(&sidecar).await;

    let mut unserved = widgets.crd.clone();
    unserved["spec"]["versions"][0]["served"] = false.into();
    widgets.space.api.apply(&unserved).await;
    assert_eq!(until_not_served(&mut watcher).await, [""; 0]);

    widgets.space.api.install_crd(&widgets.crd).await;
    widgets.create("b").await;
    let events = watcher.until("b", |seen| seen.names().contains(&"b")).await;
    assert_eq!(summary(&events), ["ADDED b"]);
}

/// The proxy makes the resource look aggregated: it is served, and no CRD has its name.
#[tokio::test]
async fn a_resource_that_never_had_a_crd_is_never_gone() {
    let (plane, widgets) = Widgets::install().await;
    let proxy = Proxy::start(plane).await;
    let name = widgets.name.clone();
    proxy.intercept(move |request| match reads_a_crd(request) {
        true => Action::Absent(name.clone()),
        false => Action::Forward,
    });
    let sidecar = Sidecar::start(&plane.kubeconfig_via(&proxy.url()), &[]).await;
    let mut watcher = widgets.watcher(&sidecar).await;

    let name = widgets.name.clone();
    proxy.intercept(move |request| match reads_a_crd(request) {
        true => Action::Absent(name.clone()),
        false if request.is_for("widgets") => Action::Fail(404),
        false => Action::Forward,
    });
    proxy.end_watches("widgets");
    assert_eq!(until_not_served(&mut watcher).await, [""; 0]);
    assert_eq!(sidecar.cache_status("widgets").await.objects, 1);
}

#[tokio::test]
async fn a_cache_reads_its_crds_metadata_once_and_no_crd_of_a_built_in_group() {
    let (plane, widgets) = Widgets::install().await;
    let proxy = Proxy::start(plane).await;
    let namespaces = [&*widgets.space.name, "default", "kube-system"];
    let config = json!({"caches": [
        {"resource": widgets.name, "namespaces": namespaces},
        {"resource": "ingresses.networking.k8s.io"},
    ]});
    let kubeconfig = plane.kubeconfig_via(&proxy.url());
    let sidecar = Sidecar::with_config(&kubeconfig, &config.to_string(), &[]).await;
    eventually("both caches to be live", async || {
        let caches = sidecar.status().await.caches;
        let live = caches.iter().filter(|cache| cache.state.as_ref().is_some_and(|it| !it.stale));
        (live.count() == 2).then_some(())
    })
    .await;
    let reads: Vec<_> = proxy.seen().into_iter().filter(reads_a_crd).collect();
    let [read] = &reads[..] else { panic!("{reads:?}") };
    assert!(read.path.ends_with(&widgets.name) && read.query.is_empty(), "{read:?}");
    assert!(read.headers["accept"].to_str().unwrap().contains("as=PartialObjectMetadata;"));
}
