//! Writes PodTemplates, and records each reply as the truth.
//!
//! Nothing else in a cluster writes that kind, and unlike with most kinds the apiserver answers a
//! delete with the final state at the delete's own version. A key has one writer, so its old state
//! is known.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use futures::future::join_all;
use informerd_proto::v1;
use rand::{RngExt, SeedableRng, distr::Alphanumeric, rngs::StdRng};
use serde_json::{Value, json};
use tokio::{
    sync::{RwLock, RwLockWriteGuard},
    time::sleep,
};

use crate::{
    Api,
    history::{Object, Truth, Write},
    parse,
};

pub(super) const RESOURCE: &str = "podtemplates";
pub(super) const NAMESPACES: [&str; 2] = ["east", "west"];
pub(super) const COLORS: [&str; 3] = ["red", "green", "blue"];
/// An object's value is below this. The value also determines the object's node and owner.
pub(super) const VALUES: u64 = 4;
const WRITERS: u64 = 3;
const NAMES_PER_WRITER: u64 = 6;

pub(super) struct Writers {
    api: RwLock<Api>,
    truth: RefCell<Truth>,
    present: RefCell<BTreeMap<String, Object>>,
    count: Cell<u64>,
}

impl Writers {
    pub(super) async fn new(api: Api) -> Self {
        for name in NAMESPACES {
            api.create(
                &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
            )
            .await;
        }
        let (truth, present, count) = Default::default();
        Self { api: RwLock::new(api), truth, present, count }
    }

    /// Creates, updates and deletes at random until `over`, and leaves no write in flight.
    pub(super) async fn churn(&self, seed: u64, over: &Cell<bool>) {
        let writers = (0..WRITERS).map(|writer| async move {
            let mut rng = StdRng::seed_from_u64(seed.wrapping_add(writer));
            while !over.get() {
                let namespace = NAMESPACES[rng.random_range(0..NAMESPACES.len())];
                let name = format!("w{writer}-{}", rng.random_range(0..NAMES_PER_WRITER));
                // Several writes in a row to one key provoke races on that key.
                for _ in 0..rng.random_range(1..=3) {
                    let color = COLORS[rng.random_range(0..COLORS.len())];
                    let size = if rng.random_bool(0.1) { 8192 } else { 16 };
                    let noise: String =
                        (0..size).map(|_| rng.sample(Alphanumeric) as char).collect();
                    let body =
                        template(namespace, &name, color, rng.random_range(0..VALUES), &noise);
                    self.write(&body, rng.random_bool(0.2)).await;
                }
                sleep(Duration::from_millis(rng.random_range(0..600))).await;
            }
        });
        join_all(writers).await;
    }

    /// Makes one write, and returns its version.
    pub(super) async fn mark(&self) -> u64 {
        self.mark_in(NAMESPACES[0], COLORS[0]).await
    }

    /// Makes one write for each possible filter. A watcher that has received its write has no
    /// earlier event still on its way.
    pub(super) async fn mark_all(&self) {
        for namespace in NAMESPACES {
            for color in COLORS {
                self.mark_in(namespace, color).await;
            }
        }
    }

    async fn mark_in(&self, namespace: &str, color: &str) -> u64 {
        let name = format!("mark-{color}");
        let old = self.present.borrow().get(&format!("{namespace}/{name}")).map(|old| old.value);
        let value = old.map_or(0, |old| (old + 1) % VALUES);
        self.write(&template(namespace, &name, color, value, ""), false).await
    }

    /// Creates the object if it is absent; else deletes or replaces it.
    async fn write(&self, body: &Value, delete: bool) -> u64 {
        let key = key(body);
        let old = self.present.borrow().get(&key).cloned();
        let deleted = delete && old.is_some();
        let api = self.api.read().await;
        let object = summarize(&match &old {
            None => api.create(body).await,
            Some(_) if deleted => api.delete(body).await,
            Some(_) => api.request("PUT", &Api::object_path(body), body).await,
        });
        let version = object.version;
        match deleted {
            true => self.present.borrow_mut().remove(&key),
            false => self.present.borrow_mut().insert(key, object.clone()),
        };
        self.truth.borrow_mut().record(Write { old, object, deleted });
        self.count.update(|count| count + 1);
        version
    }

    /// Waits for the writes in flight, and blocks new ones until the guard is dropped.
    pub(super) async fn pause(&self) -> RwLockWriteGuard<'_, Api> {
        self.api.write().await
    }

    pub(super) async fn list(&self) -> Vec<Object> {
        self.api.read().await.list("v1/PodTemplate", "").await.iter().map(summarize).collect()
    }

    pub(super) fn take_truth(&self) -> Truth {
        self.truth.take()
    }

    pub(super) fn restore_truth(&self, truth: Truth) {
        self.truth.replace(truth);
    }

    pub(super) fn count(&self) -> u64 {
        self.count.get()
    }
}

fn template(namespace: &str, name: &str, color: &str, value: u64, noise: &str) -> Value {
    let owner = format!("owner-{value}");
    json!({
        "apiVersion": "v1",
        "kind": "PodTemplate",
        "metadata": {
            "namespace": namespace,
            "name": name,
            "labels": {"color": color},
            "annotations": {"value": value.to_string(), "noise": noise},
            "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": owner, "uid": owner}],
        },
        "template": {"spec": {
            "nodeName": format!("node-{value}"),
            "containers": [{"name": "main", "image": "app"}],
        }},
    })
}

fn key(body: &Value) -> String {
    format!("{}/{}", text(body, "/metadata/namespace"), text(body, "/metadata/name"))
}

fn text<'a>(body: &'a Value, pointer: &str) -> &'a str {
    body.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

fn summarize(body: &Value) -> Object {
    let mut hasher = DefaultHasher::new();
    body.hash(&mut hasher);
    Object {
        key: key(body),
        uid: text(body, "/metadata/uid").into(),
        version: text(body, "/metadata/resourceVersion").parse().unwrap_or_default(),
        color: text(body, "/metadata/labels/color").into(),
        value: text(body, "/metadata/annotations/value").parse().unwrap_or_default(),
        digest: hasher.finish(),
    }
}

/// Converts an object from a sidecar. The identity is taken from the message's fields, not from the
/// body, so that those fields are checked too.
pub(super) fn observed(object: &v1::Object) -> Object {
    Object {
        key: format!("{}/{}", object.namespace, object.name),
        uid: object.uid.clone(),
        version: object.resource_version.parse().unwrap_or_default(),
        ..summarize(&parse(object))
    }
}
