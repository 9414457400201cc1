//! The pairs of one index, and edits of them.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use informerd_heap::shared_allocation;
use tokio_util::task::AbortOnDropHandle;

use super::{Groups, Index};
use crate::{
    model::{Key, Tracked},
    store::Object,
};

type Pair = (Arc<str>, Key);

/// The pairs that some changes remove from one index, or insert into it. However many the edits
/// are, they take two allocations, so freeing those of a large list does not fragment the heap.
#[derive(Default)]
pub(super) struct Edits {
    /// Every value, end to end.
    text: String,
    /// The edits in order, each with the length of its value in `text`.
    steps: Vec<(Step, Key, usize)>,
    multi_valued: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Step {
    Remove,
    Insert,
}

impl Edits {
    pub fn push(&mut self, step: Step, key: &Key, values: &[Box<str>]) {
        self.multi_valued |= values.len() > 1;
        self.text.extend(values.iter().map(|value| &**value));
        self.steps.extend(values.iter().map(|value| (step, key.clone(), value.len())));
    }
}

/// The pairs of one index. They are under the store's lock, unlike the [`Index`].
pub struct Table {
    pub(super) index: Arc<Tracked<Index>>,
    pub(super) automatic: bool,
    pairs: BTreeSet<Pair>,
    /// The memory of the distinct values. Pairs with the same value share its text.
    value_bytes: usize,
    /// Some object has had several values.
    multi_valued: bool,
    /// The keys whose pairs are out of date, each with the version that they are of, if it has any.
    pub(super) backlog: BTreeMap<Key, Option<Arc<Object>>>,
    /// It builds the index, and then works off the backlog.
    _task: AbortOnDropHandle<()>,
}

impl Table {
    pub(super) fn new(
        index: Arc<Tracked<Index>>,
        automatic: bool,
        task: AbortOnDropHandle<()>,
    ) -> Self {
        Self {
            index,
            automatic,
            pairs: BTreeSet::new(),
            value_bytes: 0,
            multi_valued: false,
            backlog: BTreeMap::new(),
            _task: task,
        }
    }

    pub(super) fn is_of(&self, index: &Index) -> bool {
        std::ptr::eq(&**self.index, index)
    }

    pub(super) fn entries(&self) -> usize {
        self.pairs.len()
    }

    /// The nodes of the set are about two thirds full.
    pub(super) fn bytes(&self) -> usize {
        (self.pairs.len() + self.backlog.len()) * size_of::<Pair>() * 3 / 2 + self.value_bytes
    }

    /// The keys of a namespace that have `value`, in order, except those in the backlog.
    pub(super) fn keys<'a>(
        &'a self,
        value: &'a str,
        namespace: &'a str,
    ) -> impl Iterator<Item = &'a Key> {
        (self.pairs.range((value.into(), Key::new(namespace, ""))..))
            .take_while(move |(other, key)| **other == *value && key.is_in(namespace))
            .map(|(_, key)| key)
            .filter(|key| !self.backlog.contains_key(key))
    }

    /// How many keys of a namespace have each value, and how many have any.
    pub(super) fn count(&self, namespace: &str) -> (Groups, u64) {
        let pairs =
            || self.pairs.iter().filter(|(_, key)| namespace.is_empty() || key.is_in(namespace));
        let mut counts: Groups = Vec::new();
        for (value, _) in pairs() {
            match counts.last_mut() {
                Some((last, count)) if Arc::ptr_eq(last, value) => *count += 1,
                _ => counts.push((value.clone(), 1)),
            }
        }
        let keys = match self.multi_valued {
            true => pairs().map(|(_, key)| key).collect::<HashSet<_>>().len() as u64,
            false => counts.iter().map(|(_, count)| count).sum(),
        };
        (counts, keys)
    }

    /// `objects` is how many the cache has.
    pub(super) fn apply(&mut self, edits: &Edits, objects: usize) {
        self.multi_valued |= edits.multi_valued;
        let mut text = edits.text.as_str();
        for &(step, ref key, len) in &edits.steps {
            let (value, rest) = text.split_at(len);
            text = rest;
            let value = Arc::<str>::from(value);
            if step == Step::Insert {
                let known = self.shared(&value).cloned();
                self.value_bytes += if known.is_none() { shared_allocation(len) } else { 0 };
                self.pairs.insert((known.unwrap_or(value), key.clone()));
            } else if self.pairs.remove(&(value.clone(), key.clone()))
                && self.shared(&value).is_none()
            {
                self.value_bytes -= shared_allocation(len);
            }
        }
        if let Some(permit) = &*self.index.permit.lock() {
            permit.set_bytes(self.bytes());
            self.index.weight.set_size(self.bytes(), objects);
        }
    }

    /// Whether it is certain that `key` has exactly these values.
    pub(super) fn has_only(&self, key: &Key, values: &[Box<str>]) -> bool {
        let has = |value: &str| self.pairs.contains(&(value.into(), key.clone()));
        !self.multi_valued && matches!(values, [value] if has(value))
    }

    /// The copy of `value` that its pairs share, if it has any.
    fn shared(&self, value: &Arc<str>) -> Option<&Arc<str>> {
        let (next, _) = self.pairs.range((value.clone(), Key::new("", ""))..).next()?;
        (next == value).then_some(next)
    }
}
