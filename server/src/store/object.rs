//! A stored object: its JSON, compressed, and the few fields that lookups need. Its content
//! never changes, though it may be compressed only some time after it is made.

mod body;
mod compressor;
mod labels;
mod users;

use std::{borrow::Cow, fmt, sync::Arc};

use body::Body;
pub use compressor::Compressor;
use informerd_heap::{allocation, shared_allocation};
use informerd_syntax::json::Value;
use labels::Labels;
use parking_lot::RwLock;
pub use users::Move;

use crate::model::{Key, block_in_place_if_large};

/// One version of one object.
pub struct Object {
    /// Shared with the object's other versions, the store and the indexes.
    key: Key,
    /// The UID and then the resourceVersion, in one allocation.
    ids: Box<str>,
    uid_len: u32,
    terminating: bool,
    labels: Labels,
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
        let value = Value::new(self.labels.json()).get(key)?;
        Some(match value.scalar()? {
            Cow::Borrowed(text) => text,
            // No legal label needs an escape, and no selector can name one that does.
            Cow::Owned(_) => value.text(),
        })
    }

    pub fn labels(&self) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
        Value::new(self.labels.json())
            .members()
            .filter_map(|m| m.key.scalar().zip(m.value.scalar()))
    }

    /// How many bytes [`Self::label`] may have to read.
    pub fn labels_len(&self) -> usize {
        self.labels.json().len()
    }

    /// Decompresses the body.
    pub fn json(&self) -> String {
        block_in_place_if_large(self.json_len(), || self.body.read().text(self.json_len()))
    }

    /// As [`Self::json`], with no copy if the object is not compressed yet.
    pub fn text(&self) -> Arc<str> {
        if let Body::Plain(text) = &*self.body.read() {
            return text.clone();
        }
        self.json().into()
    }

    pub fn json_len(&self) -> usize {
        self.json_len as usize
    }

    /// Whether it has been compressed, after which its size stays the same.
    pub fn is_compressed(&self) -> bool {
        matches!(*self.body.read(), Body::Compressed { .. })
    }

    /// Counts the object as entering or leaving the store, whose write lock must be held. Returns
    /// the memory that moves with it: its own, and that of the parts which it alone uses.
    pub(super) fn record(&self, direction: Move) -> usize {
        let own = shared_allocation(size_of::<Self>()) + allocation(self.ids.len());
        own + self.labels.record(direction) + self.body.read().record(direction)
    }
}

/// Leaves out the body, which must never reach a log.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.key, self.version())
    }
}
