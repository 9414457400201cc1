//! Answers the requests that informerd sends to an apiserver, from a catalog.

mod selection;

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use http::{Method, Request, Response, StatusCode, Version};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use informerd_syntax::manifest::json::array;
use kube::{Client, client::Body};
use parking_lot::Mutex;
use selection::Selection;
use serde_json::json;
use tokio::time::sleep;
use tower::{BoxError, service_fn};

use super::catalog::{Catalog, Collection};

type Reply = Response<UnsyncBoxBody<Bytes, Infallible>>;
type Query = HashMap<String, String>;

/// A client whose requests never leave this process.
pub fn client(catalog: Catalog) -> Client {
    let collections = catalog.collections.into_iter().map(Arc::new).collect();
    let server = Arc::new(Server { collections, leases: Mutex::default() });
    Client::new(service_fn(move |request| server.clone().answer(request)), "default")
}

struct Server {
    collections: Vec<Arc<Collection>>,
    /// The Leases of queues, by path. They are apart from any in the files, which a holder that
    /// is long gone would keep from being taken.
    leases: Mutex<HashMap<String, String>>,
}

impl Server {
    async fn answer(self: Arc<Self>, request: Request<Body>) -> Result<Reply, BoxError> {
        let (head, body) = request.into_parts();
        let path = head.uri.path();
        let query = head.uri.query().unwrap_or_default();
        let query: Query = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let segments: Vec<_> = path.split('/').skip(1).collect();
        Ok(match (head.method, &segments[..]) {
            // Leases are all that informerd writes. Each has one elector, so none can conflict.
            (Method::POST | Method::PUT, _) => {
                let lease: serde_json::Value =
                    serde_json::from_slice(&body.collect_bytes().await?)?;
                let path = match segments[..] {
                    [.., "namespaces", _, "leases"] => {
                        format!("{path}/{}", lease["metadata"]["name"].as_str().unwrap_or_default())
                    }
                    _ => path.to_owned(),
                };
                self.leases.lock().insert(path, lease.to_string());
                document(lease.to_string())
            }
            (_, ["apis", "coordination.k8s.io", _, "namespaces", _, "leases", _]) => {
                self.leases.lock().get(path).cloned().map_or_else(not_found, document)
            }
            (_, ["readyz"]) => document("ok".into()),
            // `/apis` has the core group too, so that all resources are in one order.
            (_, ["api"]) => document(json!({"items": []}).to_string()),
            (_, ["apis"]) => document(self.discovery()),
            (_, ["api", version, rest @ ..]) => self.read("", version, rest, &query),
            (_, ["apis", group, version, rest @ ..]) => self.read(group, version, rest, &query),
            _ => not_found(),
        })
    }

    /// Aggregated discovery, with an entry for each resource.
    fn discovery(&self) -> String {
        let groups = self.collections.iter().map(|collection| {
            let definition = &collection.definition;
            let names = &definition.names;
            let resource = json!({
                "resource": names.plural,
                "singularResource": names.singular.clone().unwrap_or(names.kind.to_lowercase()),
                "shortNames": names.short_names,
                "responseKind": {"kind": names.kind},
                "scope": if definition.namespaced { "Namespaced" } else { "Cluster" },
                "verbs": ["list", "watch"],
            });
            let versions = definition.versions.iter();
            let versions = versions.map(|it| json!({"version": it.name, "resources": [resource]}));
            json!({"metadata": {"name": definition.group}, "versions": Vec::from_iter(versions)})
        });
        json!({"items": Vec::from_iter(groups)}).to_string()
    }

    /// A list or a watch. It sends whole objects even where metadata would do, since a cache of
    /// metadata keeps no more than that.
    fn read(&self, group: &str, version: &str, rest: &[&str], query: &Query) -> Reply {
        let (namespace, plural) = match *rest {
            [plural] => ("", plural),
            ["namespaces", namespace, plural] => (namespace, plural),
            _ => return not_found(),
        };
        let found = self.collections.iter().find(|collection| {
            collection.definition.group == group && collection.definition.names.plural == plural
        });
        let Some(collection) = found else { return not_found() };
        match Selection::new(collection.clone(), version, namespace, query) {
            Ok(selection) if query.contains_key("watch") => watch(selection, query),
            Ok(selection) => list(&selection, query),
            Err(error) => refusal(StatusCode::BAD_REQUEST, &error.to_string()),
        }
    }
}

/// One page. Its continue token is the position of the next object.
fn list(selection: &Selection, query: &Query) -> Reply {
    let start = number(query, "continue").unwrap_or(0);
    let limit = number(query, "limit").unwrap_or(usize::MAX);
    let positions = selection.positions().skip_while(|position| *position < start);
    let mut objects = positions.filter_map(|position| Some((position, selection.get(position)?)));
    let page: Vec<_> = objects.by_ref().take(limit).map(|(_, json)| json).collect();
    let next = objects.next().map(|(position, _)| position.to_string());
    let metadata = json!({"resourceVersion": selection.resource_version(), "continue": next});
    document(format!(r#"{{"kind":"List","metadata":{metadata},"items":{}}}"#, array(&page)))
}

/// Every object, if they are asked for, and then nothing until the watch's time is up.
fn watch(selection: Selection, query: &Query) -> Reply {
    let is_streaming_list = query.contains_key("sendInitialEvents");
    let positions = if is_streaming_list { selection.positions() } else { 0..0 };
    let metadata = json!({
        "resourceVersion": selection.resource_version(),
        "annotations": {"k8s.io/initial-events-end": "true"},
    });
    let end = event("BOOKMARK", &json!({"metadata": metadata}).to_string());
    let added = positions.filter_map(move |at| selection.get(at).map(|json| event("ADDED", &json)));
    let seconds = number(query, "timeoutSeconds").unwrap_or(usize::MAX);
    let idle = stream::once(sleep(Duration::from_secs(seconds as u64))).filter_map(async |()| None);
    reply(StatusCode::OK, stream::iter(added.chain(is_streaming_list.then_some(end))).chain(idle))
}

fn event(kind: &str, object: &str) -> String {
    format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n")
}

fn number(query: &Query, key: &str) -> Option<usize> {
    query.get(key)?.parse().ok()
}

fn document(text: String) -> Reply {
    reply(StatusCode::OK, stream::iter([text]))
}

fn not_found() -> Reply {
    refusal(StatusCode::NOT_FOUND, "it is not in the files")
}

fn refusal(code: StatusCode, message: &str) -> Reply {
    reply(code, stream::iter([json!({"kind": "Status", "message": message}).to_string()]))
}

fn reply(code: StatusCode, chunks: impl Stream<Item = String> + Send + 'static) -> Reply {
    let frames = chunks.map(|chunk| Ok(Frame::data(chunk.into())));
    let mut reply = Response::new(StreamBody::new(frames).boxed_unsync());
    *reply.status_mut() = code;
    // This link cannot die unnoticed, so reflectors need not keep their watches short.
    *reply.version_mut() = Version::HTTP_2;
    reply
}
