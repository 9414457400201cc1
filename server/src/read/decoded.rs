//! An object on its way to readers, who share the work on it.
//!
//! The watchers of a change come to it at about the same time. The first decompresses it, tests it
//! and encodes it, and those with the same filter or format reuse the results. A large object is
//! shared for as long as any reader has it, so that it is in memory once however many stall on it.

use std::{
    any::Any,
    collections::VecDeque,
    hash::{BuildHasher, Hash, RandomState},
    ops::Deref,
    sync::{Arc, LazyLock, OnceLock, Weak},
};

use parking_lot::Mutex;

use crate::{model::block_in_place_if_large, store::Object};

/// An object with more JSON than this is large.
const LARGE_BYTES: usize = 48 << 10;
/// How many versions from the latest changes are kept for other watchers. A change has two.
const RECENT_VERSIONS: usize = 32;
/// How many results an object keeps. A reader with yet another filter or format works alone.
const MAX_RESULTS: usize = 16;

static SHARED: Mutex<Shared> = Mutex::new(Shared { recent: VecDeque::new(), large: Vec::new() });

struct Shared {
    /// Newest first.
    recent: VecDeque<Arc<Decoded>>,
    large: Vec<(Weak<Object>, Weak<Decoded>)>,
}

/// An object that is decompressed at most once, however many steps read it.
#[derive(Clone)]
pub struct DecodedObject(Arc<Decoded>);

struct Decoded {
    object: Arc<Object>,
    text: OnceLock<Arc<str>>,
    /// Each is a `OnceLock` of the result's type.
    results: Mutex<Vec<(Fingerprint, Arc<dyn Any + Send + Sync>)>>,
}

/// Identifies a computation on an object. The hash has a random key, so no client can aim at
/// another's fingerprint.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Fingerprint(u64);

impl Fingerprint {
    pub fn of(value: impl Hash) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(HASHER.hash_one(value))
    }
}

impl Decoded {
    fn new(object: Arc<Object>) -> Arc<Self> {
        Arc::new(Self { object, text: OnceLock::new(), results: Mutex::default() })
    }
}

impl DecodedObject {
    pub fn new(object: Arc<Object>) -> Self {
        if object.json_len() <= LARGE_BYTES {
            return Self(Decoded::new(object));
        }
        let large = &mut SHARED.lock().large;
        let is_it = |(known, _): &&(Weak<Object>, _)| known.as_ptr() == Arc::as_ptr(&object);
        if let Some(known) = large.iter().filter(is_it).find_map(|(_, known)| known.upgrade()) {
            return Self(known);
        }
        large.retain(|(_, decoded)| decoded.strong_count() > 0);
        let decoded = Decoded::new(object);
        large.push((Arc::downgrade(&decoded.object), Arc::downgrade(&decoded)));
        Self(decoded)
    }

    /// A version from the change log, which other watchers are likely to want too.
    pub(super) fn of_change(object: Arc<Object>) -> Self {
        if object.json_len() > LARGE_BYTES {
            return Self::new(object);
        }
        let recent = &mut SHARED.lock().recent;
        if let Some(known) = recent.iter().find(|known| Arc::ptr_eq(&known.object, &object)) {
            return Self(known.clone());
        }
        recent.truncate(RECENT_VERSIONS - 1);
        recent.push_front(Decoded::new(object));
        Self(recent[0].clone())
    }

    /// The stored object, without anything that was decoded from it.
    pub fn stored(&self) -> Arc<Object> {
        self.0.object.clone()
    }

    pub fn text(&self) -> &str {
        self.0.text.get_or_init(|| self.0.object.text())
    }

    /// A copy of the text. It leaves none behind.
    pub(super) fn copy_text(&self) -> String {
        self.0.text.get().map_or_else(|| self.json(), |text| String::from(&**text))
    }

    /// The result of `compute`, unless a reader has already made the one with this fingerprint.
    pub fn shared<T: Clone + Send + Sync + 'static>(
        &self,
        fingerprint: Fingerprint,
        compute: impl FnOnce() -> T,
    ) -> T {
        let mut results = self.0.results.lock();
        let mut known = results.iter().filter(|(own, _)| *own == fingerprint);
        let known = known.find_map(|(_, cell)| cell.clone().downcast().ok());
        let cell: Arc<OnceLock<T>> = known.unwrap_or_else(|| {
            let cell = Arc::new(OnceLock::new());
            if results.len() < MAX_RESULTS {
                results.push((fingerprint, cell.clone()));
            }
            cell
        });
        drop(results);
        match cell.get() {
            Some(result) => result.clone(),
            None => block_in_place_if_large(self.json_len(), || cell.get_or_init(compute).clone()),
        }
    }
}

impl Deref for DecodedObject {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.0.object
    }
}
