//! The handle through which one upstream watch fills a cache.

use std::{cmp::Ordering, mem, sync::Arc};

use informerd_syntax::{meta::ParsedMeta, version, version::ResourceVersion};
use tokio::time::Instant;

use super::{
    Change, Contents, DeleteReason, ReflectorStatus, Run, Store, index::Insertions, log::Addresses,
    recent,
};
use crate::{
    model::{Fault, Key, block_in_place_if_large},
    store::Object,
};

/// A list of this many objects leaves enough free memory behind to give it back at once.
const LARGE_LIST: usize = 1000;

/// The only writer of one namespace of a cache, or of all its namespaces.
pub struct Writer {
    store: Arc<Store>,
    namespace: String,
}

/// The objects of a list that is under way.
#[derive(Default)]
pub struct List {
    objects: Vec<Arc<Object>>,
    insertions: Insertions,
}

impl List {
    pub fn count(&self) -> usize {
        self.objects.len()
    }
}

impl Store {
    /// Adds a namespace to the cache, as not yet synced.
    pub fn writer(self: &Arc<Self>, namespace: &str) -> Writer {
        self.write(|contents| {
            contents.reflectors.set(namespace, Some(ReflectorStatus::starting()));
            contents.log.cursors.wake_all();
        });
        Writer { store: self.clone(), namespace: namespace.to_owned() }
    }

    /// Takes a bookmark from a second watch of a reflector's objects. The store must hold every
    /// event that came before it. It is ignored unless the reflector is live, and still in `run`.
    pub fn adopt_bookmark(self: &Arc<Self>, namespace: &str, run: Run, version: ResourceVersion) {
        let writer = Writer { store: self.clone(), namespace: namespace.to_owned() };
        self.write(|contents| {
            writer.update(contents, |status| {
                if status.fault.is_none() && status.run.id == run.id {
                    advance(status, version);
                }
            });
        });
    }
}

impl Writer {
    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn version(&self) -> Option<ResourceVersion> {
        self.store.read().reflectors.get(&self.namespace)?.version.clone()
    }

    pub fn is_live(&self) -> bool {
        self.store
            .read()
            .reflectors
            .get(&self.namespace)
            .is_some_and(|status| status.fault.is_none())
    }

    /// Adds an object to a list for [`Self::replace`]. An unchanged object is shared with the
    /// store, so no event may be applied until the list is published.
    pub fn stage(&self, parsed: &ParsedMeta<'_>, list: &mut List) {
        if list.objects.is_empty() {
            list.insertions = Insertions::new(&self.store.read());
        }
        let Some((key, old)) = self.find(parsed) else { return };
        let text = self.store.transform.text(parsed);
        list.objects.push(old.filter(|old| is_same(old, parsed, &text)).unwrap_or_else(|| {
            let new = self.store.compressor.compress(key, parsed, &text);
            list.insertions.note(&new, &text);
            new
        }));
    }

    /// The key for `parsed`, and the version that is stored under it. `None` if it is of another
    /// writer's namespace, which an aggregated API may send unasked.
    fn find(&self, parsed: &ParsedMeta<'_>) -> Option<(Key, Option<Arc<Object>>)> {
        let namespace = match parsed.metadata.namespace.as_str() {
            "" => &self.namespace,
            namespace => namespace,
        };
        let key = Key::new(namespace, &parsed.metadata.name);
        if !key.is_in(&self.namespace) {
            return None;
        }
        let old = self.store.read().get(&key).cloned();
        Some((old.as_ref().map_or(key, |old| old.key().clone()), old))
    }

    /// Applies a watch event.
    pub fn apply(&self, parsed: &ParsedMeta<'_>, deleted: bool) {
        let Some((key, old)) = self.find(parsed) else { return };
        let text = Arc::<str>::from(self.store.transform.text(parsed));
        let compressor = &self.store.compressor;
        let (new, waits) = match &old {
            Some(old) if is_same(old, parsed, &text) => (old.clone(), false),
            _ if deleted || text.len() > recent::LONGEST => {
                (compressor.compress(key, parsed, &text), false)
            }
            _ => (compressor.begin(key, parsed, text.clone()), true),
        };
        // The deletion of the object's predecessor was missed, and is about to be inferred.
        let is_successor = old.as_ref().is_some_and(|old| old.uid() != new.uid());
        let mut changes = Vec::new();
        match old {
            Some(old) if deleted && old.uid() == new.uid() => {
                let reason = self.reason(DeleteReason::Observed);
                changes.push(Change::Deleted { old, last: new.clone(), reason });
            }
            old => self.differences(old, (!deleted).then(|| new.clone()), &mut changes),
        }
        let version = ResourceVersion::new(new.version());
        let has_changes = !changes.is_empty();
        let advance = |contents: &mut Contents| {
            let end = contents.log.end();
            self.update(contents, |status| {
                let before = status.clone();
                let order = Some(&version).partial_cmp(&before.version.as_ref());
                advance(status, version);
                status.content_version = status.version.clone();
                match order {
                    _ if !has_changes => {}
                    Some(Ordering::Greater) if !is_successor => {}
                    // Events that expire together are deleted at one version.
                    Some(Ordering::Equal) if !is_successor => status.raise_floor(&before),
                    _ => status.break_run(&before, end, true),
                }
            });
        };
        self.commit(changes, Insertions::default(), Some((&new, &text)), advance);
        if waits {
            self.store.recent.lock().push(new);
        }
    }

