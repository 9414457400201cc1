//! A small shop, with the ReplicaSets and running pods that controllers and kubelets would make.

use informerd_tests::Api;
use serde_json::{Value, json};

const NODES: [&str; 3] = ["node-a", "node-b", "node-c"];

/// Namespace, name, image, template hash, and each pod's suffix.
const APPS: [(&str, &str, &str, &str, &[&str]); 3] = [
    ("shop", "web", "nginx:1.27", "7d9c6b5f48", &["x2k4p", "m8wzq", "t5hn9"]),
    ("shop", "cart", "redis:7.4", "5b8f7c9d66", &["q7vjd", "c4rls"]),
    ("billing", "invoices", "python:3.13", "6c47d8b9f5", &["h9b2w", "z6fgt"]),
];

/// Fills the cluster, and says with what.
pub async fn create(api: &Api) -> String {
    for name in ["shop", "billing"] {
        api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .await;
    }
    for name in NODES {
        let metadata = json!({"name": name, "labels": {"kubernetes.io/hostname": name}});
        api.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata})).await;
    }
    let mut pods = 0;
    for (namespace, app, image, hash, suffixes) in APPS {
        let labels = json!({"app": app});
        let object = |api_version: &str, kind: &str, name: &str, owners: Value, spec: &Value| {
            let metadata = json!({
                "namespace": namespace, "name": name, "labels": labels, "ownerReferences": owners,
            });
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
        };
        let containers = json!([{
            "name": app,
            "image": image,
            "ports": [{"name": "main", "containerPort": 8080}],
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
        }]);
        let spec = json!({"selector": labels, "ports": [{"port": 80, "targetPort": "main"}]});
        api.create(&object("v1", "Service", app, json!([]), &spec)).await;
        let spec = json!({
            "replicas": suffixes.len(),
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}},
        });
        let deployment = api.create(&object("apps/v1", "Deployment", app, json!([]), &spec)).await;
        let name = format!("{app}-{hash}");
        let set = object("apps/v1", "ReplicaSet", &name, owned_by(&deployment), &spec);
        let set = api.create(&set).await;
        for suffix in suffixes {
            let spec = json!({"nodeName": NODES[pods % NODES.len()], "containers": containers});
            let pod = object("v1", "Pod", &format!("{name}-{suffix}"), owned_by(&set), &spec);
            let path = Api::object_path(&api.create(&pod).await) + "/status";
            let status = json!({
                "phase": "Running",
                "podIP": format!("10.244.{}.{}", pods % NODES.len(), 10 + pods),
                "conditions": [{"type": "Ready", "status": "True"}],
            });
            api.request("PATCH", &path, &json!({"status": status})).await;
            pods += 1;
        }
    }
    format!(
        "{} Deployments with their Services, and {pods} pods on {} nodes",
        APPS.len(),
        NODES.len()
    )
}

fn owned_by(owner: &Value) -> Value {
    json!([{
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": true,
    }])
}
