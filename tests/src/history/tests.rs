//! The checker accepts right histories, and names each kind of wrong one.

mod moves;
mod reflector;

use super::{Change::*, *};

/// `(key, uid, color, value)` at versions 1 to 8; the fifth write is a delete.
const WRITES: [(&str, &str, &str, u64); 8] = [
    ("n/a", "a1", "red", 0),
    ("n/b", "b1", "red", 0),
    ("n/a", "a1", "red", 1),
    ("n/a", "a1", "red", 1),
    ("n/b", "b1", "red", 0),
    ("n/b", "b2", "red", 0),
    ("n/a", "a1", "blue", 1),
    ("m/c", "c1", "blue", 0),
];
const RELIST: Option<Gap> = Some(Gap { from: 2, to: 6 });

fn object(version: u64) -> Object {
    let (key, uid, color, value) = WRITES[version as usize - 1];
    Object { key: key.into(), uid: uid.into(), version, color: color.into(), value, digest: 0 }
}

fn truth_until(last: u64) -> Truth {
    let mut truth = Truth::default();
    for object in (1..=last).map(object) {
        let old = truth.at(u64::MAX).remove(&object.key);
        truth.record(Write { old, deleted: object.version == 5, object });
    }
    truth
}

fn event(change: Change, version: u64) -> WatchStep {
    WatchStep::Event(Event { change, object: object(version), old: None })
}

fn with_old(change: Change, version: u64, old: u64) -> WatchStep {
    WatchStep::Event(Event { change, object: object(version), old: Some(object(old)) })
}

/// What an unfiltered watcher sees after an empty snapshot.
fn live() -> Vec<WatchStep> {
    let changes = [Added, Added, Modified, Modified, Deleted, Added, Modified, Added];
    changes.into_iter().zip(1..).map(|(change, version)| event(change, version)).collect()
}

/// What that watcher sees if the cache learned of versions 3 to 6 by a relist.
fn relisted() -> Vec<WatchStep> {
    let differences = [event(Inferred, 2), event(Added, 6), event(Modified, 4)];
    [&live()[..2], &differences, &live()[6..]].concat()
}

fn check(filter: Filter, gap: Option<Gap>, steps: &[WatchStep]) -> Result<(), Rule> {
    let (truth, mut stream) = (truth_until(8), Stream::default());
    let start =
        [WatchStep::Joined(filter), WatchStep::Opened { resumed: false }, WatchStep::Synced];
    let fed = stream.feed(&truth, gap, &[&start, steps].concat());
    fed.and_then(|()| stream.check_at_rest(&truth, gap)).map_err(|violation| violation.rule)
}

fn edited(gap: Option<Gap>, edit: impl FnOnce(&mut Vec<WatchStep>)) -> Result<(), Rule> {
    let mut steps = if gap.is_some() { relisted() } else { live() };
    edit(&mut steps);
    check(Filter::default(), gap, &steps)
}

#[test]
fn right_streams_pass() {
    assert_eq!(check(Filter::default(), None, &live()), Ok(()));
    assert_eq!(check(Filter::default(), RELIST, &live()), Ok(()));
    assert_eq!(check(Filter::default(), RELIST, &relisted()), Ok(()));
    let resume = [
        WatchStep::Version(2),
        WatchStep::Opened { resumed: true },
        event(Modified, 3),
        WatchStep::Synced,
    ];
    assert_eq!(edited(None, |steps| _ = steps.splice(2..3, resume)), Ok(()));
    let reset = [WatchStep::Reset, event(Added, 4), event(Added, 6), WatchStep::Synced];
    assert_eq!(edited(None, |steps| _ = steps.splice(1..6, reset)), Ok(()));
}

#[test]
fn any_lost_event_is_found() {
    for index in 0..8 {
        assert_eq!(edited(None, |steps| _ = steps.remove(index)), Err(Rule::Lost), "{index}");
    }
}

#[test]
fn any_repeated_event_is_found() {
    for index in 0..8 {
        let verdict = edited(None, |steps| steps.insert(index, steps[index].clone()));
        assert_eq!(verdict, Err(Rule::Repeated), "{index}");
    }
}

#[test]
fn any_reordered_event_is_found() {
    for index in 0..7 {
        let verdict = edited(None, |steps| steps.swap(index, index + 1));
        assert_eq!(verdict, Err(Rule::Reordered), "{index}");
    }
}

#[test]
fn a_version_that_runs_ahead_of_the_events_is_found() {
    assert_eq!(edited(None, |steps| steps.insert(2, WatchStep::Version(3))), Err(Rule::Lost));
}

