//! Builds an index, and applies a writer's changes to it.
//!
//! The writers maintain an index from the moment it is added. Meanwhile a builder adds the
//! objects that were already there, skipping any that a writer has since replaced. For a heavy
//! index, both leave the work to its [backlog](super::backlog).

use std::{cell::OnceCell, sync::Arc};

use parking_lot::RwLockWriteGuard;

use super::{Edits, Index, Step};
use crate::{
    model::Tracked,
    store::{Change, Contents, Object, Store},
};

/// The pairs that the new objects of a list add to each index. They are noted as the objects
/// arrive, while their text is uncompressed.
#[derive(Default)]
pub struct Insertions(Vec<(Arc<Tracked<Index>>, Edits)>);

impl Insertions {
    pub fn new(contents: &Contents) -> Self {
        Self(contents.indexes.iter().map(|table| (table.index.clone(), Edits::default())).collect())
    }

    pub fn note(&mut self, object: &Object, text: &str) {
        self.0.retain(|(index, _)| !index.weight.is_heavy());
        for (index, edits) in &mut self.0 {
            edits.push(Step::Insert, object.key(), &index.values(object, || text, true));
        }
    }

    fn of(&self, index: &Arc<Tracked<Index>>) -> Option<&Edits> {
        self.0.iter().find(|(noted, _)| Arc::ptr_eq(noted, index)).map(|(_, edits)| edits)
    }
}

impl Store {
    /// Takes the write lock, and applies `changes` to every index. The values that are not already
    /// `noted` are worked out before the lock is taken. An object is decompressed for that only if
    /// `text_of` does not have its text.
    pub(in crate::store) fn write_indexed<'a>(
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
                    if index.weight.is_heavy() {
                        continue;
                    }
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
            let objects = contents.count().max(changes.len());
            let tables = &mut contents.indexes;
            if tables.iter().map(|t| Arc::as_ptr(&t.index)).eq(indexes.iter().map(Arc::as_ptr)) {
                for (table, edits) in tables.iter_mut().zip(&edits) {
                    // An index never ceases to be heavy, so the edits of any other are complete.
                    if table.index.weight.is_heavy() {
                        changes.iter().for_each(|it| table.defer(it.object().key(), it.before()));
                        continue;
                    }
                    table.apply(edits, objects);
                    noted.of(&table.index).into_iter().for_each(|it| table.apply(it, objects));
                }
                return contents;
            }
        }
    }

    /// Indexes the objects that were stored when the index was added.
    pub(super) fn build(&self, index: &Index, stored: &[Arc<Object>]) {
        for chunk in stored.chunks(256) {
            let values = |object: &Arc<Object>| {
                (!index.weight.is_heavy()).then(|| index.values_of_stored(object, true))
            };
            let values: Vec<_> = chunk.iter().map(values).collect();
            let Contents { objects, indexes, .. } = &mut *self.contents.write();
            let Some(table) = indexes.iter_mut().find(|table| table.is_of(index)) else { return };
            let mut edits = Edits::default();
            for (object, values) in chunk.iter().zip(&values) {
                if objects.get(object.key()).is_some_and(|now| Arc::ptr_eq(now, object)) {
                    match values {
                        Some(values) => edits.push(Step::Insert, object.key(), values),
                        None => table.defer(object.key(), None),
                    }
                }
            }
            table.apply(&edits, objects.len());
        }
    }
}
