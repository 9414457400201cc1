//! Watchers that move between replicas.

use super::*;

const RESUME: WatchStep = WatchStep::Opened { resumed: true };
const SYNCED: &[WatchStep] = &[WatchStep::Synced];

fn visit(replica: usize) -> WatchStep {
    WatchStep::Visited(Visit { replica, is_list: false })
}

/// A watcher has four events from replica 0, and then brings its token to `replica`.
fn moved(replica: usize, answer: &[&[WatchStep]]) -> Vec<WatchStep> {
    [&live()[..4], &[visit(replica), RESUME], &answer.concat()].concat()
}

fn verdict(steps: &[WatchStep]) -> Result<(), Rule> {
    check(Filter::default(), None, steps)
}

fn counts(steps: &[WatchStep]) -> MoveCounts {
    let mut counts = MoveCounts::default();
    Moves::default().feed(steps, &mut counts);
    counts
}

/// RESET, and a snapshot at version 2.
fn older_snapshot() -> Vec<WatchStep> {
    [&[WatchStep::Reset], &live()[..2], SYNCED].concat()
}

#[test]
fn another_replica_sends_exactly_what_was_missed() {
    assert_eq!(verdict(&moved(1, &[&live()[4..], SYNCED])), Ok(()));
    assert_eq!(verdict(&moved(1, &[&live()[5..], SYNCED])), Err(Rule::Lost));
    assert_eq!(verdict(&moved(1, &[&live()[3..], SYNCED])), Err(Rule::Repeated));
}

#[test]
fn only_the_first_snapshot_after_a_move_may_be_older_than_the_watcher_knew() {
    let rest = &live()[2..];
    assert_eq!(verdict(&moved(1, &[&older_snapshot(), rest])), Ok(()));
    assert_eq!(verdict(&moved(0, &[&older_snapshot(), rest])), Err(Rule::TornSnapshot));
    let after_a_resume = moved(1, &[SYNCED, &older_snapshot(), rest]);
    assert_eq!(verdict(&after_a_resume), Err(Rule::TornSnapshot));
    let torn = [WatchStep::Reset, event(Added, 1), event(Added, 6), WatchStep::Synced];
    assert_eq!(verdict(&moved(1, &[&torn])), Err(Rule::TornSnapshot));
}

#[test]
fn a_watch_from_the_token_of_a_list_has_no_gap() {
    let after_list = |first: usize| {
        let list = [WatchStep::Visited(Visit { replica: 0, is_list: true })];
        [&list, &lists(&[&[3, 2]])[..], &[visit(1), RESUME], &live()[first..], SYNCED].concat()
    };
    assert_eq!(verdict(&after_list(3)), Ok(()));
    assert_eq!(verdict(&after_list(4)), Err(Rule::Lost));
    assert_eq!(verdict(&after_list(2)), Err(Rule::Repeated));
    assert_eq!(counts(&after_list(3)), MoveCounts { exact: 1, reset: 0, from_lists: 1 });
}

#[test]
fn a_move_counts_as_exact_only_if_another_replica_replayed_an_event() {
    let none = MoveCounts::default();
    assert_eq!(counts(&moved(1, &[&live()[4..], SYNCED])), MoveCounts { exact: 1, ..none });
    assert_eq!(counts(&moved(1, &[&older_snapshot()])), MoveCounts { reset: 1, ..none });
    assert_eq!(counts(&moved(1, &[SYNCED, &live()[4..]])), none);
    assert_eq!(counts(&moved(0, &[&live()[4..], SYNCED])), none);
    // The other replica never answered, so the token came home.
    assert_eq!(counts(&moved(1, &[&[visit(0), RESUME], &live()[4..], SYNCED])), none);
}
