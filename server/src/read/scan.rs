//! Walks a snapshot in steps that are bounded in bytes and in work.

use std::{mem, sync::Arc, vec};

use super::{DecodedObject, Filter, Projection};
use crate::{model::Freshness, store::Object};

/// The most that one message holds, unless it is a single object. It is also about what a
/// reader that has stalled keeps in each buffer on the way to it.
const BATCH_BYTES: usize = 48 << 10;
/// How much JSON one step may read before other tasks get the thread.
const WORK_BYTES: usize = 512 << 10;

/// What one step has used of its allowance.
#[derive(Default)]
pub(super) struct Budget {
    bytes: usize,
    work: usize,
}

impl Budget {
    /// Whether there was any work left, of which `cost` is now used.
    pub fn work(&mut self, cost: usize) -> bool {
        let left = self.work < WORK_BYTES;
        self.work += cost;
        left
    }

    /// Whether `weight` more fits in the message. The first object always does.
    pub fn add(&mut self, weight: usize) -> bool {
        let fits = self.bytes == 0 || self.bytes + weight <= BATCH_BYTES;
        self.bytes += weight;
        fits
    }
}

/// The matching objects of a snapshot, in the apiserver's order. It shares them with the
/// cache, and lets go of each as it passes.
pub(super) struct Scan {
    objects: vec::IntoIter<Arc<Object>>,
    /// One that matched, and did not fit.
    ahead: Option<DecodedObject>,
}

impl Scan {
    pub fn new(mut objects: Vec<Arc<Object>>) -> Self {
        objects.sort_by(|a, b| a.key().cmp(b.key()));
        objects.dedup_by(|a, b| Arc::ptr_eq(a, b));
        Self { objects: objects.into_iter(), ahead: None }
    }

    pub fn is_done(&self) -> bool {
        self.ahead.is_none() && self.objects.len() == 0
    }

    /// Up to `most` more. It may be none even though the scan is not done.
    pub fn step(
        &mut self,
        filter: &Filter,
        projection: &Projection,
        most: usize,
    ) -> Vec<DecodedObject> {
        let (mut budget, mut found) = (Budget::default(), Vec::new());
        loop {
            let room = found.len() < most;
            found
                .extend(self.ahead.take_if(|object| room && budget.add(projection.weight(object))));
            let affordable = |object: &Arc<Object>| budget.work(filter.cost(object));
            if self.ahead.is_some() || !self.objects.as_slice().first().is_some_and(affordable) {
                return found;
            }
            self.ahead =
                self.objects.next().map(DecodedObject::new).filter(|object| filter.matches(object));
        }
    }
}

/// The answer to a list or a lookup.
pub struct Listing {
    scan: Scan,
    filter: Arc<Filter>,
    left: usize,
    begun: bool,
    pub freshness: Freshness,
    /// The cache leaves fields out of its objects.
    pub partial: bool,
}

pub struct Page {
    pub objects: Vec<DecodedObject>,
    pub last: bool,
    /// The limit left out an object.
    pub truncated: bool,
}

impl Listing {
    pub(super) fn new(
        objects: Vec<Arc<Object>>,
        filter: Arc<Filter>,
        limit: Option<usize>,
        freshness: Freshness,
        partial: bool,
    ) -> Self {
        let left = limit.unwrap_or(usize::MAX);
        Self { scan: Scan::new(objects), filter, left, begun: false, freshness, partial }
    }

    /// Only the last page can be empty.
    pub async fn next(&mut self, projection: &Projection) -> Page {
        loop {
            // Events that have arrived go first.
            if mem::replace(&mut self.begun, true) {
                tokio::task::yield_now().await;
            }
            let objects = self.scan.step(&self.filter, projection, self.left);
            self.left -= objects.len();
            let truncated = self.left == 0 && self.scan.ahead.is_some();
            let last = truncated || self.scan.is_done();
            if last || !objects.is_empty() {
                return Page { objects, last, truncated };
            }
        }
    }
}
