//! What a request can ask of a cache: selectors, indexes, projections, freshness and scopes.

mod cookbook;
mod expressions;
mod freshness;
mod indexes;
mod projections;
mod questions;
mod scopes;
mod selectors;
mod takeover;
mod watches;

use informerd_proto::v1::{
    GetByIndexRequest, GetRequest, ListRequest, Object, WatchRequest, event::Type,
};
use informerd_tests::{Api, ControlPlane, Proxy, Sidecar, Watcher, eventually, names};
use serde_json::{Value, json};
use tonic::Status;

use crate::fixture::{by_index, get, list, watch};

/// A new namespace on the shared control plane, and a sidecar that reaches it through a proxy.
struct Setup {
    api: Api,
    namespace: String,
    proxy: Proxy,
    sidecar: Sidecar,
    /// What the requests that it builds ask for.
    resource: &'static str,
}

impl Setup {
    /// With a cache of `resource` in the namespace. `config` follows that entry in the file.
    async fn start(resource: &'static str, config: &str) -> Self {
        let plane = ControlPlane::shared().await;
        let (api, proxy) = (plane.api(), Proxy::start(plane).await);
        let namespace = api.namespace("query").await;
        let config =
            format!("caches:\n- resource: {resource}\n  namespaces: [{namespace}]\n{config}");
        let sidecar = Sidecar::with_config(&plane.kubeconfig_via(&proxy.url()), &config, &[]).await;
        let setup = Self { api, namespace, proxy, sidecar, resource };
        setup.sidecar.list(ListRequest { cached_scope: true, ..setup.list() }).await.unwrap();
        setup
    }

    fn get(&self, name: &str) -> GetRequest {
        get(self.resource, &self.namespace, name)
    }

    fn list(&self) -> ListRequest {
        list(self.resource, &self.namespace)
    }

    fn index(&self, index: &str, values: &[&str]) -> GetByIndexRequest {
        by_index(self.resource, &self.namespace, index, values)
    }

    fn watch(&self) -> WatchRequest {
        watch(self.resource, &self.namespace)
    }

    /// The names that an index lookup finds, joined by spaces.
    async fn lookup(&self, index: &str, values: &[&str]) -> String {
        joined(self.sidecar.get_by_index(self.index(index, values)).await)
    }

    /// Creates an object in the namespace, and waits until the cache has it.
    async fn create(&self, mut object: Value) -> Value {
        object["metadata"]["namespace"] = self.namespace.clone().into();
        self.cached(self.api.create(&object).await).await
    }

    /// Patches an object, and waits until the cache has the result.
    async fn patch(&self, object: &Value, patch: Value) -> Value {
        self.cached(self.api.patch(object, &patch).await).await
    }

    async fn cached(&self, object: Value) -> Value {
        let request = ListRequest {
            min_resource_version: meta(&object, "resourceVersion"),
            cached_scope: true,
            ..self.list()
        };
        eventually("the cache to catch up", async || self.sidecar.list(request.clone()).await.ok())
            .await;
        object
    }
}

/// A watch that has been read up to its SYNCED, with no RESET before it.
async fn synced(sidecar: &Sidecar, request: WatchRequest) -> Watcher {
    let mut watcher = sidecar.watch(request).await.unwrap();
    assert!(watcher.until_synced().await.iter().all(|event| event.r#type() != Type::Reset));
    watcher
}

/// A ConfigMap for [`Setup::create`].
fn labelled(name: &str, labels: Value, data: Value) -> Value {
    let metadata = json!({"name": name, "labels": labels});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
}

fn relabel(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

fn meta(object: &Value, field: &str) -> String {
    object["metadata"][field].as_str().unwrap_or_default().to_owned()
}

fn strings(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.to_owned()).collect()
}

#[track_caller]
fn joined(objects: Result<Vec<Object>, Status>) -> String {
    names(&objects.unwrap()).join(" ")
}
