//! `-o wide`: a column holds what kubectl's column of the same name does.

use informerd_tests::{Api, unique};
use serde_json::{Value, json};

use super::{
    finish,
    kubectl::{Pair, cells, pod_spec, workload_spec},
};
use crate::fixture::{assert_mentions, custom};

/// The added columns that hold an age, which moves between two commands.
const AGES: [&str; 3] = ["LAST-SEEN", "LAST-SCHEDULE", "SINCE"];

/// Compares each column after AGE, in each of the tables, of which there must be `count`.
async fn assert_columns_agree(pair: &Pair, arguments: &str, count: usize) {
    let [ours, theirs] = pair.run(&format!("get {arguments} -o wide")).await;
    assert_eq!((ours.code, &*ours.stderr), (Some(0), ""));
    let [ours, theirs] =
        [ours, theirs].map(|it| Vec::from_iter(it.stdout.split("\n\n").map(cells)));
    assert_eq!((ours.len(), theirs.len()), (count, count));
    for (ours, theirs) in ours.iter().zip(&theirs) {
        assert!(ours[0].len() > 3 && ours[0][..3] == ["NAME", "VERSION", "AGE"], "{ours:?}");
        for (place, header) in ours[0].iter().enumerate().skip(3) {
            if AGES.contains(&header.as_str()) {
                continue;
            }
            let header = header.trim_start_matches("KUBELET-");
            let their_place = theirs[0].iter().position(|it| it == header);
            let their_place = their_place.unwrap_or_else(|| panic!("no {header} in {theirs:?}"));
            let column = |rows: &[Vec<String>], place: usize| {
                Vec::from_iter(rows[1..].iter().map(|row| row[place].replace("<none>", "")))
            };
            assert_eq!(column(ours, place), column(theirs, their_place), "{header} in {ours:?}");
        }
    }
}

fn container(name: &str, ready: bool, restarts: u32, state: &Value) -> Value {
    let started = state.get("running").is_some();
    json!({"name": name, "ready": ready, "started": started, "restartCount": restarts, "state": state})
}

#[tokio::test]
async fn a_pod_is_summed_up_as_by_kubectl() {
    let pair = Pair::start().await;
    let running = json!({"running": {}});
    let waiting = |reason| json!({"waiting": {"reason": reason}});
    let ended = |code| json!({"terminated": {"exitCode": code}});
    let completed = json!({"terminated": {"exitCode": 0, "reason": "Completed"}});
    let initialized =
        json!([container("init", true, 7, &completed), container("side", true, 1, &running)]);
    let started = |a: Value, b: Value| json!({"phase": "Running", "podIP": "10.0.0.1", "initContainerStatuses": initialized, "containerStatuses": [a, b]});
    let starting = |init: Value| json!({"phase": "Pending", "initContainerStatuses": init});
    let up = container("a", true, 2, &running);
    for (name, status) in [
        ("ready", started(up.clone(), container("b", true, 0, &running))),
        ("crashing", started(up.clone(), container("b", false, 5, &waiting("CrashLoopBackOff")))),
        ("exited", started(up.clone(), container("b", false, 0, &ended(3)))),
        ("half-done", started(up.clone(), container("b", false, 0, &completed))),
        ("leaving", started(up.clone(), container("b", false, 0, &running))),
        ("init-failed", starting(json!([container("init", false, 4, &ended(1))]))),
        (
            "init-second",
            starting(json!([
                initialized[0],
                container("side", false, 0, &waiting("PodInitializing"))
            ])),
        ),
        ("evicted", json!({"phase": "Failed", "reason": "Evicted"})),
        ("pending", json!({"phase": "Pending"})),
    ] {
        let mut spec = pod_spec(&["a", "b"]);
        spec["nodeName"] = pair.space.name.as_str().into();
        spec["initContainers"] = json!([
            {"name": "init", "image": "i"},
            {"name": "side", "image": "s", "restartPolicy": "Always"},
        ]);
        let pod = pair.create("v1", "Pod", name, json!({"spec": spec, "status": status})).await;
        if name == "leaving" {
            pair.space.api.delete(&pod).await;
        }
    }
    assert_columns_agree(&pair, "pods", 1).await;
}

