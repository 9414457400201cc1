//! Random histories, as watches see them live and from a version in the past.

use futures::future::join_all;
use http::Request;
use informerd_tests::{HttpClient, HttpWatch, eventually};
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use serde_json::{Value, json};

use super::{Lab, METADATA, events_before_last};
use crate::kube_api::{is_served, number};

/// The object `last` matches each of them.
const VIEWS: [(&str, &str); 4] = [
    ("", "application/json"),
    ("labelSelector=tier%3Dweb", "application/json"),
    ("labelSelector=tier!%3Ddb&fieldSelector=metadata.name!%3Db", "application/json"),
    ("labelSelector=tier%3Dweb", METADATA),
];

/// For each view, the apiserver's watch and the cache's.
async fn watches(lab: &Lab, index: usize, from: u64) -> Vec<[HttpWatch; 2]> {
    let mut pairs = Vec::new();
    for (selector, accept) in VIEWS {
        let path = format!("{}?watch=1&resourceVersion={from}&{selector}", lab.collections[index]);
        let open = async |client: &HttpClient| {
            client.try_watch(Request::get(&path).header("accept", accept)).await.unwrap()
        };
        let served =
            async || Some(open(&lab.kube.client).await).filter(|it| is_served(&it.outcome()));
        pairs.push([open(&lab.direct).await, eventually(&path, served).await]);
    }
    pairs
}

async fn check(lab: &Lab, index: usize) {
    let api = &lab.space.api;
    let mut random = SmallRng::seed_from_u64(index as u64);
    let mut versions = vec![number(&api.create(&lab.object(index, "first", json!({}))).await)];
    let mut pairs = watches(lab, index, versions[0]).await;
    let mut existing = Vec::new();
    for step in 0..40 {
        let name = *["a", "b", "c", "d"].choose(&mut random).unwrap();
        let tier = ["web", "db"].choose(&mut random).unwrap();
        let object = lab.object(index, name, json!({"tier": tier, "step": step.to_string()}));
        if existing.contains(&name) && random.random_ratio(1, 4) {
            existing.retain(|other| *other != name);
            api.delete(&object).await;
        } else {
            existing.push(name);
            versions.push(number(&api.apply(&object).await));
        }
    }
    api.create(&lab.object(index, "last", json!({"tier": "web"}))).await;
    for from in versions.sample(&mut random, 3) {
        pairs.extend(watches(lab, index, *from).await);
    }
    let mut kinds: Vec<Value> = Vec::new();
    for [mut direct, mut cached] in pairs {
        let expected = events_before_last(&mut direct).await;
        assert_eq!(events_before_last(&mut cached).await, expected);
        kinds.extend(expected.iter().map(|event| event["type"].clone()));
    }
    assert!(["ADDED", "MODIFIED", "DELETED"].iter().all(|kind| kinds.contains(&json!(kind))));
}

#[tokio::test]
async fn watches_of_a_random_history_get_the_apiservers_events() {
    let lab = Lab::start().await;
    join_all((0..3).map(|index| check(&lab, index))).await;
}
