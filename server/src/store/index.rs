//! Secondary indexes. Each is an ordered set of pairs: an indexed value, and an object's key.
//!
//! The writers maintain an index from the moment it is added. Meanwhile a builder adds the
//! objects that were already there, skipping any that a writer has since replaced.

use std::{cell::OnceCell, collections::BTreeSet, sync::Arc, time::Duration};

use informerd_syntax::selector::LabelSelector;
use parking_lot::RwLockWriteGuard;
use tokio::sync::SetOnce;

use super::{Change, Contents, Counter, Store};
use crate::{
    model::{Handle, IndexBy, Key, Tracked},
    store::Object,
};

/// Longer values are not indexed, and may not be looked up.
pub const MAX_VALUE_BYTES: usize = 4096;

/// An index is not retired while anyone has a [`Handle`] on it.
pub struct Index {
    pub by: IndexBy,
    built: SetOnce<()>,
    /// Counts the objects with a value that is too long to index, or is not a scalar.
    failures: Counter,
}

pub struct IndexStats {
    pub by: IndexBy,
    pub entries: usize,
    pub failures: u64,
}

/// The pairs that some changes remove from one index, or insert into it. However many the edits
/// are, they take two allocations, so freeing those of a large list does not fragment the heap.
#[derive(Default)]
struct Edits {
    /// Every value, end to end.
    text: String,
    /// The edits in order, each with the length of its value in `text`.
    steps: Vec<(Step, Key, usize)>,
    multi_valued: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Remove,
    Insert,
}

impl Edits {
    fn push(&mut self, step: Step, key: &Key, values: &[Box<str>]) {
        self.multi_valued |= values.len() > 1;
        self.text.extend(values.iter().map(|value| &**value));
        self.steps.extend(values.iter().map(|value| (step, key.clone(), value.len())));
    }
}

/// The pairs that the new objects of a list add to each index. They are noted as the objects
/// arrive, while their text is uncompressed.
#[derive(Default)]
pub(super) struct Insertions(Vec<(Arc<Tracked<Index>>, Edits)>);

impl Insertions {
    pub fn new(contents: &Contents) -> Self {
        Self(contents.indexes.iter().map(|table| (table.index.clone(), Edits::default())).collect())
    }

    pub fn note(&mut self, object: &Object, text: &str) {
        for (index, edits) in &mut self.0 {
            edits.push(Step::Insert, object.key(), &index.values(object, || text, true));
        }
    }

    fn of(&self, index: &Arc<Tracked<Index>>) -> Option<&Edits> {
        self.0.iter().find(|(noted, _)| Arc::ptr_eq(noted, index)).map(|(_, edits)| edits)
    }
}

/// The pairs of one index. They are under the store's lock, unlike the [`Index`].
pub(super) struct Table {
    index: Arc<Tracked<Index>>,
    pairs: BTreeSet<(Arc<str>, Key)>,
    /// Some object has had several values.
    multi_valued: bool,
}

impl Index {
    pub async fn built(&self) {
        self.built.wait().await;
    }

    /// The values under which `object` is indexed. An array gives each of its items. A value that
    /// can't be indexed counts as a failure only if the object `is_new` to the index.
    fn values<'a>(
        &self,
        object: &Object,
        json: impl FnOnce() -> &'a str,
        is_new: bool,
    ) -> Vec<Box<str>> {
        let mut failed = false;
        let values = match &self.by {
            IndexBy::Label(key) => object.label(key).map(Box::from).into_iter().collect(),
            IndexBy::Uid => vec![object.uid().into()],
            IndexBy::Selector(path) => {
                let selectors =
                    path.select(json()).into_iter().filter_map(LabelSelector::from_json);
                selectors.flat_map(|selector| selector_values(&selector)).collect()
            }
            IndexBy::Paths(paths) => {
                let json = json();
                (paths.iter().flat_map(|path| path.select(json)))
                    .flat_map(|value| value.items().chain((!value.is_array()).then_some(value)))
                    .filter(|value| !value.is_null())
                    .filter_map(|value| {
                        let text = value.scalar().filter(|text| text.len() <= MAX_VALUE_BYTES);
                        failed |= text.is_none();
                        text.map(Box::from)
                    })
                    .collect()
            }
        };
        if failed && is_new {
            self.failures.inc();
        }
        values
    }
}

