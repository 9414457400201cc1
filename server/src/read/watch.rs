//! One reader's watch: a snapshot, then a cursor into the change log.
//!
//! It has no queue. Events are made when the reader asks for them, so a slow one costs
//! nothing but its place, and one that loses its place gets RESET and a new snapshot.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    mem,
    ops::Deref,
    sync::Arc,
    time::Duration,
};

use informerd_syntax::{path::Path, token::Token};
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

use super::{
    Event, Projection, View,
    scan::{Budget, Scan},
};
use crate::{
    model::{Freshness, jittered},
    store::{Contents, Cursor, LogEntry, Store},
};

const HEARTBEAT: Duration = Duration::from_secs(10);
/// Log entries copied each time the lock is taken.
const READ_AHEAD: u64 = 16;

#[derive(Default)]
pub struct Options {
    pub token: Option<Token>,
    pub skip_initial: bool,
    pub changed: Vec<Path>,
    pub resync_period: Option<Duration>,
    /// How events will be sent, which decides how many fit in a batch.
    pub projection: Projection,
    pub with_old: bool,
}

pub struct Batch {
    /// Empty in a heartbeat, and when only the state has changed.
    pub events: Vec<Event>,
    pub token: Option<Token>,
    pub state: Freshness,
}

enum Phase {
    /// A snapshot is due, after a RESET if the reader had a place.
    Lost {
        reset: bool,
    },
    Snapshot(Scan),
    /// SYNCED is due at this position.
    Replay(u64),
    Live,
    Resync(Scan),
}

pub struct Watch {
    view: View,
    options: Options,
    filter_hash: u64,
    cursor: Arc<Cursor>,
    phase: Phase,
    /// The last step left work to do, before which other tasks get the thread.
    busy: bool,
    changed: watch::Receiver<()>,
    /// Its version is that of the last moment at which the cursor was at the log's end.
    state: Freshness,
    state_is_news: bool,
    heartbeat_at: Instant,
    resync_at: Option<Instant>,
}

impl Watch {
    pub fn new(view: View, options: Options) -> Self {
        let (store, filter) = (&view.cache.store, &view.filter);
        let filter_hash = BuildHasherDefault::<DefaultHasher>::default()
            .hash_one((format!("{filter:?}"), &options.changed));
        let (changed, cursor) = (store.subscribe(), store.cursor());
        let end = cursor.position();
        let phase = match options.token {
            Some(Token { epoch, filter, position })
                if epoch == store.epoch && filter == filter_hash && position <= end =>
            {
                cursor.move_to(position);
                cursor.hold(true);
                Phase::Replay(end)
            }
            None if options.skip_initial => Phase::Replay(end),
            token => Phase::Lost { reset: token.is_some() },
        };
        Self {
            view,
            options,
            filter_hash,
            cursor,
            phase,
            busy: false,
            changed,
            state: Freshness::default(),
            state_is_news: false,
            heartbeat_at: Instant::now() + HEARTBEAT,
            resync_at: None,
        }
    }

