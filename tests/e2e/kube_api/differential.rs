//! Sends each request to both the apiserver and the listener, and compares the answers.

mod histories;
mod requests;

use bytes::Bytes;
use http::Request;
use informerd_tests::{
    Api, ControlPlane, HttpClient, HttpWatch, KubeSidecar, Scratch, eventually, outcome, unique,
};
use serde_json::{Value, json};

use super::{is_timeout, served};
use crate::fixture::{LONG_LOG, Space, custom};

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// A namespace with ConfigMaps, pods and custom objects, all cached by one sidecar.
struct Lab {
    space: Space,
    crd: Value,
    /// The paths of the three collections.
    collections: [String; 3],
    direct: HttpClient,
    kube: KubeSidecar,
    _dir: Scratch,
}

impl Lab {
    async fn start() -> Self {
        let plane = ControlPlane::shared().await;
        let space = Space::new(plane).await;
        let group = unique("differential") + ".example.com";
        let mut crd = Api::crd(&group, "Gadget");
        crd["spec"]["names"]["listKind"] = "GadgetCollection".into();
        let version = &mut crd["spec"]["versions"][0];
        version["deprecated"] = true.into();
        version["selectableFields"] = json!([{"jsonPath": ".spec.nodeName"}]);
        let spec = json!({"type": "object", "properties": {"nodeName": {"type": "string"}}});
        version["schema"]["openAPIV3Schema"]["properties"] = json!({"spec": spec});
        // A create drops the fields that an older apiserver does not know, where an apply would fail.
        crd["spec"] = space.api.create(&crd).await["spec"].take();
        space.api.install_crd(&crd).await;
        let cached = format!("configmaps,pods,namespaces,gadgets.{group}");
        let dir = Scratch::new();
        let config = dir.write("config.yaml", LONG_LOG);
        let flags = ["--cache", &cached, "--config", config.to_str().unwrap()];
        let kube = KubeSidecar::start(plane, &flags).await;
        let types = ["v1/ConfigMap", "v1/Pod", &format!("{group}/v1/Gadget")];
        let collections = types.map(|name| Api::collection_path(name, &space.name));
        for path in &collections {
            let path = format!("{path}?resourceVersion=0");
            eventually(&path, async || {
                (kube.client.get(&path).await.outcome() == "served").then_some(())
            })
            .await;
        }
        Self { space, crd, collections, direct: HttpClient::admin(plane), kube, _dir: dir }
    }

    /// An object of the collection at `index`.
    fn object(&self, index: usize, name: &str, labels: Value) -> Value {
        let metadata = json!({"namespace": self.space.name, "name": name, "labels": labels});
        let node = if name < "b" { "n1" } else { "n2" };
        let pod = json!({"nodeName": node, "containers": [{"name": "c", "image": "i"}]});
        let api_version = custom(&self.crd, "", "")["apiVersion"].take();
        match index {
            0 => {
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"k": "<é>"}})
            }
            1 => json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod}),
            _ => {
                json!({"apiVersion": api_version, "kind": "Gadget", "metadata": metadata, "spec": {"nodeName": node}})
            }
        }
    }

    /// Waits until both the apiserver's watch cache and the sidecar's have `written`.
    async fn settle(&self, index: usize, written: &Value) {
        let version = super::number(written);
        let path = format!("{}?resourceVersion={version}", self.collections[index]);
        eventually(&path, async || (self.direct.get(&path).await.status == 200).then_some(()))
            .await;
        let path = format!("{}?resourceVersion=0", self.collections[index]);
        eventually(&path, async || {
            (super::number(&served(&self.kube.client, &path).await.json()) >= version).then_some(())
        })
        .await;
    }

    /// Asserts that both give the same answer, and returns how the listener came by it.
    async fn compare(&self, case: &Case) -> String {
        let through_listener = async || {
            let (answer, headers) = case.send(&self.kube.client).await;
            Some((answer, outcome(&headers))).filter(|(_, outcome)| !is_timeout(outcome))
        };
        // On a slow machine, either side's watch can time out before it has sent its events.
        let mut attempts = if case.path.contains("timeoutSeconds") { 3 } else { 1 };
        loop {
            let ((expected, _), (found, outcome)) =
                tokio::join!(case.send(&self.direct), eventually(&case.path, through_listener));
            attempts -= 1;
            if found == expected || attempts == 0 {
                assert_eq!(found, expected, "{case:?} was {outcome}");
                return outcome;
            }
        }
    }
}

#[derive(Clone, Debug, Default)]
struct Case {
    path: String,
    headers: Vec<(&'static str, String)>,
    authorization: Option<String>,
    http2: bool,
}

/// All of a reply that must be equal.
#[derive(Debug, PartialEq)]
struct Answer {
    status: u16,
    headers: Vec<String>,
    /// A list or an error, or the events of a watch.
    documents: Vec<Value>,
}

impl Case {
    /// A watch must have a timeout, or be refused.
    async fn send(&self, to: &HttpClient) -> (Answer, http::HeaderMap) {
        let client = HttpClient {
            authorization: self.authorization.clone(),
            http2: self.http2,
            ..to.clone()
        };
        let request = self
            .headers
            .iter()
            .fold(Request::get(&self.path), |it, (name, value)| it.header(*name, value));
        let reply = client.send(request, Bytes::new()).await;
        let parsed = serde_json::Deserializer::from_slice(&reply.body).into_iter();
        // The version in a body that is not JSON may differ.
        let documents: Vec<Value> = parsed.map_while(Result::ok).filter_map(comparable).collect();
        let names = ["content-type", "cache-control", "warning"];
        let headers = names.iter().flat_map(|name| reply.headers.get_all(*name));
        let headers = headers.map(|value| value.to_str().unwrap().to_owned()).collect();
        (Answer { status: reply.status, headers, documents }, reply.headers)
    }
}

/// Takes out what depends on the moment: bookmarks' versions, and lists' versions and tokens.
fn comparable(mut document: Value) -> Option<Value> {
    if document["type"] == "BOOKMARK" {
        let object = &document["object"];
        let annotations = object["metadata"].get("annotations")?;
        return Some(json!([object["kind"], object["apiVersion"], annotations]));
    }
    if document.get("items").or(document.get("rows")).is_some() {
        let metadata = &mut document["metadata"];
        assert!(metadata["resourceVersion"].take().is_string());
        if metadata["continue"].as_str().is_some_and(|token| !token.is_empty()) {
            metadata["continue"] = "a token".into();
        }
        // A Table has each object's age.
        if let Some(rows) = document.get_mut("rows") {
            *rows = rows.as_array().map(Vec::len).into();
        }
    }
    Some(document)
}

/// The events before the first of the object `last`, without bookmarks.
async fn events_before_last(watch: &mut HttpWatch) -> Vec<Value> {
    let mut events = Vec::new();
    loop {
        let event = watch.next().await.expect("the watch ended");
        if event["object"]["metadata"]["name"] == "last" {
            return events;
        }
        events.extend(comparable(event));
    }
}
