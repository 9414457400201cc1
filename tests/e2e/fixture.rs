//! A namespace of one's own, short forms of requests, and the checks that many tests end with.

use std::fmt::Debug;

use futures::{StreamExt, stream};
use informerd_proto::v1::{GetByIndexRequest, GetRequest, ListRequest, Object, WatchRequest};
use informerd_tests::{
    Api, ControlPlane, Etcd, Proxy, Sidecar, Watcher, config_map, eventually, parse, summary,
    unique,
};
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tonic::{
    Code, Status,
    transport::{Channel, Endpoint},
};
use tonic_types::StatusExt;

/// A config for a cluster-wide cache whose log must outlast the large writes of other tests.
pub const LONG_LOG: &str = "limits: {logBytes: 1Gi}";

/// A namespace in which a test works on ConfigMaps.
pub struct Space {
    pub api: Api,
    pub name: String,
}

impl Space {
    pub async fn new(plane: &ControlPlane) -> Self {
        let api = plane.api();
        Self { name: api.namespace("space").await, api }
    }

    /// One on the shared control plane.
    pub async fn shared() -> (&'static ControlPlane, Self) {
        let plane = ControlPlane::shared().await;
        (plane, Self::new(plane).await)
    }

    /// A ConfigMap, labelled `name` with its name.
    fn object(&self, name: &str, value: &str) -> Value {
        let mut object = config_map(&self.name, name, value);
        object["metadata"]["labels"] = json!({"name": name});
        object
    }

    /// Creates or updates a ConfigMap.
    pub async fn put(&self, name: &str, value: &str) -> Value {
        self.api.apply(&self.object(name, value)).await
    }

    pub async fn delete(&self, name: &str) {
        self.api.delete(&config_map(&self.name, name, "")).await;
    }

    pub fn get(&self, name: &str) -> GetRequest {
        get("configmaps", &self.name, name)
    }

    pub fn list(&self) -> ListRequest {
        list("configmaps", &self.name)
    }

    pub fn watch(&self) -> WatchRequest {
        watch("configmaps", &self.name)
    }

    /// A watcher that has read its snapshot.
    pub async fn watcher(&self, sidecar: &Sidecar) -> Watcher {
        let mut watcher = sidecar.watch(self.watch()).await.unwrap();
        watcher.until_synced().await;
        watcher
    }

    /// All that `watcher` is sent for the writes so far. Later writes mark their end: two,
    /// since the first may arrive in the middle of a relist.
    pub async fn events(&self, watcher: &mut Watcher) -> Vec<String> {
        let mut events = Vec::new();
        for marker in [unique("marker"), unique("marker")] {
            self.put(&marker, "").await;
            events.extend(watcher.until(&marker, |seen| seen.names().contains(&&*marker)).await);
        }
        summary(&events).into_iter().filter(|event| !event.contains(" marker-")).collect()
    }

    /// Waits until List, the indexes and each watcher all hold what the apiserver does.
    pub async fn assert_converged(&self, sidecar: &Sidecar, watchers: &mut [Watcher]) {
        let truth = self.api.list("v1/ConfigMap", &self.name).await;
        eventually("List to agree with the apiserver", async || {
            (bodies(&sidecar.list(self.list()).await.ok()?) == truth).then_some(())
        })
        .await;
        let names: Vec<_> =
            truth.iter().map(|it| it["metadata"]["name"].as_str().unwrap()).collect();
        for (index, values) in [("namespace", &[&*self.name][..]), ("label:name", &names)] {
            let found =
                sidecar.get_by_index(by_index("configmaps", &self.name, index, values)).await;
            assert!(bodies(&found.unwrap()) == truth, "the index {index} disagrees");
        }
        let versions: Vec<_> = truth.iter().map(version).collect();
        for watcher in watchers {
            let caught_up = |seen: &Watcher| {
                seen.objects.values().map(|object| &object.resource_version).eq(&versions)
            };
            watcher.until("the watcher to agree with the apiserver", caught_up).await;
            assert!(bodies(watcher.objects.values()) == truth, "a watcher's bodies differ");
        }
    }
}

/// A second shared control plane, on the old etcd. Big objects go here, out of other tests' way.
pub async fn old_plane() -> &'static ControlPlane {
    static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
    PLANE.get_or_init(|| ControlPlane::start(Etcd::Old)).await
}

/// How many ConfigMaps [`crowded_space`] has: over one page of a list, and over 4 MiB.
pub const CROWD: usize = 520;