/// An object that `selector` selects has one of these labels. The empty value stands for any object.
fn selector_values(selector: &LabelSelector) -> Vec<Box<str>> {
    let Some((key, values)) = selector.equalities().next() else { return vec!["".into()] };
    values.iter().map(|value| format!("{key}={value}").into()).collect()
}

/// The values under which an index by selector has every selector that may select `object`.
pub fn selector_lookup(object: &Object) -> impl Iterator<Item = String> {
    object.labels().map(|(key, value)| format!("{key}={value}")).chain([String::new()])
}

impl Table {
    fn apply(&mut self, edits: &Edits) {
        self.multi_valued |= edits.multi_valued;
        let mut text = edits.text.as_str();
        for &(step, ref key, len) in &edits.steps {
            let (value, rest) = text.split_at(len);
            text = rest;
            let value = Arc::<str>::from(value);
            if step == Step::Remove {
                self.pairs.remove(&(value, key.clone()));
                continue;
            }
            // Pairs with the same value share its text.
            let next = self.pairs.range((value.clone(), Key::new("", ""))..).next();
            let known = next.map(|(known, _)| known).filter(|known| **known == value);
            self.pairs.insert((known.unwrap_or(&value).clone(), key.clone()));
        }
    }

    /// Whether it is certain that `key` has exactly these values.
    fn has_only(&self, key: &Key, values: &[Box<str>]) -> bool {
        let has = |value: &str| self.pairs.contains(&(value.into(), key.clone()));
        !self.multi_valued && matches!(values, [value] if has(value))
    }
}

impl Store {
    /// Finds the index, or adds it and starts to build it. Returns `None` if it is new and the
    /// store already has `limit` indexes.
    pub fn index(self: &Arc<Self>, by: &IndexBy, limit: usize) -> Option<Handle<Index>> {
        if let Some(table) = self.read().table(by) {
            return Some(table.index.hold());
        }
        let mut contents = self.contents.write();
        if let Some(table) = contents.table(by) {
            return Some(table.index.hold());
        }
        if contents.indexes().count() >= limit {
            return None;
        }
        let index = Tracked::new(Index {
            by: by.clone(),
            built: SetOnce::new_with(contents.objects.is_empty().then_some(())),
            failures: Counter::default(),
        });
        contents.indexes.push(Table {
            index: index.clone(),
            pairs: BTreeSet::new(),
            multi_valued: false,
        });
        if !index.built.initialized() {
            let store = self.clone();
            let index = index.hold();
            tokio::task::spawn_blocking(move || store.build(&index));
        }
        Some(index.hold())
    }

