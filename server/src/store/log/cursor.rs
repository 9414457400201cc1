//! Watchers' positions in the log, and the routing of each change to the watchers that it concerns.
//! So the cost of a change follows its deliveries, and not the number of watchers.
//!
//! # Terms
//!
//! - A *route* is a namespace and one equality that every object of a watcher satisfies.
//! - An *address* is a namespace and one value of such an equality. A route has one for each value.
//! - A change *concerns* a cursor if its old or its new version fits the cursor's route. The watcher
//!   still applies its whole filter.
//! - A cursor is *behind* while an entry that concerns it is unread. Otherwise it is *at rest*.
//!
//! # Invariants
//!
//! - No entry from [`Cursor::concerned_until`] on concerns the cursor. So a cursor at rest counts as
//!   being at the end of the log: it has no lag, holds nothing and can't fall off.
//! - A writer moves a cursor only while it is at rest, and under the store's write lock. Its watcher
//!   moves it only while it is behind, or under the store's read lock. So the two never race.
//! - A change touches only the cursors that it finds at rest. So those that are behind, however many,
//!   cost the writer nothing.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, HashMap},
    mem::take,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Change, Log};
use crate::{
    model::IndexBy,
    store::{MAX_VALUE_BYTES, Object, Store, index::values_of},
};

/// The writer evaluates each distinct term for each change, so their number is bounded. A watcher
/// with yet another term is routed by its namespace alone.
const MAX_TERMS: usize = 16;
/// Likewise a watcher whose term may have more values than this.
const MAX_VALUES: usize = 64;

/// What a route compares.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    /// The empty value, which every object has.
    Any,
    Name,
    Value(IndexBy),
}

pub struct Route {
    /// Empty means all.
    pub namespace: String,
    pub term: Term,
    /// An object fits if the term has any of these values.
    pub values: Vec<String>,
}

/// A watcher's position. The watcher counts as one until this is dropped.
pub struct Cursor {
    store: Arc<Store>,
    id: u64,
    route: Route,
    place: Arc<Place>,
}

/// The part of a cursor that the log shares.
pub struct Place {
    position: AtomicU64,
    /// The end of the log when the cursor was made. Any entry before it may concern the cursor.
    opened_at: u64,
    /// One for each address of its route.
    audiences: Vec<Arc<Audience>>,
    holding: AtomicBool,
    wake: Notify,
}

/// What the cursors at one address share.
#[derive(Default)]
struct Audience {
    /// The position after the last entry that had the address.
    concerned_until: AtomicU64,
    /// The cursors that have come to rest since then, by id.
    resting: Mutex<BTreeMap<u64, Arc<Place>>>,
}

#[derive(Default)]
pub struct Cursors {
    places: HashMap<u64, Arc<Place>>,
    /// For each term, by `namespace/value`, the audience and how many cursors it has.
    routes: HashMap<Term, HashMap<String, (Arc<Audience>, usize)>>,
    last_id: u64,
}

/// For each term, the addresses that some changes have. A term that is absent fits every route.
#[derive(Default)]
pub struct Addresses(Vec<(Term, Vec<String>)>);

fn address(namespace: &str, value: &str) -> String {
    [namespace, value].join("/")
}

impl Route {
    /// The route of every change in `namespace`.
    pub fn of_namespace(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), term: Term::Any, values: vec![String::new()] }
    }

    fn addresses(&self) -> impl Iterator<Item = String> {
        self.values.iter().map(|value| address(&self.namespace, value))
    }
}

impl Store {
    /// Returns a cursor at position `from`, or at the end of the log if that is earlier.
    pub fn cursor(self: &Arc<Self>, mut route: Route, from: u64) -> Cursor {
        let log = &mut self.contents.write().log;
        log.start_recording();
        let opened_at = log.end();
        let Cursors { places, routes, last_id } = &mut log.cursors;
        let has_room = routes.len() < MAX_TERMS || routes.contains_key(&route.term);
        let is_too_long = route.values.iter().any(|value| value.len() > MAX_VALUE_BYTES);
        if !has_room || is_too_long || route.values.len() > MAX_VALUES {
            route = Route::of_namespace(&route.namespace);
        }
        *last_id += 1;
        let id = *last_id;
        let audiences = routes.entry(route.term.clone()).or_default();
        let join = |address| {
            let (audience, cursors) = audiences.entry(address).or_default();
            *cursors += 1;
            audience.clone()
        };
        let place = Arc::new(Place {
            position: from.into(),
            opened_at,
            audiences: route.addresses().map(join).collect(),
            holding: false.into(),
            wake: Notify::new(),
        });
        places.insert(id, place.clone());
        let cursor = Cursor { store: self.clone(), id, route, place };
        if from >= opened_at {
            cursor.move_to_end(log);
        }
        cursor
    }

