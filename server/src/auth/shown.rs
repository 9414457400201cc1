//! The tokens that have been shown on one connection.
//!
//! A stream outlives the token that it began with. A client that has a new one shows it in any call
//! on the same connection, and its streams then go on under that. A token from another connection
//! does not count, or a stream whose token was revoked would live on its user's other tokens.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;

use super::Identity;

const MAX_REMEMBERED: usize = 16;

/// The tokens that were valid when they were shown, newest first.
#[derive(Default)]
pub struct ShownTokens(Mutex<VecDeque<(Arc<str>, Arc<Identity>)>>);

impl ShownTokens {
    pub(super) fn has(&self, token: &str) -> bool {
        self.0.lock().iter().any(|(known, _)| **known == *token)
    }

    pub(super) fn add(&self, token: &Arc<str>, identity: &Arc<Identity>) {
        let mut shown = self.0.lock();
        if shown.iter().all(|(known, _)| known != token) {
            shown.truncate(MAX_REMEMBERED - 1);
            shown.push_front((token.clone(), identity.clone()));
        }
    }

    /// The newest token of this user. An account that was deleted and made again is another user.
    pub(super) fn newest_of(&self, user: &Identity) -> Option<Arc<str>> {
        let shown = self.0.lock();
        let mut own =
            shown.iter().filter(|(_, it)| it.username == user.username && it.uid == user.uid);
        own.next().map(|(token, _)| token.clone())
    }
}
