//! Programs in Rust that know nothing of the listener. tests/drop-in has those in other languages.

use futures::{StreamExt, TryStreamExt};
use informerd_tests::{KubeSidecar, Scratch, Sidecar, eventually, within};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    ResourceExt,
    api::{ListParams, WatchEvent, WatchParams},
    config::{KubeConfigOptions, Kubeconfig},
};

use crate::fixture::Space;

/// A sidecar, and the kubeconfig that it has written into `dir`.
async fn start(dir: &Scratch) -> (Space, KubeSidecar, std::path::PathBuf) {
    let (plane, space) = Space::shared().await;
    let written = dir.path().join("kubeconfig");
    let kube = KubeSidecar::start(plane, &["--write-kubeconfig", written.to_str().unwrap()]).await;
    (space, kube, written)
}

/// Waits until the cache feeds this many watches. A watch that is passed on is not among them.
async fn await_watchers(kube: &KubeSidecar, count: u32) {
    eventually("the cache to serve the watch", async || {
        kube.sidecar.status().await.caches.iter().any(|cache| cache.watchers == count).then_some(())
    })
    .await;
}

#[tokio::test]
async fn kube_rs_follows_changes_with_either_kind_of_list() {
    let dir = Scratch::new();
    let (space, kube, written) = start(&dir).await;
    space.put("first", "").await;
    kube.sidecar.list(space.list()).await.unwrap();
    let kubeconfig = Kubeconfig::read_from(written).unwrap();
    let config =
        kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    let api = kube::Api::<ConfigMap>::namespaced(config.unwrap().try_into().unwrap(), &space.name);
    let list = api.list(&ListParams::default().match_any()).await.unwrap();
    assert_eq!(list.items[0].name_any(), "first");
    let listed_at = list.metadata.resource_version.unwrap();
    let resumed = api.watch(&WatchParams::default(), &listed_at).await.unwrap();
    let streamed = api.watch(&WatchParams::streaming_lists(), "0").await.unwrap();
    await_watchers(&kube, 2).await;
    space.put("second", "").await;
    for (events, expected) in [(resumed, &["second"][..]), (streamed, &["first", "second"])] {
        let added = events.try_filter_map(async |event| match event {
            WatchEvent::Added(object) => Ok(Some(object.name_any())),
            WatchEvent::Bookmark(_) => Ok(None),
            other => panic!("unexpected {other:?}"),
        });
        let names: Vec<_> =
            within("the events", added.take(expected.len()).try_collect()).await.unwrap();
        assert_eq!(names, expected);
    }
}

#[tokio::test]
async fn a_second_informerd_is_fed_by_the_first_through_its_restart() {
    let dir = Scratch::new();
    let (space, mut kube, written) = start(&dir).await;
    space.put("a", "1").await;
    let second = Sidecar::start(&written, &[]).await;
    let mut watcher = space.watcher(&second).await;
    await_watchers(&kube, 1).await;
    space.put("b", "1").await;
    assert_eq!(space.events(&mut watcher).await, ["ADDED b"]);

    kube.sidecar.kill();
    space.put("brief", "1").await;
    space.delete("brief").await;
    kube.sidecar.restart().await;
    assert_eq!(space.events(&mut watcher).await, ["ADDED brief", "DELETED brief OBSERVED"]);
    await_watchers(&kube, 1).await;
    space.put("a", "2").await;
    space.assert_converged(&second, &mut [watcher]).await;
}
