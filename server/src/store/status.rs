//! How current a cache is: the health of each upstream watch, and their sum for a request.

use std::sync::Arc;

use tokio::time::Instant;

use super::Contents;
use crate::version::ResourceVersion;

/// Why a watch is not live. A later variant is the graver one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Syncing,
    Throttled,
    Upstream,
    Unreachable,
    Unauthorized,
    NotServed,
    Forbidden,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trouble {
    pub cause: Cause,
    pub message: Arc<str>,
}

impl Trouble {
    pub fn new(cause: Cause, message: impl Into<Arc<str>>) -> Self {
        Self { cause, message: message.into() }
    }

    /// Whether the cluster has said no, so that waiting is of no use.
    pub fn is_refusal(&self) -> bool {
        matches!(self.cause, Cause::Forbidden | Cause::NotServed)
    }
}

/// One upstream watch.
#[derive(Clone, Debug)]
pub struct Feed {
    /// Every change up to here is in the cache. `None` until the first sync.
    pub version: Option<ResourceVersion>,
    /// That of the last list or change, which a bookmark does not move.
    pub content_version: Option<ResourceVersion>,
    /// `None` while it is live.
    pub trouble: Option<Trouble>,
    /// When it was last live, if it has been and is not now.
    pub lost_at: Option<Instant>,
}

impl Feed {
    pub fn starting() -> Self {
        let trouble = Trouble::new(Cause::Syncing, "the first list is under way");
        Self { version: None, content_version: None, trouble: Some(trouble), lost_at: None }
    }

    pub fn is_synced(&self) -> bool {
        self.version.is_some()
    }
}

/// The sum of the feeds behind an answer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    /// The least of theirs.
    pub version: Option<ResourceVersion>,
    /// The gravest of theirs. The answer is stale if there is one.
    pub trouble: Option<Trouble>,
    /// The earliest of theirs.
    pub lost_at: Option<Instant>,
    /// Namespaces asked for that are outside the cache, or have not synced.
    pub missing: Vec<String>,
}

impl Contents {
    /// The feeds that fill `namespace`, each with its own.
    pub fn feeds<'a>(&'a self, namespace: &str) -> impl Iterator<Item = (&'a str, &'a Feed)> {
        let all = namespace.is_empty().then(|| self.feeds.iter());
        let one = || self.feeds.get_key_value(namespace).or_else(|| self.feeds.get_key_value(""));
        let one = if all.is_none() { one() } else { None };
        all.into_iter().flatten().chain(one).map(|(namespace, feed)| (namespace.as_str(), feed))
    }

    pub fn membership(&self) -> Option<&Feed> {
        self.membership.as_ref()
    }

    pub fn state(&self, namespace: &str) -> State {
        let mut state = State::default();
        let mut fed = false;
        for (name, feed) in self.feeds(namespace) {
            fed = true;
            state.add_trouble(feed);
            match (&feed.version, &state.version) {
                (Some(own), Some(least)) if own >= least => {}
                (Some(own), _) => state.version = Some(own.clone()),
                (None, _) => state.missing.extend((!name.is_empty()).then(|| name.to_owned())),
            }
        }
        if !fed && !namespace.is_empty() {
            state.missing.push(namespace.to_owned());
        }
        // A namespace that is being watched is current, whoever else should belong.
        if let Some(membership) = self.membership().filter(|_| namespace.is_empty() || !fed) {
            state.add_trouble(membership);
        }
        state
    }

    /// Whether all that should fill the cache has been listed at least once.
    pub fn is_synced(&self) -> bool {
        self.feeds.values().chain(&self.membership).all(Feed::is_synced)
    }
}

impl State {
    fn add_trouble(&mut self, feed: &Feed) {
        let cause = |trouble: &Option<Trouble>| trouble.as_ref().map(|trouble| trouble.cause);
        if cause(&feed.trouble) > cause(&self.trouble) {
            self.trouble = feed.trouble.clone();
        }
        self.lost_at = self.lost_at.into_iter().chain(feed.lost_at).min();
    }
}
