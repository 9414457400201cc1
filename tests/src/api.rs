//! Terse calls to the apiserver, on plain JSON.
//!
//! An object's URL comes from its `apiVersion`, `kind`, namespace and name. The plural is
//! guessed from the kind, as kubectl guesses it with no discovery.

mod access;

use std::sync::atomic::{AtomicU32, Ordering};

use http::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::{Value, json};

pub use access::User;

use crate::{eventually, within};

/// `prefix-N`, with an N that this process has not used.
pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("{prefix}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A ConfigMap with one entry, `value`.
pub fn config_map(namespace: &str, name: &str, value: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"namespace": namespace, "name": name},
        "data": {"value": value},
    })
}

/// A client of the apiserver. Every method but [`Api::try_request`] panics if its call fails.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
}

impl Api {
    pub(crate) fn new(client: kube::Client) -> Self {
        Self { client }
    }

    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// Sends one request, with no body if `body` is null, and returns the status and the reply.
    /// A PATCH is a server-side apply if the path has a `fieldManager`, else a merge patch.
    pub async fn try_request(
        &self,
        method: &str,
        path: &str,
        body: &Value,
    ) -> Result<(u16, String), kube::Error> {
        let content_type = match method {
            "PATCH" if path.contains("fieldManager=") => "application/apply-patch+yaml",
            "PATCH" => "application/merge-patch+json",
            _ => "application/json",
        };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(path);
        let request = request.header(CONTENT_TYPE, content_type).body(body.into()).unwrap();
        let (head, body) = self.client.send(request).await?.into_parts();
        let body = body.collect_bytes().await?;
        Ok((head.status.as_u16(), String::from_utf8_lossy(&body).into_owned()))
    }

    /// Sends a request that must succeed, and retries while the apiserver answers 429.
    pub async fn request(&self, method: &str, path: &str, body: &Value) -> Value {
        let send = async {
            loop {
                match self.try_request(method, path, body).await {
                    Ok((200..300, text)) => return parse_json(&text),
                    Ok((429, _)) => tokio::time::sleep(std::time::Duration::from_millis(200)).await,
                    other => panic!("{method} {path}: {other:?}"),
                }
            }
        };
        within(path, send).await
    }

    pub async fn create(&self, object: &Value) -> Value {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or("");
        self.request("POST", &Self::collection_path(&type_of(object), namespace), object).await
    }

    /// Creates or updates `object` by a forced server-side apply.
    pub async fn apply(&self, object: &Value) -> Value {
        let path = format!("{}?fieldManager=tests&force=true", Self::object_path(object));
        self.request("PATCH", &path, object).await
    }

    /// The current version of `object`.
    pub async fn get(&self, object: &Value) -> Value {
        self.request("GET", &Self::object_path(object), &Value::Null).await
    }

    /// Applies a JSON merge patch to `object`.
    pub async fn patch(&self, object: &Value, patch: &Value) -> Value {
        self.request("PATCH", &Self::object_path(object), patch).await
    }

    /// Deletes `object` with no grace period. The reply is its last state or a Status.
    pub async fn delete(&self, object: &Value) -> Value {
        let path = format!("{}?gracePeriodSeconds=0", Self::object_path(object));
        self.request("DELETE", &path, &Value::Null).await
    }

    /// The objects of a type such as `v1/ConfigMap`, in one namespace or, with "", in all.
    /// Each has `apiVersion` and `kind`, as a GET would return it.
    pub async fn list(&self, type_name: &str, namespace: &str) -> Vec<Value> {
        let (api_version, kind) = type_name.rsplit_once('/').expect("a type such as v1/Pod");
        let path = Self::collection_path(type_name, namespace);
        let Value::Array(mut items) =
            self.request("GET", &path, &Value::Null).await["items"].take()
        else {
            panic!("{path} is not a list");
        };
        for item in &mut items {
            item["apiVersion"] = api_version.into();
            item["kind"] = kind.into();
        }
        items
    }

