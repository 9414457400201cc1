//! Label sets. Each is stored once, however many objects have it.

use std::{
    borrow::Borrow,
    collections::HashSet,
    hash::{Hash, Hasher},
    sync::Arc,
};

use informerd_heap::{allocation, shared_allocation};

use super::users::{Move, Users};

#[derive(Clone)]
pub(super) struct Labels(Arc<LabelSet>);

struct LabelSet {
    json: Box<str>,
    users: Users,
}

/// The label sets of one store.
#[derive(Default)]
pub(super) struct Interner {
    known: HashSet<Labels>,
    /// How many sets were left when the unused ones were last dropped.
    after_pruning: usize,
}

impl Labels {
    pub fn json(&self) -> &str {
        &self.0.json
    }

    /// Counts the move of an object with these labels, and returns the bytes that move with it.
    pub fn record(&self, direction: Move) -> usize {
        if !self.0.users.record(direction) {
            return 0;
        }
        let place_in_interner = 2 * size_of::<Self>();
        shared_allocation(size_of::<LabelSet>()) + allocation(self.json().len()) + place_in_interner
    }
}

impl Interner {
    /// Returns the shared copy of a label set.
    pub fn intern(&mut self, json: &str) -> Labels {
        if let Some(known) = self.known.get(json) {
            return known.clone();
        }
        if self.known.len() > self.after_pruning + self.after_pruning / 4 + 16 {
            self.prune();
        }
        let labels = Labels(Arc::new(LabelSet { json: json.into(), users: Users::default() }));
        self.known.insert(labels.clone());
        labels
    }

    /// Drops the sets that no object has.
    pub fn prune(&mut self) {
        self.known.retain(|labels| Arc::strong_count(&labels.0) > 1);
        self.known.shrink_to(2 * self.known.len());
        self.after_pruning = self.known.len();
    }
}

impl Borrow<str> for Labels {
    fn borrow(&self) -> &str {
        self.json()
    }
}

impl Hash for Labels {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.json().hash(state);
    }
}

impl PartialEq for Labels {
    fn eq(&self, other: &Self) -> bool {
        self.json() == other.json()
    }
}

impl Eq for Labels {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_of_objects_that_are_gone_are_forgotten() {
        let mut interner = Interner::default();
        let kept = interner.intern("kept");
        (0..1000).for_each(|n| drop(interner.intern(&n.to_string())));
        assert!(interner.known.len() < 100);
        assert!(Arc::ptr_eq(&kept.0, &interner.intern("kept").0));
    }
}
