//! A stored object: its JSON, compressed, and the few fields that lookups need. Its content
//! never changes, though it may be compressed only some time after it is made.

mod body;
mod head;
mod pack;

use std::{borrow::Cow, fmt, sync::Arc};

use body::Body;
pub use head::{Head, Unreadable};
pub use pack::Packer;
use parking_lot::RwLock;
use tokio::runtime::{Handle, RuntimeFlavor};

use crate::json::Value;

/// `namespace/name`, or the name alone. Keys sort as the apiserver's lists do.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(Arc<str>);

impl Key {
    /// With an empty name, the key before all those of the namespace.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self(if namespace.is_empty() { name.into() } else { [namespace, name].join("/").into() })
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

/// One version of one object.
pub struct Object {
    /// Shared with the object's other versions, the store and the indexes.
    key: Key,
    /// The UID, then the version.
    ids: Box<str>,
    uid_len: u32,
    terminating: bool,
    /// The JSON of the labels, shared by all objects that have the same.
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

    /// Whether it has a deletion timestamp.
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

    /// The bytes that [`Self::label`] may read.
    pub fn labels_len(&self) -> usize {
        self.labels.len()
    }

    /// Decompresses the body.
    pub fn json(&self) -> String {
        sized_work(self.json_len(), || self.body.read().text(self.json_len()))
    }

    pub fn json_len(&self) -> usize {
        self.json_len as usize
    }

    /// Whether it has been compressed, after which its size stays the same.
    pub fn is_packed(&self) -> bool {
        matches!(*self.body.read(), Body::Packed { .. })
    }

    /// About what it takes in memory, with its place in a store.
    pub fn size(&self) -> usize {
        const ALLOCATOR_AND_STORE: usize = 128;
        let owned = self.key.0.len() + self.ids.len() + self.body.read().stored_len();
        size_of::<Self>() + ALLOCATOR_AND_STORE + owned
    }
}

/// Leaves out the body, which must never reach a log.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.key, self.version())
    }
}

/// Runs work whose time follows `bytes` of JSON. If that is long, the thread's other tasks
/// move to another first, so that one large object delays no one else.
pub fn sized_work<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    const LONG: usize = 256 << 10;
    let shared = |runtime: Handle| runtime.runtime_flavor() == RuntimeFlavor::MultiThread;
    if bytes > LONG && Handle::try_current().is_ok_and(shared) {
        tokio::task::block_in_place(work)
    } else {
        work()
    }
}
