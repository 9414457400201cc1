//! The Kubernetes API listener.

mod access;
mod caches;
mod differential;
mod forwarding;
mod pages;
mod programs;
mod setup;
mod watches;

use futures::{StreamExt, stream};
use informerd_tests::{ControlPlane, HttpClient, HttpReply, HttpWatch, config_map, eventually};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::fixture::Space;

/// More ConfigMaps than a list may have and still be passed on as small.
const LARGE: usize = 270;

fn maps(space: &Space, query: &str) -> String {
    format!("/api/v1/namespaces/{}/configmaps?{query}", space.name)
}

/// A namespace of [`LARGE`] ConfigMaps, which tests share and don't change.
async fn large_space() -> Space {
    static NAME: OnceCell<String> = OnceCell::const_new();
    let plane = ControlPlane::shared().await;
    let fill = async || {
        let space = Space::new(plane).await;
        let create = async |n: usize| {
            let mut map = config_map(&space.name, &format!("map-{n:03}"), "");
            map["metadata"]["labels"] = serde_json::json!({"third": (n % 3).to_string()});
            space.api.create(&map).await;
        };
        stream::iter(0..LARGE).for_each_concurrent(8, create).await;
        space.name
    };
    Space { api: plane.api(), name: NAME.get_or_init(fill).await.clone() }
}

/// The cache's answer. On a slow machine a request may first be passed on, when a wait runs out.
async fn served(client: &HttpClient, path: &str) -> HttpReply {
    eventually(path, async || Some(client.get(path).await).filter(|it| is_served(&it.outcome())))
        .await
}

async fn served_watch(client: &HttpClient, path: &str) -> HttpWatch {
    eventually(path, async || Some(client.watch(path).await).filter(|it| is_served(&it.outcome())))
        .await
}

fn is_served(outcome: &str) -> bool {
    // A review can time out too.
    let may_be_timeout = is_timeout(outcome) || outcome == "not-authorized";
    assert!(outcome == "served" || may_be_timeout, "passed on as {outcome}");
    outcome == "served"
}

/// Whether a slow machine can be the reason why a request was passed on.
fn is_timeout(outcome: &str) -> bool {
    ["behind", "not-synced", "stale"].contains(&outcome)
}

/// The next event that is no bookmark, in a few words: `ADDED web`, `ERROR 410` or `end`.
async fn next(watch: &mut HttpWatch) -> String {
    loop {
        let Some(event) = watch.next().await else { return "end".into() };
        let object = &event["object"];
        match event["type"].as_str().unwrap() {
            "BOOKMARK" => {}
            "ERROR" => return format!("ERROR {}", object["code"]),
            kind => return format!("{kind} {}", object["metadata"]["name"].as_str().unwrap()),
        }
    }
}

fn number(object: &Value) -> u64 {
    crate::fixture::version(object).parse().unwrap()
}
