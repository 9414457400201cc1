//! The objects that one list or watch asks for.

use std::{borrow::Cow, ops::Range, sync::Arc};

use anyhow::bail;
use informerd_syntax::{
    manifest::json::{Members, quote},
    selector::{FieldFilter, FieldSelector, LabelSelector},
};

use super::Query;
use crate::upstream::files::catalog::Collection;

pub struct Selection {
    collection: Arc<Collection>,
    version: String,
    /// Empty for all.
    namespace: String,
    labels: LabelSelector,
    fields: FieldFilter,
}

impl Selection {
    /// It fails for a selector that an apiserver would refuse.
    pub fn new(
        collection: Arc<Collection>,
        version: &str,
        namespace: &str,
        query: &Query,
    ) -> anyhow::Result<Self> {
        let definition = &collection.definition;
        let parameter = |key| query.get(key).map_or("", String::as_str);
        let labels = LabelSelector::parse(parameter("labelSelector"))?;
        let fields = FieldSelector::parse(parameter("fieldSelector"))?;
        let fields =
            fields.bind(&definition.group, &definition.names.plural, definition.namespaced)?;
        // Without a CRD there is no telling which fields a cluster would refuse.
        let can_select = |field| {
            definition.is_guessed
                || definition.version(version).is_some_and(|it| it.can_select(field))
        };
        if let Some(field) = fields.unverified().find(|field| !can_select(*field)) {
            bail!("the field {field} is not among the CRD's `selectableFields`");
        }
        Ok(Self {
            collection,
            version: version.into(),
            namespace: namespace.into(),
            labels,
            fields,
        })
    }

    pub fn resource_version(&self) -> &str {
        self.collection.resource_version.as_str()
    }

    /// Where the namespace's objects are in the collection.
    pub fn positions(&self) -> Range<usize> {
        let objects = &self.collection.objects;
        if self.namespace.is_empty() {
            return 0..objects.len();
        }
        let start = objects.partition_point(|object| object.namespace < self.namespace);
        start..objects.partition_point(|object| object.namespace <= self.namespace)
    }

    /// The JSON of the object at `position`, if the selectors match it.
    pub fn get(&self, position: usize) -> Option<Cow<'_, str>> {
        let Collection { definition, objects, .. } = &*self.collection;
        let object = &objects[position];
        if !self.fields.matches(&object.namespace, &object.name, || &*object.json)
            || !self.matches_labels(&object.json)
        {
            return None;
        }
        if object.version == self.version || !definition.has_one_schema {
            return Some(Cow::Borrowed(&object.json));
        }
        let mut converted = Members::of(&object.json);
        converted.set("apiVersion", quote(&definition.api_version(&self.version)));
        Some(converted.to_json().into())
    }

    fn matches_labels(&self, json: &str) -> bool {
        if self.labels.is_empty() {
            return true;
        }
        let object = Members::of(json);
        let metadata = object.child("metadata");
        let labels = metadata.child("labels");
        // A value that a selector can name has no escapes.
        self.labels.matches(|key| Some(labels.get(key)?.trim_matches('"')))
    }
}
