//! A permission: one verb on one resource, which a user may or may not have.

use std::fmt;

use serde::Serialize;

use crate::model::Resource;

/// A permission. It serializes as a SubjectAccessReview's `resourceAttributes`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct ResourceAttributes {
    pub verb: &'static str,
    pub group: String,
    pub version: String,
    pub resource: String,
    /// An empty string means all namespaces.
    pub namespace: String,
    /// An empty string means objects of any name.
    pub name: String,
}

impl ResourceAttributes {
    pub fn new(verb: &'static str, resource: &Resource, namespace: &str, name: &str) -> Self {
        Self {
            verb,
            group: resource.group.clone(),
            version: resource.version.clone(),
            resource: resource.plural.clone(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// A cluster-wide permission on a resource that every cluster serves at `v1`.
    pub fn builtin(verb: &'static str, group: &str, resource: &str) -> Self {
        let resource = Resource {
            group: group.into(),
            version: "v1".into(),
            plural: resource.into(),
            ..Resource::default()
        };
        Self::new(verb, &resource, "", "")
    }

    /// The permission for objects of any name, if this is for one.
    pub fn for_all_names(&self) -> Option<Self> {
        // A namespace counts as being inside itself.
        let is_namespace = self.group.is_empty() && self.resource == "namespaces";
        let namespace = if is_namespace { String::new() } else { self.namespace.clone() };
        (!self.name.is_empty()).then(|| Self { name: String::new(), namespace, ..self.clone() })
    }

    pub fn to_list_anything() -> Self {
        Self { version: "*".into(), ..Self::builtin("list", "*", "*") }
    }

    /// The permissions that leader election needs on a Lease. `create` has no name, because the
    /// apiserver authorizes it before it has read the object.
    pub fn to_lead(namespace: &str, name: &str) -> [Self; 3] {
        [("get", name), ("update", name), ("create", "")].map(|(verb, name)| Self {
            namespace: namespace.into(),
            name: name.into(),
            ..Self::builtin(verb, "coordination.k8s.io", "leases")
        })
    }
}

impl fmt::Display for ResourceAttributes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        if !self.group.is_empty() {
            write!(f, ".{}", self.group)?;
        }
        if !self.name.is_empty() {
            write!(f, " {:?}", self.name)?;
        }
        match self.namespace.as_str() {
            "" => write!(f, " cluster-wide"),
            namespace => write!(f, " in namespace {namespace}"),
        }
    }
}