    /// Creates a namespace with a [`unique`] name, and returns the name.
    pub async fn namespace(&self, prefix: &str) -> String {
        let name = unique(prefix);
        self.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .await;
        name
    }

    /// The definition of a namespaced, schemaless custom resource, at version `v1`.
    pub fn crd(group: &str, kind: &str) -> Value {
        let plural = plural(kind);
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{
                    "name": "v1",
                    "served": true,
                    "storage": true,
                    "schema": {"openAPIV3Schema": schema},
                }],
            },
        })
    }

    /// Applies a CRD, and waits until its first version is served and discovery lists it.
    pub async fn install_crd(&self, crd: &Value) -> Value {
        let installed = self.apply(crd).await;
        let spec = &crd["spec"];
        let base = format!("/apis/{}/{}", text(&spec["group"]), text(&spec["versions"][0]["name"]));
        let plural = text(&spec["names"]["plural"]);
        let quoted = format!("\"{plural}\"");
        let list = format!("{base}/{plural}");
        eventually("the CRD to be served", async || {
            let (_, discovery) = self.try_request("GET", &base, &Value::Null).await.ok()?;
            let (status, _) = self.try_request("GET", &list, &Value::Null).await.ok()?;
            (discovery.contains(&quoted) && status == 200).then_some(())
        })
        .await;
        installed
    }

    /// The sum of the apiserver's samples of a metric that have all of `labels`.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let (status, page) = self.try_request("GET", "/metrics", &Value::Null).await.unwrap();
        assert_eq!(status, 200, "{page}");
        let labels: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value:?}")).collect();
        page.lines()
            .filter_map(|line| line.rsplit_once(' '))
            .filter(|(series, _)| {
                let mut parts = series.split(['{', ',', '}']);
                parts.next() == Some(name)
                    && labels.iter().all(|label| parts.clone().any(|part| part == label))
            })
            .map(|(_, value)| value.parse::<f64>().expect("a sample's value"))
            .sum()
    }

    /// How many watches of the resource `plural` are open, by the apiserver's own count. That
    /// includes the apiserver's internal watches, of pods, services and secrets among others.
    pub async fn open_watches(&self, plural: &str) -> u64 {
        let labels = [("resource", plural), ("verb", "WATCH")];
        self.metric("apiserver_longrunning_requests", &labels).await as u64
    }

    /// The URL path of a type such as `apps/v1/Deployment`, in one namespace or, with "", in all.
    pub fn collection_path(type_name: &str, namespace: &str) -> String {
        let (api_version, kind) = type_name.rsplit_once('/').expect("a type such as v1/Pod");
        let root = if api_version.contains('/') { "apis" } else { "api" };
        match namespace {
            "" => format!("/{root}/{api_version}/{}", plural(kind)),
            _ => format!("/{root}/{api_version}/namespaces/{namespace}/{}", plural(kind)),
        }
    }

    /// The URL path of `object`.
    pub fn object_path(object: &Value) -> String {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or("");
        let escape = |byte: u8| match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.' => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        let name: String = text(&object["metadata"]["name"]).bytes().map(escape).collect();
        format!("{}/{name}", Self::collection_path(&type_of(object), namespace))
    }
}

/// Parses JSON of any depth.
pub(crate) fn parse_json(json: &str) -> Value {
    let mut parser = serde_json::Deserializer::from_str(json);
    parser.disable_recursion_limit();
    let value = Value::deserialize(&mut parser).and_then(|value| parser.end().map(|()| value));
    value.unwrap_or_else(|error| panic!("{error}: {json:.200}"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("expected a string, got {value}"))
}

fn type_of(object: &Value) -> String {
    format!("{}/{}", text(&object["apiVersion"]), text(&object["kind"]))
}

fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        _ if kind == "endpoints" => kind,
        _ if kind.ends_with('s') => format!("{kind}es"),
        Some(stem) => format!("{stem}ies"),
        None => format!("{kind}s"),
    }
}