/// A namespace on [`old_plane`] that tests share and don't change.
pub async fn crowded_space() -> Space {
    static NAME: OnceCell<String> = OnceCell::const_new();
    let plane = old_plane().await;
    let fill = async || {
        let space = Space::new(plane).await;
        let maps = (0..CROWD).map(|i| space.object(&format!("map-{i:03}"), &"x".repeat(8200)));
        stream::iter(maps)
            .for_each_concurrent(8, async |map| drop(space.api.create(&map).await))
            .await;
        space.name
    };
    Space { api: plane.api(), name: NAME.get_or_init(fill).await.clone() }
}

/// A sidecar that caches on demand, through a proxy.
pub async fn proxied(plane: &ControlPlane) -> (Proxy, Sidecar) {
    let proxy = Proxy::start(plane).await;
    let sidecar = Sidecar::start(&plane.kubeconfig_via(&proxy.url()), &[]).await;
    (proxy, sidecar)
}

/// A sidecar that caches on demand, with `limits` such as `maxCaches: 2`.
pub async fn limited(plane: &ControlPlane, limits: &str) -> Sidecar {
    Sidecar::with_config(&plane.kubeconfig(), &format!("limits: {{{limits}}}"), &["--on-demand"])
        .await
}

/// A connection that buffers little, so that the sidecar soon feels a reader who doesn't read.
pub fn narrow_channel(sidecar: &Sidecar) -> Channel {
    let endpoint = Endpoint::from_shared(format!("http://{}", sidecar.address())).unwrap();
    endpoint.initial_stream_window_size(64 << 10).connect_lazy()
}

/// An object of a CRD's first version. A cluster-scoped one has "" as its namespace.
pub fn custom(crd: &Value, namespace: &str, name: &str) -> Value {
    let spec = &crd["spec"];
    let [group, version] =
        [&spec["group"], &spec["versions"][0]["name"]].map(|text| text.as_str().unwrap());
    let metadata = json!({"namespace": namespace, "name": name});
    json!({"apiVersion": format!("{group}/{version}"), "kind": spec["names"]["kind"], "metadata": metadata})
}

/// Deletes a CRD, and waits until it is gone.
pub async fn remove_crd(api: &Api, crd: &Value) {
    api.delete(crd).await;
    eventually("the CRD to go", async || {
        let reply = api.try_request("GET", &Api::object_path(crd), &Value::Null).await;
        matches!(reply, Ok((404, _))).then_some(())
    })
    .await;
}

/// Text that hardly compresses.
pub fn noise(length: usize) -> String {
    rand::distr::SampleString::sample_string(&rand::distr::Alphanumeric, &mut rand::rng(), length)
}

pub fn get(resource: &str, namespace: &str, name: &str) -> GetRequest {
    let (resource, namespace, name) = (resource.into(), namespace.into(), name.into());
    GetRequest { resource, namespace, name, ..Default::default() }
}

pub fn list(resource: &str, namespace: &str) -> ListRequest {
    ListRequest { resource: resource.into(), namespace: namespace.into(), ..Default::default() }
}

pub fn watch(resource: &str, namespace: &str) -> WatchRequest {
    WatchRequest { resource: resource.into(), namespace: namespace.into(), ..Default::default() }
}

pub fn by_index(
    resource: &str,
    namespace: &str,
    index: &str,
    values: &[&str],
) -> GetByIndexRequest {
    GetByIndexRequest {
        resource: resource.into(),
        namespace: namespace.into(),
        index: index.into(),
        values: values.iter().map(|&value| value.into()).collect(),
        ..Default::default()
    }
}

pub fn bodies<'a>(objects: impl IntoIterator<Item = &'a Object>) -> Vec<Value> {
    objects.into_iter().map(parse).collect()
}

pub fn version(object: &Value) -> String {
    object["metadata"]["resourceVersion"].as_str().unwrap().to_owned()
}

/// Checks that a call failed with `code`, an `ErrorInfo`, and a message that has all of `words`.
#[track_caller]
pub fn assert_refused<T>(result: Result<T, Status>, code: Code, words: &[&str]) -> Status {
    let Err(status) = result else { panic!("the call succeeded; expected {code:?} {words:?}") };
    assert_eq!(status.code(), code, "{status}");
    assert_mentions(status.message(), words);
    let info = status.get_details_error_info().expect("every error has an ErrorInfo");
    assert!(info.domain == informerd_proto::ERROR_DOMAIN && !info.reason.is_empty(), "{info:?}");
    status
}

#[track_caller]
pub fn assert_mentions(text: impl AsRef<str> + Debug, words: &[&str]) {
    for word in words {
        assert!(text.as_ref().contains(word), "expected {word:?} in {text:?}");
    }
}
