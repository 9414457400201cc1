//! A stored object: its JSON, compressed, and the few fields that lookups need. Its content
//! never changes, though it may be compressed only some time after it is made.

mod body;
mod compressor;

use std::{borrow::Cow, fmt, sync::Arc};

use body::Body;
pub use compressor::Compressor;
use informerd_syntax::json::Value;
use parking_lot::RwLock;

use crate::model::{Key, block_in_place_if_large};

/// One version of one object.
pub struct Object {
    /// Shared with the object's other versions, the store and the indexes.
    key: Key,
    /// The UID and then the resourceVersion, in one allocation.
    ids: Box<str>,
    uid_len: u32,
    terminating: bool,
    /// The JSON of the labels, shared by all objects that have the same labels.
    labels: Arc<str>,
    json_len: u32,
    body: RwLock<Body>,
}

impl Object {
    pub fn key(&self) -> &Key {
        &self.key
    }

    pub fn uid(&self) -> &str {
        &self.ids[..self.uid_len as usize]
    }

    pub fn version(&self) -> &str {
        &self.ids[self.uid_len as usize..]
    }

    /// Whether the object has a deletion timestamp.
    pub fn is_terminating(&self) -> bool {
        self.terminating
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        let value = Value::new(&self.labels).get(key)?;
        Some(match value.scalar()? {
            Cow::Borrowed(text) => text,
            // No legal label needs an escape, and no selector can name one that does.
            Cow::Owned(_) => value.text(),
        })
    }

    pub fn labels(&self) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
        Value::new(&self.labels).members().filter_map(|m| m.key.scalar().zip(m.value.scalar()))
    }

    /// How many bytes [`Self::label`] may have to read.
    pub fn labels_len(&self) -> usize {
        self.labels.len()
    }

    /// Decompresses the body.
    pub fn json(&self) -> String {
        block_in_place_if_large(self.json_len(), || self.body.read().text(self.json_len()))
    }

    pub fn json_len(&self) -> usize {
        self.json_len as usize
    }

    /// Whether it has been compressed, after which its size stays the same.
    pub fn is_compressed(&self) -> bool {
        matches!(*self.body.read(), Body::Compressed { .. })
    }

    /// Roughly how many bytes the object takes in memory, including its entry in a store.
    pub fn size(&self) -> usize {
        const ALLOCATOR_AND_STORE: usize = 128;
        let owned = self.key.as_str().len() + self.ids.len() + self.body.read().stored_len();
        size_of::<Self>() + ALLOCATOR_AND_STORE + owned
    }
}

/// Leaves out the body, which must never reach a log.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.key, self.version())
    }
}