    /// Whether the cache leaves fields out of its objects.
    pub fn is_partial(&self) -> bool {
        self.view.cache.scope.is_partial()
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Waits for the next batch. If the future is dropped, no event is lost.
    pub async fn next(&mut self) -> Batch {
        loop {
            if mem::take(&mut self.busy) {
                tokio::task::yield_now().await;
            }
            self.changed.mark_unchanged();
            let mut events = Vec::new();
            self.busy = !self.step(&mut events);
            let now = Instant::now();
            if !events.is_empty() || self.state_is_news || now >= self.heartbeat_at {
                (self.state_is_news, self.heartbeat_at) = (false, now + HEARTBEAT);
                return Batch { events, token: self.token(), state: self.state.clone() };
            }
            if !self.busy {
                let wake = self.resync_at.map_or(self.heartbeat_at, |at| at.min(self.heartbeat_at));
                timeout_at(wake, self.changed.changed()).await.ok();
            }
        }
    }

    /// Lets go of all that it pins, because the reader has stalled.
    pub fn release(&mut self) {
        self.cursor.hold(false);
        match self.phase {
            Phase::Snapshot(_) => self.phase = Phase::Lost { reset: true },
            Phase::Resync(_) => self.go_live(),
            _ => {}
        }
    }

    fn token(&self) -> Option<Token> {
        let (epoch, position) = (self.view.cache.store.epoch, self.cursor.position());
        let in_snapshot = matches!(self.phase, Phase::Lost { .. } | Phase::Snapshot(_));
        (!in_snapshot).then_some(Token { epoch, filter: self.filter_hash, position })
    }

    /// Does a bounded amount of work, and says whether that was all there is.
    fn step(&mut self, events: &mut Vec<Event>) -> bool {
        let store = self.view.cache.store.clone();
        if let Phase::Lost { reset } = self.phase {
            if reset {
                store.counters.resets.inc();
                events.push(Event::Reset);
            }
            let contents = store.read();
            self.cursor.move_to(contents.log.end());
            self.observe(&contents, true);
            self.phase = Phase::Snapshot(self.snapshot(contents));
        }
        let is_resync = matches!(self.phase, Phase::Resync(_));
        let (Phase::Snapshot(scan) | Phase::Resync(scan)) = &mut self.phase else {
            return self.read_log(&store, events);
        };
        let objects = scan.step(&self.view.filter, &self.options.projection, usize::MAX);
        events.extend(objects.into_iter().map(if is_resync {
            Event::Resync
        } else {
            Event::Added
        }));
        if scan.is_done() {
            events.extend((!is_resync).then_some(Event::Synced));
            self.go_live();
        }
        self.observe(&store.read(), false);
        false
    }

    /// The objects at the cursor, which is at the end of this log.
    fn snapshot(&self, contents: impl Deref<Target = Contents>) -> Scan {
        self.cursor.hold(true);
        let objects = self.view.filter.candidates(&contents, None);
        drop(contents);
        Scan::new(objects)
    }

    fn read_log(&mut self, store: &Store, events: &mut Vec<Event>) -> bool {
        let mut budget = Budget::default();
        loop {
            let (position, contents) = (self.cursor.position(), store.read());
            let end = if let Phase::Replay(end) = self.phase { end } else { contents.log.end() };
            let ahead = READ_AHEAD.min(end - position) as usize;
            let entries = contents.log.since(position).map(|e| e.take(ahead).cloned().collect());
            let Some::<Vec<_>>(entries) = entries else {
                self.phase = Phase::Lost { reset: true };
                return false;
            };
            if entries.is_empty() {
                return self.arrive(contents, events);
            }
            drop(contents);
            if !entries.into_iter().all(|entry| self.pass(entry, &mut budget, events)) {
                self.observe(&store.read(), false);
                return false;
            }
        }
    }

    /// Moves the cursor past `entry`, if the budget allows.
    fn pass(&self, entry: LogEntry, budget: &mut Budget, events: &mut Vec<Event>) -> bool {
        let (Options { changed, projection, with_old, .. }, filter) =
            (&self.options, &self.view.filter);
        let object = entry.change.object();
        if !budget.work(2 * (filter.cost(object) + changed.len() * object.json_len())) {
            return false;
        }
        let event = Event::of(entry, filter, changed);
        let fits =
            event.as_ref().is_none_or(|event| budget.add(event.weight(projection, *with_old)));
        if fits {
            events.extend(event);
            self.cursor.move_to(self.cursor.position() + 1);
        }
        fits
    }

    /// The cursor is where it was headed. Says whether there is nothing more to do.
    fn arrive(&mut self, contents: impl Deref<Target = Contents>, events: &mut Vec<Event>) -> bool {
        let caught_up = self.cursor.position() == contents.log.end();
        self.observe(&contents, caught_up);
        if matches!(self.phase, Phase::Replay(_)) {
            events.push(Event::Synced);
            self.go_live();
        } else if self.resync_at.is_some_and(|at| at <= Instant::now()) {
            self.phase = Phase::Resync(self.snapshot(contents));
            return false;
        }
        if caught_up {
            self.cursor.hold(false);
        }
        caught_up
    }

    /// Takes the cache's state, with its version only if the cursor has `caught_up`.
    fn observe(&mut self, contents: &Contents, caught_up: bool) {
        let mut state = contents.freshness(&self.view.filter.namespace);
        self.state_is_news |= state.fault != self.state.fault;
        if caught_up {
            self.state_is_news |= state.missing != self.state.missing;
        } else {
            // A namespace is missing until its objects have been sent.
            state.version = self.state.version.take();
            state.missing.append(&mut self.state.missing);
            state.missing.sort_unstable();
            state.missing.dedup();
        }
        self.state = state;
    }

    fn go_live(&mut self) {
        self.phase = Phase::Live;
        self.resync_at = self.options.resync_period.map(|period| Instant::now() + jittered(period));
    }
}
