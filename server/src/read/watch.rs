//! One reader's watch: a snapshot of the store, and then the changes in its log.
//!
//! # Terms
//!
//! - The *reader* is whoever calls [`Watch::next`]: a gRPC stream, or a source of a queue.
//! - The *cursor* is the position in the change log of the next entry that the reader needs.
//! - A *snapshot* is the matching objects at one position of the log. It is sent as an ADDED event
//!   for each object, and then SYNCED.
//!   It skips the entries that the store does not [route](crate::store::Route) to the reader.
//! - A reader has *fallen off* the log when the log has dropped the entry at its cursor.
//! - A reader has *caught up* when its cursor is at the end of the log.
//! - A *token* names a filter and a point in the log. A new watch can [resume](super::resume) from it.
//! - An *exact* watch sends only events that the apiserver has sent. It ends with RESET at a relist.
//!
//! # Invariants
//!
//! - A watch has no queue of events. It makes them when the reader asks, so a slow reader costs
//!   only its cursor and the snapshot that it is being sent.
//! - The reader gets each matching change once and in order, or else RESET and a new snapshot. It
//!   gets those if it falls off the log, stalls in a snapshot, or brings a token that does not fit.
//! - A batch has a token only if the events so far give the reader the whole state at that token's
//!   position. So no batch has one before the end of a snapshot.
//! - The version in a batch is never ahead of the events. It advances only when the reader has
//!   caught up.
//! - From the start of a snapshot or a replay until the reader catches up or stalls, the cursor
//!   [holds](Cursor::hold) the log.

#[cfg(test)]
mod tests;

use std::{mem, ops::Deref, sync::Arc, time::Duration};

use informerd_syntax::token::Token;
use tokio::time::{Instant, timeout_at};

use super::{
    Changed, Event, Filter, Projection, View,
    event::Sieve,
    resume::{self, Since},
    scan::{Budget, Scan},
};
use crate::{
    model::{Freshness, Inputs, jittered},
    quota::{Account, Permit, Share},
    store::{Change, Contents, Cursor, Store},
};

/// After this long without a batch, the reader gets an empty one.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(10);
/// How often a snapshot that waits looks for room in its caller's share.
const ROOM_PERIOD: Duration = Duration::from_millis(250);
/// How many log entries are copied each time that the store's lock is taken.
const READ_AHEAD: u64 = 16;

#[derive(Clone, Default)]
pub struct Options {
    /// Where to resume.
    pub token: Option<Token>,
    /// Without a token, start at the end of the log and send no snapshot.
    pub skip_initial: bool,
    /// Makes the watch exact, from this point on.
    pub exact: Option<Since>,
    pub changed: Changed,
    /// What else the reader will look at in the objects.
    pub inputs: Inputs,
    pub resync_period: Option<Duration>,
    /// How the events will be encoded. This and `with_old` decide how many fit in a batch.
    pub projection: Projection,
    pub with_old: bool,
}

pub struct Batch {
    /// Empty in a heartbeat, and when only the freshness has changed.
    pub events: Vec<Event>,
    pub token: Option<Token>,
    pub state: Freshness,
}

/// A watch of a view. It keeps the view's cache running.
pub struct Watch {
    view: View,
    inner: StoreWatch,
}

impl Watch {
    pub fn new(view: View, options: Options) -> Self {
        let inner = StoreWatch::new(view.cache.store.clone(), view.filter.clone(), options);
        let inner = StoreWatch { account: view.account.clone(), ..inner };
        Self { view, inner }
    }

    pub fn view(&self) -> &View {
        &self.view
    }

    /// Whether the cache leaves fields out of its objects.
    pub fn is_partial(&self) -> bool {
        self.view().cache.scope.is_partial()
    }

    pub fn options(&self) -> &Options {
        &self.inner.options
    }

    /// Waits for the next batch. If the future is dropped, no event is lost.
    pub async fn next(&mut self) -> Batch {
        self.inner.next().await
    }

    /// Makes the next batch come at once, even if it is empty.
    pub fn request_heartbeat(&mut self) {
        self.inner.heartbeat_at = Instant::now();
    }

    /// Frees the snapshot and the hold on the log, because the reader has stalled.
    pub fn release(&mut self) {
        self.inner.release();
    }
}

enum Phase {
    /// A snapshot is due. RESET comes before it if the reader may have objects already.
    Starting { reset: bool },
    /// The rest of a snapshot is being sent.
    Snapshot(Scan),
    /// The log is being sent up to this position, where SYNCED is due.
    Replay(u64),
    /// The log is being sent as it grows.
    Live,
    /// Every matching object is being sent again, as RESYNC.
    Resync(Scan),
}

/// What a step has left to do.
#[derive(Clone, Copy, PartialEq)]
enum Progress {
    /// Nothing, until the store changes or a timer is due.
    Idle,
    MoreWork,
}