#[test]
fn a_changed_body_or_a_wrong_type_is_found() {
    let object = Object { digest: 1, ..object(3) };
    let corrupt = WatchStep::Event(Event { change: Modified, object, old: None });
    assert_eq!(edited(None, |steps| steps[2] = corrupt), Err(Rule::Invented));
    assert_eq!(edited(None, |steps| steps[5] = event(Modified, 6)), Err(Rule::WrongType));
    assert_eq!(edited(None, |steps| steps[4] = event(LeftSelector, 5)), Err(Rule::WrongType));
}

#[test]
fn filters_and_old_objects_are_checked() {
    let red = Filter { color: Some("red".into()), changed: true, with_old: true, namespace: None };
    let check_with = |edit: fn(&mut Vec<WatchStep>)| {
        let mut steps = live()[..6].to_vec();
        steps.splice(2..4, [with_old(Modified, 3, 1)]);
        steps.push(with_old(LeftSelector, 7, 4));
        edit(&mut steps);
        check(red.clone(), None, &steps)
    };
    assert_eq!(check_with(|_| ()), Ok(()));
    assert_eq!(check_with(|steps| steps[5] = with_old(LeftSelector, 7, 3)), Err(Rule::WrongOld));
    assert_eq!(check_with(|steps| steps.push(event(Added, 8))), Err(Rule::Unfiltered));
    assert_eq!(check_with(|s| s.insert(3, with_old(Modified, 4, 3))), Err(Rule::Unfiltered));
    let elsewhere = Filter { namespace: Some("m".into()), ..Filter::default() };
    assert_eq!(check(elsewhere, None, &live()), Err(Rule::Unfiltered));
}

#[test]
fn differences_pass_only_in_a_gap_and_only_if_complete() {
    assert_eq!(check(Filter::default(), None, &relisted()), Err(Rule::Invented));
    assert_eq!(edited(RELIST, |steps| _ = steps.remove(1)), Err(Rule::Lost));
    assert_eq!(edited(RELIST, |steps| _ = steps.remove(2)), Err(Rule::WrongType));
    assert_eq!(edited(RELIST, |steps| _ = steps.remove(3)), Err(Rule::Lost));
    assert_eq!(edited(RELIST, |steps| steps[4] = event(Modified, 3)), Err(Rule::Lost));
    assert_eq!(edited(RELIST, |steps| steps.insert(5, event(Modified, 3))), Err(Rule::Repeated));
    assert_eq!(edited(RELIST, |steps| steps.insert(2, event(Inferred, 1))), Err(Rule::Invented));
    assert_eq!(edited(RELIST, |steps| steps[4] = with_old(Modified, 4, 3)), Err(Rule::WrongOld));
}

#[test]
fn a_snapshot_must_be_one_state_and_no_earlier_one() {
    let after = |seen: usize, versions: &[u64]| {
        let snapshot: Vec<_> = versions.iter().map(|&version| event(Added, version)).collect();
        let steps =
            [&live()[..seen], &[WatchStep::Reset], &snapshot, &[WatchStep::Synced]].concat();
        check(Filter::default(), None, &steps)
    };
    assert_eq!(after(2, &[8, 7, 6]), Ok(()));
    assert_eq!(after(2, &[8, 7, 2]), Err(Rule::TornSnapshot));
    assert_eq!(after(4, &[1, 2]), Err(Rule::TornSnapshot));
    assert_eq!(after(2, &[8, 7, 7, 6]), Err(Rule::Repeated));
}

#[test]
fn synced_comes_once_for_each_start() {
    assert_eq!(edited(None, |steps| steps.push(WatchStep::Synced)), Err(Rule::Protocol));
    assert_eq!(edited(None, |s| s.push(WatchStep::Opened { resumed: true })), Err(Rule::Protocol));
    assert_eq!(edited(None, |steps| steps.insert(2, WatchStep::Reset)), Err(Rule::Protocol));
}

#[test]
fn a_list_must_be_the_present_state_also_after_forgetting() {
    let mut truth = truth_until(8);
    truth.forget();
    let verdict = |versions: &[u64]| {
        let listed: Vec<_> = versions.iter().copied().map(object).collect();
        truth.check_list(&listed, |_| true).map_err(|violation| violation.rule)
    };
    assert_eq!(verdict(&[8, 7, 6]), Ok(()));
    for wrong in [&[8, 7][..], &[8, 4, 6], &[7, 6, 8], &[8, 7, 6, 6]] {
        assert_eq!(verdict(wrong), Err(Rule::Diverged));
    }
}

