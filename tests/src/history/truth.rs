//! The acknowledged writes of the current round, in the order of their versions.

use std::collections::BTreeMap;

use super::{Rule, Violation};

/// One version of one object, cut down to what filters read and a hash of the whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    /// `namespace/name`.
    pub key: String,
    pub uid: String,
    pub version: u64,
    /// The label that watchers select on.
    pub color: String,
    /// The field that `changed` names.
    pub value: u64,
    /// A hash of the body without its version.
    pub digest: u64,
}

impl Object {
    pub fn namespace(&self) -> &str {
        self.key.split_once('/').map_or("", |(namespace, _)| namespace)
    }
}

/// A create, update or delete, as the apiserver acknowledged it.
#[derive(Clone, Debug)]
pub struct Write {
    pub old: Option<Object>,
    /// For a delete: the final state, at the version of the delete.
    pub object: Object,
    pub deleted: bool,
}

/// The writes after `from`, up to and including `to`, that a cache may have learned by a relist.
#[derive(Clone, Copy, Debug)]
pub struct Gap {
    pub from: u64,
    pub to: u64,
}

impl Gap {
    /// The smallest gap that covers both.
    pub fn span(self, other: Self) -> Self {
        Self { from: self.from.min(other.from), to: self.to.max(other.to) }
    }
}

pub(super) type State = BTreeMap<String, Object>;

/// Every state that the cluster has been in since the last [`Truth::forget`].
#[derive(Debug, Default)]
pub struct Truth {
    base: u64,
    start: State,
    writes: BTreeMap<u64, Write>,
}

impl Truth {
    pub fn record(&mut self, write: Write) {
        let previous = self.writes.insert(write.object.version, write);
        assert!(previous.is_none(), "two writes were acknowledged with one version: {previous:?}");
    }

    /// The version of the last write.
    pub fn version(&self) -> u64 {
        self.writes.last_key_value().map_or(self.base, |(&version, _)| version)
    }

    /// Drops the writes, and keeps only the state that they led to.
    pub fn forget(&mut self) {
        *self = Self { base: self.version(), start: self.at(u64::MAX), writes: BTreeMap::new() };
    }

    /// Checks that `listed` holds exactly the current objects that `wanted` accepts, in the order
    /// of their keys.
    pub fn check_list(
        &self,
        listed: &[Object],
        wanted: impl Fn(&Object) -> bool,
    ) -> Result<(), Violation> {
        let expected: Vec<_> = self.at(u64::MAX).into_values().filter(wanted).collect();
        let mut pairs =
            (0..listed.len().max(expected.len())).map(|i| (listed.get(i), expected.get(i)));
        pairs.find(|(got, want)| got != want).map_or(Ok(()), |(got, want)| {
            Rule::Diverged.broken(format!("listed {got:?} where {want:?} belongs"))
        })
    }

    /// The oldest version whose state is still known.
    pub(super) fn base(&self) -> u64 {
        self.base
    }

    pub(super) fn at(&self, version: u64) -> State {
        let mut state = self.start.clone();
        self.between(0, version).for_each(|write| write.apply(&mut state));
        state
    }

    /// The writes after `from`, up to and including `to`.
    pub(super) fn between(&self, from: u64, to: u64) -> impl Iterator<Item = &Write> {
        let later = self.writes.range(from + 1..);
        later.take_while(move |(version, _)| **version <= to).map(|(_, write)| write)
    }

    /// The write that produced exactly this object.
    pub(super) fn write_of(&self, object: &Object) -> Option<&Write> {
        self.writes.get(&object.version).filter(|write| write.object == *object)
    }

    pub(super) fn had(&self, object: &Object) -> bool {
        self.write_of(object).is_some() || self.start.get(&object.key) == Some(object)
    }
}

impl Write {
    pub(super) fn apply(&self, state: &mut State) {
        match self.deleted {
            true => state.remove(&self.object.key),
            false => state.insert(self.object.key.clone(), self.object.clone()),
        };
    }
}
