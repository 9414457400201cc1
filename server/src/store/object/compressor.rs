//! Makes stored objects, which share what they have in common: label sets and a zstd dictionary.
//!
//! The dictionary is the text of a few of the resource's own objects, end to end. At growing
//! intervals a new dictionary is sampled from recent objects. It replaces the old one if it
//! compresses other recent objects clearly better. So a store that starts empty, or whose objects
//! drift, needs no special case. Nothing is recompressed: an object keeps its dictionary alive.

use std::{
    collections::HashSet,
    mem,
    sync::{Arc, Weak},
};

use informerd_syntax::meta::ParsedMeta;
use parking_lot::Mutex;

use super::{
    Object,
    body::{Body, Decoder, Dictionary},
};
use crate::model::Key;

const DICTIONARY_BYTES: usize = 64 << 10;
/// Bounds the memory of dictionaries that only a few old objects still use.
const MAX_DICTIONARIES: usize = 16;
/// How many objects a window keeps as its sample.
const SAMPLES: usize = 32;
/// The bytes of JSON in the first window. Each later window is four times the one before.
const FIRST_WINDOW: usize = 64 << 10;
/// The size at which windows stop growing.
const MAX_WINDOW: usize = 16 << 20;

#[derive(Default)]
pub struct Compressor(Mutex<Shared>);

#[derive(Default)]
struct Shared {
    dictionary: Arc<Dictionary>,
    /// The dictionaries that objects may still refer to.
    in_use: Vec<Weak<Decoder>>,
    window: Window,
    labels: HashSet<Arc<str>>,
    /// How many label sets were left when the unused ones were last dropped.
    labels_after_pruning: usize,
}

/// The objects compressed since a new dictionary was last tried, with a uniform sample of them.
#[derive(Default)]
struct Window {
    samples: Vec<Arc<Object>>,
    objects: usize,
    bytes: usize,
    previous_bytes: usize,
}

impl Compressor {
    /// Makes an object of `text`, which is the text of `parsed` after the store's transform.
    pub fn compress(&self, key: Key, parsed: &ParsedMeta<'_>, text: &str) -> Arc<Object> {
        let object = self.object(key, parsed, text.len(), self.encode(text));
        self.learn_from(&object);
        object
    }

    /// Like [`Self::compress`], but the object stays uncompressed until [`Self::finish`].
    pub fn begin(&self, key: Key, parsed: &ParsedMeta<'_>, text: Arc<str>) -> Arc<Object> {
        self.object(key, parsed, text.len(), Body::Plain(text))
    }

    pub fn finish(&self, object: &Arc<Object>) {
        let body = self.encode(&object.json());
        *object.body.write() = body;
        self.learn_from(object);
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
            labels: self.0.lock().intern(metadata.labels.map_or("", |raw| raw.get())),
            json_len: json_len as u32,
            body: body.into(),
        })
    }

    fn encode(&self, text: &str) -> Body {
        let dictionary = self.0.lock().dictionary.clone();
        dictionary.compress(text)
    }

    fn learn_from(&self, object: &Arc<Object>) {
        let samples = self.0.lock().window.offer(object);
        if let Some(better) = samples.and_then(|samples| sample_dictionary(&samples)) {
            self.0.lock().adopt(better);
        }
    }
}

impl Shared {
    /// Returns the shared copy of a label set.
    fn intern(&mut self, labels: &str) -> Arc<str> {
        if let Some(known) = self.labels.get(labels) {
            return known.clone();
        }
        if self.labels.len() > 2 * self.labels_after_pruning + 64 {
            self.labels.retain(|labels| Arc::strong_count(labels) > 1);
            self.labels_after_pruning = self.labels.len();
        }
        let labels = Arc::<str>::from(labels);
        self.labels.insert(labels.clone());
        labels
    }

    fn adopt(&mut self, dictionary: Dictionary) {
        self.in_use.retain(|decoder| decoder.strong_count() > 0);
        if self.in_use.len() < MAX_DICTIONARIES {
            self.in_use.extend(dictionary.decoder().map(Arc::downgrade));
            self.dictionary = Arc::new(dictionary);
        }
    }
}

impl Window {
    /// Counts `object`. If that fills the window, returns its samples and starts the next window.
    fn offer(&mut self, object: &Arc<Object>) -> Option<Vec<Arc<Object>>> {
        // Larger objects gain little from a dictionary, and would crowd others out of it.
        if object.json_len() > DICTIONARY_BYTES / 2 {
            return None;
        }
        self.objects += 1;
        self.bytes += object.json_len();
        if self.samples.len() < SAMPLES {
            self.samples.push(object.clone());
        } else if let Some(slot) = self.samples.get_mut(rand::random_range(0..self.objects)) {
            *slot = object.clone();
        }
        if self.bytes < (self.previous_bytes * 4).clamp(FIRST_WINDOW, MAX_WINDOW) {
            return None;
        }
        let next = Self { previous_bytes: self.bytes, ..Self::default() };
        Some(mem::replace(self, next).samples)
    }
}

/// Makes a dictionary of some of the samples, and returns it if it shrinks the others by a tenth.
fn sample_dictionary(samples: &[Arc<Object>]) -> Option<Dictionary> {
    let mut text = String::new();
    let mut others = Vec::new();
    for (at, sample) in samples.iter().enumerate() {
        if at % 2 == 0 && text.len() + sample.json_len() <= DICTIONARY_BYTES {
            text += &sample.json();
        } else {
            others.push(sample);
        }
    }
    let dictionary = Dictionary::new(&text);
    let before: usize = others.iter().map(|o| o.body.read().stored_len()).sum();
    let after: usize = others.iter().map(|o| dictionary.compress(&o.json()).stored_len()).sum();
    (after * 10 < before * 9).then_some(dictionary)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, distr::Alphanumeric, rngs::StdRng};

    use super::*;

    /// Compresses objects that share 4 KB which does not compress by itself.
    fn compress_family(
        compressor: &Compressor,
        seed: u64,
        count: usize,
    ) -> Vec<(String, Arc<Object>)> {
        let letters = StdRng::seed_from_u64(seed).sample_iter(Alphanumeric);
        let common: String = letters.take(4000).map(char::from).collect();
        let compress = |n| {
            let text = format!(r#"{{"metadata":{{"name":"o{n}"}},"data":"{common}"}}"#);
            let parsed = ParsedMeta::parse(&text).unwrap();
            let object = compressor.compress(Key::new("", &parsed.metadata.name), &parsed, &text);
            (text, object)
        };
        (0..count).map(compress).collect()
    }

    #[test]
    fn the_dictionary_follows_a_cache_that_starts_empty_and_drifts() {
        let compressor = Compressor::default();
        let families = [compress_family(&compressor, 1, 50), compress_family(&compressor, 2, 400)];
        for family in &families {
            assert!(family[0].1.body.read().stored_len() > 2000);
            assert!(family[family.len() - 1].1.body.read().stored_len() < 100);
            assert!(family.iter().all(|(text, object)| object.json() == *text));
        }
    }

    #[test]
    fn labels_of_objects_that_are_gone_are_forgotten() {
        let mut shared = Shared::default();
        let kept = shared.intern("kept");
        (0..1000).for_each(|n| drop(shared.intern(&n.to_string())));
        assert!(shared.labels.len() < 100);
        assert!(Arc::ptr_eq(&kept, &shared.intern("kept")));
    }
}
