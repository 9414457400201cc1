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
