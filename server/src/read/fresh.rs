//! Reading one's own writes, and refusing stale answers.

use std::{collections::BTreeSet, time::Duration};

use informerd_syntax::version::ResourceVersion;
use tokio::time::timeout_at;

use super::View;
use crate::{
    model::{Deadline, Error, Key, Reason},
    store::Store,
};

const MAX_BYTES: usize = 128;

/// A write that a cache may not have seen yet.
#[derive(Clone, Debug)]
pub struct Barrier {
    version: Option<ResourceVersion>,
    gone_uid: Option<String>,
    /// Where the object with that UID is, once that is known.
    key: Option<Key>,
}

impl Barrier {
    /// `None` if both are empty.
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
        Ok((version.is_some() || gone_uid.is_some()).then_some(Self {
            version,
            gone_uid,
            key: None,
        }))
    }

    /// Whether the wait tells if an object exists.
    pub fn awaits_uid(&self) -> bool {
        self.gone_uid.is_some()
    }

    /// The wait for the version alone, if there is one.
    pub fn without_uid(self) -> Option<Self> {
        self.version.is_some().then_some(Self { gone_uid: None, ..self })
    }

    /// The fewest waits that imply all of `barriers`, which are of one resource and namespace:
    /// their highest version, once for each UID.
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

    /// Looks for the UID at this key alone.
    pub fn at(self, key: Key) -> Self {
        Self { key: Some(key), ..self }
    }

    /// Whether `cache` holds the write to `namespace`, or does not watch that namespace.
    pub fn is_passed(&mut self, store: &Store, namespace: &str) -> bool {
        let contents = store.read();
        if !contents.reflectors(namespace).all(|(_, status)| status.version >= self.version) {
            return false;
        }
        let Some(uid) = &self.gone_uid else { return true };
        let object = match &self.key {
            Some(key) => contents.get(key).filter(|object| object.uid() == uid),
            None => contents.objects(namespace).find(|object| object.uid() == uid),
        };
        self.key = self.key.take().or_else(|| object.map(|object| object.key().clone()));
        object.is_none_or(|object| object.is_terminating())
    }
}

impl View {
    pub async fn catch_up(&self, mut barrier: Barrier, deadline: Deadline) -> Result<(), Error> {
        let (store, namespace) = (&self.cache.store, &*self.filter.namespace);
        // Another namespace's watch may not get so far until its next bookmark.
        if store.read().reflectors(namespace).nth(1).is_some() {
            return Err(Reason::InvalidRequest.because(
                "this cache watches each namespace apart: give the `namespace` of the write with \
                 `min_resource_version` or `gone_uid`",
            ));
        }
        let (mut changed, deadline) = (store.subscribe(), deadline.for_write());
        while !barrier.is_passed(store, namespace) {
            if timeout_at(deadline, changed.changed()).await.is_err() {
                let state = store.read().freshness(namespace);
                let at = state.version.as_ref().map_or("none", ResourceVersion::as_str);
                let why = state.fault.as_ref().map_or(
                    "call again; a write outside its scope shows only with the next bookmark",
                    |fault| &fault.message,
                );
                let message = format!(
                    "the cache of {}, at version {at}, does not hold that write yet: {why}",
                    self.cache.resource
                );
                return Err(Reason::NotCaughtUp.because(message).with_freshness(state));
            }
        }
        Ok(())
    }

    pub fn check_staleness(&self, most: Duration) -> Result<(), Error> {
        let state = self.cache.store.read().freshness(&self.filter.namespace);
        match (state.lost_at.map(|at| at.elapsed()), &state.fault) {
            (Some(age), Some(fault)) if age > most => {
                let message = format!(
                    "the cache has been out of touch for {age:.1?}, past `max_staleness`: {}",
                    fault.message
                );
                Err(Reason::TooStale.because(message).with_freshness(state))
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
