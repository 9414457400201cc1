//! Finds the place in a store's log from which a token, or an exact watch, goes on.
//!
//! In the store that made it, a token is a position. In any other it is a resource version, which
//! counts only if the other store has the same source and its log reaches back to that version.

use informerd_syntax::token::Token;
use ring::digest::{SHA256, digest};
use tokio::time::timeout_at;

use super::{Barrier, Changed, Filter, View};
use crate::{
    model::Deadline,
    registry::Cache,
    store::{Contents, Run, Store},
};

/// Where an exact watch starts.
#[derive(Clone, Copy)]
pub struct Since {
    pub(super) run: Run,
    /// A version and its position in the log. With `None`, the watch starts with a snapshot.
    pub(super) point: Option<(u64, u64)>,
}

impl View {
    /// The start of an exact watch: after `version`, or with `None` at a snapshot. Returns `None`
    /// if the log can't serve it. A version that the cache has yet to reach is the end of the log.
    pub fn since(&self, version: Option<u64>) -> Option<Since> {
        let contents = self.cache.store.read();
        let history = contents.history(&self.filter.namespace)?;
        let point = match version {
            Some(version) => Some((version.min(history.version), history.position_after(version)?)),
            None => None,
        };
        Some(Since { run: history.run, point })
    }

    /// Waits for the version of a token from a replica that was ahead. If that fails, the watch resets.
    pub(super) async fn reach_token(&self, token: Token, changed: &Changed, deadline: Deadline) {
        let Cache { store, progress, .. } = &*self.cache;
        let namespace = &self.filter.namespace;
        let own = store.read().history(namespace).map(|history| history.version);
        let Some(version) = token.version.filter(|version| own.is_some_and(|own| own < *version))
        else {
            return;
        };
        if token.epoch == store.epoch || !fits(&token, store, &self.filter, changed) {
            return;
        }
        // If etcd lacks the version it was restored, and will use that version for another change.
        let current = progress.current_version(namespace, deadline.started);
        let current = Box::pin(timeout_at(deadline.for_write(), current)).await;
        if current.is_ok_and(|current| current >= Some(version.into())) {
            self.catch_up(Barrier::of_version(version.into()), deadline).await.ok();
        }
    }
}

/// Identifies in a token what a watch is sent. Every replica computes the same value.
pub(super) fn watch_digest(store: &Store, filter: &Filter, changed: &Changed) -> u64 {
    digest_of(&format!("{} {filter:?} {changed:?}", store.transform.source))
}

/// Likewise for a list. Its reader has the whole state, so its watch may have any `changed`.
pub(super) fn list_digest(store: &Store, filter: &Filter) -> u64 {
    digest_of(&format!("{} {filter:?} list", store.transform.source))
}

fn digest_of(text: &str) -> u64 {
    let hash = digest(&SHA256, text.as_bytes());
    hash.as_ref().first_chunk().copied().map_or(0, u64::from_be_bytes) & Token::MAX_FILTER
}

/// Whether the token was made for these objects and this filter.
pub(super) fn fits(token: &Token, store: &Store, filter: &Filter, changed: &Changed) -> bool {
    token.filter == watch_digest(store, filter, changed)
        || token.filter == list_digest(store, filter)
}

/// The position of a token that fits, unless the store can't tell what its reader has missed.
pub(super) fn position(
    token: &Token,
    store: &Store,
    contents: &Contents,
    namespace: &str,
) -> Option<u64> {
    if token.epoch == store.epoch {
        return Some(token.position);
    }
    let history = contents.history(namespace)?;
    // A version that the store has not reached may be from before a restore of etcd.
    history.position_after(token.version.filter(|version| *version <= history.version)?)
}
