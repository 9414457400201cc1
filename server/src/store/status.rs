//! How current a cache is: the health of each upstream watch, and their sum for a request.

use informerd_syntax::version::ResourceVersion;
use tokio::time::Instant;

use super::{Contents, Store};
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
}

impl Store {
    /// Records that the apiserver has had `version` since `since`, with each reflector of
    /// `namespace` that is still behind it.
    pub fn set_overdue(&self, namespace: &str, version: &ResourceVersion, since: Instant) {
        self.write(|contents| {
            let behind = contents.reflectors(namespace).filter(|(_, own)| own.is_behind(version));
            for name in behind.map(|(name, _)| name.to_owned()).collect::<Vec<_>>() {
                let status = contents.reflectors.entry(name);
                status.and_modify(|status| status.overdue = Some((version.clone(), since)));
            }
        });
    }
}

impl Contents {
    /// The reflectors that fill `namespace`, each with the namespace that it watches.
    pub fn reflectors<'a>(
        &'a self,
        namespace: &str,
    ) -> impl Iterator<Item = (&'a str, &'a ReflectorStatus)> {
        let all = namespace.is_empty().then(|| self.reflectors.iter());
        let one = || {
            self.reflectors.get_key_value(namespace).or_else(|| self.reflectors.get_key_value(""))
        };
        let one = if all.is_none() { one() } else { None };
        all.into_iter().flatten().chain(one).map(|(namespace, status)| (namespace.as_str(), status))
    }

    pub fn membership(&self) -> Option<&ReflectorStatus> {
        self.membership.as_ref()
    }

    pub fn freshness(&self, namespace: &str) -> Freshness {
        let mut state = Freshness::default();
        let mut watched = false;
        for (name, status) in self.reflectors(namespace) {
            watched = true;
            state.add_fault(status.fault.as_ref(), status.lost_at);
            if let Some((version, since)) = &status.overdue
                && status.is_behind(version)
            {
                let message = format!(
                    "the apiserver has version {version}, but its watch has not brought it: the \
                     apiserver's own watch of etcd may be stuck"
                );
                state.add_fault(Some(&Fault::new(FaultReason::Upstream, message)), Some(*since));
            }
            match (&status.version, &state.version) {
                (Some(own), Some(least)) if own >= least => {}
                (Some(own), _) => state.version = Some(own.clone()),
                (None, _) => state.missing.extend((!name.is_empty()).then(|| name.to_owned())),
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
        self.reflectors.values().chain(&self.membership).all(|status| status.version.is_some())
    }
}