    /// Finds the addresses of `changes`. An object is decompressed for that only if a route reads
    /// its body and `text_of` does not have it.
    pub(in crate::store) fn addresses<'a>(
        &self,
        changes: &[Change],
        text_of: impl Fn(&Arc<Object>) -> Option<&'a str>,
    ) -> Addresses {
        let mut found: Vec<_> =
            self.read().log.cursors.routes.keys().map(|term| (term.clone(), Vec::new())).collect();
        let versions = changes.iter().flat_map(|change| [change.before(), change.after()]);
        for object in versions.flatten() {
            let json = OnceCell::new();
            let text = || text_of(object).unwrap_or_else(|| json.get_or_init(|| object.json()));
            for (term, addresses) in &mut found {
                let values = match term {
                    Term::Any => vec!["".into()],
                    Term::Name => vec![object.key().name().into()],
                    Term::Value(by) => values_of(by, object, text).0,
                };
                for namespace in ["", object.key().namespace()] {
                    addresses.extend(values.iter().map(|value| address(namespace, value)));
                }
            }
        }
        for (_, addresses) in &mut found {
            addresses.sort_unstable();
            addresses.dedup();
        }
        Addresses(found)
    }
}

impl Cursor {
    /// The end of the log when the cursor was made.
    pub fn opened_at(&self) -> u64 {
        self.place.opened_at
    }

    /// The position of the next entry that the watcher will read.
    pub fn position(&self) -> u64 {
        self.place.position.load(Relaxed)
    }

    /// The position after the last entry that concerns the watcher.
    pub fn concerned_until(&self) -> u64 {
        self.place.concerned_until()
    }

    /// Moves past one entry. The cursor must be behind.
    pub fn advance(&self) {
        self.place.position.fetch_add(1, Relaxed);
    }

    /// Brings the cursor to rest. A watcher must do that before it waits to be woken.
    pub fn move_to_end(&self, log: &Log) {
        self.place.position.store(log.end(), Relaxed);
        for audience in &self.place.audiences {
            audience.resting.lock().entry(self.id).or_insert_with(|| self.place.clone());
        }
    }

    pub fn is_behind(&self) -> bool {
        self.place.is_behind()
    }

    /// Starts or stops holding the log. A watcher holds it while its snapshot is being sent, and
    /// until it has caught up.
    ///
    /// A watcher that reads faster than the objects change falls behind by less than the size of
    /// its snapshot. So twice the size of the store is enough for it not to fall off the log.
    pub fn hold(&self, holding: bool) {
        self.place.holding.store(holding, Relaxed);
    }

    /// Waits for a change that puts the cursor behind, or for a change in the store's health. One that
    /// came since the last wait ends this one at once.
    pub async fn woken(&self) {
        self.place.wake.notified().await;
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        let Cursors { places, routes, .. } = &mut self.store.contents.write().log.cursors;
        places.remove(&self.id);
        let Some(audiences) = routes.get_mut(&self.route.term) else { return };
        for address in self.route.addresses() {
            let Some((audience, cursors)) = audiences.get_mut(&address) else { continue };
            audience.resting.lock().remove(&self.id);
            *cursors -= 1;
            if *cursors == 0 {
                audiences.remove(&address);
            }
        }
        if audiences.is_empty() {
            routes.remove(&self.route.term);
        }
    }
}

impl Place {
    pub fn wake(&self) {
        self.wake.notify_one();
    }

    fn concerned_until(&self) -> u64 {
        let ends = self.audiences.iter().map(|audience| audience.concerned_until.load(Relaxed));
        ends.fold(self.opened_at, u64::max)
    }

    fn is_behind(&self) -> bool {
        self.position.load(Relaxed) < self.concerned_until()
    }
}

impl Cursors {
    pub fn count(&self) -> usize {
        self.places.len()
    }

    /// The position of each cursor that is behind, and whether it holds the log.
    pub fn behind(&self) -> impl Iterator<Item = (u64, bool)> {
        let behind = self.places.values().filter(|place| place.is_behind());
        behind.map(|place| (place.position.load(Relaxed), place.holding.load(Relaxed)))
    }

    pub fn wake_all(&self) {
        self.places.values().for_each(|place| place.wake());
    }

    /// Tells the cursors at `addresses` that the new `entries` concern them. Returns those that were
    /// at rest, which the caller wakes once it has released the store's lock. The watcher of any other
    /// will look again before it waits.
    pub fn route(&mut self, entries: Range<u64>, addresses: &Addresses) -> Vec<Arc<Place>> {
        let mut concerned: Vec<&Audience> = Vec::new();
        for (term, audiences) in self.routes.iter().filter(|_| !entries.is_empty()) {
            match addresses.0.iter().find(|(known, _)| known == term) {
                Some((_, addresses)) => {
                    let found = addresses.iter().filter_map(|address| audiences.get(address));
                    concerned.extend(found.map(|(audience, _)| &**audience));
                }
                None => concerned.extend(audiences.values().map(|(audience, _)| &**audience)),
            }
        }
        let listed = concerned.iter().flat_map(|it| take(&mut *it.resting.lock()).into_values());
        // A change at another of its addresses may have put a cursor behind since it came to rest.
        let resting: Vec<_> = listed.filter(|place| !place.is_behind()).collect();
        resting.iter().for_each(|place| place.position.store(entries.start, Relaxed));
        concerned.iter().for_each(|it| it.concerned_until.store(entries.end, Relaxed));
        resting
    }
}
