//! An object on its way to a reader, and how much of it the reader gets.

use std::{
    ops::Deref,
    sync::{Arc, OnceLock},
};

use informerd_syntax::{path, path::Path};

use crate::store::Object;

/// An object that is decompressed at most once, however many steps read it.
#[derive(Clone)]
pub struct DecodedObject {
    object: Arc<Object>,
    text: OnceLock<Arc<str>>,
}

impl DecodedObject {
    pub fn new(object: Arc<Object>) -> Self {
        Self::with_text(object, None)
    }

    /// `text` is the JSON of the object, if the change log still has it uncompressed.
    pub(super) fn with_text(object: Arc<Object>, text: Option<Arc<str>>) -> Self {
        Self { object, text: text.map_or_else(OnceLock::new, OnceLock::from) }
    }

    pub fn text(&self) -> &str {
        self.text.get_or_init(|| self.object.json().into())
    }
}

impl Deref for DecodedObject {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.object
    }
}

/// The part of each object that a reader asked for.
#[derive(Clone, Debug, Default)]
pub enum Projection {
    #[default]
    Whole,
    Keys,
    Fields(Vec<Path>),
}

impl Projection {
    /// Keeps these paths, and also those that identify an object.
    pub fn fields(mut paths: Vec<Path>) -> Self {
        paths.extend(["apiVersion", "kind"].map(|key| Path::of(&[key])));
        let identity = ["namespace", "name", "uid", "resourceVersion"];
        paths.extend(identity.map(|key| Path::of(&["metadata", key])));
        Self::Fields(paths)
    }

    /// Whether the projection needs more than a metadata-only cache holds.
    pub fn needs_bodies(&self) -> bool {
        match self {
            Self::Whole => true,
            Self::Keys => false,
            Self::Fields(paths) => !paths.iter().all(Path::is_in_metadata),
        }
    }

    /// Roughly the most bytes that `object` can take in a reply.
    pub fn weight(&self, object: &Object) -> usize {
        let identity = 128 + object.key().name().len();
        identity + if matches!(self, Self::Keys) { 0 } else { object.json_len() }
    }

    pub fn json(&self, object: &DecodedObject) -> String {
        match (self, object.text.get()) {
            (Self::Keys, _) => String::new(),
            (Self::Whole, Some(text)) => String::from(&**text),
            (Self::Whole, None) => object.json(),
            (Self::Fields(paths), _) => path::keep(object.text(), paths),
        }
    }
}
