//! Holds the snapshots of lists that are read in pages.
//!
//! A `continue` token names a snapshot and an offset in it. It works only for the caller and the
//! query that it was made for. The snapshot goes after its last page, or when no page has been asked
//! for in `limits.stallTimeout`. The token then gets 410, as the apiserver's does after a compaction.

use std::{collections::HashMap, sync::Arc, time::Duration};

use http::{Response, StatusCode};
use informerd_syntax::token::PageToken;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::{Bypass, list::Snapshot, request::Query, status};
use crate::{auth::Delegate, net::Body, quota::Share};

/// The apiserver's tokens are base64, and so have no dot.
const PREFIX: &str = "informerd.";
const MAX_HELD: usize = 256;

#[derive(Default)]
pub struct Pages(Mutex<HashMap<u128, Held>>);

struct Held {
    snapshot: Arc<Snapshot>,
    caller: Delegate,
    query: Query,
    expires: Instant,
}

/// One request for a page.
pub struct PageRequest<'a> {
    pub caller: &'a Delegate,
    pub query: &'a Query,
    pub limit: Option<usize>,
    pub stall_timeout: Duration,
}

pub fn is_token(text: &str) -> bool {
    parse(text).is_some()
}

fn parse(token: &str) -> Option<PageToken> {
    PageToken::parse(token.strip_prefix(PREFIX)?)
}

impl Pages {
    /// Replies with the first page, and holds the snapshot if it has more.
    pub fn first(
        self: &Arc<Self>,
        snapshot: Arc<Snapshot>,
        request: PageRequest<'_>,
    ) -> Result<Response<Body>, Bypass> {
        let id = rand::random();
        if request.limit.is_some_and(|limit| limit < snapshot.objects.len()) {
            let mut all = self.0.lock();
            let account = request.caller.account.as_ref();
            let own = all.values().filter(|held| {
                account.zip(held.caller.account.as_ref()).is_some_and(|(a, b)| Arc::ptr_eq(a, b))
            });
            let is_past_share =
                account.is_some_and(|account| own.count() >= account.limit(Share::Snapshots));
            if all.len() >= MAX_HELD || is_past_share {
                return Err(Bypass::TooManySnapshots);
            }
            let held = Held {
                snapshot: snapshot.clone(),
                caller: request.caller.clone(),
                query: request.query.clone(),
                expires: Instant::now() + request.stall_timeout,
            };
            all.insert(id, held);
            tokio::spawn(self.clone().expire(id));
        }
        Ok(self.page(id, snapshot, 0, request))
    }

    pub fn next(&self, token: &str, request: PageRequest<'_>) -> Response<Body> {
        match self.find(token, &request) {
            Some((id, snapshot, offset)) => self.page(id, snapshot, offset, request),
            None => status::reply(
                StatusCode::GONE,
                "the continue token has expired, or is for another caller or query: list again \
                 without it",
            ),
        }
    }

    fn find(&self, token: &str, request: &PageRequest<'_>) -> Option<(u128, Arc<Snapshot>, usize)> {
        let PageToken { id, offset } = parse(token)?;
        let mut all = self.0.lock();
        let held = all.get_mut(&id)?;
        let fits = held.caller.token == request.caller.token
            && held.query == *request.query
            && offset <= held.snapshot.objects.len();
        fits.then(|| {
            held.expires = Instant::now() + request.stall_timeout;
            (id, held.snapshot.clone(), offset)
        })
    }

    fn page(
        &self,
        id: u128,
        snapshot: Arc<Snapshot>,
        offset: usize,
        request: PageRequest<'_>,
    ) -> Response<Body> {
        let count = snapshot.objects.len();
        let end = request.limit.map_or(count, |limit| count.min(offset.saturating_add(limit)));
        if end == count {
            self.0.lock().remove(&id);
        }
        let token = (end < count).then(|| format!("{PREFIX}{}", PageToken { id, offset: end }));
        snapshot.reply(offset..end, token, request.stall_timeout, request.caller.account.clone())
    }

    async fn expire(self: Arc<Self>, id: u128) {
        loop {
            let Some(expires) = self.0.lock().get(&id).map(|held| held.expires) else { return };
            if expires <= Instant::now() {
                self.0.lock().remove(&id);
                return;
            }
            sleep_until(expires).await;
        }
    }
}
