//! Which cache answers, when several could.

use std::sync::Arc;

use informerd_proto::v1::ListRequest;
use informerd_tests::{
    Action, ControlPlane, Proxy, Sidecar, config_map, eventually, parse, summary,
};
use parking_lot::Mutex;
use serde_json::json;

use super::{joined, synced};
use crate::fixture::{get, list, watch};

/// A streaming list that is kept back, then let through without the changes that followed it.
#[derive(Default)]
struct Delayed {
    snapshot: String,
    complete: bool,
    released: bool,
}

impl Delayed {
    fn pass(&mut self, line: &str) -> String {
        if !self.complete {
            self.snapshot += line;
            self.complete = line.contains("k8s.io/initial-events-end");
        }
        if self.released { std::mem::take(&mut self.snapshot) } else { String::new() }
    }
}

#[tokio::test]
async fn a_wider_cache_takes_over_only_once_it_has_caught_up() {
    let plane = ControlPlane::shared().await;
    let (api, proxy) = (plane.api(), Proxy::start(plane).await);
    let namespace = api.namespace("takeover").await;
    // A resource that other tests do not fill, since the wider cache lists all of it.
    let write = async |n: &str| {
        let metadata = json!({"namespace": namespace, "name": "x", "labels": {"n": n}});
        api.apply(&json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata})).await
    };
    let first = write("1").await;
    let (kubeconfig, config) = (plane.kubeconfig_via(&proxy.url()), "limits: {idleTimeout: 3s}");
    let sidecar = Sidecar::with_config(&kubeconfig, config, &["--on-demand"]).await;
    let read =
        async || parse(&sidecar.get(get("limits", &namespace, "x")).await.unwrap().object.unwrap());
    let mut watcher = synced(&sidecar, watch("limits", &namespace)).await;
    assert_eq!(read().await, first);

    let delayed = Arc::new(Mutex::new(Delayed::default()));
    let shared = delayed.clone();
    proxy.intercept(move |seen| {
        let shared = shared.clone();
        if seen.path == "/api/v1/limitranges" && seen.is_watch() {
            Action::Rewrite(Box::new(move |line| shared.lock().pass(&line)))
        } else {
            Action::Forward
        }
    });
    let write_meanwhile = async {
        eventually("the wider list", async || delayed.lock().complete.then_some(())).await;
        let second = write("2").await;
        assert_eq!(summary(&watcher.take(1).await), ["MODIFIED x"]);
        assert_eq!(read().await, second);
        delayed.lock().released = true;
        write("3").await
    };
    let (mut wide, third) = tokio::join!(synced(&sidecar, watch("limits", "")), write_meanwhile);
    assert_eq!(parse(&wide.objects[&(namespace.clone(), "x".into())]), first);
    assert_eq!(summary(&watcher.take(1).await), ["MODIFIED x"]);
    assert_eq!(read().await, third);

    // Reads go on all the while, so the narrow cache goes idle only if they have left it.
    drop(watcher);
    proxy.heal();
    proxy.end_watches("limitranges");
    let last = eventually("one cache to be left", async || {
        assert_eq!(read().await, third);
        <[_; 1]>::try_from(sidecar.status().await.caches).ok()
    })
    .await;
    assert_eq!(last[0].scope.as_ref().unwrap().namespaces, [""; 0]);
    // A watch that was ended within its first second is followed by a relist, which skips a version.
    let key = (namespace.clone(), "x".into());
    wide.until("the last write", |seen| parse(&seen.objects[&key]) == third).await;
}

#[tokio::test]
async fn a_configured_cache_goes_first_and_on_demand_ones_serve_the_rest() {
    let plane = ControlPlane::shared().await;
    let api = plane.api();
    let (inside, outside) = (api.namespace("inside").await, api.namespace("outside").await);
    for namespace in [&inside, &outside] {
        api.create(&config_map(namespace, "x", "")).await;
    }
    let config = format!("caches: [{{resource: cm, namespaces: [{inside}], drop: [data]}}]");
    let sidecar = Sidecar::with_config(&plane.kubeconfig(), &config, &["--on-demand"]).await;

    for (namespace, partial, caches) in [(&inside, true, 1), (&outside, false, 2)] {
        let object = sidecar.get(get("cm", namespace, "x")).await.unwrap().object.unwrap();
        assert_eq!((object.partial, sidecar.status().await.caches.len()), (partial, caches));
    }
    let dropped = ListRequest { field_selector: ".data.value=".into(), ..list("cm", &inside) };
    assert_eq!(joined(sidecar.list(dropped).await), "x");
    assert!(sidecar.get(get("cm", &inside, "x")).await.unwrap().object.unwrap().partial);
}
