//! The two resources that a run writes, and the objects that it makes of them.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use informerd_proto::v1;
use rand::{RngExt, rngs::StdRng};
use serde_json::{Value, json};

use crate::{
    history::{Filter, Object},
    parse,
};

pub(super) const NAMESPACES: [&str; 2] = ["east", "west"];
/// A label that only those namespaces have.
pub(super) const NAMESPACE_LABEL: &str = "soak";
pub(super) const COLORS: [&str; 3] = ["red", "green", "blue"];
/// An object's value is below this. The value also determines the object's node and owner.
pub(super) const VALUES: u64 = 4;
pub(super) const WIDGET_GROUP: &str = "soak.example.com";
const RECENT_BODIES: usize = 4096;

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

/// A filter that has a namespace half of the time, and a color half of the time.
pub(super) fn random_selection(rng: &mut StdRng) -> Filter {
    let mut pick = |choices: &[&str]| {
        choices.get(rng.random_range(0..2 * choices.len())).map(|&one| one.to_owned())
    };
    Filter { namespace: pick(&NAMESPACES), color: pick(&COLORS), ..Filter::default() }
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
    let mut hasher = DefaultHasher::new();
    members(body, |name| name != "metadata" && is_hashed(name)).hash(&mut hasher);
    // The Kubernetes API sends an old body at a new version when an object leaves a selector.
    members(&body["metadata"], |name| name != "resourceVersion").hash(&mut hasher);
    Object {
        key: key(body),
        uid: text(body, "/metadata/uid").into(),
        version: text(body, "/metadata/resourceVersion").parse().unwrap_or_default(),
        color: text(body, "/metadata/labels/color").into(),
        value: text(body, "/metadata/annotations/value").parse().unwrap_or_default(),
        digest: hasher.finish(),
    }
}

/// The members of a JSON object whose names are `wanted`, in the order of those.
fn members(object: &Value, wanted: impl Fn(&str) -> bool) -> Vec<(&String, &Value)> {
    let mut members: Vec<_> = object.as_object().into_iter().flatten().collect();
    members.retain(|(name, _)| wanted(name));
    members.sort_by_key(|(name, _)| *name);
    members
}

/// Summarizes an object's body. Many clients get the same one, and parsing it for each would take
/// most of a run's CPU. So a body with the very same bytes as a recent one gets that one's summary.
fn summarize_once(version: u64, object: &v1::Object) -> Object {
    thread_local! {
        static RECENT: RefCell<BTreeMap<u64, (String, Object)>> = RefCell::default();
    }
    RECENT.with_borrow_mut(|recent| {
        if let Some((_, summary)) = recent.get(&version).filter(|(json, _)| object.json == *json) {
            return summary.clone();
        }
        if recent.len() >= RECENT_BODIES {
            recent.clear();
        }
        let summary = summarize(&parse(object));
        recent.insert(version, (object.json.clone(), summary.clone()));
        summary
    })
}

/// Converts an object from a sidecar. The identity is taken from the message's fields, not from the
/// body, so that those fields are checked too.
pub(super) fn observed(object: &v1::Object) -> Object {
    let version = object.resource_version.parse().unwrap_or_default();
    let body = summarize_once(version, object);
    Object {
        key: format!("{}/{}", object.namespace, object.name),
        uid: object.uid.clone(),
        version,
        // A body with another version than its message matches no write.
        digest: if body.version == version { body.digest } else { 0 },
        ..body
    }
}
