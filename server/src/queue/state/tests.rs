//! Compares the state machine with a model, which keeps one plain record for each key.

use Priority::{Background, Live};
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::queue::{
    schedule::LIVE_STREAK,
    trigger::{ChangeKind, MAX_TRIGGERS},
};

const KEYS: usize = 6;
/// Worker `n` has concurrency `n + 1`.
const WORKERS: usize = 3;

fn key(n: usize) -> Key {
    Key::new("ns", &n.to_string())
}

/// A trigger that has this priority.
fn at(priority: Priority) -> Trigger {
    if priority == Live { change(0) } else { Trigger::Resync }
}

fn change(object: usize) -> Trigger {
    Trigger::Change { kind: ChangeKind::Modified, source: 0, object: key(object) }
}

fn join(state: &mut QueueState, concurrency: usize) -> WorkerId {
    state.join(WorkerOptions { concurrency, ..WorkerOptions::default() }, Instant::now())
}

#[derive(Clone, Debug)]
enum Step {
    Add(usize, Priority),
    Take(usize),
    /// Any worker may finish any item that was ever handed out. `item` counts back from the latest.
    Finish {
        worker: usize,
        item: usize,
        outcome: Outcome,
        withhold: bool,
    },
    Release(usize),
    Reconnect(usize),
    Sleep(Duration),
}

fn step() -> impl Strategy<Value = Step> {
    let millis = || (0..40u64).prop_map(Duration::from_millis);
    let outcome = prop_oneof![
        Just(Outcome::Success),
        millis().prop_map(Outcome::RequeueAfter),
        Just(Outcome::Retry("again".into())),
        Just(Outcome::Terminal("never".into())),
    ];
    prop_oneof![
        5 => (0..KEYS, prop_oneof![Just(Live), Just(Background)]).prop_map(|(k, p)| Step::Add(k, p)),
        6 => (0..WORKERS).prop_map(Step::Take),
        12 => (0..WORKERS, 0..4usize, outcome, prop::bool::weighted(0.25)).prop_map(
            |(worker, item, outcome, withhold)| Step::Finish { worker, item, outcome, withhold }
        ),
        3 => (0..KEYS).prop_map(Step::Release),
        1 => (0..WORKERS).prop_map(Step::Reconnect),
        2 => millis().prop_map(Step::Sleep),
    ]
}

#[derive(Clone, Copy)]
struct ModelTicket {
    due: Instant,
    step: usize,
    priority: Priority,
}

#[derive(Clone, Copy, Default)]
struct Record {
    dirty: Option<ModelTicket>,
    /// The worker, the item's id, and the ticket that the item was taken with.
    held: Option<(usize, u64, ModelTicket)>,
    withheld: bool,
    failures: u32,
}

impl Record {
    fn waiting(&self) -> Option<ModelTicket> {
        self.dirty.filter(|_| self.held.is_none() && !self.withheld)
    }
}

struct Pair {
    state: QueueState,
    workers: Vec<WorkerId>,
    model: [Record; KEYS],
    streak: u32,
    ids: Vec<u64>,
    now: Instant,
}

impl Pair {
    fn new() -> Self {
        let mut state = QueueState::default();
        let workers = (1..=WORKERS).map(|concurrency| join(&mut state, concurrency)).collect();
        let model = Default::default();
        Self { state, workers, model, streak: 0, ids: vec![], now: Instant::now() }
    }

    fn apply(&mut self, step: usize, action: Step) {
        let now = self.now;
        match action {
            Step::Add(k, priority) => {
                self.state.add(key(k), at(priority), now);
                let ticket = &mut self.model[k].dirty;
                if !ticket.is_some_and(|ticket| ticket.due <= now && ticket.priority >= priority) {
                    let priority = ticket.map_or(priority, |ticket| ticket.priority.max(priority));
                    *ticket = Some(ModelTicket { due: now, step, priority });
                }
            }
            Step::Take(worker) => self.take(worker),
            Step::Finish { worker, item, outcome, withhold } => {
                let id = self.ids.iter().rev().nth(item).copied().unwrap_or_default();
                self.finish(step, worker, id, &outcome, withhold);
            }
            Step::Release(k) => {
                if std::mem::take(&mut self.model[k].withheld) {
                    self.state.release(key(k), now);
                }
            }
            Step::Reconnect(worker) => {
                self.state.leave(self.workers[worker], Departure::Stopped, now);
                self.workers[worker] = join(&mut self.state, worker + 1);
                for record in &mut self.model {
                    if let Some((_, _, ticket)) = record.held.take_if(|held| held.0 == worker) {
                        let priority = record.dirty.unwrap_or(ticket).priority.max(ticket.priority);
                        record.dirty = Some(ModelTicket { priority, ..ticket });
                    }
                }
            }
            Step::Sleep(time) => self.now += time,
        }
    }

