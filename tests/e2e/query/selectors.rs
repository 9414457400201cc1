//! The same selectors go to the apiserver and to the sidecar, and must get the same objects
//! and the same refusals.

mod kinds;

use std::collections::BTreeSet;

use informerd_proto::v1::{GetByIndexRequest, GetRequest, ListRequest, WatchRequest};
use informerd_tests::{Api, ControlPlane, Etcd, Sidecar};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};
use tonic::Code;

use super::{Setup, joined, labelled, meta, synced};
use crate::fixture::{Space, assert_refused, by_index, list};

/// Every field that some kind accepts or computes, and some that none does.
const FIELDS: &str = "metadata.name metadata.namespace metadata.uid name reason source type
    reportingComponent reportingController involvedObject.apiVersion involvedObject.fieldPath
    involvedObject.kind involvedObject.name involvedObject.namespace involvedObject.uid
    involvedObject.resourceVersion regarding.apiVersion regarding.fieldPath regarding.kind
    regarding.name regarding.namespace regarding.resourceVersion regarding.uid spec.clusterIP
    spec.driver spec.host spec.hostNetwork spec.nodeName spec.nodename spec.podName
    spec.restartPolicy spec.schedulerName spec.serviceAccountName spec.signerName spec.type
    spec.unschedulable status.nominatedNodeName status.phase status.podIP status.podIPs
    status.replicas status.succeeded status.successful spec.color spec.size spec.shiny";

/// The indexes make some answers come from a lookup, also where a field has a default.
const CONFIG: &str = "
caches:
- resource: secrets
- resource: pods
  indexes: {node: .spec.nodeName, host: .spec.hostNetwork, ip: .status.podIP}
- resource: v1/events
  indexes: {source: .source.component, reporter: .reportingComponent}
- resource: jobs
  indexes: {succeeded: .status.succeeded}
";

struct Both {
    api: Api,
    sidecar: Sidecar,
}

impl Both {
    /// The number of test objects that both select, or `None` if both refuse.
    async fn agree(
        &self,
        kind: &str,
        namespace: &str,
        labels: &str,
        fields: &str,
    ) -> Option<usize> {
        let escape = |text: &str| text.bytes().map(|b| format!("%{b:02X}")).collect::<String>();
        let path = Api::collection_path(kind, namespace);
        let url =
            format!("{path}?labelSelector={}&fieldSelector={}", escape(labels), escape(fields));
        let request = ListRequest {
            label_selector: labels.into(),
            field_selector: fields.into(),
            keys_only: true,
            ..list(kind, namespace)
        };
        let (theirs, ours) = tokio::join!(
            self.api.try_request("GET", &url, &Value::Null),
            self.sidecar.list(request)
        );
        // The apiserver makes objects of its own, at times of its own.
        let is_ours = |(_, name): &(String, String)| name.contains(kinds::MARK);
        let theirs = match theirs.unwrap() {
            (200, body) => {
                let body: Value = serde_json::from_str(&body).unwrap();
                let items = body["items"].as_array().unwrap().iter();
                Ok(items.map(|o| (meta(o, "namespace"), meta(o, "name"))).filter(is_ours).collect())
            }
            (400, _) => Err(Code::InvalidArgument),
            other => panic!("{kind} {labels:?} {fields:?}: {other:?}"),
        };
        let ours: Result<Vec<_>, _> = ours.map_err(|status| status.code()).map(|objects| {
            objects.into_iter().map(|o| (o.namespace, o.name)).filter(is_ours).collect()
        });
        assert_eq!(ours, theirs, "{kind} in {namespace:?}, labels {labels:?}, fields {fields:?}");
        ours.ok().map(|keys| keys.len())
    }

