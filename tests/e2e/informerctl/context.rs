//! What informerctl makes of the user's own kubeconfig.

use informerd_tests::{Relay, Scratch, Sidecar};
use serde_json::{Value, json};

use super::{assert_fails, command, finish, output};
use crate::fixture::{Space, assert_mentions};

#[tokio::test]
async fn the_cluster_is_named_and_a_context_that_points_elsewhere_gets_a_warning() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let at = sidecar.address();
    let status: Value = serde_json::from_str(&output(at, "status -o json").await).unwrap();
    assert_eq!(status["cluster"], json!({"server": plane.url(), "context": "local"}));

    let elsewhere = Relay::start(plane.address()).await;
    let alias = format!("https://localhost:{}/", plane.address().port());
    let read = format!("get cm a -o name -n {}", space.name);
    let check = format!("check cm -n {}", space.name);
    for line in [&read, "status", &check] {
        let same = finish(command(at, line).env("KUBECONFIG", plane.kubeconfig_via(&alias))).await;
        assert!(same.code == Some(0) && same.stderr.is_empty(), "{line}: {same:?}");
        let kubeconfig = plane.kubeconfig_via(&elsewhere.url());
        let other = finish(command(at, line).env("KUBECONFIG", kubeconfig)).await;
        assert_eq!((other.code, other.stderr.lines().count()), (Some(0), 1), "{line}: {other:?}");
        assert_mentions(other.stderr, &["warning", &plane.url(), &elsewhere.url(), "\"local\""]);
    }
    assert_mentions(sidecar.log(), &[&format!("the cluster at {}", plane.url()), "\"local\""]);
}

#[tokio::test]
async fn the_namespace_comes_from_merged_files_of_which_one_is_missing() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let folder = Scratch::new();
    let contexts = json!([{"name": "mine", "context": {"namespace": space.name}}]);
    let file =
        folder.write("own", json!({"current-context": "mine", "contexts": contexts}).to_string());
    let list = format!("/nonexistent:{}", file.display());
    let done = finish(command(sidecar.address(), "get cm a -o name").env("KUBECONFIG", list)).await;
    assert_eq!((&*done.stdout, &*done.stderr), ("configmap/a\n", ""));
}

#[tokio::test]
async fn a_named_context_gives_the_namespace_and_must_be_of_informerds_cluster() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let (at, folder) = (sidecar.address(), Scratch::new());
    let elsewhere = Relay::start(plane.address()).await;
    let kubeconfig = json!({
        "current-context": "far",
        "contexts": [
            {"name": "near", "context": {"cluster": "near", "namespace": space.name}},
            {"name": "far", "context": {"cluster": "far", "namespace": space.name}},
        ],
        "clusters": [
            {"name": "near", "cluster": {"server": plane.url()}},
            {"name": "far", "cluster": {"server": elsewhere.url()}},
        ],
    });
    let file = folder.write("kubeconfig", kubeconfig.to_string());
    let line = |name| format!("--kubeconfig {} --context {name} get cm a -o name", file.display());
    assert_eq!(output(at, &line("near")).await, "configmap/a\n");
    assert_fails(at, &line("far"), 2, &[&plane.url(), &elsewhere.url(), "\"far\""]).await;
    assert_fails(at, &line("typo"), 2, &["typo"]).await;
}
