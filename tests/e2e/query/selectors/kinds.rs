//! Objects of every kind that has selectable fields, and of some that have none. Within a kind,
//! each field tells some objects from others, and no two fields agree on all of them.

use std::collections::{BTreeMap, BTreeSet};

use informerd_tests::{Api, ControlPlane};
use k8s_openapi::ByteString;
use rcgen::{CertificateParams, KeyPair, PKCS_ED25519, PublicKeyData, SigningKey};
use serde_json::{Value, json};

/// In the name of each object.
pub const MARK: &str = "probe-";
pub const NAMESPACES: [&str; 2] = ["left", "right"];
pub const FLAGS: &[&str] = &[
    "--feature-gates=ClusterTrustBundle=true,PodCertificateRequest=true",
    "--runtime-config=certificates.k8s.io/v1alpha1=true,certificates.k8s.io/v1beta1=true",
];

/// Creates the objects, and returns each kind with the values worth selecting it by.
pub async fn create(plane: &ControlPlane, api: &Api) -> BTreeMap<&'static str, BTreeSet<String>> {
    for name in NAMESPACES {
        api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .await;
    }
    api.install_crd(&crd("Widget", "Namespaced")).await;
    api.install_crd(&crd("Planet", "Cluster")).await;
    let labels = [
        json!({"app": "web", "n": "02", "example.com/tier": "a_b.c"}),
        json!({"app": "db", "n": "10", "in": "notin"}),
        json!({"app": "", "n": "x"}),
        json!({}),
    ];

    let mut kinds = BTreeMap::new();
    let all = namespaced().into_iter().map(|kind| (kind, true));
    for ((kind, bodies), namespaced) in
        all.chain(cluster_wide(plane).into_iter().map(|k| (k, false)))
    {
        let (api_version, short) = kind.rsplit_once('/').unwrap();
        let mut values = BTreeSet::from(["0", "false", NAMESPACES[0]].map(String::from));
        for (i, mut object) in bodies.into_iter().enumerate() {
            collect_scalars(&object, &mut values);
            let prefix = match object["spec"]["signerName"].as_str() {
                Some(signer) if short == "ClusterTrustBundle" => signer.replace('/', ":") + ":",
                _ => String::new(),
            };
            let name = format!("{prefix}{MARK}{i}");
            object["apiVersion"] = api_version.into();
            object["kind"] = short.into();
            object["metadata"] = json!({"name": name, "labels": labels[i]});
            if namespaced {
                object["metadata"]["namespace"] = NAMESPACES[i % 2].into();
            }
            values.extend((i == 0).then_some(name));
            api.create(&object).await;
            if object["status"]["phase"] == "Terminating" {
                api.delete(&object).await;
            } else if let Some(status) = object.get("status") {
                let path = format!("{}/status", Api::object_path(&object));
                api.request("PATCH", &path, &json!({"status": status})).await;
            }
        }
        kinds.insert(kind, values);
    }
    kinds.insert("events.k8s.io/v1/Event", kinds["v1/Event"].clone());
    kinds
}

fn collect_scalars(value: &Value, found: &mut BTreeSet<String>) {
    match value {
        Value::Object(members) => members.values().for_each(|v| collect_scalars(v, found)),
        Value::String(text) if text.len() < 40 => drop(found.insert(text.clone())),
        Value::Number(_) | Value::Bool(_) => drop(found.insert(value.to_string())),
        _ => {}
    }
}

fn crd(kind: &str, scope: &str) -> Value {
    let mut crd = Api::crd("selectors.example.com", kind);
    crd["spec"]["scope"] = scope.into();
    let version = &mut crd["spec"]["versions"][0];
    version["schema"]["openAPIV3Schema"]["properties"] = json!({"spec": {
        "type": "object",
        "properties": {
            "color": {"type": "string", "nullable": true},
            "size": {"type": "integer"},
            "shiny": {"type": "boolean"},
            "type": {"type": "string"},
        },
    }});
    version["selectableFields"] =
        [".spec.color", ".spec.size", ".spec.shiny"].map(|path| json!({"jsonPath": path})).into();
    crd
}

fn custom() -> Vec<Value> {
    vec![
        json!({"spec": {"color": r"<r,e=d\é>", "size": i64::MAX, "shiny": true, "type": "t"}}),
        json!({"spec": {"color": null, "size": 0, "shiny": false}}),
        json!({}),
    ]
}