    /// Takes the write lock, and applies `changes` to every index. The values that are not already
    /// `noted` are worked out before the lock is taken. An object is decompressed for that only if
    /// `text_of` does not have its text.
    pub(super) fn write_indexed<'a>(
        &self,
        changes: &[Change],
        noted: &Insertions,
        text_of: impl Fn(&Arc<Object>) -> Option<&'a str>,
    ) -> RwLockWriteGuard<'_, Contents> {
        loop {
            let indexes: Vec<_> = self.read().indexes.iter().map(|t| t.index.clone()).collect();
            let mut edits: Vec<_> = indexes.iter().map(|_| Edits::default()).collect();
            for change in changes {
                let key = change.object().key();
                let old_json = OnceCell::new();
                let new_json = OnceCell::new();
                for (index, edits) in indexes.iter().zip(&mut edits) {
                    let values = |object: &Arc<Object>, json: &OnceCell<String>, is_new| {
                        let stored = || &**json.get_or_init(|| object.json());
                        index.values(object, || text_of(object).unwrap_or_else(stored), is_new)
                    };
                    let new = change.after().filter(|_| noted.of(index).is_none());
                    let after = new.map(|new| values(new, &new_json, true)).unwrap_or_default();
                    if let Some(old) = change.before() {
                        // Most updates leave an index as it is, and need not read the old version.
                        if self.read().table(&index.by).is_some_and(|t| t.has_only(key, &after)) {
                            continue;
                        }
                        edits.push(Step::Remove, key, &values(old, &old_json, false));
                    }
                    edits.push(Step::Insert, key, &after);
                }
            }
            let mut contents = self.contents.write();
            // If an index was added or retired meanwhile, the loop starts again.
            let tables = &mut contents.indexes;
            if tables.iter().map(|t| Arc::as_ptr(&t.index)).eq(indexes.iter().map(Arc::as_ptr)) {
                for (table, edits) in tables.iter_mut().zip(&edits) {
                    table.apply(edits);
                    table.apply(noted.of(&table.index).unwrap_or(&Edits::default()));
                }
                return contents;
            }
        }
    }

    /// Indexes the objects that were stored before the index was added.
    fn build(&self, index: &Index) {
        let objects: Vec<_> = self.read().objects("").cloned().collect();
        for chunk in objects.chunks(256) {
            let values = |object: &Arc<Object>| {
                let json = OnceCell::new();
                index.values(object, || json.get_or_init(|| object.json()), true)
            };
            let values: Vec<_> = chunk.iter().map(values).collect();
            let Contents { objects, indexes, .. } = &mut *self.contents.write();
            let mut edits = Edits::default();
            for (object, values) in chunk.iter().zip(&values) {
                if objects.get(object.key()).is_some_and(|now| Arc::ptr_eq(now, object)) {
                    edits.push(Step::Insert, object.key(), values);
                }
            }
            indexes.iter_mut().filter(|t| t.index.by == index.by).for_each(|t| t.apply(&edits));
        }
        index.built.set(()).ok();
    }

    /// Drops each index that no one holds and no one has used for `idle`.
    pub fn retire_indexes(&self, idle: Duration) {
        let unused = |table: &mut Table| table.index.idle_for().is_some_and(|time| time >= idle);
        // The binding keeps the tables until the lock is released, since freeing them takes time.
        let _retired: Vec<_> = self.contents.write().indexes.extract_if(.., unused).collect();
    }
}

impl Contents {
    fn table(&self, by: &IndexBy) -> Option<&Table> {
        self.indexes.iter().find(|table| table.index.by == *by)
    }

    /// The objects of a namespace with any of `values`, in no order and perhaps repeated.
    /// Returns `None` if there is no such index, if it is not built yet, or if a value is too long.
    pub fn lookup(
        &self,
        by: &IndexBy,
        values: &[impl AsRef<str>],
        namespace: &str,
    ) -> Option<Vec<Arc<Object>>> {
        let table = self.table(by).filter(|table| table.index.built.initialized())?;
        table.index.touch();
        let mut found = Vec::new();
        for value in values.iter().map(AsRef::as_ref) {
            if value.len() > MAX_VALUE_BYTES {
                return None;
            }
            let pairs = (table.pairs.range((value.into(), Key::new(namespace, ""))..))
                .take_while(|(other, key)| **other == *value && key.is_in(namespace));
            found.extend(pairs.filter_map(|(_, key)| self.get(key).cloned()));
        }
        Some(found)
    }

    pub fn indexes(&self) -> impl Iterator<Item = IndexStats> {
        self.indexes.iter().filter(|table| table.index.by != IndexBy::Uid).map(|table| IndexStats {
            by: table.index.by.clone(),
            entries: table.pairs.len(),
            failures: table.index.failures.get(),
        })
    }
}