    fn take(&mut self, worker: usize) {
        let first = |priority| {
            let waiting = (0..KEYS).filter_map(|k| Some((k, self.model[k].waiting()?)));
            let due = waiting.filter(|(_, w)| w.due <= self.now && w.priority == priority);
            due.min_by_key(|(_, ticket)| (ticket.due, ticket.step))
        };
        let live = first(Live);
        let background = first(Background);
        let next =
            if self.streak < LIVE_STREAK { live.or(background) } else { background.or(live) };
        let held = self.model.iter().filter(|r| r.held.is_some_and(|h| h.0 == worker)).count();
        let next = next.filter(|_| held <= worker);

        let taken = self.state.take(self.workers[worker], self.now).ok();
        assert_eq!(
            taken.as_ref().map(|item| (item.key.clone(), item.attempt, item.waited)),
            next.map(|(k, ticket)| (key(k), self.model[k].failures + 1, self.now - ticket.due)),
        );
        if let Some((item, (k, ticket))) = taken.zip(next) {
            assert!(!self.ids.contains(&item.id));
            self.ids.push(item.id);
            self.model[k].dirty = None;
            self.model[k].held = Some((worker, item.id, ticket));
            let overtook = ticket.priority == Live && background.is_some();
            self.streak = if overtook { self.streak + 1 } else { 0 };
        }
    }

    fn finish(&mut self, step: usize, worker: usize, id: u64, outcome: &Outcome, withhold: bool) {
        let k = self.model.iter().position(|r| r.held.is_some_and(|h| (h.0, h.1) == (worker, id)));
        let finished = self.state.finish(self.workers[worker], id, outcome, withhold, self.now);
        assert_eq!(finished.map(|(key, _)| key), k.map(key));
        let Some(record) = k.map(|k| &mut self.model[k]) else { return };
        let priority = record.held.take().unwrap().2.priority;
        // No run has enough retries to empty the bucket.
        let (failures, wait) = match outcome {
            Outcome::Success => (0, None),
            Outcome::RequeueAfter(wait) => (0, Some(*wait)),
            Outcome::Retry(_) => {
                (record.failures + 1, Some(Duration::from_millis(5 << record.failures)))
            }
            Outcome::Terminal(_) => (record.failures + 1, None),
        };
        record.failures = failures;
        record.withheld = withhold;
        record.dirty =
            record.dirty.or(wait.map(|w| ModelTicket { due: self.now + w, step, priority }));
    }