fn namespaced() -> Vec<(&'static str, Vec<Value>)> {
    let containers = json!([{"name": "c", "image": "i"}]);
    let template = |restart: &str| {
        let spec = json!({"containers": containers, "restartPolicy": restart});
        json!({"metadata": {"labels": {"a": "0"}}, "spec": spec})
    };
    let counted = |spec: Value, status: Value| {
        vec![json!({"spec": spec, "status": status}), json!({"spec": spec})]
    };
    let pods = vec![
        json!({
            "spec": {"containers": containers, "nodeName": "n1", "hostNetwork": true},
            "status": {"phase": "Running", "podIP": "10.0.0.1", "podIPs": [{"ip": "10.0.0.1"}]},
        }),
        json!({
            "spec": {"containers": containers, "restartPolicy": "Never", "schedulerName": "s"},
            "status": {"nominatedNodeName": "n2"},
        }),
        json!({"spec": {"containers": containers, "serviceAccountName": "sa"}}),
        json!({"spec": {"containers": containers}, "status": {"phase": "Pending"}}),
    ];
    let events = vec![
        json!({
            "involvedObject": {
                "apiVersion": "v1", "kind": "Pod", "namespace": NAMESPACES[0], "name": "p",
                "uid": "u", "resourceVersion": "7", "fieldPath": "spec.containers{c}",
            },
            "reason": "a,b=c", "type": "Warning",
            "source": {"component": "old"}, "reportingComponent": "new",
        }),
        json!({"involvedObject": {"namespace": NAMESPACES[1]}, "reportingComponent": "new"}),
        json!({"involvedObject": {"namespace": NAMESPACES[0]}}),
    ];
    let services = vec![
        json!({"spec": {"clusterIP": "10.96.0.77", "ports": [{"port": 80}]}}),
        json!({"spec": {"clusterIP": "None", "type": "ClusterIP"}}),
        json!({"spec": {"type": "ExternalName", "externalName": "example.com"}}),
    ];
    let key = KeyPair::generate_for(&PKCS_ED25519).unwrap();
    let pod_certificate = |n: u8| {
        json!({"spec": {
            "signerName": format!("example.com/s{n}"),
            "podName": format!("p{n}"), "podUID": "u",
            "nodeName": format!("n{n}"), "nodeUID": "u",
            "serviceAccountName": "u", "serviceAccountUID": "u",
            "pkixPublicKey": ByteString(key.subject_public_key_info()),
            "proofOfPossession": ByteString(key.sign(b"u").unwrap()),
        }})
    };
    let replica_set =
        json!({"selector": {"matchLabels": {"a": "0"}}, "template": template("Always")});
    vec![
        ("v1/Pod", pods),
        ("v1/Event", events),
        ("v1/Service", services),
        ("v1/Secret", vec![json!({"type": "example.com/key"}), json!({})]),
        ("v1/ConfigMap", vec![json!({}), json!({})]),
        (
            "v1/ReplicationController",
            counted(json!({"template": template("Always")}), json!({"replicas": 2})),
        ),
        ("apps/v1/ReplicaSet", counted(replica_set, json!({"replicas": 2}))),
        ("batch/v1/Job", counted(json!({"template": template("Never")}), json!({"succeeded": 1}))),
        ("certificates.k8s.io/v1alpha1/PodCertificateRequest", [1, 2].map(pod_certificate).into()),
        ("selectors.example.com/v1/Widget", custom()),
    ]
}

fn cluster_wide(plane: &ControlPlane) -> Vec<(&'static str, Vec<Value>)> {
    let request = CertificateParams::default().serialize_request(&KeyPair::generate().unwrap());
    let request = ByteString(request.unwrap().pem().unwrap().into_bytes());
    let bundle = std::fs::read_to_string(plane.ca_file()).unwrap();
    let signed = |spec: Value| {
        Vec::from(["example.com/s1", "example.com/s2"].map(|signer| {
            let mut spec = spec.clone();
            spec["signerName"] = signer.into();
            json!({"spec": spec})
        }))
    };
    let pool = json!({"name": "p", "resourceSliceCount": 1});
    let slices = vec![
        json!({"spec": {"driver": "a.example.com", "pool": pool, "nodeName": "n1"}}),
        json!({"spec": {"driver": "b.example.com", "pool": pool, "allNodes": true}}),
    ];
    vec![
        ("v1/Node", vec![json!({"spec": {"unschedulable": true}}), json!({})]),
        ("v1/Namespace", vec![json!({"status": {"phase": "Terminating"}}), json!({})]),
        ("scheduling.k8s.io/v1/PriorityClass", vec![json!({"value": 1}), json!({"value": 2})]),
        (
            "certificates.k8s.io/v1/CertificateSigningRequest",
            signed(json!({"request": request, "usages": ["client auth"]})),
        ),
        ("certificates.k8s.io/v1beta1/ClusterTrustBundle", signed(json!({"trustBundle": bundle}))),
        ("resource.k8s.io/v1/ResourceSlice", slices),
        ("selectors.example.com/v1/Planet", custom()),
    ]
}
