//! One source of a running queue: it maps the source's events to keys, and counts what it does.
//!
//! A watch that falls off the change log is not told which objects were deleted. The queue then
//! enqueues every primary, but that leaves out the keys whose primary does not exist. So the mapper
//! counts how many of the source's objects name each key, and those keys are enqueued too. The
//! counts take memory for each key, not for each object.

use std::{
    collections::{HashMap, hash_map},
    mem::take,
    sync::OnceLock,
};

use parking_lot::Mutex;

use super::{
    definition::{Mapping, Source},
    mapping::references,
    trigger::{ChangeKind, Trigger},
};
use crate::{
    model::{ExpressionReport, Handle, IndexBy, Key},
    read::{DecodedObject, Event, Filter, Options, View, Watch},
    store::Index,
};

/// The most keys that a queue's sources may name. Past it, a key counts only if its primary exists.
pub const MAX_NAMED_KEYS: usize = 100_000;

pub struct SourceMapper {
    pub source: Source,
    /// Its field in the join request.
    pub place: String,
    /// Its position among the queue's sources.
    number: usize,
    /// Empty until an optional source is served.
    pub view: OnceLock<View>,
    /// The primary's index that the mapping looks in.
    pub index: Option<Handle<Index>>,
    pub observed: Mutex<Observed>,
    /// How many of the source's objects name each key.
    named: Mutex<HashMap<Key, usize>>,
}

/// What the source has met since the queue began.
#[derive(Clone, Default)]
pub struct Observed {
    pub changes_seen: u64,
    pub changes_dropped: u64,
    pub keys_made: u64,
    /// Keys that were left out because of `MAX_NAMED_KEYS`.
    pub keys_skipped: u64,
    /// An object that a primary owns, but does not control.
    pub uncontrolled: Option<Key>,
    /// Why an optional source was not opened when that was last tried.
    pub why_absent: String,
}

/// A source as `Status` shows it.
pub struct SourceReport {
    pub place: String,
    pub resource: String,
    pub observed: Observed,
    pub absent: bool,
    pub hints: Vec<String>,
    pub expressions: Option<ExpressionReport>,
}

/// One batch of a source's events on its way to becoming keys.
pub struct Mapped<'a> {
    pub queue: &'a str,
    pub primary: &'a View,
    /// The source's filter, which counts the failures of its expressions.
    pub filter: &'a Filter,
    /// The objects of a snapshot are counted, but enqueue no key. The queue enqueues every known
    /// key at the snapshot's end.
    pub in_snapshot: bool,
    /// How many more keys the queue's sources may name.
    pub room: usize,
    pub keys: Vec<(Key, Trigger)>,
}

impl SourceMapper {
    pub fn new(
        (number, place): (usize, String),
        source: Source,
        view: Result<View, String>,
        index: Option<Handle<Index>>,
    ) -> Self {
        let why_absent = view.as_ref().err().cloned().unwrap_or_default();
        Self {
            source,
            place,
            number,
            view: view.map_or_else(|_| OnceLock::new(), OnceLock::from),
            index,
            observed: Observed { why_absent, ..Observed::default() }.into(),
            named: Mutex::default(),
        }
    }

    /// The resource's full name, if it is known.
    pub fn resource(&self) -> String {
        self.view.get().map_or_else(|| self.source.name(), |view| view.cache.resource.to_string())
    }

    /// The failures of the source's expressions, and of the index that it looks in. That spans the
    /// primary's cache, so it is left out for a queue of one namespace.
    pub fn expression_report(&self, primary: &View) -> Option<ExpressionReport> {
        let own = self.view.get()?.filter.report();
        let sees_all = primary.filter.namespace.is_empty();
        let index = self
            .index
            .as_ref()
            .filter(|index| sees_all && matches!(index.by, IndexBy::Expression(_)));
        let reports = own.into_iter().chain(index.map(|index| index.expression_errors.report()));
        reports.reduce(|a, b| ExpressionReport {
            errors: a.errors + b.errors,
            first_error: a.first_error.or(b.first_error),
        })
    }

    /// The keys that this source's objects name now.
    pub fn named_keys(&self) -> Vec<Key> {
        self.named.lock().keys().cloned().collect()
    }

    pub fn named_count(&self) -> usize {
        self.named.lock().len()
    }

    /// Starts the watch whose events are to be given to [`Self::map`].
    pub fn watch(&self, view: &View) -> Watch {
        // The watch does not apply `changed`: an update that it hides can still change which keys
        // an object names. Only mappings that count those keys need the first snapshot.
        let skip_initial = !self.source.mapping.names_keys();
        Watch::new(view.clone(), Options { skip_initial, ..Options::default() })
    }