/// The logic of a watch, which needs only a store and a filter.
struct StoreWatch {
    store: Arc<Store>,
    sieve: Sieve,
    options: Options,
    /// Whose share its snapshots count against.
    account: Option<Arc<Account>>,
    /// When to look again for room in that share, if a snapshot is waiting for that.
    retry_at: Option<Instant>,
    /// Identifies the filter in tokens.
    digest: u64,
    cursor: Cursor,
    /// The resource version that the cursor's position amounts to, if there is one.
    version: Option<u64>,
    phase: Phase,
    /// The result of the last step. Other tasks get the thread before any more work.
    progress: Progress,
    /// Its version is that of the last moment at which the reader had caught up.
    freshness: Freshness,
    /// Since the last batch, the fault or the missing namespaces have changed, or an expression has
    /// failed for the first time.
    freshness_changed: bool,
    heartbeat_at: Instant,
    resync_at: Option<Instant>,
}

impl StoreWatch {
    fn new(store: Arc<Store>, filter: Arc<Filter>, options: Options) -> Self {
        let token = options.token.filter(|it| resume::fits(it, &store, &filter, &options.changed));
        let contents = store.read();
        let route = filter.route(&contents);
        let (version, position) = match (options.exact.and_then(|since| since.point), token) {
            (Some((version, position)), _) => (Some(version), Some(position)),
            (None, Some(token)) => {
                (token.version, resume::position(&token, &store, &contents, &filter.namespace))
            }
            (None, None) => (None, None),
        };
        drop(contents);
        let resume_at = position.unwrap_or(u64::MAX);
        let cursor = store.cursor(route, resume_at);
        let end = cursor.opened_at();
        let phase = match options.token {
            _ if resume_at <= end => {
                cursor.hold(true);
                Phase::Replay(end)
            }
            None if options.skip_initial => Phase::Replay(end),
            token => Phase::Starting { reset: token.is_some() },
        };
        Self {
            digest: resume::watch_digest(&store, &filter, &options.changed),
            sieve: Sieve::new(filter, options.changed.clone()),
            store,
            options,
            account: None,
            retry_at: None,
            cursor,
            version,
            phase,
            progress: Progress::Idle,
            freshness: Freshness::default(),
            freshness_changed: false,
            heartbeat_at: Instant::now() + HEARTBEAT,
            resync_at: None,
        }
    }

    async fn next(&mut self) -> Batch {
        loop {
            if mem::replace(&mut self.progress, Progress::Idle) == Progress::MoreWork {
                tokio::task::yield_now().await;
            }
            let mut events = Vec::new();
            self.progress = self.step(&mut events);
            let now = Instant::now();
            if !events.is_empty() || self.freshness_changed || now >= self.heartbeat_at {
                self.freshness_changed = false;
                self.heartbeat_at = now + HEARTBEAT;
                return Batch { events, token: self.token(), state: self.freshness.clone() };
            }
            if self.progress == Progress::Idle {
                let due = self.retry_at.take().or(self.resync_at);
                let wake = due.map_or(self.heartbeat_at, |at| at.min(self.heartbeat_at));
                timeout_at(wake, self.cursor.woken()).await.ok();
            }
        }
    }

    fn release(&mut self) {
        self.cursor.hold(false);
        match self.phase {
            Phase::Snapshot(_) => self.phase = Phase::Starting { reset: true },
            Phase::Resync(_) => self.go_live(),
            _ => {}
        }
    }

    fn token(&self) -> Option<Token> {
        if matches!(self.phase, Phase::Starting { .. } | Phase::Snapshot(_)) {
            return None;
        }
        let position = self.cursor.position();
        Some(Token {
            epoch: self.store.epoch,
            filter: self.digest,
            position,
            version: self.version,
        })
    }

    /// Does a bounded amount of work, and adds the events that come of it to `events`.
    fn step(&mut self, events: &mut Vec<Event>) -> Progress {
        let store = self.store.clone();
        if let Phase::Starting { reset } = self.phase {
            let ends = reset && self.options.exact.is_some();
            let room = if ends { Some(None) } else { self.room_for_snapshot(&store.read()) };
            let Some(permit) = room else {
                self.update_freshness(&store.read(), false);
                return Progress::Idle;
            };
            if reset {
                store.counters.resets.inc();
                events.push(Event::Reset);
            }
            if ends {
                return Progress::Idle;
            }
            let contents = store.read();
            self.cursor.move_to_end(&contents.log);
            self.update_freshness(&contents, true);
            self.phase = Phase::Snapshot(self.snapshot(contents, permit));
        }
        let is_resync = matches!(self.phase, Phase::Resync(_));
        let (Phase::Snapshot(scan) | Phase::Resync(scan)) = &mut self.phase else {
            return self.read_log(&store, events);
        };
        let objects = scan.step(&self.sieve.filter, &self.options.projection, usize::MAX);
        let to_event = if is_resync { Event::Resync } else { Event::Added };
        events.extend(objects.into_iter().map(to_event));
        if scan.is_done() {
            if !is_resync {
                events.push(Event::Synced);
            }
            self.go_live();
        }
        self.update_freshness(&store.read(), false);
        Progress::MoreWork
    }

