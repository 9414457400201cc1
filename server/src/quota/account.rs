//! What one caller holds.

use std::{
    collections::HashMap,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{ANONYMOUS, Share, cpu::Cpu, turns::Line};
use crate::model::{Error, Reason};

const SHARES: usize = Share::ALL.len();

pub struct Account {
    pub username: String,
    pub(super) opened: Instant,
    pub(super) cpu: Cpu,
    pub(super) line: Line,
    limits: [AtomicUsize; SHARES],
    refusals: [AtomicU64; SHARES],
    /// By share, and by the cache for a share that holds for each cache. No amount is zero.
    held: Mutex<HashMap<(Share, u64), usize>>,
    last_call: Mutex<Instant>,
    /// How many accounts of known users there are.
    users: Arc<AtomicUsize>,
}

/// An amount of one share, and the memory that goes with it. Both are given back when this is dropped.
pub struct Permit {
    pub account: Arc<Account>,
    key: (Share, u64),
    amount: AtomicUsize,
    bytes: AtomicUsize,
}

impl Account {
    pub(super) fn new(
        username: &str,
        limits: [usize; SHARES],
        users: Arc<AtomicUsize>,
    ) -> Arc<Self> {
        users.fetch_add(usize::from(username != ANONYMOUS), Relaxed);
        Arc::new(Self {
            username: username.to_owned(),
            opened: Instant::now(),
            cpu: Cpu::default(),
            line: Line::open(),
            limits: limits.map(AtomicUsize::new),
            refusals: Default::default(),
            held: Mutex::default(),
            last_call: Instant::now().into(),
            users,
        })
    }

    pub fn limit(&self, share: Share) -> usize {
        self.limits[share as usize].load(Relaxed)
    }

    /// For a share that holds for each cache, it is the amount in the cache that has most.
    pub fn held(&self, share: Share) -> usize {
        let held = self.held.lock();
        held.iter().filter(|(key, _)| key.0 == share).map(|(_, amount)| *amount).max().unwrap_or(0)
    }

    pub fn left(&self, share: Share) -> usize {
        self.limit(share).saturating_sub(self.held(share))
    }

    pub fn has_memory(&self) -> bool {
        self.left(Share::Memory) > 0
    }

    pub fn refusals(&self, share: Share) -> u64 {
        self.refusals[share as usize].load(Relaxed)
    }

    /// Takes one of a share, or refuses.
    pub fn take(self: &Arc<Self>, share: Share) -> Result<Permit, Error> {
        self.try_take(share, 0).ok_or_else(|| self.refuse(share))
    }

    /// Takes one of a share if any is left. `cache` is 0 unless the share holds for each cache.
    pub fn try_take(self: &Arc<Self>, share: Share, cache: u64) -> Option<Permit> {
        let key = (share, cache);
        let mut held = self.held.lock();
        let amount = held.entry(key).or_default();
        (*amount < self.limit(share)).then(|| {
            *amount += 1;
            Permit { account: self.clone(), key, amount: 1.into(), bytes: 0.into() }
        })
    }

    /// A permit for nothing yet, whose amount follows what can't be refused: see [`Permit::set`].
    pub fn gauge(self: &Arc<Self>, share: Share) -> Permit {
        Permit { account: self.clone(), key: (share, 0), amount: 0.into(), bytes: 0.into() }
    }

    /// Counts a refusal, and words it.
    pub fn refuse(&self, share: Share) -> Error {
        self.refusals[share as usize].fetch_add(1, Relaxed);
        let mend = share.key().map(|key| {
            format!(", or raise limits.perCaller.{key} or the caller's own {key} under `callers`")
        });
        Reason::OverShare.because(format!(
            "{:?} has used up its share of {}{}: call again later{}",
            self.username,
            self.limit(share),
            share.unit(),
            mend.unwrap_or_default()
        ))
    }

    /// Whether no other user has called lately, or holds anything.
    pub(super) fn is_alone(&self) -> bool {
        self.users.load(Relaxed) == usize::from(self.username != ANONYMOUS)
    }

    pub(super) fn set_limits(&self, limits: [usize; SHARES]) {
        self.limits.iter().zip(limits).for_each(|(own, limit)| own.store(limit, Relaxed));
    }

    pub(super) fn touch(&self) {
        *self.last_call.lock() = Instant::now();
    }

    pub(super) fn idle_for(&self) -> Duration {
        self.last_call.lock().elapsed()
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.users.fetch_sub(usize::from(self.username != ANONYMOUS), Relaxed);
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.username.fmt(f)
    }
}

impl Permit {
    /// Changes the amount, whatever the limit is.
    pub fn set(&self, amount: usize) {
        self.change(self.key, &self.amount, amount);
    }

    /// Records how much memory the permitted thing takes, whatever the limit is.
    pub fn set_bytes(&self, bytes: usize) {
        self.change((Share::Memory, 0), &self.bytes, bytes);
    }

    fn change(&self, key: (Share, u64), own: &AtomicUsize, amount: usize) {
        if own.load(Relaxed) == amount {
            return;
        }
        let mut held = self.account.held.lock();
        let total = held.remove(&key).unwrap_or(0) + amount - own.swap(amount, Relaxed);
        if total > 0 {
            held.insert(key, total);
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.set(0);
        self.set_bytes(0);
    }
}