    /// Publishes a complete list, and marks the watch that follows it as live.
    pub fn replace(&self, list: List, version: ResourceVersion) {
        self.publish(list, version, None);
    }

    /// Publishes a complete list that was current at `since`, and that no watch follows yet.
    pub fn replace_as_stale(
        &self,
        list: List,
        version: ResourceVersion,
        fault: Fault,
        since: Instant,
    ) {
        self.publish(list, version, Some((fault, since)));
    }

    fn publish(&self, list: List, version: ResourceVersion, stale: Option<(Fault, Instant)>) {
        let (fault, lost_at) = stale.unzip();
        let content_version = Some(version.clone());
        let listed_status = ReflectorStatus {
            version: Some(version),
            content_version,
            fault,
            lost_at,
            ..ReflectorStatus::starting()
        };
        let List { objects: mut listed, mut insertions } = list;
        if self.version().is_some() {
            self.store.counters.relists.inc();
        }
        self.block_in_place_if_large(listed.len(), || {
            listed.sort_by(|a, b| a.key().cmp(b.key()));
            let staged = listed.len();
            listed.dedup_by(|a, b| a.key() == b.key());
            if listed.len() < staged {
                insertions = Insertions::default();
            }
            let mut changes = Vec::new();
            let mut stored = self.stored().into_iter().peekable();
            for new in listed {
                while let Some(old) = stored.next_if(|old| old.key() < new.key()) {
                    self.differences(Some(old), None, &mut changes);
                }
                let old = stored.next_if(|old| old.key() == new.key());
                self.differences(old, Some(new), &mut changes);
            }
            stored.for_each(|old| self.differences(Some(old), None, &mut changes));
            // Deletions first, since their time is unknown; then the rest as they happened.
            fn order(change: &Change) -> Option<(usize, &str)> {
                change.after().map(|new| version::sort_key(new.version()))
            }
            changes.sort_by(|a, b| order(a).cmp(&order(b)));
            let has_changes = !changes.is_empty();
            self.commit(changes, insertions, None, |contents| {
                let end = contents.log.end();
                self.update(contents, |status| {
                    let before = mem::replace(status, listed_status);
                    status.break_run(&before, end, has_changes || before.emptied);
                });
            });
            if staged >= LARGE_LIST {
                informerd_heap::release_free_pages();
            }
        });
    }

    /// As [`Self::set_fault`], and removes every object in the same step, because the resource
    /// itself is gone.
    pub fn set_gone(&self, fault: Fault, since: Instant) -> bool {
        let mut news = false;
        self.remove_all(DeleteReason::Inferred, |contents| {
            self.update(contents, |status| status.emptied = true);
            news = self.record_fault(contents, fault, since);
        });
        news
    }

    /// Takes the namespace out of the cache.
    pub fn leave(self) {
        self.remove_all(DeleteReason::LeftScope, |contents| {
            contents.reflectors.set(&self.namespace, None);
            contents.log.cursors.wake_all();
            self.store.waiters.lock().wake_all(&self.namespace);
        });
    }

    pub fn bookmark(&self, version: ResourceVersion) {
        self.store.write(|contents| self.update(contents, |status| advance(status, version)));
    }

    /// Marks the watch as live, and says whether that ends the cache's last fault.
    pub fn set_live(&self) -> bool {
        self.store.write(|contents| {
            self.update(contents, |status| (status.fault, status.lost_at) = (None, None));
            contents.troubled("").all(|(_, status)| status.fault.is_none())
        })
    }

    /// Marks the watch as down since `since`, unless it was already. Returns whether that is
    /// news: no reflector of the cache had a fault with this reason.
    pub fn set_fault(&self, fault: Fault, since: Instant) -> bool {
        self.store.write(|contents| self.record_fault(contents, fault, since))
    }

    fn record_fault(&self, contents: &mut Contents, fault: Fault, since: Instant) -> bool {
        let known = || contents.troubled("").filter_map(|(_, status)| status.fault.as_ref());
        let news = known().all(|known| known.reason != fault.reason);
        self.update(contents, |status| {
            if status.fault.replace(fault).is_none() {
                status.lost_at = Some(since);
            }
        });
        news
    }

