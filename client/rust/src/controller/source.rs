//! What feeds a queue, and how other objects name its primaries.

use informerd_proto::v1::{self, mapping::To};

use crate::query::strings;

/// Objects whose changes feed a queue. The methods mean what they do on a watch.
#[derive(Clone, Debug)]
#[must_use]
pub struct Source(pub(super) v1::Source);

impl Source {
    /// Every object of `resource`.
    pub fn new(resource: impl Into<String>) -> Self {
        Self(v1::Source { resource: resource.into(), ..Default::default() })
    }

    /// Only this namespace.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.0.namespace = namespace.into();
        self
    }

    /// Only objects whose labels match. [`selector_text`](crate::selector_text) converts a
    /// `LabelSelector` object.
    pub fn label_selector(mut self, selector: impl Into<String>) -> Self {
        self.0.label_selector = selector.into();
        self
    }

    /// Only objects whose fields match.
    pub fn field_selector(mut self, selector: impl Into<String>) -> Self {
        self.0.field_selector = selector.into();
        self
    }

    /// Only objects for which this CEL expression on `object` is true.
    pub fn filter(mut self, expression: impl Into<String>) -> Self {
        self.0.filter = expression.into();
        self
    }

    /// Ignore a modification unless one of these paths differs, such as `metadata.generation`.
    pub fn changed(mut self, paths: impl IntoIterator<Item: Into<String>>) -> Self {
        self.0.changed = strings(paths);
        self
    }

    /// Ignore a modification for which this CEL expression on `object` and `oldObject` is false.
    pub fn changed_when(mut self, expression: impl Into<String>) -> Self {
        self.0.changed_when = expression.into();
        self
    }

    /// Take what the cache holds, instead of failing, where the source is wider.
    pub fn cached_scope(mut self, enabled: bool) -> Self {
        self.0.cached_scope = enabled;
        self
    }

    /// If the cluster does not serve the resource, run without it, and follow it once it comes.
    pub fn optional(mut self, enabled: bool) -> Self {
        self.0.optional = enabled;
        self
    }
}

/// How a changed object leads to the keys of primaries.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Mapping {
    /// The changed object names its primaries.
    ByPath {
        /// A path in the changed object. Each value is a primary's name.
        name: String,
        /// A path to the primary's namespace; else the changed object's own.
        namespace: Option<String>,
    },
    /// Primaries refer to the changed object.
    ByIndex {
        /// An index on the primary. [`path_index`](crate::path_index) makes one of several paths.
        index: String,
        /// A path in the changed object to the values to look up; else its name.
        value: Option<String>,
        /// Look beyond the changed object's namespace.
        all_namespaces: bool,
    },
    /// Every change enqueues one key, which need not name an object.
    Key {
        /// Empty for a cluster-scoped primary.
        namespace: String,
        /// The key's name.
        name: String,
    },
    /// Primaries select the changed object by its labels, as a Service does a pod.
    BySelectorInPrimary {
        /// A path in the primary to a map of labels, a `LabelSelector` or a selector's text.
        path: String,
        /// Look beyond the changed object's namespace.
        all_namespaces: bool,
    },
    /// The changed object selects primaries by their labels.
    BySelectorInSource {
        /// A path in the changed object to a map of labels, a `LabelSelector` or a selector's text.
        path: String,
        /// Look beyond the changed object's namespace.
        all_namespaces: bool,
    },
}

impl Mapping {
    /// The primaries, in the changed object's namespace, whose names are at this path in it.
    pub fn by_path(name: impl Into<String>) -> Self {
        Self::ByPath { name: name.into(), namespace: None }
    }

    /// The primaries, in the changed object's namespace, that have its name in this index.
    pub fn by_index(index: impl Into<String>) -> Self {
        Self::ByIndex { index: index.into(), value: None, all_namespaces: false }
    }

    /// The primaries, in the changed object's namespace, whose selector at this path selects it.
    pub fn by_selector_in_primary(path: impl Into<String>) -> Self {
        Self::BySelectorInPrimary { path: path.into(), all_namespaces: false }
    }

    /// The primaries, in the changed object's namespace, that its selector at this path selects.
    pub fn by_selector_in_source(path: impl Into<String>) -> Self {
        Self::BySelectorInSource { path: path.into(), all_namespaces: false }
    }

    pub(super) fn with_source(self, source: Source) -> v1::Mapping {
        let mut mapping = v1::Mapping { source: Some(source.0), ..Default::default() };
        match self {
            Self::BySelectorInPrimary { path: in_primary, all_namespaces } => {
                let by = v1::BySelector { in_primary, all_namespaces, ..Default::default() };
                mapping.by_selector = Some(by);
            }
            Self::BySelectorInSource { path: in_source, all_namespaces } => {
                let by = v1::BySelector { in_source, all_namespaces, ..Default::default() };
                mapping.by_selector = Some(by);
            }
            other => mapping.to = Some(other.into()),
        }
        mapping
    }
}

/// The contract keeps a mapping by selector outside `To`. Here one becomes an empty path, which
/// informerd refuses.
impl From<Mapping> for To {
    fn from(mapping: Mapping) -> Self {
        match mapping {
            Mapping::ByPath { name, namespace } => {
                Self::ByPath(v1::ByPath { name, namespace: namespace.unwrap_or_default() })
            }
            Mapping::ByIndex { index, value, all_namespaces } => {
                let value = value.unwrap_or_default();
                Self::ByIndex(v1::ByIndex { index, value, all_namespaces })
            }
            Mapping::Key { namespace, name } => Self::Key(v1::Key { namespace, name }),
            Mapping::BySelectorInPrimary { .. } | Mapping::BySelectorInSource { .. } => {
                Self::ByPath(v1::ByPath::default())
            }
        }
    }
}