    fn compare(&mut self) {
        let now = self.now;
        let summary = self.state.summary(now);
        let count = |test: &dyn Fn(&Record) -> bool| self.model.iter().filter(|r| test(r)).count();
        assert_eq!(summary.depth, count(&|r| r.waiting().is_some_and(|ticket| ticket.due <= now)));
        assert_eq!(summary.delayed, count(&|r| r.waiting().is_some_and(|ticket| ticket.due > now)));
        assert_eq!(summary.in_flight, count(&|r| r.held.is_some()));
        assert_eq!(summary.awaiting_writes, count(&|r| r.withheld));
        assert_eq!(summary.last_errors.len(), count(&|r| r.failures > 0));
        let pending = count(&|r| r.dirty.is_some() || r.held.is_some() || r.withheld);
        assert_eq!(self.state.keys.len(), pending);
        let timers =
            self.model.iter().filter_map(|r| r.waiting()).filter(|ticket| ticket.due > now);
        assert_eq!(self.state.schedule.next_timer(), timers.map(|ticket| ticket.due).min());
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_history_matches_the_model_and_drains_to_nothing(
        steps in prop::collection::vec(step(), 0..200),
    ) {
        let mut pair = Pair::new();
        let drain = (0..WORKERS).map(Step::Reconnect).chain((0..KEYS).map(Step::Release));
        let drain = drain.chain([Step::Sleep(Duration::from_secs(1000))]);
        let succeed = Step::Finish { worker: 0, item: 0, outcome: Outcome::Success, withhold: false };
        let drain = drain.chain((0..KEYS).flat_map(|_| [Step::Take(0), succeed.clone()]));
        for (n, step) in steps.into_iter().chain(drain).enumerate() {
            pair.apply(n, step);
            pair.compare();
        }
        prop_assert!(pair.state.keys.is_empty());
    }
}

#[test]
fn every_tenth_key_is_a_background_one_under_endless_live_changes() {
    let mut state = QueueState::default();
    let now = Instant::now();
    let worker = join(&mut state, 1);
    (1..=3).for_each(|n| state.add(key(n), at(Background), now));
    let mut turns = vec![];
    for turn in 1..=35 {
        state.add(key(0), at(Live), now);
        let item = state.take(worker, now).unwrap();
        state.finish(worker, item.id, &Outcome::Success, false, now);
        turns.extend((item.key != key(0)).then_some(turn));
    }
    assert_eq!(turns, [10, 20, 30]);
}

#[test]
fn keys_that_fail_together_share_one_bucket() {
    let mut state = QueueState::default();
    let now = Instant::now();
    let worker = join(&mut state, 1);
    for n in 0..120 {
        state.add(key(n), at(Live), now);
        let item = state.take(worker, now).unwrap();
        state.finish(worker, item.id, &Outcome::Retry(n.to_string()), false, now);
    }
    let summary = state.summary(now + Duration::from_secs(1));
    assert_eq!((summary.depth, summary.delayed, summary.totals.retries), (110, 10, 120));
    let errors: Vec<usize> = summary.last_errors.iter().map(|f| f.error.parse().unwrap()).collect();
    assert_eq!((110..120).rev().collect::<Vec<usize>>(), errors);
}

#[test]
fn keys_from_outside_are_bounded_and_their_memory_comes_back() {
    let mut state = QueueState::default();
    let now = Instant::now();
    assert!((0..MAX_OUTSIDE_KEYS).all(|n| state.add_from_outside(key(n), now)));
    assert!(!state.add_from_outside(key(MAX_OUTSIDE_KEYS), now));
    assert!(state.add_from_outside(key(0), now), "a key that is held already costs nothing");

    let worker = join(&mut state, 1);
    while let Ok(item) = state.take(worker, now) {
        state.finish(worker, item.id, &Outcome::Success, false, now);
    }
    assert!(state.keys.capacity() < 1000);
    assert!(state.add_from_outside(key(MAX_OUTSIDE_KEYS), now));
}

#[test]
fn expiry_spares_keys_that_were_added_again_or_are_with_a_worker() {
    let mut state = QueueState::default();
    let start = Instant::now();
    let later = start + Duration::from_secs(1);
    let worker = join(&mut state, 3);
    (0..3).for_each(|n| state.add(key(n), at(Live), start));
    state.take(worker, start).unwrap();
    state.add(key(0), at(Live), start);
    state.add(key(2), at(Live), later);

    assert!(state.expire(later));
    assert!(!state.expire(later));
    state.leave(worker, Departure::Stopped, later);
    let worker = join(&mut state, 3);
    let left: Vec<_> =
        std::iter::from_fn(|| state.take(worker, later).ok()).map(|i| i.key).collect();
    assert_eq!(left, [key(0), key(2)]);
}

const SECOND: Duration = Duration::from_secs(1);

/// Takes every key that is due, and returns them as text.
fn due(state: &mut QueueState, worker: WorkerId, now: Instant) -> Vec<String> {
    std::iter::from_fn(|| state.take(worker, now).ok()).map(|item| item.key.to_string()).collect()
}

#[test]
fn namespaces_take_turns() {
    let mut state = QueueState::default();
    let now = Instant::now();
    let worker = join(&mut state, 100);
    for text in ["a/1", "a/2", "a/3", "a/4", "b/1", "c/1", "c/2"] {
        state.add(Key::new("", text), at(Background), now);
    }
    // It leaves the background line, and so does its namespace.
    state.add(Key::new("b", "1"), at(Live), now);
    assert_eq!(due(&mut state, worker, now), ["b/1", "a/1", "c/1", "a/2", "c/2", "a/3", "a/4"]);
}

#[test]
fn a_debounce_waits_for_quiet_but_not_for_ever() {
    let mut state = QueueState::new(Some(2 * SECOND), Backoff::default());
    let start = Instant::now();
    let worker = join(&mut state, 100);
    for second in 0..10 {
        let now = start + second * SECOND;
        state.add(key(0), change(second as usize), now);
        let next = (now + 2 * SECOND).min(start + 10 * SECOND);
        assert_eq!(state.take(worker, now), Err(Some(next)));
    }
    let item = state.take(worker, start + 10 * SECOND).unwrap();
    assert_eq!(item.triggers.first, (0..MAX_TRIGGERS).map(change).collect::<Vec<_>>());
    assert!(item.triggers.more);

    state.add(key(1), change(1), start);
    assert!(state.add_from_outside(key(1), start));
    state.add(key(1), change(1), start);
    assert_eq!(due(&mut state, worker, start), ["ns/1"], "Enqueue does not wait");
}

#[test]
fn a_key_that_status_finds_due_is_still_found_by_a_waiting_worker() {
    let mut state = QueueState::new(Some(SECOND), Backoff::default());
    let now = Instant::now();
    let worker = join(&mut state, 1);
    state.add(key(0), change(0), now);
    let wake_at = state.take(worker, now).unwrap_err().unwrap();
    assert_eq!(state.summary(wake_at).depth, 1);
    assert_eq!(due(&mut state, worker, wake_at), ["ns/0"]);
}

#[test]
fn a_lost_key_goes_last_then_backs_off_across_restarts_and_changes() {
    let mut state = QueueState::default();
    let mut now = Instant::now();
    (0..3).for_each(|n| state.add(key(n), at(Live), now));
    let worker = join(&mut state, 1);
    state.take(worker, now).unwrap();
    state.leave(worker, Departure::Vanished, now);
    let worker = join(&mut state, 3);
    for (n, attempt) in [(1, 1), (2, 1), (0, 2)] {
        let item = state.take(worker, now).unwrap();
        assert_eq!((&item.key, item.attempt), (&key(n), attempt));
        if n > 0 {
            state.finish(worker, item.id, &Outcome::Terminal("no".into()), false, now);
        }
    }
    state.leave(worker, Departure::Vanished, now);

    now += 1000 * SECOND;
    let mut keys = state.restart(true, now);
    keys.sort();
    keys.into_iter().for_each(|key| state.add(key, Trigger::Start, now));
    state.add(key(0), at(Live), now);
    let worker = join(&mut state, 3);
    assert_eq!(due(&mut state, worker, now), ["ns/1", "ns/2"]);
    let errors = state.summary(now).last_errors;
    assert_eq!(errors.iter().map(|e| (e.in_a_row, e.losses)).collect::<Vec<_>>(), [(2, 2)]);
    let item = state.take(worker, now + 2 * SECOND).unwrap();
    assert_eq!(item.triggers.first, [change(0), Trigger::Retry, Trigger::Start]);
}

#[test]
fn an_item_that_overruns_is_cancelled_once_and_fails_whatever_its_outcome() {
    let mut state = QueueState::default();
    let start = Instant::now();
    let options = WorkerOptions { concurrency: 3, item_timeout: Some(SECOND), process: "".into() };
    let worker = state.join(options, start);
    (0..3).for_each(|n| state.add(key(n), at(Live), start));
    let ids = [start, start, start + SECOND].map(|now| state.take(worker, now).unwrap().id);
    assert_eq!(state.cancel(worker, start), Err(Some(start + SECOND)));
    let now = start + SECOND;
    assert_eq!(state.cancel(worker, now), Ok(ids[..2].to_vec()));
    assert_eq!(state.cancel(worker, now), Err(Some(now + SECOND)));

    state.finish(worker, ids[0], &Outcome::Success, false, now);
    state.leave(worker, Departure::Hung, now);
    let errors = state.summary(now).last_errors;
    let failed: Vec<_> = errors.into_iter().map(|error| (error.key, error.losses)).collect();
    assert_eq!(failed, [(key(1), 1), (key(0), 0)], "the third had not overrun");
}
