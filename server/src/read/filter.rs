//! Which objects a request is about.

use std::sync::Arc;

use informerd_syntax::{
    path::Path,
    selector::{FieldFilter, LabelSelector},
};

use super::DecodedObject;
use crate::{
    model::{IndexBy, Key, block_in_place_if_large},
    store::{Contents, Object},
};

#[derive(Debug, Default)]
pub struct Filter {
    /// An empty string means all namespaces.
    pub namespace: String,
    pub labels: LabelSelector,
    pub fields: FieldFilter,
}

impl Filter {
    /// The object is decompressed only if its namespace and labels match, and the field selector
    /// needs more than its name.
    pub fn matches(&self, object: &DecodedObject) -> bool {
        let key = object.key();
        key.is_in(&self.namespace)
            && block_in_place_if_large(self.cost(object), || {
                self.labels.matches(|label| object.label(label))
                    && (self.fields.is_empty()
                        || self.fields.matches(key.namespace(), key.name(), || object.text()))
            })
    }

    /// About how many bytes [`Self::matches`] reads.
    pub(super) fn cost(&self, object: &Object) -> usize {
        // Even an object with no labels takes some time.
        const OVERHEAD: usize = 64;
        (1 + self.labels.terms()) * (OVERHEAD + object.labels_len())
            + self.fields.paths().count() * object.json_len()
    }

    /// Returns the objects that match, and perhaps others. It uses an index where one fits. With no
    /// selectors it stops at `limit` and one more, which shows that the limit left some out.
    pub(super) fn candidates(&self, contents: &Contents, limit: Option<usize>) -> Vec<Arc<Object>> {
        let namespace = match &*self.namespace {
            "" => self.fields.namespace().unwrap_or(""),
            namespace => namespace,
        };
        if let Some(name) = self.fields.name().filter(|_| !namespace.is_empty()) {
            return contents.get(&Key::new(namespace, name)).into_iter().cloned().collect();
        }
        let by_field = |(path, value): (&Path, &str)| {
            contents.lookup(&IndexBy::path(path.clone()), &[value], namespace)
        };
        let by_label = |(key, values): (&str, &[String])| {
            contents.lookup(&IndexBy::Label(key.to_owned()), values, namespace)
        };
        let indexed = (self.fields.equalities().find_map(by_field))
            .or_else(|| self.labels.equalities().find_map(by_label));
        indexed.unwrap_or_else(|| {
            let limit = limit.filter(|_| self.labels.is_empty() && self.fields.is_empty());
            let count = limit.map_or(usize::MAX, |limit| limit.saturating_add(1));
            contents.objects(namespace).take(count).cloned().collect()
        })
    }
}

/// Whether two versions differ at any of `paths`. With no paths, any two versions differ.
pub fn differs(paths: &[Path], old: &DecodedObject, new: &DecodedObject) -> bool {
    paths.is_empty()
        || block_in_place_if_large(new.json_len() * paths.len(), || {
            paths.iter().any(|path| {
                let old = path.select(old.text());
                let new = path.select(new.text());
                !old.iter().map(|value| value.text()).eq(new.iter().map(|value| value.text()))
            })
        })
}
