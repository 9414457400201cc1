//! The selectable fields of Kubernetes 1.34's built-in resources.
//!
//! The apiserver keeps these in code and publishes them nowhere. A field is here if its kind's
//! field label conversion accepts it, and reads what the kind's registry strategy computes for it.

pub(super) const NAME: &str = "metadata.name";
pub(super) const NAMESPACE: &str = "metadata.namespace";

pub(super) struct Field {
    pub name: &'static str,
    /// Its value is at the first of these that has one.
    pub paths: &'static [&'static str],
    /// Its value otherwise. Go's JSON omits a zero value, and a selector still sees it.
    pub default: &'static str,
}

macro_rules! field {
    ($name:literal) => {
        field!($name, [concat!(".", $name)], "")
    };
    ($name:expr, $paths:expr, $default:literal) => {
        Field { name: $name, paths: &$paths, default: $default }
    };
}

/// Most cluster-scoped resources accept it too, and read it as empty.
const IN_NAMESPACE: Field = field!(NAMESPACE, [], "");

// The chart's rbac.yaml repeats those that have a dot.
const GROUPS: &[&str] = &[
    "",
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "apps",
    "autoscaling",
    "batch",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
    "storagemigration.k8s.io",
];

/// Whether `group` is one of the API groups in which kube-apiserver itself stores objects.
pub fn is_built_in(group: &str) -> bool {
    GROUPS.contains(&group)
}

/// A resource's selectable fields beside `metadata.name`, or `None` if it is not built in.
pub(super) fn fields(group: &str, plural: &str) -> Option<&'static [Field]> {
    Some(match (group, plural) {
        ("", "pods") => &[
            IN_NAMESPACE,
            field!("spec.nodeName"),
            field!("spec.host", [".spec.nodeName"], ""),
            field!("spec.hostNetwork", [".spec.hostNetwork"], "false"),
            field!("spec.restartPolicy"),
            field!("spec.schedulerName"),
            field!("spec.serviceAccountName"),
            field!("status.nominatedNodeName"),
            field!("status.phase"),
            field!("status.podIP"),
            // Accepted, and never given a value.
            field!("status.podIPs", [], ""),
        ],
        ("", "events") => &[
            IN_NAMESPACE,
            field!("involvedObject.apiVersion"),
            field!("involvedObject.fieldPath"),
            field!("involvedObject.kind"),
            field!("involvedObject.name"),
            field!("involvedObject.namespace"),
            field!("involvedObject.resourceVersion"),
            field!("involvedObject.uid"),
            field!("reason"),
            field!("reportingComponent"),
            field!("source", [".source.component", ".reportingComponent"], ""),
            field!("type"),
        ],
        ("events.k8s.io", "events") => &[
            IN_NAMESPACE,
            field!("reason"),
            field!("regarding.apiVersion"),
            field!("regarding.fieldPath"),
            field!("regarding.kind"),
            field!("regarding.name"),
            field!("regarding.namespace"),
            field!("regarding.resourceVersion"),
            field!("regarding.uid"),
            field!("reportingController"),
            field!("type"),
        ],
        ("", "namespaces") => &[field!("status.phase")],
        ("", "nodes") => &[field!("spec.unschedulable", [".spec.unschedulable"], "false")],
        ("", "replicationcontrollers") => {
            &[IN_NAMESPACE, field!("status.replicas", [".status.replicas"], "0")]
        }
        ("", "secrets") => &[IN_NAMESPACE, field!("type")],
        ("", "services") => &[IN_NAMESPACE, field!("spec.clusterIP"), field!("spec.type")],
        ("batch", "jobs") => {
            &[IN_NAMESPACE, field!("status.successful", [".status.succeeded"], "0")]
        }
        ("certificates.k8s.io", "certificatesigningrequests" | "clustertrustbundles") => {
            &[field!("spec.signerName")]
        }
        // Namespaced, and yet `metadata.namespace` is refused.
        ("certificates.k8s.io", "podcertificaterequests") => {
            &[field!("spec.nodeName"), field!("spec.podName"), field!("spec.signerName")]
        }
        ("resource.k8s.io", "resourceslices") => &[field!("spec.driver"), field!("spec.nodeName")],
        // ReplicaSets are among these: their `status.replicas` is computed, but not accepted.
        _ if is_built_in(group) => &[IN_NAMESPACE],
        _ => return None,
    })
}
