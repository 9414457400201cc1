//! Makes stored objects, which share what they have in common with their neighbours.
//!
//! Objects whose keys are close are alike: the pods of one Deployment, or two versions of one
//! object. So an object is stored as a [delta](super::body) on an anchor next to its key. If that
//! delta is not small, the object becomes an anchor itself. This needs no training and no owner,
//! and works in any order of arrival. Nothing is ever recompressed.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    ops::Bound::{Excluded, Unbounded},
    sync::{Arc, Weak},
};

use informerd_syntax::meta::ParsedMeta;
use parking_lot::Mutex;

use super::{
    Object,
    body::{Anchor, Body, compress},
    labels::Interner,
    users::Move,
};
use crate::model::Key;

/// A delta is small if it has at most this fraction of its text's length. Between real pods, a
/// delta on a pod of the same owner has about 1/30, and on any other about 1/7. With a rule that
/// only asks a delta to halve the object, large pods never give way, and pods take 1.6x the bytes.
const SMALL_FRACTION: usize = 16;
/// A delta of up to this many bytes is small for any text. UIDs, addresses and times take that.
const SMALL_BYTES: usize = 400;
/// An anchor is a delta on a root if that leaves at most this much of its size, in percent.
const ROOT_PERCENT: usize = 70;
/// No text is a delta on one that is over this many times as long, which would be slow to read.
const LONGEST_BASE: usize = 8;

#[derive(Default)]
pub struct Compressor {
    anchors: Mutex<Anchors>,
    labels: Mutex<Interner>,
}

/// The anchors that new objects can be deltas on, each under the key of its own object.
#[derive(Default)]
struct Anchors {
    by_key: BTreeMap<Key, Weak<Anchor>>,
    /// How many were left when the dead ones were last dropped.
    after_pruning: usize,
}

impl Compressor {
    /// Makes an object of `text`, which is the text of `parsed` after the store's transform.
    pub fn compress(&self, key: Key, parsed: &ParsedMeta<'_>, text: &str) -> Arc<Object> {
        let body = self.encode(&key, text);
        self.object(key, parsed, text.len(), body)
    }

    /// Like [`Self::compress`], but the object stays uncompressed until [`Self::finish`].
    pub fn begin(&self, key: Key, parsed: &ParsedMeta<'_>, text: Arc<str>) -> Arc<Object> {
        self.object(key, parsed, text.len(), Body::Plain(text))
    }

    /// Compresses an object from [`Self::begin`]. The result puts the new body in its place.
    pub fn finish(&self, object: Arc<Object>) -> Finished {
        Finished { body: self.encode(&object.key, &object.text()), object }
    }

    /// Forgets the anchors and the label sets that no object uses.
    pub fn prune(&self) {
        self.anchors.lock().prune();
        self.labels.lock().prune();
    }

    fn object(
        &self,
        key: Key,
        parsed: &ParsedMeta<'_>,
        json_len: usize,
        body: Body,
    ) -> Arc<Object> {
        let metadata = &parsed.metadata;
        Arc::new(Object {
            key,
            ids: [&*metadata.uid, &metadata.resource_version].concat().into(),
            uid_len: metadata.uid.len() as u32,
            terminating: metadata.deletion_timestamp.is_some(),
            labels: self.labels.lock().intern(metadata.labels.map_or("", |raw| raw.get())),
            json_len: json_len as u32,
            body: body.into(),
        })
    }

    fn encode(&self, key: &Key, text: &str) -> Body {
        let fits = |base: &&Arc<Anchor>| base.len() <= LONGEST_BASE * text.len();
        let neighbours = self.anchors.lock().neighbours(key);
        let mut on_root = None;
        for anchor in neighbours.iter().filter(fits) {
            let delta = anchor.delta(text);
            if delta.len() <= SMALL_BYTES.max(text.len() / SMALL_FRACTION) {
                return Body::Compressed { anchor: anchor.clone(), delta };
            }
            if on_root.is_none() && Arc::ptr_eq(anchor, anchor.root()) {
                on_root = Some((anchor, delta));
            }
        }
        let on_root = on_root.or_else(|| {
            let root = neighbours.iter().map(Anchor::root).find(fits)?;
            Some((root, root.delta(text)))
        });
        let alone = compress(text, &[]);
        let anchor = match on_root {
            Some((root, delta)) if 100 * delta.len() <= ROOT_PERCENT * alone.len() => {
                Anchor::new(text, delta, Some(root.clone()))
            }
            _ => Anchor::new(text, alone, None),
        };
        self.anchors.lock().insert(key, &anchor);
        Body::Compressed { anchor, delta: Box::default() }
    }
}

/// The compressed body of a stored object, which still has its plain one.
pub struct Finished {
    object: Arc<Object>,
    body: Body,
}

impl Finished {
    /// Swaps the bodies, and keeps the store's count of its `bytes` true.
    pub fn install(self, bytes: &mut usize) {
        let mut body = self.object.body.write();
        *bytes += self.body.record(Move::In);
        *bytes -= body.record(Move::Out);
        *body = self.body;
    }
}

impl Anchors {
    /// The anchors on either side of `key`. The one whose key has more in common with it is first.
    fn neighbours(&self, key: &Key) -> Vec<Arc<Anchor>> {
        let alive = |(other, anchor): (&Key, &Weak<Anchor>)| {
            let pairs = other.as_str().bytes().zip(key.as_str().bytes());
            Some((pairs.take_while(|(a, b)| a == b).count(), anchor.upgrade()?))
        };
        let before = self.by_key.range(..=key).rev().find_map(alive);
        let after = self.by_key.range((Excluded(key), Unbounded)).find_map(alive);
        let mut found: Vec<_> = before.into_iter().chain(after).collect();
        found.sort_by_key(|(in_common, _)| Reverse(*in_common));
        found.into_iter().map(|(_, anchor)| anchor).collect()
    }

    fn insert(&mut self, key: &Key, anchor: &Arc<Anchor>) {
        if self.by_key.len() > self.after_pruning + self.after_pruning / 4 + 16 {
            self.prune();
        }
        self.by_key.insert(key.clone(), Arc::downgrade(anchor));
    }

    fn prune(&mut self) {
        self.by_key.retain(|_, anchor| anchor.strong_count() > 0);
        self.after_pruning = self.by_key.len();
    }
}
