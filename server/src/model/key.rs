//! The name under which an object is stored and queued.

use std::{fmt, sync::Arc};

/// `namespace/name`, or the name alone. Keys sort as the apiserver's lists do.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(Arc<str>);

impl Key {
    /// With an empty name, the key before all those of the namespace.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self(if namespace.is_empty() { name.into() } else { [namespace, name].join("/").into() })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn namespace(&self) -> &str {
        self.0.split_once('/').map_or("", |(namespace, _)| namespace)
    }

    pub fn name(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(_, name)| name)
    }

    /// Whether it is in `namespace`. The empty one holds every key.
    pub fn is_in(&self, namespace: &str) -> bool {
        namespace.is_empty() || self.0.strip_prefix(namespace).is_some_and(|n| n.starts_with('/'))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