#[tokio::test]
async fn the_common_kinds_have_columns_of_kubectl() {
    let pair = Pair::start().await;
    let workload = |status: Value| json!({"spec": workload_spec(), "status": status});
    let counts = json!({"replicas": 3, "readyReplicas": 2, "availableReplicas": 1});
    let mut job = json!({"parallelism": 2, "template": {"spec": pod_spec(&["a"])}});
    job["template"]["spec"]["restartPolicy"] = "Never".into();
    let claim = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "fast", "resources": {"requests": {"storage": "1Gi"}}});
    let about = json!({"kind": "Pod", "name": "a", "namespace": pair.space.name});
    let balancer = json!({"loadBalancer": {"ingress": [{"hostname": "lb.example"}]}});
    let objects = [
        ("apps/v1", "Deployment", workload(counts.clone())),
        ("apps/v1", "ReplicaSet", workload(counts.clone())),
        ("apps/v1", "StatefulSet", workload(counts)),
        ("apps/v1", "DaemonSet", workload(json!({"desiredNumberScheduled": 4, "numberReady": 2}))),
        ("batch/v1", "Job", json!({"spec": job})),
        (
            "batch/v1",
            "CronJob",
            json!({"spec": {"schedule": "1 2 * * *", "jobTemplate": {"spec": job}}}),
        ),
        (
            "v1",
            "Service",
            json!({"spec": {"type": "LoadBalancer", "selector": {"b": "1", "a": "2"}, "ports": [{"port": 80}]}}),
        ),
        ("v1", "ConfigMap", json!({"data": {"a": "1"}, "binaryData": {"b": "AA=="}})),
        ("v1", "PersistentVolumeClaim", json!({"spec": claim})),
        (
            "v1",
            "Event",
            json!({"involvedObject": about, "type": "Warning", "reason": "Late", "message": "it is late"}),
        ),
        (
            "networking.k8s.io/v1",
            "Ingress",
            json!({"spec": {"rules": [{"host": "a.example"}]}, "status": balancer}),
        ),
    ];
    let kinds = Vec::from_iter(objects.iter().map(|(_, kind, _)| *kind));
    for (api_version, kind, object) in objects {
        pair.create(api_version, kind, "a", object).await;
    }
    assert_columns_agree(&pair, &kinds.join(","), kinds.len()).await;
    assert_columns_agree(&pair, "events.events.k8s.io", 1).await;

    let name = &pair.space.name;
    let status = json!({
        "conditions": [{"type": "Ready", "status": "False"}],
        "addresses": [{"type": "Hostname", "address": "h"}, {"type": "InternalIP", "address": "10.0.0.2"}],
        "nodeInfo": {"kubeletVersion": "v1.34.0"},
    });
    let labels = json!({"node-role.kubernetes.io/b": "", "node-role.kubernetes.io/a": ""});
    let node =
        json!({"metadata": {"labels": labels}, "spec": {"unschedulable": true}, "status": status});
    pair.create("v1", "Node", name, node).await;
    assert_columns_agree(&pair, &format!("no,ns {name}"), 2).await;
}

#[tokio::test]
async fn a_custom_resource_has_its_printer_columns_with_or_without_a_kubeconfig() {
    let pair = Pair::start().await;
    let group = format!("{}.example.com", unique("wide"));
    let mut crd = Api::crd(&group, "Kite");
    crd["spec"]["versions"][0]["additionalPrinterColumns"] = json!([
        {"name": "Ready", "type": "string", "jsonPath": ".spec.parts[?(@.type==\"Ready\")].status"},
        {"name": "First part", "type": "string", "jsonPath": ".spec.parts[*].type"},
        {"name": "Size", "type": "integer", "jsonPath": ".spec.size", "priority": 1},
        {"name": "Tails", "type": "string", "jsonPath": ".spec.tails"},
        {"name": "Since", "type": "date", "jsonPath": ".spec.since"},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    ]);
    pair.space.api.install_crd(&crd).await;
    let mut kite = custom(&crd, &pair.space.name, "red");
    let parts = json!([{"type": "Tied", "status": "False"}, {"type": "Ready", "status": "True"}]);
    kite["spec"] =
        json!({"parts": parts, "size": 3, "tails": ["a"], "since": "2020-01-01T00:00:00Z"});
    pair.space.api.create(&kite).await;
    pair.space.api.create(&custom(&crd, &pair.space.name, "bare")).await;
    pair.once_discovered(&format!("get kites.{group}")).await;
    assert_columns_agree(&pair, &format!("kites.{group}"), 1).await;
    let caches = pair.sidecar.status().await.caches;
    assert!(caches.iter().all(|cache| cache.resource.ends_with("/kites")), "{caches:?}");

    let line = format!("get kites.{group} red -o wide");
    let alone = finish(pair.informerctl(&line).env_remove("KUBECONFIG")).await;
    let rows = cells(&alone.stdout);
    assert_eq!(rows[0][3..], ["READY", "FIRST PART", "SIZE", "TAILS", "SINCE"]);
    assert_eq!(rows[1][3..7], ["True", "Tied", "3", "[\"a\"]"]);
    assert!(rows[1][7].ends_with('d'), "{rows:?}");

    let narrow = pair.narrow_sidecar(&format!("kites.{group}")).await;
    let mut command = pair.informerctl(&format!("{line} --address {}", narrow.address()));
    let plain = finish(command.env_remove("KUBECONFIG")).await;
    assert_eq!(cells(&plain.stdout)[0], ["NAME", "VERSION", "AGE"]);
    assert_mentions(plain.stderr, &["warning", "CRD"]);
}
