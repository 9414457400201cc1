//! A kind of object that the cluster serves, as discovery describes it.

use std::fmt;

/// A resource at one version.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resource {
    /// Empty for the core group.
    pub group: String,
    pub version: String,
    pub plural: String,
    pub singular: String,
    pub short_names: Vec<String>,
    pub kind: String,
    pub namespaced: bool,
    /// It has both the verbs `list` and `watch`.
    pub watchable: bool,
}

impl Resource {
    /// The resource that a `namespaceSelector` watches.
    pub fn namespaces() -> Self {
        Self {
            version: "v1".into(),
            plural: "namespaces".into(),
            kind: "Namespace".into(),
            watchable: true,
            ..Self::default()
        }
    }

    /// What all versions of a resource have in common.
    pub fn group_and_plural(&self) -> (String, String) {
        (self.group.clone(), self.plural.clone())
    }

    /// Whether the two are the same resource, at any versions.
    pub fn is_version_of(&self, other: &Self) -> bool {
        self.group == other.group && self.plural == other.plural
    }

    /// Whether a cache of one is a cache of the other. Their other names may differ.
    pub fn is_like(&self, other: &Self) -> bool {
        self.is_version_of(other)
            && self.version == other.version
            && self.kind == other.kind
            && self.namespaced == other.namespaced
    }

    pub fn is_secrets(&self) -> bool {
        self.group.is_empty() && self.plural == "secrets"
    }

    pub fn api_version(&self) -> String {
        api_version(&self.group, &self.version)
    }

    /// The URL path of its objects in a namespace, or in all.
    pub fn url(&self, namespace: &str) -> String {
        let scope =
            if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
        format!("{}{scope}/{}", api_root(&self.group, &self.version), self.plural)
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.api_version(), self.plural)
    }
}

fn api_version(group: &str, version: &str) -> String {
    if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") }
}

/// The URL path under which a version of a group is served.
pub fn api_root(group: &str, version: &str) -> String {
    format!("/{}/{}", if group.is_empty() { "api" } else { "apis" }, api_version(group, version))
}
