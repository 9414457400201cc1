//! The two resources that a run writes, and the objects that it makes of them.

use std::hash::{DefaultHasher, Hash, Hasher};

use informerd_proto::v1;
use serde_json::{Value, json};

use crate::{history::Object, parse};

pub(super) const NAMESPACES: [&str; 2] = ["east", "west"];
/// A label that only those namespaces have.
pub(super) const NAMESPACE_LABEL: &str = "soak";
pub(super) const COLORS: [&str; 3] = ["red", "green", "blue"];
/// An object's value is below this. The value also determines the object's node and owner.
pub(super) const VALUES: u64 = 4;
pub(super) const WIDGET_GROUP: &str = "soak.example.com";

/// Nothing else in a cluster writes either resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Subject {
    /// A built-in resource, which an apiserver can be started without.
    PodTemplates,
    /// A custom resource, whose CRD can be replaced.
    Widgets,
}

impl Subject {
    /// An array with an element for each subject has this order.
    pub(super) const ALL: [Self; 2] = [Self::PodTemplates, Self::Widgets];

    pub(super) fn plural(self) -> &'static str {
        match self {
            Self::PodTemplates => "podtemplates",
            Self::Widgets => "widgets",
        }
    }

    pub(super) fn kind(self) -> &'static str {
        match self {
            Self::PodTemplates => "PodTemplate",
            Self::Widgets => "Widget",
        }
    }
}

/// An object of either resource, without its `apiVersion` and `kind`.
pub(super) fn draft(namespace: &str, name: &str, color: &str, value: u64, noise: &str) -> Value {
    let owner = format!("owner-{value}");
    json!({
        "metadata": {
            "namespace": namespace,
            "name": name,
            "labels": {"color": color},
            "annotations": {"value": value.to_string(), "noise": noise},
            "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": owner, "uid": owner}],
        },
        "template": {"spec": {
            "nodeName": format!("node-{value}"),
            "containers": [{"name": "main", "image": "app"}],
        }},
    })
}

pub(super) fn key(body: &Value) -> String {
    format!("{}/{}", text(body, "/metadata/namespace"), text(body, "/metadata/name"))
}

pub(super) fn text<'a>(body: &'a Value, pointer: &str) -> &'a str {
    body.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

pub(super) fn summarize(body: &Value) -> Object {
    // A Widget's apiVersion changes with its CRD, without a write. It is checked at rest instead.
    let is_hashed = |name: &str| name != "apiVersion" || body["kind"] != Subject::Widgets.kind();
    let mut members: Vec<_> = body.as_object().into_iter().flatten().collect();
    members.retain(|(name, _)| is_hashed(name));
    members.sort_by_key(|(name, _)| *name);
    let mut hasher = DefaultHasher::new();
    members.hash(&mut hasher);
    Object {
        key: key(body),
        uid: text(body, "/metadata/uid").into(),
        version: text(body, "/metadata/resourceVersion").parse().unwrap_or_default(),
        color: text(body, "/metadata/labels/color").into(),
        value: text(body, "/metadata/annotations/value").parse().unwrap_or_default(),
        digest: hasher.finish(),
    }
}

/// Converts an object from a sidecar. The identity is taken from the message's fields, not from the
/// body, so that those fields are checked too.
pub(super) fn observed(object: &v1::Object) -> Object {
    Object {
        key: format!("{}/{}", object.namespace, object.name),
        uid: object.uid.clone(),
        version: object.resource_version.parse().unwrap_or_default(),
        ..summarize(&parse(object))
    }
}
