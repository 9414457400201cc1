//! Secondary indexes. Each is an ordered set of pairs: an indexed value, and an object's key.
//!
//! The writers maintain an index from the moment it is added. Meanwhile a builder adds the
//! objects that were already there, skipping any that a writer has since replaced.
//!
//! An index is *automatic* if a selector caused it, and no caller has asked for it. Those have a limit
//! of their own, so that they never use up the callers'.

mod table;
mod values;

use std::{cell::OnceCell, sync::Arc, time::Duration};

use parking_lot::{Mutex, RwLockWriteGuard};
pub(super) use table::Table;
use table::{Edits, Step};
use tokio::sync::SetOnce;
use values::Omission;
pub use values::{MAX_VALUE_BYTES, selector_lookup, values_of};

use super::{Change, Contents, Counter, Store};
use crate::{
    model::{ExpressionErrors, Handle, IndexBy, Key, Tracked},
    quota::Permit,
    store::Object,
};

/// The most automatic indexes of one store.
const MAX_AUTOMATIC: usize = 8;

/// Values, each with the number of objects that have it.
pub type Groups = Vec<(Arc<str>, u64)>;

/// An index is not retired while anyone has a [`Handle`] on it.
pub struct Index {
    pub by: IndexBy,
    built: SetOnce<()>,
    /// Counts the objects with a value that could not be indexed.
    failures: Counter,
    pub expression_errors: ExpressionErrors,
    /// Its place in the share of the caller who asked for it first, who also pays for its time.
    pub permit: Mutex<Option<Permit>>,
}

pub struct IndexStats {
    pub by: IndexBy,
    pub entries: usize,
    pub failures: u64,
    pub automatic: bool,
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

impl Index {
    pub async fn built(&self) {
        self.built.wait().await;
    }

    /// The values under which `object` is indexed. A value that can't be indexed counts as a
    /// failure only if the object `is_new` to the index.
    fn values<'a>(
        &self,
        object: &Object,
        json: impl FnOnce() -> &'a str,
        is_new: bool,
    ) -> Vec<Box<str>> {
        let payer = self.permit.lock().as_ref().map(|permit| permit.account.clone());
        let find = || values_of(&self.by, object, json);
        let (values, omission) = match payer {
            Some(account) => account.pay_for(find),
            None => find(),
        };
        let Some(omission) = omission.filter(|_| is_new) else { return values };
        self.failures.inc();
        if let Omission::Failed(failure) = omission {
            self.expression_errors.record(object.key(), &failure);
        }
        values
    }
}

impl Store {
    /// Finds the index, or adds it and starts to build it. Returns `None` if it is new and the
    /// store already has `limit` indexes that are not automatic.
    pub fn index(self: &Arc<Self>, by: &IndexBy, limit: usize) -> Option<Handle<Index>> {
        self.find_or_add(by, false, limit)
    }

    /// Likewise, for an index that only makes a selector faster.
    pub fn automatic_index(self: &Arc<Self>, by: &IndexBy) -> Option<Handle<Index>> {
        self.find_or_add(by, true, MAX_AUTOMATIC)
    }

    fn find_or_add(
        self: &Arc<Self>,
        by: &IndexBy,
        automatic: bool,
        limit: usize,
    ) -> Option<Handle<Index>> {
        if let Some(table) = self.read().table(by).filter(|table| automatic || !table.automatic) {
            return Some(table.index.hold());
        }
        let mut contents = self.contents.write();
        let has_room =
            contents.indexes().filter(|index| index.automatic == automatic).count() < limit;
        if let Some(table) = contents.indexes.iter_mut().find(|table| table.index.by == *by) {
            // An automatic index becomes the caller's own, if the caller has room for one.
            table.automatic &= automatic || !has_room;
            return Some(table.index.hold());
        }
        if !has_room {
            return None;
        }
        let index = Tracked::new(Index {
            by: by.clone(),
            built: SetOnce::new_with(contents.objects.is_empty().then_some(())),
            failures: Counter::default(),
            permit: Mutex::default(),
            expression_errors: ExpressionErrors::new(&self.counters.expression_errors),
        });
        contents.indexes.push(Table::new(index.clone(), automatic));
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

    pub fn has_index(&self, by: &IndexBy) -> bool {
        self.table(by).is_some()
    }

    /// Whether a caller or the config file has asked for the index.
    pub fn has_wanted_index(&self, by: &IndexBy) -> bool {
        self.table(by).is_some_and(|table| !table.automatic)
    }

    /// The keys of a namespace with any of `values`, in no order and perhaps repeated. Of each
    /// value it gives the first `most`. Returns `None` if there is no such index, if it is not built
    /// yet, or if a value is too long.
    pub fn indexed_keys<'a>(
        &'a self,
        by: &IndexBy,
        values: &'a [impl AsRef<str>],
        namespace: &'a str,
        most: usize,
    ) -> Option<impl Iterator<Item = &'a Key>> {
        let table = self.table(by).filter(|table| table.index.built.initialized())?;
        table.index.touch();
        let values = values.iter().map(AsRef::as_ref);
        (values.clone().all(|value| value.len() <= MAX_VALUE_BYTES))
            .then(|| values.flat_map(move |value| table.keys(value, namespace).take(most)))
    }

    /// The objects of [`Self::indexed_keys`].
    pub fn lookup(
        &self,
        by: &IndexBy,
        values: &[impl AsRef<str>],
        namespace: &str,
        most: usize,
    ) -> Option<Vec<Arc<Object>>> {
        let keys = self.indexed_keys(by, values, namespace, most)?;
        Some(keys.filter_map(|key| self.get(key).cloned()).collect())
    }

    /// How many objects of a namespace have each value, and how many have any. Returns `None` if the
    /// index is not there or not built.
    pub fn count_by(&self, by: &IndexBy, namespace: &str) -> Option<(Groups, u64)> {
        let table = self.table(by).filter(|table| table.index.built.initialized())?;
        table.index.touch();
        Some(table.count(namespace))
    }

    pub fn indexes(&self) -> impl Iterator<Item = IndexStats> {
        self.indexes.iter().filter(|table| table.index.by != IndexBy::Uid).map(|table| IndexStats {
            by: table.index.by.clone(),
            entries: table.entries(),
            failures: table.index.failures.get(),
            automatic: table.automatic,
        })
    }

    pub fn index_bytes(&self) -> usize {
        self.indexes.iter().map(Table::bytes).sum()
    }
}