fn took(worker: usize, key: &str, version: Option<u64>) -> QueueStep {
    QueueStep::Took { worker, key: key.into(), object: version.map(object) }
}

fn finished(key: &str, succeeded: bool) -> QueueStep {
    QueueStep::Finished { key: key.into(), succeeded }
}

/// After five writes `n/a` is at version 4, and `n/b` has come and gone.
fn work(a: &[QueueStep], b: &[QueueStep]) -> Result<(), Rule> {
    let (truth, mut work) = (truth_until(5), Work::default());
    let fed = work.feed(&truth, &[a, b].concat());
    fed.and_then(|()| work.check_at_rest(&truth, None)).map_err(|violation| violation.rule)
}

fn reconciled(key: &str, versions: &[Option<u64>]) -> Vec<QueueStep> {
    versions.iter().flat_map(|&version| [took(0, key, version), finished(key, true)]).collect()
}

#[test]
fn a_key_is_with_one_worker_until_that_finishes_or_leaves() {
    let b = reconciled("n/b", &[None]);
    let mut a = vec![took(0, "n/a", Some(1)), took(1, "n/a", Some(4)), finished("n/a", true)];
    assert_eq!(work(&a, &b), Err(Rule::SharedKey));
    a.insert(1, QueueStep::Left { worker: 0 });
    assert_eq!(work(&a, &b), Ok(()));
}

#[test]
fn each_change_needs_a_successful_reconcile_that_sees_it() {
    let (a, b) = (reconciled("n/a", &[Some(4)]), reconciled("n/b", &[None]));
    assert_eq!(work(&reconciled("n/a", &[Some(3)]), &b), Err(Rule::Unreconciled));
    assert_eq!(work(&a, &reconciled("n/b", &[Some(2)])), Err(Rule::Unreconciled));
    assert_eq!(work(&a, &[]), Err(Rule::Unreconciled));
    assert_eq!(work(&a, &[took(0, "n/b", None), finished("n/b", false)]), Err(Rule::Unreconciled));
    assert_eq!(work(&[a.clone(), b].concat(), &[QueueStep::Restarted]), Err(Rule::Unreconciled));
    assert_eq!(work(&[QueueStep::Restarted], &a), Ok(()));
}

#[test]
fn an_object_may_come_and_go_with_no_item_only_within_an_outage() {
    let a = reconciled("n/a", &[Some(4)]);
    let outage = |from, to| [QueueStep::Outage(Some(Gap { from, to }))];
    assert_eq!(work(&a, &outage(0, 9)), Ok(()));
    assert_eq!(work(&a, &outage(0, 1)), Err(Rule::Unreconciled));
}

#[test]
fn items_hold_true_versions_and_never_go_back() {
    let b = reconciled("n/b", &[None]);
    assert_eq!(work(&reconciled("n/a", &[Some(4), Some(3)]), &b), Err(Rule::WentBack));
    assert_eq!(work(&reconciled("n/a", &[Some(7)]), &b), Err(Rule::Invented));
}

#[test]
fn after_a_replaced_cache_every_key_comes_again_even_a_deleted_one() {
    let a = reconciled("n/a", &[Some(4)]);
    let b = reconciled("n/b", &[None]);
    let before = [a.clone(), reconciled("n/b", &[Some(2)]), vec![QueueStep::Replaced]].concat();
    assert_eq!(work(&before, &[a.clone(), b.clone()].concat()), Ok(()));
    assert_eq!(work(&before, &a), Err(Rule::Unreconciled));
    assert_eq!(work(&before, &b), Err(Rule::Unreconciled));
    let went_back = [reconciled("n/a", &[Some(3), Some(4)]), b].concat();
    assert_eq!(work(&before, &went_back), Err(Rule::WentBack));
}

#[test]
fn a_new_process_gets_every_key_even_one_that_the_old_process_took_meanwhile() {
    let (a, b) = (reconciled("n/a", &[Some(4)]), reconciled("n/b", &[None]));
    let before = [a.clone(), b, vec![QueueStep::Started { first_worker: 1 }]].concat();
    assert_eq!(work(&before, &[took(1, "n/a", Some(4)), finished("n/a", true)]), Ok(()));
    assert_eq!(work(&before, &[]), Err(Rule::Unseen));
    assert_eq!(work(&before, &a), Err(Rule::Unseen));
    assert_eq!(work(&before, &[vec![QueueStep::Replaced], a].concat()), Ok(()));
}