    /// Returns `None`, and sets a timer, if the caller has used up its share of snapshots. A watch
    /// waits for its turn, since its reader could do nothing else.
    fn room_for_snapshot(&mut self, contents: &Contents) -> Option<Option<Permit>> {
        let is_large = |_: &_| !self.sieve.filter.has_few_candidates(contents);
        let Some(account) = self.account.as_ref().filter(is_large) else { return Some(None) };
        let permit = account.try_take(Share::Snapshots, 0);
        self.retry_at = permit.is_none().then(|| Instant::now() + jittered(ROOM_PERIOD));
        permit.map(Some)
    }

    /// Takes a snapshot of `contents`. The cursor must be at the end of its log.
    fn snapshot(&self, contents: impl Deref<Target = Contents>, permit: Option<Permit>) -> Scan {
        self.cursor.hold(true);
        let objects = self.sieve.filter.candidates(&contents, None);
        // The scan sorts the objects, which should not keep the writers waiting.
        drop(contents);
        let mut scan = Scan::new(objects);
        scan.permit = permit;
        scan
    }

    /// Turns log entries into events, until the entries or the step's budget run out.
    fn read_log(&mut self, store: &Store, events: &mut Vec<Event>) -> Progress {
        let mut budget = Budget::new(&self.sieve.filter);
        loop {
            let contents = store.read();
            if !self.cursor.is_behind() {
                self.cursor.move_to_end(&contents.log);
            }
            let position = self.cursor.position();
            let end = match self.phase {
                Phase::Replay(end) => end,
                _ => self.cursor.concerned_until(),
            };
            let count = READ_AHEAD.min(end.saturating_sub(position)) as usize;
            let history = contents.history(&self.sieve.filter.namespace);
            let is_same_run = |since: Since| history.is_some_and(|now| now.run.id == since.run.id);
            let unread = contents.log.since(position);
            let Some(unread) = unread.filter(|_| self.options.exact.is_none_or(is_same_run)) else {
                self.phase = Phase::Starting { reset: true };
                return Progress::MoreWork;
            };
            let mut version = self.version;
            let with_version = |(change, position): (&Change, u64)| {
                version = history.and_then(|history| history.after(version, position, change));
                (change.clone(), version)
            };
            let entries: Vec<_> = unread.take(count).zip(position..).map(with_version).collect();
            if entries.is_empty() {
                return self.finish_reading(contents, events);
            }
            drop(contents);
            for (change, version) in entries {
                if !self.consume(change, &mut budget, events) {
                    self.update_freshness(&store.read(), false);
                    return Progress::MoreWork;
                }
                self.version = version;
            }
        }
    }

    /// Adds the event for `change`, if there is one, and moves the cursor past it. Returns false,
    /// and does neither, if the budget does not allow it.
    fn consume(&self, change: Change, budget: &mut Budget, events: &mut Vec<Event>) -> bool {
        let Options { projection, with_old, .. } = &self.options;
        if !budget.spend_work(self.sieve.cost(&change) + projection.cost(change.object())) {
            return false;
        }
        if let Some(event) = self.sieve.event(change) {
            if !budget.spend_bytes(event.weight(projection, *with_old)) {
                return false;
            }
            events.push(event);
        }
        self.cursor.advance();
        true
    }

    /// Goes on from the end of a replay or of the log: it sends SYNCED, or starts a resync that is
    /// due.
    fn finish_reading(
        &mut self,
        contents: impl Deref<Target = Contents>,
        events: &mut Vec<Event>,
    ) -> Progress {
        let caught_up = self.cursor.position() == contents.log.end();
        self.update_freshness(&contents, caught_up);
        if matches!(self.phase, Phase::Replay(_)) {
            events.push(Event::Synced);
            self.go_live();
        } else if self.resync_at.is_some_and(|at| at <= Instant::now())
            && let Some(permit) = self.room_for_snapshot(&contents)
        {
            self.phase = Phase::Resync(self.snapshot(contents, permit));
            return Progress::MoreWork;
        }
        if !caught_up {
            return Progress::MoreWork;
        }
        self.cursor.hold(false);
        Progress::Idle
    }

    /// Copies the store's freshness. The version is copied only if the reader has `caught_up`.
    fn update_freshness(&mut self, contents: &Contents, caught_up: bool) {
        let mut freshness = contents.freshness(&self.sieve.filter.namespace);
        self.freshness_changed |= freshness.fault != self.freshness.fault;
        freshness.expressions = self.sieve.filter.report();
        self.freshness_changed |= freshness.first_error() != self.freshness.first_error();
        if caught_up {
            let history = contents.history(&self.sieve.filter.namespace);
            self.version = history.map(|history| history.version);
            self.freshness_changed |= freshness.missing != self.freshness.missing;
        } else {
            freshness.version = self.freshness.version.take();
            // A namespace stays missing until its objects have been sent.
            freshness.missing.append(&mut self.freshness.missing);
            freshness.missing.sort_unstable();
            freshness.missing.dedup();
        }
        self.freshness = freshness;
    }

    fn go_live(&mut self) {
        self.phase = Phase::Live;
        self.resync_at = self.options.resync_period.map(|period| Instant::now() + jittered(period));
    }
}
