//! tree: what an object owns.

use serde_json::{Value, json};

use super::{
    finish,
    kubectl::{Pair, cells, pod_spec, workload_spec},
};
use crate::fixture::assert_mentions;

fn owned_by(owners: &[&Value]) -> Value {
    let reference = |owner: &&Value| {
        let metadata = &owner["metadata"];
        json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"]})
    };
    json!({"ownerReferences": owners.iter().map(reference).collect::<Value>()})
}

async fn names(pair: &Pair, line: &str) -> Vec<String> {
    let done = finish(&mut pair.informerctl(line)).await;
    assert!(done.code == Some(0) && done.stderr.is_empty(), "{done:?}");
    let without_age = |row: &str| row.rsplit_once(' ').unwrap().0.trim_end().to_owned();
    done.stdout.lines().skip(1).map(without_age).collect()
}

#[tokio::test]
async fn the_usual_children_and_all_that_is_cached_are_searched() {
    let pair = Pair::start().await;
    let web = pair.create("apps/v1", "Deployment", "web", json!({"spec": workload_spec()})).await;
    let set = json!({"metadata": owned_by(&[&web]), "spec": workload_spec()});
    let old = pair.create("apps/v1", "ReplicaSet", "web-1", set.clone()).await;
    let new = pair.create("apps/v1", "ReplicaSet", "web-2", set).await;
    for (name, owners) in [("a", &[&old][..]), ("b", &[&old, &new]), ("stray", &[])] {
        let pod = json!({"metadata": owned_by(owners), "spec": pod_spec(&["c"])});
        pair.create("v1", "Pod", name, pod).await;
    }
    pair.create("v1", "ConfigMap", "notes", json!({"metadata": owned_by(&[&web])})).await;

    let mut expected = vec![
        "deployment.apps/web",
        "├─replicaset.apps/web-1",
        "│ ├─pod/a",
        "│ └─pod/b",
        "└─replicaset.apps/web-2",
        "  └─pod/b",
    ];
    assert_eq!(names(&pair, "tree deploy/web").await, expected);
    let chosen = names(&pair, "tree deploy web --resources cm").await;
    assert_eq!(chosen, ["deployment.apps/web", "└─configmap/notes"]);
    expected.insert(1, "├─configmap/notes");
    assert_eq!(names(&pair, "tree deploy/web").await, expected);

    let absent = finish(&mut pair.informerctl("tree deploy/absent")).await;
    assert_eq!(absent.code, Some(1), "{absent:?}");
    let narrow = pair.narrow_sidecar("deployments").await;
    let part = finish(pair.informerctl("tree deploy/web --address").arg(narrow.address())).await;
    assert_eq!((part.code, part.stdout.lines().count()), (Some(0), 2));
    assert_mentions(part.stderr, &["left out: apps/v1/replicasets"]);
}

#[tokio::test]
async fn a_cycle_ends_and_a_cluster_scoped_owner_shows_namespaces() {
    let pair = Pair::start().await;
    let name = &pair.space.name;
    let node = pair.create("v1", "Node", name, json!({})).await;
    let a = pair.create("v1", "ConfigMap", "a", json!({})).await;
    let b = pair.create("v1", "ConfigMap", "b", json!({"metadata": owned_by(&[&a])})).await;
    pair.space.api.patch(&a, &json!({"metadata": owned_by(&[&node, &b])})).await;

    let done = finish(&mut pair.informerctl(&format!("tree no/{name} --resources cm"))).await;
    let rows = Vec::from_iter(cells(&done.stdout).into_iter().map(|row| row[..2].join(" ")));
    let below = ["a", "b", "a"].map(|map| format!("{name} └─configmap/{map}"));
    assert_eq!(rows[..2], ["NAMESPACE NAME".to_owned(), format!("<none> node/{name}")]);
    assert_eq!(rows[2..], below);
}
