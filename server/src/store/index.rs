//! Secondary indexes. Each is an ordered set of pairs: an indexed value, and an object's key.
//!
//! An index is *automatic* if a selector caused it, and no caller has asked for it. Those have a limit
//! of their own, so that they never use up the callers'.

mod backlog;
mod table;
mod upkeep;
mod values;

use std::{cell::OnceCell, sync::Arc, time::Duration};

use backlog::Weight;
use parking_lot::Mutex;
pub(super) use table::Table;
use table::{Edits, Step};
use tokio::{sync::SetOnce, task::spawn_blocking};
use tokio_util::task::AbortOnDropHandle;
pub(super) use upkeep::Insertions;
use values::Omission;
pub use values::{MAX_VALUE_BYTES, selector_lookup, values_of};

use super::{Contents, Counter, Store};
use crate::{
    model::{ExpressionErrors, Handle, IndexBy, Key, Tracked},
    quota::{Account, Permit},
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
    /// Its place in the share of the caller who asked for it first, who also pays for its time and
    /// its memory.
    permit: Mutex<Option<Permit>>,
    weight: Weight,
}

/// The result of a lookup.
#[derive(Default)]
pub struct Found {
    pub objects: Vec<Arc<Object>>,
    /// The objects that the index has yet to look at. Any of them may have the values too.
    pub unindexed: Vec<Arc<Object>>,
}

impl Found {
    /// For a reader that tests every object anyway.
    pub fn into_candidates(mut self) -> Vec<Arc<Object>> {
        self.objects.append(&mut self.unindexed);
        self.objects
    }
}

pub struct IndexStats {
    pub by: IndexBy,
    pub entries: usize,
    pub failures: u64,
    pub automatic: bool,
}

impl Index {
    pub async fn built(&self) {
        self.built.wait().await;
    }

    fn payer(&self) -> Option<Arc<Account>> {
        self.permit.lock().as_ref().map(|permit| permit.account.clone())
    }

    fn values_of_stored(&self, object: &Object, is_new: bool) -> Vec<Box<str>> {
        let json = OnceCell::new();
        self.values(object, || json.get_or_init(|| object.json()), is_new)
    }

    /// The values under which `object` is indexed. A value that can't be indexed counts as a
    /// failure only if the object `is_new` to the index.
    fn values<'a>(
        &self,
        object: &Object,
        json: impl FnOnce() -> &'a str,
        is_new: bool,
    ) -> Vec<Box<str>> {
        let find = || values_of(&self.by, object, json);
        // The work on a heavy index is paced, which charges it.
        let (values, omission) = match self.payer().filter(|_| !self.weight.is_heavy()) {
            Some(account) => {
                let (found, time) = account.pay_for(find);
                self.weight.add_time(time);
                found
            }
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
    /// store already has `limit` indexes that are not automatic. With a `permit`, its caller pays
    /// for the index from now on, unless someone had already asked for it.
    pub fn index(
        self: &Arc<Self>,
        by: &IndexBy,
        limit: usize,
        permit: Option<Permit>,
    ) -> Option<Handle<Index>> {
        self.find_or_add(by, false, limit, permit)
    }

    /// Likewise, for an index that only makes a selector faster.
    pub fn automatic_index(
        self: &Arc<Self>,
        by: &IndexBy,
        permit: Option<Permit>,
    ) -> Option<Handle<Index>> {
        self.find_or_add(by, true, MAX_AUTOMATIC, permit)
    }

    fn find_or_add(
        self: &Arc<Self>,
        by: &IndexBy,
        automatic: bool,
        limit: usize,
        permit: Option<Permit>,
    ) -> Option<Handle<Index>> {
        if let Some(table) = self.read().table(by).filter(|table| automatic || !table.automatic) {
            return Some(table.index.hold());
        }
        let mut contents = self.contents.write();
        let has_room =
            contents.indexes().filter(|index| index.automatic == automatic).count() < limit;
        if let Some(table) = contents.indexes.iter_mut().find(|table| table.index.by == *by) {
            // An automatic index becomes the caller's own, if the caller has room for one.
            if table.automatic && !automatic && has_room {
                table.automatic = false;
                *table.index.permit.lock() = permit;
            }
            return Some(table.index.hold());
        }
        if !has_room {
            return None;
        }
        let index = Tracked::new(Index {
            by: by.clone(),
            built: SetOnce::new_with(contents.objects.is_empty().then_some(())),
            failures: Counter::default(),
            permit: permit.into(),
            weight: Weight::default(),
            expression_errors: ExpressionErrors::new(&self.counters.expression_errors),
        });
        let task = self.start_upkeep(&index, contents.objects("").cloned().collect());
        contents.indexes.push(Table::new(index.clone(), automatic, task));
        Some(index.hold())
    }

    fn start_upkeep(
        self: &Arc<Self>,
        index: &Arc<Tracked<Index>>,
        stored: Vec<Arc<Object>>,
    ) -> AbortOnDropHandle<()> {
        let (store, held) = (self.clone(), index.hold());
        let build = spawn_blocking(move || store.build(&held, &stored));
        let (store, index) = (Arc::downgrade(self), index.clone());
        AbortOnDropHandle::new(tokio::spawn(async move {
            if build.await.is_ok() {
                backlog::work_off(store, &index).await;
            }
        }))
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
    fn indexed_keys<'a>(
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

    /// The keys of a namespace that the index has yet to look at.
    fn unindexed_keys<'a>(
        &'a self,
        by: &IndexBy,
        namespace: &'a str,
    ) -> impl Iterator<Item = &'a Key> {
        let from = |table: &'a Table| table.backlog.range(Key::new(namespace, "")..);
        let keys = self.table(by).into_iter().flat_map(from).map(|(key, _)| key);
        keys.take_while(move |key| key.is_in(namespace))
    }

    /// How many objects [`Self::lookup`] would give, counted up to `most`.
    pub fn lookup_size(
        &self,
        by: &IndexBy,
        values: &[impl AsRef<str>],
        namespace: &str,
        most: usize,
    ) -> Option<usize> {
        let keys = self.indexed_keys(by, values, namespace, most)?;
        Some(keys.chain(self.unindexed_keys(by, namespace)).take(most).count())
    }

    /// The objects of [`Self::indexed_keys`], and those that the index has yet to look at.
    pub fn lookup(
        &self,
        by: &IndexBy,
        values: &[impl AsRef<str>],
        namespace: &str,
        most: usize,
    ) -> Option<Found> {
        let object = |key| self.get(key).cloned();
        Some(Found {
            objects: self.indexed_keys(by, values, namespace, most)?.filter_map(object).collect(),
            unindexed: self.unindexed_keys(by, namespace).filter_map(object).collect(),
        })
    }

    /// How many objects of a namespace have each value, and how many have any. Returns `None` if the
    /// index is not there, is not built, or has a backlog.
    pub fn count_by(&self, by: &IndexBy, namespace: &str) -> Option<(Groups, u64)> {
        let table = self.table(by).filter(|table| table.index.built.initialized())?;
        table.index.touch();
        table.backlog.is_empty().then(|| table.count(namespace))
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
