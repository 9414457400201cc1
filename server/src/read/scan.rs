//! Walks a snapshot in steps. Each step is bounded both in the bytes that it returns and in the
//! JSON that it reads, so that a large list neither fills memory nor keeps the thread.

#[cfg(test)]
mod tests;

use std::{mem, sync::Arc, vec};

use informerd_syntax::token::Token;

use super::{DecodedObject, Filter, Projection, filter::FEW};
use crate::{
    model::{Error, Freshness, Pace},
    quota::{Account, Permit, Share},
    store::Object,
};

/// The most that one message holds, unless it is a single object. A reader that has stalled keeps
/// about this much in each buffer on the way to it.
const BATCH_BYTES: usize = 48 << 10;
/// How much JSON one step may read before other tasks get the thread.
const WORK_BYTES: usize = 512 << 10;

/// How much of its allowances one step has used.
pub(super) struct Budget {
    bytes: usize,
    work: usize,
    /// The work of an expression does not follow from the size of the JSON, so it is timed.
    pace: Option<Pace>,
}

impl Budget {
    pub fn new(filter: &Filter) -> Self {
        Self { bytes: 0, work: 0, pace: filter.errors.is_some().then(Pace::default) }
    }

    /// Counts `cost` bytes of JSON as read. Returns false if the allowance was already used up.
    pub fn spend_work(&mut self, cost: usize) -> bool {
        let is_late = self.work > 0 && self.pace.as_ref().is_some_and(Pace::is_spent);
        let allowed = self.work < WORK_BYTES && !is_late;
        self.work += cost;
        allowed
    }

    /// Counts `weight` bytes of the message. Returns false if they do not fit in it. The first
    /// object always fits.
    pub fn spend_bytes(&mut self, weight: usize) -> bool {
        let fits = self.bytes == 0 || self.bytes + weight <= BATCH_BYTES;
        self.bytes += weight;
        fits
    }
}

/// The matching objects of a snapshot. The scan shares the objects with the store, and drops its reference to each as it passes it.
pub(super) struct Scan {
    candidates: vec::IntoIter<Arc<Object>>,
    /// An object that matched, but did not fit in the last step.
    next_match: Option<DecodedObject>,
    /// Its place in a caller's share of snapshots.
    pub permit: Option<Permit>,
}

impl Scan {
    /// Goes through `candidates` in the apiserver's order. They may be in any order, and may repeat.
    pub fn new(mut candidates: Vec<Arc<Object>>) -> Self {
        candidates.sort_by(|a, b| a.key().cmp(b.key()));
        candidates.dedup_by(|a, b| Arc::ptr_eq(a, b));
        Self::in_order(candidates)
    }

    pub fn in_order(candidates: Vec<Arc<Object>>) -> Self {
        Self { candidates: candidates.into_iter(), next_match: None, permit: None }
    }

    pub fn is_done(&self) -> bool {
        self.next_match.is_none() && self.candidates.len() == 0
    }

    /// Returns up to `limit` more objects. It may return none even though the scan is not done.
    pub fn step(
        &mut self,
        filter: &Filter,
        projection: &Projection,
        limit: usize,
    ) -> Vec<DecodedObject> {
        let mut budget = Budget::new(filter);
        let mut found = Vec::new();
        loop {
            if let Some(object) = &self.next_match {
                budget.work += projection.cost(object);
                if found.len() >= limit || !budget.spend_bytes(projection.weight(object)) {
                    return found;
                }
                found.extend(self.next_match.take());
            }
            let Some(candidate) = self.candidates.as_slice().first() else { return found };
            if !budget.spend_work(filter.cost(candidate)) {
                return found;
            }
            let candidate = self.candidates.next().map(DecodedObject::new);
            self.next_match = candidate.filter(|object| filter.matches(object));
        }
    }
}

/// The answer to a list or an index lookup, which is read a page at a time.
pub struct Listing {
    scan: Scan,
    filter: Arc<Filter>,
    /// How many more objects the request's limit allows.
    remaining: usize,
    started: bool,
    pub freshness: Freshness,
    /// The cache leaves fields out of its objects.
    pub partial: bool,
    /// Where a watch goes on from the snapshot. A lookup has none.
    pub token: Option<Token>,
}

pub struct Page {
    pub objects: Vec<DecodedObject>,
    pub last: bool,
    /// The request's limit left out an object that matches.
    pub truncated: bool,
}

impl Listing {
    pub(super) fn new(
        scan: Scan,
        filter: Arc<Filter>,
        limit: Option<usize>,
        freshness: Freshness,
        partial: bool,
    ) -> Self {
        let remaining = limit.unwrap_or(usize::MAX);
        Self { scan, filter, remaining, started: false, freshness, partial, token: None }
    }

    /// Counts a large snapshot against the caller's share, or refuses it.
    pub(super) fn within_share(mut self, account: Option<&Arc<Account>>) -> Result<Self, Error> {
        let payer = account.filter(|_| self.scan.candidates.len() > FEW);
        self.scan.permit = payer.map(|account| account.take(Share::Snapshots)).transpose()?;
        Ok(self)
    }

    /// For a reader that keeps the objects, and with them their place in the share.
    pub fn into_permit(self) -> Option<Permit> {
        self.scan.permit
    }

    /// Returns the next page. Only the last page can be empty.
    pub async fn next(&mut self, projection: &Projection) -> Page {
        loop {
            // Other tasks run between steps, so that a long list delays no event.
            if mem::replace(&mut self.started, true) {
                tokio::task::yield_now().await;
            }
            let objects = self.scan.step(&self.filter, projection, self.remaining);
            self.remaining -= objects.len();
            let truncated = self.remaining == 0 && self.scan.next_match.is_some();
            let last = truncated || self.scan.is_done();
            if let Some(report) = self.filter.report() {
                self.freshness.expressions = Some(report);
            }
            if last || !objects.is_empty() {
                return Page { objects, last, truncated };
            }
        }
    }

    /// Hands every object that is left to `visit`, which may decode it and evaluate an expression.
    /// Returns the freshness, with the failures of that expression.
    pub(super) async fn visit(
        mut self,
        mut visit: impl FnMut(DecodedObject) -> Result<(), Error>,
    ) -> Result<Freshness, Error> {
        loop {
            let page = self.next(&Projection::Keys).await;
            let mut pace = Pace::default();
            for object in page.objects {
                visit(object)?;
                pace.keep().await;
            }
            if page.last {
                return Ok(Freshness { expressions: self.filter.report(), ..self.freshness });
            }
        }
    }
}
