//! One thing that a user may or may not do.

use std::fmt;

use serde::Serialize;

use crate::model::Resource;

/// It serializes as a SubjectAccessReview's `resourceAttributes`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct ResourceAttributes {
    pub verb: &'static str,
    pub group: String,
    pub version: String,
    pub resource: String,
    /// Empty means in all namespaces.
    pub namespace: String,
    /// Empty means whatever the name.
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

    /// On a resource that every cluster has at `v1`, in all namespaces.
    pub fn builtin(verb: &'static str, group: &str, resource: &str) -> Self {
        let (group, plural) = (group.into(), resource.into());
        Self::new(
            verb,
            &Resource { group, version: "v1".into(), plural, ..Resource::default() },
            "",
            "",
        )
    }

    pub fn to_list_anything() -> Self {
        Self { version: "*".into(), ..Self::builtin("list", "*", "*") }
    }

    /// What leader election does with a Lease. The apiserver authorises a `create` before it
    /// knows the name.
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
