//! How current a cache is: the health of each upstream watch, and their sum for a request.

use std::collections::{BTreeMap, BTreeSet};

use informerd_syntax::version::{ResourceVersion, sort_key};
use tokio::time::Instant;

use super::{Contents, Run, Store};
use crate::model::{Fault, FaultReason, Freshness};

/// The state of one reflector.
#[derive(Clone, Debug)]
pub struct ReflectorStatus {
    /// Every change up to here is in the cache. `None` until the first sync.
    pub version: Option<ResourceVersion>,
    /// The resourceVersion of the last list or object event. Bookmarks do not advance it.
    pub content_version: Option<ResourceVersion>,
    /// `None` while it is live.
    pub fault: Option<Fault>,
    /// When it was last live, if it has been and is not now.
    pub lost_at: Option<Instant>,
    /// The objects were removed because their CRD was deleted, and no list has come since. So the
    /// contents are not those of `version`, and say nothing about a CRD that was installed again.
    pub emptied: bool,
    /// A version that the apiserver has had since this time, and that the watch should long have
    /// brought. The reflector counts as stale until it gets there, though its watch is open.
    pub overdue: Option<(ResourceVersion, Instant)>,
    pub run: Run,
}

impl ReflectorStatus {
    pub fn starting() -> Self {
        let fault = Fault::new(FaultReason::Syncing, "the first list is under way");
        Self {
            version: None,
            content_version: None,
            fault: Some(fault),
            lost_at: None,
            emptied: false,
            overdue: None,
            run: Run::default(),
        }
    }

    /// Whether it has yet to reach `version`.
    pub fn is_behind(&self, version: &ResourceVersion) -> bool {
        self.version.as_ref().is_none_or(|own| own < version)
    }

    /// Whether it holds a list, with the changes since, from which reads can be answered.
    pub fn is_synced(&self) -> bool {
        self.version.is_some() && !self.emptied
    }

    /// The overdue version, unless it has been reached.
    fn overdue(&self) -> Option<&(ResourceVersion, Instant)> {
        self.overdue.as_ref().filter(|(version, _)| self.is_behind(version))
    }

    /// All that watchers are told of it, but for its version.
    pub(super) fn health(&self) -> impl PartialEq + '_ {
        (&self.fault, self.version.is_some(), self.overdue(), self.run.id)
    }

    fn is_troubled(&self) -> bool {
        self.fault.is_some() || self.version.is_none() || self.overdue().is_some()
    }
}

/// The status of each reflector, by its namespace. The state of the whole cache is read from the
/// two sets, so that its cost does not grow with the number of healthy namespaces.
#[derive(Default)]
pub(super) struct Reflectors {
    statuses: BTreeMap<String, ReflectorStatus>,
    troubled: BTreeSet<String>,
    /// The sort key of each version, with its namespace.
    by_version: BTreeSet<(usize, String, String)>,
}

impl Reflectors {
    pub fn get(&self, namespace: &str) -> Option<&ReflectorStatus> {
        self.statuses.get(namespace)
    }

    /// Replaces the status of `namespace`, or with `None` removes it.
    pub fn set(&mut self, namespace: &str, status: Option<ReflectorStatus>) {
        let place = |status: &ReflectorStatus| {
            let (len, version) = sort_key(status.version.as_ref()?.as_str());
            Some((len, version.to_owned(), namespace.to_owned()))
        };
        if let Some(old) = self.statuses.remove(namespace).as_ref().and_then(place) {
            self.by_version.remove(&old);
        }
        self.troubled.remove(namespace);
        let Some(status) = status else { return };
        self.by_version.extend(place(&status));
        self.troubled.extend(status.is_troubled().then(|| namespace.to_owned()));
        self.statuses.insert(namespace.to_owned(), status);
    }
}

impl Store {
    /// Records that the apiserver has had `version` since `since`, with each reflector of
    /// `namespace` that is still behind it.
    pub fn set_overdue(&self, namespace: &str, version: &ResourceVersion, since: Instant) {
        self.write(|contents| {
            let behind = contents.reflectors(namespace).filter(|(_, own)| own.is_behind(version));
            let behind: Vec<_> = behind.map(|(name, own)| (name.to_owned(), own.clone())).collect();
            for (name, status) in behind {
                let overdue = Some((version.clone(), since));
                contents.reflectors.set(&name, Some(ReflectorStatus { overdue, ..status }));
            }
            contents.log.cursors.wake_all();
        });
    }
}

impl Contents {
    /// The reflectors that fill `namespace`, each with the namespace that it watches.
    pub fn reflectors<'a>(
        &'a self,
        namespace: &str,
    ) -> impl Iterator<Item = (&'a str, &'a ReflectorStatus)> {
        let statuses = &self.reflectors.statuses;
        let all = namespace.is_empty().then(|| statuses.iter());
        let one = || statuses.get_key_value(namespace).or_else(|| statuses.get_key_value(""));
        let one = if all.is_none() { one() } else { None };
        all.into_iter().flatten().chain(one).map(|(namespace, status)| (namespace.as_str(), status))
    }

    /// Those of [`Self::reflectors`] that have a fault, are overdue or have never synced.
    pub fn troubled<'a>(
        &'a self,
        namespace: &str,
    ) -> impl Iterator<Item = (&'a str, &'a ReflectorStatus)> {
        let Reflectors { statuses, troubled, .. } = &self.reflectors;
        let all = namespace.is_empty().then(|| troubled.iter());
        let one = if all.is_none() { self.reflectors(namespace).next() } else { None };
        (all.into_iter().flatten().map(|name| (name.as_str(), &statuses[name])))
            .chain(one.filter(|(_, status)| status.is_troubled()))
    }

    pub fn membership(&self) -> Option<&ReflectorStatus> {
        self.membership.as_ref()
    }

    pub fn freshness(&self, namespace: &str) -> Freshness {
        let earliest = match (namespace, self.reflectors.by_version.first()) {
            ("", Some((.., earliest))) => earliest,
            _ => namespace,
        };
        let earliest = self.reflectors(earliest).next();
        let watched = earliest.is_some();
        let version = earliest.and_then(|(_, status)| status.version.clone());
        let mut state = Freshness { version, ..Freshness::default() };
        for (name, status) in self.troubled(namespace) {
            state.add_fault(status.fault.as_ref(), status.lost_at);
            if let Some((version, since)) = status.overdue() {
                let message = format!(
                    "the apiserver has version {version}, but its watch has not brought it: the \
                     apiserver's own watch of etcd may be stuck"
                );
                state.add_fault(Some(&Fault::new(FaultReason::Upstream, message)), Some(*since));
            }
            if status.version.is_none() && !name.is_empty() {
                state.missing.push(name.to_owned());
            }
        }
        if !watched && !namespace.is_empty() {
            state.missing.push(namespace.to_owned());
        }
        // A namespace that is being watched is current, whoever else should belong.
        if let Some(membership) = self.membership().filter(|_| namespace.is_empty() || !watched) {
            state.add_fault(membership.fault.as_ref(), membership.lost_at);
        }
        state
    }

    /// Whether all that should fill the cache has been listed at least once.
    pub fn is_synced(&self) -> bool {
        let troubled = self.troubled("").map(|(_, status)| status);
        troubled.chain(&self.membership).all(|status| status.version.is_some())
    }
}
