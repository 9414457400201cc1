//! Waits until a cache holds a caller's own write, or all that the apiserver has, and refuses
//! answers that are too stale.

use std::{collections::BTreeSet, time::Duration};

use informerd_syntax::version::ResourceVersion;
use tokio::time::{Instant, timeout_at};

use super::View;
use crate::{
    model::{Deadline, Error, IndexBy, Key, Reason},
    store::{Milestone, Store, Wakeup},
};

/// The longest resource version or UID that a request may give.
const MAX_BYTES: usize = 128;

/// A write that a cache may not have seen yet. The barrier is *passed* when the cache has reached
/// `version`, and the object with `gone_uid` is absent or terminating.
#[derive(Clone, Debug)]
pub struct Barrier {
    version: Option<ResourceVersion>,
    gone_uid: Option<String>,
    /// The key of the object with that UID, once it is known. It saves a scan of the namespace.
    key: Option<Key>,
}

impl Barrier {
    /// Returns `None` if both arguments are empty.
    pub fn parse(version: &str, gone_uid: &str) -> Result<Option<Self>, Error> {
        if version.len().max(gone_uid.len()) > MAX_BYTES {
            let message = format!("a resource version or a UID has at most {MAX_BYTES} bytes");
            return Err(Reason::TooLarge.because(message));
        }
        let decimal = || {
            ResourceVersion::decimal(version).ok_or_else(|| {
                Reason::InvalidVersion.because(format!(
                    "{version:?} is not a decimal resource version: send the \
                     metadata.resourceVersion that the write returned"
                ))
            })
        };
        let version = (!version.is_empty()).then(decimal).transpose()?;
        let gone_uid = (!gone_uid.is_empty()).then(|| gone_uid.to_owned());
        if version.is_none() && gone_uid.is_none() {
            return Ok(None);
        }
        Ok(Some(Self { version, gone_uid, key: None }))
    }

    pub fn of_version(version: ResourceVersion) -> Self {
        Self { version: Some(version), gone_uid: None, key: None }
    }

    /// Whether the barrier waits for a deletion. Such a wait reveals whether the object exists.
    pub fn awaits_uid(&self) -> bool {
        self.gone_uid.is_some()
    }

    /// The barrier for the version alone, if it has a version.
    pub fn without_uid(self) -> Option<Self> {
        self.version.is_some().then_some(Self { gone_uid: None, ..self })
    }

    /// Merges barriers of one resource and namespace into the fewest that imply them all. Each
    /// result has their highest version, and there is one result for each UID.
    pub fn merge(barriers: Vec<Self>) -> Vec<Self> {
        let versions = barriers.iter().filter_map(|barrier| barrier.version.as_ref());
        let version = versions.reduce(|a, b| if a < b { b } else { a }).cloned();
        let uids: BTreeSet<_> = barriers.into_iter().filter_map(|each| each.gone_uid).collect();
        let wait = |gone_uid| Self { version: version.clone(), gone_uid, key: None };
        if uids.is_empty() {
            return vec![wait(None)];
        }
        uids.into_iter().map(Some).map(wait).collect()
    }

    /// Makes the barrier look for its UID only at this key.
    pub fn at(self, key: Key) -> Self {
        Self { key: Some(key), ..self }
    }

    pub fn version(&self) -> Option<&ResourceVersion> {
        self.version.as_ref()
    }

    /// Returns `None` if `store` holds the write to `namespace`, or does not watch that namespace.
    /// Otherwise the result wakes when it is worth asking again.
    pub fn obstacle<'a>(&mut self, store: &'a Store, namespace: &str) -> Option<Wakeup<'a>> {
        let contents = store.read();
        if let Some(version) = &self.version {
            let has_reached = |own: &Option<_>| own.as_ref().is_some_and(|own| own >= version);
            let mut reflectors = contents.reflectors(namespace);
            if let Some((name, _)) = reflectors.find(|(_, status)| !has_reached(&status.version)) {
                return Some(store.wakeup(name, Milestone::version(version)));
            }
        }
        let uid = self.gone_uid.as_ref()?;
        let object = match &self.key {
            Some(key) => contents.get(key).filter(|object| object.uid() == uid).cloned(),
            None => match contents.lookup(&IndexBy::Uid, &[uid], namespace, 1) {
                Some(mut found) => found.objects.pop(),
                None => contents.objects(namespace).find(|object| object.uid() == uid).cloned(),
            },
        };
        let key = object.filter(|object| !object.is_terminating())?.key().clone();
        let (name, _) = contents.reflectors(key.namespace()).next()?;
        self.key = Some(key.clone());
        Some(store.wakeup(name, Milestone::ChangeOf(key)))
    }
}