#[test]
fn a_key_that_a_crashed_worker_held_must_come_again() {
    let b = reconciled("n/b", &[None]);
    let mut a = vec![took(0, "n/a", Some(4)), QueueStep::Left { worker: 0 }];
    assert_eq!(work(&a, &b), Err(Rule::Unreconciled));
    a.extend(reconciled("n/a", &[Some(4)]));
    assert_eq!(work(&a, &b), Ok(()));
}

/// Checks the steps that follow the election of sidecar 0.
fn led(steps: &[&[LeaderStep]]) -> Result<Exercised, Rule> {
    let mut leadership = Leadership::default();
    let fed = leadership.feed(&[vec![LeaderStep::Led { sidecar: 0 }], steps.concat()].concat());
    fed.and_then(|()| leadership.check_at_rest()).map_err(|violation| violation.rule)?;
    Ok(leadership.exercised)
}

fn item(sidecar: usize, read: u64, wrote: Option<u64>) -> [LeaderStep; 3] {
    [
        LeaderStep::Took { sidecar, key: "a".into() },
        LeaderStep::Read { key: "a".into(), version: read },
        LeaderStep::Finished { key: "a".into(), wrote },
    ]
}

const HANDOVER: &[LeaderStep] = &[LeaderStep::Left { sidecar: 0 }, LeaderStep::Led { sidecar: 1 }];

#[test]
fn an_edit_of_a_child_needs_a_reconcile_of_its_owner_that_sees_it() {
    let edit = |key: &str| [LeaderStep::Edited { key: key.into(), version: 5 }];
    let once = Exercised { child_edits: 1, ..Exercised::default() };
    assert_eq!(led(&[&edit("a"), &item(0, 5, None)]), Ok(once));
    // The reconcile may be quicker than the reply to the edit.
    assert_eq!(led(&[&item(0, 5, None), &edit("a")]), Ok(once));
    assert_eq!(led(&[&edit("a")]), Err(Rule::Unreconciled));
    assert_eq!(led(&[&edit("a"), &item(0, 4, None)]), Err(Rule::Unreconciled));
    assert_eq!(led(&[&edit("b"), &item(0, 5, None)]), Err(Rule::Unreconciled));
}

#[test]
fn a_reconcile_reads_the_last_write_that_its_key_reported_in_that_term() {
    let write = item(0, 1, Some(5));
    let once = Exercised { reads_after_writes: 1, ..Exercised::default() };
    assert_eq!(led(&[&write, &item(0, 5, None)]), Ok(once));
    assert_eq!(led(&[&write, &item(0, 4, None)]), Err(Rule::StaleRead));
    assert!(led(&[&write, HANDOVER, &item(1, 4, None)]).is_ok());
}

#[test]
fn one_sidecar_leads_at_a_time_and_only_that_one_hands_out_keys() {
    let (first, second) = (item(0, 1, None), item(1, 1, None));
    let holding = &first[..1];
    let once = Exercised { handovers: 1, ..Exercised::default() };
    assert_eq!(led(&[holding, HANDOVER, &second]), Ok(once));
    assert_eq!(led(&[holding, &second]), Err(Rule::OutOfTerm));
    assert_eq!(led(&[HANDOVER, &first]), Err(Rule::OutOfTerm));
    let usurper = [LeaderStep::Left { sidecar: 1 }, LeaderStep::Led { sidecar: 1 }];
    assert_eq!(led(&[&usurper]), Err(Rule::OutOfTerm));
    assert_eq!(led(&[holding, &first]), Err(Rule::SharedKey));
}

/// Checks an unfiltered watcher of a cache that watches `namespaces` separately.
fn check_split(namespaces: &[&str], steps: &[WatchStep]) -> Result<(), Rule> {
    let (truth, mut streams) = (truth_until(8), Streams::new(namespaces));
    let start = [
        WatchStep::Joined(Filter::default()),
        WatchStep::Opened { resumed: false },
        WatchStep::Synced,
    ];
    let fed = streams.feed(&truth, None, &[&start, steps].concat());
    fed.and_then(|()| streams.check_at_rest(&truth, None)).map_err(|violation| violation.rule)
}

#[test]
fn in_a_cache_of_several_namespaces_order_holds_only_within_each() {
    // The last write, which is the only one in `m`, comes first.
    let mut steps = live();
    steps.rotate_right(1);
    assert_eq!(check_split(&["m", "n"], &steps), Ok(()));
    assert_eq!(check_split(&[], &steps), Err(Rule::Reordered));
    steps.swap(1, 2);
    assert_eq!(check_split(&["m", "n"], &steps), Err(Rule::Reordered));
}

