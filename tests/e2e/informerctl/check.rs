//! check, on a cache that is right, and on one whose watch is held back.

use informerd_tests::{ControlPlane, Sidecar};

use super::{Finished, command, finish};
use crate::fixture::{Space, assert_mentions, proxied};

async fn check(plane: &ControlPlane, sidecar: &Sidecar, arguments: &str) -> Finished {
    let mut command = command(sidecar.address(), &format!("check {arguments}"));
    finish(command.env("KUBECONFIG", plane.kubeconfig())).await
}

#[tokio::test]
async fn check_names_each_difference_and_passes_once_the_cache_catches_up() {
    let (plane, space) = Space::shared().await;
    for name in ["changed", "deleted", "kept"] {
        space.put(name, "1").await;
    }
    let (proxy, sidecar) = proxied(plane).await;
    space.watcher(&sidecar).await;
    proxy.hold("configmaps");
    space.put("changed", "2").await;
    space.put("created", "1").await;
    space.delete("deleted").await;

    let behind = check(plane, &sidecar, "cm --grace 0").await;
    assert_eq!(behind.code, Some(1), "{behind:?}");
    let rows: Vec<_> = behind.stdout.lines().skip(1).collect();
    assert_eq!(rows.len(), 3, "{behind:?}");
    assert_mentions(rows[0], &["/changed", "another version"]);
    assert_mentions(rows[1], &["/created", "missing from the cache"]);
    assert_mentions(rows[2], &["/deleted", "not on the apiserver"]);

    proxy.release("configmaps");
    let healed = check(plane, &sidecar, &format!("ConfigMap -n {} --grace 2m", space.name)).await;
    assert_eq!((healed.code, &*healed.stdout), (Some(0), "v1/configmaps: 3 objects agree\n"));
}

#[tokio::test]
async fn check_takes_the_scope_of_the_cache_and_passes_under_churn() {
    let (plane, space) = Space::shared().await;
    space.put("hot", "0").await;
    space.put("left-out", "0").await;
    let scope = format!("namespaces: [{}], labelSelector: name=hot", space.name);
    let config = format!("caches: [{{resource: configmaps, {scope}, metadataOnly: true}}]");
    let sidecar = Sidecar::with_config(&plane.kubeconfig(), &config, &[]).await;
    let churn = async {
        for value in 1.. {
            space.put("hot", &value.to_string()).await;
        }
    };
    let done = tokio::select! {
        done = check(plane, &sidecar, "v1/configmaps --grace 2m") => done,
        () = churn => unreachable!(),
    };
    assert_eq!(
        (done.code, &*done.stdout),
        (Some(0), "v1/configmaps: 1 objects agree\n"),
        "{done:?}"
    );
}

#[tokio::test]
async fn check_takes_a_name_to_mean_what_it_does_in_informerd() {
    let (plane, space) = Space::shared().await;
    let crd = |group| informerd_tests::Api::crd(group, "Sprocket");
    space.api.install_crd(&crd("z.sprockets.example.com")).await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &["--cache", "sprockets"]).await;
    sidecar.list(crate::fixture::list("sprockets", "")).await.unwrap();
    space.api.install_crd(&crd("a.sprockets.example.com")).await;

    let done = check(plane, &sidecar, "sprockets").await;
    assert_eq!(done.stdout, "z.sprockets.example.com/v1/sprockets: 0 objects agree\n", "{done:?}");
}