impl View {
    /// Waits until the cache has passed `barrier`.
    pub async fn catch_up(&self, barrier: Barrier, deadline: Deadline) -> Result<(), Error> {
        self.require_one_reflector(
            "the `namespace` of the write with `min_resource_version` or `gone_uid`",
        )?;
        if self.passes(barrier, deadline.for_write()).await {
            return Ok(());
        }
        Err(self.behind("does not hold that write yet", "call again"))
    }

    /// Waits until the cache holds every write that the apiserver has made so far.
    pub async fn make_consistent(&mut self, deadline: Deadline) -> Result<(), Error> {
        self.require_one_reflector("`namespace` with `consistent`")?;
        if self.cache.started >= deadline.started && !self.is_stale() {
            self.is_consistent = true;
            return Ok(());
        }
        let give_up_at = deadline.for_write();
        let probe = self.cache.progress.current_version(&self.filter.namespace, deadline.started);
        let Ok(Some(current)) = Box::pin(timeout_at(give_up_at, probe)).await else {
            return Err(self.behind("cannot learn the apiserver's version", "call again"));
        };
        if current.number().is_none() {
            return Err(Reason::InvalidRequest.because(format!(
                "the versions of {} are not numbers, so no read of its cache can be `consistent`: \
                 ask the apiserver",
                self.cache.resource
            )));
        }
        let what = format!("has not reached the apiserver's version {current}");
        // Without a live watch, a higher version could be from before a restore of etcd.
        if !self.passes(Barrier::of_version(current), give_up_at).await || self.is_stale() {
            let mend = "call again. A quiet cache may need one more write in the cluster. That is not \
                        enough for Events, or with etcd older than 3.4.31 or 3.5.13";
            return Err(self.behind(&what, mend));
        }
        self.is_consistent = true;
        Ok(())
    }

    pub fn is_stale(&self) -> bool {
        self.cache.store.read().freshness(&self.filter.namespace).fault.is_some()
    }

    /// One wait would otherwise send requests for every namespace of the cache.
    fn require_one_reflector(&self, mend: &str) -> Result<(), Error> {
        if self.cache.store.read().reflectors(&self.filter.namespace).nth(1).is_none() {
            return Ok(());
        }
        let message = format!("this cache watches each namespace apart: give {mend}");
        Err(Reason::InvalidRequest.because(message))
    }

    async fn passes(&self, mut barrier: Barrier, give_up_at: Instant) -> bool {
        let namespace = &*self.filter.namespace;
        let version = barrier.version.clone();
        let wait = async {
            while let Some(obstacle) = barrier.obstacle(&self.cache.store, namespace) {
                obstacle.woken().await;
            }
        };
        let wait = self.cache.progress.prompt_during(namespace, version.as_ref(), wait);
        // Boxed, or the task of every call would have room for it.
        Box::pin(timeout_at(give_up_at, wait)).await.is_ok()
    }

    /// The error for a wait that has failed. The cache's fault, if it has one, replaces `mend`.
    fn behind(&self, what: &str, mend: &str) -> Error {
        let freshness = self.cache.store.read().freshness(&self.filter.namespace);
        let at = freshness.version.as_ref().map_or("none", ResourceVersion::as_str);
        let why = freshness.fault.as_ref().map_or(mend, |fault| &fault.message);
        let message =
            format!("the cache of {}, at version {at}, {what}: {why}", self.cache.resource);
        Reason::NotCaughtUp.because(message).with_freshness(freshness)
    }

    /// Fails if the cache has been out of touch with the apiserver for longer than `max_staleness`.
    pub fn check_staleness(&self, max_staleness: Duration) -> Result<(), Error> {
        let freshness = self.cache.store.read().freshness(&self.filter.namespace);
        match (freshness.lost_at.map(|at| at.elapsed()), &freshness.fault) {
            (Some(age), Some(fault)) if age > max_staleness => {
                let message = format!(
                    "the cache has been out of touch for {age:.1?}, past `max_staleness`: {}",
                    fault.message
                );
                Err(Reason::TooStale.because(message).with_freshness(freshness))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_merge_to_the_highest_version_and_keep_each_uid() {
        let merged = |writes: &[(&str, &str)]| -> Vec<_> {
            let barriers = writes.iter().map(|(at, uid)| Barrier::parse(at, uid).unwrap().unwrap());
            let show =
                |b: Barrier| b.version.unwrap().to_string() + &b.gone_uid.unwrap_or_default();
            Barrier::merge(barriers.collect()).into_iter().map(show).collect()
        };
        assert_eq!(merged(&[("9", ""), ("10", ""), ("8", "")]), ["10"]);
        assert_eq!(merged(&[("9", "a"), ("10", ""), ("", "b"), ("7", "a")]), ["10a", "10b"]);
    }
}
