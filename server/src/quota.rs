//! Each caller's share of a shared service, and what it uses of that.
//!
//! An [`Account`] belongs to a username, on both listeners. Whatever takes memory or a place on its
//! behalf holds a [`Permit`], which gives the amount back when it is dropped. Time is not held but
//! spent: `cpu` counts it, and `turns` paces it. A sidecar has one caller, and no accounts.

mod account;
mod cpu;
mod share;
mod turns;

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::AtomicUsize},
    time::Duration,
};

pub use account::{Account, Permit};
use parking_lot::Mutex;
pub use share::Share;
pub use turns::{Pacer, paced};

use crate::config::{Config, Limits, Shares};

/// The account of callers whom the apiserver does not know, or has yet to identify.
pub const ANONYMOUS: &str = "system:anonymous";
/// An account that holds nothing is forgotten this long after its last call.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Accounts {
    book: Mutex<Book>,
    /// How many accounts of known users there are.
    users: Arc<AtomicUsize>,
}

#[derive(Default)]
struct Book {
    limits: Limits,
    callers: BTreeMap<String, Shares>,
    accounts: BTreeMap<String, Arc<Account>>,
}

impl Book {
    fn limits_of(&self, username: &str) -> [usize; Share::ALL.len()] {
        let own = self.callers.get(username).copied().unwrap_or_default();
        Share::ALL.map(|share| {
            let set = share.set_in(&own).or(share.set_in(&self.limits.per_caller));
            set.unwrap_or_else(|| share.default_for(username == ANONYMOUS, &self.limits))
        })
    }
}

impl Accounts {
    /// What a caller holds beyond a lowered share stays, and counts against its next request.
    pub fn configure(&self, config: &Config) {
        let book = &mut *self.book.lock();
        book.limits = config.limits;
        book.callers.clone_from(&config.callers);
        for (username, account) in &book.accounts {
            account.set_limits(book.limits_of(username));
        }
    }

    pub fn of(&self, username: &str) -> Arc<Account> {
        let mut book = self.book.lock();
        if let Some(account) = book.accounts.get(username) {
            account.touch();
            return account.clone();
        }
        let account = Account::new(username, book.limits_of(username), self.users.clone());
        book.accounts.insert(username.to_owned(), account.clone());
        account
    }

    /// Oldest first.
    pub fn all(&self) -> Vec<Arc<Account>> {
        let mut all: Vec<_> = self.book.lock().accounts.values().cloned().collect();
        all.sort_by_key(|account| account.opened);
        all
    }

    pub fn forget_idle(&self) {
        let is_in_use = |account: &Arc<Account>| {
            Arc::strong_count(account) > 1 || account.idle_for() < IDLE_TIMEOUT
        };
        self.book.lock().accounts.retain(|_, account| is_in_use(account));
    }
}