    fn stored(&self) -> Vec<Arc<Object>> {
        self.store.read().objects(&self.namespace).cloned().collect()
    }

    /// Runs work that may touch every stored object, and `more` objects besides.
    fn block_in_place_if_large(&self, more: usize, work: impl FnOnce()) {
        const TYPICAL_BYTES: usize = 4096;
        let objects = self.store.read().count() + more;
        block_in_place_if_large(objects * TYPICAL_BYTES, work);
    }

    fn remove_all(&self, reason: DeleteReason, then: impl FnOnce(&mut Contents)) {
        let deleted = |old: Arc<Object>| Change::Deleted { last: old.clone(), old, reason };
        self.block_in_place_if_large(0, || {
            let changes = self.stored().into_iter().map(deleted).collect();
            self.commit(changes, Insertions::default(), None, then);
        });
    }

    /// In a cache with selectors, an object that goes may only have ceased to match them.
    fn reason(&self, reason: DeleteReason) -> DeleteReason {
        if self.store.transform.selected { DeleteReason::LeftScope } else { reason }
    }

    /// Appends the changes that turn `old` into `new`, which are under the same key.
    fn differences(
        &self,
        old: Option<Arc<Object>>,
        new: Option<Arc<Object>>,
        out: &mut Vec<Change>,
    ) {
        match (old, new) {
            (Some(old), Some(new)) if Arc::ptr_eq(&old, &new) => {}
            (Some(old), Some(new)) if old.uid() == new.uid() => {
                out.push(Change::Modified { old, new })
            }
            (old, new) => {
                let reason = self.reason(DeleteReason::Inferred);
                out.extend(old.map(|old| Change::Deleted { last: old.clone(), old, reason }));
                out.extend(new.map(Change::Added));
            }
        }
    }

    /// Changes the reflector's status, and wakes the waiters and watchers that this concerns.
    fn update(&self, contents: &mut Contents, change: impl FnOnce(&mut ReflectorStatus)) {
        let Some(before) = contents.reflectors.get(&self.namespace) else { return };
        let mut status = before.clone();
        change(&mut status);
        if status.health() != before.health() {
            contents.log.cursors.wake_all();
        }
        let reason = |status: &ReflectorStatus| status.fault.as_ref().map(|fault| fault.reason);
        let mut waiters = self.store.waiters.lock();
        match &status.version {
            _ if reason(&status) != reason(before) => waiters.wake_all(&self.namespace),
            Some(version) => waiters.reached(&self.namespace, version),
            None => {}
        }
        contents.reflectors.set(&self.namespace, Some(status));
    }

    /// Makes `changes`, and whatever `then` does, in one step. `event` is the object of the watch
    /// event that caused them, with its text. The changes of a list concern every watcher.
    fn commit(
        &self,
        changes: Vec<Change>,
        noted: Insertions,
        event: Option<(&Arc<Object>, &str)>,
        then: impl FnOnce(&mut Contents),
    ) {
        let text_of = |object: &Arc<Object>| {
            event.filter(|(own, _)| Arc::ptr_eq(own, object)).map(|(_, text)| text)
        };
        let addresses = match event {
            Some(_) => self.store.addresses(&changes, text_of),
            None => Addresses::default(),
        };
        self.store.compress_before(&changes);
        let mut contents = self.store.write_indexed(&changes, &noted, text_of);
        let has_listed = |status: &ReflectorStatus| status.version.is_some();
        if contents.reflectors.get(&self.namespace).is_some_and(has_listed) {
            contents.log.start_recording();
        }
        let first = contents.log.end();
        for change in changes {
            self.store.waiters.lock().changed(&self.namespace, change.object().key());
            contents.apply(change);
        }
        let entries = first..contents.log.end();
        let concerned = contents.log.cursors.route(entries, &addresses);
        then(&mut contents);
        drop(contents);
        self.store.log_budget.enforce_after_growth();
        concerned.iter().for_each(|cursor| cursor.wake());
        self.store.changed.send_replace(());
    }
}

/// Moves a reflector's version forward, and never back. Some servers give a DELETED event the
/// object's last version, and a watch from that version would repeat the events after it.
///
/// An aggregated API may give no version. After a list with none, the watch starts with the
/// existing objects in any order, so no event's version is a place to resume from.
fn advance(status: &mut ReflectorStatus, version: ResourceVersion) {
    let stays = |current: &ResourceVersion| current.is_empty() || version < *current;
    if !version.is_empty() && !status.version.as_ref().is_some_and(stays) {
        status.version = Some(version);
    }
}

/// Whether `parsed` is the stored object. The text is compared too, since a restored etcd hands
/// out old versions anew.
fn is_same(old: &Object, parsed: &ParsedMeta<'_>, text: &str) -> bool {
    old.version() == parsed.metadata.resource_version && old.json() == text
}