#[test]
fn a_cache_of_several_namespaces_loses_nothing_in_any_and_shows_no_other() {
    for index in 0..8 {
        let mut steps = live();
        steps.remove(index);
        assert_eq!(check_split(&["m", "n"], &steps), Err(Rule::Lost), "{index}");
    }
    assert_eq!(check_split(&["n", "o"], &live()), Err(Rule::Unfiltered));
    // The version that `m` has reached is reported, though `n` has not reached it.
    let ahead = [&[event(Added, 8), WatchStep::Version(8)], &live()[..7]].concat();
    assert_eq!(check_split(&["m", "n"], &ahead), Err(Rule::Lost));
}

/// The steps of a reader that got these lists, one after the other.
fn lists(lists: &[&[u64]]) -> Vec<WatchStep> {
    let mut steps = Vec::new();
    for versions in lists {
        steps.push(WatchStep::Opened { resumed: false });
        steps.extend(versions.iter().map(|&version| event(Added, version)));
        steps.push(WatchStep::Synced);
    }
    steps
}

#[test]
fn a_list_of_several_namespaces_is_one_state_of_each() {
    let mixed = lists(&[&[8, 1, 2], &[8, 7, 6]]);
    assert_eq!(check_split(&["m", "n"], &mixed), Ok(()));
    assert_eq!(check_split(&[], &mixed), Err(Rule::TornSnapshot));
    let torn = lists(&[&[8, 7, 2], &[8, 7, 6]]);
    assert_eq!(check_split(&["m", "n"], &torn), Err(Rule::TornSnapshot));
}

#[test]
fn a_list_that_is_emptied_or_set_back_by_another_apiserver_is_found() {
    assert_eq!(check_split(&[], &lists(&[&[3, 2], &[3, 2], &[8, 7, 6]])), Ok(()));
    for wrong in [&[][..], &[1, 2]] {
        let steps = lists(&[&[3, 2], wrong, &[8, 7, 6]]);
        assert_eq!(check_split(&[], &steps), Err(Rule::TornSnapshot), "{wrong:?}");
    }
}

fn signs(upsets: &[Upset], sign: Sign) -> Result<(), Rule> {
    let mut steps: Vec<_> = upsets.iter().copied().map(CacheStep::Began).collect();
    steps.push(CacheStep::Saw(sign, String::new()));
    check_signs(&steps).map_err(|violation| violation.rule)
}

#[test]
fn a_cache_that_no_fault_touched_gives_no_sign() {
    use Sign::*;
    for sign in [Reset, Relist, QueueStopped, Unavailable, NotServed, NotCached] {
        assert_eq!(signs(&[], sign), Err(Rule::Disturbed), "{sign:?}");
        assert_eq!(signs(&[Upset::Removal], sign), Ok(()), "{sign:?}");
    }
    let too_early = [CacheStep::Saw(Reset, String::new()), CacheStep::Began(Upset::Outage)];
    assert!(check_signs(&too_early).is_err());
}

#[test]
fn no_read_fails_in_an_outage_or_while_a_cache_is_replaced() {
    for sign in [Sign::Unavailable, Sign::NotServed, Sign::NotCached] {
        assert_eq!(signs(&[Upset::Outage, Upset::Replacement], sign), Err(Rule::Disturbed));
    }
    assert_eq!(signs(&[Upset::Outage, Upset::CrdDeletion], Sign::NotServed), Ok(()));
    assert_eq!(signs(&[Upset::Kill, Upset::CrdDeletion], Sign::NotCached), Err(Rule::Disturbed));
}

#[test]
fn a_queue_stops_only_with_its_cache() {
    assert_eq!(signs(&[Upset::Outage, Upset::Kill], Sign::QueueStopped), Err(Rule::Disturbed));
    assert_eq!(signs(&[Upset::Replacement], Sign::QueueStopped), Ok(()));
}

#[test]
fn a_review_fails_only_in_an_outage_of_a_shared_service_which_excuses_nothing_else() {
    use Sign::*;
    let others =
        [Upset::Outage, Upset::Kill, Upset::Replacement, Upset::Removal, Upset::CrdDeletion];
    assert_eq!(signs(&others, ReviewFailed), Err(Rule::Disturbed));
    assert_eq!(signs(&[Upset::ReviewOutage], ReviewFailed), Ok(()));
    for sign in [Reset, Relist, QueueStopped, Unavailable, NotServed, NotCached] {
        assert_eq!(signs(&[Upset::ReviewOutage], sign), Err(Rule::Disturbed), "{sign:?}");
    }
}
