//! The columns of the common built-in kinds. A header that kubectl has too means the same here.

use serde_json::Value;

use super::{condition, items, number, pod, text};
use crate::output;

/// A header, and the function that gives an object's cell.
pub type Column = (&'static str, fn(&Value) -> String);

const CONTAINERS: Column = ("CONTAINERS", |it| containers(&it["spec"], "name"));
const IMAGES: Column = ("IMAGES", |it| containers(&it["spec"], "image"));
const READY_OF_DESIRED: Column = ("READY", |it| {
    format!("{}/{}", number(&it["status"]["readyReplicas"]), number(&it["spec"]["replicas"]))
});
const PHASE: Column = ("STATUS", |it| text(&it["status"]["phase"]));
const STORAGE_CLASS: Column = ("STORAGECLASS", |it| text(&it["spec"]["storageClassName"]));

pub fn columns(group: &str, kind: &str) -> &'static [Column] {
    match (group, kind) {
        ("", "Pod") => &[
            ("READY", pod::ready),
            ("STATUS", pod::status),
            ("RESTARTS", pod::restarts),
            ("IP", |it| text(&it["status"]["podIP"])),
            ("NODE", |it| text(&it["spec"]["nodeName"])),
        ],
        ("", "Service") => &[
            ("TYPE", |it| text(&it["spec"]["type"])),
            ("CLUSTER-IP", |it| text(&it["spec"]["clusterIP"])),
            ("EXTERNAL-IP", external_addresses),
            ("PORT(S)", |it| join(items(&it["spec"]["ports"]).iter().map(port))),
            ("SELECTOR", |it| pairs(&it["spec"]["selector"])),
        ],
        ("", "Node") => &[
            ("STATUS", node_status),
            ("ROLES", node_roles),
            ("INTERNAL-IP", internal_address),
            ("KUBELET-VERSION", |it| text(&it["status"]["nodeInfo"]["kubeletVersion"])),
        ],
        ("", "Event") => &[
            ("LAST-SEEN", |it| last_seen(it, "lastTimestamp")),
            ("TYPE", |it| text(&it["type"])),
            ("REASON", |it| text(&it["reason"])),
            ("OBJECT", |it| reference(&it["involvedObject"])),
            ("MESSAGE", |it| text(&it["message"]).trim().into()),
        ],
        ("events.k8s.io", "Event") => &[
            ("LAST-SEEN", |it| last_seen(it, "deprecatedLastTimestamp")),
            ("TYPE", |it| text(&it["type"])),
            ("REASON", |it| text(&it["reason"])),
            ("OBJECT", |it| reference(&it["regarding"])),
            ("MESSAGE", |it| text(&it["note"]).trim().into()),
        ],
        ("", "Namespace") => &[PHASE],
        ("", "ConfigMap") => &[("DATA", entries)],
        ("", "Secret") => &[("TYPE", |it| text(&it["type"])), ("DATA", entries)],
        ("", "PersistentVolumeClaim") => &[
            PHASE,
            ("VOLUME", |it| text(&it["spec"]["volumeName"])),
            ("CAPACITY", |it| text(&it["status"]["capacity"]["storage"])),
            STORAGE_CLASS,
        ],
        ("", "PersistentVolume") => &[
            ("CAPACITY", |it| text(&it["spec"]["capacity"]["storage"])),
            PHASE,
            ("CLAIM", |it| {
                let claim = &it["spec"]["claimRef"];
                output::key(&text(&claim["namespace"]), &text(&claim["name"]))
            }),
            STORAGE_CLASS,
        ],
        ("apps", "Deployment") => &[
            READY_OF_DESIRED,
            ("UP-TO-DATE", |it| count(it, "updatedReplicas")),
            ("AVAILABLE", |it| count(it, "availableReplicas")),
            CONTAINERS,
            IMAGES,
        ],
        ("apps", "StatefulSet") => &[READY_OF_DESIRED, CONTAINERS, IMAGES],
        ("apps", "ReplicaSet") | ("", "ReplicationController") => &[
            ("DESIRED", |it| text(&it["spec"]["replicas"])),
            ("CURRENT", |it| count(it, "replicas")),
            ("READY", |it| count(it, "readyReplicas")),
            CONTAINERS,
            IMAGES,
        ],
        ("apps", "DaemonSet") => &[
            ("DESIRED", |it| count(it, "desiredNumberScheduled")),
            ("CURRENT", |it| count(it, "currentNumberScheduled")),
            ("READY", |it| count(it, "numberReady")),
            ("UP-TO-DATE", |it| count(it, "updatedNumberScheduled")),
            ("AVAILABLE", |it| count(it, "numberAvailable")),
            CONTAINERS,
            IMAGES,
        ],
        ("batch", "Job") => {
            &[("STATUS", job_status), ("COMPLETIONS", completions), CONTAINERS, IMAGES]
        }
        ("batch", "CronJob") => &[
            ("SCHEDULE", |it| text(&it["spec"]["schedule"])),
            ("SUSPEND", |it| if it["spec"]["suspend"] == true { "True" } else { "False" }.into()),
            ("ACTIVE", |it| items(&it["status"]["active"]).len().to_string()),
            ("LAST-SCHEDULE", |it| age(&it["status"]["lastScheduleTime"]).unwrap_or_default()),
            ("IMAGES", |it| containers(&it["spec"]["jobTemplate"]["spec"], "image")),
        ],
        ("networking.k8s.io", "Ingress") => &[
            ("CLASS", |it| text(&it["spec"]["ingressClassName"])),
            ("HOSTS", |it| {
                let hosts =
                    join(items(&it["spec"]["rules"]).iter().map(|rule| text(&rule["host"])));
                if hosts.is_empty() { "*".into() } else { hosts }
            }),
            ("ADDRESS", |it| join(balancer_addresses(it))),
        ],
        _ => &[],
    }
}

