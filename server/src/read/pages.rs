//! Pages of one sorted snapshot, which is held from one call to the next.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use informerd_syntax::token::PageToken;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{Fingerprint, Listing, Order, Query, Reader, order::Sorted, reader::Verb, scan::Scan};
use crate::{
    model::{Error, Reason},
    quota::{Account, Share},
};

/// How many snapshots a sidecar holds. A caller of a shared service has its `maxSnapshots`.
const MAX_HELD: usize = 32;

pub struct PageRequest {
    pub order: Order,
    pub size: Option<usize>,
    /// Empty for the first page.
    pub token: String,
}

pub struct SortedPage {
    pub listing: Listing,
    pub total: usize,
    pub next_token: Option<String>,
}

#[derive(Default)]
pub struct Snapshots(Mutex<HashMap<u128, Held>>);

struct Held {
    sorted: Arc<Sorted>,
    /// Empty outside shared mode.
    username: String,
    /// That of the caller and of all that decides the objects and their order.
    question: Fingerprint,
    expires: Instant,
    _expiry: AbortOnDropHandle<()>,
}

impl Reader {
    pub async fn page(
        &self,
        snapshots: &Arc<Snapshots>,
        query: &Query,
        request: &PageRequest,
    ) -> Result<SortedPage, Error> {
        let PageRequest { order, size, token } = request;
        let username = self.caller.as_ref().map_or("", |caller| caller.username());
        let Query { resource, namespace, labels, fields, filter, cached_scope, .. } = query;
        let selection = (resource, namespace, labels, fields, filter, cached_scope);
        let question = Fingerprint::of((username, selection, format!("{order:?}")));
        let inputs = order.by.as_ref().into();
        let (id, start, sorted) = if token.is_empty() {
            let view = self.open_to_list(query, &inputs).await?;
            (rand::random(), 0, Arc::new(order.sort(&view).await?))
        } else {
            let PageToken { id, offset: start } = parse(token)?;
            let sorted = snapshots.find(id, question)?;
            // The permission is checked for every page.
            self.open(&query.clone().continued(), Verb::List, &inputs).await?;
            (id, start, sorted)
        };
        let rest = sorted.objects.get(start..).ok_or_else(invalid_token)?;
        let objects = &rest[..rest.len().min(size.unwrap_or(usize::MAX))];
        let has_more = objects.len() < rest.len();
        // After the last page the snapshot stays a little, in case that reply is lost.
        let limits = self.registry.limits();
        let lifetime = if has_more { limits.idle_timeout } else { limits.stall_timeout };
        if has_more || start > 0 {
            snapshots.hold(id, &sorted, self.account(), question, lifetime);
        }
        let scan = Scan::in_order(objects.to_vec());
        Ok(SortedPage {
            listing: Listing::new(
                scan,
                Arc::default(),
                None,
                sorted.freshness.clone(),
                sorted.partial,
            )
            .within_share(self.account())?,
            total: sorted.total,
            next_token: has_more
                .then(|| PageToken { id, offset: start + objects.len() }.to_string()),
        })
    }
}

fn parse(text: &str) -> Result<PageToken, Error> {
    PageToken::parse(text).filter(|token| token.to_string() == text).ok_or_else(invalid_token)
}

fn invalid_token() -> Error {
    Reason::InvalidToken.because(
        "`page_token` is not one that this request was sent: pass it unchanged, and repeat the \
         request of the first page",
    )
}

impl Snapshots {
    fn find(&self, id: u128, question: Fingerprint) -> Result<Arc<Sorted>, Error> {
        match self.0.lock().get(&id) {
            Some(held) if held.question == question => Ok(held.sorted.clone()),
            Some(_) => Err(invalid_token()),
            None => Err(Reason::PageExpired.because(
                "the snapshot of `page_token` has expired, or is on another replica: start again \
                 from the first page",
            )),
        }
    }

    /// Most callers never ask for a second page. So one that has no room left is not refused, and
    /// loses the snapshot that would have expired first.
    fn hold(
        self: &Arc<Self>,
        id: u128,
        sorted: &Arc<Sorted>,
        account: Option<&Arc<Account>>,
        question: Fingerprint,
        lifetime: Duration,
    ) {
        let username = account.map_or("", |account| &account.username);
        let most = account.map_or(MAX_HELD, |account| account.limit(Share::Snapshots));
        let mut all = self.0.lock();
        let own = || all.iter().filter(|(other, held)| **other != id && held.username == username);
        let first_to_expire = own().min_by_key(|(_, held)| held.expires).map(|(id, _)| *id);
        let evicted = first_to_expire.filter(|_| own().count() >= most);
        let _freed_after_the_lock = evicted.and_then(|id| all.remove(&id));
        let expiry = tokio::spawn(Self::expire(Arc::downgrade(self), id, lifetime));
        let held = Held {
            sorted: sorted.clone(),
            username: username.to_owned(),
            question,
            expires: Instant::now() + lifetime,
            _expiry: AbortOnDropHandle::new(expiry),
        };
        all.insert(id, held);
        drop(all);
    }

    async fn expire(snapshots: Weak<Self>, id: u128, lifetime: Duration) {
        sleep(lifetime).await;
        let _freed_after_the_lock = snapshots.upgrade().and_then(|all| all.0.lock().remove(&id));
    }
}
