//! How much of each object a reader gets.

use std::sync::Arc;

use informerd_syntax::{path, path::Path};

use super::{DecodedObject, Fingerprint};
use crate::store::Object;

/// The part of each object that a reader asked for.
#[derive(Clone, Debug, Default)]
pub enum Projection {
    #[default]
    Whole,
    Keys,
    Fields(Vec<Path>, Fingerprint),
}

impl Projection {
    /// Keeps these paths, and also those that identify an object.
    pub fn fields(mut paths: Vec<Path>) -> Self {
        paths.extend(["apiVersion", "kind"].map(|key| Path::of(&[key])));
        let identity = ["namespace", "name", "uid", "resourceVersion"];
        paths.extend(identity.map(|key| Path::of(&["metadata", key])));
        let fingerprint = Fingerprint::of(("fields", &paths));
        Self::Fields(paths, fingerprint)
    }

    /// Whether the projection needs more than a metadata-only cache holds.
    pub fn needs_bodies(&self) -> bool {
        match self {
            Self::Whole => true,
            Self::Keys => false,
            Self::Fields(paths, _) => !paths.iter().all(Path::is_in_metadata),
        }
    }

    pub fn fingerprint(&self) -> Fingerprint {
        match self {
            Self::Whole => Fingerprint::of("whole"),
            Self::Keys => Fingerprint::of("keys"),
            Self::Fields(_, fingerprint) => *fingerprint,
        }
    }

    /// How many bytes of JSON the projection reads.
    pub fn cost(&self, object: &Object) -> usize {
        if matches!(self, Self::Keys) { 0 } else { object.json_len() }
    }

    /// Roughly the bytes that `object` takes in a reply.
    pub fn weight(&self, object: &DecodedObject) -> usize {
        let body = match self {
            Self::Fields(paths, fingerprint) => keep(object, paths, *fingerprint).len(),
            Self::Whole | Self::Keys => self.cost(object),
        };
        128 + object.key().name().len() + body
    }

    pub fn json(&self, object: &DecodedObject) -> String {
        match self {
            Self::Keys => String::new(),
            Self::Whole => object.copy_text(),
            Self::Fields(paths, fingerprint) => String::from(&*keep(object, paths, *fingerprint)),
        }
    }
}

fn keep(object: &DecodedObject, paths: &[Path], fingerprint: Fingerprint) -> Arc<str> {
    object.shared(fingerprint, || path::keep(&object.copy_text(), paths).into())
}