/// The words that are not empty, with commas between them.
fn join(words: impl IntoIterator<Item = String>) -> String {
    words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(",")
}

fn count(object: &Value, field_of_status: &str) -> String {
    number(&object["status"][field_of_status]).to_string()
}

fn age(time: &Value) -> Option<String> {
    output::age(time.as_str()?)
}

/// A field of each container in the pod template of `spec`.
fn containers(spec: &Value, field: &str) -> String {
    join(items(&spec["template"]["spec"]["containers"]).iter().map(|it| text(&it[field])))
}

fn pairs(map: &Value) -> String {
    join(map.as_object().into_iter().flatten().map(|(key, value)| format!("{key}={}", text(value))))
}

fn entries(object: &Value) -> String {
    let maps = ["data", "binaryData"].into_iter().filter_map(|field| object[field].as_object());
    maps.map(|map| map.len()).sum::<usize>().to_string()
}

fn port(port: &Value) -> String {
    let on_nodes = port["nodePort"].as_i64().map(|it| format!(":{it}")).unwrap_or_default();
    format!("{}{on_nodes}/{}", text(&port["port"]), text(&port["protocol"]))
}

fn balancer_addresses(object: &Value) -> impl Iterator<Item = String> {
    let points = items(&object["status"]["loadBalancer"]["ingress"]).iter();
    points.map(|point| text(point.get("ip").unwrap_or(&point["hostname"])))
}

fn external_addresses(service: &Value) -> String {
    let spec = &service["spec"];
    let addresses =
        join(balancer_addresses(service).chain(items(&spec["externalIPs"]).iter().map(text)));
    match spec["type"].as_str() {
        Some("ExternalName") => text(&spec["externalName"]),
        Some("LoadBalancer") if addresses.is_empty() => "<pending>".into(),
        _ => addresses,
    }
}

fn node_status(node: &Value) -> String {
    let readiness = match condition(node, "Ready").as_str() {
        "" => "Unknown",
        "True" => "Ready",
        _ => "NotReady",
    };
    let cordon = if node["spec"]["unschedulable"] == true { ",SchedulingDisabled" } else { "" };
    format!("{readiness}{cordon}")
}

fn node_roles(node: &Value) -> String {
    let labels = node["metadata"]["labels"].as_object().into_iter().flatten();
    join(labels.filter_map(|(key, value)| match key.as_str() {
        "kubernetes.io/role" => Some(text(value)),
        key => key.strip_prefix("node-role.kubernetes.io/").map(String::from),
    }))
}

fn internal_address(node: &Value) -> String {
    let found = items(&node["status"]["addresses"]).iter().find(|it| it["type"] == "InternalIP");
    found.map(|it| text(&it["address"])).unwrap_or_default()
}

/// The two Event APIs have different names for the `older` of the times.
fn last_seen(event: &Value, older: &str) -> String {
    let times = [&event["series"]["lastObservedTime"], &event[older], &event["eventTime"]];
    times.into_iter().find_map(age).unwrap_or_default()
}

fn reference(to: &Value) -> String {
    output::key(&text(&to["kind"]).to_lowercase(), &text(&to["name"]))
}

fn job_status(job: &Value) -> String {
    let holds = |r#type: &&str| condition(job, r#type) == "True";
    let is_deleted = !job["metadata"]["deletionTimestamp"].is_null();
    let status = (["Complete", "Failed"].into_iter().find(holds))
        .or(is_deleted.then_some("Terminating"))
        .or(["Suspended", "FailureTarget", "SuccessCriteriaMet"].into_iter().find(holds));
    status.unwrap_or("Running").into()
}

fn completions(job: &Value) -> String {
    let succeeded = count(job, "succeeded");
    match (job["spec"]["completions"].as_i64(), number(&job["spec"]["parallelism"])) {
        (Some(wanted), _) => format!("{succeeded}/{wanted}"),
        (None, workers @ 2..) => format!("{succeeded}/1 of {workers}"),
        (None, _) => format!("{succeeded}/1"),
    }
}