    /// Tries each field with each of `values`, and returns the terms that select something.
    async fn agree_on_each_field(&self, kind: &str, values: &BTreeSet<String>) -> Vec<String> {
        let all = self.agree(kind, "", "", "").await.unwrap();
        let mut terms = Vec::new();
        for field in FIELDS.split_whitespace() {
            let Some(empty) = self.agree(kind, "", "", &format!("{field}=")).await else {
                continue;
            };
            let mut counts = BTreeSet::from([empty]);
            for value in values {
                let value = value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
                let count = self.agree(kind, "", "", &format!("{field}={value}")).await.unwrap();
                if count > 0 {
                    terms.extend(["=", "==", "!="].map(|is| format!("{field}{is}{value}")));
                }
                counts.insert(count);
            }
            let always_empty =
                matches!(field, "status.podIPs" | "metadata.namespace") && empty == all;
            let tested = counts.iter().any(|count| (1..all).contains(count));
            assert!(tested || always_empty, "no value of {field} tells the {kind} objects apart");
        }
        terms
    }
}

const REQUIREMENTS: &[&str] = &[
    "app",
    "!app",
    "app=web",
    "app==db",
    "app!=web",
    "app=",
    "app!=",
    "app in (web,db)",
    "app in ()",
    "app notin (db,)",
    "app in (,,web)",
    "n>1",
    "n<10",
    "n>007",
    "in in (notin)",
    "example.com/tier=a_b.c",
    " n = 02 ",
];

/// Joins a few of `parts` by commas, then perhaps damages the text in a place or two.
fn selector(rng: &mut StdRng, parts: &[impl AsRef<str>], damage: f64) -> String {
    const NOISE: &[&str] = &[
        "", "", ",", ",,", "=", "!", "(", ")", " ", "\t", "\0", "\\", "/", "-", "<", "A", "é", "in",
    ];
    let count = rng.random_range(0..=2);
    let parts: Vec<_> = (0..count).map(|_| parts.choose(rng).unwrap().as_ref()).collect();
    let mut chars: Vec<_> = parts.join(",").chars().collect();
    while rng.random_bool(damage) {
        let at = rng.random_range(0..=chars.len());
        let end = (at + rng.random_range(0..=1)).min(chars.len());
        chars.splice(at..end, NOISE.choose(rng).unwrap().chars());
    }
    String::from_iter(chars)
}

