//! Consistent lists, whole and in pages.

use informerd_tests::{ControlPlane, HttpClient, KubeSidecar, Scratch, config_map, eventually};
use serde_json::{Value, json};

use super::{LARGE, large_space, maps, served};
use crate::fixture::Space;

/// Every page of a list, without the versions and tokens that differ between servers.
async fn pages(client: &HttpClient, path: &str, first: Value) -> Vec<Value> {
    let mut pages = vec![first];
    let version = pages[0]["metadata"]["resourceVersion"].clone();
    loop {
        let metadata = &mut pages.last_mut().unwrap()["metadata"];
        assert_eq!(metadata["resourceVersion"].take(), version);
        let Value::String(token) = metadata["continue"].take() else { return pages };
        pages.push(client.get(&format!("{path}&continue={token}")).await.json());
    }
}

#[tokio::test]
async fn pages_equal_the_apiservers() {
    let plane = ControlPlane::shared().await;
    let space = large_space().await;
    let kube = KubeSidecar::start(plane, &["--cache", "configmaps"]).await;
    kube.sidecar.list(space.list()).await.unwrap();
    let direct = HttpClient::admin(plane);
    for (query, count) in
        [("", 1), ("limit=100", 3), ("limit=135", 2), ("limit=100&labelSelector=third!%3D1", 2)]
    {
        let path = maps(&space, query);
        let expected = pages(&direct, &path, direct.get(&path).await.json()).await;
        assert_eq!(expected.len(), count);
        let found = pages(&kube.client, &path, served(&kube.client, &path).await.json()).await;
        assert!(
            found == expected,
            "{query}: {:?}",
            found.iter().map(|it| &it["metadata"]).collect::<Vec<_>>()
        );
    }
}

#[tokio::test]
async fn a_consistent_list_has_the_last_write_and_its_pages_have_no_later_one() {
    let plane = ControlPlane::shared().await;
    large_space().await;
    let space = Space::new(plane).await;
    let kube = KubeSidecar::start(plane, &["--cache", "configmaps"]).await;
    kube.sidecar.list(space.list()).await.unwrap();
    // No index answers this selector, so the list has the whole cluster's ConfigMaps to look at.
    let path = format!("/api/v1/configmaps?limit=1&labelSelector={}", space.name);
    let labelled = |name| {
        let mut map = config_map(&space.name, name, "");
        map["metadata"]["labels"] = json!({&space.name: ""});
        map
    };
    for name in ["a", "c"] {
        space.api.create(&labelled(name)).await;
    }
    let first = served(&kube.client, &path).await.json();
    space.api.delete(&labelled("c")).await;
    space.api.create(&labelled("b")).await;
    let names = |pages: Vec<Value>| -> Vec<Value> {
        pages.iter().map(|page| page["items"][0]["metadata"]["name"].clone()).collect()
    };
    assert_eq!(names(pages(&kube.client, &path, first).await), ["a", "c"]);
    let second = served(&kube.client, &path).await.json();
    assert_eq!(names(pages(&kube.client, &path, second).await), ["a", "b"]);
}

#[tokio::test]
async fn a_continue_token_is_for_one_caller_query_and_process_and_expires() {
    let plane = ControlPlane::shared().await;
    let space = large_space().await;
    let dir = Scratch::new();
    let config = dir.write("config.yaml", "caches: [{resource: configmaps}]");
    let mut kube = KubeSidecar::start(plane, &["--config", config.to_str().unwrap()]).await;
    kube.sidecar.list(space.list()).await.unwrap();
    let second_page = async |client: &HttpClient| {
        let first = served(client, &maps(&space, "limit=1")).await.json();
        assert_eq!(first["metadata"]["remainingItemCount"], LARGE - 1);
        maps(
            &space,
            &format!("limit=1&continue={}", first["metadata"]["continue"].as_str().unwrap()),
        )
    };
    let path = second_page(&kube.client).await;
    let user = space.api.user().await;
    let other = kube.client.with_token(&user.token);
    assert_eq!(other.get(&path).await.status, 403);
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}]);
    space.api.grant(&user, &space.name, &rules).await;
    assert_eq!(other.get(&path).await.json()["reason"], "Expired");
    assert_eq!(kube.client.get(&format!("{path}&labelSelector=third")).await.status, 410);
    assert_eq!(kube.client.get(&format!("{path}000")).await.outcome(), "refused: expired-continue");
    assert_eq!(kube.client.get(&path).await.json()["items"][0]["metadata"]["name"], "map-001");

    dir.write("config.yaml", "{caches: [{resource: configmaps}], limits: {stallTimeout: 1s}}");
    kube.sidecar.restart().await;
    assert_eq!(kube.client.get(&path).await.status, 410);
    kube.sidecar.list(space.list()).await.unwrap();
    let path = second_page(&kube.client).await;
    eventually("the snapshot to expire", async || {
        // Each use would keep it for another second.
        tokio::time::sleep(std::time::Duration::from_millis(1500)).await;
        (kube.client.get(&path).await.status == 410).then_some(())
    })
    .await;
}