    /// Forgets the counts, because a new snapshot follows, and returns the keys that they had.
    pub fn reset(&self) -> Vec<Key> {
        self.observed.lock().uncontrolled = None;
        take(&mut *self.named.lock()).into_keys().collect()
    }

    /// Adds to `batch` the keys that `event` should enqueue.
    pub async fn map(&self, event: &Event, batch: &mut Mapped<'_>) {
        let (kind, old, new) = match event {
            Event::Reset | Event::Synced => return,
            Event::Added(new) | Event::Resync(new) => (ChangeKind::Added, None, new),
            Event::Modified { old, new } => (ChangeKind::Modified, Some(old), new),
            // The final state can name a key that no stored version did.
            Event::Deleted { old, last, .. } => (ChangeKind::Deleted, Some(old), last),
        };
        let mut keys = self.count_named(old, new, kind != ChangeKind::Deleted, batch);
        if batch.in_snapshot {
            return;
        }
        self.observed.lock().changes_seen += 1;
        let object = new.key();
        if let Some(old) = old.filter(|_| kind == ChangeKind::Modified)
            && old.is_terminating() == new.is_terminating()
            && batch.filter.recorded(new, self.source.changed.test(old, new)) == Some(false)
        {
            self.observed.lock().changes_dropped += 1;
            let why = match self.source.changed.when {
                None => "dropped an update: no path in `changed` differs",
                Some(_) => "dropped an update: `changed` or `changed_when` does not hold",
            };
            return self.log(batch, object, why);
        }
        match &self.source.mapping {
            Mapping::Itself => keys.push(object.clone()),
            Mapping::Fixed(key) => keys.push(key.clone()),
            mapping => {
                let versions: Vec<_> = old.into_iter().chain([new]).collect();
                let index = self.index.as_deref();
                keys.extend(mapping.look_up(batch.filter, batch.primary, index, &versions).await);
            }
        }
        keys.sort_unstable();
        keys.dedup();
        if keys.is_empty() {
            self.log(batch, object, "a change maps to no key");
        }
        self.observed.lock().keys_made += keys.len() as u64;
        let trigger = Trigger::Change { kind, source: self.number, object: object.clone() };
        batch.keys.extend(keys.into_iter().map(|key| (key, trigger.clone())));
    }

    fn log(&self, batch: &Mapped<'_>, object: &Key, message: &str) {
        let key = (self.source.mapping == Mapping::Itself).then(|| object.as_str());
        let (queue, source, object) = (batch.queue, &*self.place, object.as_str());
        tracing::debug!(queue, key, source, object, "{message}");
    }

    /// Updates the counts, as `new` has replaced `old`, and returns the keys that the two name.
    /// Unless `new` `remains`, its keys are not counted.
    fn count_named(
        &self,
        old: Option<&DecodedObject>,
        new: &DecodedObject,
        remains: bool,
        batch: &mut Mapped<'_>,
    ) -> Vec<Key> {
        let (mapping, primary) = (&self.source.mapping, &batch.primary.cache);
        if !mapping.names_keys() {
            return Vec::new();
        }
        let old_keys =
            old.and_then(|old| mapping.named_by(old, &primary.resource).ok()).unwrap_or_default();
        let new_keys = batch
            .filter
            .recorded(new, mapping.named_by(new, &primary.resource))
            .unwrap_or_default();
        if *mapping == Mapping::Owner {
            let lacks_controller =
                new_keys.is_empty() && references(new, &primary.resource).next().is_some();
            let uncontrolled = &mut self.observed.lock().uncontrolled;
            uncontrolled.take_if(|key| key == new.key());
            if remains && lacks_controller {
                *uncontrolled = Some(new.key().clone());
            }
        }
        let mut named = self.named.lock();
        for key in new_keys.iter().filter(|_| remains) {
            if let Some(count) = named.get_mut(key) {
                *count += 1;
            } else if batch.room > 0 {
                batch.room -= 1;
                named.insert(key.clone(), 1);
            }
        }
        let mut keys: Vec<_> = old_keys.iter().cloned().chain(new_keys).collect();
        if batch.room == 0 {
            let all = keys.len();
            keys.retain(|key| named.contains_key(key) || primary.store.read().get(key).is_some());
            self.observed.lock().keys_skipped += (all - keys.len()) as u64;
        }
        for key in old_keys {
            if let hash_map::Entry::Occupied(mut count) = named.entry(key) {
                *count.get_mut() -= 1;
                if *count.get() == 0 {
                    count.remove();
                }
            }
        }
        keys
    }
}
