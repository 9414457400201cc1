//! The unit that a check compares.

use crate::flags::Selectors;

/// One list request, which is sent to both the cache and the apiserver.
pub struct Part {
    /// Empty means all namespaces.
    pub namespace: String,
    pub selectors: Selectors,
    pub metadata_only: bool,
}
