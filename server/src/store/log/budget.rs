//! The memory that the change logs of all stores may take together.
//!
//! Any log may use what the others leave free. When the budget is spent, the largest logs are
//! trimmed to one size. So a busy cache never takes the history of a quiet one.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use parking_lot::Mutex;

use crate::store::Store;

/// A trim frees this fraction of the budget, so that few changes have to visit every store.
const SLACK_FRACTION: usize = 32;

pub struct LogBudget {
    limit: AtomicUsize,
    used: AtomicUsize,
    /// What was left after the last trim. Holds can keep that above the limit.
    after_trim: AtomicUsize,
    stores: Mutex<Vec<Weak<Store>>>,
}

impl LogBudget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self {
            limit: limit.into(),
            used: 0.into(),
            after_trim: 0.into(),
            stores: Mutex::default(),
        })
    }

    pub fn set_limit(&self, limit: usize) {
        self.limit.store(limit, Relaxed);
    }

    /// As [`Self::enforce`], for a writer: while holds keep the logs above the limit, it does not look
    /// at every cursor again for each change.
    pub(in crate::store) fn enforce_after_growth(&self) {
        let slack = self.limit.load(Relaxed) / SLACK_FRACTION;
        if self.used.load(Relaxed).abs_diff(self.after_trim.load(Relaxed)) > slack {
            self.enforce();
        }
    }

    /// Trims the logs if they have passed the limit. The caller must hold no store's lock.
    pub fn enforce(&self) {
        let limit = self.limit.load(Relaxed);
        if self.used.load(Relaxed) <= limit {
            return;
        }
        let stores: Vec<_> = self.stores.lock().iter().filter_map(Weak::upgrade).collect();
        let sizes: Vec<_> = stores.iter().map(|store| store.read().log.bytes()).collect();
        let share = fair_share(sizes.clone(), limit - limit / SLACK_FRACTION);
        for (store, _) in stores.iter().zip(sizes).filter(|(_, size)| *size > share) {
            let contents = &mut *store.contents.write();
            contents.log.trim(share, contents.bytes);
        }
        self.after_trim.store(self.used.load(Relaxed), Relaxed);
    }

    pub(in crate::store) fn register(&self, store: &Arc<Store>) {
        let mut stores = self.stores.lock();
        stores.retain(|store| store.strong_count() > 0);
        stores.push(Arc::downgrade(store));
    }

    pub(super) fn charge(&self, bytes: usize) {
        self.used.fetch_add(bytes, Relaxed);
    }

    pub(super) fn refund(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
    }
}

/// The largest size such that `sizes`, each cut to it, add up to at most `total`.
fn fair_share(mut sizes: Vec<usize>, mut total: usize) -> usize {
    sizes.sort_unstable();
    for (at, &size) in sizes.iter().enumerate() {
        let share = total / (sizes.len() - at);
        if size > share {
            return share;
        }
        total -= size;
    }
    usize::MAX
}

#[cfg(test)]
mod tests {
    use super::fair_share;

    #[test]
    fn small_logs_stay_whole_and_large_ones_split_the_rest() {
        assert_eq!(fair_share(vec![500, 10, 80, 20], 130), 50);
        assert_eq!(fair_share(vec![500, 10, 40, 20], 130), 60);
        assert_eq!(fair_share(vec![10, 20], 30), usize::MAX);
    }
}