#[tokio::test]
async fn selectors_get_the_apiservers_own_answers_and_refusals() {
    let plane = ControlPlane::start_with(Etcd::Current, kinds::FLAGS).await;
    let api = plane.api();
    let kinds = kinds::create(&plane, &api).await;
    let sidecar = Sidecar::with_config(&plane.kubeconfig(), CONFIG, &["--on-demand"]).await;
    let both = Both { api, sidecar };
    let rng = &mut StdRng::seed_from_u64(23);

    for (kind, values) in &kinds {
        let terms = both.agree_on_each_field(kind, values).await;
        for _ in 0..25 {
            let (labels, fields) = (selector(rng, REQUIREMENTS, 0.0), selector(rng, &terms, 0.3));
            // A leading dot is this product's own extension.
            if !fields.split(',').any(|term| term.starts_with('.')) {
                both.agree(kind, "", &labels, &fields).await;
            }
        }
    }

    let pods = async |labels: &str, fields: &str| both.agree("v1/Pod", "", labels, fields).await;
    let (a, name) = ("a".repeat(63), format!("metadata.name={}0", kinds::MARK));
    let domain = format!("{a}a.{a}.{a}.{}", &a[..60]);
    for labels in [&a, &format!("{a}a"), &format!("k={a}"), &format!("k={a}a")] {
        pods(labels, "").await;
    }
    for labels in [&format!("{domain}/k"), &format!("{domain}a/k"), "A/k", "a..b/k", "a/b/c"] {
        pods(labels, "").await;
    }
    for labels in ["n>-1", "n<9223372036854775807", "n<9223372036854775808", "n>", "!n=1"] {
        pods(labels, "").await;
    }
    for commas in 0..5 {
        for labels in ["app in (_)", "app in (web_)", "app in (_web)", "app in (web_db_)"] {
            pods(&labels.replace('_', &",".repeat(commas)), "").await;
        }
    }
    for fields in ["=", "!=,==,,", "=a", &format!("{name},{name}1"), &format!(r"{name}\")] {
        pods("", fields).await;
    }

    let mut outcomes = BTreeSet::new();
    for round in 0..400 {
        if round == 200 {
            let request = by_index("pods", "", "label:app", &["web"]);
            assert_ne!(both.sidecar.get_by_index(request).await.unwrap(), []);
        }
        let namespace = ["", kinds::NAMESPACES[0]].choose(rng).unwrap();
        outcomes
            .insert(both.agree("v1/Pod", namespace, &selector(rng, REQUIREMENTS, 0.5), "").await);
    }
    assert!(outcomes.is_superset(&[None, Some(0), Some(1), Some(2), Some(3)].into()));
}

/// The part of the comparison that holds on every supported version of Kubernetes.
#[tokio::test]
async fn label_selectors_and_the_oldest_pod_fields_get_the_apiservers_own_answers() {
    let (plane, Space { api, name: namespace }) = Space::shared().await;
    let pods = [
        (json!({"app": "web", "n": "02"}), "n1", "Never"),
        (json!({"app": "db", "n": "10", "in": "notin"}), "", "Always"),
        (json!({"app": ""}), "n2", "Always"),
    ];
    for (index, (labels, node, restart)) in pods.into_iter().enumerate() {
        let name = format!("{}{index}", kinds::MARK);
        let metadata = json!({"namespace": namespace, "name": name, "labels": labels});
        let containers = json!([{"name": "c", "image": "i"}]);
        let spec = json!({"containers": containers, "nodeName": node, "restartPolicy": restart});
        api.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
            .await;
    }
    let both = Both { api, sidecar: Sidecar::start(&plane.kubeconfig(), &[]).await };
    let terms = [
        "spec.nodeName=",
        "spec.nodeName!=n1",
        "spec.restartPolicy=Always",
        "status.phase==Pending",
        "metadata.uid=refused",
    ];

    let rng = &mut StdRng::seed_from_u64(23);
    let mut outcomes = BTreeSet::new();
    for _ in 0..150 {
        let (labels, fields) = (selector(rng, REQUIREMENTS, 0.3), selector(rng, &terms, 0.0));
        outcomes.insert(both.agree("v1/Pod", &namespace, &labels, &fields).await);
    }
    assert_eq!(outcomes, [None, Some(0), Some(1), Some(2), Some(3)].into());
}

#[tokio::test]
async fn every_call_takes_the_same_selectors() {
    let s = Setup::start("configmaps", "").await;
    for (name, app, size) in [("a", "web", "1"), ("b", "web", "2"), ("c", "db", "1")] {
        s.create(labelled(name, json!({"app": app}), json!({"size": size}))).await;
    }
    let call_all = async |labels: &str, fields: &str| {
        macro_rules! with {
            ($type:ident, $base:expr) => {
                $type { label_selector: labels.into(), field_selector: fields.into(), ..$base }
            };
        }
        let index = s.index("namespace", &[&s.namespace]);
        (
            s.sidecar.get(with!(GetRequest, s.get("b"))).await,
            s.sidecar.list(with!(ListRequest, s.list())).await,
            s.sidecar.get_by_index(with!(GetByIndexRequest, index)).await,
            with!(WatchRequest, s.watch()),
        )
    };

    let (get, list, index, watch) = call_all("app=web", ".data.size=1").await;
    assert_refused(get, Code::NotFound, &["b"]);
    assert_eq!([joined(list), joined(index)], ["a", "a"]);
    assert_eq!(synced(&s.sidecar, watch).await.names(), ["a"]);

    let long = "a,".repeat(8192) + "a";
    for (labels, fields, cause) in [
        ("app in web", "", "`(`"),
        (&long, "", "16384"),
        ("", "data.size=1", "metadata.name"),
        ("", ".data[=1", "FIELD=VALUE"),
        ("", ".data[size]=1", "path"),
    ] {
        let (get, list, index, watch) = call_all(labels, fields).await;
        let watch = s.sidecar.watch(watch).await.map(drop);
        for result in [get.map(drop), list.map(drop), index.map(drop), watch] {
            assert_refused(result, Code::InvalidArgument, &[cause]);
        }
    }
}
