//! The few fields of an object that names and tables are made of.

use std::collections::BTreeMap;

use informerd_client::Object;
use serde::Deserialize;

use crate::output;

/// Whatever the object lacks is empty, and so is all of it for an object with no body.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Summary {
    pub api_version: String,
    pub kind: String,
    pub metadata: Metadata,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    creation_timestamp: Option<String>,
    pub labels: Option<BTreeMap<String, Option<String>>>,
    pub owner_references: Option<Vec<Owner>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub uid: String,
}

impl Summary {
    pub fn of(object: &Object) -> Self {
        object.decode().unwrap_or_default()
    }

    /// Empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// `name` as `kubectl -o name` prints it, or as it is if the kind is not known.
    pub fn qualify(&self, name: &str) -> String {
        match (self.kind.to_lowercase().as_str(), self.group()) {
            ("", _) => name.into(),
            (kind, "") => format!("{kind}/{name}"),
            (kind, group) => format!("{kind}.{group}/{name}"),
        }
    }

    pub fn age(&self) -> String {
        let created = self.metadata.creation_timestamp.as_deref();
        created.and_then(output::age).unwrap_or_else(|| "<unknown>".into())
    }
}
